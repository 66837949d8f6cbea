//! The suites: what each needs, which processors it has code for, and which of its tests are sampled.

use super::listing::{Listed, Test, numbers};
use super::pair::Pair;
use super::ported::Software;
use super::programs::GENERATOR;
use super::records::{self, Admits, Blas, Format};
use super::root::{Rocm, Workplace};

const PAIRS: &str = "gfx906 gfx90a gfx942 gfx1030 gfx1100 gfx1201 gfx1030:gfx1010 gfx1100:gfx1030 gfx1100:gfx1201 \
    gfx90a:gfx942 gfx942:gfx950 gfx1201:gfx942 gfx90a:gfx1201";

#[derive(Clone, Copy)]
pub enum Tests {
    Records(&'static Format, Admits),
    Listed(&'static Listed),
    /// llama.cpp's `test-backend-ops`.
    Operators,
    /// A script of `tools/suites`.
    Python(&'static str),
    Generation,
    /// A word that only this recipe's command has.
    Recipe(&'static str),
}

#[derive(Clone, Copy)]
pub struct Suite {
    pub id: &'static str,
    pub title: &'static str,
    pub rocm: Rocm,
    /// Debian's.
    pub packages: &'static str,
    /// The Debian package or the wheel whose version is shown.
    pub versioned_by: &'static str,
    /// The sources among the usual pairs' for which it has no code.
    lacks: &'static str,
    pairs: &'static str,
    pub tests: Tests,
    /// What is ported, if the tests run on a ported copy.
    pub ported: Option<Software>,
}

impl Suite {
    const fn new(id: &'static str, title: &'static str, package: &'static str, tests: Tests) -> Self {
        Self {
            id,
            title,
            rocm: Rocm::Seven,
            packages: package,
            versioned_by: package,
            lacks: "",
            pairs: PAIRS,
            tests,
            ported: None,
        }
    }

    const fn rocblas(id: &'static str, title: &'static str, admits: Admits) -> Self {
        Self::new(id, title, "librocblas5-tests", Tests::Records(&records::ROCBLAS, admits))
    }

    const fn python(id: &'static str, title: &'static str, wheel: &'static str, tests: Tests) -> Self {
        // CuPy and JAX link to the libraries, and compile with the headers. Triton compiles its launcher.
        let packages = "libhipblas3 libhipblaslt1 libhipfft0 libhiprand1 libhipsolver1 libhipsparse4 libmiopen1 librccl1 \
            librocprofiler-register-0 libhipcub-dev libhiprand-dev librocrand-dev librocthrust-dev rocm-smi \
            gcc python3-dev";
        Self { packages, ..Self::new(id, title, wheel, tests) }
    }

    const fn llama(id: &'static str, title: &'static str, tests: Tests) -> Self {
        let packages = "llama.cpp-tools llama.cpp-tests libggml0-backend-hip";
        Self { rocm: Rocm::Six, packages, lacks: "gfx942 gfx1201", ..Self::new(id, title, "llama.cpp-tools", tests) }
    }

    const fn lacking(self, lacks: &'static str) -> Self {
        Self { lacks, ..self }
    }

    const fn on(self, pairs: &'static str) -> Self {
        Self { pairs, ..self }
    }

    const fn porting(self, software: Software, pairs: &'static str) -> Self {
        Self { ported: Some(software), pairs, ..self }
    }

    pub fn install(&self, workplace: &Workplace) -> anyhow::Result<()> {
        workplace.install_debian(self.rocm, self.id, self.packages)?;
        match self.tests {
            Tests::Python(_) => workplace.install_python(),
            Tests::Generation => workplace.install_model(),
            Tests::Recipe(_) if self.rocm == Rocm::Six => workplace.install_model(),
            Tests::Recipe(_) => workplace.install_python(),
            _ => Ok(()),
        }
    }

    pub fn pairs(&self) -> Vec<Pair> {
        Pair::list(self.pairs).into_iter().filter(|pair| self.has_code_for(pair)).collect()
    }

    pub fn has_code_for(&self, pair: &Pair) -> bool {
        let is_fixed = matches!(self.tests, Tests::Recipe(_)) && !Pair::list(self.pairs).contains(pair);
        pair.is_ported == self.ported.is_some()
            && !is_fixed
            && !self.lacks.split(' ').any(|name| pair.source.as_deref() == Some(name))
    }
}

pub const SUITES: &[Suite] = &[
    Suite::rocblas("gemm", "rocBLAS, GEMM", |record| records::rocblas(record, Blas::Gemm)),
    Suite::rocblas("blas1", "rocBLAS, level 1", |record| records::rocblas(record, Blas::Level(1))),
    Suite::rocblas("blas2", "rocBLAS, level 2", |record| records::rocblas(record, Blas::Level(2))),
    Suite::rocblas("blas3", "rocBLAS, level 3", |record| records::rocblas(record, Blas::Level(3))),
    Suite::new(
        "hipblaslt",
        "hipBLASLt",
        "libhipblaslt1-tests",
        Tests::Records(&records::HIPBLASLT, records::hipblaslt),
    )
    .lacking("gfx906 gfx942 gfx1030"),
    Suite::new("rocwmma", "rocWMMA", "librocwmma-tests-validate", Tests::Listed(&ROCWMMA)).lacking("gfx906 gfx1030"),
    Suite::new("rocfft", "rocFFT", "librocfft0-tests", Tests::Listed(&ROCFFT)),
    Suite::new("rocrand", "rocRAND", "librocrand1-tests", Tests::Listed(&ROCRAND)),
    Suite::new(
        "rocsparse",
        "rocSPARSE",
        "librocsparse1-tests",
        Tests::Records(&records::ROCSPARSE, records::rocsparse),
    ),
    Suite::new("rocsolver", "rocSOLVER", "librocsolver0-tests", Tests::Listed(&ROCSOLVER)),
    Suite::new("rocprim", "rocPRIM", "librocprim-tests", Tests::Listed(&ROCPRIM)),
    Suite::new("miopen", "MIOpen", "libmiopen1-tests", Tests::Listed(&MIOPEN)),
    Suite::llama("llama-ops", "llama.cpp, operators", Tests::Operators),
    Suite::python("cupy", "CuPy", "cupy-rocm-7-0", Tests::Python("cupy_cases.py")),
    Suite::python("triton", "Triton", "triton", Tests::Python("triton_cases.py")).lacking("gfx1030"),
    Suite::python("tinygrad", "tinygrad", "tinygrad", Tests::Python("tinygrad_cases.py")),
    Suite::python("jax", "JAX", "jax", Tests::Python("jax_cases.py")).lacking("gfx906"),
    Suite::llama("llama-text", "llama.cpp, text", Tests::Generation)
        .on("gfx1100 auto:gfx1151 auto:gfx1201 auto:gfx942"),
    Suite::llama("llama-recipe", "llama.cpp, recipe", Tests::Recipe("llama-completion")).on("auto:gfx1151"),
    Suite::python("cupy-recipe", "CuPy, recipe", "cupy-rocm-7-0", Tests::Recipe("with_cupy.py")).on("auto:gfx1151"),
    Suite::python("jax-recipe", "JAX, recipe", "jax", Tests::Recipe("with_jax.py")).on("gfx942:gfx1201"),
    Suite::python("triton-recipe", "Triton, recipe", "triton", Tests::Recipe("with_triton.py")).on("gfx942:gfx1030"),
    Suite::rocblas("rocblas-ported", "rocBLAS", |record| {
        [Blas::Gemm, Blas::Level(1), Blas::Level(2), Blas::Level(3)]
            .into_iter()
            .find_map(|it| records::rocblas(record, it))
    })
    .porting(Software::Program(records::ROCBLAS.program), "port:gfx1031 port:gfx90c port:gfx1150 port:gfx950"),
    Suite::new(
        "hipblaslt-ported",
        "hipBLASLt",
        "libhipblaslt1-tests",
        Tests::Records(&records::HIPBLASLT, records::hipblaslt),
    )
    .porting(Software::Program(records::HIPBLASLT.program), "port:gfx1030"),
    Suite::llama("llama-ported", "llama.cpp, text", Tests::Generation)
        .porting(Software::Program(GENERATOR), "port:gfx1151 port:gfx1201"),
    Suite::python("cupy-ported", "CuPy", "cupy-rocm-7-0", Tests::Python("cupy_cases.py"))
        .porting(Software::Wheel("cupy-rocm-7-0"), "port:gfx1010"),
];

/// A test's name without the number of its parameters.
fn stem(test: &Test<'_>) -> String {
    [test.suite, test.name]
        .map(|name| name.trim_end_matches(|it: char| it.is_ascii_digit() || "./".contains(it)))
        .concat()
}

const ROCWMMA: Listed = Listed {
    folder: "/usr/libexec/rocm/librocwmma-tests",
    is_program: |name| name.starts_with("gemm_"),
    options: &[],
    tests_in_a_process: 40,
    admits: |test| {
        // Each kernel is run with seven sizes in turn, of which the first three are small.
        let index: u32 = test.name.rsplit_once('/')?.1.parse().ok()?;
        (index % 7 < 3).then(|| stem(test))
    },
};

const ROCFFT: Listed = Listed {
    folder: "/usr/libexec/rocm/librocfft0-tests",
    is_program: |name| name == "rocfft-test",
    // The seed decides which tests exist.
    options: &["--seed", "1"],
    tests_in_a_process: 100,
    admits: |test| {
        let (_, rest) = test.name.strip_prefix("vs_fftw/")?.split_once("_len_")?;
        let sizes = |text: &str| text.split('_').map_while(|word| word.parse::<u64>().ok()).product::<u64>();
        (sizes(rest) * sizes(rest.split_once("_batch_")?.1) <= 1 << 14).then(|| test.suite.to_owned())
    },
};

const ROCRAND: Listed = Listed {
    folder: "/usr/libexec/rocm/librocrand1-tests",
    // The others test the host's code, or draw many millions of numbers.
    is_program: |name| {
        ["test_rocrand_kernel_", "test_rocrand_generate"].iter().any(|it| name.starts_with(it))
            || name.ends_with("_qrng")
    },
    options: &[],
    tests_in_a_process: 4,
    admits: |test| (!test.name.ends_with("_type")).then(|| stem(test)),
};

const ROCSOLVER: Listed = Listed {
    folder: "/usr/libexec/rocm/librocsolver0-tests",
    is_program: |name| name == "rocsolver-test",
    options: &[],
    tests_in_a_process: 400,
    admits: |test| {
        // A size of zero or less only tests the checks of the arguments.
        let sizes = Vec::from_iter(numbers(test.parameters));
        let is_small = sizes.first()? >= &4 && sizes.iter().all(|size| (0..=50).contains(size));
        // Debian leaves out the sparse matrices that the tests of refactorization read.
        (test.suite.starts_with("checkin_") && is_small && !test.suite.contains("CSRRF")).then(|| test.suite.to_owned())
    },
};

const ROCPRIM: Listed = Listed {
    folder: "/usr/libexec/rocm/librocprim-tests",
    is_program: |name| {
        ["block_", "warp_", "device_", "intrinsics", "thread"].iter().any(|it| name.starts_with(&format!("test_{it}")))
    },
    options: &[],
    tests_in_a_process: 4,
    admits: |test| Some(stem(test)).filter(|stem| !stem.contains("Large")),
};

const MIOPEN: Listed = Listed {
    folder: "/usr/libexec/rocm/libmiopen1-tests",
    is_program: |name| name == "miopen_gtest",
    options: &[],
    tests_in_a_process: 60,
    admits: |test| {
        let work = numbers(test.parameters).fold(1_i64, |work, size| work.saturating_mul(size.max(1)));
        let is_any = |words: &[&str]| words.iter().any(|word| test.suite.contains(word));
        let is_small = work <= 2_000_000 && !is_any(&["Large", "Tuning", "Driver", "TunaNet", "DeepBench"]);
        // Debian builds MIOpen without its assembly kernels, Composable Kernel and MLIR.
        let is_built = !is_any(&["Asm", "IGemm", "Wino", "ConvBias", "ConvGrp", "CK", "MLIR"]);
        (test.suite.contains("GPU_") && !test.parameters.is_empty() && is_small && is_built)
            .then(|| test.suite.to_owned())
    },
};
