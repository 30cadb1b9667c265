//! Addresses, with a type for each side.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::{fmt, ptr};

/// A location in a device's address space. Host code cannot dereference it, unless it is
/// known to be in pinned, managed or shared memory, which has one address on both sides.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceAddr(pub u64);

impl DeviceAddr {
    pub const NULL: Self = Self(0);

    pub fn from_ptr(pointer: *const c_void) -> Self {
        Self(pointer.expose_provenance() as u64)
    }

    pub fn as_ptr(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0 as usize)
    }

    /// Whether there can be `len` bytes here: it is not null, they are not none, and they do not wrap.
    pub fn begins_a_range(self, len: u64) -> bool {
        self != Self::NULL && len != 0 && self.0.checked_add(len - 1).is_some()
    }

    /// The address `bytes` further on, within one allocation, where the sum cannot overflow.
    pub fn offset(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

impl fmt::Display for DeviceAddr {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

/// A range of device memory that exists, and so does not wrap.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: DeviceAddr,
    pub len: u64,
}

impl Span {
    pub fn end(self) -> DeviceAddr {
        self.start.offset(self.len)
    }

    pub fn contains(self, address: DeviceAddr) -> bool {
        self.start <= address && address < self.end()
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end() && other.start < self.end()
    }

    /// Whether all `len` bytes at `address` are inside.
    pub fn holds(self, address: DeviceAddr, len: u64) -> bool {
        self.contains(address) && len <= self.end().0 - address.0
    }
}

/// Host bytes to be read. Unlike a slice's, they may be uninitialised or change meanwhile.
#[derive(Clone, Copy)]
pub struct HostSource<'a> {
    start: *const c_void,
    len: usize,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> HostSource<'a> {
    /// # Safety
    /// `start` is null, or readable for `len` bytes during `'a`.
    pub unsafe fn new(start: *const c_void, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    pub fn of<T: Plain>(values: &'a [T]) -> Self {
        Self { start: values.as_ptr().cast(), len: size_of_val(values), borrow: PhantomData }
    }

    pub fn as_ptr(self) -> *const c_void {
        self.start
    }

    pub fn size(self) -> usize {
        self.len
    }

    /// Parts of at most `most` bytes, each with its offset.
    pub fn chunks(self, most: usize) -> impl Iterator<Item = (u64, Self)> {
        (0..self.len).step_by(most).map(move |offset| {
            (
                offset as u64,
                Self {
                    start: self.start.wrapping_byte_add(offset),
                    len: most.min(self.len - offset),
                    ..self
                },
            )
        })
    }
}

/// Host bytes to be written.
pub struct HostTarget<'a> {
    start: *mut c_void,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> HostTarget<'a> {
    /// # Safety
    /// `start` is null, or writable for `len` bytes during `'a`.
    pub unsafe fn new(start: *mut c_void, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    pub fn of<T: Plain>(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr().cast(), len: size_of_val(values), borrow: PhantomData }
    }

    pub fn as_ptr(&self) -> *mut c_void {
        self.start
    }

    pub fn size(&self) -> usize {
        self.len
    }

    pub fn fill_with(self, byte: u8) {
        assert!(!self.start.is_null());
        // SAFETY: the type vouches for this many bytes.
        unsafe { self.start.cast::<u8>().write_bytes(byte, self.len) }
    }

    /// Copies `source` here.
    ///
    /// # Panics
    /// If the two differ in size, or either is null.
    #[inline]
    pub fn fill_from(self, source: HostSource) {
        assert!(self.len == source.len && !self.start.is_null() && !source.start.is_null());
        // SAFETY: both types vouch for this many bytes.
        unsafe { ptr::copy(source.start.cast::<u8>(), self.start.cast(), self.len) }
    }
}

// SAFETY: as for the slices that they stand for.
unsafe impl Send for HostSource<'_> {}
// SAFETY: as above.
unsafe impl Send for HostTarget<'_> {}

impl<'a> From<HostTarget<'a>> for HostSource<'a> {
    fn from(target: HostTarget<'a>) -> Self {
        Self { start: target.start, len: target.len, borrow: PhantomData }
    }
}

/// A type for which any bytes are a value.
///
/// # Safety
/// It has no padding and no invalid bit patterns.
pub unsafe trait Plain: Copy {}

// SAFETY: integers qualify.
unsafe impl Plain for u8 {}
// SAFETY: integers qualify.
unsafe impl Plain for u16 {}
// SAFETY: integers qualify.
unsafe impl Plain for u64 {}
// SAFETY: an array adds no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}
