//! Launches.

use std::sync::atomic::Ordering;

use super::{Device, KernelHandle};
use crate::address::DeviceAddr;
use crate::driver::{Ending, Gpu, Launch, Named};
use crate::error::Result;
use crate::launch::{Geometry, Request};
use crate::sync::lock;
use crate::{debug, log};

impl<G: Gpu> Device<G> {
    /// Runs a target region to its end.
    pub fn run(&self, handle: &KernelHandle<G>, request: Request, vars: DeviceAddr) -> Result<Ending> {
        let _entered = self.gpu.enter()?;
        let mut geometry = self.gpu.geometry(&handle.named.kernel, request);
        let _running = lock(&self.running);
        if handle.must_run_alone.swap(false, Ordering::Relaxed)
            && (G::LOOPS_OVER_TEAMS || request.teams.is_none())
        {
            geometry.teams = 1;
        }
        let ending = self.launch(&handle.named, geometry, vars);
        if let Some(copy) = handle.icvs {
            self.icvs.note_launch(copy);
        }
        ending
    }

    /// The caller holds `running`.
    pub(super) fn launch(
        &self,
        named: &Named<G::Kernel>,
        geometry: Geometry,
        vars: DeviceAddr,
    ) -> Result<Ending> {
        debug!("launching {} on {} ({geometry})", named.name, self.label);
        let ending = self.launch_with_scratch(&named.kernel, geometry, vars);
        if !matches!(ending, Ok(Ending::Returned)) {
            self.stopped.store(true, Ordering::Relaxed);
        }
        ending.map_err(|error| {
            error.during(format!("kernel {} ({geometry}) failed on {}", named.name, self.label))
        })
    }

    fn launch_with_scratch(
        &self,
        kernel: &G::Kernel,
        geometry: Geometry,
        vars: DeviceAddr,
    ) -> Result<Ending> {
        let len = self.gpu.scratch_bytes(kernel, geometry);
        let mut pool = lock(&self.pool);
        let scratch = pool.take_scratch(&self.gpu, len).map_err(|error| {
            error.during(format!(
                "no room for its {} of stacks; num_teams or thread_limit can lower that",
                log::bytes(len)
            ))
        })?;
        let before_launch = pool.now();
        drop(pool);

        let ending =
            self.making_room(|| self.gpu.run(kernel, Launch { geometry, vars, scratch: scratch.start }))?;

        let mut pool = lock(&self.pool);
        pool.settle(before_launch);
        pool.return_scratch(&self.gpu, scratch)?;
        Ok(ending)
    }
}
