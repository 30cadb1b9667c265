//! The part of the gompx command that other tools can use.

pub mod executable;
