//! Lays out the parameters of AOTriton's third interface in each release, and turns them into the runtime's own.

use std::mem::MaybeUninit;

use super::view::{Lazy, Scalar, View, Workspace};
use super::{HipError, serve};
use crate::flash::{CORNERS, LogSums, Params, Tensor};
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
}

pub struct V10;
pub struct V11;
pub struct V12;

impl Release for V10 {
    const VERSIONS: [i32; 2] = [1, 1];
    const LOG_SUMS: LogSums = LogSums { is_base_2: true, is_never_packed: true };
    type Starts = [View<1>; 0];
    type Deltas = View<2>;
    type Accumulator = [Self::LazyOf4; 0];
    type LazyOf4 = Lazy<4, 0>;
}

impl Release for V11 {
    const VERSIONS: [i32; 2] = [1, 3];
    const LOG_SUMS: LogSums = LogSums { is_base_2: false, is_never_packed: true };
    type Starts = [View<1>; 0];
    type Deltas = Lazy<2, 0>;
    type Accumulator = [Self::LazyOf4; 1];
    type LazyOf4 = Lazy<4, 0>;
}

impl Release for V12 {
    const VERSIONS: [i32; 2] = [3, 6];
    const LOG_SUMS: LogSums = LogSums::OWN;
    type Starts = [View<1>; 2];
    type Deltas = Lazy<2, 1>;
    type Accumulator = [Self::LazyOf4; 1];
    type LazyOf4 = Lazy<4, 1>;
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
}

fn common(
    [q, k, v, bias]: &[View<4>; 4],
    sequences: &Sequences<impl AsRef<[View<1>]>>,
    dropout: &Dropout,
    mask: &Mask,
) -> Params {
    let cu_seqlens = sequences.sums.map(|view| view.optional());
    let seq_strides =
        [0, 1].map(|side| sequences.starts.as_ref().get(side).map_or_else(Tensor::default, View::optional));
    // AOTriton goes by the tensors that are given, and reads the type only to tell padded from packed.
    let varlen_type = match mask.varlen_type {
        _ if !cu_seqlens[0].is_present() => 0,
        2 => 2,
        _ if seq_strides[0].is_present() => 3,
        _ => 1,
    };
    let (causal_type, window) = match mask.causal_type {
        corner @ (1 | 2) => (3, [CORNERS[corner as usize - 1]; 2]),
        3 => (3, mask.window),
        other => (other.into(), [0; 2]),
    };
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
        causal_type,
        window,
        varlen_type,
        ..Params::default()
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
        let params = Params {
            scale: given.scale,
            log_sums: given.log_sums.optional(),
            out: given.out.required(),
            seed_output: given.seed_output.data,
            offset_output: given.offset_output.data,
            encoded_softmax: given.encoded_softmax.optional(),
            ..common(&given.inputs, &given.sequences, &given.dropout, &given.mask)
        };
        let alibi = given.alibi.is_present().then(|| Status::InvalidArgument.because("ALiBi is not supported"));
        super::forward(&params, R::LOG_SUMS, stream, alibi)
    })
}

pub unsafe extern "C" fn v3_backward<R: Release>(given: *mut Backward<R>, version: i32, stream: Handle) -> HipError {
    serve(|| {
        check_version(version, R::VERSIONS[1])?;
        // SAFETY: the struct of that version, whose lazy tensors are `mutable`.
        let given = unsafe { &mut *given };
        let params = Params {
            scale: given.scale,
            out: given.out.required(),
            d_out: given.d_out.required(),
            d_q: given.d_q.required(),
            d_k: given.d_k.required(),
            d_v: given.d_v.required(),
            d_bias: given.d_bias.optional(),
            log_sums: given.log_sums.optional(),
            deltas: given.deltas.acquire(),
            ..common(&given.inputs, &given.sequences, &given.dropout, &given.mask)
        };
        let result = super::backward(params, R::LOG_SUMS, stream);
        given.deltas.release();
        given.accumulator.as_mut().iter_mut().for_each(Workspace::release);
        result
    })
}
