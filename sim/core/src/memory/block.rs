//! One allocation.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::mapping::{GAP, Mapping};
use super::{MemoryError, PAGE, POISON, POISON_WORD, whole_pages};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// On that device. The host faults on it.
    Device(usize),
    Pinned,
    Managed,
    /// The user's own memory, made known to the driver.
    Registered,
}

#[derive(Debug)]
pub struct Block {
    kind: Kind,
    start: u64,
    size: u64,
    /// A bit for each device whose kernels reach the block.
    devices: AtomicU64,
    /// Device bytes are stored XORed with the poison, so that untouched zero pages read as poison.
    storage: Option<Mapping>,
    addresses: Option<Arc<Mapping>>,
}

impl Block {
    pub(super) fn on_device(
        device: usize,
        start: u64,
        size: u64,
        addresses: Arc<Mapping>,
    ) -> Result<Self, MemoryError> {
        // Stored at the same offset in a word as its address has, so that aligned stays aligned.
        let storage = Some(Mapping::lazy(size + 8)?);
        let devices = AtomicU64::new(1 << device);
        Ok(Self { kind: Kind::Device(device), start, size, devices, storage, addresses: Some(addresses) })
    }

    /// It has its aligned units to itself. `align` is a multiple of the page size.
    pub(super) fn on_host(kind: Kind, size: u64, align: u64) -> Result<Self, MemoryError> {
        let padded =
            size.max(1).checked_next_multiple_of(align).and_then(|len| len.checked_add(align - PAGE));
        let storage = Mapping::committed(padded.ok_or(MemoryError::Exhausted)?)?;
        let start = storage.start().next_multiple_of(align);
        // SAFETY: the mapping is new and writable, and has `size` bytes from `start`.
        unsafe { (start as *mut u8).write_bytes(POISON, size as usize) };
        Ok(Self { kind, storage: Some(storage), ..Self::registered(start, size) })
    }

    pub(super) fn registered(start: u64, size: u64) -> Self {
        let devices = AtomicU64::new(u64::MAX);
        Self { kind: Kind::Registered, start, size, devices, storage: None, addresses: None }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    pub(super) fn pages(&self) -> Range<u64> {
        whole_pages(self.start..self.end())
    }

    /// Whether all `len` bytes at `address` are inside.
    pub fn holds(&self, address: u64, len: u64) -> bool {
        (self.start..=self.end()).contains(&address) && len <= self.end() - address
    }

    pub fn is_reached_by(&self, device: usize) -> bool {
        self.devices.load(Ordering::Relaxed) >> device & 1 == 1
    }

    pub(super) fn set_devices(&self, devices: impl IntoIterator<Item = usize>) {
        self.devices.store(devices.into_iter().fold(0, |set, device| set | 1 << device), Ordering::Relaxed);
    }

    /// The host address of the first byte and the word that the bytes are XORed with,
    /// unless the memory is the user's.
    pub(super) fn storage(&self) -> Option<(u64, u64)> {
        let start = self.storage.as_ref()?.start();
        Some(if self.addresses.is_some() { (start + self.start % 8, POISON_WORD) } else { (self.start, 0) })
    }

    /// Whether `address` is in the gap after a device block.
    pub(super) fn is_followed_by(&self, address: u64) -> bool {
        self.addresses.is_some() && (self.end()..self.end() + GAP).contains(&address)
    }

    pub(super) fn remains(&self) -> Remains {
        Remains { start: self.start, size: self.size, _addresses: self.addresses.clone() }
    }
}

/// Where a freed block was. It keeps the addresses from going to anyone else.
pub(super) struct Remains {
    pub start: u64,
    pub size: u64,
    _addresses: Option<Arc<Mapping>>,
}

impl Remains {
    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.start + self.size).contains(&address)
    }
}
