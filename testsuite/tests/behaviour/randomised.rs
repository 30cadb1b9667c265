//! Seeded random programs, each against a model. `GOMPX_RANDOM_SEEDS` makes the runs longer.

use gompx_testsuite::{Build, Plugins, Vendor};

fn seeds() -> String {
    std::env::var("GOMPX_RANDOM_SEEDS").unwrap_or("8".into())
}

#[test]
fn maps_and_attachments_are_right_in_every_memory_mode() {
    let directory = crate::scratch();
    let on_purpose = crate::file(&directory, "on-purpose", "stale-data");
    for build in Build::main() {
        let sharing = if build.vendor() == Vendor::Nvidia { "nvidia-hmm" } else { build.machine() };
        let with = |flags: &[&str]| {
            let program =
                build.compile("testsuite/programs/special/random_maps.c", &[&["-O2"], flags].concat());
            program.run().args([(1000 * build.release()).to_string(), seeds()])
        };
        let requiring = |requirement: u32| with(&[&format!("-DREQUIRED={requirement}"), "-DLINKED"]);
        // The stock plugins show that the model is right.
        for plugins in [Plugins::Stock, Plugins::Alone, Plugins::Ours] {
            requiring(0).with(plugins).offloads().prints("copies\n");
        }
        let checked = requiring(0).option("--check-suppress").option(&on_purpose);
        checked.offloads().prints("copies\n").is_quiet();
        if build.target == "gfx906" {
            continue;
        }
        let enabled = requiring(0).on(sharing).env("GOMP_RUNTIME_USM", "enabled");
        enabled.clone().offloads().prints("zero-copy\n").is_quiet();
        enabled.with(Plugins::Alone).offloads().prints("copies\n");
        if build.release() >= 13 {
            for maps in ["ignore", "prefetch", "copy"] {
                requiring(1)
                    .on(sharing)
                    .env("GOMPX_USM_MAPS", maps)
                    .offloads()
                    .prints("zero-copy\n")
                    .is_quiet();
            }
            // Nothing is copied for a program with `link` variables, and GCC 17 makes all of them that.
            let copying = with(&["-DREQUIRED=1"]).on(sharing).env("GOMPX_USM_MAPS", "copy");
            copying.offloads().prints(if build.release() < 17 { "copies\n" } else { "zero-copy\n" });
        }
        if build.release() >= 15 {
            requiring(2).on(sharing).offloads().prints("zero-copy\n").is_quiet();
        }
    }
}

#[test]
fn pinned_and_managed_allocators_behave_as_libgomps_own() {
    for build in Build::main() {
        let run = build.program("special/random_allocators.c").run();
        let kinds = if build.target == "gfx906" { &["pinned"][..] } else { &["pinned", "managed"] };
        // From 16, managed memory is libgomp's own affair.
        for kind in kinds.iter().filter(|&&kind| kind == "pinned" || build.release() < 16) {
            run.clone().args([kind.to_string(), seeds() + "0"]).offloads().is_quiet();
        }
    }
}
