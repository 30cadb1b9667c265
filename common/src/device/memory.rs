//! Allocations and copies, checked against the plugin's own tables.

use std::ffi::c_void;

use super::Device;
use crate::address::{DeviceAddr, HostSource, HostTarget};
use crate::driver::{Foreign, Gpu};
use crate::error::{Error, Result};
use crate::log;
use crate::pool::Lookup;
use crate::sync::lock;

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

    pub fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()> {
        let _entered = self.gpu.enter()?;
        if self.icvs.is_block(to, from.size()) {
            return self.icvs.write(&self.gpu, from);
        }
        if from.size() == 0 {
            return Ok(());
        }
        self.check_transfer(to, from.as_ptr(), from.size())?;
        self.gpu.upload(to, from).map_err(|error| self.copy_failed(error, "to", from.size()))
    }

    pub fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()> {
        let _entered = self.gpu.enter()?;
        let len = to.size();
        if self.icvs.is_block(from, len) {
            return self.icvs.read(&self.gpu, to);
        }
        if len == 0 {
            return Ok(());
        }
        self.check_transfer(from, to.as_ptr(), len)?;
        self.gpu.download(to, from).map_err(|error| self.copy_failed(error, "from", len))
    }

    pub fn copy(&self, to: DeviceAddr, from: DeviceAddr, len: usize) -> Result<()> {
        let _entered = self.gpu.enter()?;
        if len == 0 {
            return Ok(());
        }
        self.check_range(to, len as u64)?;
        self.check_range(from, len as u64)?;
        self.gpu.copy(to, from, len as u64).map_err(|error| self.copy_failed(error, "within", len))
    }

    pub fn fill(&self, to: DeviceAddr, byte: u8, len: usize) -> Result<()> {
        let _entered = self.gpu.enter()?;
        if len == 0 {
            return Ok(());
        }
        self.check_range(to, len as u64)?;
        self.gpu.fill(to, byte, len as u64)
    }

    fn check_transfer(&self, device: DeviceAddr, host: *const c_void, len: usize) -> Result<()> {
        if host.is_null() && device != DeviceAddr::NULL {
            return Err(Error::NullHostAddress);
        }
        if DeviceAddr::from_ptr(host) == device && !host.is_null() {
            return Err(Error::SameAddress(device));
        }
        self.check_range(device, len as u64)
    }

    /// The driver sees only whole slabs, so it could not catch an overrun into a neighbour.
    fn check_range(&self, address: DeviceAddr, len: u64) -> Result<()> {
        let pooled = lock(&self.pool).look_up(address);
        let known = match pooled {
            Lookup::Live(block) => Foreign::Within(block),
            Lookup::Dead => Foreign::Invalid,
            Lookup::Foreign if address == DeviceAddr::NULL => Foreign::Invalid,
            Lookup::Foreign => match lock(&self.variables).containing(address) {
                Some(variable) => Foreign::Within(variable),
                None => self.gpu.foreign_allocation(address)?,
            },
        };
        match known {
            Foreign::Within(block) if !block.holds(address, len) => {
                Err(Error::Overrun { address, len, block })
            }
            Foreign::Invalid => Err(Error::NotDeviceMemory(address)),
            Foreign::Within(_) | Foreign::Unknown => Ok(()),
        }
    }

    fn copy_failed(&self, error: Error, direction: &str, len: usize) -> Error {
        error.during(format!("cannot copy {} {direction} {}", log::bytes(len as u64), self.label))
    }
}
