//! Pinned and managed memory, beyond the matrix of docs/reference/memory-tables.md.

use gompx_testsuite::{Build, Plugins, Run, Vendor};

use crate::{file, scratch};

fn allocators(build: Build, case: &str) -> Run {
    build.program("special/allocators.c").run().args([case])
}

/// `amd-gfx906` has no SVM, and so no managed memory.
fn with_managed_memory() -> impl Iterator<Item = Build> {
    Build::main().filter(|build| build.target != "gfx906")
}

#[test]
fn every_entry_point_serves_both_kinds() {
    with_managed_memory().for_each(|build| _ = allocators(build, "entry-points").offloads().is_quiet());
}

#[test]
fn running_out_follows_the_fallback_trait() {
    for build in Build::main() {
        allocators(build, "fallbacks").offloads().is_quiet();
        allocators(build, "abort").finish().exited(1).says("Out of memory allocating 4000 bytes");
    }
}

#[test]
fn omp_allocator_can_ask_for_pinned_memory() {
    for build in Build::main().filter(|build| build.release() >= 14) {
        allocators(build, "default")
            .env("OMP_ALLOCATOR", "omp_default_mem_space:pinned=true")
            .offloads()
            .is_quiet();
    }
}

#[test]
fn small_pinned_blocks_share_slabs() {
    for build in Build::of(Vendor::Nvidia) {
        let stats = allocators(build, "many").offloads().stats;
        assert!(stats.calls_to("cuMemHostAlloc") > 0 && stats.allocations < 100, "{stats:?}");
    }
}

#[test]
fn without_nvidia_only_the_pages_in_use_are_locked() {
    let directory = scratch();
    let no_gpu = file(&directory, "empty.toml", "");
    for build in Build::of(Vendor::Amd) {
        allocators(build, "locked-pages").offloads().is_quiet();
        // There libgomp 16 has no plugin to ask, and locks pages itself.
        if build.release() < 16 {
            allocators(build, "locked-pages").on(&no_gpu).finish().succeeded().is_quiet();
        }
    }
}

#[test]
fn a_low_limit_on_locked_memory_is_named() {
    Build::of(Vendor::Amd)
        .for_each(|build| _ = allocators(build, "low-limit").offloads().says("'ulimit -l' is 64 KiB"));
}

#[test]
fn a_double_free_is_a_message() {
    Build::main().for_each(|build| {
        _ = allocators(build, "double-free").finish().exited(1).says("was it freed already?")
    });
}

#[test]
fn our_amd_plugin_leaves_pinning_to_a_stock_nvidia_plugin() {
    let directory = scratch();
    for build in Build::for_target("gfx90a").filter(|build| build.release() >= 16) {
        let stock = Plugins::Stock.file(Build { target: "nvptx", ..build });
        std::fs::copy(&stock, directory.path().join(stock.file_name().unwrap())).unwrap();
        let run = Build { target: "nvptx+gfx90a", ..build }
            .program("special/allocators.c")
            .run()
            .on("both-vendors");
        let outcome = run.args(["many"]).env("LIBGOMP_PLUGIN_PATH", directory.path()).finish();
        assert_eq!(outcome.succeeded().stats.calls_to("cuMemHostAlloc"), 100_000);
    }
}

#[test]
fn the_fortran_module_works_with_the_companion_linked_in() {
    for build in with_managed_memory() {
        build
            .link_with_companion("testsuite/programs/special/fortran_module.f90")
            .run()
            .with(Plugins::Alone)
            .offloads()
            .is_quiet();
    }
}

#[test]
fn the_example_shows_each_kind() {
    for build in Build::of(Vendor::Nvidia) {
        let run = build.compile("examples/memory_kinds.c", &["-O2"]).run().on("nvidia-hmm");
        for (kind, mode, place) in [
            ("copy", "", "on a copy"),
            ("pinned", "", "on a copy"),
            ("managed", "", "in place"),
            ("shared", "enabled", "in place"),
        ] {
            run.clone()
                .args([kind])
                .env("GOMP_RUNTIME_USM", mode)
                .offloads()
                .prints(&format!("{kind}: the device worked {place}: right\n"));
        }
    }
}

#[test]
fn hips_managed_memory_is_a_device_pointer_without_xnack() {
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Amd) {
        build.program("hsa/foreign_pages.c").run().offloads().is_quiet();
    }
}

#[test]
fn a_pinned_allocation_does_not_send_openacc_to_the_host() {
    for build in Build::main() {
        let run =
            build.compile("testsuite/programs/special/pinned_before_openacc.c", &["-O2", "-fopenacc"]).run();
        run.clone().offloads().is_quiet();
        // Older releases have no pinned memory of their own.
        if build.release() >= 14 {
            run.with(Plugins::Alone).offloads().is_quiet();
        }
    }
}
