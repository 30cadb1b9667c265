//! The lasting maps that were passed by value, which libgomp would have in its table.
//!
//! A later directive may attach a pointer in such an object to data that has a device copy, and a kernel
//! finds that copy only through a copy of the object. So the object is then *promoted*: libgomp is given
//! its maps after all, with those of everything that is attached to it or that it is attached to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rangemap::RangeSet;

use super::entry::Role;
use super::{Action, Entry, ITERATOR, kind};

#[derive(Default)]
pub struct SharedMaps {
    /// The objects, by their starts. They do not overlap.
    objects: BTreeMap<usize, Object>,
    /// The attachments, by the address of the pointer.
    attachments: BTreeMap<usize, Attachment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    pub end: usize,
    pub references: usize,
    /// As in a kind's high byte.
    pub alignment: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub pointee: usize,
    pub bias: usize,
    pub count: usize,
}

/// What libgomp has to be given, by address: first the objects, and then the attachments.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Promotion {
    pub objects: Vec<(usize, Object)>,
    pub attachments: Vec<(usize, Attachment)>,
}

impl SharedMaps {
    /// Notes a `target data` or `enter data`. As in libgomp, it counts once for each object.
    pub fn enter(&mut self, entries: &[Entry], actions: &[Action]) {
        let mut counted = BTreeSet::new();
        for (index, entry) in
            entries.iter().enumerate().filter(|&(index, _)| actions[index] == Action::ByValue)
        {
            let extent = match entry.role() {
                // libgomp gives a struct's members one block, and one count.
                Role::Struct => {
                    let members = entries[index + 1..].iter().take(entry.size).map(|member| member.extent());
                    let members = members.filter(|extent| !extent.is_empty());
                    members
                        .reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
                        .unwrap_or_default()
                }
                _ if entry.size == ITERATOR => continue,
                _ if entry.kind as u8 == kind::ZERO_LENGTH => {
                    self.extent_at(entry.address).unwrap_or_default()
                }
                _ => entry.extent(),
            };
            if !extent.is_empty() {
                let (start, object) = self.cover(extent, entry.kind >> 8);
                object.references += usize::from(counted.insert(start));
            }
        }
        for (entry, &action) in entries.iter().zip(actions).filter(|(entry, _)| entry.attaches()) {
            // libgomp ignores a pointer that is not itself mapped.
            if action == Action::Refresh
                || action == Action::ByValue && self.extent_at(entry.address).is_some()
            {
                let new = Attachment { pointee: entry.pointee, bias: entry.size, count: 0 };
                let attachment = self.attachments.entry(entry.address).or_insert(new);
                // Only an attach is counted; the other kinds aim the pointer anew each time.
                let is_counted = matches!(entry.kind as u8, kind::ATTACH | kind::ATTACH_ZERO_LENGTH);
                *attachment = match is_counted {
                    true => Attachment { count: attachment.count + 1, ..*attachment },
                    false => Attachment { count: attachment.count.max(1), ..new },
                };
            }
        }
    }

    /// Notes a `target exit data`.
    pub fn exit(&mut self, entries: &[Entry], actions: &[Action]) {
        let mut counted = BTreeSet::new();
        for (entry, _) in entries.iter().zip(actions).filter(|&(_, &action)| action != Action::Keep) {
            if entry.role() == Role::Attach {
                let attachment = self.attachments.remove(&entry.address).filter(|it| it.count > 1);
                self.attachments
                    .extend(attachment.map(|it| (entry.address, Attachment { count: it.count - 1, ..it })));
            } else if let Some(extent) =
                self.extent_at(entry.address).filter(|_| entry.role() != Role::Struct)
            {
                let object = self.objects.get_mut(&extent.start).expect("it was just found");
                object.references -= usize::from(counted.insert(extent.start));
                if object.references == 0
                    || matches!(entry.kind as u8, kind::DELETE | kind::DELETE_ZERO_LENGTH)
                {
                    self.objects.remove(&extent.start);
                    self.take_attachments_in(extent);
                }
            }
        }
    }

    /// Takes out all that must be promoted before the construct, for which `actions` were decided.
    /// `has_copy` tells of the data that libgomp has already.
    pub fn take_promotion(
        &mut self,
        entries: &[Entry],
        actions: &[Action],
        has_copy: impl Fn(usize) -> bool,
    ) -> Promotion {
        let mut promotion = Promotion::default();
        if self.objects.is_empty() {
            return promotion;
        }
        let with_actions = || entries.iter().zip(actions);
        let kept =
            with_actions().filter(|&(_, &action)| action == Action::Keep).map(|(entry, _)| entry.extent());
        let copied = RangeSet::from_iter(kept.filter(|extent| !extent.is_empty()));
        let leads_to_a_copy = |entry: &Entry| copied.contains(&entry.pointee) || has_copy(entry.pointee);
        let holders =
            with_actions().filter(|&(entry, &action)| action == Action::ByValue && entry.attaches());
        let holders =
            holders.filter_map(|(entry, _)| self.extent_at(entry.address).filter(|_| leads_to_a_copy(entry)));
        let mut unvisited = Vec::from_iter(copied.iter().cloned().chain(holders));

        let mut by_pointee = None;
        while let Some(range) = unvisited.pop() {
            for start in self.overlapping(range) {
                let object = self.objects.remove(&start).expect("it was just found");
                let by_pointee: &BTreeSet<_> = by_pointee.get_or_insert_with(|| {
                    self.attachments.iter().map(|(&at, it)| (it.pointee, at)).collect()
                });
                let incoming = by_pointee.range((start, 0)..(object.end, 0));
                let mut touching =
                    Vec::from_iter(incoming.filter_map(|(_, at)| self.attachments.remove_entry(at)));
                touching.extend(self.take_attachments_in(start..object.end));
                unvisited
                    .extend(touching.iter().flat_map(|&(at, it)| [at..at + 1, it.pointee..it.pointee + 1]));
                promotion.objects.push((start, object));
                promotion.attachments.extend(touching);
            }
        }
        promotion
    }

    /// The object that holds all of `extent`. Sections may overlap in a program that counts on shared
    /// memory, and then become one.
    fn cover(&mut self, mut extent: Range<usize>, alignment: u16) -> (usize, &mut Object) {
        let mut merged = Object { end: extent.end, references: 0, alignment };
        for start in self.overlapping(extent.clone()) {
            let part = self.objects.remove(&start).expect("it was just found");
            extent = extent.start.min(start)..extent.end.max(part.end);
            let references = merged.references.max(part.references);
            merged = Object { end: extent.end, references, alignment: merged.alignment.max(part.alignment) };
        }
        (extent.start, self.objects.entry(extent.start).or_insert(merged))
    }

    fn overlapping(&self, range: Range<usize>) -> Vec<usize> {
        let before_the_end = self.objects.range(..range.end).rev();
        before_the_end.take_while(|(_, object)| range.start < object.end).map(|(&start, _)| start).collect()
    }

    fn extent_at(&self, address: usize) -> Option<Range<usize>> {
        let (&start, object) = self.objects.range(..=address).next_back()?;
        Some(start..object.end).filter(|extent| extent.contains(&address))
    }

    fn take_attachments_in(&mut self, extent: Range<usize>) -> Vec<(usize, Attachment)> {
        let places = Vec::from_iter(self.attachments.range(extent).map(|(&at, _)| at));
        places.iter().filter_map(|at| self.attachments.remove_entry(at)).collect()
    }
}

impl Entry {
    /// Whether it aims a pointer at data.
    fn attaches(&self) -> bool {
        let detaches = matches!(self.kind as u8, kind::DETACH | kind::FORCE_DETACH);
        matches!(self.role(), Role::Attach | Role::Pointer)
            && !detaches
            && self.size != ITERATOR
            && self.pointee != 0
    }
}
