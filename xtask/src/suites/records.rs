//! The suites that read their tests from a file of records: rocBLAS's, hipBLASLt's and rocSPARSE's.
//!
//! Such a file has up to 1.5 million, and the suite reads it many times as it starts. So each process gets a small one.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use rand::Rng;
use rand::rngs::SmallRng;

use super::session::{Platform, Processes, Session, spread};

const TESTS_IN_A_PROCESS: usize = 200;

/// A file starts with a mark, a sample record and a second mark. The offsets of the fields hold for one record size.
pub struct Format {
    pub program: &'static str,
    data: &'static str,
    record_bytes: usize,
    second_mark: &'static str,
    /// Names the folder of the data, where the option `--data` does not work.
    folder_variable: Option<&'static str>,
}

pub const ROCBLAS: Format = Format {
    program: "/usr/libexec/rocm/librocblas5-tests/rocblas-test",
    data: "/usr/share/librocblas5-tests/data/rocblas_gtest.data",
    record_bytes: 576,
    second_mark: "ROCblas\0",
    folder_variable: None,
};
pub const HIPBLASLT: Format = Format {
    program: "/usr/libexec/rocm/libhipblaslt1-tests/hipblaslt-test",
    data: "/usr/share/hipblaslt/1.1.0/test/hipblaslt_gtest.data",
    record_bytes: 4072,
    second_mark: "HIPblaslT\0",
    folder_variable: None,
};
pub const ROCSPARSE: Format = Format {
    program: "/usr/libexec/rocm/librocsparse1-tests/rocsparse-test",
    data: "/usr/share/librocsparse1-tests/data/rocsparse_test.data",
    record_bytes: 800,
    second_mark: "ROCsparse\0",
    folder_variable: Some("ROCSPARSE_CLIENTS_TEST_DATA_DIR"),
};

pub struct Record<'a>(&'a [u8]);

/// Gives the kind of a test that computes something and is small enough for the emulator.
pub type Admits = fn(&Record<'_>) -> Option<String>;

impl Record<'_> {
    fn text(&self, offset: usize) -> &str {
        let bytes = self.0[offset..].split(|&byte| byte == 0).next().unwrap_or_default();
        str::from_utf8(bytes).unwrap_or_default()
    }

    fn longs<const N: usize>(&self, offset: usize) -> [i64; N] {
        std::array::from_fn(|at| i64::from_le_bytes(self.0[offset..].as_chunks().0[at]))
    }

    fn ints<const N: usize>(&self, offset: usize) -> [i64; N] {
        std::array::from_fn(|at| i32::from_le_bytes(self.0[offset..].as_chunks().0[at]).into())
    }
}

#[derive(PartialEq)]
pub enum Blas {
    Gemm,
    Level(u8),
}

pub fn rocblas(record: &Record<'_>, part: Blas) -> Option<String> {
    const LEVEL_1: &str = "asum axpy copy dot dotc iamax iamin nrm2 rot rotg rotm rotmg scal swap";
    const LEVEL_2: &str = "gbmv gemv ger gerc geru hbmv hemv her her2 hpmv hpr hpr2 sbmv spmv spr spr2 symv syr syr2 tbmv \
        tbsv tpmv tpsv trmv trsv";
    const LEVEL_3: &str = "trsm trmm symm hemm syrk herk syr2k her2k syrkx herkx geam dgmm trtri gemmt";
    let (function, category) = (record.text(0), record.text(128));
    let names = match part {
        Blas::Gemm => "gemm",
        Blas::Level(1) => LEVEL_1,
        Blas::Level(2) => LEVEL_2,
        Blas::Level(_) => LEVEL_3,
    };
    let is_of_part = names.split(' ').any(|name| function.split('_').next() == Some(name));
    if !is_of_part || !["quick", "pre_checkin"].contains(&category) || function.contains("bad_arg") {
        return None;
    }
    let (sizes @ [m, n, k], leading @ [lda, ldb, ldc], [batches]) =
        (record.longs(344), record.longs(384), record.longs(432));
    let (has_alpha, transposes) = (record.longs(256) != [0, 0], &record.0[553..555]);
    let largest = if matches!(part, Blas::Gemm | Blas::Level(1)) { 1100 } else { 200 };
    let is_small = sizes.iter().all(|size| (3..=largest).contains(size))
        && leading.iter().all(|&size| size <= 1100)
        && (1..=5).contains(&batches)
        && record.longs::<6>(288).iter().all(|stride| stride.abs() <= 2_000_000)
        && record.longs::<2>(416).iter().all(|step| step.abs() <= 20);
    let [rows_of_a, rows_of_b] = [if transposes[0] == b'N' { m } else { k }, if transposes[1] == b'N' { k } else { n }];
    let is_valid_product = || m * n * k * batches <= 3_000_000 && ldc >= m && lda >= rows_of_a && ldb >= rows_of_b;
    (is_small && has_alpha && (part != Blas::Gemm || is_valid_product()))
        .then(|| format!("{function}{:?}", record.ints::<5>(480)))
}

pub fn hipblaslt(record: &Record<'_>) -> Option<String> {
    const SIZES: usize = 1552;
    const BATCHES: usize = SIZES + 8 * 256;
    let (sizes, [batches]) = ([0, 1, 2].map(|axis| record.longs::<1>(SIZES + 256 * axis)[0]), record.ints(BATCHES));
    let is_small =
        sizes.iter().all(|size| (8..4096).contains(size)) && sizes.iter().product::<i64>() * batches <= 2_300_000;
    // These run every kernel that the library has for the problem.
    let name = record.text(64);
    let tries_many =
        ["all", "algo", "group", "heuristic", "tuning"].iter().any(|word| name.replace("small", "").contains(word));
    let computes = record.text(0) == "matmul" && record.ints(256) != [0];
    (computes && is_small && !tries_many).then(|| format!("{name}{:?}", record.ints::<5>(BATCHES + 24)))
}

pub fn rocsparse(record: &Record<'_>) -> Option<String> {
    let (file, function, category) = (record.text(501), record.text(565), record.text(693));
    let [m, n, k, nonzeros, block] = record.ints(0);
    let is_small = m >= 8 && n != 0 && k != 0 && [m, n, k, nonzeros].iter().all(|&size| size <= 1000) && block <= 33;
    // Debian does not ship the matrices that some tests read.
    let computes = ["", "*"].contains(&file) && !function.contains("bad_arg") && !function.contains("extra");
    (is_small && computes && ["quick", "pre_checkin"].contains(&category)).then(|| function.to_owned())
}

pub fn processes<'a>(
    session: &'a Session,
    platform: Platform<'a>,
    format: &'static Format,
    admits: Admits,
    mut random: SmallRng,
) -> Result<Processes<'a>> {
    let path = session.workplace.path(platform.rocm, format.data);
    let file = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let (mut reader, mut record) = (BufReader::with_capacity(1 << 20, &file), vec![0; format.record_bytes]);
    let mut header = vec![0; format.record_bytes + 2 * format.second_mark.len()];
    reader.read_exact(&mut header)?;
    ensure!(header.ends_with(format.second_mark.as_bytes()), "the records of {} have a new layout", path.display());
    let mut admitted = Vec::new();
    for offset in (header.len() as u64..file.metadata()?.len()).step_by(format.record_bytes) {
        reader.read_exact(&mut record)?;
        admitted.extend(admits(&Record(&record)).map(|kind| (kind, offset)));
    }
    let mut offsets = spread(admitted, &mut random).into_iter().peekable();
    let folder = tempfile::tempdir_in(session.workplace.home())?;
    let sample = folder.path().join(path.file_name().context("the data has a name")?);
    Ok(Box::new(move || {
        if offsets.peek().is_none() {
            return Ok(None);
        }
        let mut bytes = header.clone();
        for offset in offsets.by_ref().take(TESTS_IN_A_PROCESS) {
            file.read_exact_at(&mut record, offset)?;
            bytes.extend(&record);
        }
        fs::write(&sample, bytes)?;
        let mut command = platform.launcher(session);
        match format.folder_variable {
            Some(variable) => {
                command.args(["env", &format!("{variable}={}/", folder.path().display()), format.program])
            }
            None => command.arg(platform.program(format.program)).arg("--data").arg(&sample),
        };
        command.args(super::listing::shuffle(random.random()));
        Ok(Some(command))
    }))
}
