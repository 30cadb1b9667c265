//! The programs that check themselves, with every compiler, at -O0 and -O2, on our plugins and on GCC's.

use std::fs;

use gompx_testsuite::{Build, Plugins, path};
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
    for (build, level) in Build::all().flat_map(|build| [(build, "-O0"), (build, "-O2")]) {
        for plugins in [Plugins::Ours, Plugins::Stock] {
            let name = |source: &str| {
                format!("{}::{build}::{}::{plugins:?}", source.rsplit('/').next().unwrap(), &level[1..])
            };
            for (source, arguments) in EXAMPLES {
                trials.push(Trial::test(name(source), move || {
                    example(build, level, plugins, source, arguments);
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

fn example(build: Build, level: &str, plugins: Plugins, source: &str, arguments: &[&str]) {
    let run = build.compile(source, &[level]).run().with(plugins).args(arguments);
    for seed in 0..EXAMPLE_SEEDS {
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
    for seed in 0..PROGRAM_SEEDS {
        let outcome = run.clone().seed(seed).offloads();
        if plugins == Plugins::Ours {
            assert_eq!(outcome.is_quiet().stats.leaked_bytes, 0, "{outcome}");
        }
    }
    Completion::Completed
}
