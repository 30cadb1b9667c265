//! `gompx-conformance run`.

use std::collections::BTreeSet;
use std::num::NonZero;

use anyhow::{Result, ensure};
use gompx_conformance::catalog::{self, Test};
use gompx_conformance::compare::{Finding, examine};
use gompx_conformance::expected::{self, Expected};
use gompx_conformance::parallel;
use gompx_conformance::session::{Reuse, Session};
use gompx_conformance::setup::{Plugins, Setup};
use gompx_conformance::summary::{Counts, Summary};
use gompx_conformance::variable::Variable;
use indicatif::{ProgressBar, ProgressStyle};
use regex::Regex;

use crate::platform::Platform;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    platform: Platform,
    #[command(flatten)]
    choice: Choice,
    /// Whose plugins to run
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "stock,alone,companion")]
    plugins: Vec<Plugins>,
    /// Run each test under this many of the software GPU's seeds
    #[arg(long, value_name = "N", default_value = "1", requires = "sim")]
    seeds: NonZero<u64>,
    /// Give the tests a variable
    #[arg(long = "env", value_name = "NAME=VALUE")]
    variables: Vec<Variable>,
    /// Which earlier results stand
    #[arg(long, ignore_case = true, default_value = "unchanged")]
    reuse: Reuse,
    /// Tests at a time
    #[arg(long, value_name = "N", default_value_t = parallel::cores())]
    jobs: NonZero<usize>,
}

#[derive(clap::Args)]
pub struct Choice {
    /// Which of the offloading tests
    #[arg(long, ignore_case = true, default_value = "all")]
    set: Set,
    /// Only tests whose names match, such as 'oacc-c-c..-common/lib-'
    #[arg(long, value_name = "REGEX")]
    filter: Option<Regex>,
    /// Leave out tests whose names match
    #[arg(long, value_name = "REGEX")]
    except: Option<Regex>,
    /// Only this many, evenly spread
    #[arg(long, value_name = "N")]
    sample: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Set {
    All,
    Openmp,
    Openacc,
    /// Shared, pinned and managed memory, and what a device can reach
    Memory,
}

impl Choice {
    pub fn apply(&self, mut tests: Vec<Test>) -> Vec<Test> {
        tests.retain(|test| match self.set {
            Set::All => true,
            Set::Openmp => !test.is_openacc(),
            Set::Openacc => test.is_openacc(),
            Set::Memory => test.is_about_memory(),
        });
        tests.retain(|test| self.filter.as_ref().is_none_or(|filter| filter.is_match(&test.name)));
        tests.retain(|test| !self.except.as_ref().is_some_and(|except| except.is_match(&test.name)));
        catalog::spread(tests, self.sample.map_or(usize::MAX, NonZero::get))
    }
}

impl Options {
    fn scope(&self) -> String {
        let Choice { set, filter, except, sample } = &self.choice;
        let set = match set {
            Set::All => "all",
            Set::Openmp => "OpenMP",
            Set::Openacc => "OpenACC",
            Set::Memory => "memory",
        };
        let mut parts = vec![if sample.is_some() { format!("sample of {set}") } else { set.into() }];
        parts.extend(filter.iter().map(|filter| format!("matching `{filter}`")));
        parts.extend(except.iter().map(|except| format!("but for `{except}`")));
        parts.extend(self.platform.libgomp.iter().map(|release| format!("on libgomp {release}")));
        parts.extend(self.platform.sim_runtime.iter().map(|_| "on AMD's runtime".into()));
        parts.extend(self.variables.iter().map(|variable| format!("`{variable}`")));
        parts.extend((self.seeds.get() > 1).then(|| format!("{} seeds", self.seeds)));
        parts.join(", ")
    }
}

pub fn run(options: Options) -> Result<()> {
    let (compiler, base) = options.platform.open()?;
    let expected = Expected::load()?;
    let tests = options.choice.apply(catalog::offloading_tests(&compiler.testsuite)?);
    ensure!(!tests.is_empty(), "no offloading test is among: {}", options.scope());
    let all_plugins = BTreeSet::from_iter(options.plugins.iter().copied());
    let mut sessions = Vec::new();
    for &plugins in &all_plugins {
        for seed in 0..options.seeds.get() {
            let setup = Setup { plugins, seed, variables: options.variables.clone(), ..base.clone() };
            sessions.push(Session::new(&compiler, setup, options.reuse)?);
        }
    }

    let progress = Progress::new(tests.len());
    let findings = parallel::map(&tests, options.jobs, |test| {
        examine(test, &sessions, &expected).inspect(|findings| progress.advance(test, findings))
    })?;
    progress.bar.finish_and_clear();

    let counted = Vec::from_iter(findings.iter().filter(|of_test| !of_test.iter().any(|it| it.is_unfair)));
    let count = |plugins| {
        let mut counts = Counts::default();
        for of_test in &counted {
            let of_plugins =
                of_test.iter().zip(&sessions).filter(|(_, session)| session.setup.plugins == plugins);
            counts.add(of_plugins.map(|(finding, _)| finding));
        }
        (plugins, counts)
    };
    let summary = Summary {
        gcc: base.build.release(),
        machine: base.machine.unwrap_or_else(|| format!("hardware, {}", base.build.target)),
        scope: options.scope(),
        tests: tests.len(),
        set_aside: tests.len() - counted.len(),
        counts: all_plugins.into_iter().map(count).collect(),
    };
    print!("{summary}");
    if options.choice.filter.is_none() {
        summary.save(&crate::summaries())?;
    }
    let surprises = findings.iter().flatten().filter(|finding| finding.surprise.is_some()).count();
    ensure!(surprises == 0, "{surprises} results are not what {} expects", expected::FILE);
    Ok(())
}

struct Progress {
    bar: ProgressBar,
    total: usize,
}

impl Progress {
    fn new(total: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left  {wide_msg}")
            .expect("it is valid");
        Self { bar: ProgressBar::new(total as u64).with_style(style), total }
    }

    fn advance(&self, test: &Test, findings: &[Finding]) {
        for surprise in findings.iter().filter_map(|finding| finding.surprise.as_ref()) {
            self.bar.suspend(|| println!("{surprise}"));
        }
        self.bar.set_message(test.name.clone());
        self.bar.inc(1);
        // A log file gets no bar.
        if self.bar.is_hidden() && self.bar.position().is_multiple_of(100) {
            eprintln!("{} of {} tests", self.bar.position(), self.total);
        }
    }
}
