//! Tests the buffer descriptors of gfx9 to gfx12: range checks, formats and scalar accesses.

use waveport_target::Processor;

use crate::generations::{GFX10, GFX11, GFX12, GFX900, GFX1010};
use crate::harness::{dwords, examples, single};

/// Runs `text` with a descriptor in `s[16:19]`, whose memory holds the first two inputs, the third and a zero.
fn with_buffer(stride: u32, size: u32, settings: u32, text: &str) -> String {
    format!(
        "v_mov_b32 v3, v4; v_mov_b32 v4, v6; v_mov_b32 v5, 0; global_store_dwordx4 v[12:13], v[2:5], off; WAIT
         s_mov_b32 s16, s8; s_or_b32 s17, s9, {stride} << 16; s_mov_b32 s18, {size}; s_mov_b32 s19, {settings:#x}
         s_mov_b32 s20, 4; v_mov_b32 v10, 1; v_mov_b32 v11, 4; {text}"
    )
}

const READ_BACK: &str = "WAIT; global_load_dwordx2 v[8:9], v[12:13], off";

#[test]
fn from_gfx10_on_a_field_chooses_the_range_check() {
    let load = |check: u32, stride, size, operands| {
        with_buffer(stride, size, 20 << 12 | check << 28, &format!("buffer_load_dwordx2 v[8:9], {operands}"))
    };
    let (raw, indexed) = ("v11, s[16:19], s20 offen", "v10, s[16:19], s21 idxen");
    let cases = [
        (load(3, 0, 12, raw), dwords(3, 0)),
        (load(3, 0, 8, raw), 0),
        (load(2, 0, 1, raw), dwords(3, 0)),
        (load(2, 0, 0, raw), 0),
        (load(1, 4, 2, indexed), dwords(2, 3)),
        (load(1, 4, 1, indexed), 0),
        (load(0, 4, 2, indexed), dwords(2, 0)),
        (load(0, 4, 1, indexed), 0),
    ]
    .map(|(text, result)| (format!("s_mov_b32 s21, 0; {text}"), result));
    let cases = cases.each_ref().map(|(text, result)| (text.as_str(), [1, 2, 3], *result));
    examples(&[GFX10, GFX11, GFX12].concat(), &cases);
}

/// The assembler knows each generation's number for a format. `name` is such as `8_8_UINT`.
fn typed(processor: Processor, name: &str, instruction: &str) -> String {
    let (data, number) = name.rsplit_once('_').unwrap();
    let format = match processor {
        Processor::GFX900 => format!("BUF_DATA_FORMAT_{data},BUF_NUM_FORMAT_{number}"),
        _ => format!("BUF_FMT_{name}"),
    };
    let (mnemonic, registers) = instruction.split_once(' ').unwrap();
    let check = if processor == Processor::GFX900 { 0 } else { 3 << 28 };
    let access = format!("s_mov_b32 s21, 0; tbuffer_{mnemonic} {registers}, off, s[16:19], s21 format:[{format}]");
    with_buffer(0, 16, check | 4 << 15, &access)
}

#[test]
fn typed_loads_convert_each_number_format() {
    let pair = |low: f32, high: f32| dwords(low.to_bits(), high.to_bits());
    let cases = [
        ("8_8_UINT", "load_format_xy v[8:9]", dwords(0x80, 0xfe)),
        ("8_8_SINT", "load_format_xy v[8:9]", dwords(-128i32 as u32, -2i32 as u32)),
        ("8_8_UNORM", "load_format_xy v[8:9]", pair(128.0 / 255.0, 254.0 / 255.0)),
        ("8_8_8_8_SNORM", "load_format_xy v[8:9]", pair(-1.0, -2.0 / 127.0)),
        ("16_16_UNORM", "load_format_xy v[8:9]", pair(65152.0 / 65535.0, 15360.0 / 65535.0)),
        ("16_16_SNORM", "load_format_xy v[8:9]", pair(-384.0 / 32767.0, 15360.0 / 32767.0)),
        ("16_16_USCALED", "load_format_xy v[8:9]", pair(65152.0, 15360.0)),
        ("16_SSCALED", "load_format_x v8", single(-384.0)),
        ("16_16_16_16_FLOAT", "load_format_xyz v[7:9]", pair(1.0, -2.0)),
        ("32_32_32_FLOAT", "load_format_xyz v[7:9]", dwords(0x1234_c000, 7)),
        ("8_8_SINT", "load_format_d16_xy v8", 0xfffe_ff80),
        ("16_16_16_16_UINT", "load_format_d16_xyz v[7:8]", 0xdddd_c000),
    ];
    for processor in [GFX900, GFX1010, GFX11, GFX12].concat() {
        let texts = cases.map(|(format, instruction, _)| typed(processor, format, instruction));
        let inputs = [0x3c00_fe80, 0x1234_c000, 7];
        examples(
            &[processor],
            &Vec::from_iter(texts.iter().zip(cases).map(|(text, it)| (text.as_str(), inputs, it.2))),
        );
    }
}

#[test]
fn typed_stores_write_only_the_components_of_the_format() {
    let cases = [
        ("8_8_SINT", "store_format_xyz v[22:24]", 0x1111_1111_1111_05fd),
        ("32_FLOAT", "store_format_xy v[22:23]", 0x1111_1111_ffff_fffd),
        ("16_16_FLOAT", "store_format_d16_xy v22", 0x1111_1111_ffff_fffd),
    ];
    for processor in [GFX900, GFX1010, GFX11, GFX12].concat() {
        for (format, instruction, result) in cases {
            let text =
                format!("v_mov_b32 v22, -3; v_mov_b32 v23, 5; {}; {READ_BACK}", typed(processor, format, instruction));
            examples(&[processor], &[(&text, [0x1111_1111; 3], result)]);
        }
    }
}

#[test]
fn a_formatted_load_takes_its_format_and_selectors_from_the_descriptor() {
    // `16_16_UINT` in each numbering, and the selectors for y and the constant 1.
    for (processors, format) in [(GFX900, 4 << 12 | 5 << 15), (GFX10, 27 << 12 | 3 << 28), (GFX11, 27 << 12 | 3 << 28)]
    {
        let text = |size| with_buffer(0, size, format | 0o15, "buffer_load_format_xy v[8:9], off, s[16:19], 0");
        examples(processors, &[(&text(4), [0x7_0005, 0, 0], dwords(7, 1)), (&text(3), [0x7_0005, 0, 0], dwords(0, 1))]);
    }
}

#[test]
fn scalar_buffer_accesses_stay_in_range() {
    let load =
        with_buffer(0, 8, 0, "s_buffer_load_dwordx2 s[22:23], s[16:19], 4; WAIT; v_mov_b32 v8, s22; v_mov_b32 v9, s23");
    examples(&[GFX900, GFX10, GFX11, GFX12].concat(), &[(&load, [1, 2, 3], 2)]);
    let change = |size, text| with_buffer(0, size, 0, &format!("{text} s20, s[16:19], 4; {READ_BACK}"));
    examples(
        &[GFX900, GFX1010].concat(),
        &[
            (&change(8, "s_buffer_store_dword"), [1, 2, 3], dwords(1, 4)),
            (&change(8, "s_buffer_atomic_add"), [1, 2, 3], dwords(1, 6)),
            (&change(4, "s_buffer_atomic_add"), [1, 2, 3], dwords(1, 2)),
        ],
    );
}
