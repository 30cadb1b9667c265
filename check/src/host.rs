//! The host's side of a mapping: its bytes, which may be gone, and the object that they belong to.

use std::ops::Range;

use gompx_sim_core::memory::{Access, is_accessible, is_readable};
use gompx_source::{Frame, is_mentioned, object_at};

use crate::heap;

pub fn can_read(range: &Range<usize>) -> bool {
    is_readable(range.start as u64..range.end as u64)
}

/// Fills `bytes` from `start`, unless that memory is no longer there. It leaves a byte alone that has its
/// value already, so that an untouched array costs no pages. A sanitizer would object to `memcpy` here.
pub fn read(start: usize, bytes: &mut [u8]) -> bool {
    let is_readable = can_read(&(start..start + bytes.len()));
    if is_readable {
        let (words, rest) = bytes.as_chunks_mut::<8>();
        let rest_start = start + 8 * words.len();
        // SAFETY: the kernel has just read these pages. Any value will do, even one that is being changed.
        unsafe {
            for (index, word) in words.iter_mut().enumerate() {
                let at = (start + 8 * index) as *const u64;
                let value = if at.is_aligned() {
                    at.read_volatile().to_ne_bytes()
                } else {
                    at.cast::<[u8; 8]>().read_volatile()
                };
                if *word != value {
                    *word = value;
                }
            }
            rest.iter_mut()
                .zip(rest_start..)
                .for_each(|(byte, at)| *byte = (at as *const u8).read_volatile());
        }
    }
    is_readable
}

/// The heap block or variable that `section` starts or ends in, if that is known.
pub fn object_of(frame: Frame, section: &Range<usize>) -> Option<Range<usize>> {
    // GCC's own temporaries share stack slots with variables that are smaller.
    let on_stack = |address| object_at(frame, address).filter(|(_, name)| is_mentioned(frame, name));
    let variable = |address| Some(object_at(Frame::default(), address).or_else(|| on_stack(address))?.0);
    let at = |address| heap::block_at(address).map(|it| it.range).or_else(|| variable(address));
    at(section.start).or_else(|| at(section.end - 1))
}

pub fn is_read_only(address: usize) -> bool {
    let byte = address as u64..address as u64 + 1;
    heap::block_at(address).is_none() && is_readable(byte.clone()) && !is_accessible(byte, Access::Write)
}
