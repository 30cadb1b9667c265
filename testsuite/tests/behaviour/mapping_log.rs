//! `--log-maps` says what happens to each mapping, and libgomp's fatal errors are explained in the program's terms.

use std::fs;

use gompx_testsuite::{Build, Outcome, Plugins, Run, Vendor, path};

const OPENMP: &str = "testsuite/programs/maps/openmp.c";
const OPENACC: &str = "testsuite/programs/maps/openacc.c";
const OPENMP_FORTRAN: &str = "testsuite/programs/maps/openmp.f90";
const OPENACC_FORTRAN: &str = "testsuite/programs/maps/openacc.f90";
const THREADS: &str = "testsuite/programs/maps/threads.c";

fn run(build: Build, source: &str) -> Run {
    let language = if source.contains("openacc") { "-fopenacc" } else { "-fopenmp" };
    build.compile(source, &["-O0", "-g", language]).run()
}

/// Replaces each `@mark` with the file and line of the comment that has that word.
fn with_places(source: &str, text: &str) -> String {
    let file = path(source).canonicalize().unwrap();
    let (program, file) = (fs::read_to_string(&file).unwrap(), file.display());
    let mut pieces = text.split('@');
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |text, piece| {
        let end = piece.find(|letter: char| !letter.is_ascii_lowercase() && letter != '-');
        let (mark, rest) = piece.split_at(end.unwrap_or(piece.len()));
        let is_marked =
            |line: &str| line.ends_with(&format!("/* {mark} */")) || line.ends_with(&format!("! {mark}"));
        let line = 1 + program.lines().position(is_marked).unwrap_or_else(|| panic!("{mark} marks no line"));
        format!("{text}{file}:{line}{rest}")
    })
}

/// Each expected line starts one line of the log, and only one. GCC chooses the order of a construct's items.
fn assert_logged(outcome: &Outcome, source: &str, expected: &[&str]) {
    for line in expected {
        let line = format!("gompx-map: {}", with_places(source, line));
        let count = outcome.stderr.lines().filter(|it| it.starts_with(&line)).count();
        assert_eq!(count, 1, "{line}\nin:\n{}", outcome.stderr);
    }
    outcome.never_says("unknown");
}

/// The run dies with libgomp's own message, after each part of the explanation.
fn assert_explained(build: Build, run: Run, source: &str, parts: &[&str], libgomp: &str) {
    let outcome = run.finish();
    outcome.exited(1).offloaded_through(&Plugins::Ours.file(build));
    let (explanation, fatal) = outcome.stderr.split_once("\nlibgomp: ").expect("libgomp ends the program");
    assert!(fatal.contains(libgomp), "{fatal}");
    for part in parts.iter().map(|part| with_places(source, part)) {
        assert!(explanation.contains(&part), "{part}\nin:\n{explanation}");
    }
}

#[test]
fn openmp_directives_and_routines() {
    let expected = [
        "@enter: target enter data on device 0: 'x[0:100]', 800 bytes: created; copied to the device; reference count 1",
        "@data: target data on device 0: 'y[0:100]', 800 bytes: created; reference count 1",
        "@region: target on device 0: 'x[0:100]', 800 bytes: found present, mapped by target enter data at @enter; reference count 2",
        "@region: target on device 0: 'y[0:100]', 800 bytes: found present, mapped by target data at @data; reference count 2",
        "@region: target on device 0: 'x[0:100]', 800 bytes: released, but not copied back; reference count 1",
        "@update: target update on device 0: 'x[0:10]', 80 bytes: found present, mapped by target enter data at @enter; copied from the device",
        "@update-unmapped: target update on device 0: 'unmapped[0:100]', 800 bytes: not present, so ignored",
        "@data: end target data on device 0: 'y[0:100]', 800 bytes: copied from the device; deleted",
        "@exit: target exit data on device 0: 'x[0:100]', 800 bytes: deleted",
        "@exit-again: target exit data on device 0: 'x[0:100]', 800 bytes: not present, so ignored",
        "@declared: target update on device 0: 'table[0:100]', 800 bytes: found present, mapped by its declaration; copied to the device; reference count infinite",
        "@alone: target on device 0: 'y[0:1]', 8 bytes: created; reference count 1",
        "@alone: target on device 0: 'y[0:1]', 8 bytes: copied from the device; deleted",
        "@alloc: omp_target_alloc on device 0: 800 bytes: allocated at 0x",
        "@memcpy: omp_target_memcpy on device 0: 8 bytes: copied from host 0x",
        "@associate: omp_target_associate_ptr on device 0: 'x[0:100]', 800 bytes: created; reference count infinite",
        "@disassociate: omp_target_disassociate_ptr on device 0: 'x': deleted",
        "@free: omp_target_free on device 0: the block at 0x",
    ];
    for build in Build::oldest_and_newest() {
        run(build, OPENMP).offloads().is_quiet();
        let plain = run(build, OPENMP).option("--log-maps").offloads();
        assert_logged(plain.freed_everything(), OPENMP, &expected);
        // The companion then makes directives of its own, which are not the program's.
        let separated =
            run(build, OPENMP).env("GOMPX_LOG_MAPS", "on").env("GOMPX_SEPARATE_MAPS", "on").offloads();
        assert_logged(&separated, OPENMP, &expected);
        assert_eq!(plain.stderr.lines().count(), separated.stderr.lines().count());
    }
}

#[test]
fn openacc_directives_and_routines() {
    let expected = [
        "@copyin: acc_copyin on device 0: 'x[0:100]', 400 bytes: created; copied to the device; reference count 1",
        "@data: acc data on device 0: 'x[0:100]', 400 bytes: found present, mapped by acc_copyin at @copyin; reference count 2",
        "@region: acc compute on device 0: 'x[0:100]', 400 bytes: released; reference count 2",
        "@copyout: acc_copyout on device 0: 'x[0:100]', 400 bytes: released, but not copied back; reference count 1",
        "@delete-structured: acc_delete on device 0: 'x[0:100]', 400 bytes: released; reference count 1",
        "@update: acc update on device 0: 'x[0:1]', 4 bytes: found present, mapped by acc_copyin at @copyin; copied from the device",
        "@data: acc end data on device 0: 'x[0:100]', 400 bytes: copied from the device; deleted",
    ];
    for build in Build::oldest_and_newest() {
        // The program's sum is right under every seed only if all of its queues reach libgomp.
        for seed in 0..4 {
            let outcome = run(build, OPENACC).option("--log-maps").seed(seed).offloads();
            // libgomp carries out the directive by calling that routine.
            assert_logged(outcome.never_says("acc_update_self"), OPENACC, &expected);
        }
    }
}

#[test]
fn fortran_arrays_without_their_descriptors() {
    let expected = [
        "@enter: target enter data on device 0: 'field(1:50)', 400 bytes: created; copied to the device; reference count 1",
        "@region: target on device 0: 'field(1:50)', 400 bytes: found present, mapped by target enter data at @enter; reference count 2",
        "@region: target on device 0: 'field(1:50)', 400 bytes: released, but not copied back; reference count 1",
        "@exit: target exit data on device 0: 'field(1:50)', 400 bytes: copied from the device; deleted",
    ];
    for build in Build::oldest_and_newest() {
        let outcome = run(build, OPENMP_FORTRAN).option("--log-maps").offloads();
        assert_logged(&outcome, OPENMP_FORTRAN, &expected);
        assert_eq!(outcome.stderr.lines().count(), expected.len(), "{}", outcome.stderr);
    }
}

#[test]
fn fortran_routines_at_the_programs_own_lines() {
    let expected = [
        "@copyin: acc_copyin on device 0: 'field(1:50)', 400 bytes: created; copied to the device; reference count 1",
        "@copyout: acc_copyout on device 0: 'field(1:50)', 400 bytes: copied from the device; deleted",
    ];
    for build in Build::oldest_and_newest() {
        assert_logged(
            &run(build, OPENACC_FORTRAN).option("--log-maps").offloads(),
            OPENACC_FORTRAN,
            &expected,
        );
    }
}

#[test]
fn counts_add_up_across_threads_and_deferred_regions() {
    let expected = ["@enter: target enter data on device 0: '", "@exit: target exit data on device 0: '"];
    for build in Build::oldest_and_newest() {
        let outcome = build.compile(THREADS, &["-O2", "-g"]).run().option("--log-maps").offloads();
        assert_logged(outcome.never_says("gompx: ").never_says("ignored"), THREADS, &expected);
        for once in ["input[0:64]', 256 bytes: created", "input[0:64]', 256 bytes: deleted"] {
            assert_eq!(outcome.stderr.matches(once).count(), 1, "{once}");
        }
        assert_eq!(outcome.stderr.matches("4 bytes: copied from the device; deleted").count(), 4 * 20);
    }
}

#[test]
fn without_debug_information_items_have_numbers() {
    for build in Build::newest() {
        let outcome = build.compile(OPENMP_FORTRAN, &["-O2"]).run().option("--log-maps").offloads();
        outcome.says(" (openmp): ").says("target enter data on device 0: item 1 at 0x");
    }
}

#[test]
fn a_sharing_device_copies_nothing() {
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let program = build.compile("examples/conjugate_gradient.c", &["-O0", "-g"]);
        let run = program.run().on("nvidia-coherent").env("GOMP_RUNTIME_USM", "enabled").option("--log-maps");
        run.offloads().says("bytes: shared with the host, so not copied").never_says("created");
    }
}

#[test]
fn extending_a_mapping_names_both_constructs() {
    let first = "'y[0:50]' (400 bytes, ";
    let extend = [
        "target at @extend maps 'y[0:100]' (800 bytes, ",
        first,
        "by target enter data at @half.",
        "cannot grow",
    ];
    let update = [
        "target update at @update-more updates 'y[0:100]' (800 bytes, ",
        first,
        "by target enter data at @half.",
    ];
    for build in Build::oldest_and_newest() {
        let extending = run(build, OPENMP).args(["extend"]);
        for option in ["--log-maps", "--report"] {
            assert_explained(build, extending.clone().option(option), OPENMP, &extend, "is already mapped");
        }
        let updating = run(build, OPENMP).option("--log-maps").args(["update"]);
        assert_explained(build, updating, OPENMP, &update, "Trying to update");
    }
}

#[test]
fn data_that_openacc_needs_and_does_not_find() {
    for build in Build::oldest_and_newest() {
        let (run, absent) = (run(build, OPENACC).option("--log-maps"), "which is not present on device 0");
        let clause = ["acc compute at @not-present needs 'x[0:100]' (400 bytes, ", absent];
        assert_explained(build, run.clone().args(["present"]), OPENACC, &clause, "present clause");
        let routine = ["acc_update_device at @not-mapped updates 'x[0:100]' (400 bytes, ", absent];
        assert_explained(build, run.args(["update"]), OPENACC, &routine, "is not mapped");
    }
}

#[test]
fn a_pointer_left_mapped_in_a_frame_that_has_gone() {
    let parts = [
        "at @scratch maps 'work(1:1000)' (8000 bytes, ",
        "the pointer to '",
        "by acc enter data at @upload.",
        "since returned",
    ];
    for build in Build::oldest_and_newest() {
        let run = run(build, OPENACC_FORTRAN).option("--log-maps").args(["stale"]);
        assert_explained(build, run, OPENACC_FORTRAN, &parts, "is already mapped");
    }
}
