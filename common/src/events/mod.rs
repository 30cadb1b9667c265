//! What happened on the devices: for reports, traces, and the message of a failed kernel.
//!
//! Each device has a [`Journal`], which turns its work into events. A process has one recorder,
//! in the plugin that started first; the other plugin sends its events there.

mod event;
mod hints;
mod journal;
mod names;
mod output;
mod recent;
mod recorder;
mod repeats;
mod report;
mod summary;
mod table;
mod trace;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use self::event::{DeviceId, Direction, Event, Lane, Mapping, MemoryKind, Work};
pub use self::journal::{Journal, Transferred, no_devices, now};
pub use self::recorder::Product;
use self::recorder::Recorder;
use crate::sync::{Mutex, lock};

/// Takes events for a recorder.
pub type Sink = extern "C" fn(&Event);

/// All that a process pays when nothing is recorded.
static IS_ON: AtomicBool = AtomicBool::new(false);
static SESSION: OnceLock<Option<Session>> = OnceLock::new();
/// Empty in the second plugin, and after the end.
static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);

struct Session {
    sink: Sink,
    /// A forked child has the parent's files and counts, and must not write them.
    process: u32,
    /// Only a report's hints need to know what was copied.
    has_report: bool,
}

/// Starts recording if the user has asked for that. `others` is the other plugin's [`sink`].
pub fn start(others: impl FnOnce() -> Option<Sink>) {
    let session = SESSION.get_or_init(|| {
        let wanted = Product::wanted();
        let has_report = wanted.iter().any(|&(product, _)| product != Product::Trace);
        let sink = (!wanted.is_empty()).then(others)?.unwrap_or_else(|| {
            *lock(&RECORDER) = Some(Recorder::new(wanted));
            record_here
        });
        Some(Session { sink, process: std::process::id(), has_report })
    });
    IS_ON.store(session.is_some(), Ordering::Relaxed);
}

pub fn sink() -> Option<Sink> {
    session().map(|session| session.sink)
}

/// Writes the report and ends the trace. It runs as a destructor, and so after libgomp's exit
/// handler has drained the queues.
pub extern "C" fn finish() {
    if session().is_some_and(|session| session.process == std::process::id()) {
        let _ = std::panic::catch_unwind(|| take_recorder().map(Recorder::finish));
    }
}

/// Gives up after a second: `exit` may come from a signal handler on the thread that is recording.
fn take_recorder() -> Option<Recorder> {
    IS_ON.store(false, Ordering::Relaxed);
    for _ in 0..1000 {
        match RECORDER.try_lock() {
            Ok(mut recorder) => return recorder.take(),
            Err(_) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    None
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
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

extern "C" fn record_here(event: &Event) {
    // A report is not worth the program's life.
    let _ = std::panic::catch_unwind(|| lock(&RECORDER).as_mut().map(|recorder| recorder.record(event)));
}
