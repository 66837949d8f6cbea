//! Tests JAX's products of Householder reflectors (LAPACK's `ormqr` and `orgqr`) against dense matrix products.

use num_complex::Complex64;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use waveport_testkit::Arg;

use crate::elements::{ELEMENTS, Element};
use crate::plugin;

const FAMILY: &str = "ProductOfElementaryHouseholderReflectorsSmallBatched";
const BATCH: usize = 2;
const REFLECTORS: usize = 3;
/// A workgroup has a thread for each row or column, so these fill one source wave and part of the next.
const ROWS: usize = 39;
const COLUMNS: usize = 35;

/// Column-major, as the kernels take it.
struct Matrix {
    rows: usize,
    elements: Vec<Complex64>,
}

impl Matrix {
    fn from_fn(rows: usize, columns: usize, element: impl Fn(usize, usize) -> Complex64) -> Self {
        Self { rows, elements: (0..rows * columns).map(|index| element(index % rows, index / rows)).collect() }
    }

    fn identity(rows: usize, columns: usize) -> Self {
        Self::from_fn(rows, columns, |row, column| f64::from(row == column).into())
    }

    fn columns(&self) -> usize {
        self.elements.len() / self.rows
    }

    fn at(&self, row: usize, column: usize) -> Complex64 {
        self.elements[column * self.rows + row]
    }

    fn times(&self, other: &Self) -> Self {
        let dot = |row, column| (0..other.rows).map(|inner| self.at(row, inner) * other.at(inner, column)).sum();
        Self::from_fn(self.rows, other.columns(), dot)
    }

    fn adjoint(&self) -> Self {
        Self::from_fn(self.columns(), self.rows, |row, column| self.at(column, row).conj())
    }
}

struct Reflectors {
    /// Column `i` holds the part of vector `i` below its leading 1. The rest is noise that the kernel must ignore.
    packed: Matrix,
    scales: Vec<Complex64>,
    product: Matrix,
}

impl Reflectors {
    fn random(element: Element, order: usize, random: &mut SmallRng) -> Self {
        let packed = Matrix { rows: order, elements: element.randoms(order * REFLECTORS, random) };
        let identity = Matrix::identity(order, order);
        let (mut scales, mut product) = (Vec::new(), Matrix::identity(order, order));
        for index in 0..REFLECTORS {
            let vector = |row| if row > index { packed.at(row, index) } else { identity.at(row, index) };
            // A reflector is unitary if its scale times its vector's squared norm is at distance 1 from 1.
            let on_circle = if element.is_complex { Complex64::new(1.6, 0.8) } else { 2.0.into() };
            let scale = on_circle / (0..order).map(|row| vector(row).norm_sqr()).sum::<f64>();
            let reflector = |row, column| identity.at(row, column) - scale * vector(row) * vector(column).conj();
            product = product.times(&Matrix::from_fn(order, order, reflector));
            scales.push(scale);
        }
        Self { packed, scales, product }
    }
}

#[derive(Clone, Copy)]
enum Operation {
    ApplyFromLeft,
    ApplyFromRight,
    /// Writes the product's first columns, whatever the matrix held.
    Expand,
}

fn check(operation: Operation, element: Element, adjoint: bool) {
    let (name, order, threads) = match operation {
        Operation::ApplyFromLeft => (format!("{FAMILY}LeftKernel<{}, false>", element.name), ROWS, COLUMNS),
        Operation::ApplyFromRight => (format!("{FAMILY}RightKernel<{}>", element.name), COLUMNS, ROWS),
        Operation::Expand => (format!("{FAMILY}LeftKernel<{}, true>", element.name), ROWS, COLUMNS),
    };
    let mut random = SmallRng::seed_from_u64(0);
    // The packed vectors, the scales and the matrices.
    let mut inputs: [Vec<Complex64>; 3] = Default::default();
    let mut expected = Vec::new();
    for _ in 0..BATCH {
        let Reflectors { packed, scales, product } = Reflectors::random(element, order, &mut random);
        let matrix = Matrix { rows: ROWS, elements: element.randoms(ROWS * COLUMNS, &mut random) };
        let factor = if adjoint { product.adjoint() } else { product };
        let answer = match operation {
            Operation::ApplyFromLeft => factor.times(&matrix),
            Operation::ApplyFromRight => matrix.times(&factor),
            Operation::Expand => factor.times(&Matrix::identity(ROWS, COLUMNS)),
        };
        expected.extend(answer.elements);
        inputs.iter_mut().zip([packed.elements, scales, matrix.elements]).for_each(|(all, one)| all.extend(one));
    }

    let mut args = Vec::from([BATCH, ROWS, COLUMNS, REFLECTORS, order].map(|size| Arg::u32(size as u32)));
    args.push(Arg::u64((order * REFLECTORS) as u64));
    args.extend(inputs.map(|values| Arg::Buffer(element.encode(&values))));
    args.push(Arg::Value(vec![adjoint.into()]));
    let (grid, block) = ([BATCH as u32, 1, 1], [threads as u32, 1, 1]);
    let outputs = plugin::outputs(&name, |build| {
        plugin::run(build, &name, |run| run.grid(grid).block(block).args(args.clone())).buffers[8].clone()
    });
    for (build, output) in outputs {
        element.assert_close(&output, &expected, format_args!("{name}, adjoint {adjoint}, {build}"));
    }
}

#[test]
fn reflectors_and_their_adjoint_multiply_a_matrix_from_the_left() {
    for element in ELEMENTS {
        check(Operation::ApplyFromLeft, element, false);
        check(Operation::ApplyFromLeft, element, true);
    }
}

#[test]
fn reflectors_and_their_adjoint_multiply_a_matrix_from_the_right() {
    for element in ELEMENTS {
        check(Operation::ApplyFromRight, element, false);
        check(Operation::ApplyFromRight, element, true);
    }
}

#[test]
fn reflectors_expand_to_the_first_columns_of_their_product() {
    for element in ELEMENTS {
        check(Operation::Expand, element, false);
    }
}
