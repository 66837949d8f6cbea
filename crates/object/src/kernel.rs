//! A kernel: its metadata entry joined with its descriptor and its code.

use rmpv::Value;
use rustc_hash::FxHashMap;
use waveport_target::{Processor, WaveSize};

use crate::{Descriptor, Error, Section, Symbol, SymbolKind};

#[derive(Clone, Debug)]
pub struct Kernel {
    /// The symbol, without `.kd`.
    pub name: String,
    pub descriptor_address: u64,
    /// The address of the first instruction. A kernel without a body may share it with another.
    pub entry: u64,
    /// The size of the function symbol: 0 for a kernel without a body, but also for most assembly kernels.
    pub code_size: u64,
    pub descriptor: Descriptor,
    /// Explicit and hidden arguments. Each lies within `kernarg_size`.
    pub args: Vec<Arg>,
    pub kernarg_size: u32,
    pub kernarg_align: u32,
    /// Static LDS bytes per workgroup: the larger of the descriptor's and the metadata's figure.
    pub lds_size: u32,
    /// Static scratch bytes per lane: the larger of the descriptor's and the metadata's figure.
    pub scratch_size: u32,
    pub uses_dynamic_stack: bool,
    pub wave_size: WaveSize,
    pub sgpr_count: u32,
    pub vgpr_count: u32,
    pub agpr_count: u32,
    pub max_workgroup_size: u32,
    pub required_workgroup_size: Option<[u32; 3]>,
    pub cluster_dims: Option<[u32; 3]>,
    /// This kernel's entry in `amdhsa.kernels`.
    pub metadata: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arg {
    pub name: Option<String>,
    pub offset: u32,
    pub size: u32,
    /// The `.value_kind`, such as `global_buffer`, `by_value` or `hidden_block_count_x`.
    pub kind: String,
    pub address_space: Option<String>,
}

impl Arg {
    /// Whether the runtime fills it in, rather than the caller.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }

    fn read(fields: Fields<'_>, kernarg_size: u32) -> Result<Self, String> {
        let (offset, size) = (fields.required(".offset", as_u32)?, fields.required(".size", as_u32)?);
        if offset.checked_add(size).is_none_or(|end| end > kernarg_size) {
            return Err(format!("the argument at offset {offset} ends beyond its {kernarg_size} bytes of kernargs"));
        }
        Ok(Self {
            name: fields.optional(".name", Value::as_str)?.map(str::to_owned),
            offset,
            size,
            kind: fields.required(".value_kind", Value::as_str)?.to_owned(),
            address_space: fields.optional(".address_space", Value::as_str)?.map(str::to_owned),
        })
    }
}

impl Kernel {
    /// All that a GPU knows of a kernel, which is its descriptor and none of its metadata.
    pub fn from_descriptor(name: String, address: u64, descriptor: Descriptor, processor: Processor) -> Self {
        // Hardware ignores the descriptor's size of the arguments, which hipBLASLt's kernels leave at 0.
        let preloaded_bytes = 4 * (descriptor.kernarg_preload_offset() + descriptor.kernarg_preload_length());
        Self {
            name,
            descriptor_address: address,
            entry: address.wrapping_add_signed(descriptor.entry_offset),
            code_size: 0,
            descriptor,
            args: Vec::new(),
            kernarg_size: descriptor.kernarg_size.max(preloaded_bytes),
            kernarg_align: 16,
            lds_size: descriptor.group_segment_size,
            scratch_size: descriptor.private_segment_size,
            uses_dynamic_stack: descriptor.uses_dynamic_stack(),
            wave_size: descriptor.wave_size(processor),
            sgpr_count: 0,
            vgpr_count: 0,
            agpr_count: 0,
            max_workgroup_size: 1024,
            required_workgroup_size: None,
            cluster_dims: None,
            metadata: Value::Nil,
        }
    }

    /// The arguments that the caller passes, in order.
    pub fn explicit_args(&self) -> impl Iterator<Item = &Arg> {
        self.args.iter().filter(|arg| !arg.is_hidden())
    }
}

pub(crate) struct KernelReader<'a> {
    processor: Processor,
    sections: &'a [Section<'a>],
    symbols: FxHashMap<&'a str, &'a Symbol<'a>>,
}

impl<'a> KernelReader<'a> {
    pub fn new(processor: Processor, sections: &'a [Section<'a>], symbols: &'a [Symbol<'a>]) -> Self {
        // In reverse, so that a dynamic symbol replaces a local one of the same name.
        let symbols = symbols.iter().rev().map(|symbol| (symbol.name, symbol)).collect();
        Self { processor, sections, symbols }
    }

    pub fn read(&self, metadata: Value) -> Result<Kernel, Error> {
        let symbol = Fields(&metadata).required(".symbol", Value::as_str).map_err(Error::Metadata)?;
        let name = symbol.strip_suffix(".kd").unwrap_or(symbol);
        match self.join(name, symbol, Fields(&metadata)) {
            Ok(kernel) => Ok(Kernel { metadata, ..kernel }),
            Err(problem) => Err(Error::Kernel { name: name.to_owned(), problem }),
        }
    }

    fn join(&self, name: &str, descriptor_symbol: &str, fields: Fields<'_>) -> Result<Kernel, String> {
        let (descriptor_address, descriptor) = self.descriptor(descriptor_symbol)?;
        let entry =
            descriptor_address.checked_add_signed(descriptor.entry_offset).ok_or("its entry is out of range")?;
        let function = self.symbols.get(name).filter(|it| it.kind == SymbolKind::Function && it.address == entry);
        let args = fields.optional(".args", Value::as_array)?.into_iter().flatten();
        let number = |key| fields.required(key, as_u32);
        let kernarg_size = number(".kernarg_segment_size")?;
        Ok(Kernel {
            name: name.to_owned(),
            descriptor_address,
            entry,
            code_size: function.map_or(0, |function| function.size),
            descriptor,
            args: args.map(|arg| Arg::read(Fields(arg), kernarg_size)).collect::<Result<_, _>>()?,
            kernarg_size,
            kernarg_align: number(".kernarg_segment_align")?,
            lds_size: number(".group_segment_fixed_size")?.max(descriptor.group_segment_size),
            scratch_size: number(".private_segment_fixed_size")?.max(descriptor.private_segment_size),
            uses_dynamic_stack: fields.optional(".uses_dynamic_stack", Value::as_bool)? == Some(true)
                || descriptor.uses_dynamic_stack(),
            wave_size: descriptor.wave_size(self.processor),
            sgpr_count: number(".sgpr_count")?,
            vgpr_count: number(".vgpr_count")?,
            agpr_count: fields.optional(".agpr_count", as_u32)?.unwrap_or(0),
            max_workgroup_size: number(".max_flat_workgroup_size")?,
            // The format's default is all zeros, and some producers write it out.
            required_workgroup_size: fields.optional(".reqd_workgroup_size", as_xyz)?.filter(|size| *size != [0; 3]),
            cluster_dims: fields.optional(".cluster_dims", as_xyz)?.filter(|size| *size != [0; 3]),
            metadata: Value::Nil,
        })
    }

    pub fn descriptor(&self, name: &str) -> Result<(u64, Descriptor), &'static str> {
        let symbol = self.symbols.get(name).ok_or("its descriptor has no symbol")?;
        let bytes = symbol
            .section
            .and_then(|index| self.sections.get(index)?.data_at(symbol.address)?.first_chunk())
            .ok_or("its descriptor lies outside its section")?;
        Ok((symbol.address, Descriptor::from_bytes(bytes)))
    }
}

/// Typed access to a metadata map.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a Value);

impl<'a> Fields<'a> {
    fn optional<T>(self, key: &str, convert: fn(&'a Value) -> Option<T>) -> Result<Option<T>, String> {
        match &self.0[key] {
            Value::Nil => Ok(None),
            value => convert(value).map(Some).ok_or_else(|| format!("`{key}` has the wrong type or range")),
        }
    }

    fn required<T>(self, key: &str, convert: fn(&'a Value) -> Option<T>) -> Result<T, String> {
        self.optional(key, convert)?.ok_or_else(|| format!("`{key}` is missing"))
    }
}

fn as_u32(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn as_xyz(value: &Value) -> Option<[u32; 3]> {
    let [x, y, z] = value.as_array()?.as_slice() else { return None };
    Some([as_u32(x)?, as_u32(y)?, as_u32(z)?])
}
