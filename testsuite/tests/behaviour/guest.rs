//! gompx in a process that is not simple: with several OpenMP runtimes, constructors and forks.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use gompx_testsuite::{Build, Outcome, Plugins, Program, Run, Vendor, path};
use tempfile::TempDir;

use crate::{file, scratch};

fn library(build: Build, name: &str, flags: &[&str]) -> PathBuf {
    build
        .compile(
            &format!("testsuite/programs/guest/{name}.c"),
            &[&["-O2", "-shared", "-fPIC"], flags].concat(),
        )
        .path
}

fn plain(build: Build) -> Build {
    Build { target: "host", ..build }
}

fn mock_libgomp(build: Build, age: &str) -> PathBuf {
    let script =
        format!("-Wl,--version-script={}", path("testsuite/programs/guest/mock_libgomp.map").display());
    library(plain(build), "mock_libgomp", &[age, &script])
}

/// Each step is a library or a word, as host.c describes.
fn host(build: Build, steps: &[&dyn AsRef<OsStr>]) -> Run {
    Program { build, ..plain(build).program("guest/host.c") }.run().args(steps)
}

/// A copy of `library` that uses a libgomp of another name, which is put beside it, as in a Python wheel.
fn on_renamed_libgomp(directory: &TempDir, build: Build, library: &Path) -> PathBuf {
    let rename = |from: &Path, to: &str| {
        let pattern = regex::bytes::Regex::new(r"libgomp\.so\.1").unwrap();
        file(directory, to, pattern.replace_all(&fs::read(from).unwrap(), b"libgomq.so.1"))
    };
    rename(&build.toolchain.libgomp(), "libgomq.so.1");
    rename(library, "renamed.so")
}

#[track_caller]
fn all_right(outcome: &Outcome, calls: usize) {
    assert_eq!(outcome.succeeded().stdout.matches(" 1\n").count(), calls, "{outcome}");
}

#[test]
fn each_library_reaches_its_own_libgomp() {
    let directory = scratch();
    for build in Build::oldest_and_newest() {
        let (on_cpu, offloads) =
            (library(build, "extension", &[]), library(build, "extension", &["-DOFFLOADS"]));
        let run = |steps: &[&dyn AsRef<OsStr>]| host(build, steps).env("LD_LIBRARY_PATH", directory.path());

        let renamed = on_renamed_libgomp(&directory, build, &offloads);
        let steps: [&dyn AsRef<OsStr>; 8] =
            [&on_cpu, &"threads", &"aligned", &renamed, &"offloads", &"aligned", &on_cpu, &"aligned"];
        all_right(run(&steps).offloads().is_quiet(), 5);
        all_right(run(&[&on_cpu, &renamed, &"aligned"]).without_simulator().finish().is_quiet(), 1);

        let renamed = on_renamed_libgomp(&directory, build, &on_cpu);
        all_right(
            run(&[&renamed, &"aligned", &"close", &offloads, &"offloads", &renamed, &"aligned"])
                .offloads()
                .is_quiet(),
            3,
        );
    }
}

#[test]
fn a_wait_for_tasks_reaches_its_own_libgomp() {
    let directory = scratch();
    for build in Build::oldest_and_newest() {
        let first = library(build, "tasks", &[]);
        let second = on_renamed_libgomp(&directory, build, &first);
        let run = host(build, &[&first, &"waits", &second, &"waits", &first, &"waits"]);
        all_right(run.env("LD_LIBRARY_PATH", directory.path()).finish().is_quiet(), 3);
    }
}

/// The companion has every function that such a program calls, so the linker sees no need for libgomp.
#[test]
fn a_program_offloads_though_the_linker_has_dropped_libgomp() {
    for build in Build::oldest() {
        let companion = build.toolchain.dist().join("lib/gompx/libgompx.so.1");
        let flags = ["-O2", "-fopenacc", "-Wl,--as-needed", companion.to_str().unwrap()];
        build.compile("testsuite/programs/guest/only_a_region.c", &flags).run().offloads().is_quiet();
    }
}

/// With GCC's NVIDIA plugin, the second one ends the process.
#[test]
fn a_second_libgomp_that_offloads_is_told_why_it_has_no_gpu() {
    let directory = scratch();
    for build in Build::newest() {
        let first = library(build, "extension", &["-DOFFLOADS"]);
        let second = on_renamed_libgomp(&directory, build, &first);
        let run = host(build, &[&first, &"offloads", &second, &"offloads", &first, &"offloads"]);
        let outcome = run.env("LD_LIBRARY_PATH", directory.path()).offloads();
        outcome.prints("offloads 1\noffloads 0\noffloads 1\n").says("the process has two libgomps");
    }
}

#[test]
fn another_runtime_keeps_its_own_clients() {
    for build in Build::oldest_and_newest() {
        let runtime = library(plain(build), "other_runtime", &[]);
        let ours = library(build, "extension", &["-DOFFLOADS"]);
        for binding in ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro"] {
            let other = library(plain(build), "other_client", &[runtime.to_str().unwrap(), binding]);
            all_right(host(build, &[&other, &"allocate", &"release", &"is_balanced"]).finish().is_quiet(), 2);
            // Each block is freed by a tail call, just after a call to the other runtime.
            for [first, second] in [[&other, &ours], [&ours, &other]] {
                let run = host(
                    build,
                    &[first, &"allocate", second, &"allocate", first, &"release", second, &"release"],
                );
                let run =
                    run.args([&other as &dyn AsRef<OsStr>, &"is_balanced", &ours, &"offloads", &"aligned"]);
                all_right(run.offloads().is_quiet(), 5);
            }
        }
    }
}

#[test]
fn a_library_may_link_to_the_companion_that_is_preloaded() {
    for build in Build::oldest_and_newest() {
        let companion = build.toolchain.dist().join("lib/gompx/libgompx.so.1");
        let link = format!("-Wl,--push-state,--no-as-needed,{},-lgomp,--pop-state", companion.display());
        let library = library(build, "extension", &["-DOFFLOADS", &link]);
        all_right(host(build, &[&library, &"offloads", &"aligned"]).offloads().is_quiet(), 2);
    }
}

#[test]
fn a_libgomp_that_is_too_old_does_not_keep_the_companion_from_a_newer_one() {
    for build in Build::of(Vendor::Nvidia).filter(|build| build.release() == 14) {
        let old = mock_libgomp(build, "-DOLD");
        let run =
            host(build, &[&old, &library(build, "extension", &["-DOFFLOADS", "-DREQUIRED"]), &"offloads"]);
        run.on("nvidia-hmm").offloads().prints("offloads 1\n");
    }
}

/// As in a conda environment, where `libgomp.so.1` is LLVM's runtime.
#[test]
fn a_library_that_cannot_offload_on_its_runtime_fails_to_open() {
    for build in Build::oldest() {
        let runtime = library(plain(build), "other_runtime", &["-Wl,-soname,libgomp.so.1"]);
        let steps: [&dyn AsRef<OsStr>; 2] = [&runtime, &library(build, "extension", &["-DOFFLOADS"])];
        let outcome = host(build, &steps).finish();
        assert!(
            outcome.succeeded().stdout.contains("undefined symbol: GOMP_offload_register_ver"),
            "{outcome}"
        );
    }
}

#[test]
fn nothing_needs_the_loaders_lock_once_a_device_is_open() {
    for (build, model) in
        Build::oldest_and_newest().flat_map(|build| [(build, "-fopenmp"), (build, "-fopenacc")])
    {
        let jobs = library(build, "jobs", &[model, "-Wl,-z,now"]);
        for who in ["-DITSELF", "-DBESIDE"] {
            let constructor = library(plain(build), "constructor", &[who, jobs.to_str().unwrap()]);
            let run = host(build, &[&constructor, &"finished"])
                .env("GOMPX_COPY_THRESHOLD", "1M")
                .env("GOMPX_COPY_THREADS", "2");
            for plugins in [Plugins::Ours, Plugins::Alone] {
                run.clone()
                    .with(plugins)
                    .env("GOMPX_NOWAIT", "on")
                    .offloads()
                    .prints("finished 1\n")
                    .is_quiet();
            }
        }
    }
}

#[test]
fn a_forked_child_allocates_whatever_its_parent_was_doing() {
    for build in Build::main() {
        let run = build.program("guest/forks.c").run();
        run.clone().args(["after"]).offloads().is_quiet();
        // libgomp 16's own pinned allocator starts the driver, which no child can use.
        if build.release() < 16 {
            run.args(["before"]).offloads().is_quiet();
        }
    }
}

#[test]
fn a_device_is_shut_down_and_opened_again() {
    for build in Build::main() {
        // From 13, `acc_shutdown` uses freed memory if it unloads an OpenMP image, whatever the plugin.
        for model in ["-fopenacc", "-fopenmp"].into_iter().take(if build.release() < 13 { 2 } else { 1 }) {
            build.compile("testsuite/programs/guest/reopen.c", &["-O2", model]).run().offloads().is_quiet();
        }
    }
}

#[test]
fn a_libgomp_with_an_unknown_interface_is_explained() {
    for build in Build::of(Vendor::Nvidia).take(1) {
        let outcome = host(build, &[&mock_libgomp(build, "-DFUTURE"), &"accepts_the_plugin"]).finish();
        outcome
            .succeeded()
            .prints("accepts_the_plugin 0\n")
            .says("no NVIDIA devices")
            .says("it needs a newer gompx");
    }
}
