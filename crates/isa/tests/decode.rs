//! Tests the decoder's public interface: operands by field name, and errors instead of panics on bad input.

use waveport_isa::{
    DecodeError, Decoder, Field, Flag, InlineFloat, Inst, Opcode, Operand, Special, ValueType, src_mods,
};
use waveport_target::{Generation, Processor, WaveSize};

fn decoder(processor: Processor) -> Decoder {
    Decoder::new(processor, processor.default_wave_size()).unwrap()
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[track_caller]
fn decode(processor: Processor, words: &[u32], text: &str) -> Inst {
    let inst = decoder(processor).decode(&bytes(words)).unwrap();
    assert_eq!((inst.to_string().as_str(), inst.size() as usize), (text, 4 * words.len()));
    inst
}

#[test]
fn true16_registers_take_their_halves_from_op_sel() {
    let inst =
        decode(Processor::GFX1250, &[0xd532_5001, 0x2002_0702], "v_add_f16_e64 v1.h, -v2.l, v3.h op_sel:[0,1,1]");
    assert_eq!(inst.opcode().mnemonic(), "v_add_f16");
    assert_eq!(inst.operand(Field::Vdst), Some(Operand::VgprHalf { index: 1, high: true }));
    assert_eq!(inst.operand(Field::Src0), Some(Operand::VgprHalf { index: 2, high: false }));
    assert_eq!(inst.operand(Field::Src1), Some(Operand::VgprHalf { index: 3, high: true }));
    assert_eq!(inst.imm(Field::Src0Modifiers), Some(src_mods::NEG | src_mods::DST_OP_SEL));
    assert_eq!(inst.value_type(Field::Src0), Some(ValueType::F16));
    assert_eq!((inst.operand(Field::Src2), inst.imm(Field::Src0)), (None, None));
}

#[test]
fn the_halves_of_a_dual_instruction_share_one_literal() {
    let text = "v_dual_mov_b32 v0, 0x1234 :: v_dual_fmaak_f32 v3, v1, v2, 0x1234";
    let inst = decode(Processor::GFX1250, &[0xca02_00ff, 0x0002_0501, 0x1234], text);
    assert_eq!((inst.opcode().mnemonic(), inst.opcode().dual_mnemonic()), ("v_dual_mov_b32", Some("v_dual_fmaak_f32")));
    assert_eq!(inst.operand(Field::VdstY), Some(Operand::Vgpr { index: 3, dwords: 1 }));
    assert_eq!([inst.operand(Field::Src0X), inst.operand(Field::Imm)], [Some(Operand::Literal(0x1234)); 2]);
}

#[test]
fn a_64_bit_literal_adds_eight_bytes() {
    let inst = decode(Processor::GFX1250, &[0xbeea_01fe, 1, 2], "s_mov_b64 vcc, 0x200000001");
    assert_eq!(inst.operand(Field::Src0), Some(Operand::Literal64(0x2_0000_0001)));
    assert_eq!(inst.operand(Field::Sdst), Some(Operand::Special { register: Special::VccLo, dwords: 2 }));
}

#[test]
fn global_offsets_are_sign_extended() {
    let inst = decode(Processor::GFX942, &[0xdc50_9ff0, 0x01ff_0002], "global_load_dword a1, v[2:3], off offset:-16");
    assert!(inst.opcode().has(Flag::FlatGlobal));
    assert_eq!((inst.imm(Field::Offset), inst.operand(Field::Saddr)), (Some(-16), None));
    assert_eq!(inst.operand(Field::Vdst), Some(Operand::Agpr { index: 1, dwords: 1 }));
}

#[test]
fn a_dpp_pattern_that_llvm_misreads_is_printed_as_encoded() {
    decode(Processor::GFX1250, &[0x7e00_54e9, 0x0000_be01], "v_rcp_f32_dpp v0, v1 dpp8:[6,7,2,0,0,0,0,0]");
}

#[test]
fn a_misaligned_register_pair_decodes_but_is_not_legal() {
    let text = "v_mov_b64_e32 v[1:2]/*Invalid register, operand has 'VReg_64_Align2' register class*/, 0";
    assert!(!decode(Processor::GFX942, &[0x7e02_7080], text).has_legal_operands());
    assert!(decode(Processor::GFX942, &[0x7e04_7080], "v_mov_b64_e32 v[2:3], 0").has_legal_operands());
}

#[test]
fn inline_floats_have_the_same_value_in_every_width() {
    let bits = |float: InlineFloat| (float.f16_bits(), float.bf16_bits(), float.f32_bits(), float.f64_bits());
    assert_eq!(bits(InlineFloat::MinusFour), (0xc400, 0xc080, (-4.0_f32).to_bits(), (-4.0_f64).to_bits()));
    assert_eq!(bits(InlineFloat::InverseTwoPi), (0x3118, 0x3e22, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882));
}

#[test]
fn a_missing_literal_is_told_from_an_unknown_word() {
    let decoder = decoder(Processor::GFX942);
    assert_eq!(decoder.decode(&bytes(&[0x7e00_02ff])), Err(DecodeError::Truncated));
    assert_eq!(decoder.decode(&[0, 0]), Err(DecodeError::Truncated));
    assert_eq!(decoder.decode(&bytes(&[!0, 0])), Err(DecodeError::Invalid { word: !0 }));
}

#[test]
fn every_processor_from_gfx900_on_has_a_decoder_and_no_older_one() {
    for &processor in Processor::ALL {
        let decoder = Decoder::new(processor, WaveSize::W64);
        assert_eq!(decoder.is_ok(), processor.generation() >= Generation::Gfx9, "{}", processor.name());
        assert!(decoder.iter().flat_map(Decoder::opcodes).all(|opcode| opcode.index() < Opcode::COUNT));
    }
}

#[test]
fn damaged_instructions_never_panic_or_reach_past_their_bytes() {
    for processor in [Processor::GFX900, Processor::GFX950, Processor::GFX1030, Processor::GFX1100, Processor::GFX1250]
    {
        let decoder = decoder(processor);
        for opcode in decoder.opcodes() {
            let original = opcode.sample(&decoder, 0).unwrap();
            let flipped = (0..8 * original.len()).map(|bit| {
                let mut bytes = original.clone();
                bytes[bit / 8] ^= 1 << (bit % 8);
                bytes
            });
            for bytes in flipped.chain((0..original.len()).map(|length| original[..length].to_vec())) {
                let Ok(inst) = decoder.decode(&bytes) else { continue };
                assert!(inst.size() as usize <= bytes.len());
                assert!(inst.to_string().starts_with(inst.opcode().mnemonic()));
            }
        }
    }
}

#[test]
fn a_scale_prefix_decodes_whatever_its_unused_source_holds() {
    let text = "v_wmma_scale_f32_16x16x128_f8f6f4 v[48:55], v[32:47], v[16:31], v[48:55], v91, v67";
    for operands in [0x0402_875b, 0x0202_875b] {
        decode(Processor::GFX1250, &[0xcc35_0000, operands, 0xcc33_0030, 0x04c2_2120], text);
    }
}

#[test]
fn unused_register_fields_are_ignored_as_the_hardware_ignores_them() {
    let cases: [(_, &[u32], _); 5] = [
        (Processor::GFX1100, &[0xd800_0000, 0x0700_0201], "ds_add_u32 v1, v2"),
        (Processor::GFX900, &[0xd86c_0000, 0x0405_0601], "ds_read_b32 v4, v1"),
        (Processor::GFX1100, &[0xdc52_0000, 0x0100_0700], "global_load_b32 v1, v0, s[0:1]"),
        (Processor::GFX1201, &[0xee06_8000, 0x0080_0009, 0], "global_store_b32 v0, v1, s[0:1]"),
        (Processor::GFX1030, &[0xbe80_1f05], "s_getpc_b64 s[0:1]"),
    ];
    for (processor, words, text) in cases {
        assert_eq!(decoder(processor).decode(&bytes(words)).unwrap().to_string(), text);
    }
}
