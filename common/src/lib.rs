//! What is true of every GPU: libgomp's plugin interface over one driver trait.
//!
//! A vendor crate implements [`driver::Driver`] and invokes [`export_plugin!`]. Calls then travel
//! from [`boundary`], which alone knows the C types and libgomp's releases, through `plugin`, which
//! chooses the devices, to `device`, which owns one GPU's images, memory and launches.
//! OpenACC's asynchronous calls reach a device through a [`queue`].

pub mod address;
pub mod amdgcn;
pub mod boundary;
pub mod capability;
mod clock;
mod device;
pub mod driver;
pub mod error;
pub mod events;
mod heap;
pub mod image;
pub mod interop;
pub mod launch;
pub mod library;
pub mod link;
pub mod log;
#[cfg(all(test, feature = "model"))]
mod model;
mod pipeline;
mod plugin;
pub mod pool;
pub mod program;
pub mod queue;
pub mod rectangle;
pub mod ring;
pub mod settings;
pub mod sharing;
pub mod sync;
pub mod thread;
mod worker;

pub use self::heap::pages;
