"""JAX against NumPy. It must not fall back to the CPU."""

import os
from pathlib import Path
from typing import Any

import array_cases
import numpy as np
import runner

# Autotuning would take most of a minute for each product.
os.environ |= {"JAX_PLATFORMS": "rocm", "JAX_ENABLE_X64": "1", "XLA_FLAGS": "--xla_gpu_autotune_level=0"}
os.environ |= {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}

import jax


def random_bits() -> tuple[Any, Any]:
    """The known answer is the first of Random123's for Threefry 2x32 with 20 rounds."""
    from jax.extend.random import threefry_2x32

    zeros = jax.numpy.zeros(2, np.uint32)
    return threefry_2x32(zeros, zeros), np.array([0x6B200159, 0x99BA4EFE], np.uint32)


def softmax() -> tuple[Any, Any]:
    values = runner.floats(runner.size(), runner.size(100, 400))
    return jax.jit(jax.nn.softmax)(values), runner.softmax(values)


assert jax.default_backend() == "gpu"
all_cases = array_cases.for_library(jax.numpy, np.asarray) | {"random bits": random_bits, "softmax": softmax}
# Without autotuning, XLA multiplies matrices only through hipBLASLt, which Debian builds for some GPUs only.
index = f"TensileLibrary_lazy_{jax.devices()[0].compute_capability}.dat"
has_products = Path("/usr/lib/x86_64-linux-gnu/hipblaslt/library", index).exists()
runner.run({name: case for name, case in all_cases.items() if has_products or not name.startswith("product")})
