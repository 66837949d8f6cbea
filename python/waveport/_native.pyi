from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias

_Path: TypeAlias = str | PathLike[str]
_File: TypeAlias = _Path | bytes | bytearray

def inspect(file: _File, arch: str | None, /) -> list[dict[str, Any]]: ...
def translate(
    file: _File,
    to: str,
    from_: str | None,
    kernels: Sequence[str],
    keep_going: bool,
    cache: bool,
    check: bool,
    engine: str | None,
    /,
) -> tuple[dict[str, bytes], list[tuple[str, str, str]], list[dict[str, Any]], list[dict[str, Any]]]: ...
def rewrite(
    file: _File, from_: str | None, to: str | None, entry_trampolines: bool, strict: bool, /
) -> tuple[dict[str, bytes], dict[str, int]]: ...
def emulate(
    file: _File,
    kernel: str,
    grid: Sequence[int],
    block: Sequence[int],
    arguments: Sequence[tuple[bytes, bool]],
    lds: int,
    arch: str | None,
    seed: int | None,
    stepping: str | None,
    limit: int | None,
    /,
) -> tuple[int, list[bytes]]: ...
def verify(
    source: _File, output: _File, kernels: Sequence[str], from_: str | None, to: str | None, seed: int, /
) -> list[tuple[str, Literal["same", "different", "inconclusive"], str]]: ...
def split(folder: _Path, output: _Path, name: str, databases: Sequence[str], targets: Sequence[str], /) -> None: ...
def split_wheel(wheel: _Path, output: _Path, device_prefix: str, overlay_root: str, /) -> list[_Path]: ...
