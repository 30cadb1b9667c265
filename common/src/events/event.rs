//! Events. They pass between two libraries, and so have C's layout.

use std::marker::PhantomData;
use std::ops::Deref;

use serde::Serialize;

use super::origin::Origin;
use super::source::Place;
use crate::abi::launch::Shape;
use crate::base::address::{DeviceAddr, Span};
use crate::driver::{HeapKind, Rewrite};

#[repr(C)]
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// libgomp is about to ask a plugin for its devices. `libgomp` is an address within it.
    PluginLoaded {
        vendor: u32,
        libgomp: usize,
        has_companion: bool,
    },
    NoDevices {
        vendor: Text<'a>,
        reason: Text<'a>,
    },
    /// Comes before a device's other events, and again if its mapping changes.
    Listed {
        device: DeviceId,
        listing: Listing<'a>,
    },
    /// Comes before each construct, and before the device is opened.
    Selected {
        device: DeviceId,
        selection: Selection<'a>,
    },
    /// A thread begins or ends something. The pairs nest.
    Scope {
        device: DeviceId,
        endpoint: Endpoint,
        action: Action<'a>,
        origin: Origin<'a>,
    },
    /// May come from another thread, after its scope has ended. The times are nanoseconds on the monotonic clock.
    Worked {
        device: DeviceId,
        timeline: Timeline,
        start: u64,
        end: u64,
        work: Work<'a>,
        origin: Origin<'a>,
    },
    Unloaded {
        device: DeviceId,
        image: usize,
    },
    Closed {
        device: DeviceId,
    },
    /// Comes as a kernel is loaded. The fields are those of [`Lanes`](crate::driver::Lanes).
    Examined {
        device: DeviceId,
        symbol: Text<'a>,
        rewrite: Rewrite,
        reason: Text<'a>,
        are_idle: bool,
    },
    /// A `nowait` region, whose kernel has just been recorded, ran before its construct returned.
    Undeferred {
        device: DeviceId,
        symbol: Text<'a>,
        reason: Undeferred,
    },
    /// Pinned and managed memory belong to no device.
    Allocated {
        device: DeviceId,
        kind: MemoryKind,
        bytes: u64,
    },
    Freed {
        device: DeviceId,
        kind: MemoryKind,
        bytes: u64,
    },
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub vendor: Text<'a>,
    pub name: Text<'a>,
    pub isa: Text<'a>,
    pub mapping: Mapping,
    pub reason: Text<'a>,
    /// The `GOMP_RUNTIME_USM` that would suit a device that copies, or empty.
    pub better_mode: Text<'a>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub enum Work<'a> {
    Open,
    /// `code` is in host memory, and is empty unless it is one file.
    Load {
        image: usize,
        code: Span,
    },
    Kernel {
        symbol: Text<'a>,
        place: Option<&'static Place>,
        shape: Shape,
        on_chip_bytes: u32,
        failed: bool,
    },
    /// `digest` is of the host's bytes, or is zero if they were not looked at.
    Transfer {
        copy: Transferred,
        digest: u64,
    },
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Transferred {
    pub direction: Direction,
    pub bytes: u64,
    pub to: DeviceAddr,
    pub from: DeviceAddr,
}

impl Transferred {
    /// Where the host's end starts, if it has one.
    pub fn host(self) -> Option<DeviceAddr> {
        match self.direction {
            Direction::ToDevice => Some(self.from),
            Direction::FromDevice => Some(self.to),
            Direction::WithinDevice | Direction::Fill => None,
        }
    }
}

/// A device in OpenMP's terms.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub number: i32,
    /// Of both vendors.
    pub device_count: i32,
    pub name: Text<'a>,
    pub compute_units: u32,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    Begin,
    End,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// The one in the event's origin.
    Construct,
    /// The block's address is null at the beginning, and after a failure.
    Allocate {
        block: Span,
    },
    Free {
        block: Span,
    },
    Transfer {
        copy: Transferred,
        is_queued: bool,
    },
    /// The program's thread starts a kernel. Zero teams leaves the choice to the plugin.
    Submit {
        teams: u32,
    },
    /// The driver is given a kernel, by the program's thread or by one of ours.
    Kernel {
        symbol: Text<'a>,
        place: Option<&'static Place>,
    },
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceId {
    /// libgomp's type for the plugin.
    pub vendor: u32,
    /// The device's place in the driver's list.
    pub index: u32,
}

impl DeviceId {
    /// Sorts after all devices.
    pub const HOST: Self = Self { vendor: u32::MAX, index: 0 };
}

/// Why a `nowait` region runs at once.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undeferred {
    StackData,
    ManagedMemory,
    ReverseOffload,
    DroppedDepend,
}

/// What a piece of work was ordered with.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timeline {
    Synchronous,
    Nowait,
    /// An OpenACC queue, by its number within the device.
    Queue(u32),
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mapping {
    /// The program cannot see the device.
    Skipped,
    Copy,
    ZeroCopy,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    ToDevice,
    FromDevice,
    WithinDevice,
    Fill,
}

impl Direction {
    pub fn name(self) -> &'static str {
        match self {
            Self::ToDevice => "to device",
            Self::FromDevice => "from device",
            Self::WithinDevice => "within device",
            Self::Fill => "fill",
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryKind {
    Device,
    /// With the other memory that a launch needs.
    Stacks,
    Pinned,
    Managed,
}

impl MemoryKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Stacks => "stacks",
            Self::Pinned => "pinned",
            Self::Managed => "managed",
        }
    }
}

impl From<HeapKind> for MemoryKind {
    fn from(kind: HeapKind) -> Self {
        if kind == HeapKind::Pinned { Self::Pinned } else { Self::Managed }
    }
}

/// A `&str` in a form that can pass between our libraries.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text<'a> {
    start: *const u8,
    len: usize,
    owner: PhantomData<&'a str>,
}

// SAFETY: it is a `&str`.
unsafe impl Send for Text<'_> {}
// SAFETY: as above.
unsafe impl Sync for Text<'_> {}

impl<'a> Text<'a> {
    pub const fn new(text: &'a str) -> Self {
        Self { start: text.as_ptr(), len: text.len(), owner: PhantomData }
    }

    pub fn as_str(self) -> &'a str {
        // SAFETY: these are the parts of a `str` that lives for `'a`.
        unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(self.start, self.len)) }
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self::new(text)
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}
