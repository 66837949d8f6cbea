//! Links the compiled kernels, the source's data and one metadata note into a code object.

mod image;

use std::fs;
use std::path::{Path, PathBuf};

use waveport_object::CodeObject;
use waveport_object::compiled::{Entries, mended_descriptors};
use waveport_target::TargetId;

use crate::llvm::LlvmError;
use crate::{Error, Form, Translator};
use image::DataImage;

/// What `llc` has made of some kernels.
#[derive(Default)]
pub struct Compiled {
    pub objects: Vec<PathBuf>,
    pub metadata: Entries,
    pub uses_image: bool,
}

pub fn run(
    translator: &Translator<'_>,
    source: &CodeObject<'_>,
    batches: Vec<Compiled>,
    folder: &Path,
) -> Result<Vec<u8>, Error> {
    let (data, output) = (folder.join("data.o"), folder.join("output.hsaco"));
    let is_addressed = batches.iter().any(|batch| batch.uses_image);
    let (mut objects, mut kernels) = (Vec::new(), Entries::default());
    for batch in batches {
        objects.extend(batch.objects);
        kernels.append(batch.metadata);
    }
    let note = kernels.into_note(source, translator.target);
    let image = match translator.form {
        Form::Standalone => DataImage::new(source, is_addressed)?,
        Form::SharingData | Form::LdsInMemory => DataImage::empty(source),
    };
    fs::write(&data, image.object(translator.target, note)?).map_err(LlvmError::from)?;
    objects.push(data);
    translator.llvm.link(&objects, &output)?;
    let mut bytes = fs::read(output).map_err(LlvmError::from)?;
    let linked = CodeObject::parse(&bytes).map_err(Error::unusable)?;
    image.check(&linked)?;
    for (offset, descriptor) in mended_descriptors(&linked) {
        bytes[offset..][..descriptor.len()].copy_from_slice(&descriptor);
    }
    Ok(bytes)
}

/// Of the output. Generic targets need version 6, which differs from version 5 in nothing else.
pub fn version(source: &CodeObject<'_>, target: TargetId) -> u32 {
    if source.version() == 5 && target.processor.is_generic() { 6 } else { source.version() }
}
