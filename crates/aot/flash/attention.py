"""Flash attention. `flash.toml` gives the arguments' types, and the runtime's `flash` module their values.

The names of kernels, choices and tile sizes are those of AOTriton's tuning databases, so that these can be read. The
kernels ignore `CAUSAL_TYPE`, which only picks among the tuned images. New arguments go last, since the runtime also
serves the packs of earlier releases.
"""

import triton
import triton.language as tl
from tiles import (
    Span,
    any_of,
    bias_of,
    delta_of,
    dropout_of,
    finite_or_zero,
    in_reach,
    is_coarse,
    kept,
    load,
    present,
    product,
    rows_of,
    scores_of,
    softmax_step,
    span_of,
    store,
    window_of,
)
from triton.language import tensor as Tensor


@triton.jit
def attn_fwd(
    Q: Tensor, qb: int, qh: int, qr: int, K: Tensor, kb: int, kh: int, kr: int, V: Tensor, vb: int, vh: int, vr: int,
    B: Tensor, bb: int, bh: int, br: int, L: Tensor, lb: int, lh: int, Sm_scale: float,
    batches: int, heads: int, group: int, Max_seqlen_q: int, Max_seqlen_k: int, dim_qk: int, dim_v: int,
    cu_seqlens_q: Tensor, starts_q: Tensor, cu_seqlens_k: Tensor, starts_k: Tensor, window_left: int, window_right: int,
    seed: Tensor, offset1: Tensor, offset2: int, threshold: int, dropout_scale: float,
    Out: Tensor, ob: int, oh: int, orow: int, seed_output: Tensor, offset_output: Tensor, CAUSAL_TYPE: int,
    has_key_counts: int, from_bottom_right: int, first_batch: int,
    BLOCK_DMODEL: tl.constexpr, PADDED_HEAD: tl.constexpr, BIAS_TYPE: tl.constexpr, ENABLE_DROPOUT: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """One pass over the keys for a tile of queries, with a running maximum and sum above the row's largest bias."""
    first, head = tl.program_id(0) * BLOCK_M, tl.program_id(1)
    queries = span_of(first_batch, cu_seqlens_q, starts_q, Max_seqlen_q)
    keys = span_of(first_batch, cu_seqlens_k, starts_k, Max_seqlen_k, has_key_counts)
    dropout = dropout_of(seed, offset1, offset2, threshold, Max_seqlen_q, Max_seqlen_k)
    if ENABLE_DROPOUT:
        is_first = (first == 0) & (head == 0) & (queries.batch == 0)
        tl.store(seed_output, dropout.seed, is_first & present(seed_output))
        tl.store(offset_output, dropout.offset, is_first & present(offset_output))
    if first >= queries.length:
        return

    window, i = window_of(window_left, window_right, from_bottom_right, queries, keys), first + tl.arange(0, BLOCK_M)
    k_rows = rows_of(K, (kb, kh, kr), keys, head // group, dim_qk)
    v_rows = rows_of(V, (vb, vh, vr), keys, head // group, dim_v)
    b_rows = rows_of(B, (bb, bh, br), Span(queries.batch, 0, queries.length), head, keys.length)
    q = load(rows_of(Q, (qb, qh, qr), queries, head, dim_qk), i, BLOCK_DMODEL, PADDED_HEAD)
    peak, mass = tl.full((BLOCK_M,), float("-inf"), tl.float32), tl.zeros((BLOCK_M,), tl.float32)
    level = tl.full((BLOCK_M,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK_M, BLOCK_DMODEL), tl.float32)
    low, high = in_reach(first, BLOCK_M, window.left, window.right, keys.length, BLOCK_N)
    for first_key in range(low, high, BLOCK_N):
        j = first_key + tl.arange(0, BLOCK_N)
        k = load(k_rows, j, BLOCK_DMODEL, PADDED_HEAD)
        bias = bias_of(b_rows, present(B), window, i, j, BIAS_TYPE)
        if BIAS_TYPE:
            if present(B):
                new_level = tl.maximum(level, tl.max(bias, 1))
                peak, level = peak + (level - finite_or_zero(new_level)), new_level
        weights, decay, peak, mass = softmax_step(scores_of(q, k, Sm_scale, bias, finite_or_zero(level)), peak, mass)
        if ENABLE_DROPOUT:
            if dropout.is_on:
                weights = tl.where(kept(dropout, queries.batch * heads + head, i, first_key, BLOCK_N), weights, 0.0)
        total = product(weights, load(v_rows, j, BLOCK_DMODEL, PADDED_HEAD), total * decay[:, None])

    total *= tl.where(mass == 0.0, 0.0, dropout_scale / mass)[:, None]
    store(rows_of(Out, (ob, oh, orow), queries, head, dim_v), i, tl.arange(0, BLOCK_DMODEL), total, PADDED_HEAD)
    if present(L):
        log_sum = tl.where(mass == 0.0, float("inf"), finite_or_zero(level) + (peak + tl.log(mass)))
        tl.store(rows_of(L, (lb, lh, 1), queries, head, 1).first + i, log_sum, i < queries.length)


@triton.jit
def bwd_kernel_dq(
    Q: Tensor, qb: int, qh: int, qr: int, K: Tensor, kb: int, kh: int, kr: int, V: Tensor, vb: int, vh: int, vr: int,
    B: Tensor, bb: int, bh: int, br: int, L: Tensor, lb: int, lh: int, Sm_scale: float,
    batches: int, heads: int, group: int, Max_seqlen_q: int, Max_seqlen_k: int, dim_qk: int, dim_v: int,
    cu_seqlens_q: Tensor, starts_q: Tensor, cu_seqlens_k: Tensor, starts_k: Tensor, window_left: int, window_right: int,
    seed: Tensor, offset1: Tensor, offset2: int, threshold: int, dropout_scale: float,
    DO: Tensor, dob: int, doh: int, dor: int, D: Tensor, db: int, dh: int, Out: Tensor, ob: int, oh: int, orow: int,
    DQ: Tensor, dqb: int, dqh: int, dqr: int, DB: Tensor, dbb: int, dbh: int, dbr: int, CAUSAL_TYPE: int,
    has_key_counts: int, from_bottom_right: int, first_batch: int,
    BLOCK_DMODEL: tl.constexpr, PADDED_HEAD: tl.constexpr, BIAS_TYPE: tl.constexpr, ENABLE_DROPOUT: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """The gradients of a tile of queries and of its bias.

    It leaves each row's sum of `Out * DO` in `D`. For a row whose `L` is coarse it leaves what `L` lost to rounding instead.
    """
    queries = span_of(first_batch, cu_seqlens_q, starts_q, Max_seqlen_q)
    keys = span_of(first_batch, cu_seqlens_k, starts_k, Max_seqlen_k, has_key_counts)
    first, head = tl.program_id(0) * BLOCK_M, tl.program_id(1)
    if first >= queries.length:
        return

    i, unpacked = first + tl.arange(0, BLOCK_M), Span(queries.batch, 0, queries.length)
    q = load(rows_of(Q, (qb, qh, qr), queries, head, dim_qk), i, BLOCK_DMODEL, PADDED_HEAD)
    do = load(rows_of(DO, (dob, doh, dor), queries, head, dim_v), i, BLOCK_DMODEL, PADDED_HEAD)
    delta = delta_of(rows_of(Out, (ob, oh, orow), queries, head, dim_v), do, i, PADDED_HEAD)
    log_sum = tl.load(rows_of(L, (lb, lh, 1), queries, head, 1).first + i, i < queries.length, 0.0)

    window = window_of(window_left, window_right, from_bottom_right, queries, keys)
    k_rows = rows_of(K, (kb, kh, kr), keys, head // group, dim_qk)
    b_rows = rows_of(B, (bb, bh, br), unpacked, head, keys.length)
    low, high = in_reach(first, BLOCK_M, window.left, window.right, keys.length, BLOCK_N)
    peak, mass = tl.full((BLOCK_M,), float("-inf"), tl.float32), tl.zeros((BLOCK_M,), tl.float32)
    for first_key in range(low, tl.where(any_of(is_coarse(log_sum)), high, low), BLOCK_N):
        j = first_key + tl.arange(0, BLOCK_N)
        k, bias = load(k_rows, j, BLOCK_DMODEL, PADDED_HEAD), bias_of(b_rows, present(B), window, i, j, BIAS_TYPE)
        _weights, _decay, peak, mass = softmax_step(scores_of(q, k, Sm_scale, bias, log_sum), peak, mass)
    lost = tl.where(is_coarse(log_sum), peak + tl.log(mass), 0.0)
    d_rows = rows_of(D, (db, dh, 1), queries, head, 1)
    tl.store(d_rows.first + i, tl.where(is_coarse(log_sum), lost, delta), i < queries.length)

    dropout = dropout_of(seed, offset1, offset2, threshold, Max_seqlen_q, Max_seqlen_k)
    if present(DB):
        # Outside the window it must be set to zero.
        low, high = 0, keys.length
    dq = tl.zeros((BLOCK_M, BLOCK_DMODEL), tl.float32)
    for first_key in range(low, high, BLOCK_N):
        j = first_key + tl.arange(0, BLOCK_N)
        k, bias = load(k_rows, j, BLOCK_DMODEL, PADDED_HEAD), bias_of(b_rows, present(B), window, i, j, BIAS_TYPE)
        v = load(rows_of(V, (vb, vh, vr), keys, head // group, dim_v), j, BLOCK_DMODEL, PADDED_HEAD)
        weights = tl.exp(scores_of(q, k, Sm_scale, bias, log_sum) - lost[:, None])
        dweights = product(do, tl.trans(v))
        if ENABLE_DROPOUT:
            if dropout.is_on:
                keep = kept(dropout, queries.batch * heads + head, i, first_key, BLOCK_N)
                dweights = tl.where(keep, dweights * dropout_scale, 0.0)
        dscores = weights * (dweights - delta[:, None])
        if BIAS_TYPE:
            if present(DB):
                store(rows_of(DB, (dbb, dbh, dbr), unpacked, head, keys.length), i, j, dscores, True)
        dq = product(dscores, k, dq)
    store(rows_of(DQ, (dqb, dqh, dqr), queries, head, dim_qk), i, tl.arange(0, BLOCK_DMODEL), dq * Sm_scale, PADDED_HEAD)


@triton.jit
def bwd_kernel_dk_dv(
    Q: Tensor, qb: int, qh: int, qr: int, K: Tensor, kb: int, kh: int, kr: int, V: Tensor, vb: int, vh: int, vr: int,
    B: Tensor, bb: int, bh: int, br: int, L: Tensor, lb: int, lh: int, Sm_scale: float,
    batches: int, heads: int, group: int, Max_seqlen_q: int, Max_seqlen_k: int, dim_qk: int, dim_v: int,
    cu_seqlens_q: Tensor, starts_q: Tensor, cu_seqlens_k: Tensor, starts_k: Tensor, window_left: int, window_right: int,
    seed: Tensor, offset1: Tensor, offset2: int, threshold: int, dropout_scale: float,
    DO: Tensor, dob: int, doh: int, dor: int, D: Tensor, db: int, dh: int,
    DK: Tensor, dkb: int, dkh: int, dkr: int, DV: Tensor, dvb: int, dvh: int, dvr: int,
    Out: Tensor, ob: int, oh: int, orow: int, CAUSAL_TYPE: int,
    has_key_counts: int, from_bottom_right: int, first_batch: int,
    BLOCK_DMODEL: tl.constexpr, PADDED_HEAD: tl.constexpr, BIAS_TYPE: tl.constexpr, ENABLE_DROPOUT: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """The gradients of a tile of keys and values, summed over the query heads that share them."""
    first_key, shared_head = tl.program_id(0) * BLOCK_N, tl.program_id(1)
    queries = span_of(first_batch, cu_seqlens_q, starts_q, Max_seqlen_q)
    keys = span_of(first_batch, cu_seqlens_k, starts_k, Max_seqlen_k, has_key_counts)
    if first_key >= keys.length:
        return

    window, j = window_of(window_left, window_right, from_bottom_right, queries, keys), first_key + tl.arange(0, BLOCK_N)
    dropout = dropout_of(seed, offset1, offset2, threshold, Max_seqlen_q, Max_seqlen_k)
    k = load(rows_of(K, (kb, kh, kr), keys, shared_head, dim_qk), j, BLOCK_DMODEL, PADDED_HEAD)
    v = load(rows_of(V, (vb, vh, vr), keys, shared_head, dim_v), j, BLOCK_DMODEL, PADDED_HEAD)
    dk, dv = tl.zeros((BLOCK_N, BLOCK_DMODEL), tl.float32), tl.zeros((BLOCK_N, BLOCK_DMODEL), tl.float32)
    low, high = in_reach(first_key, BLOCK_N, window.right, window.left, queries.length, BLOCK_M)
    for head in range(shared_head * group, (shared_head + 1) * group):
        b_rows = rows_of(B, (bb, bh, br), Span(queries.batch, 0, queries.length), head, keys.length)
        for first in range(low, high, BLOCK_M):
            i = first + tl.arange(0, BLOCK_M)
            q = load(rows_of(Q, (qb, qh, qr), queries, head, dim_qk), i, BLOCK_DMODEL, PADDED_HEAD)
            do = load(rows_of(DO, (dob, doh, dor), queries, head, dim_v), i, BLOCK_DMODEL, PADDED_HEAD)
            log_sum = tl.load(rows_of(L, (lb, lh, 1), queries, head, 1).first + i, i < queries.length, 0.0)
            delta = tl.load(rows_of(D, (db, dh, 1), queries, head, 1).first + i, i < queries.length, 0.0)
            lost = tl.where(is_coarse(log_sum), delta, 0.0)
            if any_of(is_coarse(log_sum)):
                delta = delta_of(rows_of(Out, (ob, oh, orow), queries, head, dim_v), do, i, PADDED_HEAD)
            scores = scores_of(q, k, Sm_scale, bias_of(b_rows, present(B), window, i, j, BIAS_TYPE), log_sum)
            weights = tl.exp(scores - lost[:, None])
            used, dweights = weights, product(do, tl.trans(v))
            if ENABLE_DROPOUT:
                if dropout.is_on:
                    keep = kept(dropout, queries.batch * heads + head, i, first_key, BLOCK_N)
                    used, dweights = tl.where(keep, weights, 0.0), tl.where(keep, dweights * dropout_scale, 0.0)
            dv = product(tl.trans(used.to(do.dtype)), do, dv)
            dk = product(tl.trans((weights * (dweights - delta[:, None])).to(q.dtype)), q, dk)
    columns = tl.arange(0, BLOCK_DMODEL)
    store(rows_of(DK, (dkb, dkh, dkr), keys, shared_head, dim_qk), j, columns, dk * Sm_scale, PADDED_HEAD)
    store(rows_of(DV, (dvb, dvh, dvr), keys, shared_head, dim_v), j, columns, dv * dropout_scale, PADDED_HEAD)


@triton.jit
def dropout_signs(
    batches: int, heads: int, Max_seqlen_q: int, Max_seqlen_k: int,
    seed: Tensor, offset1: Tensor, offset2: int, threshold: int, dropout_scale: float,
    Signs: Tensor, sb: int, sh: int, sr: int, first_batch: int, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """The factor of each weight that is kept, and its negative for each that is dropped."""
    i, head, batch = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1), first_batch + tl.program_id(2)
    dropout = dropout_of(seed, offset1, offset2, threshold, Max_seqlen_q, Max_seqlen_k)
    signs = rows_of(Signs, (sb, sh, sr), Span(batch, 0, Max_seqlen_q), head, Max_seqlen_k)
    for first_key in range(0, Max_seqlen_k, TILE):
        keep = kept(dropout, batch * heads + head, i, first_key, TILE)
        store(signs, i, first_key + tl.arange(0, TILE), tl.where(keep, dropout_scale, -dropout_scale), True)


@triton.jit
def copy_rows(
    batches: int, heads: int, longest: int, width: int, cu_seqlens_q: Tensor, factor: float,
    Source: Tensor, source_b: int, source_h: int, source_r: int, source_c: int, source_starts: Tensor,
    Target: Tensor, target_b: int, target_h: int, target_r: int, target_c: int, target_starts: Tensor,
    first_batch: int, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """Copies between any two layouts of [batch, heads, rows, width]. `factor` applies only to fp32."""
    at, head = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE), tl.program_id(1)
    span = span_of(first_batch, cu_seqlens_q, source_starts, longest)
    source = rows_of(Source, (source_b, source_h, source_r), span, head, width)
    target_span = span_of(first_batch, cu_seqlens_q, target_starts, longest)
    target = rows_of(Target, (target_b, target_h, target_r), target_span, head, width)
    row, column = at // width, at % width
    values = tl.load(source.first + row * source_r + column * source_c, row < span.length)
    if values.dtype == tl.float32:
        values *= factor
    tl.store(target.first + row * target_r + column * target_c, values, row < span.length)
