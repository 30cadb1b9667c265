//! Turns options into the variables that a program runs with.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gompx_common::abi::vendor::Vendor;
use gompx_output_files::{absolute_pattern, check_writable};
use gompx_sim_core::machine::{self, Machine};
use gompx_sim_core::{injection, setup, stats};

use crate::install::Install;
use crate::{checking, recording};

/// Without it, the pool would hide a stale pointer that a software GPU could show.
const QUARANTINE: &str = "GOMPX_POOL_QUARANTINE";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    machine: MachineOption,
    /// Choose the order in which the software GPUs do their work [default: 0]
    #[arg(long, value_name = "N", requires = "sim")]
    sim_seed: Option<u64>,
    /// Write the software GPUs' counters as JSON; %r, %p and %h become rank, process id and host
    #[arg(long, value_name = "FILE", requires = "sim")]
    sim_stats: Option<OsString>,
    /// Make driver calls fail: the Nth, FUNCTION, or FUNCTION:N; N+ means from then on
    #[arg(long, value_name = "CALLS", requires = "sim")]
    sim_fail: Option<String>,
    #[command(flatten)]
    recording: recording::Options,
    #[command(flatten)]
    checking: checking::Options,
    /// Print a line whenever data is mapped, found present, copied or released
    #[arg(long, conflicts_with_all = ["stock", "no_companion"])]
    log_maps: bool,
    /// NVIDIA: rewrite the OpenMP loops that allow it, so that every lane has iterations of its own
    #[arg(long, conflicts_with = "stock")]
    fast_kernels: bool,
    /// Use GCC's own plugins from this directory instead
    #[arg(long, value_name = "DIR", conflicts_with = "recording")]
    stock: Option<PathBuf>,
    /// Use the plugins alone, without preloading libgompx.so.1
    #[arg(long)]
    no_companion: bool,
}

impl Options {
    pub fn check_files(&self) -> Result<()> {
        self.sim_stats.as_deref().map_or(Ok(()), check_writable).context("--sim-stats")?;
        self.checking.files().try_for_each(|(option, _, pattern)| check_writable(pattern).context(option))?;
        self.recording.files().try_for_each(|(option, _, pattern)| check_writable(pattern).context(option))
    }

    pub fn records_to_files(&self) -> bool {
        self.recording.files().next().is_some() || self.checking.files().next().is_some()
    }

    pub fn is_checked(&self) -> bool {
        self.checking.is_on()
    }

    /// Each file then exists even if the program never opens a plugin.
    pub fn prepare_files(&self) -> Result<()> {
        if let Some(pattern) = &self.sim_stats {
            stats::create_file(pattern).context("--sim-stats")?;
        }
        self.checking.prepare_files()?;
        self.recording.prepare_files()
    }
}

#[derive(clap::Args)]
pub struct MachineOption {
    #[arg(
        long,
        value_name = "MACHINE|FILE",
        help = format!("Use software GPUs, and hide any real ones: a machine file, or one of {}", machine::built_in_names().join(", "))
    )]
    pub sim: Option<OsString>,
    /// Drive the software AMD GPUs with AMD's own runtime (ROCr) from this directory
    #[arg(long, value_name = "DIR", requires = "sim")]
    sim_runtime: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Environment {
    variables: Vec<(&'static str, OsString)>,
    preloaded: Vec<PathBuf>,
}

impl Environment {
    pub fn for_program(install: &Install, options: &Options) -> Result<Self> {
        let plugins = match &options.stock {
            Some(directory) => vec![stock_directory(directory)?],
            None => [users_plugin_directories()?, vec![install.plugin_directory()?]].concat(),
        };
        let mut environment = Self::new(install, &options.machine, plugins.clone())?;
        if options.stock.is_some() {
            // For a program that has the companion linked in.
            environment.set("LIBGOMP_PLUGIN_PATH", &plugins[0]);
        } else if !options.no_companion {
            environment.preload(&install.companion()?)?;
        }
        if options.log_maps {
            environment.set("GOMPX_LOG_MAPS", "on");
        }
        if options.fast_kernels {
            environment.set("GOMPX_FAST_KERNELS", "on");
        }
        if options.checking.is_on() {
            if options.machine.sim.is_none() && env::var_os(setup::MACHINE_VAR).is_none() {
                eprintln!(
                    "gompx: --check checks nothing without a software GPU; add --sim nvidia-discrete or --sim amd-discrete"
                );
            }
            options.checking.add_to(&mut environment, install)?;
        }
        if options.machine.sim.is_some() && env::var_os(QUARANTINE).is_none() {
            environment.set(QUARANTINE, "on");
        }
        if let Some(seed) = options.sim_seed {
            environment.set(setup::SEED_VAR, seed.to_string());
        }
        if let Some(calls) = &options.sim_fail {
            calls.parse::<injection::Plan>().context("--sim-fail")?;
            environment.set(setup::FAIL_VAR, calls);
        }
        if let Some(pattern) = &options.sim_stats {
            environment.set(setup::STATS_VAR, absolute_pattern(pattern)?);
        }
        options.recording.add_to(&mut environment)?;
        Ok(environment)
    }

    /// As for `gompx run --no-companion`, with no further option.
    pub fn with_plugins(install: &Install, machine: &MachineOption) -> Result<Self> {
        Self::new(install, machine, [users_plugin_directories()?, vec![install.plugin_directory()?]].concat())
    }

    pub fn new(install: &Install, machine: &MachineOption, mut directories: Vec<PathBuf>) -> Result<Self> {
        let mut environment = Self::default();
        if let Some(name) = &machine.sim {
            let source = Machine::lasting_source(name).context("--sim")?;
            directories.insert(0, install.simulator_directory()?);
            if let Some(directory) = &machine.sim_runtime {
                directories.insert(
                    0,
                    runtime_directory(directory, &Machine::load(&source)?).context("--sim-runtime")?,
                );
                environment.preload(&install.kernel_driver_model()?)?;
            }
            environment.set(setup::MACHINE_VAR, source);
            environment.set("HSA_RUNTIME_LIB", directories[0].join(Vendor::AMD.driver_file()));
        }
        if !directories.is_empty() {
            environment.set("LD_LIBRARY_PATH", library_path(&directories)?);
        }
        Ok(environment)
    }

    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs(self.variables.iter().cloned())
    }

    /// For a POSIX shell, in whose single quotes only the quote itself is special.
    pub fn exports(&self) -> Vec<u8> {
        let export = |(name, value): &(&str, OsString)| {
            let value =
                Vec::from_iter(value.as_encoded_bytes().split(|&byte| byte == b'\'')).join(&br"'\''"[..]);
            [b"export ", name.as_bytes(), b"='", &value, b"'"].concat()
        };
        Vec::from_iter(self.variables.iter().map(export)).join(&b'\n')
    }

    /// The value that a program gets.
    pub fn get(&self, name: &str) -> Option<OsString> {
        let ours = self.variables.iter().find(|(known, _)| *known == name);
        ours.map(|(_, value)| value.clone()).or_else(|| env::var_os(name))
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, value.into()));
    }

    pub fn preload(&mut self, library: &Path) -> Result<()> {
        // The loader splits the list at spaces too. The bare name is found on the library path.
        let has_space = library.as_os_str().as_encoded_bytes().contains(&b' ');
        self.preloaded.push(library.file_name().filter(|_| has_space).unwrap_or(library.as_os_str()).into());
        // After the user's own, since a sanitizer's runtime insists on being first.
        let list = env::join_paths(inherited("LD_PRELOAD", &self.preloaded).iter().chain(&self.preloaded))?;
        self.set("LD_PRELOAD", list);
        // A program that is linked to AddressSanitizer would refuse to start, in case we replace `malloc`. We do not.
        let mut options = env::var_os("ASAN_OPTIONS").unwrap_or_default();
        if !options.to_string_lossy().contains("verify_asan_link_order") {
            options.push(if options.is_empty() { "" } else { ":" });
            options.push("verify_asan_link_order=0");
            self.set("ASAN_OPTIONS", options);
        }
        Ok(())
    }
}

/// The entries of a list that this process was given, less those that are about to be added again.
fn inherited(variable: &str, added: &[PathBuf]) -> Vec<PathBuf> {
    // An empty list has one empty entry, which would mean the working directory.
    let list = env::var_os(variable).filter(|list| !list.is_empty());
    list.iter().flat_map(env::split_paths).filter(|entry| !added.contains(entry)).collect()
}

/// libgomp opens its plugins by bare name, so the loader's path is the only way to choose them.
fn library_path(directories: &[PathBuf]) -> Result<OsString> {
    for directory in directories {
        let splits = directory.as_os_str().as_encoded_bytes().iter().any(|byte| b":;".contains(byte));
        ensure!(!splits, "{} cannot go on the library path, because of its ':' or ';'", directory.display());
    }
    let inherited = inherited("LD_LIBRARY_PATH", directories);
    Ok(env::join_paths(directories.iter().chain(&inherited))?)
}

fn runtime_directory(directory: &Path, machine: &Machine) -> Result<PathBuf> {
    let runtime = Vendor::AMD.driver_file();
    ensure!(!machine.amd.is_empty(), "the machine has no AMD GPU for that runtime to drive");
    ensure!(
        directory.join(runtime).is_file(),
        "{} holds no {runtime}; name the lib directory of a ROCm installation, or the one that 'make rocr' leaves",
        directory.display()
    );
    Ok(absolute(directory)?)
}

fn stock_directory(directory: &Path) -> Result<PathBuf> {
    ensure!(
        has_a_plugin(directory),
        "--stock: {} holds neither {}",
        directory.display(),
        Vendor::ALL.map(Vendor::plugin_file).join(" nor ")
    );
    Ok(absolute(directory)?)
}

fn users_plugin_directories() -> Result<Vec<PathBuf>> {
    let path = env::var_os("LIBGOMP_PLUGIN_PATH").unwrap_or_default();
    let mut directories = Vec::new();
    for entry in env::split_paths(&path) {
        let directory = entry.to_str().map_or(&*entry, |text| text.trim().as_ref());
        if directory.as_os_str().is_empty() {
            continue;
        }
        if has_a_plugin(directory) {
            directories.push(absolute(directory)?);
        } else {
            eprintln!("gompx: LIBGOMP_PLUGIN_PATH: skipping {}, which holds no plugin", directory.display());
        }
    }
    Ok(directories)
}

fn has_a_plugin(directory: &Path) -> bool {
    Vendor::ALL.iter().any(|vendor| directory.join(vendor.plugin_file()).exists())
}
