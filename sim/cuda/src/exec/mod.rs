//! Runs kernels: a grid of teams (blocks), each a set of warps.

mod clock;
mod exchange;
mod interpret;
mod kernel;
mod module;
mod printf;
mod registers;
mod services;
mod spaces;
mod team;
mod warp;
mod watch;

use gompx_sim_core::fault::Cause;

pub use self::clock::CLOCK_KHZ;
pub use self::kernel::{Kernel, Launch};
pub use self::module::Module;
pub use self::services::Services;
pub use self::spaces::MAX_STACK_BYTES;

/// A set of a warp's lanes.
type Mask = u32;

fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first_lane(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

fn first_lane(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % crate::isa::WARP_SIZE
}

/// What went wrong in one lane. Boxed, to keep the interpreter's results small.
struct Fault(Box<(usize, Cause)>);

impl Fault {
    #[cold]
    fn new(lane: usize, cause: impl Into<Cause>) -> Self {
        Self(Box::new((lane, cause.into())))
    }
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
