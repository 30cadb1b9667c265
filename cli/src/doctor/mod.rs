//! `gompx doctor`: will a program offload here, and if not, why and what to do.

mod diagnosis;
mod drivers;
mod host;
mod libgomp;
mod placement;
mod program;
mod xnack;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use gompx_common::abi::vendor::Vendor;

use self::diagnosis::{Diagnosis, Severity};
use self::placement::Placement;
use self::program::Program;
use crate::environment::{Environment, MachineOption};
use crate::install::Install;
use crate::listing::Listing;
use crate::print;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    machine: MachineOption,
    /// A program, or a shared library that a program will open
    #[arg(value_hint = clap::ValueHint::FilePath)]
    program: Option<PathBuf>,
    /// Where the drivers' device nodes are
    #[arg(long, value_name = "DIR", default_value = "/dev", hide = true)]
    device_nodes: PathBuf,
}

pub fn examine(install: &Install, options: &Options) -> Result<ExitCode> {
    let mut diagnosis = Diagnosis::default();
    let program = options.program.as_deref().map(Program::read).transpose()?;
    let program = program.as_ref();
    if let Some(program) = program {
        program.examine(&mut diagnosis);
        libgomp::examine(program, &mut diagnosis);
    }

    let mut environment = Environment::new(install, &options.machine, Vec::new())?;
    let asks_for_xnack = xnack::choose_as_a_run_would(program, &mut environment);
    let [nvidia, amd] = Vendor::ALL.map(|vendor| Listing::of(vendor, &environment));
    let listings = [(Vendor::NVIDIA, nvidia?), (Vendor::AMD, amd?)];

    let placement = Placement::new(program, &listings);
    let chosen = placement.examine(&mut diagnosis);
    let nodes = options.machine.sim.is_none().then_some(&*options.device_nodes);
    for (vendor, listing) in &listings {
        let is_wanted = program.is_none_or(|program| program.has_code_for(vendor));
        let severity = (is_wanted && !placement.has_a_fit()).then_some(Severity::Problem);
        drivers::examine(vendor, listing, nodes, severity, &mut diagnosis);
    }
    let [(_, nvidia), (_, amd)] = &listings;
    if asks_for_xnack {
        xnack::examine(&amd.devices, &mut diagnosis);
    }
    // NVIDIA's driver pins memory whatever the limit.
    if nvidia.devices.is_empty() && !amd.devices.is_empty() && program.is_none_or(|it| it.may_pin) {
        host::examine_lock_limit(&mut diagnosis);
    }
    if !nvidia.devices.is_empty() || program.is_none_or(|program| program.has_code_for(Vendor::NVIDIA)) {
        host::examine_ptxas(&mut diagnosis);
    }

    let chosen = chosen.filter(|_| !diagnosis.has_problems()).map(|device| device.label());
    let verdict = match (program, &chosen) {
        (Some(program), Some(device)) => {
            format!("{} will offload to {device} under 'gompx run'.", program.name)
        }
        (Some(program), None) => format!("{} will not offload here.", program.name),
        (None, Some(device)) => format!("Programs can offload to {device}."),
        (None, None) => "Programs cannot offload here.".into(),
    };
    print(format!("{diagnosis}\n{verdict}"))?;
    Ok(if chosen.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
