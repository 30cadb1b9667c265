//! Streams, events and callbacks.

use std::sync::Arc;

use cudarc::driver::sys::CUevent_flags::*;
use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::sys::CUstream_flags::*;

use super::{Out, answer, context, entry_points, require, stream, unsupported};
use crate::driver::{Event, Handle, Result, driver};

/// The last parameter is the user's pointer, which is only handed back.
type StreamCallback = unsafe extern "C" fn(Handle, CUresult, usize);
type HostFunction = unsafe extern "C" fn(usize);

fn event(handle: Handle) -> Result<Arc<Event>> {
    driver()?.events.get(handle)
}

entry_points! {
    #[kind = Quick]
    fn cuStreamCreate(stream: Out<Handle>, flags: u32) {
        let context = context()?;
        require(flags & !(CU_STREAM_NON_BLOCKING as u32) == 0)?;
        answer(stream, || Ok(context.create_stream(flags != CU_STREAM_DEFAULT as u32)))
    }

    /// Its work goes on.
    #[kind = Quick]
    fn cuStreamDestroy_v2(stream: Handle) {
        driver()?.streams.remove(stream)?.context.check()
    }

    #[kind = Quick]
    fn cuStreamQuery(handle: Handle) {
        stream(handle)?.query()
    }

    #[kind = Blocking]
    fn cuStreamSynchronize(handle: Handle) {
        stream(handle)?.synchronize()
    }

    #[kind = Quick]
    fn cuStreamWaitEvent(handle: Handle, awaited: Handle, flags: u32) {
        let (stream, event) = (stream(handle)?, event(awaited)?);
        require(flags == 0).map(|()| stream.wait_for_event(&event))
    }

    #[kind = Quick]
    fn cuStreamAddCallback(handle: Handle, callback: Option<StreamCallback>, data: usize, flags: u32) {
        let stream = stream(handle)?;
        let callback = callback.filter(|_| flags == 0).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        stream.add_callback(move |status| {
            // SAFETY: the caller asks for this call, on a thread of the driver's.
            unsafe { callback(handle, status.err().unwrap_or(CUDA_SUCCESS), data) }
        });
        Ok(())
    }

    /// Unlike a callback, the function is skipped after a fault.
    #[kind = Quick]
    fn cuLaunchHostFunc(handle: Handle, function: Option<HostFunction>, data: usize) {
        let (stream, function) = (stream(handle)?, function.ok_or(CUDA_ERROR_INVALID_VALUE)?);
        stream.add_callback(move |status| {
            if status.is_ok() {
                // SAFETY: the caller asks for this call, on a thread of the driver's.
                unsafe { function(data) }
            }
        });
        Ok(())
    }

    #[kind = Quick]
    fn cuEventCreate(event: Out<Handle>, flags: u32) {
        let context = context()?;
        if flags & CU_EVENT_INTERPROCESS as u32 != 0 {
            return Err(unsupported("interprocess events"));
        }
        require(flags & !(CU_EVENT_BLOCKING_SYNC as u32 | CU_EVENT_DISABLE_TIMING as u32) == 0)?;
        let is_timed = flags & CU_EVENT_DISABLE_TIMING as u32 == 0;
        answer(event, || Ok(context.driver.events.add(Event::new(context, is_timed).into())))
    }

    #[kind = Quick]
    fn cuEventDestroy_v2(event: Handle) {
        driver()?.events.remove(event)?.context.check()
    }

    #[kind = Quick]
    fn cuEventRecord(recorded: Handle, handle: Handle) {
        event(recorded)?.record(&stream(handle)?)
    }

    #[kind = Quick]
    fn cuEventQuery(handle: Handle) {
        event(handle)?.query()
    }

    #[kind = Blocking]
    fn cuEventSynchronize(handle: Handle) {
        event(handle)?.synchronize()
    }

    #[kind = Quick]
    fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) {
        let (start, end) = (event(start)?, event(end)?);
        answer(milliseconds, || end.milliseconds_since(&start))
    }
}
