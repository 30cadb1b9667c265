//! What `--check` costs on a software GPU, beside a plain run, at two sizes.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::table;

/// Each figure is the least of this many runs.
const RUNS: usize = 2;

/// An example, and its arguments for some work and for ten times as much.
const CASES: [(&str, [&[&str]; 2]); 3] = [
    ("conjugate_gradient", [&["20"], &["43"]]),
    ("heat_stencil", [&["100", "10"], &["316", "10"]]),
    ("stream_triad", [&["100000", "1"], &["1000000", "1"]]),
];

#[derive(clap::Args)]
pub struct Options {
    /// The gompx command
    #[arg(long)]
    gompx: PathBuf,
    /// The software GPU
    #[arg(long)]
    machine: String,
    /// The built examples
    programs: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    peak_mib: f64,
}

pub fn run(options: &Options) -> Result<()> {
    let mut rows = Vec::new();
    for (name, sizes) in CASES {
        let program = options
            .programs
            .iter()
            .find(|it| it.ends_with(name))
            .with_context(|| format!("{name} is missing"))?;
        for arguments in sizes {
            let (plain, checked) =
                (least(options, program, arguments, false)?, least(options, program, arguments, true)?);
            rows.push(vec![
                format!("{name} {}", arguments.join(" ")),
                format!("{} → {}", table::seconds(plain.seconds), table::seconds(checked.seconds)),
                format!("{:.1}", checked.seconds / plain.seconds),
                format!("{:.0} → {:.0}", plain.peak_mib, checked.peak_mib),
                format!("{:.1}", checked.peak_mib / plain.peak_mib),
            ]);
        }
    }
    let title = format!("The host's cost of a run on the software GPU {}: plain → checked", options.machine);
    table::print(&title, &["", "Processor time", "Ratio", "Peak MiB", "Ratio"], rows.into_iter());
    Ok(())
}

fn least(options: &Options, program: &Path, arguments: &[&str], is_checked: bool) -> Result<Cost> {
    let mut command = Command::new(&options.gompx);
    command.args(["run", "--sim", &options.machine]).args(is_checked.then_some("--check-strict"));
    command
        .arg("--")
        .arg(program)
        .args(arguments)
        .env("OMP_TARGET_OFFLOAD", "mandatory")
        .stdout(Stdio::null());
    (0..RUNS).try_fold(Cost { seconds: f64::MAX, peak_mib: f64::MAX }, |least, _| {
        let Cost { seconds, peak_mib } = measure(&mut command)?;
        Ok(Cost { seconds: seconds.min(least.seconds), peak_mib: peak_mib.min(least.peak_mib) })
    })
}

fn measure(command: &mut Command) -> Result<Cost> {
    let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?.id();
    // SAFETY: the structure is plain data, which the call fills in.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child as libc::pid_t, &mut status, 0, &mut usage);
        (status, usage)
    };
    ensure!(status == 0, "{command:?} failed");
    let seconds =
        [usage.ru_utime, usage.ru_stime].iter().map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6).sum();
    Ok(Cost { seconds, peak_mib: usage.ru_maxrss as f64 / 1024.0 })
}
