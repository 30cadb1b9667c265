//! One item of the program's data on a device, and the findings about its values.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use gompx_sim_core::process::lock;
use gompx_source::Name;

use super::{Block, State, States};
use crate::findings::{Construct, Finding, Kind, Location, Note, Pending};
use crate::heap::{self, HeapBlock};
use crate::{PAGE, host, run};

/// Where Linux puts what a process maps, and so both its own pointers and a software GPU's.
const POINTERS: Range<u64> = 1 << 40..1 << 48;

/// A kernel that has other results often uses a few scalars of its input as variables of its own.
const SMALL_BYTES: u64 = 64;

/// What a message calls some data.
#[derive(Clone)]
pub struct Label {
    pub name: Option<Name>,
    /// Its number among the items of `made_by`, or 0 for memory that the program has allocated.
    pub number: usize,
    /// `None` for a `declare target` variable.
    pub made_by: Option<Construct>,
    /// Where the original is, if it has one.
    pub host: Option<usize>,
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.name, self.made_by, self.number) {
            (Some(name), ..) => write!(out, "'{name}'"),
            (None, Some(by), 0) => write!(out, "the memory from {by} at {}", by.location()),
            (None, Some(by), number) => write!(out, "item {number} of {by} at {}", by.location()),
            (None, None, _) => write!(out, "the variable at {:#x}", self.host.unwrap_or(0)),
        }
    }
}

impl Label {
    /// The element that is `offset` bytes from the start of the mapping, on either side.
    pub fn element(&self, offset: i64) -> String {
        match (&self.name, self.host) {
            (Some(name), Some(host)) => {
                format!("'{}'", name.element(host.wrapping_add_signed(offset as isize)))
            }
            _ => format!("byte {offset} of {self}"),
        }
    }

    pub fn section(&self, size: u64) -> String {
        match (&self.name, self.host) {
            (Some(name), Some(host)) => format!("'{}'", name.section(host..host + size as usize)),
            _ => self.to_string(),
        }
    }
}

pub struct Description {
    pub label: Label,
    pub size: u64,
    pub alignment: u64,
    /// The bytes up to its structure's next mapped member.
    pub gap_after: u64,
    pub was_uploaded: bool,
    /// The host's bytes when they were last the device's, if that was not just now.
    /// With none at all, the data never counts as stale.
    pub snapshot: Option<Vec<u8>>,
}

/// The last kernel that changed some data.
#[derive(Clone)]
pub struct Writer {
    pub region: Option<Construct>,
    pub store: Location,
    /// Whether it wrote other data too.
    pub has_other_results: bool,
}

#[derive(Default)]
pub struct History {
    pub last_transfer: Option<Construct>,
    pub last_upload: Option<Construct>,
    /// The latest `to` or `from` since then that copied nothing.
    pub skipped_upload: Option<Construct>,
    pub skipped_download: Option<Construct>,
    pub unmapped_by: Option<Construct>,
    /// A region will copy it back when it ends, which the program may not wait for.
    pub is_due_back: bool,
    pub writer: Option<Writer>,
    /// The load whose undefined values a kernel has stored here.
    pub undefined_source: Option<Note>,
    /// The same for values that it has computed from undefined ones.
    pub undefined_computation: Option<Pending>,
}

/// What is kept of data that has been freed.
#[derive(Clone)]
pub struct Remains {
    pub range: Range<u64>,
    pub label: Label,
    pub unmapped_by: Option<Construct>,
}

pub struct Data {
    pub range: Range<u64>,
    pub label: Label,
    pub(super) gap_after: u64,
    block: Arc<Block>,
    /// A run of undefined bytes that is shorter may be a structure's padding.
    shortest_value: u64,
    was_uploaded: bool,
    heap_block: Option<HeapBlock>,
    snapshot: Mutex<Vec<u8>>,
    /// A kernel has changed it, and nothing has read a kernel's bytes of it since.
    has_unread_result: AtomicBool,
    /// A kernel has read what a kernel wrote.
    was_read_back: AtomicBool,
    history: Mutex<History>,
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Data {}

impl Data {
    pub(super) fn new(range: Range<u64>, block: Arc<Block>, description: Description) -> Self {
        let Description { label, alignment, gap_after, was_uploaded, snapshot, .. } = description;
        let take_snapshot = |host| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            host::read(host, &mut bytes);
            bytes
        };
        Self {
            // Padding is shorter than its structure's alignment, but GCC gives 1 where it does not say.
            shortest_value: if matches!(alignment, 2 | 4) { alignment } else { 8 },
            heap_block: label.host.and_then(heap::block_at),
            snapshot: snapshot.or_else(|| label.host.map(take_snapshot)).unwrap_or_default().into(),
            has_unread_result: false.into(),
            was_read_back: false.into(),
            history: History { last_transfer: label.made_by.filter(|_| was_uploaded), ..History::default() }
                .into(),
            range,
            label,
            gap_after,
            block,
            was_uploaded,
        }
    }

    #[inline(always)]
    pub fn states(&self) -> &States {
        self.block.states()
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    pub fn element(&self, address: u64) -> String {
        self.label.element(address.wrapping_sub(self.range.start).cast_signed())
    }

    pub(super) fn remains(&self) -> Remains {
        Remains {
            range: self.range.clone(),
            label: self.label.clone(),
            unmapped_by: self.history().unmapped_by,
        }
    }

    #[inline(always)]
    pub fn set_unread(&self, is_unread: bool) {
        if self.has_unread_result.load(Relaxed) != is_unread {
            self.has_unread_result.store(is_unread, Relaxed);
        }
    }

    #[inline(always)]
    pub fn note_read(&self) {
        self.set_unread(false);
        self.was_read_back.store(true, Relaxed);
    }

    /// What has made the value at `address` from an undefined one.
    pub fn computation_at(&self, address: u64) -> Option<Pending> {
        self.states()
            .get(address, 1)
            .has(State::Undefined)
            .then(|| self.history().undefined_computation.clone())?
    }

    /// Where the data comes from.
    pub fn origin_note(&self) -> Option<Note> {
        let (by, section) = (self.label.made_by?, self.label.section(self.range.end - self.range.start));
        Some(by.note(match (self.label.host, self.was_uploaded) {
            (None, _) => format!("{by} allocates the {} bytes here", self.range.end - self.range.start),
            (_, true) => format!("{by} maps {section} here"),
            (_, false) => format!("{by} maps {section} here, and does not copy the host's data"),
        }))
    }

    pub fn skipped_upload_note(&self) -> Option<Note> {
        let by = self.history().skipped_upload?;
        Some(
            by.note(format!(
                "{by} copies nothing to the device here, since {} is mapped already",
                self.label
            )),
        )
    }

    /// Host and device agree on these bytes, or will when a copy has been made.
    pub fn refresh_snapshot(&self, start: u64, len: usize) {
        let (offset, mut snapshot) = ((start - self.range.start) as usize, lock(&self.snapshot));
        let end = snapshot.len().min(offset.saturating_add(len));
        if let Some(host) = self.label.host.filter(|_| offset < end) {
            host::read(host + offset, &mut snapshot[offset..end]);
        }
    }

    /// Whether the host has changed any of a page's bytes since they were last copied.
    pub fn host_has_changed(&self, range: &Range<u64>) -> bool {
        let (offset, len) = ((range.start - self.range.start) as usize, (range.end - range.start) as usize);
        if lock(&self.snapshot).is_empty() {
            return false;
        }
        let now = &mut [0; PAGE as usize][..len];
        self.label.host.is_some_and(|host| {
            !host::read(host + offset, now) || lock(&self.snapshot)[offset..][..len] != *now
        })
    }

    /// `word` is the device's aligned word that holds the `size` bytes.
    pub fn is_stale(&self, address: u64, size: u64, word: u64) -> bool {
        let end = self.range.end.min(address + size);
        let (offset, len) = ((address - self.range.start) as usize, (end - address) as usize);
        let (on_device, now) = (&word.to_le_bytes()[address as usize % 8..][..len], &mut [0; 8][..len]);
        let Some(host) = self.label.host else { return false };
        if !host::read(host + offset, now) {
            return true;
        }
        // An attached pointer differs from the host's by design, and libgomp changes it unasked.
        let is_pointer = POINTERS.contains(&word)
            || now.first_chunk().is_some_and(|it| POINTERS.contains(&u64::from_le_bytes(*it)));
        !is_pointer && now != on_device && lock(&self.snapshot)[offset..][..len] != *now
    }

    pub fn report_stale(&self, address: u64, load: Location, region: Option<Note>) {
        let (label, element) = (&self.label, self.element(address));
        let was_freed = self.heap_block.is_some() && self.heap_block != label.host.and_then(heap::block_at);
        let last_transfer = self.history().last_transfer;
        let skipped = self.skipped_upload_note();
        let (message, origin, cure) = if was_freed {
            (
                format!("a kernel reads {element} from the device's copy of host memory that has been freed"),
                self.origin_note(),
                "unmap data before it is freed; new data at its address counts as mapped already",
            )
        } else {
            (
                format!(
                    "a kernel reads an old value of {element}: the host has changed it since the device got its copy"
                ),
                last_transfer.map(|by| by.note(format!("{by} last copied {label} here"))),
                match (label.made_by, &skipped) {
                    (None, _) => {
                        "a 'declare target' variable is copied only on request; add 'target update to' or 'acc update device'"
                    }
                    (_, Some(_)) => {
                        "add 'target update to' or 'acc update device' after the change, or use map(always, to: ...)"
                    }
                    (_, None) => "add 'target update to' or 'acc update device' after the change",
                },
            )
        };
        Finding::warning(Kind::StaleData, load, message)
            .about(label)
            .notes(region)
            .notes(origin)
            .notes(skipped)
            .report(cure);
    }

    /// The driver copies `range`, to the host or to other device memory.
    pub(super) fn read_by_driver(&self, range: Range<u64>, is_download: bool) {
        // A part of the results may be all that is wanted for now, but not when the rest is about to go.
        let others = [self.range.start..range.start, range.end..self.range.end];
        let leaves_some = || others.into_iter().any(|it| self.states().any(it, State::Written));
        let is_the_last = is_download && self.history().unmapped_by.is_some();
        if self.states().any(range.clone(), State::Written) && !(is_the_last && leaves_some()) {
            self.set_unread(false);
        }
        if !is_download {
            return;
        }
        let computation = self.history().undefined_computation.clone();
        let computation = computation.filter(|_| self.states().any(range.clone(), State::Undefined));
        let (mut defined_from, mut first_value) = (range.start, None);
        for run in self.states().undefined(range.clone()) {
            // No structure starts with padding.
            if run.start == self.range.start || run.end - run.start >= self.shortest_value {
                first_value = first_value.or(Some(run.start));
            }
            self.states().fill(std::mem::replace(&mut defined_from, run.end)..run.start, State::Transferred);
        }
        self.states().fill(defined_from..range.end, State::Transferred);
        match (computation, first_value) {
            (Some(computation), _) => computation.confirm(),
            (None, Some(address)) => self.report_undefined_download(address),
            (None, None) => {}
        }
    }

    fn report_undefined_download(&self, address: u64) {
        let (by, source, writer) = {
            let history = self.history();
            (
                history.last_transfer.or(self.label.made_by),
                history.undefined_source.clone(),
                history.writer.clone(),
            )
        };
        let source = source.filter(|_| self.states().get(address, 1).has(State::Undefined));
        let message = format!(
            "{} is copied to the host, but nothing has given it a value on the device",
            self.element(address)
        );
        let (note, cure) = match (source, writer) {
            (Some(source), _) => (Some(source), "copy that data to the device, with 'to' or 'copyin'"),
            (None, Some(writer)) => (
                Some(writer.store.note(format!("a kernel writes only a part of {} here", self.label))),
                "use 'tofrom' or 'copy', or copy back only the section that is written",
            ),
            (None, None) => {
                (None, "no kernel has written it; use 'tofrom' or 'copy', or do not copy it back")
            }
        };
        let finding = Finding::warning(
            Kind::UninitialisedCopy,
            by.map(Construct::location).unwrap_or_default(),
            message,
        );
        finding.about(&self.label).notes(note).notes(self.origin_note()).report(cure);
    }

    /// The driver is about to write `range`.
    pub(super) fn overwritten(&self, range: Range<u64>) {
        let is_all = range == self.range;
        if is_all && self.has_lost_result() && self.states().any(range, State::Written) {
            let at = self.history().last_upload;
            let cure = "copy the results back first, with 'target update from' or 'acc update self'";
            self.report_lost(at, "are overwritten by a copy from the host", cure);
        }
    }

    /// The data is going, or the program is ending.
    pub(super) fn report_if_lost(&self) {
        if !self.has_lost_result() || run::has_broken_off() {
            return;
        }
        let (unmapped_by, is_due_back) = {
            let history = self.history();
            (history.unmapped_by, history.is_due_back)
        };
        match unmapped_by {
            _ if is_due_back => {}
            Some(_) => self.report_lost(
                unmapped_by,
                "are thrown away: it is unmapped here without all of them being copied back",
                "use 'from' or 'tofrom' (in OpenACC, 'copyout' or 'copy')",
            ),
            None => self.report_lost(
                None,
                "are never copied back to the host",
                "add 'target update from' or 'acc update self', or unmap it with 'from' or 'copyout'",
            ),
        }
    }

    /// Whether there is an unread result, in data that does not look like scratch.
    fn has_lost_result(&self) -> bool {
        let (history, was_read_back) = (self.history(), self.was_read_back.load(Relaxed));
        let is_scratch = self.label.host.is_none() || history.last_transfer.is_none() && was_read_back;
        let is_a_side_effect = self.range.end - self.range.start <= SMALL_BYTES
            && history.writer.as_ref().is_some_and(|it| it.has_other_results);
        self.has_unread_result.load(Relaxed) && !is_scratch && !is_a_side_effect
    }

    fn report_lost(&self, at: Option<Construct>, fate: &str, cure: &str) {
        self.set_unread(false);
        let (writer, skipped) = {
            let history = self.history();
            (history.writer.clone(), history.skipped_download)
        };
        let (label, region) = (&self.label, writer.as_ref().and_then(|it| it.region));
        let location = at.or(region).map(Construct::location).unwrap_or_default();
        Finding::warning(Kind::LostResult, location, format!("a kernel's results in {label} {fate}"))
            .about(label)
            .notes(writer.map(|it| it.store.note(format!("the kernel writes {label} here"))))
            .notes(
                skipped
                    .map(|by| by.note(format!("{by} copies nothing back here, since {label} stays mapped"))),
            )
            .notes(self.origin_note())
            .report(cure);
    }
}
