use std::ptr;

use gompx_sim_core::memory::{GRANULE, PAGE};

use super::*;

const SIZE: u64 = 4 * GRANULE;

fn with_xnack() -> &'static Runtime {
    start("amd-discrete", Settings { xnack: Some(true), ..Settings::default() })
}

/// Maps `SIZE` bytes at `address`, if they are free.
fn map_at(address: u64) -> bool {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: the flags forbid replacing anything.
    unsafe {
        libc::mmap(ptr::without_provenance_mut(address as usize), SIZE as usize, protection, flags, -1, 0)
            as u64
            == address
    }
}

/// Whole granules with room after them, far from where other tests' threads map theirs.
fn granules() -> u64 {
    (1 << 36..).step_by(1 << 30).find(|&address| map_at(address)).unwrap()
}

impl Runtime {
    /// The faults and migrations of `work`.
    fn traffic_of(&self, work: impl FnOnce()) -> (u64, u64) {
        let before = self.memory.traffic();
        work();
        let after = self.memory.traffic();
        (after.faults - before.faults, after.migrations - before.migrations)
    }

    fn sweep(&self, start: u64) -> (u64, u64) {
        let mut view = self.gpus().next().unwrap().kernel_view();
        let pages = (start..start + SIZE).step_by(PAGE as usize);
        self.traffic_of(|| pages.for_each(|page| _ = view.load(page, 8).unwrap()))
    }

    fn prefetch_now(&'static self, start: u64, agent: u64) -> (u64, u64) {
        let done = self.create_signal(1, &[]).unwrap();
        self.traffic_of(|| {
            self.prefetch(start, SIZE, agent, &[], done).unwrap();
            self.wait_for_zero(done, FOR_EVER);
        })
    }

    fn set(&self, start: u64, attribute: hsa_amd_svm_attribute_t, value: u64) {
        let pair = hsa_amd_svm_attribute_pair_t { attribute: attribute.into(), value };
        self.set_svm_attributes(start, SIZE, &[pair]).unwrap();
    }
}

#[test]
fn a_discrete_gpu_faults_unless_pages_were_prefetched() {
    let (pageable, managed) = ((with_xnack(), granules()), (discrete(), granules()));
    managed.0.set(managed.1, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, managed.0.gpu());
    for (runtime, start) in [pageable, managed] {
        assert_eq!([runtime.sweep(start), runtime.sweep(start)], [(4, 4), (0, 0)]);
        assert_eq!(runtime.prefetch_now(start, runtime.cpu().handle), (0, 4));
        assert_eq!(runtime.prefetch_now(start, runtime.gpu()), (0, 4));
        assert_eq!(runtime.sweep(start), (0, 0));
    }
}

#[test]
fn a_prefetch_waits_for_its_signals() {
    let (runtime, start) = (with_xnack(), granules());
    let [gate, done] = [(); 2].map(|()| runtime.create_signal(1, &[]).unwrap());
    runtime.prefetch(start, SIZE, runtime.gpu(), &[gate], done).unwrap();
    assert_eq!(runtime.traffic_of(|| _ = runtime.wait_for_zero(done, 100_000)), (0, 0));
    runtime.store_signal(gate, 0).unwrap();
    runtime.wait_for_zero(done, FOR_EVER);
    assert_eq!(runtime.memory.traffic().migrations, 4);
}

#[test]
fn nothing_moves_on_an_apu_or_while_locked() {
    let (apu, locked, pages) = (start("amd-apu", Settings::default()), with_xnack(), granules());
    locked.set(pages, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, locked.gpu());
    locked.lock_memory(pages, SIZE, &[]).unwrap();
    for runtime in [apu, locked] {
        assert_eq!([runtime.sweep(pages), runtime.prefetch_now(pages, runtime.gpu())], [(0, 0); 2]);
    }
    locked.unlock_memory(pages).unwrap();
    assert_eq!(locked.sweep(pages), (4, 4));
}

#[test]
fn attributes_steer_faults() {
    let runtime = with_xnack();
    for (attribute, value, sweep, back_to_host) in [
        (HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, runtime.cpu().handle, (4, 0), (0, 0)),
        (HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, runtime.gpu(), (4, 4), (0, 4)),
        (HSA_AMD_SVM_ATTRIB_READ_MOSTLY, 1, (4, 4), (0, 0)),
        (HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE, runtime.gpu(), (0, 0), (0, 0)),
    ] {
        let start = granules();
        runtime.set(start, attribute, value);
        assert_eq!(
            [runtime.sweep(start), runtime.prefetch_now(start, runtime.cpu().handle)],
            [sweep, back_to_host]
        );
    }
}

#[test]
fn an_unmapped_range_leaves_nothing_to_its_neighbour_or_successor() {
    let (runtime, neighbour) = (discrete(), granules());
    let admit = |start| runtime.set(start, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, runtime.gpu());
    let start = neighbour + SIZE;
    assert!(map_at(start));
    admit(start);
    runtime.sweep(start);
    // SAFETY: only this test uses the pages.
    unsafe { libc::munmap(start as *mut _, SIZE as usize) };
    admit(neighbour);
    assert_eq!(runtime.sweep(neighbour), (4, 4));

    assert!(map_at(start));
    assert!(runtime.gpus().next().unwrap().view().load(start, 8).is_err());
    admit(start);
    assert_eq!(runtime.sweep(start), (4, 4));
}
