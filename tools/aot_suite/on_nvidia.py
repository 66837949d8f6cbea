"""Runs the attention kernels' Triton source on an NVIDIA GPU, and compares its results and time with PyTorch's.

`crates/aot/flash` is on `PYTHONPATH`. The kernels get the first configuration of `flash.toml` that applies.
"""

import functools
import sys
import tomllib
from pathlib import Path
from typing import Any

import attention
import torch  # type: ignore[import-not-found]
import triton
from cases import STRIDES, plain
from torch.nn.attention import SDPBackend, sdpa_kernel  # type: ignore[import-not-found]

MANIFEST = tomllib.loads(Path(attention.__file__).with_name("flash.toml").read_text())
TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
# Of the largest value in a tensor.
TOLERANCES = {"fp16": 2e-3, "bf16": 1.6e-2, "fp32": 1e-5}
BATCHES, HEADS, LENGTH = 4, 16, 2048
SHAPES = [("fp16", 64), ("bf16", 128), ("fp16", 256), ("fp16", 320), ("bf16", 512)]
SHAPES += [("fp32", 20), ("fp32", 260), ("fp32", 512)]


def launcher(name: str, element: str, values: dict[str, Any]) -> Any:
    entry = next(it for it in MANIFEST["kernel"] if it["name"] == name)
    scope = {"T": element, "cdiv": triton.cdiv} | values
    performance = next(it for it in entry["performance"] if eval(it.get("when", "True"), scope))
    tiles = {key: sizes[0] if isinstance(sizes, list) else sizes for key, sizes in performance.items() if key != "when"}
    arguments = MANIFEST["common"]["args"]
    declared = {one: kind.replace("T", element) for names, kind in arguments.items() for one in names.split()}
    kernel, given = getattr(attention, name), values | tiles
    kinds = {key: declared.get(key, "constexpr").rstrip("?").partition(":") for key in kernel.arg_names}
    signature = {key: kind for key, (kind, _, _) in kinds.items()}
    multiples = {(index,): [["tt.divisibility", int(it)]] for index, (_, _, it) in enumerate(kinds.values()) if it}
    constants = {key: given[key] for key in kernel.arg_names if key not in declared}
    source = triton.compiler.ASTSource(kernel, signature, constants, multiples)
    compiled = triton.compile(source, options=MANIFEST["common"]["options"])
    grid = tuple(eval(it, scope | tiles) for it in entry["grid"])
    return functools.partial(compiled[grid], *(0 if given.get(key) is None else given[key] for key in kernel.arg_names))


def pytorch(backend: Any, tensors: list[Any], is_causal: bool) -> list[Any]:
    q, k, v, dout = tensors
    inputs = [it.detach().requires_grad_() for it in (q, k, v)]
    with sdpa_kernel(backend):
        out = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=is_causal)
    return [out.detach(), *torch.autograd.grad(out, inputs, dout)]


def compare(element: str, dim: int, is_causal: bool) -> bool:
    shape = (BATCHES, HEADS, LENGTH, dim + -dim % 8)
    names = "Q K V DO Out DQ DK DV".split()
    tensors = {name: torch.randn(shape, dtype=TYPES[element], device="cuda")[..., :dim] for name in names}
    tensors |= {name: torch.empty(shape[:3], device="cuda") for name in ("L", "D")}
    values = plain(LENGTH, LENGTH, HEADS, dim) | tensors | {"batches": BATCHES, "Sm_scale": dim**-0.5}
    for name, tensor in tensors.items():
        values |= dict(zip(STRIDES[name].split(), tensor.stride(), strict=False))
    width = max(triton.next_power_of_2(dim), 64)
    values |= {"BLOCK_DMODEL": width, "PADDED_HEAD": True, "BIAS_TYPE": 1, "ENABLE_DROPOUT": True}
    values |= {"window_right": 0} if is_causal else {}
    launches = [launcher(name, element, values) for name in ("attn_fwd", "bwd_kernel_dq", "bwd_kernel_dk_dv")]
    ours = triton.testing.do_bench(lambda: [launch() for launch in launches])

    inputs = [tensors[name].contiguous() for name in names[:4]]
    has_flash = element != "fp32" and dim <= 256
    theirs = functools.partial(pytorch, SDPBackend.FLASH_ATTENTION if has_flash else SDPBackend.EFFICIENT_ATTENTION)
    time = triton.testing.do_bench(lambda: theirs(inputs, is_causal))
    exact = pytorch(SDPBackend.MATH, [it.double() for it in inputs], is_causal)

    def error(results: list[Any], expected: list[Any]) -> float:
        pairs = zip(results, expected, strict=True)
        shares = [(got.double() - it.double()).abs().max() / it.abs().max() for got, it in pairs]
        return float(torch.stack(shares).max())

    results = [tensors[name] for name in names[4:]]
    errors = [error(results, exact), error(results, theirs(inputs, is_causal))]
    what = f"{element}, {dim}{', causal' if is_causal else ''}"
    peer = f"{'Flash' if has_flash else 'Memory-efficient'}, {time:.2f} ms"
    print(f"| {what} | {ours:.2f} ms | {peer} | {ours / time:.1f} | {errors[0]:.1e} | {errors[1]:.1e} |", flush=True)
    return errors[0] <= TOLERANCES[element] and errors[1] <= 2 * TOLERANCES[element]


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}")
    outcomes = [compare(element, dim, is_causal) for element, dim in SHAPES for is_causal in (False, True)]
    sys.exit(not all(outcomes))
