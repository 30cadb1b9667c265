//! Over compilers, linkers, flags and environments, the doctor's verdict is what a run then does.
//!
//! `make test` takes most flags with only some compilers. `GOMPX_FULL_MATRIX=1` takes each with all, and
//! with OpenACC too.

use std::env;
use std::process::Command;

use gompx_testsuite::{Build, Program, Vendor, path};

use super::{Doctor, EVERYDAY, everyday, on, watching};

/// These damage a program with some compiler.
const HARMFUL_FLAGS: [&str; 4] =
    ["-Wl,--gc-sections", "-fstack-protector-strong", "-foffload=disable", "-fsanitize=address"];
const COMMON_FLAGS: [&str; 14] = [
    "-O0 -g",
    "-Ofast -march=native -s",
    "-flto",
    "-fPIE -pie -Wl,-z,now,-z,relro",
    "-fPIE -pie -Wl,-z,pack-relative-relocs",
    "-ffunction-sections -fdata-sections -fvisibility=hidden -fno-plt",
    "-D_FORTIFY_SOURCE=2 -fstack-clash-protection -ftrivial-auto-var-init=zero",
    "-fcf-protection=full -foffload-options=-fcf-protection=none",
    "-fstack-protector-all",
    "-fsanitize=leak -g",
    "-pg",
    "-Wl,--as-needed -static-libgcc",
    "-Wl,--gc-sections -flto",
    "-Wl,--gc-sections,--no-gc-sections",
];
const VARIABLES: [&str; 14] = [
    "OMP_TARGET_OFFLOAD=mandatory",
    "OMP_TARGET_OFFLOAD=Disabled",
    "OMP_DEFAULT_DEVICE=1",
    "OMP_DEFAULT_DEVICE=-1",
    "OMP_DEFAULT_DEVICE_ALL=1",
    "ACC_DEVICE_TYPE=host",
    "ACC_DEVICE_TYPE=nvidia",
    "ACC_DEVICE_NUM=1",
    "CUDA_VISIBLE_DEVICES=",
    "ROCR_VISIBLE_DEVICES=7",
    "HSA_XNACK=1",
    "GOMP_RUNTIME_USM=enabled",
    "GCN_SUPPRESS_HOST_FALLBACK=1",
    "LD_BIND_NOW=1",
];
const MACHINES: [&str; 7] =
    ["nvidia-mixed", "amd-gfx906", "amd-discrete", "amd-apu", "amd-mixed", "mi300a", "both-vendors"];

fn is_full() -> bool {
    env::var_os("GOMPX_FULL_MATRIX").is_some()
}

/// The compilers that take the longer lists.
fn some_builds() -> Vec<Build> {
    let oldest = Build::oldest().filter(|build| build.vendor() == Vendor::Nvidia);
    if is_full() { Build::main().collect() } else { oldest.chain(Build::newest()).collect() }
}

#[derive(Default)]
struct Tally {
    offloaded: usize,
    did_not: usize,
    unlinkable: usize,
    disagreements: Vec<String>,
}

impl Tally {
    fn with_flags(&mut self, build: Build, flags: &str) {
        for model in ["-fopenmp", "-fopenacc"].into_iter().take(if is_full() { 2 } else { 1 }) {
            let mut compile = Command::new(path("testsuite/compile"));
            compile.args([&build.toolchain.name, build.target]).arg(path(EVERYDAY)).args(["-O1", model]);
            let output = compile.args(flags.split_whitespace()).output().unwrap();
            if output.status.success() {
                let program =
                    Program { build, path: String::from_utf8(output.stdout).unwrap().trim().into() };
                self.compare(&program, build.machine(), None, &format!("{model} {flags}"));
            } else {
                self.unlinkable += 1;
            }
        }
    }

    /// The software GPU's own count of kernels is the witness, and owes nothing to the doctor's sources.
    fn compare(&mut self, program: &Program, machine: &str, variable: Option<&str>, flags: &str) {
        let (name, value) = variable.and_then(|text| text.split_once('=')).unwrap_or(("LC_ALL", "C"));
        let outcome = program.run().on(machine).env(name, value).finish();
        let offloads = outcome.status.success() && outcome.stats.kernels > 0;
        *(if offloads { &mut self.offloaded } else { &mut self.did_not }) += 1;

        let directory = crate::scratch();
        let mut ask = |doctor: Doctor, yes: &str, no: &[&str]| {
            let output = doctor.env(name, value).0.current_dir(&directory).output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            let verdict = text.lines().last().unwrap_or_default();
            let agrees = match offloads {
                true => output.status.success() && verdict.contains(yes),
                false => output.status.code() == Some(1) && no.iter().any(|words| verdict.contains(words)),
            };
            if !agrees {
                let build = program.build;
                self.disagreements
                    .push(format!("{build} {flags} on {machine} with {name}={value}:\n{text}{outcome}"));
            }
        };
        ask(on(machine, program), " will offload to ", &["will not offload"]);
        ask(watching(machine, &program.path), " offloaded to ", &["did not offload", "failed"]);
    }

    #[track_caller]
    fn has_no_disagreement(self) {
        let Self { offloaded, did_not, unlinkable, disagreements } = self;
        println!("{offloaded} offloaded, {did_not} did not, and {unlinkable} did not link");
        assert!(
            disagreements.is_empty(),
            "{} disagreements:\n{}",
            disagreements.len(),
            disagreements.join("\n")
        );
        assert!(offloaded > 0 && did_not > 0, "a matrix must have both outcomes");
    }
}

#[test]
fn compilers_and_flags() {
    let mut tally = Tally::default();
    for build in Build::main() {
        [""].into_iter().chain(HARMFUL_FLAGS).for_each(|flags| tally.with_flags(build, flags));
    }
    for build in some_builds() {
        COMMON_FLAGS.into_iter().for_each(|flags| tally.with_flags(build, flags));
    }
    tally.has_no_disagreement();
}

#[test]
fn machines_and_variables() {
    let mut tally = Tally::default();
    for build in if is_full() { Vec::from_iter(Build::all()) } else { some_builds() } {
        for model in ["-fopenmp", "-fopenacc"] {
            let program = everyday(build, &[model]);
            MACHINES.into_iter().for_each(|machine| tally.compare(&program, machine, None, model));
            for machine in [build.machine(), "both-vendors"].into_iter().take(if is_full() { 2 } else { 1 }) {
                VARIABLES
                    .into_iter()
                    .for_each(|variable| tally.compare(&program, machine, Some(variable), model));
            }
        }
    }
    tally.has_no_disagreement();
}

/// GNU ld's rows make sure that there are both outcomes.
fn linker(name: &str) {
    let mut tally = Tally::default();
    for build in some_builds() {
        tally.with_flags(build, "");
        for flags in ["", "-flto", "-Wl,--gc-sections"] {
            tally.with_flags(build, &format!("-fuse-ld={name} {flags}"));
        }
    }
    tally.has_no_disagreement();
}

mod with_gold {
    #[test]
    fn linking() {
        super::linker("gold");
    }
}

mod with_lld {
    #[test]
    fn linking() {
        super::linker("lld");
    }
}

mod with_mold {
    #[test]
    fn linking() {
        super::linker("mold");
    }
}
