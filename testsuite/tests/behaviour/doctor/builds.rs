//! Flags and linkers that damage a program, or keep it from linking.

use std::fs;
use std::process::Command;

use gompx_testsuite::{Build, Program, Vendor, path};

use super::{EVERYDAY, as_if_real, everyday, newest, on, region};
use crate::scratch;

const UNMAPPABLE: &str = "Cannot map target functions or variables";

/// The system's other linkers can load the linker plugin only of a GCC that was built for its C library.
fn for_any_linker() -> impl Iterator<Item = Build> {
    Build::oldest().filter(|build| build.vendor() == Vendor::Nvidia)
}

#[test]
fn gc_sections_drops_the_table_of_regions() {
    for build in Build::newest() {
        let program = everyday(build, &["-Wl,--gc-sections"]);
        on(build.machine(), &program).objects("has dropped the table of regions", "-Wl,--no-gc-sections");
        program.run().finish().exited(1).says(UNMAPPABLE);
        everyday(build, &["-Wl,--gc-sections", "-Wl,--no-gc-sections"]).run().offloads();
    }
}

#[test]
fn a_stack_protector_is_named_by_the_doctor_and_by_the_run() {
    for build in newest("nvptx").filter(|build| build.release() >= 16) {
        let program = everyday(build, &["-fstack-protector-strong"]);
        on("h100", &program).objects("compiled with a stack protector", "-fno-stack-protector");
        program.run().finish().exited(1).says("Compile with -fno-stack-protector");
        everyday(build, &["-fstack-protector-strong", "-fno-stack-protector"]).run().offloads();

        let harmless =
            build.compile("testsuite/programs/doctor/unused_array.c", &["-O1", "-fstack-protector-strong"]);
        on("h100", &harmless).approves();
        harmless.run().offloads();
    }
}

#[test]
fn address_sanitizer_accepts_the_companion_and_is_doubted_on_a_real_nvidia_driver() {
    for build in newest("nvptx") {
        let program = everyday(build, &["-fsanitize=address"]);
        program.run().env("ASAN_OPTIONS", "detect_leaks=1").offloads().is_quiet();
        on("h100", &program).approves().says("will offload");
        as_if_real(&program)
            .approves()
            .finds("unknown:", "AddressSanitizer", "protect_shadow_gap=0")
            .says("cannot be sure");
        as_if_real(&program).env("ASAN_OPTIONS", "protect_shadow_gap=0").approves().says("will offload");
    }
}

#[test]
fn an_openacc_program_without_an_image_is_not_said_to_run_on_the_host() {
    for build in newest("nvptx") {
        let program = region(build, &["-DOPENACC", "-fopenacc", "-foffload=disable"]);
        let error = "target function wasn't mapped";
        on("h100", &program).objects(error, "-foffload=nvptx-none").never_says("on the host");
        program.run().finish().exited(1).says(error);
    }
}

/// The flags that fail, the error as the manual has it, and the flags that cure it.
const LINK_ERRORS: [(&str, &str, &str, &str); 6] = [
    (
        LIBRARIES,
        "-foffload-options=-lm",
        "unresolved symbol __atomic_compare_exchange_16",
        "-foffload-options=nvptx-none=-latomic",
    ),
    (LIBRARIES, "-foffload-options=nvptx-none=-latomic", "unresolved symbol erf", "-foffload-options=-lm"),
    (EVERYDAY, "-fcf-protection=full", "is not supported for this target", "-fcf-protection=none"),
    (EVERYDAY, "-fsanitize=undefined", "unresolved symbol __ubsan_handle_", "-fno-sanitize=undefined"),
    (EVERYDAY, "-fprofile-arcs", "has been referenced in offloaded code", "-fno-profile-arcs"),
    (
        "testsuite/programs/doctor/region.c",
        "-fopenacc",
        "either '-fopenacc' or '-fopenmp' must be set",
        "-fno-openacc",
    ),
];
const LIBRARIES: &str = "testsuite/programs/doctor/libraries.c";

#[test]
#[cfg(target_arch = "x86_64")]
fn the_manual_has_each_link_error_and_a_flag_that_cures_it() {
    let (manual, directory) = (fs::read_to_string(path("docs/troubleshooting.md")).unwrap(), scratch());
    for build in Build::oldest_and_newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        // Later releases pass the host's -lm on.
        let applies = |&(.., cure): &(_, _, _, &str)| build.release() == 12 || !cure.ends_with("-lm");
        for (source, flag, error, cure) in LINK_ERRORS.into_iter().filter(applies) {
            let program = Program { build, path: directory.path().join("program") };
            let link = |flags: &[&str]| {
                let mut gcc = Command::new(build.toolchain.directory().join("bin/gcc"));
                gcc.env("LC_ALL", "C").current_dir(&directory).args([
                    "-O1",
                    "-fopenmp",
                    "-foffload=nvptx-none",
                ]);
                gcc.arg(path(source)).args(flags).args(["-lm", "-o"]).arg(&program.path).output().unwrap()
            };
            let failure = String::from_utf8(link(&[flag]).stderr).unwrap();
            assert!(failure.contains(error), "{flag}: {failure}");
            assert!(manual.lines().any(|row| row.contains(error) && row.contains(cure)), "{error}: {cure}");
            assert!(link(&[flag, cure]).status.success(), "{flag} {cure}");
            program.run().offloads();
        }
    }
}

#[test]
fn the_manuals_flags_cure_gccs_sincos_in_a_simd_loop() {
    let cure = "-fno-builtin-sin -fno-builtin-sinf";
    assert!(fs::read_to_string(path("docs/troubleshooting.md")).unwrap().contains(cure));
    for build in newest("nvptx").filter(|build| build.release() <= 16) {
        let source = "testsuite/programs/doctor/sincos.c";
        let wrong = build.compile(source, &["-O2"]).run().finish();
        assert_eq!(wrong.exited(1).stats.kernels, 1);
        build.compile(source, &Vec::from_iter(cure.split(' ').chain(["-O2"]))).run().offloads();
    }
}

mod with_lld {
    use super::*;

    #[test]
    fn the_linker_is_named_as_the_cause() {
        for build in Build::newest() {
            let program = everyday(build, &["-fuse-ld=lld"]);
            on(build.machine(), &program)
                .objects("linked by lld", "-fuse-ld=bfd")
                .never_says("offload compiler")
                .never_says("Rebuild");
            assert_eq!(program.run().finish().stats.kernels, 0);
        }
        for build in for_any_linker() {
            everyday(build, &["-fuse-ld=lld", "-fuse-ld=bfd"]).run().offloads();
        }
    }

    #[test]
    fn a_program_whose_library_alone_has_an_image_offloads_in_part() {
        for build in newest("nvptx") {
            let library = build.compile("testsuite/programs/special/library.c", &["-O2", "-shared", "-fPIC"]);
            let program =
                region(build, &["-fuse-ld=lld", "-Wl,--no-as-needed", library.path.to_str().unwrap()]);
            on("h100", &program)
                .approves()
                .finds("warning:", "linked by lld", "-fuse-ld=bfd")
                .says("Only a part of");
        }
    }
}

mod with_mold {
    use super::*;

    #[test]
    fn the_linker_is_named_as_the_cause() {
        let version = Command::new(crate::tool("mold")).arg("--version").output().unwrap().stdout;
        for build in for_any_linker() {
            let program = everyday(build, &["-fuse-ld=mold"]);
            if version.starts_with(b"mold 1.") {
                on("h100", &program)
                    .objects("linked by mold 1.", "-fuse-ld=bfd")
                    .never_says("offload compiler");
                assert_eq!(program.run().finish().stats.kernels, 0);
            } else {
                on("h100", &program).approves();
                program.run().offloads();
            }
            let optimised = everyday(build, &["-fuse-ld=mold", "-flto"]);
            on("h100", &optimised).objects("in the wrong place", "-fuse-ld=bfd").says("mold ");
            optimised.run().finish().exited(1).says(UNMAPPABLE);
        }
    }
}
