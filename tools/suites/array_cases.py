"""The cases for any library that has NumPy's interface. Each runs once there, and once in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from runner import Array, Case, factors, floats, integers, positive_definite, size

# The inputs, and what is computed from them with the library `xp`.
COMPUTATIONS: dict[str, tuple[Callable[[], tuple[Array, ...]], Callable[..., Any]]] = {
    "elementwise": (lambda: (floats(size(), size()),), lambda xp, a: xp.tanh(a) * xp.exp(-a * a) + xp.sqrt(abs(a))),
    "elementwise f64": (lambda: (floats(size(), kind=np.float64),), lambda xp, a: xp.sin(9 * a) / xp.log(2 + a * a)),
    "integer division": (lambda: (integers(999) - 500,), lambda xp, a: a // 7 + a % (abs(a) // 3 + 1) ^ a << 3),
    "sum of rows": (lambda: (floats(size(), size(200, 900)),), lambda xp, a: a.sum(1)),
    "sum of all": (lambda: (integers(size(2000, 9000)),), lambda xp, a: a.sum()),
    "argmax": (lambda: (floats(size(), size()),), lambda xp, a: a.argmax(0)),
    "cumulative sum": (lambda: (integers(size(2000, 9000)),), lambda xp, a: xp.cumsum(a)),
    "sort": (lambda: (floats(size(500, 3000)),), lambda xp, a: xp.sort(a)),
    "gather": (lambda: (floats(1000), integers(size(), size())), lambda xp, a, places: a[places]),
    "histogram": (lambda: (integers(size(2000, 9000), below=50),), lambda xp, a: xp.bincount(a)),
    "transpose": (lambda: (floats(size(), 7, size()),), lambda xp, a: a.transpose(2, 0, 1) + 1),
    "product f16": (partial(factors, np.float16), lambda xp, a, b: a @ b),
    "product f32": (partial(factors, np.float32), lambda xp, a, b: a @ b),
    "product f64": (partial(factors, np.float64), lambda xp, a, b: a @ b),
    "fft": (lambda: (floats(3, size()).astype(np.complex64),), lambda xp, a: xp.fft.fft(a)),
    "cholesky": (lambda: (positive_definite(np.float32),), lambda xp, a: xp.linalg.cholesky(a)),
    "inverse": (lambda: (positive_definite(np.float64),), lambda xp, a: xp.linalg.inv(a)),
}


def for_library(library: Any, to_host: Callable[[Any], Any]) -> dict[str, Case]:
    def run(name: str) -> tuple[Any, Any]:
        make_inputs, compute = COMPUTATIONS[name]
        inputs = make_inputs()
        return to_host(compute(library, *map(library.asarray, inputs))), compute(np, *inputs)

    return {name: partial(run, name) for name in COMPUTATIONS}
