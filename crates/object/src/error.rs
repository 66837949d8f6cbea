//! The errors from reading a code object.

/// Why some bytes cannot be read as a code object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not an AMDGPU code object")]
    NotCodeObject,
    #[error("the code object is for OS ABI {0}, not for HSA")]
    NotHsa(u8),
    #[error("code object version {0} is not supported; versions 4 to 6 are")]
    UnsupportedVersion(u32),
    #[error("the code object is for an unknown processor (EF_AMDGPU_MACH {0:#x})")]
    UnknownProcessor(u8),
    #[error("the code object is relocatable, not loadable; link it with `ld.lld -shared` first")]
    Relocatable,
    #[error("the code object is cut short: it has {size} bytes, too few for its {part}")]
    CutShort { part: &'static str, size: usize },
    #[error("the code object is malformed: {0}")]
    Malformed(String),
    #[error("the code object's metadata is malformed: {0}")]
    Metadata(String),
    #[error("kernel `{name}` is malformed: {problem}")]
    Kernel { name: String, problem: String },
}

impl Error {
    /// Whether the bytes may be sound, but of a kind that this crate does not read.
    pub fn is_unsupported(&self) -> bool {
        !matches!(self, Self::CutShort { .. } | Self::Malformed(_) | Self::Metadata(_) | Self::Kernel { .. })
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}
