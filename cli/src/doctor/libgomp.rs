//! Whether the program's libgomp can use the plugins and the program's images.

use std::path::{Path, PathBuf};

use gompx_cli::executable::Executable;
use gompx_common::abi::libgomp::declared_release;
use gompx_common::abi::release::{Ability, Release};

use super::diagnosis::Diagnosis;
use super::program::Program;

pub struct SharedLibgomp {
    path: PathBuf,
    /// `None` if it is too old.
    release: Option<&'static Release>,
    opens_plugins: bool,
    opens_both_plugins: bool,
}

impl SharedLibgomp {
    pub fn new(path: &Path, file: &Executable) -> Self {
        Self {
            path: path.into(),
            release: Release::that(|name, _| file.links(&name.to_string_lossy())),
            // Without offload targets, the code that loads plugins is compiled out, and its message too.
            opens_plugins: file.contains("plugin version mismatch"),
            opens_both_plugins: file.contains("nvptx,gcn") || file.contains("gcn,nvptx"),
        }
    }
}

pub fn examine(program: &Program, diagnosis: &mut Diagnosis) {
    if let Some(libgomp) = &program.libgomp {
        examine_shared(libgomp, program, diagnosis);
    } else if program.has_static_libgomp() {
        examine_static(program, diagnosis);
    }
}

fn examine_shared(libgomp: &SharedLibgomp, program: &Program, diagnosis: &mut Diagnosis) {
    let path = libgomp.path.display();
    let release = libgomp
        .release
        .map_or(format!("older than {}", Release::OLDEST.number), |release| release.number.to_string());
    diagnosis.fact("libgomp", format!("{path}: release {release}"));

    let use_another = "Put the directory of the compiler's own libgomp.so.1 first on LD_LIBRARY_PATH";
    let needed = program.images().filter_map(|image| image.format?.releases().next());
    let needed = needed.fold(Release::OLDEST.number, |needed, release| needed.max(release.number));
    if libgomp.release.is_none_or(|release| release.number < needed) {
        diagnosis.problem(
            format!(
                "{path} is too old: its release is {release}, and offloading needs {needed} or later here"
            ),
            format!("{use_another}."),
        );
    } else if !program.missing_versions.is_empty() {
        diagnosis.problem(
            format!("{path} is too old: it lacks {}", program.missing_versions.join(" and ")),
            format!("{use_another}."),
        );
    } else if !libgomp.opens_plugins {
        diagnosis.problem(
            format!("{path} was built without plugins, as conda's is, so it never looks for a GPU"),
            format!("{use_another}, or name that file in LD_PRELOAD."),
        );
    } else if !libgomp.opens_both_plugins {
        diagnosis.warning(
            format!("{path} seems to be built for one vendor, and ignores the other's GPUs"),
            "GOMP_DEBUG=1 shows which plugins a run loads.",
        );
    }
}

fn examine_static(program: &Program, diagnosis: &mut Diagnosis) {
    let declared = declared_release();
    let release = declared.map(|release| format!(": release {}, by GOMPX_LIBGOMP_VERSION", release.number));
    diagnosis.fact("libgomp", format!("static{}", release.unwrap_or_default()));
    match declared {
        _ if program.is_static => diagnosis.problem(
            format!("{} is linked with -static, so it cannot be relied on to load a plugin or a driver", program.name),
            "Link without -static.",
        ),
        None => diagnosis.problem(
            "libgomp is linked statically, so the plugins cannot tell its release",
            format!("Link with the shared libgomp, or set GOMPX_LIBGOMP_VERSION to the GCC release, {}.", Release::known()),
        ),
        Some(release) if program.requires().needs_shared_memory() && !release.has(Ability::SHARES_WHEN_REQUIRED) => diagnosis
            .problem(
                "before release 15, shared memory needs the companion library, which cannot reach a static libgomp",
                "Link with the shared libgomp.",
            ),
        Some(_) => {}
    }
}
