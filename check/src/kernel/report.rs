//! Turns what a kernel has done into findings.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use gompx_sim_core::check::{Gpu, TEAM_MEMORY};
use gompx_sim_core::fault::KernelFault;
use gompx_sim_core::memory::Access;

use super::Kernel;
use super::sites::{self, is_the_programs};
use super::values::{Event, Origin};
use crate::findings::{Construct, Finding, Kind, Location, Note, Pending, Severity};
use crate::memory::{self, Area, Data, State, Writer};
use crate::queues::{Footprint, Use};
use crate::races::{self, Cell};
use crate::regions::Region;
use crate::{PAGE, faults};

impl Kernel {
    fn construct(&self) -> Option<Construct> {
        self.region.as_ref().map(|region| region.construct)
    }

    fn region_note(&self) -> Option<Note> {
        self.region.as_ref().map(Region::note)
    }

    fn location(&self, site: u16, gpu: &dyn Gpu) -> Location {
        self.sites.describe(site, gpu).location(self.construct())
    }

    #[cold]
    pub(super) fn report_events(&mut self, gpu: &dyn Gpu) {
        for event in std::mem::take(&mut self.values.events) {
            match event {
                Event::Used { origin } => match self.values.origins[usize::from(origin)] {
                    Origin { site, address, data: Some(ref data) } => {
                        self.use_of(site, address, data, gpu).confirm()
                    }
                    Origin { site, address, data: None } => self.report_gap(site, address, Access::Read, gpu),
                },
                Event::Stored { origin, is_computed, to } => {
                    if let Origin { site, address, data: Some(ref from) } =
                        self.values.origins[usize::from(origin)]
                    {
                        self.note_undefined_store(site, address, from, is_computed, &to, gpu);
                    }
                }
                Event::Stale { site, address, data } => {
                    data.report_stale(address, self.location(site, gpu), self.region_note())
                }
                Event::WroteBetweenData { site, address } => {
                    self.report_gap(site, address, Access::Write, gpu)
                }
                Event::Race { address, size, old, new } => self.report_race(address, size, old, new, gpu),
            }
        }
    }

    /// The value came from the load at `site`.
    fn note_undefined_store(
        &self,
        site: u16,
        address: u64,
        from: &Data,
        is_computed: bool,
        to: &Data,
        gpu: &dyn Gpu,
    ) {
        if is_computed || from.computation_at(address).is_some() {
            let pending = self.use_of(site, address, from, gpu);
            pending.remember();
            to.history().undefined_computation = Some(pending);
        } else {
            let message =
                format!("a kernel fills it from {} here, which has no value either", from.element(address));
            to.history().undefined_source = Some(self.location(site, gpu).note(message));
        }
    }

    /// The first use of the value that a load has given, which may have been an earlier kernel's.
    fn use_of(&self, site: u16, address: u64, data: &Data, gpu: &dyn Gpu) -> Pending {
        if let Some(earlier) = data.computation_at(address) {
            return earlier;
        }
        let source = data.history().undefined_source.clone();
        let source = source.filter(|_| data.states().get(address, 1).has(State::Undefined));
        let skipped = data.skipped_upload_note();
        let cure = match (&source, &skipped, data.label.host) {
            (Some(_), ..) => "copy that data to the device, with 'to' or 'copyin'",
            (_, Some(_), _) => {
                "add 'target update to' or 'acc update device', or copy the data when it is first mapped"
            }
            (.., Some(_)) => {
                "map it with 'to' or 'tofrom' (in OpenACC, 'copyin' or 'copy'), or write it first"
            }
            (.., None) => "write it first, or copy data into it",
        };
        let message =
            format!("a kernel uses {}, which nothing has given a value on the device", data.element(address));
        let finding = Finding::error(Kind::UninitialisedUse, self.location(site, gpu), message)
            .about(&data.label)
            .notes(source)
            .notes(data.origin_note())
            .notes(skipped)
            .notes(self.region_note().filter(|_| self.construct() != data.label.made_by));
        Pending { finding, cure }
    }

    fn report_gap(&self, site: u16, address: u64, access: Access, gpu: &dyn Gpu) {
        if let Some(data) = memory::nearest(address, address) {
            let (finding, cure) = faults::out_of_bounds(&data, address, access, self.location(site, gpu));
            finding.notes(self.region_note().filter(|_| self.construct() != data.label.made_by)).report(cure);
        }
    }

    fn report_race(&mut self, address: u64, size: u64, old: Cell, new: Cell, gpu: &dyn Gpu) {
        let [old_site, new_site] = [old, new].map(|it| self.sites.describe(it.site, gpu));
        let [old_thread, new_thread] = [old, new].map(|it| self.clocks.owner(it.segment));
        let (are_lanes, data) = (old_thread == new_thread, memory::data_at(address));
        let changes = new.kind == races::Kind::Write
            || old.kind == races::Kind::Write && new.kind != races::Kind::Rewrite;
        // The device libraries share memory of their own in ways that only they know to be safe.
        let is_relevant = [&old_site, &new_site].iter().all(|site| match data {
            Some(_) => !site.is_in_an_atomic_helper(),
            None => {
                is_the_programs(&site.0)
                    || are_lanes && changes && site.1.as_ref().is_some_and(is_the_programs)
            }
        });
        // GCC's OpenACC code overwrites what it has broadcast to a gang, counting on the workers to be in step.
        let is_broadcast = address >= TEAM_MEMORY
            && old.kind == races::Kind::Read
            && self.region.as_ref().is_some_and(|region| region.is_openacc);
        // GCC's own code has teams and lanes store what they all agree on, and programs set flags in that way.
        let has_a_reader = old.kind == races::Kind::Read || new.kind == races::Kind::Read;
        let is_harmless = !changes && (are_lanes || data.is_none() || !has_a_reader);
        if !is_relevant || is_broadcast || is_harmless {
            return;
        }

        let is_openacc = self.region.as_ref().is_some_and(|region| region.is_openacc);
        let [team, thread, lane] =
            if is_openacc { ["gang", "worker", "vector lane"] } else { ["team", "thread", "simd lane"] };
        let who = |cell: Cell| match self.clocks.owner(cell.segment) {
            _ if are_lanes => format!("{lane} {}", cell.lane),
            owner => format!("{thread} {} of {team} {}", owner.index, owner.team),
        };
        let verb = |cell: Cell| match cell.kind {
            races::Kind::Read => "reads",
            races::Kind::Atomic => "atomically changes",
            races::Kind::Rewrite | races::Kind::Write => "writes",
        };
        let (element, subject) = self.name_of(address, data.as_deref());
        let [old_at, new_at] = [&old_site, &new_site].map(|site| site.location(self.construct()));
        let mut accesses = [(old_at, old), (new_at, new)];
        // Whichever ran first, the finding is at the write.
        accesses.sort_by_key(|(at, cell)| {
            (cell.kind != races::Kind::Write, cell.kind != races::Kind::Rewrite, at.clone())
        });
        let [(at, write), (other_at, other)] = accesses;
        let same = if changes { "" } else { ", though the value does not change" };
        let message =
            format!("{} writes {element} while {} {} it{same}", who(write), who(other), verb(other));
        let cure = match (are_lanes, old_thread.team == new_thread.team) {
            (true, _) if data.is_none() && subject.is_empty() => {
                "add 'reduction' or 'private' for it; if it is the loop's own or a library's, GCC has given all the lanes \
                 one copy, so drop 'simd'"
                    .into()
            }
            _ if other.kind == races::Kind::Atomic => "make both accesses atomic, or put a barrier between them".into(),
            (true, _) => "add 'reduction' or 'private' for it; if iterations depend on each other, the loop cannot be a vector loop".into(),
            (false, true) => "add 'reduction', 'private' or 'atomic' for it, or a barrier; if iterations depend on each other, write to a second array".into(),
            (false, false) => format!("add 'reduction', 'private' or 'atomic' for it; {team}s cannot wait for each other, so if iterations depend on each other, write to a second array"),
        };
        // GCC stores loop counters that it has left shared, and never reads them. On NVIDIA, its atomic store
        // of one or two bytes is the plain instruction.
        let is_certain = changes && size >= 4 && (data.is_some() || other.kind == races::Kind::Read);
        let finding = Finding::new(
            if is_certain { Severity::Error } else { Severity::Warning },
            Kind::Race,
            at,
            message,
        )
        .about(subject)
        .notes([other_at.note(format!("{} {} it here", who(other), verb(other)))])
        .notes(self.region_note());
        if is_certain {
            finding.report(&cure);
        } else {
            self.harmless_races.push((finding, cure));
        }
    }

    /// The element at an address, and its variable.
    fn name_of(&self, address: u64, data: Option<&Data>) -> (String, String) {
        let shared =
            self.region.iter().flat_map(|region| &region.shared).find(|(range, _)| range.contains(&address));
        match (data, shared) {
            (Some(data), _) => (data.element(address), data.label.to_string()),
            (None, Some((range, label))) => {
                (label.element((address - range.start).cast_signed()), label.to_string())
            }
            (None, None) => ("a variable that they share".into(), String::new()),
        }
    }

    pub(super) fn report_end(&mut self, fault: Option<&KernelFault>, gpu: &mut dyn Gpu) {
        self.harmless_races.drain(..).for_each(|(finding, cure)| _ = finding.report(&cure));
        if let Some(fault) = fault {
            let calls = [&fault.site].into_iter().chain(fault.callers.iter().map(|caller| &caller.site));
            let at = sites::location(calls, self.construct());
            return faults::report(fault, at, self.region.as_ref(), &mut |target| {
                self.holder_of(target, gpu)
            });
        }
        let mut last_stores = BTreeMap::<u64, (&Arc<Data>, (u64, u16))>::new();
        for part in self.pages.values().flat_map(|page| &page.parts) {
            if let (Area::Data(data), Some(store)) = (&part.area, part.last_store) {
                let (_, last) = last_stores.entry(data.range.start).or_insert((data, store));
                *last = store.max(*last);
            }
        }
        let written = self.pages.values().flat_map(|page| &page.parts).filter(|part| part.was_written);
        let written = written
            .filter_map(|part| if let Area::Data(data) = &part.area { Some(data.range.start) } else { None });
        let has_other_results = BTreeSet::from_iter(written).len() > 1;
        for (data, (_, site)) in last_stores.into_values() {
            // The state of a lock is no result.
            if self.sites.describe(site, gpu).is_in_libgomp() {
                data.set_unread(false);
            }
            let writer =
                Writer { region: self.construct(), store: self.location(site, gpu), has_other_results };
            data.history().writer = Some(writer);
        }
        if let Some(region) = self.region.take().filter(|region| region.work.can_race()) {
            region.work.finish(self.footprint());
        }
    }

    /// Data that the kernel has used, and that has a pointer into `target`.
    fn holder_of(&self, target: Range<u64>, gpu: &mut dyn Gpu) -> Option<Arc<Data>> {
        self.pages.values().flat_map(|page| &page.parts).find_map(|part| {
            let Area::Data(data) = &part.area else { return None };
            let mut words = (part.range.start.next_multiple_of(8)..part.range.end).step_by(8);
            words.any(|at| gpu.load(at, 8).is_some_and(|word| target.contains(&word))).then(|| data.clone())
        })
    }

    fn footprint(&self) -> Footprint {
        let mut footprint = Footprint::default();
        for (number, page) in &self.pages {
            for part in &page.parts {
                let Area::Data(data) = &part.area else { continue };
                for (offsets, kind) in page.races.accesses() {
                    let (start, end) = (number * PAGE + offsets.start, number * PAGE + offsets.end);
                    let usage = if kind == races::Kind::Write { Use::Write } else { Use::Read };
                    footprint.add(data, start.max(part.range.start)..end.min(part.range.end), usage);
                }
            }
        }
        footprint
    }
}
