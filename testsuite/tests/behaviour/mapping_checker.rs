//! A software GPU says what a bad address is, and which line of the program used it.

use std::fs;

use gompx_testsuite::{Build, Outcome, Plugins, Run, path};

const MISTAKES: &str = "testsuite/programs/failing/mistakes.c";

/// The file and line that the comment `/* case */` marks.
fn place(source: &str, case: &str) -> String {
    let (text, mark) = (fs::read_to_string(path(source)).unwrap(), format!("/* {case} */"));
    let line = 1 + text.lines().position(|line| line.ends_with(&mark)).expect("the line is marked");
    format!(" at {}:{line}", path(source).canonicalize().unwrap().display())
}

fn faults(source: &str, case: &str, set_up: fn(Run) -> Run) -> Vec<Outcome> {
    let fault = |build: Build| {
        let outcome = set_up(build.compile(source, &["-O2", "-g"]).run()).args([case]).finish();
        outcome.exited(1).says(&place(source, case)).offloaded_through(&Plugins::Ours.file(build));
        outcome
    };
    Build::oldest_and_newest().map(fault).collect()
}

fn found_anyway(case: &str) -> Vec<Outcome> {
    faults(MISTAKES, case, |run| run)
}

fn found_by_check(case: &str) -> Vec<Outcome> {
    faults(MISTAKES, case, |run| run.env("GOMPX_POOL_LIMIT", "0"))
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
