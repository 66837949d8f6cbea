//! Tests JAX's rank-one update of a Cholesky factor, whose workgroups meet at a grid-wide barrier before every step.

use num_complex::Complex64;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use waveport_emulate::{Device, Launch};

use crate::builds::Build;
use crate::elements::{DOUBLE, Element, FLOAT};
use crate::plugin;

/// There is a thread for each row, so the rows span every workgroup.
const ORDER: usize = 90;
const WORKGROUPS: u32 = 3;
const THREADS: u32 = 40;

/// Upper triangular and row-major, with a dominant diagonal.
fn random_factor(element: Element, random: &mut SmallRng) -> Vec<Complex64> {
    let mut factor = element.randoms(ORDER * ORDER, random);
    for (index, row) in factor.chunks_mut(ORDER).enumerate() {
        row[..index].fill(Complex64::ZERO);
        row[index] = 16.0.into();
    }
    factor
}

/// Forms `RᵀR + uuᵀ` and factors it afresh.
fn updated_factor(factor: &[Complex64], vector: &[Complex64]) -> Vec<Complex64> {
    let gram = |matrix: &[Complex64], i, j| matrix.chunks(ORDER).map(|row| row[i] * row[j]).sum::<Complex64>();
    let mut updated = Vec::new();
    for i in 0..ORDER {
        let remainder = |j| gram(factor, i, j) + vector[i] * vector[j] - gram(&updated, i, j);
        let pivot = remainder(i).sqrt();
        let row: Vec<_> = (0..ORDER).map(|j| if j < i { Complex64::ZERO } else { remainder(j) / pivot }).collect();
        updated.extend(row);
    }
    updated
}

/// What the runtime provides for a cooperative launch: the barrier's counter at byte 32, and the workgroups at 40.
fn grid_barrier() -> Vec<u8> {
    let mut record = vec![0; 48];
    record[40..44].copy_from_slice(&WORKGROUPS.to_le_bytes());
    record
}

fn update(build: &Build, name: &str, factor: Vec<u8>, vector: Vec<u8>) -> Vec<u8> {
    let (object, kernel) = plugin::kernel(build, name);
    // The emulator leaves this hidden argument null, so it is passed as an explicit one.
    let mut kernel = kernel.clone();
    // Code that uses the hardware's barrier may lack it.
    let record = kernel.args.iter_mut().find(|arg| arg.kind == "hidden_multigrid_sync_arg");
    let takes_record = record.map(|arg| arg.kind = "global_buffer".into()).is_some();

    let mut device = Device::new(0);
    let module = device.load(object).expect("the code object does not load");
    let [factor, vector, barrier] = [factor, vector, grid_barrier()].map(|bytes| device.upload(bytes));
    let pointer = |address: u64| address.to_le_bytes().to_vec();
    let mut args = vec![pointer(factor), pointer(vector), (ORDER as u32).to_le_bytes().into()];
    args.extend(takes_record.then(|| pointer(barrier)));
    let launch = Launch::new([WORKGROUPS, 1, 1], [THREADS, 1, 1], args);
    device.launch(&module, &kernel, &launch).unwrap_or_else(|fault| panic!("{build}: {fault}"));
    device.free(factor).expect("the factor is a buffer")
}

#[test]
fn a_cholesky_update_across_workgroups_gives_the_factor_of_the_updated_matrix() {
    for element in [FLOAT, DOUBLE] {
        let mut random = SmallRng::seed_from_u64(0);
        let (factor, vector) = (random_factor(element, &mut random), element.randoms(ORDER, &mut random));
        let expected = updated_factor(&factor, &vector);
        let name = format!("CholeskyUpdateKernel<{}>", element.name);
        let outputs =
            plugin::outputs(&name, |build| update(build, &name, element.encode(&factor), element.encode(&vector)));
        for (build, output) in outputs {
            element.assert_close(&output, &expected, format_args!("{name}, {build}"));
        }
    }
}
