//! The report, as text and as JSON.

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;

use super::event::{Direction, Mapping, MemoryKind};
use super::hints::{self, Hint};
use super::summary::{Bounds, ByConstruct, Device, Kernel, Memory, Summary, Transfers, Unavailable};
use super::table::{self, size, time};
use crate::driver::{Lanes, Rewrite};

pub const NOTHING_RECORDED: &str =
    "Nothing was recorded: the program is still running, was killed, or never loaded gompx's plugins.";

const MOST_CONSTRUCT_ROWS: usize = 20;

#[derive(Default, Serialize)]
pub struct Report<'a> {
    complete: bool,
    program: String,
    pid: u32,
    rank: Option<u32>,
    host: String,
    devices: Vec<Row<(), &'a Device>>,
    unavailable: &'a [Unavailable],
    kernels: Vec<Row<(), &'a Kernel>>,
    transfers: Vec<Row<ByDirection, &'a Transfers>>,
    constructs: Vec<Row<ByConstruct, &'a Transfers>>,
    memory: Vec<Row<ByKind, &'a Memory>>,
    hints: Vec<Hint>,
}

#[derive(Serialize)]
struct Row<Key, Totals> {
    device: String,
    #[serde(flatten)]
    key: Key,
    #[serde(flatten)]
    totals: Totals,
}

#[derive(Serialize)]
struct ByDirection {
    direction: Direction,
}

#[derive(Serialize)]
struct ByKind {
    kind: MemoryKind,
}

impl<'a> Report<'a> {
    pub fn of(summary: &'a Summary) -> Self {
        let label = |&id| summary.label(id);
        let kernels =
            summary.kernels.iter().flat_map(|(id, kernels)| kernels.values().map(move |it| (id, it)));
        let mut kernels =
            Vec::from_iter(kernels.map(|(id, totals)| Row { device: label(id), key: (), totals }));
        kernels.sort_by_key(|row| Reverse(row.totals.total_ns));
        let devices = summary.devices.iter().map(|(id, totals)| Row { device: label(id), key: (), totals });
        let transfers = summary.transfers.iter().map(|(&(id, direction), totals)| Row {
            device: summary.label(id),
            key: ByDirection { direction },
            totals,
        });
        let constructs = summary.constructs.iter().map(|(&(id, key), totals)| Row {
            device: summary.label(id),
            key,
            totals,
        });
        let mut constructs = Vec::from_iter(constructs);
        constructs.sort_by_key(|row| Reverse(row.totals.bytes));
        let memory = summary.memory.iter().map(|(&(id, kind), totals)| Row {
            device: summary.label(id),
            key: ByKind { kind },
            totals,
        });
        Self {
            complete: true,
            program: std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned(),
            devices: devices.collect(),
            unavailable: &summary.unavailable,
            kernels,
            transfers: transfers.collect(),
            constructs,
            memory: memory.collect(),
            hints: hints::all(summary),
            ..Self::incomplete()
        }
    }

    /// What has been recorded in a process that may yet go on.
    pub fn so_far(summary: &'a Summary) -> Self {
        Self { complete: false, ..Self::of(summary) }
    }

    /// What a file holds until the program exits.
    pub fn incomplete() -> Self {
        Self {
            pid: std::process::id(),
            rank: gompx_output_files::rank(),
            host: gompx_output_files::host_name(),
            hints: vec![Hint { kind: "incomplete", text: NOTHING_RECORDED.into() }],
            ..Self::default()
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rank = self.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
        let heading =
            format!("gompx report for {rank}process {} on {}: {}", self.pid, self.host, self.program);
        writeln!(out, "{}", heading.trim_end())?;

        let missing = self.unavailable.iter().map(|Unavailable { vendor, reason }| {
            [vendor.clone(), "none".into(), String::new(), String::new(), reason.replace('\n', ". ")]
        });
        let devices = self.devices.iter().map(device_cells).chain(missing);
        table::write(out, ["Device", "Name", "Use", "Mapping", "Why"], usize::MAX, devices)?;

        let header = ["Device", "Launches", "Total", "Mean", "Longest", "Geometry", "On-chip", "Kernel"];
        table::write(out, header, 1, self.kernels.iter().map(kernel_cells))?;

        let header = ["Device", "Kernel", "With --fast-kernels"];
        table::write(out, header, usize::MAX, self.kernels.iter().filter_map(rewrite_cells))?;

        let transfers = self.transfers.iter().map(|Row { device, key, totals }| {
            [
                device.clone(),
                totals.count.to_string(),
                size(totals.bytes),
                time(totals.total_ns),
                key.direction.name().into(),
            ]
        });
        table::write(out, ["Device", "Copies", "Bytes", "Total", "Direction"], 1, transfers)?;

        if self.constructs.iter().any(|row| row.key.construct.is_some()) {
            let header = ["Device", "Direction", "Variable", "Copies", "Bytes", "Total", "Construct"];
            table::write(
                out,
                header,
                3,
                self.constructs.iter().take(MOST_CONSTRUCT_ROWS).map(construct_cells),
            )?;
            if let Some(rest @ 1..) = self.constructs.len().checked_sub(MOST_CONSTRUCT_ROWS) {
                writeln!(out, "  and {rest} smaller ones, which the JSON report has")?;
            }
        }

        let memory = self.memory.iter().map(|Row { device, key, totals }| {
            let Memory { allocations, peak_bytes, live_bytes } = **totals;
            [
                device.clone(),
                allocations.to_string(),
                size(peak_bytes),
                size(live_bytes),
                key.kind.name().into(),
            ]
        });
        table::write(out, ["Device", "Blocks", "Peak", "At exit", "Memory"], 1, memory)?;

        self.hints.iter().try_for_each(|hint| writeln!(out, "\n  Hint: {}", hint.text))
    }
}

fn device_cells(Row { device: label, totals: device, .. }: &Row<(), &Device>) -> [String; 5] {
    let (usage, mapping) = match (device.mapping, device.used) {
        (Mapping::Skipped, _) => ("skipped".into(), ""),
        (mapping, used) => (
            if used {
                format!("used, {} to start", time(device.open_ns + device.load_ns))
            } else {
                "unused".into()
            },
            if mapping == Mapping::Copy { "copy" } else { "zero-copy" },
        ),
    };
    [label.clone(), format!("{}, {}", device.name, device.isa), usage, mapping.into(), device.reason.clone()]
}

fn kernel_cells(Row { device, totals: kernel, .. }: &Row<(), &Kernel>) -> [String; 8] {
    let count = |value: u32| value.to_string();
    let dimensions = [range(kernel.teams, count), range(kernel.threads, count)];
    [
        device.clone(),
        kernel.launches.to_string(),
        time(kernel.total_ns),
        time(kernel.total_ns / kernel.launches),
        time(kernel.max_ns),
        Vec::from_iter(dimensions.into_iter().chain(kernel.vector_length.map(count))).join(" x "),
        range(kernel.on_chip_bytes, |bytes| size(bytes.into())),
        kernel.title() + if kernel.failed { " (failed)" } else { "" },
    ]
}

fn construct_cells(Row { device, key, totals }: &Row<ByConstruct, &Transfers>) -> [String; 7] {
    [
        device.clone(),
        key.direction.name().into(),
        key.variable.unwrap_or("-").into(),
        totals.count.to_string(),
        size(totals.bytes),
        time(totals.total_ns),
        key.construct.unwrap_or("not known").into(),
    ]
}

/// `None` without that option.
fn rewrite_cells(Row { device, totals: kernel, .. }: &Row<(), &Kernel>) -> Option<[String; 3]> {
    let outcome = match kernel.fast_kernel.as_ref()? {
        Lanes { rewrite: Rewrite::Rewritten, .. } => "rewritten".into(),
        Lanes { rewrite: Rewrite::Kept, reason, .. } => format!("kept, because it {reason}"),
        _ => return None,
    };
    Some([device.clone(), kernel.title(), outcome])
}

fn range(Bounds { min, max }: Bounds, show: impl Fn(u32) -> String) -> String {
    if min == max { show(min) } else { format!("{}..{}", show(min), show(max)) }
}
