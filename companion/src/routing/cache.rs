//! Where the calls from each page of code have gone. It takes no lock, so a child of `fork` can always use it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::runtime::{Function, Runtime};

const SLOTS: usize = 1 << 11;
/// An entry is in one of this many slots, from the one that its key hashes to.
const WINDOW: usize = 8;
const PAGE_BITS: u32 = 12;
const FUNCTION_BITS: u32 = 7;
const _: () = assert!(Function::ALL.len() <= 1 << FUNCTION_BITS);

/// An entry's low byte is a runtime's index, or `UNKNOWN`, and this flag.
const GUESSED: u64 = 0x80;
const UNKNOWN: u8 = 0x7f;

/// Each is zero, or a key and that byte.
static ENTRIES: [AtomicU64; SLOTS + WINDOW] = [const { AtomicU64::new(0) }; SLOTS + WINDOW];

#[derive(Clone, Copy)]
pub enum Route {
    /// The caller is known, and would have reached this runtime.
    Exact(&'static Runtime),
    /// The caller is not known, but any that is loaded would have.
    Common(&'static Runtime),
    /// The caller is not known, and it matters.
    Ambiguous,
}

#[inline]
pub fn get(function: Function, caller: usize) -> Option<Route> {
    let key = key(function, caller);
    let entry = window(key).iter().map(|slot| slot.load(Acquire)).find(|entry| entry >> 8 == key)?;
    match (entry & GUESSED != 0, entry as u8 & !(GUESSED as u8)) {
        (false, index) => Runtime::at(index).map(Route::Exact),
        (true, UNKNOWN) => Some(Route::Ambiguous),
        (true, index) => Runtime::at(index).map(Route::Common),
    }
}

pub fn insert(function: Function, caller: usize, route: Route) {
    let byte = match route {
        Route::Exact(runtime) => runtime.index.into(),
        Route::Common(runtime) => GUESSED | u64::from(runtime.index),
        Route::Ambiguous => GUESSED | u64::from(UNKNOWN),
    };
    let key = key(function, caller);
    let slots = window(key);
    let free = slots.iter().find(|slot| [0, key].contains(&(slot.load(Relaxed) >> 8)));
    free.unwrap_or(&slots[0]).store(key << 8 | byte, Release);
}

/// A new library may be a caller that goes elsewhere.
pub fn forget_guesses() {
    forget(|entry| entry & GUESSED != 0);
}

/// The next library may be loaded where one has been unloaded. Call it after [`Runtime::forget_unless`].
pub fn forget_unless(is_loaded: impl Fn(usize) -> bool) {
    forget(|entry| {
        let page = (entry >> 8 >> FUNCTION_BITS << PAGE_BITS) as usize;
        entry & GUESSED != 0 || Runtime::at(entry as u8).is_none() || !is_loaded(page)
    });
}

fn forget(is_stale: impl Fn(u64) -> bool) {
    for slot in &ENTRIES {
        let entry = slot.load(Relaxed);
        if entry != 0 && is_stale(entry) {
            slot.store(0, Relaxed);
        }
    }
}

#[inline]
fn key(function: Function, caller: usize) -> u64 {
    (caller as u64 >> PAGE_BITS) << FUNCTION_BITS | function as u64
}

#[inline]
fn window(key: u64) -> &'static [AtomicU64] {
    let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2())) as usize;
    &ENTRIES[first..first + WINDOW]
}
