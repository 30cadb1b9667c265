//! Which libgomp has loaded the plugin.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;

use crate::{link, settings};

/// For each release, newest first, a symbol that it introduced and that symbol's version.
const MARKERS: [(u32, &CStr, &CStr); 5] = [
    (16, c"omp_target_memset", c"GOMP_6.0.1"),
    (15, c"omp_get_uid_from_device", c"GOMP_6.0"),
    (14, c"GOMP_add_alloc", c"GOMP_5.1.2"),
    (13, c"GOMP_PLUGIN_target_rev", c"GOMP_PLUGIN_1.4"),
    (12, c"GOMP_teams4", c"GOMP_5.1"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Libgomp {
    /// The GCC release. Later ones look like 16.
    pub release: u32,
    /// Where it is loaded, which tells two libgomps in one process apart.
    pub base: usize,
}

impl Libgomp {
    /// The shared libgomp that holds the instruction at `code`.
    ///
    /// Going by the caller also finds one that was renamed, or opened with `RTLD_LOCAL`.
    pub fn containing(code: *const c_void) -> Option<Self> {
        let object = object_at(code)?;
        // SAFETY: the name comes from the loader, and `RTLD_NOLOAD` runs no code.
        let handle = unsafe { libc::dlopen(object.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if handle.is_null() {
            return None;
        }
        let defines = |name: &CStr, version: &CStr| {
            // SAFETY: the handle is open, and both names are C strings.
            let symbol = unsafe { libc::dlvsym(handle, name.as_ptr(), version.as_ptr()) };
            // The search goes on into the object's dependencies.
            object_at(symbol).is_some_and(|owner| owner.dli_fbase == object.dli_fbase)
        };
        let release = Self::release_that(defines);
        // SAFETY: this undoes only our own `dlopen`.
        unsafe { libc::dlclose(handle) };
        release.map(|release| Self { release, base: object.dli_fbase.addr() })
    }

    /// The release of a libgomp that `defines` a symbol in a version. `None` before 12.
    pub fn release_that(defines: impl Fn(&CStr, &CStr) -> bool) -> Option<u32> {
        MARKERS.into_iter().find(|&(_, name, version)| defines(name, version)).map(|(release, ..)| release)
    }

    /// The release that the user names, for a static libgomp, which has no symbol versions.
    pub fn declared() -> Option<Self> {
        settings::count(c"GOMPX_LIBGOMP_VERSION", 12..=16).map(|release| Self { release, base: 0 })
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub(super) unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the loader's names are C strings, and the rest is by the caller.
        unsafe {
            let symbol = match object_at(std::ptr::without_provenance(self.base)) {
                Some(object) => link::loaded_symbol(CStr::from_ptr(object.dli_fname), name),
                None => libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()),
            };
            (!symbol.is_null()).then(|| std::mem::transmute_copy(&symbol))
        }
    }

    /// What `GOMP_OFFLOAD_version` must answer.
    pub fn plugin_version(self) -> u32 {
        (self.release - 11).min(3)
    }

    pub fn passes_requirements(self) -> bool {
        self.release >= 13
    }

    pub fn takes_reverse_table(self) -> bool {
        self.release >= 13
    }

    /// Whether it puts the pointers of an OpenACC region on the device itself.
    pub fn uploads_openacc_arguments(self) -> bool {
        self.release >= 13
    }

    pub fn passes_indirect_functions(self) -> bool {
        self.release >= 14
    }

    /// Whether it stops copying by itself when the program requires shared memory.
    pub fn shares_when_required(self) -> bool {
        self.release >= 15
    }

    /// In its shared-memory mode. From 16, nothing that the program has mapped counts as present.
    pub fn calls_that_fail_when_sharing(self) -> &'static [&'static str] {
        let calls = &["omp_target_associate_ptr", "omp_get_mapped_ptr", "omp_target_is_present"];
        if self.release >= 16 { calls } else { &calls[..1] }
    }

    pub fn icv_bytes(self) -> u64 {
        if self.release >= 13 { 16 } else { 4 }
    }
}

fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut object = MaybeUninit::uninit();
    // SAFETY: `dladdr` accepts any address, and fills `object` when it succeeds.
    unsafe { (libc::dladdr(address, object.as_mut_ptr()) != 0).then(|| object.assume_init()) }
}
