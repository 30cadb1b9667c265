//! A ledger of each device's mappings, kept while calls are observed. It gives each item of a call an
//! [`Outcome`], from which come the log of mappings and the explanation of libgomp's fatal errors.
//!
//! Calls take effect here in the order in which they are made, even those that libgomp defers.

mod explain;
mod facts;
mod item;
mod log;
mod outcome;
mod rules;
mod table;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gompx_common::base::settings;
use gompx_common::base::sync::lock;
use gompx_common::link::SiteKind;

use self::facts::Libgomp;
pub use self::item::{Item, Part};
pub use self::outcome::{Action, Fault, Mapping, Origin, Outcome, References, Release};
use self::rules::{Facts, Pass};
use self::table::Table;
use crate::devices::Device;
use crate::observe::{Call, Caller};

/// Whether a setting asks for the ledger. It is also kept whenever calls are observed for another reason.
pub fn is_wanted() -> bool {
    is_logged() || crate::check::checker().is_some()
}

fn is_logged() -> bool {
    static IS_LOGGED: LazyLock<bool> = LazyLock::new(|| settings::switch(c"GOMPX_LOG_MAPS") == Some(true));
    *IS_LOGGED
}

#[derive(Default)]
pub struct Ledger {
    table: Table,
    /// What the start of each open data region did, by its place and frame.
    open_regions: BTreeMap<Caller, Vec<Vec<Outcome>>>,
    calls_under_way: usize,
    /// libgomp does not say when deferred work has run, so from then on its table may lag behind this one.
    has_deferred: bool,
}

impl Ledger {
    fn facts(&self, call: &Call, device: &'static Device) -> Libgomp {
        Libgomp {
            device,
            is_openacc: call.is_openacc,
            is_quiet: self.calls_under_way == 1 && !self.has_deferred,
        }
    }

    fn close_region(&mut self, start: Caller) -> Vec<Outcome> {
        let Some(open) = self.open_regions.get_mut(&start) else { return Vec::new() };
        let outcomes = open.pop().unwrap_or_default();
        if open.is_empty() {
            self.open_regions.remove(&start);
        }
        outcomes
    }
}

/// Where libgomp has a byte of the host's on the device.
pub fn device_address(call: &Call, device: &'static Device, host: usize) -> Option<usize> {
    Libgomp { device, is_openacc: call.is_openacc, is_quiet: false }.device_address(host)
}

/// Enters a call that is about to be made. [`after`] must follow, with the same outcomes.
///
/// # Safety
/// The call's entries are GCC's.
pub unsafe fn before(call: &Call, device: &'static Device) -> Vec<Outcome> {
    if call.entries.is_empty() {
        return Vec::new();
    }
    Libgomp { device, is_openacc: call.is_openacc, is_quiet: false }.open();
    let mut ledger = lock(&device.ledger);
    ledger.calls_under_way += 1;
    ledger.has_deferred |= call.is_nowait && (call.has_depend || call.kind == SiteKind::Region);
    let facts = ledger.facts(call, device);
    if let Some(start) = call.start {
        let mut outcomes = ledger.close_region(start);
        outcomes.retain(|outcome| outcome.holds_reference);
        outcomes.iter_mut().for_each(|it| (it.action, it.copies_to_device) = (Action::Present, false));
        Pass::new(&mut ledger.table, call, &facts).release(&mut outcomes);
        return outcomes;
    }
    // SAFETY: by the caller.
    let outcomes = Pass::new(&mut ledger.table, call, &facts).apply(unsafe { Item::all_of(&call.entries) });
    drop(ledger);

    let is_fatal = |outcome: &&Outcome| matches!(outcome.action, Action::Fatal(_));
    let fatal = outcomes.iter().find(is_fatal);
    if call.kind != SiteKind::Region || is_logged() || fatal.is_some() {
        words::name_new_mappings(call, &outcomes);
    }
    if is_logged() && call.kind == SiteKind::Region {
        log::entries(call, device, &outcomes);
    }
    fatal.inspect(|fatal| explain::fault(call, device, &outcomes, fatal));
    outcomes
}

/// Completes the outcomes, once the call has returned `result`.
pub fn after(call: &Call, device: &'static Device, outcomes: &mut [Outcome], result: usize) {
    if !call.entries.is_empty() {
        let mut ledger = lock(&device.ledger);
        let facts = ledger.facts(call, device);
        if call.kind == SiteKind::Region {
            Pass::new(&mut ledger.table, call, &facts).release(outcomes);
        }
        Pass::new(&mut ledger.table, call, &facts).confirm(outcomes);
        if call.kind == SiteKind::DataStart {
            ledger.open_regions.entry(call.caller).or_default().push(outcomes.to_vec());
        }
        ledger.calls_under_way -= 1;
    }
    if is_logged() {
        if !matches!(call.kind, SiteKind::Region | SiteKind::DataEnd) {
            log::entries(call, device, outcomes);
        }
        log::releases(call, device, outcomes);
        log::operands(call, device, result);
    }
}
