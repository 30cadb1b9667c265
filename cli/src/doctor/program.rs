//! A program and the shared libraries that it starts with.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use gompx_cli::executable::{self, Code, Executable, Image};
use gompx_common::abi::amdgcn::target::Target;
use gompx_common::abi::image::Format;
use gompx_common::abi::release::Release;
use gompx_common::abi::requires::Requires;
use gompx_common::abi::vendor::Vendor;

use super::diagnosis::Diagnosis;
use super::libgomp::SharedLibgomp;
use crate::launch;

#[derive(Default)]
pub struct Program {
    /// As the user typed it.
    pub name: String,
    /// Its files that have offloaded regions.
    pub parts: Vec<Part>,
    pub libgomp: Option<SharedLibgomp>,
    /// The C library is linked in, too.
    pub is_static: bool,
    pub uses_openmp: bool,
    pub uses_openacc: bool,
    pub may_pin: bool,
    /// GCC has given it a constructor that does.
    pub sets_xnack: bool,
    missing_libraries: Vec<String>,
    /// The symbol versions that it needs and its libgomp lacks.
    pub missing_versions: Vec<String>,
}

pub struct Part {
    pub name: String,
    pub images: Vec<DeviceCode>,
}

/// What the doctor keeps of an image.
pub struct DeviceCode {
    pub format: Option<Format>,
    pub needs: Needs,
    requires: Requires,
    kernels: usize,
}

pub enum Needs {
    ComputeCapability(u32),
    /// Or why the code object makes no sense.
    AmdTarget(Result<Target, String>),
}

impl Program {
    pub fn read(name: &Path) -> Result<Self> {
        let mut program = Self { name: name.display().to_string(), ..Self::default() };
        let path = found_as_a_shell_would(name);
        let unusable = |error| anyhow!("{} {error}", name.display());
        let bytes = executable::map(&path).map_err(unusable)?;
        let file = Executable::parse(&bytes).map_err(unusable)?;
        let (its, ours) = (file.architecture(), env::consts::ARCH);
        ensure!(
            its == ours,
            "{} is built for another processor: {its}, and this machine is {ours}",
            name.display()
        );
        program.is_static = file.is_static();
        program.add(program.name.clone(), &file);
        if !program.is_static {
            program.add_libraries(&path)?;
        }
        Ok(program)
    }

    /// `ldd` has the system's loader find them, by all of its rules, and runs none of their code.
    fn add_libraries(&mut self, program: &Path) -> Result<()> {
        // `$ORIGIN` is the directory of the file, not of a link to it.
        let ldd = Command::new("ldd").arg(program.canonicalize()?).env("LC_ALL", "C").output();
        let ldd = ldd.context("cannot run ldd, to find the program's libraries")?;
        let [listed, complaints] =
            [ldd.stdout, ldd.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        let complaint = complaints.lines().chain(listed.lines()).next().unwrap_or("it crashed").trim();
        ensure!(ldd.status.success(), "{} cannot be loaded, says ldd: {complaint}", self.name);
        for line in listed.lines().chain(complaints.lines()).map(str::trim) {
            if let Some(library) = line.strip_suffix(" => not found") {
                self.missing_libraries.push(library.into());
            } else if let Some((_, rest)) = line.split_once(": version `") {
                let version = rest.split('\'').next().filter(|_| line.contains("libgomp"));
                self.missing_versions.extend(version.map(String::from));
            } else if let Some((library, _address)) = line.rsplit_once(" (0x") {
                self.add_library(Path::new(library.split_once(" => ").map_or(library, |(_, path)| path)));
            }
        }
        Ok(())
    }

    fn add_library(&mut self, path: &Path) {
        // The kernel's own library has no file.
        let Ok(bytes) = executable::map(path) else { return };
        let Ok(file) = Executable::parse(&bytes) else { return };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !name.starts_with("libgomp") {
            self.add(path.display().to_string(), &file);
        } else if !name.starts_with("libgompx") && self.libgomp.is_none() {
            self.libgomp = Some(SharedLibgomp::new(path, &file));
        }
    }

    fn add(&mut self, name: String, file: &Executable) {
        let allocators =
            ["omp_init_allocator", "omp_init_allocator_", "omp_alloc", "omp_aligned_alloc", "GOMP_alloc"];
        self.may_pin |= allocators.into_iter().any(|name| file.links(name));
        if file.has_regions() {
            self.uses_openmp |= file.links("GOMP_target_ext");
            self.uses_openacc |= file.links("GOACC_parallel_keyed");
            self.sets_xnack |= file.contains("HSA_XNACK=%s");
            self.parts.push(Part { name, images: file.images().iter().map(DeviceCode::new).collect() });
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &DeviceCode> {
        self.parts.iter().flat_map(|part| &part.images)
    }

    pub fn has_code_for(&self, vendor: &Vendor) -> bool {
        self.images().any(|image| image.vendor() == vendor)
    }

    pub fn requires(&self) -> Requires {
        self.images().map(|image| image.requires).collect()
    }

    pub fn examine(&self, diagnosis: &mut Diagnosis) {
        for part in &self.parts {
            for image in &part.images {
                diagnosis.fact("Image", format!("{}: {}", part.name, image.description()));
                if image.format.is_none() {
                    diagnosis.warning(
                        format!(
                            "the {} image in {} is not registered as GCC {} do it",
                            image.vendor(),
                            part.name,
                            Release::known()
                        ),
                        "Its 'requires' clauses and the libgomp that it needs were not checked.",
                    );
                }
            }
        }
        let targets = "-foffload=nvptx-none or -foffload=amdgcn-amdhsa";
        if self.parts.is_empty() {
            diagnosis.problem(
                format!("{} has no offload image and no offloaded region, nor have its libraries", self.name),
                format!(
                    "Build with -fopenmp or -fopenacc, and {targets}. If it opens a library later, name that."
                ),
            );
        } else if self.images().next().is_none() {
            diagnosis.problem(
                format!("{} has regions but no offload image, so they run on the host", self.parts[0].name),
                format!("Install GCC's offload compiler, then compile and link with {targets}."),
            );
        }
        for library in &self.missing_libraries {
            diagnosis.problem(
                format!("{} needs {library}, which the loader cannot find", self.name),
                "Install it, or add its directory to LD_LIBRARY_PATH.",
            );
        }
    }

    /// Whether a libgomp that the loader did not list is linked in, rather than just missing.
    pub fn has_static_libgomp(&self) -> bool {
        self.libgomp.is_none() && self.missing_libraries.is_empty() && self.images().next().is_some()
    }
}

impl DeviceCode {
    fn new(image: &Image) -> Self {
        let needs = match image.code {
            Code::Ptx(_) => Needs::ComputeCapability(image.code.compute_capability().unwrap_or_default()),
            Code::Gcn(elf) => Needs::AmdTarget(Target::of_code(elf).map_err(|error| error.to_string())),
        };
        Self { format: image.format, needs, requires: image.requires, kernels: image.kernels.len() }
    }

    pub fn vendor(&self) -> &'static Vendor {
        if matches!(self.needs, Needs::ComputeCapability(_)) { Vendor::NVIDIA } else { Vendor::AMD }
    }

    /// The XNACK mode that it is built for, unless either will do.
    pub fn xnack(&self) -> Option<bool> {
        if let Needs::AmdTarget(Ok(target)) = self.needs { target.xnack } else { None }
    }

    fn description(&self) -> String {
        let mut words = vec![match &self.needs {
            Needs::ComputeCapability(capability) => format!("NVIDIA PTX for sm_{capability}"),
            Needs::AmdTarget(target) => {
                format!("AMD code for {}", target.as_ref().map_or("an unknown ISA", |it| it.isa.name))
            }
        }];
        words.extend(self.xnack().map(|on| format!("XNACK {}", if on { "on" } else { "off" })));
        words.push(format!("{} kernel{}", self.kernels, if self.kernels == 1 { "" } else { "s" }));
        let releases = Vec::from_iter(self.format.into_iter().flat_map(Format::releases));
        words.extend(match releases[..] {
            [] => None,
            [only] => Some(format!("from GCC {}", only.number)),
            [first, .., last] => Some(format!("from GCC {} to {}", first.number, last.number)),
        });
        words.extend(
            self.requires.iter_names().map(|(clause, _)| format!("requires {}", clause.to_lowercase())),
        );
        words.join(", ")
    }
}

/// A bare name is looked for on `PATH`, as `gompx run` does, unless there is such a file here.
fn found_as_a_shell_would(name: &Path) -> PathBuf {
    let is_bare = name.parent() == Some(Path::new("")) && !name.exists();
    is_bare.then(|| launch::on_path(name)).flatten().unwrap_or(name.into())
}
