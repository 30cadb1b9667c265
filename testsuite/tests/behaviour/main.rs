//! What users see of gompx, through whole programs on the software GPUs.

mod allocators;
mod bundle;
mod command;
mod cuda_interop;
mod devices;
mod doctor;
mod events;
mod failures;
mod fast_path;
mod install;
mod large_copies;
mod linking;
mod loading;
mod mapping_checker;
mod openacc;
mod openmp;
mod settings;
mod sharing;
mod simulator;

use std::fs;
use std::path::PathBuf;

use gompx_testsuite::{Build, Vendor};
use tempfile::TempDir;

/// Writes a file in `directory`.
fn file(directory: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.path().join(name);
    fs::write(&path, contents).unwrap();
    path
}

/// A machine file for one device that runs the build's code.
fn card_with_memory(directory: &TempDir, build: Build, memory: &str) -> PathBuf {
    let device = match build.vendor() {
        Vendor::Nvidia => "[[nvidia]]".into(),
        Vendor::Amd => format!("[[amd]]\nisa = '{}'", build.target),
    };
    file(directory, "card.toml", format!("{device}\nmemory = '{memory}'"))
}

fn scratch() -> TempDir {
    tempfile::tempdir().unwrap()
}
