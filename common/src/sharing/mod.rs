//! What each device can do with memory, and the decision whether it copies or shares.
//!
//! A driver describes a device in a [`DeviceInfo`]. The program's `requires` clauses and the user's
//! settings say what is wanted. A [`Policy`] weighs them, with what the libgomp at hand is able to do,
//! and gives each device its [`Decision`].

mod capability;
mod policy;
mod settings;

pub use self::capability::{DeviceInfo, MemoryTraits};
pub use self::policy::{Decision, Policy};
pub use self::settings::{RuntimeUsm, UsmPreference, host_tables, recommendation, with_overrides};
