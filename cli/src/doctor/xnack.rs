//! XNACK, the mode in which an AMD GPU can fault in host pages. A process has one for all GPUs.

use gompx_common::abi::amdgcn::target::Target;
use gompx_common::base::settings;
use gompx_common::sharing::UsmPreference;

use super::diagnosis::Diagnosis;
use super::program::Program;
use crate::environment::Environment;
use crate::listing::Device;

/// These follow the process's mode. Linux refuses XNACK to a process that has any other GPU without it.
const FOLLOWERS: [&str; 3] = ["gfx90a", "gfx942", "gfx950"];

/// Sets `HSA_XNACK` as the user, the program's constructor or the plugin would. Returns whether that is 1.
pub fn choose_as_a_run_would(program: Option<&Program>, environment: &mut Environment) -> bool {
    let needs_it_off = program.is_some_and(|it| it.images().any(|image| image.xnack() == Some(false)));
    let preference = UsmPreference::of(program.map(Program::requires).unwrap_or_default());
    // The plugin that is asked cannot see the program, so it must not choose again.
    environment.set("GOMP_RUNTIME_USM", "disabled");
    if let Some(users) = settings::text(c"HSA_XNACK") {
        return users == "1";
    }
    let is_on = match preference {
        _ if program.is_some_and(|program| program.sets_xnack) => !needs_it_off,
        UsmPreference::Required => true,
        UsmPreference::Preferred if !needs_it_off => true,
        UsmPreference::Preferred | UsmPreference::None => return false,
    };
    environment.set("HSA_XNACK", if is_on { "1" } else { "0" });
    is_on
}

/// For a process that has asked for XNACK.
pub fn examine(devices: &[Device], diagnosis: &mut Diagnosis) {
    let targets = || devices.iter().filter_map(|device| Some((device, Target::of_gpu(&device.isa)?)));
    let follows = |target: Target| FOLLOWERS.contains(&target.isa.name);
    let blocker = targets().find(|&(_, target)| target.xnack != Some(true) && !follows(target));
    let refused = targets().find(|&(_, target)| target.xnack == Some(false) && follows(target));
    let granted = targets().find(|&(_, target)| target.xnack == Some(true));
    match (blocker, refused, granted) {
        (Some((blocker, target)), Some((refused, _)), _) => diagnosis.warning(
            format!(
                "{}, a {} without XNACK, blocks XNACK for {}: Linux gives a process one mode for all of its GPUs",
                blocker.label(),
                target.isa.name,
                refused.label()
            ),
            format!(
                "Run in a job or container that has no access to the render node of {}; ROCR_VISIBLE_DEVICES is not enough.",
                blocker.label()
            ),
        ),
        (Some((blocker, target)), None, Some((granted, _))) => diagnosis.warning(
            format!(
                "{}, a {} without XNACK, blocks shared memory on {} for GCC's own plugin, though not for gompx",
                blocker.label(),
                target.isa.name,
                granted.label()
            ),
            format!("Without gompx, hide it with ROCR_VISIBLE_DEVICES={}.", granted.index),
        ),
        (None, Some((refused, _)), _) => diagnosis.warning(
            format!("{} was asked for XNACK, and still has it off", refused.label()),
            "A virtual machine (SR-IOV), a kernel without SVM, or a hidden GPU without XNACK can be the cause.",
        ),
        _ => {}
    }
}
