//! Tests that the output can replace the source code object: it keeps the data, variables, symbols and arguments.

use waveport_emulate::{Device, Launch};
use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::{Arg, Run, compile_c};

use crate::support::{THREADS, c_kernel, check_words, translate, translations};

#[test]
fn constant_tables_and_pointers_between_them_are_kept() {
    let before = "static const u32 squares[] = {0, 1, 4, 9}, cubes[] = {0, 1, 8, 27};
        __attribute__((visibility(\"default\"))) const u32 *tables[] = {squares, cubes + 1};";
    for optimisation in ["-O0", "-O2"] {
        let code = c_kernel(before, "out[t] = tables[t % 2][t % 3] + 100 * squares[t % 4];", optimisation);
        check_words(&code, THREADS, |t| (t % 3 + t % 2).pow(2 + t % 2) + 100 * (t % 4).pow(2));
    }
}

#[test]
fn kernels_and_the_host_share_device_variables() {
    let source = "#define VARIABLE __attribute__((visibility(\"protected\")))
        VARIABLE u32 step = 3, total, __attribute__((aligned(256))) zeros[100000];
        KERNEL void add(void) { __atomic_fetch_add(&total, step + zeros[99999 - THREAD_X], __ATOMIC_RELAXED); }
        KERNEL void copy(void) { zeros[5] = total + (u64)zeros % 256; }";
    for (name, output) in translations(&compile_c(source, Processor::GFX1250, &[])) {
        assert!(output.len() < 100_000, "{name}: zeros take no room in the file");
        let object = CodeObject::parse(&output).unwrap();
        let mut device = Device::new(1);
        let module = device.load(&object).unwrap();
        let launch = |device: &mut Device, kernel| {
            let launch = Launch::new([1; 3], [50, 1, 1], Vec::new());
            device.launch(&module, object.find_kernel(kernel).unwrap(), &launch).unwrap();
        };
        launch(&mut device, "add");
        device.write(module.variable("step").unwrap().address, &10u32.to_le_bytes()).unwrap();
        launch(&mut device, "add");
        launch(&mut device, "copy");
        let zeros = module.variable("zeros").unwrap();
        assert_eq!(zeros.size, 400_000, "{name}");
        assert_eq!(device.read(zeros.address + 20, 4).unwrap(), 650u32.to_le_bytes(), "{name}");
    }
}

#[test]
fn a_variable_that_no_kernel_uses_keeps_its_value() {
    let source = "__attribute__((visibility(\"protected\"))) u32 unused = 77; KERNEL void k(void) {}";
    let output = translate(&compile_c(source, Processor::GFX1250, &[]), Processor::GFX942, false).bytes;
    let mut device = Device::new(1);
    let module = device.load(&CodeObject::parse(&output).unwrap()).unwrap();
    assert_eq!(device.read(module.variable("unused").unwrap().address, 4).unwrap(), 77u32.to_le_bytes());
}

#[test]
fn arguments_keep_their_layout_and_may_be_preloaded() {
    let source = "typedef struct { u8 small; u64 big; } Pair;
        KERNEL void k(u16 a, u32 *out, u8 b, Pair pair) { out[GLOBAL_X] = a + b + pair.small + pair.big + GROUP_X; }";
    let code = compile_c(source, Processor::GFX1250, &["-mllvm", "-amdgpu-kernarg-preload-count=3"]);
    let source_object = CodeObject::parse(&code).unwrap();
    let source_kernel = &source_object.kernels()[0];
    assert!(source_kernel.descriptor.kernarg_preload_length() > 0);
    let pair = Arg::Value([3u64.to_le_bytes(), 4000u64.to_le_bytes()].concat());
    let args = [Arg::Value(vec![0, 1]), Arg::zeros(8), Arg::Value(vec![20]), pair];
    for (name, output) in translations(&code) {
        let object = CodeObject::parse(&output).unwrap();
        let kernel = &object.kernels()[0];
        assert_eq!((&kernel.args, kernel.kernarg_size), (&source_kernel.args, source_kernel.kernarg_size), "{name}");
        assert_eq!(Run::new(&output, "k").grid([2, 1, 1]).args(args.clone()).finish().words(1), [4279, 4280], "{name}");
    }
}

#[test]
fn each_code_object_version_is_kept() {
    for version in [4, 5, 6] {
        let flag = format!("-mcode-object-version={version}");
        let code = compile_c("KERNEL void k(u32 *out) { out[GLOBAL_X] = GROUP_X; }", Processor::GFX1250, &[&flag]);
        let output = translate(&code, Processor::GFX950, false).bytes;
        assert_eq!(CodeObject::parse(&output).unwrap().version(), version);
        let run = Run::new(&output, "k").grid([2, 1, 1]).block([2, 1, 1]).args([Arg::zeros(16)]);
        assert_eq!(run.finish().words(0), [0, 0, 1, 1]);
    }
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let code = c_kernel("static const u32 table[] = {5, 6, 7};", "while (in[t] > table[t % 3]) in[t] /= 2;", "-O1");
    assert!(translations(&code) == translations(&code));
}
