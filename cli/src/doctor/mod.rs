//! `gompx doctor`: will a program offload here, and if not, why and what to do.

mod build;
mod diagnosis;
mod drivers;
mod host;
mod libgomp;
mod loader;
mod observed;
mod placement;
mod plugins;
mod program;
mod watch;
mod xnack;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use gompx_common::abi::vendor::Vendor;
use gompx_sim_core::machine::Machine;
use gompx_sim_core::setup::MACHINE_VAR;

use self::diagnosis::{Diagnosis, Severity, Verdict};
use self::drivers::Gpus;
use self::placement::{Choice, Placement};
use self::program::Program;
use self::watch::Run;
use crate::environment::{Environment, MachineOption};
use crate::install::Install;
use crate::listing::Listing;
use crate::print;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    machine: MachineOption,
    /// Run the program as 'gompx run' would, and say what it did
    #[arg(long, requires = "program")]
    run: bool,
    /// A program, or a shared library that a program will open
    #[arg(value_hint = clap::ValueHint::FilePath)]
    program: Option<PathBuf>,
    /// With --run, the program's arguments; put -- before the program
    #[arg(requires = "run")]
    arguments: Vec<OsString>,
    /// Where the drivers' device nodes are
    #[arg(long, value_name = "DIR", default_value = "/dev", hide = true)]
    device_nodes: PathBuf,
}

/// How a program would be run.
struct Setup<'a> {
    install: &'a Install,
    options: &'a Options,
    /// That of `gompx run --no-companion`.
    environment: Environment,
}

pub fn examine(install: &Install, options: &Options) -> Result<ExitCode> {
    let setup =
        Setup { install, options, environment: Environment::with_plugins(install, &options.machine)? };
    let mut diagnosis = Diagnosis::default();
    let verdict = match &options.program {
        Some(name) if options.run => {
            let mut environment = setup.environment.clone();
            environment.preload(&install.companion()?)?;
            observed::judge(name, &Run::of(name, &options.arguments, environment)?, &setup, &mut diagnosis)?
        }
        Some(name) => setup.predict(&Program::read(name, &setup.environment)?, &mut diagnosis)?,
        None => match setup.examine_machine(None, &mut diagnosis)?.filter(|_| !diagnosis.has_problems()) {
            Some(choice) => Verdict::yes(format!("Programs can offload to {}.", choice.device)),
            None => Verdict::no("Programs cannot offload here."),
        },
    };
    print(format!("{}{diagnosis}\n{}", if options.run { "\n" } else { "" }, verdict.text))?;
    Ok(if verdict.offloads { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Setup<'_> {
    fn predict(&self, program: &Program, diagnosis: &mut Diagnosis) -> Result<Verdict> {
        build::examine(program, diagnosis);
        program.examine_start(diagnosis);
        libgomp::examine(program, diagnosis);
        plugins::examine(program, self.install, diagnosis);
        // Without an image, each GPU's objection would only repeat that, and lead away from the cause.
        let has_image = program.images().next().is_some();
        let choice = self.examine_machine(has_image.then_some(program), diagnosis)?.filter(|_| has_image);

        let name = &program.name;
        let settle = "'gompx doctor --run -- PROGRAM ARGS' watches a real run.";
        let place =
            program.opener.as_ref().map_or("here".into(), |python| format!("in {}", python.display()));
        Ok(match choice {
            _ if diagnosis.has_problems() => Verdict::no(format!("{name} will not offload {place}.")),
            None => Verdict::no(format!("The doctor cannot tell whether {name} will offload. {settle}")),
            Some(Choice { device, .. }) if diagnosis.has_unknowns() => Verdict::yes(format!(
                "{name} should offload to {device}, but the doctor cannot be sure. {settle}"
            )),
            Some(Choice { device, is_partial: true }) => {
                Verdict::yes(format!("Only a part of {name} will offload to {device} under 'gompx run'."))
            }
            Some(Choice { device, .. }) => {
                Verdict::yes(format!("{name} will offload to {device} under 'gompx run'."))
            }
        })
    }

    /// Returns where regions without a `device` clause will run.
    fn examine_machine(
        &self,
        program: Option<&Program>,
        diagnosis: &mut Diagnosis,
    ) -> Result<Option<Choice>> {
        let mut environment = self.environment.clone();
        let asks_for_xnack = xnack::choose_as_a_run_would(program, &mut environment);
        let [nvidia, amd] = Vendor::ALL.map(|vendor| match program {
            Some(Program { loader, libraries, .. }) => Listing::through(
                loader.command_like_the_program(libraries, &environment)?,
                vendor,
                self.install,
            ),
            None => Listing::of(vendor, self.install, &environment),
        });
        let listings = [(Vendor::NVIDIA, nvidia?), (Vendor::AMD, amd?)];

        let placement = Placement::new(program, &listings);
        let choice = placement.examine(diagnosis);
        let gpus = match environment.get(MACHINE_VAR).filter(|_| self.options.machine.sim.is_some()) {
            Some(source) => Gpus::Software(Machine::load(&source)?),
            None => Gpus::Real(&self.options.device_nodes),
        };
        for (vendor, listing) in &listings {
            let is_wanted = program.is_none_or(|program| program.has_code_for(vendor));
            let severity = (is_wanted && !placement.has_a_fit()).then_some(Severity::Problem);
            drivers::examine(vendor, listing, &gpus, severity, diagnosis);
        }
        let [(_, nvidia), (_, amd)] = &listings;
        if asks_for_xnack {
            xnack::examine(&amd.devices, diagnosis);
        }
        // NVIDIA's driver pins memory whatever the limit.
        if nvidia.devices.is_empty() && !amd.devices.is_empty() && program.is_none_or(|it| it.may_pin) {
            host::examine_lock_limit(diagnosis);
        }
        let is_for_nvidia = program.is_none_or(|program| program.has_code_for(Vendor::NVIDIA));
        if !nvidia.devices.is_empty() || is_for_nvidia {
            host::examine_ptxas(diagnosis);
        }
        // The software GPU minds neither of these.
        if matches!(gpus, Gpus::Real(_)) && !nvidia.devices.is_empty() && is_for_nvidia {
            host::examine_jit(diagnosis);
            if program.is_some_and(|program| program.has_address_sanitizer) {
                host::examine_address_sanitizer(diagnosis);
            }
        }
        Ok(choice)
    }
}
