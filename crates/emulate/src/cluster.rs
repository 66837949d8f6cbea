//! Runs each cluster load as the global load of the same size, since the emulator puts no workgroup in a cluster.

use waveport_isa::{Decoder, Inst};

/// The global load that has the same operands, or any other instruction as it is. `code` starts with it.
pub fn without_multicast(inst: Inst, code: &[u8], decoder: Decoder) -> Inst {
    const OPCODE_BITS: u128 = 0xff << 14;
    let Some(kind) = inst.opcode().mnemonic().strip_prefix("cluster_") else { return inst };
    let mut bits = [0; 16];
    bits[..inst.size() as usize].copy_from_slice(&code[..inst.size() as usize]);
    let with_opcode =
        |opcode: u128| decoder.decode(&(u128::from_le_bytes(bits) & !OPCODE_BITS | opcode << 14).to_le_bytes());
    let mut siblings = (0..256).filter_map(|opcode| with_opcode(opcode).ok());
    siblings.find(|it| it.opcode().mnemonic().strip_prefix("global_") == Some(kind)).unwrap_or(inst)
}
