//! Benchmarks `waveport rewrite` against `llvm-objdump`, and on code objects far larger than any published one.

use std::fs;

use anyhow::{Context, Result};

use super::Bench;
use super::measure::{self, Memory, best, measure};

const REWRITE: &str = "rewrite --entry-trampolines -o out.hsaco";
const KERNEL_BYTES: u64 = 64_000;
const LARGEST_CODE: u64 = 200_000_000;

/// A loop of 320 bytes with a clause and two sites that need bodies: four times as dense as published code.
const BLOCK: &str = "
    .rept 200
1:  s_clause 1
    global_load_b128 v[4:7], v1, s[2:3]
    global_load_b128 v[8:11], v1, s[2:3] offset:512
    s_wait_loadcnt 0
    ds_store_2addr_b32 v1, v4, v5 offset1:1
    .rept 10
    v_fma_f32 v4, v5, v6, v7
    v_add_nc_u32 v5, v8, v9
    .endr
    ds_load_2addr_b64 v[12:15], v1 offset1:4
    .rept 9
    v_mul_f32 v6, 0x40400000, v10
    s_add_co_u32 s4, s4, s5
    v_xor_b32 v7, v7, v11
    .endr
    s_cbranch_scc1 1b
    .endr";

/// Kernels that each hold the assembled [`BLOCK`].
fn source(kernels: u64) -> String {
    let kernel = |n| {
        format!(
            ".text\n.globl k{n}\n.protected k{n}\n.p2align 8\n.type k{n},@function\nk{n}:\n.incbin \"block.bin\"\ns_endpgm\n\
             .size k{n}, .-k{n}\n.rodata\n.p2align 6\n.amdhsa_kernel k{n}\n.amdhsa_next_free_vgpr 16\n\
             .amdhsa_next_free_sgpr 8\n.end_amdhsa_kernel\n"
        )
    };
    let entry = |n| {
        format!(
            "  - {{.name: k{n}, .symbol: k{n}.kd, .sgpr_count: 8, .vgpr_count: 16, .wavefront_size: 32, \
             .max_flat_workgroup_size: 256, .kernarg_segment_size: 0, .kernarg_segment_align: 8, \
             .group_segment_fixed_size: 0, .private_segment_fixed_size: 0}}\n"
        )
    };
    let (code, entries): (String, String) = (0..kernels).map(|n| (kernel(n), entry(n))).unzip();
    format!(
        "{code}.amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:\n{entries}...\n.end_amdgpu_metadata\n"
    )
}

impl Bench {
    pub fn rewrite(&self) -> Result<()> {
        let mut objects = self.objects()?;
        let largest = objects.pop().context("the library has no gfx1250 code")?;
        for (which, object) in [("median", objects.get(objects.len() / 2).unwrap_or(&largest)), ("largest", &largest)] {
            let ours = best(self.command(&self.waveport, REWRITE).arg(object))?;
            let theirs = best(self.command("llvm-objdump-22", "-d --mattr=+real-true16").arg(object))?;
            let what = format!("`rewrite` of the {which} code object, {:.1} MB", object.metadata()?.len() as f64 / 1e6);
            println!("| {what} | {ours:.4} s | `llvm-objdump-22 -d`, {theirs:.2} s | {:.3} |", ours / theirs);
        }
        Ok(())
    }

    pub fn rewrite_at_scale(&self) -> Result<()> {
        self.assemble(BLOCK)?;
        measure(&mut self.command("llvm-objcopy-22", "--dump-section=.text=block.bin large.o"))?;
        for size in [LARGEST_CODE / 10, LARGEST_CODE] {
            self.assemble(&source(size / KERNEL_BYTES))?;
            measure(&mut self.command("ld.lld-22", "-shared large.o -o large.hsaco"))?;
            let mut rewrite = self.command(&self.waveport, REWRITE);
            let seconds = best(rewrite.arg("large.hsaco"))?;
            let memory = measure::with_memory(&mut rewrite, Memory::Resident)?.peak_bytes / 1_000_000;
            println!("| `rewrite` of {} MB of code | {seconds:.2} s, {memory} MB | | |", size / 1_000_000);
        }
        Ok(())
    }

    fn assemble(&self, source: &str) -> Result<()> {
        fs::write(self.folder.path().join("large.s"), source)?;
        measure(
            &mut self.command("llvm-mc-22", "-triple=amdgcn-amd-amdhsa -mcpu=gfx1250 -filetype=obj large.s -o large.o"),
        )?;
        Ok(())
    }
}
