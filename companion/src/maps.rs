//! What becomes of each map entry on a device that shares the host's memory.
//!
//! An entry that is passed *by value* gives the kernel the host's address, and costs nothing. One that
//! is *kept* is mapped as usual, which `declare target enter` variables need: they have a device copy.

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
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Already independent of where data lives.
    Private,
    ByValue,
    Data {
        explicit: bool,
    },
    /// A pointer that is only looked up.
    Lookup,
    /// The next `size` entries are its members.
    Struct,
    /// A pointer or descriptor, at `address`, that leads to the data before it.
    Pointer,
    /// As `Pointer`, but the object that holds it has an entry of its own, or is mapped already.
    Attach,
}

impl Entry {
    fn role(self) -> Role {
        use kind::*;
        match self.kind as u8 {
            FIRSTPRIVATE => Role::Private,
            BY_VALUE => Role::ByValue,
            USE_DEVICE_PTR | USE_DEVICE_PTR_IF_PRESENT | ZERO_LENGTH | DELETE_ZERO_LENGTH => Role::Lookup,
            STRUCT | STRUCT_UNORDERED => Role::Struct,
            POINTER | DESCRIPTOR | POINTER_TO_ZERO_LENGTH => Role::Pointer,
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

    fn holds(self, address: usize) -> bool {
        matches!(self.role(), Role::Data { .. })
            && self.size != ITERATOR
            && address.wrapping_sub(self.address) < self.size
    }

    /// The kind and size that libgomp is given.
    pub fn rewritten(self, fate: Fate) -> (u16, usize) {
        let with = |kind: u8| self.kind & 0xff00 | u16::from(kind);
        match fate {
            Fate::Keep => (self.kind, self.size),
            // libgomp expands an iterator by its size alone, and the kernel counts on one slot for each range.
            Fate::ByValue => (with(kind::BY_VALUE), self.size),
            Fate::Refresh if self.kind as u8 == kind::DESCRIPTOR => (with(kind::ALWAYS_TO), self.size),
            // Its size was a bias, which only a device address would need.
            Fate::Refresh => (with(kind::ALWAYS_TO), POINTER_BYTES),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Keep,
    ByValue,
    /// A pointer that has a device copy, but leads to shared data: the copy gets the host's value.
    Refresh,
}

/// What is known of the device and the construct.
pub struct Rules<F, G> {
    /// Whether the byte at an address has a copy on the device already.
    pub has_copy: F,
    /// Whether an explicit map of an address is to create a copy, as `GOMPX_USM_MAPS=copy` asks.
    pub wants_copy: G,
}

impl<F: Fn(usize) -> bool, G: Fn(usize) -> bool> Rules<F, G> {
    pub fn decide(&self, entries: &[Entry]) -> Vec<Fate> {
        let mut fates = Vec::from_iter(entries.iter().map(|&entry| keep_if(self.keeps_data(entry))));
        self.keep_holders_of_copied_data(entries, &mut fates);
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.role() == Role::Struct) {
            // libgomp takes a struct and its members together or not at all.
            let group = index..entries.len().min((index + 1).saturating_add(entry.size));
            let fate = keep_if(fates[group.clone()].contains(&Fate::Keep));
            fates[group].fill(fate);
        }

        let mut target = None;
        let mut members = 0_usize;
        for (index, &entry) in entries.iter().enumerate() {
            let is_member = members > 0;
            members = if entry.role() == Role::Struct { entry.size } else { members.saturating_sub(1) };
            if !matches!(entry.role(), Role::Pointer | Role::Attach) {
                target = Some((entry.role(), fates[index]));
                continue;
            }
            let is_kept = |(other, &fate): (&Entry, &Fate)| fate == Fate::Keep && other.holds(entry.address);
            let is_in_descriptor = |(other, &fate): (&Entry, &Fate)| {
                fate != Fate::ByValue
                    && other.kind as u8 == kind::DESCRIPTOR
                    && entry.address.wrapping_sub(other.address) < other.size
            };
            let has_copy = (self.has_copy)(entry.address)
                || entries.iter().zip(&fates).any(is_kept)
                || entries[..index].iter().zip(&fates).any(is_in_descriptor);
            fates[index] = match (entry.role(), target) {
                _ if is_member => fates[index],
                // Without this attach, the kernel would write to the host's array, not to its private copy.
                (Role::Attach, Some((Role::Private, _))) => Fate::Keep,
                (Role::Pointer, Some((Role::Data { .. } | Role::Lookup, Fate::Keep))) => Fate::Keep,
                (Role::Attach, Some((_, Fate::Keep))) if has_copy => Fate::Keep,
                _ if has_copy => Fate::Refresh,
                _ => Fate::ByValue,
            };
        }
        fates
    }

    fn keeps_data(&self, entry: Entry) -> bool {
        match entry.role() {
            Role::Private | Role::ByValue => true,
            Role::Data { explicit: true } if (self.wants_copy)(entry.address) => true,
            Role::Data { .. } | Role::Lookup | Role::Struct => (self.has_copy)(entry.address),
            Role::Pointer | Role::Attach => false,
        }
    }

    /// A kernel finds copied data through the pointer that is attached to it, so the object that holds
    /// the pointer needs a copy as well, even if it is mapped only implicitly.
    fn keep_holders_of_copied_data(&self, entries: &[Entry], fates: &mut [Fate]) {
        for (data, attach) in entries.iter().zip(entries.iter().skip(1)) {
            if attach.role() == Role::Attach && data.is_explicit_data() && (self.wants_copy)(data.address) {
                let holders =
                    entries.iter().zip(&mut *fates).filter(|(holder, _)| holder.holds(attach.address));
                holders.for_each(|(_, fate)| *fate = Fate::Keep);
            }
        }
    }
}

fn keep_if(condition: bool) -> Fate {
    if condition { Fate::Keep } else { Fate::ByValue }
}

#[cfg(test)]
mod tests {
    use super::Fate::*;
    use super::kind::*;
    use super::*;

    const TOFROM: u8 = 3;
    /// Addresses from here on are in an `enter` variable.
    const VARIABLE: usize = 9000;

    fn decide(copies_explicit_maps: bool, entries: &[(u8, usize, usize)]) -> Vec<Fate> {
        let entries = Vec::from_iter(entries.iter().map(|&(kind, address, size)| Entry {
            address,
            size,
            kind: kind.into(),
        }));
        Rules { has_copy: |address| address >= VARIABLE, wants_copy: |_| copies_explicit_maps }
            .decide(&entries)
    }

    #[test]
    fn ordinary_data_and_its_descriptor_go_by_value() {
        assert_eq!(
            decide(false, &[(TOFROM, 100, 80), (DESCRIPTOR, 500, 64), (POINTER, 500, 0)]),
            [ByValue; 3]
        );
        assert_eq!(
            decide(false, &[(STRUCT, 100, 1), (TOFROM, 108, 8), (ZERO_LENGTH, 300, 0), (ATTACH, 108, 0)]),
            [ByValue; 4]
        );
    }

    #[test]
    fn a_variable_and_the_pointers_to_it_are_kept() {
        assert_eq!(
            decide(false, &[(TOFROM, VARIABLE, 80), (DESCRIPTOR, 500, 64), (POINTER, 500, 0)]),
            [Keep; 3]
        );
        assert_eq!(
            decide(false, &[(TOFROM, VARIABLE, 80), (ATTACH, 500, 0), (TOFROM, 100, 4)]),
            [Keep, ByValue, ByValue]
        );
    }

    #[test]
    fn a_pointer_in_a_variable_gets_the_hosts_value() {
        let fates = decide(false, &[(TOFROM, 100, 80), (DESCRIPTOR, VARIABLE, 64), (POINTER, VARIABLE, 16)]);
        assert_eq!(fates, [ByValue, Refresh, Refresh]);
        let rewritten =
            |kind: u8, size| Entry { address: 0, size, kind: 0x300 | u16::from(kind) }.rewritten(Refresh);
        assert_eq!([rewritten(DESCRIPTOR, 64), rewritten(POINTER, 16)], [(0x311, 64), (0x311, 8)]);
    }

    #[test]
    fn a_private_array_keeps_its_attach() {
        assert_eq!(
            decide(false, &[(FIRSTPRIVATE, 500, 64), (FIRSTPRIVATE, 100, 80), (ATTACH, 500, 0)]),
            [Keep; 3]
        );
    }

    #[test]
    fn copy_mode_keeps_explicit_maps_and_what_leads_to_them() {
        let implicit = IMPLICIT | TOFROM;
        assert_eq!(
            decide(true, &[(TOFROM, 100, 80), (implicit, 300, 8), (ZERO_LENGTH, 400, 0)]),
            [Keep, ByValue, ByValue]
        );
        assert_eq!(decide(true, &[(implicit, 500, 16), (TOFROM, 100, 80), (ATTACH, 508, 0)]), [Keep; 3]);
    }
}
