//! What gompx writes, and what it must leave alone.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use gompx_testsuite::{Build, Plugins, path};

use crate::{file, json, scratch};

const FILE_OPTIONS: [&str; 4] = ["--trace", "--report-json", "--report-file", "--sim-stats"];

fn gompx_run(directory: &Path) -> Command {
    let mut command = Command::new(path("target/dist/bin/gompx"));
    command.current_dir(directory).arg("run");
    command
}

#[track_caller]
fn refuses(command: &mut Command, status: i32, cause: &str) {
    let Output { status: found, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8_lossy(&stderr);
    assert!(found.code() == Some(status) && message.contains(cause), "{command:?}: {found}: {message}");
}

#[test]
fn a_program_is_never_overwritten() {
    let directory = scratch();
    for contents in [fs::read("/bin/true").unwrap(), b"#!/bin/sh\n".into(), b"echo no first line\n".into()] {
        let solver = file(&directory, "solver", &contents);
        fs::set_permissions(&solver, Permissions::from_mode(0o755)).unwrap();
        for option in FILE_OPTIONS {
            refuses(
                gompx_run(directory.path()).args(["--sim=h100", option, "./solver", "true"]),
                2,
                "it is a program",
            );
        }
        for build in Build::oldest().take(1) {
            build
                .program("special/where.c")
                .run()
                .env("GOMPX_TRACE", &solver)
                .offloads()
                .says("it is a program");
        }
        assert_eq!(fs::read(&solver).unwrap(), contents);
    }
}

#[test]
fn an_earlier_runs_files_are_kept_unless_the_program_starts() {
    let directory = scratch();
    let earlier = file(&directory, "earlier", "{}");
    file(&directory, "data", "");
    fs::set_permissions(file(&directory, "dos", "#!/bin/sh\r\n"), Permissions::from_mode(0o755)).unwrap();
    for option in FILE_OPTIONS {
        let run = |rest: &[&str], status, cause| {
            refuses(
                gompx_run(directory.path()).args(["--sim=h100", option, "earlier"]).args(rest),
                status,
                cause,
            );
            assert_eq!(fs::read_to_string(&earlier).unwrap(), "{}");
        };
        run(&["no-such-program"], 127, "No such file");
        run(&["./data"], 126, "Permission denied");
        run(&["./dos"], 127, r#"its interpreter "/bin/sh\r""#);
        let other = if option == "--trace" { "--report-file" } else { "--trace" };
        run(&[other, "missing/file", "true"], 2, "missing/file: No such file");
    }
}

#[test]
fn a_descriptor_that_the_program_has_taken_over_is_not_written() {
    let directory = scratch();
    let [result, report, trace] = ["result", "report", "trace"].map(|name| directory.path().join(name));
    for build in Build::newest() {
        let run = build.program("events/processes.c").run().args([Path::new("close"), &result]);
        // The loader's log has been closed too, but the plugins were opened before that.
        run.option("--report-json").option(&report).option("--trace").option(&trace).offloads().is_quiet();
        assert_eq!(fs::read_to_string(&result).unwrap().matches("result").count(), 1);
        assert!(!fs::read_to_string(&result).unwrap().contains('{'));
        assert_eq!((&json(&report)["kernels"][0]["launches"], kernels_in(&trace)), (&2.into(), 2));
    }
}

fn kernels_in(trace: &Path) -> u64 {
    json(trace)["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "kernel").count()
        as u64
}

#[test]
fn each_process_gets_its_own_report_and_trace() {
    for (build, name) in Build::newest().flat_map(|build| [(build, "%p.json"), (build, "one-name.json")]) {
        let [reports, traces] = [(); 2].map(|()| scratch());
        let run = build.program("events/processes.c").run().args(["fork"]);
        run.option("--report-json")
            .option(reports.path().join(name))
            .option("--trace")
            .option(traces.path().join(name))
            .offloads();
        let counts = |directory: &Path, count: fn(&Path) -> u64| {
            let mut counts =
                Vec::from_iter(fs::read_dir(directory).unwrap().map(|entry| count(&entry.unwrap().path())));
            counts.sort();
            counts
        };
        assert_eq!(
            counts(reports.path(), |file| json(file)["kernels"][0]["launches"].as_u64().unwrap()),
            [1, 2, 3]
        );
        assert_eq!(counts(traces.path(), kernels_in), [1, 2, 3]);
    }
}

#[test]
fn off_names_no_file() {
    for build in Build::oldest().take(1) {
        let directory = scratch();
        let mut run = gompx_run(directory.path());
        run.args(["--sim", build.machine()]).arg(build.program("special/where.c").path);
        let output = run
            .envs([("GOMPX_TRACE", "off"), ("GOMPX_REPORT_FILE", " No"), ("GOMPX_REPORT_JSON", "0")])
            .output()
            .unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    }
}

#[test]
fn a_machine_may_come_from_a_pipe_or_have_any_name() {
    for build in Build::for_target("nvptx").take(1) {
        let (outer, machine) = (scratch(), "[[nvidia]]\n[[nvidia]]");
        let directory = outer.path().join(OsStr::from_bytes(b"caf\xe9 100%p"));
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join("machine"), machine).unwrap();
        for source in ["machine", "/dev/stdin"] {
            let (reader, mut writer) = std::io::pipe().unwrap();
            writer.write_all(machine.as_bytes()).unwrap();
            drop(writer);
            let mut run = gompx_run(&directory);
            run.args(["--sim", source, "--sim-stats=stats", "--trace=trace"])
                .arg(build.program("special/where.c").path);
            let output = run.stdin(reader).stderr(Stdio::inherit()).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), "0 nvptx\n1 nvptx\n2 host\n");
            assert_eq!(
                (&json(directory.join("stats"))["kernels"], kernels_in(&directory.join("trace"))),
                (&2.into(), 2)
            );
        }
    }
}

#[test]
fn a_machine_that_the_program_cannot_read_ends_the_run() {
    for (build, plugins) in
        Build::oldest().flat_map(|build| [(build, Plugins::Ours), (build, Plugins::Stock)])
    {
        let run = build
            .program("special/where.c")
            .run()
            .with(plugins)
            .under(["/usr/bin/env", "GOMPX_SIM=/nonexistent"]);
        run.finish().exited(2).prints("").says("'/nonexistent' is neither a machine file");
    }
}

#[test]
fn a_check_without_a_software_gpu_runs_and_says_that_it_checks_nothing() {
    refuses(gompx_run(Path::new("/")).args(["--check", "sh", "-c", "exit 7"]), 7, "--check checks nothing");
}
