//! What becomes of each map entry on a device that shares the host's memory.
//!
//! An entry that is passed *by value* gives the kernel the host's address, and costs nothing. One that
//! is *kept* is mapped as usual, which `declare target enter` variables need: they have a device copy.

use std::ops::Range;

const POINTER_BYTES: usize = size_of::<usize>();
/// As a size, it makes the address that of a list of ranges: GCC 16's `iterator` modifier.
pub const ITERATOR: usize = usize::MAX;

mod kind {
    pub const POINTER: u8 = 0x04;
    pub const DESCRIPTOR: u8 = 0x05;
    pub const FIRSTPRIVATE: u8 = 0x0c;
    pub const BY_VALUE: u8 = 0x0d;
    pub const USE_DEVICE_PTR: u8 = 0x0e;
    pub const ZERO_LENGTH: u8 = 0x0f;
    pub const USE_DEVICE_PTR_IF_PRESENT: u8 = 0x10;
    pub const ALWAYS_TO: u8 = 0x11;
    pub const STRUCT: u8 = 0x1c;
    pub const ALWAYS_POINTER: u8 = 0x1d;
    pub const POINTER_TO_ZERO_LENGTH: u8 = 0x1e;
    pub const DELETE_ZERO_LENGTH: u8 = 0x1f;
    pub const ATTACH: u8 = 0x50;
    pub const DETACH: u8 = 0x51;
    pub const ATTACH_ZERO_LENGTH: u8 = 0x52;
    pub const STRUCT_UNORDERED: u8 = 0x5c;
    pub const FORCE_DETACH: u8 = 0xd1;
    /// With any direction in the two low bits.
    pub const IMPLICIT: u8 = 0x60;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// For an iterator, its first range's.
    pub address: usize,
    pub size: usize,
    /// The high byte is the alignment.
    pub kind: u16,
    /// Where the pointer at `address` leads, if there is one, and otherwise 0. GCC moves attaches to
    /// the end of the list, so only this tells which data they belong to.
    pub pointee: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Private,
    ByValue,
    Data {
        explicit: bool,
    },
    /// A pointer that is only looked up.
    Lookup,
    /// The next `size` entries are its members.
    Struct,
    /// A Fortran descriptor, whose pointer has an entry of its own.
    Descriptor,
    /// A pointer that libgomp maps itself. Its size is a bias.
    Pointer,
    /// As `Pointer`, but the object that holds it has an entry of its own, or is mapped already.
    Attach,
}

impl Entry {
    /// `read` loads a host pointer.
    pub fn new(address: usize, size: usize, kind: u16, read: impl FnOnce(usize) -> usize) -> Self {
        let entry = Self { address, size, kind, pointee: 0 };
        let bias = match entry.role() {
            Role::Pointer | Role::Attach if size != ITERATOR => size,
            Role::Pointer | Role::Attach | Role::Descriptor => 0,
            _ => return entry,
        };
        let pointer = if address == 0 { 0 } else { read(address) };
        Self { pointee: if pointer == 0 { 0 } else { pointer.wrapping_add(bias) }, ..entry }
    }

    fn role(self) -> Role {
        use kind::*;
        match self.kind as u8 {
            FIRSTPRIVATE => Role::Private,
            BY_VALUE => Role::ByValue,
            USE_DEVICE_PTR | USE_DEVICE_PTR_IF_PRESENT | ZERO_LENGTH | DELETE_ZERO_LENGTH => Role::Lookup,
            STRUCT | STRUCT_UNORDERED => Role::Struct,
            DESCRIPTOR => Role::Descriptor,
            POINTER | POINTER_TO_ZERO_LENGTH => Role::Pointer,
            ATTACH | ATTACH_ZERO_LENGTH | DETACH | FORCE_DETACH | ALWAYS_POINTER => Role::Attach,
            other => Role::Data { explicit: other & !3 != IMPLICIT },
        }
    }

    /// Whether the user's own clause names `size` bytes at `address`.
    pub fn is_explicit_data(self) -> bool {
        self.role() == Role::Data { explicit: true } && self.size != ITERATOR && self.size > 0
    }

    pub fn is_to_device(self) -> bool {
        self.kind & 1 != 0
    }

    /// Whether keeping the entry gives the byte at `address` a copy.
    pub fn holds(self, address: usize) -> bool {
        let len = match self.role() {
            Role::Data { .. } | Role::Descriptor if self.size == ITERATOR => 1,
            Role::Data { .. } | Role::Descriptor => self.size,
            Role::Pointer => POINTER_BYTES,
            _ => 0,
        };
        address.wrapping_sub(self.address) < len
    }

    /// The kind and size that libgomp is given.
    pub fn rewritten(self, fate: Fate) -> (u16, usize) {
        let with = |kind: u8| self.kind & 0xff00 | u16::from(kind);
        match fate {
            Fate::Keep => (self.kind, self.size),
            // libgomp expands an iterator by its size alone, and the kernel counts on one slot for each range.
            Fate::ByValue => (with(kind::BY_VALUE), self.size),
            Fate::Refresh if self.role() == Role::Descriptor => (with(kind::ALWAYS_TO), self.size),
            Fate::Refresh => (with(kind::ALWAYS_TO), POINTER_BYTES),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Keep,
    ByValue,
    /// A pointer that has a fixed copy, but leads to shared data: the copy gets the host's value.
    Refresh,
}

/// Where the bytes at an address stand, before the construct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Shared,
    /// Shared, but an explicit map is to copy it, as `GOMPX_USM_MAPS=copy` asks.
    Copyable,
    /// An earlier construct has copied it.
    Mapped,
    /// In an `enter` variable or an associated range.
    Fixed,
}

/// `is_partly_mapped` says whether an earlier construct has copied some of a range.
pub fn decide(
    entries: &[Entry],
    standing: impl Fn(usize) -> Standing,
    is_partly_mapped: impl Fn(Range<usize>) -> bool,
) -> Vec<Fate> {
    let mut plan = Plan { entries, standing, is_partly_mapped, fates: vec![Fate::ByValue; entries.len()] };
    // Keeping one entry can give another a reason to be kept, wherever it is in the list.
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for index in 0..entries.len() {
            if plan.fates[index] != Fate::Keep && plan.must_keep(index) {
                plan.fates[index] = Fate::Keep;
                has_changed = true;
            }
        }
    }
    for (entry, fate) in entries.iter().zip(&mut plan.fates).filter(|(_, fate)| **fate != Fate::Keep) {
        let is_pointer =
            matches!(entry.role(), Role::Descriptor | Role::Pointer | Role::Attach) && entry.size != ITERATOR;
        if is_pointer && (plan.standing)(entry.address) == Standing::Fixed {
            *fate = Fate::Refresh;
        }
    }
    plan.fates
}

struct Plan<'a, F, G> {
    entries: &'a [Entry],
    standing: F,
    is_partly_mapped: G,
    fates: Vec<Fate>,
}

impl<F: Fn(usize) -> Standing, G: Fn(Range<usize>) -> bool> Plan<'_, F, G> {
    fn must_keep(&self, index: usize) -> bool {
        let entry = self.entries[index];
        let before = index.checked_sub(1).map(|before| (self.entries[before], self.fates[before]));
        let by_itself = match entry.role() {
            Role::Private | Role::ByValue => true,
            Role::Data { explicit: true } if self.may_copy(entry) => true,
            Role::Data { .. } => {
                self.has_copy(entry.address)
                    || self.holds_a_copy(entry)
                    || self.holds_pointer_to_a_copy(entry)
            }
            Role::Lookup | Role::Struct => self.has_copy(entry.address),
            Role::Descriptor => {
                self.has_copy(entry.pointee)
                    || self.holds_pointer_to_a_copy(entry)
                    || (self.standing)(entry.address) == Standing::Mapped
            }
            Role::Pointer => self.has_copy(entry.pointee),
            // libgomp aims this one at the entry before it.
            Role::Attach if entry.kind as u8 == kind::ALWAYS_POINTER => {
                before.is_some_and(|(_, fate)| fate == Fate::Keep) && self.has_copy(entry.address)
            }
            Role::Attach => {
                // A private Fortran array: without this attach, the kernel would write to the host's.
                let is_private = before
                    .is_some_and(|(data, _)| data.role() == Role::Private && data.address == entry.pointee);
                is_private || self.has_copy(entry.pointee) && self.has_copy(entry.address)
            }
        };
        by_itself || self.is_in_a_kept_struct(index)
    }

    /// libgomp looks a region's bare pointers up before it maps the region's data, so one that leads
    /// into a new copy would miss it. Such data stays shared.
    fn may_copy(&self, data: Entry) -> bool {
        let leads_into_it =
            |other: &Entry| other.kind as u8 == kind::ZERO_LENGTH && data.holds(other.address);
        (self.standing)(data.address) == Standing::Copyable && !self.entries.iter().any(leads_into_it)
    }

    fn has_copy(&self, address: usize) -> bool {
        let is_kept_here = || {
            self.entries
                .iter()
                .zip(&self.fates)
                .any(|(entry, &fate)| fate == Fate::Keep && entry.holds(address))
        };
        address != 0
            && (matches!((self.standing)(address), Standing::Mapped | Standing::Fixed) || is_kept_here())
    }

    /// An implicit map of a whole object means the part that is mapped, if one is.
    fn holds_a_copy(&self, whole: Entry) -> bool {
        let is_kept_part = |(part, &fate): (&Entry, &Fate)| {
            fate == Fate::Keep && part.is_explicit_data() && whole.holds(part.address)
        };
        whole.size != ITERATOR
            && (self.entries.iter().zip(&self.fates).any(is_kept_part)
                || (self.is_partly_mapped)(whole.address..whole.address.saturating_add(whole.size)))
    }

    /// A kernel finds copied data only through a copy of the pointer to it.
    fn holds_pointer_to_a_copy(&self, holder: Entry) -> bool {
        let is_pointer = |entry: &&Entry| matches!(entry.role(), Role::Pointer | Role::Attach);
        self.entries
            .iter()
            .filter(is_pointer)
            .any(|pointer| holder.holds(pointer.address) && self.has_copy(pointer.pointee))
    }

    /// libgomp takes a struct and its members together or not at all.
    fn is_in_a_kept_struct(&self, index: usize) -> bool {
        let header = self.entries[..=index].iter().rposition(|entry| entry.role() == Role::Struct);
        let group = header.map(|header| {
            header..self.entries.len().min((header + 1).saturating_add(self.entries[header].size))
        });
        group.is_some_and(|group| group.contains(&index) && self.fates[group].contains(&Fate::Keep))
    }
}

#[cfg(test)]
mod tests {
    use super::Fate::*;
    use super::kind::*;
    use super::*;

    const TOFROM: u8 = 3;
    /// Addresses from here on are in `enter` variables.
    const VARIABLE: usize = 9000;

    /// A row is a kind, an address, a size, and the value of the pointer at that address.
    fn fates(others: Standing, rows: &[(u8, usize, usize, usize)]) -> Vec<Fate> {
        let entry =
            |&(kind, address, size, value): &(u8, _, _, _)| Entry::new(address, size, kind.into(), |_| value);
        decide(
            &Vec::from_iter(rows.iter().map(entry)),
            |address| {
                if address >= VARIABLE { Standing::Fixed } else { others }
            },
            |_| false,
        )
    }

    fn shared(rows: &[(u8, usize, usize, usize)]) -> Vec<Fate> {
        fates(Standing::Shared, rows)
    }

    #[test]
    fn ordinary_data_and_its_descriptor_go_by_value() {
        assert_eq!(
            shared(&[(TOFROM, 100, 80, 0), (DESCRIPTOR, 500, 64, 100), (POINTER, 500, 0, 100)]),
            [ByValue; 3]
        );
        assert_eq!(
            shared(&[
                (STRUCT, 100, 1, 0),
                (TOFROM, 108, 8, 0),
                (ZERO_LENGTH, 300, 0, 0),
                (ATTACH, 108, 0, 300)
            ]),
            [ByValue; 4]
        );
    }

    #[test]
    fn a_variable_and_all_that_leads_to_it_are_kept() {
        let through_a_reference = [
            (TOFROM, VARIABLE, 80, 0),
            (DESCRIPTOR, 500, 64, VARIABLE),
            (POINTER, 500, 0, VARIABLE),
            (POINTER, 700, 0, 500),
        ];
        assert_eq!(shared(&through_a_reference), [Keep; 4]);
        let through_a_struct = [
            (STRUCT, 500, 2, 0),
            (TOFROM, 500, 4, 0),
            (TOFROM, 508, 8, 0),
            (TOFROM, VARIABLE, 80, 0),
            (ATTACH, 508, 16, VARIABLE - 16),
        ];
        assert_eq!(shared(&through_a_struct), [Keep; 5]);
    }

    #[test]
    fn a_pointer_in_a_variable_gets_the_hosts_value() {
        assert_eq!(
            shared(&[(TOFROM, 100, 80, 0), (DESCRIPTOR, VARIABLE, 64, 84), (POINTER, VARIABLE, 16, 84)]),
            [ByValue, Refresh, Refresh]
        );
        let rewritten =
            |kind: u8, size| Entry::new(0, size, 0x300 | u16::from(kind), |_| 0).rewritten(Refresh);
        assert_eq!([rewritten(DESCRIPTOR, 64), rewritten(POINTER, 16)], [(0x311, 64), (0x311, 8)]);
    }

    #[test]
    fn attaches_at_the_end_of_the_list_find_their_own_data() {
        let rows = [
            (TOFROM, 100, 8, 0),
            (TOFROM, VARIABLE, 8, 0),
            (BY_VALUE, 7, 0, 0),
            (ATTACH, VARIABLE + 8, 0, 100),
            (ATTACH, VARIABLE + 16, 0, VARIABLE),
        ];
        assert_eq!(shared(&rows), [ByValue, Keep, Keep, Refresh, Keep]);
    }

    #[test]
    fn only_a_private_array_keeps_the_attach_after_it() {
        assert_eq!(
            shared(&[(FIRSTPRIVATE, 500, 64, 0), (FIRSTPRIVATE, 100, 80, 0), (ATTACH, 500, 0, 100)]),
            [Keep; 3]
        );
        assert_eq!(
            shared(&[(TOFROM, 100, 80, 0), (FIRSTPRIVATE, 300, 8, 0), (ATTACH, 500, 0, 100)]),
            [ByValue, Keep, ByValue]
        );
    }

    #[test]
    fn copy_mode_keeps_explicit_maps_and_what_leads_to_them() {
        let (copying, implicit) = (|rows| fates(Standing::Copyable, rows), IMPLICIT | TOFROM);
        let rows = [
            (USE_DEVICE_PTR, 108, 0, 0),
            (TOFROM, 100, 80, 0),
            (implicit, 300, 8, 0),
            (ZERO_LENGTH, 400, 0, 0),
        ];
        assert_eq!(copying(&rows), [Keep, Keep, ByValue, ByValue]);
        let rows = [(implicit, 500, 16, 0), (TOFROM, 100, 80, 0), (ATTACH, 508, 0, 100)];
        assert_eq!(copying(&rows), [Keep; 3]);
    }
}
