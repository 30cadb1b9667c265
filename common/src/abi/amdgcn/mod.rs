//! Which AMD code runs on which GPU. The plugin and `gompx doctor` must agree on that.

pub mod isa;
pub mod target;
