//! A vendor's devices, and those of them that one libgomp is shown.

use super::Device;
use super::lifecycle::{Call, State};
use super::slot::Slot;
use crate::base::error::{OrNotOpen, Result, Unavailable};
use crate::base::spans::Spans;
use crate::base::sync::Mutex;
use crate::driver::Driver;
use crate::sharing::{self, Decision, DeviceInfo, UsmPreference};

/// A driver that has started, and its devices as the user's settings leave them.
pub struct Hardware<D> {
    pub driver: D,
    pub devices: Vec<DeviceInfo>,
    /// The chunks of pinned and managed memory that all of the devices reach.
    pub(super) reachable: Mutex<Spans>,
}

impl<D: Driver> Hardware<D> {
    pub fn start(sharing: UsmPreference) -> Result<Self, Unavailable> {
        let driver = D::start(sharing)?;
        Ok(Self {
            devices: sharing::with_overrides(D::VENDOR, driver.devices()),
            driver,
            reachable: Mutex::default(),
        })
    }
}

pub struct DeviceList<D: Driver> {
    pub hardware: &'static Hardware<D>,
    /// By libgomp's ordinal, which skips the devices that cannot run the program.
    pub slots: &'static [Slot<D::Gpu>],
}

impl<D: Driver> DeviceList<D> {
    pub fn new(hardware: &'static Hardware<D>, decide: impl Fn(&DeviceInfo) -> Decision) -> Self {
        let slots = hardware.devices.iter().enumerate().filter_map(|(index, info)| {
            let (slot, decision) = (Slot::new(D::VENDOR, index, info), decide(info));
            slot.adopt(&decision);
            (!matches!(decision, Decision::Hidden(_))).then_some(slot)
        });
        Self { hardware, slots: Vec::from_iter(slots).leak() }
    }

    #[inline]
    pub fn slot(&self, ordinal: usize) -> Result<&'static Slot<D::Gpu>> {
        self.slots.get(ordinal).or_not_open()
    }

    pub fn open(&self, ordinal: usize) -> Result<()> {
        let slot = self.slot(ordinal)?;
        slot.open(|| self.hardware.driver.open(slot.index()))
    }

    pub fn has_open_devices(&self) -> bool {
        self.slots.iter().any(|slot| slot.life.state() != State::Closed)
    }

    #[inline]
    pub fn device(&self, ordinal: usize) -> Result<Call<Device<D::Gpu>>> {
        self.slot(ordinal)?.life.begin_call()
    }

    pub fn open_devices(&self) -> impl Iterator<Item = Call<Device<D::Gpu>>> + use<D> {
        self.slots.iter().filter_map(|slot| slot.life.begin_call().ok())
    }

    /// For work that needs nothing from before, and so can be done again if the device has been reset.
    #[inline]
    pub fn despite_a_reset<T>(
        &self,
        ordinal: usize,
        work: impl Fn(&Call<Device<D::Gpu>>) -> Result<T>,
    ) -> Result<T> {
        let mut has_reopened = false;
        loop {
            let device = self.device(ordinal)?;
            match work(&device) {
                Err(error) if !has_reopened && error.is_reset() => {
                    device.slot.reopen(&device, || self.hardware.driver.open(device.slot.index()))?;
                    has_reopened = true;
                }
                result => return result,
            }
        }
    }
}
