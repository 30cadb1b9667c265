//! The C exports. Their pointer arguments must be null or as `hsa.h` and `hsa_ext_amd.h` demand.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use gompx_capi::hsa::*;
use gompx_sim_core::process;
use gompx_sim_core::setup::{self, Vendor};
use gompx_sim_core::stats::{self, CallKind};

use crate::runtime::{Error, Info, Result, give_up, require};

/// Exports each body under one or more names, with its call counted and its panics caught.
///
/// `[runtime]` binds the running runtime. A body gives a `Result`: of `()` for a function that
/// returns a status, or else of its return type, and then an error ends the process.
macro_rules! exports {
    ($(
        $kind:ident fn $($name:ident)|+ $([$runtime:ident])? ($($parameters:tt)*) $(-> $result:ty)?
        $body:block
    )*) => {
        $(exports!(@names [$($name)+] $kind [$($runtime)?] ($($parameters)*) [$($result)?] $body);)*
    };
    (@names [$($name:ident)+] $kind:ident $runtime:tt $parameters:tt $result:tt $body:block) => {
        $(exports!(@one $name $kind $runtime $parameters $result $body);)+
    };
    (@one $name:ident $kind:ident $runtime:tt $parameters:tt [] $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters -> hsa_status_t {
            super::status(stringify!($name), super::CallKind::$kind, exports!(@closure $runtime $body))
        }
    };
    (@one $name:ident $kind:ident $runtime:tt $parameters:tt [$result:ty] $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters -> $result {
            super::value(stringify!($name), super::CallKind::$kind, exports!(@closure $runtime $body))
        }
    };
    (@closure [$($runtime:ident)?] $body:block) => {
        || {
            $(let $runtime = super::system::running()?;)?
            // SAFETY: a body's unsafe operations all use the caller's pointers as the headers describe.
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    };
}

mod executable;
mod memory;
mod queue;
mod system;

fn call<T>(name: &str, kind: CallKind, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Error::Generic));
    // In a forked child the counters' lock may be held by a thread that no longer exists.
    if !process::is_forked_child() {
        stats::count_call(name, kind, result.is_err());
    }
    result
}

/// What a function that returns a status can succeed with.
trait Success {
    fn code(self) -> hsa_status_t;
}

impl Success for () {
    fn code(self) -> hsa_status_t {
        HSA_STATUS_SUCCESS
    }
}

/// An iteration passes on whatever its callback ended it with.
struct Iterated(hsa_status_t);

impl Success for Iterated {
    fn code(self) -> hsa_status_t {
        self.0
    }
}

fn status<T: Success>(name: &str, kind: CallKind, body: impl FnOnce() -> Result<T>) -> hsa_status_t {
    call(name, kind, || inject(name, kind).and_then(|()| body())).map_or_else(Error::code, Success::code)
}

fn inject(name: &str, kind: CallKind) -> Result<()> {
    let Some(injected) = setup::injected_failure(Vendor::Amd, name) else { return Ok(()) };
    Err(match injected.status {
        Some(code) => Error::ALL.iter().copied().find(|error| error.code() == code).unwrap_or_else(|| {
            process::report(format_args!("the software GPU does not implement status {code:#x}"));
            Error::Generic
        }),
        None if kind == CallKind::Allocating => Error::OutOfResources,
        None => Error::Generic,
    })
}

/// Runs a function that has no way to fail.
fn value<T>(name: &str, kind: CallKind, body: impl FnOnce() -> Result<T>) -> T {
    call(name, kind, body).unwrap_or_else(|error| {
        give_up(format_args!("{name} cannot return {}", error.text().to_string_lossy()))
    })
}

fn iterate<Callback: Copy>(
    handles: impl IntoIterator<Item = u64>,
    callback: Option<Callback>,
    visit: impl Fn(Callback, u64) -> hsa_status_t,
) -> Result<Iterated> {
    let callback = callback.ok_or(Error::InvalidArgument)?;
    let ending = handles
        .into_iter()
        .map(|handle| visit(callback, handle))
        .find(|&status| status != HSA_STATUS_SUCCESS);
    Ok(Iterated(ending.unwrap_or(HSA_STATUS_SUCCESS)))
}

type Visitor<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// Stores what `make` gives, which is not called if there is nowhere to put it.
///
/// # Safety
/// `place` is null or writable.
unsafe fn put<T>(place: *mut T, make: impl FnOnce() -> Result<T>) -> Result<()> {
    // SAFETY: the caller's promise.
    let place = unsafe { place.cast::<MaybeUninit<T>>().as_mut() }.ok_or(Error::InvalidArgument)?;
    place.write(make()?);
    Ok(())
}

/// # Safety
/// `place` is null or has room for the attribute.
unsafe fn answer(place: *mut c_void, Info(bytes): Info) -> Result<()> {
    require(!place.is_null(), Error::InvalidArgument)?;
    // SAFETY: the caller's promise.
    unsafe { place.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

/// # Safety
/// `first` is null or points to `count` values.
unsafe fn array<'a, T>(first: *const T, count: usize) -> Result<&'a [T]> {
    require(count == 0 || !first.is_null(), Error::InvalidArgument)?;
    // SAFETY: the caller's promise.
    Ok(if count == 0 { &[] } else { unsafe { slice::from_raw_parts(first, count) } })
}

/// # Safety
/// `text` is null or ends with a NUL.
unsafe fn string(text: *const c_char) -> Result<String> {
    require(!text.is_null(), Error::InvalidArgument)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
