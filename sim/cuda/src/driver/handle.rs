//! Opaque handles. They are numbers that are never reused, so a stale one is always noticed.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use cudarc::driver::sys::CUresult::CUDA_ERROR_INVALID_HANDLE;
use gompx_sim_core::process::lock;

use super::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub const NULL: Self = Self(0);

    pub fn fresh() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
        Self(NEXT.fetch_add(16, Ordering::Relaxed))
    }
}

/// The live objects of one kind.
pub struct Handles<T>(Mutex<BTreeMap<Handle, T>>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Handles<T> {
    pub fn add(&self, object: T) -> Handle {
        self.insert(Handle::fresh(), object)
    }

    pub fn insert(&self, handle: Handle, object: T) -> Handle {
        lock(&self.0).insert(handle, object);
        handle
    }

    pub fn get(&self, handle: Handle) -> Result<T> {
        lock(&self.0).get(&handle).cloned().ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    pub fn remove(&self, handle: Handle) -> Result<T> {
        lock(&self.0).remove(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    pub fn remove_where(&self, is_dead: impl Fn(&T) -> bool) {
        lock(&self.0).retain(|_, object| !is_dead(object));
    }

    pub fn find_map<R>(&self, mut visit: impl FnMut(Handle, &T) -> Option<R>) -> Option<R> {
        lock(&self.0).iter().find_map(|(&handle, object)| visit(handle, object))
    }
}
