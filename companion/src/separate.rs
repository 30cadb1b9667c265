//! `GOMPX_SEPARATE_MAPS`: each mapped item gets an allocation that ends with it, so that a checker
//! sees an access that leaves it. libgomp would put all of a construct's new data in one block.
//!
//! An item is *held*: it is mapped alone just before its construct, which then finds it present, and
//! is let go afterwards. Reference counts make the copies come out as they would have.

#![expect(non_snake_case, reason = "they have libgomp's names")]

use std::collections::BTreeSet;
use std::ffi::{c_int, c_uint};
use std::ops::Range;
use std::sync::LazyLock;

use gompx_common::base::settings;
use gompx_common::link::{Construct, SiteKind};

use crate::devices::Device;
use crate::maps::{Columns, EXIT_DATA, ITERATOR, List, kind};
use crate::observe::Call;
use crate::plugins;
use crate::runtime::{Pointer, Runtime, served};

/// What a plugin's blocks are aligned to, as a power of two.
const ALIGNMENT_LOG2: u16 = 8;
/// libgomp adds this to the size of a block, so that it could align it for a pointer.
const SLACK: usize = size_of::<Pointer>() - 1;

#[inline]
pub fn is_wanted() -> bool {
    static IS_WANTED: LazyLock<bool> =
        LazyLock::new(|| settings::switch(c"GOMPX_SEPARATE_MAPS") == Some(true));
    *IS_WANTED
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    address: usize,
    size: usize,
    kind: u16,
}

impl Item {
    /// Those of a construct's entries that can be held without changing what it does.
    pub fn all_of(entries: impl Iterator<Item = Columns>) -> Vec<Self> {
        separable(&Vec::from_iter(entries.map(|(address, size, kind)| Self { address, size, kind })))
    }

    fn is_plain_data(self) -> bool {
        let is_plain = [0, kind::ALWAYS, kind::IMPLICIT].contains(&(self.kind as u8 & !kind::DIRECTIONS));
        is_plain && self.kind as u8 != kind::ALWAYS && self.address != 0 && self.size != 0
    }

    /// The host bytes whose being present matters to the entry.
    fn reach(self) -> Range<usize> {
        let len = match self.kind as u8 {
            // These are looked up only after the construct's data is mapped.
            kind::BY_VALUE | kind::USE_DEVICE_PTR | kind::USE_DEVICE_PTR_IF_PRESENT => 0,
            _ if self.is_plain_data() => self.size,
            _ => 1,
        };
        self.address..self.address.saturating_add(len)
    }

    fn goes(self, direction: u8) -> bool {
        self.kind as u8 & direction != 0
    }

    /// Its kind for a directive that goes in one direction.
    fn only(self, direction: u8, otherwise: u8) -> u8 {
        let always = if self.kind as u8 & !kind::DIRECTIONS == kind::ALWAYS { kind::ALWAYS } else { 0 };
        if self.goes(direction) { direction | always } else { otherwise }
    }

    fn columns(&self) -> Columns {
        (self.address, self.size, self.kind)
    }

    /// Runs `map`, which maps the item alone if it is not present.
    fn map_exactly(self, map: impl FnOnce()) {
        // SAFETY: neither description has a table.
        let describe =
            |it| plugins::in_use().iter().for_each(|plugin| unsafe { (plugin.describe_construct)(it) });
        // GCC makes an atomic operation on a byte from ones on the 4-byte word around it.
        let [padded_bytes, used_bytes] =
            [self.size + SLACK, self.size.next_multiple_of(4)].map(|it| it as u64);
        describe(Construct { padded_bytes, used_bytes, ..Construct::PLAIN });
        map();
        describe(Construct::PLAIN);
    }

    fn pass_to_openmp(self, device: c_int, kind: u8, flags: c_uint) {
        // SAFETY: the range is one that the program is mapping.
        unsafe { List::from_iter([(self.address, self.size, kind.into())]).enter_or_exit(device, flags) }
    }
}

/// Leaves out data that another entry looks into. A struct's entry covers all up to its last member.
fn separable(entries: &[Item]) -> Vec<Item> {
    if entries.iter().any(|entry| entry.size == ITERATOR) {
        return Vec::new();
    }
    let mut is_free = Vec::from_iter(
        entries.iter().map(|entry| entry.is_plain_data() && entry.kind >> 8 <= ALIGNMENT_LOG2),
    );
    let mut reaches = Vec::from_iter(entries.iter().map(|entry| entry.reach()).zip(0..));
    for (index, entry) in entries.iter().enumerate() {
        match entry.kind as u8 {
            kind::STRUCT | kind::STRUCT_UNORDERED => {
                let ends = entries[index..].iter().take(entry.size + 1).map(|member| member.reach().end);
                reaches[index].0.end = ends.fold(0, usize::max);
            }
            // libgomp takes its value from the entry before it.
            kind::ALWAYS_POINTER if index > 0 => is_free[index - 1] = false,
            _ => {}
        }
    }
    reaches.retain(|(reach, _)| !reach.is_empty());
    reaches.sort_by_key(|(reach, _)| reach.start);
    let mut covered_to = 0;
    for (place, (reach, index)) in reaches.iter().enumerate() {
        let meets_the_next = reaches.get(place + 1).is_some_and(|(next, _)| next.start < reach.end);
        is_free[*index] &= covered_to <= reach.start && !meets_the_next;
        covered_to = covered_to.max(reach.end);
    }
    entries.iter().zip(is_free).filter_map(|(&entry, is_free)| is_free.then_some(entry)).collect()
}

/// The call's list, with gaps after the items that are not going to be held. The checker takes an access in a gap
/// for an overrun. The gaps come from raising each entry's alignment until no item's size is a multiple of it.
pub fn spaced(call: &Call) -> List {
    /// With less, libgomp would upload small neighbours in one piece, and the gap with them.
    const LEAST_LOG2: u32 = 16;
    const MOST_LOG2: u32 = 21;
    const MOST_SPACE: usize = 128 << 20;
    let is_held = is_wanted() && !call.is_nowait && (!call.is_openacc || call.kind == SiteKind::DataStart);
    let held = if is_held { Item::all_of(call.entries.iter().copied()) } else { Vec::new() };
    let held = BTreeSet::from_iter(held.iter().map(Item::columns));
    // libgomp would copy `firstprivate` data to its stack, alignment and all, before it waits for dependences.
    let is_spaced = |entry: &Columns| {
        !held.contains(entry)
            && entry.2 as u8 != kind::BY_VALUE
            && !(entry.2 as u8 == kind::FIRSTPRIVATE && call.has_depend)
    };
    let sizes = call.entries.iter().filter(|&entry| is_spaced(entry) && entry.1 != 0).map(|entry| entry.1);
    let log2 = sizes.map(|size| size.trailing_zeros() + 1).fold(LEAST_LOG2, u32::max).min(MOST_LOG2) as u16;
    // A deep copy's thousands of entries would fill the device.
    let log2 = if call.entries.len() << log2 > MOST_SPACE { 0 } else { log2 };
    let space = |entry @ &(address, size, kind): &Columns| match is_spaced(entry) {
        true => (address, size, kind.max(log2 << 8 | kind & 0xff)),
        false => *entry,
    };
    call.entries.iter().map(space).collect()
}

/// The items that are held for an OpenMP construct.
#[must_use]
pub struct Held {
    device: c_int,
    items: Vec<Item>,
}

impl Held {
    /// The tasks that the construct depends on are finished first, since they may write the data.
    ///
    /// # Safety
    /// `depend` is null or GCC's list.
    pub unsafe fn new(device: &Device, items: Vec<Item>, depend: Pointer) -> Self {
        if !depend.is_null() {
            // SAFETY: by the caller.
            unsafe { served().GOMP_taskwait_depend(depend) };
        }
        for item in &items {
            // An implicit map of an object that is partly present means that part.
            let kind = item.kind as u8 & (kind::IMPLICIT | kind::TO);
            item.map_exactly(|| item.pass_to_openmp(device.number, kind, 0));
        }
        Self { device: device.number, items }
    }

    /// For `target data`, whose items are held until its end and taken out of its list. If a directive inside
    /// deleted one that the construct also had, libgomp would read the freed record of it at that end.
    pub fn for_data_region(device: &Device, entries: impl Iterator<Item = Columns> + Clone) -> (Self, List) {
        let items = Item::all_of(entries.clone());
        for item in &items {
            item.map_exactly(|| item.pass_to_openmp(device.number, item.only(kind::TO, kind::ALLOC), 0));
        }
        let held = BTreeSet::from_iter(items.iter().map(Item::columns));
        let leave_out =
            |entry: Columns| if held.contains(&entry) { (entry.0, 0, kind::BY_VALUE.into()) } else { entry };
        (Self { device: device.number, items }, entries.map(leave_out).collect())
    }

    pub fn end_data_region(self) {
        for item in &self.items {
            item.pass_to_openmp(self.device, item.only(kind::FROM, kind::RELEASE), EXIT_DATA);
        }
    }

    /// After `enter data`.
    pub fn let_go(self) {
        self.items.iter().for_each(|item| item.pass_to_openmp(self.device, kind::RELEASE, EXIT_DATA));
    }

    /// After a region, which has left the copying back to whoever lets go last.
    pub fn copy_back(self) {
        for item in &self.items {
            let kind = if item.goes(kind::FROM) { kind::FROM } else { kind::RELEASE };
            item.pass_to_openmp(self.device, kind, EXIT_DATA);
        }
    }
}

pub unsafe extern "C" fn GOACC_data_start(
    inverted_flags: c_int,
    count: usize,
    addresses: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
) {
    // SAFETY: the arguments are GCC's, and the items are ranges that the program is mapping.
    unsafe {
        // Each flag keeps the construct on the host.
        let is_held = is_wanted() && !inverted_flags == 0;
        let items =
            if is_held { Item::all_of(List::read(count, addresses, sizes, kinds)) } else { Vec::new() };
        for item in &items {
            let map = if item.goes(kind::TO) { Runtime::acc_copyin } else { Runtime::acc_create };
            item.map_exactly(|| _ = map(served(), item.address, item.size));
        }
        served().GOACC_data_start(inverted_flags, count, addresses, sizes, kinds);
        items.iter().for_each(|item| served().acc_delete(item.address, item.size));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOFROM: u16 = 3;

    fn held(entries: &[(usize, usize, u16)]) -> Vec<usize> {
        let entries =
            Vec::from_iter(entries.iter().map(|&(address, size, kind)| Item { address, size, kind }));
        separable(&entries).iter().map(|item| item.address).collect()
    }

    #[test]
    fn neighbours_are_held_but_not_data_that_overlaps() {
        assert_eq!(held(&[(200, 100, TOFROM), (100, 100, 0x61), (300, 8, 0x12)]), [200, 100, 300]);
        assert_eq!(held(&[(100, 100, TOFROM), (110, 10, 1), (150, 10, 2), (200, 1, 0)]), [200]);
    }

    #[test]
    fn data_that_a_pointer_lies_in_or_is_looked_up_in_stays_with_its_construct() {
        let [attach, bare, by_value] = [kind::ATTACH, kind::ZERO_LENGTH, kind::BY_VALUE].map(u16::from);
        assert_eq!(held(&[(100, 16, TOFROM), (500, 40, TOFROM), (108, 0, attach)]), [500]);
        assert_eq!(held(&[(100, 16, TOFROM), (104, 0, bare), (500, 40, TOFROM), (500, 0, by_value)]), [500]);
    }

    #[test]
    fn data_that_gives_the_next_entry_its_value_stays_too() {
        assert_eq!(
            held(&[(100, 16, TOFROM), (500, 40, TOFROM), (300, 0, kind::ALWAYS_POINTER.into())]),
            [100]
        );
    }

    #[test]
    fn members_and_unusual_kinds_are_left_alone() {
        let (header, present, page_aligned) = (kind::STRUCT.into(), 0x06, 12 << 8 | TOFROM);
        assert_eq!(held(&[(100, 2, header), (108, 4, 1), (116, 4, 1), (200, 4, 1), (104, 4, 1)]), [200]);
        assert!(
            held(&[(100, 4, present), (4096, 4, page_aligned), (0, 4, TOFROM), (300, 0, TOFROM)]).is_empty()
        );
    }
}
