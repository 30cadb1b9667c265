//! Each driver call fails in turn. Every run must end with the right answer, or with a message and a
//! status that is not zero.
//!
//! `make test` fails one call of each function. `GOMPX_TEST_SWEEP=all` fails every call, alone and with
//! all that follow it, and prints the figures in `docs/internals/robustness.md`.

use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use gompx_testsuite::{Build, Outcome, Program, Run, Stats, Vendor};

/// A run takes a fraction of a second.
const HANG: Duration = Duration::from_secs(30);
const INJECTED: &str = "gompx-sim: GOMPX_SIM_FAIL fails a call of ";
/// The status with which `sweep.h` says that a routine returned a failure.
const REFUSED: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    RightOnTheDevice,
    RightOnTheHost,
    Explained,
    /// A routine returned a failure, and the program printed the message.
    Refused,
}

pub fn programs(build: Build) -> [Program; 3] {
    let openacc = build.compile("testsuite/programs/sweep/openacc.c", &["-O2", "-fopenacc"]);
    [build.program("sweep/openmp.c"), openacc, build.program("sweep/allocators.c")]
}

/// `None` for an ending that is not acceptable.
fn judge(outcome: &Outcome) -> Option<Ending> {
    let is_ours = |line: &str| line.starts_with("libgomp: ") || line.starts_with("gompx: ");
    let has_message = outcome.stderr.lines().any(is_ours);
    // The software GPU has seen us misuse it, or a panic was caught.
    let is_a_bug = |line: &str| {
        line.starts_with("gompx-sim:") && !line.starts_with(INJECTED) || line.contains("panicked")
    };
    match outcome.status.code()? {
        _ if outcome.stderr.lines().any(is_a_bug) => None,
        0 if !outcome.stdout.ends_with("right\n") => None,
        0 if outcome.stats.kernels > 0 => Some(Ending::RightOnTheDevice),
        0 if has_message => Some(Ending::RightOnTheHost),
        1 if has_message => Some(Ending::Explained),
        REFUSED => Some(Ending::Refused),
        _ => None,
    }
}

/// HSA's functions for signals and queue indices return no status.
fn can_fail(function: &str) -> bool {
    let is_a_signals = function.starts_with("hsa_signal_")
        && !function.ends_with("create")
        && !function.ends_with("destroy");
    !is_a_signals && !function.contains("_index_")
}

fn is_full() -> bool {
    env::var("GOMPX_TEST_SWEEP").is_ok_and(|extent| extent.trim().eq_ignore_ascii_case("all"))
}

/// Without the pool, and with a trace, the driver is called in other places.
fn variants(program: &Program) -> Vec<(&'static str, Run)> {
    let unpooled = program.run().option("--check").option("--trace=trace");
    [("default", program.run())]
        .into_iter()
        .chain(is_full().then_some(("--check --trace", unpooled)))
        .collect()
}

fn rules(healthy: &Stats) -> Vec<String> {
    let functions = healthy.calls.iter().filter(|(function, _)| can_fail(function));
    if !is_full() {
        return functions.map(|(function, count)| format!("{function}:{}", count.div_ceil(2))).collect();
    }
    // By name, since threads make the order of calls vary from run to run.
    let alone = functions
        .clone()
        .flat_map(|(function, &count)| (1..=count).map(move |nth| format!("{function}:{nth}")));
    let for_good = (1..=functions.map(|(_, count)| count).sum()).map(|nth| format!("{nth}+"));
    alone.chain(for_good).collect()
}

/// Adds the runs that end badly to `problems`, and counts the others.
fn fail_in_turn(run: Run, problems: &mut Vec<String>) -> BTreeMap<Ending, u32> {
    let healthy = run.clone().offloads();
    assert_eq!(judge(healthy.is_quiet()), Some(Ending::RightOnTheDevice), "{healthy}");
    let mut endings = BTreeMap::new();
    for rule in rules(&healthy.stats) {
        match run.clone().option(format!("--sim-fail={rule}")).finish_within(HANG) {
            None => problems.push(format!("--sim-fail={rule} hangs {healthy}")),
            Some(outcome) => match judge(&outcome) {
                None => problems.push(outcome.to_string()),
                // This run polled less often than the healthy one.
                Some(_) if !outcome.stderr.contains(INJECTED) => {}
                Some(ending) => *endings.entry(ending).or_default() += 1,
            },
        }
    }
    endings
}

fn sweep(vendor: Vendor) {
    let mut problems = Vec::new();
    for program in Build::newest().filter(|build| build.vendor() == vendor).flat_map(programs) {
        for (variant, run) in variants(&program) {
            let endings = fail_in_turn(run, &mut problems);
            println!(
                "{} {} {variant}: {endings:?}",
                program.build,
                program.path.file_name().unwrap().display()
            );
            assert!(
                endings.contains_key(&Ending::Explained) && endings.contains_key(&Ending::RightOnTheDevice)
            );
        }
    }
    assert!(problems.is_empty(), "{} runs ended badly:\n\n{}", problems.len(), problems.join("\n"));
}

/// libgomp exits when a free fails, and its exit handler would wait for the callback that it is in.
#[test]
fn a_free_that_fails_in_a_queues_callback_fails_the_next_wait() {
    for build in Build::newest() {
        let [_, openacc, _] = programs(build);
        let run = openacc.run().env("GOMPX_POOL_LIMIT", "0");
        // Earlier frees are of the synchronous region's block, and on AMD of stacks.
        let rule =
            if build.vendor() == Vendor::Nvidia { "cuMemFree:2" } else { "hsa_amd_memory_pool_free:6" };
        run.option(format!("--sim-fail={rule}")).finish().exited(1).says("queued work is lost");
    }
}

#[test]
fn nvidia() {
    sweep(Vendor::Nvidia);
}

#[test]
fn amd() {
    sweep(Vendor::Amd);
}
