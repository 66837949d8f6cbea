//! Defines AOTriton's second interface, whose arguments are positional. Each function leaves out its last, which only
//! builds for tuning use.

use super::v3::Release;
use super::view::{Scalar, View};
use super::{HipError, serve};
use crate::flash::{CORNERS, Params, causal};
use crate::hip::Handle;

type T4 = View<4>;

fn common(
    [q, k, v, bias, out]: [T4; 5],
    log_sums: View<2>,
    (sums, longest): ([View<1>; 2], [i32; 2]),
    [scale, dropout]: [f32; 2],
    [seed, offset1, offset2]: [u64; 3],
    is_causal: bool,
) -> Params {
    Params {
        q: q.required(),
        k: k.required(),
        v: v.required(),
        out: out.required(),
        bias: bias.optional(),
        log_sums: log_sums.optional(),
        cu_seqlens: sums.map(|view| view.optional()),
        max_seqlens: longest,
        varlen_type: sums[0].is_present().into(),
        scale,
        dropout,
        seed,
        offset1,
        offset2,
        causal_type: if is_causal { causal::WINDOWED } else { causal::NONE },
        window: [CORNERS[0]; 2],
        ..Params::default()
    }
}

#[rustfmt::skip]
pub extern "C" fn v2_forward_packed<R: Release>(
    q: T4, k: T4, v: T4, bias: T4, sums_q: View<1>, sums_k: View<1>, longest_q: i32, longest_k: i32, scale: f32,
    log_sums: View<2>, out: T4, dropout: f32, seed: Scalar, offset1: Scalar, offset2: u64, seed_output: Scalar,
    offset_output: Scalar, encoded_softmax: T4, is_causal: bool, _work_counter: Scalar, stream: Handle,
) -> HipError {
    let (sequences, random) = (([sums_q, sums_k], [longest_q, longest_k]), [seed.data, offset1.data, offset2]);
    let params = Params {
        seed_output: seed_output.data,
        offset_output: offset_output.data,
        encoded_softmax: encoded_softmax.optional(),
        ..common([q, k, v, bias, out], log_sums, sequences, [scale, dropout], random, is_causal)
    };
    serve(|| super::forward(&params, R::LOG_SUMS, stream, Ok(())))
}

#[rustfmt::skip]
pub extern "C" fn v2_forward<R: Release>(
    q: T4, k: T4, v: T4, bias: T4, scale: f32, log_sums: View<2>, out: T4, dropout: f32, seed: Scalar, offset1: Scalar,
    offset2: u64, seed_output: Scalar, offset_output: Scalar, encoded_softmax: T4, is_causal: bool,
    work_counter: Scalar, stream: Handle,
) -> HipError {
    v2_forward_packed::<R>(
        q, k, v, bias, View::ABSENT, View::ABSENT, 0, 0, scale, log_sums, out, dropout, seed, offset1, offset2,
        seed_output, offset_output, encoded_softmax, is_causal, work_counter, stream,
    )
}

#[rustfmt::skip]
pub extern "C" fn v2_backward_packed<R: Release>(
    q: T4, k: T4, v: T4, sums_q: View<1>, sums_k: View<1>, longest_q: i32, longest_k: i32, bias: T4, scale: f32, out: T4,
    d_out: T4, d_q: T4, d_k: T4, d_v: T4, d_bias: T4, log_sums: View<2>, deltas: View<2>, dropout: f32, seed: Scalar,
    offset1: Scalar, offset2: u64, is_causal: bool, stream: Handle,
) -> HipError {
    let (sequences, random) = (([sums_q, sums_k], [longest_q, longest_k]), [seed.data, offset1.data, offset2]);
    let params = Params {
        d_out: d_out.required(),
        d_q: d_q.required(),
        d_k: d_k.required(),
        d_v: d_v.required(),
        d_bias: d_bias.optional(),
        deltas: deltas.optional(),
        ..common([q, k, v, bias, out], log_sums, sequences, [scale, dropout], random, is_causal)
    };
    serve(|| super::backward(params, R::LOG_SUMS, stream, Ok(())))
}

#[rustfmt::skip]
pub extern "C" fn v2_backward<R: Release>(
    q: T4, k: T4, v: T4, bias: T4, scale: f32, out: T4, d_out: T4, d_q: T4, d_k: T4, d_v: T4, d_bias: T4,
    log_sums: View<2>, deltas: View<2>, dropout: f32, seed: Scalar, offset1: Scalar, offset2: u64, is_causal: bool,
    stream: Handle,
) -> HipError {
    v2_backward_packed::<R>(
        q, k, v, View::ABSENT, View::ABSENT, 0, 0, bias, scale, out, d_out, d_q, d_k, d_v, d_bias, log_sums, deltas,
        dropout, seed, offset1, offset2, is_causal, stream,
    )
}

#[rustfmt::skip]
pub extern "C" fn v2_backward_fused<R: Release>(
    q: T4, k: T4, v: T4, bias: T4, scale: f32, out: T4, d_out: T4, d_q: T4, d_k: T4, d_v: T4, d_bias: T4,
    log_sums: View<2>, dropout: f32, seed: Scalar, offset1: Scalar, offset2: u64, is_causal: bool, stream: Handle,
) -> HipError {
    v2_backward::<R>(
        q, k, v, bias, scale, out, d_out, d_q, d_k, d_v, d_bias, log_sums, View::ABSENT, dropout, seed, offset1, offset2,
        is_causal, stream,
    )
}
