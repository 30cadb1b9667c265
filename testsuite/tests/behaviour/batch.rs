//! Jobs of several ranks, each of which must keep to its own GPU.

use std::path::Path;
use std::{fs, thread};

use gompx_testsuite::{Build, Run, Vendor};
use tempfile::TempDir;

use crate::{machine, scratch};

const EXCLUSIVE: &str = "compute_mode = 'exclusive-process'";

fn rank(build: Build, device: &str, (rank, ranks): (usize, usize), directory: &TempDir) -> Run {
    let run = build.program("endurance/rank.c").run().env("OMPI_COMM_WORLD_RANK", rank.to_string());
    run.args([device, &ranks.to_string()]).args([directory.path()])
}

/// The call that a process makes once for each device that it uses.
fn opening_call(build: Build) -> &'static str {
    if build.vendor() == Vendor::Nvidia { "cuModuleLoadData" } else { "hsa_executable_freeze" }
}

#[test]
fn pinned_memory_does_not_take_a_rank_to_another_device() {
    for build in Build::oldest_and_newest() {
        let directory = scratch();
        let machine = machine(&directory, build, 2, "");
        if build.vendor() == Vendor::Nvidia {
            fs::write(&machine, "[[nvidia]]\ncompute_mode = 'prohibited'\n[[nvidia]]").unwrap();
        }
        let outcome = rank(build, "1", (0, 1), &directory).on(&machine).offloads();
        let stats = &outcome.is_quiet().stats;
        assert_eq!((stats.failed_calls, stats.calls_to(opening_call(build))), (0, 1), "{outcome}");
    }
}

#[test]
fn an_exclusive_gpu_refuses_a_second_process_until_the_first_has_ended() {
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let directory = scratch();
        let machine = machine(&directory, build, 1, EXCLUSIVE);
        let second = build.program("special/where.c").run().on(&machine);
        let refused = thread::scope(|scope| {
            let first = scope.spawn(|| rank(build, "0", (0, 2), &directory).on(&machine).offloads());
            while !directory.path().join("arrived-0").exists() && !first.is_finished() {
                thread::sleep(std::time::Duration::from_millis(5));
            }
            let refused = second.clone().finish();
            crate::file(&directory, "arrived-1", "");
            refused
        });
        refused.exited(1).says("cannot open NVIDIA device 0").says("exclusive-process mode");
        second.offloads();
    }
}

#[test]
fn an_exclusive_gpu_shares_its_one_context_with_the_program() {
    let directory = scratch();
    for build in Build::newest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let run = build.program("cuda/contexts.c").run().on(machine(&directory, build, 1, EXCLUSIVE));
        for case in ["primary", "primary-released", "adopted-then-destroyed"] {
            run.clone().args([case]).offloads().is_quiet();
        }
    }
}

mod with_mpirun {
    use std::process::Command;

    use gompx_testsuite::{Stats, path};
    use serde_json::Value;

    use super::*;
    use crate::tool;

    const RANKS: usize = 4;

    /// Open MPI on this host alone, with no network but the loopback.
    fn mpirun(directory: &TempDir) -> Command {
        let mut command = Command::new(tool("mpirun"));
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", directory.path());
        command.env("TMPDIR", directory.path()).current_dir(directory);
        command.args(["--allow-run-as-root", "--oversubscribe", "--timeout", "300"]);
        command.args(["--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"]);
        command.args(["-n", &RANKS.to_string()]);
        command
    }

    fn json<T: serde::de::DeserializeOwned>(file: &Path) -> T {
        serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
    }

    /// `prelude` is a shell command for each rank, and `device` what the program is told to use.
    fn job(prelude: impl Fn(Build) -> String, device: &str) {
        for build in Build::newest() {
            let directory = scratch();
            let keys = if build.vendor() == Vendor::Nvidia { EXCLUSIVE } else { "" };
            let mut command = mpirun(&directory);
            command.args(["sh", "-c", &format!("{}; exec \"$@\"", prelude(build)), "sh"]);
            command.arg(path("target/dist/bin/gompx")).args(["run", "--sim-stats=stats-%r"]);
            command.args(["--report-json=report-%r", "--trace=trace-%r"]);
            command.arg("--sim").arg(machine(&directory, build, RANKS, keys));
            command.arg(build.program("endurance/rank.c").path).args([device, &RANKS.to_string(), "."]);
            let output = command.output().unwrap();
            assert!(output.status.success() && output.stderr.is_empty(), "{command:?}: {output:?}");

            let file = |name: &str, rank: usize| directory.path().join(format!("{name}-{rank}"));
            let first: Stats = json(&file("stats", 0));
            for rank in 0..RANKS {
                let stats: Stats = json(&file("stats", rank));
                assert_eq!(stats.kernels, first.kernels + rank as u64);
                assert_eq!((stats.failed_calls, stats.calls_to(opening_call(build))), (0, 1));

                let index = device.parse().unwrap_or(rank);
                let report: Value = json(&file("report", rank));
                let used =
                    report["devices"].as_array().unwrap().iter().filter(|device| device["used"] == true);
                assert_eq!(Vec::from_iter(used.map(|device| &device["index"])), [index], "{report}");
                assert!(report["rank"] == rank && report["complete"] == true, "{report}");
                let trace = json::<Value>(&file("trace", rank)).to_string();
                assert_eq!(trace.matches(r#""cat":"kernel""#).count(), rank + 1, "{trace}");
            }
        }
    }

    #[test]
    fn four_ranks_choose_their_devices_by_number() {
        job(|_| "true".into(), "rank");
    }

    #[test]
    fn four_ranks_are_each_shown_one_device() {
        let driver = |build: Build| if build.vendor() == Vendor::Nvidia { "CUDA" } else { "ROCR" };
        job(|build| format!("export {}_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK", driver(build)), "0");
    }
}
