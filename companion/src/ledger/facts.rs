//! Asks libgomp what it has mapped.

use std::ops::Range;

use super::rules::Facts;
use super::{Item, Part};
use crate::devices::Device;
use crate::maps::kind;
use crate::runtime::{Function, served};
use crate::{images, zero_copy};

pub struct Libgomp {
    pub device: &'static Device,
    /// Each interface is asked in its own terms: OpenACC cannot start on a device that OpenMP has opened.
    pub is_openacc: bool,
    /// No other call is under way on the device, and none has been deferred.
    pub is_quiet: bool,
}

impl Libgomp {
    /// Has libgomp open the device, as the call is about to. That takes locks which come before the ledger's.
    pub fn open(&self) {
        self.device_address(1);
    }

    /// libgomp 12 tells a device address only to `use_device_ptr`.
    fn use_device_ptr(&self, mut address: usize) -> usize {
        let kind = kind::USE_DEVICE_PTR_IF_PRESENT.into();
        // SAFETY: the list has one entry, whose address is only looked up.
        unsafe {
            served().GOMP_target_data_ext(self.device.number, 1, &mut address, &0, &kind);
            served().GOMP_target_end_data();
        }
        address
    }
}

impl Facts for Libgomp {
    fn device_address(&self, host: usize) -> Option<usize> {
        let libgomp = served();
        // SAFETY: the address is only looked up.
        let address = unsafe {
            if self.is_openacc {
                libgomp.acc_deviceptr(host)
            } else if libgomp.address_of(Function::omp_get_mapped_ptr).is_some() {
                libgomp.omp_get_mapped_ptr(host, self.device.number)
            } else {
                self.device.is_mapped(host).then(|| self.use_device_ptr(host))?
            }
        };
        (address != 0).then_some(address)
    }

    /// libgomp has an entry for a `link` variable even while that is not mapped.
    fn is_settled(&self, host: usize) -> bool {
        self.is_quiet && !images::variable_at(host).is_some_and(|variable| variable.is_link())
    }

    fn declared_variable(&self, host: usize) -> Option<Range<usize>> {
        images::variable_at(host).filter(|variable| !variable.is_link()).map(|variable| variable.range())
    }

    fn shares(&self, item: &Item) -> bool {
        let is_copied_on_request =
            || item.part == Part::Data && !item.is_implicit && zero_copy::copies_explicit_maps();
        !self.is_openacc && self.device.is_zero_copy() && !is_copied_on_request()
    }
}
