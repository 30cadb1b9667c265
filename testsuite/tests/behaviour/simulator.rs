//! The software GPUs catch what real ones may forgive.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use gompx_testsuite::{Build, Vendor, path};

#[test]
fn a_forgotten_map_is_a_fault_with_its_place() {
    for build in Build::main() {
        let outcome = build.program("failing/forgotten_map.c").run().finish();
        outcome.exited(1).says("illegal write at address 0x").says("is a map clause missing?");
        outcome.says("_omp_fn").says("team 0, thread 0");
    }
}

#[test]
fn a_forgotten_map_is_harmless_where_the_gpu_shares_memory() {
    for build in Build::of(Vendor::Nvidia) {
        build.program("failing/forgotten_map.c").run().on("nvidia-coherent").offloads();
    }
}

#[test]
fn the_host_faults_on_device_memory() {
    for build in Build::main() {
        let outcome = build.program("special/host_reads_device_memory.c").run().finish();
        assert_eq!(outcome.says("reading").status.signal(), Some(libc::SIGSEGV), "{outcome}");
    }
}

#[test]
fn a_launch_in_the_wrong_context_is_refused() {
    for build in Build::of(Vendor::Nvidia) {
        let run = build.program("cuda/mistakes.c").run().args(["wrong-context"]);
        run.clone().finish().exited(1).says("cuLaunchKernel").says("CUDA_ERROR_INVALID_HANDLE");
        assert_eq!(run.args(["right"]).finish().succeeded().stats.kernels, 1);
    }
}

#[test]
fn a_missing_wait_on_a_copy_gives_a_wrong_answer() {
    for (build, seed) in Build::of(Vendor::Nvidia).flat_map(|build| (0..5).map(move |seed| (build, seed))) {
        let run = build.program("cuda/mistakes.c").run().seed(seed).args(["missing-wait"]);
        run.clone().finish().exited(1).says("*pinned == answer");
        run.args(["right"]).finish().succeeded();
    }
}

/// The hardware bundle compares real drivers with the same files.
#[test]
fn misuse_gets_the_recorded_answers() {
    let host = Build { target: "host", ..Build::all().next().unwrap() };
    for (api, machine) in [("cuda", "nvidia-discrete"), ("hsa", "amd-discrete")] {
        let expected = fs::read_to_string(path(format!("testsuite/programs/{api}/probe.expected"))).unwrap();
        host.program(&format!("{api}/probe.c")).run().on(machine).args(["misuse"]).finish().prints(&expected);
    }
}

#[test]
fn a_seed_repeats_its_run() {
    for build in Build::main() {
        let run = build.program("special/arrival_order.c").run();
        let orders = [1, 1, 2, 3].map(|seed| run.clone().seed(seed).offloads().stdout);
        assert!(
            orders[0] == orders[1] && (orders[1] != orders[2] || orders[2] != orders[3]),
            "{build}: {orders:?}"
        );
    }
}
