//! `gompx merge`: one trace out of those of several processes.
//!
//! The events pass through one at a time, since a job's traces may not fit in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use gompx_common::events::TraceSource;
use gompx_output_files::{identity, refuse_a_program};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

type Event = Map<String, Value>;

#[derive(clap::Args)]
pub struct Options {
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Traces that 'gompx run --trace' has written
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
}

pub fn run(Options { output, traces }: &Options) -> Result<ExitCode> {
    // All is read once before anything is written, so that a bad trace leaves no half of a file.
    let mut inputs = Vec::new();
    for path in traces {
        ensure!(!is_same_file(path, output), "{} would be overwritten while it is read", path.display());
        ensure!(
            !inputs.iter().any(|&(_, other)| is_same_file(path, other)),
            "{} is named twice",
            path.display()
        );
        match source_of(path).with_context(|| format!("cannot read {}", path.display()))? {
            Some(source) => inputs.push((source, path.as_path())),
            None => eprintln!("gompx: {} is empty, since its process recorded nothing", path.display()),
        }
    }
    inputs.sort_by(|(a, _), (b, _)| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
    write(output, &inputs).with_context(|| format!("cannot write {}", output.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.metadata().is_ok_and(|one| other.metadata().is_ok_and(|other| identity(&one) == identity(&other)))
}

/// `None` for a trace without events.
fn source_of(path: &Path) -> Result<Option<TraceSource>> {
    ensure!(path.metadata()?.is_file(), "it is no regular file");
    let mut count = 0;
    let source = read(path, &mut |_| {
        count += 1;
        Ok(())
    })?;
    let source = source.and_then(|source| TraceSource::deserialize(source).ok());
    ensure!(source.is_some() || count == 0, "it is not the trace of one process from 'gompx run --trace'");
    Ok(source.filter(|_| count > 0))
}

fn write(output: &Path, inputs: &[(TraceSource, &Path)]) -> Result<()> {
    if output.is_file() {
        refuse_a_program(output)?;
    }
    let mut file = BufWriter::new(File::create(output)?);
    let clock_origin = inputs.iter().map(|(source, _)| source.clock_origin).min().unwrap_or(0);
    let processes = Vec::from_iter(inputs.iter().map(|(source, _)| source));
    let about = json!({"clock_origin": clock_origin, "processes": processes});
    write!(file, "{{\"otherData\":{about},\n\"traceEvents\":[")?;
    let (mut ids, mut separator) = (BTreeMap::new(), "\n");
    for (place, (source, path)) in inputs.iter().enumerate() {
        read(path, &mut |mut event| {
            // Ranks' ids differ already, but not those of processes that share a rank or have none.
            for id in event.iter_mut().filter(|(key, _)| *key == "pid" || *key == "tid").map(|(_, id)| id) {
                let next = ids.len() + 1;
                *id = json!(*ids.entry((place, id.as_u64())).or_insert(next));
            }
            adapt(&mut event, source, source.clock_origin - clock_origin);
            Ok(write!(file, "{}{}", std::mem::replace(&mut separator, ",\n"), Value::Object(event))?)
        })?;
    }
    writeln!(file, "\n]}}")?;
    Ok(file.flush()?)
}

/// Moves an event to the common clock, and has a device's name say whose it is.
fn adapt(event: &mut Event, source: &TraceSource, later_by_seconds: u64) {
    if let Some(micros) = event.get("ts").and_then(Value::as_f64) {
        event["ts"] = json!(micros + later_by_seconds as f64 * 1e6);
    }
    if event.get("name").is_some_and(|name| name == "process_name")
        && let Some(Value::String(name)) = event.get_mut("args").and_then(|args| args.get_mut("name"))
    {
        *name += &format!(" (process {} on {})", source.pid, source.host);
    }
}

/// Shows `visit` each event, and returns the trace's `otherData`.
fn read(path: &Path, visit: &mut dyn FnMut(Event) -> Result<()>) -> Result<Option<Value>> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(File::open(path)?));
    let about = json.deserialize_map(Trace(visit))?;
    json.end()?;
    Ok(about)
}

struct Trace<'a>(&'a mut dyn FnMut(Event) -> Result<()>);
struct Events<'a>(&'a mut dyn FnMut(Event) -> Result<()>);

impl<'de> Visitor<'de> for Trace<'_> {
    type Value = Option<Value>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a trace")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut about, mut has_events) = (None, false);
        while let Some(key) = fields.next_key::<String>()? {
            match &*key {
                "otherData" => about = Some(fields.next_value()?),
                "traceEvents" => has_events = fields.next_value_seed(Events(self.0)).map(|()| true)?,
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        if has_events { Ok(about) } else { Err(de::Error::custom("it is no trace: it has no traceEvents")) }
    }
}

impl<'de> DeserializeSeed<'de> for Events<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Events<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            (self.0)(event).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
