//! Plugins that a program would get in place of gompx's.

use std::env;
use std::path::Path;

use gompx_cli::executable::{self, Executable};
use gompx_common::abi::vendor::Vendor;

use super::diagnosis::Diagnosis;
use super::program::Program;
use crate::install::Install;

/// A run path wins over the library path, through which `gompx run` offers its plugins.
pub fn examine(program: &Program, install: &Install, diagnosis: &mut Diagnosis) {
    let chosen = env::var_os("LIBGOMP_PLUGIN_PATH");
    let directories = chosen.iter().flat_map(env::split_paths).chain(program.loader.run_path.iter().cloned());
    let directories = Vec::from_iter(directories);
    for vendor in Vendor::ALL.into_iter().filter(|vendor| program.has_code_for(vendor)) {
        let first = directories
            .iter()
            .map(|directory| directory.join(vendor.plugin_file()))
            .find(|file| file.exists());
        if let Some(plugin) = first.filter(|plugin| is_foreign(plugin)) {
            diagnosis.unknown(
                format!(
                    "{} gets {}, and not gompx's plugin, which the doctor has asked",
                    program.name,
                    plugin.display()
                ),
                how_to_get_ours(install),
            );
        }
    }
}

/// Whether the file is a plugin, but none of gompx's.
pub fn is_foreign(file: &Path) -> bool {
    let is_plugin =
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libgomp-plugin-"));
    let is_ours =
        |bytes: &[u8]| Executable::parse(bytes).is_ok_and(|plugin| plugin.links("gompx_plugin_list_devices"));
    is_plugin && executable::map(file).is_ok_and(|bytes| !is_ours(&bytes))
}

pub fn how_to_get_ours(install: &Install) -> String {
    format!("Set LIBGOMP_PLUGIN_PATH={}.", install.plugin_directory().unwrap_or_default().display())
}
