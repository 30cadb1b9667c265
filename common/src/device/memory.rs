//! Allocations and copies, checked against the plugin's own tables.

use std::ffi::c_void;

use super::Device;
use crate::address::{DeviceAddr, HostSource, HostTarget, Span};
use crate::driver::{Advice, Foreign, Gpu};
use crate::error::{Error, Result};
use crate::log;
use crate::pool::Lookup;
use crate::sync::lock;

/// Who can reach the memory behind a device address.
enum Side {
    Device,
    Host,
}

impl<G: Gpu> Device<G> {
    pub fn allocate(&self, len: u64) -> Result<DeviceAddr> {
        let _entered = self.gpu.enter()?;
        let block = lock(&self.pool).allocate(&self.gpu, len);
        block.map_err(|error| error.during(format!("cannot allocate {} on {}", log::bytes(len), self.label)))
    }

    pub fn free(&self, start: DeviceAddr) -> Result<()> {
        let _entered = self.gpu.enter()?;
        lock(&self.pool).free(&self.gpu, start)
    }

    pub fn trim(&self) -> Result<()> {
        let _entered = self.gpu.enter()?;
        lock(&self.pool).trim(&self.gpu).map(drop)
    }

    pub fn advise(&self, range: Span, advice: Advice) -> Result<bool> {
        let _entered = self.gpu.enter()?;
        self.gpu.advise(range, advice)
    }

    /// Whether the range is inside one of the device's blocks or variables.
    pub fn owns(&self, start: DeviceAddr, len: u64) -> bool {
        matches!(self.look_up(start), Lookup::Live(block) if block.holds(start, len))
    }

    /// As [`Self::owns`], but other libraries' allocations count too.
    pub fn reaches(&self, start: DeviceAddr, len: u64) -> Result<bool> {
        match self.look_up(start) {
            Lookup::Foreign => self.gpu.enter().and_then(|_entered| self.gpu.reaches_foreign(start, len)),
            _ => Ok(self.owns(start, len)),
        }
    }

    pub fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()> {
        let _entered = self.gpu.enter()?;
        let len = from.size();
        if self.icvs.is_block(to, len) {
            return self.icvs.write(&self.gpu, from);
        }
        let copied = match self.check_transfer(to, from.as_ptr(), len)? {
            None => Ok(()),
            Some(Side::Device) => self.gpu.upload(to, from),
            Some(Side::Host) => self.on_host(to, len).map(|to| to.fill_from(from)),
        };
        copied.map_err(|error| self.copy_failed(error, "to", len))
    }

    pub fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()> {
        let _entered = self.gpu.enter()?;
        let len = to.size();
        if self.icvs.is_block(from, len) {
            return self.icvs.read(&self.gpu, to);
        }
        let copied = match self.check_transfer(from, to.as_ptr(), len)? {
            None => Ok(()),
            Some(Side::Device) => self.gpu.download(to, from),
            Some(Side::Host) => self.on_host(from, len).map(|from| to.fill_from(from.into())),
        };
        copied.map_err(|error| self.copy_failed(error, "from", len))
    }

    pub fn copy(&self, to: DeviceAddr, from: DeviceAddr, len: usize) -> Result<()> {
        let _entered = self.gpu.enter()?;
        if len == 0 {
            return Ok(());
        }
        let copied = match (self.check_range(to, len)?, self.check_range(from, len)?) {
            (Side::Device, Side::Device) => self.gpu.copy(to, from, len as u64),
            (Side::Device, Side::Host) => self.gpu.upload(to, self.on_host(from, len)?.into()),
            (Side::Host, Side::Device) => self.gpu.download(self.on_host(to, len)?, from),
            (Side::Host, Side::Host) => {
                let from = self.on_host(from, len)?;
                self.on_host(to, len).map(|to| to.fill_from(from.into()))
            }
        };
        // A queued copy is safe only while the host cannot see its ends.
        let finished = copied.and_then(|()| {
            if self.owns(to, 1) && self.owns(from, 1) { Ok(()) } else { self.gpu.wait_until_idle() }
        });
        finished.map_err(|error| self.copy_failed(error, "within", len))
    }

    pub fn fill(&self, to: DeviceAddr, byte: u8, len: usize) -> Result<()> {
        let _entered = self.gpu.enter()?;
        if len == 0 {
            return Ok(());
        }
        match self.check_range(to, len)? {
            Side::Device if self.owns(to, 1) => self.gpu.fill(to, byte, len as u64),
            Side::Device => self.gpu.fill(to, byte, len as u64).and_then(|()| self.gpu.wait_until_idle()),
            Side::Host => self.on_host(to, len).map(|to| to.fill_with(byte)),
        }
    }

    /// `None` if there is nothing to copy.
    fn check_transfer(&self, device: DeviceAddr, host: *const c_void, len: usize) -> Result<Option<Side>> {
        match DeviceAddr::from_ptr(host) {
            _ if len == 0 => Ok(None),
            _ if device == DeviceAddr::NULL => Err(Error::NotDeviceMemory(device)),
            DeviceAddr::NULL => Err(Error::NullHostAddress),
            // A block that is associated with itself, or the ICVs in libgomp 13's and 14's shared-memory mode.
            host if host == device && self.is_host_visible(device, len)? => Ok(None),
            host if host == device => Err(Error::SameAddress(device)),
            _ => self.check_range(device, len).map(Some),
        }
    }

    fn is_host_visible(&self, start: DeviceAddr, len: usize) -> Result<bool> {
        Ok(self.look_up(start) == Lookup::Foreign
            && (self.is_zero_copy() || self.gpu.reaches_foreign(start, len as u64)?))
    }

    /// The driver sees only whole slabs, so it could not catch an overrun into a neighbour.
    fn check_range(&self, address: DeviceAddr, len: usize) -> Result<Side> {
        let known = match self.look_up(address) {
            Lookup::Live(block) => Foreign::Within(block),
            Lookup::Foreign if address != DeviceAddr::NULL => self.gpu.foreign_allocation(address)?,
            Lookup::Foreign | Lookup::Dead => return Err(Error::NotDeviceMemory(address)),
        };
        let len = len as u64;
        match known {
            Foreign::Within(block) if !block.holds(address, len) => {
                Err(Error::Overrun { address, len, block })
            }
            Foreign::Within(_) => Ok(Side::Device),
            Foreign::Host => Ok(Side::Host),
            Foreign::Invalid if self.is_zero_copy() => Ok(Side::Host),
            Foreign::Invalid => Err(Error::NotDeviceMemory(address)),
        }
    }

    fn look_up(&self, address: DeviceAddr) -> Lookup {
        let pooled = lock(&self.pool).look_up(address);
        match pooled {
            Lookup::Foreign => {
                lock(&self.variables).containing(address).map_or(Lookup::Foreign, Lookup::Live)
            }
            pooled => pooled,
        }
    }

    /// A range that `check_range` found on the host, once queued work is done with it.
    fn on_host(&self, start: DeviceAddr, len: usize) -> Result<HostTarget<'_>> {
        self.gpu.wait_until_idle()?;
        // SAFETY: the program named the range in a copy, and on this device it can only be host memory.
        Ok(unsafe { HostTarget::new(start.as_ptr(), len) })
    }

    fn copy_failed(&self, error: Error, direction: &str, len: usize) -> Error {
        error.during(format!("cannot copy {} {direction} {}", log::bytes(len as u64), self.label))
    }
}
