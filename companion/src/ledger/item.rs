//! The entries of a list that concern libgomp's table of mappings.

use std::ops::Range;

use crate::maps::{Columns, ITERATOR, kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Data,
    /// A Fortran array's descriptor.
    Descriptor,
    /// The pointer through which a kernel reaches the data. libgomp maps it too, often from the stack.
    Pointer,
    /// An address that is only looked up, such as a pointer that a region uses without a clause.
    Lookup,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// Its entry's place in the list. An iterator has an item for each of its ranges.
    pub index: usize,
    /// Its number among the data and look-ups, from 1. A descriptor or pointer has that of the one before.
    pub number: usize,
    /// Empty for a look-up.
    pub host: Range<usize>,
    pub part: Part,
    /// GCC's map kind, without the flag for an implicit map.
    pub kind: u8,
    pub is_implicit: bool,
    /// For a member of a struct, the bytes from the struct's start to the end of its last mapped member.
    pub structure: Option<Range<usize>>,
    /// Whether a pointer or an attachment comes straight after it.
    pub leads_a_group: bool,
}

impl Item {
    /// # Safety
    /// The entries are GCC's for a construct that is starting.
    pub unsafe fn all_of(entries: &[Columns]) -> Vec<Self> {
        use kind::*;
        let (mut items, mut number, mut members) = (Vec::new(), 0, (0..0, 0..0));
        for (index, &(address, size, kind)) in entries.iter().enumerate() {
            let is_implicit = kind as u8 & !DIRECTIONS == IMPLICIT;
            let kind = if is_implicit { kind as u8 & DIRECTIONS } else { kind as u8 };
            let part = match kind {
                STRUCT | STRUCT_UNORDERED => {
                    let last = index.saturating_add(size);
                    let end = entries.get(last).map_or(address, |last| last.0.saturating_add(last.1));
                    members = (index + 1..last.saturating_add(1), address..end);
                    continue;
                }
                FIRSTPRIVATE | BY_VALUE | DEVICE_POINTER | DEVICE_RESIDENT | LINK | ALWAYS_POINTER
                | ATTACH | ATTACH_ZERO_LENGTH | DETACH | FORCE_DETACH => continue,
                DESCRIPTOR => Part::Descriptor,
                POINTER | POINTER_TO_ZERO_LENGTH => Part::Pointer,
                ZERO_LENGTH | DELETE_ZERO_LENGTH | USE_DEVICE_PTR | USE_DEVICE_PTR_IF_PRESENT => Part::Lookup,
                _ => Part::Data,
            };
            number += usize::from(matches!(part, Part::Data | Part::Lookup));
            let structure = members.0.contains(&index).then(|| members.1.clone());
            let leads_a_group = entries
                .get(index + 1)
                .is_some_and(|next| matches!(next.2 as u8, POINTER | ALWAYS_POINTER | ATTACH));
            let mut add = |start: usize, size| {
                let (part, size) = match part {
                    Part::Pointer => (part, size_of::<usize>()),
                    _ if part == Part::Lookup || size == 0 => (Part::Lookup, 0),
                    _ => (part, size),
                };
                let (host, structure) = (start..start.saturating_add(size), structure.clone());
                // A null address is an absent argument, or an array that is not allocated.
                if start != 0 {
                    items.push(Self {
                        index,
                        number,
                        host,
                        part,
                        kind,
                        is_implicit,
                        structure,
                        leads_a_group,
                    });
                }
            };
            if size == ITERATOR && address != 0 {
                // SAFETY: an iterator's list is a count, and then an address and a size for each range.
                let ranges = unsafe {
                    let list = address as *const usize;
                    std::slice::from_raw_parts(list.add(1).cast::<[usize; 2]>(), *list)
                };
                ranges.iter().for_each(|&[start, size]| add(start, size));
            } else {
                add(address, size);
            }
        }
        items
    }

    /// Whether the clause has `to` or `tofrom`. Pointers and descriptors always go to the device.
    pub fn goes_to_device(&self) -> bool {
        matches!(self.part, Part::Descriptor | Part::Pointer) || self.directions() & kind::TO != 0
    }

    pub fn comes_from_device(&self) -> bool {
        self.directions() & kind::FROM != 0
    }

    /// Whether it is copied even if it was present, or stays present.
    pub fn is_always(&self) -> bool {
        self.directions() != 0 && self.kind & kind::ALWAYS != 0
    }

    /// Whether it is an error if the data is not mapped already.
    pub fn must_be_present(&self) -> bool {
        matches!(self.kind, kind::PRESENT | kind::USE_DEVICE_PTR) || self.modifiers() == kind::ALWAYS_PRESENT
    }

    /// OpenACC's flag. It means "must be new" on entry, `finalize` on exit, and "must be present" in an update.
    pub fn is_forced(&self) -> bool {
        self.modifiers() == kind::FORCE
    }

    pub fn deletes(&self) -> bool {
        matches!(self.kind, kind::DELETE | kind::DELETE_ZERO_LENGTH | kind::FORCE_FROM)
    }

    fn modifiers(&self) -> u8 {
        self.kind & !kind::DIRECTIONS
    }

    /// The other kinds use those two bits for something else.
    fn directions(&self) -> u8 {
        let has_any = matches!(self.modifiers(), 0 | kind::ALWAYS | kind::FORCE | kind::ALWAYS_PRESENT);
        if has_any && self.part == Part::Data { self.kind & kind::DIRECTIONS } else { 0 }
    }
}
