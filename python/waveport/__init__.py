"""Inspects, translates, rewrites, emulates, verifies and splits AMD GPU code.

An input is a path or the bytes of a file. A processor is a name such as `gfx942`, `gfx90a:xnack-` or `MI300X`.
Every function releases the GIL while it works, and raises `Error`, or `Refused` with the details of each refusal.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._results import (
    Argument,
    CodeObject,
    Error,
    Kernel,
    Refusal,
    Refused,
    Rewrite,
    Translation,
    UsageError,
    Verdict,
    build,
    refusal,
)

StrPath = str | os.PathLike[str]
Input = StrPath | bytes | bytearray | memoryview

if TYPE_CHECKING:
    import numpy as np

    Value = np.ndarray[Any, Any] | np.generic | bytes | None

__all__ = ["emulate", "inspect", "rewrite", "split", "split_wheel", "translate", "verify"]
__all__ += ["Argument", "CodeObject", "Error", "Kernel", "Refusal", "Refused", "Rewrite", "Translation", "UsageError"]
__all__ += ["Verdict"]


def _file(given: Input) -> StrPath | bytes | bytearray:
    return bytes(given) if isinstance(given, memoryview) else given


def _names(given: Sequence[str]) -> list[str]:
    """One name may stand for a list of it."""
    return [given] if isinstance(given, str) else list(given)


def inspect(file: Input, *, arch: str | None = None) -> list[CodeObject]:
    """The code objects of a file and their kernels, or only those for `arch`."""

    def kernel(entry: dict[str, Any]) -> Kernel:
        return build(Kernel, entry, args=[build(Argument, it) for it in entry["args"]])

    return [build(CodeObject, it, kernels=list(map(kernel, it["kernels"]))) for it in _native.inspect(_file(file), arch)]


def translate(
    file: Input,
    to: str,
    *,
    from_: str | None = None,
    kernels: Sequence[str] = (),
    keep_going: bool = False,
    cache: bool = True,
    verify: bool = True,
    engine: Literal["auto", "transcode", "llvm"] | None = None,
) -> Translation:
    """Translates all kernels, or the named ones. With `keep_going`, only the refusal of every kernel raises.

    Each kernel is compared briefly with its source, unless `verify` is false. The default `engine` is the one that
    `WAVEPORT_ENGINE` names, or else `auto`: the transcoder, and LLVM for the kernels that it declines.
    """
    switches = bool(keep_going), bool(cache), bool(verify)
    objects, done, refusals, declined = _native.translate(_file(file), to, from_, _names(kernels), *switches, engine)
    return Translation(
        objects,
        modes={name: mode for name, mode, _ in done},
        refusals=[refusal(entry) for entry in refusals],
        engines={name: used for name, _, used in done},
        declined=[refusal(entry) for entry in declined],
    )


def rewrite(
    file: Input, *, from_: str | None = None, to: str | None = None, entry_trampolines: bool = False, strict: bool = False
) -> Rewrite:
    """Patches code for another stepping of its processor, by default gfx1250 B0 for A0."""
    return Rewrite(*_native.rewrite(_file(file), from_, to, bool(entry_trampolines), bool(strict)))


def emulate(
    file: Input,
    kernel: str,
    *,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Value] = (),
    lds: int = 0,
    arch: str | None = None,
    seed: int | None = None,
    stepping: str | None = None,
    max_instructions: int | None = None,
) -> int:
    """Runs `grid` workgroups of a kernel on the CPU, and returns the number of instructions that it executed.

    An array is passed as a pointer to a copy in C order, which is written back if the kernel succeeds. A NumPy scalar
    or `bytes` is passed by value, and `None` is a null pointer. A plain number has no size, so it is a TypeError.
    """
    import numpy as np

    arrays = {position: it for position, it in enumerate(args) if isinstance(it, np.ndarray)}
    for position, array in arrays.items():
        if array.dtype.hasobject or not array.dtype.isnative:
            raise TypeError(f"argument {position} holds {array.dtype}, which a GPU cannot read")
        if any(np.shares_memory(array, arrays[other]) for other in arrays if other < position):
            raise ValueError(f"argument {position} shares memory with another, but each gets a buffer of its own")
    contents = []
    for position, value in enumerate(args):
        if not isinstance(value, np.ndarray | np.generic | bytes | None):
            raise TypeError(f"argument {position} is {value!r}; give it a size, as with numpy.int32 or numpy.float32")
        contents.append(bytes(8) if value is None else value if isinstance(value, bytes) else value.tobytes())

    grid_size, block_size = (np.atleast_1d(size).tolist() for size in (grid, block))
    arguments = [(data, position in arrays) for position, data in enumerate(contents)]
    options = lds, arch, seed, stepping, max_instructions
    instructions, results = _native.emulate(_file(file), kernel, grid_size, block_size, arguments, *options)

    changed = [position for position in arrays if results[position] != contents[position]]
    for position in changed:
        if not arrays[position].flags.writeable:
            raise ValueError(f"the kernel wrote to argument {position}, which is read-only")
    for position in changed:
        array = arrays[position]
        array[...] = np.frombuffer(results[position], array.dtype).reshape(array.shape)
    return instructions


def verify(
    source: Input,
    result: Input,
    *,
    kernels: Sequence[str] = (),
    from_: str | None = None,
    to: str | None = None,
    seed: int | None = None,
) -> list[Verdict]:
    """Runs the kernels of both on the same inputs. A difference is a verdict, not an exception."""
    return [Verdict(*it) for it in _native.verify(_file(source), _file(result), _names(kernels), from_, to, seed or 0)]


def split(
    artifact_dir: StrPath,
    output_dir: StrPath,
    artifact_prefix: str,
    *,
    split_databases: Sequence[str] = (),
    gpu_targets: Sequence[str] = (),
) -> list[Path]:
    """Splits an artifact into a host part and one part for each GPU, and returns the folders with its prefix."""
    _native.split(artifact_dir, output_dir, artifact_prefix, _names(split_databases), _names(gpu_targets))
    starts = (f"{artifact_prefix}_generic", f"{artifact_prefix}_gfx")
    return sorted(part for part in Path(output_dir).iterdir() if part.name.startswith(starts))


def split_wheel(wheel: StrPath, output_dir: StrPath, *, device_package_prefix: str, overlay_root: str) -> list[Path]:
    """Splits a wheel into a host wheel and one wheel for each GPU, and returns their paths."""
    return [Path(it) for it in _native.split_wheel(wheel, output_dir, device_package_prefix, overlay_root)]
