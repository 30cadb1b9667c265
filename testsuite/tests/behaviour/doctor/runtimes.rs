//! A libgomp, a plugin or a driver other than the one that `ldd` would suggest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gompx_testsuite::{Build, Vendor, path};
use tempfile::TempDir;

use super::{doctor, everyday, newest, on, watching};
use crate::scratch;

/// Copies a file with some of its texts blanked out or changed. Another process writes the copy, since a
/// thread of this one that forks could keep it busy.
fn install_edited(from: &Path, to: &Path, edits: &[(&str, &str)]) {
    let mut bytes = fs::read(from).unwrap();
    for (old, new) in edits {
        while let Some(at) = bytes.windows(old.len()).position(|text| text == old.as_bytes()) {
            bytes[at..][..old.len()].fill(0);
            bytes[at..][..new.len()].copy_from_slice(new.as_bytes());
        }
    }
    let edited = tempfile::NamedTempFile::new().unwrap();
    fs::write(&edited, bytes).unwrap();
    assert!(Command::new("install").arg("-D").args([edited.path(), to]).status().unwrap().success());
}

/// As conda's: a `python3` whose run path leads to a libgomp without plugins. Beside it is an extension.
fn conda_environment(build: Build) -> (TempDir, PathBuf, PathBuf) {
    let prefix = scratch();
    let [python, libgomp, extension] =
        ["bin/python3", "lib/libgomp.so.1", "extension.so"].map(|name| prefix.path().join(name));
    install_edited(
        &build.toolchain.libgomp(),
        &libgomp,
        &[("plugin version mismatch", ""), ("nvptx,gcn", "")],
    );
    let library = build.compile("testsuite/programs/special/library.c", &["-O2", "-shared", "-fPIC"]);
    // The toolchain gives all that it links a run path to its own libgomp.
    install_edited(&library.path, &extension, &[("/toolchains/", "/nowhere/")]);
    fs::create_dir(prefix.path().join("bin")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib"]);
    assert!(
        cc.arg(path("testsuite/programs/special/interpreter.c"))
            .args(["-ldl", "-o"])
            .arg(&python)
            .status()
            .unwrap()
            .success()
    );
    (prefix, python, extension)
}

#[test]
fn the_libgomp_of_a_conda_environment_is_named() {
    for build in Build::oldest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let (prefix, python, extension) = conda_environment(build);
        let read = || doctor(&[&"--sim", &"h100", &extension]);
        read().approves().finds("unknown:", "may bring another libgomp", "Conda").says("cannot be sure");
        let activated = || read().env("PATH", prefix.path().join("bin"));
        let cause = "lib/libgomp.so.1 was built without plugins";
        activated().objects(cause, "LD_PRELOAD").says(&format!("will not offload in {}", python.display()));
        activated().env("LD_PRELOAD", build.toolchain.libgomp()).approves();

        let run = || watching("h100", &python).args([&extension]);
        run().objects(&format!("{}/{cause}", prefix.path().canonicalize().unwrap().display()), "LD_PRELOAD");
        doctor(&[&"--sim", &"h100", &python]).exits(1).says("cannot tell").never_says("will not offload");
    }
}

#[test]
fn a_wheels_private_libgomp_is_named() {
    for build in Build::oldest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let (prefix, python, extension) = conda_environment(build);
        let (libraries, rename) = (prefix.path().join("lib"), [("libgomp.so.1", "libgomp-a.so")]);
        install_edited(&libraries.join("libgomp.so.1"), &libraries.join("libgomp-a.so"), &rename);
        install_edited(&extension, &extension, &rename);
        let (cause, fix) = ("libgomp-a.so was built without plugins", "auditwheel");
        doctor(&[&"--sim", &"h100", &extension]).env("LD_LIBRARY_PATH", &libraries).objects(cause, fix);
        watching("h100", &python).args([&extension]).objects(cause, fix);
    }
}

#[test]
fn a_run_path_that_leads_to_gccs_plugin_is_named() {
    for build in newest("nvptx").filter(|build| build.toolchain.name != "own") {
        let stock = build.toolchain.directory().join("stock");
        let program = everyday(build, &[&format!("-Wl,-rpath,{}", stock.display())]);
        let (cause, fix) = ("stock/libgomp-plugin-nvptx.so.1", "LIBGOMP_PLUGIN_PATH=");
        on("h100", &program).approves().finds("unknown:", cause, fix);
        watching("h100", &program.path).exits(1).finds("unknown:", cause, fix).says("cannot tell");
        let ours = path("target/dist/lib/gompx");
        on("h100", &program).env("LIBGOMP_PLUGIN_PATH", &ours).approves().says("will offload");
        watching("h100", &program.path).env("LIBGOMP_PLUGIN_PATH", &ours).approves();
    }
}

#[test]
fn a_run_path_that_leads_to_a_broken_driver_is_seen() {
    for build in newest("nvptx") {
        // As with the toolkit's stubs, the program finds this one before the library path's.
        let directory = path("target/programs/stubs");
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("libcuda.so.1"), "").unwrap();
        let program = everyday(build, &[&format!("-Wl,--disable-new-dtags,-rpath,{}", directory.display())]);
        on("h100", &program).objects("stubs/libcuda.so.1", "");
        assert_eq!(program.run().finish().stats.kernels, 0);
    }
}

#[test]
fn a_missing_loader() {
    let directory = scratch();
    for build in newest("nvptx") {
        let moved = directory.path().join("moved");
        install_edited(&everyday(build, &[]).path, &moved, &[("/ld-linux", "/ld-other")]);
        doctor(&[&"--sim", &"h100", &moved]).objects("needs the loader", "where it was built");
    }
}

#[test]
#[ignore = "needs make rocr"]
fn a_driver_is_tried_with_the_programs_own_c_library() {
    for build in newest("gfx90a") {
        let program = everyday(build, &[]);
        program.run().on_amd_runtime("rocr").offloads();
        doctor(&[&"--sim", &"amd-discrete", &"--sim-runtime", &path("target/rocr/lib"), &program.path])
            .approves()
            .says("will offload to AMD 0");
    }
}
