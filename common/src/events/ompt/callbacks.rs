//! The callbacks that the tool has registered.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use gompx_capi::ompt::{self, ompt_callback_t, ompt_callbacks_t, ompt_set_result_t};

use super::tool;

const EVENTS: usize = ompt::ompt_callback_error as usize + 1;

static CALLBACKS: [AtomicPtr<c_void>; EVENTS] = [const { AtomicPtr::new(ptr::null_mut()) }; EVENTS];

/// When the tool can hear of an event.
pub fn support(event: ompt_callbacks_t) -> ompt_set_result_t {
    match event {
        // The plugins alone do not see where a construct begins or ends.
        ompt::ompt_callback_target | ompt::ompt_callback_target_emi if !tool::has_companion() => {
            ompt::ompt_set_never
        }
        ompt::ompt_callback_target..=ompt::ompt_callback_target_submit
        | ompt::ompt_callback_device_initialize..=ompt::ompt_callback_device_unload
        | ompt::ompt_callback_target_emi..=ompt::ompt_callback_target_submit_emi => ompt::ompt_set_always,
        ompt::ompt_callback_thread_begin..=ompt::ompt_callback_error => ompt::ompt_set_never,
        _ => ompt::ompt_set_error,
    }
}

pub extern "C" fn set(event: ompt_callbacks_t, callback: ompt_callback_t) -> ompt_set_result_t {
    let support = support(event);
    if support == ompt::ompt_set_always {
        CALLBACKS[event as usize]
            .store(callback.map_or(ptr::null_mut(), |it| it as *mut c_void), Ordering::Release);
    }
    support
}

pub extern "C" fn get(event: ompt_callbacks_t, callback: Option<&mut ompt_callback_t>) -> c_int {
    // SAFETY: the tool casts it back to its true type.
    let registered: ompt_callback_t = unsafe { registered(event) };
    registered.zip(callback).map(|(registered, callback)| *callback = Some(registered)).is_some().into()
}

/// # Safety
/// `Callback` is the event's type in the bindings, which is an `Option` of a function.
pub unsafe fn registered<Callback>(event: ompt_callbacks_t) -> Callback {
    let address = CALLBACKS.get(event as usize).map_or(ptr::null_mut(), |it| it.load(Ordering::Acquire));
    // SAFETY: by the caller.
    unsafe { std::mem::transmute_copy(&address) }
}
