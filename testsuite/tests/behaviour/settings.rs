//! Environment variables, as people type them.

use gompx_testsuite::{Build, Run, Vendor};

fn region(build: Build) -> Run {
    build.program("special/small_region.c").run().args(["1", "teams"]).env("GOMP_DEBUG", "1")
}

#[test]
fn a_setting_that_cannot_be_read_is_named_with_what_it_accepts() {
    for (vendor, name, accepts) in [
        (Vendor::Nvidia, "GOMPX_POOL_LIMIT", "a size, in bytes or with K, M or G"),
        (Vendor::Nvidia, "GOMP_NVPTX_JIT", "-O0 to -O4"),
        (Vendor::Nvidia, "GOMP_NVPTX_LOWLAT_POOL", "a size from"),
        (Vendor::Nvidia, "GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE", "a size from"),
        (Vendor::Amd, "GCN_NUM_TEAMS", "a whole number from"),
        (Vendor::Amd, "GCN_STACK_SIZE", "a size from"),
        (Vendor::Amd, "GOMPX_STAGING_LIMIT", "a size from 0 bytes to 64 MiB"),
    ] {
        for build in Build::of(vendor) {
            region(build)
                .env(name, "Lots")
                .offloads()
                .says(&format!("ignoring {name}='Lots': it accepts {accepts}"));
        }
    }
}

#[test]
fn settings_are_read_in_any_case_and_with_spaces() {
    for build in Build::main() {
        let run = region(build)
            .env("GOMP_NVPTX_JIT", " -o2\r")
            .env("GOMPX_POOL_LIMIT", "64 mib")
            .env("GCN_HEAP_SIZE", "1M ");
        let outcome = run.env("GOMP_NVPTX_LOWLAT_POOL", "0").env("GOMPX_STAGING_LIMIT", "0").offloads();
        assert!(!outcome.stderr.contains("ignoring"), "{outcome}");
    }
}

#[test]
fn the_native_stack_size_reaches_the_driver() {
    for build in Build::of(Vendor::Nvidia) {
        let outcome = region(build).env("GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE", "64K").offloads();
        assert_eq!(outcome.stats.calls_to("cuCtxSetLimit"), 1);
    }
}

#[test]
fn amd_geometry_can_be_overridden() {
    for build in Build::of(Vendor::Amd) {
        region(build)
            .env("GCN_NUM_GANGS", "3")
            .env("GCN_NUM_THREADS", "5")
            .offloads()
            .says("(teams: 3, threads: 5)");
    }
}
