//! Whether the program's libgomp can use the plugins and the program's images.

use std::path::{Path, PathBuf};

use gompx_cli::executable::Executable;
use gompx_common::abi::libgomp::declared_release;
use gompx_common::abi::release::{Ability, Release};

use super::diagnosis::Diagnosis;
use super::program::Program;

const SONAME: &str = "libgomp.so.1";

pub struct SharedLibgomp {
    pub path: PathBuf,
    /// The name by which the program's files ask for it.
    pub soname: String,
    /// `None` if it is too old.
    pub release: Option<&'static Release>,
    /// It is LLVM's or Intel's runtime, under libgomp's name.
    pub is_stand_in: bool,
    opens_plugins: bool,
    opens_both_plugins: bool,
}

impl SharedLibgomp {
    /// `None` for any other library. Python's wheels bring copies with names such as `libgomp-a34b3233.so.1`.
    pub fn recognise(path: &Path, file: &Executable) -> Option<Self> {
        let is_stand_in = file.links("__kmpc_fork_call") && file.links("GOMP_parallel_start");
        let soname = if is_stand_in { SONAME } else { file.soname().or(path.file_name()?.to_str())? };
        let is_named_so = ["libgomp.", "libgomp-"].iter().any(|start| soname.starts_with(start));
        (is_named_so && !soname.starts_with("libgomp-plugin-")).then(|| Self {
            path: path.into(),
            soname: soname.into(),
            release: Release::that(|name, _| file.links(&name.to_string_lossy())),
            is_stand_in,
            // Without offload targets, the code that loads plugins is compiled out, and its message too.
            opens_plugins: file.contains("plugin version mismatch"),
            opens_both_plugins: file.contains("nvptx,gcn") || file.contains("gcn,nvptx"),
        })
    }

    /// `LD_LIBRARY_PATH` would lose against a run path, such as that of conda's programs.
    fn how_to_replace(&self) -> &'static str {
        if self.soname == SONAME {
            "Name the compiler's own libgomp.so.1 in LD_PRELOAD; 'gcc -print-file-name=libgomp.so.1' prints its path."
        } else {
            "It is a package's private copy. Build the package from source, or with 'auditwheel repair --exclude libgomp.so.1'."
        }
    }
}

pub fn examine(program: &Program, diagnosis: &mut Diagnosis) {
    if let Some(libgomp) = program.libgomp() {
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
    let kind =
        if libgomp.is_stand_in { "LLVM's or Intel's runtime".into() } else { format!("release {release}") };
    diagnosis.fact("libgomp", format!("{path}: {kind}"));

    let needed = program.images().filter_map(|image| image.format?.releases().next());
    let needed = needed.fold(Release::OLDEST.number, |needed, release| needed.max(release.number));
    let lacking = program.libraries.missing_versions.iter().filter(|missing| missing.library == libgomp.path);
    let lacking = Vec::from_iter(lacking.map(|missing| &*missing.version));
    let defect = if libgomp.is_stand_in {
        Some("is not GCC's libgomp, and cannot run GCC's device code".into())
    } else if libgomp.release.is_none_or(|release| release.number < needed) {
        Some(format!("is too old: its release is {release}, and offloading needs {needed} or later here"))
    } else if !lacking.is_empty() {
        Some(format!("is too old: it lacks {}", lacking.join(" and ")))
    } else if !libgomp.opens_plugins {
        Some("was built without plugins, as conda's is, so it never looks for a GPU".into())
    } else {
        None
    };
    if let Some(defect) = defect {
        diagnosis.problem(format!("{path} {defect}"), libgomp.how_to_replace());
    } else if !libgomp.opens_both_plugins {
        diagnosis.unknown(
            format!("{path} seems to be built for one vendor, and ignores the other's GPUs"),
            "GOMP_DEBUG=1 shows which plugins a run loads.",
        );
    } else if program.is_library {
        diagnosis.unknown(
            format!("{} is a library, and the program that opens it may bring another libgomp", program.name),
            "Conda environments and Python's wheels do.",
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
