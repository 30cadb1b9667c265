//! `gompx doctor --run`.

use std::fs;

use gompx_testsuite::Build;

use super::{Doctor, doctor, everyday, for_host, newest, on, watching};
use crate::scratch;

fn ending(build: Build, how: &str) -> Doctor {
    watching(build.machine(), build.program("doctor/endings.c").path).args([how])
}

fn script(text: &str, build: Build) -> Doctor {
    watching(build.machine(), "sh").args(["-c", text]).args([everyday(build, &[]).path])
}

#[test]
fn launches_are_counted_and_no_file_is_left() {
    let directory = scratch();
    let temporary = directory.path().join("100%p");
    fs::create_dir(&temporary).unwrap();
    for build in Build::newest() {
        ending(build, "return")
            .env("TMPDIR", &temporary)
            .approves()
            .says("3 kernel launches")
            .says("offloaded to");
    }
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
}

#[test]
fn a_failure_is_never_taken_for_a_run_on_the_host() {
    for build in Build::newest() {
        ending(build, "fail").exits(1).says("exit status: 3").says("0, but failed.");
        ending(build, "crash")
            .exits(1)
            .finds("unknown:", "was killed", "GOMP_DEBUG=1")
            .says("cannot tell")
            .never_says("problem:");
        ending(build, "abort").exits(1).never_says("did not offload").never_says("on the host");
    }
    for build in newest("nvptx") {
        ending(build, "abort").objects("kernel main$_omp_fn$0 failed on NVIDIA 0", "troubleshooting.md");
    }
}

#[test]
fn a_run_settles_what_reading_cannot() {
    for build in newest("nvptx") {
        ending(build, "idle")
            .objects("sent no region to a GPU", "'if' and 'device' clauses")
            .says("did not offload");
    }
    for build in newest("gfx90a") {
        let program = build.program("doctor/endings.c");
        on("both-vendors", &program)
            .exits(1)
            .finds("unknown:", "may choose another device", "OMP_DEFAULT_DEVICE=1")
            .says("cannot tell");
        watching("both-vendors", &program.path).args(["return"]).approves().says("offloaded to AMD 0");
    }
}

#[test]
fn the_processes_that_a_script_starts_are_watched() {
    for build in newest("nvptx") {
        script("$0 && $0", build).approves().says("2 kernel launches");
        script("CUDA_VISIBLE_DEVICES= $0; true", build)
            .objects("the run had no NVIDIA devices", "CUDA_VISIBLE_DEVICES");
        script("CUDA_VISIBLE_DEVICES= $0; $0", build).approves().finds(
            "warning:",
            "1 of 2 processes",
            "--report-file",
        );
        script("exec env -i $0", build).exits(1).says("cannot tell");
    }
}

#[test]
fn a_program_without_regions_and_one_that_cannot_start() {
    for build in newest("nvptx") {
        watching("h100", for_host(build, "no_region.c", &[]).path)
            .objects("had an offloaded region", "-fopenmp");
    }
    watching("h100", "/nonexistent").exits(2).says("cannot run /nonexistent: No such file");
    doctor(&[&"--run"]).exits(2).says("<PROGRAM>");
    doctor(&[&"program", &"argument"]).exits(2).says("--run");
}
