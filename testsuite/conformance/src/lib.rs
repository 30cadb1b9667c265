//! Runs GCC's libgomp testsuite through gompx's plugins and GCC's own. See `docs/internals/conformance.md`.

pub mod catalog;
pub mod compare;
pub mod compiler;
mod dg;
pub mod expected;
mod features;
pub mod parallel;
pub mod process;
pub mod session;
pub mod setup;
mod store;
pub mod summary;
pub mod variable;
pub mod verdict;
