//! What the software GPUs share: machines, memory, scheduling and counters.
//!
//! Nothing here is shared with the plugins, so that one mistake cannot sit on both sides.

pub mod check;
pub mod engine;
pub mod fault;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod grid;
pub mod injection;
pub mod machine;
pub mod memory;
pub mod process;
pub mod setup;
pub mod stats;
pub mod traffic;
pub mod visible;

pub use fastrand::Rng;
