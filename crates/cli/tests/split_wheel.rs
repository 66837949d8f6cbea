mod inspect_support;

use std::process::Command;

use inspect_support::{Folder, fixture};

const SPLIT: &str =
    "split-wheel --input in.whl --output-dir out --device-package-prefix demo-device --overlay-root demo/";
const HOST: &str = "out/Demo_Kit-1.0+rocm-py3-none-any";
const METADATA: &str = "Demo_Kit-1.0+rocm.dist-info/METADATA";

/// Compares each wheel's members with its `RECORD`, using only Python's own library.
const VERIFY: &str = r#"
import base64, csv, glob, hashlib, io, zipfile
for path in glob.glob("out/*.whl"):
    wheel = zipfile.ZipFile(path)
    [record] = [name for name in wheel.namelist() if name.endswith("/RECORD")]
    def row(name):
        data = wheel.read(name)
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        return [name, "", ""] if name == record else [name, "sha256=" + digest, str(len(data))]
    assert list(csv.reader(io.StringIO(wheel.read(record).decode()))) == list(map(row, wheel.namelist())), path
"#;

fn python(folder: &Folder, args: &[&str]) {
    let output = Command::new("python3").args(args).current_dir(folder.path(".")).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn write_metadata(folder: &Folder, root: &str, name: &str, version: &str) {
    let dist_info = format!("{root}/{}-{version}.dist-info", name.replace('-', "_"));
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n\nName: in the description\n");
    folder.write(&format!("{dist_info}/METADATA"), metadata.as_bytes());
    folder.write(&format!("{dist_info}/WHEEL"), b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n");
    folder.write(&format!("{dist_info}/RECORD"), b"");
}

fn zip(folder: &Folder, root: &str, name: &str) {
    python(
        folder,
        &["-c", &format!("import os, shutil; os.rename(shutil.make_archive('w', 'zip', '{root}'), '{name}')")],
    );
}

fn fat_wheel() -> Folder {
    let folder = Folder::with("outside", b"");
    write_metadata(&folder, "in", "Demo-Kit", "1.0+rocm");
    folder.write("in/demo/lib/libmulti.so", &fixture("fat/libmulti.so"));
    folder.write("in/demo/a, \"b\".txt", b"text");
    folder.write("in/demo/lib/rocblas/library/a_gfx942.dat", b"database");
    folder.write("in/demo/lib/aotriton.images/amd-gfx11xx/a.aks2", b"family");
    folder.write("in/other/libone.so", &fixture("fat/libone.so"));
    zip(&folder, "in", "in.whl");
    folder
}

#[test]
fn pip_installs_the_host_wheel_with_one_devices_code_and_files() {
    let folder = fat_wheel();
    folder.succeed(&format!("{SPLIT} --wheel-type torch-fat -j 2"));
    python(&folder, &["-c", VERIFY]);
    write_metadata(&folder, "bootstrap", "rocm-bootstrap", "1");
    zip(&folder, "bootstrap", "out/rocm_bootstrap-1-py3-none-any.whl");
    let install = "-m pip install --no-index --find-links out --target site demo-kit[device-gfx1100]";
    python(&folder, &install.split(' ').collect::<Vec<_>>());

    assert_eq!(folder.list("site/demo/.kpack"), ["demo_kit_gfx1100.kpack"]);
    assert_eq!(folder.list("site/demo/lib"), ["aotriton.images", "libmulti.so"]);
    assert!(folder.read("site/other/libone.so") == fixture("fat/libone.so"));
    let code = |input: &str| {
        let names = folder.succeed(&format!("extract {input} --arch gfx1100 -o code"));
        names.lines().map(|name| folder.read(name)).collect::<Vec<_>>()
    };
    assert!(code("site/demo/lib/libmulti.so") == code("in/demo/lib/libmulti.so"));
    assert!(code("out/demo_device_gfx1100-1.0+rocm-py3-none-any.whl") == code("in/demo/lib/libmulti.so"));
}

#[test]
fn the_wheels_require_each_other_by_processor_and_family() {
    let folder = fat_wheel();
    let flags = "--databases aotriton --output-format directory --generate-variant-wheel --variant-label amd";
    folder.succeed(&format!("{SPLIT} {flags} --compression none --device-requires-dist sdk-@GFXARCH@==7 numpy"));
    let text = |name: &str| String::from_utf8(folder.read(name)).unwrap();
    let host = text(&format!("{HOST}/{METADATA}"));
    assert!(host.contains(
        "Version: 1.0+rocm\nRequires-Dist: rocm-bootstrap\nProvides-Extra: device-gfx1100\n\
         Requires-Dist: demo-device-gfx11 == 1.0+rocm; extra == \"device-gfx1100\"\n\
         Requires-Dist: demo-device-gfx1100 == 1.0+rocm; extra == \"device-gfx1100\"\n\
         Provides-Extra: device-gfx90a\n"
    ));
    assert!(host.ends_with("gfx942 == 1.0+rocm; extra == \"device-all\"\n\nName: in the description\n"));
    let marker = "gfx11 == 1.0+rocm; \"amd :: gfx_arch :: gfx1100\" in variant_properties\n";
    assert!(text(&format!("{HOST}-amd/{METADATA}")).contains(marker) && !host.contains(marker));
    assert!(text(&format!("{HOST}-amd/{METADATA}").replace("METADATA", "variant.json")).contains("gfx90a"));

    let device = |key| {
        text(&format!("out/demo_device_{key}-1.0+rocm-py3-none-any/demo_device_{key}-1.0+rocm.dist-info/METADATA"))
    };
    assert!(device("gfx90a").ends_with("Demo-Kit == 1.0+rocm\nRequires-Dist: sdk-gfx90a==7\nRequires-Dist: numpy\n"));
    assert!(device("gfx1100").contains("Requires-Dist: demo-device-gfx11 == 1.0+rocm\n"));
    assert!(device("gfx11").ends_with("Demo-Kit == 1.0+rocm\nRequires-Dist: numpy\n"));
    assert_eq!(folder.list("out/demo_device_gfx90a-1.0+rocm-py3-none-any/demo/.kpack").len(), 2);
}

#[test]
fn a_wheel_and_its_unpacked_form_give_the_same_bytes() {
    let folder = fat_wheel();
    folder.succeed(SPLIT);
    let first = folder.read(&format!("{HOST}.whl"));
    folder.succeed(&SPLIT.replace("in.whl", "in"));
    assert!(folder.read(&format!("{HOST}.whl")) == first);
    assert_eq!(folder.list("out").len(), 4);
}

#[test]
fn a_second_split_removes_the_device_wheels_of_this_release_that_it_does_not_write() {
    let folder = fat_wheel();
    folder.succeed(SPLIT);
    let first = folder.list("out");
    folder.succeed(&format!("{SPLIT} --databases aotriton"));
    assert_eq!(folder.list("out").len(), first.len() + 1);
    let other_release = "demo_device_gfx11-0.9-py3-none-any.whl";
    folder.write(&format!("out/{other_release}"), b"");
    folder.succeed(SPLIT);
    assert_eq!(Vec::from_iter(folder.list("out").into_iter().filter(|name| !first.contains(name))), [other_release]);
}

#[test]
fn a_bad_wheel_is_named_with_the_cause_and_leaves_nothing() {
    let folder = fat_wheel();
    std::fs::create_dir(folder.path("out")).unwrap();
    let expect = |command: &str, expected: &str| {
        let message = folder.fail(1, command);
        assert!(message.contains(expected) && folder.list("out").is_empty(), "{message}");
    };
    expect(&SPLIT.replace("demo/", "absent"), "in.whl: it has no folder `absent`");
    expect(&SPLIT.replace("demo/", "../up"), "`../up` is not a folder inside the wheel");
    expect(&SPLIT.replace("demo/", "demo/lib/rocblas"), "holds no library or program with GPU code");
    expect(&SPLIT.replace("demo-device", "../up"), "cannot be part of a package's name");
    expect(&SPLIT.replace("in.whl", "outside"), "outside: not a readable wheel");

    folder.write("Demo_Kit-1.0+rocm-py3-none-any.whl", &folder.read("in.whl"));
    expect(
        &SPLIT.replace("in.whl --output-dir out", &format!("{}.whl --output-dir .", &HOST[4..])),
        "replace the input",
    );
    folder.write("in/demo/lib/libmulti.so", &fixture("fat/libmulti.so")[..9000]);
    zip(&folder, "in", "in.whl");
    expect(SPLIT, "in.whl/demo/lib/libmulti.so: the binary is damaged");
    python(&folder, &["-c", "import zipfile\nwith zipfile.ZipFile('in.whl', 'a') as it: it.writestr('../../up', '')"]);
    expect(SPLIT, "in.whl: its member `../../up` would lie outside it");
}

#[test]
fn a_processor_that_the_wheel_was_not_built_for_gets_a_device_wheel_unless_it_has_databases() {
    let folder = fat_wheel();
    let split = format!("{SPLIT} --translate-to gfx1200").replace("in.whl", "in");
    assert!(folder.fail(3, &split.replace("out ", ". ")).contains("rocblas picks such files by the GPU's name"));
    for database in ["rocblas", "aotriton.images"] {
        std::fs::remove_dir_all(folder.path("in/demo/lib").join(database)).unwrap();
    }
    folder.succeed(&format!("{split} --output-format directory"));
    let metadata = String::from_utf8(folder.read(&format!("{HOST}/{METADATA}"))).unwrap();
    assert!(metadata.contains("demo-device-gfx1200 == 1.0+rocm; extra == \"device-gfx1200\""), "{metadata}");
    let objects = folder.succeed("extract out/demo_device_gfx1200-1.0+rocm-py3-none-any --arch gfx1200 -o code");
    assert_eq!(objects.lines().count(), 3);
}
