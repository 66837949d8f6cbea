"""Flash attention. The keywords are the fields of `waveport_attn_params`, which `waveport/flash.h` documents."""

import ctypes
from ctypes import c_float, c_int32, c_uint64
from typing import Any

from .library import Library
from .native import Error, integer, runtime, stream_handle
from .tensors import describe

CAUSAL_NONE, CAUSAL_WINDOWED, CAUSAL_FROM_BOTTOM_RIGHT = 0, 3, 4
WINDOW_TOP_LEFT, WINDOW_BOTTOM_RIGHT = -0x7FFFFFFF, -0x7FFFFFFE
VARLEN_NONE, VARLEN_PACKED, VARLEN_PADDED, VARLEN_STRIDED, VARLEN_KEY_COUNTS = range(5)

_VERSION = 1
# Those of each group are in the order of the struct.
_RANKS = {
    **dict.fromkeys(["Q", "K", "V", "Out", "B"], 4),
    "L": 2,
    **dict.fromkeys(["cu_seqlens_q", "cu_seqlens_k", "seq_strides_q", "seq_strides_k"], 1),
    **dict.fromkeys(["encoded_softmax", "DO", "DQ", "DK", "DV", "DB"], 4),
    "D": 2,
}
_POINTERS = ["philox_seed_ptr", "philox_offset1", "philox_seed_output", "philox_offset_output"]
_FLOATS = ["Sm_scale", "dropout_p"]
_INTEGERS = ["causal_type", "window_left", "window_right", "varlen_type", "Max_seqlen_q", "Max_seqlen_k"]


class _Tensor(ctypes.Structure):
    _fields_ = [("data", c_uint64), ("sizes", c_uint64 * 4), ("strides", c_uint64 * 4), ("dtype", c_int32)]


class _Params(ctypes.Structure):
    _fields_ = [
        *((name, _Tensor) for name in _RANKS),
        *((name, c_uint64) for name in [*_POINTERS, "philox_offset2"]),
        *((name, c_float) for name in _FLOATS),
        *((name, c_int32) for name in _INTEGERS),
    ]


def check_gpu(library: Library, stream: Any = None) -> None:
    """Raises `Error` unless the library can serve the stream's device."""
    library.check_gpu(stream)


def attn_fwd(library: Library, Q: Any, K: Any, V: Any, Out: Any, *, stream: Any = None, **fields: Any) -> None:
    """Writes `Out`, and `L` if that is given. `Sm_scale` defaults to one over the root of the head dimension."""
    params = _params(library, dict(fields, Q=Q, K=K, V=V, Out=Out))
    runtime().waveport_attn_fwd(library.handle, ctypes.byref(params), _VERSION, stream_handle(stream))


def attn_bwd(library: Library, Q: Any, K: Any, V: Any, Out: Any, *, stream: Any = None, **fields: Any) -> None:
    """Takes the forward pass's arguments with `L` and `DO`, and writes `DQ`, `DK`, `DV`, and `DB` if that is given."""
    params = _params(library, dict(fields, Q=Q, K=K, V=V, Out=Out))
    runtime().waveport_attn_bwd(library.handle, ctypes.byref(params), _VERSION, stream_handle(stream))


def _params(library: Library, fields: dict[str, Any]) -> _Params:
    params, fields = _Params(), {name: value for name, value in fields.items() if value is not None}
    for name, value in fields.items():
        setattr(params, name, _field(library, name, value))
    if "Sm_scale" not in fields:
        params.Sm_scale = max(params.Q.sizes[3], 1) ** -0.5
    edges = len(fields.keys() & {"window_left", "window_right"})
    if edges and "causal_type" not in fields:
        params.causal_type = CAUSAL_WINDOWED
    if params.causal_type in (CAUSAL_WINDOWED, CAUSAL_FROM_BOTTOM_RIGHT) and edges != 2:
        raise Error("a window needs both `window_left` and `window_right`; for a causal mask, both are WINDOW_TOP_LEFT")
    return params


def _field(library: Library, name: str, value: Any) -> Any:
    if name in _RANKS:
        tensor = describe(name, value)
        if not len(tensor.shape) == len(tensor.strides) == _RANKS[name]:
            raise Error(f"`{name}` must have {_RANKS[name]} dimensions, and has the shape {tuple(tensor.shape)}")
        return _Tensor(tensor.pointer, tuple(tensor.shape), tuple(tensor.strides), library.types.number(name, tensor.dtype))
    if name in _POINTERS:
        tensor = describe(name, value)
        if library.types.names[library.types.number(name, tensor.dtype)] not in ("int64", "uint64") or 0 in tensor.shape:
            raise Error(f"`{name}` must hold a 64-bit integer")
        return tensor.pointer
    if name in _FLOATS:
        return float(value)
    if name == "philox_offset2":
        return integer(name, value, 0, 1 << 64)
    if name in _INTEGERS:
        # AOTriton writes the corners without a sign.
        is_corner = name.startswith("window") and value in (0x80000001, 0x80000002)
        return value if is_corner else integer(name, value, -1 << 31, 1 << 31)
    raise Error(f"attention has no parameter `{name}`")
