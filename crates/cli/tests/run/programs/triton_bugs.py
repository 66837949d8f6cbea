"""As `bugs.hip`, in Triton: `triton_bugs.py PROCESSOR [mended]` writes each kernel to NAME.hsaco.

Each gets the arguments that `bugs.cl` describes.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def unmasked(source, out, fresh, mended: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + at, tl.load(source + at, mask=at < (500 if mended else 512), other=0))  # finds: out-of-bounds


@triton.jit
def empty_sums(source, out, fresh, mended: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + at, tl.load((out if mended else fresh) + at) + 1)  # finds: unwritten


@triton.jit
def same_block(source, out, fresh, mended: tl.constexpr):
    first = tl.program_id(0) * 256
    tl.store(out + (first if mended else 0) + tl.arange(0, 256), first + 1)  # finds: race


processor = sys.argv[1]
lanes = 64 if processor.startswith("gfx9") else 32
signature = {"source": "*i32", "out": "*i32", "fresh": "*i32", "mended": "constexpr"}
for kernel in [unmasked, empty_sums, same_block]:
    code = ASTSource(kernel, signature, {"mended": len(sys.argv) > 2})
    compiled = triton.compile(code, target=GPUTarget("hip", processor, lanes), options={"num_warps": 256 // lanes})
    Path(f"{kernel.__name__}.hsaco").write_bytes(compiled.asm["hsaco"])
