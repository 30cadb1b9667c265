//! A computation with an undefined value, which is an error only if its result comes to matter.
//!
//! Loops often run over the unset edges of a work array, and the results there are never used.

use std::collections::BTreeMap;
use std::sync::Mutex;

use gompx_sim_core::process::lock;

use super::{Finding, Location, Severity};

static ALL: Mutex<BTreeMap<(Location, String), Pending>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Pending {
    pub finding: Finding,
    pub cure: &'static str,
}

impl Pending {
    /// Unless it is confirmed, it becomes a warning at exit.
    pub fn remember(&self) {
        let key = (self.finding.location.clone(), self.finding.subject.clone());
        lock(&ALL).entry(key).or_insert_with(|| self.clone());
    }

    pub fn confirm(self) {
        self.finding.report(self.cure);
    }

    pub fn report_the_rest() {
        let note =
            || Location::default().note("what it computes from that was not seen to be used or copied back");
        for Self { finding, cure } in std::mem::take(&mut *lock(&ALL)).into_values() {
            Finding { severity: Severity::Warning, ..finding }.notes([note()]).report(cure);
        }
    }
}
