//! The exported functions. They check and translate arguments, and leave the rest to the driver.
//!
//! Each has the contract that `cuda.h` gives it: a pointer is null or valid for what the call does
//! with it. Enumerations arrive as integers, since C may pass any value.

#![allow(non_snake_case)]

mod context;
mod copy;
mod device;
mod error;
mod jit;
mod launch;
mod memory;
mod migration;
mod module;
mod stream;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cudarc::driver::sys::CUresult::{self, *};
use gompx_sim_core::process;
use gompx_sim_core::setup::{self, Vendor};
use gompx_sim_core::stats::{self, CallKind};

use crate::driver::{Context, Handle, Result, Stream, driver, is_in_callback};

/// Defines entry points. The attribute is a [`CallKind`]; names after `|` are further symbols.
macro_rules! entry_points {
    ($(
        $(#[doc = $doc:literal])*
        #[kind = $kind:ident]
        fn $($name:ident)|+ ($($params:tt)*) $body:block
    )*) => {
        $(entry_points!(@each [$($name)+] [$($doc)*] $kind ($($params)*) $body);)*
    };
    (@each [$($name:ident)+] $docs:tt $kind:ident $params:tt $body:block) => {
        $(entry_points!(@define $docs $kind $name $params $body);)+
    };
    (@define [$($doc:literal)*] $kind:ident $name:ident $params:tt $body:block) => {
        $(#[doc = $doc])*
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name $params -> cudarc::driver::sys::CUresult {
            super::enter(stringify!($name), gompx_sim_core::stats::CallKind::$kind, || $body)
        }
    };
}
use entry_points;

/// Runs one call: refuses it in a callback, fails it on request, stops a panic, and counts it.
fn enter(symbol: &str, kind: CallKind, body: impl FnOnce() -> Result) -> CUresult {
    let name = symbol.trim_end_matches("_v2");
    let body = || inject(name, kind).and_then(|()| body());
    let outcome = match is_in_callback() && !name.starts_with("cuGetError") {
        true => Err(CUDA_ERROR_NOT_PERMITTED),
        false => catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
            process::report(format_args!("internal error in {name}"));
            Err(CUDA_ERROR_UNKNOWN)
        }),
    };
    let result = outcome.err().unwrap_or(CUDA_SUCCESS);
    // In a forked child the counters' lock may be held by a thread that no longer exists.
    if !crate::driver::is_forked_child() {
        stats::count_call(name, kind, !matches!(result, CUDA_SUCCESS | CUDA_ERROR_NOT_READY));
    }
    result
}

fn inject(name: &str, kind: CallKind) -> Result {
    let Some(injected) = setup::injected_failure(Vendor::Nvidia, name) else { return Ok(()) };
    Err(match injected.status {
        Some(code) => error::with_code(code).unwrap_or_else(|| unsupported(format_args!("status {code}"))),
        None if kind == CallKind::Allocating => CUDA_ERROR_OUT_OF_MEMORY,
        None => CUDA_ERROR_UNKNOWN,
    })
}

/// A pointer to a result.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// Stores what `produce` gives, which is not called if there is nowhere to store it.
fn answer<T>(out: Out<T>, produce: impl FnOnce() -> Result<T>) -> Result {
    out.ok_or(CUDA_ERROR_INVALID_VALUE)?.write(produce()?);
    Ok(())
}

/// Stores a result that the caller need not want.
fn offer<T>(out: Out<T>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

fn require(condition: bool) -> Result {
    if condition { Ok(()) } else { Err(CUDA_ERROR_INVALID_VALUE) }
}

/// Names a valid request that is not implemented, which must not pass for the caller's mistake.
fn unsupported(what: impl std::fmt::Display) -> CUresult {
    process::report(format_args!("the software GPU does not implement {what}"));
    CUDA_ERROR_NOT_SUPPORTED
}

/// Fails if `context` has faulted. The program may end on that, so its last output is written first.
fn check(context: &Context) -> Result {
    context.check().inspect_err(|_| context.flush_output())
}

/// The current context, unless it has faulted.
fn context() -> Result<Arc<Context>> {
    let context = driver()?.current_context()?;
    check(&context).map(|()| context)
}

fn stream(handle: Handle) -> Result<Stream> {
    let stream = match Stream::is_default(handle) {
        true => driver()?.current_context()?.default_stream(handle),
        false => driver()?.streams.get(handle)?,
    };
    check(&stream.context).map(|()| stream)
}

/// A string argument. Only C can make one, and it vouches for it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    fn bytes(&self) -> Result<&[u8]> {
        require(!self.0.is_null())?;
        // SAFETY: the API's contract makes a non-null string NUL-terminated, for the whole call.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    fn get(&self) -> Result<Cow<'_, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }
}

/// Copies as much of `text` as fits with a NUL, and returns how much that was.
///
/// # Safety
/// `buffer` is null or writable for `size` bytes.
unsafe fn write_text(buffer: *mut c_char, size: usize, text: &str) -> Result<usize> {
    require(!buffer.is_null() && size > 0)?;
    let length = text.len().min(size - 1);
    // SAFETY: `length` is less than `size`.
    unsafe {
        buffer.copy_from_nonoverlapping(text.as_ptr().cast(), length);
        buffer.add(length).write(0);
    }
    Ok(length)
}

/// The member of `known` that has this value in C.
macro_rules! one_of {
    ($value:expr, [$($known:ident),* $(,)?]) => {
        [$($known),*].into_iter().find(|&known| known as u32 == $value)
    };
}
use one_of;

#[cfg(test)]
mod tests;
