"""Prints the benchmark's rows for 40 variants of the forward attention kernel, beside Triton itself and AKS2."""

import argparse
import ast
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
import tomllib
import types
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from . import aks2

FLASH = Path(__file__).parents[2] / "crates/aot/flash"
TARGET = GPUTarget("hip", "gfx942", 64)
OPTIONS = {"num_warps": 4, "num_stages": 1}


def cpu_seconds(command: list[Any]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def constants_of(key: str) -> dict[str, Any]:
    pairs = (setting.split("=") for setting in key.split(";")[1:])
    return {name: ast.literal_eval(value) for name, value in pairs if name != "T"}


def compile_bare(kernel: Any, declared: dict[str, str], keys: list[str]) -> tuple[float, list[bytes]]:
    """Only the calls of `triton.compile` count: not the import, nor Triton's hashing of itself."""
    triton.runtime.cache.triton_key()
    signature = {name: declared.get(name, "constexpr").partition(":")[0] for name in kernel.arg_names}
    sizes = {"*fp16": 2, "*fp32": 4, "*i32": 4, "*u64": 8}
    multiples = [int(declared.get(name, "").partition(":")[2] or sizes.get(signature[name], 1)) for name in signature]
    attributes = {(index,): [["tt.divisibility", it]] for index, it in enumerate(multiples) if it > 1}
    sources = [triton.compiler.ASTSource(kernel, signature, constants_of(key), attributes) for key in keys]
    start = time.process_time()
    images = [triton.compile(source, target=TARGET, options=OPTIONS).asm["hsaco"] for source in sources]
    return time.process_time() - start, images


def dispatch_seconds(kernel: Any, declared: dict[str, str], constants: dict[str, Any]) -> float:
    """From `kernel.run` until it has found the compiled kernel. The driver and the tensors cost next to nothing."""
    driver = types.SimpleNamespace(get_current_device=int, get_current_stream=int, get_current_target=lambda: TARGET)
    triton.runtime.driver.set_active(driver)

    def value(kind: str) -> Any:
        if kind.startswith("*"):
            dtype = triton.language.str_to_ty(kind[1:].partition(":")[0], None)
            return types.SimpleNamespace(dtype=dtype, data_ptr=int, ptr_range=int)
        return {"fp32": 1.0, "u64": 2**63}.get(kind, 64)

    for parameter in kernel.params:
        # Triton takes Python's `int` for 32 bits.
        if parameter.annotation == "i32":
            parameter.annotation_type = declared[parameter.name].partition(":")[0]
    values = [value(declared[name]) for name in kernel.arg_names if name in declared]
    call = timeit.Timer(lambda: kernel.run(*values, grid=(1,), warmup=True, **constants, **OPTIONS))
    call.timeit(1)
    return min(call.repeat(20, 500)) / 500


def row(what: str, ours: float, peer: str, theirs: float, unit: str, scale: float) -> None:
    print(f"| {what} | {ours * scale:.3g} {unit} | {peer}, {theirs * scale:.3g} {unit} | {ours / theirs:.4f} |")


def main(waveport: Path, timer: list[str]) -> None:
    shutil.copytree(FLASH, ".", dirs_exist_ok=True)
    common, forward, *others = Path("flash.toml").read_text().replace("disable = []\n", "").split("[[kernel]]")
    manifest = "[[kernel]]".join([common, forward, *('\ndisable = ["True"]' + other for other in others)])
    Path("flash.toml").write_text(manifest)
    only = ",".join(["T=fp16", *(f"BLOCK_DMODEL={width}" for width in (16, 32, 64, 128, 256))])
    build = [waveport, *f"aot build flash.toml --full --only {only} --targets gfx942 --cache cache -o .".split()]
    cold, unchanged, pack = cpu_seconds(build), min(cpu_seconds(build) for _ in range(3)), Path("flash_gfx942.kpack")
    cpu_seconds([waveport, "extract", pack, "-o", "images"])
    objects = json.loads(subprocess.check_output([waveport, "inspect", "--json", pack]))["code_objects"]
    images = [aks2.Image(it["key"], **it["launch"], code=Path("images", it["file_name"]).read_bytes()) for it in objects]

    sys.path.insert(0, os.getcwd())
    kernel, arguments = __import__("attention").attn_fwd, tomllib.loads(manifest)["common"]["args"]
    declared = {name: kind.replace("T", "fp16").rstrip("?") for names, kind in arguments.items() for name in names.split()}
    bare, codes = compile_bare(kernel, declared, [image.name for image in images])
    assert codes == [image.code for image in images], "Triton alone gives other images"
    row(f"`aot build`: a cold build of {len(images)} attention images", cold, "`triton.compile` alone", bare, "s", 1)
    row("`aot build`: an unchanged rebuild of them", unchanged, "`triton.compile` alone", bare, "s", 1)

    pick, fetch = map(float, subprocess.check_output([*timer, pack.absolute()], cwd=FLASH).split())
    dispatch = dispatch_seconds(kernel, declared, constants_of(images[0].name))
    row("Picking an image and filling its arguments", pick, "Triton's dispatch", dispatch, "µs", 1e6)
    solid = Path("flash.aks2")
    solid.write_bytes(aks2.write(images))
    assert aks2.first_image(solid.read_bytes()) == images[0].code
    expand = min(timeit.repeat(lambda: aks2.first_image(solid.read_bytes()), number=1, repeat=40))
    row("The first fetch of an image from their pack", fetch, "One AKS2 file", expand, "ms", 1e3)
    row("The size of that pack", pack.stat().st_size, "One AKS2 file", solid.stat().st_size, "kB", 1e-3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("waveport", type=Path)
    parser.add_argument("timer", nargs=argparse.REMAINDER, help="a command that prints a pack's pick and fetch times")
    args = parser.parse_args()
    program = args.waveport.absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TRITON_CACHE_DIR=folder, TRITON_DISABLE_LINE_INFO="1", TRITON_STORE_BINARY_ONLY="1")
        os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
        os.chdir(folder)
        main(program, args.timer)
