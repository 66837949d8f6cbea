//! Translates an image of a kernel library, which is of no use unless all of it runs.

use waveport_object::CodeObject;

use super::{Pipeline, Request, describe_refusal};
use crate::error::Error;

impl Pipeline<'_> {
    /// The result has the same symbol, arguments and launch sizes, and leaves room for the launch's dynamic LDS.
    pub fn run_image(&self, request: &Request<'_>, dynamic_lds_bytes: u32) -> Result<Vec<u8>, Error> {
        let (from, to) = (request.object.target().processor, request.target.processor);
        let translated = self.run(request)?;
        if let Some(refusal) = translated.refusals().next() {
            return Err(Error::refused(describe_refusal(refusal, from, to)));
        }
        let output = CodeObject::parse(&translated.bytes).map_err(Error::failed)?;
        let needed = dynamic_lds_bytes.saturating_add(output.kernels().iter().map(|kernel| kernel.lds_size).sum());
        let available = to.max_lds_bytes();
        if needed > available {
            return Err(Error::refused(format_args!("it needs {needed} bytes of LDS, and {to} has {available}")));
        }
        Ok(translated.bytes)
    }
}
