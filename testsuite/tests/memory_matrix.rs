//! Each memory feature, on each libgomp and machine, with the stock plugins, ours alone, and the companion.
//!
//! With the companion every cell must be the best that the machine allows, and alone never a wrong result. All cells must be what
//! docs/reference/memory-tables.md says; `GOMPX_UPDATE_DOCS=1` writes them there.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs};

use gompx_testsuite::{Build, Outcome, Plugins, Toolchain, path};

const COLUMNS: [Plugins; 3] = [Plugins::Stock, Plugins::Alone, Plugins::Ours];

struct Machine {
    name: &'static str,
    /// Any one of these runs on it.
    targets: &'static [&'static str],
    devices: u32,
    can_share: u32,
    integrated: u32,
}

const fn machine(name: &'static str, targets: &'static [&'static str], counts: [u32; 3]) -> Machine {
    Machine { name, targets, devices: counts[0], can_share: counts[1], integrated: counts[2] }
}

const MACHINES: [Machine; 9] = [
    machine("nvidia-discrete", &["nvptx"], [1, 0, 0]),
    machine("nvidia-hmm", &["nvptx"], [1, 1, 0]),
    machine("nvidia-coherent", &["nvptx"], [1, 1, 0]),
    machine("nvidia-mixed", &["nvptx"], [3, 2, 0]),
    machine("amd-gfx906", &["gfx906", "gfx9-generic"], [1, 0, 0]),
    machine("amd-discrete", &["gfx90a"], [1, 1, 0]),
    machine("amd-apu", &["gfx90c", "gfx9-generic"], [1, 1, 1]),
    machine("amd-mixed", &["gfx9-generic"], [2, 1, 1]),
    machine("both-vendors", &["nvptx+gfx90a"], [2, 1, 0]),
];

struct Feature {
    /// The comment before its table in the docs.
    name: &'static str,
    source: &'static str,
    flags: &'static [&'static str],
    variables: &'static [(&'static str, &'static str)],
    since: u32,
    best: fn(&Machine) -> String,
}

const ENABLED: (&str, &str) = ("GOMP_RUNTIME_USM", "enabled");
const MANDATORY: (&str, &str) = ("OMP_TARGET_OFFLOAD", "mandatory");
const PLAIN: Feature =
    Feature { name: "", source: "", flags: &[], variables: &[], since: 12, best: |_| String::new() };

fn mapping(sharing: u32, devices: u32) -> String {
    match sharing {
        0 => "copies".into(),
        _ if sharing == devices => "zero-copy".into(),
        _ => format!("zero-copy on {sharing} of {devices}"),
    }
}

fn if_any_shares(machine: &Machine, answer: &str) -> String {
    if machine.can_share > 0 { answer } else { "no device" }.into()
}

fn sharing_devices(machine: &Machine) -> String {
    if_any_shares(
        machine,
        &format!("{} device{}", machine.can_share, if machine.can_share == 1 { "" } else { "s" }),
    )
}

macro_rules! features {
    ($($name:ident: { $($field:tt)* })*) => {$(
        #[test]
        #[allow(clippy::needless_update)]
        fn $name() {
            check(&Feature { name: stringify!($name), $($field)*, ..PLAIN });
        }
    )*};
}

features! {
    required: { source: "required.c", since: 13, best: sharing_devices }
    self_maps: { source: "required.c", flags: &["-DSELF_MAPS"], since: 15, best: sharing_devices }
    enabled: { source: "zero_copy.c", variables: &[ENABLED], best: |machine| mapping(machine.can_share, machine.devices) }
    auto: {
        source: "zero_copy.c", variables: &[("GOMP_RUNTIME_USM", "auto")],
        best: |machine| mapping(machine.integrated, machine.devices)
    }
    enabled_variables: {
        source: "variables.c", variables: &[ENABLED, MANDATORY], best: |machine| mapping(machine.can_share, machine.devices)
    }
    enabled_descriptors: {
        source: "descriptors.f90", flags: &["-cpp"], variables: &[ENABLED],
        best: |machine| mapping(machine.can_share, machine.devices)
    }
    required_variables: {
        source: "variables.c", flags: &["-DREQUIRED"], variables: &[MANDATORY], since: 13,
        best: |machine| if_any_shares(machine, "zero-copy")
    }
    pinned: { source: "pinned.c", best: |_| "reached".into() }
    managed: {
        source: "managed.c",
        best: |machine| match machine.name { "amd-gfx906" => "no SVM", "amd-mixed" => "reached on 1 of 2", _ => "reached" }.into()
    }
    accessible: { source: "accessible.c", variables: &[ENABLED], since: 13, best: |_| "exact".into() }
    placement: {
        source: "placement.c", variables: &[("GOMPX_USM_MAPS", "copy")], since: 13, best: |machine| if_any_shares(machine, "placed")
    }
    on_chip: { source: "on_chip.c", variables: &[("GOMPX_LOWLAT_POOL", "max")], since: 14, best: |_| "on chip".into() }
}

fn check(feature: &Feature) {
    // Machines whose cells are all the same share a row.
    let mut rows = Vec::<(Vec<&str>, [String; 3])>::new();
    for machine in &MACHINES {
        let builds = Toolchain::all().iter().filter(|toolchain| toolchain.release >= feature.since);
        let builds = Vec::from_iter(builds.filter_map(|toolchain| toolchain.build_for(machine.targets)));
        let cells = COLUMNS.map(|plugins| {
            cell(builds.iter().map(|&build| (build.release(), answer(feature, machine, build, plugins))))
        });
        match rows.iter_mut().find(|(_, other)| *other == cells) {
            _ if builds.is_empty() => {}
            Some((names, _)) => names.push(machine.name),
            None => rows.push((vec![machine.name], cells)),
        }
    }
    let mut table = String::from(
        "| Machine | Stock plugins | gompx's plugins alone | With the companion |\n|---|---|---|---|\n",
    );
    for (names, cells) in rows {
        writeln!(table, "| {} | {} |", names.join(", "), cells.join(" | ")).unwrap();
    }
    // A compiler of the user's own may have other targets than Debian's.
    if Toolchain::all().iter().all(|toolchain| toolchain.name != "own") {
        compare_with_docs(feature.name, &table);
    }
}

fn answer(feature: &Feature, machine: &Machine, build: Build, plugins: Plugins) -> String {
    let program = build.compile(
        &format!("testsuite/programs/memory/{}", feature.source),
        &[&["-O2"], feature.flags].concat(),
    );
    let run = feature.variables.iter().fold(program.run(), |run, (name, value)| run.env(name, value));
    let run = run.on(machine.name).with(plugins);
    // The stock AMD plugin exits under libgomp's device lock when SVM is missing. These runs take 0.1 s.
    let outcome = if plugins == Plugins::Stock {
        run.finish_within(Duration::from_secs(15))
    } else {
        Some(run.finish())
    };
    let Some(outcome) = outcome else { return "hangs".into() };
    let answer = interpret(&outcome);
    if outcome.status.success() && answer != "no device" {
        outcome.offloaded_through(&plugins.file(build));
    }
    if plugins == Plugins::Alone {
        assert_ne!(answer, "wrong result", "{outcome}");
    } else if plugins == Plugins::Ours {
        assert_eq!(answer, (feature.best)(machine), "{outcome}");
    }
    answer
}

fn interpret(outcome: &Outcome) -> String {
    if outcome.status.success() {
        return outcome.stdout.trim().into();
    }
    let signs = [
        ("only the host device is available", "no device"),
        ("gompx-sim: fault", "fault"),
        ("failed: ", "wrong result"),
    ];
    signs
        .into_iter()
        .find(|(sign, _)| outcome.stderr.contains(sign))
        .map_or("fatal", |(_, answer)| answer)
        .into()
}

/// Such as "12–14: copies; 15–16: zero-copy".
fn cell(answers: impl Iterator<Item = (u32, String)>) -> String {
    let answers = Vec::from_iter(BTreeMap::from_iter(answers));
    let runs =
        answers.chunk_by(|earlier, later| earlier.1 == later.1 && earlier.0 + 1 == later.0).map(|run| {
            match run {
                [(first, answer), .., (last, _)] => format!("{first}–{last}: {answer}"),
                _ => format!("{}: {}", run[0].0, run[0].1),
            }
        });
    Vec::from_iter(runs).join("; ")
}

fn compare_with_docs(name: &str, table: &str) {
    const PAGE: &str = "docs/reference/memory-tables.md";
    static FILE: Mutex<()> = Mutex::new(());
    let _alone = FILE.lock();
    let (file, marker) = (path(PAGE), format!("<!-- {name} -->\n"));
    let text = fs::read_to_string(&file).unwrap();
    let start = text.find(&marker).unwrap_or_else(|| panic!("{PAGE} lacks {marker}")) + marker.len();
    let end = start
        + text[start..]
            .split_inclusive('\n')
            .take_while(|line| line.starts_with('|'))
            .map(str::len)
            .sum::<usize>();
    let is_tested = |&(name, _, release): &(&str, usize, u32)| {
        let machine = MACHINES.iter().find(|machine| machine.name == name).expect("a known machine");
        Toolchain::all().iter().any(|it| it.release == release && it.build_for(machine.targets).is_some())
    };
    let mut documented = answers_in(&text[start..end]);
    let has_all = documented.keys().all(is_tested);
    documented.retain(|key, _| is_tested(key));
    if env::var_os("GOMPX_UPDATE_DOCS").is_some() {
        assert!(has_all, "the tables need every release: use 'make test GCC=17'");
        fs::write(file, [&text[..start], table, &text[end..]].concat()).unwrap();
    } else {
        assert!(
            documented == answers_in(table),
            "for these releases {PAGE} should say, after {marker}{table}"
        );
    }
}

/// A table's answers, by machine, column and release.
fn answers_in(table: &str) -> BTreeMap<(&str, usize, u32), &str> {
    let mut answers = BTreeMap::new();
    for row in table.lines().skip(2) {
        let mut cells = row.trim_matches(['|', ' ']).split(" | ");
        let machines = cells.next().unwrap();
        for (column, run) in
            cells.enumerate().flat_map(|(column, cell)| cell.split("; ").map(move |run| (column, run)))
        {
            let (releases, answer) = run.split_once(": ").unwrap();
            let (first, last) = releases.split_once('–').unwrap_or((releases, releases));
            for release in first.parse().unwrap()..=last.parse().unwrap() {
                answers.extend(machines.split(", ").map(|machine| ((machine, column, release), answer)));
            }
        }
    }
    answers
}
