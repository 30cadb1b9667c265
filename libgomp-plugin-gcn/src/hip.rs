//! The few functions of HIP that `interop` objects need.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use gompx_common::base::error::{Error, Result};
use gompx_common::base::{library, log, settings};
use gompx_common::{call, debug, function_table};

type Status = c_int;

function_table! {
    pub struct Hip;
    required {
        fn hipGetDevice(*mut c_int) -> Status;
        fn hipSetDevice(c_int) -> Status;
        fn hipCtxGetCurrent(*mut *mut c_void) -> Status;
        fn hipStreamCreate(*mut *mut c_void) -> Status;
        fn hipStreamSynchronize(*mut c_void) -> Status;
        fn hipStreamDestroy(*mut c_void) -> Status;
    }
    optional {}
}

impl Hip {
    /// `None` if it is not installed.
    pub fn get() -> Option<&'static Self> {
        static HIP: LazyLock<Option<Hip>> = LazyLock::new(|| {
            let name = settings::text(c"HIP_RUNTIME_LIB").unwrap_or_else(|| "libamdhip64.so".into());
            library::open(&name)
                .and_then(Hip::resolve)
                .inspect_err(|why| debug!("interop uses HSA instead of HIP: {why}"))
                .ok()
        });
        HIP.as_ref()
    }

    pub fn check(&self, call: &'static str, status: Status) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(Error::Driver { call, status: format!("HIP status {status}") }) }
    }

    pub fn context(&self, device: c_int) -> Result<*mut c_void> {
        // SAFETY: the function stores one handle.
        self.handle_on(device, |context| unsafe { call!(self, hipCtxGetCurrent(context)) })
    }

    /// Leaves the thread's device as it was.
    fn handle_on(
        &self,
        device: c_int,
        get: impl FnOnce(&mut *mut c_void) -> Result<()>,
    ) -> Result<*mut c_void> {
        let (mut before, mut handle) = (0, std::ptr::null_mut());
        // SAFETY: the pointer is to a local.
        unsafe {
            call!(self, hipGetDevice(&mut before))?;
            call!(self, hipSetDevice(device))?;
            let got = get(&mut handle);
            call!(self, hipSetDevice(before)).and(got).map(|()| handle)
        }
    }
}

pub struct HipStream {
    hip: &'static Hip,
    pub handle: *mut c_void,
}

impl HipStream {
    pub fn new(hip: &'static Hip, device: c_int) -> Result<Self> {
        // SAFETY: the function stores one handle.
        let handle = hip.handle_on(device, |stream| unsafe { call!(hip, hipStreamCreate(stream)) })?;
        Ok(Self { hip, handle })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is ours.
        unsafe { call!(self.hip, hipStreamSynchronize(self.handle)) }
    }
}

impl Drop for HipStream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours.
        log::ignore_failure(unsafe { call!(self.hip, hipStreamDestroy(self.handle)) });
    }
}
