"""Runs the candidates of `waveport aot tune`. Its arguments are a folder with `job.json` and the pack, and the database."""

import ctypes
import dataclasses
import functools
import json
import math
import runpy
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from database import Row, write
from waveport_aot import Error, Kernel, Library, Status, download, upload
from waveport_aot.native import runtime

Json = dict[str, Any]

# A candidate is wrong beyond this many units of rounding of an output's largest value, whatever the others give.
TOLERANCE = {1: 2.0, 2: 16.0, 4: 4096.0, 8: 4096.0}
# As in AOTriton, the winner's error is at most this many times the best one.
ERROR_FACTOR = 3
TIMED_RUNS = 9


@dataclasses.dataclass
class Trial:
    columns: Json
    # As a share of the tolerance.
    error: float
    cost: float


def hip(name: str, *arguments: Any) -> None:
    function = ctypes.c_void_p()
    runtime().waveport_hip_function(name.encode(), ctypes.byref(function))
    if status := ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * len(arguments))(function.value or 0)(*arguments):
        raise Error(f"{name} failed with {status}", Status.HIP)


def seconds(launch: Callable[[], None]) -> float:
    """The median time between two events on the GPU."""
    start, stop, milliseconds, times = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_float(), []
    for event in (start, stop):
        hip("hipEventCreate", ctypes.byref(event))
    for _ in range(TIMED_RUNS):
        # The first launch keeps the GPU busy while Python prepares the second.
        launch()
        hip("hipEventRecord", start, None)
        launch()
        hip("hipEventRecord", stop, None)
        hip("hipEventSynchronize", stop)
        hip("hipEventElapsedTime", ctypes.byref(milliseconds), start, stop)
        times.append(milliseconds.value / 1000)
    for event in (start, stop):
        hip("hipEventDestroy", event)
    return statistics.median(times)


@functools.cache
def instruction_counter() -> Any:
    """That of the virtual GPU, or `None` on a real one."""
    counter = getattr(ctypes.CDLL(None), "waveport_vgpu_instructions", None)
    if counter is not None:
        counter.restype = ctypes.c_uint64
    return counter


def instructions(launch: Callable[[], None]) -> int:
    """The kernel must have been launched before, since HIP runs kernels of its own when it loads one."""
    hip("hipDeviceSynchronize")
    before = instruction_counter()()
    launch()
    hip("hipDeviceSynchronize")
    return int(instruction_counter()() - before)


def error_of(actual: Any, expected: Any) -> float:
    """As a share of the tolerance. What is below one rounding counts as one, so that a lucky result rules out no other."""
    expected = np.broadcast_to(expected, actual.shape)
    if "float" not in str(actual.dtype):
        return 0.0 if np.array_equal(actual, expected) else math.inf
    unit, tolerance = float(ml_dtypes.finfo(actual.dtype).eps), TOLERANCE[actual.itemsize]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True) or not np.isfinite(actual[finite]).all():
        return math.inf
    worst, largest = (float(np.abs(it).max(initial=0)) for it in (actual[finite] - expected[finite], expected[finite]))
    return max(worst / (largest or 1) / unit, 1) / tolerance


def try_out(kernel: Kernel, variant: Json, arguments: Json, expected: Json) -> Iterator[Trial]:
    """Each candidate gets fresh copies of the arrays. One that did not compile, or refuses the case, is passed over."""
    for number, columns in variant["candidates"]:
        values: Json = {name: upload(it) if isinstance(it, np.ndarray) else it for name, it in arguments.items()}
        grid = values.pop("grid") if "grid" in values.keys() - kernel.parameters else None
        settings = variant["choices"] | {name.partition("$")[2]: value for name, value in columns.items()}
        grid = grid(settings) if callable(grid) else grid
        launch = functools.partial(kernel.launch, values | variant["choices"], grid, None, number)
        try:
            launch()
        except Error as error:
            if error.status not in (Status.NO_IMAGE, Status.INVALID_ARGUMENT):
                raise
            print(f"warning: {error}", file=sys.stderr)
            continue
        worst = max(error_of(download(values[name]), result) for name, result in expected.items())
        if worst <= 1:
            yield Trial(columns, worst, instructions(launch) if instruction_counter() else seconds(launch))
        else:
            print(f"warning: `{kernel.name}` gives wrong results with {spelled(settings)}", file=sys.stderr)


def spelled(values: Json) -> str:
    return " ".join(f"{name.rpartition('$')[2]}={value}" for name, value in values.items())


def tune(kernel: Kernel, job: Json, largest: int | None) -> Iterator[Row]:
    sys.path.insert(0, str(Path(job["cases"]).parent))
    cases = runpy.run_path(job["cases"]).get(kernel.name)
    if cases is None:
        raise Error(f"{job['cases']} has no function `{kernel.name}`")
    for variant in job["variants"]:
        for arguments, reference in cases(**variant["choices"]):
            keys = {column: int(arguments[name]) for name, column in job["keys"].items()}
            if largest is not None and any(key > largest for key in keys.values()):
                break
            expected, subject = reference() if callable(reference) else reference, spelled(variant["choices"] | keys)
            if not expected or not all(isinstance(arguments.get(name), np.ndarray) for name in expected):
                raise Error(f"the results of `{kernel.name}` must be named after one or more of its arrays")
            trials = list(try_out(kernel, variant, arguments, expected))
            if not trials:
                raise Error(f"no candidate of `{kernel.name}` gives the reference's results for {subject}")
            least = min(trial.error for trial in trials)
            winner = min((it for it in trials if it.error <= ERROR_FACTOR * least), key=lambda it: it.cost)
            cost = f"{winner.cost} instructions" if instruction_counter() else f"{winner.cost * 1e6:.1f} us"
            print(f"{kernel.name} {subject}: {spelled(winner.columns)}, {cost}", flush=True)
            yield Row(job["table"], variant["inputs"] | keys, winner.columns, winner.cost, bool(instruction_counter()))


def main(folder: Path, database: Path) -> None:
    job = json.loads((folder / "job.json").read_bytes())
    library, gpu = Library(folder, job["library"]), f"{job['target']}_mod0"
    properties = ctypes.create_string_buffer(4096)
    hip("hipGetDevicePropertiesR0600", properties, 0)
    if job["target"].encode() not in properties.raw:
        raise Error(f"HIP's first device is no {job['target']}; set HIP_VISIBLE_DEVICES, or give `--target`")
    if database.exists():
        # A file that cannot take the rows is better found before the work than after it.
        write(database, gpu, [])
    rows = [row for it in job["kernels"] for row in tune(library.kernels[it["name"]], it, job["largest"])]
    if not rows:
        raise Error("there is no case to tune with")
    write(database, gpu, rows)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
