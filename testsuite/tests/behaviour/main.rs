//! What users see of gompx, through whole programs on the software GPUs.

mod allocators;
mod bundle;
mod command;
mod cuda_interop;
mod devices;
mod doctor;
mod failures;
mod fast_path;
mod linking;
mod loading;
mod mapping_checker;
mod settings;
mod sharing;
mod simulator;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

/// Writes a file in `directory`.
fn file(directory: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.path().join(name);
    fs::write(&path, contents).unwrap();
    path
}

fn scratch() -> TempDir {
    tempfile::tempdir().unwrap()
}
