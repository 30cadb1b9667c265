//! `gompx-conformance check`: what the checker finds in GCC's tests, nearly all of which are correct programs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::num::NonZero;

use anyhow::{Context, Result, ensure};
use gompx_conformance::catalog::{self, Test};
use gompx_conformance::parallel;
use gompx_conformance::session::{Reuse, Session};
use gompx_conformance::setup::{Plugins, Setup};
use gompx_conformance::verdict::Verdict;
use gompx_testsuite::path;
use regex::Regex;
use serde::Deserialize;

use crate::platform::Platform;
use crate::run::Choice;

const TRUE_FINDINGS: &str = "testsuite/conformance/findings.toml";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    platform: Platform,
    #[command(flatten)]
    choice: Choice,
    /// Which earlier results stand
    #[arg(long, ignore_case = true, default_value = "unchanged")]
    reuse: Reuse,
    /// Tests at a time
    #[arg(long, value_name = "N", default_value_t = parallel::cores())]
    jobs: NonZero<usize>,
}

#[derive(Deserialize)]
struct TrueFindings {
    error: Vec<TrueError>,
    disturbed: Vec<Disturbed>,
}

/// Tests that depend on how their data is allocated, which `--check` changes.
#[derive(Deserialize)]
struct Disturbed {
    tests: Vec<String>,
}

#[derive(Deserialize)]
struct TrueError {
    kind: String,
    tests: Vec<String>,
}

#[derive(Default)]
struct Found {
    errors: BTreeSet<String>,
    warnings: BTreeSet<String>,
    /// Why the result is a fault of the checker's.
    problem: Option<String>,
}

pub fn run(options: Options) -> Result<()> {
    let (compiler, base) = options.platform.open()?;
    let known: TrueFindings =
        toml::from_str(&fs::read_to_string(path(TRUE_FINDINGS))?).context(TRUE_FINDINGS)?;
    let session = |is_checked| {
        Session::new(
            &compiler,
            Setup { plugins: Plugins::Companion, is_checked, ..base.clone() },
            options.reuse,
        )
    };
    let sessions = [session(true)?, session(false)?];
    let tests = options.choice.apply(catalog::offloading_tests(&compiler.testsuite)?);
    let results = parallel::map(&tests, options.jobs, |test| {
        let found = examine(test, &sessions, &known)?;
        found.iter().flat_map(|it| &it.problem).for_each(|problem| println!("{}: {problem}", test.name));
        Ok(found)
    })?;

    let results = Vec::from_iter(results.into_iter().flatten());
    println!(
        "{} tests pass without the checker and should end well. Those with each kind of finding:",
        results.len()
    );
    let mut counts = BTreeMap::<_, usize>::new();
    for found in &results {
        let errors = found.errors.iter().map(|kind| ("error", kind));
        errors
            .chain(found.warnings.iter().map(|kind| ("warning", kind)))
            .for_each(|it| *counts.entry(it).or_default() += 1);
    }
    counts.iter().for_each(|((severity, kind), count)| println!("{count:6}  {severity}: {kind}"));
    let count = |has: fn(&Found) -> bool| results.iter().filter(|&it| has(it)).count();
    let warned = count(|it| !it.warnings.is_empty());
    let share = 100.0 * warned as f64 / results.len().max(1) as f64;
    println!("{} have an error, and {warned} a warning ({share:.1}%).", count(|it| !it.errors.is_empty()));
    let problems = count(|it| it.problem.is_some());
    ensure!(problems == 0, "{problems} results are not what {TRUE_FINDINGS} expects");
    Ok(())
}

/// `None` for a test that does not count: one that fails anyway, runs on the host, or is meant to be stopped.
fn examine(test: &Test, [checked, plain]: &[Session; 2], known: &TrueFindings) -> Result<Option<Found>> {
    let outcome = checked.run(test)?;
    let passes_without = || Ok::<_, anyhow::Error>(plain.run(test)?.verdict == Verdict::Passed);
    if !(outcome.verdict == Verdict::Passed || outcome.verdict == Verdict::Failed && passes_without()?) {
        return Ok(None);
    }
    let mut found = Found::default();
    let finding = Regex::new(r"gompx-check: (error|warning): .* \[([a-z-]+)\]\n").expect("it is valid");
    for (_, [severity, kind]) in finding.captures_iter(&outcome.output).map(|it| it.extract()) {
        if severity == "error" { &mut found.errors } else { &mut found.warnings }.insert(kind.into());
    }
    // A test of the library's routines may have no region.
    found.warnings.remove("nothing-checked");
    if checked.plan(test)?.should_fail && outcome.verdict == Verdict::Passed {
        return Ok(None);
    }
    let is_true =
        |kind: &String| known.error.iter().any(|it| it.kind == *kind && it.tests.contains(&test.name));
    let is_explained =
        !found.errors.is_empty() || known.disturbed.iter().any(|it| it.tests.contains(&test.name));
    if !found.errors.iter().all(is_true) || outcome.verdict == Verdict::Failed && !is_explained {
        found.problem = Some(outcome.to_string());
    }
    Ok(Some(found))
}
