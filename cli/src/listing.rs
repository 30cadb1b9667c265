//! Asks a plugin for its devices, so that what is shown is what a program would get.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use gompx_capi::private::{gompx_device_row, gompx_device_visitor};
use gompx_common::abi::program::LoadedObject;
use gompx_common::abi::vendor::Vendor;
use gompx_common::sharing::{DeviceInfo, MemoryTraits};
use libloading::Library;
use serde::{Deserialize, Serialize};

use crate::environment::Environment;
use crate::install::Install;
use crate::print;

/// The hidden subcommand that answers [`Listing::of`].
pub const SUBCOMMAND: &str = "ask-plugin";

#[derive(Serialize, Deserialize)]
pub struct Device {
    /// Among the vendor's devices.
    pub index: usize,
    pub vendor: String,
    pub name: String,
    pub isa: String,
    pub uid: Option<String>,
    pub memory_bytes: u64,
    pub compute_units: u32,
    pub integrated: bool,
    pub coherent: bool,
    pub pinned_memory: bool,
    pub managed_memory: bool,
    pub shared_memory: bool,
    pub reason: String,
    pub features: Vec<String>,
}

impl Device {
    pub fn label(&self) -> String {
        format!("{} {}", self.vendor, self.index)
    }

    /// As the plugin's rules take it.
    pub fn info(&self) -> DeviceInfo {
        DeviceInfo {
            integrated: self.integrated,
            coherent: self.coherent,
            memory: if self.shared_memory { MemoryTraits::SHARED } else { MemoryTraits::empty() },
            sharing_reason: self.reason.clone(),
            ..DeviceInfo::default()
        }
    }
}

/// One plugin's answer.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub devices: Vec<Device>,
    /// The cause, and on further lines any remedy that the plugin knows.
    pub why_none: Option<String>,
    /// The driver's library, if it could be loaded.
    pub driver: Option<PathBuf>,
}

impl Listing {
    /// Asks in a new process: the loader reads its path when one starts, and a driver may crash.
    pub fn of(vendor: &Vendor, install: &Install, environment: &Environment) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        environment.apply(&mut command);
        Self::through(command, vendor, install)
    }

    /// `command` starts gompx. If it does so through a loader, that process cannot find its own tree.
    pub fn through(mut command: Command, vendor: &Vendor, install: &Install) -> Result<Self> {
        command.args([SUBCOMMAND, vendor.name]).arg(install.plugin_directory()?).stderr(Stdio::inherit());
        let output = command.output().context("cannot start a process to list the GPUs")?;
        if output.status.code().is_none() {
            let why_none = Some(format!(
                "the driver crashed while starting ({})\n{}",
                output.status,
                how_to_check(vendor)
            ));
            return Ok(Self { why_none, ..Self::default() });
        }
        ensure!(output.status.success(), "cannot list the {vendor} GPUs");
        // A driver may have printed something first.
        let answer = output.stdout.trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
        Ok(serde_json::from_slice(answer.unwrap_or_default())?)
    }
}

/// The first step when a driver fails.
pub fn how_to_check(vendor: &Vendor) -> String {
    format!(
        "See whether {} shows the GPU. If not, check the kernel module, and that the job or container was given one.",
        vendor.status_command
    )
}

/// Runs in the process that [`Listing::of`] starts, and prints its answer.
pub fn answer(vendor: &Vendor, plugin_directory: &Path) -> Result<ExitCode> {
    let plugin = plugin_directory.join(vendor.plugin_file());
    let mut listing = ask(&plugin).with_context(|| format!("cannot use {}", plugin.display()))?;
    // The file may have any version after its name, or none.
    let stem = vendor.driver_file().trim_end_matches(".1");
    let is_driver = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(stem.as_bytes()))
    };
    listing.driver = LoadedObject::all().into_iter().map(|object| object.path).find(is_driver);
    print(format!("\n{}", serde_json::to_string(&listing)?))?;
    Ok(ExitCode::SUCCESS)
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
        coherent: row.coherent,
        pinned_memory: row.pinned_memory,
        managed_memory: row.managed_memory,
        shared_memory: row.shared_memory,
        reason: text(row.reason).unwrap_or_default(),
        features: text(row.features).unwrap_or_default().split_whitespace().map(String::from).collect(),
    }));
}
