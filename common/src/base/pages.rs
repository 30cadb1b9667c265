//! Host memory straight from the kernel, for drivers that allocate none of their own.

use std::ops::Range;
use std::{io, ptr};

use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Error, Result};

const HUGE_PAGE: u64 = 2 << 20;

pub fn page_size() -> u64 {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// Maps `len` bytes. More than a huge page's worth is aligned for huge pages, and asks for them.
pub fn map(len: u64) -> Result<DeviceAddr> {
    let exhausted = || Error::OutOfMemory { call: "mmap" };
    let slack = if len > HUGE_PAGE { HUGE_PAGE } else { 0 };
    let len = len.checked_next_multiple_of(page_size()).ok_or_else(exhausted)?;
    let total = len.checked_add(slack).ok_or_else(exhausted)?;
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping at an address of the kernel's choosing disturbs nothing.
    let mapped = match unsafe { libc::mmap(ptr::null_mut(), total as usize, protection, flags, -1, 0) } {
        libc::MAP_FAILED => return Err(exhausted()),
        mapped => DeviceAddr::from_ptr(mapped),
    };
    if slack == 0 {
        return Ok(mapped);
    }
    let start = DeviceAddr(mapped.0.next_multiple_of(HUGE_PAGE));
    // SAFETY: all three ranges are parts of the new mapping. The advice may be refused.
    unsafe {
        unmap(Span { start: mapped, len: start.0 - mapped.0 });
        unmap(Span { start: start.offset(len), len: mapped.0 + slack - start.0 });
        libc::madvise(start.as_ptr(), len as usize, libc::MADV_HUGEPAGE);
    }
    Ok(start)
}

/// # Safety
/// The range came from [`map`], and nothing uses it any more.
pub unsafe fn unmap(range: Span) {
    // SAFETY: by the caller. An empty range is refused, harmlessly.
    unsafe { libc::munmap(range.start.as_ptr(), range.len as usize) };
}

/// Keeps the pages of `block` in memory.
pub fn lock(block: Span) -> Result<()> {
    // SAFETY: locking changes no contents.
    if unsafe { libc::mlock(block.start.as_ptr(), block.len as usize) } == 0 {
        return Ok(());
    }
    let cause = io::Error::last_os_error();
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    let cause = match limit.rlim_cur {
        libc::RLIM_INFINITY => cause.to_string(),
        bytes => format!("'ulimit -l' is {} KiB", bytes >> 10),
    };
    Err(Error::CannotLock { len: block.len, cause })
}

pub fn unlock(pages: Range<u64>) {
    if !pages.is_empty() {
        // SAFETY: unlocking changes no contents.
        unsafe { libc::munlock(DeviceAddr(pages.start).as_ptr(), (pages.end - pages.start) as usize) };
    }
}
