//! The hazards of gfx900 to gfx950. Most need a number of *wait states*, which are instructions, between two others.

use std::rc::Rc;

use waveport_isa::src_mods::{DST_OP_SEL, OP_SEL_0};
use waveport_isa::{Field, Flag, Operand};
use waveport_lift::ir::{self, Counter};
use waveport_target::Processor;

use super::mfma::{self, Product};
use super::{Hazards, Needs, join_entries, lower_to, wait_states};
use crate::graph::State;
use crate::instruction::{Facts, Kind, Pair, Unit};
use crate::registers::{EXEC, M0, Span, VCC};

const SDWA_DWORD: i64 = 6;

/// An instruction that a later one may still come too soon after.
#[derive(Clone)]
struct Recent {
    facts: Rc<Facts>,
    product: Option<Product>,
    elapsed: u8,
    reach: u8,
}

#[derive(Clone, Default)]
pub struct WaitStates(Vec<Recent>);

impl State for WaitStates {
    fn join(&mut self, other: &Self) -> bool {
        join_entries(
            &mut self.0,
            &other.0,
            |a, b| a.facts.inst == b.facts.inst,
            |own, other| lower_to(&mut own.elapsed, other.elapsed),
        )
    }
}

impl Hazards for WaitStates {
    fn check(&self, second: &Facts, pair: &Pair, needs: &mut Needs) {
        let processor = pair.target.processor;
        let product = Product::of(second, processor);
        // An AGPR move or an f64 product hides a write from the interlock that a memory access has.
        let hides = |it: &Recent| {
            it.elapsed == 0 && (is_agpr_move(&it.facts, processor) || it.product.is_some_and(Product::is_double))
        };
        let is_hidden = second.is_memory() && !processor.has_forwarding_hazards() && self.0.iter().any(hides);
        for Recent { facts: first, product: first_product, elapsed, .. } in &self.0 {
            let mut needed = between(processor, first, second);
            if let Some(first_product) = first_product.filter(|_| second.unit == Unit::Vector || second.is_memory()) {
                needed = needed.max(mfma::between(processor, (first, first_product), (second, product)));
            }
            if is_hidden && *elapsed == 1 && first.unit == Unit::Vector && second.reads_result_of(first) {
                needed = needed.max(2);
            }
            needs.wait_states = needs.wait_states.max(needed.saturating_sub(*elapsed));
        }
    }

    fn step(&mut self, facts: &Rc<Facts>, pair: &Pair) {
        let (passed, product) = (wait_states(facts), Product::of(facts, pair.target.processor));
        self.0.retain_mut(|recent| {
            recent.elapsed += passed;
            // A product has waited for an earlier one with the same registers.
            let is_replaced = product.is_some()
                && product == recent.product
                && facts.writes == recent.facts.writes
                && facts.span(Field::Src2) == recent.facts.span(Field::Src2);
            recent.elapsed < recent.reach && !is_replaced
        });
        let reach = match facts.unit {
            _ if product.is_some() => mfma::REACH,
            Unit::Vector if facts.scalar_writes != 0 => 5,
            Unit::Vector if matches!(facts.kind, Kind::Dot | Kind::AgprWrite) => 3,
            Unit::Scalar if facts.kind == Kind::SetReg => 2,
            Unit::Scalar => u8::from(facts.scalar_writes & M0 != 0),
            Unit::ScalarMemory => 0,
            _ => 2,
        };
        self.0.extend((reach != 0).then(|| Recent { facts: facts.clone(), product, elapsed: 0, reach }));
    }
}

fn is_agpr_move(facts: &Facts, processor: Processor) -> bool {
    processor.has_separate_accumulators() && matches!(facts.kind, Kind::AgprRead | Kind::AgprWrite)
}

/// LLVM also counts a load into LDS as a vector ALU instruction.
fn is_valu(facts: &Facts) -> bool {
    facts.unit == Unit::Vector || facts.form.loads_into_lds
}

fn feeds_matrix_unit(processor: Processor, facts: &Facts) -> bool {
    facts.kind == Kind::Mfma || facts.kind == Kind::AgprWrite && processor.has_separate_accumulators()
}

/// The largest of the counts whose conditions hold.
fn most<const N: usize>(rules: [(bool, u8); N]) -> u8 {
    rules.into_iter().map(|(applies, count)| if applies { count } else { 0 }).max().unwrap_or(0)
}

/// The wait states that two instructions need, apart from those after a matrix product.
#[inline]
fn between(processor: Processor, first: &Facts, second: &Facts) -> u8 {
    if first.unit == Unit::Scalar {
        let register = |facts: &Facts| facts.immediate(Field::Simm16) & 63;
        let is_access = first.kind == Kind::SetReg && matches!(second.kind, Kind::GetReg | Kind::SetReg);
        let reads_m0_early = second.unit != Unit::Vector
            && second.kind != Kind::Switch
            && (second.unit != Unit::Scalar || second.indexes_scalars || second.kind == Kind::Message);
        let reads_m0 = second.scalar_reads & M0 != 0 && reads_m0_early
            || second.kind == Kind::Message
            || second.name().starts_with("ds_gws");
        return most([
            (is_access && register(first) == register(second), 2),
            (first.scalar_writes & M0 != 0 && reads_m0, 1),
        ]);
    }
    if second.unit == Unit::Scalar || second.unit == Unit::ScalarMemory {
        return 0;
    }
    let writes_scalars = first.unit == Unit::Vector && first.scalar_writes != 0;
    let mut needed = if writes_scalars { after_scalar_result(processor, first, second) } else { 0 };
    if second.reads_result_of(first) || second.form.has_dpp && first.writes.iter().any(|&it| second.writes_span(it)) {
        needed = needed.max(before_read(processor, first, second));
    }
    if !is_valu(second) {
        return needed.max(after_dot(processor, first, second));
    }
    needed.max(match first.unit {
        Unit::VectorMemory if second.writes_span(late_store_data(first)) => {
            1 + u8::from(processor.has_forwarding_hazards())
        }
        Unit::Vector if first.writes.iter().any(|&it| second.reads_span(it) || second.writes_span(it)) => {
            let is_agpr_write = first.kind == Kind::AgprWrite && processor.has_separate_accumulators();
            let is_only_addend = second.reads.iter().all(|&(field, it)| field == Field::Src2 || !first.writes_span(it));
            most([
                (is_agpr_write, if is_only_addend && second.kind == Kind::Mfma { 1 } else { 3 }),
                (processor.has_forwarding_hazards() && selects_destination(first), 1),
                (true, after_dot(processor, first, second)),
            ])
        }
        _ => 0,
    })
}

fn after_scalar_result(processor: Processor, first: &Facts, second: &Facts) -> u8 {
    // LLVM takes a comparison with SDWA to write VCC, whichever registers it names.
    let (written, writes_exec) = (first.scalar_writes | if first.form.has_sdwa { VCC } else { 0 }, first.writes_exec());
    let forwards = processor.has_forwarding_hazards() && is_valu(second);
    // A read of one half of VCC waits for a write to either.
    let reads = second.scalar_reads | if second.scalar_reads & VCC != 0 { VCC } else { 0 };
    let selects_lane = matches!(second.kind, Kind::ReadLane | Kind::WriteLane);
    most([
        (second.unit == Unit::VectorMemory && written & (second.scalar_reads | EXEC) != 0, 5),
        (second.form.has_dpp && writes_exec, 5),
        (feeds_matrix_unit(processor, second) && writes_exec, 4),
        (second.kind == Kind::DivFmas && written & VCC != 0, 4),
        (selects_lane && written & second.scalars_in(Field::Src1) != 0, 4),
        (second.kind == Kind::Permlane && writes_exec, 4),
        (forwards && written & reads != 0, 2),
        (forwards && writes_exec && (selects_lane || second.kind == Kind::ReadFirstLane), 4),
    ])
}

fn before_read(processor: Processor, first: &Facts, second: &Facts) -> u8 {
    if first.unit != Unit::Vector {
        return most([(second.form.has_dpp, 2)]);
    }
    let forwards = processor.has_forwarding_hazards() && is_valu(second);
    let has_matrix_hazard = match processor.has_separate_accumulators() {
        true => feeds_matrix_unit(processor, second) && !first.writes[0].is_accumulator(),
        false => second.kind == Kind::Mfma && !matches!(first.kind, Kind::Mfma | Kind::Dot),
    };
    most([
        (second.form.has_dpp || has_matrix_hazard || second.kind == Kind::Permlane, 2),
        (processor.has_separate_accumulators() && first.kind == Kind::AgprRead && second.is_memory(), 2),
        (forwards && first.kind == Kind::Transcendental && second.kind != Kind::Transcendental, 1),
        (forwards && matches!(second.kind, Kind::ReadLane | Kind::ReadFirstLane), 1),
    ])
}

/// Only the same opcode can add to a dot product's result at once.
fn after_dot(processor: Processor, first: &Facts, second: &Facts) -> u8 {
    if first.kind != Kind::Dot || !processor.has_unified_registers() || second.kind == Kind::Mfma {
        return 0;
    }
    let is_factor =
        |&(field, span): &(Field, Span)| !matches!(field, Field::Src2 | Field::Vdst) && first.writes_span(span);
    let chains = first.inst.opcode() == second.inst.opcode() && !second.reads.iter().any(is_factor);
    most([(!chains && second.spans().any(|span| first.writes_span(span)), 3)])
}

/// The data that a store reads after it has issued. A buffer store with an SGPR offset takes long enough to issue.
fn late_store_data(store: &Facts) -> Span {
    if !store.has(Flag::MayStore) {
        return Span::default();
    }
    let (data, offset) = (store.span(Field::Vdata), store.inst.operand(Field::Soffset));
    if data.len() > 2 && matches!(offset, None | Some(Operand::InlineInt(_))) { data } else { Span::default() }
}

/// Whether the result passes through the logic that places it in a part of its register. LLVM tests that bit in packed
/// instructions too, where it is `op_sel_hi`.
fn selects_destination(facts: &Facts) -> bool {
    if facts.form.has_sdwa {
        return facts.inst.imm(Field::DstSel).is_some_and(|selector| selector != SDWA_DWORD);
    }
    let selects_byte =
        || facts.name().starts_with("v_cvt_") && (facts.name().contains("sr_") || facts.name().contains("fp4"));
    facts.immediate(Field::Src0Modifiers) & DST_OP_SEL != 0
        || selects_byte()
            && (facts.immediate(Field::Src2Modifiers) & OP_SEL_0 != 0 || facts.name().contains("sr_pk_fp4"))
}

/// What LLVM mends where it inserts waits for the counters.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counters {
    /// Whether an operation may be outstanding on `vmcnt`, and on `lgkmcnt`.
    are_busy: [bool; 2],
    /// Whether only a half of VCC was written last, which leaves the flag that says whether it is zero stale.
    has_stale_vccz: bool,
}

impl State for Counters {
    fn join(&mut self, other: &Self) -> bool {
        self.are_busy[0].join(&other.are_busy[0])
            | self.are_busy[1].join(&other.are_busy[1])
            | self.has_stale_vccz.join(&other.has_stale_vccz)
    }
}

impl Hazards for Counters {
    #[inline]
    fn check(&self, facts: &Facts, pair: &Pair, needs: &mut Needs) {
        if facts.kind == Kind::Barrier
            && pair.target.processor.drains_before_barriers()
            && self.are_busy.contains(&true)
        {
            needs.counts.extend([(Counter::Load, 0), (Counter::Lds, 0)]);
        }
        needs.vcc_refresh |= self.has_stale_vccz && facts.kind == Kind::Branch && facts.scalar_reads & VCC != 0;
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, _: &Pair) {
        if facts.scalar_writes & VCC != 0 {
            self.has_stale_vccz = facts.scalar_writes & VCC != VCC;
        }
        for (is_busy, counter) in self.are_busy.iter_mut().zip([Counter::Load, Counter::Lds]) {
            *is_busy &= facts.kind != Kind::CounterWait || !facts.does(|kind| kind == ir::Kind::Wait(counter, 0));
            *is_busy |= facts.lifted.counters.iter().any(|it| it == counter);
        }
    }
}
