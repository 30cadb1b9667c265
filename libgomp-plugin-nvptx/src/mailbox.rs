//! The host memory in which an image's kernels ask for reverse offload.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gompx_common::base::address::DeviceAddr;
use gompx_common::base::error::Result;
use gompx_common::base::log;
use gompx_common::boundary::gomp::gomp_nvptx_mailbox;
use gompx_common::driver::ReverseOffload;
use gompx_common::driver::stream::Stream;

use crate::cuda::Cuda;
use crate::host_memory;
use crate::stream::CudaStream;

const POLL_INTERVAL: Duration = Duration::from_micros(1);

/// One for each image, as the lock that the device takes around it is.
pub struct Mailbox {
    cuda: &'static Cuda,
    pub start: DeviceAddr,
}

impl Mailbox {
    pub fn new(cuda: &'static Cuda) -> Result<Self> {
        let mailbox =
            Self { cuda, start: host_memory::allocate_pinned(cuda, size_of::<gomp_nvptx_mailbox>() as u64)? };
        // SAFETY: the memory is new, and has that size.
        unsafe { mailbox.contents().write_bytes(0, 1) };
        Ok(mailbox)
    }

    /// Answers requests until `stream` is idle.
    pub fn serve(&self, stream: &CudaStream, host: &dyn Fn(ReverseOffload) -> Result<()>) -> Result<()> {
        // SAFETY: the field is an aligned `u64`, which the device too uses only as an atomic.
        let function = unsafe { AtomicU64::from_ptr(&raw mut (*self.contents()).function) };
        while !stream.is_idle()? {
            if function.load(Ordering::Acquire) == 0 {
                std::thread::sleep(POLL_INTERVAL);
                continue;
            }
            // SAFETY: the device writes nothing here until it has its answer.
            let request = unsafe { self.contents().read() };
            host(ReverseOffload {
                function: request.function,
                count: request.count,
                addresses: DeviceAddr(request.addresses),
                sizes: DeviceAddr(request.sizes),
                kinds: DeviceAddr(request.kinds),
                device: request.device,
            })?;
            function.store(0, Ordering::Release);
        }
        Ok(())
    }

    fn contents(&self) -> *mut gomp_nvptx_mailbox {
        self.start.as_ptr().cast()
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // SAFETY: the image's kernels have ended.
        log::ignore_failure(unsafe { host_memory::free_pinned(self.cuda, self.start) });
    }
}
