//! GCC's launch contract for nvptx.

use std::ffi::c_void;
use std::ptr;

use gompx_common::call;
use gompx_common::driver::Launch;
use gompx_common::error::Result;
use gompx_common::launch::{Geometry, Request};

use crate::cuda::{Cuda, DEFAULT_STREAM, FunctionHandle};

const WARP: u32 = 32;
/// The device's libgcc has room for this many stack pointers a team.
const MAX_THREADS: u32 = 32;
const DEFAULT_THREADS: u32 = 8;
const STACK_BYTES: u64 = 128 << 10;

pub struct Kernel {
    pub function: FunctionHandle,
    pub entry: Entry,
}

#[derive(Clone, Copy)]
pub enum Entry {
    /// Takes the table of pointers, the base of the stacks and the size of each.
    Region { registers: u32, max_lanes: u32, low_latency_bytes: u32 },
    /// One lane, which takes the top of its stack.
    OnSoftStack,
    /// One lane, without arguments.
    Plain,
}

/// What limits the number of teams that run at once.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub multiprocessors: u32,
    pub registers_each: u32,
}

impl Kernel {
    /// The stock plugin's choice, since programs can see it. Teams beyond those that fit at once
    /// are not launched: the device loops over them.
    pub fn geometry(&self, request: Request, capacity: Capacity) -> Geometry {
        let Entry::Region { registers, max_lanes, .. } = self.entry else { return Geometry::SINGLE };
        let threads = request.threads_or(DEFAULT_THREADS).min((max_lanes / WARP).clamp(1, MAX_THREADS));
        let teams_each = capacity.registers_each / (registers.max(1) * WARP * threads);
        let resident = teams_each.max(1) * capacity.multiprocessors;
        Geometry { teams: request.teams_or(resident).min(resident), threads }
    }

    pub fn stack_bytes(geometry: Geometry) -> u64 {
        geometry.total_threads() * STACK_BYTES
    }

    /// Queues the kernel on the default stream.
    pub fn launch(&self, cuda: &Cuda, Launch { geometry, vars, scratch }: Launch) -> Result<()> {
        let (mut arguments, lanes, shared) = match self.entry {
            Entry::Region { low_latency_bytes, .. } => {
                ([vars.0, scratch.0, STACK_BYTES], WARP, low_latency_bytes)
            }
            Entry::OnSoftStack | Entry::Plain => ([scratch.0 + STACK_BYTES, 0, 0], 1, 0),
        };
        let mut pointers = arguments.each_mut().map(|argument| ptr::from_mut(argument).cast::<c_void>());
        let (Geometry { teams, threads }, pointers, extra) =
            (geometry, pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the driver copies as many arguments as the kernel takes, at most three, before it returns.
        unsafe {
            call!(
                cuda,
                cuLaunchKernel(
                    self.function,
                    teams,
                    1,
                    1,
                    lanes,
                    threads,
                    1,
                    shared,
                    DEFAULT_STREAM,
                    pointers,
                    extra
                )
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;

    use super::*;

    fn on_h100(registers: u32, max_lanes: u32, teams: u32, threads: u32) -> (u32, u32) {
        let entry = Entry::Region { registers, max_lanes, low_latency_bytes: 0 };
        let request = Request { teams: NonZeroU32::new(teams), thread_limit: NonZeroU32::new(threads) };
        let capacity = Capacity { multiprocessors: 132, registers_each: 65536 };
        let geometry = Kernel { function: FunctionHandle::default(), entry }.geometry(request, capacity);
        (geometry.teams, geometry.threads)
    }

    #[test]
    fn the_default_fills_the_register_files() {
        assert_eq!(on_h100(64, 1024, 0, 0), (528, 8));
        assert_eq!(Kernel::stack_bytes(Geometry { teams: 528, threads: 8 }), 528 << 20);
    }

    #[test]
    fn requests_are_obeyed_up_to_the_limits() {
        assert_eq!(on_h100(64, 1024, 3, 5), (3, 5));
        assert_eq!(on_h100(64, 1024, 100_000, 1000), (132, 32));
        assert_eq!(on_h100(255, 256, 1, 32), (1, 8));
    }
}
