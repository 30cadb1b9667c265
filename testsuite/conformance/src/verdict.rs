//! Judges a run as DejaGnu would, and then asks whether it used the device.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::{fmt, fs};

use anyhow::{Context, Result};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::catalog::Test;
use crate::dg::Plan;
use crate::process::End;
use crate::setup::Observation;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    #[default]
    Failed,
    /// DejaGnu would pass it, but it has a region and launched no kernel.
    HostFallback,
    /// DejaGnu would not run it, or would expect it to fail.
    Unsupported,
    NotBuilt,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::HostFallback => "host fallback",
            Self::Unsupported => "unsupported",
            Self::NotBuilt => "not built",
        })
    }
}

/// The verdict, and the reason for any but a pass.
pub fn judge(test: &Test, plan: &Plan, has_region: bool, seen: &Observation) -> Result<(Verdict, String)> {
    if let Some(fault) = fault(test, plan, seen)? {
        return Ok((Verdict::Failed, fault));
    }
    // A program that is meant to be stopped may never get as far as its region.
    let used_device =
        if plan.should_fail { seen.started_device } else { seen.launched && seen.kernels != Some(0) };
    Ok(if has_region && !used_device {
        (Verdict::HostFallback, "no kernel was launched".into())
    } else {
        (Verdict::Passed, String::new())
    })
}

fn fault(test: &Test, plan: &Plan, seen: &Observation) -> Result<Option<String>> {
    if let Some(plugin) = &seen.wrong_plugin {
        return Ok(Some(format!("libgomp opened {}", plugin.display())));
    }
    let (end, output) = (seen.process.end, &*without_simulator_reports(&seen.process.output));
    let ended_well = match end {
        End::OutOfCpuTime(_) | End::Hung(_) => false,
        End::Exited(0) => !plan.should_fail,
        End::Exited(_) | End::Signal(_) => plan.should_fail,
    };
    if !ended_well {
        return Ok(Some(end.to_string()));
    }
    if !plan.accepts_output(output)? {
        return Ok(Some(format!("the output does not match {:?}", plan.output)));
    }
    if let Some(name) = &plan.output_file
        && !fs::read_to_string(test.beside(name)).context("in dg-output-file")?.lines().eq(output.lines())
    {
        return Ok(Some(format!("the output differs from {name}")));
    }
    Ok(None)
}

/// A real GPU does not explain its faults, so the tests' patterns leave no room for that.
fn without_simulator_reports(output: &str) -> Cow<'_, str> {
    static REPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"gompx-sim: .*\n(  .*\n)*|gompx-check: .*\n").expect("it is valid"));
    REPORT.replace_all(output, "")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Language;
    use crate::process::Finished;

    fn on_device(end: End) -> Observation {
        let process =
            Finished { end, output: "one\ngompx-sim: fault\n  in f\ntwo\n".into(), cpu_seconds: 0.0 };
        Observation { process, wrong_plugin: None, started_device: true, launched: true, kernels: Some(1) }
    }

    fn verdict(plan: &Plan, seen: &Observation) -> Verdict {
        let test =
            Test { name: "t.c".into(), file: "t.c".into(), language: Language::C, source: String::new() };
        judge(&test, plan, true, seen).unwrap().0
    }

    #[test]
    fn success_needs_a_kernel_and_the_right_plugin() {
        let (plan, good) = (Plan::default(), || on_device(End::Exited(0)));
        assert_eq!(verdict(&plan, &good()), Verdict::Passed);
        assert_eq!(verdict(&plan, &Observation { launched: false, ..good() }), Verdict::HostFallback);
        assert_eq!(verdict(&plan, &Observation { kernels: Some(0), ..good() }), Verdict::HostFallback);
        assert_eq!(
            verdict(&plan, &Observation { wrong_plugin: Some("x".into()), ..good() }),
            Verdict::Failed
        );
    }

    #[test]
    fn a_test_that_should_fail_must_do_so_in_time_and_with_its_message() {
        let plan = |output: &str| Plan { should_fail: true, output: output.into(), ..Plan::default() };
        assert_eq!(verdict(&plan("one.two"), &on_device(End::Signal(6))), Verdict::Passed);
        assert_eq!(verdict(&plan("three"), &on_device(End::Exited(1))), Verdict::Failed);
        assert_eq!(verdict(&plan(""), &on_device(End::Exited(0))), Verdict::Failed);
        assert_eq!(verdict(&plan(""), &on_device(End::Hung(1))), Verdict::Failed);
    }
}
