//! The OpenMP runtimes behind this library. A process may have several: Python's packages bring renamed
//! copies of libgomp, and LLVM's runtime.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use gompx_common::abi::libgomp::Libgomp;
use gompx_common::abi::release::Ability;
use gompx_common::base::loader::{self, Object};

use crate::allocators::{Handle, Trait};

pub type Pointer = *mut c_void;
pub type Sizes = *const usize;

/// Any object that defines one of the functions below.
pub struct Runtime {
    /// Its place in [`LOADED`].
    pub index: u8,
    pub extent: Range<usize>,
    /// `None` for any other runtime, whose calls are only passed on.
    pub libgomp: Option<Libgomp>,
    /// Zero for one that it lacks.
    functions: [usize; Function::ALL.len()],
}

/// None is ever freed.
static LOADED: [AtomicPtr<Runtime>; 63] = [const { AtomicPtr::new(ptr::null_mut()) }; 63];
static SERVED: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());

#[inline]
fn load(place: &AtomicPtr<Runtime>) -> Option<&'static Runtime> {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { place.load(Ordering::Acquire).as_ref() }
}

/// The libgomp whose constructs the companion serves.
///
/// # Panics
/// Before there is one. Routing makes sure of it for the functions that need it.
#[inline]
pub fn served() -> &'static Runtime {
    load(&SERVED).expect("a libgomp is being served")
}

impl Runtime {
    /// `None` if there are too many. The loader shows its objects to one thread at a time, so no two add one.
    pub fn of(object: Object) -> Option<&'static Self> {
        let extent = object.extent();
        LOADED.iter().filter_map(load).find(|runtime| runtime.extent == extent).or_else(|| {
            let (index, place) = (0..).zip(&LOADED).find(|(_, place)| load(place).is_none())?;
            let functions =
                Function::ALL.map(|it| object.symbol(it.name()).map_or(0, Pointer::expose_provenance));
            let new = Self { index, extent, libgomp: Libgomp::of(object), functions };
            place.store(Box::into_raw(Box::new(new)), Ordering::Release);
            load(place)
        })
    }

    #[inline]
    pub fn at(index: u8) -> Option<&'static Self> {
        load(LOADED.get(usize::from(index))?)
    }

    /// The one that is served, or else the first libgomp, which is served from now on.
    pub fn served_or_first() -> Option<&'static Self> {
        let first = || loader::find_map(|object| Libgomp::of(object).and_then(|_| Self::of(object)));
        load(&SERVED).or_else(|| first().filter(|runtime| runtime.serve()))
    }

    /// Forgets those that `dlclose` has unloaded.
    pub fn forget_unless(is_loaded: impl Fn(usize) -> bool) {
        for place in LOADED.iter().chain([&SERVED]) {
            if load(place).is_some_and(|runtime| !is_loaded(runtime.extent.start)) {
                place.store(ptr::null_mut(), Ordering::Release);
            }
        }
    }

    /// Whether this is the libgomp that is served. The first that needs it becomes that one.
    #[inline]
    pub fn serve(&'static self) -> bool {
        load(&SERVED).map_or_else(|| self.start_serving(), |served| ptr::eq(served, self))
    }

    #[cold]
    fn start_serving(&'static self) -> bool {
        if self.libgomp.is_some() && !crate::routing::has_a_tool_behind() {
            let (none, this) = (ptr::null_mut(), ptr::from_ref(self).cast_mut());
            let _ = SERVED.compare_exchange(none, this, Ordering::Release, Ordering::Relaxed);
        }
        ptr::eq(SERVED.load(Ordering::Relaxed), self)
    }

    pub fn has(&self, ability: Ability) -> bool {
        self.libgomp.as_ref().is_some_and(|libgomp| libgomp.release.has(ability))
    }

    #[inline]
    pub fn address_of(&self, function: Function) -> Option<*const ()> {
        Some(ptr::with_exposed_provenance(self.functions[function as usize]))
            .filter(|it: &*const ()| !it.is_null())
    }
}

/// Declares [`Function`], and for each one a method that calls it. Routing brings a call here only if
/// the runtime has it, and every known libgomp has those that the companion calls of its own accord.
/// Those that are `only_observed` get no method, but their exports are defined here.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)* only_observed { $($observed:ident,)* }) => {
        $(crate::routing::stub!($observed);)*

        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Function {
            $($name,)*
            $($observed,)*
        }

        impl Function {
            pub const ALL: [Self; [$(Self::$name,)* $(Self::$observed),*].len()] =
                [$(Self::$name,)* $(Self::$observed),*];

            pub fn name(self) -> &'static CStr {
                static NAMES: [&str; Function::ALL.len()] =
                    [$(concat!(stringify!($name), "\0"),)* $(concat!(stringify!($observed), "\0")),*];
                CStr::from_bytes_with_nul(NAMES[self as usize].as_bytes()).unwrap_or_default()
            }
        }

        /// The types of the functions.
        #[allow(non_camel_case_types, dead_code)]
        pub mod prototypes {
            use super::*;

            $(pub type $name = unsafe extern "C" fn($($type),*) $(-> $result)?;)*
        }

        #[allow(non_snake_case, dead_code, clippy::too_many_arguments)]
        impl Runtime {$(
            #[inline]
            pub unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
                let address = self.address_of(Function::$name).expect(concat!("libgomp has ", stringify!($name)));
                // SAFETY: the declaration follows libgomp's, and the caller keeps the function's contract.
                unsafe { std::mem::transmute::<*const (), prototypes::$name>(address)($($argument),*) }
            }
        )*}
    };
}

functions! {
    fn GOMP_offload_register_ver(version: c_uint, host_table: Pointer, kind: c_int, data: Pointer);
    fn GOMP_offload_unregister_ver(version: c_uint, host_table: Pointer, kind: c_int, data: Pointer);
    fn GOMP_target_ext(
        device: c_int, function: Pointer, count: usize, addresses: *mut usize, sizes: Sizes, kinds: *const u16,
        flags: c_uint, depend: Pointer, args: Pointer
    );
    fn GOMP_target_data_ext(device: c_int, count: usize, addresses: *mut usize, sizes: Sizes, kinds: *const u16);
    fn GOMP_target_update_ext(
        device: c_int, count: usize, addresses: *mut usize, sizes: Sizes, kinds: *const u16, flags: c_uint, depend: Pointer
    );
    fn GOMP_target_enter_exit_data(
        device: c_int, count: usize, addresses: *mut usize, sizes: Sizes, kinds: *const u16, flags: c_uint, depend: Pointer
    );
    fn GOMP_target_end_data();
    fn GOMP_taskwait_depend(depend: Pointer);
    fn GOMP_taskwait();
    fn GOMP_taskgroup_end();
    fn GOACC_data_start(inverted_flags: c_int, count: usize, addresses: *mut usize, sizes: Sizes, kinds: *const u16);

    fn acc_copyin(address: usize, size: usize) -> Pointer;
    fn acc_create(address: usize, size: usize) -> Pointer;
    fn acc_delete(address: usize, size: usize);
    fn acc_get_device_type() -> c_int;
    fn acc_get_device_num(device_type: c_int) -> c_int;
    fn acc_deviceptr(address: usize) -> usize;

    fn omp_get_level() -> c_int;
    fn omp_get_num_threads() -> c_int;
    fn omp_in_explicit_task() -> c_int;
    fn omp_get_num_devices() -> c_int;
    fn omp_get_default_device() -> c_int;
    fn omp_get_default_device_() -> c_int;
    fn omp_set_default_device(device: c_int);
    fn omp_target_alloc(size: usize, device: c_int) -> Pointer;
    fn omp_target_free(block: Pointer, device: c_int);
    fn omp_target_is_present(address: usize, device: c_int) -> c_int;
    fn omp_target_is_accessible(address: usize, size: usize, device: c_int) -> c_int;
    fn omp_get_mapped_ptr(address: usize, device: c_int) -> usize;
    fn omp_target_associate_ptr(host: usize, on_device: usize, size: usize, offset: usize, device: c_int) -> c_int;
    fn omp_target_disassociate_ptr(host: usize, device: c_int) -> c_int;
    fn omp_target_memcpy(
        to: Pointer, from: Pointer, size: usize, to_offset: usize, from_offset: usize, to_device: c_int, from_device: c_int
    ) -> c_int;
    fn omp_target_memcpy_async(
        to: Pointer, from: Pointer, size: usize, to_offset: usize, from_offset: usize, to_device: c_int, from_device: c_int,
        depend_count: c_int, depend: Pointer
    ) -> c_int;
    fn omp_target_memcpy_rect(
        to: Pointer, from: Pointer, element: usize, rank: c_int, volume: Sizes, to_offsets: Sizes, from_offsets: Sizes,
        to_shape: Sizes, from_shape: Sizes, to_device: c_int, from_device: c_int
    ) -> c_int;
    fn omp_target_memcpy_rect_async(
        to: Pointer, from: Pointer, element: usize, rank: c_int, volume: Sizes, to_offsets: Sizes, from_offsets: Sizes,
        to_shape: Sizes, from_shape: Sizes, to_device: c_int, from_device: c_int, depend_count: c_int, depend: Pointer
    ) -> c_int;

    fn omp_init_allocator(space: usize, count: c_int, traits: *const Trait) -> Handle;
    fn omp_init_allocator_(space: &usize, count: &i32, traits: *const Trait) -> Handle;
    fn omp_init_allocator_8_(space: &usize, count: &i64, traits: *const Trait) -> Handle;
    fn omp_destroy_allocator(allocator: Handle);
    fn omp_destroy_allocator_(allocator: &Handle);
    fn omp_get_default_allocator() -> Handle;
    fn GOMP_alloc(alignment: usize, size: usize, allocator: Handle) -> Pointer;
    fn omp_alloc(size: usize, allocator: Handle) -> Pointer;
    fn omp_calloc(count: usize, size: usize, allocator: Handle) -> Pointer;
    fn omp_aligned_alloc(alignment: usize, size: usize, allocator: Handle) -> Pointer;
    fn omp_aligned_calloc(alignment: usize, count: usize, size: usize, allocator: Handle) -> Pointer;
    fn omp_realloc(block: Pointer, size: usize, allocator: Handle, old_allocator: Handle) -> Pointer;
    fn GOMP_free(block: Pointer, allocator: Handle);
    fn omp_free(block: Pointer, allocator: Handle);

    only_observed {
        GOACC_parallel_keyed, GOACC_data_end, GOACC_update, GOACC_enter_data, GOACC_exit_data,
        GOACC_enter_exit_data, GOACC_declare, GOACC_wait, acc_copyin_async, acc_pcopyin, acc_present_or_copyin,
        acc_create_async, acc_pcreate, acc_present_or_create, acc_copyout, acc_copyout_async,
        acc_copyout_finalize, acc_copyout_finalize_async, acc_delete_async, acc_delete_finalize,
        acc_delete_finalize_async, acc_update_device, acc_update_device_async, acc_update_self,
        acc_update_self_async, acc_attach, acc_attach_async, acc_detach, acc_detach_async, acc_detach_finalize,
        acc_detach_finalize_async, acc_map_data, acc_unmap_data, acc_malloc, acc_free, acc_memcpy_to_device,
        acc_memcpy_to_device_async, acc_memcpy_from_device, acc_memcpy_from_device_async, acc_memcpy_device,
        acc_memcpy_device_async, acc_wait, acc_wait_async, acc_wait_all, acc_wait_all_async, acc_async_wait,
        acc_async_wait_all, acc_async_test, acc_async_test_all,
    }
}
