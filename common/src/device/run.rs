//! Launches.

use std::sync::atomic::Ordering;

use super::images::Region;
use super::reverse::{HostStacks, RunOnHost};
use super::{Device, KernelHandle, advice};
use crate::abi::launch::{Request, Shape};
use crate::base::address::DeviceAddr;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::sync::lock;
use crate::debug;
use crate::driver::{Completion, Gpu, Launch, Launcher, Named, ServeOnHost};
use crate::events::{self, Handover, MemoryKind, Timeline, Undeferred};

/// A target region, as libgomp asks for it.
#[derive(Clone, Copy)]
pub struct Target {
    pub request: Request,
    pub vars: DeviceAddr,
    pub run_on_host: Option<RunOnHost>,
}

/// The unsafe methods here need `vars` to be the kernel's table.
impl<G: Gpu> Device<G> {
    /// Runs a target region to its end.
    #[inline]
    pub unsafe fn run(&self, gpu: &G::Entered<'_>, region: &Region<G>, target: Target) -> Result<Completion> {
        // An image's regions start in the order in which they came, as they do with both stock plugins.
        if region.image.has_deferred.load(Ordering::Relaxed) {
            region.image.deferred.ticket().wait();
        }
        // SAFETY: by the caller.
        unsafe { self.run_exclusively(gpu, Timeline::Synchronous, region, target) }
    }

    /// Starts a `nowait` region. `done` may be called on any thread, even before this returns.
    pub unsafe fn run_later(
        &self,
        region: &KernelHandle<G>,
        target: Target,
        done: impl FnOnce(Result<Completion>) + Send + 'static,
    ) -> Result<()> {
        region.was_deferred.store(true, Ordering::Relaxed);
        if let Some(reason) = self.objection_to_deferring(region) {
            // SAFETY: by the caller.
            let completion = unsafe { self.run(&self.gpu.enter()?, region, target) };
            self.slot.id.ran_undeferred(&region.named.name, reason);
            done(completion);
            return Ok(());
        }
        let (device, kernel) = (self.slot.life.begin_call()?, region.clone());
        lock(&self.memory).pool.progress.pending_kernels += u32::from(G::WAITS_FOR_ALL_KERNELS);
        region.image.has_deferred.store(true, Ordering::Relaxed);
        let origin = Handover::of_current_work();
        region.image.deferred.push(move || {
            // SAFETY: by the caller, whose table lasts until the region is done.
            let run =
                || unsafe { device.run_exclusively(&device.gpu.enter()?, Timeline::Nowait, &kernel, target) };
            let completion = (!device.is_closed()).then(|| origin.resume(run));
            lock(&device.memory).pool.progress.pending_kernels -= u32::from(G::WAITS_FOR_ALL_KERNELS);
            if matches!(completion, Some(Err(_))) {
                device.stop();
            }
            // Once the process is ending the driver may be gone, and so may libgomp's task.
            if let Some(completion) = completion.filter(|_| !device.is_closed()) {
                done(completion);
            }
        })
    }

    fn objection_to_deferring(&self, region: &Region<G>) -> Option<Undeferred> {
        // The kernel would wait for libgomp's device lock, whose holder may be waiting for the kernel.
        if G::WAITS_FOR_ALL_KERNELS && region.image.calls_the_host {
            return Some(Undeferred::ReverseOffload);
        }
        self.slot.must_not_overlap().then_some(Undeferred::ManagedMemory)
    }

    #[inline(always)]
    unsafe fn run_exclusively(
        &self,
        gpu: &G::Entered<'_>,
        timeline: Timeline,
        Region { named, image, .. }: &Region<G>,
        target: Target,
    ) -> Result<Completion> {
        let mut geometry = self.gpu.geometry(&named.kernel, target.request);
        let mut next = lock(&image.launch_lock);
        // Code that does not loop over teams would run too few, so an explicit count keeps the race.
        if G::starts_libgomp(geometry)
            && std::mem::take(&mut next.needs_one_team)
            && (G::LOOPS_OVER_TEAMS || target.request.teams.is_none())
        {
            geometry.teams = 1;
        }
        let shape = Shape::OpenMp(geometry);
        let stacks_on_host = (image.calls_the_host && self.slot.is_zero_copy())
            .then(|| HostStacks::new(self.gpu.scratch_bytes(&named.kernel, shape)))
            .transpose()?;
        let scratch = stacks_on_host.as_ref().map_or(DeviceAddr::NULL, HostStacks::start);
        let is_non_blocking = image.calls_the_host || timeline == Timeline::Nowait;
        let launch = Launch { shape, vars: target.vars, scratch, is_non_blocking };
        let host = |call| self.serve(call, target.run_on_host).map_err(Error::conclusive);
        // SAFETY: by the caller.
        let completion = self
            .time_region(gpu, timeline, named, shape, || unsafe { self.launch(gpu, named, launch, &host) });
        if let Some(copy) = image.icvs {
            self.icvs.note_launch(copy);
        }
        completion
    }

    /// Constructors do not pass through here: they count as part of loading an image.
    #[inline(always)]
    pub(super) fn time_region(
        &self,
        gpu: &G::Entered<'_>,
        timeline: Timeline,
        named: &Named<G::Kernel>,
        shape: Shape,
        run: impl FnOnce() -> Result<Completion>,
    ) -> Result<Completion> {
        self.journal.time_kernel(timeline, named, shape, || gpu.on_chip_bytes(&named.kernel, shape), run)
    }

    /// For a kernel that cannot ask for reverse offload.
    pub(super) unsafe fn launch_plainly(
        &self,
        gpu: &G::Entered<'_>,
        named: &Named<G::Kernel>,
        shape: Shape,
        vars: DeviceAddr,
    ) -> Result<Completion> {
        let refuse = |_| Err(Error::Explained("only a target region may use reverse offload".into()));
        let launch = Launch { shape, vars, scratch: DeviceAddr::NULL, is_non_blocking: false };
        // SAFETY: by the caller.
        unsafe { self.launch(gpu, named, launch, &refuse) }
    }

    unsafe fn launch(
        &self,
        gpu: &G::Entered<'_>,
        named: &Named<G::Kernel>,
        launch: Launch,
        host: ServeOnHost,
    ) -> Result<Completion> {
        let (name, shape) = (&named.name, launch.shape);
        debug!("launching {name} on {} ({shape})", self.slot.label);
        self.journal.launching(name, shape);
        // SAFETY: by the caller.
        match unsafe { self.launch_with_scratch(gpu, &named.kernel, launch, host) } {
            Ok(Completion::Returned) => {
                self.lender_of(launch.vars).inspect(|tables| tables.give_back(launch.vars));
                Ok(Completion::Returned)
            }
            other => self.stop_after(other, named, shape),
        }
    }

    #[cold]
    fn stop_after(
        &self,
        completion: Result<Completion>,
        named: &Named<G::Kernel>,
        shape: Shape,
    ) -> Result<Completion> {
        self.stop();
        let (label, kernel) = (&self.slot.label, events::describe_launch(named, shape));
        let completion = completion.map_err(|error| match shape {
            Shape::OpenMp(_) => error.during(format!("kernel {kernel} failed on {label}")),
            Shape::OpenAcc(_) => advice::for_openacc(error, &named.name)
                .noting(format!("That was kernel {kernel} on {label}.")),
        });
        completion.map_err(|error| self.journal.explain(error).conclusive())
    }

    /// The pool lends the scratch memory, unless the launch has brought some.
    unsafe fn launch_with_scratch(
        &self,
        gpu: &G::Entered<'_>,
        kernel: &G::Kernel,
        mut launch: Launch,
        host: ServeOnHost,
    ) -> Result<Completion> {
        let len =
            if launch.scratch == DeviceAddr::NULL { self.gpu.scratch_bytes(kernel, launch.shape) } else { 0 };
        let mut memory = lock(&self.memory);
        let lent = (len > 0).then(|| memory.take_scratch(gpu, len)).transpose().map_err(|error| {
            let clauses = match launch.shape {
                Shape::OpenMp(_) => "num_teams or thread_limit",
                Shape::OpenAcc(_) => "num_gangs or num_workers",
            };
            error.during(format!("no room for its {} of stacks; {clauses} can lower that", log::bytes(len)))
        })?;
        launch.scratch = lent.map_or(launch.scratch, |lent| lent.start);
        let frees_so_far = memory.pool.progress.now();
        memory.pool.progress.pending_kernels += u32::from(G::WAITS_FOR_ALL_KERNELS);
        drop(memory);
        let uploads_so_far = self.ring().map(|ring| (ring, lock(ring).position()));

        lent.inspect(|_| self.slot.id.allocated(MemoryKind::Stacks, len));
        // SAFETY: by the caller. After a failure the device is stopped, so nothing needs to be given back.
        let completion = self.making_room(gpu, || unsafe { gpu.run(kernel, launch, host) })?;
        lent.inspect(|_| self.slot.id.freed(MemoryKind::Stacks, len));

        if let Some((ring, position)) = uploads_so_far {
            lock(ring).retire(position);
        }
        let mut memory = lock(&self.memory);
        memory.pool.progress.pending_kernels -= u32::from(G::WAITS_FOR_ALL_KERNELS);
        // An OpenACC region waits only for the streams that are ordered with the default one.
        if matches!(launch.shape, Shape::OpenMp(_)) || !G::WAITS_FOR_ALL_KERNELS {
            memory.pool.progress.settle(frees_so_far);
        }
        lent.map_or(Ok(()), |lent| memory.return_scratch(gpu, lent))?;
        Ok(completion)
    }
}
