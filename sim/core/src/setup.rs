//! The `GOMPX_SIM*` variables, which say what to simulate.

use std::env;
use std::ffi::{OsStr, OsString};
use std::sync::{LazyLock, OnceLock};

use crate::injection::{Injected, Plan};
use crate::machine::Machine;
use crate::{process, stats};

pub const MACHINE_VAR: &str = "GOMPX_SIM";
pub const SEED_VAR: &str = "GOMPX_SIM_SEED";
pub const FAIL_VAR: &str = "GOMPX_SIM_FAIL";
pub const STATS_VAR: &str = "GOMPX_SIM_STATS";

/// Whose driver a library stands for.
#[derive(Clone, Copy)]
pub enum Vendor {
    Nvidia,
    Amd,
}

pub struct Setup {
    pub machine: Machine,
    pub seed: u64,
    failures: Plan,
}

/// This process's set-up. Without a machine the driver must fail to start. A bad set-up ends the
/// process, which would otherwise go on without a GPU and seem to have passed.
pub fn get(vendor: Vendor) -> Option<&'static Setup> {
    static SETUP: OnceLock<Option<Setup>> = OnceLock::new();
    let setup = SETUP.get_or_init(|| {
        let machine = os_variable(MACHINE_VAR).or_else(|| {
            process::report(format_args!(
                "a software GPU was loaded, but {MACHINE_VAR} names no machine; use gompx run --sim"
            ));
            None
        })?;
        Some(read(&machine, vendor).unwrap_or_else(|problem| process::fail(problem)))
    });
    setup.as_ref()
}

/// Counts a call that is able to fail, and says so if it is one that must.
pub fn injected_failure(vendor: Vendor, function: &str) -> Option<Injected> {
    static IS_WANTED: LazyLock<bool> = LazyLock::new(|| variable(FAIL_VAR).is_some());
    let injected = IS_WANTED.then(|| get(vendor))??.failures.judge(function)?;
    process::report(format_args!("{FAIL_VAR} fails a call of {function}"));
    Some(injected)
}

fn read(machine: &OsStr, vendor: Vendor) -> Result<Setup, String> {
    let machine = Machine::load(machine).map_err(|error| format!("{MACHINE_VAR}: {error}"))?;
    let seed = match variable(SEED_VAR) {
        None => 0,
        Some(text) => text
            .trim()
            .parse()
            .map_err(|_| format!("{SEED_VAR}='{text}' cannot be read; it accepts a whole number from 0"))?,
    };
    let failures = variable(FAIL_VAR).unwrap_or_default();
    let failures = failures.parse().map_err(|error| format!("{FAIL_VAR}: {error}"))?;
    // A machine without this vendor's GPUs would not have its driver to call.
    let has_devices = match vendor {
        Vendor::Nvidia => !machine.nvidia.is_empty(),
        Vendor::Amd => !machine.amd.is_empty(),
    };
    if let Some(pattern) = os_variable(STATS_VAR) {
        let path = stats::create_file(&pattern).map_err(|error| format!("{STATS_VAR}: {error}"))?;
        if has_devices {
            stats::record_to(path);
        }
    }
    Ok(Setup { machine, seed, failures: if has_devices { failures } else { Plan::default() } })
}

fn variable(name: &str) -> Option<String> {
    os_variable(name).map(|value| value.to_string_lossy().into_owned())
}

fn os_variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}
