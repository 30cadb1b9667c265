//! Work that runs later: `nowait` regions and OpenACC's queues.

use gompx_testsuite::{Build, Plugins, Run, Vendor};

use crate::{json, machine, scratch};

fn overlap(build: Build) -> Run {
    build.program("deferred/overlap.c").run()
}

/// Those on which a queue would read pageable memory late, and the one on which it would not.
fn machines(build: Build) -> Vec<&'static str> {
    match build.vendor() {
        Vendor::Nvidia => vec!["nvidia-discrete", "nvidia-hmm", "nvidia-coherent"],
        Vendor::Amd => vec![build.machine()],
    }
}

#[test]
fn a_nowait_kernel_on_lasting_data_overlaps_host_work_and_copies() {
    for (build, (seed, place)) in
        Build::main().flat_map(|build| [(build, (0, "static")), (build, (1, "heap"))])
    {
        overlap(build).seed(seed).args([place]).offloads().prints("running\n").is_quiet().freed_everything();
    }
}

#[test]
fn a_nowait_region_on_stack_data_runs_at_once_and_the_report_says_why() {
    let directory = scratch();
    let report = directory.path().join("report");
    for build in Build::main() {
        let run =
            overlap(build).args(["stack", "open"]).option("--report").option("--report-json").option(&report);
        run.offloads().prints("ended\n").says("in 2 of 2 launches, because it maps variables on a stack");
        let kernel = &json(&report)["kernels"][0];
        assert!(
            kernel["undeferred_launches"] == 2 && kernel["undeferred_reason"] == "stack-data",
            "{kernel}"
        );
    }
}

#[test]
fn a_region_without_device_code_or_in_another_threads_task_runs_at_once() {
    for build in Build::main() {
        let flags = ["-fopenmp", "-foffload=disable", "-shared", "-fPIC"];
        let library =
            Build { target: "host", ..build }.compile("testsuite/programs/deferred/not_deferred.c", &flags);
        build.program("deferred/not_deferred.c").run().args([library.path]).offloads().is_quiet();
    }
}

#[test]
fn parallel_regions_after_a_deferred_one_keep_their_teams() {
    for build in Build::main() {
        // Sleeping threads leave a barrier late, and glibc overwrites what has been freed.
        let run = build.program("deferred/later_parallel.c").run().env("OMP_WAIT_POLICY", "passive");
        let run = run.env("MALLOC_PERTURB_", "255");
        run.clone().offloads().is_quiet();
        run.env("GOMPX_NOWAIT", "on").option("--report").offloads();
    }
}

#[test]
fn a_fortran_region_whose_depend_gcc_has_dropped_stays_in_order_on_nvidia() {
    for build in Build::main().filter(|build| build.vendor() == Vendor::Nvidia) {
        let run = build.program("deferred/dropped_depend.f90").run().option("--report");
        (0..3).for_each(|seed| {
            _ = run.clone().seed(seed).offloads().prints("2700\n").says("gfortran drops 'depend'")
        });
    }
}

#[test]
fn nowait_can_be_forced_on_and_off() {
    for build in Build::main() {
        overlap(build).args(["heap", "open"]).env("GOMPX_NOWAIT", "Off").offloads().prints("ended\n");
        overlap(build).args(["heap", "open"]).with(Plugins::Alone).offloads().prints("ended\n");
        for plugins in [Plugins::Ours, Plugins::Alone] {
            overlap(build)
                .args(["stack"])
                .with(plugins)
                .env("GOMPX_NOWAIT", " on")
                .offloads()
                .prints("running\n");
        }
    }
}

#[test]
fn work_from_a_frame_that_has_returned_is_right() {
    for build in Build::oldest_and_newest() {
        for flags in [&["-O0"][..], &["-O2"], &["-O0", "-fopenacc"], &["-O2", "-fopenacc"]] {
            let program = build.compile("testsuite/programs/deferred/frames.f90", flags);
            for (machine, plugins) in
                machines(build).into_iter().flat_map(|it| [(it, Plugins::Ours), (it, Plugins::Alone)])
            {
                program.run().on(machine).with(plugins).offloads().is_quiet();
            }
        }
    }
}

#[test]
fn a_queue_takes_temporaries_at_once_and_keeps_its_order() {
    for build in Build::main() {
        let program = build.compile("testsuite/programs/deferred/queued.c", &["-O2", "-fopenacc"]);
        for (machine, seed) in machines(build).into_iter().flat_map(|it| [(it, 0), (it, 1)]) {
            program.run().on(machine).seed(seed).offloads().is_quiet().freed_everything();
        }
        if build.vendor() == Vendor::Nvidia && build.release() < 17 {
            // Shows that the program would notice.
            program.run().on("nvidia-hmm").env("GOMPX_SNAPSHOT_LIMIT", "0").finish().exited(1).says("failed");
        }
    }
}

/// As on Jetson and under WSL2, where `CONCURRENT_MANAGED_ACCESS` is 0.
#[test]
fn nothing_overlaps_the_host_where_a_kernel_would_lock_it_out_of_managed_memory() {
    let directory = scratch();
    for build in Build::of(Vendor::Nvidia) {
        let locking = machine(&directory, build, 1, "integrated = true");
        let [openmp, openacc] = ["-fopenmp", "-fopenacc"].map(|model| {
            build.compile("testsuite/programs/deferred/beside_managed.c", &["-O2", model]).run()
        });
        openacc.clone().offloads().prints("running\nrunning\n");
        openacc.on(&locking).offloads().prints("running\nended\n");
        openmp.clone().option("--report").offloads().never_says("ran at once");
        let openmp = openmp.on(&locking).option("--report");
        let why = "launches, because the host may not touch managed memory";
        openmp.clone().offloads().prints("ended\nended\n").says(&format!("2 of 2 {why}"));
        openmp.env("GOMPX_NOWAIT", "on").offloads().says(&format!("1 of 2 {why}"));
    }
}
