//! One entry of a construct's map list, as GCC encodes it.

use std::ops::Range;

use super::{Action, Columns};

const POINTER_BYTES: usize = size_of::<usize>();
/// As a size, it makes the address that of a list of ranges: GCC 16's `iterator` modifier.
pub const ITERATOR: usize = usize::MAX;

pub mod kind {
    pub const ALLOC: u8 = 0x00;
    pub const TO: u8 = 0x01;
    pub const FROM: u8 = 0x02;
    pub const DIRECTIONS: u8 = TO | FROM;
    pub const POINTER: u8 = 0x04;
    pub const DESCRIPTOR: u8 = 0x05;
    pub const PRESENT: u8 = 0x06;
    pub const DELETE: u8 = 0x07;
    pub const DEVICE_POINTER: u8 = 0x08;
    pub const DEVICE_RESIDENT: u8 = 0x09;
    pub const LINK: u8 = 0x0a;
    pub const NO_CREATE: u8 = 0x0b;
    pub const FIRSTPRIVATE: u8 = gompx_capi::gomp::GOMP_MAP_FIRSTPRIVATE as u8;
    pub const BY_VALUE: u8 = gompx_capi::gomp::GOMP_MAP_BY_VALUE as u8;
    pub const USE_DEVICE_PTR: u8 = 0x0e;
    pub const ZERO_LENGTH: u8 = 0x0f;
    pub const USE_DEVICE_PTR_IF_PRESENT: u8 = 0x10;
    /// This flag comes with at least one direction.
    pub const ALWAYS: u8 = 0x10;
    pub const ALWAYS_TO: u8 = 0x11;
    pub const ALWAYS_FROM: u8 = 0x12;
    pub const RELEASE: u8 = 0x17;
    pub const STRUCT: u8 = 0x1c;
    pub const ALWAYS_POINTER: u8 = 0x1d;
    pub const POINTER_TO_ZERO_LENGTH: u8 = 0x1e;
    pub const DELETE_ZERO_LENGTH: u8 = 0x1f;
    pub const ATTACH: u8 = 0x50;
    pub const DETACH: u8 = 0x51;
    pub const ATTACH_ZERO_LENGTH: u8 = 0x52;
    pub const STRUCT_UNORDERED: u8 = 0x5c;
    /// With any direction, as is `ALWAYS_PRESENT`.
    pub const FORCE: u8 = 0x80;
    pub const FORCE_TO: u8 = 0x81;
    pub const FORCE_FROM: u8 = 0x82;
    pub const ALWAYS_PRESENT: u8 = 0x94;
    pub const FORCE_DETACH: u8 = 0xd1;
    /// With any direction in the two low bits.
    pub const IMPLICIT: u8 = 0x60;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// For an iterator, its first range's.
    pub address: usize,
    pub size: usize,
    /// The high byte is the alignment.
    pub kind: u16,
    /// Where the pointer at `address` leads, if there is one, and otherwise 0. GCC moves attaches to
    /// the end of the list, so only this tells which data they belong to.
    pub pointee: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Private,
    ByValue,
    Data {
        explicit: bool,
    },
    /// A pointer that is only looked up.
    Lookup,
    /// The next `size` entries are its members.
    Struct,
    /// A Fortran descriptor, whose pointer has an entry of its own.
    Descriptor,
    /// A pointer that libgomp maps itself. Its size is a bias.
    Pointer,
    /// As `Pointer`, but the object that holds it has an entry of its own, or is mapped already.
    Attach,
}

impl Entry {
    /// `read` loads a host pointer.
    pub fn new(address: usize, size: usize, kind: u16, read: impl FnOnce(usize) -> usize) -> Self {
        let entry = Self { address, size, kind, pointee: 0 };
        let bias = match entry.role() {
            Role::Pointer | Role::Attach if size != ITERATOR => size,
            Role::Pointer | Role::Attach | Role::Descriptor => 0,
            _ => return entry,
        };
        let pointer = if address == 0 { 0 } else { read(address) };
        Self { pointee: if pointer == 0 { 0 } else { pointer.wrapping_add(bias) }, ..entry }
    }

    pub(super) fn role(self) -> Role {
        use kind::*;
        match self.kind as u8 {
            FIRSTPRIVATE => Role::Private,
            BY_VALUE => Role::ByValue,
            USE_DEVICE_PTR | USE_DEVICE_PTR_IF_PRESENT | ZERO_LENGTH | DELETE_ZERO_LENGTH => Role::Lookup,
            STRUCT | STRUCT_UNORDERED => Role::Struct,
            DESCRIPTOR => Role::Descriptor,
            POINTER | POINTER_TO_ZERO_LENGTH => Role::Pointer,
            ATTACH | ATTACH_ZERO_LENGTH | DETACH | FORCE_DETACH | ALWAYS_POINTER => Role::Attach,
            other => Role::Data { explicit: other & !3 != IMPLICIT },
        }
    }

    /// Whether the user's own clause names `size` bytes at `address`.
    pub fn is_explicit_data(self) -> bool {
        self.role() == Role::Data { explicit: true } && self.size != ITERATOR && self.size > 0
    }

    pub fn is_to_device(self) -> bool {
        self.kind & 1 != 0
    }

    /// The bytes that keeping the entry gives a copy. Of an iterator, only the first is known.
    pub fn extent(self) -> Range<usize> {
        let len = match self.role() {
            _ if self.address == 0 => 0,
            Role::Data { .. } | Role::Descriptor if self.size == ITERATOR => 1,
            Role::Data { .. } | Role::Descriptor => self.size,
            Role::Pointer => POINTER_BYTES,
            _ => 0,
        };
        self.address..self.address.saturating_add(len)
    }

    /// The entry of `target exit data` that undoes this one of `target data`, if any does.
    pub fn undone(self) -> Option<Columns> {
        use kind::*;
        let (kind, size) = match (self.role(), self.kind as u8) {
            _ if self.size == ITERATOR => return None,
            (Role::Data { .. }, kind) if kind & FROM == 0 => (RELEASE, self.size),
            (Role::Data { .. }, kind) => (if kind & ALWAYS == 0 { FROM } else { ALWAYS_FROM }, self.size),
            (Role::Descriptor | Role::Pointer, _) => (RELEASE, self.extent().len()),
            (_, ZERO_LENGTH) => (ZERO_LENGTH, 0),
            (_, ATTACH | ATTACH_ZERO_LENGTH) => (DETACH, self.size),
            _ => return None,
        };
        Some((self.address, size, kind.into()))
    }

    /// The kind and size that libgomp is given.
    pub fn rewritten(self, action: Action) -> (u16, usize) {
        let with = |kind: u8| self.kind & 0xff00 | u16::from(kind);
        match action {
            Action::Keep => (self.kind, self.size),
            // libgomp expands an iterator by its size alone, and the kernel counts on one slot for each range.
            Action::ByValue => (with(kind::BY_VALUE), self.size),
            Action::Refresh if self.role() == Role::Descriptor => (with(kind::ALWAYS_TO), self.size),
            Action::Refresh => (with(kind::ALWAYS_TO), POINTER_BYTES),
        }
    }
}
