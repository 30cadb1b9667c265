//! `GOMPX_LOG_MAPS`: a line for each thing that happens to a mapping.

use gompx_common::base::log;

use super::{Action, Outcome, Part, References, Release, words};
use crate::devices::Device;
use crate::observe::{Call, CopyEnd, Operands};
use crate::source;

/// What the call has mapped, updated or ignored.
pub fn entries(call: &Call, device: &Device, outcomes: &[Outcome]) {
    items(call, device, outcomes, |outcome| {
        let origin = outcome.mapping.as_ref().map(|it| format!(", mapped by {}", words::origin(it)));
        let origin = origin.unwrap_or_default();
        let action = match (outcome.action, outcome.item.part) {
            _ if outcome.release.is_some() => return None,
            (Action::Created, _) => "created".into(),
            (Action::Present, Part::Lookup) => format!("points to present data{origin}"),
            (Action::Present, _) => format!("found present{origin}"),
            (Action::Absent, Part::Lookup) => "points to nothing that is mapped".into(),
            (Action::Absent, _) => "not present, so ignored".into(),
            (Action::Shared, _) => "shared with the host, so not copied".into(),
            (Action::Fatal(_), _) => return None,
        };
        let to = if outcome.copies_to_device { "; copied to the device" } else { "" };
        let from = if outcome.copies_from_device { "; copied from the device" } else { "" };
        let count = outcome.mapping.as_ref().map(|it| format!("; {}", references(it.references)));
        Some(format!("{action}{to}{from}{}", count.unwrap_or_default()))
    });
}

pub fn releases(call: &Call, device: &Device, outcomes: &[Outcome]) {
    items(call, device, outcomes, |outcome| {
        let copy = if outcome.copies_from_device { "copied from the device; " } else { "" };
        Some(match outcome.release? {
            Release::Deleted => format!("{copy}deleted"),
            Release::Kept(left) if outcome.item.comes_from_device() && copy.is_empty() => {
                format!("released, but not copied back; {}", references(left))
            }
            Release::Kept(left) => format!("{copy}released; {}", references(left)),
        })
    });
}

/// The routines that work on device memory directly.
pub fn operands(call: &Call, device: &Device, result: usize) {
    let end =
        |end: CopyEnd| format!("{} {:#x}", if end.is_on_device { "device" } else { "host" }, end.address);
    let text = match call.operands {
        Operands::None | Operands::Associate { .. } => return,
        Operands::Alloc { bytes } if result == 0 => format!("{}: not allocated", words::bytes(bytes)),
        Operands::Alloc { bytes } => format!("{}: allocated at {result:#x}", words::bytes(bytes)),
        Operands::Free { block } => format!("the block at {block:#x}: freed"),
        Operands::Copy { to, from, bytes } | Operands::CopyRectangle { to, from, bytes } => {
            // Only OpenMP's routines have a status.
            let verb = if call.is_openacc || result as i32 == 0 { "copied" } else { "not copied" };
            format!("{}: {verb} from {} to {}", words::bytes(bytes), end(from), end(to))
        }
    };
    log::write(format!("{}{text}\n", prefix(call, device)));
}

/// The pointers and descriptors that GCC adds are left out. One write keeps a call's lines together.
fn items(call: &Call, device: &Device, outcomes: &[Outcome], describe: impl Fn(&Outcome) -> Option<String>) {
    let (mut text, mut known_prefix) = (String::new(), None);
    for outcome in outcomes.iter().filter(|outcome| matches!(outcome.item.part, Part::Data | Part::Lookup)) {
        let Some(description) = describe(outcome) else { continue };
        let size = match outcome.item.host.len() {
            0 => String::new(),
            size => format!(", {}", words::bytes(size)),
        };
        let prefix = known_prefix.get_or_insert_with(|| prefix(call, device));
        text += &format!("{prefix}{}{size}: {description}\n", words::item(call, outcomes, outcome));
    }
    log::write(text);
}

fn prefix(call: &Call, device: &Device) -> String {
    let (place, name) =
        (source::place(call.start.unwrap_or(call.caller).return_address), call.name.to_string_lossy());
    format!("gompx-map: {place}: {name} on device {}: ", device.number)
}

fn references(references: References) -> String {
    match references {
        References::Counted(count) => format!("reference count {count}"),
        References::Infinite => "reference count infinite".into(),
        References::Unknown => "reference count unknown".into(),
    }
}
