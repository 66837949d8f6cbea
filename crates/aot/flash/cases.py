"""The calls that `waveport aot tune --flash` tries: plain and causal attention, for each pair of lengths."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
from reference import Results, attention

Values = dict[str, Any]
Cases = Iterator[tuple[Values, Values]]

LENGTHS = [16, 64, 256, 1024, 4096]
TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32}
# The stride arguments of each tensor.
STRIDES = {
    "Q": "qb qh qr", "K": "kb kh kr", "V": "vb vh vr", "B": "bb bh br", "Out": "ob oh orow", "L": "lb lh", "D": "db dh",
    "DO": "dob doh dor", "DQ": "dqb dqh dqr", "DK": "dkb dkh dkr", "DV": "dvb dvh dvr", "DB": "dbb dbh dbr",
}  # fmt: skip


def attn_fwd(**choices: Any) -> Cases:
    for arguments, results in calls(choices, "L Out", lambda it: {"Out": it.out, "L": it.log_sums}):
        yield arguments | {"seed_output": None, "offset_output": None}, results


def bwd_kernel_dq(**choices: Any) -> Cases:
    return calls(choices, "L Out DO D DQ DB", lambda it: {"DQ": it.dq})


def bwd_kernel_dk_dv(**choices: Any) -> Cases:
    return calls(choices, "L Out DO D DK DV", lambda it: {"DK": it.dk, "DV": it.dv})


def calls(choices: Values, own_tensors: str, outputs: Callable[[Results], Values]) -> Cases:
    """All heads hold the same numbers, so that one reference serves them all. Longer calls have more, to fill a GPU."""
    random, dtype, dim = np.random.default_rng(0), TYPES[choices["T"]], choices["BLOCK_DMODEL"]
    for queries, keys, is_causal in sorted(itertools.product(LENGTHS, LENGTHS, [False, True]), key=max):
        heads, scale = min(max(queries, keys) // 16, 64), dim**-0.5
        q, k, v, dout = (random.standard_normal((it, dim)).astype(dtype) for it in (queries, keys, keys, queries))
        results = attention(q, k, v, dout, scale, np.triu(np.full((queries, keys), -np.inf), 1) if is_causal else 0.0)
        expected = outputs(results)
        tensors = {"Q": q, "K": k, "V": v, "DO": dout, "Out": results.out.astype(dtype), "DQ": q, "DK": k, "DV": v}
        tensors |= {"L": results.log_sums.astype(np.float32), "D": (results.out * dout).sum(1).astype(np.float32)}
        tensors |= {name: np.zeros_like(tensors[name]) for name in expected}
        arguments = plain(queries, keys, heads, dim) | {"Sm_scale": scale}
        arguments |= {"CAUSAL_TYPE": 3, "window_right": 0} if is_causal else {"CAUSAL_TYPE": 0}
        for name in f"Q K V B {own_tensors}".split():
            tensor = np.stack([tensors[name]] * heads)[None] if name in tensors else None
            strides = [0] * 3 if tensor is None else [it // tensor.itemsize for it in tensor.strides]
            arguments |= {name: tensor} | dict(zip(STRIDES[name].split(), strides, strict=False))
        yield arguments, expected


def plain(queries: int, keys: int, heads: int, dim: int) -> Values:
    sizes = {"batches": 1, "heads": heads, "group": 1, "Max_seqlen_q": queries, "Max_seqlen_k": keys}
    absent = dict.fromkeys(["cu_seqlens_q", "cu_seqlens_k", "starts_q", "starts_k", "seed", "offset1"])
    others = {"window_left": queries, "window_right": keys, "offset2": 0, "threshold": 0, "dropout_scale": 1.0}
    zeros = dict.fromkeys(["has_key_counts", "from_bottom_right", "first_batch"], 0)
    return sizes | {"dim_qk": dim, "dim_v": dim} | absent | others | zeros
