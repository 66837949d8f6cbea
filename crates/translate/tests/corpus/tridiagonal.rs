//! Tests JAX's tridiagonal solver. Each work-item solves one system, and the complex kernels call a function to divide.

use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_testkit::Arg;

use crate::elements::{ELEMENTS, Element};
use crate::plugin;

const SYSTEMS: usize = 83;
/// Even, since rows are made in pairs.
const ROWS: usize = 6;
const RIGHT_SIDES: usize = 2;

/// The elements left of, on and right of the diagonal.
type Row = [Complex64; 3];

/// Each row has one dominant element. In about half the pairs of rows they lie off the diagonal, which needs a pivot.
fn well_conditioned_rows(element: Element, random: &mut SmallRng) -> Vec<Row> {
    let mut rows: Vec<Row> = (0..SYSTEMS * ROWS).map(|_| [(); 3].map(|()| element.random(random))).collect();
    for [first, second] in rows.as_chunks_mut().0 {
        let shift = usize::from(random.random::<bool>());
        first[1 + shift] += 6.0;
        second[1 - shift] -= 6.0;
    }
    rows
}

fn multiply(matrix: &[Row], column: &[Complex64]) -> Vec<Complex64> {
    let neighbour = |row: usize, band: usize| column.get((row + band).wrapping_sub(1)).copied().unwrap_or_default();
    matrix.iter().enumerate().map(|(row, bands)| (0..3).map(|band| bands[band] * neighbour(row, band)).sum()).collect()
}

#[test]
fn the_tridiagonal_solver_recovers_the_columns_that_the_host_multiplied() {
    for element in ELEMENTS {
        let mut random = SmallRng::seed_from_u64(0);
        let rows = well_conditioned_rows(element, &mut random);
        let solution = element.randoms(SYSTEMS * RIGHT_SIDES * ROWS, &mut random);
        let matrices = rows.chunks(ROWS).flat_map(|matrix| [matrix; RIGHT_SIDES]);
        let right_sides: Vec<_> = matrices.zip(solution.chunks(ROWS)).flat_map(|(it, x)| multiply(it, x)).collect();

        let buffer = |values: &[Complex64]| Arg::Buffer(element.encode(values));
        let zeros = |count| buffer(&vec![Complex64::ZERO; count]);
        let sizes = [Arg::u64(SYSTEMS as u64), Arg::u32(ROWS as u32), Arg::u32(RIGHT_SIDES as u32)];
        let bands = [0, 1, 2].map(|band| buffer(&rows.iter().map(|row| row[band]).collect::<Vec<_>>()));
        let workspace = zeros(SYSTEMS * (3 * ROWS + RIGHT_SIDES));
        let args = [sizes, bands, [buffer(&right_sides), zeros(solution.len()), workspace]].concat();

        let name = format!("TridiagonalSolvePerturbedKernel<{}>", element.name);
        let outputs = plugin::outputs(&name, |build| {
            plugin::run(build, &name, |run| run.block([128, 1, 1]).args(args.clone())).buffers[7].clone()
        });
        for (build, output) in outputs {
            element.assert_close(&output, &solution, format_args!("{name}, {build}"));
        }
    }
}
