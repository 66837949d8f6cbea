//! A foreign code object, its shell, and the translation of its kernels.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

use anyhow::{Context, Result, anyhow, bail};
use self_cell::self_cell;
use waveport_cache::{Cache, Key};
use waveport_object::{Catalog, CodeObject, Kernel, read_target};
use waveport_recall::{Origin, Recall, Source};
use waveport_target::{Processor, TargetId};
use waveport_translate::{Error, Outcome};

use crate::libraries::Library;
use crate::shell::{self, Patches};
use crate::{journal, lock};

/// By the number in their shells.
static LIVING: Mutex<BTreeMap<u32, Weak<Foreign>>> = Mutex::new(BTreeMap::new());
static RECALL: LazyLock<Recall> = LazyLock::new(|| Recall::new(Cache::from_environment()));

struct Parsed<'a> {
    catalog: Catalog<'a>,
    hash: Key,
}

type Parsing<'a> = Result<Parsed<'a>, String>;

self_cell! {
    struct Parse {
        owner: Arc<Vec<u8>>,
        #[covariant]
        dependent: Parsing,
    }
}

/// Where a translation keeps its LDS.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lds {
    OnChip,
    InMemory,
}

/// A reason to refuse every kernel of an object.
#[derive(Clone)]
pub struct Objection {
    pub reason: String,
    /// The reason counts only once this library has asked about the device.
    pub asker: Option<Arc<Library>>,
}

impl Objection {
    pub fn holds(&self) -> bool {
        self.asker.as_ref().is_none_or(|library| library.has_asked())
    }
}

pub struct Foreign {
    pub from: TargetId,
    pub to: Processor,
    objection: Option<Objection>,
    number: u32,
    size: usize,
    replaced: Patches,
    /// Waits until the shell is loaded, as most of a library's never are.
    source: OnceLock<Arc<Vec<u8>>>,
    /// Waits for the first launch.
    parse: OnceLock<Parse>,
}

impl Foreign {
    /// Turns `object` into its shell.
    pub fn new(object: &mut [u8], to: Processor, objection: Option<Objection>) -> Result<Arc<Self>> {
        static NUMBERS: AtomicU32 = AtomicU32::new(0);
        let (number, from, size) = (NUMBERS.fetch_add(1, Ordering::Relaxed), read_target(object)?, object.len());
        let (replaced, source, parse) = (shell::make(object, to, number)?, OnceLock::new(), OnceLock::new());
        let foreign = Arc::new(Self { from, to, objection, number, size, replaced, source, parse });
        lock(&LIVING).insert(number, Arc::downgrade(&foreign));
        Ok(foreign)
    }

    /// For an object that is about to be loaded. `None` if it is no shell.
    pub fn of_shell(elf: &[u8]) -> Result<Option<Arc<Self>>> {
        let living = shell::number(elf).and_then(|number| lock(&LIVING).get(&number)?.upgrade());
        if let Some(foreign) = living.as_ref().filter(|foreign| foreign.source.get().is_none()) {
            // A runtime may leave off the padding after the last section.
            let mut source = elf.to_vec();
            source.resize(foreign.size, 0);
            foreign.replaced.undo(&mut source)?;
            foreign.source.get_or_init(|| source.into());
        }
        Ok(living)
    }

    fn parsed(&self) -> Result<&Parsed<'_>> {
        let source = self.source.get().context("its shell has not been loaded")?;
        let parse = self.parse.get_or_init(|| {
            Parse::new(source.clone(), |bytes| {
                let catalog = Catalog::parse(bytes).map_err(|error| error.to_string())?;
                Ok(Parsed { hash: waveport_recall::hash(catalog.object()), catalog })
            })
        });
        parse.borrow_dependent().as_ref().map_err(|error| anyhow!("cannot read {} code: {error}", self.from))
    }

    pub fn object(&self) -> Result<&CodeObject<'_>> {
        Ok(self.parsed()?.catalog.object())
    }

    pub fn kernel(&self, descriptor: u64) -> Result<&Kernel> {
        self.parsed()?.catalog.kernel(descriptor).map_err(|error| anyhow!("cannot read {} code: {error}", self.from))
    }

    pub fn kernel_named(&self, name: &str) -> Result<&Kernel> {
        let symbol = self.object()?.symbols().iter().find(|symbol| symbol.name.strip_suffix(".kd") == Some(name));
        self.kernel(symbol.with_context(|| format!("`{}` has no descriptor", name.escape_debug()))?.address)
    }

    /// A code object with this one kernel, which imports the address of the shell's data.
    pub fn translate(&self, kernel: &Kernel, lds: Lds) -> Result<(Vec<u8>, Origin)> {
        if let Some(objection) = self.objection.as_ref().filter(|objection| objection.holds()) {
            bail!("cannot launch `{}`: {}", kernel.name.escape_debug(), objection.reason);
        }
        let Parsed { catalog, hash } = self.parsed()?;
        let source = Source { object: catalog.object(), hash: *hash };
        let heading =
            format!("cannot translate `{}` from {} to {}", kernel.name.escape_debug(), self.from.processor, self.to);
        let (translation, origin) =
            RECALL.kernel_placing_lds(source, kernel, self.to, lds == Lds::InMemory).map_err(|error| {
                let help = if let Error::Llvm(error) = &error { error.help() } else { None };
                anyhow!("{heading}\n  {error}{}", help.map(|help| format!("\nhelp: {help}")).unwrap_or_default())
            })?;
        if let [Outcome { result: Err(refusal), .. }] = &translation.kernels[..] {
            let location = refusal.location.as_ref().map(|location| format!("\n  at {location}")).unwrap_or_default();
            journal::dump(format_args!("{}-{:.16}", self.from.processor, hash.to_string()), catalog.object().bytes());
            bail!("{heading}{location}\n  {}", refusal.reason);
        }
        Ok((translation.bytes, origin))
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        lock(&LIVING).remove(&self.number);
    }
}
