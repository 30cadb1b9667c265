//! OpenMP's target regions.

use std::ffi::{c_int, c_void};

use super::Exports;
use super::context::{Context, Phase};
use super::guard::entry;
use crate::abi::launch::Request;
use crate::base::address::DeviceAddr;
use crate::base::error::Result;
use crate::device::{KernelHandle, Target};
use crate::driver::{Completion, Driver};
use crate::events::{self, Undeferred};
use crate::link::{Construct, Nowait};

/// For the calls that cannot report a failure. No lock of libgomp's or ours may be held.
#[inline]
pub fn exit_unless_returned(completion: Option<Completion>) {
    match completion {
        Some(Completion::Returned) => {}
        Some(Completion::Exited(status)) => std::process::exit(status.into()),
        None => std::process::exit(libc::EXIT_FAILURE),
    }
}

impl<D: Driver> Exports<D> {
    /// # Safety
    /// As for [`PluginLink::describe_construct`](crate::link::PluginLink::describe_construct).
    pub unsafe fn describe_construct(&self, construct: Construct) {
        Context::current().construct.set(construct);
    }

    pub fn note_undeferred(&self, ordinal: usize, reason: Undeferred) {
        // SAFETY: the region's own code is still running, so its image is loaded.
        let kernel = unsafe { Context::current().last_kernel.take().cast::<KernelHandle<D::Gpu>>().as_ref() };
        if let (Some(kernel), Ok(slot)) = (kernel, self.slot(ordinal)) {
            slot.id.ran_undeferred(&kernel.named.name, reason);
        }
    }

    /// Always true: a kernel that cannot run has failed to load, with a reason. The call is useful
    /// because libgomp goes straight on to map the region's data and launch it, so its uploads need not
    /// block. Others must, since MPI may read the data next. But libgomp also asks
    /// when a `nowait` region has ended, which only the companion can tell apart.
    ///
    /// # Safety
    /// `kernel` is from a loaded image's table.
    pub unsafe fn can_run(&self, kernel: *mut c_void) -> bool {
        // SAFETY: by the caller.
        let (kernel, context) = (unsafe { &*kernel.cast::<KernelHandle<D::Gpu>>() }, Context::current());
        let launch_follows = !kernel.current().was_deferred() || context.construct.get().starts_nowait;
        context.phase.set(if launch_follows { Phase::MappingRegion { selected: None } } else { Phase::Idle });
        events::enter_region(|| kernel.named.host_function);
        true
    }

    /// # Safety
    /// `kernel` is from a loaded image's table, `vars` is its table of pointers, and `args` is a list that ends in null.
    pub unsafe fn run(&self, ordinal: c_int, kernel: *mut c_void, vars: *mut c_void, args: *mut *mut c_void) {
        let context = Context::current();
        let vars = if vars.is_null() { context.construct.get().table.as_ptr() } else { vars };
        // SAFETY: by the caller.
        let completion = self.on_live_device(ordinal, |device| unsafe {
            let gpu = context.enter(ordinal, device)?;
            context.phase.set(Phase::Idle);
            let target = self.target(vars, args)?;
            let _scope = device.slot.id.submitting(target.request.teams_or(0));
            device.run(&gpu, (*kernel.cast::<KernelHandle<D::Gpu>>()).current(), target)
        });
        context.last_kernel.set(kernel);
        exit_unless_returned(completion);
    }

    /// Without `async_run`, libgomp drops the `nowait` clause. Only the companion sees a region's maps
    /// in time to tell whether it can be deferred safely.
    pub fn offers_async_run(&self) -> bool {
        let client = self.loading().filter(|client| client.callbacks.complete_task.is_some());
        client.is_some_and(|client| match Nowait::read() {
            Nowait::Never => false,
            Nowait::WhereSafe => client.companion.is_some(),
            Nowait::Always => true,
        })
    }

    /// # Safety
    /// As for [`Self::run`], and `task` is libgomp's.
    pub unsafe fn async_run(
        &self,
        ordinal: c_int,
        kernel: *mut c_void,
        vars: *mut c_void,
        args: *mut *mut c_void,
        task: *mut c_void,
    ) {
        let (context, task) = (Context::current(), task.expose_provenance());
        // SAFETY: by the caller. libgomp keeps the task until it hears of it, from any thread.
        let started = self.on_live_device(ordinal, |device| unsafe {
            // A reset is noticed here, where the device can still be replaced.
            drop(context.enter(ordinal, device)?);
            context.phase.set(Phase::Idle);
            let complete = self.client()?.callbacks.complete_task;
            let done = move |completion| {
                exit_unless_returned(entry(|| completion));
                complete.inspect(|complete| complete(std::ptr::with_exposed_provenance_mut(task)));
            };
            let target = self.target(vars, args)?;
            let _scope = device.slot.id.submitting(target.request.teams_or(0));
            device.run_later((*kernel.cast::<KernelHandle<D::Gpu>>()).current(), target, done)
        });
        events::leave_region();
        exit_unless_returned(started.map(|()| Completion::Returned));
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    unsafe fn target(&self, vars: *mut c_void, args: *mut *mut c_void) -> Result<Target> {
        // SAFETY: by the caller; `decode` reads no further than the end.
        let request = Request::decode((0..).map(|index| unsafe { *args.add(index) } as isize));
        Ok(Target {
            request,
            vars: DeviceAddr::from_ptr(vars),
            run_on_host: self.client()?.callbacks.run_on_host,
        })
    }
}
