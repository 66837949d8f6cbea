"""Runs one layer of a network with JAX on the GPU, and checks the result against NumPy."""

import jax
import numpy as np

inputs, weights = np.random.default_rng(1).integers(-9, 9, (2, 64, 64)).astype(np.float32)
result = jax.jit(lambda a, b: jax.nn.relu(a @ b).sum(axis=1))(inputs, weights)
assert result.device.platform == "gpu"
np.testing.assert_array_equal(result, np.maximum(inputs @ weights, 0).sum(axis=1))
print("right")
