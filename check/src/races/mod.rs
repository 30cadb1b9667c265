//! Races within one kernel, by happens-before. The order in which the threads happened to run does not matter.

mod clocks;
mod shadow;

pub use self::clocks::{Clocks, Segment};
pub use self::shadow::{Cell, Kind, NO_LANE, Shadow};

#[cfg(test)]
mod tests;
