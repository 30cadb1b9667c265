//! Says in the program's terms what libgomp is about to end it for. libgomp's own message has only addresses.

use std::ops::Range;

use gompx_common::base::{log, stack};
use gompx_common::link::SiteKind;

use super::{Action, Fault, Mapping, Outcome, Part, words};
use crate::check;
use crate::devices::Device;
use crate::observe::Call;

pub fn fault(call: &Call, device: &Device, outcomes: &[Outcome], outcome: &Outcome) {
    let Action::Fatal(fault) = outcome.action else { return };
    let (construct, item) = (words::construct(call.name, call.caller.return_address), &outcome.item);
    let verb = match call.kind {
        SiteKind::Update => "updates",
        SiteKind::ExitData | SiteKind::Disassociate => "unmaps",
        _ if fault == Fault::NotPresent => "needs",
        _ => "maps",
    };
    let say = |problem: String, cure: &str| {
        if !check::refuse(call, &format!("'{}' {problem}", call.name.to_string_lossy()), cure) {
            log::warning(format_args!("{construct} {problem}.\n  {cure}"));
        }
    };
    let subject = format!("{verb} {}{}", words::item(call, outcomes, outcome), extent(&item.host));
    let Some(other) = &outcome.mapping else {
        return say(
            format!("{subject},\n  which is not present on device {}", device.number),
            "Map it first, with a data region around this line or an enter data before it.",
        );
    };
    let relation = match fault {
        Fault::Overlaps => "which overlaps, but does not lie within,",
        Fault::OtherMember => "a member of the same structure as",
        Fault::AlreadyMapped | Fault::NotPresent => "which must be new to the device, but overlaps",
    };
    let problem = format!(
        "{subject},\n  {relation} {}{},\n  mapped on device {} by {}",
        words::mapped_item(call, other),
        extent(&other.host),
        device.number,
        words::origin(other),
    );
    say(problem, advice(call, fault, other));
}

fn advice(call: &Call, fault: Fault, other: &Mapping) -> &'static str {
    let part = other.origin.as_ref().map_or(Part::Data, |origin| origin.part);
    let is_in_a_frame = stack::holds(other.host.start);
    match fault {
        // Such a pointer is never inside another variable, unless its frame has gone.
        Fault::Overlaps if part == Part::Pointer && is_in_a_frame => {
            "GCC mapped that pointer along with the data, in the frame of a procedure that has since returned.\n  \
             Move that directive to where the variable is declared, or unmap the variable before returning."
        }
        Fault::Overlaps if part == Part::Descriptor && is_in_a_frame => {
            "That descriptor is on the stack. If its procedure has returned, move that directive to where the\n  \
             array is declared. If it is part of this variable, map the variable before its components."
        }
        Fault::OtherMember => {
            "Map all the members that are needed in one directive, or map the whole structure."
        }
        Fault::Overlaps if matches!(call.kind, SiteKind::Update | SiteKind::ExitData) => {
            "Name no more than is mapped, or map the whole section in the first place."
        }
        Fault::Overlaps => {
            "A mapping cannot grow. Map the whole section the first time, or unmap the other one first."
        }
        Fault::AlreadyMapped | Fault::NotPresent => "Unmap the other one first.",
    }
}

/// The addresses are those of libgomp's message.
fn extent(range: &Range<usize>) -> String {
    match range.len() {
        0 => String::new(),
        size => format!(" ({}, {:#x} to {:#x})", words::bytes(size), range.start, range.end),
    }
}
