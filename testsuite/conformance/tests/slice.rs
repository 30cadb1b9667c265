//! The tests of `slice.txt` pass with the stock plugins, and with ours under several seeds.
//! Those for AMD also pass with ours on AMD's own runtime, whose timing would show races in the stock plugin.

use std::sync::OnceLock;

use anyhow::Result;
use gompx_conformance::catalog::Test;
use gompx_conformance::compiler::Compiler;
use gompx_conformance::process::Limits;
use gompx_conformance::session::{Reuse, Session};
use gompx_conformance::setup::{Plugins, Setup};
use gompx_conformance::verdict::Verdict;
use gompx_testsuite::{Build, Vendor, path};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

const SEEDS: u64 = 5;

fn main() {
    let lines = include_str!("../slice.txt").lines().filter(|line| !line.starts_with('#'));
    let mut lines = Vec::from_iter(lines.map(|line| line.split_once(' ').expect("a build and a test")));
    assert!(lines.len() >= 200, "the slice has shrunk to {} tests", lines.len());

    let mut trials = Vec::new();
    for build in Build::all() {
        let sessions: &OnceLock<_> = Box::leak(Box::default());
        for (label, name) in lines.extract_if(.., |(label, _)| *label == build.to_string()) {
            trials.push(Trial::test(format!("{label}::{name}"), move || {
                let sessions = sessions.get_or_init(|| open(build).map_err(|error| format!("{error:#}")));
                sessions.as_ref()?.iter().try_for_each(|session| passes(session, name))
            }));
        }
    }
    // The slice is chosen for the downloaded compilers, which `make test CC=...` leaves out.
    for (label, name) in lines {
        trials.push(Trial::ignorable_test(format!("{label}::{name}"), || {
            Ok(Completion::ignored_with("this compiler is not under test"))
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn open(build: Build) -> Result<Vec<Session<'static>>> {
    let dist = path("target/dist");
    let compiler = &*Box::leak(Box::new(Compiler::new(build, &dist)?));
    let ours = (0..SEEDS).flat_map(|seed| [(Plugins::Alone, seed, None), (Plugins::Companion, seed, None)]);
    // AMD's own runtime needs a newer C library than the programs of GCC 12 have.
    let rocr = (build.vendor() == Vendor::Amd && build.release() > 12).then(|| path("target/rocr/lib"));
    let on_rocr = rocr.map(|runtime| (Plugins::Companion, 1, Some(runtime)));
    let session = |(plugins, seed, runtime)| {
        let (dist, machine) = (dist.clone(), Some(build.machine().into()));
        let setup = Setup {
            build,
            libgomp: None,
            dist,
            plugins,
            machine,
            runtime,
            seed,
            is_checked: false,
            variables: Vec::new(),
            limits: Limits::DEFAULT,
        };
        Session::new(compiler, setup, Reuse::None)
    };
    [(Plugins::Stock, 0, None)].into_iter().chain(ours).chain(on_rocr).map(session).collect()
}

fn passes(session: &Session, name: &str) -> Result<(), Failed> {
    let outcome = Test::open(&session.compiler.testsuite, name).and_then(|test| session.run(&test));
    match outcome.map_err(|error| format!("{error:#}"))? {
        outcome if outcome.verdict == Verdict::Passed => Ok(()),
        outcome => Err(outcome.into()),
    }
}
