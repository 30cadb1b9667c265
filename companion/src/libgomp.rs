//! The real libgomp, behind this library.

use std::ffi::{CStr, CString, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use gompx_common::boundary::Libgomp;
use gompx_common::link::loaded_symbol;
use gompx_common::program::LoadedObject;

use crate::traits::{Handle, Trait};

/// The release, or 0 for an OpenMP runtime that is not libgomp 12 or later.
pub fn release() -> u32 {
    static RELEASE: LazyLock<u32> =
        LazyLock::new(|| Libgomp::containing(find(c"GOMP_target_ext")).map_or(0, |libgomp| libgomp.release));
    *RELEASE
}

/// `RTLD_NEXT` misses a libgomp that was opened with `RTLD_LOCAL`, as Python's are.
fn find(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    let next = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    if !next.is_null() {
        return next;
    }
    let usual = loaded_symbol(c"libgomp.so.1", name);
    if !usual.is_null() {
        return usual;
    }
    // Python wheels rename theirs to libgomp-HASH.so.1.
    let paths = LoadedObject::all().into_iter().map(|object| object.path);
    let renamed =
        paths.filter(|path| path.file_name().is_some_and(|file| file.as_bytes().starts_with(b"libgomp-")));
    let names = renamed.filter_map(|path| CString::new(path.as_os_str().as_bytes()).ok());
    names.map(|library| loaded_symbol(&library, name)).find(|symbol| !symbol.is_null()).unwrap_or(usual)
}

/// Defines a function that calls its namesake, which is looked up at the first call: libgomp's own
/// constructor calls here, before this library's has run.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
            type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
            static REAL: LazyLock<Option<Function>> = LazyLock::new(|| {
                let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap_or_default();
                // SAFETY: the declaration follows libgomp's, and null becomes `None`.
                unsafe { std::mem::transmute::<*mut c_void, Option<Function>>(find(name)) }
            });
            let real = REAL.unwrap_or_else(|| crate::fatal(concat!("this libgomp has no ", stringify!($name))));
            // SAFETY: the caller keeps the function's contract.
            unsafe { real($($argument),*) }
        }
    )*};
}

pub type Pointer = *mut c_void;
pub type Sizes = *const usize;

forward! {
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
    fn GOMP_taskwait_depend(depend: Pointer);
    fn GOACC_data_start(inverted_flags: c_int, count: usize, addresses: *mut usize, sizes: Sizes, kinds: *const u16);

    fn acc_copyin(address: usize, size: usize) -> Pointer;
    fn acc_create(address: usize, size: usize) -> Pointer;
    fn acc_delete(address: usize, size: usize);

    fn omp_get_num_devices() -> c_int;
    fn omp_get_default_device() -> c_int;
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
    fn omp_destroy_allocator(allocator: Handle);
    fn omp_get_default_allocator() -> Handle;
    fn GOMP_alloc(alignment: usize, size: usize, allocator: Handle) -> Pointer;
    fn omp_alloc(size: usize, allocator: Handle) -> Pointer;
    fn omp_calloc(count: usize, size: usize, allocator: Handle) -> Pointer;
    fn omp_aligned_alloc(alignment: usize, size: usize, allocator: Handle) -> Pointer;
    fn omp_aligned_calloc(alignment: usize, count: usize, size: usize, allocator: Handle) -> Pointer;
    fn omp_realloc(block: Pointer, size: usize, allocator: Handle, old_allocator: Handle) -> Pointer;
    fn omp_free(block: Pointer, allocator: Handle);
}
