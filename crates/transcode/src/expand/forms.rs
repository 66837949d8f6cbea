//! Takes away the forms and the choices of registers that a target lacks or gets wrong.

use waveport_isa::src_mods::OP_SEL_1;
use waveport_isa::{Field, Operand};

use crate::decline::{Result, require};
use crate::instruction::{Draft, Facts, Kind, SOURCES, Source};
use crate::lower::{Writer, op};
use crate::matrix;
use crate::registers::{self, Span, dword, overlap};

const DPP_FIELDS: [Field; 6] =
    [Field::DppCtrl, Field::Dpp8, Field::RowMask, Field::BankMask, Field::BoundCtrl, Field::Fi];

/// Both halves read their sources before either writes.
pub fn split_dual(w: &mut Writer<'_>, facts: &Facts, draft: &Draft) -> Result {
    let half = |name: &str, [destination, first, second, constant]: [Field; 4]| {
        let name = name.replace("v_dual_", "v_");
        let mut half = Draft::new(name.clone());
        for (from, to) in [(destination, Field::Vdst), (first, Field::Src0), (second, Field::Src1)] {
            draft.operand(from).into_iter().for_each(|operand| half.set(to, operand));
        }
        match draft.operand(constant).or(draft.operand(Field::Imm)) {
            Some(constant) if name.contains("fmaak") || name.contains("fmamk") => half.with(Field::Imm, constant),
            _ if name.contains("cndmask") => half.with(Field::Src2, w.vcc()),
            // Only the dual instructions have these in a short form on every processor.
            _ if name.contains("dot2acc") && !w.pair.source.set.has(&name) => {
                let accumulator = half.operand(Field::Vdst).into_iter();
                let sources =
                    Vec::from_iter([0, 1].map(|it| half.operand(SOURCES[it])).into_iter().flatten().chain(accumulator));
                let packed = Vec::from_iter(sources.into_iter().map(|it| Source::from(it).with(OP_SEL_1)));
                half.named(name.replace("dot2acc", "dot2")).with_sources(&packed)
            }
            _ => half,
        }
    };
    let x = half(facts.name(), [Field::VdstX, Field::Src0X, Field::Vsrc1X, Field::ImmX]);
    let mut y = half(draft.second_name.unwrap_or_default(), [Field::VdstY, Field::Src0Y, Field::Vsrc1Y, Field::Imm]);
    let reads = |reader: &Draft, writer: &Draft, field| {
        reader.operand(field).zip(writer.destination()).is_some_and(|(a, b)| overlap(a, b))
    };
    let depends = |reader: &Draft, writer: &Draft| SOURCES.into_iter().any(|field| reads(reader, writer, field));
    if depends(&y, &x) && !depends(&x, &y) {
        return w.as_source(y).and_then(|()| w.as_source(x));
    }
    for field in SOURCES {
        if let Some(operand) = y.operand(field).filter(|_| reads(&y, &x, field)) {
            let copy = w.vgpr()?;
            op!(w, "v_mov_b32", copy, operand)?;
            y.set(field, copy);
        }
    }
    w.as_source(x).and_then(|()| w.as_source(y))
}

/// A move fetches the first source from the other lanes.
pub fn split_dpp(w: &mut Writer<'_>, facts: &Facts, draft: Draft) -> Result {
    let source = draft.operand(Field::Src0).filter(|&it| registers::width(it) == 1).ok_or_else(|| w.no_match())?;
    let fetch = |destination| {
        let mut fetch = Draft { form: draft.form, ..Draft::alu("v_mov_b32", destination, &[source.into()]) };
        fetch.contents.extend(draft.contents.iter().filter(|(field, _)| DPP_FIELDS.contains(field)).copied());
        fetch
    };
    let fetched = w.vgpr()?;
    let plain = Draft { form: Default::default(), ..draft.clone() }.without(&DPP_FIELDS).with(Field::Src0, fetched);
    let has_full_masks = draft.immediate(Field::RowMask) & draft.immediate(Field::BankMask) == 15;
    if draft.get(Field::Dpp8).is_some() || has_full_masks && draft.immediate(Field::BoundCtrl) != 0 {
        return w.as_source(fetch(fetched)).and_then(|()| w.as_source(plain));
    }
    // Two moves over different old values agree in the lanes that DPP lets write.
    let (again, is_enabled) = (w.vgpr()?, w.mask()?);
    for (register, old) in [(fetched, 0), (again, 1)] {
        op!(w, "v_mov_b32", register, old)?;
        w.as_source(fetch(register))?;
    }
    op!(w, "v_cmp_eq_u32", is_enabled, fetched, again)?;
    let in_enabled_lanes = |w: &mut Writer<'_>| w.set_exec(is_enabled).and_then(|()| w.as_source(plain));
    if facts.kind == Kind::Cmpx { in_enabled_lanes(w) } else { w.keeping_exec(|w, _| in_enabled_lanes(w)) }
}

pub fn is_misaligned(w: &Writer<'_>, facts: &Facts) -> bool {
    w.to().aligns_vgpr_tuples() && facts.spans().any(starts_at_odd)
}

fn starts_at_odd(span: Span) -> bool {
    span.len() > 1 && span.first % 2 == 1
}

/// Puts operands of several registers at even ones.
pub fn align(w: &mut Writer<'_>, facts: &Facts, draft: Draft) -> Result {
    let (mut aligned, mut result) = (draft.clone(), None);
    for (field, operand) in draft.operands().filter(|&(_, it)| Span::of(it).is_some_and(starts_at_odd)) {
        require(matches!(operand, Operand::Vgpr { .. }), "several AGPRs start at an odd one")?;
        let copy = w.vgprs(registers::width(operand))?;
        if facts.reads.iter().any(|&(read, _)| read == field) {
            w.copy(copy, operand)?;
        }
        result = result.or((field == Field::Vdst).then_some((operand, copy)));
        aligned.set(field, copy);
    }
    let facts = w.pair.source.encode(&aligned)?;
    if facts.kind == Kind::Mfma {
        matrix::lower(w, &facts)?
    } else {
        w.scoped(|w| w.lower(&facts))?
    }
    result.map_or(Ok(()), |(destination, copy)| w.copy(destination, copy))
}

/// Moves one scalar source into a VGPR.
pub fn relieve_buses(w: &mut Writer<'_>, facts: &Facts, draft: Draft) -> Result {
    let is_movable = |&(field, operand): &(Field, Operand)| {
        let is_on_bus = matches!(operand, Operand::Literal(_)) || registers::scalars(operand) != 0;
        SOURCES.contains(&field) && is_on_bus && facts.inst.opcode().dwords(field) == Some(1)
    };
    let (field, operand) = draft.operands().filter(is_movable).last().ok_or_else(|| w.no_match())?;
    let copy = w.in_vgpr(operand)?;
    w.as_source(draft.with(field, copy))
}

/// On the first gfx11 processors, the result of a 64-bit multiply-add must not overlap a source.
pub fn separate_from_result(w: &mut Writer<'_>, draft: Draft) -> Result {
    let result = draft.operand(Field::Vdst).ok_or_else(|| w.no_match())?;
    let overlapping =
        Vec::from_iter(draft.operands().filter(|&(field, it)| field != Field::Vdst && overlap(it, result)));
    if let [(field, operand)] = overlapping[..] {
        let copy = w.vgprs(registers::width(operand))?;
        w.copy(copy, operand)?;
        return w.as_source(draft.with(field, copy));
    }
    let copy = w.vgprs(2)?;
    w.as_source(draft.with(Field::Vdst, copy))?;
    w.copy(result, copy)
}

/// gfx90a can misread a 64-bit shift's amount in the last of a block of eight VGPRs. A pair starts at an even one.
pub fn move_shift_amount(w: &mut Writer<'_>, draft: Draft) -> Result {
    let (amount, copy) = (draft.operand(Field::Src0).ok_or_else(|| w.no_match())?, dword(w.vgprs(2)?, 0));
    op!(w, "v_mov_b32", copy, amount)?;
    w.as_source(draft.with(Field::Src0, copy))
}
