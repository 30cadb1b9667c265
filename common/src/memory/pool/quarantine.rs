//! `GOMPX_POOL_QUARANTINE`: keeps a device's pool from hiding a use of freed memory.
//!
//! The latest frees are not reused while the slabs have other room, so it costs no driver calls. A driver that
//! checks kernels' accesses may ask to be told which blocks are dead, as Valgrind does of an allocator.

use std::ffi::c_void;

use crate::abi::vendor::Vendor;
use crate::base::address::Span;
use crate::base::{loader, settings};

const FREES: usize = 64;

type Annotate = extern "C" fn(start: u64, len: u64, is_dead: bool);

#[derive(Default)]
pub struct Quarantine {
    pub(super) frees: usize,
    annotate: Option<Annotate>,
}

impl Quarantine {
    pub fn from_settings(vendor: &Vendor) -> Self {
        if settings::switch(c"GOMPX_POOL_QUARANTINE") != Some(true) {
            return Self::default();
        }
        let symbol = loader::symbol_in(vendor.driver, c"gompx_annotate_pool");
        // SAFETY: the symbol has that type, and a driver is never unloaded.
        let annotate = symbol.map(|it| unsafe { std::mem::transmute::<*mut c_void, Annotate>(it) });
        Self { frees: FREES, annotate }
    }

    #[inline(always)]
    pub(super) fn tell(&self, block: impl FnOnce() -> Span, is_dead: bool) {
        if let Some(annotate) = self.annotate {
            let block = block();
            annotate(block.start.as_ptr().addr() as u64, block.len, is_dead);
        }
    }
}
