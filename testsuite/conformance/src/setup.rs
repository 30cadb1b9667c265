//! Runs a program with one choice of plugins, machine and settings, and says what happened.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, Result};
use gompx_testsuite::{Build, Stats, Toolchain, Vendor};
use serde::{Deserialize, Serialize};

use crate::process::{self, Finished, Limits};
use crate::store;
use crate::variable::Variable;

const WITNESS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/witness.so"));

/// The user's variables that say where the real GPUs and their drivers are. No others reach a test.
const FOR_HARDWARE: [&str; 4] =
    ["LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_RUNTIME_LIB"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Plugins {
    /// GCC's own
    Stock,
    /// gompx's, without the companion
    Alone,
    /// gompx's, with the companion
    Companion,
}

impl fmt::Display for Plugins {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Stock => "stock",
            Self::Alone => "alone",
            Self::Companion => "companion",
        })
    }
}

#[derive(Clone)]
pub struct Setup {
    pub build: Build,
    /// Another toolchain, on whose libgomp and stock plugins the programs run.
    pub libgomp: Option<&'static Toolchain>,
    /// gompx's install tree.
    pub dist: PathBuf,
    pub plugins: Plugins,
    /// Without one, the real GPUs.
    pub machine: Option<String>,
    /// The directory of AMD's own runtime, if that drives the software GPUs.
    pub runtime: Option<PathBuf>,
    pub seed: u64,
    /// With `--check`.
    pub is_checked: bool,
    pub variables: Vec<Variable>,
    pub limits: Limits,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Observation {
    pub process: Finished,
    /// A file that the loader opened in place of the plugin under test.
    pub wrong_plugin: Option<PathBuf>,
    pub started_device: bool,
    /// Whether libgomp asked the plugin to run a region.
    pub launched: bool,
    /// The software GPU's count, which a process that is killed does not leave.
    pub kernels: Option<u64>,
}

impl Setup {
    /// Of all that can change a result, but for the program.
    pub fn fingerprint(&self) -> Result<String> {
        let library = |name: &str| self.dist.join("lib/gompx").join(name);
        let mut files = vec![self.plugin()];
        files.extend((self.plugins == Plugins::Companion).then(|| library("libgompx.so.1")));
        files.extend(self.is_checked.then(|| library("sim/libgompx-check.so")));
        if let Some(machine) = &self.machine {
            files.extend(match &self.runtime {
                Some(runtime) => vec![runtime.join("libhsa-runtime64.so.1"), library("sim/libgompx-kfd.so")],
                None => vec![library(self.for_vendor("sim/libcuda.so.1", "sim/libhsa-runtime64.so.1"))],
            });
            files.extend(Path::new(machine).is_file().then(|| machine.into()));
        }
        let read = |file: &PathBuf| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        let mut parts = files.iter().map(read).collect::<Result<Vec<_>>>()?;
        parts.push(format!("{:?}", (&self.machine, self.seed, self.environment())).into());
        Ok(store::fingerprint(parts))
    }

    /// `inputs` are files that the program expects in its working directory.
    pub fn observe(&self, program: &Path, variables: &[Variable], inputs: &[PathBuf]) -> Result<Observation> {
        let scratch = tempfile::tempdir()?;
        let file = |name: &str| scratch.path().join(name);
        for input in inputs {
            fs::copy(input, scratch.path().join(input.file_name().context("an input has no name")?))?;
        }
        fs::write(file("witness.so"), WITNESS)?;
        let mut command = self.command(program, variables, Some(&file("stats.json")));
        command.current_dir(&scratch).env("LD_AUDIT", file("witness.so"));
        command.env("WITNESS_LOG", file("witness.log")).env("WITNESS_PLUGIN", self.plugin_name());
        let process = process::run(command, self.limits)?;

        let log = fs::read_to_string(file("witness.log")).unwrap_or_default();
        let events = |kind| log.lines().filter_map(move |line| line.strip_prefix(kind)).map(str::trim);
        let intended = self.plugin().canonicalize()?;
        let is_intended = |opened: &PathBuf| opened.canonicalize().is_ok_and(|file| file == intended);
        Ok(Observation {
            process,
            wrong_plugin: events("opened").map(PathBuf::from).find(|opened| !is_intended(opened)),
            started_device: events("started").next().is_some(),
            launched: events("launched").next().is_some(),
            kernels: store::load(&file("stats.json")).map(|stats: Stats| stats.kernels),
        })
    }

    /// A line for the shell that runs the program as `observe` does.
    pub fn command_line(&self, program: &Path, variables: &[Variable]) -> String {
        let command = self.command(program, variables, None);
        let assignments = command
            .get_envs()
            .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
        let words = [command.get_program()]
            .into_iter()
            .chain(command.get_args())
            .map(|word| word.display().to_string());
        let quoted = assignments.chain(words).map(|word| {
            let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "+,-./:=_".contains(c));
            if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
        });
        format!("env {}", Vec::from_iter(quoted).join(" "))
    }

    fn command(&self, program: &Path, variables: &[Variable], stats: Option<&Path>) -> Command {
        let mut command = Command::new(self.dist.join("bin/gompx"));
        let environment = self.environment();
        command
            .env_clear()
            .envs(environment.iter().chain(variables).map(|it| (&it.name, &it.value)))
            .arg("run");
        match self.plugins {
            Plugins::Stock => _ = command.arg("--stock").arg(self.stock_directory()),
            Plugins::Alone => _ = command.arg("--no-companion"),
            Plugins::Companion => {}
        }
        if let Some(machine) = &self.machine {
            command.args(["--sim", machine, "--sim-seed", &self.seed.to_string()]);
            command.args(self.runtime.iter().flat_map(|directory| [Path::new("--sim-runtime"), directory]));
            command.args(stats.iter().flat_map(|file| [Path::new("--sim-stats"), file]));
        }
        command.args(self.is_checked.then_some("--check")).arg("--");
        if let Some(toolchain) = self.libgomp {
            // It comes after the companion, and gompx's own C library may be too old to load it.
            command
                .args(["/bin/sh", "-c", r#"LD_PRELOAD="$LD_PRELOAD $0" exec "$1""#])
                .arg(toolchain.libgomp());
        }
        command.arg(program);
        command
    }

    fn environment(&self) -> Vec<Variable> {
        let inherited = FOR_HARDWARE.iter().filter(|_| self.machine.is_none());
        let inherited = inherited.filter_map(|&name| Some(Variable::new(name, &env::var(name).ok()?)));
        // GCC's AMD plugin ends the program if it finds an HSA runtime and no AMD GPU.
        let no_hsa = (self.machine.is_none() && self.build.vendor() == Vendor::Nvidia)
            .then(|| Variable::new("HSA_RUNTIME_LIB", "/nonexistent"));
        let (name, value) = gompx_testsuite::FOR_STOCK;
        let for_stock =
            self.libgomp.filter(|_| self.plugins == Plugins::Stock).map(|_| Variable::new(name, value));
        inherited.chain(no_hsa).chain(for_stock).chain(self.variables.iter().cloned()).collect()
    }

    fn stock_directory(&self) -> PathBuf {
        self.libgomp.unwrap_or(self.build.toolchain).directory().join("stock")
    }

    fn plugin(&self) -> PathBuf {
        let directory = match self.plugins {
            Plugins::Stock => self.stock_directory(),
            Plugins::Alone | Plugins::Companion => self.dist.join("lib/gompx"),
        };
        directory.join(self.plugin_name())
    }

    fn plugin_name(&self) -> &'static str {
        self.for_vendor("libgomp-plugin-nvptx.so.1", "libgomp-plugin-gcn.so.1")
    }

    fn for_vendor<T>(&self, nvidia: T, amd: T) -> T {
        match self.build.vendor() {
            Vendor::Nvidia => nvidia,
            Vendor::Amd => amd,
        }
    }
}
