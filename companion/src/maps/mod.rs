//! What becomes of each map entry on a device that shares the host's memory.
//!
//! An entry that is passed *by value* gives the kernel the host's address, and costs nothing. One that
//! is *kept* is mapped as usual, which `declare target enter` variables need: they have a device copy.

mod entry;
mod list;
mod shared;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rangemap::RangeSet;

use self::entry::Role;
pub use self::entry::{Entry, ITERATOR, kind};
pub use self::list::{Columns, EXIT_DATA, List, NOWAIT};
pub use self::shared::{Promotion, SharedMaps};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Keep,
    ByValue,
    /// A pointer that has a copy, but leads to shared data: the copy gets the host's value.
    Refresh,
}

/// Where the bytes at an address stand, before the construct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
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
    residence: impl Fn(usize) -> Residence,
    is_partly_mapped: impl Fn(Range<usize>) -> bool,
) -> Vec<Action> {
    let mut plan = Plan::new(entries, residence, is_partly_mapped);
    // Keeping one entry can give another a reason to be kept, wherever it is in the list.
    while plan.keep_more() {}
    let settle = |(entry, &is_kept): (&Entry, &bool)| {
        let is_pointer =
            matches!(entry.role(), Role::Descriptor | Role::Pointer | Role::Attach) && entry.size != ITERATOR;
        // Any other copy has a reference count, which one more entry would raise.
        let can_refresh =
            || (plan.residence)(entry.address) == Residence::Fixed || plan.copied.contains(&entry.address);
        match is_kept {
            true => Action::Keep,
            false if is_pointer && can_refresh() => Action::Refresh,
            false => Action::ByValue,
        }
    };
    entries.iter().zip(&plan.is_kept).map(settle).collect()
}

/// Indexed, because Fortran's deep copies have an entry for each component of each element.
struct Plan<'a, F, G> {
    entries: &'a [Entry],
    residence: F,
    is_partly_mapped: G,
    is_kept: Vec<bool>,
    /// The extents of the kept entries.
    copied: RangeSet<usize>,
    /// Where each mapped or attached pointer is, and where it leads.
    pointers: BTreeMap<usize, usize>,
    /// Where those lead that an earlier construct has copied. Such a copy cannot be refreshed, so
    /// the data is mapped as usual, which updates it.
    led_to_from_copies: BTreeSet<usize>,
    /// The region's bare pointers. libgomp looks them up before it maps the region's data, so one
    /// that led into a new copy would miss it.
    bare_pointers: BTreeSet<usize>,
    /// Structs with their members, which libgomp takes together or not at all.
    structs: Vec<Range<usize>>,
}

impl<'a, F: Fn(usize) -> Residence, G: Fn(Range<usize>) -> bool> Plan<'a, F, G> {
    fn new(entries: &'a [Entry], residence: F, is_partly_mapped: G) -> Self {
        let pointers = entries.iter().filter(|entry| matches!(entry.role(), Role::Pointer | Role::Attach));
        let copied_pointers =
            pointers.clone().filter(|pointer| residence(pointer.address) == Residence::Mapped);
        let bare_pointers = entries.iter().filter(|entry| entry.kind as u8 == kind::ZERO_LENGTH);
        let structs = entries.iter().enumerate().filter(|(_, entry)| entry.role() == Role::Struct);
        Self {
            entries,
            is_kept: vec![false; entries.len()],
            copied: RangeSet::new(),
            pointers: pointers.map(|pointer| (pointer.address, pointer.pointee)).collect(),
            led_to_from_copies: copied_pointers.map(|pointer| pointer.pointee).collect(),
            bare_pointers: bare_pointers.map(|pointer| pointer.address).collect(),
            structs: structs
                .map(|(index, header)| index..entries.len().min((index + 1).saturating_add(header.size)))
                .collect(),
            residence,
            is_partly_mapped,
        }
    }

    /// Returns whether there was more to keep.
    fn keep_more(&mut self) -> bool {
        let mut has_changed = false;
        for index in 0..self.entries.len() {
            if !self.is_kept[index] && self.must_keep(index) {
                let group = self.structs[..self.structs.partition_point(|group| group.start <= index)].last();
                group
                    .filter(|group| group.contains(&index))
                    .cloned()
                    .unwrap_or(index..index + 1)
                    .for_each(|index| self.keep(index));
                has_changed = true;
            }
        }
        has_changed
    }

    fn keep(&mut self, index: usize) {
        self.is_kept[index] = true;
        self.copied.extend(Some(self.entries[index].extent()).filter(|extent| !extent.is_empty()));
    }

    fn must_keep(&self, index: usize) -> bool {
        let entry = self.entries[index];
        let kept_before =
            index.checked_sub(1).filter(|&before| self.is_kept[before]).map(|before| self.entries[before]);
        match entry.role() {
            Role::Private | Role::ByValue => true,
            Role::Data { explicit } => explicit && self.may_copy(entry) || self.needs_a_copy(entry),
            Role::Lookup | Role::Struct => self.has_copy(entry.address),
            // A null pointer leads to no shared data, so libgomp may do with it as usual.
            _ if entry.pointee == 0 && self.has_copy(entry.address) => true,
            Role::Descriptor if entry.pointee == 0 => kept_before.is_some_and(|data| data.address == 0),
            Role::Descriptor => {
                self.has_copy(entry.pointee)
                    || self.holds_pointer_to_a_copy(entry)
                    || (self.residence)(entry.address) == Residence::Mapped
            }
            Role::Pointer => self.has_copy(entry.pointee),
            // libgomp aims this one at the entry before it.
            Role::Attach if entry.kind as u8 == kind::ALWAYS_POINTER => {
                kept_before.is_some() && self.has_copy(entry.address)
            }
            Role::Attach => {
                self.ends_a_private_array(index)
                    || self.has_copy(entry.pointee) && self.has_copy(entry.address)
            }
        }
    }

    fn has_copy(&self, address: usize) -> bool {
        address != 0
            && (self.copied.contains(&address)
                || matches!((self.residence)(address), Residence::Mapped | Residence::Fixed))
    }

    fn may_copy(&self, data: Entry) -> bool {
        (self.residence)(data.address) == Residence::Copyable
            && self.bare_pointers.range(data.extent()).next().is_none()
    }

    /// An implicit map of a whole object means the part that is mapped, if one is.
    fn needs_a_copy(&self, data: Entry) -> bool {
        let extent = data.extent();
        self.has_copy(data.address)
            || !extent.is_empty()
                && (self.copied.overlaps(&extent) || (self.is_partly_mapped)(extent.clone()))
            || self.led_to_from_copies.range(extent).next().is_some()
            || self.holds_pointer_to_a_copy(data)
    }

    /// A kernel finds copied data only through a copy of the pointer to it.
    fn holds_pointer_to_a_copy(&self, holder: Entry) -> bool {
        self.pointers.range(holder.extent()).any(|(_, &pointee)| self.has_copy(pointee))
    }

    /// A private Fortran array is its descriptor, its data, and an attach that leads to the descriptor.
    /// Without that attach, the kernel would write to the host's array.
    fn ends_a_private_array(&self, attach: usize) -> bool {
        let Some((data, earlier)) = self.entries[..attach].split_last() else { return false };
        let is_its_descriptor = |other: &Entry| {
            other.role() == Role::Private
                && self.entries[attach].pointee.wrapping_sub(other.address) < other.size
        };
        data.role() == Role::Private && earlier.iter().any(is_its_descriptor)
    }
}

#[cfg(test)]
mod tests;
