//! Allocating and freeing device memory.

use std::ffi::{c_int, c_void};

use super::context::{Context, Phase};
use super::{Exports, openacc};
use crate::base::address::DeviceAddr;
use crate::driver::Driver;
use crate::events;
use crate::link::Construct;

impl<D: Driver> Exports<D> {
    /// It selects the device as the stock plugins do, since the program may hand the block to a library next.
    pub fn alloc(&self, ordinal: c_int, size: usize) -> *mut c_void {
        let context = Context::current();
        let Construct { padded_bytes, used_bytes, .. } = context.construct.get();
        let len = if size as u64 == padded_bytes { used_bytes } else { size as u64 };
        let allocated =
            self.on_live_device(ordinal, |device| device.allocate(&context.enter(ordinal, device)?, len));
        let Some(block) = allocated else { return std::ptr::null_mut() };
        if !context.is_mapping_a_region() {
            context.phase.set(Phase::Allocated(block));
        }
        if context.is_in_openacc() {
            self.profile_allocation(block, len);
        }
        block.as_ptr()
    }

    pub fn free(&self, ordinal: c_int, block: *mut c_void) -> bool {
        let (context, block) = (Context::current(), DeviceAddr::from_ptr(block));
        if context.is_in_openacc() {
            return self.free_in_openacc(context, ordinal, block);
        }
        let freed = self.on_device(ordinal, |device| device.free(block));
        // The last that libgomp does for a `nowait` region is to free its block.
        events::leave_region();
        freed.is_some() || self.postpone_failure(context, ordinal)
    }

    fn free_in_openacc(&self, context: &Context, ordinal: c_int, block: DeviceAddr) -> bool {
        let is_the_constructs = context.phase.replace(Phase::Idle) == Phase::Launched(block);
        let freed = self.on_device(ordinal, |device| {
            let freed = if is_the_constructs { device.free(block) } else { device.free_openacc_data(block) };
            freed.map_err(openacc::in_stock_words::<D>)
        });
        events::leave_region();
        freed.inspect(|()| self.profile_free(block)).is_some()
    }

    /// libgomp exits when a call fails. From a queue's callback that would hang, since its exit handler
    /// waits for the queue. So the call passes, and the next wait fails. Returns whether that is so.
    #[cold]
    fn postpone_failure(&self, context: &Context, ordinal: c_int) -> bool {
        if context.is_in_callback() {
            self.on_device(ordinal, |device| Ok(std::sync::Arc::clone(device)))
                .inspect(|device| device.stop());
        }
        context.is_in_callback()
    }
}
