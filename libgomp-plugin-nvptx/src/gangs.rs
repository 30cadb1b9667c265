//! The dimensions of an OpenACC launch.

use gompx_common::abi::launch::Dimensions;
use gompx_common::base::error::{Error, Result};

use crate::kernel::WARP;

/// A vector of several warps needs a barrier for each worker, and one of the 16 is the gang's.
const MAX_WIDE_WORKERS: u32 = 15;

/// The launch that fills the GPU best, as the driver works it out.
#[derive(Clone, Copy)]
pub struct Occupancy {
    pub blocks: u32,
    pub lanes_each: u32,
}

/// The stock plugin's choice, since programs can see it. `occupancy` takes a limit on a block's
/// lanes, or zero. The compiler may have counted on a warp, so the user's default vector is ignored.
pub fn complete(
    request: Dimensions,
    defaults: Dimensions,
    occupancy: impl FnOnce(u32) -> Result<Occupancy>,
) -> Result<Dimensions> {
    let known = request.or(Dimensions { vector: WARP, ..defaults });
    if known.gangs != 0 && known.workers != 0 {
        return Ok(known);
    }
    let Occupancy { blocks, lanes_each } = occupancy(request.workers.saturating_mul(request.vector))?;
    let most_workers = if known.vector > WARP { MAX_WIDE_WORKERS } else { u32::MAX };
    let workers = (lanes_each / known.vector).clamp(1, most_workers);
    Ok(known.or(Dimensions { gangs: (2 * blocks * (lanes_each / WARP)).max(1), workers, vector: WARP }))
}

/// GCC's tests match how each message starts.
pub fn check(name: &str, Dimensions { workers, vector, .. }: Dimensions, max_lanes: u32) -> Result<()> {
    let (lack, rule) = if workers.saturating_mul(vector) > max_lanes {
        ("resources", format!("their product may be {max_lanes} at most"))
    } else if workers > MAX_WIDE_WORKERS && vector > WARP {
        (
            "barrier resources",
            format!("a vector longer than {WARP} allows {MAX_WIDE_WORKERS} workers at most"),
        )
    } else {
        return Ok(());
    };
    Err(Error::Explained(format!(
        "The Nvidia accelerator has insufficient {lack} for kernel {name}, which has {workers} workers and a vector \
         length of {vector}: {rule}.\nLower num_workers or vector_length, or build with -fopenacc-dim=:WORKERS:VECTOR."
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_h100(request: [u32; 3], defaults: [u32; 3]) -> [u32; 3] {
        let occupancy =
            |limit| Ok(Occupancy { blocks: 132, lanes_each: if limit == 0 { 1024 } else { limit } });
        let Dimensions { gangs, workers, vector } =
            complete(request.into(), defaults.into(), occupancy).unwrap();
        [gangs, workers, vector]
    }

    #[test]
    fn open_dimensions_come_from_the_user_and_then_from_the_occupancy() {
        assert_eq!(on_h100([0, 0, 0], [0, 0, 0]), [8448, 32, 32]);
        assert_eq!(on_h100([0, 1, 32], [0, 8, 64]), [264, 1, 32]);
        assert_eq!(on_h100([0, 0, 0], [5, 6, 64]), [5, 6, 32]);
        assert_eq!(on_h100([3, 0, 64], [0, 0, 0]), [3, 15, 64]);
    }

    #[test]
    fn a_launch_over_a_limit_is_refused() {
        let refusal =
            |dimensions: [u32; 3]| check("k", dimensions.into(), 1024).err().map(|error| error.to_string());
        assert_eq!([refusal([1, 32, 32]), refusal([1, 15, 64])], [None, None]);
        assert!(refusal([1, 9, 128]).unwrap().contains("1024 at most"));
        assert!(refusal([1, 16, 64]).unwrap().contains("15 workers at most"));
    }
}
