//! Lifts branches, calls, waits, barriers, messages and hints.

use waveport_isa::{Field, Operand};

use crate::Unsupported::{self, NoEquivalent, NotYet};
use crate::context::{Context, Handler, handler};
use crate::expr::Expr;
use crate::ir::{Clock, Counter, Flow, Indexing, Input, Kind, Reg, Shape};
use crate::number::{BIT, I64, Number, U32, U64};

pub(crate) const NAMED_BARRIERS: Unsupported = NoEquivalent("named barriers");
const MESSAGES: Unsupported = NoEquivalent("messages to other hardware units");

pub(crate) fn resolve(name: &str) -> Option<Handler> {
    let lift: fn(&Context<'_>) = match name {
        "endpgm" => |cx| cx.flow.set(Flow::End),
        "code_end" => |cx| cx.flow.set(Flow::Trap),
        "trap" => trap,
        // Only a debugger could resume the wave.
        "sethalt" => |cx| cx.flow.set(if cx.imm(Field::Simm16) & 1 == 0 { Flow::Next } else { Flow::Trap }),
        "branch" => |cx| cx.flow.set(Flow::Jump(target(cx))),
        "cbranch_scc0" => |cx| branch(cx, !cx.scc()),
        "cbranch_scc1" => |cx| branch(cx, cx.scc()),
        "cbranch_vccz" => |cx| branch(cx, cx.is_empty(Reg::VCC)),
        "cbranch_vccnz" => |cx| branch(cx, cx.read_scalars(Reg::VCC, cx.mask_number()).differs(0)),
        "cbranch_execz" => |cx| branch(cx, cx.is_empty(Reg::EXEC)),
        "cbranch_execnz" => |cx| branch(cx, cx.read_scalars(Reg::EXEC, cx.mask_number()).differs(0)),
        "getpc_b64" | "get_pc_i64" => |cx| cx.set_scalar(Field::Sdst, cx.address(cx.next)),
        "setpc_b64" | "set_pc_i64" => |cx| jump(cx, cx.scalar(Field::Src0, U64), false),
        "swappc_b64" | "swap_pc_i64" => |cx| call(cx, cx.scalar(Field::Src0, U64)),
        "call_b64" | "call_i64" => |cx| call(cx, cx.address(target(cx))),
        "add_pc_i64" => add_pc,
        "setvskip" => set_skip,

        "waitcnt" => wait_combined,
        "waitcnt_vmcnt" => |cx| wait_alone(cx, Counter::Load),
        "waitcnt_vscnt" => |cx| wait_alone(cx, Counter::Store),
        "waitcnt_lgkmcnt" => |cx| wait_alone(cx, Counter::Lds),
        "wait_loadcnt" => |cx| wait(cx, Counter::Load, 0, 6),
        "wait_storecnt" => |cx| wait(cx, Counter::Store, 0, 6),
        "wait_dscnt" => |cx| wait(cx, Counter::Lds, 0, 6),
        "wait_kmcnt" => |cx| wait(cx, Counter::Scalar, 0, 5),
        "wait_loadcnt_dscnt" => |cx| wait_with_lds(cx, Counter::Load),
        "wait_storecnt_dscnt" => |cx| wait_with_lds(cx, Counter::Store),
        "wait_asynccnt" | "wait_tensorcnt" => wait_for_copies,
        "wait_idle" => wait_for_all,

        "barrier" => |cx| [Kind::BarrierSignal, Kind::BarrierWait].into_iter().for_each(|k| cx.builder.effect(k, &[])),
        "barrier_signal" => barrier_signal,
        "barrier_wait" => |cx| barrier(cx, Kind::BarrierWait, Some(cx.imm(Field::Simm16) as i16)),
        "sleep" => sleep,
        "sleep_var" => |cx| cx.builder.effect(Kind::Sleep(1), &[]),

        "sendmsg" => send,
        "sendmsg_rtn_b32" => |cx| ask(cx, U32),
        "sendmsg_rtn_b64" => |cx| ask(cx, U64),
        "memtime" => |cx| ask_time(cx, Clock::Cycles, U64),
        "memrealtime" => |cx| ask_time(cx, Clock::RealTime, U64),
        "get_waveid_in_workgroup" => wave_index,
        "get_shader_cycles_u64" => |cx| cx.set_scalar(Field::Sdst, clock(cx, Clock::Cycles)),

        // Nothing that can be lifted counts on these.
        "wait_alu" | "waitcnt_depctr" | "wait_xcnt" => |_| {},
        "waitcnt_expcnt" | "wait_expcnt" | "wait_samplecnt" | "wait_bvhcnt" => |_| {},
        "nop" | "clause" | "delay_alu" | "version" | "setprio" | "setprio_inc_wg" | "wakeup" | "icache_inv" => |_| {},
        "incperflevel" | "decperflevel" | "ttracedata" | "ttracedata_imm" => |_| {},
        // These are taken only under a debugger.
        _ if name.starts_with("cbranch_cdbg") => |_| {},
        _ => return None,
    };
    Some(handler(lift))
}

fn target(cx: &Context<'_>) -> u64 {
    cx.next.wrapping_add_signed(4 * i64::from(cx.imm(Field::Simm16) as i16))
}

fn branch<'a>(cx: &Context<'a>, condition: Expr<'a>) {
    cx.flow.set(Flow::Branch { condition: cx.builder.value(condition), target: target(cx) });
}

fn jump<'a>(cx: &Context<'a>, target: Expr<'a>, is_call: bool) {
    cx.flow.set(Flow::Indirect { target: cx.builder.value(target), is_call });
}

fn call<'a>(cx: &Context<'a>, target: Expr<'a>) {
    cx.set_scalar(Field::Sdst, cx.address(cx.next));
    jump(cx, target, true);
}

fn add_pc(cx: &Context<'_>) {
    let distance = cx.scalar(Field::Src0, I64);
    match distance.as_constant() {
        Some(distance) => cx.flow.set(Flow::Jump(cx.next.wrapping_add(distance))),
        None => jump(cx, cx.address(cx.next) + distance, false),
    }
}

fn set_skip(cx: &Context<'_>) {
    let skips = cx.scalar(Field::Src0, U32) >> cx.scalar(Field::Src1, U32) & 1;
    cx.write(Reg::SKIP, skips);
    cx.indexing.set(Indexing { may_skip: skips.as_constant() != Some(0), ..cx.indexing.get() });
}

/// Skipping is lifted as an empty EXEC. That is not the same for instructions that write masks or ignore EXEC, and
/// it does not show in MODE.
pub(crate) fn check_skippable(mnemonic: &str) -> Result<(), Unsupported> {
    match ["v_", "ds_", "s_getreg", "s_setreg"].iter().any(|prefix| mnemonic.starts_with(prefix)) {
        true => Err(NotYet("vector ALU, LDS and hardware register instructions under `s_setvskip`")),
        false => Ok(()),
    }
}

fn trap(cx: &Context<'_>) {
    const ABORT: u64 = 2;
    const BREAK_IF_DEBUGGED: u64 = 3;
    match cx.imm(Field::Simm16) {
        ABORT => cx.flow.set(Flow::Trap),
        BREAK_IF_DEBUGGED => {}
        _ => cx.refuse(NoEquivalent("traps other than 2 and 3")),
    }
}

/// A count of all ones does not wait.
fn wait(cx: &Context<'_>, counter: Counter, offset: u64, width: u64) {
    let (count, limit) = (cx.imm(Field::Simm16) >> offset, (1 << width) - 1);
    if count & limit != limit {
        cx.builder.effect(Kind::Wait(counter, (count & limit) as u8), &[]);
    }
}

fn wait_with_lds(cx: &Context<'_>, counter: Counter) {
    wait(cx, counter, 8, 6);
    wait(cx, Counter::Lds, 0, 6);
}

/// A copy is lifted as a load and then a store, to LDS or to memory. Whatever the count, this waits for all of those.
fn wait_for_copies(cx: &Context<'_>) {
    [Counter::Lds, Counter::Store].into_iter().for_each(|counter| cx.builder.effect(Kind::Wait(counter, 0), &[]));
}

fn wait_for_all(cx: &Context<'_>) {
    Counter::ALL.into_iter().for_each(|counter| cx.builder.effect(Kind::Wait(counter, 0), &[]));
}

/// A count of all ones never blocks, but it holds, since the counter goes no higher. LLVM relies on that.
fn wait_combined(cx: &Context<'_>) {
    // gfx12 ignores the operand.
    if cx.machine.processor.has_split_wait_counters() {
        return wait_for_all(cx);
    }
    let counts = cx.imm(Field::Simm16);
    let (loads, lds) = match cx.machine.processor.has_contiguous_wait_counts() {
        true => (counts >> 10, counts >> 4 & 63),
        false => (
            counts & 15 | (counts >> 14) << 4,
            counts >> 8 & if cx.machine.processor.has_store_counter() { 63 } else { 15 },
        ),
    };
    cx.builder.effect(Kind::Wait(Counter::Load, loads as u8), &[]);
    cx.builder.effect(Kind::Wait(Counter::Lds, lds as u8), &[]);
}

fn wait_alone(cx: &Context<'_>, counter: Counter) {
    cx.refuse_if(cx.scalar(Field::Sdst, U32).as_constant().is_none(), NotYet("waits whose count is in a register"));
    cx.builder.effect(Kind::Wait(counter, cx.imm(Field::Simm16) as u8 & 63), &[]);
}

fn wave_index(cx: &Context<'_>) {
    cx.count_as_scalar();
    cx.set_scalar(Field::Sdst, cx.input(Input::WaveIndex));
}

fn barrier_signal(cx: &Context<'_>) {
    let id = if let Some(Operand::InlineInt(id)) = cx.inst.operand(Field::Src0) { Some(id.into()) } else { None };
    barrier(cx, Kind::BarrierSignal, id);
}

fn barrier(cx: &Context<'_>, kind: Kind, id: Option<i16>) {
    match id {
        Some(-1) => cx.builder.effect(kind, &[]),
        Some(-2) => cx.refuse(NoEquivalent("trap handler barriers")),
        Some(-4 | -3) => cx.refuse(NoEquivalent("cluster barriers")),
        _ => cx.refuse(NAMED_BARRIERS),
    }
}

fn sleep(cx: &Context<'_>) {
    let duration = cx.imm(Field::Simm16);
    cx.refuse_if(
        cx.machine.processor.has_endless_sleep() && duration & 0x8000 != 0,
        NotYet("sleeps that last until a wake-up"),
    );
    cx.builder.effect(Kind::Sleep(duration as u8 & 0x7f), &[]);
}

const INTERRUPT: u64 = 1;
const DEALLOCATE_VGPRS: u64 = 3;
const GET_DOORBELL: u64 = 0x80;
const GET_REAL_TIME: u64 = 0x83;

fn send(cx: &Context<'_>) {
    match cx.imm(Field::Simm16) {
        INTERRUPT => {
            cx.builder.effect(Kind::InterruptIf, &[cx.builder.constant(BIT, 1), cx.read(Reg::Scalar(Reg::M0))])
        }
        message => cx.refuse_if(!cx.machine.processor.can_free_vgprs() || message != DEALLOCATE_VGPRS, MESSAGES),
    }
}

pub(crate) fn clock<'a>(cx: &Context<'a>, clock: Clock) -> Expr<'a> {
    cx.builder.leaf(Kind::Clock(clock), U64, Shape::Scalar)
}

fn ask(cx: &Context<'_>, number: Number) {
    // Where `s_trap` may do nothing, LLVM follows it with code that aborts the queue, starting with this message.
    if cx.imm(Field::Src0) == GET_DOORBELL {
        return cx.flow.set(Flow::Trap);
    }
    cx.refuse_if(cx.imm(Field::Src0) != GET_REAL_TIME, MESSAGES);
    ask_time(cx, Clock::RealTime, number);
}

fn ask_time(cx: &Context<'_>, which: Clock, number: Number) {
    cx.count_as_scalar();
    cx.set_scalar(Field::Sdst, clock(cx, which).resize(number));
}
