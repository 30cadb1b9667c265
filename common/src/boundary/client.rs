//! A libgomp that has loaded the plugin, and the devices that it has been told of.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use gompx_capi::gomp;

use super::callbacks::Callbacks;
use crate::abi::image::ImageId;
use crate::abi::libgomp::Libgomp;
use crate::abi::program::{HostVariable, LoadedObject};
use crate::abi::release::Ability;
use crate::abi::requires::Requires;
use crate::base::clock::monotonic_nanos;
use crate::base::error::{Error, OrNotOpen, Result};
use crate::base::log;
use crate::device::{DeviceList, Hardware, Slot, State};
use crate::driver::Driver;
use crate::link::{CompanionLink, Listed};
use crate::sharing::{Decision, DeviceInfo, Policy};

pub struct Client<D: Driver> {
    pub libgomp: Libgomp,
    pub callbacks: Callbacks,
    /// If it rewrites this libgomp's constructs.
    pub companion: Option<&'static CompanionLink>,
    /// It went on after it had heard the plugin's version.
    pub has_accepted: AtomicBool,
    /// It has asked whether an open device should share, so it knew of no requirement then.
    has_asked_us_to_decide: AtomicBool,
    policy: OnceLock<Policy>,
    listing: OnceLock<Listing<D>>,
}

/// The answer to the first `get_num_devices`, which holds for good: OpenACC asks again with a mask
/// of 0, and indexes by the answer.
struct Listing<D: Driver> {
    /// `None` without a working driver.
    devices: Option<DeviceList<D>>,
    at_nanos: u64,
}

impl<D: Driver> Client<D> {
    pub fn new(libgomp: Libgomp) -> Self {
        libgomp.keep_loaded();
        Self {
            callbacks: Callbacks::of(&libgomp),
            companion: CompanionLink::serving(libgomp.id()),
            libgomp,
            has_accepted: false.into(),
            has_asked_us_to_decide: false.into(),
            policy: OnceLock::new(),
            listing: OnceLock::new(),
        }
    }

    #[inline]
    pub fn has(&self, ability: Ability) -> bool {
        self.libgomp.release.has(ability)
    }

    /// libgomp asks for the plugin's capabilities before it says what the program requires, so the
    /// policy has to be chosen then. `devices` starts the driver.
    pub fn policy<'a>(&self, devices: impl FnOnce() -> &'a [DeviceInfo]) -> &Policy {
        self.policy.get_or_init(|| match self.companion {
            Some(_) => Policy::with_companion(self.libgomp.release),
            None => Policy::alone(self.libgomp.release, devices),
        })
    }

    /// The program's requirements, given the argument of `get_num_devices`, which may be junk.
    pub fn requires(&self, mask: u32) -> Requires {
        let told = Requires::from_mask(if self.has(Ability::PASSES_REQUIREMENTS) { mask } else { 0 });
        self.companion.map_or(told, CompanionLink::requires)
    }

    pub fn list(&self, hardware: Option<&'static Hardware<D>>, policy: &Policy, requires: Requires) {
        self.listing.get_or_init(|| {
            let devices = hardware.map(|it| DeviceList::new(it, |device| policy.decide(device, requires)));
            let could_run = hardware.is_some_and(|it| it.devices.iter().any(DeviceInfo::can_share));
            // The stock plugins would offload this program, so the user should hear why gompx does not.
            if could_run && requires.needs_shared_memory() && self.has(Ability::SHARES_WHEN_REQUIRED) {
                policy
                    .objection_to_requirement()
                    .inspect(|why| log::warning(format_args!("no {} devices: {why}", D::VENDOR)));
            }
            Listing { devices, at_nanos: monotonic_nanos() }
        });
    }

    pub fn is_listed(&self) -> bool {
        self.listing.get().is_some()
    }

    pub fn listed(&self) -> Listed {
        let count = self.devices().map_or(0, |devices| devices.slots.len());
        let listed = |it: &Listing<D>| Listed { count, at_nanos: it.at_nanos, libgomp: self.libgomp.id() };
        self.listing.get().map(listed).unwrap_or_default()
    }

    /// What `get_num_devices` answers: -1 if there are devices, but none can run the program.
    pub fn count(&self) -> i32 {
        match self.devices() {
            Ok(devices) if devices.slots.is_empty() && self.has(Ability::PASSES_REQUIREMENTS) => {
                -i32::from(!devices.hardware.devices.is_empty())
            }
            devices => devices.map_or(0, |devices| devices.slots.len() as i32),
        }
    }

    #[inline]
    pub fn devices(&self) -> Result<&DeviceList<D>> {
        self.listing.get().and_then(|listing| listing.devices.as_ref()).or_not_open()
    }

    pub fn has_open_devices(&self) -> bool {
        self.devices().is_ok_and(DeviceList::has_open_devices)
    }

    /// libgomp 17 asks as it lists a device, to see whether that meets the program's requirements. If there
    /// are none, it asks again once OpenMP has opened the device, and shares as it is told then.
    pub fn device_capabilities(&self, ordinal: usize) -> Result<u32> {
        let (slot, policy) = (self.devices()?.slot(ordinal)?, self.policy.get().or_not_open()?);
        let shares = match slot.life.state() {
            _ if self.companion.is_some() => false,
            State::Closed => slot.info.can_share() && policy.objection_to_requirement().is_none(),
            _ => {
                self.has_asked_us_to_decide.store(true, Ordering::Relaxed);
                slot.is_zero_copy()
            }
        };
        Ok(if shares { gomp::GOMP_CAP_SHARED_MEMORY | gomp::GOMP_CAP_SHARES_BY_DEFAULT } else { 0 })
    }

    /// With the companion, a requirement still counts if it comes after the devices were listed.
    pub fn is_zero_copy(&self, ordinal: usize) -> bool {
        let Ok(slot) = self.devices().and_then(|devices| devices.slot(ordinal)) else { return false };
        if !slot.is_zero_copy() && self.companion.is_some_and(|it| it.requires().needs_shared_memory()) {
            share_if_able(slot);
        }
        slot.is_zero_copy()
    }

    /// Checks an image against the device. Returns the host's variables if the device's `link`
    /// pointers must be aimed at them, which libgomp does only where the program requires sharing.
    pub fn check_image(&self, ordinal: usize, image: ImageId, told: Requires) -> Result<Vec<HostVariable>> {
        let slot = self.devices()?.slot(ordinal)?;
        let described = self.companion.and_then(|companion| companion.image(image));
        let requires = described.as_ref().map_or(told, |&(requires, _)| requires);
        // This is the first that libgomp 17 says of a requirement, for which it has kept this device.
        let knew_in_time = !self.has_asked_us_to_decide.load(Ordering::Relaxed);
        if self.has(Ability::DEVICE_CAPABILITIES) && told.needs_shared_memory() && knew_in_time {
            share_if_able(slot);
        }
        if let Some(reason) = slot.info.shortfall(requires - Requires::SHARING) {
            return Err(Error::Explained(reason).during(format!("cannot use {}", slot.label)));
        }
        if self.is_zero_copy(ordinal) {
            return described
                .map_or_else(|| self.variables_of(image, requires), |(_, variables)| Ok(variables));
        }
        // The stock plugins go on too, and many such programs are right either way.
        if requires.needs_shared_memory() {
            log::warning(format_args!(
                "{}, copies although the program requires shared memory: the devices were listed before that was \
                 known, by an OpenMP call or a pinned allocation in a constructor or before a library was opened",
                slot.label
            ));
        }
        Ok(Vec::new())
    }

    fn variables_of(&self, image: ImageId, requires: Requires) -> Result<Vec<HostVariable>> {
        let policy = self.policy.get().filter(|policy| policy.uses_libgomps_mode());
        let Some((policy, library)) = policy.and_then(|it| Some((it, LoadedObject::containing(image.0)?)))
        else {
            return Ok(Vec::new());
        };
        match policy.objection_to_late_library(&library) {
            Some(objection) if !requires.needs_shared_memory() => Err(Error::Explained(objection)),
            _ => Ok(library.variables().unwrap_or_default()),
        }
    }
}

fn share_if_able<G: crate::driver::Gpu>(slot: &Slot<G>) {
    if slot.info.can_share() {
        slot.adopt(&Decision::REQUIRED);
    }
}
