//! Builds tests with one GCC for one kind of GPU, and keeps the programs.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use gompx_testsuite::{Build, Vendor, path};
use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};

use crate::catalog::{Language, Test};
use crate::dg::Plan;
use crate::process::{self, End, Finished, Limits};
use crate::store;

const LIMITS: Limits = Limits { cpu_seconds: 900, wall_seconds: 7200 };

pub struct Compiler {
    pub build: Build,
    /// GCC's `libgomp/testsuite`.
    pub testsuite: PathBuf,
    /// Holds this compiler's programs and their results.
    pub directory: PathBuf,
    sources: PathBuf,
    cuda_headers: PathBuf,
    /// The scripts in a toolchain's `bin` name the real compiler.
    identity: Vec<u8>,
    /// Only for linking: the programs run with whichever `libcuda.so.1` they are given.
    cuda_library: tempfile::TempDir,
}

pub struct Program {
    pub file: PathBuf,
    /// Whether the host code can ask for a kernel at all.
    pub has_region: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    compiler: Finished,
    has_region: bool,
}

impl Compiler {
    pub fn new(build: Build, dist: &Path) -> Result<Self> {
        let downloaded = |name: String| {
            let directory = path("target/sources").join(name);
            directory
                .canonicalize()
                .with_context(|| format!("{} is missing; 'make conformance' gets it", directory.display()))
        };
        let sources = downloaded(build.release().to_string())?;
        let directory = path("target/conformance").join(&build.toolchain.name).join(build.target);
        fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
        let cuda_library = tempfile::tempdir()?;
        symlink(dist.join("lib/gompx/sim/libcuda.so.1"), cuda_library.path().join("libcuda.so"))?;
        let identity = [build.toolchain.directory().join("bin/gcc"), sources.join("version")].map(fs::read);
        Ok(Self {
            build,
            testsuite: sources.join("libgomp/testsuite"),
            directory: directory.canonicalize()?,
            cuda_headers: downloaded("cuda/include".into())?,
            identity: identity.into_iter().collect::<Result<Vec<_>, _>>()?.concat(),
            sources,
            cuda_library,
        })
    }

    /// What every test of this one's suite is built with, and what its directives may ask about.
    pub fn suite_flags(&self, test: &Test) -> Vec<String> {
        let mut flags = vec!["-O2".into()];
        if test.is_openacc() {
            let device = format!("-DACC_DEVICE_TYPE_{}=1", self.openacc_device());
            flags.extend(["-fopenacc".into(), device, "-DACC_MEM_SHARED=0".into()]);
        } else {
            flags.push("-fopenmp".into());
        }
        flags.push(format!("-foffload={}", self.offload_target()));
        flags
    }

    pub fn openacc_device(&self) -> &'static str {
        match self.build.vendor() {
            Vendor::Nvidia => "nvidia",
            Vendor::Amd => "radeon",
        }
    }

    fn offload_target(&self) -> &'static str {
        match self.build.vendor() {
            Vendor::Nvidia => "nvptx-none",
            Vendor::Amd => "amdgcn-amdhsa",
        }
    }

    /// The program, or else what the compiler said. With `retry`, an earlier failure is not believed.
    pub fn program(&self, test: &Test, plan: &Plan, retry: bool) -> Result<Result<Program, Finished>> {
        let arguments = self.arguments(test, plan);
        let inputs = [&*self.identity, test.source.as_bytes()]
            .into_iter()
            .chain(arguments.iter().map(String::as_bytes));
        let name = format!("programs/{}-{}", test.name, store::fingerprint(inputs));
        let (file, record_file) = (self.directory.join(&name), self.directory.join(name + ".json"));
        let usable =
            |record: &Record| if record.compiler.end == End::Exited(0) { file.exists() } else { !retry };
        let record = match store::load(&record_file).filter(usable) {
            Some(record) => record,
            None => {
                let record = self.compile(test.language, &arguments, &file)?;
                store::save(&record_file, &record)?;
                record
            }
        };
        Ok(match record.compiler.end {
            End::Exited(0) => Ok(Program { file, has_region: record.has_region }),
            _ => Err(record.compiler),
        })
    }

    fn arguments(&self, test: &Test, plan: &Plan) -> Vec<String> {
        let mut arguments = self.suite_flags(test);
        // These suites have one level, which a test's own options replace. The others go through several.
        if plan.options.is_some() && !test.is_openacc() && test.language != Language::Fortran {
            arguments.retain(|flag| flag != "-O2");
        }
        let mut device_flags = vec!["-lm".into()];
        if test.language == Language::Fortran {
            device_flags.push("-lgfortran".into());
        }
        device_flags.push(match self.build.vendor() {
            Vendor::Nvidia => "-latomic".into(),
            // Up to GCC 14 the code object is embedded as a C array, which takes most of a build's time.
            // Without the libraries' debugging information it is a third of the size.
            Vendor::Amd => format!("-march={} -Wl,--strip-debug", self.build.target),
        });
        arguments.push(format!("-foffload-options={}={}", self.offload_target(), device_flags.join(" ")));
        // GCC 12's offload tables are not position-independent.
        arguments.push("-no-pie".into());
        let headers = [self.sources.join("include"), self.sources.join("libgomp"), self.cuda_headers.clone()];
        let shared = test.is_openacc().then(|| self.testsuite.join("libgomp.oacc-c-c++-common"));
        arguments.extend(headers.iter().chain(&shared).map(|directory| format!("-I{}", directory.display())));
        let sources = [test.file.clone()]
            .into_iter()
            .chain(plan.additional_sources.iter().map(|name| test.beside(name)));
        arguments.extend(sources.map(|source| source.display().to_string()));
        arguments.extend(plan.options.iter().flatten().chain(&plan.additional_options).cloned());
        arguments.push("-lm".into());
        arguments
    }

    fn compile(&self, language: Language, arguments: &[String], file: &Path) -> Result<Record> {
        let driver = match language {
            Language::C => "bin/gcc",
            Language::Cxx => "bin/g++",
            Language::Fortran => "bin/gfortran",
        };
        // For Fortran's module files, and the dumps that tests ask for.
        let scratch = tempfile::tempdir_in(&self.directory)?;
        let mut command = Command::new(self.build.toolchain.directory().join(driver));
        command.current_dir(&scratch).env("LC_ALL", "C").args(arguments).args(["-w", "-o", "program"]);
        command.arg("-L").arg(self.cuda_library.path());
        // Debian's GCC drops an unused library, and some tests only look at what libgomp prints as it starts.
        command.arg("-Wl,--push-state,--no-as-needed,-lgomp,--pop-state");
        let mut compiler = process::run(command, LIMITS)?;
        if compiler.end != End::Exited(0) {
            return Ok(Record { compiler, has_region: false });
        }
        compiler.output.clear();
        fs::create_dir_all(file.parent().expect("it is in `programs`"))?;
        fs::rename(scratch.path().join("program"), file)?;
        Ok(Record { compiler, has_region: has_region(file)? })
    }
}

fn has_region(program: &Path) -> Result<bool> {
    let bytes = fs::read(program)?;
    let elf = object::File::parse(&*bytes).with_context(|| format!("cannot read {}", program.display()))?;
    Ok(elf
        .dynamic_symbols()
        .any(|symbol| matches!(symbol.name(), Ok("GOMP_target_ext" | "GOACC_parallel_keyed"))))
}
