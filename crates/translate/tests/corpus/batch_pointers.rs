//! Tests JAX's kernel that builds the table of pointers to the matrices of a batch.

use waveport_testkit::Arg;

use crate::builds::assert_same;
use crate::plugin::{self, BUILDS};

#[test]
fn batch_pointers_step_by_the_matrix_size_across_a_32_bit_boundary() {
    // The kernel never reads through the base, so it need not be mapped.
    let (base, matrices, matrix_bytes) = (0x7f00_ffff_0000, 300, 0x0123_4568);
    let expected: Vec<u64> = (0..matrices).map(|index| base + index * matrix_bytes).collect();
    let args = [Arg::u64(base), Arg::zeros(8 * expected.len()), Arg::u64(matrices), Arg::u64(matrix_bytes)];
    for build in BUILDS.iter() {
        let outcome = plugin::run(build, "MakeBatchPointersAsyncKernel", |run| {
            run.grid([2, 1, 1]).block([128, 1, 1]).args(args.clone())
        });
        assert_same(&outcome.longs(1), &expected, build);
    }
}
