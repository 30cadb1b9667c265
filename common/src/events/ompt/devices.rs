//! The devices as the tool knows them, and their images.

use std::cell::Cell;
use std::ffi::{CString, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use gompx_capi::ompt;

use super::callbacks::registered;
use super::tracing::{self, Tracing};
use crate::base::address::Span;
use crate::base::loader;
use crate::events::event::{DeviceId, Selection};

/// `ompt_addr_none`.
const NO_ADDRESS: *mut c_void = ptr::without_provenance_mut(usize::MAX);

/// What the tool's `ompt_device_t` points to. It is never freed.
pub struct Device {
    id: DeviceId,
    pub number: c_int,
    pub compute_units: u32,
    pub tracing: Tracing,
    name: CString,
    /// Whether the tool has had `device_initialize`, and no `device_finalize` since.
    is_initialized: AtomicBool,
    next: OnceLock<&'static Self>,
}

static FIRST: OnceLock<&Device> = OnceLock::new();
/// Keeps other threads waiting until the tool has set itself up for a device. No entry point takes it.
static INITIALIZING: Mutex<()> = Mutex::new(());

fn all() -> impl Iterator<Item = &'static Device> {
    std::iter::successors(FIRST.get().copied(), |device| device.next.get().copied())
}

pub fn find(id: DeviceId) -> Option<&'static Device> {
    all().find(|device| device.id == id && device.is_initialized.load(Ordering::Acquire))
}

/// Tells the tool of a device, unless it knows. Tools expect that before the device's first construct begins,
/// which is before libgomp opens it.
pub fn initialize(id: DeviceId, selection: Selection) {
    thread_local!(static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) });
    if find(id).is_some() || IS_IN_CALLBACK.get() {
        return;
    }
    let _alone = INITIALIZING.lock().unwrap_or_else(PoisonError::into_inner);
    let device = all().find(|device| device.id == id).unwrap_or_else(|| Device::add(id, selection));
    if device.is_initialized.load(Ordering::Acquire) {
        return;
    }
    IS_IN_CALLBACK.set(true);
    // SAFETY: that is the event's type, and the device and its name stay.
    unsafe {
        let callback: ompt::ompt_callback_device_initialize_t =
            registered(ompt::ompt_callback_device_initialize);
        let handle = ptr::from_ref(device).cast_mut().cast();
        callback.inspect(|it| {
            it(device.number, device.name.as_ptr(), handle, Some(tracing::look_up), ptr::null())
        });
    }
    IS_IN_CALLBACK.set(false);
    device.is_initialized.store(true, Ordering::Release);
}

pub fn finalize_all() {
    all().for_each(Device::finalize);
}

impl Device {
    fn add(id: DeviceId, Selection { number, name, compute_units, .. }: Selection) -> &'static Self {
        let end = all().last().map_or(&FIRST, |last| &last.next);
        end.get_or_init(|| {
            Box::leak(Box::new(Self {
                id,
                number,
                compute_units,
                tracing: Tracing::new(number),
                name: CString::new(&*name).unwrap_or_default(),
                is_initialized: false.into(),
                next: OnceLock::new(),
            }))
        })
    }

    pub fn finalize(&self) {
        if self.is_initialized.swap(false, Ordering::AcqRel) {
            self.tracing.flush();
            // SAFETY: that is the event's type.
            unsafe {
                let callback: ompt::ompt_callback_device_finalize_t =
                    registered(ompt::ompt_callback_device_finalize);
                callback.inspect(|callback| callback(self.number));
            }
            self.tracing.stop();
        }
    }

    /// `image` is an address in the file that holds it. `code` is empty unless the image is one object.
    pub fn loaded(&self, image: usize, code: Span) {
        let file =
            loader::with_object_at(image, |object| Some(CString::from(object.name))).unwrap_or_default();
        let program = || CString::new(std::env::current_exe().ok()?.into_os_string().into_vec()).ok();
        let file = if file.is_empty() { program().unwrap_or_default() } else { file };
        let on_host = if code.len == 0 { NO_ADDRESS } else { code.start.as_ptr() };
        // SAFETY: that is the event's type, and the code stays until it is unloaded.
        unsafe {
            let callback: ompt::ompt_callback_device_load_t = registered(ompt::ompt_callback_device_load);
            callback.inspect(|callback| {
                callback(
                    self.number,
                    file.as_ptr(),
                    -1,
                    NO_ADDRESS,
                    code.len as usize,
                    on_host,
                    NO_ADDRESS,
                    image as u64,
                )
            });
        }
    }

    pub fn unloaded(&self, image: usize) {
        // SAFETY: that is the event's type.
        unsafe {
            let callback: ompt::ompt_callback_device_unload_t = registered(ompt::ompt_callback_device_unload);
            callback.inspect(|callback| callback(self.number, image as u64));
        }
    }
}
