//! The events of OpenACC's profiling interface that a plugin raises.

use std::ffi::CString;
use std::ptr;

use gompx_capi::gomp::{self, gomp_acc_event, gomp_acc_thread};

use super::Exports;
use super::context::Context;
use crate::abi::launch::Dimensions;
use crate::base::address::DeviceAddr;
use crate::driver::Driver;

impl<D: Driver> Exports<D> {
    pub(super) fn profile_allocation(&self, block: DeviceAddr, len: u64) {
        self.raise(&mut event(gomp::GOMP_ACC_EVENT_ALLOC, [len, 0, block.0]));
    }

    pub(super) fn profile_free(&self, block: DeviceAddr) {
        self.raise(&mut event(gomp::GOMP_ACC_EVENT_FREE, [D::VENDOR.openacc.freed_bytes, 0, block.0]));
    }

    pub(super) fn profile_launch<T>(
        &self,
        name: &str,
        dimensions: Dimensions,
        launch: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        if self.listened_thread().is_none() {
            return launch();
        }
        let (name, Dimensions { gangs, workers, vector }) =
            (CString::new(name).unwrap_or_default(), dimensions);
        let start = event(gomp::GOMP_ACC_EVENT_LAUNCH_START, [gangs, workers, vector].map(u64::from));
        // One record serves both events, since a tool may leave its own data in it.
        let mut event = gomp_acc_event { name: name.as_ptr(), ..start };
        self.raise(&mut event);
        let launched = launch()?;
        event.type_ = gomp::GOMP_ACC_EVENT_LAUNCH_END;
        self.raise(&mut event);
        Some(launched)
    }

    #[inline]
    fn listened_thread(&self) -> Option<gomp_acc_thread> {
        let callbacks = &self.client().ok().filter(|_| Context::current().is_in_openacc())?.callbacks;
        // SAFETY: the record is null or this thread's.
        unsafe { callbacks.openacc_thread?().as_ref().copied().filter(|thread| !thread.event_type.is_null()) }
    }

    #[inline]
    fn raise(&self, event: &mut gomp_acc_event) {
        let Some((thread, tell_tools)) =
            self.listened_thread().and_then(|it| Some((it, self.client().ok()?.callbacks.tell_tools?)))
        else {
            return;
        };
        // SAFETY: both records belong to the construct that this thread is in.
        unsafe {
            thread.event_type.write(event.type_);
            thread.api.write(D::VENDOR.openacc.api);
            tell_tools(thread.event_type, event, thread.api);
        }
    }
}

/// As with the stock plugins, it is an implicit event of a `parallel` construct.
fn event(type_: u32, values: [u64; 3]) -> gomp_acc_event {
    gomp_acc_event {
        type_,
        valid_bytes: size_of::<gomp_acc_event>() as u32,
        parent_construct: 0,
        is_implicit: 1,
        tool_data: ptr::null_mut(),
        name: ptr::null(),
        values,
    }
}
