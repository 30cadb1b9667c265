//! What comes through the companion's door.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use gompx_check_door::{self as door, Call, Item, Presence, Transfer};
use gompx_common::link::SiteKind;
use gompx_sim_core::process::lock;

use crate::findings::{Construct, Finding, Kind};
use crate::memory::{self, Arrival, Description, Label};
use crate::queues::{self, Footprint, Use};
use crate::regions::{self, NewData, Region};
use crate::{host, run, sections};

/// The first values of the `declare target` variables, by their addresses.
static DECLARED: Mutex<BTreeMap<usize, Vec<u8>>> = Mutex::new(BTreeMap::new());

pub struct Program;

impl door::Checker for Program {
    fn declare(&self, variable: Range<usize>) {
        let mut bytes = vec![0; variable.len()];
        host::read(variable.start, &mut bytes);
        lock(&DECLARED).insert(variable.start, bytes);
    }

    fn locate(&self, variable: Range<usize>, on_device: usize) {
        let (host, size) = (Some(variable.start), variable.len() as u64);
        let label = Label { name: gompx_source::variable_at(variable.start), number: 0, made_by: None, host };
        let snapshot = lock(&DECLARED).get(&variable.start).cloned();
        let description =
            Description { label, size, alignment: 1, gap_after: 0, was_uploaded: true, snapshot };
        if memory::data_at(on_device as u64).is_none() {
            memory::add(on_device as u64, Arrival::Initialised, description);
        }
    }

    fn begin(&self, call: &Call) -> Option<usize> {
        if call.kind != SiteKind::Wait {
            run::note_offloading();
        }
        let has_work = call.device.is_some() && !matches!(call.kind, SiteKind::Wait | SiteKind::Test);
        let work = queues::issue(construct(call), call.is_openacc, &call.order, has_work);
        call.device?;
        run::enter_call();
        let mut footprint = Footprint::default();
        for item in call.items.iter().filter(|item| !item.host.is_empty()) {
            sections::check(call, item);
            match item.presence {
                Presence::Present => note_present(call, item, &mut footprint),
                Presence::Absent if call.kind == SiteKind::Update && !call.is_openacc => {
                    report_ignored(call, item)
                }
                _ => {}
            }
        }
        if call.kind != SiteKind::Region {
            work.finish(footprint);
            return None;
        }
        let with = |presence| call.items.iter().filter(move |item| item.presence == presence);
        // By the time that a deferred region starts, other work may have unmapped what is present now.
        let may_be_new = |item: &&Item| {
            item.presence == Presence::Created
                || item.presence == Presence::Present && !call.is_openacc && call.order.queue.is_some()
        };
        let new_data =
            call.items.iter().filter(may_be_new).filter(|item| !item.host.is_empty()).filter_map(|item| {
                // Data that the region itself uploads cannot be stale.
                let description = Description { snapshot: Some(Vec::new()), ..describe(call, item) };
                let (is_expected, is_downloaded) =
                    (item.presence == Presence::Created, item.download == Transfer::Made);
                Some(NewData { slot: item.slot?, description, is_expected, is_downloaded })
            });
        let extent = |host: &Range<usize>| host.start as u64..host.end as u64;
        let region = Region {
            construct: construct(call),
            is_openacc: call.is_openacc,
            frame: call.order.queue.is_none().then_some(call.frame),
            work,
            unmapped: with(Presence::Absent).map(|item| label(call, item)).collect(),
            shared: with(Presence::Shared).map(|item| (extent(&item.host), label(call, item))).collect(),
        };
        Some(regions::expect(region, call.entries, new_data.collect()))
    }

    fn end(&self, call: &Call, ticket: Option<usize>) {
        call.device.inspect(|_| run::leave_call());
        ticket.filter(|_| call.order.queue.is_none()).into_iter().for_each(regions::forget);
        if let Some(block) = &call.block {
            let label = Label { name: None, number: 0, made_by: Some(construct(call)), host: None };
            let size = block.len() as u64;
            let description =
                Description { label, size, alignment: 1, gap_after: 0, was_uploaded: false, snapshot: None };
            memory::add(block.start as u64, Arrival::Allocated, description);
        }
        for (item, start) in call.items.iter().filter_map(|item| Some((item, item.on_device? as u64))) {
            match (item.presence, call.kind) {
                (Presence::Created, SiteKind::Region) => {}
                (Presence::Created, SiteKind::Associate) => {
                    _ = memory::add(start, Arrival::Allocated, describe(call, item))
                }
                (Presence::Created, _) => _ = memory::add(start, Arrival::Mapped, describe(call, item)),
                (_, SiteKind::Disassociate) if item.is_unmapped => forget_original(start),
                _ if item.upload == Transfer::Made || item.download == Transfer::Made => {
                    memory::data_at(start).inspect(|data| data.refresh_snapshot(start, item.host.len()));
                }
                _ => {}
            }
        }
    }

    fn refuse(&self, call: &Call, message: &str, cure: &str) {
        run::expect_refusal(
            Finding::error(Kind::MapConflict, construct(call).location(), message),
            cure.into(),
        );
    }
}

pub fn construct(call: &Call) -> Construct {
    Construct { name: call.name, code_address: call.code_address }
}

pub fn label(call: &Call, item: &Item) -> Label {
    let (made_by, host) = (Some(construct(call)), Some(item.host.start));
    Label { name: (call.name_of)(item), number: item.number, made_by, host }
}

fn describe(call: &Call, item: &Item) -> Description {
    let (size, alignment) = (item.host.len() as u64, item.alignment as u64);
    Description {
        label: label(call, item),
        size,
        alignment,
        gap_after: item.gap_after as u64,
        was_uploaded: item.upload == Transfer::Made,
        snapshot: None,
    }
}

/// The device memory stays, as the program's own.
fn forget_original(start: u64) {
    if let Some(data) = memory::data_at(start) {
        let (label, size) =
            (Label { name: None, number: 0, host: None, ..data.label.clone() }, data.range.end - start);
        memory::add(
            start,
            Arrival::Allocated,
            Description { label, size, alignment: 1, gap_after: 0, was_uploaded: false, snapshot: None },
        );
    }
}

/// Keeps what later findings will point to.
fn note_present(call: &Call, item: &Item, footprint: &mut Footprint) {
    let Some((start, data)) = item.on_device.and_then(|at| Some((at as u64, memory::data_at(at as u64)?)))
    else {
        return;
    };
    let (by, mut history) = (Some(construct(call)), data.history());
    let range = start..data.range.end.min(start + item.host.len() as u64);
    for (transfer, usage) in [(item.upload, Use::Upload), (item.download, Use::Download)] {
        match (transfer, usage) {
            (Transfer::Made, _) => {
                (history.last_transfer, history.skipped_upload, history.skipped_download) = (by, None, None);
                footprint.add(&data, range.clone(), usage);
            }
            (Transfer::Skipped, Use::Upload) => history.skipped_upload = by,
            (Transfer::Skipped, _) => history.skipped_download = by,
            (Transfer::NotAsked, _) => {}
        }
    }
    if item.upload == Transfer::Made {
        history.last_upload = by;
    }
    if item.is_unmapped {
        history.unmapped_by = by;
    }
}

fn report_ignored(call: &Call, item: &Item) {
    let (by, label) = (construct(call), label(call, item));
    let message =
        format!("{by} does nothing for {}, which is not mapped", label.section(item.host.len() as u64));
    Finding::warning(Kind::IgnoredUpdate, by.location(), message)
        .about(label)
        .report("move the update inside the data region, or map the data for longer");
}
