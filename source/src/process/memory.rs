//! Reads through pointers that may be bad.

use std::cell::Cell;
use std::io;

/// The smallest page of any supported machine.
const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Memory {
    /// Numbers of pages that were found readable, each in the slot that its low bits choose.
    readable: [Cell<Option<u64>>; 16],
}

impl Memory {
    /// An unsigned integer of up to 8 bytes.
    pub fn read(&self, address: u64, size: u64) -> Option<u64> {
        let last = address.checked_add(size.checked_sub(1)?)?;
        (size <= 8 && self.is_readable(address) && self.is_readable(last)).then(|| {
            // SAFETY: the kernel has just read these pages. Any value will do, even one that is being changed.
            let byte = |address| unsafe { (address as *const u8).read_volatile() };
            (address..=last).rev().fold(0, |value, address| value << 8 | u64::from(byte(address)))
        })
    }

    /// It probes the word that is wanted, since Valgrind would report another that happens to be unset.
    fn is_readable(&self, address: u64) -> bool {
        let page = address / PAGE;
        let slot = &self.readable[page as usize % self.readable.len()];
        if slot.get() != Some(page) && page != 0 && probe(address / 4 * 4) {
            slot.set(Some(page));
        }
        slot.get() == Some(page)
    }
}

/// A futex operation reports a bad address as `EFAULT`. Unlike `process_vm_readv`, no container forbids it.
fn probe(address: u64) -> bool {
    let (operation, unwatched) = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG, 0_u32);
    // SAFETY: the kernel checks the address, only compares the word there, and wakes nobody.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, address, operation, 0, 0_usize, &raw const unwatched, 0) };
    result >= 0 || io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_addresses_are_refused() {
        let (memory, value) = (Memory::default(), 0x0102_0304_0506_0708_u64);
        assert_eq!(memory.read(&raw const value as u64, 8), Some(value));
        assert_eq!(memory.read(&raw const value as u64 + 1, 2), Some(0x0607));
        for address in [0, 8, PAGE, 1 << 62, u64::MAX - 3] {
            assert_eq!(memory.read(address, 8), None);
        }
    }
}
