//! Holds a test's verdicts against the list of expected failures, and against the stock plugin's.

use anyhow::Result;

use crate::catalog::Test;
use crate::expected::{Entry, Expected, FILE};
use crate::session::{Outcome, Session};
use crate::setup::{Plugins, Setup};
use crate::verdict::Verdict;

/// How one test fared in one session.
pub struct Finding {
    pub verdict: Verdict,
    pub is_listed: bool,
    /// It passes with the stock plugin, and not here.
    pub is_lost: bool,
    pub is_stale: bool,
    /// That it fails with the stock plugin would show a gain that there is not.
    pub is_unfair: bool,
    /// What makes the whole run fail.
    pub surprise: Option<String>,
}

/// A finding for each session. The stock plugin's must come first.
pub fn examine(test: &Test, sessions: &[Session], expected: &Expected) -> Result<Vec<Finding>> {
    let mut stock_passes = false;
    let mut findings = Vec::new();
    for session in sessions {
        let outcome = session.run(test)?;
        let (verdict, setup) = (outcome.verdict, &session.setup);
        let entry = expected.find(&test.name, setup);
        stock_passes |= setup.plugins == Plugins::Stock && verdict == Verdict::Passed;
        let is_lost = stock_passes && setup.plugins != Plugins::Stock && verdict != Verdict::Passed;
        let mut surprise = surprise(&outcome, entry, is_lost);
        if let (None, Some(setting)) = (&surprise, entry.and_then(|entry| entry.passes_with.as_ref())) {
            let variables = setup.variables.iter().chain([setting]).cloned().collect();
            let outcome =
                Session::new(session.compiler, Setup { variables, ..setup.clone() }, session.reuse)?
                    .run(test)?;
            let is_wrong = verdict != Verdict::Unsupported && outcome.verdict != Verdict::Passed;
            surprise = is_wrong.then(|| format!("should pass with {setting}, but {outcome}"));
        }
        let surprise =
            surprise.map(|text| format!("{} ({}, seed {}) {text}", test.name, setup.plugins, setup.seed));
        let is_listed = entry.is_some_and(|entry| entry.verdict == verdict);
        let is_unfair = entry.is_some_and(|entry| entry.is_no_gain);
        findings.push(Finding {
            verdict,
            is_listed,
            is_lost,
            is_unfair,
            is_stale: outcome.is_stale,
            surprise,
        });
    }
    Ok(findings)
}

fn surprise(outcome: &Outcome, entry: Option<&Entry>, is_lost: bool) -> Option<String> {
    match (outcome.verdict, entry) {
        (verdict, Some(entry)) if verdict == entry.verdict => None,
        (Verdict::Passed, Some(entry)) if !entry.depends_on_timing => {
            Some(format!("passed, but {FILE} lists it as {}", entry.verdict))
        }
        (Verdict::Passed, _) => None,
        _ if is_lost => Some(format!("passes with the stock plugin, but {outcome}")),
        (Verdict::Unsupported, _) => None,
        _ => Some(outcome.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_surprising(verdict: Verdict, listed_with: Option<&str>, is_lost: bool) -> bool {
        let entry = listed_with.map(|fields| {
            toml::from_str::<Entry>(&format!("cause = 'ours'\nwhy = 'x'\ntests = []\n{fields}")).unwrap()
        });
        let outcome = Outcome { verdict, ..Outcome::default() };
        surprise(&outcome, entry.as_ref(), is_lost).is_some()
    }

    #[test]
    fn whatever_goes_wrong_must_be_listed_as_such() {
        for verdict in [Verdict::Failed, Verdict::HostFallback, Verdict::NotBuilt] {
            assert!(is_surprising(verdict, None, false));
            assert_eq!(is_surprising(verdict, Some(""), false), verdict != Verdict::Failed);
        }
    }

    #[test]
    fn a_listed_test_may_pass_only_if_it_is_a_race() {
        assert!(is_surprising(Verdict::Passed, Some(""), false));
        assert!(!is_surprising(Verdict::Passed, Some("depends-on-timing = true"), false));
    }

    #[test]
    fn a_plugin_cannot_escape_a_test_by_lacking_a_feature() {
        assert!(!is_surprising(Verdict::Unsupported, None, false));
        assert!(is_surprising(Verdict::Unsupported, None, true));
    }
}
