//! The door through which the companion tells the checker what the program asks for.
//!
//! The software GPUs have their own, in `sim/core`. Rust's types pass through both, so they open
//! only within one build.

use std::any::TypeId;
use std::ffi::{CStr, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use gompx_common::base::settings;
use gompx_common::link::SiteKind;
use gompx_source::{Frame, Name};

pub const MODE: &CStr = c"GOMPX_CHECK";
pub const JSON: &CStr = c"GOMPX_CHECK_JSON";
pub const SARIF: &CStr = c"GOMPX_CHECK_SARIF";
pub const SUPPRESS: &CStr = c"GOMPX_CHECK_SUPPRESS";
/// The id of the process that `gompx run` became.
pub const FIRST_PROCESS: &CStr = c"GOMPX_CHECK_PROCESS";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Off,
    On,
    /// A warning fails the run too.
    Strict,
}

impl Mode {
    pub fn read() -> Self {
        let parse = |text: &str| match settings::parse_switch(text) {
            Some(is_on) => Some(if is_on { Self::On } else { Self::Off }),
            None => (text == "strict").then_some(Self::Strict),
        };
        settings::read(MODE, "on, strict or off", parse).unwrap_or(Self::Off)
    }
}

pub trait Checker: Sync {
    /// A `declare target` variable, while it still has the value that its device copies start with.
    fn declare(&self, variable: Range<usize>);
    fn locate(&self, variable: Range<usize>, on_device: usize);
    /// A region gets a ticket. It goes at the end of the region's table, where the kernel's launch shows it.
    fn begin(&self, call: &Call) -> Option<usize>;
    fn end(&self, call: &Call, ticket: Option<usize>);
    /// libgomp is expected to end the program for this call's mappings.
    fn refuse(&self, call: &Call, message: &str, cure: &str);
}

/// A directive, or a routine that does the like.
pub struct Call<'a> {
    pub kind: SiteKind,
    pub name: &'static CStr,
    pub is_openacc: bool,
    pub frame: Frame,
    /// The return address that gives its line. For the end of a data region it is that of the start.
    pub code_address: usize,
    /// `None` for the host.
    pub device: Option<i32>,
    pub order: Order,
    /// The length of its list.
    pub entries: usize,
    pub items: Vec<Item>,
    /// This is slow.
    pub name_of: &'a dyn Fn(&Item) -> Option<Name>,
    /// The device memory that a routine has allocated.
    pub block: Option<Range<usize>>,
}

/// When a call's work is done.
#[derive(Clone, Debug, Default)]
pub struct Order {
    /// `None` is the calling thread.
    pub queue: Option<Queue>,
    pub waits_for: Vec<Queue>,
    pub waits_for_all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    OpenAcc {
        device: i32,
        number: i32,
    },
    /// A `nowait` construct that only a `taskwait` or the like will wait for. It has a queue to itself.
    Nowait,
    /// Work that dependences or a parallel region's barriers put in order, which the checker does not follow.
    Unknown,
}

/// A range of the program's data. It is empty for a pointer that is only looked up.
pub struct Item {
    /// Its place in a region's table, unless an iterator has moved that.
    pub slot: Option<usize>,
    /// Its number among the call's items, from 1.
    pub number: usize,
    pub host: Range<usize>,
    pub alignment: usize,
    /// For a member of a structure, the bytes up to the next that is mapped, unless they may be padding.
    pub gap_after: usize,
    pub presence: Presence,
    /// Where its first byte is. A new mapping has this only at the end of the call, and a region's never.
    pub on_device: Option<usize>,
    pub upload: Transfer,
    pub download: Transfer,
    /// Whether this call ends the mapping.
    pub is_unmapped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Created,
    Present,
    Absent,
    /// The device uses the host's bytes in place.
    Shared,
    /// It does not fit the mappings that there are.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    NotAsked,
    /// A clause asks for it, but the data was mapped already or stays mapped.
    Skipped,
    Made,
}

/// The checker's export. It fills in `checker` if it is at work and has the same [`fingerprint`].
pub type Door = extern "C" fn(fingerprint: u64, checker: &mut Option<&'static dyn Checker>);

/// It differs between compilers and between releases of this crate.
pub fn fingerprint() -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(TypeId::of::<dyn Checker>())
}

/// This takes the loader's lock.
pub fn open() -> Option<&'static dyn Checker> {
    let mut checker = None;
    // SAFETY: the symbol has that type, and its library is never unloaded.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"gompx_check_program".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Door>>(symbol)?(fingerprint(), &mut checker);
    }
    checker
}
