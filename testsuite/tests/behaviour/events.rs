//! Reports, traces, and the history in a failed kernel's message.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::{fs, thread};

use gompx_testsuite::{Build, Outcome, Plugins, Run, Vendor, path};
use serde_json::{Value, json};

use crate::profilers::{directives, line_of};
use crate::{file, json as read, scratch};

const MIB: u64 = 1 << 20;

/// The outcome, the JSON report and the trace.
fn recorded(run: Run, finish: fn(Run) -> Outcome) -> (Outcome, Value, Trace) {
    let directory = scratch();
    let [report, trace] = ["report", "trace"].map(|name| directory.path().join(name));
    let outcome = finish(
        run.option("--report").option("--report-json").option(&report).option("--trace").option(&trace),
    );
    (outcome, read(report), Trace::of(&read(trace)))
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

fn row<'a>(rows: &'a Value, field: &str, value: &str) -> &'a Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row[field] == value)
        .unwrap_or_else(|| panic!("no {value} in {rows:#}"))
}

/// The slices of each named track.
struct Trace(BTreeMap<(String, String), Vec<Value>>);

impl Trace {
    /// Checks what Perfetto needs: that each slice is on a track with a name, and overlaps no other there.
    fn of(file: &Value) -> Self {
        let (mut names, mut ends, mut tracks) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for event in file["traceEvents"].as_array().unwrap() {
            let (pid, tid) = (event["pid"].as_u64().unwrap(), event["tid"].as_u64());
            if event["ph"] == "M" {
                names.insert((pid, tid), event["args"]["name"].as_str().unwrap().to_owned());
            } else if event["ph"] == "X" {
                let [start, length] =
                    ["ts", "dur"].map(|field| (event[field].as_f64().unwrap() * 1e3).round());
                assert!(
                    ends.insert((pid, tid), start + length).is_none_or(|end| end <= start),
                    "{event} overlaps"
                );
                tracks
                    .entry((names[&(pid, None)].clone(), names[&(pid, tid)].clone()))
                    .or_default()
                    .push(event.clone());
            }
        }
        Self(tracks)
    }

    /// How many slices of a category each device's tracks have, as "device, track: count".
    fn count(&self, category: &str) -> Vec<String> {
        let count = |((device, track), slices): (&(String, String), &Vec<Value>)| {
            let count = slices.iter().filter(|slice| slice["cat"] == category).count();
            (count > 0).then(|| format!("{}, {track}: {count}", device.split(':').next().unwrap()))
        };
        self.0.iter().filter_map(count).collect()
    }
}

fn newest(vendor: Vendor) -> impl Iterator<Item = Build> {
    Build::of(vendor).last().into_iter()
}

fn label(build: Build) -> &'static str {
    if build.vendor() == Vendor::Nvidia { "NVIDIA 0" } else { "AMD 0" }
}

fn uploads(build: Build, mode: &str) -> Run {
    build.program("events/uploads.cpp").run().args([mode])
}

#[test]
fn a_report_has_the_kernels_transfers_and_memory() {
    for build in Build::oldest_and_newest() {
        let (outcome, report, trace) = recorded(uploads(build, "round-trip"), Run::offloads);
        outcome
            .says("void grid::touch<double>(double*, bool) #")
            .says("2 x 3")
            .says("5.0 MiB")
            .says("GOMP_RUNTIME_USM");

        let device = row(&report["devices"], "device", label(build));
        assert_eq!(
            [&report["complete"], &device["used"], &device["mapping"]],
            [&json!(true), &json!(true), &json!("copy")]
        );
        assert_eq!(column(&report["kernels"], "launches"), json!([5]));
        let kernel = &report["kernels"][0];
        assert_eq!(
            [&kernel["teams"], &kernel["threads"]],
            [&json!({"min": 2, "max": 2}), &json!({"min": 3, "max": 3})]
        );
        let on_chip = kernel["on_chip_bytes"]["max"].as_u64().unwrap();
        assert!(build.release() < 14 || on_chip >= 8192, "{kernel}");

        // Beside the array, a region has only its table of pointers.
        let is_about = |bytes: &Value, size| (size..size + 4096).contains(&bytes.as_u64().unwrap());
        for direction in ["to-device", "from-device"] {
            assert!(
                is_about(&row(&report["transfers"], "direction", direction)["bytes"], 5 * MIB),
                "{report:#}"
            );
        }
        let memory = row(&report["memory"], "kind", "device");
        assert!(
            is_about(&memory["peak_bytes"], MIB) && memory["allocations"] == 5 && memory["live_bytes"] == 0,
            "{memory}"
        );
        assert!(row(&report["memory"], "kind", "stacks")["peak_bytes"].as_u64() > Some(0));
        assert_eq!(trace.count("kernel"), [format!("{}, synchronous: 5", label(build))]);
    }
}

#[test]
fn pinned_and_managed_memory_are_counted() {
    for build in Build::newest() {
        for kind in ["pinned", "managed"] {
            let (_, report, _) = recorded(
                build.link_with_companion(&format!("testsuite/programs/memory/{kind}.c")).run(),
                Run::offloads,
            );
            let memory = row(&report["memory"], "kind", kind);
            assert!(memory["peak_bytes"].as_u64() > Some(0) && memory["device"] == "host", "{memory}");
        }
    }
}

/// The kernels of `uploads` have no `simd` loop, which always earns the first hint.
fn hints_on_copies(report: &Value) -> Value {
    let kinds = column(&report["hints"], "kind");
    assert_eq!(kinds[0], "idle-lanes");
    kinds.as_array().unwrap()[1..].into()
}

#[test]
fn an_upload_is_called_needless_only_if_the_host_changed_nothing() {
    for build in newest(Vendor::Nvidia) {
        let hints = |mode| hints_on_copies(&recorded(uploads(build, mode), Run::offloads).1);
        assert_eq!(["changed", "resident"].map(hints), [json!([]), json!([])]);
        assert_eq!(
            ["unchanged", "round-trip"].map(hints),
            [json!(["repeated-upload"]), json!(["repeated-upload"])]
        );
        uploads(build, "unchanged")
            .option("--report")
            .offloads()
            .says("5 times for 5 launches, 4 times unchanged");
    }
}

#[test]
fn zero_copy_is_suggested_where_it_fits_and_reported_when_on() {
    for build in newest(Vendor::Nvidia) {
        let on = |machine| uploads(build, "changed").on(machine);
        let report = |run| recorded(run, Run::offloads).1;
        assert_eq!(hints_on_copies(&report(on("nvidia-coherent"))), json!(["zero-copy"]));
        assert_eq!(hints_on_copies(&report(on("nvidia-hmm"))), json!([]));
        let sharing = report(on("nvidia-coherent").env("GOMP_RUNTIME_USM", "enabled"));
        assert_eq!(
            [column(&sharing["devices"], "mapping"), hints_on_copies(&sharing)],
            [json!(["zero-copy"]), json!([])]
        );
    }
}

#[test]
fn skipped_and_unused_devices_say_why() {
    for build in newest(Vendor::Nvidia).filter(|build| build.release() >= 13) {
        let program =
            build.compile("testsuite/programs/doctor/region.c", &["-DREQUIRES=unified_shared_memory"]);
        let (outcome, report, _) = recorded(program.run().on("nvidia-mixed"), Run::offloads);
        assert_eq!(column(&report["devices"], "mapping"), json!(["skipped", "zero-copy", "zero-copy"]));
        assert_eq!(column(&report["devices"], "used"), json!([false, true, false]));
        assert_eq!(column(&report["unavailable"], "vendor"), json!(["AMD"]));
        outcome.says("the program requires shared memory, but").says("the program requires it");
    }
}

#[test]
fn a_run_that_launched_nothing_says_why() {
    let directory = scratch();
    for build in newest(Vendor::Nvidia) {
        let run = uploads(build, "changed").option("--report");
        for (run, cause) in [
            (uploads(build, "never").option("--report"), "the program never asked for a device"),
            (run.clone().env("OMP_TARGET_OFFLOAD", "disabled"), "OMP_TARGET_OFFLOAD is disabled"),
            (run.clone().on(file(&directory, "empty.toml", "")), "there was no GPU that it could use"),
            (run.clone().on("amd-discrete"), "no device code was loaded on AMD 0"),
            (run.env("OMP_DEFAULT_DEVICE", "1"), "no region was sent to a GPU"),
        ] {
            assert_eq!(
                run.finish()
                    .succeeded()
                    .says(&format!("No kernel was launched, since {cause}"))
                    .stats
                    .kernels,
                0
            );
        }
    }
}

#[test]
fn a_run_that_was_aborted_is_not_said_to_have_run_on_the_host() {
    let directory = scratch();
    for build in newest(Vendor::Nvidia) {
        let overlap = build.program("events/overlapping_maps.c").run().option("--report").finish();
        overlap
            .exited(1)
            .says("No kernel was launched. The program exited with status 1")
            .never_says("on the host");
        let mandatory = uploads(build, "changed").option("--report").env("OMP_TARGET_OFFLOAD", "mandatory");
        let outcome = mandatory.on(file(&directory, "empty.toml", "")).finish();
        outcome.exited(1).says("there was no GPU that it could use").never_says("on the host");
    }
}

#[test]
fn a_libgomp_that_lacks_plugins_is_named() {
    let directory = scratch();
    for build in Build::oldest().filter(|build| build.vendor() == Vendor::Nvidia) {
        let program = build.compile("testsuite/programs/doctor/region.c", &["-Wl,--enable-new-dtags"]);
        // Such a build lacks these texts, and is otherwise the same.
        for (texts, cause) in [
            (&["nvptx,"][..], "did not ask gompx for NVIDIA's"),
            (&["nvptx,gcn", "plugin version mismatch"], "is a libgomp that was built without plugins"),
        ] {
            let mut libgomp = fs::read(build.toolchain.libgomp()).unwrap();
            for text in texts.iter().map(|text| text.as_bytes()) {
                let at = libgomp.windows(text.len()).position(|bytes| bytes == text).unwrap();
                libgomp[at..at + text.len()].make_ascii_uppercase();
            }
            let libgomp = file(&directory, "libgomp.so.1", libgomp);
            let outcome = program.run().option("--report").env("LD_LIBRARY_PATH", directory.path()).finish();
            assert_eq!(outcome.says(&format!("{} {cause}", libgomp.display())).stats.kernels, 0);
        }
    }
}

#[test]
fn kernels_and_copies_have_their_lines_and_variables() {
    for build in Build::oldest_and_newest() {
        let (outcome, report, trace) = recorded(directives(build).run(), Run::offloads);
        let lines = |rows: &Value| {
            BTreeSet::from_iter(rows.as_array().unwrap().iter().map(|row| row["line"].to_string()))
        };
        assert_eq!(
            lines(&report["kernels"]),
            ["loop", "first", "second"].map(|it| line_of(it).to_string()).into()
        );
        assert!(report["kernels"][0]["file"].as_str().unwrap().ends_with("profilers/directives.c"));

        let rows = report["constructs"].as_array().unwrap();
        for (construct, comment, direction, variable, count) in [
            ("target", "loop", "to-device", json!("field"), 3),
            ("target", "loop", "from-device", json!("weights"), 3),
            ("target update", "update", "to-device", json!("field"), 1),
            ("end target data", "data", "from-device", json!("field"), 1),
            ("target enter data", "enter", "to-device", json!("weights"), 1),
            // This is copied back after its directive has returned, when the variable may be gone.
            ("target", "second", "from-device", Value::Null, 1),
        ] {
            let construct = format!("{construct} at directives.c:{}", line_of(comment));
            let is_it = |row: &&Value| {
                row["construct"] == construct && row["direction"] == direction && row["variable"] == variable
            };
            let row =
                rows.iter().find(is_it).unwrap_or_else(|| panic!("no {construct} {variable} in {outcome}"));
            assert_eq!(
                [&row["count"], &row["bytes"], &row["line"]],
                [count, count * 65536, line_of(comment)]
            );
            outcome.says(&construct);
        }
        let total = |rows: &Value| {
            column(rows, "count").as_array().unwrap().iter().flat_map(Value::as_u64).sum::<u64>()
        };
        assert_eq!(total(&report["constructs"]), total(&report["transfers"]));

        let mut slices = trace.0.values().flatten().filter(|slice| slice["cat"] != "start-up");
        assert!(slices.clone().all(|slice| slice["args"]["line"].is_u64()));
        assert!(
            slices
                .any(|slice| slice["args"]["variable"] == "field"
                    && slice["args"]["line"] == line_of("update"))
        );

        // The loop's kernel writes 'field' and only reads 'weights'.
        let needless =
            report["hints"].as_array().unwrap().iter().filter(|hint| hint["kind"] == "needless-download");
        assert_eq!(needless.count(), 1, "{outcome}");
        outcome.says(&format!(
            "'weights' was downloaded from {} 3 times by the target at directives.c:{}",
            label(build),
            line_of("loop")
        ));

        let failed = directives(build).run().args(["fail"]).finish();
        failed.exited(1).says(&format!(") at directives.c:{} failed on", line_of("failing")));
    }
}

#[test]
fn both_vendors_share_one_report_and_one_trace() {
    for build in Build::for_target("gfx90a").last().into_iter() {
        for plugins in [Plugins::Ours, Plugins::Alone] {
            let run =
                Build { target: "nvptx+gfx90a", ..build }.program("special/where.c").run().on("both-vendors");
            let (outcome, report, trace) = recorded(run.with(plugins), Run::offloads);
            assert_eq!(outcome.stderr.matches("gompx report for").count(), 1, "{outcome}");
            assert_eq!(column(&report["devices"], "device"), json!(["NVIDIA 0", "AMD 0"]));
            assert_eq!(trace.count("kernel"), ["AMD 0, synchronous: 1", "NVIDIA 0, synchronous: 1"]);
        }
    }
}

#[test]
fn each_queue_has_a_track() {
    for build in Build::newest() {
        let run = build.compile("testsuite/programs/events/queues.c", &["-O2", "-fopenacc"]).run().seed(3);
        let (outcome, _, trace) = recorded(run, Run::offloads);
        let on_each = |count| {
            ["queue 1", "queue 2", "synchronous"].map(|track| format!("{}, {track}: {count}", label(build)))
        };
        assert_eq!(trace.count("kernel"), on_each(1));
        assert_eq!(trace.count("transfer").len(), 3);
        outcome.says("2 x 1 x ");
    }
}

#[test]
fn threads_nowait_regions_and_a_forked_child_leave_the_files_whole() {
    for build in Build::newest() {
        let (outcome, report, trace) = recorded(build.program("events/busy.c").run(), Run::offloads);
        assert_eq!(outcome.stderr.matches("gompx report for").count(), 1, "{outcome}");
        assert_eq!(
            column(&report["kernels"], "launches")
                .as_array()
                .unwrap()
                .iter()
                .flat_map(Value::as_u64)
                .sum::<u64>(),
            41
        );
        assert_eq!(
            trace.count("kernel"),
            [", nowait: 1", ", synchronous: 40"].map(|rest| label(build).to_owned() + rest)
        );
    }
}

#[test]
fn the_plugins_alone_obey_the_variables() {
    let directory = scratch();
    for build in newest(Vendor::Nvidia) {
        let libraries = path("target/dist/lib/gompx").display().to_string();
        let run = uploads(build, "changed")
            .without_gompx_run()
            .env("LD_LIBRARY_PATH", format!("{libraries}:{libraries}/sim"));
        run.clone().env("GOMPX_REPORT", "Off").offloads().is_quiet();
        run.clone().env("GOMPX_REPORT", " Yes\r").offloads().says("grid::touch");
        run.clone().env("GOMPX_REPORT", "loud").offloads().says("ignoring GOMPX_REPORT='loud'");
        run.clone()
            .env("GOMPX_TRACE", "/nonexistent/t")
            .offloads()
            .says("GOMPX_TRACE: cannot write /nonexistent/t");
        run.clone().env("GOMPX_TRACE", "/dev/full").offloads().says("No space left");
        let streamed = run.clone().env("GOMPX_TRACE", "/dev/stdout").offloads().stdout;
        assert_eq!(
            Trace::of(&serde_json::from_str(&streamed).unwrap()).count("kernel"),
            ["NVIDIA 0, synchronous: 5"]
        );

        let named = |pattern| directory.path().join(pattern);
        let run =
            run.env("GOMPX_REPORT_JSON", named("%r.json")).env("GOMPX_REPORT_FILE", named("%h-%p-%%.txt"));
        run.env("OMPI_COMM_WORLD_RANK", "3").env("SLURM_PROCID", "0").offloads().is_quiet();
        let report = read(named("3.json"));
        let text =
            directory.path().join(format!("{}-{}-%.txt", report["host"].as_str().unwrap(), report["pid"]));
        assert!(fs::read_to_string(text).unwrap().starts_with("gompx report for rank 3"));
    }
}

#[test]
fn names_stay_text() {
    const NAME: &str = "a \"b\" \\ é\t}]";
    let directory = scratch();
    for build in newest(Vendor::Nvidia) {
        let machine = file(&directory, "odd.toml", format!("[[nvidia]]\nname = '{NAME}'\n"));
        let (_, report, trace) = recorded(uploads(build, "changed").on(machine), Run::offloads);
        assert_eq!(report["devices"][0]["name"], NAME);
        assert!(trace.0.contains_key(&(format!("NVIDIA 0: {NAME}"), "synchronous".into())));
    }
}

#[test]
fn memory_stays_flat_and_a_killed_run_leaves_a_valid_trace() {
    for build in newest(Vendor::Nvidia) {
        let copies = |count: &str, ending| build.program("events/copies.c").run().args([count, ending]);
        let peak_kib = |count| {
            let run = copies(count, "exit").option("--report").option("--trace=/dev/null");
            run.offloads().stdout.parse::<u64>().unwrap()
        };
        // The longer trace has 12 MB.
        assert!(peak_kib("100000") < peak_kib("1000") + 2048);

        let (_, report, trace) = recorded(copies("3000", "kill"), Run::finish);
        assert_eq!((&report["complete"], trace.count("kernel").len()), (&json!(false), 1));
    }
}

#[test]
fn a_failed_kernel_comes_with_the_last_launches_and_frees() {
    for build in Build::newest() {
        let run = build.program("events/after_a_free.c").run();
        let outcome = run.clone().finish();
        let (first, history) =
            outcome.exited(1).stderr.split_once("last launches and frees, oldest first:").expect("a history");
        let lines = Vec::from_iter(history.lines().rev().take(4));
        assert!(first.contains("libgomp: kernel main"), "{outcome}");
        // The first region's own block is freed in between.
        assert!(lines[3].starts_with("  launch first") && lines[0].starts_with("  launch main"), "{outcome}");
        assert_eq!(lines[1], format!("  free   4000 bytes at {}", outcome.stdout));

        let (outcome, _, trace) = recorded(run, Run::finish);
        outcome.exited(1).says("(failed)");
        assert_eq!(trace.count("kernel"), [format!("{}, synchronous: 2", label(build))]);
    }
}

#[test]
fn a_named_pipe_gets_one_whole_trace() {
    let directory = scratch();
    for build in newest(Vendor::Nvidia) {
        let pipe = directory.path().join("pipe");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let run = uploads(build, "changed").option("--trace").option(&pipe);
        let reader = thread::spawn(|| Trace::of(&read(pipe)));
        run.offloads();
        assert_eq!(reader.join().unwrap().count("kernel"), ["NVIDIA 0, synchronous: 5"]);
    }
}

#[test]
fn a_file_that_cannot_be_written_stops_the_command() {
    for build in newest(Vendor::Nvidia) {
        let run = uploads(build, "changed");
        run.clone()
            .option("--report-json=/nonexistent/%r")
            .finish()
            .exited(2)
            .says("cannot write /nonexistent/0");
        run.with(Plugins::Stock).option("--report").finish().exited(2).says("cannot be used with");
    }
}
