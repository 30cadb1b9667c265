//! A trace in Chrome's JSON format, which Perfetto opens. It is written as it grows.
//!
//! Each device is one of the format's processes, and each of its timelines a thread. Times count from
//! midnight UTC, so that the traces of a job's ranks have one clock; the file says which midnight.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::event::{DeviceId, Event, Timeline, Work};
use super::origin::Origin;
use super::output::Output;
use super::source::Place;
use super::summary::Summary;
use crate::abi::launch::Shape;
use crate::base::clock::monotonic_nanos;

const EVENTS: &str = "\"traceEvents\":[";
const TAIL: &str = "\n]}\n";
/// At most this much, or this long a stretch, is lost if the process is killed while it is busy.
const BUFFER_BYTES: usize = 64 << 10;
const BUFFER_NANOS: u64 = 1_000_000_000;
const DAY_SECONDS: u64 = 24 * 60 * 60;
/// How many ids a rank has for itself, or a process without a rank. Viewers take ids below 2³¹.
const IDS_PER_RANK: u32 = 1000;
const IDS_PER_PROCESS: u32 = 500;

/// Whose trace it is, as its `otherData` says.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// The moment that the events' times count from, in seconds since 1970.
    pub clock_origin: u64,
}

pub struct Trace {
    output: Output,
    buffer: String,
    is_empty: bool,
    /// What turns a time on the monotonic clock into one of the trace's, with wrapping.
    clock_offset: u64,
    rank: Option<u32>,
    flushed_at: u64,
    processes: BTreeMap<DeviceId, u32>,
    /// Slices on one track must not overlap, so a timeline that several threads use gets more tracks.
    tracks: BTreeMap<(DeviceId, Timeline), Vec<Track>>,
    /// Processes and threads share one range of numbers.
    last_id: u32,
}

struct Track {
    thread: u32,
    busy_until: u64,
}

impl Trace {
    pub fn empty() -> String {
        ["{", EVENTS, TAIL].concat()
    }

    pub fn new(output: Output) -> Self {
        let (now, since_1970) = (monotonic_nanos(), UNIX_EPOCH.elapsed().unwrap_or_default());
        let (pid, rank) = (std::process::id(), gompx_output_files::rank());
        let clock_origin = since_1970.as_secs() / DAY_SECONDS * DAY_SECONDS;
        let source = Source { host: gompx_output_files::host_name(), pid, rank, clock_origin };
        let since_midnight = since_1970 - Duration::from_secs(clock_origin);
        Self {
            output,
            buffer: format!("{{\"otherData\":{},\n{EVENTS}", json!(source)),
            is_empty: true,
            clock_offset: (since_midnight.as_nanos() as u64).wrapping_sub(now),
            rank,
            flushed_at: now,
            processes: BTreeMap::new(),
            tracks: BTreeMap::new(),
            last_id: rank.map_or(pid.wrapping_mul(IDS_PER_PROCESS), |rank| rank.wrapping_mul(IDS_PER_RANK))
                % (1 << 31),
        }
    }

    /// `summary` has seen the event already.
    pub fn add(&mut self, event: &Event, summary: &Summary) -> io::Result<()> {
        let now = monotonic_nanos();
        match *event {
            Event::Worked { device, timeline, start, end, work, origin } => {
                let pid = self.process(device, summary);
                let tid = self.track(device, pid, timeline, start, end);
                let (category, name, args) = describe(work, origin, device, summary);
                let (ts, dur) = (self.timestamp(start), micros(end - start));
                self.push(json!({
                    "ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args
                }));
            }
            Event::Allocated { device, kind, .. } | Event::Freed { device, kind, .. } => {
                let (pid, ts) = (self.process(device, summary), self.timestamp(now));
                let bytes = summary.memory.get(&(device, kind)).map_or(0, |memory| memory.live_bytes);
                self.push(
                    json!({"ph": "C", "name": kind.name(), "pid": pid, "ts": ts, "args": {"bytes": bytes}}),
                );
            }
            _ => {}
        }
        let is_due = self.buffer.len() >= BUFFER_BYTES || now - self.flushed_at >= BUFFER_NANOS;
        if is_due { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.write(&self.buffer, TAIL)?;
        self.buffer.clear();
        self.flushed_at = monotonic_nanos();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.output.write(&(self.buffer + TAIL), "")
    }

    fn process(&mut self, device: DeviceId, summary: &Summary) -> u32 {
        if let Some(&pid) = self.processes.get(&device) {
            return pid;
        }
        let pid = self.new_id();
        self.processes.insert(device, pid);
        let model = summary.devices.get(&device).map(|device| format!(": {}", device.name));
        let rank = self.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
        let name = rank + &summary.label(device) + &model.unwrap_or_default();
        self.push(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}));
        pid
    }

    fn track(&mut self, device: DeviceId, pid: u32, timeline: Timeline, start: u64, end: u64) -> u32 {
        let tracks = self.tracks.entry((device, timeline)).or_default();
        if let Some(track) = tracks.iter_mut().find(|track| track.busy_until <= start) {
            track.busy_until = end;
            return track.thread;
        }
        let thread = self.new_id();
        self.tracks.entry((device, timeline)).or_default().push(Track { thread, busy_until: end });
        let name = match timeline {
            Timeline::Synchronous => "synchronous".into(),
            Timeline::Nowait => "nowait".into(),
            Timeline::Queue(number) => format!("queue {number}"),
        };
        self.push(
            json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": thread, "args": {"name": name}}),
        );
        thread
    }

    fn timestamp(&self, monotonic: u64) -> f64 {
        micros(monotonic.wrapping_add(self.clock_offset))
    }

    fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn push(&mut self, event: Value) {
        self.buffer += if std::mem::take(&mut self.is_empty) { "\n" } else { ",\n" };
        self.buffer += &event.to_string();
    }
}

/// A slice's category, name and arguments.
fn describe(
    work: Work,
    origin: Origin,
    device: DeviceId,
    summary: &Summary,
) -> (&'static str, String, Value) {
    match work {
        Work::Open => ("start-up", "open device".into(), json!({})),
        Work::Load { .. } => ("start-up", "load image".into(), json!({})),
        Work::Transfer { copy, .. } => {
            let mut args = json!({"bytes": copy.bytes});
            add_place(&mut args, origin.directive().and_then(|directive| directive.place));
            origin.directive().inspect(|directive| args["construct"] = json!(*directive.title));
            origin.variable().inspect(|name| args["variable"] = json!(name));
            ("transfer", copy.direction.name().into(), args)
        }
        Work::Kernel { symbol, place, shape, on_chip_bytes, failed } => {
            let mut args = match shape {
                Shape::OpenMp(it) => json!({"teams": it.teams, "threads": it.threads}),
                Shape::OpenAcc(it) => {
                    json!({"gangs": it.gangs, "workers": it.workers, "vector_length": it.vector})
                }
            };
            (args["symbol"], args["on_chip_bytes"]) = (json!(*symbol), json!(on_chip_bytes));
            args["failed"] = json!(failed);
            add_place(&mut args, place);
            let kernel = summary.kernels.get(&device).and_then(|kernels| kernels.get(&*symbol));
            ("kernel", kernel.map(|kernel| kernel.name()).unwrap_or_default(), args)
        }
    }
}

fn add_place(args: &mut Value, place: Option<&Place>) {
    if let Some(place) = place {
        (args["file"], args["line"]) = (json!(*place.file), json!(place.line));
    }
}

fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1e3
}
