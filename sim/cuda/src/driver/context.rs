//! Contexts: what they own, when they end, and which one is current.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::sys::CUresult::{self, *};
use gompx_sim_core::machine::ComputeMode;
use gompx_sim_core::process::{self, lock};

use super::exclusive::Claim;
use super::stream::Queues;
use super::{Device, Driver, Handle, Result};
use crate::exec::Services;

const DEFAULT_STACK_BYTES: u64 = 1 << 10;
const DEFAULT_PRINTF_BYTES: u64 = 1 << 20;

pub struct Context {
    pub handle: Handle,
    /// A primary context keeps its handle through a reset, and gets a new one of these.
    pub id: u64,
    pub driver: &'static Driver,
    pub device: &'static Device,
    pub services: Arc<Services>,
    pub stack_bytes: AtomicU64,
    pub printf_bytes: AtomicU64,
    pub(super) queues: Mutex<Queues>,
    /// The first fault. It stops all later work, and every later call returns it.
    error: OnceLock<CUresult>,
    claim: Mutex<Option<Claim>>,
}

/// The calling thread's stack of contexts.
pub mod current {
    use std::cell::{Cell, RefCell};
    use std::mem::ManuallyDrop;

    use super::Handle;

    // Never dropped: libgomp's exit handler calls the driver after thread-local destructors ran.
    // The top is apart, so that a thread which only sets a context has nothing to leak.
    thread_local! {
        static TOP: Cell<Option<Handle>> = const { Cell::new(None) };
        static BELOW: ManuallyDrop<RefCell<Vec<Handle>>> =
            const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    }

    pub fn get() -> Option<Handle> {
        TOP.get()
    }

    pub fn push(context: Handle) {
        BELOW.with(|below| below.borrow_mut().extend(TOP.replace(Some(context))));
    }

    pub fn pop() -> Option<Handle> {
        TOP.replace(BELOW.with(|below| below.borrow_mut().pop()))
    }
}

impl Context {
    pub fn check(&self) -> Result {
        self.error.get().map_or(Ok(()), |&error| Err(error))
    }

    pub(super) fn fail(&self, error: CUresult, explanation: impl std::fmt::Display) {
        if self.error.set(error).is_ok() {
            process::report(explanation);
        }
    }

    /// Writes what kernels have printed through C's `stdout`, in order with the program's own output.
    pub fn flush_output(&self) {
        unsafe extern "C" {
            static mut stdout: *mut libc::FILE;
        }
        let text = self.services.take_output();
        if !text.is_empty() {
            // SAFETY: the C library keeps `stdout` valid, and locks it.
            unsafe {
                libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
                libc::fflush(stdout);
            }
        }
    }

    fn destroy(&self) {
        // A context that has faulted can still be destroyed.
        _ = self.synchronize();
        let (driver, is_mine) = (self.driver, |owner: &Self| std::ptr::eq(owner, self));
        _ = driver.contexts.remove(self.handle);
        driver.streams.remove_where(|stream| is_mine(&stream.context));
        driver.events.remove_where(|event| is_mine(&event.context));
        driver.functions.remove_where(|function| is_mine(&function.context));
        driver.forget_allocations(|allocation| allocation.context == self.handle);
        driver.modules.remove_where(|(context, _)| is_mine(context));
        lock(&self.claim).take();
    }
}

impl Driver {
    pub fn create_context(&'static self, device: &'static Device, handle: Handle) -> Result<Handle> {
        let claim = match (device.gpu.compute_mode, &self.machine_file) {
            (ComputeMode::Prohibited, _) => return Err(CUDA_ERROR_UNKNOWN),
            (ComputeMode::ExclusiveProcess, Some(file)) => Some(Claim::take(file, device.slot)?),
            _ => None,
        };
        let context = Context {
            handle,
            id: Handle::fresh().0 as u64,
            driver: self,
            device,
            services: Services::new(&self.memory, device.ordinal).into(),
            stack_bytes: DEFAULT_STACK_BYTES.into(),
            printf_bytes: DEFAULT_PRINTF_BYTES.into(),
            queues: Mutex::default(),
            error: OnceLock::new(),
            claim: claim.into(),
        };
        Ok(self.contexts.insert(handle, context.into()))
    }

    pub fn destroy_context(&self, handle: Handle) -> Result {
        let context = self.context(handle).filter(|context| context.device.primary != handle);
        context.ok_or(CUDA_ERROR_INVALID_CONTEXT)?.destroy();
        if current::get() == Some(handle) {
            current::pop();
        }
        Ok(())
    }

    pub fn context(&self, handle: Handle) -> Option<Arc<Context>> {
        self.contexts.get(handle).ok()
    }

    /// Whether `handle` can be made current. A primary context can, even while it is inactive.
    pub fn knows_context(&self, handle: Handle) -> bool {
        self.context(handle).is_some() || self.devices.iter().any(|device| device.primary == handle)
    }

    /// The current context, even if it has faulted.
    pub fn current_context(&self) -> Result<Arc<Context>> {
        self.context(current::get().ok_or(CUDA_ERROR_INVALID_CONTEXT)?).ok_or(CUDA_ERROR_CONTEXT_IS_DESTROYED)
    }

    pub fn retain_primary(&'static self, device: &'static Device) -> Result<Handle> {
        let mut users = lock(&device.primary_users);
        if self.context(device.primary).is_none() {
            self.create_context(device, device.primary)?;
        }
        *users += 1;
        Ok(device.primary)
    }

    pub fn release_primary(&self, device: &Device) -> Result {
        let mut users = lock(&device.primary_users);
        *users = users.checked_sub(1).ok_or(CUDA_ERROR_INVALID_CONTEXT)?;
        if *users == 0 {
            self.reset_primary(device);
        }
        Ok(())
    }

    pub fn reset_primary(&self, device: &Device) {
        self.context(device.primary).inspect(|context| context.destroy());
    }
}
