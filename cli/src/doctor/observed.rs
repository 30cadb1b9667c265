//! The verdict of `--run`: what a real run did, and if it launched nothing, why.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use gompx_common::abi::vendor::Vendor;

use super::diagnosis::{Diagnosis, Finding, Severity, Verdict};
use super::program::Program;
use super::watch::Run;
use super::{Setup, build, libgomp, plugins};
use crate::listing::how_to_check;

pub fn judge(name: &Path, run: &Run, setup: &Setup, diagnosis: &mut Diagnosis) -> Result<Verdict> {
    let program = offloading_program(name, run, setup);
    let name = name.display();
    if let Some(program) = &program {
        build::examine(program, diagnosis);
        libgomp::examine(program, diagnosis);
    }
    diagnosis.fact("Run", format!("{name}: {}", run.status));
    if run.kernels().next().is_some() {
        // The run has settled whatever the files made doubtful.
        diagnosis.forget_obstacles();
        return Ok(judge_launches(&name.to_string(), program.as_ref(), run, diagnosis));
    }

    let unseen = why_launches_are_unseen(program.as_ref(), run, setup);
    // A process's files are facts. The machine is only as the doctor sees it, so it comes second.
    if let Some(program) = program.as_ref().filter(|_| !diagnosis.has_problems()) {
        setup.examine_machine(Some(program), diagnosis)?;
    }
    let is_seen = unseen.is_none();
    match unseen {
        Some(finding) => diagnosis.add(Severity::Unknown, finding),
        None if diagnosis.has_problems() => {}
        None => diagnosis.add(Severity::Problem, why_nothing_was_launched(program.as_ref(), run)),
    }
    Ok(Verdict::no(match (is_seen, run.status.success()) {
        (false, _) => format!("The doctor cannot tell whether {name} offloaded."),
        // A launcher may have started others where the doctor does not see them.
        (true, _) if program.is_none() => "No process that the doctor saw offloaded.".into(),
        (true, true) => format!("{name} did not offload."),
        (true, false) => format!("{name} failed, and had launched no kernel."),
    }))
}

/// The files of a process that had regions, as it really loaded them.
fn offloading_program(name: &Path, run: &Run, setup: &Setup) -> Option<Program> {
    let distinct = BTreeSet::from_iter(&run.loaded);
    let programs = distinct.into_iter().filter_map(|files| Program::loaded(files));
    // A process that is static, or is killed before it registers an image, leaves no list.
    let named = || Program::read(name, &setup.environment).ok();
    programs.chain(std::iter::once_with(named).flatten()).find(|program| !program.parts.is_empty())
}

fn judge_launches(name: &str, program: Option<&Program>, run: &Run, diagnosis: &mut Diagnosis) -> Verdict {
    let mut launches = BTreeMap::<&str, u64>::new();
    for kernel in run.kernels() {
        *launches.entry(&kernel.device).or_default() += kernel.launches;
        if kernel.failed {
            diagnosis.problem(
                format!("kernel {} failed on {}", kernel.symbol, kernel.device),
                "The program's own output has the error; troubleshooting.md in the manual lists the causes.",
            );
        }
    }
    for (device, count) in &launches {
        diagnosis.fact(*device, format!("{count} kernel launch{}", if *count == 1 { "" } else { "es" }));
    }
    let is_used = |vendor: &Vendor| launches.keys().any(|device| device.starts_with(vendor.name));
    for part in program.iter().flat_map(|program| &program.parts) {
        if !part.images.iter().any(|image| is_used(image.vendor())) {
            let cause = format!("{} has no image for that GPU, so {}", part.name, build::without_image(part));
            let fix = || "Rebuild it with the same -foffload flags as the rest.".into();
            diagnosis.add(Severity::Warning, build::blaming_the_linker(part, cause, fix));
        }
    }
    let idle = run.reports.iter().filter(|report| report.complete && report.kernels.is_empty());
    let idle = Vec::from_iter(idle.map(|report| report.pid.to_string()));
    if !idle.is_empty() {
        diagnosis.warning(
            format!(
                "{} of {} processes launched no kernel: {}",
                idle.len(),
                run.reports.len(),
                idle.join(", ")
            ),
            "If they should have, 'gompx run --report-file report-%p.txt' shows which devices each had.",
        );
    }
    let devices = Vec::from_iter(launches.into_keys()).join(" and ");
    if run.status.success() && !diagnosis.has_problems() {
        Verdict::yes(format!("{name} offloaded to {devices}."))
    } else {
        Verdict::no(format!("{name} offloaded to {devices}, but failed."))
    }
}

/// Why kernels may have run although no report has any.
fn why_launches_are_unseen(program: Option<&Program>, run: &Run, setup: &Setup) -> Option<Finding> {
    let has_image = program.is_some_and(|program| program.images().next().is_some());
    let other_plugin = run.loaded.iter().flatten().find(|file| plugins::is_foreign(file));
    if let Some(plugin) = other_plugin.filter(|_| has_image) {
        let cause = format!("the program loaded {}, whose launches gompx cannot count", plugin.display());
        Some(Finding::new(cause, plugins::how_to_get_ours(setup.install)))
    } else if run.reports.iter().any(|report| !report.complete) {
        Some(Finding::new(
            "a process was killed, left by _exit or is still running, so its launches were not counted",
            "GOMP_DEBUG=1 prints each launch as it happens.",
        ))
    } else if run.reports.is_empty()
        && (run.loaded.is_empty() || program.is_none() && run.status.code().is_none())
    {
        Some(Finding::new(
            "no process told the doctor what it had loaded",
            "A program that is killed, static or set-uid does not, nor does one whose script replaces LD_PRELOAD.",
        ))
    } else {
        None
    }
}

/// For a run against which neither the files nor the machine have anything.
fn why_nothing_was_launched(program: Option<&Program>, run: &Run) -> Finding {
    let Some(program) = program else {
        return Finding::new(
            "no process that the doctor saw had an offloaded region",
            "Build with -fopenmp or -fopenacc. If a launcher starts the program on another node, in a container or \
             with other variables, put 'gompx doctor --run' after the launcher.",
        );
    };
    let mut unavailable = run.reports.iter().flat_map(|report| &report.unavailable);
    let lacking = unavailable
        .find_map(|it| Some((Vendor::named(&it.vendor).filter(|vendor| program.has_code_for(vendor))?, it)));
    let has_other_devices = |vendor: &Vendor| {
        let is_unavailable = |other: &Vendor| {
            run.reports.iter().flat_map(|it| &it.unavailable).any(|it| it.vendor == other.name)
        };
        vendor.others().any(|other| program.has_code_for(other) && !is_unavailable(other))
    };
    match lacking.filter(|(vendor, _)| !has_other_devices(vendor)) {
        Some((vendor, why)) => {
            let fix = || {
                format!("Look for a script that sets {}. {}", vendor.visible_devices, how_to_check(vendor))
            };
            Finding::from_plugin(&why.reason, fix).about(format_args!("the run had no {vendor} devices"))
        }
        None if !run.status.success() => Finding::new(
            "the program failed before any region had run on a GPU",
            "Its own output may say why.",
        ),
        None => Finding::new(
            "the program could have offloaded, but sent no region to a GPU",
            "Check that it reaches a region, its 'if' and 'device' clauses, and the OMP_ and ACC_ variables that its scripts set.",
        ),
    }
}
