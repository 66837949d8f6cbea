"""Compares a build of `aotriton_client.cc` with float64 NumPy, in the conventions of its release of AOTriton."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from cases import TYPES
from waveport_aot import flash

from .check import errors_of, from_c, memory_of, summarize
from .problems import CASES, RAGGED, TOP_LEFT, Case, Fields, Problem

INVALID_VALUE = 1


def can_express(case: Case, release: int, interface: str) -> bool:
    if interface == "v2":
        return case.window in (None, TOP_LEFT) and case.varlen_type in (flash.VARLEN_NONE, flash.VARLEN_PACKED)
    first_releases = {flash.VARLEN_STRIDED: 12, flash.VARLEN_KEY_COUNTS: 14}
    return release >= (15 if case.is_shifted else first_releases.get(case.varlen_type, 10))


def log_sums_of(release: int, problem: Problem, own: Any, is_nested: bool = False) -> Any:
    """Through 0.10 they are to the base 2, and through 0.11 they are never packed."""
    if (release <= 11 or is_nested) and problem.is_packed:
        batches, heads, queries, _ = problem.scores
        packed, own = own, np.full((batches * heads, queries), np.nan, own.dtype)
        for number, _, (rows, _) in problem.sequences():
            own[number * heads : (number + 1) * heads, : rows.stop - rows.start] = packed[:, rows]
    if release > 10:
        return own
    own = own / np.log(2).astype(own.dtype)
    return np.where(own < np.finfo(np.float32).min, -np.inf, own).astype(own.dtype)


def check_refusal(command: list[Any], dtype: Any, mistake: Fields) -> None:
    """The outputs become NaN, and the gaps between their rows stay as they were."""
    fields = Problem(Case("", dims=(20, 20), heads=(2, 2), is_interleaved=True), dtype).fields()
    outputs = [fields[name] for name in ("Out", "L", "DQ", "DK", "DV")]
    for output in outputs:
        memory_of(output)[...] = 7
    from_c(command, fields | mistake | {"status": INVALID_VALUE})
    for output in outputs:
        assert np.isnan(output.astype(np.float32)).all()
        assert (memory_of(output) == 7).sum() == memory_of(output).size - output.size


def check_nested(command: list[Any], release: int, dtype: Any) -> Iterator[float]:
    """As memory-efficient attention sends nested tensors: `L` by sequence or too short, and at first no longest keys."""
    problem = Problem(Case("", RAGGED, heads=(2, 2), varlen_type=flash.VARLEN_PACKED, window=TOP_LEFT), dtype)
    for is_short in (False, True):
        fields = problem.fields() | {"forward_Max_seqlen_k": 0}
        expected = problem.expected(fields)
        fields["L"], expected["L"] = (log_sums_of(release, problem, it["L"], is_nested=True) for it in (fields, expected))
        if is_short:
            fields["L"] = np.zeros((2, problem.longest[0]), np.float32)
            del expected["L"]
        from_c(command, fields)
        assert not is_short or np.isnan(fields["L"]).all()
        yield errors_of(f"nested, with a short `L`: {is_short}", fields, expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("client", type=Path)
    parser.add_argument("release", type=int, help="its minor version")
    parser.add_argument("--interface", choices=["v2", "v3"], default="v3")
    parser.add_argument("--types", nargs="+", default=list(TYPES), choices=TYPES)
    parser.add_argument("--widest", type=int, default=512, help="leave out the cases with a larger head dimension")
    parser.add_argument("--cases", nargs="+", default=[it.name for it in CASES], choices=[it.name for it in CASES])
    parser.add_argument("--refusal", action="store_true", help="also make calls that cannot be served")
    parser.add_argument("--nested", action="store_true", help="also make the two calls of nested tensors")
    args = parser.parse_args()

    command = [args.client.absolute(), args.interface]
    errors: list[float] = []
    if args.refusal:
        # The others are a layout of `L`, packed queries with dense keys, and a flag that 0.14 reserves.
        mistakes = [{"causal_type": 9}, *({"varlen_bits": bits} for bits in [0x10000, 0x0B] if args.release >= 14)]
        for mistake in mistakes + [{"varlen_bits": 0x40000}] * (args.release == 14):
            check_refusal(command, TYPES[args.types[0]], mistake)
    if args.nested:
        errors += check_nested(command, args.release, TYPES[args.types[0]])
    cases = [it for it in CASES if it.name in args.cases and max(it.dims) <= args.widest]
    for name in args.types:
        for case in (it for it in cases if can_express(it, args.release, args.interface)):
            problem = Problem(case, TYPES[name])
            fields: Fields = problem.fields()
            expected = problem.expected(fields)
            for tensors, tensor in [(fields, "L"), (fields, "D"), (expected, "L")]:
                if tensor in tensors:
                    tensors[tensor] = log_sums_of(args.release, problem, tensors[tensor])
            from_c(command, fields)
            errors.append(errors_of(f"{name}, {case.name}", fields, expected))
    sys.exit(summarize(errors))


if __name__ == "__main__":
    main()
