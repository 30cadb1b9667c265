//! What is true of every GPU: libgomp's plugin interface over a vendor's driver.
//!
//! A vendor crate implements the traits of [`driver`] and invokes [`export_plugin!`].
//!
//! The modules are layers, listed here from the bottom up. Each imports only those before it, which
//! `tests/layers.rs` checks against this list.

// Addresses, errors, settings, and what a guest in someone else's process needs.
pub mod base;

// What GCC defines: libgomp's releases, the vendors, images and launches.
pub mod abi;

// What each device can do with memory, and the decision whether it copies or shares.
pub mod sharing;

// The traits that a vendor crate implements.
pub mod driver;

// The pool, the pinned and managed heaps, and the buffers of copies.
pub mod memory;

// Reports, traces, and what profilers are told.
pub mod events;

// How the two plugins and the companion call one another.
pub mod link;

// A device's life, images, launches and queues.
mod device;

// The `GOMP_OFFLOAD_*` functions, where the differences between releases end.
pub mod boundary;

// Model checks of the layers below the boundary.
#[cfg(all(test, feature = "model"))]
mod model;
