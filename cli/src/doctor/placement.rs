//! Which devices could run the program, and which of them libgomp will choose.

use std::ffi::CStr;

use gompx_common::abi::amdgcn::target::Target;
use gompx_common::abi::release::Ability;
use gompx_common::abi::requires::Requires;
use gompx_common::abi::vendor::Vendor;
use gompx_common::base::settings;
use gompx_common::sharing;
use gompx_common::sharing::RuntimeUsm;

use super::build;
use super::diagnosis::{Diagnosis, Finding, Severity};
use super::program::{DeviceCode, Needs, Program};
use crate::listing::{Device, Listing};

pub struct Placement<'a> {
    program: Option<&'a Program>,
    requires: Requires,
    candidates: Vec<Candidate<'a>>,
}

/// Where regions without a `device` clause will run.
pub struct Choice {
    pub device: String,
    /// Some of the program's files have regions, and no image for it.
    pub is_partial: bool,
}

struct Candidate<'a> {
    vendor: &'a Vendor,
    device: &'a Device,
    /// `None` if the plugin hides the device from the program.
    numbers: Option<Numbers>,
    obstacle: Option<Finding>,
}

#[derive(Clone, Copy)]
struct Numbers {
    openmp: usize,
    /// Among the vendor's devices.
    openacc: usize,
}

impl<'a> Placement<'a> {
    pub fn new(program: Option<&'a Program>, listings: &'a [(&Vendor, Listing)]) -> Self {
        let requires = program.map(Program::requires).unwrap_or_default();
        let (mut candidates, mut next) = (Vec::new(), Numbers { openmp: 0, openacc: 0 });
        for &(vendor, ref listing) in listings {
            next.openacc = 0;
            for device in &listing.devices {
                let shortfall = shortfall(device, requires);
                let numbers = shortfall.is_none().then_some(next);
                if numbers.is_some() {
                    next = Numbers { openmp: next.openmp + 1, openacc: next.openacc + 1 };
                }
                let obstacle = shortfall.or_else(|| mismatch(program?, vendor, device));
                candidates.push(Candidate { vendor, device, numbers, obstacle });
            }
        }
        Self { program, requires, candidates }
    }

    pub fn has_a_fit(&self) -> bool {
        self.first_fit().is_some()
    }

    pub fn examine(&self, diagnosis: &mut Diagnosis) -> Option<Choice> {
        for candidate in &self.candidates {
            let Device { name, isa, .. } = candidate.device;
            diagnosis.fact(candidate.device.label(), format!("{name}, {isa}: {}", self.role(candidate)));
        }
        if settings::text(c"OMP_TARGET_OFFLOAD").is_some_and(|value| value.eq_ignore_ascii_case("disabled")) {
            diagnosis.problem("OMP_TARGET_OFFLOAD=disabled keeps every region on the host", "Unset it.");
        }
        let Some((fit, numbers)) = self.first_fit() else {
            self.candidates.iter().for_each(|candidate| candidate.report_obstacle(diagnosis));
            return None;
        };
        let default = self.default_device();
        if let Some(chosen) = default.filter(|candidate| candidate.obstacle.is_none()) {
            return Some(self.examine_choice(chosen, diagnosis));
        }
        let setting = match self.is_openacc() {
            true => {
                format!(
                    "ACC_DEVICE_TYPE={} ACC_DEVICE_NUM={}",
                    fit.vendor.openacc.device_type, numbers.openacc
                )
            }
            false => format!("OMP_DEFAULT_DEVICE={}", numbers.openmp),
        };
        let variables = match self.default_number() {
            Some((name, _)) if !self.is_openacc() => format!("{} names", name.to_string_lossy()),
            _ => "ACC_DEVICE_TYPE and ACC_DEVICE_NUM name".into(),
        };
        let cause = match default.and_then(|default| Some((default.device, default.obstacle.as_ref()?))) {
            Some((device, obstacle)) => {
                format!("the default device is {}, and {}", device.label(), obstacle.cause)
            }
            None => format!("{variables} no GPU"),
        };
        let fix = format!("Set {setting}, which is {}.", fit.device.label());
        if self.program.is_some_and(|program| program.may_choose_a_device) {
            diagnosis.unknown(format!("{cause}, but the program may choose another device"), fix);
        } else {
            diagnosis.problem(cause, fix);
        }
        None
    }

    fn first_fit(&self) -> Option<(&Candidate<'a>, Numbers)> {
        self.numbered().find(|(candidate, _)| candidate.obstacle.is_none())
    }

    fn numbered(&self) -> impl Iterator<Item = (&Candidate<'a>, Numbers)> {
        self.candidates.iter().filter_map(|candidate| Some((candidate, candidate.numbers?)))
    }

    fn is_openacc(&self) -> bool {
        self.program.is_some_and(|program| {
            program.parts.iter().any(|part| part.uses_openacc)
                && !program.parts.iter().any(|part| part.uses_openmp)
        })
    }

    /// The variable that sets the default device's number, and its value. libgomp ignores a negative one.
    fn default_number(&self) -> Option<(&'static CStr, usize)> {
        let release = self.program.and_then(|program| program.libgomp()?.release);
        let variables: &[&CStr] = match self.is_openacc() {
            true => &[c"ACC_DEVICE_NUM"],
            false if release.is_some_and(|it| !it.has(Ability::VARIABLES_FOR_ALL)) => {
                &[c"OMP_DEFAULT_DEVICE"]
            }
            false => &[c"OMP_DEFAULT_DEVICE", c"OMP_DEFAULT_DEVICE_ALL"],
        };
        variables.iter().find_map(|&name| {
            Some((name, settings::read(name, "a device's number", |text| text.parse().ok())?))
        })
    }

    /// libgomp does not look at the program's images when it chooses.
    fn default_device(&self) -> Option<&Candidate<'a>> {
        let number = self.default_number().map_or(0, |(_, number)| number);
        if !self.is_openacc() {
            return self.numbered().nth(number).map(|(candidate, _)| candidate);
        }
        let vendor = match settings::text(c"ACC_DEVICE_TYPE") {
            Some(name) => {
                Vendor::ALL.into_iter().find(|it| name.eq_ignore_ascii_case(it.openacc.device_type))?
            }
            None => self.numbered().next()?.0.vendor,
        };
        self.numbered().map(|(candidate, _)| candidate).filter(|it| it.vendor == vendor).nth(number)
    }

    fn role(&self, candidate: &Candidate) -> String {
        let Candidate { device, numbers, obstacle, .. } = candidate;
        let number = numbers.map_or("hidden".into(), |numbers| format!("device {}", numbers.openmp));
        match obstacle {
            Some(obstacle) => format!("{number}, cannot run it: {}", obstacle.cause),
            None if self.is_zero_copy(device) => format!("{number}, zero-copy: {}", device.reason),
            None => format!("{number}, copies mapped data"),
        }
    }

    fn is_zero_copy(&self, device: &Device) -> bool {
        self.requires.needs_shared_memory() || RuntimeUsm::get().objection(&device.info()).is_none()
    }

    fn examine_choice(
        &self,
        &Candidate { vendor, device, .. }: &Candidate,
        diagnosis: &mut Diagnosis,
    ) -> Choice {
        let parts = self.program.iter().flat_map(|program| &program.parts);
        let left_out =
            Vec::from_iter(parts.filter(|part| part.images.iter().all(|image| image.vendor() != vendor)));
        for part in &left_out {
            let cause = format!("{} has no image for {vendor}, so {}", part.name, build::without_image(part));
            diagnosis.add(
                Severity::Warning,
                build::blaming_the_linker(part, cause, || rebuild_for(vendor, device)),
            );
        }
        self.advise_zero_copy(device, diagnosis);
        Choice { device: device.label(), is_partial: !left_out.is_empty() }
    }

    fn advise_zero_copy(&self, device: &Device, diagnosis: &mut Diagnosis) {
        let forbids_xnack =
            self.program.is_some_and(|it| it.images().any(|image| image.xnack() == Some(false)));
        // The plugin asks for XNACK when zero-copy is wanted, unless the user has decided.
        let would_get_xnack =
            device.isa.contains("xnack-") && !forbids_xnack && settings::text(c"HSA_XNACK").is_none();
        let could_share =
            device.shared_memory || would_get_xnack && RuntimeUsm::get() == RuntimeUsm::Disabled;
        let is_worth_trying = could_share && !self.is_zero_copy(device) && !self.is_openacc();
        if let Some((why, mode)) = sharing::recommendation(&device.info()).filter(|_| is_worth_trying) {
            let cause = format!("{} copies mapped data, although {why}", device.label());
            diagnosis.add(
                Severity::Advice,
                Finding::new(cause, format!("Try zero-copy: GOMP_RUNTIME_USM={mode}.")),
            );
        }
    }
}

impl Candidate<'_> {
    fn report_obstacle(&self, diagnosis: &mut Diagnosis) {
        if let Some(obstacle) = self.obstacle.clone() {
            diagnosis.add(Severity::Problem, obstacle.about(self.device.label()));
        }
    }
}

/// Why the plugin would hide the device.
fn shortfall(device: &Device, requires: Requires) -> Option<Finding> {
    let cause = device.info().shortfall(requires)?;
    let fix = if device.info().shortfall(requires - Requires::SHARING).is_some() {
        "Remove that clause from the 'requires' directive."
    } else if device.isa.contains("xnack-") && settings::text(c"HSA_XNACK").is_some_and(|value| value != "1")
    {
        "Set HSA_XNACK=1."
    } else {
        "Use a GPU that can share memory, or remove the 'requires' directive and map the data."
    };
    Some(Finding::new(cause, fix))
}

/// Why the program's code would not run on the device.
fn mismatch(program: &Program, vendor: &Vendor, device: &Device) -> Option<Finding> {
    if !program.has_code_for(vendor) {
        let only = program.images().next().map(|image| format!(", only for {}", image.vendor()));
        let cause = format!("the program has no image for {vendor}{}", only.unwrap_or_default());
        return Some(Finding::new(cause, rebuild_for(vendor, device)));
    }
    program.parts.iter().find_map(|part| {
        let image = part.images.iter().find(|image| image.vendor() == vendor)?;
        let finding = objection(image, device).or_else(|| build::unloadable(part, vendor))?;
        let cause = format!("in {}, {}", part.name, finding.cause);
        Some(if part.name == program.name { finding } else { Finding { cause, ..finding } })
    })
}

fn objection(image: &DeviceCode, device: &Device) -> Option<Finding> {
    let isa = &device.isa;
    match &image.needs {
        Needs::ComputeCapability(needed) => {
            (isa.strip_prefix("sm_")?.parse::<u32>().ok()? < *needed).then(|| {
                Finding::new(
                    format!("the code is for sm_{needed} or later, and the GPU is an {isa}"),
                    format!("Rebuild with -foffload-options=nvptx-none=-march-map={isa}."),
                )
            })
        }
        Needs::AmdTarget(code) => {
            let message = code.clone().map_or_else(Some, |code| Target::of_gpu(isa)?.objection(code))?;
            Some(Finding::from_plugin(&message, || rebuild_for(Vendor::AMD, device)))
        }
    }
}

fn rebuild_for(vendor: &Vendor, device: &Device) -> String {
    let march = Target::of_gpu(&device.isa).map(|gpu| format!(" {}", gpu.isa.build_option()));
    format!(
        "Rebuild with -foffload={}{}; on Debian that needs {}.",
        vendor.triple,
        march.unwrap_or_default(),
        vendor.package,
    )
}
