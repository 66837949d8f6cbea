//! Lays out the parameters of AOTriton's third interface in each release, and turns them into the runtime's own.

use std::mem::MaybeUninit;

use super::varlen::{Bits, ByTensors, FROM_BOTTOM_RIGHT, Varlen};
use super::view::{Lazy, Scalar, View, Workspace};
use super::{HipError, serve};
use crate::flash::{CORNERS, LogSums, LogSumsLayout, Params, Tensor, causal, invalid};
use crate::hip::Handle;
use crate::status::{Result, Status};

/// What sets the releases apart.
pub trait Release {
    /// Of the forward and the backward parameters.
    const VERSIONS: [i32; 2];
    const LOG_SUMS: LogSums;
    /// `seq_strides_q` and `seq_strides_k`, or nothing.
    type Starts: AsRef<[View<1>]>;
    type Deltas: Workspace;
    /// `DQ_ACC`, or nothing.
    type Accumulator: AsMut<[Self::LazyOf4]>;
    type LazyOf4: Workspace;
    type Varlen: Varlen;
}

pub struct V10;
pub struct V11;
pub struct V12;
pub type V14 = WithBits<4, 7, 0>;
pub type V15 = WithBits<5, 8, FROM_BOTTOM_RIGHT>;
/// Its parameters are those of 0.12, and then `varlen_bits`.
pub struct WithBits<const FORWARD: i32, const BACKWARD: i32, const FLAGS: u32>;

impl Release for V10 {
    const VERSIONS: [i32; 2] = [1, 1];
    const LOG_SUMS: LogSums = LogSums { is_base_2: true, layout: LogSumsLayout::BySequence };
    type Starts = [View<1>; 0];
    type Deltas = View<2>;
    type Accumulator = [Self::LazyOf4; 0];
    type LazyOf4 = Lazy<4, 0>;
    type Varlen = ByTensors;
}

impl Release for V11 {
    const VERSIONS: [i32; 2] = [1, 3];
    const LOG_SUMS: LogSums = LogSums { is_base_2: false, layout: LogSumsLayout::BySequence };
    type Starts = [View<1>; 0];
    type Deltas = Lazy<2, 0>;
    type Accumulator = [Self::LazyOf4; 1];
    type LazyOf4 = Lazy<4, 0>;
    type Varlen = ByTensors;
}

impl Release for V12 {
    const VERSIONS: [i32; 2] = [3, 6];
    const LOG_SUMS: LogSums = LogSums::OWN;
    type Starts = [View<1>; 2];
    type Deltas = Lazy<2, 1>;
    type Accumulator = [Self::LazyOf4; 1];
    type LazyOf4 = Lazy<4, 1>;
    type Varlen = ByTensors;
}

impl<const FORWARD: i32, const BACKWARD: i32, const FLAGS: u32> Release for WithBits<FORWARD, BACKWARD, FLAGS> {
    const VERSIONS: [i32; 2] = [FORWARD, BACKWARD];
    const LOG_SUMS: LogSums = V12::LOG_SUMS;
    type Starts = <V12 as Release>::Starts;
    type Deltas = <V12 as Release>::Deltas;
    type Accumulator = <V12 as Release>::Accumulator;
    type LazyOf4 = <V12 as Release>::LazyOf4;
    type Varlen = Bits<FLAGS>;
}

#[repr(C)]
struct Sequences<Starts> {
    sums: [View<1>; 2],
    longest: [i32; 2],
    starts: Starts,
}

#[repr(C)]
struct Dropout {
    probability: f32,
    seed: Scalar,
    offset1: Scalar,
    offset2: u64,
}

#[repr(C)]
struct Mask {
    causal_type: i8,
    varlen_type: i8,
    window: [i32; 2],
}

#[repr(C)]
pub struct Forward<R: Release> {
    /// Q, K, V and B.
    inputs: [View<4>; 4],
    alibi: View<2>,
    scale: f32,
    log_sums: View<2>,
    out: View<4>,
    sequences: Sequences<R::Starts>,
    dropout: Dropout,
    seed_output: Scalar,
    offset_output: Scalar,
    encoded_softmax: View<4>,
    work_counter: Scalar,
    mask: Mask,
    varlen: R::Varlen,
}

#[repr(C)]
pub struct Backward<R: Release> {
    inputs: [View<4>; 4],
    scale: f32,
    out: View<4>,
    d_out: View<4>,
    d_k: View<4>,
    d_v: View<4>,
    d_q: View<4>,
    d_bias: View<4>,
    log_sums: View<2>,
    deltas: R::Deltas,
    sequences: Sequences<R::Starts>,
    dropout: Dropout,
    mask: Mask,
    accumulator: R::Accumulator,
    varlen: R::Varlen,
}

fn common([q, k, v, bias]: &[View<4>; 4], sequences: &Sequences<impl AsRef<[View<1>]>>, dropout: &Dropout) -> Params {
    let cu_seqlens = sequences.sums.map(|view| view.optional());
    let seq_strides =
        [0, 1].map(|side| sequences.starts.as_ref().get(side).map_or_else(Tensor::default, View::optional));
    Params {
        q: q.required(),
        k: k.required(),
        v: v.required(),
        bias: bias.optional(),
        cu_seqlens,
        seq_strides,
        max_seqlens: sequences.longest,
        dropout: dropout.probability,
        seed: dropout.seed.data,
        offset1: dropout.offset1.data,
        offset2: dropout.offset2,
        ..Params::default()
    }
}

impl Mask {
    fn describe(&self, varlen: &impl Varlen, params: &mut Params) -> Result<()> {
        (params.causal_type, params.window) = match self.causal_type.into() {
            causal::NONE => (causal::NONE, [0; 2]),
            corner @ (1 | 2) => (causal::WINDOWED, [CORNERS[corner as usize - 1]; 2]),
            causal::WINDOWED => (causal::WINDOWED, self.window),
            other => return Err(invalid(format_args!("`causal_type` must be 0 or 3, and is {other}"))),
        };
        varlen.describe(self.varlen_type, params)
    }
}

/// With another version, even the outputs cannot be found.
fn check_version(given: i32, own: i32) -> Result<()> {
    let problem = || format!("the parameters have version {given}, and this release takes {own}");
    if given == own { Ok(()) } else { Err(Status::Version.because(problem())) }
}

pub extern "C" fn new_forward<R: Release>(this: &mut MaybeUninit<Forward<R>>) {
    *this = MaybeUninit::zeroed();
}

pub extern "C" fn new_backward<R: Release>(this: &mut MaybeUninit<Backward<R>>) {
    *this = MaybeUninit::zeroed();
}

pub unsafe extern "C" fn v3_forward<R: Release>(given: *const Forward<R>, version: i32, stream: Handle) -> HipError {
    serve(|| {
        check_version(version, R::VERSIONS[0])?;
        // SAFETY: the struct of that version.
        let given = unsafe { &*given };
        let mut params = Params {
            scale: given.scale,
            log_sums: given.log_sums.optional(),
            out: given.out.required(),
            seed_output: given.seed_output.data,
            offset_output: given.offset_output.data,
            encoded_softmax: given.encoded_softmax.optional(),
            ..common(&given.inputs, &given.sequences, &given.dropout)
        };
        let admission = match given.alibi.is_present() {
            true => Err(invalid("ALiBi is not supported")),
            false => given.mask.describe(&given.varlen, &mut params),
        };
        super::forward(&params, R::LOG_SUMS, stream, admission)
    })
}

pub unsafe extern "C" fn v3_backward<R: Release>(given: *mut Backward<R>, version: i32, stream: Handle) -> HipError {
    serve(|| {
        check_version(version, R::VERSIONS[1])?;
        // SAFETY: the struct of that version, whose lazy tensors are `mutable`.
        let given = unsafe { &mut *given };
        let mut params = Params {
            scale: given.scale,
            out: given.out.required(),
            d_out: given.d_out.required(),
            d_q: given.d_q.required(),
            d_k: given.d_k.required(),
            d_v: given.d_v.required(),
            d_bias: given.d_bias.optional(),
            log_sums: given.log_sums.optional(),
            deltas: given.deltas.acquire(),
            ..common(&given.inputs, &given.sequences, &given.dropout)
        };
        let admission = given.mask.describe(&given.varlen, &mut params);
        let result = super::backward(params, R::LOG_SUMS, stream, admission);
        given.deltas.release();
        given.accumulator.as_mut().iter_mut().for_each(Workspace::release);
        result
    })
}
