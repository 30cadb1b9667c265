//! `--check` names mistakes in the program's terms, says nothing of correct code, and suits a CI job.

use std::fs;

use gompx_testsuite::{Build, Outcome, Plugins, Program, Run, Vendor, path};
use serde_json::json;

use crate::{file, json, scratch};

const C: &str = "testsuite/programs/checker/mistakes.c";
const FORTRAN: &str = "testsuite/programs/checker/mistakes.f90";
const OPENMP: &[&str] = &["-O1", "-g"];
const OPENACC: &[&str] = &["-O1", "-g", "-fopenacc"];

/// What a comment in a program asks for.
struct Expected {
    case: String,
    line: usize,
    severity: String,
    kind: String,
    text: String,
}

fn expected(source: &str, holds: impl Fn(&str) -> bool) -> Vec<Expected> {
    let text = fs::read_to_string(path(source)).unwrap();
    let parse = |(line, number): (&str, usize)| {
        let comment = line.rsplit_once(" /* ").or(line.rsplit_once(" ! "))?.1.trim_end_matches(" */");
        let (names, finding) = comment.split_once(": ")?;
        let [severity @ ("error" | "warning"), kind, text] = Vec::from_iter(finding.splitn(3, ' '))[..]
        else {
            return None;
        };
        let (condition, case) = names.split_once(' ').unwrap_or(("", names));
        let [case, severity, kind, text] = [case, severity, kind, text].map(String::from);
        (condition.is_empty() || holds(condition)).then_some(Expected {
            case,
            line: number,
            severity,
            kind,
            text,
        })
    };
    text.lines().zip(1..).filter_map(parse).collect()
}

fn compile(build: Build, source: &str, flags: &[&str]) -> Program {
    build.compile(
        source,
        &[flags, if source == FORTRAN { &["-cpp", "-ffree-line-length-none"] } else { &[] }].concat(),
    )
}

fn checked(run: Run, build: Build) -> Outcome {
    let outcome = run.option("--check").finish();
    outcome.offloaded_through(&Plugins::Ours.file(build));
    outcome
}

/// Each case has its finding at its line, and no other.
fn names_every_mistake(builds: impl Iterator<Item = Build>, source: &str, flags: &[&str]) {
    let mut wrong = Vec::new();
    for build in builds {
        let interface = if flags.contains(&"-fopenacc") { "acc" } else { "omp" };
        let has_lanes = build.vendor() == Vendor::Nvidia && !flags.contains(&"-O0");
        let cases = expected(source, |it| it == interface || it == "lanes" && has_lanes);
        assert!(cases.len() >= 22);
        let program = compile(build, source, flags);
        for Expected { case, line, severity, kind, text } in cases {
            let outcome = checked(program.run().args([&case]), build);
            let findings = Vec::from_iter(
                outcome.stderr.lines().filter(|it| it.starts_with("gompx-check: ") && it.ends_with(']')),
            );
            let start = format!(
                "gompx-check: {severity}: {}:{line}: ",
                path(source).canonicalize().unwrap().display()
            );
            let is_named = matches!(findings[..], [only] if only.starts_with(&start) && only.ends_with(&format!("[{kind}]")));
            // Where the optimiser has lost a parameter, the name is that of the caller's variable.
            if !is_named
                || !outcome.stderr.replace("main::", "").contains(&text)
                || outcome.status.code() != Some((severity == "error").into())
            {
                wrong.push(format!(
                    "{build} {case}: wanted {start}{text} [{kind}], but {}:\n{}",
                    outcome.status, outcome.stderr
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn mistakes_in_openmp_and_c() {
    names_every_mistake(Build::oldest_and_newest(), C, OPENMP);
}

#[test]
fn mistakes_in_unoptimised_code() {
    names_every_mistake(Build::newest(), C, &["-O0", "-g"]);
}

#[test]
fn mistakes_in_openacc_and_c() {
    names_every_mistake(Build::newest(), C, OPENACC);
}

#[test]
fn mistakes_in_openmp_and_fortran() {
    names_every_mistake(Build::newest(), FORTRAN, OPENMP);
}

#[test]
fn mistakes_in_openacc_and_fortran() {
    names_every_mistake(Build::newest(), FORTRAN, OPENACC);
}

#[test]
fn correct_code_that_looks_wrong() {
    for build in Build::oldest_and_newest() {
        for flags in [&["-O0"][..], &["-O2", "-w"], &["-O2", "-w", "-fopenacc"]] {
            let run =
                build.compile("testsuite/programs/checker/correct.c", flags).run().option("--check-strict");
            (0..3).for_each(|seed| _ = run.clone().seed(seed).offloads().is_quiet());
        }
    }
}

#[test]
fn an_atomic_store_for_a_newer_nvidia_gpu_is_no_race() {
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let flags = ["-O2", "-w", "-foffload-options=nvptx-none=-march=sm_80"];
        build
            .compile("testsuite/programs/checker/correct.c", &flags)
            .run()
            .option("--check-strict")
            .offloads()
            .is_quiet();
    }
}

#[test]
fn the_examples_have_no_findings() {
    let examples = [
        ("conjugate_gradient.c", &["4"][..]),
        ("heat_stencil.f90", &["13", "3"]),
        ("stream_triad.cpp", &["1111", "1"]),
    ];
    for build in Build::oldest_and_newest() {
        for (source, arguments) in examples {
            let run = build
                .compile(&format!("examples/{source}"), &["-O2"])
                .run()
                .args(arguments)
                .option("--check-strict");
            run.clone().offloads().is_quiet();
            run.option("--fast-kernels").offloads().is_quiet();
        }
    }
}

#[test]
fn a_race_is_found_under_every_seed() {
    for build in Build::newest() {
        let run = compile(build, C, OPENMP).run().args(["in_place"]);
        (1..6).for_each(|seed| _ = checked(run.clone().seed(seed), build).exited(1).says(" reads it here"));
    }
}

#[test]
fn races_are_found_in_memory_that_the_device_shares() {
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let run = compile(build, C, OPENMP).run().on("nvidia-coherent").env("GOMP_RUNTIME_USM", "enabled");
        checked(run.clone().args(["in_place"]), build).exited(1).says("writes 'y[");
        checked(run.args(["missing_update_to"]), build).succeeded().is_quiet();
    }
}

#[test]
fn without_debug_information_a_finding_names_the_function_and_the_item() {
    for build in Build::newest().take(1) {
        let run = compile(build, C, &["-O1"]).run().args(["from_for_tofrom"]);
        checked(run, build)
            .exited(1)
            .says("error: from_for_tofrom+0x")
            .says(" of 'target' at from_for_tofrom+0x");
    }
}

fn one_build() -> (Build, Run) {
    let build = Build::newest().next().expect("there is a toolchain");
    (build, compile(build, C, OPENMP).run())
}

#[test]
fn it_works_with_the_address_sanitizer() {
    for build in Build::newest().take(1) {
        let flags = ["-O1", "-g", "-fsanitize=address"];
        let run = compile(build, C, &flags).run().env("ASAN_OPTIONS", "detect_leaks=0");
        checked(run.clone().args(["freed_while_mapped"]), build).succeeded().never_says("AddressSanitizer");
        checked(run.args(["host_overrun"]), build).exited(1).says("[host-overrun]");
    }
}

#[test]
fn a_temporary_in_a_smaller_variables_stack_slot_is_no_overrun() {
    for build in Build::newest().take(1) {
        let program = build.compile("testsuite/programs/checker/shared_slot.f90", &["-O2", "-g"]);
        program.run().option("--check-strict").offloads().is_quiet();
    }
}

#[test]
fn an_array_that_gcc_describes_wrongly_is_no_overrun() {
    for build in Build::oldest_and_newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let program = build.compile("testsuite/programs/checker/wrong_bounds.c", &["-O0", "-g"]);
        program.run().option("--check-strict").offloads().is_quiet();
    }
}

#[test]
fn a_warning_fails_only_a_strict_run() {
    let (build, run) = one_build();
    let run = run.args(["to_for_tofrom"]);
    checked(run.clone(), build).succeeded().says("gompx-check: 1 warning\n");
    checked(run.option("--check-strict"), build).exited(1);
}

#[test]
fn a_finding_can_be_suppressed_and_a_bad_list_is_refused() {
    let (directory, (build, run)) = (scratch(), one_build());
    let with = |list| {
        run.clone().args(["in_place"]).option("--check-suppress").option(file(&directory, "list", list))
    };
    checked(with("# known\r\nRace checker/mistakes.c\r\n"), build).succeeded().is_quiet();
    checked(with("race other.c\nstale-data"), build).exited(1);
    with("races").finish().exited(2).says("line 1: 'races' is no kind of finding");
}

#[test]
fn findings_go_to_json_and_sarif_even_if_the_program_dies() {
    let (directory, (build, run)) = (scratch(), one_build());
    let [plain, sarif] = ["a \"b\".json", "c.sarif"].map(|name| file(&directory, name, "an earlier run's"));
    let run = run.option("--check-json").option(&plain).option("--check-sarif").option(&sarif);
    for Expected { case, line, kind, .. } in
        expected(C, |_| false).iter().filter(|it| it.case.starts_with(['i', 'h']))
    {
        checked(run.clone().args([case]), build).exited(1);
        let (document, result) = (json(&plain), &json(&sarif)["runs"][0]["results"][0]);
        let found = &document["findings"][0];
        assert_eq!(
            json!([document["complete"], found["kind"], found["severity"], found["line"]]),
            json!([true, kind, "error", line])
        );
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(
            json!([result["ruleId"], result["level"], place["region"]["startLine"]]),
            json!([kind, "error", line])
        );
        assert!(place["artifactLocation"]["uri"].as_str().unwrap().ends_with("/checker/mistakes.c"));
    }
}

#[test]
fn a_run_that_checked_no_kernel_says_so() {
    let run = one_build().1.args(["in_place"]).env("OMP_TARGET_OFFLOAD", "disabled");
    let outcome = run.clone().option("--check").finish();
    assert_eq!(outcome.succeeded().says("no kernel ran on a software GPU").stats.kernels, 0);
    run.option("--check-strict").finish().exited(1);
}

#[test]
fn a_script_leaves_the_word_to_the_program_that_it_starts() {
    let run = one_build().1.under(["/bin/sh", "-c", r#""$0" "$1"; echo "status $?""#]).args(["in_place"]);
    run.option("--check-strict")
        .finish()
        .succeeded()
        .prints("status 1\n")
        .says("[race]")
        .never_says("no kernel");
}

#[test]
fn without_the_checker_the_pool_does_not_hide_freed_memory() {
    for build in Build::oldest_and_newest() {
        for case in ["freed", "after-unmap"] {
            let run =
                build.compile("testsuite/programs/failing/mistakes.c", &["-O2", "-g"]).run().args([case]);
            run.finish().says("in a block that has been freed").offloaded_through(&Plugins::Ours.file(build));
        }
    }
}
