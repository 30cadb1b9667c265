//! What a run cures or explains by itself, and that its advice works.

use gompx_testsuite::{Build, Plugins, Vendor};

use super::newest;

#[test]
fn mandatory_offloading_works_when_the_first_region_is_inside_parallel() {
    for build in Build::of(Vendor::Nvidia) {
        let run = build.program("doctor/first_in_parallel.c").run().env("OMP_TARGET_OFFLOAD", "mandatory");
        for first in ["region", "data", "query"] {
            assert_eq!(run.clone().args([first]).offloads().is_quiet().stats.kernels, 2);
        }
        if (14..=16).contains(&build.release()) {
            run.clone().args(["region"]).with(Plugins::Stock).finish().exited(1).says("but device not found");
            // The cure must not let a program fall back to the host.
            run.args(["region"]).env("CUDA_VISIBLE_DEVICES", "").finish().exited(1).says("MANDATORY");
        }
    }
}

#[test]
fn a_region_that_runs_on_the_host_while_its_data_is_on_a_gpu_gets_one_warning() {
    let source = "testsuite/programs/doctor/enclosed.c";
    for build in Build::oldest_and_newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let program = build.compile(source, &["-O1"]);
        program.run().args(["enclosed"]).offloads().prints("7\n").is_quiet();
        let without_image = build.compile(source, &["-O1", "-foffload=disable"]).run();
        for run in [without_image, program.run().on("amd-discrete")] {
            run.clone().finish().succeeded().prints("7\n").is_quiet();
            let run = run.args(["enclosed"]);
            let outcome = run.clone().finish();
            assert_eq!(
                outcome.succeeded().stderr.matches("has no code for device 0").count(),
                1,
                "{outcome}"
            );
            run.env("OMP_TARGET_OFFLOAD", "disabled").finish().prints("7\n").is_quiet();
        }
    }
}

#[test]
fn a_reduction_on_a_reference_gets_advice_that_cures_it() {
    for build in newest("nvptx").filter(|build| build.release() <= 16) {
        let with = |flag| {
            build.compile("testsuite/programs/doctor/reference.cpp", &["-O1", "-fopenacc", flag]).run()
        };
        with("-UCURED").finish().exited(1).says("Reduce into a local variable").never_says("acc_create");
        with("-DCURED").offloads().is_quiet();
    }
}

#[test]
fn a_modules_array_without_a_descriptor_gets_advice_that_cures_it() {
    for build in Build::newest() {
        let run = build.compile("testsuite/programs/doctor/module_array.f90", &["-O1", "-fopenacc"]).run();
        run.clone().finish().exited(1).says("'!$acc enter data'").never_says("C++");
        run.args(["cured"]).offloads().is_quiet();
    }
}
