//! What the compiler's flags and the linker have done to a program's device code.

use gompx_cli::executable::{HostTable, Linker};
use gompx_common::abi::release::Release;
use gompx_common::abi::vendor::Vendor;
use gompx_common::base::settings;

use super::diagnosis::{Diagnosis, Finding, Severity};
use super::program::{Part, Program};

const TARGETS: &str = "-foffload=nvptx-none or -foffload=amdgcn-amdhsa";
const USE_GNU_LD: &str = "Link with -fuse-ld=bfd.";

pub fn examine(program: &Program, diagnosis: &mut Diagnosis) {
    for part in &program.parts {
        describe_images(part, diagnosis);
        // libgomp loads all of a device's images when it opens the device, so one bad file is enough.
        if let Some(finding) = damaged_table(part) {
            diagnosis.add(Severity::Problem, finding);
        }
    }
    if program.parts.is_empty() {
        examine_without_regions(program, diagnosis);
    } else if program.images().next().is_none() {
        let part = &program.parts[0];
        let cause = format!("{} has regions but no offload image, so {}", part.name, without_image(part));
        let install = || {
            format!(
                "Link with {TARGETS}, and without -foffload=disable. GCC's offload compiler must be installed."
            )
        };
        diagnosis.add(Severity::Problem, blaming_the_linker(part, cause, install));
    }
}

fn describe_images(part: &Part, diagnosis: &mut Diagnosis) {
    for image in &part.images {
        diagnosis.fact("Image", format!("{}: {}", part.name, image.description()));
        if image.format.is_none() {
            let (vendor, known) = (image.vendor(), Release::known());
            diagnosis.unknown(
                format!("the {vendor} image in {} is not registered as GCC {known} do it", part.name),
                "Its 'requires' clauses and the libgomp that it needs were not checked.",
            );
        }
    }
}

fn examine_without_regions(program: &Program, diagnosis: &mut Diagnosis) {
    let cause =
        format!("{} has no offload image and no offloaded region, nor have its libraries", program.name);
    let fix = format!("Build with -fopenmp or -fopenacc, and {TARGETS}.");
    if program.may_run_other_code {
        diagnosis.unknown(
            format!("{cause}, but it can open other libraries or start other programs"),
            format!("If one of those offloads, name that. If not: {fix}"),
        );
    } else {
        diagnosis.problem(cause, fix);
    }
}

fn damaged_table(part: &Part) -> Option<Finding> {
    let (name, outcome) = (&part.name, "libgomp stops with \"Cannot map target functions or variables\"");
    let linker = part.linker.as_ref().map_or("the linker".into(), Linker::to_string);
    match part.host_table? {
        HostTable::Intact => None,
        HostTable::Discarded => Some(Finding::new(
            format!(
                "{linker} has dropped the table of regions from {name}, as --gc-sections does, so {outcome}"
            ),
            "Link without -Wl,--gc-sections, or put -Wl,--no-gc-sections after it.",
        )),
        HostTable::Misplaced => Some(Finding::new(
            format!("{linker} has put the table of regions of {name} in the wrong place, so {outcome}"),
            USE_GNU_LD,
        )),
    }
}

/// What becomes of the regions of a file that has no image for the GPU in use.
pub fn without_image(part: &Part) -> &'static str {
    if !part.uses_openmp && part.uses_openacc {
        "libgomp stops with \"target function wasn't mapped\" if there is a GPU"
    } else if settings::is(c"OMP_TARGET_OFFLOAD", "mandatory") {
        "OMP_TARGET_OFFLOAD=mandatory ends the program if there is a GPU"
    } else {
        "its regions run on the host"
    }
}

/// Says why a file lacks an image. With some linkers, no compiler or flag would give it one.
pub fn blaming_the_linker(part: &Part, cause: String, fix_otherwise: impl FnOnce() -> String) -> Finding {
    match part.linker.as_ref().filter(|_| part.images.is_empty()) {
        Some(linker) if linker.leaves_out_images() => Finding::new(
            format!("{cause}: it was linked by {linker}, which leaves out GCC's device code"),
            USE_GNU_LD,
        ),
        Some(linker) => Finding::new(
            cause,
            format!("{} In case {linker} is the cause, try -fuse-ld=bfd.", fix_otherwise()),
        ),
        None => Finding::new(cause, fix_otherwise()),
    }
}

/// Why the driver would refuse a file's code for this vendor.
pub fn unloadable(part: &Part, vendor: &Vendor) -> Option<Finding> {
    part.images.iter().any(|image| image.vendor() == vendor && image.lacks_stack_guard).then(|| {
        Finding::new(
            "the code was compiled with a stack protector, for which GCC writes invalid PTX",
            "Compile with -fno-stack-protector. Some compilers, such as Ubuntu's, turn the protector on by default.",
        )
    })
}
