//! `gompx devices`: asks the plugins themselves, so that it shows what a program would get.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use comfy_table::{ContentArrangement, Table, presets};
use gompx_capi::private::{gompx_device_row, gompx_device_visitor};
use libloading::Library;
use serde::Serialize;

use crate::environment::{Environment, MachineOption};
use crate::install::{Install, PLUGINS};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    machine: MachineOption,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Device {
    /// Among the vendor's devices.
    index: usize,
    vendor: String,
    name: String,
    isa: String,
    uid: Option<String>,
    memory_bytes: u64,
    compute_units: u32,
    integrated: bool,
    pinned_memory: bool,
    managed_memory: bool,
    shared_memory: bool,
    reason: String,
    features: Vec<String>,
}

/// One plugin's answer.
#[derive(Default)]
struct Listing {
    devices: Vec<Device>,
    why_none: Option<String>,
}

pub fn list(install: &Install, options: &Options) -> Result<ExitCode> {
    if options.machine.sim.is_some() {
        // The loader reads its path when a process starts.
        let environment = Environment::new(install, &options.machine, Vec::new())?;
        let mut again = Command::new(env::current_exe()?);
        again.arg("devices").args(options.json.then_some("--json")).envs(environment.variables());
        return Err(again.exec()).context("cannot restart with the software GPUs");
    }

    let (directory, mut devices, mut notes) = (install.plugin_directory()?, Vec::new(), Vec::new());
    for plugin in PLUGINS {
        let listing = ask(&directory.join(plugin)).with_context(|| format!("cannot use {plugin}"))?;
        devices.extend(listing.devices);
        notes.extend(listing.why_none);
    }
    let text = match options.json {
        true => serde_json::to_string_pretty(&devices)?,
        false if devices.is_empty() => format!("No GPU was found.\n{}", notes.join("\n")),
        false => table(&devices).trim_fmt(),
    };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn table(devices: &[Device]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(["Device", "Name", "ISA", "Units", "Memory", "Features", "Shared", "Why"]);
    for device in devices {
        table.add_row([
            format!("{} {}", device.vendor, device.index),
            device.name.clone(),
            device.isa.clone(),
            device.compute_units.to_string(),
            format!("{:.1} GiB", device.memory_bytes as f64 / f64::from(1 << 30)),
            device.features.join(" "),
            if device.shared_memory { "yes" } else { "no" }.into(),
            device.reason.clone(),
        ]);
    }
    table
}

fn ask(plugin: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    // SAFETY: the plugin is of this release, so the function is as in gompx-private.h.
    unsafe {
        let library = Library::new(plugin)?;
        let list = library
            .get::<unsafe extern "C" fn(gompx_device_visitor, *mut c_void)>("gompx_plugin_list_devices")?;
        list(Some(visit), (&raw mut listing).cast());
    }
    Ok(listing)
}

unsafe extern "C" fn visit(listing: *mut c_void, row: *const gompx_device_row, why_none: *const c_char) {
    // SAFETY: the context is `ask`'s listing, and each other pointer is null or valid for the call.
    let (listing, row) = unsafe { (&mut *listing.cast::<Listing>(), row.as_ref()) };
    let text = |text: *const c_char| {
        // SAFETY: as above.
        let text = unsafe { text.as_ref().map(|text| CStr::from_ptr(text)) };
        text.map(|text| text.to_string_lossy().into_owned())
    };
    listing.why_none = text(why_none);
    let index = listing.devices.len();
    listing.devices.extend(row.map(|row| Device {
        index,
        vendor: text(row.vendor).unwrap_or_default(),
        name: text(row.name).unwrap_or_default(),
        isa: text(row.isa).unwrap_or_default(),
        uid: text(row.uid),
        memory_bytes: row.memory_bytes,
        compute_units: row.compute_units,
        integrated: row.integrated,
        pinned_memory: row.pinned_memory,
        managed_memory: row.managed_memory,
        shared_memory: row.shared_memory,
        reason: text(row.reason).unwrap_or_default(),
        features: text(row.features).unwrap_or_default().split_whitespace().map(String::from).collect(),
    }));
}
