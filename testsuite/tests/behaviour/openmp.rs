//! Threads, reverse offload, rectangular copies and `interop`.

use gompx_testsuite::{Build, Plugins, Toolchain, Vendor};

const REVERSE_OFFLOAD: &str = "testsuite/programs/special/reverse_offload.c";

#[test]
fn an_allocation_does_not_wait_for_another_threads_kernel() {
    Build::main().for_each(|build| _ = build.program("special/busy_device.c").run().offloads().is_quiet());
}

#[test]
fn reverse_offload_copies_or_shares_as_the_device_does() {
    for build in Build::main().filter(|build| build.release() >= 13) {
        let mut flags = vec!["-O2"];
        if build.vendor() == Vendor::Nvidia {
            flags.push("-foffload-options=nvptx-none=-misa=sm_35");
        }
        let run = build.compile(REVERSE_OFFLOAD, &flags).run().env("GOMPX_NOWAIT", "on");
        run.clone().with(Plugins::Alone).offloads().is_quiet().freed_everything();
        if build.vendor() == Vendor::Nvidia {
            let run = run.on("nvidia-coherent").env("GOMP_RUNTIME_USM", "enabled");
            run.env("GOMP_DEBUG", "1").offloads().says("runs zero-copy");
        }
    }
}

#[test]
fn reverse_offload_works_under_required_shared_memory() {
    for build in Build::main().filter(|build| build.release() >= 16) {
        let machine = if build.vendor() == Vendor::Nvidia { "nvidia-hmm" } else { build.machine() };
        let run = build.compile(REVERSE_OFFLOAD, &["-O2", "-DSHARED"]).run().on(machine);
        for plugins in [Plugins::Alone, Plugins::Ours] {
            run.clone().with(plugins).offloads().is_quiet();
        }
    }
}

#[test]
fn a_rectangle_is_one_copy() {
    for build in Build::main().filter(|build| build.release() >= 14) {
        let stats = build.program("openmp/rectangles.c").run().offloads().stats;
        let calls = ["cuMemcpy2DUnaligned", "cuMemcpy3D", "hsa_amd_memory_async_copy_rect"]
            .map(|name| stats.calls_to(name));
        // AMD's engines take a plane at a time, and only the two shapes with a small pitch of whole words.
        assert_eq!(calls, if build.vendor() == Vendor::Nvidia { [12, 12, 0] } else { [0, 0, 18] }, "{build}");
    }
}

#[test]
fn without_a_copy_engine_a_rectangle_goes_row_by_row() {
    for build in Build::of(Vendor::Amd).filter(|build| build.release() >= 14) {
        let run = build
            .program("openmp/rectangles.c")
            .run()
            .env("GOMPX_SIM_FAIL", "hsa_amd_memory_async_copy_rect");
        assert!(run.offloads().stats.failed_calls > 0, "{build}");
    }
}

/// libgomp alone would send the second vendor's objects to the first.
#[test]
fn interop_objects_of_both_vendors_answer_for_themselves() {
    let toolchains = Toolchain::all().iter().filter(|toolchain| toolchain.release >= 15);
    for build in toolchains.filter_map(|toolchain| toolchain.build_for(&["nvptx+gfx90a"])) {
        let run = build.program("special/interop.c").run().on("both-vendors");
        let [nvidia, amd] = if build.release() < 17 { ["nvidia", "amd"] } else { ["gnu"; 2] };
        let nvidia = format!("{nvidia} cuda stream\n{nvidia} cuda_driver context\n");
        let without_hip = run.clone().env("HIP_RUNTIME_LIB", "/nonexistent").offloads();
        without_hip.is_quiet().prints(&format!("{nvidia}{amd} hsa stream\n{amd} hsa\n"));

        let hip = Build { target: "host", ..build }
            .compile("testsuite/programs/hsa/hip_stand_in.c", &["-shared", "-fPIC"]);
        let with_hip = run.env("HIP_RUNTIME_LIB", hip.path).offloads();
        with_hip.is_quiet().prints(&format!(
            "{nvidia}{amd} hip context stream\n{amd} hsa\nsynchronize\nsynchronize\ndestroy\n"
        ));
    }
}

#[test]
fn the_queries_of_gcc_17_get_the_stock_plugins_answers() {
    for build in Build::main().filter(|build| build.release() >= 17) {
        let run = build.program("special/limits.c").run();
        let stock = run.clone().with(Plugins::Stock).offloads();
        for plugins in [Plugins::Ours, Plugins::Alone] {
            run.clone().with(plugins).offloads().prints(&stock.stdout).is_quiet();
        }
    }
}
