//! The options for reports and traces.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result};
use gompx_common::events::Product;
use gompx_output_files::absolute_pattern;

use crate::environment::Environment;

#[derive(clap::Args)]
#[group(id = "recording")]
pub struct Options {
    /// At exit, report on devices, kernels, copies and memory, to standard error
    #[arg(long)]
    report: bool,
    /// Write that report to a file; %r, %p and %h become rank, process id and host
    #[arg(long, value_name = "FILE")]
    report_file: Option<OsString>,
    /// Write it as JSON; the name may have %r, %p and %h
    #[arg(long, value_name = "FILE")]
    report_json: Option<OsString>,
    /// Write a trace that Perfetto opens; the name may have %r, %p and %h
    #[arg(long, value_name = "FILE")]
    trace: Option<OsString>,
}

impl Options {
    pub fn add_to(&self, environment: &mut Environment) -> Result<()> {
        if self.report {
            environment.set(Product::REPORT_SWITCH.to_str()?, "on");
        }
        for (_, product, pattern) in self.files() {
            environment.set(product.variable().to_str()?, absolute_pattern(pattern)?);
        }
        Ok(())
    }

    pub fn prepare_files(&self) -> Result<()> {
        self.files().try_for_each(|(option, product, pattern)| product.prepare(pattern).context(option))
    }

    /// The files that were asked for, each with the option that named it.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, Product, &OsStr)> {
        let all = [
            ("--report-file", Product::TextReport, &self.report_file),
            ("--report-json", Product::JsonReport, &self.report_json),
            ("--trace", Product::Trace, &self.trace),
        ];
        all.into_iter().filter_map(|(option, product, pattern)| Some((option, product, pattern.as_deref()?)))
    }
}
