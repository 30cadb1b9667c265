//! Takes a test from its directives to a verdict, doing only the work that is not done yet.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::catalog::Test;
use crate::compiler::{Compiler, Program};
use crate::dg::Plan;
use crate::features::{Probes, Situation};
use crate::setup::{Observation, Setup};
use crate::store;
use crate::variable::Variable;
use crate::verdict::{Verdict, judge};

/// Which earlier results stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Reuse {
    /// Those from the same plugin, software GPU and settings
    Unchanged,
    /// Every pass, however old: only what went wrong is built and run again
    Passes,
    /// All, however old
    All,
    /// None
    None,
}

pub struct Session<'a> {
    pub compiler: &'a Compiler,
    pub setup: Setup,
    pub reuse: Reuse,
    probes: Probes,
    fingerprint: String,
}

#[derive(Default)]
pub struct Outcome {
    pub verdict: Verdict,
    pub reason: String,
    /// The program's, or the compiler's first error if there is no program.
    pub output: String,
    pub command_line: Option<String>,
    /// Whether it comes from another build of the plugin or of the software GPU.
    pub is_stale: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    program: PathBuf,
    fingerprint: String,
    observation: Observation,
}

impl<'a> Session<'a> {
    /// Fails without a device, since the tests would then pass on the host.
    pub fn new(compiler: &'a Compiler, setup: Setup, reuse: Reuse) -> Result<Self> {
        let (fingerprint, probes) = (setup.fingerprint()?, Probes::default());
        if let Err(reason) = probes.run(compiler, &setup, "device.c", "")? {
            let place = setup.machine.as_deref().unwrap_or("this machine (SIM= chooses a software GPU)");
            bail!(
                "no region runs on a GPU of {place}, with {} and plugins '{}': {reason}",
                setup.build,
                setup.plugins
            );
        }
        Ok(Self { compiler, setup, reuse, probes, fingerprint })
    }

    pub fn plan(&self, test: &Test) -> Result<Plan> {
        let Self { compiler, setup, probes, .. } = self;
        let situation = Situation { compiler, setup, probes, language: test.language };
        Plan::read(&test.source, &compiler.suite_flags(test), &situation).with_context(|| test.name.clone())
    }

    /// The program, or the outcome of a test that has none.
    fn build(&self, test: &Test, plan: &Plan) -> Result<Result<Program, Outcome>> {
        let outcome = |verdict, reason, output| Outcome { verdict, reason, output, ..Outcome::default() };
        if let Some(reason) = &plan.unsupported {
            return Ok(Err(outcome(Verdict::Unsupported, reason.clone(), String::new())));
        }
        let program = self.compiler.program(test, plan, self.reuse == Reuse::Passes)?;
        let verdict = if plan.may_not_build { Verdict::Unsupported } else { Verdict::NotBuilt };
        Ok(program.map_err(|compiler| {
            let is_cause = |line: &&str| line.contains("error") || line.contains("unresolved");
            let cause = compiler.output.lines().find(is_cause).unwrap_or_default();
            outcome(verdict, compiler.end.to_string(), cause.into())
        }))
    }

    pub fn run(&self, test: &Test) -> Result<Outcome> {
        let plan = self.plan(test)?;
        let program = match self.build(test, &plan)? {
            Ok(program) => program,
            Err(outcome) => return Ok(outcome),
        };
        let judge = |record: &Record| {
            judge(test, &plan, program.has_region, &record.observation).with_context(|| test.name.clone())
        };
        let stands = |record: &Record| match self.reuse {
            _ if record.program != program.file => false,
            Reuse::Unchanged => {
                record.fingerprint == self.fingerprint
                    && !record.observation.process.was_cut_short(self.setup.limits)
            }
            Reuse::Passes => matches!(judge(record), Ok((Verdict::Passed, _))),
            Reuse::All => true,
            Reuse::None => false,
        };
        let variables = self.variables(test, &plan);
        let file =
            self.directory().join(format!("{}-{}/{}.json", self.setup.plugins, self.setup.seed, test.name));
        let record = match store::load(&file).filter(stands) {
            Some(record) => record,
            None => {
                let observation = self.setup.observe(&program.file, &variables, &self.inputs(test))?;
                let record = Record {
                    program: program.file.clone(),
                    fingerprint: self.fingerprint.clone(),
                    observation,
                };
                store::save(&file, &record)?;
                record
            }
        };
        let (verdict, reason) = judge(&record)?;
        Ok(Outcome {
            verdict,
            reason,
            output: record.observation.process.output,
            command_line: Some(self.setup.command_line(&program.file, &variables)),
            is_stale: record.fingerprint != self.fingerprint,
        })
    }

    /// Holds the results for this machine and these settings.
    fn directory(&self) -> PathBuf {
        let machine =
            self.setup.machine.as_deref().and_then(|machine| Path::new(machine).file_name()?.to_str());
        let settings = self.setup.variables.iter().map(|setting| format!("+{setting}").replace('/', "_"));
        let settings = settings.chain(self.setup.libgomp.map(|it| format!("+libgomp-{}", it.name)));
        let settings = settings.chain(self.setup.is_checked.then(|| "+check".into()));
        self.compiler
            .directory
            .join("results")
            .join(machine.unwrap_or("hardware").to_owned() + &String::from_iter(settings))
    }

    pub fn variables(&self, test: &Test, plan: &Plan) -> Vec<Variable> {
        let device =
            test.is_openacc().then(|| Variable::new("ACC_DEVICE_TYPE", self.compiler.openacc_device()));
        device.into_iter().chain(plan.variables.iter().cloned()).collect()
    }

    /// DejaGnu puts this file where the OpenACC tests that load PTX themselves will find it.
    fn inputs(&self, test: &Test) -> Vec<PathBuf> {
        Vec::from_iter(
            test.is_openacc().then(|| self.compiler.testsuite.join("libgomp.oacc-c-c++-common/subr.ptx")),
        )
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const LINES_SHOWN: usize = 6;
        write!(out, "{}{}{}", self.verdict, if self.reason.is_empty() { "" } else { ": " }, self.reason)?;
        let lines = Vec::from_iter(self.output.lines().filter(|line| !line.trim().is_empty()));
        for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
            write!(out, "\n    | {line:.300}")?;
        }
        self.command_line.iter().try_for_each(|line| write!(out, "\n    $ {line}"))
    }
}
