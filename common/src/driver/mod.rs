//! What a vendor crate provides: mechanism only.
//!
//! A [`Driver`] lists devices and opens each as a [`Gpu`]. All work on a GPU goes through the value that
//! [`Gpu::enter`] returns, which implements one trait for each job.
//!
//! Any method may be called from any thread, and concurrently, unless it says otherwise.

mod gpu;
pub mod interop;
pub mod rectangle;
pub mod stream;
mod types;

pub use self::gpu::{Addresses, Allocator, Copier, Gpu, Interfaces, Launcher, Loader, ServeOnHost};
pub use self::types::*;
use crate::abi::vendor::Vendor;
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Result, Unavailable};
use crate::sharing::{DeviceInfo, UsmPreference};

/// A vendor's driver library, loaded and started. An `index` is a place in [`Self::devices`].
pub trait Driver: HostAllocator + Sized + Send + Sync + 'static {
    const VENDOR: &'static Vendor;

    type Gpu: Gpu;

    /// Called once. It creates nothing on a device, so that a rank pays only for those it uses.
    fn start(sharing: UsmPreference) -> Result<Self, Unavailable>;

    fn devices(&self) -> &[DeviceInfo];

    fn pci_address(&self, index: usize) -> Result<PciAddress>;

    fn open(&'static self, index: usize) -> Result<Self::Gpu>;
}

/// Pinned and managed memory, which all of a driver's devices reach, and which outlives their being open.
pub trait HostAllocator {
    /// Whether it always comes from `allocate_host`. If not, it is pages that the driver registers, where it can.
    const ALLOCATES_HOST_MEMORY: bool;

    fn allocate_host(&'static self, kind: HeapKind, index: usize, len: u64) -> Result<DeviceAddr>;

    /// # Safety
    /// `start` is from `allocate_host`, and nothing uses the memory any more.
    unsafe fn free_host(&'static self, kind: HeapKind, index: usize, start: DeviceAddr) -> Result<()>;

    /// Lets all devices reach whole pages of host memory at the host's address, or fails.
    ///
    /// # Safety
    /// The pages stay mapped until they are unregistered.
    unsafe fn register(&'static self, kind: HeapKind, chunk: Span) -> Result<()>;

    fn unregister(&'static self, kind: HeapKind, chunk: Span) -> Result<()>;

    /// Whether a device's managed memory has gone with a reset since the last call.
    fn has_lost_managed_memory(&'static self, _index: usize) -> bool {
        false
    }
}

pub struct PciAddress {
    pub domain: u32,
    pub bus: u32,
    pub device: u32,
    pub function: u32,
}

impl PciAddress {
    /// `None` where the kernel knows of none.
    pub fn numa_node(&self) -> Option<u32> {
        let Self { domain, bus, device, function } = self;
        let path = format!("/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.{function:x}/numa_node");
        std::fs::read_to_string(path).ok()?.trim().parse().ok()
    }
}
