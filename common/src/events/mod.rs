//! What happened on the devices: for reports, traces, profilers, and the message of a failed kernel.
//!
//! Each device has a [`Journal`], which turns its work into events. A process has one recorder,
//! in the plugin that started first; the other plugin sends its events there.

mod event;
mod exit;
mod hints;
mod journal;
mod names;
mod ompt;
mod origin;
mod output;
mod ranges;
mod recent;
mod recorder;
mod repeats;
mod report;
mod site;
mod source;
mod summary;
mod table;
mod trace;

use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use self::event::{
    Action, DeviceId, Direction, Event, Mapping, MemoryKind, Selection, Timeline, Transferred, Undeferred,
    Work,
};
pub use self::journal::{Journal, describe_launch, no_devices, now, plugin_loaded};
pub use self::origin::{Handover, Scope, begin_construct, end_construct, enter_region, leave_region};
pub use self::output::{Output, RUN_STARTED};
pub use self::recorder::Product;
use self::recorder::{Recorder, Wanted};
pub use self::site::{Site, SiteKind, SiteName};
pub use self::source::{DebugInfo, place_of, read_from};
pub use self::trace::Source as TraceSource;
use crate::base::fork::{self, ForkMutex};

/// Takes events for a recorder.
pub type Sink = extern "C" fn(&Event);

/// All that a process pays when nothing is recorded.
static IS_ON: AtomicBool = AtomicBool::new(false);
static SESSION: OnceLock<Option<Session>> = OnceLock::new();
static RECORDING: ForkMutex<Recording> = ForkMutex::new(Recording::Off);

struct Session {
    sink: Sink,
    wanted: Wanted,
    /// Only a report's hints need to know what was copied.
    has_report: bool,
    may_have_a_tool: bool,
    has_ranges: bool,
}

enum Recording {
    /// In the second plugin, and after the end.
    Off,
    On(Box<Recorder>),
    /// A child of `fork` gets files of its own, but only if it turns to the devices.
    Forked,
}

/// Starts recording if the user has asked for that, or a profiler is attached. `others` is the other plugin's [`sink`].
pub fn start(others: impl FnOnce() -> Option<Sink>) {
    SESSION.get_or_init(|| {
        let wanted = Product::wanted();
        let has_report = wanted.iter().any(|&(product, _)| product != Product::Trace);
        let (may_have_a_tool, has_ranges) = (ompt::may_have_a_tool(), ranges::are_wanted());
        let sink = (!wanted.is_empty() || may_have_a_tool || has_ranges).then(others)?.unwrap_or_else(|| {
            if !wanted.is_empty() {
                *RECORDING.lock() = Recording::On(Recorder::new(&wanted).into());
                fork::in_each_child(leave_the_parents_files);
                exit::watch();
            }
            dispatch
        });
        IS_ON.store(true, Ordering::Relaxed);
        Some(Session { sink, wanted, has_report, may_have_a_tool, has_ranges })
    });
}

pub fn sink() -> Option<Sink> {
    session().map(|session| session.sink)
}

/// Writes the report and ends the trace. It runs as a destructor, and so after libgomp's exit
/// handler has drained the queues.
pub fn finish() {
    ompt::finalize();
    if IS_ON.swap(false, Ordering::Relaxed)
        && let Some(Recording::On(recorder)) = take_recording()
    {
        recorder.finish();
    }
}

/// Gives up after a second: `exit` may come from a signal handler on the thread that is recording.
fn take_recording() -> Option<Recording> {
    for _ in 0..1000 {
        match RECORDING.try_lock() {
            Some(mut recording) => return Some(std::mem::replace(&mut recording, Recording::Off)),
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    None
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// Whether there will be a report, and not just a trace.
pub fn is_reported() -> bool {
    is_on() && session().is_some_and(|session| session.has_report)
}

/// Whether anyone wants to know how long work takes. A vendor's profiler finds that out by itself.
#[inline]
pub fn is_timed() -> bool {
    is_on() && (has_files() || session().is_some_and(|session| session.may_have_a_tool))
}

fn has_files() -> bool {
    session().is_some_and(|session| !session.wanted.is_empty())
}

#[inline]
fn record<'a>(event: impl FnOnce() -> Event<'a>) {
    if is_on() {
        sink().inspect(|sink| sink(&event()));
    }
}

fn session() -> Option<&'static Session> {
    SESSION.get()?.as_ref()
}

extern "C" fn leave_the_parents_files() {
    RECORDING.replace(Recording::Forked);
}

extern "C" fn dispatch(event: &Event) {
    let Some(session) = session() else { return };
    // A report is not worth the program's life.
    let _ = std::panic::catch_unwind(AssertUnwindSafe(|| {
        if session.has_ranges {
            ranges::add(event);
        }
        if session.may_have_a_tool {
            ompt::add(event);
        }
        match event {
            _ if session.wanted.is_empty() => {}
            Event::PluginLoaded { .. } => exit::watch(),
            Event::Selected { .. } | Event::Scope { .. } => {}
            _ => write_down(event, &session.wanted),
        }
    }));
}

fn write_down(event: &Event, wanted: &Wanted) {
    let recording = &mut *RECORDING.lock();
    if let (Recording::Forked, Event::Listed { .. } | Event::NoDevices { .. }) = (&recording, event) {
        *recording = Recording::On(Recorder::in_forked_child(wanted).into());
    }
    if let Recording::On(recorder) = recording {
        recorder.record(event);
    }
}
