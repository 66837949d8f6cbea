"""What Triton otherwise takes from PyTorch: a device, a stream, and memory that the GPU can reach."""

import ctypes
from typing import Any

import numpy as np
import triton
from numpy.typing import NDArray
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

hip = ctypes.CDLL("libamdhip64.so")


class Driver(HIPDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


class Buffer:
    """A copy of an array, in pinned memory."""

    def __init__(self, array: NDArray[Any]) -> None:
        address, self.dtype = ctypes.c_void_p(), array.dtype
        assert hip.hipHostMalloc(ctypes.byref(address), array.nbytes, 0) == 0
        memory = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), (array.nbytes,))
        self.values = memory.view(array.dtype).reshape(array.shape)
        self.values[:] = array

    def data_ptr(self) -> int:
        return int(self.values.ctypes.data)

    def read(self) -> NDArray[Any]:
        assert hip.hipDeviceSynchronize() == 0
        return self.values


triton.runtime.driver.set_active(Driver())
