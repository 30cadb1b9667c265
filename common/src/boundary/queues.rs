//! OpenACC's asynchronous queues. libgomp holds each as a counted reference.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

use super::Exports;
use super::context::Context;
use super::guard::{self, entry};
use crate::base::error::Result;
use crate::device::Queue;
use crate::driver::Driver;

impl<D: Driver> Exports<D> {
    pub fn construct_queue(&self, ordinal: c_int) -> *mut c_void {
        let queue = self.on_live_device(ordinal, |device| device.add_queue());
        queue.map_or(ptr::null_mut(), |queue| Arc::into_raw(queue).cast_mut().cast())
    }

    /// # Safety
    /// Here and below, each queue is from `construct_queue`, and has not been destroyed.
    pub unsafe fn destruct_queue(&self, queue: *mut c_void) -> bool {
        // SAFETY: by the caller.
        guard::has_lost_the_driver()
            || entry(|| unsafe { Arc::from_raw(queue.cast::<Queue<D::Gpu>>()) }.close()).is_some()
    }

    /// 1 if idle, 0 if busy, and -1 on failure.
    ///
    /// # Safety
    /// As above.
    pub unsafe fn test_queue(&self, queue: *mut c_void) -> c_int {
        // SAFETY: by the caller.
        unsafe { Self::on_queue(queue, Queue::is_idle) }.map_or(-1, c_int::from)
    }

    /// # Safety
    /// As above.
    pub unsafe fn synchronize_queue(&self, queue: *mut c_void) -> bool {
        // SAFETY: by the caller.
        unsafe { Self::on_queue(queue, Queue::synchronize) }.is_some()
    }

    /// # Safety
    /// As above.
    pub unsafe fn serialize_queues(&self, first: *mut c_void, second: *mut c_void) -> bool {
        // SAFETY: by the caller.
        unsafe { Self::on_queue(second, |second| second.follow(&*first.cast())) }.is_some()
    }

    /// # Safety
    /// As above, and `callback` may be called with `data` on any thread.
    pub unsafe fn queue_callback(
        &self,
        queue: *mut c_void,
        callback: Option<unsafe extern "C" fn(*mut c_void)>,
        data: *mut c_void,
    ) {
        let (Some(callback), data) = (callback, data.expose_provenance()) else { return };
        // SAFETY: by the caller.
        unsafe {
            let call =
                move || Context::current().as_callback(|| callback(ptr::with_exposed_provenance_mut(data)));
            Self::on_queue(queue, |queue| queue.defer(Box::new(call)));
        }
    }

    /// # Safety
    /// As above.
    pub unsafe fn get_stream(&self, queue: *mut c_void) -> *mut c_void {
        // SAFETY: by the caller.
        unsafe { Self::on_queue(queue, |queue| Ok(queue.lend_stream())) }.unwrap_or_default()
    }

    /// 1 if done, 0 on failure, and -1 on a device without CUDA's streams, as libgomp answers for one.
    ///
    /// # Safety
    /// As above.
    pub unsafe fn set_stream(&self, queue: *mut c_void, stream: *mut c_void) -> c_int {
        // SAFETY: by the caller.
        let adopted = unsafe { Self::on_queue(queue, |queue| queue.adopt_stream(stream)) };
        adopted.map_or(0, |adopted| if adopted { 1 } else { -1 })
    }

    /// # Safety
    /// As above.
    unsafe fn on_queue<T>(queue: *mut c_void, work: impl FnOnce(&Queue<D::Gpu>) -> Result<T>) -> Option<T> {
        // SAFETY: by the caller.
        entry(|| work(unsafe { &*queue.cast() }))
    }
}
