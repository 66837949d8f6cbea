"""CuPy against NumPy. It compiles most kernels at run time, and takes the rest from its wheel and from ROCm's libraries."""

from typing import Any

import array_cases
import cupy
import cupyx.scipy.sparse
import runner


def sparse_product() -> tuple[Any, Any]:
    matrix, vector = runner.floats(runner.size(), 90), runner.floats(90)
    matrix[matrix < 1] = 0
    return (cupyx.scipy.sparse.csr_matrix(cupy.asarray(matrix)) @ cupy.asarray(vector)).get(), matrix @ vector


runner.run(array_cases.for_library(cupy, cupy.asnumpy) | {"sparse product": sparse_product})
