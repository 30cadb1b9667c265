//! What GCC defines: libgomp's releases, the vendors, images and launches.

pub mod amdgcn;
pub mod image;
pub mod launch;
pub mod libgomp;
pub mod program;
pub mod release;
pub mod requires;
pub mod vendor;
