//! Objects that C code names by a number.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use gompx_sim_core::process::lock;

use super::{Error, Result};

/// Handles are never reused or shared between tables, so a stale or muddled one is always caught.
pub struct Handles<T> {
    objects: Mutex<HashMap<u64, Arc<T>>>,
    unknown: Error,
}

pub fn fresh_handle() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0x5151_0000_0000);
    NEXT.fetch_add(64, Ordering::Relaxed)
}

impl<T> Handles<T> {
    pub fn new(unknown: Error) -> Self {
        Self { objects: Mutex::default(), unknown }
    }

    pub fn add(&self, object: T) -> u64 {
        let handle = fresh_handle();
        self.insert(handle, Arc::new(object));
        handle
    }

    pub fn insert(&self, handle: u64, object: Arc<T>) {
        lock(&self.objects).insert(handle, object);
    }

    pub fn get(&self, handle: u64) -> Result<Arc<T>> {
        lock(&self.objects).get(&handle).cloned().ok_or(self.unknown)
    }

    pub fn remove(&self, handle: u64) -> Result<Arc<T>> {
        lock(&self.objects).remove(&handle).ok_or(self.unknown)
    }

    pub fn handles(&self) -> Vec<u64> {
        lock(&self.objects).keys().copied().collect()
    }
}
