//! Lifts formatted buffer loads and stores, which convert between a format in memory and 32-bit or 16-bit values.
//!
//! The components must have 8, 16 or 32 bits. The IR traps in the cases that the manuals leave undefined: a missing
//! component, and a value that would have to be rounded or truncated to fit.

use waveport_isa::Field;

use super::range::Range;
use super::{Data, Place, count, descriptor, scope};
use crate::Unsupported::Undefined;
use crate::context::{Context, Handler, handler};
use crate::expr::Expr;
use crate::ir::{Kind, Space};
use crate::number::{F16, F32, F64, U32, U64};
use crate::vector::convert;

/// Number formats. Those from 0 to 5 alternate between unsigned and signed.
const SCALED: u64 = 2;
const INTEGER: u64 = 4;
const FLOAT: u64 = 7;
/// For each data format, a nibble: the bytes in a component, and the components. Both are 0 for the packed formats.
const COMPONENT_BYTES: u64 = 0x0442_4100_0024_1210;
const COMPONENTS: u64 = 0x0434_2400_0021_2110;
/// A selector names the constants 0 and 1, or from here on a component.
const FIRST_COMPONENT: u64 = 4;

/// What a mnemonic such as `load_format_d16_xyz` or `store_d16_hi_format_x` says.
#[derive(Clone, Copy)]
struct Form {
    values: u16,
    has_halves: bool,
    starts_high: bool,
}

pub(super) fn resolve(name: &str) -> Option<Handler> {
    let values = name.rsplit_once('_')?.1.len() as u16;
    let form = Form { values, has_halves: name.contains("d16"), starts_high: name.contains("_hi") };
    let is_load = name.starts_with("load");
    Some(handler(move |cx| {
        cx.refuse_if(cx.machine.processor.has_wide_buffer_descriptors(), Undefined("buffer formats on this processor"));
        count(cx, Space::Global, is_load);
        let first = cx.vector_register(Field::Vdata, if form.has_halves { values.div_ceil(2) } else { values });
        if is_load { load(cx, form, first) } else { store(cx, form, first) }
    }))
}

struct Format<'a> {
    /// Of each component.
    bytes: Expr<'a>,
    components: Expr<'a>,
    number: Expr<'a>,
    /// Three bits for each value.
    selectors: Expr<'a>,
    element: Place<'a>,
}

impl<'a> Format<'a> {
    /// A `tbuffer` instruction has its own format. The others take the descriptor's.
    fn new(cx: &Context<'a>) -> Self {
        const IN_ORDER: u64 = 0o7654;
        let settings = descriptor::<4>(cx, Field::Srsrc)[3];
        let (code, selectors) = match cx.has(Field::Format) {
            true => (cx.constant(U32, cx.imm(Field::Format)), cx.constant(U32, IN_ORDER)),
            false if !cx.machine.processor.has_unified_buffer_formats() => {
                (settings.field(15, 4) | settings.field(12, 3) << 4, settings)
            }
            false => {
                (settings.field(12, if cx.machine.processor.has_short_buffer_formats() { 6 } else { 7 }), settings)
            }
        };
        let as_on_gfx9 = |found: Expr<'a>, (unified, [data, number]): (u64, [usize; 2])| {
            code.equals(unified).select(code.constant((data | number << 4) as u64), found)
        };
        let code = match !cx.machine.processor.has_unified_buffer_formats() {
            true => code,
            false => (1..).zip(cx.inst.unified_buffer_formats()).fold(code.constant(0), as_on_gfx9),
        };
        let look_up = |table| (cx.constant(U64, table) >> ((code & 15) << 2)).low() & 15;
        let (bytes, components) = (look_up(COMPONENT_BYTES), look_up(COMPONENTS));
        let element = Range::new(cx, scope(cx)).element(cx, bytes * components);
        Self { bytes, components, number: code >> 4, selectors, element }
    }

    fn is_integer(&self) -> Expr<'a> {
        (self.number & !1).equals(INTEGER)
    }

    /// Whether memory holds floats of the registers' own width.
    fn has_same_floats(&self, form: Form) -> Expr<'a> {
        self.number.equals(FLOAT) & self.bytes.equals(if form.has_halves { 2 } else { 4 })
    }

    /// Where a component lies, for each width that it may have. The mask is empty for all but one.
    fn places(&self, component: Expr<'a>, is_used: Expr<'a>) -> impl Iterator<Item = Place<'a>> {
        let address = self.element.address + (component * self.bytes).resize(self.element.address.number);
        [1, 2, 4].into_iter().filter_map(move |bytes| {
            let mask = self.element.mask & (is_used & self.bytes.equals(u64::from(bytes)));
            (mask.as_constant() != Some(0)).then(|| Place { mask, address, ..self.element.resized(bytes) })
        })
    }

    /// A component's low bits as an integer of its sign.
    fn extend(&self, bits: Expr<'a>) -> Expr<'a> {
        let above = bits.constant(32) - (self.bytes << 3);
        self.number.bit(0).select((bits.signed() << above >> above).unsigned(), bits.unsigned() << above >> above)
    }

    /// The f32 that a component stands for. The f64 product rounds to the quotient.
    fn single(&self, bits: Expr<'a>) -> Expr<'a> {
        let whole = convert(self.extend(bits).signed(), F64);
        let by_sign = |unsigned: f64| self.number.bit(0).select(whole.constant(2.0 / (unsigned - 1.0)), 1.0 / unsigned);
        let normalised = (whole * self.bytes.equals(1).select(by_sign(255.0), by_sign(65535.0))).max(-1.0);
        let fixed = convert(self.number.less(SCALED).select(normalised, whole), F32);
        self.number.equals(FLOAT).select(convert(bits.low().cast(F16), F32), fixed).unsigned()
    }
}

fn trap_if<'a>(cx: &Context<'a>, condition: Expr<'a>) {
    cx.builder.effect(Kind::TrapIf, &[condition & cx.ballot(cx.exec()).differs(0)]);
}

fn load<'a>(cx: &Context<'a>, form: Form, first: u16) {
    let format = Format::new(cx);
    let (is_integer, is_narrow) = (format.is_integer(), (format.bytes - 1).less(2));
    let is_copied =
        format.has_same_floats(form) | is_integer & if form.has_halves { is_narrow } else { format.bytes.differs(0) };
    let is_converted = format.number.less(INTEGER) & is_narrow | format.number.equals(FLOAT) & format.bytes.equals(2);
    trap_if(cx, if form.has_halves { !is_copied } else { !is_copied & !is_converted });
    let value = |position: u16| {
        let selector = format.selectors.field(3 * u64::from(position), 3);
        let (component, is_loaded) = (selector - FIRST_COMPONENT, selector.at_least(FIRST_COMPONENT));
        trap_if(cx, selector.at_least(2) & component.at_least(format.components));
        let places = format.places(component, is_loaded);
        let bits = places.fold(selector.constant(0), |bits, place| place.mask.select(place.read()[0], bits));
        let one = is_integer.select(bits.constant(1), if form.has_halves { 0x3c00 } else { 0x3f80_0000 });
        is_loaded.select(is_copied.select(format.extend(bits), format.single(bits)), one * selector)
    };
    let values: Vec<_> = (0..form.values).map(value).collect();
    for (register, values) in (first..).zip(values.chunks(if form.has_halves { 2 } else { 1 })) {
        let (dword, high_half) = match *values {
            [low, high] => (low.low().pack(high.low()), None),
            _ => (values[0], form.has_halves.then_some(form.starts_high)),
        };
        Data { bytes: 4, is_signed: false, high_half }.write_registers(cx, register, &[dword], cx.exec());
    }
}

fn store(cx: &Context<'_>, form: Form, first: u16) {
    let format = Format::new(cx);
    let is_integer = format.is_integer() & format.bytes.differs(0);
    trap_if(cx, !(format.has_same_floats(form) | is_integer) | format.components.at_least(u64::from(form.values) + 1));
    for position in 0..form.values {
        let component = cx.constant(U32, position.into());
        let is_stored = component.less(format.components);
        trap_if(
            cx,
            is_stored & format.selectors.field(3 * u64::from(position), 3).differs(component + FIRST_COMPONENT),
        );
        let value = if form.has_halves {
            let half = cx.read_vectors(first + position / 2, U32).half(form.starts_high || position % 2 == 1);
            format.number.bit(0).select(half.signed().resize(U32), half.resize(U32))
        } else {
            cx.read_vectors(first + position, U32)
        };
        cx.trap_if_any(format.element.mask & is_stored & format.extend(value).differs(value));
        format.places(component, is_stored).for_each(|place| place.write(&[value]));
    }
}
