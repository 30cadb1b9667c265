//! What the tests' selectors may ask about the compiler, the host and the device.

use std::collections::HashMap;
use std::env::consts::ARCH;
use std::fs;
use std::sync::Mutex;

use anyhow::{Result, bail};
use gompx_testsuite::{Vendor, path};

use crate::catalog::{Language, Test};
use crate::compiler::Compiler;
use crate::dg::{Features, Plan};
use crate::process::End;
use crate::setup::Setup;

/// True of any 64-bit Linux with a distribution's GCC.
const ALWAYS: &str = "bitint exceptions fd_truncate fopenmp fpic init_priority large_long_double lp64 lto native \
    nonstandard_math_functions offload_target_any offloading_enabled shared size32plus sync_int_long tls \
    tls_runtime vect_simd_clones weak_undefined __OPTIMIZE__";

const NEVER: &str =
    "aarch64_tiny ia32 offload_device_any_intel_mic openacc_host_selected run_expensive_tests";

/// These need the vendors' libraries above the driver, which the software GPUs cannot host.
const NOT_SUPPLIED: &str = "gomp_hip_header_amd gomp_hip_header_nvidia gomp_hipfort_module gomp_libamdhip64 \
    gomp_libhipblas openacc_cublas openacc_cudart openacc_libcublas openacc_libcudart";

/// Answers that take a program to find out. As in DejaGnu, it runs with the plugin under test.
#[derive(Default)]
pub struct Probes(Mutex<HashMap<(&'static str, &'static str), Answer>>);

/// For a probe that fails, what went wrong.
type Answer = Result<(), String>;

impl Probes {
    /// Runs a file of `probes/`, once.
    pub fn run(
        &self,
        compiler: &Compiler,
        setup: &Setup,
        name: &'static str,
        flags: &'static str,
    ) -> Result<Answer> {
        let mut known = self.0.lock().expect("no probe panics");
        if let Some(answer) = known.get(&(name, flags)) {
            return Ok(answer.clone());
        }
        let test = Test::open(&path("testsuite/conformance"), &format!("probes/{name}"))?;
        let plan = Plan {
            additional_options: flags.split_whitespace().map(String::from).collect(),
            ..Plan::default()
        };
        let finished = match compiler.program(&test, &plan, false)? {
            Ok(program) => setup.observe(&program.file, &[], &[])?.process,
            Err(compiler) => compiler,
        };
        let answer = match finished.end {
            End::Exited(0) => Ok(()),
            end => Err(format!("{name}: {end}\n{}", finished.output)),
        };
        known.insert((name, flags), answer.clone());
        Ok(answer)
    }
}

pub struct Situation<'a> {
    pub compiler: &'a Compiler,
    pub setup: &'a Setup,
    pub probes: &'a Probes,
    pub language: Language,
}

impl Features for Situation<'_> {
    fn has(&self, feature: &str) -> Result<bool> {
        let is_in = |list: &str| list.split(' ').any(|known| known == feature);
        let probe =
            |name, flags| anyhow::Ok(self.probes.run(self.compiler, self.setup, name, flags)?.is_ok());
        let nvidia = self.compiler.build.vendor() == Vendor::Nvidia;
        Ok(match feature {
            _ if is_in(ALWAYS) => true,
            _ if is_in(NEVER) || is_in(NOT_SUPPLIED) => false,
            "c" => self.language == Language::C,
            "c++" => self.language == Language::Cxx,
            "__float128" | "sse2_runtime" => ARCH == "x86_64",
            "avx_runtime" => fs::read_to_string("/proc/cpuinfo")?.contains(" avx "),
            // A session does not start without one.
            "offload_device" => true,
            "offload_device_nvptx" | "offload_target_nvptx" | "openacc_cuda" | "openacc_libcuda" => nvidia,
            "openacc_nvidia_accel_present" | "openacc_nvidia_accel_selected" => nvidia,
            "offload_device_gcn" | "offload_target_amdgcn" => !nvidia,
            "openacc_radeon_accel_present" | "openacc_radeon_accel_selected" => !nvidia,
            "offload_device_shared_as" => probe("zero_copy.c", "")?,
            "offload_device_nonshared_as" => !probe("zero_copy.c", "")?,
            "offload_target_amdgcn_with_xnack" => {
                !nvidia && probe("device.c", "-foffload-options=-mxnack=on")?
            }
            "omp_usm" if nvidia => probe("device.c", "-DSHARED_MEMORY")?,
            "omp_usm" => probe("device.c", "-DSHARED_MEMORY -foffload-options=-mxnack=any")?,
            "omp_managedmem" => nvidia || probe("managed.c", "")?,
            _ => bail!("the effective target '{feature}' is unknown"),
        })
    }
}
