//! How the two plugins and the companion, each a library of its own, call one another.
//!
//! The symbols carry a number that changes with these types, so mixed releases just do not meet.

use std::ffi::{CStr, c_char, c_int};
use std::slice;

use crate::abi::image::ImageId;
use crate::abi::program::HostVariable;
use crate::abi::requires::Requires;
use crate::abi::vendor::Vendor;
use crate::base::address::{DeviceAddr, Span};
use crate::base::{loader, settings};
use crate::driver::{Advice, HeapKind};
use crate::events::{Sink, Undeferred};
pub use crate::memory::Found;

pub const COMPANION: &CStr = c"libgompx.so.1";

/// `GOMPX_NOWAIT`: which `nowait` regions are deferred.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nowait {
    Never,
    /// Those that the companion finds safe.
    WhereSafe,
    Always,
}

impl Nowait {
    pub fn read() -> Self {
        let parse = |text: &str| match settings::parse_switch(text) {
            Some(true) => Some(Self::Always),
            Some(false) => Some(Self::Never),
            None => (text == "auto").then_some(Self::WhereSafe),
        };
        settings::read(c"GOMPX_NOWAIT", "auto, on or off", parse).unwrap_or(Self::WhereSafe)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Unsupported,
    /// The cause has been reported.
    Failed,
}

/// The devices that a plugin gave a libgomp. All is zero before it was asked.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Listed {
    pub count: usize,
    /// On the monotonic clock. libgomp numbers devices in the order in which it asks plugins.
    pub at_nanos: u64,
    /// That libgomp's [id](crate::abi::libgomp::Libgomp::id).
    pub libgomp: usize,
}

/// What the companion knows of the construct that a thread is in, and libgomp does not pass on.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Construct {
    /// It starts a `nowait` region, and so is not finishing one.
    pub starts_nowait: bool,
    /// The region's table of pointers, if libgomp gives it none.
    pub table: DeviceAddr,
    /// If libgomp asks for a block of `padded_bytes`, it will use only the first `used_bytes`.
    pub padded_bytes: u64,
    pub used_bytes: u64,
}

impl Construct {
    pub const PLAIN: Self =
        Self { starts_nowait: false, table: DeviceAddr::NULL, padded_bytes: 0, used_bytes: 0 };
}

/// What a directive or routine does. A routine has the kind of the directive that does the same.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SiteKind {
    /// `target`, or one of OpenACC's compute constructs.
    Region,
    DataStart,
    DataEnd,
    EnterData,
    ExitData,
    Update,
    /// OpenACC's `wait`.
    Wait,
    /// `acc_async_test` and `acc_async_test_all`.
    Test,
    Alloc,
    Free,
    Copy,
    /// `omp_target_associate_ptr` and `acc_map_data`.
    Associate,
    Disassociate,
}

/// A directive as it is written, such as `target enter data`, or a routine's name.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct SiteName(*const c_char);

// SAFETY: it points to a constant.
unsafe impl Send for SiteName {}
// SAFETY: as above.
unsafe impl Sync for SiteName {}

impl SiteName {
    pub const fn new(name: &'static CStr) -> Self {
        Self(name.as_ptr())
    }

    pub fn as_str(self) -> &'static str {
        // SAFETY: it was made from a static C string, in a library that is never unloaded.
        unsafe { CStr::from_ptr(self.0) }.to_str().unwrap_or_default()
    }
}

/// The program's directive or routine on whose behalf libgomp is calling a plugin.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub kind: SiteKind,
    pub name: SiteName,
    pub is_openacc: bool,
    /// It has `nowait` or `async`, so its work may come after its end, and on another thread.
    pub is_async: bool,
    /// The return address in the program.
    pub code_address: usize,
    pub ordinal: usize,
    /// OpenMP's number for that device.
    pub device_number: c_int,
    /// A region's host function, or zero.
    pub function: usize,
}

/// A plugin's functions. None dereferences an address that it is given.
#[repr(C)]
pub struct PluginLink {
    pub listed: extern "C" fn() -> Listed,
    pub is_zero_copy: extern "C" fn(ordinal: usize) -> bool,
    /// Whether it reads host memory without a page fault.
    pub is_coherent: extern "C" fn(ordinal: usize) -> bool,
    pub kernels_lock_managed_memory: extern "C" fn(ordinal: usize) -> bool,
    pub is_accessible: extern "C" fn(ordinal: usize, start: DeviceAddr, len: u64) -> bool,
    /// Null if there is not enough. Pinned memory belongs to no device.
    pub allocate: extern "C" fn(kind: HeapKind, ordinal: usize, len: u64) -> DeviceAddr,
    /// `Unsupported` if the address is in none of this plugin's heaps.
    pub release: unsafe extern "C" fn(start: DeviceAddr) -> Outcome,
    pub find: extern "C" fn(start: DeviceAddr, len: u64) -> Found,
    /// The other plugin has pinned a chunk, which stays mapped until it is unregistered.
    pub register: unsafe extern "C" fn(chunk: Span),
    pub unregister: extern "C" fn(chunk: Span),
    /// The drivers have started, and should now learn of the memory that was pinned before.
    pub register_early_chunks: extern "C" fn(),
    /// The device must be open.
    pub advise: extern "C" fn(ordinal: usize, range: Span, advice: Advice) -> Outcome,
    pub trim: extern "C" fn(),
    /// Holds for this thread until the next call. A table stays valid for that long.
    pub describe_construct: unsafe extern "C" fn(construct: Construct),
    /// The region that this thread has just run on the device had `nowait`.
    pub note_undeferred: extern "C" fn(ordinal: usize, reason: Undeferred),
    /// Starts any report or trace, which libgomp's first call would do too.
    pub start_events: extern "C" fn(),
    pub event_sink: extern "C" fn() -> Option<Sink>,
    /// Whether it wants to hear of constructs. The companion asks once, after `start_events`.
    pub is_recording: extern "C" fn() -> bool,
    /// This thread starts a directive or routine for one of the plugin's devices, which may not be open yet.
    /// The pairs nest, since a construct that waits for a task may run others meanwhile.
    pub begin_construct: extern "C" fn(site: &Site),
    pub end_construct: extern "C" fn(),
}

impl PluginLink {
    /// The vendor's plugin, if it is loaded and is ours.
    pub fn find(vendor: &Vendor) -> Option<&'static Self> {
        // SAFETY: the symbol is a static of this type, in a library that is never unloaded.
        unsafe { loader::symbol_in(vendor.plugin, c"gompx_plugin_link_5")?.cast::<Self>().as_ref() }
    }
}

/// What the companion kept of an image that it passed on.
#[repr(C)]
pub struct ImageFacts {
    pub mask: u32,
    pub variables: *const HostVariable,
    pub variable_count: usize,
}

/// Room for a short text, since one library cannot free what another has allocated.
#[repr(C)]
pub struct Reply {
    len: usize,
    bytes: [u8; 512],
}

impl Reply {
    /// Keeps the end of a text that is too long, which is the part that tells one path from another.
    pub fn set(&mut self, text: &str) {
        let kept = &text.as_bytes()[text.len().saturating_sub(self.bytes.len())..];
        self.bytes[..kept.len()].copy_from_slice(kept);
        self.len = kept.len();
    }

    fn from(ask: impl FnOnce(&mut Self)) -> Option<String> {
        let mut reply = Self { len: 0, bytes: [0; _] };
        ask(&mut reply);
        (reply.len > 0).then(|| String::from_utf8_lossy(&reply.bytes[..reply.len]).into_owned())
    }
}

#[repr(C)]
pub struct CompanionLink {
    /// Whether it rewrites the constructs that go to the libgomp with this id. It serves only one.
    pub serves: extern "C" fn(libgomp: usize) -> bool,
    /// The true `requires` mask, which libgomp is not told.
    pub mask: extern "C" fn() -> u32,
    pub describe: extern "C" fn(image: usize, facts: &mut ImageFacts) -> bool,
    /// These two call nothing of libgomp's or a plugin's, so they can be asked under any lock.
    pub place: extern "C" fn(return_address: usize, reply: &mut Reply),
    pub variable: extern "C" fn(address: usize, len: usize, reply: &mut Reply),
}

impl CompanionLink {
    pub(crate) fn serving(libgomp: usize) -> Option<&'static Self> {
        let symbol = loader::symbol_in(COMPANION, c"gompx_companion_link_3")?;
        // SAFETY: the symbol is a static of this type, in a library that is never unloaded.
        unsafe { symbol.cast::<Self>().as_ref() }.filter(|companion| (companion.serves)(libgomp))
    }

    /// `file:line` for a [`Site::code_address`]; without debug information, the object and an offset.
    pub fn place_of(&self, code_address: usize) -> Option<String> {
        Reply::from(|reply| (self.place)(code_address, reply))
    }

    /// The variable that holds these host bytes or points to them, as seen from the construct that this thread is in.
    pub fn variable_at(&self, address: usize, len: usize) -> Option<String> {
        Reply::from(|reply| (self.variable)(address, len, reply))
    }

    pub(crate) fn requires(&self) -> Requires {
        Requires::from_mask((self.mask)())
    }

    pub(crate) fn image(&self, image: ImageId) -> Option<(Requires, Vec<HostVariable>)> {
        let mut facts = ImageFacts { mask: 0, variables: std::ptr::dangling(), variable_count: 0 };
        (self.describe)(image.0, &mut facts).then(|| {
            // SAFETY: the table lives as long as the image is registered.
            let variables = unsafe { slice::from_raw_parts(facts.variables, facts.variable_count) };
            (Requires::from_mask(facts.mask), variables.to_vec())
        })
    }
}
