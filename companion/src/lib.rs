//! libgompx.so.1: the `omp_*` and `GOMP_*` calls that never reach a plugin.
//!
//! It comes before every OpenMP runtime in the search order, so the program's calls arrive here first.
//! It serves one libgomp, and [passes on](routing) each call that is meant for another runtime. For that
//! libgomp it keeps the shared-memory flag off, and on a device that shares, rewrites each map so that
//! the host's address is passed as it is. Unless gompx's plugins are in use, it changes nothing.

mod allocators;
mod api;
mod check;
mod constructs;
mod devices;
mod ended_teams;
mod host_fallback;
mod host_table;
mod images;
mod ledger;
mod loaded_files;
mod mandatory;
mod maps;
mod nowait;
mod observe;
mod plugins;
mod routines;
mod routing;
mod runtime;
mod separate;
mod source;
mod zero_copy;

use std::fmt::Display;
use std::sync::OnceLock;

/// Ends the program as libgomp does. No lock may be held, since exit handlers come back here.
fn fatal(message: impl Display) -> ! {
    gompx_common::base::log::error(message);
    std::process::exit(libc::EXIT_FAILURE)
}

/// As `get_or_init`, but threads that come together each run `make`, and none waits for another.
/// This is for work that takes the loader's lock, which a thread that waited might be holding.
fn get_or_race<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let made = make();
        cell.get_or_init(|| made)
    })
}
