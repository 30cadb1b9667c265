//! Pinned and managed allocators, for a libgomp that asks no plugin for them. One that does opens device 0
//! for pinned memory, which may be another rank's and keeps OpenACC from starting. So that is served here too.
//!
//! A user's allocator has a real libgomp handle, made without the traits that are served here, so
//! that libgomp can still store and compare it. Pools, alignment and fallbacks behave as libgomp's do.

mod blocks;
mod exports;
mod registry;
mod sources;
mod traits;

use std::ptr;
use std::sync::LazyLock;

use gompx_common::abi::release::Ability;
use gompx_common::base::settings;
use gompx_common::driver::HeapKind;

use self::blocks::{Block, Header};
pub use self::exports::*;
use self::registry::Allocator;
use self::traits::{Fallback, NULL_ALLOCATOR, Traits};
pub use self::traits::{Handle, Trait};
use crate::runtime::{Pointer, Runtime};
use crate::{fatal, plugins};

/// The allocators of one libgomp.
#[derive(Clone, Copy)]
struct Allocators(&'static Runtime);

/// What an allocator of the companion's has made of a request.
enum Attempt {
    Done(Pointer),
    /// The fallbacks have led to an allocator that is libgomp's alone.
    PassedOn(Handle),
}

impl Allocators {
    /// It asks nothing of the devices, since libgomp's constructor makes an allocator before images are registered.
    fn serves(self, kind: HeapKind) -> bool {
        static PINS: LazyLock<bool> = LazyLock::new(|| settings::switch(c"GOMPX_PINNED") != Some(false));
        let is_wanted =
            if kind == HeapKind::Pinned { *PINS } else { !self.0.has(Ability::PLUGIN_ALLOCATORS) };
        is_wanted && self.is_served()
    }

    fn is_served(self) -> bool {
        self.0.serve() && !plugins::in_use().is_empty()
    }

    /// Ours for `handle`, if it is not libgomp's alone.
    #[inline]
    fn find(self, handle: Handle) -> Option<&'static Allocator> {
        // SAFETY: takes no argument.
        let default = || unsafe { self.0.omp_get_default_allocator() };
        let handle = if handle == NULL_ALLOCATOR { default() } else { handle };
        Allocator::registered(handle).filter(|allocator| match (handle, allocator.traits.kind) {
            (traits::PINNED_ALLOCATOR, _) if !self.0.has(Ability::PINNED_ALLOCATOR) => self.is_served(),
            (_, Some(kind)) => self.serves(kind),
            (_, None) => true,
        })
    }

    /// `None` if the allocator is libgomp's alone.
    fn create(self, space: usize, given: &[Trait]) -> Option<Handle> {
        let mut traits = Traits::read(space, given);
        traits.kind = traits.kind.filter(|&kind| self.serves(kind));
        let is_ours = |next| next != NULL_ALLOCATOR && self.find(next).is_some();
        if traits.kind.is_none() && !matches!(traits.fallback, Fallback::Allocator(next) if is_ours(next)) {
            return None;
        }
        let space = if traits.kind == Some(HeapKind::Managed) { traits::DEFAULT_SPACE } else { space };
        let plain = traits::for_libgomp(given, traits.kind.is_some());
        // SAFETY: the count is the array's.
        let handle = unsafe { self.0.omp_init_allocator(space, plain.len() as i32, plain.as_ptr()) };
        if handle != NULL_ALLOCATOR {
            Allocator::register(handle, traits);
        }
        Some(handle)
    }

    /// `None` if the allocator is libgomp's alone, which then gets the very call that was made.
    #[inline]
    fn allocate(self, alignment: usize, size: usize, allocator: Handle) -> Option<Pointer> {
        let ours = self.find(allocator)?;
        if size == 0 {
            return Some(ptr::null_mut());
        }
        Some(match self.with_fallbacks(ours, NULL_ALLOCATOR, size, |it| self.take(it, alignment, size, 0)) {
            Attempt::Done(block) => block,
            // SAFETY: the handle is the user's, and libgomp's to serve.
            Attempt::PassedOn(next) => unsafe { self.0.omp_aligned_alloc(alignment, size, next) },
        })
    }

    /// # Safety
    /// `block` is live, and `size` is not zero.
    unsafe fn reallocate(self, block: Pointer, size: usize, allocator: Handle) -> Pointer {
        // SAFETY: by the caller.
        let (header, ours) = unsafe { (Header::of(block), Block::at(block)) };
        let owner = ours.map_or(header.allocator, |ours| ours.owner.handle());
        let attempt = |target: &'static Allocator| {
            let credit = ours.map_or(0, |ours| ours.credit_with(target));
            // SAFETY: by the caller. libgomp can resize its own block within its own memory.
            unsafe {
                match (ours, target.traits.kind) {
                    (None, None) => self.0.omp_realloc(block, size, target.handle(), NULL_ALLOCATOR),
                    _ => self.move_to(self.take(target, 1, size, credit), block, size, credit),
                }
            }
        };
        let allocator = if allocator == NULL_ALLOCATOR { owner } else { allocator };
        let outcome = self.find(allocator).map(|target| self.with_fallbacks(target, owner, size, attempt));
        // SAFETY: by the caller.
        unsafe {
            match outcome.unwrap_or(Attempt::PassedOn(allocator)) {
                Attempt::Done(moved) => moved,
                Attempt::PassedOn(next) if ours.is_none() => {
                    self.0.omp_realloc(block, size, next, NULL_ALLOCATOR)
                }
                Attempt::PassedOn(next) => self.move_to(self.0.omp_alloc(size, next), block, size, 0),
            }
        }
    }

    /// Frees a block, of whose charge its pool has had the `credit` already.
    ///
    /// # Safety
    /// `block` is live, and nothing uses it any more.
    #[inline]
    unsafe fn free(self, block: Pointer, credit: usize) {
        // SAFETY: by the caller. libgomp goes by the block's header, not by the handle.
        unsafe {
            let Some(ours) = Block::at(block) else { return self.0.omp_free(block, NULL_ALLOCATOR) };
            ours.owner.refund(ours.charge(), credit);
            ours.release(block);
        }
    }

    /// Follows the chain of fallbacks for as long as its allocators are ours. A null one means `unnamed`.
    fn with_fallbacks(
        self,
        mut allocator: &'static Allocator,
        unnamed: Handle,
        size: usize,
        attempt: impl Fn(&'static Allocator) -> Pointer,
    ) -> Attempt {
        loop {
            let block = attempt(allocator);
            let next = match allocator.traits.fallback {
                _ if !block.is_null() => return Attempt::Done(block),
                Fallback::Null => return Attempt::Done(block),
                Fallback::Abort => out_of_memory(size),
                Fallback::Allocator(NULL_ALLOCATOR) => unnamed,
                Fallback::Allocator(next) => next,
            };
            let Some(ours) = self.find(next) else { return Attempt::PassedOn(next) };
            allocator = ours;
        }
    }

    /// Null if the allocator's own memory cannot provide it. Its pool gets `credit` back in the same step.
    fn take(self, allocator: &'static Allocator, alignment: usize, size: usize, credit: usize) -> Pointer {
        let Some(kind) = allocator.traits.kind else {
            // SAFETY: the handle is libgomp's, and has a null fallback.
            return unsafe { self.0.omp_aligned_alloc(alignment, size, allocator.handle()) };
        };
        let alignment = alignment.max(allocator.traits.alignment);
        let charge = blocks::charge_for(alignment, size).filter(|&charge| allocator.charge(charge, credit));
        let Some(charge) = charge else { return ptr::null_mut() };
        Block::allocate(allocator, kind, alignment, size, charge).unwrap_or_else(|| {
            allocator.refund(charge, credit);
            ptr::null_mut()
        })
    }

    /// Unless `new` is null, copies `old` there and frees it. Returns `new`.
    ///
    /// # Safety
    /// `old` is live, and `new` is null or has `size` bytes.
    unsafe fn move_to(self, new: Pointer, old: Pointer, size: usize, credit: usize) -> Pointer {
        if !new.is_null() {
            // SAFETY: by the caller, and the old size is from the block's owner.
            unsafe {
                let old_size = Block::at(old).map_or_else(|| Header::of(old).capacity(old), |ours| ours.size);
                new.cast::<u8>().copy_from_nonoverlapping(old.cast(), old_size.min(size));
                self.free(old, credit);
            }
        }
        new
    }
}

fn out_of_memory(size: usize) -> ! {
    fatal(format_args!("Out of memory allocating {size} bytes"))
}
