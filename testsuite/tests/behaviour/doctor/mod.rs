//! `gompx doctor`: each cause, its fix, and that a run agrees with the verdict.

mod builds;
mod matrix;
mod runs;
mod runtimes;
mod watching;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use gompx_testsuite::{Build, Program, Vendor, path};

use crate::{file, scratch};

const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
const CAP_IPC_LOCK: libc::c_ulong = 14;
const EVERYDAY: &str = "testsuite/programs/doctor/everyday.c";
const SHARED_MEMORY: &str = "-DREQUIRES=unified_shared_memory";

struct Doctor(Command);

struct Verdict {
    text: String,
}

fn doctor(arguments: &[&dyn AsRef<OsStr>]) -> Doctor {
    let mut command = Command::new(path("target/dist/bin/gompx"));
    command.env_clear().env("PATH", "/usr/bin:/bin").arg("doctor").args(arguments);
    Doctor(command)
}

fn on(machine: impl AsRef<OsStr>, program: &Program) -> Doctor {
    doctor(&[&"--sim", &machine, &program.path])
}

/// With a software GPU that the doctor takes for a real one.
fn as_if_real(program: &Program) -> Doctor {
    doctor(&[&program.path])
        .env("GOMPX_SIM", "h100")
        .env("LD_LIBRARY_PATH", path("target/dist/lib/gompx/sim"))
}

fn watching(machine: &str, program: impl AsRef<OsStr>) -> Doctor {
    doctor(&[&"--sim", &machine, &"--run", &"--", &program])
}

/// With the drivers and device nodes in `directory`, and none of this machine's.
fn with_drivers_in(directory: &Path) -> Doctor {
    // The loader stops at a file that is no library.
    let _ = fs::File::create_new(directory.join("libcuda.so.1"));
    doctor(&[&"--device-nodes", &directory])
        .env("LD_LIBRARY_PATH", directory)
        .env("HSA_RUNTIME_LIB", "/nonexistent")
}

impl Doctor {
    fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    /// As an ordinary user is, even if the tests run as root.
    fn unprivileged(mut self, lock_limit: u64) -> Self {
        // SAFETY: the calls are async-signal-safe, and the pointer is to a local.
        unsafe {
            self.0.pre_exec(move || {
                libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
                libc::prctl(libc::PR_CAPBSET_DROP, CAP_IPC_LOCK);
                libc::setrlimit(
                    libc::RLIMIT_MEMLOCK,
                    &libc::rlimit { rlim_cur: lock_limit, rlim_max: lock_limit },
                );
                Ok(())
            })
        };
        self
    }

    #[track_caller]
    fn exits(mut self, status: i32) -> Verdict {
        let output = self.0.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{:?}\n{text}", self.0);
        Verdict { text }
    }

    #[track_caller]
    fn approves(self) -> Verdict {
        self.exits(0).never_says("problem:")
    }

    #[track_caller]
    fn objects(self, cause: &str, fix: &str) -> Verdict {
        self.exits(1).finds("problem:", cause, fix)
    }
}

impl Verdict {
    #[track_caller]
    fn finds(self, label: &str, cause: &str, fix: &str) -> Self {
        let lines = Vec::from_iter(self.text.lines());
        let matches =
            |pair: &[&str]| pair[0].starts_with(label) && pair[0].contains(cause) && pair[1].contains(fix);
        assert!(lines.windows(2).any(matches), "expected {label} {cause:?} with {fix:?} in\n{}", self.text);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "expected {text:?} in\n{}", self.text);
        self
    }

    #[track_caller]
    fn never_says(self, text: &str) -> Self {
        assert!(!self.text.contains(text), "unexpected {text:?} in\n{}", self.text);
        self
    }
}

fn region(build: Build, flags: &[&str]) -> Program {
    build.compile("testsuite/programs/doctor/region.c", flags)
}

/// A program with what flags are likely to disturb. It fails unless its region runs on a GPU.
fn everyday(build: Build, flags: &[&str]) -> Program {
    build.compile(EVERYDAY, &[&["-O1"], flags].concat())
}

fn for_host(build: Build, source: &str, flags: &[&str]) -> Program {
    Build { target: "host", ..build }.compile(&format!("testsuite/programs/doctor/{source}"), flags)
}

/// One build is enough where the compiler makes no difference.
fn newest(target: &str) -> impl Iterator<Item = Build> {
    Build::for_target(target).last().into_iter()
}

/// Those that take `requires unified_shared_memory` and `-mxnack`.
fn recent(target: &str) -> impl Iterator<Item = Build> {
    newest(target).filter(|build| build.release() >= 14)
}

#[test]
fn every_compilers_program_is_read_with_or_without_symbols() {
    let directory = scratch();
    for build in Build::main() {
        let mut program = build.program("special/where.c");
        let stripped = directory.path().join("stripped");
        assert!(
            Command::new("strip").arg(&program.path).arg("-o").arg(&stripped).status().unwrap().success()
        );
        for path in [program.path.clone(), stripped] {
            program.path = path;
            let code = if build.vendor() == Vendor::Nvidia { "PTX for sm_" } else { build.target };
            on(build.machine(), &program)
                .approves()
                .says(code)
                .says(&format!("1 kernel, from GCC {}", first_with_its_format(build)))
                .says(&format!("release {}", build.release()))
                .says("will offload to");
        }
    }
}

#[test]
fn a_machine_can_be_examined_alone() {
    doctor(&[&"--sim", &"amd-discrete"]).approves().says("Programs can offload to AMD 0");
}

#[test]
fn images_in_shared_libraries_count() {
    for build in newest("nvptx") {
        let library = build.compile("testsuite/programs/special/library.c", &["-O2", "-shared", "-fPIC"]);
        let name = library.path.to_str().unwrap();
        on("h100", &library).approves();
        let program = for_host(build, "no_region.c", &["-Wl,--no-as-needed", name]);
        on("h100", &program).approves().says(&format!("{name}: NVIDIA PTX"));
        on("amd-discrete", &program).objects("no image for AMD", "-foffload=amdgcn-amdhsa");
    }
}

#[test]
fn a_missing_library() {
    for build in newest("nvptx") {
        let library = for_host(build, "libgomp_without_plugins.c", &["-shared", "-Wl,-soname,libabsent.so"]);
        let program = region(build, &["-Wl,--no-as-needed", library.path.to_str().unwrap()]);
        on("h100", &program).objects("needs libabsent.so", "LD_LIBRARY_PATH");
    }
}

#[test]
fn no_image() {
    for build in newest("nvptx") {
        on("h100", &for_host(build, "no_region.c", &[])).objects("no offloaded region", "-fopenmp");
        on("h100", &for_host(build, "region.c", &["-fopenmp", "-foffload=disable"]))
            .objects("has regions but no offload image", "-foffload=nvptx-none");
    }
}

#[test]
fn the_wrong_vendor() {
    for build in newest("nvptx") {
        on("amd-discrete", &region(build, &[]))
            .objects(
                "no image for AMD, only for NVIDIA",
                "-foffload=amdgcn-amdhsa -foffload-options=amdgcn-amdhsa=-march=gfx90a",
            )
            .finds("problem:", "no NVIDIA devices", "--sim nvidia-discrete");
    }
}

#[test]
fn a_default_device_that_has_no_image() {
    for build in newest("gfx90a") {
        let program = region(build, &[]);
        on("both-vendors", &program).objects("the default device is NVIDIA 0", "OMP_DEFAULT_DEVICE=1");
        assert_eq!(program.run().on("both-vendors").finish().succeeded().stats.kernels, 0);
        on("both-vendors", &program)
            .env("OMP_DEFAULT_DEVICE", " 1 ")
            .approves()
            .says("will offload to AMD 0");
        program.run().on("both-vendors").env("OMP_DEFAULT_DEVICE", "1").offloads();
    }
}

#[test]
fn openacc_chooses_by_its_own_variables() {
    for build in newest("gfx90a") {
        let program = region(build, &["-DOPENACC", "-fopenacc"]);
        on("both-vendors", &program).objects("the default device is NVIDIA 0", "ACC_DEVICE_TYPE=radeon");
        on("both-vendors", &program).env("ACC_DEVICE_TYPE", "Radeon").approves();
    }
}

#[test]
fn settings_that_keep_regions_on_the_host() {
    for build in newest("nvptx") {
        let with = |name, value| on("h100", &region(build, &[])).env(name, value);
        with("OMP_TARGET_OFFLOAD", "DISABLED").objects("OMP_TARGET_OFFLOAD=disabled", "Unset");
        with("OMP_DEFAULT_DEVICE", "1").objects("OMP_DEFAULT_DEVICE names no GPU", "OMP_DEFAULT_DEVICE=0");
        with("CUDA_VISIBLE_DEVICES", "").objects("no NVIDIA devices", "CUDA_VISIBLE_DEVICES is ''");
        as_if_real(&region(build, &[])).env("CUDA_DISABLE_PTX_JIT", "1").approves().finds(
            "unknown:",
            "CUDA_DISABLE_PTX_JIT=1",
            "Unset",
        );
        with("GCN_SUPPRESS_HOST_FALLBACK", "1")
            .objects("GCN_SUPPRESS_HOST_FALLBACK ends the program", "Unset");
    }
}

#[test]
fn the_wrong_isa() {
    for build in newest("gfx90a") {
        on("amd-gfx906", &region(build, &[]))
            .objects("the code is for gfx90a, and the GPU is a gfx906", "-march=gfx906");
    }
    let directory = scratch();
    for build in newest("nvptx") {
        // No GCC builds for a GPU newer than the software one.
        let mut bytes = fs::read(region(build, &[]).path).unwrap();
        let directive = bytes.windows(11).position(|text| text == b".target sm_").unwrap();
        bytes[directive + 11..][..2].copy_from_slice(b"99");
        doctor(&[&"--sim", &"h100", &file(&directory, "newer", bytes)])
            .objects("the code is for sm_99 or later, and the GPU is an sm_90", "-march-map=sm_90");
    }
}

#[test]
fn the_wrong_xnack_mode() {
    for build in recent("gfx90a") {
        let program = region(build, &["-foffload-options=amdgcn-amdhsa=-mxnack=on"]);
        on("amd-discrete", &program).env("HSA_XNACK", "0").objects(
            "the code needs XNACK on, and the GPU has it off",
            "-mxnack=off, or run with HSA_XNACK=1",
        );
        // From GCC 16 the program sets the variable itself.
        on("amd-discrete", &program).exits(program.run().finish().status.code().unwrap());
    }
}

#[test]
fn a_requirement_that_no_device_meets() {
    for build in Build::for_target("nvptx").filter(|build| build.release() >= 13) {
        let program = region(build, &[SHARED_MEMORY]);
        on("nvidia-discrete", &program)
            .objects(
                "requires shared memory, but the driver reports no access",
                "remove the 'requires' directive",
            )
            .says("requires unified_shared_memory");
        on("nvidia-mixed", &program).approves().says("hidden").says("will offload to NVIDIA 1");
    }
    for build in recent("gfx90a") {
        let program = region(build, &[SHARED_MEMORY]);
        on("amd-discrete", &program).approves().says("zero-copy");
        on("amd-discrete", &program).env("HSA_XNACK", "0").objects("XNACK is off", "HSA_XNACK=1");
    }
}

#[test]
fn one_gpu_blocks_xnack_for_the_others() {
    let directory = scratch();
    let machine = file(&directory, "pair.toml", "[[amd]]\nisa = 'gfx90a'\n[[amd]]\nisa = 'gfx906'\n");
    for build in recent("gfx90a") {
        on(&machine, &region(build, &[SHARED_MEMORY]))
            .objects("requires shared memory, but XNACK is off", "")
            .finds(
                "warning:",
                "AMD 1, a gfx906 without XNACK, blocks XNACK for AMD 0",
                "render node of AMD 1",
            );
        on(&machine, &region(build, &[])).approves().never_says("blocks");
    }
    let asking = |machine: &dyn AsRef<OsStr>| doctor(&[&"--sim", machine]).env("HSA_XNACK", "1").approves();
    asking(&"amd-mixed").finds(
        "warning:",
        "blocks shared memory on AMD 1 for GCC's own plugin",
        "ROCR_VISIBLE_DEVICES=1",
    );
    asking(&file(&directory, "one.toml", "[[amd]]")).finds(
        "warning:",
        "asked for XNACK, and still has it off",
        "SR-IOV",
    );
    asking(&"amd-discrete").never_says("XNACK,");
}

#[test]
fn no_driver() {
    with_drivers_in(scratch().path())
        .objects("no NVIDIA devices: the driver cannot be loaded", "Install NVIDIA's driver")
        .finds("problem:", "no AMD devices: the driver cannot be loaded", "Install ROCm's HSA runtime");
}

#[test]
fn a_stub_or_a_driver_that_fails_to_start() {
    let failing = |machine: &str, call| doctor(&[&"--sim", &machine]).env("GOMPX_SIM_FAIL", call);
    failing("h100", "cuInit=34").objects("sim/libcuda.so.1", "stubs directory is on the library path");
    failing("h100", "cuInit=803").objects("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "reboot");
    failing("h100", "cuInit").objects("cuInit error", "nvidia-smi");
    failing("amd-discrete", "hsa_init").objects("hsa_init error", "rocminfo");
}

#[test]
fn a_driver_that_crashes() {
    let directory = scratch();
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "-shared", "-fPIC"])
        .arg(path("testsuite/programs/doctor/crashing_driver.c"));
    assert!(cc.arg("-o").arg(directory.path().join("libcuda.so.1")).status().unwrap().success());
    with_drivers_in(directory.path()).objects("no NVIDIA devices: the driver crashed", "nvidia-smi");
}

#[test]
fn no_permission_on_a_device_node() {
    let directory = scratch();
    fs::create_dir(directory.path().join("dri")).unwrap();
    for (node, mode) in [("nvidiactl", 0o666), ("nvidia0", 0), ("kfd", 0o666), ("dri/renderD128", 0o060)] {
        fs::set_permissions(file(&directory, node, ""), Permissions::from_mode(mode)).unwrap();
    }
    let refusal = |node| format!("no permission to open {}", directory.path().join(node).display());
    with_drivers_in(directory.path())
        .unprivileged(0)
        .objects(&refusal("nvidia0"), "Ask for a GPU in the job or container")
        .finds("problem:", &refusal("dri/renderD128"), "usermod -aG");
}

#[test]
fn a_static_libgomp() {
    for build in newest("nvptx").filter(|build| build.toolchain.name != "own") {
        let program = region(build, &["-Wl,--push-state,-Bstatic,-lgomp,--pop-state,--as-needed"]);
        on("h100", &program).objects("libgomp is linked statically", "GOMPX_LIBGOMP_VERSION");
        on("h100", &program).env("GOMPX_LIBGOMP_VERSION", build.release().to_string()).approves();
        on("h100", &region(build, &["-static", "-Wl,--no-warnings"]))
            .objects("is linked with -static", "without -static");
    }
}

#[test]
fn a_libgomp_that_is_too_old_or_has_no_plugins() {
    let directory = scratch();
    for build in newest("nvptx") {
        // Unlike DT_RPATH, DT_RUNPATH yields to the library path.
        let program = region(build, &["-Wl,--enable-new-dtags"]);
        let with = |libgomp: &Path| {
            fs::copy(libgomp, directory.path().join("libgomp.so.1")).unwrap();
            on("h100", &program).env("LD_LIBRARY_PATH", directory.path())
        };
        let mock =
            |release| for_host(build, "libgomp_without_plugins.c", &["-shared", "-fPIC", release]).path;
        with(&mock("-DRELEASE_11")).objects("is too old: its release is older than 12", "LD_PRELOAD");
        with(&mock("-DNEWEST")).objects("was built without plugins", "compiler's own libgomp.so.1");
        with(&mock("-DLLVM")).objects("is not GCC's libgomp", "LD_PRELOAD").says("LLVM's or Intel's runtime");
        for old in
            Build::for_target("nvptx").filter(|old| old.toolchain.name == "12" && build.release() >= 14)
        {
            with(&old.toolchain.directory().join("lib/libgomp.so.1")).objects(
                &format!("its release is 12, and offloading needs {} or later", first_with_its_format(build)),
                "LD_PRELOAD",
            );
        }
    }
}

#[test]
fn a_low_lock_limit() {
    let limited = |doctor: Doctor| doctor.unprivileged(64 << 10).approves();
    limited(doctor(&[&"--sim", &"amd-discrete"])).finds(
        "warning:",
        "'ulimit -l' is 64 KiB",
        "ulimit -l unlimited",
    );
    limited(doctor(&[&"--sim", &"h100"])).never_says("ulimit");
    for build in newest("gfx90a") {
        limited(on("amd-discrete", &build.program("memory/pinned.c"))).says("ulimit");
        limited(on("amd-discrete", &region(build, &[]))).never_says("ulimit");
    }
}

#[test]
fn a_ptxas_that_refuses_the_default_target() {
    let directory = scratch();
    let with_ptxas_refusing = |targets| {
        let script =
            file(&directory, "script", format!("#!/bin/sh\ncase $* in {targets}) exit 255 ;; esac\n"));
        // Another process writes the program: a thread of this one that forks could keep it busy.
        assert!(
            Command::new("install")
                .arg(script)
                .arg(directory.path().join("ptxas"))
                .status()
                .unwrap()
                .success()
        );
        doctor(&[&"--sim", &"h100"]).env("PATH", directory.path()).approves()
    };
    with_ptxas_refusing("*sm_3*").finds(
        "warning:",
        "default target of GCC 12 (sm_35), so",
        "-Wa,--no-verify",
    );
    with_ptxas_refusing("*sm_[35]*").says("GCC 15 and 16 (sm_52)");
    with_ptxas_refusing("*sm_2*").never_says("ptxas");
}

#[test]
fn zero_copy_is_recommended_where_it_fits() {
    let machine = |name: &str| doctor(&[&"--sim", &name]);
    machine("amd-apu").approves().finds("advice:", "its memory is the host's", "GOMP_RUNTIME_USM=auto");
    machine("nvidia-coherent").approves().finds(
        "advice:",
        "coherent with the host",
        "GOMP_RUNTIME_USM=enabled",
    );
    machine("amd-apu").env("GOMP_RUNTIME_USM", "auto").approves().says("zero-copy").never_says("advice:");
    machine("nvidia-hmm").approves().never_says("advice:");
    machine("amd-discrete").approves().never_says("advice:");
}

#[test]
fn a_truncated_or_foreign_file_gets_a_message() {
    let directory = scratch();
    for build in newest("nvptx") {
        let whole = fs::read(region(build, &[]).path).unwrap();
        let with = |offset: usize, byte: u8| [&whole[..offset], &[byte], &whole[offset + 1..]].concat();
        let other_machine = if cfg!(target_arch = "x86_64") { 183 } else { 62 };
        for (contents, message) in [
            (whole[..whole.len() / 2].to_vec(), "is truncated or damaged"),
            (whole[..20].to_vec(), "is truncated or damaged"),
            (Vec::new(), "is not an ELF program"),
            (b"MZ\x90\0".repeat(100), "is not an ELF program"),
            (b"#!/bin/sh\n".to_vec(), "is a script"),
            (with(4, 1), "is built for another processor"),
            (with(5, 2), "is built for another processor"),
            (with(16, 1), "is not a program or shared library"),
            (with(18, 21), "is built for another processor"),
            (with(18, other_machine), "is built for another processor"),
        ] {
            doctor(&[&"--sim", &"h100", &file(&directory, "odd", contents)])
                .exits(2)
                .says(&format!("odd {message}"));
        }
    }
    doctor(&[&"--sim", &"h100", &directory.path()]).exits(2).says("is not a regular file");
    doctor(&[&"--sim", &"h100", &"absent"]).exits(2).says("absent cannot be read: No such file");
}

fn first_with_its_format(build: Build) -> u32 {
    if (14..17).contains(&build.release()) { 14 } else { build.release() }
}
