//! What passes between the core and a driver.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use serde::Serialize;

use super::Gpu;
use crate::abi::launch::Shape;
use crate::base::address::{DeviceAddr, Span};

/// A kind of memory that the host and devices use at one address.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapKind {
    Pinned,
    Managed,
    /// Managed memory that prefers to stay on its device.
    Resident,
}

/// OpenACC's string properties.
pub struct Names {
    pub device: CString,
    pub vendor: CString,
    pub driver: CString,
}

impl Names {
    pub fn new(device: &str, vendor: &str, driver: &str) -> Self {
        let [device, vendor, driver] =
            [device, vendor, driver].map(|text| CString::new(text).unwrap_or_default());
        Self { device, vendor, driver }
    }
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

pub struct Loaded<G: Gpu> {
    pub module: G::Module,
    /// In libgomp's order. A region that reverse offload runs on the host may have none.
    pub kernels: Vec<Option<Named<G::Kernel>>>,
    /// In libgomp's order.
    pub variables: Vec<Span>,
    pub constructor: Option<Named<G::Kernel>>,
    pub destructor: Option<Named<G::Kernel>>,
}

pub struct Named<Kernel> {
    pub name: Arc<str>,
    pub kernel: Kernel,
    /// `None` unless the plugin has examined its code.
    pub lanes: Option<Lanes>,
    /// The host's version of the region, which leads to its line in the source. Zero if that is not known.
    pub host_function: usize,
}

/// How an OpenMP kernel uses the lanes of a warp.
#[derive(Clone, Debug, Serialize)]
pub struct Lanes {
    pub rewrite: Rewrite,
    /// Why it cannot be rewritten, as the rest of a sentence about it, or empty.
    pub reason: String,
    /// Whether GCC's code leaves all lanes but one without work of their own.
    #[serde(skip)]
    pub are_idle: bool,
}

/// What `--fast-kernels` has done with a kernel, or would do.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rewrite {
    Rewritten,
    Kept,
    Possible,
    Impossible,
}

impl<Kernel> Named<Kernel> {
    pub fn new(name: &CStr, kernel: Kernel) -> Self {
        Self { name: name.to_string_lossy().into(), kernel, lanes: None, host_function: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub shape: Shape,
    /// The region's table of pointers.
    pub vars: DeviceAddr,
    pub scratch: DeviceAddr,
    /// Later copies must not wait for the kernel.
    pub is_non_blocking: bool,
}

/// A kernel's request to run a region on the host. The addresses are the device's.
#[derive(Clone, Copy, Debug)]
pub struct ReverseOffload {
    pub function: u64,
    pub count: u64,
    pub addresses: DeviceAddr,
    pub sizes: DeviceAddr,
    pub kinds: DeviceAddr,
    /// OpenMP's number for the device that asks.
    pub device: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Completion {
    Returned,
    /// Device code called `exit` with this status.
    Exited(u8),
}
