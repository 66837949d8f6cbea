//! Tests that an observer sees a launch's accesses, fences and barriers, in their order.

use waveport_emulate::{Answer, Device, Event, LaneAccess, Launch, Location, Observer, Operation, WaveId};
use waveport_lift::ir::{Atomic, Fence, Scope};
use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::compile_c;

#[derive(Default)]
struct Record {
    instructions: u64,
    events: Vec<(WaveId, Seen)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Seen {
    Access(Operation, Option<usize>, Location, usize, Scope),
    Other(Event),
}

impl Observer for Record {
    fn instruction(&mut self, _: WaveId, _: u64, _: u64) {
        self.instructions += 1;
    }

    fn event(&mut self, wave: WaveId, event: Event) {
        self.events.push((wave, Seen::Other(event)));
    }

    fn access(&mut self, wave: WaveId, it: &LaneAccess) -> Answer {
        self.events.push((wave, Seen::Access(it.operation, it.lane, it.location, it.bytes, it.scope)));
        Answer::default()
    }
}

#[test]
fn an_observer_sees_each_access_fence_and_barrier_with_its_scope() {
    let source = "KERNEL void k(u32 *p) {
        SHARED u32 tile[64];
        volatile u32 own[8];
        tile[THREAD_X] = p[THREAD_X];
        own[THREAD_X % 8] = 1;
        SYNC_THREADS();
        __scoped_atomic_fetch_add(p + 64 + THREAD_X, tile[63 - THREAD_X], __ATOMIC_ACQ_REL, __MEMORY_SCOPE_DEVICE);
    }";
    let code = compile_c(source, Processor::GFX1201, &[]);
    let (object, mut device, mut record) = (CodeObject::parse(&code).unwrap(), Device::new(0), Record::default());
    let (module, buffer) = (device.load(&object).unwrap(), device.upload(vec![0; 512]));
    let launch = Launch::new([1, 1, 1], [64, 1, 1], vec![buffer.to_le_bytes().into()]);
    let stats = device.observe(&module, object.find_kernel("k").unwrap(), &launch, &mut record).unwrap();
    assert_eq!(record.instructions, stats.instructions);

    let position = |index: u32, wanted: Seen| {
        let found = record.events.iter().rposition(|&(wave, event)| wave.index == index && event == wanted);
        found.unwrap_or_else(|| panic!("wave {index} has no {wanted:?}"))
    };
    for item in 0..64_u64 {
        let (wave, lane) = (item as u32 / 32, item as usize % 32);
        let access = |operation, location, scope| Seen::Access(operation, Some(lane), location, 4, scope);
        let events = [
            access(Operation::Load, Location::Global(buffer + 4 * item), Scope::Workgroup),
            access(Operation::Store, Location::Lds(4 * item), Scope::Workgroup),
            Seen::Other(Event::BarrierSignal),
            Seen::Other(Event::BarrierPassed),
            access(Operation::Load, Location::Lds(4 * (63 - item)), Scope::Workgroup),
            access(
                Operation::Atomic { op: Atomic::Add, has_result: false },
                Location::Global(buffer + 256 + 4 * item),
                Scope::Device,
            ),
            Seen::Other(Event::Fence(Fence::Invalidate, Scope::Device)),
            Seen::Other(Event::End),
        ];
        assert!(events.map(|event| position(wave, event)).is_sorted(), "work-item {item}");
        assert!(
            position(1 - wave, Seen::Other(Event::BarrierSignal)) < position(wave, Seen::Other(Event::BarrierPassed))
        );
    }
    let is_scratch = |(_, event): &&(WaveId, Seen)| matches!(event, Seen::Access(_, _, Location::Scratch { .. }, ..));
    assert_eq!(record.events.iter().filter(is_scratch).count(), 64);
}
