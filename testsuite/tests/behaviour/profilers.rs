//! OMPT tools, the vendors' ranges, and the merging of traces.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use gompx_testsuite::{Build, Outcome, Plugins, Program, Run, Vendor, path};
use serde_json::{Value, json};

use crate::{file, json as read, scratch};

const SOURCE: &str = "testsuite/programs/profilers/directives.c";

pub fn directives(build: Build) -> Program {
    build.compile(SOURCE, &["-O2", "-g"])
}

/// The line of the directive that ends in this comment.
pub fn line_of(comment: &str) -> usize {
    let source = fs::read_to_string(path(SOURCE)).unwrap();
    source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap() + 1
}

fn library(build: Build, name: &str) -> PathBuf {
    let source = format!("testsuite/programs/profilers/{name}.c");
    Build { target: "host", ..build }.compile(&source, &["-shared", "-fPIC"]).path
}

fn with_tool(program: &Program) -> Run {
    program.run().env("OMP_TOOL_LIBRARIES", library(program.build, "ompt_tool"))
}

/// What the tool has printed, and the report of the same run.
struct Heard {
    events: Vec<Value>,
    report: Value,
}

impl Heard {
    fn from(run: Run) -> Self {
        let directory = scratch();
        let report = directory.path().join("report");
        let outcome = run.option("--report-json").option(&report).offloads();
        Self { events: events(outcome.is_quiet()), report: read(report) }
    }

    fn all(&self, event: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |it| it["event"] == event)
    }

    /// The values of some fields in each such event, in order.
    fn fields(&self, event: &str, names: &[&str]) -> Vec<Vec<u64>> {
        self.all(event).map(|it| names.iter().map(|&name| it[name].as_u64().unwrap()).collect()).collect()
    }

    fn sorted(&self, event: &str, names: &[&str]) -> Vec<Vec<u64>> {
        let mut rows = self.fields(event, names);
        rows.sort();
        rows
    }

    /// The callbacks and the trace records each count what the report counts.
    #[track_caller]
    fn agrees_with_the_report(&self) {
        let total = |table: &str, (key, value): (&str, &str), field: &str| -> u64 {
            let rows = self.report[table]
                .as_array()
                .unwrap()
                .iter()
                .filter(|row| key.is_empty() || row[key] == value);
            rows.map(|row| row[field].as_u64().unwrap()).sum()
        };
        let bytes = |kinds: &[u64]| {
            let operations = self.fields("data_op", &["kind", "bytes"]).into_iter();
            Vec::from_iter(operations.filter(|it| kinds.contains(&it[0])).map(|it| it[1]))
        };
        for (direction, kinds) in [("to-device", [2, 18]), ("from-device", [3, 19])] {
            let reported =
                ["count", "bytes"].map(|field| total("transfers", ("direction", direction), field));
            assert_eq!([bytes(&kinds).len() as u64, bytes(&kinds).iter().sum()], reported, "{direction}");
        }
        assert_eq!(bytes(&[1]).len() as u64, total("memory", ("kind", "device"), "allocations"));
        assert_eq!(bytes(&[1]).len(), bytes(&[4]).len());
        assert_eq!(self.all("submit").count() as u64, total("kernels", ("", ""), "launches"));
        for (event, names) in [
            ("target", &["target", "kind", "endpoint"][..]),
            ("data_op", &["id", "target", "kind", "bytes", "code"]),
            ("submit", &["id", "target", "teams"]),
        ] {
            assert_eq!(self.sorted(event, names), self.sorted(&format!("{event} record"), names), "{event}");
        }
    }
}

fn events(outcome: &Outcome) -> Vec<Value> {
    outcome
        .stdout
        .lines()
        .filter(|line| line.starts_with('{'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn names(events: &[Value]) -> Vec<&str> {
    events.iter().map(|it| it["event"].as_str().unwrap()).collect()
}

/// The line of the call that returns to `code`, by the system's binutils.
fn line_at(program: &Program, code: u64) -> usize {
    let output =
        Command::new("addr2line").arg("-e").arg(&program.path).arg(format!("{:x}", code - 1)).output();
    let place = String::from_utf8(output.unwrap().stdout).unwrap();
    place.split_whitespace().next().unwrap().rsplit(':').next().unwrap().parse().unwrap()
}

#[test]
fn a_tool_hears_of_each_directive_copy_and_kernel() {
    for build in Build::oldest_and_newest() {
        for mode in ["emi", "classic"] {
            let program = directives(build);
            let heard = Heard::from(with_tool(&program).env("TOOL_MODE", mode));
            heard.agrees_with_the_report();
            let order = Vec::from_iter(names(&heard.events).into_iter().filter(|it| !it.ends_with("record")));
            assert_eq!(order[..3], ["start", "initialize", "device_initialize"]);
            assert_eq!(order[order.len() - 3..], ["device_unload", "device_finalize", "finalize"]);
            assert_eq!(heard.fields("start", &["version"]), [[202011]]);
            assert_eq!(heard.fields("initialize", &["host", "constructs"]), [[1, 5]]);
            assert_eq!(heard.all("device_load").next().unwrap()["file"], "directives");

            let targets = heard.fields("target", &["endpoint", "kind", "target", "code"]);
            assert!(
                targets
                    .chunks(2)
                    .all(|pair| [pair[0][0], pair[1][0]] == [1, 2] && pair[0][1..] == pair[1][1..])
            );
            let begun = Vec::from_iter(targets.iter().step_by(2));
            assert_eq!(Vec::from_iter(begun.iter().map(|it| it[1])), [1, 1, 1, 2, 4, 3, 2, 3, 9, 9]);
            assert_eq!(begun.iter().all(|it| it[2] > 1_000_000), mode == "emi");
            assert_eq!(
                [0, 4, 9].map(|at| line_at(&program, begun[at][3])),
                ["loop", "update", "second"].map(line_of)
            );

            // Each region has its own kernel and its own copy back, even if those come after its end.
            let regions = [0, 1, 2, 8, 9].map(|at| vec![begun[at][2], if at < 3 { 2 } else { 1 }]);
            assert_eq!(heard.fields("submit", &["target", "teams"]), regions);
            let operations = heard.fields("data_op", &["target", "kind", "from", "to", "bytes", "code"]);
            for region in [8, 9].map(|at| begun[at]) {
                let copies =
                    [[2, 1, 0], [3, 0, 1]].map(|it| [&[region[2]], &it[..], &[65536, region[3]]].concat());
                assert!(copies.iter().all(|copy| operations.contains(copy)), "{copies:?} in {operations:?}");
            }
            let routine = operations.iter().find(|it| it[1] == 2 && it[4] == 4000).unwrap();
            assert_eq!((routine[0], line_at(&program, routine[5])), (0, line_of("memcpy")));
        }
    }
}

#[test]
fn a_tool_follows_threads_queues_and_both_vendors() {
    for build in Build::newest() {
        // Its forked child must not finalise the tool.
        let heard = Heard::from(with_tool(&build.program("events/busy.c")));
        heard.agrees_with_the_report();
        assert_eq!((heard.all("submit").count(), heard.all("finalize").count()), (41, 1));

        let heard = Heard::from(with_tool(
            &build.compile("testsuite/programs/events/queues.c", &["-O2", "-fopenacc"]),
        ));
        heard.agrees_with_the_report();
        assert!(heard.all("data_op").any(|it| it["kind"] == 19));
    }
    for build in Build::for_target("gfx90a").last().into_iter() {
        let program = Build { target: "nvptx+gfx90a", ..build }.program("special/where.c");
        let heard = Heard::from(with_tool(&program).on("both-vendors"));
        heard.agrees_with_the_report();
        assert_eq!(heard.fields("initialize", &["host"]), [[2]]);
        assert_eq!(heard.sorted("device_finalize", &["device"]), [[0], [1]]);
    }
}

#[test]
fn a_tool_is_finalized_after_a_failed_kernel() {
    for build in Build::newest() {
        let outcome = with_tool(&directives(build)).args(["fail"]).finish();
        let events = events(outcome.exited(1));
        assert!(names(&events).ends_with(&["device_finalize", "finalize"]), "{outcome}");
        assert_eq!(events.iter().filter(|it| it["event"] == "submit record").count(), 6);
    }
}

#[test]
fn without_the_companion_a_tool_is_told_that_there_are_no_constructs() {
    for build in Build::newest() {
        let heard = Heard::from(with_tool(&directives(build)).with(Plugins::Alone));
        heard.agrees_with_the_report();
        assert_eq!(heard.fields("initialize", &["constructs"]), [[1]]);
        assert!(heard.all("target").count() == 0 && heard.all("data_op").all(|it| it["code"] == 0));
    }
}

#[test]
fn a_tool_is_found_as_openmp_says() {
    for build in Build::newest().take(1) {
        let (program, tool) = (directives(build), library(build, "ompt_tool"));
        let heard = |run: Run| names(&events(&run.offloads())).join(" ");
        assert!(heard(program.run().env("LD_PRELOAD", &tool)).ends_with("finalize"));
        assert_eq!(heard(with_tool(&program).env("OMP_TOOL", " Disabled")), "");
        assert_eq!(heard(with_tool(&program).env("TOOL_MODE", "decline").env("LD_PRELOAD", &tool)), "start");
        assert_eq!(heard(with_tool(&program).env("TOOL_MODE", "refuse")), "start initialize");

        let list = format!("/nonexistent/tool.so::{}:{}", library(build, "ranges").display(), tool.display());
        let outcome =
            program.run().env("OMP_TOOL_LIBRARIES", list).env("OMP_TOOL_VERBOSE_INIT", "stderr").offloads();
        outcome
            .says("OMP_TOOL_LIBRARIES: /nonexistent/tool.so")
            .says("has no ompt_start_tool")
            .says("ompt_tool is started");
        assert_eq!(names(&events(&outcome)).last(), Some(&"finalize"));

        let other = library(build, "other_runtime");
        with_tool(&program).env("LD_PRELOAD", &other).offloads().prints("").says("the OMPT tool is left to");
        program.run().env("LD_PRELOAD", &other).offloads().is_quiet();
    }
}

#[test]
fn the_vendors_profilers_get_a_range_for_each_construct_and_kernel() {
    for build in Build::newest() {
        let (program, profiler) = (directives(build), library(build, "ranges"));
        let (variable, interface) = match build.vendor() {
            Vendor::Nvidia => ("NVTX_INJECTION64_PATH", "gompx"),
            Vendor::Amd => ("LD_PRELOAD", "roctx"),
        };
        let run = program.run().env(variable, &profiler);
        let outcome = run.clone().offloads();
        let mut counts = BTreeMap::new();
        for line in outcome.is_quiet().stdout.lines() {
            // GCC's number for a region is its own affair.
            let name =
                line.strip_prefix(interface).unwrap()[1..].split(' ').filter(|word| !word.starts_with('#'));
            *counts.entry(Vec::from_iter(name).join(" ")).or_insert(0) += 1;
        }
        for (name, comment, count) in [
            ("target", "loop", 3),
            ("  main", "loop", 3),
            ("target update", "update", 1),
            ("omp_target_memcpy", "memcpy", 1),
            // This one is on the thread that launches it.
            ("main", "second", 1),
        ] {
            let range = format!("{name} at directives.c:{}", line_of(comment));
            assert_eq!(counts.get(&range), Some(&count), "{range} in {outcome}");
        }
        run.clone().env("GOMPX_RANGES", "off").offloads().prints("");
        let alone = run.clone().with(Plugins::Alone).offloads().stdout;
        assert!(alone.lines().count() == 5 && alone.lines().all(|line| line.contains(" main #")), "{alone}");
        if build.vendor() == Vendor::Nvidia {
            assert!(run.env("NO_DOMAINS", "1").offloads().stdout.starts_with("nvtx target at"));
            program
                .run()
                .env(variable, "/nonexistent")
                .offloads()
                .says("no NVTX ranges: /nonexistent cannot be loaded");
        }
    }
}

fn merge(output: &Path, traces: &[&Path]) -> Output {
    Command::new(path("target/dist/bin/gompx"))
        .args(["merge", "-o"])
        .arg(output)
        .args(traces)
        .output()
        .unwrap()
}

/// The start of each kernel in seconds since 1970, by its device's name.
fn kernel_times(trace: &Value) -> BTreeMap<String, Vec<f64>> {
    let events = || trace["traceEvents"].as_array().unwrap().iter();
    let origin = trace["otherData"]["clock_origin"].as_f64().unwrap();
    let times = |process: &Value| {
        let kernels = events().filter(|it| it["cat"] == "kernel" && it["pid"] == process["pid"]);
        let name = process["args"]["name"].as_str().unwrap().to_owned();
        (name, kernels.map(|it| origin + it["ts"].as_f64().unwrap() / 1e6).collect())
    };
    events().filter(|it| it["name"] == "process_name").map(times).collect()
}

#[test]
fn the_traces_of_ranks_have_their_own_ids_and_one_clock_and_are_merged() {
    let directory = scratch();
    for build in Build::newest().take(1) {
        let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        let [first, second] = ["0", "1"].map(|rank| {
            let (trace, before) = (directory.path().join(rank), now());
            directives(build).run().env("PMI_RANK", rank).option("--trace").option(&trace).offloads();
            let (name, times) = kernel_times(&read(&trace)).pop_first().unwrap();
            assert!(name.starts_with(&format!("rank {rank}, ")) && before < times[0] && times[4] < now());
            trace
        });
        let ids = |trace: &Path| {
            let events = read(trace)["traceEvents"].as_array().unwrap().clone();
            BTreeSet::from_iter(
                events.iter().flat_map(|it| [it["pid"].as_u64(), it["tid"].as_u64()]).flatten(),
            )
        };
        assert!(ids(&first).is_disjoint(&ids(&second)));

        // A process of the same rank, and so with the same ids, that started on the next day.
        let mut later = read(&second);
        later["otherData"]["pid"] = json!(1);
        later["otherData"]["clock_origin"] =
            json!(later["otherData"]["clock_origin"].as_u64().unwrap() + 86400);
        let third = file(&directory, "later", serde_json::to_string_pretty(&later).unwrap());
        let empty = file(&directory, "empty", "{\"traceEvents\":[]}");
        let merged = directory.path().join("merged");
        let output = merge(&merged, &[&third, &second, &empty, &first]);
        assert!(
            output.status.success() && String::from_utf8_lossy(&output.stderr).contains("empty is empty")
        );
        let starts = |traces: &[&Path]| {
            let times = traces.iter().flat_map(|trace| kernel_times(&read(trace)).into_values());
            BTreeSet::from_iter(times.map(|times| (times.len(), (times[0] * 1e3).round() as u64)))
        };
        assert_eq!(starts(&[&merged]), starts(&[&first, &second, &third]));
        assert_eq!(ids(&merged).len(), ids(&first).len() + 2 * ids(&second).len());

        let before = fs::read(&merged).unwrap();
        let cut = file(&directory, "cut", &fs::read(&first).unwrap()[..500]);
        for (trace, complaint) in [
            (&merged, "would be overwritten"),
            (&first, "is named twice"),
            (&cut, "EOF while parsing"),
            (&file(&directory, "report", "{\"complete\":true}"), "it is no trace"),
            (&file(&directory, "foreign", "{\"traceEvents\":[{}]}"), "not the trace of one process"),
            (&directory.path().join("absent"), "No such file"),
        ] {
            let output = merge(&merged, &[&first, trace]);
            assert!(
                output.status.code() == Some(2)
                    && String::from_utf8_lossy(&output.stderr).contains(complaint),
                "{output:?}"
            );
        }
        assert_eq!(fs::read(&merged).unwrap(), before);
    }
}
