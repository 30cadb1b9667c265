//! Host instructions that a library spends on a step, by callgrind.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::cases::Case;
use crate::launch::{Contender, Setup};
use crate::table::{self, Comparison, Row};

const DRIVERS: [&str; 2] = ["libcuda.so", "libhsa-runtime64.so"];
const PLUGIN: &str = "libgomp-plugin-";
const COMPANION: &str = "libgompx.so";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    setup: Setup,
    /// The software GPU
    #[arg(long)]
    machine: String,
}

pub fn run(options: &Options) -> Result<()> {
    let mut rows = Vec::new();
    // The churn is long enough to use up a slab's free end, and so to include merging.
    for (case, steps) in [
        (Case::empty(), 64),
        (Case::scalar(), 64),
        (Case::churn(10_000), 50_000),
        (Case::churn(100_000), 50_000),
    ] {
        let (mut plugin, mut companion) = (Row::new(&case.label), Row::new("  and in the companion"));
        // A software GPU would take minutes over the stock plugin's separate allocations.
        for contender in Contender::BOTH.into_iter().filter(|&who| who == Contender::Gompx || steps < 1000) {
            let profile = profile(options, contender, &case, steps)?;
            let each =
                |library, apart: &[&str]| instructions(&profile, library, apart) as f64 / f64::from(steps);
            let in_plugin = each(PLUGIN, &DRIVERS);
            ensure!(in_plugin > 0.0, "callgrind saw nothing of the plugin in '{}'", case.label);
            plugin.contenders[contender as usize].extend([in_plugin]);
            companion.contenders[contender as usize].extend([each(COMPANION, &["libgomp.so", PLUGIN])]);
        }
        rows.extend([plugin, companion]);
    }
    let title =
        format!("Host instructions in the plugin for a step on {}, without the driver's", options.machine);
    Comparison { title, unit: table::count, rows }.print();
    Ok(())
}

fn profile(options: &Options, contender: Contender, case: &Case, steps: u32) -> Result<String> {
    let directory = tempfile::tempdir()?;
    let output = format!("--callgrind-out-file={}/out", directory.path().display());
    let callgrind = [
        "valgrind",
        "--tool=callgrind",
        "--compress-strings=no",
        "--zero-before=measured_steps",
        "--dump-after=measured_steps",
        &output,
    ];
    let mut launch = options.setup.launch(contender, case.program, (&[case], &steps.to_string()), &callgrind);
    launch.command.env("GOMPX_SIM", &options.machine);
    launch.run()?.context("the program finds no device")?;
    fs::read_to_string(directory.path().join("out.1")).context("callgrind wrote no profile of the steps")
}

/// A library's own instructions, and those of its calls to others, such as libc, that are not counted `apart`.
fn instructions(profile: &str, library: &str, apart: &[&str]) -> u64 {
    let is = |path: &str, name: &str| path.rsplit('/').next().is_some_and(|file| file.starts_with(name));
    let (mut object, mut callee, mut is_call, mut total) = ("", None, false, 0);
    for line in profile.lines() {
        match line.split_once('=') {
            Some(("ob", path)) => object = path,
            Some(("cob", path)) => callee = Some(path),
            Some(("calls", _)) => is_call = true,
            None if line.starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first)) => {
                // After `calls=` comes the call's inclusive cost. Without `cob=` it stays in the object.
                let called = callee.take().unwrap_or(object);
                let is_elsewhere = std::mem::take(&mut is_call)
                    && (is(called, library) || apart.iter().any(|name| is(called, name)));
                if is(object, library) && !is_elsewhere {
                    total += line.split(' ').nth(1).and_then(|cost| cost.parse().ok()).unwrap_or(0);
                }
            }
            _ => {}
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libc_counts_and_the_driver_does_not() {
        let profile = "events: Ir\nob=/l/libgomp.so.1\nfn=map\n1 5000\n\
            cob=/l/libgomp-plugin-gcn.so.1\ncfn=run\ncalls=1 0\n* 9321\n\
            ob=/l/libgomp-plugin-gcn.so.1\nfn=run\n0 1\ncfn=inner\ncalls=1 0\n* 20\n\
            cob=/l/libc.so.6\ncfn=malloc\ncalls=2 0\n+1 300\n\
            cob=/l/libhsa-runtime64.so.1\ncfn=hsa_memory_copy\ncalls=1 0\n-1 9000\n\
            fn=inner\n0 20\n";
        assert_eq!(instructions(profile, PLUGIN, &DRIVERS), 321);
    }
}
