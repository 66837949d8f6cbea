//! P4: on A0, an LDS instruction with two addresses corrupts LDS unless they are aligned. The patch replaces it with
//! two instructions that have one address each.

use super::{Change, Site};
use crate::analysis::banks::{BANK_SIZE, DESTINATION, FIRST, Mode, SECOND, THIRD, Tuple};
use crate::body::{Body, Operand, Valu};
use crate::encode::{WAIT_LDS, WAIT_TRANSLATIONS};
use crate::error::Reason;
use crate::scratch::Scratch;

/// The opcodes for 32 bits. That of `stride64` is one more.
const STORE: u32 = 0x0e;
const EXCHANGE: u32 = 0x2e;
const LOAD: u32 = 0x37;
const WIDE: u32 = 0x40;

/// The plain opcode for 32 bits, and the number of elements that an offset counts.
fn form(word: u32) -> Option<(u32, u32)> {
    let opcode = word >> 18 & 0xff & !WIDE;
    [STORE, EXCHANGE, LOAD]
        .into_iter()
        .find_map(|plain| Some((plain, *[1, 64].get(opcode.wrapping_sub(plain) as usize)?)))
}

pub fn matches(word: u32) -> bool {
    form(word).is_some()
}

#[derive(Clone, Copy)]
struct Half {
    address: u16,
    offset: u32,
    data: Option<u16>,
    result: Option<u16>,
}

pub fn patch(site: &Site<'_>, scratch: &mut Scratch<'_>) -> Result<Change, Reason> {
    let (word, registers) = (site.word(0), site.word(1));
    let (plain, stride) = form(word).expect("the site matches");
    let dwords: u16 = if word >> 18 & WIDE != 0 { 2 } else { 1 };
    let offsets = [word & 0xff, word >> 8 & 0xff].map(|offset| offset * stride * 4 * u32::from(dwords));
    let fits = |offset: u32| offset <= u16::MAX.into();

    // Most loads keep every register in its slot and bank, whatever those are.
    let keeps_slots = plain == LOAD && (registers >> 24) as u16 + dwords < BANK_SIZE && offsets.into_iter().all(fits);
    let known_mode = if keeps_slots { site.mode().ok() } else { Some(site.mode()?) };
    let mode = known_mode.unwrap_or(Mode(0));
    let register = |slot: u8| mode.register(slot, registers >> (8 * slot));
    let mut halves = [(0, SECOND), (1, THIRD)].map(|(index, data)| Half {
        address: register(FIRST),
        offset: offsets[usize::from(index)],
        data: (plain != LOAD).then(|| register(data)),
        result: (plain != STORE).then(|| register(DESTINATION) + index * dwords),
    });

    let mut body = Body::new(mode);
    let spoils = |first: &Half, second: &Half| {
        let tuple = |register, count| Tuple { is_placed: known_mode.is_some(), ..Tuple::new(register, count) };
        let inputs = [Some(tuple(second.address, 1)), second.data.map(|data| tuple(data, dwords))];
        first
            .result
            .is_some_and(|result| inputs.iter().flatten().any(|input| input.may_overlap(&tuple(result, dwords))))
    };
    let (is_one_address, mut held) = (offsets[0] == offsets[1], None);
    if spoils(&halves[0], &halves[1]) && (spoils(&halves[1], &halves[0]) || plain == EXCHANGE && is_one_address) {
        // The first pair is left for an address.
        let temporary = scratch.vgprs(2 + dwords)? + 2;
        held = halves[0].result.replace(temporary).map(|result| (result, temporary));
    } else if spoils(&halves[0], &halves[1]) || plain == STORE && is_one_address {
        // Of two values for one address, the first is stored.
        halves.reverse();
    }

    let mnemonics = match plain {
        STORE => ["ds_store_b32", "ds_store_b64"],
        EXCHANGE => ["ds_storexchg_rtn_b32", "ds_storexchg_rtn_b64"],
        _ => ["ds_load_b32", "ds_load_b64"],
    };
    let mnemonic = mnemonics[usize::from(dwords - 1)];
    for half in halves {
        match u16::try_from(half.offset) {
            Ok(offset) => body.lds(mnemonic, offset, half.address, half.data, half.result),
            Err(_) => with_large_offset(&mut body, mnemonic, half, dwords, scratch)?,
        }
    }
    // Later waits count one operation where there are now two.
    body.push([WAIT_LDS]);
    if let Some((result, temporary)) = held {
        (0..dwords).for_each(|dword| body.valu(Valu::Move, result + dword, &[Operand::Vector(temporary + dword)]));
    }
    body.finish().map(Change::Body)
}

/// The sum goes into the result, or else for a moment into the address itself, or else into a scratch register.
fn with_large_offset(
    body: &mut Body,
    mnemonic: &'static str,
    half: Half,
    dwords: u16,
    scratch: &mut Scratch<'_>,
) -> Result<(), Reason> {
    let Half { address, offset, data, result } = half;
    let holds = |tuple: Option<u16>, register| tuple.is_some_and(|first| (first..first + dwords).contains(&register));
    let borrowed = Some(address).filter(|&it| !holds(result, it));
    let sum = result.into_iter().chain(borrowed).find(|&it| !holds(data, it)).map_or_else(|| scratch.vgprs(1), Ok)?;
    // An earlier load may be about to write that register, or an access that is replayed to read it.
    body.push([WAIT_LDS, WAIT_TRANSLATIONS]);
    body.valu(Valu::Add, sum, &[Operand::Literal(offset), Operand::Vector(address)]);
    body.lds(mnemonic, 0, sum, data, result);
    if Some(sum) == borrowed {
        body.valu(Valu::Add, sum, &[Operand::Literal(offset.wrapping_neg()), Operand::Vector(sum)]);
    }
    Ok(())
}
