//! The counts of a run, and the table that the manual makes of them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::compare::Finding;
use crate::setup::Plugins;
use crate::store;
use crate::verdict::Verdict;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    passed: u32,
    failed: u32,
    unsupported: u32,
    host_fallback: u32,
    unexplained_fallback: u32,
    not_built: u32,
    lost: u32,
    stale: u32,
}

impl Counts {
    /// One test, which passes only if it does under every seed.
    pub fn add<'a>(&mut self, seeds: impl Iterator<Item = &'a Finding>) {
        let Some(finding) = seeds.min_by_key(|finding| finding.verdict == Verdict::Passed) else { return };
        *match finding.verdict {
            Verdict::Passed => &mut self.passed,
            Verdict::Failed => &mut self.failed,
            Verdict::HostFallback => &mut self.host_fallback,
            Verdict::Unsupported => &mut self.unsupported,
            Verdict::NotBuilt => &mut self.not_built,
        } += 1;
        self.unexplained_fallback +=
            u32::from(finding.verdict == Verdict::HostFallback && !finding.is_listed);
        self.lost += u32::from(finding.is_lost);
        self.stale += u32::from(finding.is_stale);
    }

    /// Rounded down. A test that is known to stay on the host counts neither way.
    fn rate(&self) -> String {
        let judged = self.passed + self.failed + self.unexplained_fallback;
        (self.passed * 1000)
            .checked_div(judged)
            .map_or("-".into(), |rate| format!("{}.{}%", rate / 10, rate % 10))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    pub gcc: u32,
    pub machine: String,
    /// Which tests, and with what settings.
    pub scope: String,
    pub tests: usize,
    /// Those that are in none of the counts.
    pub set_aside: usize,
    pub counts: BTreeMap<Plugins, Counts>,
}

impl Summary {
    pub fn save(&self, directory: &Path) -> Result<()> {
        let name = store::fingerprint([&self.gcc.to_string(), &self.machine, &self.scope]);
        store::save(&directory.join(name + ".json"), self)
    }

    pub fn load_all(directory: &Path) -> Vec<Self> {
        let files = directory.read_dir().into_iter().flatten().flatten();
        files.filter_map(|file| store::load(&file.path())).collect()
    }

    fn row(&self) -> String {
        let cell = |plugins| match self.counts.get(&plugins) {
            Some(it) => format!(
                "{} / {} / {} / {} ({})",
                it.passed,
                it.failed,
                it.unsupported,
                it.host_fallback,
                it.rate()
            ),
            None => "not run".into(),
        };
        let most = |count: fn(&Counts) -> u32| self.counts.values().map(count).max().unwrap_or(0);
        let lost = if self.counts.contains_key(&Plugins::Stock) {
            most(|it| it.lost).to_string()
        } else {
            "-".into()
        };
        let [stock, alone, companion] = [Plugins::Stock, Plugins::Alone, Plugins::Companion].map(cell);
        let Self { gcc, machine, tests, set_aside, .. } = self;
        let scope = self.scope.replace('|', r"\|");
        format!(
            "| {gcc} | `{machine}` | {tests}, {scope} | {set_aside} | {} | {stock} | {alone} | {companion} | {lost} |\n",
            most(|it| it.not_built)
        )
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "GCC {} on {}: {} tests ({}), {} set aside",
            self.gcc, self.machine, self.tests, self.scope, self.set_aside
        )?;
        writeln!(out, "plugins    passed  failed  unsupported  host fallback  not built  lost    rate")?;
        for (plugins, it) in &self.counts {
            let Counts { passed, failed, unsupported, host_fallback, not_built, lost, stale, .. } = it;
            write!(
                out,
                "{plugins:9}{passed:8}{failed:8}{unsupported:13}{host_fallback:15}{not_built:11}{lost:6}{:>8}",
                it.rate()
            )?;
            match stale {
                0 => writeln!(out)?,
                _ => writeln!(out, "  ({stale} from an earlier build of gompx)")?,
            }
        }
        Ok(())
    }
}

/// In Markdown, with the runs of the whole testsuite first.
pub fn table(mut summaries: Vec<Summary>) -> String {
    summaries.sort_by_key(|it| {
        (it.scope != "all", it.scope.clone(), it.machine.starts_with("amd"), it.gcc, it.machine.clone())
    });
    let head = "| GCC | Machine | Tests | Set aside | Not built | Stock | gompx alone | With the companion | Lost |\n|---|---|---|---|---|---|---|---|---|\n";
    head.to_owned() + &String::from_iter(summaries.iter().map(Summary::row))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(verdict: Verdict, is_listed: bool) -> Finding {
        Finding { verdict, is_listed, is_lost: false, is_stale: false, is_unfair: false, surprise: None }
    }

    #[test]
    fn one_bad_seed_and_an_unexplained_fallback_count_against_the_rate() {
        let mut counts = Counts::default();
        counts.add([finding(Verdict::Passed, false), finding(Verdict::Failed, true)].iter());
        for (verdict, is_listed) in [
            (Verdict::Passed, false),
            (Verdict::HostFallback, false),
            (Verdict::HostFallback, true),
            (Verdict::Unsupported, false),
        ] {
            counts.add([finding(verdict, is_listed)].iter());
        }
        assert_eq!((counts.failed, counts.host_fallback, &*counts.rate()), (1, 2, "33.3%"));
    }
}
