use super::*;

const DISCRETE: Reach = Reach::Kernel { device: 0, pageable: false };
const COHERENT: Reach = Reach::Kernel { device: 0, pageable: true };

fn memory() -> &'static Memory {
    Box::leak(Box::new(Memory::new([80 << 30, 1 << 20])))
}

fn why<T: std::fmt::Debug>(result: Result<T, BadAccess>) -> Why {
    result.unwrap_err().why
}

#[test]
fn device_memory_is_poisoned_lazy_and_closed_to_the_host() {
    let memory = memory();
    let block = memory.allocate_device(0, 64 << 30, 256).unwrap();
    assert_eq!(block.start() % 512, 256);
    assert_eq!(View::new(memory, DISCRETE).load(block.end() - 4, 4), Ok(0xdbdb_dbdb));
    assert!(!host::allows(block.start(), Access::Read));
}

#[test]
fn capacity_is_enforced_and_given_back() {
    let memory = memory();
    let block = memory.allocate_device(1, 1 << 20, 256).unwrap();
    assert_eq!(memory.allocate_device(1, 1, 256).unwrap_err(), MemoryError::Exhausted);
    assert_eq!(memory.allocate_device(0, u64::MAX, 256).unwrap_err(), MemoryError::Exhausted);
    memory.free(block.start()).unwrap();
    assert_eq!(memory.free_bytes(1), 1 << 20);
}

#[test]
fn accesses_of_any_size_and_alignment_agree_with_a_byte_array() {
    let (memory, mut rng) = (memory(), crate::Rng::with_seed(7));
    for block in [memory.allocate_device(0, 9000, 4).unwrap(), memory.allocate_pinned(9000).unwrap()] {
        let (mut view, mut model) = (View::new(memory, DISCRETE), vec![POISON; 9000]);
        for _ in 0..500 {
            let (at, size, value) = (rng.usize(..8990), 1 << rng.u32(..4), rng.u64(..));
            view.store(block.start() + at as u64, size as u64, value).unwrap();
            model[at..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
            assert_eq!(
                view.load(block.start() + at as u64, size as u64),
                Ok(value & u64::MAX >> (64 - 8 * size))
            );
        }
        view.copy(block.start() + 4503, block.start() + 1, 4400).unwrap();
        model.copy_within(1..4401, 4503);
        view.fill(block.start() + 3, 4100, &[1, 2]).unwrap();
        model[3..4103].copy_from_slice(&[1, 2].repeat(2050));
        let mut bytes = vec![0; 9000];
        view.read(block.start(), &mut bytes).unwrap();
        assert_eq!(bytes, model);
    }
}

#[test]
fn atomics_see_values_not_their_storage() {
    let memory = memory();
    let (address, mut view) = (memory.allocate_device(0, 8, 8).unwrap().start(), View::new(memory, DISCRETE));
    view.store(address, 4, 40).unwrap();
    assert_eq!(view.update(address, 4, |old| old + 2), Ok(40));
    assert_eq!(view.load(address, 8), Ok(0xdbdb_dbdb_0000_002a));
}

#[test]
fn an_atomic_word_may_end_outside_its_block_but_not_start_there() {
    let memory = memory();
    let (start, mut view) = (memory.allocate_device(0, 9, 8).unwrap().start(), View::new(memory, DISCRETE));
    view.update(start + 8, 8, |old| old & !0xff | 7).unwrap();
    assert_eq!(view.load(start + 8, 1), Ok(7));
    assert_eq!(why(view.update(start + 12, 4, |old| old)), Why::PastEnd { start, size: 9 });
}

#[test]
fn bad_device_addresses_are_explained() {
    let memory = memory();
    let (start, size) = (memory.allocate_device(0, 12, 256).unwrap().start(), 12);
    let mut view = View::new(memory, COHERENT);
    assert_eq!(why(view.load(start + 8, 8)), Why::PastEnd { start, size });
    assert_eq!(why(view.store(start + 12, 1, 0)), Why::PastEnd { start, size });
    assert_eq!(why(view.load(memory.allocate_device(1, 8, 256).unwrap().start(), 8)), Why::NoAccess);
    assert_eq!(why(view.load(start - 8000, 8)), Why::BeforeStart { start, size });
    assert_eq!(why(view.load(16, 8)), Why::Null);
    assert_eq!(why(view.load(POISON_WORD, 1)), Why::Poison);
    assert_eq!(why(view.load(u64::MAX - 7, 8)), Why::Nothing);
    view.load(start, 8).unwrap();
    memory.free(start).unwrap();
    view.refresh();
    assert_eq!(why(view.load(start, 8)), Why::Freed { start, size });
}

#[test]
fn host_memory_is_reached_only_where_the_gpu_could() {
    static CONSTANT: u32 = 5;
    let (memory, mut variable) = (memory(), 1_u32);
    let (constant, address) = (&raw const CONSTANT as u64, &raw mut variable as u64);
    let mut coherent = View::new(memory, COHERENT);
    assert_eq!(coherent.load(constant, 4), Ok(5));
    assert_eq!(why(coherent.store(constant, 4, 6)), Why::ReadOnly);
    assert_eq!(coherent.update(address, 4, |old| old + 1), Ok(1));

    assert_eq!(why(View::new(memory, DISCRETE).load(address, 4)), Why::HostMemory);
    memory.register(address, 4).unwrap();
    assert_eq!(memory.register(address + 2, 4).unwrap_err(), MemoryError::Overlaps);
    assert_eq!(View::new(memory, DISCRETE).load(address, 4), Ok(2));
}

#[test]
fn the_drivers_memory_displaces_a_stale_grant() {
    let memory = memory();
    let first = memory.allocate_device(0, PAGE, PAGE).unwrap();
    // The next block will be carved from these addresses.
    let pages = first.start()..first.start() + 64 * PAGE;
    let grant = || [Grant { pages: pages.clone(), is_pinned: false, devices: [1].into() }];
    memory.replace_grants(grant());
    let second = memory.allocate_device(0, PAGE, PAGE).unwrap();
    let addresses = [first.start(), first.end(), second.start(), second.end()];
    let kinds = || addresses.map(|address| memory.find(address).unwrap().kind());
    assert_eq!(kinds(), [Kind::Device(0), Kind::Managed, Kind::Device(0), Kind::Managed]);
    memory.replace_grants(grant());
    assert_eq!(kinds(), [Kind::Device(0), Kind::Managed, Kind::Device(0), Kind::Managed]);
}

#[test]
fn unmapped_pages_are_found_as_runs() {
    let block = memory().allocate_pinned(3 * PAGE).unwrap();
    assert_eq!(unmapped_parts(block.pages()), []);
    assert_eq!(unmapped_parts(PAGE..8 * PAGE), std::slice::from_ref(&(PAGE..8 * PAGE)));
}

#[test]
fn accesses_go_together_only_when_aligned_and_inside_one_window() {
    let memory = memory();
    let (start, mut view) =
        (memory.allocate_device(0, 16, 256).unwrap().start(), View::new(memory, DISCRETE));
    let mut values = [0; 2];
    view.load(start, 4).unwrap();
    assert!(view.store_together(&[0, 12], start, 4, &[5, 6]));
    assert!(view.load_together(&[12, 4], start, 4, &mut values));
    assert_eq!(values, [6, 0xdbdb_dbdb]);
    for stray in [2, 16, 4_u64.wrapping_neg(), 1 << 63] {
        assert!(!view.load_together(&[0, stray], start, 4, &mut values));
    }
}
