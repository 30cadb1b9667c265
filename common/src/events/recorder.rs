//! Turns the process's events into what the user has asked for.

use std::ffi::{CStr, OsStr, OsString};
use std::io;

use super::event::{Event, Work};
use super::output::Output;
use super::report::{NOTHING_RECORDED, Report};
use super::summary::Summary;
use super::trace::Trace;
use crate::base::{log, settings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    TextReport,
    JsonReport,
    Trace,
}

/// Each goes to a file, whose absolute name may have `%r`, `%p` and `%h`; or else to the standard error.
pub type Wanted = Vec<(Product, Option<OsString>)>;

impl Product {
    /// Asks for a text report on the standard error.
    pub const REPORT_SWITCH: &CStr = c"GOMPX_REPORT";

    /// The variable that names its file.
    pub fn variable(self) -> &'static CStr {
        match self {
            Self::TextReport => c"GOMPX_REPORT_FILE",
            Self::JsonReport => c"GOMPX_REPORT_JSON",
            Self::Trace => c"GOMPX_TRACE",
        }
    }

    /// Replaces an earlier run's file with one that says that nothing has been recorded.
    pub fn prepare(self, pattern: &OsStr) -> io::Result<()> {
        // A named pipe's reader would take the close for the end.
        if gompx_output_files::names_a_pipe(pattern) {
            return Ok(());
        }
        match Output::create(&gompx_output_files::expand(pattern), |_| true)? {
            Some(mut output) => output.write("", &self.placeholder()),
            // Another rank has it, and this one will take a name of its own.
            None => Ok(()),
        }
    }

    pub(super) fn wanted() -> Wanted {
        let files = [Self::TextReport, Self::JsonReport, Self::Trace]
            .into_iter()
            .filter_map(|product| Some((product, Some(product.pattern()?))));
        let on_stderr = settings::switch(Self::REPORT_SWITCH) == Some(true);
        files.chain(on_stderr.then_some((Self::TextReport, None))).collect()
    }

    /// "off" and "on" are what people type for a switch, and never mean a file.
    fn pattern(self) -> Option<OsString> {
        let pattern = settings::path(self.variable())?;
        match settings::parse_switch(&pattern.to_string_lossy().to_lowercase()) {
            None => {
                gompx_output_files::absolute_pattern(&pattern).inspect_err(|error| self.give_up(error)).ok()
            }
            Some(false) => None,
            Some(true) => settings::read(self.variable(), "the name of a file, or off", |_| None),
        }
    }

    /// Ranks, and a program's children, inherit one name. The first to come gets it, and each other
    /// one adds its process id.
    fn open(self, pattern: &OsStr) -> io::Result<Output> {
        let is_unused = |text: &str| text == Trace::empty() || text.contains(NOTHING_RECORDED);
        let path = gompx_output_files::expand(pattern);
        let mut output = match Output::create(&path, is_unused)? {
            Some(output) => output,
            None => {
                let own = gompx_output_files::with_process_id(&path);
                let (variable, taken) = (self.variable().to_string_lossy(), path.display());
                log::warning(format_args!(
                    "{variable}: {taken} is taken, so this process writes {}; %r or %p gives each its own name",
                    own.display()
                ));
                Output::create(&own, is_unused)?.ok_or_else(|| io::Error::other("that is taken too"))?
            }
        };
        output.write("", &self.placeholder())?;
        Ok(output)
    }

    fn placeholder(self) -> String {
        if self == Self::Trace { Trace::empty() } else { self.render(&Report::incomplete()) }
    }

    fn render(self, report: &Report) -> String {
        if self == Self::JsonReport { report.to_json() } else { report.to_string() }
    }

    /// The program goes on without it.
    fn give_up(self, error: &io::Error) {
        log::warning(format_args!("{}: {error}", self.variable().to_string_lossy()));
    }
}

#[derive(Default)]
pub struct Recorder {
    summary: Summary,
    /// Without an output, it goes to the standard error.
    reports: Vec<(Product, Option<Output>)>,
    trace: Option<Trace>,
    /// Whether the files are brought up to date after each kernel and copy.
    writes_through: bool,
}

impl Recorder {
    /// Opens the files now, so that an earlier run's do not outlast a crash.
    pub fn new(wanted: &Wanted) -> Self {
        let mut recorder = Self::default();
        for &(product, ref pattern) in wanted {
            match pattern.as_ref().map(|pattern| product.open(pattern)).transpose() {
                Ok(output) if product == Product::Trace => recorder.trace = output.map(Trace::new),
                Ok(output) => recorder.reports.push((product, output)),
                Err(error) => product.give_up(&error),
            }
        }
        recorder
    }

    /// Such a process often ends with `_exit`, as Python's workers do, and then runs no destructor.
    pub fn in_forked_child(wanted: &Wanted) -> Self {
        Self { writes_through: true, ..Self::new(wanted) }
    }

    pub fn record(&mut self, event: &Event) {
        self.summary.add(event);
        let is_due = self.writes_through
            && matches!(event, Event::Worked { work: Work::Kernel { .. } | Work::Transfer { .. }, .. });
        let traced = self.trace.as_mut().map(|trace| {
            trace.add(event, &self.summary).and_then(|()| if is_due { trace.flush() } else { Ok(()) })
        });
        if let Some(Err(error)) = traced {
            self.trace = None;
            Product::Trace.give_up(&error);
        }
        if is_due {
            let report = Report::so_far(&self.summary);
            for (product, output) in &mut self.reports {
                // The final write reports a failure.
                let _ = output.as_mut().map(|output| output.write("", &product.render(&report)));
            }
        }
    }

    pub fn finish(self) {
        if let Some(Err(error)) = self.trace.map(Trace::finish) {
            Product::Trace.give_up(&error);
        }
        let report = Report::of(&self.summary);
        for (product, output) in self.reports {
            let text = product.render(&report);
            match output {
                None => log::write(text),
                Some(mut output) => output.write(&text, "").unwrap_or_else(|error| product.give_up(&error)),
            }
        }
    }
}
