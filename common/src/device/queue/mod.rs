//! OpenACC's asynchronous queues: on a stream if the driver has those, and otherwise on a thread.

mod native;
mod temporaries;
mod timing;
mod transfers;

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::native::Native;
use self::temporaries::Budget;
use super::{Device, KernelHandle};
use crate::abi::launch::{Dimensions, Shape};
use crate::base::address::DeviceAddr;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::sync::{Mutex, lock};
use crate::base::worker::Worker;
use crate::driver::stream::Stream;
use crate::driver::{Allocator, Completion, Gpu, Launch, Launcher, Named};
use crate::events::{self, Action, Handover, Timeline, Work};

pub type Callback = Box<dyn FnOnce() + Send>;

pub struct Queue<G: Gpu> {
    engine: Engine<G>,
    device: Arc<Device<G>>,
    /// The queue's number on its device, counted from 1.
    number: u32,
    /// A stream reports a fault only at a later wait.
    last_launch: Mutex<Option<(KernelHandle<G>, Shape)>>,
    /// The thread has printed a failure, of which libgomp has yet to hear.
    has_untold_failure: Arc<AtomicBool>,
    /// The program has the stream too.
    is_lent: AtomicBool,
    snapshots: Budget,
}

enum Engine<G: Gpu> {
    Native(Native<G>),
    Thread(Worker),
}

impl<G: Gpu> Queue<G> {
    pub fn new(device: Arc<Device<G>>, number: u32) -> Result<Self> {
        let stream = device.gpu.enter()?.create_stream()?;
        Ok(Self {
            engine: stream
                .map_or_else(|| Engine::Thread(Worker::default()), |it| Engine::Native(Native::new(it))),
            device,
            number,
            last_launch: Mutex::default(),
            has_untold_failure: Arc::default(),
            is_lent: false.into(),
            snapshots: Budget::default(),
        })
    }

    pub fn device(&self) -> &Arc<Device<G>> {
        &self.device
    }

    /// # Safety
    /// `vars` is the kernel's table until the kernel has ended.
    pub unsafe fn launch(
        &self,
        kernel: &KernelHandle<G>,
        dimensions: Dimensions,
        vars: DeviceAddr,
    ) -> Result<()> {
        let (kernel, shape, timeline) = (kernel.clone(), Shape::OpenAcc(dimensions), self.timeline());
        let native = match &self.engine {
            Engine::Native(native) => native,
            // Exiting here would hang on the lock that libgomp holds while it waits for all queues.
            Engine::Thread(worker) => {
                return self.push(worker, move |device, gpu| {
                    // SAFETY: by the caller.
                    match unsafe { device.run_gangs(gpu, timeline, &kernel, dimensions, vars) }? {
                        Completion::Returned => Ok(()),
                        Completion::Exited(status) => {
                            Err(Error::Exit { kernel: kernel.named.name.to_string(), status })
                        }
                    }
                });
            }
        };
        let launch = Launch { shape, vars, scratch: DeviceAddr::NULL, is_non_blocking: false };
        self.device.journal.launching(&kernel.named.name, shape);
        *lock(&self.last_launch) = Some((kernel.clone(), shape));
        let started = self.device.gpu.enter().and_then(|gpu| {
            let stream = native.stream(&gpu);
            // SAFETY: by the caller.
            let start =
                || self.device.making_room(&gpu, || unsafe { stream.launch(&kernel.named.kernel, launch) });
            let _scope = self.device.slot.id.scope(|| Action::kernel(&kernel.named));
            timing::timed(stream, || self.recorder(&gpu, &kernel.named, shape), start)
        });
        started.map_err(|error| self.failed(error))?;
        if self.device.lender_of(vars).is_some() {
            let device = self.device.clone();
            self.defer(Box::new(move || _ = device.tables().inspect(|tables| tables.give_back(vars))))?;
        }
        if self.device.slot.must_not_overlap() { self.synchronize() } else { Ok(()) }
    }

    /// `callback` runs after the work so far and after earlier callbacks, on any thread.
    pub fn defer(&self, callback: Callback) -> Result<()> {
        let deferred = match &self.engine {
            Engine::Native(native) => self.device.gpu.enter().and_then(|gpu| native.defer(&gpu, callback)),
            Engine::Thread(worker) => worker.push(callback),
        };
        // libgomp's call has no result, so the next wait fails instead.
        deferred
            .inspect_err(|_| self.has_untold_failure.store(true, Ordering::Relaxed))
            .map_err(|error| self.failed(error))
    }

    /// Later work waits for what `earlier` has been given so far.
    pub fn follow(&self, earlier: &Self) -> Result<()> {
        match (&self.engine, &earlier.engine) {
            (Engine::Native(native), Engine::Native(earlier)) => {
                native.follow(&self.device.gpu.enter()?, earlier)
            }
            (Engine::Thread(worker), Engine::Thread(earlier)) => {
                let ticket = earlier.ticket();
                worker.push(|| ticket.wait())
            }
            _ => earlier.synchronize(),
        }
    }

    pub fn is_idle(&self) -> Result<bool> {
        let is_idle = match &self.engine {
            Engine::Native(native) => self.on_stream(native, |stream| stream.is_idle())?,
            Engine::Thread(worker) => worker.is_idle(),
        };
        self.check().map(|()| is_idle)
    }

    pub fn synchronize(&self) -> Result<()> {
        match &self.engine {
            Engine::Native(native) => self.on_stream(native, |stream| stream.synchronize())?,
            Engine::Thread(worker) => worker.ticket().wait(),
        }
        self.check()
    }

    /// Afterwards all callbacks have run, and the driver knows of all work that is left.
    pub fn drain(&self) -> Result<()> {
        match &self.engine {
            Engine::Native(native) if !native.has_callbacks() => Ok(()),
            // Not a wait for the stream, which may be one that the program has destroyed by now.
            Engine::Native(native) => {
                let drained = self.device.gpu.enter();
                let drained =
                    drained.and_then(|gpu| gpu.wait_until_idle().map(|()| native.run_due_callbacks(&gpu)));
                drained.map_err(|error| self.failed(error))
            }
            Engine::Thread(worker) => {
                worker.ticket().wait();
                Ok(())
            }
        }
    }

    pub fn close(self: Arc<Self>) -> Result<()> {
        let device = self.device.clone();
        let is_alive = device.is_alive();
        if is_alive {
            self.drain()?;
        }
        if self.has_untold_failure.load(Ordering::Relaxed) {
            return self.check();
        }
        if is_alive { device.remove_queue(self) } else { Ok(()) }
    }

    /// Null without a stream.
    pub fn lend_stream(&self) -> *mut c_void {
        let Engine::Native(native) = &self.engine else { return std::ptr::null_mut() };
        self.is_lent.store(true, Ordering::Relaxed);
        native.handle()
    }

    /// False without a stream.
    ///
    /// # Safety
    /// As for [`Stream::adopt`].
    pub unsafe fn adopt_stream(&self, handle: *mut c_void) -> Result<bool> {
        let Engine::Native(native) = &self.engine else { return Ok(false) };
        self.synchronize()?;
        self.device.note_foreign_stream()?;
        self.is_lent.store(true, Ordering::Relaxed);
        // SAFETY: by the caller.
        unsafe { native.stream(&self.device.gpu.enter()?).adopt(handle) };
        Ok(true)
    }

    fn timeline(&self) -> Timeline {
        Timeline::Queue(self.number)
    }

    /// Records a kernel once the stream has run it.
    fn recorder(
        &self,
        gpu: &G::Entered<'_>,
        named: &Named<G::Kernel>,
        shape: Shape,
    ) -> impl FnOnce(u64, bool) + use<G> {
        let (device, timeline) = (self.device.slot.id, self.timeline());
        let (name, on_chip_bytes) = (named.name.clone(), gpu.on_chip_bytes(&named.kernel, shape));
        let place = events::place_of(named.host_function);
        move |start, failed| {
            device.worked_on(timeline, start, || Work::Kernel {
                symbol: (*name).into(),
                place,
                shape,
                on_chip_bytes,
                failed,
            })
        }
    }

    fn on_stream<T>(
        &self,
        native: &Native<G>,
        ask: impl FnOnce(&dyn Stream<G::Kernel>) -> Result<T>,
    ) -> Result<T> {
        let entered = self.device.gpu.enter();
        let answer =
            entered.and_then(|gpu| ask(native.stream(&gpu)).inspect(|_| native.run_due_callbacks(&gpu)));
        answer.map_err(|error| self.failed(error))
    }

    /// After a failure on the device, the work is skipped: its input may be missing.
    fn push(
        &self,
        worker: &Worker,
        work: impl FnOnce(&Device<G>, &G::Entered<'_>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (device, has_untold_failure) = (self.device.clone(), self.has_untold_failure.clone());
        let origin = Handover::of_current_work();
        worker.push(move || {
            if !device.is_stopped()
                && let Err(error) = device.gpu.enter().and_then(|gpu| origin.resume(|| work(&device, &gpu)))
            {
                log::error(error);
                has_untold_failure.store(true, Ordering::Relaxed);
                device.stop();
            }
        })
    }

    fn check(&self) -> Result<()> {
        if !self.has_untold_failure.swap(false, Ordering::Relaxed) && !self.device.is_stopped() {
            return Ok(());
        }
        Err(Error::Explained(format!("queued work is lost, since {} has failed", self.device.slot.label)))
    }

    #[cold]
    fn failed(&self, error: Error) -> Error {
        self.device.stop();
        let last = lock(&self.last_launch);
        let last = last.as_ref().map(|(kernel, shape)| {
            format!(", whose last kernel was {}", events::describe_launch(&kernel.named, *shape))
        });
        let (number, label) = (self.number, &self.device.slot.label);
        let error =
            error.noting(format!("That was on queue {number} of {label}{}.", last.unwrap_or_default()));
        self.device.journal.explain(error).conclusive()
    }
}
