//! Messages to the user.
//!
//! They look like libgomp's but do not go through its callbacks, which a static libgomp lacks.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::LazyLock;

use crate::base::error::Result;
use crate::base::settings;

pub fn error(message: impl Display) {
    write(format!("\nlibgomp: {message}\n"));
}

/// For trouble that the program survives.
pub fn warning(message: impl Display) {
    write(format!("gompx: {message}\n"));
}

/// For clean-up, whose failure costs the program nothing.
pub fn ignore_failure(result: Result<()>) {
    if let Err(error) = result {
        crate::debug!("ignoring: {error}");
    }
}

/// Prints a line under libgomp's own `GOMP_DEBUG=1`, or the stock gcn plugin's `GCN_DEBUG`.
#[macro_export]
macro_rules! debug {
    ($($format:tt)*) => {
        if $crate::base::log::is_debugging() {
            $crate::base::log::warning(format_args!($($format)*));
        }
    };
}

#[inline]
pub fn is_debugging() -> bool {
    static DEBUGGING: LazyLock<bool> = LazyLock::new(|| {
        settings::text(c"GOMP_DEBUG").is_some_and(|value| value == "1")
            || settings::text(c"GCN_DEBUG").is_some()
    });
    *DEBUGGING
}

/// One write, so that lines from several threads or ranks stay whole. A closed stderr is no error of ours.
pub fn write(text: String) {
    // SAFETY: the descriptor is never closed here. Rust's own `stderr` has a lock, which a `fork` could catch held.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    let _ = stderr.write_all(text.as_bytes());
}

/// A size as people read it.
pub fn bytes(count: u64) -> String {
    match count {
        ..0x4000 => format!("{count} bytes"),
        0x4000..0x100_0000 => format!("{} KiB", count >> 10),
        _ => format!("{} MiB", count >> 20),
    }
}
