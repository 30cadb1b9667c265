//! What a vendor crate provides: mechanism only.
//!
//! Any method may be called from any thread, and concurrently, unless it says otherwise.

use std::ffi::CStr;

use crate::address::{DeviceAddr, HostSource, HostTarget, Span};
use crate::capability::DeviceInfo;
use crate::error::{Result, Unavailable};
use crate::image::{Code, Image};
use crate::launch::{Geometry, Request};
use crate::link::SharedKind;
use crate::sharing::Wish;

/// A vendor's driver library, loaded and started.
pub trait Driver: Sized + Send + Sync + 'static {
    /// libgomp's name for the plugin.
    const NAME: &'static CStr;
    /// libgomp's `GOMP_TYPE_*` for the plugin.
    const TYPE: u32;
    const VENDOR: &'static CStr;

    type Gpu: Gpu;

    /// Called once. It creates nothing on a device, so that a rank pays only for those it uses.
    fn start(sharing: Wish) -> Result<Self, Unavailable>;

    fn devices(&self) -> &[DeviceInfo];

    /// Opens the device at `index` in [`Self::devices`].
    fn open(&'static self, index: usize) -> Result<Self::Gpu>;

    /// Whether pinned and managed memory always come from `allocate_host`. If not, they are pages
    /// that the driver admits, where it can.
    const ALLOCATES_HOST_MEMORY: bool;

    /// Memory that all of the driver's devices reach, and that outlives their being open.
    fn allocate_host(&'static self, kind: SharedKind, index: usize, len: u64) -> Result<DeviceAddr>;

    fn free_host(&'static self, kind: SharedKind, index: usize, start: DeviceAddr) -> Result<()>;

    /// Lets all devices reach whole pages of host memory at the host's address, or fails.
    fn admit(&'static self, kind: SharedKind, chunk: Span) -> Result<()>;

    /// Undoes `admit`.
    fn dismiss(&'static self, kind: SharedKind, chunk: Span) -> Result<()>;
}

/// Device memory as the driver hands it out.
pub trait Allocator {
    /// Aligned to 256 bytes or more. `len` is not zero.
    fn allocate(&self, len: u64) -> Result<DeviceAddr>;

    /// Frees a whole allocation, which need not be ours. Work that still uses it is safe, as far
    /// as the driver makes it so.
    fn free(&self, start: DeviceAddr) -> Result<()>;

    /// Waits for all that has been queued on the device, by us or by other libraries,
    /// as far as the driver can.
    fn wait_until_idle(&self) -> Result<()>;
}

/// An open device. Except for `enter` and `close`, methods run only while the thread has entered it.
pub trait Gpu: Allocator + Send + Sync + 'static {
    type Entered<'a>;
    type Code<'a>: Code<'a>;
    /// Dropping it unloads the code.
    type Module: Send + Sync;
    type Kernel: Send + Sync;

    /// Whether all device code still runs every team that is asked for, when fewer are launched.
    const LOOPS_OVER_TEAMS: bool;
    /// The device's table of `indirect` functions.
    const INDIRECT_TABLE: &'static CStr;

    /// Selects the device on this thread. Other libraries may have changed that since the last call.
    fn enter(&self) -> Result<Self::Entered<'_>>;

    /// Whether another library has destroyed all that was created on the device.
    fn was_reset(&self) -> bool {
        false
    }

    /// Gives back what `open` took. All modules and memory have been given back before.
    fn close(self) -> Result<()>;

    /// The allocation that holds `address`, for memory that another library allocated.
    fn foreign_allocation(&self, address: DeviceAddr) -> Result<Foreign>;

    /// Whether kernels reach a range that another library allocated.
    fn reaches_foreign(&self, start: DeviceAddr, len: u64) -> Result<bool>;

    /// Applies to managed or shared memory, before any later kernel. False if the driver has no such thing.
    fn advise(&self, range: Span, advice: Advice) -> Result<bool>;

    /// The source has been read on return, and all later work on the device sees the data.
    fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()>;

    /// Comes after earlier copies, and is finished on return.
    fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()>;

    /// Ordered like an upload.
    fn copy(&self, to: DeviceAddr, from: DeviceAddr, len: u64) -> Result<()>;

    /// Ordered like an upload.
    fn fill(&self, to: DeviceAddr, byte: u8, len: u64) -> Result<()>;

    /// Loads the code without running any. On failure nothing is left behind.
    fn load(&self, image: &Image<Self::Code<'_>>) -> Result<Loaded<Self>>;

    /// A variable of the device's runtime libraries, if they put it in this image.
    fn variable(&self, code: &Self::Code<'_>, module: &Self::Module, name: &CStr) -> Result<Option<Span>>;

    fn geometry(&self, kernel: &Self::Kernel, request: Request) -> Geometry;

    /// The device memory that a launch needs for stacks and the like. It need not be initialised.
    fn scratch_bytes(&self, kernel: &Self::Kernel, geometry: Geometry) -> u64;

    /// Runs a kernel after all earlier copies, then does as [`Allocator::wait_until_idle`].
    /// Calls on one device do not overlap. If memory runs out, the kernel has not started.
    fn run(&self, kernel: &Self::Kernel, launch: Launch) -> Result<Ending>;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    Prefetch(Location),
    Prefer(Location),
    ReadMostly(bool),
    /// Coherent with the host only between kernels.
    CoarseGrained(bool),
    /// Takes back all but a prefetch.
    Reset,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Host,
    Device,
}

/// What a driver knows of an address.
pub enum Foreign {
    Within(Span),
    /// Nothing of the driver's, so at best host memory.
    Invalid,
    /// Host memory that the device reaches, and that the driver leaves to the host to copy.
    Host,
}

pub struct Loaded<G: Gpu + ?Sized> {
    pub module: G::Module,
    /// In libgomp's order.
    pub kernels: Vec<Named<G::Kernel>>,
    /// In libgomp's order.
    pub variables: Vec<Span>,
    pub constructor: Option<Named<G::Kernel>>,
    pub destructor: Option<Named<G::Kernel>>,
}

pub struct Named<Kernel> {
    pub name: String,
    pub kernel: Kernel,
}

impl<Kernel> Named<Kernel> {
    pub fn new(name: &CStr, kernel: Kernel) -> Self {
        Self { name: name.to_string_lossy().into_owned(), kernel }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub geometry: Geometry,
    /// The region's table of pointers.
    pub vars: DeviceAddr,
    pub scratch: DeviceAddr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Ending {
    Returned,
    /// Device code called `exit` with this status.
    Exited(u8),
}
