//! Turns the process's events into what the user has asked for.

use std::ffi::CStr;
use std::io;

use super::event::Event;
use super::output::{self, Output};
use super::report::Report;
use super::summary::Summary;
use super::trace::Trace;
use crate::{log, settings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    TextReport,
    JsonReport,
    Trace,
}

/// A file's name, which may have `%r`, `%p` and `%h`; or the standard error.
type Destination = Option<String>;

impl Product {
    /// Asks for a text report on the standard error.
    pub const REPORT_SWITCH: &CStr = c"GOMPX_REPORT";

    /// Names its file.
    pub fn variable(self) -> &'static CStr {
        match self {
            Self::TextReport => c"GOMPX_REPORT_FILE",
            Self::JsonReport => c"GOMPX_REPORT_JSON",
            Self::Trace => c"GOMPX_TRACE",
        }
    }

    /// Replaces an earlier run's file with one that says that nothing has been recorded.
    pub fn prepare(self, pattern: &str) -> io::Result<()> {
        // A named pipe's reader would take the close for the end.
        if output::names_a_pipe(pattern) { Ok(()) } else { self.open(pattern).map(drop) }
    }

    pub(super) fn wanted() -> Vec<(Self, Destination)> {
        let files = [Self::TextReport, Self::JsonReport, Self::Trace]
            .into_iter()
            .filter_map(|product| Some((product, Some(settings::text(product.variable())?))));
        let on_stderr = settings::switch(Self::REPORT_SWITCH) == Some(true);
        files.chain(on_stderr.then_some((Self::TextReport, None))).collect()
    }

    fn open(self, pattern: &str) -> io::Result<Output> {
        let mut output = Output::create(pattern)?;
        let placeholder =
            if self == Self::Trace { Trace::empty() } else { self.render(&Report::incomplete()) };
        output.write("", &placeholder)?;
        Ok(output)
    }

    fn render(self, report: &Report) -> String {
        if self == Self::JsonReport { report.to_json() } else { report.to_string() }
    }

    /// The program goes on without it.
    fn give_up(self, error: io::Error) {
        log::warning(format_args!("{}: {error}", self.variable().to_string_lossy()));
    }
}

#[derive(Default)]
pub struct Recorder {
    summary: Summary,
    /// Without an output, it goes to the standard error.
    reports: Vec<(Product, Option<Output>)>,
    trace: Option<Trace>,
}

impl Recorder {
    /// Opens the files now, since the program may change its directory.
    pub fn new(wanted: Vec<(Product, Destination)>) -> Self {
        let mut recorder = Self::default();
        for (product, destination) in wanted {
            match destination.map(|pattern| product.open(&pattern)).transpose() {
                Ok(output) if product == Product::Trace => recorder.trace = output.map(Trace::new),
                Ok(output) => recorder.reports.push((product, output)),
                Err(error) => product.give_up(error),
            }
        }
        recorder
    }

    pub fn record(&mut self, event: &Event) {
        self.summary.add(event);
        if let Some(Err(error)) = self.trace.as_mut().map(|trace| trace.add(event, &self.summary)) {
            self.trace = None;
            Product::Trace.give_up(error);
        }
    }

    pub fn finish(self) {
        if let Some(Err(error)) = self.trace.map(Trace::finish) {
            Product::Trace.give_up(error);
        }
        let report = Report::of(&self.summary);
        for (product, output) in self.reports {
            let text = product.render(&report);
            match output {
                None => log::write(text),
                Some(mut output) => output.write(&text, "").unwrap_or_else(|error| product.give_up(error)),
            }
        }
    }
}
