//! What the totals suggest. None rests on a time, so they hold on a software GPU too.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::event::{Direction, Mapping, Undeferred};
use super::exit;
use super::repeats::Range;
use super::summary::{ByConstruct, Kernel, Summary};
use super::table::size;
use crate::abi::libgomp::Libgomp;
use crate::abi::vendor::Vendor;
use crate::base::{loader, settings};
use crate::driver::Rewrite;

/// Fewer repeats than this could be chance.
const LEAST_REPEATS: u64 = 2;
const MOST_RANGES_NAMED: usize = 3;
/// Less is not worth changing the mapping for.
const LEAST_BYTES_FOR_ZERO_COPY: u64 = 1 << 20;

#[derive(Serialize)]
pub struct Hint {
    /// A name that scripts can rely on.
    pub kind: &'static str,
    pub text: String,
}

pub fn all(summary: &Summary) -> Vec<Hint> {
    nothing_launched(summary)
        .into_iter()
        .chain(undeferred(summary))
        .chain(idle_lanes(summary))
        .chain(repeated_uploads(summary))
        .chain(needless_downloads(summary))
        .chain(zero_copy(summary))
        .collect()
}

fn nothing_launched(summary: &Summary) -> Option<Hint> {
    if !summary.kernels.is_empty() {
        return None;
    }
    let devices = || summary.devices.iter();
    let without_image = devices().find(|(_, device)| device.used && device.images == 0);
    let has_succeeded = exit::status() == Some(0);
    let cause = if settings::is(c"OMP_TARGET_OFFLOAD", "disabled") {
        Some("OMP_TARGET_OFFLOAD is disabled".into())
    } else if summary.devices.is_empty() && summary.unavailable.is_empty() {
        Some(why_no_plugin_was_asked())
    } else if devices().all(|(_, device)| device.mapping == Mapping::Skipped) {
        Some(format!("there was no GPU that it could use{}", unasked_vendor(summary).unwrap_or_default()))
    } else if let Some((&id, _)) = without_image {
        Some(format!("no device code was loaded on {}", summary.label(id)))
    } else {
        // A program that failed may have been about to launch one.
        has_succeeded.then(|| "no region was sent to a GPU".into())
    };
    let sequel = match exit::status() {
        Some(0) => "Any regions ran on the host; try 'gompx doctor PROGRAM'.".into(),
        Some(status) if cause.is_none() => {
            format!("The program exited with status {status}, perhaps before it could launch one.")
        }
        Some(status) => format!("The program exited with status {status}; try 'gompx doctor PROGRAM'."),
        None => "Try 'gompx doctor PROGRAM'.".into(),
    };
    let cause = cause.map(|cause| format!(", since {cause}")).unwrap_or_default();
    Some(Hint { kind: "nothing-launched", text: format!("No kernel was launched{cause}. {sequel}") })
}

/// The path of each, and whether it opens plugins. They may differ from the one that `ldd` finds: conda and
/// Python's packages bring their own.
fn libgomps() -> Vec<(String, bool)> {
    loader::filter_map(|object| {
        Libgomp::is_any(object)
            .then(|| (object.name.to_string_lossy().into_owned(), Libgomp::opens_plugins(object)))
    })
}

/// A libgomp may be built for one vendor.
fn unasked_vendor(summary: &Summary) -> Option<String> {
    let names = || {
        summary.devices.values().map(|it| &it.vendor).chain(summary.unavailable.iter().map(|it| &it.vendor))
    };
    let vendor = Vendor::ALL.into_iter().find(|vendor| names().all(|name| name != vendor.name))?;
    let (path, _) = libgomps().into_iter().find(|&(_, opens_plugins)| opens_plugins)?;
    Some(format!(", and {path} did not ask gompx for {vendor}'s"))
}

fn why_no_plugin_was_asked() -> String {
    let libgomps = libgomps();
    match libgomps.iter().find(|(_, opens_plugins)| !opens_plugins) {
        Some((path, _)) if libgomps.len() > 1 => {
            format!("none of its libgomps asked for a device, and {path} was built without plugins")
        }
        Some((path, _)) => {
            format!("{path} is a libgomp that was built without plugins, and never looks for a GPU")
        }
        None if libgomps.is_empty() => "the process has no shared libgomp that could ask for a device".into(),
        None => {
            let paths = Vec::from_iter(libgomps.into_iter().map(|(path, _)| path));
            format!("the program never asked for a device (its libgomp is {})", paths.join(" or "))
        }
    }
}

fn undeferred(summary: &Summary) -> impl Iterator<Item = Hint> {
    let kernels = summary.kernels.iter().flat_map(|(&id, kernels)| kernels.values().map(move |it| (id, it)));
    kernels.filter_map(|(id, kernel)| {
        let why = match kernel.undeferred_reason? {
            Undeferred::StackData => {
                "it maps variables on a stack, which could be gone before it ended. GCC maps loop counters and \
                 Fortran's array arguments so. If the variables outlive the region, GOMPX_NOWAIT=on defers it"
            }
            Undeferred::ManagedMemory => "the host may not touch managed memory while this GPU runs a kernel",
            Undeferred::DroppedDepend => {
                "gfortran drops 'depend' from a combined construct, so the regions might run out of order. If only \
                 plain 'target' directives have it, GOMPX_NOWAIT=on defers them"
            }
            Undeferred::ReverseOffload => "its program uses reverse offload",
        };
        let (title, device) = (kernel.title(), summary.label(id));
        let (count, launches) = (kernel.undeferred_launches, kernel.launches);
        let text = format!(
            "The nowait region {title} ran at once on {device} in {count} of {launches} launches, because {why}."
        );
        Some(Hint { kind: "undeferred-nowait", text })
    })
}

fn idle_lanes(summary: &Summary) -> impl Iterator<Item = Hint> {
    let cures = [
        (&[Rewrite::Possible][..], "'gompx run --fast-kernels' gives every lane work"),
        (&[Rewrite::Kept, Rewrite::Impossible], "A 'simd' loop would use them all; --fast-kernels cannot"),
    ];
    cures.into_iter().filter_map(|(rewrites, cure)| {
        let kernels = summary.kernels.values().flat_map(BTreeMap::values).filter(|kernel| {
            kernel
                .fast_kernel
                .as_ref()
                .is_some_and(|lanes| lanes.are_idle && rewrites.contains(&lanes.rewrite))
        });
        let titles = Vec::from_iter(BTreeSet::from_iter(kernels.map(Kernel::title))).join(", ");
        let text = format!("GCC's code uses one lane in 32 in {titles}. {cure}.");
        (!titles.is_empty()).then_some(Hint { kind: "idle-lanes", text })
    })
}

fn repeated_uploads(summary: &Summary) -> impl Iterator<Item = Hint> {
    let repeated = summary.repeats.ranked().into_iter().filter_map(|(range, history)| {
        let (uploads, by) = (history.uploads, history.last_upload?);
        let launches: u64 = summary.kernels_on(range.device).map(|kernel| kernel.launches).sum();
        let is_habit = uploads.unchanged >= LEAST_REPEATS && 2 * uploads.unchanged >= uploads.all;
        (is_habit && launches > LEAST_REPEATS).then(|| Hint {
            kind: "repeated-upload",
            text: format!(
                "The same {} was uploaded to {} {} times for {launches} launches, {} times unchanged by the host{}. \
                 Unless kernels spoil it, keep it there with 'target data' or 'acc data'.",
                describe(range, by),
                summary.label(range.device),
                uploads.all,
                uploads.unchanged,
                by.construct.map(|construct| format!(", last by the {construct}")).unwrap_or_default(),
            ),
        })
    });
    repeated.take(MOST_RANGES_NAMED)
}

/// One download that did change something shows that the clause is needed.
fn needless_downloads(summary: &Summary) -> impl Iterator<Item = Hint> {
    let ranges = summary.repeats.ranked().into_iter();
    let downloads = ranges.flat_map(|(range, history)| history.downloads.iter().map(move |it| (range, it)));
    let needless =
        downloads.filter(|(_, (_, copies))| copies.all >= LEAST_REPEATS && copies.unchanged == copies.all);
    needless.take(MOST_RANGES_NAMED).map(|(range, (&by, copies))| Hint {
        kind: "needless-download",
        text: format!(
            "The {} was downloaded from {} {} times{}, and each time was just as it had been uploaded. \
             If kernels only read it, 'map(to:)' or 'copyin' is enough, and it needs no update on the host.",
            describe(range, by),
            summary.label(range.device),
            copies.all,
            by.construct.map(|construct| format!(" by the {construct}")).unwrap_or_default(),
        ),
    })
}

fn describe(range: Range, by: ByConstruct) -> String {
    match by.variable {
        Some(name) => format!("{} of '{name}'", size(range.bytes)),
        None => format!("{} at host address {:#x}", size(range.bytes), range.host),
    }
}

fn zero_copy(summary: &Summary) -> impl Iterator<Item = Hint> {
    summary.devices.iter().filter_map(|(&id, device)| {
        let bytes = |direction| summary.transfers.get(&(id, direction)).map_or(0, |transfers| transfers.bytes);
        let copied = bytes(Direction::ToDevice) + bytes(Direction::FromDevice);
        // OpenACC's data is copied in any case.
        let ran_openmp = summary.kernels_on(id).any(|kernel| kernel.vector_length.is_none());
        (ran_openmp && !device.better_mode.is_empty() && copied >= LEAST_BYTES_FOR_ZERO_COPY).then(|| Hint {
            kind: "zero-copy",
            text: format!(
                "{} was copied to and from {}, which can use the host's memory in place. Try GOMP_RUNTIME_USM={}.",
                size(copied),
                summary.label(id),
                device.better_mode
            ),
        })
    })
}
