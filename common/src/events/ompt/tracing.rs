//! A device's trace records, in buffers that the tool lends, and the functions of table 4.3 that control them.
//!
//! The thread that fills a buffer hands it back, so tracing needs no thread of its own.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gompx_capi::ompt::{self, ompt_callbacks_t, ompt_record_ompt_t as Record, ompt_set_result_t};

use super::callbacks;
use super::devices::Device;
use super::entry_points::look_up_in;
use crate::base::clock::monotonic_nanos;

const RECORD_BYTES: usize = size_of::<Record>();
/// How long a flush waits for another thread that is handing back a buffer.
const PATIENCE: Duration = Duration::from_secs(2);
/// The events that have records, each in its older and its `_emi` form.
const EVENTS: [[ompt_callbacks_t; 2]; 3] = [
    [ompt::ompt_callback_target, ompt::ompt_callback_target_emi],
    [ompt::ompt_callback_target_data_op, ompt::ompt_callback_target_data_op_emi],
    [ompt::ompt_callback_target_submit, ompt::ompt_callback_target_submit_emi],
];

type Request = unsafe extern "C" fn(device: c_int, buffer: *mut *mut c_void, bytes: *mut usize);
type Complete =
    unsafe extern "C" fn(device: c_int, buffer: *mut c_void, bytes: usize, begin: u64, is_owned: c_int);

pub struct Tracing {
    device: c_int,
    /// Never held while the tool is called.
    state: Mutex<State>,
    /// The buffers that threads have taken out of `state`, and have yet to hand back.
    in_transit: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// `None` unless tracing has been started.
    callbacks: Option<(Request, Complete)>,
    is_paused: bool,
    /// For each of [`EVENTS`], the form that the tool has enabled, which its records then name.
    enabled: [Option<ompt_callbacks_t>; EVENTS.len()],
    buffer: Option<Buffer>,
}

struct Buffer {
    start: *mut c_void,
    size: usize,
    /// A cursor is an offset, so the records lie between these two.
    first: usize,
    used: usize,
    complete: Complete,
}

// SAFETY: the memory is ours until it is handed back.
unsafe impl Send for Buffer {}

thread_local! {
    static IS_HANDING_BACK: Cell<bool> = const { Cell::new(false) };
}

impl Buffer {
    fn has_room(&self) -> bool {
        self.used + RECORD_BYTES <= self.size
    }
}

impl Tracing {
    pub fn new(device: c_int) -> Self {
        Self { device, state: Mutex::default(), in_transit: AtomicUsize::new(0) }
    }

    /// `event` is in its older form. `record` gets the form that is enabled, and is not called if neither is.
    pub fn add(&self, event: ompt_callbacks_t, record: impl FnOnce(ompt_callbacks_t) -> Record) {
        let Some(index) = EVENTS.iter().position(|forms| forms[0] == event) else { return };
        let mut offered = None;
        let spare = loop {
            let mut state = self.lock();
            let (Some((request, complete)), Some(form), false) =
                (state.callbacks, state.enabled[index], state.is_paused)
            else {
                break offered;
            };
            // Another thread may have brought a buffer while this one asked for its own.
            if state.buffer.is_none() {
                state.buffer = offered.take();
            }
            if let Some(buffer) = &mut state.buffer {
                // SAFETY: a buffer is kept only while it has room.
                unsafe { buffer.start.byte_add(buffer.used).cast::<Record>().write(record(form)) };
                buffer.used += RECORD_BYTES;
                if !buffer.has_room() {
                    self.hand_back_current(state);
                }
                break offered;
            }
            drop(state);
            offered = Some(self.request(request, complete));
            // A tool that has no buffer to give loses the record.
            if offered.as_ref().is_some_and(|buffer| !buffer.has_room()) {
                break offered;
            }
        };
        spare.filter(|buffer| !buffer.start.is_null()).into_iter().for_each(|buffer| self.hand_back(buffer));
    }

    pub fn flush(&self) {
        self.hand_back_current(self.lock());
        let start = Instant::now();
        while self.in_transit.load(Ordering::Acquire) > 0
            && !IS_HANDING_BACK.get()
            && start.elapsed() < PATIENCE
        {
            std::thread::yield_now();
        }
    }

    pub fn stop(&self) {
        self.lock().callbacks = None;
        self.flush();
    }

    fn request(&self, request: Request, complete: Complete) -> Buffer {
        let (mut start, mut size) = (ptr::null_mut(), 0);
        // SAFETY: both pointers are to locals.
        unsafe { request(self.device, &mut start, &mut size) };
        let first = start.addr().next_multiple_of(align_of::<Record>()) - start.addr();
        Buffer { start, size: if start.is_null() { 0 } else { size }, first, used: first, complete }
    }

    fn hand_back_current(&self, mut state: MutexGuard<State>) {
        if let Some(buffer) = state.buffer.take() {
            self.in_transit.fetch_add(1, Ordering::AcqRel);
            drop(state);
            self.hand_back(buffer);
            self.in_transit.fetch_sub(1, Ordering::AcqRel);
        }
    }

    fn hand_back(&self, Buffer { start, first, used, complete, .. }: Buffer) {
        let before = IS_HANDING_BACK.replace(true);
        // SAFETY: the buffer is not used again.
        unsafe { complete(self.device, start, if used == first { 0 } else { used }, first as u64, 1) };
        IS_HANDING_BACK.set(before);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub unsafe extern "C" fn look_up(name: *const c_char) -> ompt::ompt_interface_fn_t {
    // SAFETY: the name is a C string, and the tool casts the result to the type that goes with it.
    unsafe {
        look_up_in! { name;
            b"ompt_get_device_num_procs" => get_device_num_procs,
            b"ompt_get_device_time" => get_device_time,
            b"ompt_translate_time" => translate_time,
            b"ompt_set_trace_ompt" => set_trace_ompt,
            b"ompt_set_trace_native" => set_trace_native,
            b"ompt_get_buffer_limits" => get_buffer_limits,
            b"ompt_start_trace" => start_trace,
            b"ompt_pause_trace" => pause_trace,
            b"ompt_flush_trace" => flush_trace,
            b"ompt_stop_trace" => stop_trace,
            b"ompt_advance_buffer_cursor" => advance_buffer_cursor,
            b"ompt_get_record_type" => get_record_type,
            b"ompt_get_record_ompt" => get_record_ompt,
        }
    }
}

extern "C" fn get_device_num_procs(device: Option<&Device>) -> c_int {
    device.map_or(0, |device| device.compute_units as c_int)
}

/// Work is timed on the host, so this is the host's clock.
extern "C" fn get_device_time(_: Option<&Device>) -> u64 {
    monotonic_nanos()
}

/// libgomp's `omp_get_wtime` reads the same clock.
extern "C" fn translate_time(_: Option<&Device>, nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

/// Event 0 stands for all.
extern "C" fn set_trace_ompt(device: Option<&Device>, enable: c_uint, event: c_uint) -> ompt_set_result_t {
    let Some(device) = device else { return ompt::ompt_set_error };
    let mut result =
        if event == 0 { ompt::ompt_set_never } else { callbacks::support(event).min(ompt::ompt_set_never) };
    for (forms, enabled) in EVENTS.iter().zip(&mut device.tracing.lock().enabled) {
        let form = if event == 0 { forms[0] } else { event };
        if forms.contains(&form) && callbacks::support(form) == ompt::ompt_set_always {
            (*enabled, result) = ((enable != 0).then_some(form), ompt::ompt_set_always);
        }
    }
    result
}

extern "C" fn set_trace_native(_: Option<&Device>, _enable: c_int, _flags: c_int) -> ompt_set_result_t {
    ompt::ompt_set_never
}

/// This one is from OpenMP 6.0. Tools that were built with its header call it unasked.
extern "C" fn get_buffer_limits(_: Option<&Device>, buffers: Option<&mut c_int>, bytes: Option<&mut usize>) {
    // Each thread asks for at most one at a time, and there is no limit to the threads.
    buffers.into_iter().for_each(|buffers| *buffers = c_int::MAX);
    bytes.into_iter().for_each(|bytes| *bytes = 256 * RECORD_BYTES);
}

extern "C" fn start_trace(
    device: Option<&Device>,
    request: Option<Request>,
    complete: Option<Complete>,
) -> c_int {
    let (Some(device), Some(callbacks)) = (device, request.zip(complete)) else { return 0 };
    let mut state = device.tracing.lock();
    (state.callbacks, state.is_paused) = (Some(callbacks), false);
    1
}

extern "C" fn pause_trace(device: Option<&Device>, pause: c_int) -> c_int {
    device.inspect(|device| device.tracing.lock().is_paused = pause != 0).is_some().into()
}

extern "C" fn flush_trace(device: Option<&Device>) -> c_int {
    device.inspect(|device| device.tracing.flush()).is_some().into()
}

extern "C" fn stop_trace(device: Option<&Device>) -> c_int {
    device.inspect(|device| device.tracing.stop()).is_some().into()
}

extern "C" fn advance_buffer_cursor(
    _device: *mut c_void,
    _buffer: *mut c_void,
    size: usize,
    current: u64,
    next: Option<&mut u64>,
) -> c_int {
    let following = current.saturating_add(RECORD_BYTES as u64);
    let is_whole = following.saturating_add(RECORD_BYTES as u64) <= size as u64;
    next.filter(|_| is_whole).map(|next| *next = following).is_some().into()
}

extern "C" fn get_record_type(buffer: *mut c_void, _cursor: u64) -> ompt::ompt_record_t {
    if buffer.is_null() { ompt::ompt_record_invalid } else { ompt::ompt_record_ompt }
}

extern "C" fn get_record_ompt(buffer: *mut c_void, cursor: u64) -> *mut Record {
    if buffer.is_null() { ptr::null_mut() } else { buffer.wrapping_byte_add(cursor as usize).cast() }
}
