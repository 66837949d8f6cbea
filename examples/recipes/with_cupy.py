"""Sorts, reduces and multiplies with CuPy, and checks the results against NumPy."""

import cupy
import numpy as np

host = np.random.default_rng(1).integers(-9, 9, (64, 64)).astype(np.float32)
device = cupy.asarray(host)
np.testing.assert_array_equal(cupy.sort(device.ravel()).get(), np.sort(host.ravel()))
np.testing.assert_array_equal(device.sum(axis=1).get(), host.sum(axis=1))
np.testing.assert_array_equal((device @ device).get(), host @ host)
print("right")
