//! Holds a foreign code object together with its placeholder, and translates its kernels one at a time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

use anyhow::{Context, Result, anyhow, bail};
use self_cell::self_cell;
use waveport::pipeline::{CacheUse, Form, Method, ObjectMemo, Pipeline, Request, TranslationCache, describe_refusal};
use waveport::store::StoredKernels;
use waveport::{Engine, Error, Workers, short_name};
use waveport_object::placeholder::{self, Patches};
use waveport_object::{Catalog, CodeObject, Kernel, read_target};
use waveport_target::{Processor, TargetId};

use crate::libraries::Library;
use crate::traps::trap_code;
use crate::{journal, lock, stores};

/// By the number in their placeholders.
static LIVING: Mutex<BTreeMap<u32, Weak<Foreign>>> = Mutex::new(BTreeMap::new());
static CACHE: LazyLock<TranslationCache> = LazyLock::new(TranslationCache::from_environment);
static WORKERS: Workers = Workers::threads();

struct Parsed<'a> {
    catalog: Catalog<'a>,
    memo: Arc<ObjectMemo>,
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

/// Where a kernel's translation has come from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub method: Method,
    pub cache_use: CacheUse,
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
    /// Waits until the placeholder is loaded, as most of a library's never are.
    source: OnceLock<Arc<Vec<u8>>>,
    /// Waits for the first launch.
    parse: OnceLock<Parse>,
    /// What a port has translated of it.
    stored: OnceLock<Option<StoredKernels>>,
}

impl Foreign {
    /// Turns `object` into its placeholder.
    pub fn new(object: &mut [u8], to: Processor, objection: Option<Objection>) -> Result<Arc<Self>> {
        static NUMBERS: AtomicU32 = AtomicU32::new(0);
        let (number, from, size) = (NUMBERS.fetch_add(1, Ordering::Relaxed), read_target(object)?, object.len());
        let replaced = placeholder::make(object, to, number, |room| trap_code(to, room))?;
        let (source, parse, stored) = Default::default();
        let foreign = Arc::new(Self { from, to, objection, number, size, replaced, source, parse, stored });
        lock(&LIVING).insert(number, Arc::downgrade(&foreign));
        Ok(foreign)
    }

    /// For an object that is about to be loaded. `None` if it is no placeholder.
    pub fn of_placeholder(elf: &[u8]) -> Result<Option<Arc<Self>>> {
        let living = placeholder::number(elf).and_then(|number| lock(&LIVING).get(&number)?.upgrade());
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
        let source = self.source.get().context("its placeholder has not been loaded")?;
        let parse = self.parse.get_or_init(|| {
            Parse::new(source.clone(), |bytes| {
                let catalog = Catalog::parse(bytes).map_err(|error| error.to_string())?;
                Ok(Parsed { memo: Arc::default(), catalog })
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

    /// A code object with this one kernel, which imports the address of the placeholder's data.
    pub fn translate(&self, kernel: &Kernel, lds: Lds) -> Result<(Vec<u8>, Origin)> {
        if let Some(objection) = self.objection.as_ref().filter(|objection| objection.holds()) {
            bail!("cannot launch `{}`: {}", short_name(&kernel.name), objection.reason);
        }
        let (Parsed { catalog, memo }, from) = (self.parsed()?, self.from.processor);
        let form = if lds == Lds::InMemory { Form::LdsInMemory } else { Form::SharingData };
        let engine = Engine::from_environment()?;
        let request = Request { form, ..Request::at_launch(catalog.object(), memo.clone(), kernel, self.to, engine) };
        let stored = self.stored.get_or_init(|| stores::kernels(self.to, || request.hash()));
        if let Some((bytes, method)) =
            stored.as_ref().map(|stored| stored.get(&kernel.name, form)).transpose()?.flatten()
        {
            return Ok((bytes, Origin { method, cache_use: CacheUse::Hit(request.hash()) }));
        }
        let translated = Pipeline::new(&WORKERS, &CACHE).run(&request).map_err(Error::from).map_err(|error| {
            let help = error.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
            anyhow!("cannot translate `{}` from {from} to {}\n  {error}{help}", short_name(&kernel.name), self.to)
        })?;
        if let Some(refusal) = translated.refusals().next() {
            journal::dump(format_args!("{from}-{:.16}", request.hash().to_string()), catalog.object().bytes());
            bail!(describe_refusal(refusal, from, self.to));
        }
        Ok((translated.bytes, Origin { method: translated.kernels[0].method, cache_use: translated.cache }))
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        lock(&LIVING).remove(&self.number);
    }
}
