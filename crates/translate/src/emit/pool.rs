//! Emits the code that keeps a workgroup's LDS in a slot of the [pool](crate::lds_pool) in device memory.
//!
//! The first work-item claims a slot, and the last one to end frees it. Hardware LDS holds only the slot's number and
//! the count of work-items that are still running.

use waveport_lift::ir::Input;
use waveport_object::link::LDS_POOL_SYMBOL;

use super::{Emitter, Operand, word};
use crate::lds_pool::{FIRST_FLAG, HEADER_BYTES, LDS_BYTES, SLOT_BYTES};

const GLOBAL: &str = "ptr addrspace(1)";
const NUMBER: &str = "ptr addrspace(3) inttoptr (i32 16 to ptr addrspace(3))";
const RUNNING: &str = "ptr addrspace(3) inttoptr (i32 20 to ptr addrspace(3))";
const BARRIER: &str = "fence syncscope(\"workgroup\") release
    call void @llvm.amdgcn.s.barrier()
    fence syncscope(\"workgroup\") acquire";

impl Emitter<'_> {
    /// What follows the prologue, up to a block that is left open.
    pub(super) fn claim_slot(&mut self) -> String {
        let launched = self.input(Input::Launched);
        let [x, y, z] = [0, 1, 2].map(|axis| self.input(Input::WorkitemId(axis)));
        let ids = [y, z].iter().fold(x, |ids, id| self.binary("or", &ids, id));
        let is_origin = self.compare("eq", &ids, 0);
        let (is_first, group) = (self.binary("and", &launched, &is_origin), self.input(Input::WorkgroupId(0)).name);
        format!(
            "%flags = getelementptr i8, {GLOBAL} @{LDS_POOL_SYMBOL}, i32 {FIRST_FLAG}
            br {is_first}, label %search, label %announced
            search:
            %slots = load i32, {GLOBAL} @{LDS_POOL_SYMBOL}
            br label %try
            try:
            %turn = phi i32 [{group}, %search], [%next_turn, %try]
            %next_turn = add i32 %turn, 1
            %tried = urem i32 %turn, %slots
            %tried_flag = getelementptr i32, {GLOBAL} %flags, i32 %tried
            %holder = atomicrmw xchg {GLOBAL} %tried_flag, i32 1 syncscope(\"agent\") acquire
            %is_free = icmp eq i32 %holder, 0
            br i1 %is_free, label %announce, label %try
            announce:
            store i32 %tried, {NUMBER}
            store i32 0, {RUNNING}
            br label %announced
            announced:
            {BARRIER}
            %weight = zext {launched} to i32
            %earlier = atomicrmw add {RUNNING}, i32 %weight syncscope(\"workgroup\") monotonic
            {BARRIER}
            %read_number = load i32, {NUMBER}
            %number = call i32 @llvm.amdgcn.readfirstlane(i32 %read_number)
            %slot_offset = mul i32 %number, {SLOT_BYTES}
            %pool_offset = add i32 %slot_offset, {HEADER_BYTES}
            %slot = getelementptr i8, {GLOBAL} @{LDS_POOL_SYMBOL}, i32 %pool_offset\n"
        )
    }

    /// The block that stands for the kernel's end. Stores are written back first, lest they land on the next holder's.
    pub(super) fn free_slot(&self) -> String {
        format!(
            "end:
            fence syncscope(\"agent\") release
            %running = atomicrmw sub {RUNNING}, i32 %weight syncscope(\"workgroup\") acq_rel
            %is_only = icmp eq i32 %running, 1
            %is_counted = icmp eq i32 %weight, 1
            %is_last = and i1 %is_only, %is_counted
            br i1 %is_last, label %free, label %ended
            free:
            %flag = getelementptr i32, {GLOBAL} %flags, i32 %number
            store atomic i32 0, {GLOBAL} %flag syncscope(\"agent\") release, align 4
            br label %ended
            ended:
            ret void\n"
        )
    }

    /// An access that is out of range goes to the spare bytes at the slot's end.
    pub(super) fn in_slot(&mut self, address: &Operand, bytes: u8) -> Operand {
        let is_within = self.is_within_slot(address, bytes);
        let address = self.select(&is_within, address, &word(LDS_BYTES));
        self.offset(&Operand::new(GLOBAL, "%slot"), &address)
    }

    /// `pointer`, unless the flat `address` lies in LDS.
    pub(super) fn flat_or_slot(&mut self, address: &Operand, pointer: &Operand, bytes: u8) -> Operand {
        let (aperture, base) = (self.with_constant("and", address, -1 << 32), self.input(Input::SharedBase));
        let is_lds = self.compare("eq", &aperture, base.name);
        let offset = self.cast("trunc", address, "i32");
        let inside = self.in_slot(&offset, bytes);
        let inside = self.cast("addrspacecast", &inside, "ptr");
        self.select(&is_lds, &inside, pointer)
    }
}
