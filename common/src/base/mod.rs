//! Addresses, errors, settings, and what a guest in someone else's process needs.

pub mod address;
pub(crate) mod clock;
pub mod error;
pub mod fork;
pub mod library;
pub mod loader;
pub mod log;
pub mod pages;
pub mod settings;
pub mod spans;
pub mod stack;
mod symbols;
pub mod sync;
pub mod thread;
pub(crate) mod worker;
