//! Shared memory, beyond the matrix of docs/reference/memory-tables.md.

use gompx_testsuite::{Build, Plugins, Program, Run, Vendor, path};

use crate::{file, scratch};

fn zero_copy(build: Build, mode: &str) -> Run {
    build.program("memory/zero_copy.c").run().env("GOMP_RUNTIME_USM", mode)
}

fn with_requires(vendor: Vendor) -> impl Iterator<Item = Build> {
    Build::of(vendor).filter(|build| build.release() >= 13 && build.target != "gfx906")
}

fn migrating_machine(build: Build) -> &'static str {
    if build.vendor() == Vendor::Nvidia { "nvidia-hmm" } else { "amd-discrete" }
}

fn hints(build: Build, mode: &str) -> Run {
    let program = build.link_with_companion("testsuite/programs/special/hints.cpp");
    program.run().with(Plugins::Alone).on(migrating_machine(build)).args([mode])
}

#[test]
fn zero_copy_moves_almost_nothing() {
    for (target, machine, mode, shares) in [
        ("gfx9-generic", "amd-apu", "Auto ", true),
        ("nvptx", "nvidia-coherent", "ENABLED", true),
        ("nvptx", "nvidia-coherent", "disabled", false),
        ("nvptx", "nvidia-discrete", "enabled", false),
    ] {
        for (build, plugins) in
            Build::for_target(target).flat_map(|build| [(build, Plugins::Alone), (build, Plugins::Ours)])
        {
            let stats = zero_copy(build, mode).on(machine).with(plugins).offloads().stats;
            let moved = [stats.bytes_to_device, stats.bytes_from_device];
            assert!(
                if shares { moved[0] + moved[1] < 64 << 10 } else { moved[0].min(moved[1]) >= 8 << 20 },
                "{build} {machine}: {moved:?}"
            );
        }
    }
}

#[test]
fn the_reason_for_copying_is_kept() {
    for build in Build::of(Vendor::Nvidia) {
        let alone = |run: Run| {
            run.on("nvidia-hmm")
                .with(Plugins::Alone)
                .env("GOMP_RUNTIME_USM", "enabled")
                .env("GOMP_DEBUG", "1")
        };
        alone(build.program("memory/variables.c").run())
            .offloads()
            .says("variables has 'declare target' variables");
        let run = alone(build.program("memory/zero_copy.c").run());
        run.clone()
            .env("OMP_TARGET_OFFLOAD", "Mandatory")
            .offloads()
            .prints("copies\n")
            .says("mandatory would make");
        let mixed = run.clone().on("nvidia-mixed").offloads();
        mixed.says("no access to pageable memory");
        if build.release() < 17 {
            mixed.says("another device of this vendor copies");
        } else {
            run.env("GOMP_RUNTIME_USM", " enabled").offloads().prints("copies\n").says("a space before");
        }
    }
}

#[test]
fn openacc_stays_right() {
    for (build, plugins) in
        Build::of(Vendor::Nvidia).flat_map(|build| [(build, Plugins::Alone), (build, Plugins::Ours)])
    {
        let source = "testsuite/programs/special/beside_openacc.c";
        let after_openmp = |select, expected| {
            let library = Build { target: "host", ..build }
                .compile(source, &["-fopenacc", "-foffload=nvptx-none", "-shared", "-fPIC", select]);
            let run = build.compile(source, &[library.path.to_str().unwrap()]).run().on("nvidia-hmm");
            run.with(plugins).args([expected]).env("GOMP_RUNTIME_USM", "enabled").offloads()
        };
        let mapping = if plugins == Plugins::Alone { "copies\n" } else { "zero-copy\n" };
        after_openmp("-DSELECT", "9").is_quiet().prints(mapping);
        after_openmp("-USELECT", "-9").says("OpenACC gets no NVIDIA devices").prints(mapping);
    }
}

#[test]
fn a_late_library_with_variables_needs_the_companion() {
    for build in Build::of(Vendor::Nvidia) {
        let library = build.compile("testsuite/programs/special/library.c", &["-O2", "-shared", "-fPIC"]);
        let run = build
            .program("special/library_user.c")
            .run()
            .on("nvidia-hmm")
            .args([library.path])
            .env("GOMP_RUNTIME_USM", "enabled");
        run.clone().offloads().is_quiet();
        run.with(Plugins::Alone)
            .finish()
            .exited(1)
            .says("was opened after GOMP_RUNTIME_USM had turned zero-copy on");
    }
}

#[test]
fn xnack_is_not_asked_for_if_the_code_could_not_run_with_it() {
    let directory = scratch();
    let machine = file(&directory, "mi50.toml", "[[amd]]\nisa = 'gfx906'\nxnack = true");
    Build::for_target("gfx906")
        .for_each(|build| _ = zero_copy(build, "enabled").on(&machine).offloads().prints("copies\n"));
}

#[test]
fn the_users_xnack_setting_stands() {
    for build in with_requires(Vendor::Amd) {
        build
            .program("memory/required.c")
            .run()
            .env("HSA_XNACK", "0")
            .finish()
            .succeeded()
            .prints("no device\n");
    }
}

#[test]
fn the_verdict_can_be_overridden_for_one_device() {
    for build in with_requires(Vendor::Nvidia) {
        let run = build.program("memory/required.c").run().on("nvidia-mixed");
        run.clone().env("GOMPX_SHARED_MEMORY", "NVIDIA:1 = no, amd:2=no").offloads().prints("1 device\n");
        // The software GPU shows that the claim is false.
        run.env("GOMPX_SHARED_MEMORY", "nvidia:0=yes")
            .finish()
            .exited(1)
            .says("host memory that this GPU cannot reach");
    }
}

#[test]
fn prefetching_cuts_page_faults_by_nine_tenths() {
    for build in with_requires(Vendor::Nvidia).chain(with_requires(Vendor::Amd)) {
        let faults = |run: Run| run.offloads().is_quiet().stats.page_faults;
        let cold = faults(hints(build, "mapped"));
        let warm = [
            hints(build, "prefetch"),
            hints(build, "allocated"),
            hints(build, "mapped").env("GOMPX_USM_MAPS", "prefetch"),
        ]
        .map(faults);
        assert!(
            cold >= 500 && warm.iter().all(|&warm| warm * 10 <= cold),
            "{build}: {cold} against {warm:?}"
        );
    }
}

#[test]
fn hints_report_what_became_of_them() {
    for (vendor, coarse_grained) in [(Vendor::Nvidia, "unsupported"), (Vendor::Amd, "set")] {
        with_requires(vendor).for_each(|build| {
            _ = hints(build, "results").offloads().prints(&format!("coarse-grained: {coarse_grained}\n"))
        });
    }
}

#[test]
fn self_maps_never_copies() {
    for build in Build::of(Vendor::Nvidia).filter(|build| build.release() >= 15) {
        let run = build
            .compile("testsuite/programs/memory/zero_copy.c", &["-O2", "-DSELF_MAPS"])
            .run()
            .on("nvidia-hmm");
        run.env("GOMPX_USM_MAPS", "copy").offloads().prints("zero-copy\n");
    }
}

#[test]
fn the_companion_only_forwards_to_the_stock_plugins() {
    for build in with_requires(Vendor::Nvidia) {
        let run = build.program("memory/required.c").run().on("nvidia-hmm").with(Plugins::Stock);
        let alone = run.clone().finish();
        run.env("LD_PRELOAD", path("target/dist/lib/gompx/libgompx.so.1"))
            .finish()
            .succeeded()
            .prints(&alone.stdout);
    }
}

#[test]
fn a_linked_companion_honours_the_plugin_path() {
    for build in Build::of(Vendor::Nvidia) {
        let program = build.link_with_companion("testsuite/programs/special/where.c");
        let run = program
            .run()
            .without_gompx_run()
            .env("LIBGOMP_PLUGIN_PATH", format!("/nonexistent:{}", path("target/dist/lib/gompx").display()));
        run.env("LD_LIBRARY_PATH", path("target/dist/lib/gompx/sim")).offloads().prints("0 nvptx\n1 host\n");
    }
}

#[test]
fn a_preloaded_companion_serves_a_privately_opened_libgomp() {
    for build in with_requires(Vendor::Nvidia) {
        let library =
            build.compile("testsuite/programs/special/library.c", &["-O2", "-shared", "-fPIC", "-DREQUIRED"]);
        let host = Build { target: "host", ..build }.program("special/interpreter.c");
        Program { build, ..host }
            .run()
            .on("nvidia-mixed")
            .args([library.path])
            .env("GOMP_DEBUG", "1")
            .offloads()
            .says("runs zero-copy");
    }
}

#[test]
fn images_that_disagree_on_shared_memory_are_refused() {
    for build in with_requires(Vendor::Nvidia) {
        let library =
            build.compile("testsuite/programs/special/library.c", &["-O2", "-shared", "-fPIC", "-DREQUIRED"]);
        let run = build.program("special/library_user.c").run().on("nvidia-hmm").args([library.path]);
        run.finish().exited(1).says("specified only in some compilation units");
    }
}

#[test]
fn a_64_kib_block_is_on_chip_on_nvidia_only_with_the_pool_raised() {
    for build in Build::of(Vendor::Nvidia).filter(|build| build.release() >= 14) {
        let run = build.program("memory/on_chip.c").run().args(["64"]);
        run.clone().offloads().prints("falls back\n");
        run.env("GOMPX_LOWLAT_POOL", "65 KiB").offloads().prints("on chip\n");
    }
}

#[test]
fn too_large_a_pool_is_refused_with_the_limit() {
    for build in Build::main().filter(|build| build.release() >= 14) {
        let limit = if build.vendor() == Vendor::Nvidia {
            "limit on this GPU is 23"
        } else {
            "limit on this GPU is 65536"
        };
        build.program("memory/on_chip.c").run().env("GOMPX_LOWLAT_POOL", "1M").finish().exited(1).says(limit);
    }
}

#[test]
fn a_requirement_that_comes_after_a_pinned_allocation_is_not_fatal() {
    for build in with_requires(Vendor::Nvidia) {
        let run = build.program("special/early_allocation.cpp").run().on("nvidia-hmm");
        run.clone().offloads().is_quiet().prints("zero-copy\n");
        if build.release() >= 16 {
            run.with(Plugins::Alone)
                .offloads()
                .says("copies although the program requires")
                .prints("copies\n");
        }
    }
}

#[test]
fn mapped_data_stays_present_under_zero_copy() {
    for (build, plugins) in
        Build::of(Vendor::Nvidia).flat_map(|build| [(build, Plugins::Alone), (build, Plugins::Ours)])
    {
        let run = build
            .compile("testsuite/programs/memory/zero_copy.c", &["-O2", "-DASKS_IF_PRESENT"])
            .run()
            .on("nvidia-hmm");
        let mapping =
            if plugins == Plugins::Alone && build.release() >= 16 { "copies\n" } else { "zero-copy\n" };
        run.with(plugins).env("GOMP_RUNTIME_USM", "enabled").offloads().prints(mapping);
    }
}

#[test]
fn advice_ends_with_its_block() {
    for build in with_requires(Vendor::Nvidia).chain(with_requires(Vendor::Amd)) {
        // Pages that still preferred the host would stay there.
        let migrations = |mode| hints(build, mode).offloads().stats.page_migrations;
        assert_eq!(migrations("managed-after-advice"), migrations("managed"), "{build}");
    }
}
