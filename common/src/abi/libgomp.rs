//! A libgomp in this process. There may be several, since Python packages bring renamed copies.

use std::ffi::{CStr, CString};
use std::ops::Range;

use super::release::Release;
use crate::base::loader::{self, Object};
use crate::base::settings;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Libgomp {
    pub release: &'static Release,
    /// Where it is loaded; if it is static, the whole file that it is part of.
    pub extent: Range<usize>,
}

impl Libgomp {
    /// `None` for any object but a shared libgomp of a known release.
    pub fn of(object: Object) -> Option<Self> {
        let release = Release::that(|name, version| object.defines(name, version))?;
        Self::is_any(object).then(|| Self { release, extent: object.extent() })
    }

    /// Whether it is a libgomp of any release. LLVM's runtime has many of its symbols, but none for offloading.
    pub fn is_any(object: Object) -> bool {
        object.defines(c"GOMP_offload_register_ver", c"GOMP_4.5")
    }

    /// Without offload targets, as in conda's, the code that loads plugins is compiled out, and its message too.
    pub fn opens_plugins(object: Object) -> bool {
        object.segments(libc::PT_LOAD, libc::PF_R).any(|segment| {
            let start = std::ptr::with_exposed_provenance::<u8>(segment.start);
            let is_constant = !object.segments(libc::PT_LOAD, libc::PF_W).any(|data| data == segment);
            // SAFETY: the segment is mapped and readable, and nothing writes it.
            is_constant
                && memchr::memmem::find(
                    unsafe { std::slice::from_raw_parts(start, segment.len()) },
                    b"plugin version mismatch",
                )
                .is_some()
        })
    }

    /// The libgomp that holds the instruction at `code`.
    pub fn containing(code: usize) -> Option<Self> {
        loader::with_object_at(code, |object| {
            Self::of(object).or_else(|| Some(Self { release: declared_release()?, extent: object.extent() }))
        })
    }

    /// Tells it from the others in the process.
    pub fn id(&self) -> usize {
        self.extent.start
    }

    /// Keeps a `dlclose` from unloading it, as the stock plugins do by linking to it. This takes the
    /// loader's lock.
    pub fn keep_loaded(&self) {
        if let Some(name) = loader::with_object_at(self.id(), |object| Some(CString::from(object.name))) {
            // SAFETY: the name is the loader's own, and `RTLD_NOLOAD` runs no code.
            unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        }
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        let symbol = loader::with_object_at(self.id(), |object| object.symbol(name))?;
        // SAFETY: by the caller.
        Some(unsafe { std::mem::transmute_copy(&symbol) })
    }
}

/// The release that the user names, for a static libgomp, which has no symbol versions.
pub fn declared_release() -> Option<&'static Release> {
    settings::count(c"GOMPX_LIBGOMP_VERSION", Release::OLDEST.number..=Release::NEWEST.number)
        .and_then(Release::numbered)
}
