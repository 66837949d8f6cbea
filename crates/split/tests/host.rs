//! Splits host binaries, and runs them against a mock of HIP.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;
use waveport_container::kpack::Marker;
use waveport_container::{compressed_bundle, plain_bundle};
use waveport_split::host::{FatBinary, SplitBinary};
use waveport_split::{Problem, artifact, unsplit};

const HOST_OUTPUT: &str = "name#1\nname#0\nunwound\n";

fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../container/tests/fixtures").join(name)).unwrap()
}

fn marker() -> Marker {
    Marker { search_paths: vec!["../.kpack/demo_@GFXARCH@.kpack".into()], kernel_name: "name".into() }
}

fn split(bytes: &[u8]) -> Result<Vec<u8>, Problem> {
    let mut out = Vec::new();
    FatBinary::parse(bytes)?.ok_or(Problem::Invalid("not fat".into()))?.host_only(&marker())?.write_to(&mut out)?;
    Ok(out)
}

struct Machine {
    folder: TempDir,
    triple: &'static str,
    runner: &'static str,
}

impl Machine {
    fn x86() -> Self {
        Self::new("x86_64-linux-gnu", "")
    }

    fn aarch64() -> Self {
        Self::new("aarch64-linux-gnu", "qemu-aarch64 -L /usr/aarch64-linux-gnu")
    }

    fn new(triple: &'static str, runner: &'static str) -> Self {
        let machine = Self { folder: tempfile::tempdir().unwrap(), triple, runner };
        machine.write("plain.bundle", &fixture("bundles/plain.bundle"));
        machine.compile("hip.c", "-shared -fPIC -o libamdhip64.so");
        machine.compile("open.c", "-o open");
        machine
    }

    fn shell(&self, line: &str) -> String {
        let mut command = Command::new("sh");
        let output =
            command.args(["-ec", line]).current_dir(&self.folder).env("LD_LIBRARY_PATH", ".").output().unwrap();
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && messages.is_empty(), "{line}: {}\n{messages}", output.status);
        String::from_utf8(output.stdout).unwrap()
    }

    fn compile(&self, source: &str, flags: &str) {
        let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sources");
        self.shell(&format!("clang-22 --target={} '{sources}/{source}' {flags}", self.triple));
    }

    fn link_host(&self, flags: &str) -> Vec<u8> {
        self.compile("host.c", &format!("-o fat -L. -lamdhip64 {flags}"));
        self.read("fat")
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    /// Through a child process: a file that any thread has open for writing during a fork cannot be run.
    fn write(&self, name: &str, bytes: &[u8]) {
        let draft = self.folder.path().join("draft");
        fs::write(&draft, bytes).unwrap();
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        self.shell(&format!("cp draft {name}"));
    }

    /// What a binary prints after `change` has been run on it.
    fn run(&self, binary: &[u8], is_library: bool, change: &str) -> String {
        self.write("it", binary);
        self.shell(&format!("{change} it; {} {} ./it", self.runner, if is_library { "./open" } else { "" }))
    }

    fn assert_works_after_any_tool(&self, title: &str, binary: &[u8], is_library: bool, expected: &str) {
        let strip = format!("{}-strip", self.triple);
        let patchelf = "patchelf --set-rpath /a/path/that/is/longer/than/any/that/the/file/has";
        let tools = ["true", &strip, "llvm-strip-22", patchelf, &format!("{strip} it; {patchelf}")];
        for tool in tools.into_iter().chain(["llvm-readelf-22 --all >/dev/null"]) {
            assert_eq!(self.run(binary, is_library, tool), expected, "{title}, after {tool}");
        }
    }

    /// Splits a binary, installs the parts, runs `change` on the host's, and joins them again.
    fn round_trip(&self, fat: &[u8], change: &str) -> Result<Vec<u8>, waveport_split::Error> {
        let path = |name| self.folder.path().join(name);
        self.write("fat", fat);
        self.shell("rm -rf in out tree; mkdir -p in/p tree; cp fat in/p; echo p > in/artifact_manifest.txt");
        let options = artifact::Options { output: path("out"), ..Default::default() };
        artifact::split(&artifact::Artifact::new(path("in"), "a".into()), &options).unwrap();
        self.shell(&format!("cp -r out/*/p/. tree; {change} tree/fat"));
        Ok(unsplit(&path("tree/fat"))?.0)
    }

    fn assert_every_link_works(&self, flags: &str) {
        for linker in ["-fuse-ld=bfd", "--ld-path=ld.lld-22"] {
            for kind in ["-shared -fPIC", "-pie -fPIE", "-no-pie -fno-PIE"] {
                let flags = format!("{linker} {kind} {flags}");
                let fat = self.link_host(&flags);
                let host = split(&fat).unwrap();
                assert!(host.len() + 130_000 < fat.len(), "{flags}: {} from {}", host.len(), fat.len());
                assert_eq!(host[32..40], 64u64.to_le_bytes(), "{flags}: the program headers have moved");
                self.assert_works_after_any_tool(&flags, &host, kind.contains("shared"), HOST_OUTPUT);
            }
        }
    }
}

#[test]
fn clangs_hip_binaries_shrink_and_hand_over_each_wrappers_own_bundle() {
    let machine = Machine::x86();
    for (name, bundles) in [
        ("libone.so", 1),
        ("libmulti.so", 3),
        ("libmulti_lld.so", 3),
        ("libccob3.so", 2),
        ("librdc.so", 1),
        ("librelr.so", 2),
        ("libtag.so", 1),
        ("exe_pie", 2),
        ("exe_nopie", 2),
    ] {
        let fat = fixture(&format!("fat/{name}"));
        let host = split(&fat).unwrap();
        assert!(host.len() < fat.len(), "{name}");
        let is_library = name.ends_with(".so");
        let output = machine.run(&host, is_library, "true");
        let registered: Vec<_> = output.lines().filter(|line| line.starts_with("name#")).collect();
        assert_eq!(registered, (0..bundles).map(|index| format!("name#{index}")).collect::<Vec<_>>(), "{name}");
        machine.assert_works_after_any_tool(name, &host, is_library, &output);
    }
}

#[test]
fn wrappers_out_of_order_keep_their_bundles_under_either_linker() {
    Machine::x86().assert_every_link_works("");
}

#[test]
fn packed_relocations_and_large_pages_work() {
    Machine::x86().assert_every_link_works("-Wl,-z,pack-relative-relocs,-z,max-page-size=65536");
}

#[test]
fn a_binary_without_notes_or_a_separate_code_segment_works() {
    Machine::x86().assert_every_link_works("-Wl,--build-id=none,--hash-style=sysv,-z,noseparate-code -fno-plt");
}

#[test]
fn aarch64_binaries_work() {
    Machine::aarch64().assert_every_link_works("");
}

#[test]
fn a_binary_that_patchelf_has_changed_shrinks_and_survives_strip() {
    let machine = Machine::x86();
    for linker in ["-fuse-ld=bfd", "--ld-path=ld.lld-22"] {
        for kind in ["-shared -fPIC", "-pie -fPIE", "-no-pie -fno-PIE"] {
            machine.link_host(&format!("{linker} {kind}"));
            machine.shell("patchelf --set-rpath /a/long/path/for/which/there/is/no/room fat");
            let fat = machine.read("fat");
            let host = split(&fat).unwrap();
            assert!(host.len() + 130_000 < fat.len(), "{linker} {kind}");
            for tool in ["true", "strip", "llvm-strip-22"] {
                assert_eq!(machine.run(&host, kind.contains("shared"), tool), HOST_OUTPUT, "{linker} {kind}, {tool}");
            }
        }
    }
}

#[test]
fn a_binary_with_no_whole_page_to_cut_still_loses_its_code() {
    let machine = Machine::x86();
    let host = split(&machine.link_host("-shared -fPIC --ld-path=ld.lld-22 -Wl,-z,max-page-size=2097152")).unwrap();
    assert!(!host.windows(6).any(|window| window == b"kern_0"));
    machine.assert_works_after_any_tool("2 MiB pages", &host, true, HOST_OUTPUT);
}

#[test]
fn another_pointer_into_the_gpu_code_is_refused() {
    let machine = Machine::x86();
    for flags in ["", "-Wl,-z,pack-relative-relocs"] {
        let refusal = split(&machine.link_host(&format!("-shared -fPIC -DSTRAY_POINTER {flags}"))).unwrap_err();
        assert!(matches!(&refusal, Problem::Refused(cause) if cause.contains("past the wrappers")), "{refusal}");
    }
}

#[test]
fn split_binaries_debug_files_and_object_files_are_not_fat() {
    let machine = Machine::x86();
    let host = split(&machine.link_host("-g")).unwrap();
    machine.compile("host.c", "-c -o object; objcopy --only-keep-debug fat debug");
    for bytes in [host, fixture("archives/libccob3_host.so"), machine.read("debug"), machine.read("object")] {
        assert!(FatBinary::parse(&bytes).unwrap().is_none());
    }
}

#[test]
fn a_dll_loses_its_signature_and_keeps_its_other_sections_its_overlay_and_a_true_checksum() {
    let machine = Machine::x86();
    let mut fat = [&fixture("fat/multi.dll")[..], b"overlay!"].concat();
    let checksum = usize::from(fat[0x3c]) + 88;
    fat[checksum] = 1;
    let signature = [fat.len() as u32, 8].map(u32::to_le_bytes).concat();
    fat[checksum + 80..][..8].copy_from_slice(&signature);
    fat.extend(b"a signer");
    let host = split(&fat).unwrap();
    assert_eq!(host[checksum + 80..][..8], [0; 8]);
    assert!(host.len() + 24_000 < fat.len() && host.ends_with(b"overlay!"));
    let binary = SplitBinary::parse(&host).unwrap();
    assert_eq!((binary.wrapper_bundles().collect(), &binary.marker), (vec![0, 1], &marker()));

    machine.write("fat.dll", &fat);
    machine.write("host.dll", &host);
    let dump = |file: &str, what: &str| machine.shell(&format!("llvm-readobj-22 {what} {file} | tail -n +3"));
    let unchanged = "--coff-basereloc --coff-imports --coff-exports --unwind -x .text -x .rdata";
    assert_eq!(dump("host.dll", unchanged), dump("fat.dll", unchanged));
    assert!(dump("host.dll", "-p .kpackrf").contains("demo_@GFXARCH@.kpack"));
    let wrappers = dump("host.dll", "-x .hipFatB");
    assert!(wrappers.contains("4849504b 01000000 00700080 01000000"), "{wrappers}");

    let words = host.chunks(2).enumerate().filter(|(index, _)| !(checksum..checksum + 4).contains(&(index * 2)));
    let sum = words.fold(0, |sum, (_, word)| {
        let sum = sum + u32::from(u16::from_le_bytes([word[0], word[1]]));
        (sum & 0xffff) + (sum >> 16)
    });
    assert_eq!(host[checksum..checksum + 4], (sum + host.len() as u32).to_le_bytes());
}

#[test]
fn no_damage_to_a_binary_panics() {
    let mut random = SmallRng::seed_from_u64(1);
    for name in ["libccob3.so", "librelr.so", "librdc.so", "exe_nopie", "multi.dll"] {
        let good = fixture(&format!("fat/{name}"));
        assert!(split(&good[..good.len() / 2]).is_err());
        for _ in 0..4000 {
            let mut damaged = good.clone();
            // The headers and tables are at the two ends.
            let position = (good.len() - 3000 + random.random_range(0..5500)) % (good.len() - 8);
            let width = [1, 1, 4, 8][random.random_range(0..4)];
            damaged[position..position + width].fill(if random.random() { 0xff } else { random.random() });
            let _ = split(&damaged).and_then(|host| SplitBinary::parse(&host).map(drop));
        }
    }
}

/// For each wrapper, its code objects by arch.
fn code_by_wrapper(binary: &[u8]) -> Vec<Vec<(String, Vec<u8>)>> {
    let fat = FatBinary::parse(binary).unwrap().unwrap();
    let code = |bundle: usize| {
        let entries = fat.bundles()[bundle].open(|_| true).unwrap().into_iter();
        let mut objects: Vec<_> = entries.map(|entry| (entry.label.arch, entry.bytes.into_owned())).collect();
        objects.sort();
        objects
    };
    fat.wrapper_bundles().unwrap().into_iter().map(code).collect()
}

#[test]
fn unsplit_gives_each_wrapper_its_code_again() {
    let machine = Machine::x86();
    let names = "libuneven.so libmulti_lld.so libccob3.so librdc.so librelr.so libtag.so exe_nopie multi.dll";
    for name in names.split(' ') {
        let fat = fixture(&format!("fat/{name}"));
        let is_elf = !name.ends_with(".dll");
        let joined = machine.round_trip(&fat, if is_elf { "strip" } else { "true" }).unwrap();
        assert!(code_by_wrapper(&joined) == code_by_wrapper(&fat), "{name}");
        if is_elf {
            let expected = machine.run(&fat, name.ends_with(".so"), "true");
            machine.assert_works_after_any_tool(name, &joined, name.ends_with(".so"), &expected);
        }
    }
}

#[test]
fn unsplit_works_with_large_pages() {
    for (machine, flags) in [(Machine::aarch64(), ""), (Machine::x86(), "-Wl,-z,max-page-size=2097152")] {
        let fat = machine.link_host(&format!("--ld-path=ld.lld-22 {flags}"));
        let joined = machine.round_trip(&fat, "true").unwrap();
        assert!(code_by_wrapper(&joined) == code_by_wrapper(&fat));
        assert_eq!(machine.run(&joined, false, "true"), machine.run(&fat, false, "true"));
    }
}

#[test]
fn llvm_reads_the_bundles_that_unsplit_writes() {
    let (machine, id) = (Machine::x86(), "hipv4-amdgcn-amd-amdhsa--gfx942");
    let plain = plain_bundle(&[("host-x86_64-unknown-linux-gnu-", b""), (id, b"code")], 64);
    for bundle in [compressed_bundle(&plain, 3).unwrap(), plain] {
        machine.write("bundle", &bundle);
        let unbundle = format!("clang-offload-bundler-22 -unbundle -type=o -input=bundle -output=- -targets={id}");
        assert_eq!(machine.shell(&unbundle), "code");
    }
}

#[test]
fn unsplit_says_why_it_cannot_work() {
    let machine = Machine::x86();
    let error = |change| machine.round_trip(&fixture("fat/libone.so"), change).unwrap_err().to_string();
    assert!(error("rm -r tree/.kpack; true").ends_with("no archive at .kpack/a_@GFXARCH@.kpack has its code"));
    assert!(error("cp fat").ends_with("it is not a split binary"));
    machine.write("theirs", &fixture("archives/libccob3_host.so"));
    assert!(error("cp theirs").contains("only `waveport split` leaves room"));
}
