//! `gompx devices`.

use std::process::ExitCode;

use anyhow::Result;
use comfy_table::{ContentArrangement, Table, presets};
use gompx_common::abi::vendor::Vendor;

use crate::environment::{Environment, MachineOption};
use crate::install::Install;
use crate::listing::{Device, Listing};
use crate::print;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    machine: MachineOption,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn list(install: &Install, options: &Options) -> Result<ExitCode> {
    let environment = Environment::new(install, &options.machine, Vec::new())?;
    let (mut devices, mut notes) = (Vec::new(), Vec::new());
    for vendor in Vendor::ALL {
        let listing = Listing::of(vendor, install, &environment)?;
        devices.extend(listing.devices);
        notes.extend(listing.why_none.map(|why| format!("{vendor}: {why}")));
    }
    print(match options.json {
        true => serde_json::to_string_pretty(&devices)?,
        false if devices.is_empty() => format!("No GPU was found.\n{}", notes.join("\n")),
        false => table(&devices).trim_fmt(),
    })?;
    Ok(ExitCode::SUCCESS)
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
