"""What the attention kernels share: where a sequence lies, and one tile's operands, scores and dropout.

A `Rows` is one head of one sequence. A feature that is compiled in is still skipped when its pointer is null.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

TOP_LEFT = tl.constexpr(-0x7FFFFFFF)
BOTTOM_RIGHT = tl.constexpr(-0x7FFFFFFE)
# From here on a bias absorbs `q.k` even in float64. Frameworks rely on that when they mask with a type's least value.
ABSORBING_BIAS = tl.constexpr(2.0**53)
# Below this, rounding `L` changes a weight by less than 2^-18 of itself.
COARSE_LOG_SUM = tl.constexpr(128.0)


class Span(NamedTuple):
    batch: Any
    start: Any
    length: Any


class Rows(NamedTuple):
    first: Any
    stride: Any
    length: Any
    width: Any


class Window(NamedTuple):
    left: Any
    right: Any


class Dropout(NamedTuple):
    is_on: Any
    seed: Any
    offset: Any
    threshold: Any
    rows: Any
    counters_per_row: Any


@triton.jit
def present(pointer: tl.tensor) -> tl.tensor:
    return pointer.to(tl.int64) != 0


@triton.jit
def span_of(first_batch: tl.tensor, cu_seqlens: tl.tensor, starts: tl.tensor, longest: tl.tensor,
            has_counts: tl.tensor = 0) -> Span:  # fmt: skip
    """The sequence of this workgroup. With `has_counts`, `cu_seqlens` holds the lengths in place of their prefix sums."""
    batch, start, length = first_batch + tl.program_id(2), 0, longest
    if present(cu_seqlens):
        length = tl.load(cu_seqlens + batch)
        if has_counts == 0:
            length = tl.load(cu_seqlens + batch + 1) - length
    if present(starts):
        start = tl.load(starts + batch)
    return Span(batch, start, length)


@triton.jit
def rows_of(base: tl.tensor, strides: tl.tuple, span: Span, head: tl.tensor, width: tl.tensor) -> Rows:
    first = base + span.batch * strides[0] + head * strides[1] + span.start * strides[2]
    return Rows(first, strides[2], span.length, width)


@triton.jit
def window_of(left: tl.tensor, right: tl.tensor, from_bottom_right: tl.tensor, queries: Span, keys: Span) -> Window:
    """The edges, counted from the top left diagonal."""
    shift = tl.where(from_bottom_right != 0, keys.length - queries.length, 0)
    left = tl.where((left == TOP_LEFT) | (left == BOTTOM_RIGHT), queries.length, left - shift)
    right = tl.where(right == TOP_LEFT, 0, tl.where(right == BOTTOM_RIGHT, keys.length - queries.length, right + shift))
    return Window(left, right)


@triton.jit
def in_reach(first: tl.tensor, size: tl.constexpr, before: tl.tensor, after: tl.tensor, length: tl.tensor,
             step: tl.constexpr) -> tl.tuple:  # fmt: skip
    """The positions of the other sequence that a tile can see, from a multiple of `step`."""
    return tl.maximum(first - before, 0) // step * step, tl.minimum(first + size + after, length)


@triton.jit
def load(rows: Rows, positions: tl.tensor, WIDTH: tl.constexpr, PADDED: tl.constexpr) -> tl.tensor:
    columns = tl.arange(0, WIDTH)[None, :]
    pointers, mask = rows.first + positions[:, None] * rows.stride + columns, positions[:, None] < rows.length
    if PADDED:
        # A mask that ends on 16 bytes keeps the loads wide. Rows are aligned, so that reads within the same page.
        UNIT: tl.constexpr = 128 // rows.first.dtype.element_ty.primitive_bitwidth
        tile = tl.load(pointers, mask & (columns < tl.cdiv(rows.width, UNIT) * UNIT), 0.0)
        return tl.where(columns < rows.width, tile, 0.0)
    else:
        return tl.load(pointers, mask, 0.0)


@triton.jit
def store(rows: Rows, positions: tl.tensor, columns: tl.tensor, tile: tl.tensor, PADDED: tl.constexpr) -> None:
    mask = positions[:, None] < rows.length
    if PADDED:
        mask = mask & (columns[None, :] < rows.width)
    tl.store(rows.first + positions[:, None] * rows.stride + columns[None, :], tile, mask)


@triton.jit
def product(a: tl.tensor, b: tl.tensor, total: tl.tensor = None) -> tl.tensor:
    return tl.dot(a.to(b.dtype), b, total, input_precision="ieee")


@triton.jit
def bias_of(rows: Rows, has_bias: tl.tensor, window: Window, i: tl.tensor, j: tl.tensor,
            BIAS_TYPE: tl.constexpr) -> tl.tensor:  # fmt: skip
    """Minus infinity where query `i` does not see key `j`. `rows` has the size of the scores, even if there is no bias."""
    bias = tl.zeros((i.shape[0], j.shape[0]), tl.float32)
    i, j = i[:, None], j[None, :]
    inside = (i < rows.length) & (j < rows.width)
    if BIAS_TYPE:
        if has_bias:
            bias = tl.load(rows.first + i * rows.stride + j, inside, 0.0).to(tl.float32)
    return tl.where(inside & (j >= i - window.left) & (j <= i + window.right), bias, float("-inf"))


@triton.jit
def scores_of(q: tl.tensor, k: tl.tensor, scale: tl.tensor, bias: tl.tensor, level: tl.tensor) -> tl.tensor:
    """The scores less each row's `level`. That comes off the bias first, so that a large mask does not round `q.k` away."""
    return tl.where(tl.abs(bias) < ABSORBING_BIAS, product(q, tl.trans(k)) * scale, 0.0) + (bias - level[:, None])


@triton.jit
def finite_or_zero(peak: tl.tensor) -> tl.tensor:
    """For subtracting a maximum. A row that has seen no key yet would give infinity minus infinity."""
    return tl.where(peak == float("-inf"), 0.0, peak)


@triton.jit
def softmax_step(scores: tl.tensor, peak: tl.tensor, mass: tl.tensor) -> tl.tuple:
    """The tile's weights, the factor for all earlier weights, and the new running maximum and sum."""
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    shift = finite_or_zero(new_peak)
    weights, decay = tl.exp(scores - shift[:, None]), tl.exp(peak - shift)
    return weights, decay, new_peak, mass * decay + tl.sum(weights, 1)


@triton.jit
def is_coarse(log_sum: tl.tensor) -> tl.tensor:
    """Whether a row's `L` is too large for fp32 to hold the logarithm of its sum, as under a mask over all its keys."""
    return (tl.abs(log_sum) >= COARSE_LOG_SUM) & (log_sum != float("inf"))


@triton.jit
def any_of(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32), 0) != 0


@triton.jit
def delta_of(out: Rows, do: tl.tensor, i: tl.tensor, PADDED: tl.constexpr) -> tl.tensor:
    """Each row's sum of `Out * DO`."""
    return tl.sum(load(out, i, do.shape[1], PADDED).to(tl.float32) * do.to(tl.float32), 1)


@triton.jit
def dropout_of(seed_pointer: tl.tensor, offset1: tl.tensor, offset2: tl.tensor, threshold: tl.tensor,
               longest_q: tl.tensor, longest_k: tl.tensor) -> Dropout:  # fmt: skip
    seed, offset = tl.cast(0, tl.uint64), offset2
    if present(seed_pointer):
        seed = tl.load(seed_pointer)
    if present(offset1):
        offset += tl.load(offset1)
    return Dropout(present(seed_pointer), seed, offset, threshold, longest_q, tl.cdiv(longest_k, 4))


@triton.jit
def kept(dropout: Dropout, head: tl.tensor, i: tl.tensor, first_key: tl.tensor, KEYS: tl.constexpr) -> tl.tensor:
    """`head` counts the heads of all earlier sequences too. Each counter serves four keys, with words 0, 2, 1 and 3."""
    row = (head.to(tl.int64) * dropout.rows + i) * dropout.counters_per_row
    counters = dropout.offset + (row[:, None] + (first_key // 4 + tl.arange(0, KEYS // 4))[None, :]).to(tl.uint64)
    w0, w1, w2, w3 = tl.randint4x(dropout.seed, counters)
    words = tl.join(tl.join(w0, w1), tl.join(w2, w3)).reshape(i.shape[0], KEYS)
    return words.to(tl.int32, bitcast=True) > dropout.threshold
