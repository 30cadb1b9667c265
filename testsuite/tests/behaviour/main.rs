//! What users see of gompx, through whole programs on the software GPUs.

mod allocators;
mod amd_processors;
mod amd_runtime;
mod batch;
mod bundle;
mod checker;
mod cmake;
mod command;
mod cuda_interop;
mod deferred;
mod devices;
mod doctor;
mod endurance;
mod events;
mod failures;
mod fast_kernels;
mod fast_path;
mod files;
mod guest;
mod install;
mod large_copies;
mod linking;
mod loading;
mod mapping_checker;
mod mapping_log;
mod nvidia;
mod openacc;
mod openmp;
mod profilers;
mod randomised;
mod settings;
mod sharing;
mod simulator;
mod steady_state;
mod sweep;

use std::path::{Path, PathBuf};
use std::{env, fs};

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
    machine(directory, build, 1, &format!("memory = '{memory}'"))
}

/// A machine file with `count` devices that run `build`'s code, each with these further `keys`.
fn machine(directory: &TempDir, build: Build, count: usize, keys: &str) -> PathBuf {
    let device = match build.vendor() {
        Vendor::Nvidia => format!("[[nvidia]]\n{keys}\n"),
        Vendor::Amd => format!("[[amd]]\nisa = '{}'\n{keys}\n", build.target),
    };
    file(directory, "machine.toml", device.repeat(count))
}

fn json(path: impl AsRef<Path>) -> serde_json::Value {
    let text =
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()));
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"))
}

/// A program of the system's. `make test` leaves out the tests in `with_NAME` if there is none.
fn tool(name: &str) -> PathBuf {
    // The distribution's comes first: a version manager's shim would not work in a cleared environment.
    let path = env::var_os("PATH").unwrap_or_default();
    let mut places =
        ["/usr/bin".into()].into_iter().chain(env::split_paths(&path)).map(|place| place.join(name));
    places.find(|file| file.exists()).unwrap_or_else(|| panic!("this test needs {name}"))
}

fn scratch() -> TempDir {
    tempfile::tempdir().unwrap()
}
