//! Recognises *database files*: the files in which libraries such as rocBLAS keep kernels or tuning data for one arch.

use std::str::FromStr;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::arch;

/// A library whose files are recognised.
#[derive(Clone, Copy, Debug)]
pub struct Database {
    pub name: &'static str,
    rule: fn(path: &str, file_name: &str) -> Option<String>,
}

const ARCH: &str = r"gfx\d+[a-z]*(?:-strict|(?:-\d+)?-generic)?(?:[-:](?:sramecc|xnack)[+-])*";

/// The first group of the first match. `<G>` stands for an arch as file names spell it.
macro_rules! capture {
    ($pattern:expr, $text:expr) => {{
        static REGEX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&$pattern.replace("<G>", ARCH)).expect("it is valid"));
        REGEX.captures($text).and_then(|groups| groups.get(1)).map(|group| group.as_str().to_owned())
    }};
}

impl Database {
    pub const ALL: [Self; 8] = [
        Self { name: "rocblas", rule: |path, name| tensile("rocblas", path, name) },
        Self { name: "hipblaslt", rule: |path, name| tensile_lite("hipblaslt", path, name) },
        Self { name: "hipsparselt", rule: |path, name| tensile_lite("hipsparselt", path, name) },
        Self { name: "aotriton", rule: |path, _| aotriton(path) },
        Self { name: "miopen", rule: miopen },
        Self { name: "composablekernel", rule: |_, name| composable_kernel(name) },
        Self { name: "hipkernelprovider", rule: |path, _| kernel_provider(path) },
        Self { name: "hotswap_cache", rule: |path, _| hotswap_cache(path) },
    ];

    /// The ones in a PyTorch wheel.
    pub fn of_torch() -> &'static [Self] {
        &Self::ALL[..5]
    }

    /// The base arch or family that a file belongs to. `path` is relative to its prefix, with `/`, which also
    /// ends a folder's.
    pub fn arch_of(&self, path: &str) -> Option<String> {
        let key = (self.rule)(path, path.rsplit('/').next()?)?;
        Some(arch::base(&key).to_owned())
    }
}

impl FromStr for Database {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|database| database.name == name);
        found.ok_or_else(|| format!("expected one of {}", Self::ALL.map(|database| database.name).join(", ")))
    }
}

/// Whether a path leads through `library/folder`. Distributions put a version between the two.
fn lies_in(path: &str, library: &str, folder: &str) -> bool {
    let parts: Vec<_> = path.split('/').collect();
    let follows = |start: usize| parts[start + 1..].iter().take(2).any(|&part| part == folder);
    (0..parts.len()).any(|start| parts[start].contains(library) && follows(start))
}

/// Tensile's code objects and catalogues, which may be compressed.
fn is_tensile_file(name: &str) -> bool {
    capture!(r"\.(co|hsaco|dat|yaml)(?:\.(?:zlib|gz|zst|xz|bz2))?$", name).is_some()
}

/// Whether a library loads kernels or their catalogue from this file, whatever arch its name shows.
pub(crate) fn holds_kernels(path: &str) -> bool {
    is_tensile_file(path) && ["rocblas", "hipblaslt", "hipsparselt"].iter().any(|it| lies_in(path, it, "library"))
}

fn tensile(library: &str, path: &str, name: &str) -> Option<String> {
    if !lies_in(path, library, "library") {
        return None;
    }
    capture!("(<G>)", name).filter(|_| is_tensile_file(name)).or_else(|| capture!("/library/(<G>)/", path))
}

fn tensile_lite(library: &str, path: &str, name: &str) -> Option<String> {
    let is_first_stepping = lies_in(path, library, "library") && path.contains("/library/gfx1250v0/");
    if is_first_stepping { Some("gfx1250".into()) } else { tensile(library, path, name) }
}

fn aotriton(path: &str) -> Option<String> {
    let folder = path.split('/').skip_while(|&part| part != "aotriton.images").nth(1)?;
    let key = match folder.strip_prefix("amd-").filter(|key| key.starts_with("gfx"))? {
        "gfx11xx" => "gfx11",
        "gfx120x" => "gfx12_0",
        key => key,
    };
    Some(key.to_owned())
}

fn miopen(path: &str, name: &str) -> Option<String> {
    if let Some(target) = capture!(r"^(?:lib)?MIOpenCK\w+_(gfx[\w+-]+)\.(?:so|dll)", name) {
        return capture!("^(<G>)$", &target).or_else(|| sanitized_target(&target));
    }
    // The count of compute units may follow with no separator, as in `gfx942e4`, so the arch is told by its length.
    capture!("(gfx(?:[1-5][0-9]{2}|[6-9][0-9])[0-9a-f](?:-strict)?)", name).filter(|_| lies_in(path, "miopen", "db"))
}

/// The base arch of a target id as CMake's names spell it, such as `gfx90a_xnackp`.
fn sanitized_target(target: &str) -> Option<String> {
    Some(capture!(r"^(gfx\d+[a-z]?(?:_strict)?)(?:_(?:xnack|sramecc)[p_])*$", target)?.replace('_', "-"))
}

fn composable_kernel(name: &str) -> Option<String> {
    let target = capture!(r"^(?:lib)?device_conv_operations_(\w+)\.(?:a|lib)$", name)
        .or_else(|| capture!(r"^composable_kerneldevice_conv_operations_(\w+)Targets(?:-[a-z]+)?\.cmake$", name))?;
    sanitized_target(&target)
}

fn kernel_provider(path: &str) -> Option<String> {
    capture!("(?:^|/)engines/(?:test_)?arch_content/(?:[^/]+/)*?(<G>)/", path)
}

fn hotswap_cache(path: &str) -> Option<String> {
    capture!(r"^share/rocjitsu/translations/(gfx1250)-b0-a0/v1/[0-9a-f]{64}\.(?:man|obj)$", path)
}

#[test]
fn each_library_claims_its_own_files_for_one_arch() {
    let cached = format!("share/rocjitsu/translations/gfx1250-b0-a0/v1/{}.obj", "0f".repeat(32));
    for (database, path, expected) in [
        ("rocblas", "lib/rocblas/library/Kernels.so-000-gfx90a-xnack+.hsaco", Some("gfx90a")),
        ("rocblas", "lib/rocblas/library/TensileLibrary_lazy_gfx1250-strict.dat", Some("gfx1250-strict")),
        ("rocblas", "lib/rocblas/library/gfx942/TensileManifest.txt", Some("gfx942")),
        ("rocblas", "lib/x86_64-linux-gnu/rocblas/5/library/TensileLibrary_lazy_gfx1030.dat", Some("gfx1030")),
        ("rocblas", "lib/rocblas/2.47.0/library/TensileLibrary_gfx803.yaml", Some("gfx803")),
        ("rocblas", "lib/rocblas/library/Kernels.so-000-gfx10-3-generic.hsaco", Some("gfx10-3-generic")),
        ("rocblas", "lib/rocblas/5/library/TensileLibrary_Type_HH_fallback.dat", None),
        ("hipblaslt", "lib/hipblaslt/library/TensileLiteLibrary_lazy_gfx1250_Mapping.dat.zlib", Some("gfx1250")),
        ("hipblaslt", "lib/hipblaslt/library/gfx942:xnack+/hipblasltTransform.hsaco", Some("gfx942")),
        ("hipblaslt", "lib/hipblaslt/library/gfx950/", Some("gfx950")),
        ("rocblas", "lib/rocblas/library/notes_gfx942.txt", None),
        ("rocblas", "lib/rocblas/library/gfx1250v0/index.txt", None),
        ("rocblas", "lib/hipblaslt/library/a_gfx942.co", None),
        ("hipblaslt", "lib/hipblaslt/library/gfx1250v0/index.txt", Some("gfx1250")),
        ("hipsparselt", "lib/hipsparselt/library/a_gfx950.co", Some("gfx950")),
        ("aotriton", "lib/aotriton.images/amd-gfx11xx/flash/a.aks2", Some("gfx11")),
        ("aotriton", "lib/aotriton.images/amd-gfx120x/a.aks2", Some("gfx12_0")),
        ("aotriton", "lib/aotriton.images/other/amd-gfx942/a.aks2", None),
        ("miopen", "share/miopen/db/gfx942130.HIP.fdb.txt", Some("gfx942")),
        ("miopen", "share/miopen/db/gfx90a68.db.txt", Some("gfx90a")),
        ("miopen", "share/miopen/db/gfx942e4.db", Some("gfx942")),
        ("miopen", "share/miopen/db/gfx1103_6.HIP.fdb.txt", Some("gfx1103")),
        ("miopen", "share/miopen/db/gfx803_36.OpenCL.fdb.txt.bz2", Some("gfx803")),
        ("miopen", "share/miopen/1/db/gfx950100.db.txt", Some("gfx950")),
        ("miopen", "share/miopen/db/gfx908_metadata.tn.model", Some("gfx908")),
        ("miopen", "share/miopen/db/miopen.db", None),
        ("miopen", "lib/libMIOpenCKGroupedConv_gfx90a_xnackp.so", Some("gfx90a")),
        ("miopen", "share/other/gfx942.kdb", None),
        ("miopen", "lib/libMIOpenCKGroupedConv_gfx1100.so.1", Some("gfx1100")),
        ("composablekernel", "lib/libdevice_conv_operations_gfx90a_xnackp.a", Some("gfx90a")),
        ("composablekernel", "lib/libdevice_conv_operations.a", None),
        (
            "composablekernel",
            "lib/cmake/composable_kerneldevice_conv_operations_gfx1250_strictTargets-release.cmake",
            Some("gfx1250-strict"),
        ),
        ("hipkernelprovider", "lib/engines/arch_content/conv/gfx950/gfx942/a.co", Some("gfx950")),
        ("hipkernelprovider", "lib/engines/test_arch_content/gfx950", None),
        ("hotswap_cache", &cached, Some("gfx1250")),
        ("hotswap_cache", &cached[1..], None),
    ] {
        assert_eq!(database.parse::<Database>().unwrap().arch_of(path).as_deref(), expected, "{database}: {path}");
    }
}
