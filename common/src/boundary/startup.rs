//! Starting the driver, and deciding which devices libgomp gets and whether it copies.
//!
//! libgomp has one shared-memory flag for a plugin, and asks for it before it says what the program
//! requires. The companion keeps that flag off and rewrites maps instead, device by device.

use super::guard;
use super::libgomp::Libgomp;
use crate::capability::{DeviceInfo, Requires};
use crate::clock::monotonic_nanos;
use crate::driver::Driver;
use crate::error::{Error, Result, Unavailable};
use crate::image::ImageId;
use crate::link::{CompanionLink, Listed};
use crate::plugin::{Plugin, Verdict};
use crate::program::{self, HostVariable, LoadedObject};
use crate::sharing::{self, RuntimeUsm, Wish};
use crate::{debug, events, log, settings};

/// A driver that has started, and its devices as the user's settings leave them.
pub struct Hardware<D> {
    pub driver: D,
    pub devices: Vec<DeviceInfo>,
}

impl<D: Driver> Hardware<D> {
    pub fn start(wish: Wish) -> Result<Self, Unavailable> {
        let driver = D::start(wish)?;
        Ok(Self { devices: sharing::with_overrides(D::VENDOR, driver.devices()), driver })
    }

    pub fn start_or_explain(wish: Wish) -> Option<Self> {
        let vendor = D::VENDOR.to_string_lossy();
        let started = Self::start(wish).inspect_err(|why| events::no_devices(&vendor, &why.to_string()));
        let started = started.inspect_err(|why| match why {
            Unavailable::Absent(_) => debug!("no {vendor} devices: {why}"),
            Unavailable::Broken(_) => log::warning(format_args!("no {vendor} devices: {why}")),
            // libgomp has no exit handler yet, and holds no device lock.
            Unavailable::Fatal(_) => {
                log::error(format_args!("no {vendor} devices: {why}"));
                std::process::exit(libc::EXIT_FAILURE)
            }
        });
        started.ok().inspect(|_| guard::watch_for_forks())
    }
}

/// Who would make zero-copy happen.
pub enum Mechanism {
    Companion(&'static CompanionLink),
    /// The plugin sets libgomp's flag.
    Flag,
    /// Nobody, for this reason, unless libgomp sets the flag itself.
    Unavailable(String),
}

impl Mechanism {
    pub fn choose<'a>(libgomp: Libgomp, devices: impl FnOnce() -> &'a [DeviceInfo]) -> Self {
        if let Some(companion) = CompanionLink::engaged() {
            return Self::Companion(companion);
        }
        let mode = RuntimeUsm::get();
        let is_mandatory = || {
            settings::text(c"OMP_TARGET_OFFLOAD").is_some_and(|value| value.eq_ignore_ascii_case("mandatory"))
        };
        // With zero-copy off, the driver does not start before the program's requirements are known.
        let devices = if mode == RuntimeUsm::Disabled { &[] } else { devices() };
        let problem = if devices.is_empty() {
            Some("no device is to share".into())
        } else if devices.iter().any(|device| mode.objection(device).is_some()) {
            Some("another device of this vendor copies".into())
        } else if is_mandatory() {
            Some("OMP_TARGET_OFFLOAD=mandatory would make 'target data' fatal".into())
        } else {
            program::objection_to_shared_mode(&LoadedObject::all(), libgomp.calls_that_fail_when_sharing())
        };
        problem.map_or(Self::Flag, |problem| {
            Self::Unavailable(problem + "; the companion library lifts this limit")
        })
    }

    /// The program's requirements, given what libgomp says they are.
    pub fn requires(&self, told: Requires) -> Requires {
        if let Self::Companion(companion) = self { companion.requires() } else { told }
    }

    fn judge(&self, device: &DeviceInfo, requires: Requires, libgomp: Libgomp) -> Verdict {
        if let Some(reason) = device.shortfall(requires) {
            return Verdict::Hidden(reason);
        }
        match (self, requires.needs_shared_memory()) {
            (Self::Unavailable(_), true) if !libgomp.shares_when_required() => Verdict::Hidden(
                "before libgomp 15, required shared memory needs the companion library".into(),
            ),
            (_, true) => Verdict::REQUIRED,
            (Self::Unavailable(problem), false) => {
                Verdict::Copies(RuntimeUsm::get().objection(device).unwrap_or_else(|| problem.clone()))
            }
            (_, false) => RuntimeUsm::get()
                .objection(device)
                .map_or(Verdict::ZeroCopy("GOMP_RUNTIME_USM asks for it"), Verdict::Copies),
        }
    }
}

/// A plugin whose devices libgomp has been told of.
pub struct Started<D: Driver> {
    pub libgomp: Libgomp,
    pub plugin: Plugin<D>,
    pub listed: Listed,
    mechanism: &'static Mechanism,
    /// There are devices, but none can run the program.
    all_hidden: bool,
}

impl<D: Driver> Started<D> {
    pub fn new(
        libgomp: Libgomp,
        hardware: &'static Hardware<D>,
        mechanism: &'static Mechanism,
        requires: Requires,
    ) -> Self {
        let plugin = Plugin::new(&hardware.driver, &hardware.devices, |device| {
            mechanism.judge(device, requires, libgomp)
        });
        let listed = Listed { count: plugin.count(), at_nanos: monotonic_nanos() };
        Self {
            libgomp,
            plugin,
            listed,
            mechanism,
            all_hidden: listed.count == 0 && !hardware.devices.is_empty(),
        }
    }

    /// The answer to `get_num_devices`.
    pub fn count(&self) -> i32 {
        if self.all_hidden { -1 } else { self.listed.count as i32 }
    }

    /// With the companion, a requirement still counts if it comes after the devices were listed.
    pub fn is_zero_copy(&self, ordinal: usize) -> bool {
        if !self.plugin.is_zero_copy(ordinal)
            && self.mechanism.requires(Requires::empty()).needs_shared_memory()
        {
            self.plugin.start_sharing_if_able(ordinal);
        }
        self.plugin.is_zero_copy(ordinal)
    }

    /// Checks an image against the device. Returns the host's variables if the device's `link`
    /// pointers must be aimed at them, which libgomp does only in its own shared-memory mode.
    pub fn vet(&self, ordinal: usize, image: ImageId, told: Requires) -> Result<Vec<HostVariable>> {
        let (requires, variables) = match self.mechanism {
            Mechanism::Companion(companion) => companion.image(image.0).unwrap_or((told, Vec::new())),
            Mechanism::Flag => (told, variables_of(image, told, self.libgomp)?),
            Mechanism::Unavailable(_) => (told, Vec::new()),
        };
        let is_zero_copy = self.is_zero_copy(ordinal);
        self.plugin.check(ordinal, requires)?;
        Ok(if is_zero_copy { variables } else { Vec::new() })
    }
}

/// A library that is opened after the flag was set has escaped the check for it.
fn variables_of(image: ImageId, requires: Requires, libgomp: Libgomp) -> Result<Vec<HostVariable>> {
    let Some(object) = LoadedObject::containing(image.0) else { return Ok(Vec::new()) };
    match program::objection_to_shared_mode(
        std::slice::from_ref(&object),
        libgomp.calls_that_fail_when_sharing(),
    ) {
        Some(problem) if !requires.needs_shared_memory() => Err(Error::Explained(format!(
            "{problem}, and was opened after GOMP_RUNTIME_USM had turned zero-copy on.\n\
             Run with the companion library, or without GOMP_RUNTIME_USM."
        ))),
        _ => Ok(object.variables().unwrap_or_default()),
    }
}
