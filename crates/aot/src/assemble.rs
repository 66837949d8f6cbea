//! Assembles one target's compiled images and lookup tables into a pack.

use waveport_aot_pack::{self as pack, Index, Interface, Kernel, PackedImage, Storage, Variant};
use waveport_cache::{Cache, Key, Lookup};
use waveport_container::kpack::SCHEME_SOLID;

use crate::compile::Compiled;
use crate::error::{Context, Result};
use crate::plan::Plan;
use crate::select::{Candidate, Selection};

pub fn kernel_id(interface: &Interface) -> u64 {
    let hash = Key::of([serde_json::json!(interface).to_string().as_bytes()]).0;
    u64::from_le_bytes(*hash.first_chunk().expect("a hash has 32 bytes"))
}

/// Such as `softmax;T=fp16;BLOCK=256;num_warps=4`.
pub fn image_key(plan: &Plan<'_>, selection: &Selection, candidate: &Candidate) -> String {
    let settings = selection.choices.iter().chain(&candidate.configuration);
    settings.fold(plan.interface.name.clone(), |key, (name, value)| format!("{key};{name}={value}"))
}

/// `compiled` gives each candidate's image in turn, or `None` if it failed. Those that are used go to `used`.
pub fn kernel<'a>(
    plan: &Plan<'_>,
    selections: &[Selection],
    compiled: &mut impl Iterator<Item = Option<&'a Compiled>>,
    used: &mut Vec<&'a Compiled>,
) -> Result<Kernel> {
    let (mut images, mut variants) = (Vec::new(), Vec::new());
    for selection in selections {
        let (first, mut positions) = (images.len() as u32, Vec::new());
        for (candidate, compiled) in selection.candidates.iter().zip(&mut *compiled) {
            positions.push(compiled.map(|_| images.len() as u32));
            let Some(compiled) = compiled else { continue };
            used.push(compiled);
            images.push(PackedImage {
                key: image_key(plan, selection, candidate),
                configuration: candidate.number as u32,
                threads: compiled.sizes.threads,
                lds_bytes: compiled.sizes.lds_bytes,
                constants: plan.call_scope.constants(&candidate.settings)?,
            });
        }
        variants.push(match selection.table(&positions) {
            Some(table) => Variant::Built { images: first..images.len() as u32, table },
            None if positions.is_empty() => Variant::Disabled,
            None => Variant::Failed,
        });
    }
    let (interface, grid, keys) = (plan.interface.clone(), plan.grid.clone(), plan.keys.clone());
    Ok(Kernel {
        id: kernel_id(&interface),
        interface,
        grid,
        requirements: plan.requirements.clone(),
        keys,
        variants,
        images,
    })
}

/// Compressing takes a hundredth as long as compiling, which is too long for a rebuild. So whole packs are cached too.
pub fn pack(index: &Index, images: &[&Compiled], storage: Storage, cache: &Cache) -> Result<Vec<u8>> {
    let (settings, stored) = (format!("{} {storage:?} {SCHEME_SOLID}", env!("CARGO_PKG_VERSION")), index.to_bytes());
    let key = Key::of([settings.as_bytes(), &stored].into_iter().chain(images.iter().map(|it| &it.key.0[..])));
    let vacancy = match cache.look_up(key) {
        Lookup::Hit(pack) => return Ok(pack),
        Lookup::Miss(vacancy) => vacancy,
    };
    let pack = pack::write(index, &Vec::from_iter(images.iter().map(|image| &image.code[..])), storage);
    pack.inspect(|pack| _ = vacancy.fill(pack)).cannot(format_args!("make the pack for {}", index.target))
}
