"""Compares attention with float64 NumPy on HIP's first device. The binding and `crates/aot/flash` are on `PYTHONPATH`."""

import argparse
import dataclasses
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cases import TYPES
from reference import philox
from waveport_aot import Error, Library, Status, Tensor, download, flash, upload

from .problems import CASES, Fields, Problem

# Of the largest value in a tensor.
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1e-5}
TYPE_NUMBERS = {"float32": 1, "float16": 2, "bfloat16": 3, "int32": 12, "uint64": 23}


def memory_of(array: Any) -> Any:
    return array if array.base is None else array.base


def arrays_of(fields: Fields) -> Fields:
    return {name: it for name, it in fields.items() if isinstance(it, np.ndarray)}


def strides_of(array: Any) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]


def on_device(fields: Fields) -> Fields:
    """`owner` is a tensor for all of the memory."""
    pairs = {name: (it, upload(memory_of(it))) for name, it in arrays_of(fields).items()}
    views = {name: Tensor(copy.pointer, it.shape, strides_of(it), copy.dtype, copy) for name, (it, copy) in pairs.items()}
    return fields | views


def from_python(library: Library, fields: Fields) -> None:
    tensors = on_device(fields)
    flash.attn_fwd(library, **tensors)
    flash.attn_bwd(library, **tensors)
    for name, array in arrays_of(fields).items():
        memory_of(array)[...] = download(tensors[name].owner)


def from_c(command: list[Any], fields: Fields) -> None:
    with tempfile.TemporaryDirectory() as folder:
        words = dict(fields)
        for name, array in arrays_of(fields).items():
            Path(folder, name).write_bytes(memory_of(array).tobytes())
            sizes, strides = ([*it, 0, 0, 0][:4] for it in (array.shape, strides_of(array)))
            words[name] = " ".join(map(str, [TYPE_NUMBERS[str(array.dtype)], *sizes, *strides]))
        subprocess.run([*command, *(f"{name} {value}" for name, value in words.items())], cwd=folder, check=True)
        for name, array in arrays_of(fields).items():
            memory_of(array).flat = np.frombuffer(Path(folder, name).read_bytes(), array.dtype)


def error_of(name: str, actual: Any, expected: Any) -> float:
    """As a share of the tolerance."""
    if name == "L":
        # A masked row's value must not hide the errors of the others.
        scale = np.maximum(np.abs(np.nan_to_num(expected, posinf=0, neginf=0)), 4)
        actual, expected = (actual / scale).astype(np.float32), expected / scale
    if actual.dtype == np.uint64:
        return 0 if actual == expected else np.inf
    tolerance, actual, finite = TOLERANCES[str(actual.dtype)], actual.astype(np.float64), np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True) or not np.isfinite(actual[finite]).all():
        return np.inf
    return float(np.abs(actual[finite] - expected[finite]).max() / np.abs(expected[finite]).max() / tolerance)


def errors_of(name: str, fields: Fields, expected: Fields) -> float:
    shares = {field: error_of(field, memory_of(fields[field]), memory_of(it)) for field, it in expected.items()}
    if max(shares.values()) > 1:
        print(f"{name}: errors as shares of the tolerance are {shares}", file=sys.stderr)
    return max(shares.values())


def summarize(errors: list[float]) -> bool:
    """Tells whether any case failed."""
    print(f"{sum(it <= 1 for it in errors)} of {len(errors)} cases match; the worst has {max(errors):.2f} of the tolerance")
    return max(errors) > 1


def check_refusals(library: Library, dtype: Any) -> None:
    fields = Problem(CASES[0], dtype).fields()
    good = on_device(fields)

    def changed(name: str, **changes: Any) -> Fields:
        return {name: dataclasses.replace(good[name], **changes)}

    mistakes = {
        "not aligned to its type": changed("K", pointer=good["K"].pointer + 1),
        "`V` must have the shape": changed("V", shape=(2, 1, 44, 64)),
        "must have 4 dimensions": changed("Q", shape=(2, 67, 64)),
        "`Q` must be fp16, bf16 or fp32": changed("Q", dtype="float64"),
        "`L` must be fp32": changed("L", dtype="int32"),
        "must be 1 to 512": changed("Q", shape=(2, 1, 1, 520)),
        "no multiple of the 2": changed("K", shape=(2, 2, 20, 64)),
        "`DK` is written": changed("DK", strides=(0, 0, 64, 1)),
        "`DV` is written": changed("DV", strides=(2880, 2880, 56, 1)),
        "`L` is null": {"L": None},
        "not in the memory of an AMD GPU": {"K": fields["K"]},
        "below 1": {"dropout_p": 1.0},
        "needs `philox_seed_ptr`": {"dropout_p": 0.5},
        "`philox_seed_ptr` must be a tensor": {"philox_seed_ptr": 42},
        "needs both": {"window_left": 3},
        "`cu_seqlens_q` is null": {"varlen_type": flash.VARLEN_PACKED},
        "no parameter `causal`": {"causal": True},
    }
    for message, mistake in mistakes.items():
        try:
            flash.attn_bwd(library, **good | mistake)
        except Error as error:
            assert message in str(error) and error.status == Status.INVALID_ARGUMENT, f"{message}: {error}"
        else:
            raise AssertionError(f"no error with `{message}`")
    assert np.isnan(download(good["DQ"]).astype(np.float32)).all(), "a refused call launched a kernel"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packs", type=Path)
    parser.add_argument("--types", nargs="+", default=list(TYPES), choices=TYPES)
    parser.add_argument("--widest", type=int, default=512, help="leave out the cases with a larger head dimension")
    parser.add_argument("--cases", nargs="+", default=[it.name for it in CASES], choices=[it.name for it in CASES])
    parser.add_argument("--c", type=Path, help="attention.c as a program, to call in place of the binding")
    args = parser.parse_args()

    # Random123's known answer.
    assert [int(it[0]) for it in philox(0, np.zeros(1, np.uint64))] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    library, errors = Library(args.packs, "flash"), []
    if not args.c:
        flash.check_gpu(library)
        check_refusals(library, TYPES[args.types[0]])
    for name in args.types:
        for case in (it for it in CASES if it.name in args.cases and max(it.dims) <= args.widest):
            problem = Problem(case, TYPES[name])
            fields = problem.fields()
            expected = problem.expected(fields)
            from_c([args.c.absolute(), args.packs.absolute()], fields) if args.c else from_python(library, fields)
            errors.append(errors_of(f"{name}, {case.name}", fields, expected))
    sys.exit(summarize(errors))


if __name__ == "__main__":
    main()
