//! The checker's options.

use std::ffi::{CStr, OsStr, OsString};
use std::path::{PathBuf, absolute};

use anyhow::{Context, Result};
use gompx_check_door as door;
use gompx_common::events::Output;
use gompx_output_files::{absolute_pattern, expand, names_a_pipe};

use crate::environment::Environment;
use crate::install::Install;

/// Each of them turns the checker on.
#[derive(clap::Args)]
#[group(id = "checking", multiple = true, conflicts_with_all = ["stock", "no_companion"])]
pub struct Options {
    /// Look for wrong mappings and races, on a software GPU; a process with an error ends with status 1
    #[arg(long)]
    check: bool,
    /// The same, and a warning gives status 1 too
    #[arg(long)]
    check_strict: bool,
    /// Write the findings as JSON too; the name may have %r, %p and %h
    #[arg(long, value_name = "FILE")]
    check_json: Option<OsString>,
    /// Write them as SARIF, which code scanning services read; the name may have %r, %p and %h
    #[arg(long, value_name = "FILE")]
    check_sarif: Option<OsString>,
    /// Leave out the findings that this file lists, each as KIND [FILE[:LINE]]
    #[arg(long, value_name = "FILE")]
    check_suppress: Option<PathBuf>,
}

impl Options {
    pub fn is_on(&self) -> bool {
        self.check || self.check_strict || self.check_suppress.is_some() || self.files().next().is_some()
    }

    pub fn add_to(&self, environment: &mut Environment, install: &Install) -> Result<()> {
        environment.preload(&install.checker()?)?;
        environment.set(door::MODE.to_str()?, if self.check_strict { "strict" } else { "on" });
        // Each mapped item then has an allocation of its own, and none is used twice.
        environment.set("GOMPX_POOL_LIMIT", "0");
        environment.set("GOMPX_SEPARATE_MAPS", "on");
        for (_, variable, pattern) in self.files() {
            environment.set(variable.to_str()?, absolute_pattern(pattern)?);
        }
        if let Some(path) = &self.check_suppress {
            path.metadata().with_context(|| format!("--check-suppress: cannot read {}", path.display()))?;
            environment.set(door::SUPPRESS.to_str()?, absolute(path)?);
        }
        Ok(())
    }

    /// Empties them, so that an earlier run's findings are not taken for this one's.
    pub fn prepare_files(&self) -> Result<()> {
        self.files().filter(|(.., pattern)| !names_a_pipe(pattern)).try_for_each(|(option, _, pattern)| {
            let output = Output::create(&expand(pattern), |_| true).context(option)?;
            output.map_or(Ok(()), |mut output| output.write("", "")).context(option)
        })
    }

    /// The files that were asked for, each with its option and its variable.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &'static CStr, &OsStr)> {
        let all = [
            ("--check-json", door::JSON, &self.check_json),
            ("--check-sarif", door::SARIF, &self.check_sarif),
        ];
        all.into_iter()
            .filter_map(|(option, variable, pattern)| Some((option, variable, pattern.as_deref()?)))
    }
}
