//! Why a vendor has no devices.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gompx_common::abi::vendor::Vendor;
use gompx_common::base::settings;
use gompx_sim_core::machine::Machine;

use super::diagnosis::{Diagnosis, Finding, Severity};
use crate::listing::{Listing, how_to_check};

/// Where the GPUs are.
pub enum Gpus<'a> {
    /// With their device nodes in this directory.
    Real(&'a Path),
    Software(Machine),
}

/// Without a `severity`, the program can do without this vendor.
pub fn examine(
    vendor: &Vendor,
    listing: &Listing,
    gpus: &Gpus,
    severity: Option<Severity>,
    diagnosis: &mut Diagnosis,
) {
    let Some(why) = &listing.why_none else { return };
    let mut finding = Finding::from_plugin(why, || usual_fix(vendor, listing, gpus));
    diagnosis.fact(vendor.name, format!("no devices: {}", finding.cause));

    if vendor == Vendor::AMD && settings::text(c"GCN_SUPPRESS_HOST_FALLBACK").is_some() {
        diagnosis.problem("without an AMD GPU, GCN_SUPPRESS_HOST_FALLBACK ends the program", "Unset it.");
    }
    let refusal = match gpus {
        Gpus::Real(nodes) => device_nodes(vendor, nodes).iter().find_map(|node| refusal(node)),
        Gpus::Software(_) => None,
    };
    if let Some(refusal) = refusal {
        diagnosis.add(severity.unwrap_or(Severity::Warning), refusal.about(vendor));
    } else if let Some(severity) = severity {
        if let Some(driver) = &listing.driver {
            finding.cause += &format!(", with {}", driver.display());
        }
        diagnosis.add(severity, finding.about(format_args!("no {vendor} devices")));
    }
}

fn usual_fix(vendor: &Vendor, listing: &Listing, gpus: &Gpus) -> String {
    if let Gpus::Software(machine) = gpus
        && if vendor == Vendor::NVIDIA { machine.nvidia.is_empty() } else { machine.amd.is_empty() }
    {
        return format!(
            "This software machine has none; '--sim {}-discrete' has one.",
            vendor.name.to_lowercase()
        );
    }
    let variable = vendor.visible_devices;
    match (&listing.driver, std::env::var_os(variable)) {
        (None, _) if listing.why_none.as_ref().is_some_and(|why| why.contains("version `")) => {
            "The driver needs newer system libraries. Use a build of it for this system, or name a program that brings newer ones."
                .into()
        }
        (None, _) => format!(
            "{} To run without a GPU, use 'gompx run --sim {}-discrete'.",
            vendor.how_to_install,
            vendor.name.to_lowercase(),
        ),
        (Some(_), Some(value)) => {
            format!("{variable} is '{}', which may hide them; unset it.", value.display())
        }
        (Some(_), None) => how_to_check(vendor),
    }
}

/// The vendor's device nodes that exist in `directory`.
fn device_nodes(vendor: &Vendor, directory: &Path) -> Vec<PathBuf> {
    let numbered = |directory: &Path, prefix: &str| {
        let is_numbered = |path: &PathBuf| {
            let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix(prefix));
            name.is_some_and(|number| number.parse::<u32>().is_ok())
        };
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let mut nodes = Vec::from_iter(entries.map(|entry| entry.path()).filter(is_numbered));
        nodes.sort();
        nodes
    };
    let nodes = if vendor == Vendor::NVIDIA {
        [["nvidiactl", "nvidia-uvm"].map(|name| directory.join(name)).into(), numbered(directory, "nvidia")]
            .concat()
    } else {
        [vec![directory.join("kfd")], numbered(&directory.join("dri"), "renderD")].concat()
    };
    // Without the control node, the render nodes are some other GPU's.
    if nodes[0].exists() { nodes } else { Vec::new() }
}

/// Opens the node as a driver would, since a container's rules do not show in its mode.
fn refusal(node: &Path) -> Option<Finding> {
    let error = File::options().read(true).write(true).open(node).err()?;
    let owner = node.metadata().ok().filter(|_| error.kind() == ErrorKind::PermissionDenied)?;
    let group_may_use_it = owner.mode() & 0o060 == 0o060 && error.raw_os_error() == Some(libc::EACCES);
    let fix = if group_may_use_it {
        format!("Join its group with 'sudo usermod -aG {} $USER', and log in again.", group_name(owner.gid()))
    } else {
        "Ask for a GPU in the job or container, or have the administrator give you read and write access."
            .into()
    };
    Some(Finding::new(format!("no permission to open {}", node.display()), fix))
}

fn group_name(id: libc::gid_t) -> String {
    // SAFETY: this process has one thread, and the entry's name is a C string.
    let name = unsafe { libc::getgrgid(id).as_ref().map(|group| std::ffi::CStr::from_ptr(group.gr_name)) };
    name.map_or(id.to_string(), |name| name.to_string_lossy().into_owned())
}
