//! libgomp's rules for mapping, updating and releasing, applied to the ledger's table.
//!
//! libgomp tells only whether a byte is mapped, and where. Extents, counts and origins have to be followed
//! here, and wherever the two disagree, libgomp is right.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gompx_common::link::SiteKind;

use super::table::Table;
use super::{Action, Fault, Item, Mapping, Origin, Outcome, Part, References, Release};
use crate::maps::kind;
use crate::observe::Call;

/// What can be learnt of a device from outside the ledger.
pub trait Facts {
    /// Where libgomp has this byte on the device at the moment.
    fn device_address(&self, host: usize) -> Option<usize>;
    /// Whether libgomp's answer for this byte shows the effect of just the calls that the ledger has seen.
    fn is_settled(&self, host: usize) -> bool;
    /// The `declare target` variable with a lasting copy that holds this byte.
    fn declared_variable(&self, host: usize) -> Option<Range<usize>>;
    /// Whether the device would use the item in place, if it is not mapped.
    fn shares(&self, item: &Item) -> bool;
}

enum Found {
    Mapping(Mapping),
    /// libgomp has the first byte, and the ledger does not.
    Unrecorded,
    Nothing,
}

/// One pass over a call's items.
pub struct Pass<'a, F> {
    table: &'a mut Table,
    call: &'a Call,
    facts: &'a F,
    /// Mappings from this id on are the pass's own, which libgomp does not have yet.
    first_new: u64,
    /// OpenMP changes each count only once in a construct.
    counted: BTreeSet<u64>,
}

impl<'a, F: Facts> Pass<'a, F> {
    pub fn new(table: &'a mut Table, call: &'a Call, facts: &'a F) -> Self {
        Self { first_new: table.next_id(), table, call, facts, counted: BTreeSet::new() }
    }

    /// Applies a call that has items of its own. A region's are [released](Self::release) afterwards.
    pub fn apply(mut self, items: Vec<Item>) -> Vec<Outcome> {
        let mut outcomes = Vec::<Outcome>::with_capacity(items.len());
        for item in items {
            let outcome = match self.call.kind {
                SiteKind::Update if item.part != Part::Data => continue,
                SiteKind::Update => self.update(item),
                SiteKind::ExitData => self.exit(item),
                SiteKind::Associate => self.associate(item),
                SiteKind::Disassociate => self.disassociate(item),
                _ => self.enter(item, outcomes.last()),
            };
            outcomes.push(outcome);
        }
        self.remove_deleted(&outcomes);
        outcomes
    }

    /// Gives back the references that the start of a region or a data region took.
    pub fn release(mut self, outcomes: &mut [Outcome]) {
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.holds_reference) {
            let release = self.lower_count(outcome.mapping.as_ref(), |references, _| references - 1);
            outcome.set_release(release);
        }
        self.remove_deleted(outcomes);
    }

    /// Compares with libgomp after the call, and learns where new mappings are.
    pub fn confirm(self, outcomes: &mut [Outcome]) {
        for outcome in outcomes {
            let is_new = outcome.action == Action::Created && outcome.release.is_none();
            if !is_new && outcome.release.is_none() {
                continue;
            }
            let start = outcome.mapping.as_ref().map_or(outcome.item.host.start, |it| it.host.start);
            match (self.facts.device_address(start), &mut outcome.mapping, outcome.release) {
                (Some(address), Some(mapping), None) => self.table.set_device_address(mapping, address),
                _ if !self.facts.is_settled(start) => {}
                (Some(_), _, Some(Release::Deleted)) => {
                    outcome.set_release(Release::Kept(References::Unknown))
                }
                (None, mapping, release) => {
                    mapping.iter().for_each(|mapping| self.table.remove(mapping));
                    match release {
                        None => *outcome = Outcome::new(outcome.item.clone(), Action::Absent, None),
                        Some(Release::Kept(References::Unknown)) => outcome.set_release(Release::Deleted),
                        // In OpenACC, a later item of this call may have released it again.
                        Some(Release::Kept(_)) if !self.call.is_openacc => {
                            outcome.set_release(Release::Deleted)
                        }
                        Some(_) => {}
                    }
                }
                (Some(_), ..) => {}
            }
        }
    }

    fn enter(&mut self, item: Item, before: Option<&Outcome>) -> Outcome {
        let is_dynamic = self.call.is_openacc && self.call.kind == SiteKind::EnterData;
        let mapping = match self.find(&item.host) {
            // libgomp looks a region's pointers up before it maps the region's data.
            Found::Mapping(mapping)
                if item.kind == kind::ZERO_LENGTH
                    && self.is_new(&mapping)
                    && self.call.kind != SiteKind::EnterData =>
            {
                return Outcome::new(item, Action::Absent, None);
            }
            Found::Mapping(mapping) => Some(mapping),
            Found::Unrecorded => None,
            Found::Nothing => return self.create(item, before),
        };
        if let Some(mapping) = mapping.as_ref().filter(|_| item.part != Part::Lookup) {
            let fault = if is_dynamic {
                (item.host.end > mapping.host.end && !item.leads_a_group).then_some(Fault::Overlaps)
            } else if item.is_forced() {
                Some(Fault::AlreadyMapped)
            } else {
                // An implicit map of a whole object means the part that is mapped.
                let fits = contains(&mapping.host, &item.host)
                    || item.is_implicit && contains(&item.host, &mapping.host);
                (!fits).then_some(Fault::Overlaps)
            };
            if let Some(fault) = fault.filter(|_| self.is_real(mapping)) {
                return Outcome::new(item, Action::Fatal(fault), Some(mapping.clone()));
            }
        }
        let is_only_a_question = matches!(item.kind, kind::USE_DEVICE_PTR | kind::USE_DEVICE_PTR_IF_PRESENT)
            || is_dynamic && item.must_be_present();
        let copies_to_device = item.goes_to_device() && item.is_always();
        let outcome = Outcome { copies_to_device, ..Outcome::new(item, Action::Present, mapping) };
        if is_only_a_question { outcome } else { self.raise_count(outcome) }
    }

    /// For an item that is not mapped.
    fn create(&mut self, item: Item, before: Option<&Outcome>) -> Outcome {
        let follows_skipped_data = item.part == Part::Pointer
            && before.is_some_and(|data| data.item.kind == kind::NO_CREATE && data.action == Action::Absent);
        // OpenMP's `use_device_addr` may name an empty object, which has a mapping that cannot be asked about.
        let is_host_data = self.call.is_openacc && item.kind == kind::USE_DEVICE_PTR;
        if item.must_be_present() && (item.part != Part::Lookup || is_host_data) {
            return self.missing(item);
        }
        if self.facts.shares(&item)
            || item.part == Part::Lookup
            || item.kind == kind::NO_CREATE
            || follows_skipped_data
        {
            return self.ignored(item);
        }
        let sibling = before
            .filter(|it| {
                item.structure.is_some()
                    && it.item.structure == item.structure
                    && it.action == Action::Created
            })
            .and_then(|it| it.mapping.as_ref());
        if let Some(structure) = item.structure.as_ref().filter(|_| sibling.is_none())
            && let Found::Mapping(other) = self.find(structure)
            && !self.is_new(&other)
            && self.is_real(&other)
        {
            return Outcome::new(item, Action::Fatal(Fault::OtherMember), Some(other));
        }
        let origin = self.origin(&item);
        let mapping = self.table.insert(item.host.clone(), origin, sibling.filter(|_| !self.call.is_openacc));
        let copies_to_device = item.goes_to_device();
        self.raise_count(Outcome { copies_to_device, ..Outcome::new(item, Action::Created, Some(mapping)) })
    }

    fn exit(&mut self, mut item: Item) -> Outcome {
        let is_openacc = self.call.is_openacc;
        let mapping = match self.find(&item.host) {
            // OpenACC removes a mapping at once, and OpenMP after the last item.
            Found::Mapping(mapping) if is_openacc && mapping.references == References::Counted(0) => {
                return self.ignored(item);
            }
            Found::Mapping(mapping)
                if is_openacc && !contains(&mapping.host, &item.host) && self.is_real(&mapping) =>
            {
                return Outcome::new(item, Action::Fatal(Fault::Overlaps), Some(mapping));
            }
            Found::Mapping(mapping) => Some(mapping),
            Found::Unrecorded => None,
            Found::Nothing => return self.ignored(item),
        };
        // GCC releases a descriptor or a pointer as if it were data.
        if let Some(origin) = mapping.as_ref().and_then(|it| it.origin.as_ref())
            && item.part == Part::Data
            && !item.comes_from_device()
        {
            item.part = origin.part;
        }
        let release = self.lower_count(mapping.as_ref(), |references, dynamic| {
            let releasable = if is_openacc { *dynamic } else { references };
            let released = if item.deletes() { releasable } else { releasable.min(1) };
            *dynamic = dynamic.saturating_sub(released);
            references.saturating_sub(released)
        });
        let mut outcome = Outcome::new(item, Action::Present, mapping);
        outcome.set_release(release);
        outcome
    }

    fn update(&mut self, item: Item) -> Outcome {
        let mapping = match self.find(&item.host) {
            Found::Mapping(mapping) if contains(&mapping.host, &item.host) => Some(mapping),
            Found::Mapping(mapping) if !self.call.is_openacc && self.is_real(&mapping) => {
                return Outcome::new(item, Action::Fatal(Fault::Overlaps), Some(mapping));
            }
            // OpenACC checks the bounds only under `if_present`.
            Found::Mapping(mapping) if item.is_forced() => Some(mapping),
            Found::Unrecorded => None,
            Found::Nothing if item.must_be_present() || item.is_forced() => return self.missing(item),
            Found::Mapping(_) | Found::Nothing => return self.ignored(item),
        };
        let (copies_to_device, copies_from_device) = (item.goes_to_device(), item.comes_from_device());
        Outcome { copies_to_device, copies_from_device, ..Outcome::new(item, Action::Present, mapping) }
    }

    fn associate(&mut self, item: Item) -> Outcome {
        match self.find(&item.host) {
            _ if item.host.is_empty() => Outcome::new(item, Action::Absent, None),
            // OpenMP's routine returns an error instead.
            Found::Mapping(other) if self.call.is_openacc && self.is_real(&other) => {
                Outcome::new(item, Action::Fatal(Fault::AlreadyMapped), Some(other))
            }
            Found::Mapping(other) => Outcome::new(item, Action::Present, Some(other)),
            Found::Unrecorded => Outcome::new(item, Action::Present, None),
            Found::Nothing => {
                let origin = self.origin(&item);
                let mapping = self.insert_for_good(item.host.clone(), origin);
                Outcome::new(item, Action::Created, Some(mapping))
            }
        }
    }

    fn disassociate(&mut self, item: Item) -> Outcome {
        let mapping = match self.find(&item.host) {
            Found::Mapping(mapping) => Some(mapping),
            Found::Unrecorded => None,
            Found::Nothing if self.call.is_openacc => return self.missing(item),
            Found::Nothing => return Outcome::new(item, Action::Absent, None),
        };
        let release = match &mapping {
            Some(it)
                if it.references == References::Infinite
                    && it.origin.is_some()
                    && it.host.start == item.host.start =>
            {
                Release::Deleted
            }
            other => Release::Kept(other.as_ref().map_or(References::Unknown, |it| it.references)),
        };
        Outcome { release: Some(release), ..Outcome::new(item, Action::Present, mapping) }
    }

    fn ignored(&self, item: Item) -> Outcome {
        let action = if self.facts.shares(&item) { Action::Shared } else { Action::Absent };
        Outcome::new(item, action, None)
    }

    /// For an item that must be present, and that the ledger does not have.
    fn missing(&self, item: Item) -> Outcome {
        // A look-up also finds the mapping that ends at its address.
        let first = item.host.start - usize::from(item.part == Part::Lookup);
        let action = if self.facts.shares(&item) {
            Action::Shared
        } else if self.table.overlapping(&(first..first + 1)).is_some()
            || (first..=item.host.start).any(|byte| self.facts.device_address(byte).is_some())
        {
            Action::Present
        } else {
            Action::Fatal(Fault::NotPresent)
        };
        Outcome::new(item, action, None)
    }

    /// The mapping that libgomp would find for the range, or for the byte at an empty one.
    fn find(&mut self, range: &Range<usize>) -> Found {
        let range = range.start..range.end.max(range.start.saturating_add(1));
        while let Some(mut mapping) = self.table.overlapping(&range) {
            if !self.is_new(&mapping) {
                match self.facts.device_address(mapping.host.start) {
                    Some(address) => self.table.set_device_address(&mut mapping, address),
                    None if self.facts.is_settled(mapping.host.start) => {
                        self.table.remove(&mapping);
                        continue;
                    }
                    None => {}
                }
            }
            return Found::Mapping(mapping);
        }
        let Some(address) = self.facts.device_address(range.start) else { return Found::Nothing };
        match self.facts.declared_variable(range.start).filter(|it| self.table.overlapping(it).is_none()) {
            Some(variable) => {
                let mut mapping = self.insert_for_good(variable.clone(), None);
                self.table.set_device_address(&mut mapping, address - (range.start - variable.start));
                Found::Mapping(mapping)
            }
            None if self.facts.is_settled(range.start) => Found::Unrecorded,
            None => Found::Nothing,
        }
    }

    fn is_new(&self, mapping: &Mapping) -> bool {
        mapping.id >= self.first_new && mapping.origin.is_some()
    }

    /// Whether libgomp is certain to have the mapping, so that a collision with it is certain too.
    fn is_real(&self, mapping: &Mapping) -> bool {
        self.is_new(mapping) || self.facts.device_address(mapping.host.start).is_some()
    }

    fn origin(&self, item: &Item) -> Option<Arc<Origin>> {
        Some(Arc::new(Origin {
            construct: self.call.name,
            code_address: self.call.caller.return_address,
            part: item.part,
            number: item.number,
            variable: OnceLock::new(),
        }))
    }

    fn insert_for_good(&mut self, host: Range<usize>, origin: Option<Arc<Origin>>) -> Mapping {
        let mapping = self.table.insert(host, origin, None);
        self.table.count(&mapping).into_iter().for_each(|(_, count)| count.references = None);
        Mapping { references: References::Infinite, ..mapping }
    }

    fn raise_count(&mut self, mut outcome: Outcome) -> Outcome {
        outcome.holds_reference = true;
        if let Some(mapping) = &mut outcome.mapping
            && let Some((id, count)) = self.table.count(mapping)
            && let Some(references) = &mut count.references
        {
            *references += usize::from(self.call.is_openacc || self.counted.insert(id));
            count.dynamic += usize::from(self.call.is_openacc && self.call.kind == SiteKind::EnterData);
            mapping.references = References::Counted(*references);
        }
        outcome
    }

    /// `lower` is given a count above zero, and its dynamic part, and returns what is left.
    fn lower_count(
        &mut self,
        mapping: Option<&Mapping>,
        lower: impl FnOnce(usize, &mut usize) -> usize,
    ) -> Release {
        let Some((id, count)) = mapping.and_then(|mapping| self.table.count(mapping)) else {
            return Release::Kept(References::Unknown);
        };
        let Some(references) = &mut count.references else { return Release::Kept(References::Infinite) };
        if *references > 0 && (self.call.is_openacc || self.counted.insert(id)) {
            *references = lower(*references, &mut count.dynamic);
        }
        if *references == 0 { Release::Deleted } else { Release::Kept(References::Counted(*references)) }
    }

    fn remove_deleted(&mut self, outcomes: &[Outcome]) {
        let deleted = outcomes.iter().filter(|outcome| outcome.release == Some(Release::Deleted));
        deleted.filter_map(|outcome| outcome.mapping.as_ref()).for_each(|mapping| self.table.remove(mapping));
    }
}

fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
