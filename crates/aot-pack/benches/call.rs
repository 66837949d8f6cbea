//! Benchmarks a pack's first kernel. It prints the seconds taken to pick an image and fill its argument buffer, and the
//! seconds taken to open the pack and fetch one image.

use std::error::Error;
use std::fs::File;
use std::hint::black_box;
use std::time::Instant;

use memmap2::Mmap;
use waveport_aot_pack::{Arguments, Call, Pack, Variant};

const CALLS: u32 = 10_000;
const RUNS: usize = 40;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn open(path: &str) -> Result<Pack<Mmap>> {
    #[expect(unsafe_code, reason = "maps a file, as the runtime does")]
    // SAFETY: nothing changes the file.
    Ok(Pack::parse(unsafe { Mmap::map(&File::open(path)?) }?)?)
}

/// The least over the runs.
fn seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..RUNS).try_fold(f64::INFINITY, |least, _| {
        let start = Instant::now();
        work().map(|()| least.min(start.elapsed().as_secs_f64()))
    })
}

fn main() -> Result<()> {
    let Some(path) = std::env::args().nth(1).filter(|word| !word.starts_with('-')) else { return Ok(()) };
    let pack = open(&path)?;
    let kernel = &pack.index.kernels[0];
    // Of the last variant that was built, since choices are searched from the first.
    let mut number = kernel.variants.iter().rposition(|it| matches!(it, Variant::Built { .. })).ok_or("no image")?;
    let mut values = vec![64; kernel.interface.arguments.len()];
    for axis in kernel.interface.axes.iter().rev() {
        values.insert(kernel.interface.arguments.len(), axis.code(number % axis.values.len()));
        number /= axis.values.len();
    }
    let pick = seconds(|| {
        for _ in 0..CALLS {
            let mut arguments = Arguments::default();
            let call = Call { values: black_box(&values), grid: None, configuration: None };
            black_box((black_box(kernel).pick(call, &mut arguments)?, arguments.bytes()));
        }
        Ok(())
    })?;
    let fetch = seconds(|| {
        let pack = open(&path)?;
        let images = &pack.index.kernels[0].images;
        black_box(pack.read(&images[images.len() / 2])?);
        Ok(())
    })?;
    println!("{} {fetch}", pick / f64::from(CALLS));
    Ok(())
}
