"""Triton's kernels, compiled at run time and launched through HIP, against NumPy."""

import sys
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import runner
import triton
import triton.language as tl
from numpy.typing import DTypeLike
from runner import floats, integers, size

sys.path.append("recipes")

from without_torch import Buffer

Tensor: TypeAlias = tl.tensor


@triton.jit  # type: ignore[untyped-decorator]
def multiply(a: Tensor, b: Tensor, c: Tensor, rows: Tensor, inner: Tensor, columns: Tensor, TILE: tl.constexpr) -> None:
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    row, column = tl.program_id(0) * TILE + down, tl.program_id(1) * TILE + across
    sums = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for start in range(0, inner, TILE):
        left = tl.load(a + row * inner + start + across, (row < rows) & (start + across < inner), 0)
        right = tl.load(b + (start + down) * columns + column, (start + down < inner) & (column < columns), 0)
        sums += tl.dot(left, right, input_precision="ieee")
    tl.store(c + row * columns + column, sums, (row < rows) & (column < columns))


@triton.jit  # type: ignore[untyped-decorator]
def by_rows(source: Tensor, result: Tensor, columns: Tensor, OPERATION: tl.constexpr, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * columns + column, column < columns
    if OPERATION == "softmax":
        row = tl.softmax(tl.load(source + places, inside, -float("inf")))
    elif OPERATION == "sort":
        row = tl.sort(tl.load(source + places, inside, float("inf")))
    else:
        row = tl.cumsum(tl.load(source + places, inside, 0), 0)
    tl.store(result + places, row, inside)


@triton.jit  # type: ignore[untyped-decorator]
def count(values: Tensor, counts: Tensor, BLOCK: tl.constexpr) -> None:
    tl.atomic_add(counts + tl.load(values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)), 1)


def product(kind: DTypeLike) -> tuple[Any, Any]:
    a, b = ((9 * factor).astype(kind) for factor in runner.factors(np.float32))
    (rows, inner), columns, tile = a.shape, b.shape[1], 16 << size(0, 2)
    c = Buffer(np.zeros((rows, columns), np.int32 if kind == "int8" else np.float32))
    grid = triton.cdiv(rows, tile), triton.cdiv(columns, tile)
    multiply[grid](Buffer(a), Buffer(b), c, rows, inner, columns, TILE=tile)
    return c.read(), a.astype(np.float64) @ b


def row_operation(operation: str) -> tuple[Any, Any]:
    values = floats(size(2, 9), size(20, 500))
    (rows, columns), result = values.shape, Buffer(np.zeros_like(values))
    by_rows[(rows,)](Buffer(values), result, columns, operation, triton.next_power_of_2(columns))
    expected = {"softmax": runner.softmax(values), "sort": np.sort(values), "cumsum": values.cumsum(1)}
    return result.read(), expected[operation]


def histogram() -> tuple[Any, Any]:
    values, counts = integers(size(2, 9), 256, below=50), Buffer(np.zeros(50, np.int32))
    count[(len(values),)](Buffer(values), counts, BLOCK=256)
    return counts.read(), np.bincount(values.ravel(), minlength=50)


all_cases: dict[str, runner.Case] = {"histogram": histogram}
all_cases |= {f"product {kind}": partial(product, kind) for kind in ("float16", "float32", "int8")}
all_cases |= {operation: partial(row_operation, operation) for operation in ("softmax", "sort", "cumsum")}
runner.run(all_cases)
