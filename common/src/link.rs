//! How the two plugins and the companion, each a library of its own, call one another.
//!
//! The symbols carry a number that changes with these types, so mixed releases just do not meet.

use std::ffi::CStr;
use std::slice;

use crate::abi::image::ImageId;
use crate::abi::program::HostVariable;
use crate::abi::requires::Requires;
use crate::abi::vendor::Vendor;
use crate::base::address::{DeviceAddr, Span};
use crate::base::{loader, settings};
use crate::driver::{Advice, HeapKind};
use crate::events::{DebugInfo, Sink, Undeferred};
pub use crate::events::{Site, SiteKind, SiteName};
pub use crate::memory::Found;

pub const COMPANION: &CStr = c"libgompx.so.1";
/// A directory in which the companion lists each process's files for the doctor. A NUL ends each path.
pub const LOADED_FILES: &CStr = c"GOMPX_LOADED_FILES";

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
        unsafe { loader::symbol_in(vendor.plugin, c"gompx_plugin_link_6")?.cast::<Self>().as_ref() }
    }
}

/// What the companion kept of an image that it passed on.
#[repr(C)]
pub struct ImageFacts {
    pub mask: u32,
    pub variables: *const HostVariable,
    pub variable_count: usize,
    /// The regions' host functions, in the order of the image's kernels.
    pub functions: Span,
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
    /// These three call nothing of libgomp's or a plugin's, so they can be asked under any lock.
    pub place: extern "C" fn(return_address: usize, reply: &mut Reply),
    pub place_of_function: extern "C" fn(function: usize, reply: &mut Reply),
    pub variable: extern "C" fn(address: usize, len: usize, reply: &mut Reply),
}

impl CompanionLink {
    pub(crate) fn serving(libgomp: usize) -> Option<&'static Self> {
        let symbol = loader::symbol_in(COMPANION, c"gompx_companion_link_4")?;
        // SAFETY: the symbol is a static of this type, in a library that is never unloaded.
        unsafe { symbol.cast::<Self>().as_ref() }.filter(|companion| (companion.serves)(libgomp))
    }

    pub(crate) fn requires(&self) -> Requires {
        Requires::from_mask((self.mask)())
    }

    pub(crate) fn host_functions(&self, image: ImageId) -> Span {
        self.facts(image).map(|facts| facts.functions).unwrap_or_default()
    }

    fn facts(&self, image: ImageId) -> Option<ImageFacts> {
        let mut facts = ImageFacts {
            mask: 0,
            variables: std::ptr::dangling(),
            variable_count: 0,
            functions: Span::default(),
        };
        (self.describe)(image.0, &mut facts).then_some(facts)
    }

    pub(crate) fn image(&self, image: ImageId) -> Option<(Requires, Vec<HostVariable>)> {
        self.facts(image).map(|facts| {
            // SAFETY: the table lives as long as the image is registered.
            let variables = unsafe { slice::from_raw_parts(facts.variables, facts.variable_count) };
            (Requires::from_mask(facts.mask), variables.to_vec())
        })
    }
}

impl DebugInfo for CompanionLink {
    fn place_of_call(&self, return_address: usize) -> Option<String> {
        Reply::from(|reply| (self.place)(return_address, reply))
    }

    fn place_of_function(&self, function: usize) -> Option<String> {
        Reply::from(|reply| (self.place_of_function)(function, reply))
    }

    fn variable_at(&self, address: usize, len: usize) -> Option<String> {
        Reply::from(|reply| (self.variable)(address, len, reply))
    }
}
