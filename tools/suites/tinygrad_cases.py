"""tinygrad against NumPy. It compiles each kernel with COMGR, and uses matrix instructions where the GPU has them."""

import os
from functools import partial
from typing import Any

import numpy as np
import runner
from numpy.typing import DTypeLike
from runner import floats, integers, size

os.environ |= {"DEV": "HIP", "HIP_PATH": "/usr/lib/x86_64-linux-gnu/libamdhip64.so"}

from tinygrad import Context, Device, Tensor

# On any other GPU, tinygrad would ask for matrix instructions that it lacks.
HAS_MATRIX_UNITS = Device["HIP"].arch.startswith(("gfx942", "gfx950", "gfx11", "gfx12"))


def product(kind: DTypeLike) -> tuple[Any, Any]:
    rows, inner, columns = (16 * size(1, 6) for _ in range(3))
    a, b = floats(rows, inner, kind=kind), floats(inner, columns, kind=kind)
    return (Tensor(a) @ Tensor(b)).numpy(), a.astype(np.float64) @ b


def softmax() -> tuple[Any, Any]:
    values = floats(size(), size())
    return Tensor(values).softmax().numpy(), runner.softmax(values)


def convolution() -> tuple[Any, Any]:
    images, filters = floats(2, 3, size(8, 20), size(8, 20)), floats(4, 3, 3, 3)
    return Tensor(images).conv2d(Tensor(filters)).numpy(), runner.correlate(images, filters)


def cumulative_sum() -> tuple[Any, Any]:
    values = integers(size(100, 600))
    return Tensor(values).cumsum().numpy(), values.cumsum()


def argmax() -> tuple[Any, Any]:
    values = floats(size(), size())
    return Tensor(values).argmax(1).numpy(), values.argmax(1)


def gradient() -> tuple[Any, Any]:
    values = floats(size(), size())
    tensor = Tensor(values)
    return (tensor.sin() * tensor).sum().gradient(tensor)[0].numpy(), np.cos(values) * values + np.sin(values)


products = {f"product {kind}": partial(product, kind) for kind in ("float16", "float32")}
with Context(TC=int(HAS_MATRIX_UNITS)):
    runner.run({case.__name__: case for case in (softmax, convolution, cumulative_sum, argmax, gradient)} | products)
