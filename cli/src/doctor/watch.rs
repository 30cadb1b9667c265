//! Runs a program, and collects what its processes loaded and launched.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use gompx_common::events::Product;
use gompx_common::link::LOADED_FILES;
use serde::Deserialize;

use crate::environment::Environment;
use crate::launch;

pub struct Run {
    pub status: ExitStatus,
    /// One for each process that turned to gompx's plugins.
    pub reports: Vec<Report>,
    /// For each process that had the companion, its program and then its libraries.
    pub loaded: Vec<Vec<PathBuf>>,
}

/// The documented fields of `--report-json` that a verdict needs.
#[derive(Default, Deserialize)]
pub struct Report {
    pub complete: bool,
    pub pid: u32,
    pub unavailable: Vec<Unavailable>,
    pub kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
pub struct Unavailable {
    pub vendor: String,
    pub reason: String,
}

#[derive(Deserialize)]
pub struct Kernel {
    pub device: String,
    pub symbol: String,
    pub launches: u64,
    pub failed: bool,
}

impl Run {
    /// The program keeps the doctor's input and output.
    pub fn of(program: &Path, arguments: &[OsString], mut environment: Environment) -> Result<Self> {
        let cannot_run = || format!("cannot run {}", program.display());
        launch::check_startable(program.as_os_str()).with_context(cannot_run)?;
        let scratch = tempfile::Builder::new()
            .prefix("gompx-doctor")
            .tempdir()
            .context("cannot make a temporary directory")?;
        let [reports, loaded] = ["reports", "loaded"].map(|name| scratch.path().join(name));
        [&reports, &loaded].into_iter().try_for_each(fs::create_dir)?;
        environment.set(Product::JsonReport.variable().to_str()?, Path::new(&escaped(&reports)).join("%p"));
        environment.set(LOADED_FILES.to_str()?, &loaded);

        let mut child =
            environment.apply(&mut Command::new(program)).args(arguments).spawn().with_context(cannot_run)?;
        // Ctrl-C is for the program. The doctor still has its verdict to give, and its directory to remove.
        // SAFETY: no handler is installed.
        let earlier = unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
        let status = child.wait();
        // SAFETY: as above.
        unsafe { libc::signal(libc::SIGINT, earlier) };

        // A report that does not parse was being written when its process was killed.
        let report = |text: Vec<u8>| serde_json::from_slice(&text).unwrap_or_default();
        let paths = |list: Vec<u8>| {
            let mut seen = HashSet::new();
            let paths = list.split(|&byte| byte == 0).filter(|path| !path.is_empty() && seen.insert(*path));
            paths.map(|path| PathBuf::from(OsStr::from_bytes(path))).collect()
        };
        Ok(Self {
            status: status?,
            reports: contents(&reports)?.map(report).collect(),
            loaded: contents(&loaded)?.map(paths).collect(),
        })
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.reports.iter().flat_map(|report| &report.kernels)
    }
}

/// A directory's name as a pattern that stands for itself.
fn escaped(directory: &Path) -> OsString {
    let parts = directory.as_os_str().as_bytes().split(|&byte| byte == b'%');
    Vec::from_iter(parts.map(OsStr::from_bytes)).join(OsStr::new("%%"))
}

/// The files are named after processes, and come in that order.
fn contents(directory: &Path) -> Result<impl Iterator<Item = Vec<u8>> + use<>> {
    let mut files = Vec::from_iter(fs::read_dir(directory)?.flatten().map(|entry| entry.path()));
    files.sort_by_key(|file| (file.as_os_str().len(), file.clone()));
    Ok(files.into_iter().filter_map(|file| fs::read(file).ok()))
}
