//! A device's way to tell what it does.

use std::cell::Cell;
use std::sync::Arc;

use super::event::{DeviceId, Direction, Event, Lane, Listing, Mapping, MemoryKind, Work};
use super::recent::{Entry, Recent};
use super::{is_on, record, repeats, session};
use crate::address::{DeviceAddr, HostSource, Span};
use crate::capability::DeviceInfo;
use crate::clock::monotonic_nanos;
use crate::error::{Error, Result};
use crate::launch::Shape;
use crate::sharing::{self, RuntimeUsm};
use crate::sync::{Mutex, lock};

thread_local! {
    static LANE: Cell<Lane> = const { Cell::new(Lane::Synchronous) };
}

impl Lane {
    /// Says whose work this thread does from now on.
    pub fn enter(self) {
        LANE.set(self);
    }
}

pub fn no_devices(vendor: &str, reason: &str) {
    record(|| Event::NoDevices { vendor: vendor.into(), reason: reason.into() });
}

/// When a piece of work starts, if that is to be recorded.
#[inline]
pub fn now() -> Option<u64> {
    is_on().then(monotonic_nanos)
}

impl DeviceId {
    pub fn maps(self, vendor: &str, info: &DeviceInfo, mapping: Mapping, reason: &str) {
        let could_share =
            mapping == Mapping::Copy && info.can_share() && RuntimeUsm::get().objection(info).is_some();
        let better_mode = sharing::recommendation(info).filter(|_| could_share);
        let listing = Listing {
            vendor: vendor.into(),
            name: (*info.name).into(),
            isa: (*info.isa).into(),
            mapping,
            reason: reason.into(),
            better_mode: better_mode.map_or("", |(_, mode)| mode).into(),
        };
        record(|| Event::Listed { device: self, listing });
    }

    /// Does `work`, and records its time if it succeeds.
    #[inline]
    pub fn time<'a, T>(self, what: impl FnOnce() -> Work<'a>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = now();
        work().inspect(|_| self.worked_since(start, what))
    }

    /// For this thread's own work.
    #[inline]
    pub fn worked_since<'a>(self, start: Option<u64>, what: impl FnOnce() -> Work<'a>) {
        if let Some(start) = start {
            self.worked_on(LANE.get(), start, what);
        }
    }

    /// Reads the clock first, since describing a copy takes time.
    #[cold]
    pub fn worked_on<'a>(self, lane: Lane, start: u64, what: impl FnOnce() -> Work<'a>) {
        let end = monotonic_nanos();
        record(|| Event::Worked { device: self, lane, start, end, work: what() });
    }

    #[inline]
    pub fn allocated(self, kind: MemoryKind, bytes: u64) {
        record(|| Event::Allocated { device: self, kind, bytes });
    }

    #[inline]
    pub fn freed(self, kind: MemoryKind, bytes: u64) {
        record(|| Event::Freed { device: self, kind, bytes });
    }
}

/// A copy, for when it has finished.
#[derive(Clone, Copy)]
pub struct Transferred {
    pub direction: Direction,
    pub bytes: u64,
    /// Null unless the host's end is one range.
    pub host: DeviceAddr,
}

impl Transferred {
    /// # Safety
    /// The host's range is still readable.
    pub unsafe fn with_digest(self) -> Work<'static> {
        let Self { direction, bytes, host } = self;
        let is_wanted = host != DeviceAddr::NULL && session().is_some_and(|session| session.has_report);
        // SAFETY: by the caller.
        let digest =
            is_wanted.then(|| repeats::digest(unsafe { HostSource::new(host.as_ptr(), bytes as usize) }));
        Work::Transfer { direction, bytes, host: host.0, digest: digest.flatten().unwrap_or(0) }
    }
}

/// Keeps a device's last launches and frees, whether or not events are recorded.
pub struct Journal {
    pub device: DeviceId,
    recent: Mutex<Recent>,
}

impl Journal {
    pub fn new(device: DeviceId) -> Self {
        Self { device, recent: Mutex::default() }
    }

    #[inline]
    pub fn launching(&self, kernel: &Arc<str>, shape: Shape) {
        lock(&self.recent).push(Entry::Launch(kernel.clone(), shape));
    }

    /// Runs a region's kernel, and records its time even if it fails.
    #[inline]
    pub fn time_kernel<T>(
        &self,
        symbol: &str,
        shape: Shape,
        on_chip_bytes: impl FnOnce() -> u32,
        run: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let before = is_on().then(|| (on_chip_bytes(), monotonic_nanos()));
        let ending = run();
        if let Some((on_chip_bytes, start)) = before {
            let work = Work::Kernel { symbol: symbol.into(), shape, on_chip_bytes, failed: ending.is_err() };
            self.device.worked_since(Some(start), || work);
        }
        ending
    }

    #[inline]
    pub fn freed(&self, block: Span) {
        lock(&self.recent).push(Entry::Free(block));
        self.device.freed(MemoryKind::Device, block.len);
    }

    /// Adds the last launches and frees to the message of a failed kernel.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        let history = lock(&self.recent).to_string();
        if history.is_empty() {
            error
        } else {
            error.noting(format!("The device's last launches and frees, oldest first:{history}"))
        }
    }
}
