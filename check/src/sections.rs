//! Whether the host has the memory that a clause names.

use gompx_check_door::{Call, Item, Presence, Transfer};

use crate::findings::{Finding, Kind, Severity};
use crate::program::{construct, label};
use crate::{host, run};

pub fn check(call: &Call, item: &Item) {
    let (section, is_downloaded) = (&item.host, item.download == Transfer::Made);
    let (is_copied, is_refused) =
        (item.upload == Transfer::Made || is_downloaded, item.presence == Presence::Refused);
    if item.presence != Presence::Created && !is_copied && !is_refused {
        return;
    }
    let report = |severity, problem: String, cure| {
        let label = label(call, item);
        let message = format!("{} {problem}", label.section(section.len() as u64));
        Finding::new(severity, Kind::HostOverrun, construct(call).location(), message)
            .about(label)
            .report(cure)
    };
    if is_downloaded && host::is_read_only(section.start) {
        let cure =
            "name it in 'to' or 'copyin'; without a clause, GCC may copy back even a constant argument";
        if report(Severity::Error, "is to be copied back to memory that is read-only".into(), cure) {
            run::stop();
        }
    }
    let object = host::object_of(call.frame, section);
    if object.as_ref().is_some_and(|it| it.start <= section.start && section.end <= it.end) {
        return;
    }
    let would_crash = is_copied && !host::can_read(section);
    let problem = match &object {
        Some(object) if object.start > section.start => {
            format!("starts {} bytes before the host's object", object.start - section.start)
        }
        Some(object) => format!(
            "runs {} bytes past the end of the host's {}-byte object",
            section.end - object.end,
            object.len()
        ),
        None if would_crash => "is not all in the host's memory".into(),
        None => return,
    };
    // Without a copy, the host's addresses only name the device's memory.
    let severity = if is_copied || is_refused { Severity::Error } else { Severity::Warning };
    let cure = "correct the section; in C it is [first:length], in elements, and in Fortran (first:last)";
    let is_shown = report(severity, format!("has {} bytes, and {problem}", section.len()), cure);
    if is_shown && call.items.iter().any(|it| it.presence == Presence::Refused) {
        // libgomp ends the program, for a conflict that is only the effect of this.
        run::forget_refusal();
    } else if is_shown && (would_crash || is_downloaded) {
        // A download would overwrite whatever follows the object.
        run::stop();
    }
}
