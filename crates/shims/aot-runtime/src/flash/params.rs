//! Defines the structs of `flash.h`, validates them, and turns them into kernel arguments.

use std::fmt::Display;

use waveport_aot_pack::Element;

use crate::status::{Error, Result, Status};

const MAX_DIM: u64 = 512;
/// So that a position plus a window's edge fits in an `i32`.
const MAX_LENGTH: i32 = 1 << 29;
/// The second and third axes of a grid have 16 bits.
pub const MAX_GRID: u64 = 65535;
/// The top left and the bottom right.
pub const CORNERS: [i32; 2] = [i32::MIN + 1, i32::MIN + 2];

/// The values of `causal_type`.
pub mod causal {
    pub const NONE: i32 = 0;
    pub const WINDOWED: i32 = 3;
    pub const FROM_BOTTOM_RIGHT: i32 = 4;
}

/// The values of `varlen_type`.
pub mod varlen {
    pub const NONE: i32 = 0;
    pub const PACKED: i32 = 1;
    pub const PADDED: i32 = 2;
    pub const STRIDED: i32 = 3;
    pub const KEY_COUNTS: i32 = 4;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Tensor {
    pub data: u64,
    pub sizes: [u64; 4],
    pub strides: [i64; 4],
    pub dtype: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Params {
    pub q: Tensor,
    pub k: Tensor,
    pub v: Tensor,
    pub out: Tensor,
    pub bias: Tensor,
    pub log_sums: Tensor,
    pub cu_seqlens: [Tensor; 2],
    pub seq_strides: [Tensor; 2],
    pub encoded_softmax: Tensor,
    pub d_out: Tensor,
    pub d_q: Tensor,
    pub d_k: Tensor,
    pub d_v: Tensor,
    pub d_bias: Tensor,
    pub deltas: Tensor,
    pub seed: u64,
    pub offset1: u64,
    pub seed_output: u64,
    pub offset_output: u64,
    pub offset2: u64,
    pub scale: f32,
    pub dropout: f32,
    pub causal_type: i32,
    pub window: [i32; 2],
    pub varlen_type: i32,
    pub max_seqlens: [i32; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
}

/// What both passes know about a call. Pairs are for the queries and the keys.
pub struct Problem<'a> {
    pub params: &'a Params,
    pub element: Element,
    pub batches: u64,
    pub heads: u64,
    pub group: u64,
    pub longest: [u64; 2],
    pub dims: [u64; 2],
    /// The addresses of `cu_seqlens` and of the starts, or zeros.
    pub sequences: [[u64; 2]; 2],
    pub window: [i32; 2],
    pub is_packed: bool,
}

pub fn invalid(problem: impl Display) -> Error {
    Status::InvalidArgument.because(problem)
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(invalid(format_args!($($message)*)));
        }
    };
}

impl Tensor {
    pub fn is_present(&self) -> bool {
        self.data != 0
    }

    /// A contiguous one of fp32, with two axes.
    pub fn of_rows(data: u64, [rows, columns]: [u64; 2]) -> Self {
        Self {
            data,
            sizes: [rows, columns, 0, 0],
            strides: [columns.cast_signed(), 1, 0, 0],
            dtype: Element::Fp32 as i32,
        }
    }

    /// With zero where there is only one index.
    fn steps<const N: usize>(&self) -> [i64; N] {
        std::array::from_fn(|axis| if self.sizes[axis] == 1 { 0 } else { self.strides[axis] })
    }

    /// Those of one that is not empty, and is right in all but its layout.
    pub fn strides_in_any_order(&self, element: Element, shape: [u64; 4], usage: Use) -> Option<[i64; 4]> {
        let is_right = self.is_present() && self.dtype == element as i32 && self.sizes == shape && !shape.contains(&0);
        let can_be_used = || {
            self.data.is_multiple_of(element.size().into()) && (usage == Use::Read || is_nested(shape, self.steps()))
        };
        (is_right && can_be_used()).then(|| self.steps())
    }

    /// The strides, with zero where there is only one index. Sizes of 1 broadcast if `may_broadcast`.
    pub fn check<const N: usize>(
        &self,
        name: &str,
        element: Element,
        sizes: [u64; N],
        usage: Use,
        may_broadcast: bool,
    ) -> Result<[i64; N]> {
        if sizes.contains(&0) && (!self.is_present() || self.sizes[..N] == sizes) {
            return Ok([0; N]);
        }
        ensure!(self.is_present(), "`{name}` is null");
        let actual = || {
            Element::numbered(self.dtype.into()).map_or_else(|| format!("type {}", self.dtype), |it| it.name().into())
        };
        ensure!(self.dtype == element as i32, "`{name}` must be {}, and is {}", element.name(), actual());
        let fits =
            |axis: usize| self.sizes[axis] == sizes[axis] || may_broadcast && axis < N - 1 && self.sizes[axis] == 1;
        ensure!((0..N).all(fits), "`{name}` must have the shape {sizes:?}, and has {:?}", &self.sizes[..N]);
        ensure!(
            sizes[N - 1] == 1 || self.strides[N - 1] == 1,
            "the last stride of `{name}` must be 1, and is {}",
            self.strides[N - 1]
        );
        ensure!(
            self.data.is_multiple_of(element.size().into()),
            "`{name}` is not aligned to its type: {:#x}",
            self.data
        );
        let strides = self.steps();
        ensure!(
            usage == Use::Read || is_nested(sizes, strides),
            "`{name}` is written, so its elements cannot overlap; it has the shape {sizes:?} and the strides {:?}",
            &self.strides[..N]
        );
        Ok(strides)
    }
}

/// Whether each stride steps over all that the smaller ones reach.
fn is_nested<const N: usize>(sizes: [u64; N], strides: [i64; N]) -> bool {
    let mut axes: [_; N] = std::array::from_fn(|axis| (strides[axis].unsigned_abs(), sizes[axis]));
    axes.sort_unstable();
    let extend = |reach: u64, &(stride, size): &(u64, u64)| {
        reach.checked_add(stride.checked_mul(size - 1)?).filter(|_| size == 1 || stride > reach)
    };
    axes.iter().try_fold(0, extend).is_some()
}

impl Params {
    /// The kernels' arguments for dropout.
    pub fn dropout_arguments(&self) -> Result<[i64; 5]> {
        let p = f64::from(self.dropout);
        ensure!((0.0..1.0).contains(&p), "`dropout_p` must be at least 0 and below 1, and is {}", self.dropout);
        ensure!(p == 0.0 || self.seed != 0, "dropout needs `philox_seed_ptr`");
        let [seed, offset1, offset2] =
            if p > 0.0 { [self.seed, self.offset1, self.offset2].map(u64::cast_signed) } else { [0; 3] };
        Ok([seed, offset1, offset2, ((p - 0.5) * f64::from(u32::MAX)).floor() as i64, super::float(1.0 / (1.0 - p))])
    }
}

impl<'a> Problem<'a> {
    pub fn new(params: &'a Params) -> Result<Self> {
        let &Params { ref q, ref k, ref v, varlen_type, scale, .. } = params;
        let element =
            Element::numbered(q.dtype.into()).filter(|it| [Element::Fp16, Element::Bf16, Element::Fp32].contains(it));
        let element = element.ok_or_else(|| invalid("`Q` must be fp16, bf16 or fp32"))?;
        let (heads, shared, dims) = (q.sizes[1], k.sizes[1], [q.sizes[3], v.sizes[3]]);
        ensure!(
            dims.iter().all(|dim| (1..=MAX_DIM).contains(dim)),
            "the head dimensions of `Q` and `V` must be 1 to {MAX_DIM}, and are {dims:?}"
        );
        ensure!(
            heads.is_multiple_of(shared) && heads >= shared,
            "the {heads} heads of `Q` are no multiple of the {shared} of `K`"
        );
        ensure!(scale.is_finite(), "`Sm_scale` is {scale}");
        ensure!(
            (varlen::NONE..=varlen::KEY_COUNTS).contains(&varlen_type),
            "`varlen_type` must be 0 to 4, and is {varlen_type}"
        );

        let has_starts = matches!(varlen_type, varlen::STRIDED | varlen::KEY_COUNTS);
        let (is_packed, lengths) = (has_starts || varlen_type == varlen::PACKED, [q.sizes[2], k.sizes[2]]);
        let (mut batches, mut longest, mut sequences) = (q.sizes[0], lengths, [[0; 2]; 2]);
        if varlen_type == varlen::NONE {
            ensure!(
                !params.cu_seqlens.iter().any(Tensor::is_present),
                "`cu_seqlens` are given, but `varlen_type` is 0"
            );
        } else {
            batches = params.cu_seqlens[0].sizes[0].saturating_sub(1);
            let wanted = if is_packed { 1 } else { batches };
            for (side, name) in ["q", "k"].into_iter().enumerate() {
                let array = |tensors: &[Tensor; 2], field: &str, size: u64| {
                    let name = format!("{field}_{name}");
                    tensors[side].check(&name, Element::I32, [size], Use::Read, false).map(|_| tensors[side].data)
                };
                let has_counts = varlen_type == varlen::KEY_COUNTS && name == "k";
                let sums = array(&params.cu_seqlens, "cu_seqlens", batches + u64::from(!has_counts))?;
                let starts = if has_starts { array(&params.seq_strides, "seq_strides", batches + 1)? } else { sums };
                sequences[side] = [sums, if is_packed { starts } else { 0 }];
                let (given, length) = (params.max_seqlens[side], lengths[side]);
                ensure!(
                    given > 0 || given == 0 && length == 0,
                    "variable lengths need a positive `Max_seqlen_{name}`, and it is {given}"
                );
                longest[side] = given as u64;
                ensure!(
                    is_packed || longest[side] <= length,
                    "`Max_seqlen_{name}` is {given}, but the tensors are padded to {length}"
                );
            }
            ensure!(
                q.sizes[0] == wanted,
                "with these variable lengths the first size of `Q` must be {wanted}, and is {}",
                q.sizes[0]
            );
        }
        ensure!(
            longest.iter().chain(&lengths).all(|&it| it <= MAX_LENGTH as u64),
            "a sequence has at most {MAX_LENGTH} positions"
        );
        ensure!(heads <= MAX_GRID, "there can be at most {MAX_GRID} heads");
        ensure!(batches <= i32::MAX as u64, "there can be at most {} sequences", i32::MAX);
        let window = match params.causal_type {
            causal::NONE => [MAX_LENGTH; 2],
            causal::WINDOWED | causal::FROM_BOTTOM_RIGHT => params
                .window
                .map(|edge| if CORNERS.contains(&edge) { edge } else { edge.clamp(-MAX_LENGTH, MAX_LENGTH) }),
            other => return Err(invalid(format_args!("`causal_type` must be 0, 3 or 4, and is {other}"))),
        };
        let group = heads.checked_div(shared).unwrap_or(1);
        Ok(Self { params, element, batches, heads, group, longest, dims, sequences, window, is_packed })
    }

    /// The shapes of Q, K, V and Out.
    pub fn shapes(&self) -> [[u64; 4]; 4] {
        let ([batches, heads, queries, _], [_, shared, keys, _]) = (self.params.q.sizes, self.params.k.sizes);
        let [dim_qk, dim_v] = self.dims;
        [[heads, queries, dim_qk], [shared, keys, dim_qk], [shared, keys, dim_v], [heads, queries, dim_v]]
            .map(|[heads, length, dim]| [batches, heads, length, dim])
    }

    /// The address and three strides of a tensor with a head dimension, which has been [staged](super::staging).
    pub fn operand(&self, name: &str, tensor: &Tensor, shape: [u64; 4], usage: Use) -> Result<[i64; 4]> {
        let [batch, head, row, _] = tensor.check(name, self.element, shape, usage, false)?;
        Ok([tensor.data.cast_signed(), batch, head, row])
    }

    /// The same for an optional tensor with the shape of the scores.
    pub fn scores(&self, name: &str, tensor: &Tensor, usage: Use) -> Result<[i64; 4]> {
        if !tensor.is_present() {
            return Ok([0; 4]);
        }
        let [batch, head, row, _] = tensor.check(name, self.element, self.scores_shape(), usage, usage == Use::Read)?;
        Ok([tensor.data.cast_signed(), batch, head, row])
    }

    pub fn scores_shape(&self) -> [u64; 4] {
        [self.batches, self.heads, self.longest[0], self.longest[1]]
    }

    /// That of a tensor with a number for each query.
    pub fn rows_shape(&self) -> [u64; 2] {
        if self.is_packed { [self.heads, self.params.q.sizes[2]] } else { [self.batches * self.heads, self.longest[0]] }
    }

    /// The address of such a tensor, and its strides for sequences and heads.
    pub fn rows(&self, name: &str, tensor: &Tensor, usage: Use) -> Result<[i64; 3]> {
        if !self.is_packed {
            return self.unpacked_rows(name, tensor, usage);
        }
        let [head, _] = tensor.check(name, Element::Fp32, self.rows_shape(), usage, false)?;
        Ok([tensor.data.cast_signed(), 0, head])
    }

    /// The same for one of [sequences * heads, longest].
    pub fn unpacked_rows(&self, name: &str, tensor: &Tensor, usage: Use) -> Result<[i64; 3]> {
        let [head, _] =
            tensor.check(name, Element::Fp32, [self.batches * self.heads, self.longest[0]], usage, false)?;
        Ok([tensor.data.cast_signed(), head.wrapping_mul(self.heads as i64), head])
    }
}
