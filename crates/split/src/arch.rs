//! Handles the processor and family names by which packages are grouped. They are kept as strings, so that code for
//! processors newer than this program can be split too.

use std::sync::LazyLock;

use regex_lite::Regex;

/// `gfx90a` for `gfx90a:xnack+` and for `gfx90a-xnack+`.
pub(crate) fn base(arch: &str) -> &str {
    let features = [":", "-xnack", "-sramecc"].into_iter().filter_map(|start| arch.find(start));
    &arch[..features.min().unwrap_or(arch.len())]
}

/// Whether a name can be part of a file's name, and leads nowhere else.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-_.:".contains(c))
}

/// The start of a target's name, its sub-family and its family, as `rocm-bootstrap` has them.
const GROUPS: [(&str, &str, &str); 9] = [
    ("gfx90", "gfx9_0", "gfx9"),
    ("gfx94", "gfx9_4", "gfx9"),
    ("gfx95", "gfx9_5", "gfx9"),
    ("gfx101", "gfx10_1", "gfx10"),
    ("gfx103", "gfx10_3", "gfx10"),
    ("gfx110", "gfx110x", "gfx11"),
    ("gfx115", "gfx115x", "gfx11"),
    ("gfx120", "gfx12_0", "gfx12"),
    ("gfx125", "gfx12_5", "gfx12"),
];

/// LLVM's generic targets, and how the names of the processors that run their code start.
const GENERIC_TARGETS: [(&str, &[&str]); 7] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx110", "gfx115"]),
    ("gfx12-generic", &["gfx120"]),
    ("gfx12-5-generic", &["gfx125"]),
];

/// Whether a key names one processor, and not a family, a generic target or a pattern such as `gfx117x`.
pub(crate) fn is_processor(key: &str) -> bool {
    let is_group = GROUPS.iter().any(|&(_, sub_family, family)| key == sub_family || key == family);
    !is_group && !key.ends_with("-generic") && !key.ends_with('x')
}

/// Whether a splitter could have given this key to a device's package.
pub(crate) fn is_key(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(gfx\d+[a-z]*(_\d+|(-\d+)?-generic|-strict)?|amdgcnspirv)(:\w+[+-])*$").expect("it is valid")
    });
    KEY.is_match(text)
}

/// Whether the files of a processor, a family or a generic target are for this processor.
pub(crate) fn serves(key: &str, processor: &str) -> bool {
    let key = base(key);
    let is_in = |&(start, sub_family, family): &(&str, &str, &str)| {
        processor.starts_with(start) && (key == sub_family || key == family)
    };
    let runs =
        |&(generic, starts): &(&str, &[&str])| key == generic && starts.iter().any(|it| processor.starts_with(it));
    let fits_pattern = key.len() == processor.len() && processor.starts_with(key.trim_end_matches('x'));
    fits_pattern || GROUPS.iter().any(is_in) || GENERIC_TARGETS.iter().any(runs)
}

#[test]
fn a_processor_is_served_by_its_own_files_its_families_and_the_generic_code_that_it_runs() {
    let keys = "gfx9 gfx9_4 gfx9-generic gfx9-4-generic:xnack- gfx950:xnack+ gfx11 gfx110x gfx11-generic gfx117x gfx12xx \
                gfx12-generic gfx1250 gfx1250-strict";
    let serving = |processor| keys.split(' ').filter(|key| serves(key, processor)).collect::<Vec<_>>().join(" ");
    assert_eq!(serving("gfx950"), "gfx9 gfx9-4-generic:xnack- gfx950:xnack+");
    assert_eq!(serving("gfx90a"), "gfx9");
    assert_eq!(serving("gfx1103"), "gfx11 gfx110x gfx11-generic");
    assert_eq!(serving("gfx1171"), "gfx117x");
    assert_eq!(serving("gfx1250"), "gfx12xx gfx1250");
    assert!(keys.split(' ').all(is_key) && !["gfx94X-dcgpu", "gfx942_generic", "test_gfx942"].into_iter().any(is_key));
}
