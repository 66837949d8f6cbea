//! Tests how `waveport aot` reads and writes tuning databases.

use waveport_aot_pack::{Arguments, Call, Element, Kernel};

use super::Project;

/// In AOTriton's layout, with a value that the manifest lacks, a switch that is never on, and a hole at (1024, 64).
const DATABASE: &str = "
CREATE TABLE 'FLASH$fill' (id INTEGER PRIMARY KEY, gpu TEXT, 'inputs$out_dtype' TEXT, 'inputs$PADDED' INTEGER,
  'inputs$max_rows' INTEGER, 'inputs$max_columns' INTEGER, 'tuned_kernel$BLOCK' INTEGER, 'tuned_kernel$PRE_LOAD_V' INTEGER,
  'compiler_options$num_warps' INTEGER);
INSERT INTO 'FLASH$fill' VALUES
  (1, 'gfx1100_mod0', 'torch.float16', 0, 16, 16, 32, 0, 1), (2, 'gfx1100_mod0', 'torch.float16', 0, 16, 64, 32, 0, 1),
  (3, 'gfx1100_mod0', 'torch.float16', 0, 64, 16, 32, 0, 1), (4, 'gfx1100_mod0', 'torch.float16', 0, 64, 64, 512, 1, 2),
  (5, 'gfx1100_mod0', 'torch.float16', 0, 1024, 16, 512, 1, 2), (6, 'gfx942_mod0', 'torch.float16', 0, 16, 16, 128, 0, 8);";

fn picked<'a>(kernel: &'a Kernel, values: &[i64]) -> &'a str {
    let launch = kernel.pick(Call { values, grid: Some([1; 3]), configuration: None }, &mut Arguments::default());
    &kernel.images[launch.unwrap().image].key
}

impl Project {
    fn sql(&self, script: &str) -> String {
        self.write("script.sql", script);
        let run = "[print(*row) for it in open('script.sql').read().split(';') for row in database.execute(it)]";
        let open = "import sqlite3; database = sqlite3.connect('tuned.sqlite3', isolation_level=None)";
        self.shell(&format!("python3 -c \"{open}; {run}\"")).ends_with(0).stdout
    }
}

#[test]
fn aotritons_rows_become_bins_and_only_their_configurations_are_compiled() {
    let project = Project::new();
    project.sql(DATABASE);
    project
        .shell("mkdir -p database/amd; python3 -m tarfile -c database/amd/fill.sqlite3.tar.xz tuned.sqlite3")
        .ends_with(0);
    let build = project.shell("waveport aot build fill.toml --targets gfx1101 --tuning database -j 1 -o out");
    build.ends_with(0).says("6 images compiled").says("`tuned_kernel$PRE_LOAD_V`");
    let pack = project.pack("out/fill_gfx1101.kpack");
    let pick = |rows, columns, element: Element, padded| {
        picked(&pack.index.kernels[0], &[16, rows, columns, element as i64, padded])
    };
    let (small, large) = ("BLOCK=32;num_warps=1", "BLOCK=512;num_warps=2");
    for (rows, columns, expected) in
        [(1, 1, small), (16, 999, small), (17, 16, small), (17, 17, large), (9999, 9999, large)]
    {
        assert_eq!(pick(rows, columns, Element::Fp16, 0), format!("fill;T=fp16;PADDED=False;{expected}"));
        assert_eq!(pick(rows, columns, Element::Fp16, 1), format!("fill;T=fp16;PADDED=True;{expected}"));
    }
    assert_eq!(pick(64, 64, Element::Fp32, 0), "fill;T=fp32;PADDED=False;BLOCK=64");
}

#[test]
fn tuning_on_a_virtual_gpu_estimates_the_cheapest_right_candidate_and_keeps_measured_rows() {
    let project = Project::new();
    let tune = || {
        project.shell("waveport run --virtual gfx942 -- waveport aot tune fill.toml -j 1 -o tuned.sqlite3 --only T=fp32,PADDED=false")
    };
    // The cheapest candidate is one that covers only part of the longer case.
    tune().ends_with(0).says("gives wrong results with PADDED=False T=fp32 num_warps=1 BLOCK=64");
    let rows = "SELECT gpu, \"inputs$out_dtype\", \"inputs$Max_columns\", \"tuned_kernel$BLOCK\", estimate FROM 'FILL$fill' ORDER BY 3";
    assert_eq!(project.sql(rows), "gfx942_mod0 torch.float32 50 64 1\ngfx942_mod0 torch.float32 1000 1024 1\n");

    // Without the counter, the tuner takes the GPU for a real one. The short case is measured, so it stays.
    let cases = project.read("fill_cases.py");
    project.replace("fill_cases.py", "(50, 1000)", "(50,)");
    project.replace(
        "fill_cases.py",
        "import numpy",
        "import __main__; __main__.instruction_counter = lambda: None; import numpy",
    );
    assert!(tune().ends_with(0).stdout.ends_with(" us\n"));
    project.write("fill_cases.py", cases);
    project.sql("UPDATE 'FILL$fill' SET \"tuned_kernel$BLOCK\" = 4096 WHERE cost > 0 AND NOT estimate");
    tune().ends_with(0);
    assert_eq!(project.sql(rows), "gfx942_mod0 torch.float32 50 4096 0\ngfx942_mod0 torch.float32 1000 1024 1\n");
    project.build("fill.toml --targets gfx942 --tuning tuned.sqlite3 --only T=fp32,PADDED=false");
    let pack = project.pack("out/fill_gfx942.kpack");
    for (columns, block) in [(50, "BLOCK=4096"), (51, "BLOCK=1024")] {
        assert!(picked(&pack.index.kernels[0], &[16, 3, columns, Element::Fp32 as i64, 0]).contains(block));
    }

    let database = project.read("tuned.sqlite3");
    project.replace("fill_cases.py", "+ 1", "+ 2");
    tune().ends_with(1).says("no candidate of `fill` gives the reference's results");
    assert!(project.read("tuned.sqlite3") == database);
}

#[test]
fn a_gpus_own_rows_lie_over_gfx1100s_and_causal_rows_have_cells_of_their_own() {
    let project = Project::new();
    project.sql(
        "CREATE TABLE 'FLASH$attn_fwd' (gpu TEXT, 'inputs$CAUSAL_TYPE' INTEGER, 'inputs$BIAS_TYPE' INTEGER,
           'inputs$Max_seqlen_q' INTEGER, 'inputs$USE_ALIBI' INTEGER, 'tuned_kernel$BLOCK_M' INTEGER);
         INSERT INTO 'FLASH$attn_fwd' VALUES ('gfx1100_mod0', 0, 1, 16, 0, 16), ('gfx1100_mod0', 0, 0, 16, 0, 32),
           ('gfx1100_mod0', 3, 0, 16, 0, 32), ('gfx1100_mod0', 0, 1, 64, 0, 16), ('gfx1100_mod0', 3, 0, 64, 0, 16),
           ('gfx1101_mod0', 0, 1, 64, 0, 32), ('gfx1101_mod0', 0, 1, 64, 1, 16)",
    );
    let build = "aot build --flash --targets gfx1101 --tuning tuned.sqlite3 --only T=fp16,BLOCK_DMODEL=64 -j 1 -o out";
    project
        .shell(&format!("waveport {build}"))
        .ends_with(0)
        .says("`inputs$USE_ALIBI` of `attn_fwd` is no choice or key");
    let pack = project.pack("out/flash_gfx1101.kpack");
    let kernel = &pack.index.kernels[0];
    for (queries, causal, expected) in [(16, 0, 16), (16, 3, 32), (64, 0, 32), (64, 3, 16)] {
        let value = |name: &str| {
            [("Max_seqlen_q", queries), ("CAUSAL_TYPE", causal)].iter().find(|it| it.0 == name).map_or(16, |it| it.1)
        };
        let values =
            kernel.interface.arguments.iter().map(|it| value(&it.name)).chain([Element::Fp16 as i64, 64, 1, 1, 1]);
        assert!(picked(kernel, &Vec::from_iter(values)).contains(&format!("BLOCK_M={expected}")), "{queries} {causal}");
    }
}

#[test]
fn gfx1250_takes_gfx942s_rows_with_twice_the_warps_and_a_wrong_borrow_is_named() {
    let project = Project::new();
    project.sql(
        "CREATE TABLE 'L$axpy' (gpu TEXT, 'inputs$n' INTEGER, 'compiler_options$num_warps' INTEGER);
         INSERT INTO 'L$axpy' VALUES ('gfx942_mod0', 16, 1)",
    );
    project.build("axpy.toml --targets gfx942,gfx1250 --tuning tuned.sqlite3 -j 1");
    for gpu in ["gfx942", "gfx1250"] {
        let pack = project.pack(&format!("out/axpy_{gpu}.kpack"));
        assert_eq!(
            Vec::from_iter(pack.index.kernels[0].images.iter().map(|it| it.threads)).first(),
            Some(&64),
            "{gpu}"
        );
    }
    project.replace("axpy.toml", "[[kernel]]", "[[kernel]]\nborrow = { ABSENT = 0 }");
    project.shell("waveport aot build axpy.toml -o out").ends_with(1).says("axpy.toml").says("`ABSENT`");
}
