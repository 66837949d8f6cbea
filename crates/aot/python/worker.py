"""Describes and compiles Triton kernels for `waveport aot`. Its argument is a folder for Triton's own cache.

A request is a line of JSON. So is its reply, which `size` bytes of code follow. All other output goes to standard error.
A request for an image carries the text of the user's sources, so a worker on another machine can serve it too.
"""

import ast
import dataclasses
import functools
import hashlib
import importlib.machinery
import importlib.util
import itertools
import json
import os
import signal
import sys
import sysconfig
import tempfile
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

# Line numbers would put the source's path into the code. The default for fusion differs between versions.
os.environ.update(TRITON_CACHE_DIR=sys.argv[1], TRITON_ALWAYS_COMPILE="1", TRITON_STORE_BINARY_ONLY="1")
os.environ.update(TRITON_DISABLE_LINE_INFO="1", TRITON_INTERPRET="0")
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)

import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.backends.amd.compiler import HIPOptions  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.runtime import Autotuner, JITFunction, KernelInterface, cache  # noqa: E402

Json = dict[str, Any]
STANDARD, TRITON = sysconfig.get_path("stdlib") + os.sep, os.path.dirname(triton.__file__) + os.sep

# Triton's cache is never read, so its key need not cover the 477 MB of the compiler, which take seconds to hash.
cache.triton_key = lambda: triton.__version__
sys.dont_write_bytecode = True


def is_tool(file: str) -> bool:
    """Whether it belongs to Python, Triton or this script."""
    return file.startswith((TRITON, __file__, "<")) or file.startswith(STANDARD) and "-packages/" not in file


@functools.cache
def load(path: str) -> tuple[ModuleType, list[str]]:
    """The module, and the files that it may depend on. Other sources do not see the neighbours that it imports."""
    packages = list(itertools.takewhile(lambda it: (it / "__init__.py").is_file(), Path(path).parents))
    folders = [*(it.parent for it in packages[-1:]), Path(path).parent]
    name = ".".join([*(it.name for it in reversed(packages)), "waveport_source"])
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, path))
    assert spec and spec.loader
    known, search_path, top = set(sys.modules), sys.path, f"{[folders[-1], *packages][-1]}{os.sep}"
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path = [*map(str, folders), *search_path]
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path = search_path
        files = {name: vars(it).get("__file__") for name, it in list(sys.modules.items()) if isinstance(it, ModuleType)}
        own = {name: file for name, file in files.items() if file and not is_tool(file)}
        for name, file in own.items():
            if name not in known and file.startswith(top) and "-packages/" not in file[len(top) :]:
                del sys.modules[name]
    return module, sorted({path, *own.values(), *(str(it / "__init__.py") for it in packages)})


def layers(kernel: Any) -> list[Any]:
    """The autotuners and heuristics around a kernel, and last the kernel itself."""
    return [kernel] if isinstance(kernel, JITFunction) else [kernel, *layers(kernel.fn)]


def own_sources(path: str) -> dict[str, str]:
    """The files that no package installed. Latin-1 keeps every byte as it is."""
    files = [file for file in load(path)[1] if file == path or file.endswith(".py") and "-packages/" not in file]
    return {file: Path(file).read_bytes().decode("latin-1") for file in files}


@functools.cache
def locate(path: str, sources: tuple[tuple[str, str], ...]) -> str:
    """`path` if this machine has those sources, and otherwise its place in a copy of them."""
    if all(os.path.isfile(file) and Path(file).read_bytes() == text.encode("latin-1") for file, text in sources):
        return path
    root = tempfile.mkdtemp(dir=sys.argv[1])
    for file, text in sources:
        copy = Path(root + os.path.abspath(file))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(text.encode("latin-1"))
    return root + os.path.abspath(path)


@functools.cache
def surroundings(path: str) -> str:
    """The user's code other than kernels. Triton's hash of a kernel misses what that gives it, such as `module.SIZE`."""
    statements = [it for text in own_sources(path).values() for it in ast.parse(text.encode("latin-1")).body]
    decorators = [[ast.unparse(it).split("(")[0] for it in getattr(node, "decorator_list", [])] for node in statements]
    others = [node for node, names in zip(statements, decorators, strict=True) if "triton.jit" not in names]
    return "".join(map(ast.dump, others))


def describe(request: Json) -> tuple[Json, bytes]:
    module, files = load(request["source"])
    kernels = {name: layers(it) for name, it in vars(module).items() if isinstance(it, KernelInterface)}
    options = [field.name for field in dataclasses.fields(HIPOptions)]
    wanted = {name: describe_kernel(request["source"], kernels[name]) for name in request["names"] if name in kernels}
    sources = own_sources(request["source"])
    return {"files": files, "sources": sources, "names": list(kernels), "options": options, "kernels": wanted}, b""


def describe_kernel(path: str, wrapped: list[Any]) -> Json:
    kernel, tuners = wrapped[-1], [layer for layer in wrapped if isinstance(layer, Autotuner)]
    configs = tuners[0].configs if tuners else []
    is_plain = all(not it.pre_hook and all(isinstance(v, int | float | str) for v in it.kwargs.values()) for it in configs)
    parameters = [{"name": it.name, "is_constexpr": it.is_constexpr, "has_default": it.has_default} for it in kernel.params]
    return {
        "hash": hashlib.sha256((kernel.cache_key + surroundings(path)).encode()).hexdigest(),
        "parameters": parameters,
        "configurations": [list(config.all_kwargs().items()) for config in configs] if is_plain else None,
        "keys": list(tuners[0].keys) if tuners else [],
    }


def build(request: Json) -> tuple[Json, bytes]:
    path, image = locate(request["source"], tuple(request["sources"].items())), request["image"]
    kernel = layers(vars(load(path)[0])[request["name"]])[-1]
    arguments, settings = image["arguments"], image["settings"]
    values = {it.name: it.default for it in kernel.params if it.has_default} | settings
    # A signature has `i8` and `u8`, where the language has `int8` and `uint8`.
    spelled = {name: {"i": "int", "u": "uint"}.get(it[0], it[0]) + it[1:] for name, it in image["types"].items()}
    values |= {name: tl.dtype(element) for name, element in spelled.items()}
    values |= dict.fromkeys(image["absent"])
    source = (triton.experimental.gluon._runtime.GluonASTSource if kernel.is_gluon() else triton.compiler.ASTSource)(
        kernel,
        {name: arguments[name][0] if name in arguments else "constexpr" for name in kernel.arg_names},
        {name: values[name] for name in kernel.arg_names if name not in arguments},
        {(kernel.arg_names.index(name),): [["tt.divisibility", it[1]]] for name, it in arguments.items() if it[1] > 1},
    )
    options = {name: value for name, value in settings.items() if name not in kernel.arg_names}
    compiled = triton.compile(source, target=GPUTarget("hip", image["arch"], image["wave_size"]), options=options)
    facts = compiled.metadata._asdict()
    for need in ("global_scratch_size", "profile_scratch_size", "launch_cooperative_grid"):
        if facts.get(need):
            raise NotImplementedError(f"its launch needs {need}={facts[need]}, which the runtime does not supply")
    if facts["num_ctas"] != 1:
        raise NotImplementedError("the runtime does not launch clusters, so num_ctas must be 1")
    return {"threads": facts["num_warps"] * facts["warp_size"], "lds_bytes": facts["shared"]}, compiled.asm["hsaco"]


def explain(error: BaseException) -> str:
    """Triton's own errors quote the kernel's source, and nest by its calls. For others, the user's frames do that."""
    frames = [it for it in traceback.extract_tb(error.__traceback__) if not is_tool(it.filename)]
    text = "".join(traceback.format_list(frames) + traceback.format_exception_only(type(error), error))
    return text + (explain(error.__cause__) if error.__cause__ else "")


def serve() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        # The signal's default action ends the process, even inside the compiler, and even if waveport is gone.
        signal.alarm(request["seconds"])
        try:
            result, code = (build if "image" in request else describe)(request)
            reply: Json = {"Ok": [result, len(code)]}
        except (Exception, SystemExit) as error:
            reply, code = {"Err": explain(error)}, b""
        signal.alarm(0)
        sys.stdout.flush()
        replies.write(json.dumps(reply).encode() + b"\n" + code)
        replies.flush()


if __name__ == "__main__":
    serve()
