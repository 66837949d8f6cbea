"""Multiplies two matrices with a Triton kernel, and checks the result against NumPy."""

import numpy as np
import triton
import triton.language as tl
from without_torch import Buffer


@triton.jit  # type: ignore[untyped-decorator]
def multiply(a: tl.tensor, b: tl.tensor, c: tl.tensor, SIZE: tl.constexpr) -> None:
    places = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(c + places, tl.dot(tl.load(a + places), tl.load(b + places)))


a, b = np.random.default_rng(1).integers(-9, 9, (2, 32, 32)).astype(np.float16)
c = Buffer(np.zeros((32, 32), np.float32))
kernel = multiply[(1,)](Buffer(a), Buffer(b), c, SIZE=32)
np.testing.assert_array_equal(c.read(), a.astype(np.float32) @ b)
print("right, with a kernel for", kernel.metadata.target.arch)
