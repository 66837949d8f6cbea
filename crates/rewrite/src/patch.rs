//! Patches `.text` one function at a time, so that the output is the only large allocation that grows with the code.

use crate::analysis::Analysis;
use crate::analysis::functions::Names;
use crate::analysis::survey::Survey;
use crate::code::Code;
use crate::error::Obstacle;
use crate::families::{self, Plan};
use crate::kernels::{Kernel, Kernels};
use crate::place::{Failure, Placer};
use crate::request::Patches;
use crate::scratch::{Demand, Scratch, WholeObject};
use crate::{Counts, Error, FunctionReport, Refusal, Report};
use waveport_object::Location;
use waveport_object::editor::ElfEditor;

pub fn run(image: &mut ElfEditor, kernels: &mut Kernels, patches: Patches, report: &mut Report) -> Result<(), Error> {
    let mut survey = crate::scan::survey(image, &kernels.all, patches)?;
    match patch_all(image, &mut survey, &mut kernels.all, patches, report) {
        Ok(()) => Ok(()),
        Err(Failure::Other(error)) => Err(error),
        Err(Failure::Site(obstacle, text)) => Err(refusal(image, &survey, obstacle, text)),
    }
}

fn patch_all(
    image: &mut ElfEditor,
    survey: &mut Survey,
    kernels: &mut [Kernel],
    patches: Patches,
    report: &mut Report,
) -> Result<(), Failure> {
    if patches == Patches::ForA0 {
        check_other_code(image)?;
    }
    let largest_sgpr_count = kernels.iter().filter_map(Kernel::sgpr_count).max().unwrap_or(0);
    let object = WholeObject { named: survey.named, largest_sgpr_count };
    let (mut placer, mut shared_sgprs, mut others) = (Placer::new(image, survey), 0, Vec::new());
    // The last functions come first, while the end of the pool is still within their reach.
    for index in (0..survey.functions.len()).rev() {
        let function = survey.functions[index].clone();
        if !function.has_candidates {
            continue;
        }
        let mut scratch = Scratch::new(&function, kernels, object);
        let analysis = Analysis::new(Code::of(image), survey, &function);
        let plan = Plan::new(&analysis, &mut scratch, patches)?;
        let liveness = Placer::needs_liveness(image, &function, &plan, &scratch).then(|| analysis.into_liveness());
        plan.edits.iter().for_each(|&(address, word)| image.write(address, [word]));
        placer.place(image, &mut survey.marks, &function, &plan, &mut scratch, liveness)?;

        let Demand { sgprs, vgprs } = scratch.demand();
        shared_sgprs = shared_sgprs.max(if function.is_shared { sgprs } else { 0 });
        let own = &mut kernels[function.kernels.clone()];
        own.iter_mut().for_each(|kernel| (kernel.needed_sgprs, kernel.needed_vgprs) = (sgprs, vgprs));
        report.sites += plan.counts;
        match own {
            [] if plan.counts == Counts::default() => {}
            [] => others.push((index, plan.counts)),
            _ => own.iter_mut().for_each(|kernel| kernel.sites = plan.counts),
        }
    }
    kernels.iter_mut().for_each(|kernel| kernel.needed_sgprs = kernel.needed_sgprs.max(shared_sgprs));
    report.routes = placer.finish(image)?;

    let names = (!others.is_empty()).then(|| Names::new(image));
    report.functions.extend(others.into_iter().rev().zip(names.iter().cycle()).map(|((index, sites), names)| {
        let function = &survey.functions[index];
        FunctionReport { name: names.of(image, function), address: function.addresses.start, sites, entry: None }
    }));
    Ok(())
}

fn check_other_code(image: &ElfEditor) -> Result<(), Obstacle> {
    let code = Code::of(image);
    let mut instructions = image.other_code().iter().flat_map(|extent| code.linear(extent.addresses()));
    match instructions.find(|&(address, word)| families::is_unpatched(code, address, word)) {
        Some((address, _)) => Err(Obstacle { address, reason: "it is a site outside .text, where nothing is patched" }),
        None => Ok(()),
    }
}

/// `instruction` is the site's text, if the site has since been overwritten.
fn refusal(image: &ElfEditor, survey: &Survey, obstacle: Obstacle, instruction: Option<String>) -> Error {
    let (Obstacle { address, reason }, code) = (obstacle, Code::of(image));
    let function = survey.function_at(address).map(|index| Names::new(image).of(image, &survey.functions[index]));
    let location = code.extent_of(address).map(|extent| Location {
        section: String::from_utf8_lossy(image.section_name(&image.sections[extent.section])).into_owned(),
        offset: address - extent.address,
        instruction: instruction.unwrap_or_else(|| code.text_of(address)),
    });
    let function = function.filter(|name| !name.is_empty()).map(|name| image.name_at(name));
    Error::Refused(Box::new(Refusal { function, location, reason }))
}
