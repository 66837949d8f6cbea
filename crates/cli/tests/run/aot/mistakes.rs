//! Tests the error messages for mistakes in a kernel library's manifest.

use super::Project;

/// In `axpy.toml`: the text to replace, its replacement, the line that is blamed, and part of the message.
const MISTAKES: [(&str, &str, u32, &str); 21] = [
    ("[[kernel]]", "[[kernels]]", 1, "nearest valid one is `kernel`"),
    ("[[kernel]]", "targets = 'MI200;MI300Z'\n[[kernel]]", 1, "nearest valid one is `MI300X`"),
    ("kernels.py", "kernel.py", 2, "there is no file"),
    ("kernels.py", "runtime.c", 2, "SyntaxError"),
    ("\"axpy\"", "\"axpy\" x", 3, ""),
    ("\"axpy\"", "\"axpy();\"", 3, "cannot be a name in C"),
    ("\"axpy\"", "\"apxy\"", 3, "nearest valid one is `axpy`"),
    (", n = \"i32\"", "", 3, "argument `n` that the manifest lacks"),
    ("args", "arg", 4, "nearest valid one is `args`"),
    ("alpha", "alhpa", 4, "nearest valid one is `alpha`"),
    ("\"fp32\"", "\"float32\"", 4, "nearest valid one is `fp32`"),
    (":16", ":12", 4, "power of two"),
    ("n = \"i32\"", "n = \"i32\", BLOCK = \"i32\"", 4, "is a `tl.constexpr`"),
    ("BLOCK)", "BLOK)", 5, "nearest valid one is `BLOCK`"),
    ("cdiv(n, BLOCK)", "n / BLOCK", 5, "expected an operator, not `/`"),
    ("grid", "choices = { BLOCK = [] }\ngrid", 5, "1 to 4096 values"),
    ("grid", "choices = { BLOCK = [64, 64] }\ngrid", 5, "given twice"),
    ("grid", "options = { num_wraps = 2 }\ngrid", 5, "nearest valid one is `num_warps`"),
    ("grid", "disable = \"arch == 'gfx943'\"\ngrid", 5, "unknown value `gfx943`"),
    ("grid", "disable = '1 // (BLOCK - 64)'\ngrid", 5, "divides by zero"),
    ("grid", "keys = ['alpha']\ngrid", 5, "unknown integer argument"),
];

#[test]
fn a_mistake_is_reported_with_its_line_and_the_nearest_valid_name() {
    let project = Project::new();
    let manifest = project.read("axpy.toml");
    for (old, new, line, message) in MISTAKES {
        project.write("bad.toml", &manifest);
        project.replace("bad.toml", old, new);
        project
            .shell("waveport aot build bad.toml -o out")
            .ends_with(1)
            .says(&format!("bad.toml:{line}: "))
            .says(message);
    }
    let build = |words| project.shell(&format!("waveport aot build -o out {words}"));
    build("axpy.toml --targets gfx942,gfx1202").ends_with(2).says("unknown target `gfx1202`").says("nearest");
    build("axpy.toml --targets gfx906").ends_with(2).says("does not compile for gfx906");
    build("axpy.toml --only T=fp16").ends_with(1).says("unknown choice `T`");
    build("axpy.toml --tuning kernels.py").ends_with(1).says("kernels.py").says("not a database");
    build("missing.toml").ends_with(1).says("cannot read missing.toml");
    assert!(!project.path("out").exists());
}
