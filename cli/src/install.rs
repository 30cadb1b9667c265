//! Where gompx's libraries are.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gompx_common::abi::vendor::Vendor;

const CHECKER: &str = "libgompx-check.so";
const COMPANION: &str = "libgompx.so.1";
const KERNEL_DRIVER_MODEL: &str = "libgompx-kfd.so";

/// The tree around this executable, wherever it has been moved.
pub struct Install {
    libraries: PathBuf,
}

impl Install {
    pub fn locate() -> Result<Self> {
        let executable = env::current_exe().context("cannot find gompx's own executable")?;
        let prefix = executable.ancestors().nth(2).context("gompx is not in a bin directory")?;
        Ok(Self { libraries: prefix.join("lib/gompx") })
    }

    pub fn plugin_directory(&self) -> Result<PathBuf> {
        holding(self.libraries.clone(), &Vendor::ALL.map(Vendor::plugin_file))
    }

    pub fn companion(&self) -> Result<PathBuf> {
        Ok(holding(self.libraries.clone(), &[COMPANION])?.join(COMPANION))
    }

    /// Apart from the plugins, so that a software GPU never hides a real driver unasked.
    pub fn simulator_directory(&self) -> Result<PathBuf> {
        holding(self.libraries.join("sim"), &Vendor::ALL.map(Vendor::driver_file))
    }

    pub fn checker(&self) -> Result<PathBuf> {
        Ok(holding(self.libraries.join("sim"), &[CHECKER])?.join(CHECKER))
    }

    pub fn kernel_driver_model(&self) -> Result<PathBuf> {
        Ok(holding(self.libraries.join("sim"), &[KERNEL_DRIVER_MODEL])?.join(KERNEL_DRIVER_MODEL))
    }
}

/// Without this check, the loader would silently take the system's copy of a missing library.
fn holding(directory: PathBuf, libraries: &[&str]) -> Result<PathBuf> {
    for path in libraries.iter().map(|library| directory.join(library)) {
        ensure!(
            path.exists(),
            "{} is missing; gompx needs the whole tree that 'make' built or installed",
            path.display()
        );
    }
    Ok(directory)
}
