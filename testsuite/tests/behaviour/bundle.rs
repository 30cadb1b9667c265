//! The hardware bundles keep working when no GPU is at hand.

use std::fs;
use std::process::Command;

use gompx_testsuite::{Toolchain, path};

use crate::scratch;

fn bundle_passes_on_a_software_gpu(vendor: &str, attribute: &str) {
    // Bundles are made only from the downloaded toolchains.
    if Toolchain::all().iter().any(|toolchain| toolchain.name == "own") {
        return;
    }
    let directory = scratch();
    let bundle = directory.path().join("a bundle");
    assert!(
        Command::new(path("testsuite/bundle/build"))
            .env("MAX_GCC_TESTS", "12")
            .args([vendor, ""])
            .arg(&bundle)
            .output()
            .unwrap()
            .status
            .success()
    );
    let result = directory.path().join("result.txt");
    let run = Command::new(bundle.join("run"))
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .arg("--sim")
        .arg(&result)
        .output()
        .unwrap();
    let text = fs::read_to_string(result).unwrap();
    assert!(run.status.success(), "{text}");
    for expected in [
        "SOFTWARE GPU",
        attribute,
        "the same as the software GPU's",
        "microseconds a region",
        "pass  gompx benchmark",
        "gompx: placed",
        "gompx: on chip",
        "pass  gompx gcc-16 libgomp.oacc-",
        "pass  gompx gcc-16 libgomp.fortran/",
        "12 of 12 were run",
        " passed, 0 failed",
    ] {
        assert!(text.contains(expected), "no {expected:?} in:\n{text}");
    }
}

#[test]
fn nvidia() {
    bundle_passes_on_a_software_gpu("nvidia", "pageable_memory_access");
}

#[test]
fn amd() {
    bundle_passes_on_a_software_gpu("amd", "max_waves_per_cu");
}
