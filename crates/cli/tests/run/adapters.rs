//! Tests the Python adapters in `hotswap_py`, with stock Triton and with mocks of the framework parts that they patch.

use std::process::Command;
use std::{env, fs};

use waveport_testkit::triton;

use crate::staged::{CLIENTS, under_mirage, variables};
use crate::support::{Ran, Site};

const ADAPTERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../mirage/hotswap_py");

const STAND_INS: [(&str, &str); 4] = [
    ("sitecustomize.py", "import sys; sys.customized = True"),
    (
        "triton/backends/amd/driver.py",
        "GPUTarget = lambda backend, arch, wave: f'{arch}:{wave}'
class HIPDriver:
    def get_current_target(self): return 'gfx942:64'",
    ),
    (
        "torch/_inductor/runtime/hints.py",
        "import collections
class DeviceProperties(collections.namedtuple('Fields', 'type cc warp_size')):
    create = classmethod(lambda cls, device: cls(device, 'gfx942', 64))",
    ),
    ("torch/utils/cpp_extension.py", "_get_rocm_arch_flags = lambda cflags=None: ['-fno-gpu-rdc']"),
];

/// Prints what each adapter changes, in the order `extension_jit`, `native_build`, `triton`, `inductor`.
const PROBE: &str = "
import os, sys
assert sys.customized and not {'torch', 'triton'} & set(sys.modules)
from torch._inductor.runtime.hints import DeviceProperties
from torch.utils import cpp_extension
from triton.backends.amd.driver import HIPDriver
assert DeviceProperties.create('cpu').cc == 'gfx942' and cpp_extension.__loader__.get_source(cpp_extension.__name__)
print(os.getenv('PYTORCH_ROCM_ARCH'), cpp_extension._get_rocm_arch_flags(['--offload-arch=gfx942'])[0].split('=')[-1],
      os.getenv('AMDGPU_TARGETS'), HIPDriver().get_current_target(), '%s:%d' % DeviceProperties.create('hip')[1:])";

fn probe(site: &Site, settings: &str) -> Ran {
    let mut python = Command::new(triton::python());
    python.args(["-B", "-S", "-c", &format!("import sitecustomize{PROBE}")]).env_clear().envs(variables(settings));
    Ran::of(python.env("PYTHONPATH", env::join_paths([ADAPTERS.into(), site.path("")]).unwrap()))
}

fn stand_ins() -> Site {
    let site = Site::new();
    for (name, text) in STAND_INS {
        fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
        fs::write(site.path(name), text).unwrap();
    }
    site
}

#[test]
fn stock_triton_compiles_for_gfx1250_and_its_kernel_gives_numpys_answer_on_gfx942() {
    let site = Site::new();
    let mut python = under_mirage(&site, triton::python());
    // Triton compiles its launcher with the C compiler. Only the adapter tells it the processor.
    python.arg("-B").arg(format!("{CLIENTS}/python/triton_softmax.py")).env("PATH", env::var_os("PATH").unwrap());
    for variable in ["TRITON_OVERRIDE_ARCH", "TRITON_CORPUS_FORCE_TARGET", "HSA_HOTSWAP_SOURCE_TARGET"] {
        python.env_remove(variable);
    }
    Ran::of(&mut python).prints("gfx1250 32\n").says("cache miss for `softmax` on gfx942");
}

#[test]
fn each_policy_starts_its_adapters_and_the_sitecustomize_that_was_there() {
    let site = stand_ins();
    for (policy, expected) in [
        ("none", "None -fno-gpu-rdc None gfx942:64 gfx942:64\n"),
        ("env", "gfx1250 gfx1250 None gfx942:64 gfx942:64\n"),
        ("native_build", "gfx1250 gfx1250 gfx1250 gfx942:64 gfx942:64\n"),
        ("Triton", "gfx1250 gfx1250 None gfx1250:32 gfx942:64\n"),
        ("compile", "gfx1250 gfx1250 None gfx1250:32 gfx1250:32\n"),
        ("unknown", "gfx1250 gfx1250 None gfx1250:32 gfx1250:32\n"),
        ("full", "gfx1250 gfx1250 gfx1250 gfx1250:32 gfx1250:32\n"),
    ] {
        probe(&site, &format!("HSA_HOTSWAP_BACKEND_ADAPTER_POLICY={policy}")).prints(expected);
    }
}

#[test]
fn the_list_of_adapters_and_the_targets_override_the_defaults() {
    let site = stand_ins();
    let listed = "HSA_HOTSWAP_BACKEND_ADAPTERS=inductor,triton HSA_HOTSWAP_SOURCE_TARGET=gfx950";
    probe(&site, listed).prints("None -fno-gpu-rdc None gfx950:64 gfx950:64\n");
    probe(&site, "TRITON_CORPUS_FORCE_TARGET=gfx1100:64").prints("gfx1250 gfx1250 None gfx1100:64 gfx1250:32\n");
    probe(&site, "HSA_HOTSWAP_DISABLE=yes").prints("None -fno-gpu-rdc None gfx942:64 gfx942:64\n");
    probe(&site, "HSA_HOTSWAP_SOURCE_TARGET=gfx1250:16").says("HSA_HOTSWAP_SOURCE_TARGET is 'gfx1250:16'");
    probe(&site, "HSA_HOTSWAP_BACKEND_ADAPTERS=tritn").says("HSA_HOTSWAP_BACKEND_ADAPTERS has 'tritn'");
}
