"""Runs a script's cases in the order that its seed decides, and prints googletest's marks."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
# A case gives what the GPU computed, and what NumPy did.
Case = Callable[[], tuple[Any, Any]]

random = np.random.default_rng(int(sys.argv[1]))
# A float may differ by this share of the largest expected value. Integers must be equal.
TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-10, "complex128": 1e-10}


def size(low: int = 20, high: int = 100) -> int:
    return int(random.integers(low, high))


def floats(*shape: int, kind: DTypeLike = np.float32) -> Array:
    return random.standard_normal(shape).astype(kind)


def integers(*shape: int, below: int = 1000) -> Array:
    return random.integers(0, below, shape, dtype=np.int32)


def factors(kind: DTypeLike) -> tuple[Array, Array]:
    """Two matrices that can be multiplied."""
    inner = size()
    return floats(size(), inner, kind=kind), floats(inner, size(), kind=kind)


def positive_definite(kind: DTypeLike) -> Array:
    rows = size(8, 30)
    root = floats(rows, rows, kind=np.float64)
    return np.asarray(root @ root.T + rows * np.eye(rows), kind)


def softmax(values: Array) -> Array:
    powers = np.exp(values.astype(np.float64) - values.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def correlate(images: Array, filters: Array) -> Array:
    """A convolution as neural networks mean it, in NCHW and without padding."""
    windows = np.lib.stride_tricks.sliding_window_view(images, filters.shape[2:], axis=(2, 3))
    return np.asarray(np.einsum("nchwij,kcij->nkhw", windows, filters))


def run(cases: dict[str, Case]) -> None:
    for name in random.permutation(sorted(cases)):
        print("[ RUN      ]", name, flush=True)
        try:
            got, expected = map(np.asarray, cases[name]())
            tolerance = TOLERANCES.get(got.dtype.name, 0) * float(np.abs(expected).max())
            assert got.shape == expected.shape, (got.shape, expected.shape)
            np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, equal_nan=False)
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            print("[  FAILED  ]", name, flush=True)
            sys.exit(1)
        print("[       OK ]", name, flush=True)
