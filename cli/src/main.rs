//! The gompx command.

mod checking;
mod devices;
mod doctor;
mod environment;
mod install;
mod launch;
mod listing;
mod manuals;
mod merge;
mod recording;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, ValueHint};
use gompx_common::abi::vendor::Vendor;

use self::environment::{Environment, Options};
use self::install::Install;

const MORE_HELP: &str = "\
'gompx run' only sets variables, which 'gompx env' shows. The manual is in share/doc/gompx/docs \
beside gompx's bin directory. Start with getting-started.md; settings.md has all variables.";

/// Runs GCC's OpenMP and OpenACC offloading on gompx's GPU plugins.
#[derive(Parser)]
#[command(name = "gompx", version, after_long_help = MORE_HELP)]
struct Cli {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Run a program with gompx's plugins and companion library
    ///
    /// The program replaces this process, so the command fits under mpirun and srun. Plugins in the
    /// directories of LIBGOMP_PLUGIN_PATH, which are separated by colons, win over gompx's own.
    Run {
        #[command(flatten)]
        options: Options,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// Print the set-up of 'gompx run' as shell exports, for job scripts
    ///
    /// Use it as: eval "$(gompx env)". It holds for every program that the shell starts from then on.
    Env(Options),
    /// List the GPUs, and which of them can share the host's memory
    Devices(devices::Options),
    /// Say whether a program will offload here, and if not, why and what to do
    ///
    /// Without --run, the program is only read. The status is 0 if its regions will run on a GPU
    /// under 'gompx run', and 1 if not. Without a program, only the machine is examined.
    Doctor(doctor::Options),
    /// Join the traces of several ranks or processes into one
    ///
    /// They are put on one clock, which is as good as the agreement between the hosts' own clocks.
    Merge(merge::Options),
    #[command(name = listing::SUBCOMMAND, hide = true)]
    AskPlugin {
        #[arg(value_parser = |name: &str| Vendor::named(name).ok_or("it is no vendor"))]
        vendor: &'static Vendor,
        plugin_directory: PathBuf,
    },
    /// Write the manual pages and completions under a "share" directory
    #[command(hide = true)]
    WriteManuals { share: PathBuf },
}

fn main() -> ExitCode {
    let outcome = Install::locate().and_then(|install| match Cli::parse().action {
        Action::Run { options, command } => launch::run(&install, &options, &command),
        Action::Env(options) => export(&install, &options),
        Action::Devices(options) => devices::list(&install, &options),
        Action::Doctor(options) => doctor::examine(&install, &options),
        Action::Merge(options) => merge::run(&options),
        Action::AskPlugin { vendor, plugin_directory } => listing::answer(vendor, &plugin_directory),
        Action::WriteManuals { share } => manuals::write(&Cli::command(), &share),
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("gompx: {error:#}");
        ExitCode::from(2)
    })
}

fn export(install: &Install, options: &Options) -> Result<ExitCode> {
    print(Environment::for_program(install, options)?.exports())?;
    Ok(ExitCode::SUCCESS)
}

/// Prints a line. A reader that has seen enough, such as `head`, is no error.
fn print(line: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(&[line.as_ref(), b"\n"].concat()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
