//! The host side of flash attention's forward and backward passes. A pass makes all its checks and loads all its code
//! objects before its first launch.

mod calls;
mod params;
mod staging;

use waveport_aot_pack::{Element, Kernel, Variant};

use crate::hip::Handle;
use crate::library::{Library, Session};
use crate::status::Result;
use calls::{BoundCall, Group, bind, float, launch};
pub use params::{CORNERS, Params, Tensor, causal, invalid, varlen};
use params::{Problem, Use};
use staging::Staging;
pub use staging::{LogSums, LogSumsLayout};

pub const VERSION: i32 = 1;

const WIDTHS: [u64; 6] = [16, 32, 64, 128, 256, 512];

/// With the tensors that both passes read in a layout that the kernels take.
fn with_inputs(staging: &mut Staging<'_>, given: &Problem<'_>) -> Result<Params> {
    let (params, [q, k, v, _]) = (given.params, given.shapes());
    Ok(Params {
        q: staging.operand(given, params.q, q, Use::Read)?,
        k: staging.operand(given, params.k, k, Use::Read)?,
        v: staging.operand(given, params.v, v, Use::Read)?,
        bias: staging.scores(given, params.bias, Use::Read)?,
        ..*params
    })
}

pub fn forward(library: &Library, params: &Params, kept: LogSums, stream: Handle) -> Result<()> {
    let (given, session) = (Problem::new(params)?, library.on(stream)?);
    let (mut staging, out_shape) = (Staging::new(&session), given.shapes()[3]);
    let params = &Params {
        out: staging.operand(&given, params.out, out_shape, Use::Write)?,
        log_sums: staging.log_sums(&given, kept, Use::Write)?,
        ..with_inputs(&mut staging, &given)?
    };
    let problem = Problem { params, ..given };
    let log_sums = if params.log_sums.is_present() { problem.rows("L", &params.log_sums, Use::Write)? } else { [0; 3] };
    let shared = Shared::new(&problem, log_sums)?;
    let out = problem.operand("Out", &params.out, out_shape, Use::Write)?;
    let outputs =
        [params.seed_output, params.offset_output].map(|it| if params.dropout > 0.0 { it.cast_signed() } else { 0 });

    let mut calls = vec![shared.call(&session, "attn_fwd", &[("Out", &out), ("seed_output", &outputs)])?];
    if params.encoded_softmax.is_present() {
        calls.push(signs_call(&session, params, problem.element, problem.scores_shape())?);
    }
    staging.launch(&calls)
}

/// Fills `encoded_softmax` alone.
pub fn dropout_signs(library: &Library, params: &Params, stream: Handle) -> Result<()> {
    let Tensor { sizes, dtype, .. } = params.encoded_softmax;
    let element =
        Element::numbered(dtype.into()).ok_or_else(|| invalid("`encoded_softmax` is null, or has no type"))?;
    let session = library.on(stream)?;
    launch(&session, [&signs_call(&session, params, element, sizes)?].into_iter())
}

fn signs_call(session: &Session<'_>, params: &Params, element: Element, shape: [u64; 4]) -> Result<BoundCall> {
    let [batch, head, row, _] = params.encoded_softmax.check("encoded_softmax", element, shape, Use::Write, false)?;
    let (sizes, signs) = (shape.map(u64::cast_signed), [params.encoded_softmax.data.cast_signed(), batch, head, row]);
    let groups: [Group<'_>; 3] = [("batches", &sizes), ("seed", &params.dropout_arguments()?), ("Signs", &signs)];
    bind(session, "dropout_signs", &groups, |_| vec![element as i64])
}

/// `D` in the shape that the kernels need, if it is contiguous and has the room. Otherwise it is absent.
pub fn as_deltas(params: &Params) -> Result<Tensor> {
    let (shape, Tensor { data, sizes: [rows, columns, ..], .. }) = (Problem::new(params)?.rows_shape(), params.deltas);
    let strides = params.deltas.check("D", Element::Fp32, [rows, columns], Use::Write, false);
    let is_contiguous = strides.is_ok_and(|[row, _]| rows == 1 || row == columns.cast_signed());
    let has_room = rows.saturating_mul(columns) >= shape[0].saturating_mul(shape[1]);
    Ok(if is_contiguous && has_room { Tensor::of_rows(data, shape) } else { Tensor::default() })
}

pub fn backward(library: &Library, params: &Params, kept: LogSums, stream: Handle) -> Result<()> {
    let (given, session) = (Problem::new(params)?, library.on(stream)?);
    let (mut staging, [q_shape, k_shape, v_shape, out_shape]) = (Staging::new(&session), given.shapes());
    if params.d_bias.is_present() && !params.bias.is_present() {
        return Err(invalid("`DB` is given, but `B` is not"));
    }
    // Under a large mask `L` must be exact, which a change of base and back is not. So it is computed again, as
    // it is where the caller had no room for it.
    let repeats_forward = kept.is_base_2 && params.bias.is_present() || kept.layout == LogSumsLayout::Lost;
    let params = &Params {
        out: staging.operand(&given, params.out, out_shape, Use::Read)?,
        d_out: staging.operand(&given, params.d_out, out_shape, Use::Read)?,
        d_q: staging.operand(&given, params.d_q, q_shape, Use::Write)?,
        d_k: staging.operand(&given, params.d_k, k_shape, Use::Write)?,
        d_v: staging.operand(&given, params.d_v, v_shape, Use::Write)?,
        d_bias: staging.scores(&given, params.d_bias, Use::Write)?,
        log_sums: if repeats_forward {
            staging.allocate_rows(&given)?
        } else {
            staging.log_sums(&given, kept, Use::Read)?
        },
        deltas: if params.deltas.is_present() { params.deltas } else { staging.allocate_rows(&given)? },
        ..with_inputs(&mut staging, &given)?
    };
    let problem = Problem { params, ..given };
    let shared = Shared::new(&problem, problem.rows("L", &params.log_sums, Use::Read)?)?;
    let out = problem.operand("Out", &params.out, out_shape, Use::Read)?;
    let d_out = problem.operand("DO", &params.d_out, out_shape, Use::Read)?;
    let d_q = problem.operand("DQ", &params.d_q, q_shape, Use::Write)?;
    let d_k = problem.operand("DK", &params.d_k, k_shape, Use::Write)?;
    let d_v = problem.operand("DV", &params.d_v, v_shape, Use::Write)?;
    let d_bias = problem.scores("DB", &params.d_bias, Use::Write)?;
    let deltas = problem.rows("D", &params.deltas, Use::Write)?;

    let mut calls = Vec::new();
    if repeats_forward {
        let unused = problem.operand("Out", &staging.allocate(problem.element, out_shape)?, out_shape, Use::Write)?;
        calls.push(shared.call(&session, "attn_fwd", &[("Out", &unused), ("seed_output", &[0; 2])])?);
    }
    let queries = [("DO", &d_out[..]), ("D", &deltas), ("Out", &out), ("DQ", &d_q), ("DB", &d_bias)];
    let keys = [("DO", &d_out[..]), ("D", &deltas), ("DK", &d_k), ("DV", &d_v), ("Out", &out)];
    calls
        .extend([shared.call(&session, "bwd_kernel_dq", &queries)?, shared.call(&session, "bwd_kernel_dk_dv", &keys)?]);
    staging.launch(&calls)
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
        Ok(Self { problem, operands, log_sums, sizes, dropout: params.dropout_arguments()? })
    }

    fn call(&self, session: &Session<'_>, kernel: &str, own: &[Group<'_>]) -> Result<BoundCall> {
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
        let tuned_as = [params.causal_type.min(causal::WINDOWED).into()];
        let modes = [params.varlen_type == varlen::KEY_COUNTS, params.causal_type == causal::FROM_BOTTOM_RIGHT];
        let last: [Group<'_>; _] = [("CAUSAL_TYPE", &tuned_as), ("has_key_counts", &modes.map(i64::from))];
        bind(session, kernel, &[&shared, own, &last].concat(), |kernel| self.leanest(kernel).into())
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
