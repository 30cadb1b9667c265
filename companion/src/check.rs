//! Tells the checker of each call, if `--check` has loaded one.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use gompx_check_door::{self as door, Checker, Mode, Order, Presence, Transfer};
use gompx_common::base::log;
use gompx_common::link::SiteKind;
use gompx_source::Name;

use crate::devices::Device;
use crate::ledger::{self, Action, Outcome, Part, Release};
use crate::maps::{Columns, ITERATOR, List, kind};
use crate::observe::{Call, Operands, Waits};
use crate::runtime::served;
use crate::{get_or_race, images, separate, source};

pub fn checker() -> Option<&'static dyn Checker> {
    static CHECKER: OnceLock<Option<&dyn Checker>> = OnceLock::new();
    *get_or_race(&CHECKER, || {
        let checker = (Mode::read() != Mode::Off).then(door::open)?;
        if checker.is_none() {
            log::warning(
                "GOMPX_CHECK is set, but the checker is not loaded; use 'gompx run --check' or 'gompx env --check'",
            );
        }
        checker
    })
}

/// Comes before the call, and may give it another `list`. Returns a region's ticket.
pub fn begin(
    checker: &dyn Checker,
    call: &Call,
    outcomes: &[Outcome],
    list: &mut Option<List>,
) -> Option<usize> {
    if let Some(device) = call.device {
        if !call.entries.is_empty() || call.kind == SiteKind::Region {
            locate_variables(checker, call, device);
        }
        // `enter data` gives each item a block of its own anyway.
        let maps_several = call.kind == SiteKind::DataStart
            && outcomes.iter().filter(|outcome| outcome.action == Action::Created).count() > 1;
        if call.kind == SiteKind::Region || maps_several {
            let is_copied = call.is_openacc || !device.is_zero_copy();
            *list =
                Some(if is_copied { separate::spaced(call) } else { call.entries.iter().copied().collect() });
        }
    }
    let ticket = describe(call, outcomes, None, |call| checker.begin(call))?;
    list.as_mut()?.push((ticket, 0, kind::BY_VALUE.into()));
    Some(ticket)
}

pub fn end(checker: &dyn Checker, call: &Call, outcomes: &[Outcome], ticket: Option<usize>, result: usize) {
    let block = match call.operands {
        Operands::Alloc { bytes } if result != 0 => Some(result..result + bytes),
        _ => None,
    };
    describe(call, outcomes, block, |call| checker.end(call, ticket));
}

/// Tells whether the checker has given the explanation.
pub fn refuse(call: &Call, message: &str, cure: &str) -> bool {
    let one_line = |text: &str| text.replace("\n  ", " ");
    let refuse = |checker: &dyn Checker| {
        describe(call, &[], None, |it| checker.refuse(it, &one_line(message), &one_line(cure)))
    };
    checker().map(refuse).is_some()
}

fn locate_variables(checker: &dyn Checker, call: &Call, device: &'static Device) {
    let images = images::registered_so_far();
    if device.images_checked.swap(images, Relaxed) != images {
        for variable in images::variables().into_iter().filter(|it| !it.is_link()) {
            if let Some(on_device) = ledger::device_address(call, device, variable.address) {
                checker.locate(variable.range(), on_device);
            }
        }
    }
}

fn describe<T>(
    call: &Call,
    outcomes: &[Outcome],
    block: Option<Range<usize>>,
    tell: impl FnOnce(&door::Call) -> T,
) -> T {
    let has_slots = call.entries.iter().all(|&(_, size, _)| size != ITERATOR);
    let data = outcomes.iter().filter(|it| matches!(it.item.part, Part::Data | Part::Lookup));
    tell(&door::Call {
        kind: call.kind,
        name: call.name,
        is_openacc: call.is_openacc,
        frame: call.caller.into(),
        code_address: call.start.unwrap_or(call.caller).return_address,
        device: call.device.map(|device| device.number),
        order: order(call),
        entries: call.entries.len(),
        items: data.map(|outcome| item(call, outcome, has_slots)).collect(),
        name_of: &|item| {
            let by_position =
                || gompx_source::name_of_item(call.function, item.slot.filter(|_| call.function != 0)?);
            source::variable(call, item.host.clone())
                .or_else(by_position)
                .or_else(|| by_elimination(call, outcomes, item.number))
        },
        block,
    })
}

/// The one section that the directive's text has, with the item's directions, and that no other item is.
fn by_elimination(call: &Call, outcomes: &[Outcome], number: usize) -> Option<Name> {
    let explicit =
        || outcomes.iter().map(|it| &it.item).filter(|it| it.part == Part::Data && !it.is_implicit);
    let directions = |it: &ledger::Item| (it.goes_to_device(), it.comes_from_device());
    let own @ (to, from) = directions(explicit().find(|it| it.number == number)?);
    let mut names = gompx_source::sections_in_clauses(call.caller.into(), to, from);
    // A deep copy has thousands of items, which the text does not list.
    for other in explicit().filter(|it| it.number != number && directions(it) == own).take(64) {
        let known = source::variable(call, other.host.clone())?;
        names.retain(|name| name.as_str() != known.as_str().rsplit("::").next().unwrap_or_default());
    }
    names.pop().filter(|_| names.is_empty())
}

fn item(call: &Call, outcome: &Outcome, has_slots: bool) -> door::Item {
    let Outcome { item, action, mapping, .. } = outcome;
    let is_new = *action == Action::Created;
    let transfer = |is_asked: bool, is_made| match (
        is_made,
        is_asked && !item.is_implicit && *action == Action::Present,
    ) {
        (true, _) => Transfer::Made,
        (false, true) => Transfer::Skipped,
        (false, false) => Transfer::NotAsked,
    };
    // The ledger knows of a region's copies back only afterwards.
    let will_download = call.kind == SiteKind::Region
        && item.comes_from_device()
        && (is_new || item.is_always() && *action == Action::Present);
    let starts = matches!(call.kind, SiteKind::Region | SiteKind::DataStart | SiteKind::EnterData);
    let ends = matches!(call.kind, SiteKind::Region | SiteKind::DataEnd | SiteKind::ExitData);
    // An implicit map of a whole object means the part of it that is mapped.
    let host =
        match mapping.as_ref().filter(|it| it.host.start > item.host.start && it.host.end <= item.host.end) {
            Some(part) => part.host.clone(),
            None => item.host.clone(),
        };
    let is_a_member = |entry: &&Columns| item.structure.as_ref().is_some_and(|it| it.contains(&entry.0));
    let next_member = call.entries.get(item.index + 1).filter(is_a_member);
    let gap = next_member.map_or(0, |next| next.0.saturating_sub(host.end));
    door::Item {
        gap_after: if gap >= alignment(next_member).clamp(4, 8) { gap } else { 0 },
        slot: has_slots.then_some(item.index),
        number: item.number,
        alignment: alignment(call.entries.get(item.index)),
        presence: match action {
            Action::Created => Presence::Created,
            Action::Present => Presence::Present,
            Action::Absent => Presence::Absent,
            Action::Shared => Presence::Shared,
            Action::Fatal(_) => Presence::Refused,
        },
        on_device: mapping
            .as_ref()
            .and_then(|it| Some(it.on_device? + host.start.checked_sub(it.host.start)?)),
        upload: transfer(starts && item.goes_to_device(), outcome.copies_to_device),
        download: transfer(ends && item.comes_from_device(), outcome.copies_from_device || will_download),
        is_unmapped: outcome.release == Some(Release::Deleted),
        host,
    }
}

fn alignment(entry: Option<&Columns>) -> usize {
    entry.and_then(|it| 1_usize.checked_shl((it.2 >> 8).into())).unwrap_or(1)
}

fn order(call: &Call) -> Order {
    let device = call.device.map_or(-1, |device| device.number);
    let queue = |queue: &crate::observe::Queue| door::Queue::OpenAcc { device, number: queue.0 };
    // SAFETY: it takes no argument.
    let is_serial = || unsafe { served().omp_get_level() } == 0;
    Order {
        queue: match call.is_nowait {
            true if call.has_depend || !is_serial() => Some(door::Queue::Unknown),
            true => Some(door::Queue::Nowait),
            false => call.queue.as_ref().map(queue),
        },
        waits_for: if let Waits::For(queues) = &call.waits {
            queues.iter().map(queue).collect()
        } else {
            Vec::new()
        },
        waits_for_all: call.waits == Waits::All,
    }
}
