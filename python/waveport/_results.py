"""What the functions return and raise."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

T = TypeVar("T")


def build(kind: type[T], entry: dict[str, Any], **changes: Any) -> T:
    """From a record of the library, which may have more fields."""
    return kind(**{it.name: entry.get(it.name) for it in fields(kind)} | changes)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Refusal:
    """Why something cannot be done faithfully. The place is known if one instruction is the cause."""

    kernel: str | None
    reason: str
    section: str | None
    offset: int | None
    instruction: str | None


def refusal(entry: dict[str, Any]) -> Refusal:
    place = {name: value for name, value in (entry.get("location") or {}).items() if value != ""}
    return build(Refusal, entry | place)


class Error(Exception):
    """Bad input, a failure to read or write, or a fault in an emulated kernel."""

    def __init__(self, message: str, help: str | None = None) -> None:
        super().__init__(message)
        self.help = help


class UsageError(Error, ValueError):
    """An argument has no meaning, such as an unknown processor."""


class Refused(Error):
    """The input is valid, but cannot be handled faithfully."""

    def __init__(self, message: str, help: str | None = None, refusals: Sequence[Refusal] = ()) -> None:
        super().__init__(message, help)
        self.refusals = list(refusals)


def exception(error: dict[str, Any]) -> Error:
    """The extension module raises this for an error of the library."""
    if error["kind"] == "Refused":
        entries = error["refusals"] or [{"reason": error["message"]}]
        return Refused(error["message"], error["help"], [refusal(entry) for entry in entries])
    return (UsageError if error["kind"] == "Usage" else Error)(error["message"], error["help"])


@dataclass(frozen=True)
class Argument:
    name: str | None
    offset: int
    size: int
    kind: str
    address_space: str | None
    hidden: bool


@dataclass(frozen=True)
class Kernel:
    name: str
    demangled_name: str | None
    code_size: int
    wave_size: int
    sgpr_count: int
    vgpr_count: int
    agpr_count: int
    lds_size: int
    scratch_size: int
    uses_dynamic_stack: bool
    max_workgroup_size: int
    required_workgroup_size: list[int] | None
    cluster_dims: list[int] | None
    kernarg_size: int
    args: list[Argument]


@dataclass(frozen=True)
class CodeObject:
    target: str
    file_name: str
    size: int
    version: int | None
    unsupported: str | None
    """Why its kernels are not listed."""
    kernels: list[Kernel]


@dataclass(frozen=True)
class Output:
    objects: dict[str, bytes] = field(repr=False)
    """The code objects, by file name."""

    @property
    def code(self) -> bytes:
        """The only one."""
        if len(self.objects) != 1:
            raise ValueError(f"there are {len(self.objects)} code objects; take one from `objects`")
        return next(iter(self.objects.values()))


@dataclass(frozen=True)
class Translation(Output):
    modes: dict[str, str]
    """For each kernel that was translated, how its waves share the target's."""
    refusals: list[Refusal]
    engines: dict[str, str]
    """For each kernel that was translated, what made its code: `native`, `retag`, `transcode` or `llvm`."""
    declined: list[Refusal]
    """Why the transcoder did not take a kernel, for each one that it was given and did not take."""


@dataclass(frozen=True)
class Rewrite(Output):
    sites: dict[str, int]
    """The number that were patched, by family."""


@dataclass(frozen=True)
class Verdict:
    name: str
    verdict: Literal["same", "different", "inconclusive"]
    reason: str | None
