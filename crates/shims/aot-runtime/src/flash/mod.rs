//! The host side of flash attention's forward and backward passes. A pass makes all its checks and loads all its code
//! objects before its first launch.

mod params;

use waveport_aot_pack::{Arguments, Call, Element, Kernel, Variant};

use crate::hip::Handle;
use crate::library::{Library, Session};
use crate::status::{Result, Status};
pub use params::Params;
use params::{Problem, Tensor, Use, invalid};

pub const VERSION: i32 = 1;

const WIDTHS: [u64; 5] = [16, 32, 64, 128, 256];

/// Values for consecutive arguments of a kernel, with the name of the first.
type Group<'a> = (&'static str, &'a [i64]);

pub fn forward(library: &Library, params: &Params, stream: Handle) -> Result<()> {
    let problem = Problem::new(params)?;
    let log_sums = if params.log_sums.is_present() { problem.rows("L", &params.log_sums, Use::Write)? } else { [0; 3] };
    let shared = Shared::new(&problem, log_sums)?;
    let out = problem.operand("Out", &params.out, problem.shapes()[3], Use::Write)?;
    let signs = problem.scores("encoded_softmax", &params.encoded_softmax, Use::Write)?;
    let outputs =
        [params.seed_output, params.offset_output].map(|it| if params.dropout > 0.0 { it.cast_signed() } else { 0 });

    let session = library.on(stream)?;
    let mut calls = vec![shared.call(&session, "attn_fwd", &[("Out", &out), ("seed_output", &outputs)])?];
    if params.encoded_softmax.is_present() {
        let [batches, heads, _, queries, keys, ..] = shared.sizes;
        let groups: [Group<'_>; 3] =
            [("batches", &[batches, heads, queries, keys]), ("seed", &shared.dropout), ("Signs", &signs)];
        calls.push(bind(&session, "dropout_signs", groups.into_iter(), |_| vec![problem.element as i64])?);
    }
    launch(&session, &calls)
}

pub fn backward(library: &Library, params: &Params, stream: Handle) -> Result<()> {
    let problem = Problem::new(params)?;
    let shared = Shared::new(&problem, problem.rows("L", &params.log_sums, Use::Read)?)?;
    let [q_shape, k_shape, v_shape, out_shape] = problem.shapes();
    let out = problem.operand("Out", &params.out, out_shape, Use::Read)?;
    let d_out = problem.operand("DO", &params.d_out, out_shape, Use::Read)?;
    let d_q = problem.operand("DQ", &params.d_q, q_shape, Use::Write)?;
    let d_k = problem.operand("DK", &params.d_k, k_shape, Use::Write)?;
    let d_v = problem.operand("DV", &params.d_v, v_shape, Use::Write)?;
    let d_bias = problem.scores("DB", &params.d_bias, Use::Write)?;
    if params.d_bias.is_present() && !params.bias.is_present() {
        return Err(invalid("`DB` is given, but `B` is not"));
    }

    let session = library.on(stream)?;
    let run = |deltas: &Tensor| {
        let deltas = problem.rows("D", deltas, Use::Write)?;
        let queries = [("DO", &d_out[..]), ("D", &deltas), ("Out", &out), ("DQ", &d_q), ("DB", &d_bias)];
        let keys = [("DO", &d_out[..]), ("D", &deltas), ("DK", &d_k), ("DV", &d_v), ("Out", &out)];
        launch(
            &session,
            &[shared.call(&session, "bwd_kernel_dq", &queries)?, shared.call(&session, "bwd_kernel_dk_dv", &keys)?],
        )
    };
    if params.deltas.is_present() {
        return run(&params.deltas);
    }
    session.on_device(|| {
        let [rows, columns] = problem.rows_shape();
        let memory = session.hip.allocate(rows.saturating_mul(columns).saturating_mul(4) as usize)?;
        let (sizes, strides) = ([rows, columns, 0, 0], [columns.cast_signed(), 1, 0, 0]);
        let result = run(&Tensor { data: memory.0 as u64, sizes, strides, dtype: Element::Fp32 as i32 });
        result.and(session.hip.free(memory))
    })
}

/// The arguments that the three attention kernels start with.
struct Shared<'a> {
    problem: &'a Problem<'a>,
    operands: [[i64; 4]; 4],
    log_sums: [i64; 3],
    sizes: [i64; 7],
    dropout: [i64; 5],
}

impl<'a> Shared<'a> {
    fn new(problem: &'a Problem<'a>, log_sums: [i64; 3]) -> Result<Self> {
        let &Problem { params, batches, heads, group, longest: [queries, keys], dims: [dim_qk, dim_v], .. } = problem;
        let read = |name, tensor, shape: usize| problem.operand(name, tensor, problem.shapes()[shape], Use::Read);
        let (q, k, v) = (read("Q", &params.q, 0)?, read("K", &params.k, 1)?, read("V", &params.v, 2)?);
        let operands = [q, k, v, problem.scores("B", &params.bias, Use::Read)?];
        let sizes = [batches, heads, group, queries, keys, dim_qk, dim_v].map(u64::cast_signed);
        let p = f64::from(params.dropout);
        let threshold = ((p - 0.5) * f64::from(u32::MAX)).floor() as i64;
        let [seed, offset1, offset2] =
            if p > 0.0 { [params.seed, params.offset1, params.offset2].map(u64::cast_signed) } else { [0; 3] };
        Ok(Self {
            problem,
            operands,
            log_sums,
            sizes,
            dropout: [seed, offset1, offset2, threshold, float(1.0 / (1.0 - p))],
        })
    }

    fn call(&self, session: &Session<'_>, kernel: &str, own: &[Group<'_>]) -> Result<(usize, Vec<i64>)> {
        let (Problem { params, sequences, window, .. }, [q, k, v, bias]) = (self.problem, &self.operands);
        let [queries, keys] = sequences.map(|addresses| addresses.map(u64::cast_signed));
        let shared: [Group<'_>; _] = [
            ("Q", q),
            ("K", k),
            ("V", v),
            ("B", bias),
            ("L", &self.log_sums),
            ("Sm_scale", &[float(params.scale.into())]),
            ("batches", &self.sizes),
            ("cu_seqlens_q", &queries),
            ("cu_seqlens_k", &keys),
            ("window_left", &window.map(i64::from)),
            ("seed", &self.dropout),
        ];
        bind(session, kernel, shared.into_iter().chain(own.iter().copied()), |kernel| self.leanest(kernel).into())
    }

    /// The choices of the narrowest image in the pack that can serve the call, and of those the one with least in it.
    fn leanest(&self, kernel: &Kernel) -> [i64; 5] {
        let Problem { params, element, dims, .. } = self.problem;
        let widths = WIDTHS.into_iter().filter(|width| dims.iter().all(|dim| dim <= width));
        let covering = widths.flat_map(|width| {
            let needs = [*dims != [width; 2], params.bias.is_present(), params.dropout > 0.0].map(i64::from);
            // Padding costs least, so it is the lowest bit.
            let features = (0..8).map(|set| [0, 1, 2].map(|bit| set >> bit & 1));
            let features = features.filter(move |has| has.iter().zip(needs).all(|(&has, need)| has >= need));
            features.map(move |[padded, bias, dropout]| [*element as i64, width as i64, padded, bias, dropout])
        });
        let is_built = |choices: &[i64; 5]| matches!(kernel.variant(choices), Ok(Variant::Built { .. }));
        covering.clone().find(is_built).or(covering.clone().next()).expect("the widest has room")
    }
}

fn float(value: f64) -> i64 {
    value.to_bits().cast_signed()
}

/// The kernel's position, and the values of a call.
fn bind<'a>(
    session: &Session<'_>,
    name: &str,
    groups: impl Iterator<Item = Group<'a>>,
    choose: impl FnOnce(&Kernel) -> Vec<i64>,
) -> Result<(usize, Vec<i64>)> {
    let (position, kernel) = session.kernel("flash attention", |kernel| kernel.interface.name == name)?;
    let (arguments, mut values) = (&kernel.interface.arguments, Vec::with_capacity(64));
    for (first, group) in groups {
        if arguments.get(values.len()).is_none_or(|argument| argument.name != first) {
            return Err(Status::NoKernel.because(format_args!("this `{name}` is not from this version of waveport")));
        }
        values.extend(group);
    }
    values.extend(choose(kernel));
    Ok((position, values))
}

/// A pass has at most two kernels.
fn launch(session: &Session<'_>, calls: &[(usize, Vec<i64>)]) -> Result<()> {
    let (mut buffers, mut launches) = (<[Arguments; 2]>::default(), [None, None]);
    for (((kernel, values), arguments), launch) in calls.iter().zip(&mut buffers).zip(&mut launches) {
        *launch = session.prepare(*kernel, Call { values, grid: None, configuration: None }, arguments)?;
    }
    launches
        .iter()
        .zip(&buffers)
        .try_for_each(|(launch, it)| launch.as_ref().map_or(Ok(()), |launch| session.launch(launch, it)))
}
