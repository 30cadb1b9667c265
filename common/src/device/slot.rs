//! A device as libgomp lists it: what lasts while it is opened and closed.

use std::ffi::CString;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Device;
use super::lifecycle::{Call, Lifecycle};
use crate::abi::vendor::Vendor;
use crate::base::error::Result;
use crate::base::sync::{Mutex, lock};
use crate::debug;
use crate::driver::{Gpu, Names};
use crate::events::{DeviceId, Mapping, Timeline, Work};
use crate::memory::pool;
use crate::sharing::{Decision, DeviceInfo};

/// How long closing waits for running kernels. At exit their results are lost anyway, but not what they print.
const GRACE: Duration = Duration::from_secs(2);

pub struct Slot<G: Gpu> {
    pub id: DeviceId,
    /// How messages name the device: by the driver's number, which is the one in `gompx devices`.
    pub label: String,
    pub info: DeviceInfo,
    pub uid: Option<CString>,
    /// OpenACC's strings, which a program may keep.
    pub names: OnceLock<Names>,
    pub life: Lifecycle<Device<G>>,
    pub vendor: &'static Vendor,
    /// Any host address is also a device address.
    is_zero_copy: AtomicBool,
    /// A kernel would lock the host out of managed memory that the program has.
    must_not_overlap: AtomicBool,
    /// Held while a device that was reset is replaced.
    reopening: Mutex<()>,
}

impl<G: Gpu> Slot<G> {
    pub fn new(vendor: &'static Vendor, index: usize, info: &DeviceInfo) -> Self {
        Self {
            id: DeviceId { vendor: vendor.device_type, index: index as u32 },
            label: format!("{vendor} device {index}, {}", info.name),
            info: info.clone(),
            uid: info.uid.as_deref().and_then(|uid| CString::new(uid).ok()),
            names: OnceLock::new(),
            life: Lifecycle::new(),
            vendor,
            is_zero_copy: false.into(),
            must_not_overlap: false.into(),
            reopening: Mutex::default(),
        }
    }

    /// The device's place in the driver's list.
    pub fn index(&self) -> usize {
        self.id.index as usize
    }

    /// Acts on the decision, and tells those who ask.
    pub fn adopt(&self, decision: &Decision) {
        let (mapping, verb, reason) = match decision {
            Decision::Hidden(reason) => (Mapping::Skipped, "is hidden", reason),
            Decision::Copies(reason) => (Mapping::Copy, "copies mapped data", reason),
            Decision::ZeroCopy(why) => {
                (Mapping::ZeroCopy, "runs zero-copy", &format!("{}, and {why}", self.info.sharing_reason))
            }
        };
        self.is_zero_copy.store(mapping == Mapping::ZeroCopy, Ordering::Relaxed);
        debug!("{}, {verb}: {reason}", self.label);
        self.id.maps(self.vendor.name, &self.info, mapping, reason);
    }

    #[inline]
    pub fn is_zero_copy(&self) -> bool {
        self.is_zero_copy.load(Ordering::Relaxed)
    }

    pub fn must_not_overlap(&self) -> bool {
        self.must_not_overlap.load(Ordering::Relaxed)
    }

    /// Comes before the program gets managed memory, which it may touch at once.
    pub fn note_managed_memory(&self) -> Result<()> {
        if !self.info.kernels_lock_managed_memory || self.must_not_overlap.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.life.begin_call().map_or(Ok(()), |device| device.finish_kernels())
    }

    pub fn open(&'static self, open_gpu: impl FnOnce() -> Result<G>) -> Result<()> {
        self.life.open(|| self.new_device(open_gpu))
    }

    pub fn close(&self) -> Result<()> {
        let closed = self.life.close(GRACE, Device::take_apart);
        self.id.closed();
        closed?.map_or(Ok(()), |device| device.gpu.close())
    }

    /// Replaces a device that another library has reset, if nothing of the program's went with it.
    #[cold]
    pub fn reopen(&'static self, dead: &Call<Device<G>>, open_gpu: impl FnOnce() -> Result<G>) -> Result<()> {
        let _alone = lock(&self.reopening);
        if !dead.is_closed() {
            self.life.install(dead.successor(|| self.new_device(open_gpu))?);
            debug!("{} was reset, and has been opened again", self.label);
        }
        Ok(())
    }

    fn new_device(&'static self, open_gpu: impl FnOnce() -> Result<G>) -> Result<Device<G>> {
        let gpu = self.id.time(Timeline::Synchronous, || Work::Open, open_gpu);
        let gpu = gpu.map_err(|error| error.during(format!("cannot open {}", self.label)))?;
        let pool_limit = pool::users_limit().unwrap_or_else(|| pool::default_limit(self.info.memory_bytes));
        Ok(Device::new(gpu, self, pool_limit))
    }
}
