//! Large copies of pageable memory, on several threads.
//!
//! A driver moves such memory through pinned buffers of its own, at the speed of one core's `memcpy`.
//! Here each thread has a pinned buffer and takes the next piece, so that some fill their buffers
//! while the copy engine empties another.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use crate::base::address::{DeviceAddr, HostSource, HostTarget};
use crate::base::error::Result;
use crate::base::sync::{Mutex, lock};
use crate::base::{settings, thread};
use crate::debug;
use crate::driver::{Addresses, Copier, Gpu};

/// Enough cores to fill PCIe 5, at 10 GB/s each.
const MOST_THREADS: usize = 8;
/// In a copy of the threshold's size.
const PIECES: u64 = 16;
/// Pinning the buffers takes about as long as copying the threshold's size this often without them.
const COPIES_TO_PAY_OFF: u64 = 4;

static THRESHOLD: LazyLock<u64> =
    LazyLock::new(|| settings::size(c"GOMPX_COPY_THRESHOLD", 64 << 10..=1 << 40).unwrap_or(32 << 20));
static USERS_THREADS: LazyLock<Option<u32>> =
    LazyLock::new(|| settings::count(c"GOMPX_COPY_THREADS", 0..=64));

pub struct Pipeline {
    threshold: u64,
    /// The bytes of the large copies so far.
    seen: AtomicU64,
    /// Locked for a copy. `None` if there is only one core, or was no pinned memory.
    buffers: OnceLock<Option<Mutex<Buffers>>>,
}

/// One for each thread, side by side.
struct Buffers {
    start: DeviceAddr,
    count: usize,
    piece_bytes: usize,
}

/// A copy between pageable host memory and the device.
#[derive(Clone, Copy)]
pub struct LargeCopy {
    pub is_upload: bool,
    pub host: DeviceAddr,
    pub device: DeviceAddr,
    pub len: usize,
}

impl Pipeline {
    /// A GPU that is coherent with the host reads pageable memory at full speed by itself.
    pub fn new(is_coherent: bool) -> Self {
        let threshold =
            if is_coherent || matches!(*USERS_THREADS, Some(0 | 1)) { u64::MAX } else { *THRESHOLD };
        Self { threshold, seen: AtomicU64::new(0), buffers: OnceLock::new() }
    }

    #[inline]
    pub fn wants(&self, len: usize) -> bool {
        len as u64 >= self.threshold
    }

    /// False, with nothing copied, if the driver should do it. `may_pin` is asked before memory is pinned.
    ///
    /// # Safety
    /// The host's range is valid for the copy, and nothing else uses the range that is written.
    pub unsafe fn copy<G: Gpu>(
        &self,
        gpu: &G,
        entered: &G::Entered<'_>,
        copy: LargeCopy,
        may_pin: impl FnOnce() -> bool,
    ) -> Result<bool> {
        if matches!(self.buffers.get(), Some(None)) || !entered.is_pageable(copy.host)? {
            return Ok(false);
        }
        if self.buffers.get().is_none() {
            let seen = self.seen.fetch_add(copy.len as u64, Ordering::Relaxed) + copy.len as u64;
            if seen < COPIES_TO_PAY_OFF * self.threshold || !may_pin() {
                return Ok(false);
            }
        }
        // Another thread's copy already fills the link, and is no reason to wait.
        match self.buffers.get_or_init(|| self.allocate(entered)).as_ref().map(Mutex::try_lock) {
            // SAFETY: by the caller.
            Some(Ok(mut buffers)) => unsafe { buffers.copy(gpu, entered, copy) }.map(|()| true),
            _ => Ok(false),
        }
    }

    /// The pinned memory that it has taken.
    pub fn pinned(&self) -> Option<DeviceAddr> {
        Some(lock(self.buffers.get()?.as_ref()?).start)
    }

    fn allocate(&self, gpu: &impl Copier) -> Option<Mutex<Buffers>> {
        let count =
            USERS_THREADS.map_or_else(|| thread::usable_cores().min(MOST_THREADS), |count| count as usize);
        if count < 2 {
            debug!("large copies stay on one thread, since the process has one core");
            return None;
        }
        let piece_bytes = (self.threshold / PIECES).next_multiple_of(4 << 10).min(4 << 20) as usize;
        let start = gpu.allocate_pinned((count * piece_bytes) as u64);
        let start = start.inspect_err(|error| debug!("large copies stay on one thread: {error}")).ok()?;
        debug!("large copies use {count} threads");
        Some(Mutex::new(Buffers { start, count, piece_bytes }))
    }
}

impl Buffers {
    /// # Safety
    /// As for [`Pipeline::copy`].
    unsafe fn copy<G: Gpu>(&mut self, gpu: &G, entered: &G::Entered<'_>, copy: LargeCopy) -> Result<()> {
        // Earlier work may still write the source, and CUDA's own copy of pageable memory waits for it.
        if copy.is_upload {
            entered.finish_copies()?;
        }
        let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
        let take_pieces = |entered: &G::Entered<'_>, thread: usize| -> Result<()> {
            let buffer = self.start.offset((thread * self.piece_bytes) as u64);
            while failure.get().is_none()
                && let offset = next.fetch_add(self.piece_bytes, Ordering::Relaxed)
                && offset < copy.len
            {
                // SAFETY: the piece is within the copy, and this thread alone has it and the buffer.
                unsafe { copy.piece(offset, self.piece_bytes).through(buffer, entered) }?;
            }
            Ok(())
        };
        let report = |result: Result<()>| drop(result.map_err(|error| failure.set(error)));
        let help = |thread| report(gpu.enter().and_then(|entered| take_pieces(&entered, thread)));
        thread::with_helpers(c"gompx-copy", self.count - 1, help, || report(take_pieces(entered, 0)));
        failure.into_inner().map_or(Ok(()), Err)
    }
}

impl LargeCopy {
    fn piece(self, offset: usize, most: usize) -> Self {
        let [host, device] = [self.host, self.device].map(|start| start.offset(offset as u64));
        Self { host, device, len: most.min(self.len - offset), ..self }
    }

    /// # Safety
    /// The host's range and as much of `buffer` are valid, and nobody else uses the buffer or the range that is written.
    unsafe fn through(self, buffer: DeviceAddr, gpu: &impl Copier) -> Result<()> {
        // SAFETY: by the caller. Only an end that is written becomes a target.
        let (source, target) = unsafe {
            (
                |start: DeviceAddr| HostSource::new(start.as_ptr(), self.len),
                |start: DeviceAddr| HostTarget::new(start.as_ptr(), self.len),
            )
        };
        if self.is_upload {
            target(buffer).fill_from(source(self.host));
            // SAFETY: by the caller.
            unsafe { gpu.upload(self.device, source(buffer)) }
        } else {
            gpu.download(target(buffer), self.device).map(|()| target(self.host).fill_from(source(buffer)))
        }
    }
}
