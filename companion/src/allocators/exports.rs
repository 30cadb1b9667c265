//! Every entry point that takes an allocator: libgomp would dereference a handle that it does not know.

#![expect(non_snake_case, reason = "they have libgomp's names")]

use std::ffi::c_int;
use std::{ptr, slice};

use super::registry::Allocator;
use super::traits::{Handle, Trait};
use super::{Allocators, out_of_memory};
use crate::routing;
use crate::runtime::Pointer;

/// Defines each function, whose body gets the allocators of the libgomp that was called.
macro_rules! entry_points {
    (|$called:ident| $(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            let $called = Allocators(routing::called());
            // SAFETY: the C caller keeps the contract of the function.
            unsafe { $body }
        }
    )*};
}

impl Allocators {
    unsafe fn init(self, space: usize, count: c_int, traits: *const Trait) -> Handle {
        // SAFETY: the caller passes `count` traits.
        unsafe {
            let given = if count > 0 { slice::from_raw_parts(traits, count as usize) } else { &[] };
            self.create(space, given).unwrap_or_else(|| self.0.omp_init_allocator(space, count, traits))
        }
    }

    unsafe fn destroy(self, allocator: Handle) {
        Allocator::unregister(allocator);
        // SAFETY: the caller's own call.
        unsafe { self.0.omp_destroy_allocator(allocator) }
    }

    fn allocate_zeroed(
        self,
        alignment: usize,
        count: usize,
        size: usize,
        allocator: Handle,
    ) -> Option<Pointer> {
        let bytes = count.saturating_mul(size);
        let block = self.allocate(alignment, bytes, allocator)?;
        if !block.is_null() {
            // SAFETY: the block is new, and this large.
            unsafe { block.cast::<u8>().write_bytes(0, bytes) };
        }
        Some(block)
    }

    #[inline]
    unsafe fn free_unless_null(self, block: Pointer) {
        if !block.is_null() {
            // SAFETY: the caller's own call.
            unsafe { self.free(block, 0) }
        }
    }
}

entry_points! { |called|
    fn omp_init_allocator(space: usize, count: c_int, traits: *const Trait) -> Handle {
        called.init(space, count, traits)
    }
    fn omp_init_allocator_(space: &usize, count: &i32, traits: *const Trait) -> Handle {
        called.init(*space, *count, traits)
    }
    fn omp_init_allocator_8_(space: &usize, count: &i64, traits: *const Trait) -> Handle {
        called.init(*space, *count as c_int, traits)
    }
    fn omp_destroy_allocator(allocator: Handle) {
        called.destroy(allocator)
    }
    fn omp_destroy_allocator_(allocator: &Handle) {
        called.destroy(*allocator)
    }
    fn omp_alloc(size: usize, allocator: Handle) -> Pointer {
        called.allocate(1, size, allocator).unwrap_or_else(|| called.0.omp_alloc(size, allocator))
    }
    fn omp_aligned_alloc(alignment: usize, size: usize, allocator: Handle) -> Pointer {
        called.allocate(alignment, size, allocator).unwrap_or_else(|| called.0.omp_aligned_alloc(alignment, size, allocator))
    }
    fn omp_calloc(count: usize, size: usize, allocator: Handle) -> Pointer {
        called.allocate_zeroed(1, count, size, allocator).unwrap_or_else(|| called.0.omp_calloc(count, size, allocator))
    }
    fn omp_aligned_calloc(alignment: usize, count: usize, size: usize, allocator: Handle) -> Pointer {
        let block = called.allocate_zeroed(alignment, count, size, allocator);
        block.unwrap_or_else(|| called.0.omp_aligned_calloc(alignment, count, size, allocator))
    }
    fn GOMP_alloc(alignment: usize, size: usize, allocator: Handle) -> Pointer {
        match called.allocate(alignment, size, allocator) {
            Some(block) if block.is_null() && size > 0 => out_of_memory(size),
            Some(block) => block,
            None => called.0.GOMP_alloc(alignment, size, allocator),
        }
    }
    fn omp_realloc(block: Pointer, size: usize, allocator: Handle, _old_allocator: Handle) -> Pointer {
        if block.is_null() {
            called.allocate(1, size, allocator).unwrap_or_else(|| called.0.omp_alloc(size, allocator))
        } else if size == 0 {
            called.free(block, 0);
            ptr::null_mut()
        } else {
            called.reallocate(block, size, allocator)
        }
    }
    fn omp_free(block: Pointer, _allocator: Handle) {
        called.free_unless_null(block)
    }
    fn GOMP_free(block: Pointer, _allocator: Handle) {
        called.free_unless_null(block)
    }
}
