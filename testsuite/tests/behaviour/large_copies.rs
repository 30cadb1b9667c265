//! Large pageable copies go in pieces, on several threads, and only where that can pay.

use std::{fs, thread};

use gompx_testsuite::{Build, Outcome, Run, Vendor};

/// Two rounds of an upload and a download, each in 74 pieces of 4 KiB.
const PIECES: u64 = 2 * 2 * 74;

fn copies(build: Build, memory: &str) -> Run {
    build.program("special/large_copies.c").run().args(["2", memory]).env("GOMPX_COPY_THRESHOLD", "64K")
}

fn driver_copies(outcome: &Outcome) -> u64 {
    ["cuMemcpyHtoD", "cuMemcpyDtoH", "hsa_memory_copy"].map(|name| outcome.stats.calls_to(name)).iter().sum()
}

/// The number of pieces, rounded to whole copies, which leaves out the program's few small ones.
fn pieces(outcome: &Outcome) -> u64 {
    driver_copies(outcome) / 74 * 74
}

#[test]
fn every_byte_arrives_whatever_the_threads_and_the_order() {
    for (build, (threads, seed)) in Build::newest().flat_map(|build| [(build, ("2", 1)), (build, ("7", 2))]) {
        let outcome = copies(build, "pageable").env("GOMPX_COPY_THREADS", threads).seed(seed).offloads();
        assert_eq!((pieces(&outcome), outcome.stats.failed_calls), (PIECES, 0), "{outcome}");
        outcome.is_quiet().freed_everything();
    }
}

#[test]
fn the_driver_keeps_copies_that_would_not_gain() {
    for build in Build::newest() {
        let threaded = |memory| copies(build, memory).env("GOMPX_COPY_THREADS", "4");
        let mut runs = vec![
            threaded("pinned"),
            threaded("pageable").env("GOMPX_COPY_THREADS", "0"),
            threaded("pageable").env("GOMPX_COPY_THRESHOLD", "1M"),
        ];
        runs.extend((build.vendor() == Vendor::Nvidia).then(|| threaded("pageable").on("nvidia-coherent")));
        for outcome in runs.into_iter().map(Run::offloads) {
            assert_eq!(pieces(&outcome), 0, "{outcome}");
        }
    }
}

#[test]
fn buffers_are_pinned_only_once_they_would_have_paid() {
    for build in Build::newest() {
        // The third copy brings the total to four times the threshold. It and the last have 25 pieces.
        let run = copies(build, "pageable").env("GOMPX_COPY_THREADS", "2");
        let outcome = run.env("GOMPX_COPY_THRESHOLD", "192K").offloads();
        assert_eq!(driver_copies(&outcome) / 25, 2, "{outcome}");
    }
}

#[test]
fn threads_follow_the_cores_of_the_process_and_not_of_the_caller() {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let one_core = allowed.trim().split(['-', ',']).next().unwrap();
    let on_all = if thread::available_parallelism().unwrap().get() > 1 { PIECES } else { 0 };
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let bound = copies(build, "pageable").env("OMP_PROC_BIND", "true").env("PATH", "/usr/bin:/bin");
        assert_eq!(pieces(&bound.clone().offloads()), on_all);
        assert_eq!(pieces(&bound.under(["taskset", "-c", one_core]).offloads()), 0);
    }
}

#[test]
fn a_failed_piece_fails_the_copy_and_a_lack_of_pinned_memory_does_not() {
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let failing = |calls| {
            copies(build, "pageable").env("GOMPX_COPY_THREADS", "3").option(format!("--sim-fail={calls}"))
        };
        failing("cuMemcpyHtoD:40").finish().exited(1).says("cannot copy 292 KiB to");
        assert_eq!(pieces(failing("cuMemHostAlloc").offloads().says("fails a call")), 0);
    }
}
