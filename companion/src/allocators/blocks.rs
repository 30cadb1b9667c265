//! Pinned and managed blocks. As with libgomp's, a header before each says whose it is, so that an
//! ordinary `omp_free` is told apart by one load.

use gompx_common::base::address::DeviceAddr;
use gompx_common::base::error::Error;
use gompx_common::driver::HeapKind;
use gompx_common::link::{Outcome, PluginLink};

use super::registry::Allocator;
use super::sources;
use super::traits::Handle;
use crate::fatal;
use crate::runtime::Pointer;

/// What the plugins' heaps give anyway.
const HEAP_ALIGNMENT: usize = 64;

/// What libgomp puts before each of its blocks.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Header {
    start: usize,
    /// From `start`, so with this header and any padding for alignment. It is what a pool is charged.
    size: usize,
    pub allocator: Handle,
    _unused: std::mem::MaybeUninit<usize>,
}

/// What comes before one of ours. Its header's `allocator` is the address of a [`TAGS`] entry.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Block {
    plugin: &'static PluginLink,
    pub owner: &'static Allocator,
    pub size: usize,
    /// Whether libgomp would have put it right after its header, and so could resize it in place.
    is_unpadded: bool,
    header: Header,
}

const _: () = assert!(size_of::<Block>() == HEAP_ALIGNMENT);

/// For a live block, and for one that has been freed. No handle of libgomp's has these addresses.
static TAGS: [u8; 2] = [0; 2];

fn tag(is_freed: bool) -> Handle {
    (&raw const TAGS[usize::from(is_freed)]).addr()
}

/// What libgomp charges to a pool for such a block.
pub fn charge_for(alignment: usize, size: usize) -> Option<usize> {
    size.checked_add(size_of::<Header>() + alignment.saturating_sub(size_of::<Pointer>()))
}

impl Header {
    /// # Safety
    /// `block` is from libgomp or from the companion.
    #[inline]
    pub unsafe fn of(block: Pointer) -> Self {
        // SAFETY: by the caller.
        unsafe { block.cast::<Self>().sub(1).read() }
    }

    /// The room in one of libgomp's blocks.
    pub fn capacity(self, block: Pointer) -> usize {
        self.start + self.size - block.addr()
    }
}

impl Block {
    /// `None` if there is no such memory. The pool has been given the `charge`.
    pub fn allocate(
        owner: &'static Allocator,
        kind: HeapKind,
        alignment: usize,
        size: usize,
        charge: usize,
    ) -> Option<Pointer> {
        let (plugin, start) = sources::allocate(kind, size.checked_add(alignment.max(HEAP_ALIGNMENT))?)?;
        let block = DeviceAddr((start.0 + HEAP_ALIGNMENT as u64).next_multiple_of(alignment as u64)).as_ptr();
        let header = Header {
            start: start.0 as usize,
            size: charge,
            allocator: tag(false),
            _unused: std::mem::MaybeUninit::new(0),
        };
        let is_unpadded = alignment <= size_of::<Header>();
        // SAFETY: the memory is new, and has room for this before the block.
        unsafe { block.cast::<Self>().sub(1).write(Self { plugin, owner, size, is_unpadded, header }) };
        Some(block)
    }

    /// `None` if the block is libgomp's.
    ///
    /// # Safety
    /// As for [`Header::of`].
    #[inline]
    pub unsafe fn at(block: Pointer) -> Option<Self> {
        // SAFETY: by the caller, and a header with our tag is the end of a `Block`.
        unsafe {
            match Header::of(block).allocator {
                found if found == tag(false) => Some(block.cast::<Self>().sub(1).read()),
                found if found == tag(true) => fatal(Error::BadHostFree(DeviceAddr::from_ptr(block))),
                _ => None,
            }
        }
    }

    pub fn charge(self) -> usize {
        self.header.size
    }

    /// What `allocator`'s pool gets back at once, if the block is resized within it.
    pub fn credit_with(self, allocator: &Allocator) -> usize {
        let stays = std::ptr::eq(self.owner, allocator) && allocator.traits.alignment <= size_of::<Pointer>();
        if stays && self.is_unpadded { self.charge() } else { 0 }
    }

    /// Gives the memory back, and leaves the pool to the caller.
    ///
    /// # Safety
    /// This is what precedes `block`, which nothing uses any more.
    pub unsafe fn release(self, block: Pointer) {
        // SAFETY: by the caller.
        let outcome = unsafe {
            (*block.cast::<Header>().sub(1)).allocator = tag(true);
            (self.plugin.release)(DeviceAddr(self.header.start as u64))
        };
        if outcome != Outcome::Done {
            fatal(format_args!("error in freeing the block at {block:p}"));
        }
    }
}
