//! Things on the host that can get in the way, but need not stop a program from offloading.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use gompx_common::base::settings;

use super::diagnosis::Diagnosis;

/// Less than a program that pins its arrays is likely to need.
const LOW_LOCK_LIMIT: u64 = 1 << 30;
const CAP_IPC_LOCK: u64 = 1 << 14;

/// What GCC's assembler has `ptxas` check each release's default target as.
const DEFAULT_TARGETS: [(&str, &str); 3] = [("sm_35", "12"), ("sm_50", "13 and 14"), ("sm_52", "15 and 16")];

pub fn examine_lock_limit(diagnosis: &mut Diagnosis) {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    if limit.rlim_cur < LOW_LOCK_LIMIT && capabilities().unwrap_or(0) & CAP_IPC_LOCK == 0 {
        diagnosis.warning(
            format!(
                "'ulimit -l' is {} KiB, and pinned allocators fall back beyond that",
                limit.rlim_cur >> 10
            ),
            "Run 'ulimit -l unlimited'. If that is refused, raise memlock in /etc/security/limits.conf.",
        );
    }
}

fn capabilities() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("CapEff:"))?.trim(), 16).ok()
}

/// NVIDIA's driver reserves addresses in the range that the sanitizer keeps everyone out of.
pub fn examine_address_sanitizer(diagnosis: &mut Diagnosis) {
    if !settings::text(c"ASAN_OPTIONS").is_some_and(|options| options.contains("protect_shadow_gap=0")) {
        diagnosis.unknown(
            "NVIDIA's driver may not start under AddressSanitizer, and regions would then run on the host",
            "Set ASAN_OPTIONS=protect_shadow_gap=0.",
        );
    }
}

pub fn examine_jit(diagnosis: &mut Diagnosis) {
    for variable in
        [c"CUDA_DISABLE_PTX_JIT", c"CUDA_DISABLE_JIT"].into_iter().filter(|name| settings::is(name, "1"))
    {
        let cause = format!("{}=1 may keep the driver from compiling GCC's PTX", variable.to_string_lossy());
        diagnosis.unknown(cause, "Unset it.");
    }
}

pub fn examine_ptxas(diagnosis: &mut Diagnosis) {
    let refused = DEFAULT_TARGETS.into_iter().filter(|(target, _)| ptxas_accepts(target) == Some(false));
    let refused = Vec::from_iter(refused.map(|(target, releases)| format!("GCC {releases} ({target})")));
    if !refused.is_empty() {
        diagnosis.warning(
            format!(
                "the ptxas on PATH refuses the default target of {}, so building for NVIDIA fails",
                refused.join(", ")
            ),
            "Take it off PATH while building, or add -foffload-options=nvptx-none=-Wa,--no-verify.",
        );
    }
}

/// `None` if there is none.
fn ptxas_accepts(target: &str) -> Option<bool> {
    let mut ptxas = Command::new("ptxas");
    ptxas.args(["-c", "-o", "/dev/null", "/dev/stdin", "--gpu-name", target]);
    let mut ptxas = ptxas.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    // One that refuses the target does not read this.
    let _ = ptxas.stdin.take()?.write_all(b".version 6.0\n.target sm_30\n.address_size 64\n");
    ptxas.wait().ok().map(|status| status.success())
}
