//! Starting the driver, and asking about devices.

use std::ffi::c_char;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX;

use super::{Out, answer, entry_points, require, unsupported, write_text};
use crate::driver::{Driver, VERSION, driver};

entry_points! {
    #[kind = Quick]
    fn cuInit(flags: u32) {
        require(flags == 0)?;
        Driver::start()
    }

    #[kind = Quick]
    fn cuDriverGetVersion(version: Out<i32>) {
        answer(version, || Ok(VERSION))
    }

    #[kind = Quick]
    fn cuDeviceGetCount(count: Out<i32>) {
        let driver = driver()?;
        answer(count, || Ok(driver.devices.len() as i32))
    }

    #[kind = Quick]
    fn cuDeviceGet(device: Out<i32>, ordinal: i32) {
        driver()?.device(ordinal)?;
        answer(device, || Ok(ordinal))
    }

    #[kind = Quick]
    fn cuDeviceGetName(buffer: *mut c_char, size: i32, device: i32) {
        let name = &driver()?.device(device)?.gpu.name;
        // SAFETY: the caller gives the buffer's size.
        unsafe { write_text(buffer, size.try_into().unwrap_or(0), name) }.map(drop)
    }

    #[kind = Quick]
    fn cuDeviceGetPCIBusId(buffer: *mut c_char, size: i32, device: i32) {
        let id = format!("0000:{:02X}:00.0", driver()?.device(device)?.pci_bus());
        // SAFETY: the caller gives the buffer's size.
        unsafe { write_text(buffer, size.try_into().unwrap_or(0), &id) }.map(drop)
    }

    #[kind = Quick]
    fn cuDeviceGetUuid_v2 | cuDeviceGetUuid(uuid: Out<[u8; 16]>, device: i32) {
        let device = driver()?.device(device)?;
        answer(uuid, || Ok(device.uuid()))
    }

    #[kind = Quick]
    fn cuDeviceTotalMem_v2(bytes: Out<u64>, device: i32) {
        let device = driver()?.device(device)?;
        answer(bytes, || Ok(device.gpu.memory))
    }

    #[kind = Quick]
    fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) {
        let device = driver()?.device(device)?;
        require((1..CU_DEVICE_ATTRIBUTE_MAX as u32).contains(&attribute))?;
        let missing = || unsupported(format_args!("device attribute {attribute}"));
        answer(value, || device.attribute(attribute).ok_or_else(missing))
    }
}
