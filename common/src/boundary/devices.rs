//! What libgomp and the companion ask about one device.

use std::ffi::{c_char, c_int, c_uint};
use std::ptr;

use super::Exports;
use super::guard::entry;
use crate::abi::launch::Geometry;
use crate::base::error::Result;
use crate::device::Slot;
use crate::driver::{Driver, Gpu};
use crate::link::Listed;

/// `omp_low_lat_mem_space` and `omp_atv_all`.
const LOW_LATENCY_SPACE: usize = 4;
const ACCESS_BY_ALL: c_uint = 7;

impl<D: Driver> Exports<D> {
    pub fn get_uid(&self, ordinal: c_int) -> *const c_char {
        let uid = self.slot(ordinal as usize).ok().and_then(|slot| slot.uid.as_deref());
        uid.map_or(ptr::null(), |uid| uid.as_ptr())
    }

    /// -1 if it is not known.
    pub fn get_numa_node(&self, ordinal: c_int) -> c_int {
        let address =
            entry(|| self.devices()?.hardware.driver.pci_address(self.slot(ordinal as usize)?.index()));
        address.and_then(|address| address.numa_node()).map_or(-1, |node| node as c_int)
    }

    /// The upper bounds in one dimension. GCC's kernels use only the first.
    pub fn supported_geometry(&self, ordinal: c_int, dimension: c_int) -> Geometry {
        let largest = || self.on_device(ordinal, |device| Ok(device.gpu.largest_geometry()));
        (dimension == 0).then(largest).flatten().unwrap_or(Geometry::SINGLE)
    }

    /// On-chip memory belongs to one team.
    pub fn memspace_validate(&self, space: usize, access: c_uint) -> bool {
        (space, access) != (LOW_LATENCY_SPACE, ACCESS_BY_ALL)
    }

    pub fn listed(&self) -> Listed {
        self.client().map(|client| client.listed()).unwrap_or_default()
    }

    pub fn is_zero_copy(&self, ordinal: usize) -> bool {
        self.client().is_ok_and(|client| client.is_zero_copy(ordinal))
    }

    pub fn is_coherent(&self, ordinal: usize) -> bool {
        self.slot(ordinal).is_ok_and(|slot| slot.info.coherent)
    }

    pub fn kernels_lock_managed_memory(&self, ordinal: usize) -> bool {
        self.slot(ordinal).is_ok_and(|slot| slot.info.kernels_lock_managed_memory)
    }

    /// The other vendor's, if libgomp listed them first.
    pub(super) fn devices_before_ours(&self) -> c_int {
        let theirs = self.peer().map(|peer| (peer.listed)());
        theirs
            .filter(|theirs| theirs.at_nanos < self.listed().at_nanos)
            .map_or(0, |theirs| theirs.count as c_int)
    }

    pub(super) fn slot(&self, ordinal: usize) -> Result<&'static Slot<D::Gpu>> {
        self.devices()?.slot(ordinal)
    }
}
