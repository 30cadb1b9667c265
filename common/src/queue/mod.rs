//! OpenACC's asynchronous queues: on a stream if the driver has those, and otherwise on a thread.

mod native;
mod stream;
mod timing;

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::native::Native;
pub use self::stream::{Mark, Stream};
use crate::address::DeviceAddr;
use crate::device::{Device, KernelHandle, Transfer};
use crate::driver::{Ending, Gpu, Launch, Named};
use crate::error::{Error, Result};
use crate::events::{Lane, Transferred, Work};
use crate::launch::{Dimensions, Shape};
use crate::log;
use crate::sync::{Mutex, lock};
use crate::worker::Worker;

pub(crate) type Callback = Box<dyn FnOnce() + Send>;

pub(crate) struct Queue<G: Gpu> {
    engine: Engine<G::Kernel>,
    device: Arc<Device<G>>,
    /// From 1, within the device.
    number: u32,
    /// A stream reports a fault only at a later wait.
    last_launch: Mutex<Option<(KernelHandle<G>, Shape)>>,
    /// The thread has printed a failure, of which libgomp has yet to hear.
    has_untold_failure: Arc<AtomicBool>,
}

enum Engine<Kernel> {
    Native(Native<Kernel>),
    Thread(Worker),
}

impl<G: Gpu> Queue<G> {
    pub fn new(device: Arc<Device<G>>, number: u32) -> Result<Self> {
        let stream = device.entered(|gpu| gpu.create_stream())?;
        let engine = stream
            .map_or_else(|| Engine::Thread(Worker::default()), |stream| Engine::Native(Native::new(stream)));
        Ok(Self { engine, device, number, last_launch: Mutex::default(), has_untold_failure: Arc::default() })
    }

    pub fn device(&self) -> &Arc<Device<G>> {
        &self.device
    }

    /// A bad address is refused now.
    pub fn transfer(&self, transfer: Transfer<'static>) -> Result<()> {
        self.device.entered(|_| {
            let Some(route) = self.device.check(&transfer)? else { return Ok(()) };
            match &self.engine {
                Engine::Thread(worker) => self.push(worker, move |device| device.carry_out(transfer, route)),
                Engine::Native(_) if route.needs_the_host() => {
                    self.synchronize().and_then(|()| self.device.carry_out(transfer, route))
                }
                Engine::Native(Native { stream, .. }) => {
                    let (device, lane) = (self.device.journal.device, Lane::Queue(self.number));
                    let Transferred { direction, bytes, .. } = transfer.outline();
                    let record =
                        move |start, _| device.worked_on(lane, start, || Work::transfer(direction, bytes));
                    let queued = timing::timed(
                        &**stream,
                        || record,
                        || match transfer {
                            Transfer::Upload { to, from } => stream.upload(to, from),
                            Transfer::Download { to, from } => stream.download(to, from),
                            Transfer::Within { to, from, len } => stream.copy(to, from, len as u64),
                        },
                    );
                    queued.map_err(|error| self.failed(error))
                }
            }
        })
    }

    pub fn launch(&self, kernel: &KernelHandle<G>, dimensions: Dimensions, vars: DeviceAddr) -> Result<()> {
        let (kernel, shape) = (kernel.clone(), Shape::OpenAcc(dimensions));
        match &self.engine {
            Engine::Native(native) => {
                let launch = Launch { shape, vars, scratch: DeviceAddr::NULL, aside: false };
                let start = || self.device.making_room(|| native.stream.launch(&kernel.named.kernel, launch));
                let start = |gpu: &G| {
                    timing::timed(&*native.stream, || self.recorder(gpu, &kernel.named, shape), start)
                };
                self.device.journal.launching(&kernel.named.name, shape);
                *lock(&self.last_launch) = Some((kernel.clone(), shape));
                self.device.entered(start).map_err(|error| self.failed(error))
            }
            // Exiting here would hang on the lock that libgomp holds while it waits for all queues.
            Engine::Thread(worker) => {
                self.push(worker, move |device| match device.run_gangs(&kernel, dimensions, vars)? {
                    Ending::Returned => Ok(()),
                    Ending::Exited(status) => {
                        Err(Error::Exit { kernel: kernel.named.name.to_string(), status })
                    }
                })
            }
        }
    }

    /// `callback` runs after the work so far and after earlier callbacks, on any thread.
    pub fn defer(&self, callback: Callback) -> Result<()> {
        let deferred = match &self.engine {
            Engine::Native(native) => self.device.entered(|_| native.defer(callback)),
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
                self.device.entered(|_| native.follow(earlier))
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
            Engine::Native(native) => self
                .device
                .entered(|gpu| gpu.wait_until_idle().map(|()| native.run_due_callbacks()))
                .map_err(|error| self.failed(error)),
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
    pub fn stream_handle(&self) -> *mut c_void {
        match &self.engine {
            Engine::Native(native) => native.stream.handle(),
            Engine::Thread(_) => std::ptr::null_mut(),
        }
    }

    /// False without a stream.
    pub fn adopt_stream(&self, handle: *mut c_void) -> Result<bool> {
        let Engine::Native(native) = &self.engine else { return Ok(false) };
        self.synchronize()?;
        self.device.note_foreign_stream()?;
        native.stream.adopt(handle);
        Ok(true)
    }

    /// Records a kernel once the stream has run it.
    fn recorder(&self, gpu: &G, named: &Named<G::Kernel>, shape: Shape) -> impl FnOnce(u64, bool) + use<G> {
        let (device, lane) = (self.device.journal.device, Lane::Queue(self.number));
        let (name, on_chip_bytes) = (named.name.clone(), gpu.on_chip_bytes(&named.kernel, shape));
        move |start, failed| {
            device.worked_on(lane, start, || Work::Kernel {
                symbol: (*name).into(),
                shape,
                on_chip_bytes,
                failed,
            })
        }
    }

    fn on_stream<T>(
        &self,
        native: &Native<G::Kernel>,
        ask: impl FnOnce(&dyn Stream<G::Kernel>) -> Result<T>,
    ) -> Result<T> {
        let answer = self.device.entered(|_| ask(&*native.stream).inspect(|_| native.run_due_callbacks()));
        answer.map_err(|error| self.failed(error))
    }

    /// After a failure on the device, the work is skipped: its input may be missing.
    fn push(
        &self,
        worker: &Worker,
        work: impl FnOnce(&Device<G>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (device, has_untold_failure) = (self.device.clone(), self.has_untold_failure.clone());
        let lane = Lane::Queue(self.number);
        worker.push(move || {
            lane.enter();
            if !device.is_stopped()
                && let Err(error) = device.entered(|_| work(&device))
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
        Err(Error::Explained(format!("queued work is lost, since {} has failed", self.device.label)))
    }

    #[cold]
    fn failed(&self, error: Error) -> Error {
        self.device.stop();
        let last = lock(&self.last_launch);
        let last = last
            .as_ref()
            .map(|(kernel, shape)| format!(", whose last kernel was {} ({shape})", kernel.named.name));
        self.device.journal.explain(error.noting(format!(
            "That was on queue {} of {}{}.",
            self.number,
            self.device.label,
            last.unwrap_or_default()
        )))
    }
}
