//! What the checker tells the user, once for each place.

mod files;
mod location;
mod pending;
mod suppress;

use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::sync::{LazyLock, Mutex};

use gompx_check_door::Mode;
use gompx_common::base::log;
use gompx_sim_core::process::lock;

use self::files::Files;
pub use self::location::{Construct, Location, Note};
pub use self::pending::Pending;
use self::suppress::Suppressions;

const PREFIX: &str = "gompx-check:";

static SUPPRESSIONS: LazyLock<Suppressions> = LazyLock::new(Suppressions::from_settings);
static FINDINGS: LazyLock<Mutex<Findings>> = LazyLock::new(Mutex::default);

macro_rules! kinds {
    ($($kind:ident $id:literal $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($kind,)*
        }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind,)*];

            /// Suppression files and scripts use these, so they never change.
            fn id(self) -> &'static str {
                match self {
                    $(Self::$kind => $id,)*
                }
            }

            fn summary(self) -> &'static str {
                match self {
                    $(Self::$kind => $summary,)*
                }
            }
        }
    };
}

kinds! {
    UninitialisedUse "uninitialised-use" "A kernel computes with a value that nothing has written",
    UninitialisedCopy "uninitialised-copy" "Bytes that nothing has written are copied over the host's data",
    StaleData "stale-data" "A kernel reads a copy whose original has changed",
    LostResult "lost-result" "A kernel's results are thrown away unread",
    IgnoredUpdate "ignored-update" "An update names data that is not mapped",
    UnfinishedWork "unfinished-work" "The program ends without waiting for asynchronous work",
    Race "race" "Two teams, threads or lanes use the same data in no particular order",
    QueueRace "queue-race" "Two pieces of asynchronous work use the same data in no particular order",
    OutOfBounds "out-of-bounds" "A kernel goes outside a mapped section",
    NotMapped "not-mapped" "Data that is needed on the device is not there",
    MapConflict "map-conflict" "A mapping does not fit those that the device has",
    HostOverrun "host-overrun" "A section does not suit the host's object",
    HostAccess "host-access" "The host follows a device pointer",
    KernelFault "kernel-fault" "A kernel fails in some other way",
    NothingChecked "nothing-checked" "No kernel ran on a software GPU",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A correct program might do it on purpose.
    Warning,
    Error,
}

impl Severity {
    fn name(self) -> &'static str {
        if self == Self::Error { "error" } else { "warning" }
    }
}

#[derive(Clone)]
#[must_use]
pub struct Finding {
    kind: Kind,
    severity: Severity,
    location: Location,
    message: String,
    /// Tells it from the same mistake with other data at this place.
    subject: String,
    notes: Vec<Note>,
    cure: Option<String>,
}

#[derive(Default)]
struct Findings {
    shown: Vec<Finding>,
    suppressed: usize,
    seen: BTreeSet<(Kind, Severity, Location, String)>,
    files: Files,
}

impl Finding {
    pub fn new(severity: Severity, kind: Kind, location: Location, message: impl Into<String>) -> Self {
        Self {
            kind,
            severity,
            location,
            message: message.into(),
            subject: String::new(),
            notes: Vec::new(),
            cure: None,
        }
    }

    pub fn error(kind: Kind, location: Location, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, kind, location, message)
    }

    pub fn warning(kind: Kind, location: Location, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, kind, location, message)
    }

    pub fn about(self, subject: impl Display) -> Self {
        Self { subject: subject.to_string(), ..self }
    }

    pub fn notes(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// Tells whether the user wants to know of it. An empty `cure` is for evidence that points to none.
    pub fn report(self, cure: &str) -> bool {
        let is_wanted = !SUPPRESSIONS.cover(&self);
        self.enter(cure, is_wanted);
        is_wanted
    }

    /// For what ends the program, whatever is suppressed.
    pub fn report_always(self, cure: &str) {
        self.enter(cure, true);
    }

    fn enter(mut self, cure: &str, is_wanted: bool) {
        self.cure = (!cure.is_empty()).then(|| cure.into());
        let mut findings = lock(&FINDINGS);
        let key = |severity| (self.kind, severity, self.location.clone(), self.subject.clone());
        if findings.seen.contains(&key(Severity::Error)) || !findings.seen.insert(key(self.severity)) {
            return;
        }
        if is_wanted {
            log::write(self.text());
            findings.shown.push(self);
        } else {
            findings.suppressed += 1;
        }
        findings.write_files(false);
    }

    fn text(&self) -> String {
        let Self { kind, severity, location, message, .. } = self;
        let mut text =
            format!("{PREFIX} {}: {}{message} [{}]\n", severity.name(), location.as_prefix(), kind.id());
        for Note { location, message } in &self.notes {
            _ = writeln!(text, "{PREFIX}   {}{message}", location.as_prefix());
        }
        self.cure.iter().for_each(|cure| _ = writeln!(text, "{PREFIX}   cure: {cure}"));
        text
    }
}

impl Findings {
    fn write_files(&mut self, is_complete: bool) {
        self.files.write(&self.shown, self.suppressed, is_complete);
    }
}

/// Now, before the program can change its directory, and so that a bad file stops it at once.
pub fn read_settings() {
    LazyLock::force(&SUPPRESSIONS);
    LazyLock::force(&FINDINGS);
}

/// The files are whole at all times, since the program may crash.
pub fn write_files(is_complete: bool) {
    lock(&FINDINGS).write_files(is_complete);
}

/// Ends the files, sums up, and tells whether the run has failed.
pub fn conclude(mode: Mode) -> bool {
    write_files(true);
    let findings = lock(&FINDINGS);
    let errors = findings.shown.iter().filter(|it| it.severity == Severity::Error).count();
    let warnings = findings.shown.len() - errors;
    if !findings.shown.is_empty() {
        let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let counts = [(errors, "error"), (warnings, "warning")].into_iter().filter(|&(number, _)| number > 0);
        log::write(format!(
            "{PREFIX} {}\n",
            Vec::from_iter(counts.map(|(number, noun)| count(number, noun))).join(" and ")
        ));
    }
    errors > 0 || warnings > 0 && mode == Mode::Strict
}
