//! The devices that libgomp is shown, and which of them are open.

use std::ffi::{CStr, CString};
use std::sync::{LazyLock, PoisonError, RwLock, TryLockError};

use crate::capability::{DeviceInfo, Requires};
use crate::device::Device;
use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::{debug, pool, settings};

pub struct Plugin<D: Driver> {
    driver: D,
    /// By libgomp's ordinal, which skips the devices that cannot run the program.
    slots: Vec<Slot<D>>,
}

struct Slot<D: Driver> {
    /// In the driver's list.
    index: usize,
    uid: Option<CString>,
    open: RwLock<Option<Device<D::Gpu>>>,
}

impl<D: Driver> Plugin<D> {
    /// Lists each device for which `objection` has nothing to say.
    pub fn new(driver: D, objection: impl Fn(&DeviceInfo) -> Option<String>) -> Self {
        let mut slots = Vec::new();
        for (index, info) in driver.devices().iter().enumerate() {
            match objection(info) {
                Some(reason) => debug!("not using {}: {reason}", label::<D>(index, info)),
                None => {
                    let uid = info.uid.as_deref().and_then(|uid| CString::new(uid).ok());
                    slots.push(Slot { index, uid, open: RwLock::new(None) });
                }
            }
        }
        Self { driver, slots }
    }

    /// The number of devices, or `None` if there are some but none can run the program.
    pub fn count(&self) -> Option<usize> {
        (!self.slots.is_empty() || self.driver.devices().is_empty()).then_some(self.slots.len())
    }

    pub fn uid(&self, ordinal: usize) -> Result<Option<&CStr>> {
        Ok(self.slot(ordinal)?.uid.as_deref())
    }

    /// Fails unless the device can run a program that requires `requires`.
    pub fn check(&self, ordinal: usize, requires: Requires) -> Result<()> {
        let index = self.slot(ordinal)?.index;
        let info = &self.driver.devices()[index];
        match info.shortfall(requires) {
            Some(reason) => {
                Err(Error::Explained(reason).during(format!("cannot use {}", label::<D>(index, info))))
            }
            None => Ok(()),
        }
    }

    pub fn open(&'static self, ordinal: usize) -> Result<()> {
        static POOL_LIMIT: LazyLock<Option<u64>> =
            LazyLock::new(|| settings::size(c"GOMPX_POOL_LIMIT", 0..=u64::MAX));
        let slot = self.slot(ordinal)?;
        let info = &self.driver.devices()[slot.index];
        let label = label::<D>(slot.index, info);
        let mut open = slot.open.write().unwrap_or_else(PoisonError::into_inner);
        if open.is_none() {
            let gpu =
                self.driver.open(slot.index).map_err(|error| error.during(format!("cannot open {label}")))?;
            let pool_limit = POOL_LIMIT.unwrap_or_else(|| pool::default_limit(info.memory_bytes));
            *open = Some(Device::new(gpu, label, pool_limit));
        }
        Ok(())
    }

    pub fn close(&self, ordinal: usize) -> Result<()> {
        let device = match self.slot(ordinal)?.open.try_write() {
            Ok(mut open) => open.take(),
            Err(TryLockError::Poisoned(open)) => open.into_inner().take(),
            // Someone calls `exit` during a kernel, perhaps from a signal handler on the very
            // thread that waits for it. Waiting here could hang; the driver cleans up anyway.
            Err(TryLockError::WouldBlock) => None,
        };
        device.map_or(Ok(()), Device::close)
    }

    pub fn with_device<T>(
        &self,
        ordinal: usize,
        work: impl FnOnce(&Device<D::Gpu>) -> Result<T>,
    ) -> Result<T> {
        let open = self.slot(ordinal)?.open.read().unwrap_or_else(PoisonError::into_inner);
        work(open.as_ref().ok_or(Error::NotOpen)?)
    }

    fn slot(&self, ordinal: usize) -> Result<&Slot<D>> {
        self.slots.get(ordinal).ok_or(Error::NotOpen)
    }
}

/// Uses the driver's number, which is the one in `gompx devices` and `*_VISIBLE_DEVICES`.
fn label<D: Driver>(index: usize, info: &DeviceInfo) -> String {
    format!("{} device {index}, {}", D::VENDOR.to_string_lossy(), info.name)
}
