//! The programs that check themselves, with every compiler, on our plugins and on GCC's.
//! The oldest and the newest compiler also get -O0, more seeds, and our plugins without the companion.

use std::fs;

use gompx_testsuite::{Build, Plugins, Run, path};
use libtest_mimic::{Arguments, Completion, Trial};

const EXAMPLE_SEEDS: u64 = 20;
const PROGRAM_SEEDS: u64 = 2;
/// As in check.h.
const SKIPPED: i32 = 77;

/// With sizes that suit a software GPU.
const EXAMPLES: [(&str, &[&str]); 3] = [
    ("examples/conjugate_gradient.c", &["4"]),
    ("examples/heat_stencil.f90", &["13", "3"]),
    ("examples/stream_triad.cpp", &["1111", "1"]),
];

fn main() {
    let mut programs = Vec::from_iter(
        fs::read_dir(path("testsuite/programs/openmp"))
            .unwrap()
            .map(|entry| format!("testsuite/programs/openmp/{}", entry.unwrap().file_name().display())),
    );
    programs.sort();

    let mut trials = Vec::new();
    let is_thorough = |build: Build| !["13", "14", "15"].contains(&&*build.toolchain.name);
    let builds = Build::all().flat_map(|build| [(build, "-O0"), (build, "-O2")]);
    for (build, level) in builds.filter(|&(build, level)| is_thorough(build) || level == "-O2") {
        let seeds = if is_thorough(build) { EXAMPLE_SEEDS } else { PROGRAM_SEEDS };
        let alone = (is_thorough(build) && level == "-O2").then_some(Plugins::Alone);
        for plugins in [Plugins::Ours, Plugins::Stock].into_iter().chain(alone) {
            let name = |source: &str| {
                format!("{}::{build}::{}::{plugins:?}", source.rsplit('/').next().unwrap(), &level[1..])
            };
            for (source, arguments) in EXAMPLES {
                trials.push(Trial::test(name(source), move || {
                    example(build.compile(source, &[level]).run().with(plugins).args(arguments), seeds);
                    Ok(())
                }));
            }
            for source in programs.clone() {
                trials.push(Trial::ignorable_test(name(&source), move || {
                    Ok(program(build, level, plugins, &source))
                }));
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn example(run: Run, seeds: u64) {
    for seed in 0..seeds {
        let outcome = run.clone().seed(seed).offloads();
        assert!(
            outcome.stdout.contains("on the device") && outcome.stdout.ends_with(": right\n"),
            "{outcome}"
        );
    }
}

fn program(build: Build, level: &str, plugins: Plugins, source: &str) -> Completion {
    let run = build.compile(source, &[level]).run().with(plugins).on(build.largest_machine());
    if run.clone().env("OMP_TARGET_OFFLOAD", "disabled").finish().status.code() == Some(SKIPPED) {
        return Completion::ignored_with("this GCC lacks the feature");
    }
    if plugins == Plugins::Stock && source.ends_with("indirect.c") && build.release() < 16 {
        return Completion::ignored_with("GCC's plugin lets teams race with team 0, which builds the table");
    }
    for seed in 0..PROGRAM_SEEDS {
        let outcome = run.clone().seed(seed).offloads();
        if plugins != Plugins::Stock {
            outcome.is_quiet().freed_everything();
        }
    }
    Completion::Completed
}
