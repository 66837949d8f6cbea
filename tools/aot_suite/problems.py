"""An attention call for each feature, with what its tensors must hold afterwards."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from reference import attention, kept
from waveport_aot import flash

Fields = dict[str, Any]
SEED, OFFSETS = 0x9E3779B97F4A7C15, (2**32 - 100, 2**40 + 3)
RAGGED = ((37, 70), (0, 5), (66, 19), (3, 0), (1, 1))
# More sequences than a grid has room for. All but those at the ends of the two launches are empty.
MANY = ((2, 3), *[(0, 0)] * 65533, (1, 2), (2, 1), (0, 0), (2, 3))


@dataclasses.dataclass
class Case:
    name: str
    # Of the queries and the keys of each sequence.
    lengths: tuple[tuple[int, int], ...] = ((67, 45),) * 2
    dims: tuple[int, int] = (64, 64)
    heads: tuple[int, int] = (1, 1)
    varlen_type: int = flash.VARLEN_NONE
    window: tuple[int, int] | None = None
    # Whether its edges count from each sequence's bottom right diagonal.
    is_shifted: bool = False
    # How many of the bias's first axes have size 1.
    bias: int | None = None
    dropout_p: float = 0.0
    # Whether heads lie within rows in memory.
    is_interleaved: bool = False
    # Whether the bias has large finite masks, over leading keys, trailing keys and whole rows.
    is_masked: bool = False
    # The rows of Q and the like start at multiples of this many elements.
    alignment: int = 8
    # Whether their last two axes, and those of the bias, are swapped in memory.
    is_transposed: bool = False


TOP_LEFT, BOTTOM_RIGHT = (flash.WINDOW_TOP_LEFT,) * 2, (flash.WINDOW_BOTTOM_RIGHT,) * 2
CASES = [
    Case("plain"),
    Case("one query", ((1, 131),), heads=(2, 2), is_interleaved=True),
    Case("dim 7", dims=(7, 7)),
    Case("dims 40 and 24", dims=(40, 24)),
    Case("dim 100", ((35, 50),), (100, 100)),
    Case("dim 128", ((70, 33),), (128, 128), window=TOP_LEFT),
    Case("dims 192 and 128", ((19, 37),), (192, 128), bias=0),
    Case("dim 256", ((37, 21),), (256, 256), dropout_p=0.25),
    Case("dim 328", ((21, 19),), (328, 328), window=TOP_LEFT),
    Case("dim 512", ((19, 35),), (512, 512), (2, 1), bias=0, dropout_p=0.25),
    Case("rows of 20 and 12", dims=(20, 12), heads=(2, 1), is_interleaved=True, alignment=4),
    Case("odd rows, strided", RAGGED, (7, 13), (2, 1), flash.VARLEN_STRIDED, alignment=1),
    Case("transposed", ((35, 41),) * 2, (24, 24), (2, 2), bias=1, is_transposed=True),
    Case("causal from the top left", ((45, 67),), window=TOP_LEFT),
    Case("causal from the bottom right", ((99, 33),), window=BOTTOM_RIGHT),
    Case("window", ((131, 101),), window=(20, 3)),
    Case("window to the left of the diagonal", ((70, 90),), window=(40, -5)),
    Case("bias", bias=0),
    Case("broadcast bias", heads=(2, 2), bias=2),
    Case("finite masks", ((45, 99),), bias=0, is_masked=True),
    Case("finite masks in a window", ((45, 67),), heads=(2, 1), window=TOP_LEFT, bias=2, dropout_p=0.2, is_masked=True),
    Case("grouped queries", ((35, 41),), heads=(6, 2)),
    Case("packed", RAGGED, heads=(2, 1), varlen_type=flash.VARLEN_PACKED, is_interleaved=True),
    Case("padded", RAGGED, varlen_type=flash.VARLEN_PADDED, window=BOTTOM_RIGHT),
    Case("strided", RAGGED, varlen_type=flash.VARLEN_STRIDED, window=TOP_LEFT),
    Case("key counts", RAGGED, varlen_type=flash.VARLEN_KEY_COUNTS, window=BOTTOM_RIGHT),
    Case("shifted window", ((33, 99),), window=(20, 3), is_shifted=True),
    Case("shifted windows, packed", RAGGED, varlen_type=flash.VARLEN_PACKED, window=(9, 0), is_shifted=True),
    Case("many sequences", MANY, (7, 7), varlen_type=flash.VARLEN_PACKED, dropout_p=0.3, alignment=1),
    Case("dropout", heads=(2, 1), dropout_p=0.3),
    Case("everything", RAGGED, (24, 40), (2, 1), flash.VARLEN_PACKED, (30, 9), False, 0, 0.2, True, True),
]


class Problem:
    """Memory that a call should not touch holds NaN, so that a stray read spoils the results and a stray write shows."""

    def __init__(self, case: Case, dtype: Any) -> None:
        self.case, self.dtype, self.random = case, dtype, np.random.default_rng(0)
        lengths = np.array(case.lengths).T
        self.longest = lengths.max(1).tolist()
        self.has_starts = case.varlen_type in (flash.VARLEN_STRIDED, flash.VARLEN_KEY_COUNTS)
        self.is_packed = self.has_starts or case.varlen_type == flash.VARLEN_PACKED
        # With key counts only the keys have gaps, as in a cache.
        gap = np.array([[case.varlen_type == flash.VARLEN_STRIDED], [self.has_starts]]) * 3
        self.sums, self.starts = (np.pad(it.cumsum(1), [(0, 0), (1, 0)]).astype(np.int32) for it in (lengths, lengths + gap))
        self.scores = (len(case.lengths), case.heads[0], *self.longest)

    def fields(self) -> Fields:
        """Each array is a view from the start of its `base`, or has none."""
        case, fields = self.case, self.outputs()
        for name, side, dim in [("Q", 0, 0), ("K", 1, 0), ("V", 1, 1), ("DO", 0, 1)]:
            fields[name] = self.operand(side, dim)
            for _, batch, rows in self.sequences():
                part = fields[name][batch, :, rows[side]]
                part[...] = self.random.standard_normal(part.shape)
        fields["Sm_scale"] = float(np.float32(1.3 * case.dims[0] ** -0.5))
        if case.window:
            fields["causal_type"] = flash.CAUSAL_FROM_BOTTOM_RIGHT if case.is_shifted else flash.CAUSAL_WINDOWED
            fields |= {"window_left": case.window[0], "window_right": case.window[1]}
        if case.bias is not None:
            bias = self.random.standard_normal((1,) * case.bias + self.scores[case.bias :])
            bias = np.where(bias < -1.5, -np.inf, bias)
            fields["B"] = (self.masked(bias) if case.is_masked else bias).astype(self.dtype)
            if case.is_transposed:
                fields["B"] = fields["B"].swapaxes(2, 3).copy().swapaxes(2, 3)
        if case.varlen_type:
            fields["varlen_type"] = case.varlen_type
            for side, name in enumerate("qk"):
                fields |= {f"cu_seqlens_{name}": self.sums[side].copy(), f"Max_seqlen_{name}": self.longest[side]}
                if self.has_starts:
                    fields[f"seq_strides_{name}"] = self.starts[side].copy()
            if case.varlen_type == flash.VARLEN_KEY_COUNTS:
                fields["cu_seqlens_k"] = np.diff(self.sums[1])
        if case.dropout_p:
            fields |= {"philox_seed_ptr": np.array([SEED], np.uint64), "philox_offset1": np.array(OFFSETS[:1], np.uint64)}
            fields |= {"dropout_p": case.dropout_p, "philox_offset2": OFFSETS[1]}
        # Without it, the runtime allocates its own.
        return fields | ({"D": fields["L"].copy()} if case.is_interleaved else {})

    def masked(self, bias: Any) -> Any:
        """Each mask that frameworks write gets three rows, unless the type cannot hold it. Later rows get none."""
        least = float(ml_dtypes.finfo(self.dtype).min)
        for number, mask in enumerate([least, -1e30, -1e9, -1e4, -300, 1e4, -np.inf]):
            for row, keys in enumerate([slice(None), slice(-20), slice(7, None)], 3 * number):
                bias[..., row, keys] = max(mask, least) if np.isfinite(mask) else mask
        return bias

    def outputs(self, dtype: Any = None) -> Fields:
        shapes = {"Out": (0, 1), "DQ": (0, 0), "DK": (1, 0), "DV": (1, 1)}
        fields = {name: self.operand(side, dim, dtype) for name, (side, dim) in shapes.items()}
        batches, heads, rows, _ = fields["Out"].shape
        fields["L"] = np.full((batches * heads, rows), np.nan, dtype or np.float32)
        if self.case.bias is not None:
            fields["DB"] = np.full(self.scores, np.nan, dtype or self.dtype)
        if self.case.dropout_p:
            fields["encoded_softmax"] = np.full(self.scores, np.nan, dtype or self.dtype)
            fields |= {name: np.zeros(1, np.uint64) for name in ("philox_seed_output", "philox_offset_output")}
        return fields

    def operand(self, side: int, which_dim: int, dtype: Any = None) -> Any:
        batches, rows = (1, self.starts[side, -1]) if self.is_packed else (self.scores[0], self.longest[side])
        heads, dim = self.case.heads[side], self.case.dims[which_dim]
        middle = (rows, heads) if self.case.is_interleaved else (heads, rows)
        if self.case.is_transposed:
            return np.full((batches, heads, dim, rows), np.nan, dtype or self.dtype).swapaxes(2, 3)
        memory = np.full((batches, *middle, dim + -dim % self.case.alignment), np.nan, dtype or self.dtype)
        return (memory.swapaxes(1, 2) if self.case.is_interleaved else memory)[..., :dim]

    def sequences(self) -> Iterator[tuple[int, int, list[slice]]]:
        """Of each that is not empty: its number, its index on the first axis, and its rows of queries and of keys."""
        for number, lengths in enumerate(self.case.lengths):
            if not any(lengths):
                continue
            starts = self.starts[:, number] * self.is_packed
            rows = [slice(start, start + length) for start, length in zip(starts, lengths, strict=True)]
            yield number, 0 if self.is_packed else number, rows

    def expected(self, fields: Fields) -> Fields:
        case, results, group = self.case, self.outputs(np.float64), self.case.heads[0] // self.case.heads[1]
        factors = kept(case.dropout_p, SEED, sum(OFFSETS), self.scores) if case.dropout_p else np.ones(self.scores, bool)
        if case.dropout_p:
            results["encoded_softmax"][...] = np.where(factors, 1, -1) / (1 - case.dropout_p)
            results["philox_seed_output"][0], results["philox_offset_output"][0] = SEED, sum(OFFSETS)
        biases = np.broadcast_to(np.asarray(fields.get("B", 0), np.float64), self.scores)
        for number, batch, (query_rows, key_rows) in self.sequences():
            queries, keys = case.lengths[number]
            results["DK"][batch, :, key_rows] = results["DV"][batch, :, key_rows] = 0
            for head in range(case.heads[0]):
                own, shared = (batch, head, query_rows), (batch, head // group, key_rows)
                pairs = (number, head, slice(queries), slice(keys))
                operands = fields["Q"][own], fields["K"][shared], fields["V"][shared], fields["DO"][own]
                bias = np.where(self.visible(queries, keys), biases[pairs], -np.inf)
                found = attention(*operands, fields["Sm_scale"], bias, factors[pairs] / (1 - case.dropout_p))
                results["Out"][own], results["DQ"][own] = found.out, found.dq
                results["L"][batch * case.heads[0] + head, query_rows] = found.log_sums
                results["DK"][shared] += found.dk
                results["DV"][shared] += found.dv
                if "DB" in results:
                    results["DB"][pairs] = found.dbias
        return results

    def visible(self, queries: int, keys: int) -> Any:
        corners = {None: (queries, keys), TOP_LEFT: (queries, 0), BOTTOM_RIGHT: (queries, keys - queries)}
        left, right = corners.get(self.case.window) or self.case.window or (0, 0)
        i, j = np.ogrid[:queries, :keys]
        i = i + (keys - queries if self.case.is_shifted else 0)
        return (i - left <= j) & (j <= i + right)
