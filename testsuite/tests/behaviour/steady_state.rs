//! The benchmark's cases, as far as they can be counted.

use gompx_testsuite::{Build, Plugins, Run, Stats, Vendor};

const STEPS: u64 = 2;
const FREES: [&str; 4] = ["cuMemFree", "cuMemFreeHost", "hsa_memory_free", "hsa_amd_memory_pool_free"];

fn benchmark(build: Build) -> Run {
    build.compile("testsuite/bench/programs/openmp.c", &["-O2"]).run()
}

/// What `STEPS` more steps of each case add to a counter.
fn added(run: Run, cases: &str, counter: impl Fn(&Stats) -> u64) -> u64 {
    let count =
        |steps: u64| counter(&run.clone().args([steps.to_string()]).args(cases.split(' ')).offloads().stats);
    count(1 + STEPS) - count(1)
}

fn allocations_and_frees(stats: &Stats) -> u64 {
    stats.allocations + FREES.map(|name| stats.calls_to(name)).iter().sum::<u64>()
}

#[test]
fn no_case_allocates_or_frees_once_it_is_warm() {
    let cases =
        "reduction 8 arrays 1048576 threads 0 nowait 8 churn 100 pinned-churn 10 conjugate-gradient 16";
    for build in Build::newest() {
        assert_eq!(added(benchmark(build), cases, allocations_and_frees), 0, "{build}");
        let pipeline = build.compile("testsuite/bench/programs/openacc.c", &["-O2", "-fopenacc"]).run();
        assert_eq!(added(pipeline, "pipeline 8", allocations_and_frees), 0, "{build}");
        assert_eq!(
            added(benchmark(build).with(Plugins::Stock), "churn 10", allocations_and_frees),
            2 * STEPS
        );
    }
}

#[test]
fn eight_arrays_of_a_mebibyte_take_at_most_40_calls() {
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let calls = added(benchmark(build), "arrays 1048576", |stats| stats.calls.values().sum());
        assert!((1..=40 * STEPS).contains(&calls), "{calls} calls in {STEPS} regions");
    }
}
