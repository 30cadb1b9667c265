//! A program and the shared libraries that it starts with.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use gompx_cli::executable::{self, Code, Executable, HostTable, Image, Linker};
use gompx_common::abi::amdgcn::target::Target;
use gompx_common::abi::image::Format;
use gompx_common::abi::requires::Requires;
use gompx_common::abi::vendor::Vendor;

use super::diagnosis::Diagnosis;
use super::libgomp::SharedLibgomp;
use super::loader::{Libraries, Loader, MissingVersion};
use crate::environment::Environment;
use crate::launch;

const ALLOCATORS: [&str; 5] =
    ["omp_init_allocator", "omp_init_allocator_", "omp_alloc", "omp_aligned_alloc", "GOMP_alloc"];
/// A program that counts the devices may name one in a `device` clause.
const DEVICE_CHOOSERS: [&str; 5] = [
    "omp_set_default_device",
    "omp_get_num_devices",
    "acc_set_device_type",
    "acc_set_device_num",
    "acc_init",
];
const PROGRAM_STARTERS: [&str; 9] =
    ["execl", "execlp", "execv", "execve", "execvp", "posix_spawn", "posix_spawnp", "system", "popen"];

#[derive(Default)]
pub struct Program {
    /// As the user typed it.
    pub name: String,
    /// Its files that have offloaded regions.
    pub parts: Vec<Part>,
    pub loader: Loader,
    pub libraries: Libraries,
    runtimes: Vec<SharedLibgomp>,
    /// The C library is linked in, too.
    pub is_static: bool,
    /// It is a shared library, and the program that will open it is not known.
    pub is_library: bool,
    /// For a library: the Python that is taken to open it, if that decides which libgomp it gets.
    pub opener: Option<PathBuf>,
    missing_interpreter: Option<PathBuf>,
    pub may_pin: bool,
    pub may_choose_a_device: bool,
    pub may_run_other_code: bool,
    pub has_address_sanitizer: bool,
    /// GCC has given it a constructor that does.
    pub sets_xnack: bool,
}

pub struct Part {
    pub name: String,
    pub images: Vec<DeviceCode>,
    pub uses_openmp: bool,
    pub uses_openacc: bool,
    pub linker: Option<Linker>,
    /// `None` without kernels, or if the file does not tell.
    pub host_table: Option<HostTable>,
    needed: Vec<String>,
}

/// What the doctor keeps of an image.
pub struct DeviceCode {
    pub format: Option<Format>,
    pub needs: Needs,
    pub lacks_stack_guard: bool,
    requires: Requires,
    kernels: usize,
}

pub enum Needs {
    ComputeCapability(u32),
    /// Or why the code object makes no sense.
    AmdTarget(Result<Target, String>),
}

impl Program {
    /// The file, and what it would start with in `environment`.
    pub fn read(name: &Path, environment: &Environment) -> Result<Self> {
        let path = found_as_a_shell_would(name);
        let mut program = Self::without_libraries(name, &path)?;
        if program.is_static {
            return Ok(program);
        }
        let path = path.canonicalize()?;
        let libraries = program.loader.libraries(&path, None, environment);
        program.add_libraries(libraries.with_context(|| format!("{} cannot be loaded", program.name))?);
        let in_python = program.is_library.then(|| Self::in_python(name, &path, environment)).flatten();
        Ok(in_python.filter(|it| it.libgomp_file() != program.libgomp_file()).unwrap_or(program))
    }

    /// A process's executable, followed by the libraries that it had.
    pub fn loaded(files: &[PathBuf]) -> Option<Self> {
        let (executable, libraries) = files.split_first()?;
        let mut program = Self::without_libraries(executable, executable).ok()?;
        program.add_libraries(Libraries { found: libraries.into(), ..Libraries::default() });
        Some(program)
    }

    /// A library as the Python on `PATH` would open it. Conda's has a run path, which leads to its own libgomp.
    fn in_python(name: &Path, library: &Path, environment: &Environment) -> Option<Self> {
        let python = launch::on_path("python3".as_ref())?;
        let file = python.canonicalize().ok()?;
        let loader = Self::without_libraries(&file, &file).ok()?.loader;
        let mut libraries = loader.libraries(&file, Some(library), environment).ok()?;
        // A name that LD_PRELOAD cannot hold is not listed.
        libraries.found.remove(libraries.found.iter().position(|found| found == library)?);
        let mut program =
            Self { loader, opener: Some(python), ..Self::without_libraries(name, library).ok()? };
        program.add_libraries(libraries);
        Some(program)
    }

    fn without_libraries(name: &Path, path: &Path) -> Result<Self> {
        let name = name.display().to_string();
        let unusable = |error| anyhow!("{name} {error}");
        let bytes = executable::map(path).map_err(unusable)?;
        let file = Executable::parse(&bytes).map_err(unusable)?;
        let (its, ours) = (file.architecture(), env::consts::ARCH);
        ensure!(its == ours, "{name} is built for another processor: {its}, and this machine is {ours}");
        let interpreter = executable::interpreter(path);
        let mut program = Self {
            name: name.clone(),
            loader: Loader::of(&path.canonicalize()?, &file),
            is_static: file.is_static(),
            is_library: interpreter.is_none() && !file.is_static(),
            missing_interpreter: interpreter.filter(|interpreter| !interpreter.exists()),
            may_run_other_code: PROGRAM_STARTERS.into_iter().any(|name| file.links(name)),
            ..Self::default()
        };
        program.add(name, &file);
        Ok(program)
    }

    fn add_libraries(&mut self, libraries: Libraries) {
        for path in &libraries.found {
            // The kernel's own library has no file.
            let Ok(bytes) = executable::map(path) else { continue };
            let Ok(file) = Executable::parse(&bytes) else { continue };
            let is_ours_or_glibc = ["libgomp", "libc.", "libdl.", "ld-linux"]
                .iter()
                .any(|start| file.soname().is_some_and(|soname| soname.starts_with(start)));
            match SharedLibgomp::recognise(path, &file) {
                Some(runtime) => self.runtimes.push(runtime),
                // These define the functions whose use the doctor looks for.
                None if is_ours_or_glibc => {}
                None => self.add(path.display().to_string(), &file),
            }
        }
        self.libraries = libraries;
    }

    fn add(&mut self, name: String, file: &Executable) {
        let calls = |name: &str| file.links(name) || file.links(&format!("{name}_"));
        self.may_pin |= ALLOCATORS.into_iter().any(|name| file.links(name));
        self.may_choose_a_device |=
            DEVICE_CHOOSERS.into_iter().any(|name| calls(name) || calls(&format!("{name}_h")));
        self.may_run_other_code |= file.links("dlopen");
        self.has_address_sanitizer |= file.links("__asan_init");
        if file.has_regions() {
            self.sets_xnack |= file.contains("HSA_XNACK=%s");
            let images = file.images();
            self.parts.push(Part {
                name,
                images: images.iter().map(DeviceCode::new).collect(),
                uses_openmp: file.links("GOMP_target_ext"),
                uses_openacc: file.links("GOACC_parallel_keyed"),
                linker: file.linker(),
                host_table: images
                    .iter()
                    .any(|image| !image.kernels.is_empty())
                    .then(|| file.host_table())
                    .flatten(),
                needed: file.needed().map(String::from).collect(),
            });
        }
    }

    /// The one that its regions are linked to, of perhaps several. Another runtime is the last resort, since a
    /// program can have one beside libgomp.
    pub fn libgomp(&self) -> Option<&SharedLibgomp> {
        let is_linked =
            |runtime: &SharedLibgomp| self.parts.iter().any(|part| part.needed.contains(&runtime.soname));
        let candidates = self.runtimes.iter().filter(|runtime| is_linked(runtime) || !runtime.is_stand_in);
        candidates.min_by_key(|runtime| (!is_linked(runtime), runtime.is_stand_in))
    }

    fn libgomp_file(&self) -> Option<PathBuf> {
        self.libgomp()?.path.canonicalize().ok()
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

    /// Looks for what would keep the loader from starting it.
    pub fn examine_start(&self, diagnosis: &mut Diagnosis) {
        if let Some(interpreter) = &self.missing_interpreter {
            diagnosis.problem(
                format!(
                    "{} needs the loader {}, which is not on this machine",
                    self.name,
                    interpreter.display()
                ),
                "Link it here, or run it where it was built.",
            );
        }
        for library in &self.libraries.missing {
            diagnosis.problem(
                format!("{} needs {library}, which the loader cannot find", self.name),
                "Install it, or add its directory to LD_LIBRARY_PATH.",
            );
        }
        // A library may be meant for a program that brings newer ones. What libgomp lacks has its own finding.
        let is_fatal = |missing: &&MissingVersion| {
            !self.is_library && self.libgomp().is_none_or(|libgomp| libgomp.path != missing.library)
        };
        if let Some(MissingVersion { library, version, needed_by }) =
            self.libraries.missing_versions.iter().find(is_fatal)
        {
            diagnosis.problem(
                format!("{} is too old: it lacks {version}, which {needed_by} needs", library.display()),
                "Use a newer one, or a build that was made for this system.",
            );
        }
    }

    /// Whether a libgomp that the loader did not list is linked in, rather than just missing.
    pub fn has_static_libgomp(&self) -> bool {
        self.libgomp().is_none() && self.libraries.missing.is_empty() && self.images().next().is_some()
    }
}

impl DeviceCode {
    fn new(image: &Image) -> Self {
        let needs = match image.code {
            Code::Ptx(_) => Needs::ComputeCapability(image.code.compute_capability().unwrap_or_default()),
            Code::Gcn(elf) => Needs::AmdTarget(Target::of_code(elf).map_err(|error| error.to_string())),
        };
        Self {
            format: image.format,
            needs,
            requires: image.requires,
            kernels: image.kernels.len(),
            lacks_stack_guard: image.code.lacks_stack_guard(),
        }
    }

    pub fn vendor(&self) -> &'static Vendor {
        if matches!(self.needs, Needs::ComputeCapability(_)) { Vendor::NVIDIA } else { Vendor::AMD }
    }

    /// The XNACK mode that it is built for, unless either will do.
    pub fn xnack(&self) -> Option<bool> {
        if let Needs::AmdTarget(Ok(target)) = self.needs { target.xnack } else { None }
    }

    pub fn description(&self) -> String {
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
