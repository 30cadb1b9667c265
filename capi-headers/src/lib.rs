//! The C boundary: libgomp's plugin ABI and the HSA runtime's API.

pub mod hsa;
