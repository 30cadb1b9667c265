//! One offloading directive or data routine, as the program called it.

use std::ffi::{CStr, c_int};

use gompx_common::link::{Site, SiteKind, SiteName};

use super::Caller;
use crate::devices::Device;
use crate::maps::Columns;

#[derive(Clone)]
pub struct Call {
    pub kind: SiteKind,
    /// The directive as it is written, or the routine's name.
    pub name: &'static CStr,
    pub is_openacc: bool,
    pub caller: Caller,
    /// For the end of a data region, where it started. Its variables are named from there.
    pub start: Option<Caller>,
    /// `None` for the host, which includes a region that has no code for its device.
    pub device: Option<&'static Device>,
    /// A region's host function, or zero.
    pub function: usize,
    /// A routine that maps or updates has the entry of the equivalent directive. The end of a data region
    /// has those of its start.
    pub entries: Vec<Columns>,
    /// Where GCC has put the array of the entries' addresses, or zero.
    pub list_address: usize,
    pub operands: Operands,
    /// It has `nowait`, or is one of OpenMP's `_async` routines. It may still run at once.
    pub is_nowait: bool,
    pub has_depend: bool,
    /// The OpenACC queue that gets the work, or that is made to wait. `None` is the host's thread.
    pub queue: Option<Queue>,
    /// The queues that it waits for first, or that it tests.
    pub waits: Waits,
}

/// What a routine is given besides its entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    None,
    /// The call's result is the block.
    Alloc {
        bytes: usize,
    },
    Free {
        block: usize,
    },
    Copy {
        to: CopyEnd,
        from: CopyEnd,
        bytes: usize,
    },
    /// The addresses are those of the two whole arrays, and `bytes` is the size of the part that is copied.
    CopyRectangle {
        to: CopyEnd,
        from: CopyEnd,
        bytes: usize,
    },
    Associate {
        on_device: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyEnd {
    pub address: usize,
    pub is_on_device: bool,
}

/// An OpenACC queue, by the program's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Queue(pub c_int);

impl Queue {
    /// `acc_async_noval`, which in libgomp is a queue apart from all the numbered ones.
    pub const DEFAULT: Self = Self(-1);
    const SYNCHRONOUS: c_int = -2;

    pub fn of(async_argument: c_int) -> Option<Self> {
        (async_argument != Self::SYNCHRONOUS).then_some(Self(async_argument))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Waits {
    For(Vec<Queue>),
    All,
}

impl Call {
    /// A synchronous call on the host, with no entries.
    pub fn new(kind: SiteKind, name: &'static CStr) -> Self {
        Self {
            kind,
            name,
            is_openacc: name.to_bytes().starts_with(b"acc"),
            caller: Caller::default(),
            start: None,
            device: None,
            function: 0,
            entries: Vec::new(),
            list_address: 0,
            operands: Operands::None,
            is_nowait: false,
            has_depend: false,
            queue: None,
            waits: Waits::For(Vec::new()),
        }
    }

    /// What the device's plugin is told.
    pub fn site(&self, device: &Device) -> Site {
        Site {
            kind: self.kind,
            name: SiteName::new(self.name),
            is_openacc: self.is_openacc,
            is_async: self.is_nowait || self.queue.is_some(),
            // The end of a data region has no line of its own.
            code_address: self.start.unwrap_or(self.caller).return_address,
            ordinal: device.ordinal,
            device_number: device.number,
            function: self.function,
        }
    }
}
