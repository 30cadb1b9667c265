//! A software GPU says what a bad address is, and which line of the program used it.

use std::fs;

use gompx_testsuite::{Build, Outcome, Plugins, Run, path};

const MISTAKES: &str = "testsuite/programs/failing/mistakes.c";
const OPENACC_MISTAKE: &str = "testsuite/programs/failing/openacc_overrun.c";

/// The file and line that the comment `/* case */` marks.
fn place(source: &str, case: &str) -> String {
    let (text, mark) = (fs::read_to_string(path(source)).unwrap(), format!("/* {case} */"));
    let line = 1 + text.lines().position(|line| line.ends_with(&mark)).expect("the line is marked");
    format!(" at {}:{line}", path(source).canonicalize().unwrap().display())
}

fn faults(case: &str, set_up: fn(Run) -> Run) -> Vec<Outcome> {
    let fault = |build: Build| {
        let outcome = set_up(build.compile(MISTAKES, &["-O2", "-g"]).run()).args([case]).finish();
        outcome.exited(1).says(&place(MISTAKES, case)).offloaded_through(&Plugins::Ours.file(build));
        outcome
    };
    Build::oldest_and_newest().map(fault).collect()
}

fn found_anyway(case: &str) -> Vec<Outcome> {
    faults(case, |run| run)
}

fn found_by_check(case: &str) -> Vec<Outcome> {
    faults(case, |run| run.option("--check"))
}

#[test]
fn a_host_pointer_that_was_not_mapped() {
    for outcome in found_anyway("unmapped") {
        outcome.says("illegal write at address 0x").says("host memory that this GPU cannot reach");
    }
}

#[test]
fn a_fault_in_a_library_routine_has_the_programs_line_too() {
    for outcome in found_anyway("in-library") {
        outcome.says("\n  in memset").says("\n  called from main");
    }
}

#[test]
fn past_the_end_of_a_block() {
    for outcome in found_by_check("past-block") {
        outcome.says("past the end of the 400-byte block at 0x").says("(offset 400)");
    }
}

#[test]
fn before_the_start_of_a_block() {
    for outcome in found_by_check("before-block") {
        outcome.says("before the start of the 400-byte block at 0x").says("(offset -4)");
    }
}

#[test]
fn leaving_an_array_section_for_its_neighbour() {
    for outcome in ["past-section", "past-entered"].into_iter().flat_map(found_by_check) {
        outcome.says("past the end of the 400-byte block at 0x").says("(offset 400)");
    }
    for outcome in found_by_check("before-section") {
        outcome.says("before the start of the 200-byte block at 0x").says("(offset -200)");
    }
}

#[test]
fn leaving_the_section_of_an_openacc_data_region() {
    for build in Build::oldest_and_newest() {
        let run = build.compile(OPENACC_MISTAKE, &["-O2", "-g", "-fopenacc"]).run().option("--check");
        run.clone().args(["99"]).offloads().is_quiet().freed_everything();
        let outcome = run.args(["100"]).finish();
        outcome
            .exited(1)
            .says("past the end of the 400-byte block")
            .says(&place(OPENACC_MISTAKE, "past-section"));
    }
}

#[test]
fn checking_copies_nothing_more_or_less_back() {
    for build in Build::newest() {
        let run = build.program("sweep/openmp.c").run();
        let [plain, checked] = [run.clone(), run.option("--check")].map(Run::offloads);
        checked.is_quiet().prints(&plain.stdout).freed_everything();
        assert_eq!(checked.stats.bytes_from_device, plain.stats.bytes_from_device);
    }
}

#[test]
fn freed_memory() {
    for outcome in ["freed", "after-unmap"].into_iter().flat_map(found_by_check) {
        outcome.says("which has been freed (offset 4)");
    }
}

#[test]
fn a_recursion_into_another_threads_stack() {
    for outcome in found_anyway("recursion") {
        outcome.says("thread 2, lane 0: stack overflow: address 0x").says(" times\n");
    }
}

#[test]
fn a_frame_larger_than_the_stack() {
    for outcome in found_anyway("large-frame") {
        outcome.says("stack overflow: address 0x").says("\n  in large_frame");
    }
}
