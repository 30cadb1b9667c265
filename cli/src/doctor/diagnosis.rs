//! What the doctor has found, and how it is printed.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Stops the program from offloading.
    Problem,
    /// Could change the verdict, and only a run can tell.
    Unknown,
    Warning,
    Advice,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Finding {
    pub cause: String,
    pub fix: String,
}

impl Finding {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }

    /// A plugin's message: the cause, and on further lines the fix, if the plugin knows one.
    pub fn from_plugin(message: &str, fix_otherwise: impl FnOnce() -> String) -> Self {
        match message.split_once('\n') {
            Some((cause, fix)) => Self::new(cause.trim_end_matches('.'), fix),
            None => Self::new(message, fix_otherwise()),
        }
    }

    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { cause: format!("{subject}: {}", self.cause), ..self }
    }
}

#[derive(Default)]
pub struct Diagnosis {
    /// Each fact follows the subject that it is about.
    facts: Vec<(String, String)>,
    findings: Vec<(Severity, Finding)>,
}

impl Diagnosis {
    pub fn fact(&mut self, subject: impl Into<String>, text: impl Into<String>) {
        self.facts.push((subject.into(), text.into()));
    }

    pub fn add(&mut self, severity: Severity, finding: Finding) {
        let after_its_peers = self.findings.partition_point(|&(other, _)| other <= severity);
        self.findings.insert(after_its_peers, (severity, finding));
    }

    pub fn problem(&mut self, cause: impl Into<String>, fix: impl Into<String>) {
        self.add(Severity::Problem, Finding::new(cause, fix));
    }

    pub fn unknown(&mut self, cause: impl Into<String>, fix: impl Into<String>) {
        self.add(Severity::Unknown, Finding::new(cause, fix));
    }

    pub fn warning(&mut self, cause: impl Into<String>, fix: impl Into<String>) {
        self.add(Severity::Warning, Finding::new(cause, fix));
    }

    pub fn has_problems(&self) -> bool {
        self.findings.iter().any(|&(severity, _)| severity == Severity::Problem)
    }

    pub fn has_unknowns(&self) -> bool {
        self.findings.iter().any(|&(severity, _)| severity == Severity::Unknown)
    }

    pub fn forget_obstacles(&mut self) {
        self.findings.retain(|&(severity, _)| severity > Severity::Unknown);
    }
}

/// The last line, and the exit status.
pub struct Verdict {
    pub text: String,
    pub offloads: bool,
}

impl Verdict {
    pub fn yes(text: impl Into<String>) -> Self {
        Self { text: text.into(), offloads: true }
    }

    pub fn no(text: impl Into<String>) -> Self {
        Self { text: text.into(), offloads: false }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (subject, text) in &self.facts {
            writeln!(out, "{subject:9} {text}")?;
        }
        for (severity, Finding { cause, fix }) in &self.findings {
            let label = match severity {
                Severity::Problem => "problem:",
                Severity::Unknown => "unknown:",
                Severity::Warning => "warning:",
                Severity::Advice => "advice:",
            };
            writeln!(out, "\n{label:9} {cause}\n{:9} {fix}", "")?;
        }
        Ok(())
    }
}
