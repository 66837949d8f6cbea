//! Rewrites the kernels in `cases/`. Each file's header gives the request, and patterns that LLVM's disassembly of the
//! output must or must not contain. A pattern matches whole lines: ` ; ` separates instructions, `?` is a number and
//! `*` is any text.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rand::Rng;
use regex_lite::Regex;
use waveport_emulate::Erratum;
use waveport_object::CodeObject;
use waveport_rewrite::Options;
use waveport_target::Processor;

use crate::support::*;

struct Case {
    source: String,
    input: Vec<u8>,
    output: Vec<u8>,
    listing: String,
}

fn header<'a>(source: &'a str, key: &str) -> Vec<&'a str> {
    source.lines().filter_map(|line| line.strip_prefix(&format!("// {key}: "))).collect()
}

fn path(number: u32) -> PathBuf {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rewrite/cases")).unwrap();
    let mut files = files.map(Result::unwrap);
    files.find(|file| file.file_name().to_string_lossy().starts_with(&format!("{number:02}_"))).unwrap().path()
}

impl Case {
    #[track_caller]
    fn new(number: u32) -> Self {
        let source = fs::read_to_string(path(number)).unwrap();
        let [from, to, flags] = ["SOURCE", "TARGET", "FLAGS"].map(|key| header(&source, key)[0]);
        let options = Options { entry_trampolines: flags == "1", strict: flags == "2", stub_symbols: false };
        let input = assemble(&source);
        let output = rewrite(&input, from, to, options).bytes;
        let headers = inspect_with("llvm-readelf-22", &["--all"], &output);
        assert!(
            !headers.contains(if to == B0 { "revision: A0" } else { "revision: B0" }) && headers.contains("revision")
        );
        let case = Self { listing: listing(&output), source, input, output };
        for (key, is_wanted) in [("MUST", true), ("MUST-NOT", false)] {
            for pattern in header(&case.source, key) {
                assert_eq!(case.count(pattern) != 0, is_wanted, "{key}: {pattern}\n{}", case.listing);
            }
        }
        case
    }

    fn count(&self, pattern: &str) -> usize {
        let pattern = regex_lite::escape(pattern).replace(r"\?", r"\d+").replace(r"\*", ".*").replace(" ; ", "\n");
        Regex::new(&format!("(?m)^{pattern}$")).unwrap().find_iter(&self.listing).count()
    }

    /// The input must stop at `erratum` on A0. Returns what both leave above the input.
    #[track_caller]
    fn run_with(&self, name: &str, buffer: &[u32], erratum: Option<Erratum>) -> Vec<u32> {
        assert_eq!(erratum_of(&self.input, name, buffer), erratum);
        let expected = on_b0(&self.input, name, buffer);
        assert_same(&expected, &on_a0(&self.output, name, buffer));
        expected[RESULTS..].to_vec()
    }

    #[track_caller]
    fn run(&self, erratum: Option<Erratum>) -> Vec<u32> {
        self.run_with("k", &random_buffer(), erratum)
    }

    fn changed_bytes(&self) -> usize {
        assert_eq!(self.input.len(), self.output.len());
        self.input.iter().zip(&self.output).filter(|(a, b)| a != b).count()
    }

    /// The counts must cover every register that the listing names.
    fn assert_counts_cover_registers(&self) {
        let kernels = CodeObject::parse(&self.output).unwrap().kernels().to_vec();
        let highest = |file: char| {
            let names = Regex::new(&format!(r"\b{file}(?:\[\d+:)?(\d+)")).unwrap();
            names.captures_iter(&self.listing).map(|it| it[1].parse::<u32>().unwrap()).max()
        };
        assert!(highest('s') < kernels.iter().map(|it| it.sgpr_count).max());
        assert!(highest('v') < kernels.iter().map(|it| it.vgpr_count).max());
        assert!(kernels.iter().all(|it| it.vgpr_count <= it.descriptor.allocated_vgprs(Processor::GFX1250)));
    }

    /// Input for a tensor load, with this multicast mask.
    fn masked(mask: u32) -> Vec<u32> {
        let mut buffer = random_buffer();
        buffer[0] = mask;
        buffer
    }
}

#[test]
fn near_misses_are_left_alone_and_only_the_revision_changes() {
    let case = Case::new(1);
    assert_eq!(case.changed_bytes(), 1);
    case.run(None);
}

#[test]
fn the_same_stepping_gives_a_copy() {
    assert_eq!(Case::new(2).changed_bytes(), 0);
}

#[test]
fn clauses_go_in_place() {
    let case = Case::new(3);
    assert_eq!(case.changed_bytes(), 5);
    case.run(None);
}

#[test]
fn only_the_cluster_barrier_loses_its_first_signal() {
    let case = Case::new(4);
    assert_eq!(case.changed_bytes(), 2);
    assert_eq!(erratum_of(&case.input, "k", &random_buffer()), Some(Erratum::FirstSignal));
    assert_eq!(erratum_of(&case.output, "k", &random_buffer()), None);
}

#[test]
fn cluster_loads_without_a_base_become_global_loads() {
    let case = Case::new(5);
    assert!(case.changed_bytes() <= 2 * 7 + 1);
    assert_eq!(case.run(Some(Erratum::ClusterMulticast))[0], random_buffer()[0]);
}

#[test]
fn a_cluster_load_with_a_base_runs_without_its_mask() {
    let case = Case::new(6);
    assert_eq!(case.run(Some(Erratum::ClusterMulticast))[..3], [random_buffer()[2], random_buffer()[3], 0x50001]);
    case.assert_counts_cover_registers();
}

#[test]
fn two_address_accesses_are_split_without_more_registers() {
    for case in [7, 8].map(Case::new) {
        case.run(None);
        let [before, after] = [&case.input, &case.output].map(|code| kernel(code, "k"));
        assert_eq!((before.sgpr_count, before.vgpr_count), (after.sgpr_count, after.vgpr_count));
    }
}

#[test]
fn an_offset_beyond_16_bits_is_added_to_the_address() {
    let case = Case::new(9);
    case.run(None);
    case.assert_counts_cover_registers();
}

#[test]
fn a_body_that_fits_a_sled_leaves_the_size_of_the_file() {
    let case = Case::new(10);
    assert_ne!(case.changed_bytes(), 0);
    case.run(None);
}

#[test]
fn addtid_reaches_above_64_kib() {
    let case = Case::new(11);
    let results = case.run(Some(Erratum::NarrowM0));
    assert_eq!(results[128..130], [random_buffer()[0]; 2]);
    assert_eq!(kernel(&case.output, "k").descriptor.allocated_vgprs(Processor::GFX1250), 32);
    case.assert_counts_cover_registers();
}

#[test]
fn a_tensor_mask_is_cleared_where_it_is_defined() {
    let case = Case::new(12);
    assert_eq!(case.changed_bytes(), 3);
    let (expected, buffer) = (case.run_with("k", &Case::masked(0), None), Case::masked(3));
    assert_eq!(erratum_of(&case.input, "k", &buffer), Some(Erratum::TensorMulticast));
    assert_eq!(on_a0(&case.output, "k", &buffer)[RESULTS + 1..], expected[1..]);
}

#[test]
fn a_tensor_mask_that_is_read_later_is_cleared_only_for_the_load() {
    let (case, buffer) = (Case::new(13), Case::masked(3));
    case.run_with("k", &Case::masked(0), None);
    assert_eq!(erratum_of(&case.input, "k", &buffer), Some(Erratum::TensorMulticast));
    assert_eq!(on_a0(&case.output, "k", &buffer)[RESULTS + 4..][..2], [buffer[1], 0x2_0003]);
    case.assert_counts_cover_registers();
}

#[test]
fn strict_mode_clears_the_mask_outside_a_cluster_and_keeps_scc() {
    let (case, buffer) = (Case::new(14), Case::masked(3));
    assert_eq!(
        on_b0(&case.output, "k", &buffer)[RESULTS + 1..],
        on_b0(&case.input, "k", &Case::masked(0))[RESULTS + 1..]
    );
    case.assert_counts_cover_registers();
}

#[test]
fn products_that_a0_lacks_are_split() {
    // As 8-bit floats the bytes are 0 or 2, as scales 0 or 2^-63, and every sum is exact.
    let buffer = buffer(|rng| rng.random::<u32>() & 0x4040_4040);
    Case::new(15).run_with(
        "k",
        &buffer.iter().map(|word| word & 0x4040_0000).collect::<Vec<_>>(),
        Some(Erratum::MissingProduct),
    );
    Case::new(16).run_with(
        "k",
        &buffer.iter().map(|word| word & 0x4040_0000).collect::<Vec<_>>(),
        Some(Erratum::MissingProduct),
    );
    let case = Case::new(17);
    for name in ["k_fp8", "k_fp4"] {
        case.run_with(name, &buffer, Some(Erratum::MissingProduct));
    }
    assert_eq!(case.count("v_wmma_scale_f32_*"), 4);
    case.assert_counts_cover_registers();
}

#[test]
fn the_unused_scale_source_becomes_v0() {
    let case = Case::new(18);
    assert_eq!(case.changed_bytes(), 2);
    assert!(text_section(&case.output).as_chunks().0.contains(&0x0402_0b04_u32.to_le_bytes()));
    case.run(Some(Erratum::ScaleSource));
}

#[test]
fn only_the_missing_slots_after_an_integer_product_are_added() {
    let case = Case::new(19);
    case.run_with("k_short", &random_buffer(), Some(Erratum::CoExecution(5)));
    case.run_with("k_enough", &random_buffer(), None);
    let start = (kernel(&case.input, "k_enough").entry - kernel(&case.input, "k_short").entry) as usize;
    assert_eq!(text_section(&case.input)[start..], text_section(&case.output)[start..]);
}

#[test]
fn ue5m3_is_packed_into_either_half() {
    let case = Case::new(20);
    assert_eq!(case.run(Some(Erratum::Ue5m3))[2], random_buffer()[130] & 0xffff_0000 | 0x78fc);
    case.assert_counts_cover_registers();
}

#[test]
fn ue5m3_is_rounded_stochastically_and_unpacked_without_vcc() {
    let results = Case::new(21).run(Some(Erratum::Ue5m3));
    assert_eq!(results[128..132], [0x3f80_0000, 0x47e0_0000, 0x3700_0000, 0x7fa3_d000]);
    assert_eq!([results[4 * 15], results[4 * 16], (results[3] ^ random_buffer()[3]) & 0xff00_ffff], [15, 0, 0]);
}

#[test]
fn kernels_without_the_prefix_get_stubs() {
    let case = Case::new(22);
    assert_eq!(text_section(&case.input), text_section(&case.output));
    assert_eq!(case.count("s_set_pc_i64 *"), 2);
    for (name, lines, sgprs) in [("k_a", 2, 8), ("k_b", 1, 24)] {
        let after = kernel(&case.output, name);
        assert_eq!((after.entry % 256, after.descriptor.rsrc3 >> 4 & 0xff, after.sgpr_count), (0, lines, sgprs));
        case.run_with(name, &random_buffer(), None);
    }
    let [before, after] = [&case.input, &case.output].map(|code| kernel(code, "k_done"));
    assert_eq!((before.descriptor, before.metadata), (after.descriptor, after.metadata));
}

#[test]
fn a_single_kernel_is_displaced() {
    let case = Case::new(23);
    let (address, size) = symbol(&case.input, "k").unwrap();
    assert_eq!((symbol(&case.output, "k"), symbol(&case.output, "k.stub")), (Some((address, size + 16)), None));
    assert!(case.listing.starts_with("global_prefetch_b8") && kernel(&case.output, "k").entry == address);
    case.run(None);
}

#[test]
fn a_far_pool_is_reached_without_changing_scc_or_any_address() {
    let case = Case::new(24);
    assert_eq!(symbol(&case.input, "big"), symbol(&case.output, "big"));
    case.run(None);
    case.assert_counts_cover_registers();
}

#[test]
fn the_independent_scan_finds_each_family_in_the_inputs_and_none_in_the_outputs() {
    let folder = tempfile::tempdir().unwrap();
    let numbers = [3, 4, 5, 6, 7, 11, 12, 13, 15, 16, 17, 18, 19, 20, 21];
    for number in numbers {
        let input = assemble(&fs::read_to_string(path(number)).unwrap().replace("revision: B0", "revision: A0"));
        fs::write(folder.path().join(format!("out{number}.hsaco")), rewrite(&input, B0, A0, TRAMPOLINES).bytes)
            .unwrap();
        fs::write(folder.path().join(format!("in{number}.hsaco")), input).unwrap();
    }
    let scan = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/stepping_scan.py");
    let report = Command::new("python3").arg(scan).arg(folder.path()).output().unwrap();
    let report = String::from_utf8_lossy(&[report.stdout, report.stderr].concat()).into_owned();
    assert_eq!((report.matches("/in").count(), report.matches("/out").count()), (numbers.len(), 0), "{report}");
}
