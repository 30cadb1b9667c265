//! Signals and queues. Every memory order is served by the strongest.

use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;

use gompx_capi::hsa::*;

use super::{array, put};
use crate::runtime::QueueCallback;

type ErrorCallback = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

exports! {
    Quick fn hsa_signal_create[runtime](
        value: i64, consumer_count: u32, consumers: *const hsa_agent_t, signal: *mut hsa_signal_t
    ) {
        let consumers = array(consumers.cast(), consumer_count as usize)?;
        put(signal, || Ok(hsa_signal_t { handle: runtime.create_signal(value, consumers)? }))
    }

    Quick fn hsa_signal_destroy[runtime](signal: hsa_signal_t) {
        runtime.destroy_signal(signal.handle)
    }

    Quick fn hsa_signal_load_relaxed | hsa_signal_load_acquire | hsa_signal_load_scacquire
        [runtime](signal: hsa_signal_t) -> i64
    {
        runtime.load_signal(signal.handle)
    }

    Quick fn hsa_signal_store_relaxed | hsa_signal_store_release | hsa_signal_store_screlease
        | hsa_signal_silent_store_relaxed | hsa_signal_silent_store_screlease
        [runtime](signal: hsa_signal_t, value: i64) -> ()
    {
        runtime.store_signal(signal.handle, value)
    }

    Quick fn hsa_signal_add_relaxed | hsa_signal_add_screlease | hsa_signal_add_scacq_screl
        [runtime](signal: hsa_signal_t, amount: i64) -> ()
    {
        runtime.add_to_signal(signal.handle, amount)
    }

    Quick fn hsa_signal_subtract_relaxed | hsa_signal_subtract_screlease | hsa_signal_subtract_scacq_screl
        [runtime](signal: hsa_signal_t, amount: i64) -> ()
    {
        runtime.add_to_signal(signal.handle, amount.wrapping_neg())
    }

    Blocking fn hsa_signal_wait_relaxed | hsa_signal_wait_acquire | hsa_signal_wait_scacquire[runtime](
        signal: hsa_signal_t, condition: hsa_signal_condition_t, operand: i64, timeout: u64,
        _hint: hsa_wait_state_t
    ) -> i64 {
        runtime.wait_for_signal(signal.handle, condition, operand, timeout)
    }

    Quick fn hsa_queue_create[runtime](
        agent: hsa_agent_t, size: u32, kind: hsa_queue_type32_t, callback: ErrorCallback, data: *mut c_void,
        _private_bytes: u32, _group_bytes: u32, queue: *mut *mut hsa_queue_t
    ) {
        let data = data as usize;
        let callback = callback.map(|callback| -> QueueCallback {
            Box::new(move |error, queue| callback(error.code(), queue as _, data as _))
        });
        put(queue, || Ok(runtime.create_queue(agent.handle, size, kind, callback)? as _))
    }

    Quick fn hsa_queue_destroy[runtime](queue: *mut hsa_queue_t) {
        runtime.destroy_queue(queue as u64)
    }

    Quick fn hsa_queue_load_read_index_relaxed | hsa_queue_load_read_index_acquire
        | hsa_queue_load_read_index_scacquire[runtime](queue: *const hsa_queue_t) -> u64
    {
        runtime.load_read_index(queue as u64)
    }

    Quick fn hsa_queue_load_write_index_relaxed | hsa_queue_load_write_index_acquire
        | hsa_queue_load_write_index_scacquire[runtime](queue: *const hsa_queue_t) -> u64
    {
        Ok(runtime.queue(queue as u64)?.write_index().load(SeqCst))
    }

    Quick fn hsa_queue_store_write_index_relaxed | hsa_queue_store_write_index_release
        | hsa_queue_store_write_index_screlease[runtime](queue: *const hsa_queue_t, index: u64) -> ()
    {
        runtime.queue(queue as u64).map(|queue| queue.write_index().store(index, SeqCst))
    }

    Quick fn hsa_queue_add_write_index_relaxed | hsa_queue_add_write_index_acquire
        | hsa_queue_add_write_index_scacquire | hsa_queue_add_write_index_release
        | hsa_queue_add_write_index_screlease | hsa_queue_add_write_index_acq_rel
        | hsa_queue_add_write_index_scacq_screl[runtime](queue: *const hsa_queue_t, count: u64) -> u64
    {
        Ok(runtime.queue(queue as u64)?.write_index().fetch_add(count, SeqCst))
    }

    Quick fn hsa_queue_cas_write_index_relaxed | hsa_queue_cas_write_index_screlease
        | hsa_queue_cas_write_index_scacq_screl
        [runtime](queue: *const hsa_queue_t, expected: u64, index: u64) -> u64
    {
        let queue = runtime.queue(queue as u64)?;
        let (Ok(old) | Err(old)) = queue.write_index().compare_exchange(expected, index, SeqCst, SeqCst);
        Ok(old)
    }
}
