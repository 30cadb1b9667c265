//! The command behind `make conformance`.

mod check;
mod platform;
mod portable;
mod run;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gompx_conformance::summary::{self, Summary};
use gompx_testsuite::path;

/// Runs GCC's libgomp testsuite through gompx's plugins and GCC's own
#[derive(Parser)]
enum Command {
    /// Build and run tests; fails if a result is not the expected one
    Run(run::Options),
    /// Run tests under the checker; fails on an error that is not known to be true
    Check(check::Options),
    /// Rewrite the table in docs/internals/conformance-results.md from the runs made here
    Table,
    /// Build the tests that only need to exit with 0, and print a line for each: name, program, variables
    Portable(portable::Options),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => run::run(options),
        Command::Check(options) => check::run(options),
        Command::Table => rewrite_table(),
        Command::Portable(options) => portable::list(options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn summaries() -> PathBuf {
    path("target/conformance/summaries")
}

fn rewrite_table() -> Result<()> {
    const PAGE: &str = "docs/internals/conformance-results.md";
    const START: &str = "<!-- results -->\n";
    const END: &str = "<!-- end -->\n";
    let summaries = Summary::load_all(&summaries());
    ensure!(!summaries.is_empty(), "there are no results yet; 'make conformance' makes them");
    let file = path(PAGE);
    let page = fs::read_to_string(&file).context(PAGE)?;
    let parts = page.split_once(START).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = parts.with_context(|| format!("{PAGE} lacks {START:?} or {END:?}"))?;
    fs::write(file, [before, START, &summary::table(summaries), END, after].concat()).context(PAGE)
}
