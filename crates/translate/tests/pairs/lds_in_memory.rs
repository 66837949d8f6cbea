//! Tests kernels that need more LDS than the target has, and so keep their LDS in device memory.

use waveport_emulate::{Device, Launch};
use waveport_object::CodeObject;
use waveport_object::link::{Data, LDS_POOL_SYMBOL, link};
use waveport_target::Processor;
use waveport_translate::{Form, Llvm, Translator, lds_pool};

use crate::support::{THREADS, c_kernel, input, processors};

const GROUPS: u32 = 5;
const SLOTS: u32 = 2;
const WRONG_SIZE: u32 = 65_535;
const FAR: u32 = 36_000;

/// The runtime writes another size than the launch's to the hidden argument. To do the same, the tests make that
/// argument an explicit one.
fn expose_hidden_size(code: &mut [u8]) {
    const KIND: &[u8] = b"hidden_dynamic_lds_size";
    if let Some(at) = code.windows(KIND.len()).position(|window| window == KIND) {
        code[at] = b'w';
    }
}

fn run_in_pool(source: &[u8], target: Processor) -> Vec<u32> {
    let (object, llvm) = (CodeObject::parse(source).unwrap(), Llvm::find().unwrap());
    let translator = Translator { form: Form::LdsInMemory, ..Translator::new(&llvm, target.into()) };
    let kernel = &object.kernels()[0];
    let compiled = translator.compile(&object, &[kernel]).unwrap().remove(0).unwrap();
    let mut code = link(&object, target.into(), &[(kernel, &compiled.body)], Data::Imported).unwrap();

    let mut device = Device::new(3);
    let (pool, header) = (device.alloc(lds_pool::bytes(SLOTS)).unwrap(), lds_pool::header(SLOTS));
    device.write(pool, &header).unwrap();
    expose_hidden_size(&mut code);
    let output = CodeObject::parse(&code).unwrap();
    let module = device.load_importing(&output, &[(LDS_POOL_SYMBOL, pool)]).unwrap();
    let out = device.upload(vec![0; 4 * (GROUPS * THREADS) as usize]);
    let data = device.upload((0..1024).flat_map(|index| input(index).to_le_bytes()).collect());
    let mut args: Vec<_> = [out, data].map(|it| it.to_le_bytes().to_vec()).into();
    args.resize(output.kernels()[0].explicit_args().count(), WRONG_SIZE.to_le_bytes().into());
    let launch = Launch::new([GROUPS, 1, 1], [THREADS, 1, 1], args);
    device.launch(&module, &output.kernels()[0], &launch).unwrap_or_else(|fault| panic!("{target}: {fault}"));
    assert_eq!(device.read(pool, header.len()).unwrap(), header, "a slot was not freed");
    device.free(out).unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

#[test]
fn more_workgroups_than_slots_each_get_lds_of_their_own() {
    let body = format!(
        "SHARED u32 shared[{FAR} + 1024];
        u32 group = GROUP_X;
        if (t == 0) shared[0] = 0;
        shared[{FAR} + t] = in[t] + group;
        SYNC_THREADS();
        if (t >= 96) return;
        __atomic_fetch_add(&shared[0], t, __ATOMIC_RELAXED);
        SYNC_THREADS();
        u32 *flat = t & 1 ? (u32 *)&shared[{FAR} + 112 - t] : in + t;
        out[group * {THREADS} + t] = *flat + shared[0] + shared[{FAR} + (t ^ 70) % {THREADS}];"
    );
    let shared = |group: u32, t: u32| input(t).wrapping_add(group);
    let expected = |index: u32| match (index / THREADS, index % THREADS) {
        (_, 96..) => 0,
        (group, t) => {
            let flat = if t % 2 == 1 { shared(group, 112 - t) } else { input(t) };
            flat.wrapping_add((0..96).sum()).wrapping_add(shared(group, (t ^ 70) % THREADS))
        }
    };
    let expected: Vec<u32> = (0..GROUPS * THREADS).map(expected).collect();
    for (source, targets) in [(Processor::GFX1250, "gfx942 gfx1100"), (Processor::GFX950, "gfx90a gfx1030")] {
        let code = c_kernel(source, "", &body, &[]);
        processors(targets).for_each(|target| assert_eq!(run_in_pool(&code, target), expected, "{source} on {target}"));
    }
}

#[test]
fn beyond_the_kernels_lds_a_load_gives_zero_and_a_store_is_dropped() {
    let body = format!("SHARED volatile u32 shared[20480]; shared[t] = 0;\n{}", crate::lds_range::probes(81920));
    let expected: Vec<u32> = (0..GROUPS * THREADS).map(|index| input(index % THREADS)).collect();
    for source in [Processor::GFX1250, Processor::GFX950] {
        assert_eq!(run_in_pool(&c_kernel(source, "", &body, &[]), Processor::GFX942), expected, "{source}");
    }
}

#[test]
fn the_hidden_argument_and_the_packet_give_the_lds_sizes_of_the_launch() {
    let body = "SHARED volatile u32 fixed[20480]; fixed[t] = dynamic[t] = 0;
        u32 hidden = ((u32 *)__builtin_amdgcn_implicitarg_ptr())[30], whole = ((u32 *)__builtin_amdgcn_dispatch_ptr())[7];
        out[GLOBAL_X] = t % 2 ? hidden : whole;";
    let expected: Vec<u32> = (0..GROUPS * THREADS).map(|index| [81920, 0][(index % THREADS % 2) as usize]).collect();
    for optimisation in ["-O0", "-O2"] {
        let code = c_kernel(Processor::GFX1250, "extern LDS volatile u32 dynamic[];", body, &[optimisation]);
        assert_eq!(run_in_pool(&code, Processor::GFX942), expected, "{optimisation}");
    }
}
