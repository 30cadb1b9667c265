//! GCC's launch contract for nvptx.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};

use gompx_common::abi::launch::{Dimensions, Geometry, Request, Shape};
use gompx_common::base::error::Result;
use gompx_common::base::log;
use gompx_common::base::sync::lock;
use gompx_common::driver::Launch;
use gompx_common::{call, debug};

use crate::cuda::{Cuda, FunctionAttribute, FunctionHandle, StreamHandle};
use crate::gangs::{self, Occupancy};
use crate::mailbox::Mailbox;

pub const WARP: u32 = 32;
/// The device's libgcc has room for this many stack pointers a team.
const MAX_THREADS: u32 = 32;
const DEFAULT_THREADS: u32 = 8;
const STACK_BYTES: u64 = 128 << 10;

pub struct Kernel {
    pub function: FunctionHandle,
    pub entry: Entry,
    /// Its image's, if that uses reverse offload.
    pub mailbox: Option<Arc<Mailbox>>,
    /// The driver's last answer, and the limit that it was for.
    occupancy: Mutex<Option<(u32, Occupancy)>>,
}

#[derive(Clone, Copy)]
pub enum Entry {
    /// Takes the table of pointers and, for OpenMP, the base of the stacks and the size of each.
    Region { registers: u32, max_lanes: u32, low_latency_bytes: u32, fixed: Dimensions },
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

impl Capacity {
    pub fn largest_geometry(self) -> Geometry {
        Geometry { teams: self.registers_each / WARP * self.multiprocessors, threads: MAX_THREADS }
    }
}

impl Kernel {
    pub fn new(function: FunctionHandle, entry: Entry, mailbox: Option<Arc<Mailbox>>) -> Self {
        Self { function, entry, mailbox, occupancy: Mutex::default() }
    }

    /// The stock plugin's choice, since programs can see it. Teams beyond those that fit at once
    /// are not launched: the device loops over them.
    pub fn geometry(&self, request: Request, capacity: Capacity) -> Geometry {
        let Entry::Region { registers, max_lanes, .. } = self.entry else { return Geometry::SINGLE };
        let threads = request.threads_or(DEFAULT_THREADS).min((max_lanes / WARP).clamp(1, MAX_THREADS));
        let teams_each = capacity.registers_each / (registers.max(1) * WARP * threads);
        let resident = teams_each.max(1) * capacity.multiprocessors;
        Geometry { teams: request.teams_or(resident).min(resident), threads }
    }

    /// What the compiler has fixed wins over the request.
    pub fn dimensions(
        &self,
        cuda: &Cuda,
        name: &str,
        request: Dimensions,
        defaults: Dimensions,
    ) -> Result<Dimensions> {
        let Entry::Region { max_lanes, fixed, .. } = self.entry else { return Ok([1; 3].into()) };
        let dimensions = gangs::complete(fixed.or(request), defaults, |limit| self.occupancy(cuda, limit))?;
        gangs::check(name, dimensions, max_lanes)?;
        // GCC's tests read the dimensions from this line.
        let Dimensions { gangs, workers, vector } = dimensions;
        debug!("nvptx_exec: kernel {name}: launch gangs={gangs}, workers={workers}, vectors={vector}");
        Ok(dimensions)
    }

    fn occupancy(&self, cuda: &Cuda, limit: u32) -> Result<Occupancy> {
        let mut known = lock(&self.occupancy);
        if let Some((_, occupancy)) = known.filter(|&(known_limit, _)| known_limit == limit) {
            return Ok(occupancy);
        }
        let (mut blocks, mut lanes, most) = (0, 0, limit.min(i32::MAX as u32) as i32);
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(
                cuda,
                cuOccupancyMaxPotentialBlockSize(
                    &mut blocks,
                    &mut lanes,
                    self.function,
                    ptr::null(),
                    0,
                    most
                )
            )
        }?;
        Ok(known.insert((limit, Occupancy { blocks: blocks as u32, lanes_each: lanes as u32 })).1)
    }

    /// OpenACC's kernels use only the hardware's stack.
    pub fn stack_bytes(shape: Shape) -> u64 {
        if let Shape::OpenMp(geometry) = shape { geometry.total_threads() * STACK_BYTES } else { 0 }
    }

    /// The kernel's own variables, and OpenMP's low-latency pool.
    pub fn shared_bytes(&self, cuda: &Cuda, shape: Shape) -> u32 {
        let (mut fixed, attribute) = (0, FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
        // SAFETY: the pointer is to a local.
        log::ignore_failure(unsafe { call!(cuda, cuFuncGetAttribute(&mut fixed, attribute, self.function)) });
        match (self.entry, shape) {
            (Entry::Region { low_latency_bytes, .. }, Shape::OpenMp(_)) => fixed as u32 + low_latency_bytes,
            _ => fixed as u32,
        }
    }

    /// # Safety
    /// As for [`Launcher::run`](gompx_common::driver::Launcher::run).
    pub unsafe fn launch(
        &self,
        cuda: &Cuda,
        Launch { shape, vars, scratch, .. }: Launch,
        stream: StreamHandle,
    ) -> Result<()> {
        let (mut arguments, lanes, shared) = match (self.entry, shape) {
            (_, Shape::OpenAcc(Dimensions { vector, .. })) => ([vars.0, 0, 0], vector, 0),
            (Entry::Region { low_latency_bytes, .. }, _) => {
                ([vars.0, scratch.0, STACK_BYTES], WARP, low_latency_bytes)
            }
            (Entry::OnSoftStack | Entry::Plain, _) => ([scratch.0 + STACK_BYTES, 0, 0], 1, 0),
        };
        let mut pointers = arguments.each_mut().map(|argument| ptr::from_mut(argument).cast::<c_void>());
        let (Geometry { teams, threads }, pointers, extra) =
            (shape.geometry(), pointers.as_mut_ptr(), ptr::null_mut());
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
                    stream,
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
        let entry =
            Entry::Region { registers, max_lanes, low_latency_bytes: 0, fixed: Dimensions::default() };
        let request = Request { teams: NonZeroU32::new(teams), thread_limit: NonZeroU32::new(threads) };
        let capacity = Capacity { multiprocessors: 132, registers_each: 65536 };
        let geometry = Kernel::new(FunctionHandle::default(), entry, None).geometry(request, capacity);
        (geometry.teams, geometry.threads)
    }

    #[test]
    fn the_default_fills_the_register_files() {
        assert_eq!(on_h100(64, 1024, 0, 0), (528, 8));
        assert_eq!(Kernel::stack_bytes(Shape::OpenMp(Geometry { teams: 528, threads: 8 })), 528 << 20);
    }

    #[test]
    fn requests_are_obeyed_up_to_the_limits() {
        assert_eq!(on_h100(64, 1024, 3, 5), (3, 5));
        assert_eq!(on_h100(64, 1024, 100_000, 1000), (132, 32));
        assert_eq!(on_h100(255, 256, 1, 32), (1, 8));
    }
}
