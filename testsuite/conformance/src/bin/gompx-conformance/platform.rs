//! The options that choose a compiler and a GPU.

use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use gompx_conformance::compiler::Compiler;
use gompx_conformance::process::Limits;
use gompx_conformance::setup::{Plugins, Setup};
use gompx_sim_core::machine::{self, AmdIsa, Machine};
use gompx_testsuite::{Build, Toolchain, path};

#[derive(clap::Args)]
pub struct Platform {
    /// A toolchain in target/toolchains
    #[arg(long, value_name = "N")]
    gcc: String,
    /// Run the programs on the libgomp of this later toolchain, and compare with its plugins
    #[arg(long, value_name = "N")]
    pub libgomp: Option<String>,
    /// Use software GPUs [default: the real ones]
    #[arg(long, value_name = "MACHINE|FILE")]
    sim: Option<String>,
    /// Drive the software AMD GPUs with AMD's own runtime from this directory
    #[arg(long, value_name = "DIR", requires = "sim")]
    pub sim_runtime: Option<PathBuf>,
    /// nvptx, or an AMD GPU's -march [default: what the software GPU runs, or else nvptx]
    #[arg(long)]
    isa: Option<String>,
    /// The build of gompx to test [default: target/dist]
    #[arg(long, value_name = "DIR")]
    dist: Option<PathBuf>,
    /// A test fails after this much processor time
    #[arg(long, value_name = "SECONDS", default_value_t = Limits::DEFAULT.cpu_seconds)]
    cpu_limit: u32,
    /// A test fails after this long
    #[arg(long, value_name = "SECONDS", default_value_t = Limits::DEFAULT.wall_seconds)]
    wall_limit: u32,
}

impl Platform {
    /// The setup is for the stock plugins and seed 0.
    pub fn open(&self) -> Result<(Compiler, Setup)> {
        let toolchain = installed(&self.gcc)?;
        let sim = self.sim.as_deref().map(str::trim);
        let build = match (&self.isa, sim) {
            (Some(isa), _) => Build { toolchain, target: isa.trim().to_lowercase().leak() },
            (None, None) => Build { toolchain, target: "nvptx" },
            (None, Some(name)) => {
                let targets = targets_of(&Machine::load(name).context("--sim")?);
                let cannot = || {
                    format!(
                        "GCC {} has no libraries for {name}, which runs {}",
                        toolchain.release,
                        targets.join(" or ")
                    )
                };
                toolchain.build_for(targets).with_context(cannot)?
            }
        };
        let dist = absolute(self.dist.clone().unwrap_or_else(|| path("target/dist")))?;
        ensure!(dist.join("bin/gompx").exists(), "{} holds no bin/gompx; 'make' builds it", dist.display());
        let setup = Setup {
            build,
            libgomp: self.libgomp.as_deref().map(installed).transpose()?,
            dist,
            plugins: Plugins::Stock,
            machine: sim.map(machine_name).transpose()?,
            runtime: self.sim_runtime.as_ref().map(absolute).transpose()?,
            seed: 0,
            is_checked: false,
            variables: Vec::new(),
            limits: Limits { cpu_seconds: self.cpu_limit, wall_seconds: self.wall_limit },
        };
        Ok((Compiler::new(build, &setup.dist)?, setup))
    }
}

fn installed(name: &str) -> Result<&'static Toolchain> {
    let is_installed = path("target/toolchains").join(name).join("targets").exists();
    ensure!(is_installed, "there is no toolchain '{name}'; 'make toolchain GCC=N' gets one");
    Ok(Box::leak(Box::new(Toolchain::open(name))))
}

/// What the machine's first GPU runs.
fn targets_of(machine: &Machine) -> &'static [&'static str] {
    match machine.amd.first().filter(|_| machine.nvidia.is_empty()).map(|gpu| gpu.isa) {
        None => &["nvptx"],
        Some(AmdIsa::Gfx906) => &["gfx906", "gfx9-generic"],
        Some(AmdIsa::Gfx908) => &["gfx908"],
        Some(AmdIsa::Gfx90a) => &["gfx90a"],
        Some(AmdIsa::Gfx90c) => &["gfx9-generic", "gfx90c"],
        Some(AmdIsa::Gfx942 | AmdIsa::Gfx950) => &["gfx9-4-generic"],
        Some(AmdIsa::Gfx1030) => &["gfx10-3-generic", "gfx1030"],
        Some(AmdIsa::Gfx1100) => &["gfx11-generic", "gfx1100"],
    }
}

/// As the list of expected failures spells it. A file must be found from the tests' own directories.
fn machine_name(typed: &str) -> Result<String> {
    Ok(match machine::built_in_names().into_iter().find(|name| name.eq_ignore_ascii_case(typed)) {
        Some(name) => name.into(),
        None => absolute(Path::new(typed))?.display().to_string(),
    })
}
