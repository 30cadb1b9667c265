use super::Location::{Device, Host};
use super::*;
use crate::memory::mapping::Mapping;
use crate::memory::{FaultsOn, PAGE, Reach, View};

/// Two GPUs, and four granules of memory.
struct Machine {
    memory: &'static Memory,
    views: [View; 2],
    range: Range<u64>,
    seen: Traffic,
    _pageable: Option<Mapping>,
}

impl Machine {
    fn new(faults_on: FaultsOn, pageable: Option<Mapping>) -> Self {
        let memory = &*Box::leak(Box::new(Memory::new([0, 0])));
        let start = match &pageable {
            Some(mapping) => mapping.start().next_multiple_of(GRANULE),
            None => memory.allocate_managed(4 * GRANULE).unwrap().start(),
        };
        let view =
            |device| View::new(memory, Reach::Kernel { device, pageable: true }).faulting_on(faults_on);
        let range = start..start + 4 * GRANULE;
        Self { memory, views: [0, 1].map(view), range, seen: Traffic::default(), _pageable: pageable }
    }

    fn managed() -> Self {
        Self::new(FaultsOn::Managed, None)
    }

    fn pageable(faults_on: FaultsOn) -> Self {
        Self::new(faults_on, Some(Mapping::lazy(5 * GRANULE).unwrap()))
    }

    /// Faults and migrations since the last time of asking.
    fn traffic(&mut self) -> (u64, u64) {
        let before = std::mem::replace(&mut self.seen, self.memory.traffic());
        (self.seen.faults - before.faults, self.seen.migrations - before.migrations)
    }

    fn sweep(&mut self, device: usize, access: Access) -> (u64, u64) {
        let view = &mut self.views[device];
        view.refresh();
        for address in self.range.clone().step_by(PAGE as usize / 2) {
            match access {
                Access::Read => _ = view.load(address, 8).unwrap(),
                Access::Write => view.store(address, 8, 1).unwrap(),
            }
        }
        self.traffic()
    }

    fn prefetch(&mut self, to: Location) -> (u64, u64) {
        self.memory.prefetch(self.range.clone(), to);
        self.traffic()
    }

    fn advise(&mut self, advice: Advice) {
        self.memory.advise(self.range.clone(), advice);
        assert_eq!(self.traffic(), (0, 0));
    }
}

#[test]
fn each_granule_faults_once_until_it_is_taken_away() {
    for mut machine in [Machine::managed(), Machine::pageable(FaultsOn::ManagedAndPageable)] {
        assert_eq!(machine.sweep(0, Access::Read), (4, 4));
        assert_eq!(machine.sweep(0, Access::Write), (0, 0));
        assert_eq!(machine.sweep(1, Access::Read), (4, 4));
        assert_eq!(machine.sweep(0, Access::Read), (4, 4));
        assert_eq!(machine.prefetch(Host), (0, 4));
        assert_eq!(machine.sweep(0, Access::Read), (4, 4));
    }
}

#[test]
fn a_prefetch_spares_the_faults_of_the_pages_that_it_covers() {
    let mut machine = Machine::managed();
    machine.memory.prefetch(machine.range.start + 1..machine.range.end - PAGE - 1, Device(0));
    assert_eq!(machine.traffic(), (0, 4));
    assert_eq!(machine.sweep(0, Access::Write), (1, 1));
    assert_eq!(machine.prefetch(Device(0)), (0, 0));
}

#[test]
fn coherent_and_integrated_gpus_fault_on_less() {
    assert_eq!(Machine::pageable(FaultsOn::Managed).sweep(0, Access::Write), (0, 0));
    assert_eq!(Machine::new(FaultsOn::Nothing, None).sweep(0, Access::Write), (0, 0));
}

#[test]
fn pinning_brings_pages_back_and_keeps_them() {
    let mut machine = Machine::pageable(FaultsOn::ManagedAndPageable);
    machine.prefetch(Device(0));
    machine.memory.register(machine.range.start + 8, 3 * GRANULE - 16).unwrap();
    assert_eq!(machine.traffic(), (0, 3));
    assert_eq!(machine.sweep(1, Access::Write), (1, 1));
    assert_eq!(machine.prefetch(Device(0)), (0, 1));
    machine.memory.free(machine.range.start + 8);
    assert_eq!(machine.sweep(0, Access::Write), (3, 3));
}

#[test]
fn pages_that_prefer_the_host_are_mapped_there_once() {
    let mut machine = Machine::managed();
    machine.advise(Advice::Prefer(Some(Host)));
    assert_eq!([0, 1, 0].map(|device| machine.sweep(device, Access::Write)), [(4, 0), (4, 0), (0, 0)]);
    machine.advise(Advice::Prefer(None));
    assert_eq!(machine.sweep(0, Access::Read), (4, 4));
}

#[test]
fn an_announced_device_does_not_fault_on_the_hosts_pages() {
    let mut machine = Machine::managed();
    machine.advise(Advice::AccessedBy(0, true));
    assert_eq!(machine.sweep(0, Access::Write), (0, 0));
    machine.advise(Advice::Prefer(Some(Device(0))));
    assert_eq!(machine.sweep(0, Access::Write), (4, 4));
}

#[test]
fn readers_keep_copies_until_a_write() {
    let mut machine = Machine::managed();
    machine.advise(Advice::ReadMostly(true));
    assert_eq!([0, 1, 0].map(|device| machine.sweep(device, Access::Read)), [(4, 4), (4, 4), (0, 0)]);
    assert_eq!(machine.prefetch(Host), (0, 0));
    assert_eq!(machine.sweep(0, Access::Write), (4, 0));
    assert_eq!(machine.sweep(1, Access::Read), (4, 4));
    machine.advise(Advice::Prefer(Some(Device(1))));
    machine.advise(Advice::ReadMostly(false));
    assert_eq!([1, 0].map(|device| machine.sweep(device, Access::Read)), [(0, 0), (4, 4)]);
}

#[test]
fn a_freed_block_loses_its_state() {
    let mut machine = Machine::managed();
    machine.prefetch(Device(0));
    let _still_mapped = machine.memory.free(machine.range.start);
    assert_eq!(machine.prefetch(Device(0)), (0, 4));
}
