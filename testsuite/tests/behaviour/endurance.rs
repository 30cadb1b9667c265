//! Crowded, long and awkwardly ended runs.

use std::env;
use std::time::Duration;

use gompx_testsuite::{Build, Outcome, Plugins, Program};

use crate::{machine, scratch, tool};

fn crowd(program: impl Fn(Build) -> Program) {
    let directory = scratch();
    for build in Build::newest() {
        let run = program(build).run().on(machine(&directory, build, 3, ""));
        run.seed(1).offloads().is_quiet().prints("16 threads, 3 devices\n");
    }
}

#[test]
fn sixteen_threads_share_three_devices() {
    crowd(|build| build.program("endurance/crowd.c"));
}

#[test]
fn sixteen_threads_share_openacc_queues() {
    crowd(|build| build.compile("testsuite/programs/endurance/crowd_openacc.c", &["-O2", "-fopenacc"]));
}

#[test]
fn random_allocations_of_every_kind_stay_apart_and_all_come_back() {
    for (build, seed) in Build::oldest_and_newest().filter(|build| build.target != "gfx906").zip(1..) {
        let run = build.program("endurance/allocator_churn.c").run().args([seed.to_string()]);
        run.offloads().is_quiet().freed_everything();
    }
}

fn lifetime(case: &'static str) -> impl Iterator<Item = Outcome> {
    Build::oldest_and_newest().map(move |build| {
        let run = build.program("endurance/lifetime.c").run().option("--trace=trace-%p");
        let outcome = run.args([case]).finish();
        outcome.is_quiet().offloaded_through(&Plugins::Ours.file(build));
        outcome
    })
}

#[test]
fn after_a_fork_before_the_first_region_both_processes_offload() {
    lifetime("fork-first").for_each(|outcome| _ = outcome.succeeded());
}

#[test]
fn a_child_forked_while_a_kernel_runs_exits_and_the_parent_goes_on() {
    lifetime("fork-during-nowait").for_each(|outcome| _ = outcome.succeeded());
}

#[test]
fn exit_does_not_wait_for_a_nowait_kernel() {
    lifetime("exit-during-nowait").for_each(|outcome| _ = outcome.exited(7));
}

/// `GOMPX_TEST_REGIONS=1000000` gives the figures in `docs/internals/robustness.md`.
#[test]
fn memory_stays_flat_over_many_regions() {
    // The smallest leak, 32 bytes for each of the deferred regions, would be twice the allowance.
    const REGIONS: u64 = 4000;
    const HEAP_ALLOWANCE: i64 = 8 << 10;
    const RESIDENT_ALLOWANCE: i64 = 2 << 20;
    let regions = env::var("GOMPX_TEST_REGIONS").map_or(REGIONS, |count| count.trim().parse().unwrap());
    for build in Build::newest() {
        // What a thread's cache holds would count as in use.
        let run = build
            .program("endurance/many_regions.c")
            .run()
            .env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
        let run = run.option("--report-file=report");
        let short = run.clone().args(["0"]).offloads();
        let limit = Duration::from_secs(300 + regions / 100);
        let long = run.args([regions.to_string()]).finish_within(limit).expect("it ends");
        let growth = Vec::from_iter(long.stdout.split_whitespace().flat_map(str::parse::<i64>));
        println!("{build}: {regions} regions; growth of the heap and of resident memory: {growth:?} bytes");

        long.succeeded().freed_everything();
        assert_eq!(long.stats.kernels - short.stats.kernels, regions, "{long}");
        assert_eq!(long.stats.allocations, short.stats.allocations, "{long}");
        assert!(growth[0] <= HEAP_ALLOWANCE && growth[1] <= RESIDENT_ALLOWANCE, "{long}");
    }
}

mod with_python3 {
    use super::*;

    const SCRIPT: &str = "\
import ctypes, sys, threading
library = ctypes.CDLL(sys.argv[1], mode=ctypes.RTLD_LOCAL)
assert not hasattr(ctypes.CDLL(None), 'GOMP_parallel'), 'libgomp is global'
print(library.library_region(0))
threading.Thread(target=lambda: print(library.library_region(0))).start()
";

    #[test]
    fn ctypes_opens_an_offloading_library_privately() {
        for (build, plugins) in Build::oldest().flat_map(|it| [(it, Plugins::Ours), (it, Plugins::Alone)]) {
            let library = build.compile("testsuite/programs/special/library.c", &["-O2", "-shared", "-fPIC"]);
            let python = Program { build, path: tool("python3") }.run().with(plugins);
            python.args(["-c", SCRIPT]).args([library.path]).offloads().is_quiet().prints("1\n2\n");
        }
    }
}

mod with_valgrind {
    use super::*;
    use crate::sweep;

    #[test]
    fn the_host_side_is_clean() {
        let valgrind = tool("valgrind").display().to_string();
        let leaks = ["--leak-check=full", "--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"];
        let directory = crate::scratch();
        for program in Build::oldest().flat_map(sweep::programs) {
            // The built-in machine for GCC 12's AMD code has no managed memory.
            let machine = crate::card_with_memory(&directory, program.build, "4G");
            let command = [&valgrind, "--quiet", "--fair-sched=try"].into_iter().chain(leaks);
            program
                .run()
                .on(machine)
                .option("--report-json=report")
                .option("--trace=trace")
                .under(command)
                .offloads()
                .is_quiet();
        }
    }
}
