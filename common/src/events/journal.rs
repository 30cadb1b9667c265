//! A device's way to tell what it does.

use std::sync::Arc;

use super::event::{
    Action, DeviceId, Event, Listing, Mapping, MemoryKind, Selection, Timeline, Transferred, Undeferred, Work,
};
use super::origin::{self, Scope};
use super::recent::{Entry, Recent};
use super::{is_on, is_reported, record, repeats, source};
use crate::abi::launch::Shape;
use crate::abi::vendor::Vendor;
use crate::base::address::{DeviceAddr, HostSource, Span};
use crate::base::clock::monotonic_nanos;
use crate::base::error::{Error, Result};
use crate::base::sync::{Mutex, lock};
use crate::driver::{Lanes, Named};
use crate::sharing;
use crate::sharing::{DeviceInfo, RuntimeUsm};

pub fn plugin_loaded(vendor: &Vendor, libgomp: usize, has_companion: bool) {
    record(|| Event::PluginLoaded { vendor: vendor.device_type, libgomp, has_companion });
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

    pub fn selected(self, selection: Selection) {
        record(|| Event::Selected { device: self, selection });
    }

    pub fn unloaded(self, image: usize) {
        source::forget_addresses();
        record(|| Event::Unloaded { device: self, image });
    }

    pub fn closed(self) {
        record(|| Event::Closed { device: self });
    }

    /// Tells tools that the thread begins something, which ends as the result is dropped.
    #[inline(always)]
    pub fn scope<'a>(self, action: impl FnOnce() -> Action<'a>) -> Option<Box<Scope<'a>>> {
        is_on().then(|| Scope::begin(self, action()))
    }

    #[inline(always)]
    pub fn copying(self, copy: impl FnOnce() -> Transferred, is_queued: bool) -> Option<Box<Scope<'static>>> {
        self.scope(|| Action::Transfer { copy: copy(), is_queued })
    }

    #[inline(always)]
    pub fn submitting(self, teams: u32) -> Option<Box<Scope<'static>>> {
        self.scope(|| Action::Submit { teams })
    }

    /// Does `work`, and records its time if it succeeds.
    #[inline]
    pub fn time<'a, T>(
        self,
        timeline: Timeline,
        what: impl FnOnce() -> Work<'a>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let start = now();
        work().inspect(|_| self.worked_since(timeline, start, what))
    }

    /// `start` is from [`now`].
    #[inline]
    pub fn worked_since<'a>(self, timeline: Timeline, start: Option<u64>, what: impl FnOnce() -> Work<'a>) {
        if let Some(start) = start {
            self.worked_on(timeline, start, what);
        }
    }

    pub fn examined(self, symbol: &str, &Lanes { rewrite, ref reason, are_idle }: &Lanes) {
        let (symbol, reason) = (symbol.into(), reason.as_str().into());
        record(|| Event::Examined { device: self, symbol, rewrite, reason, are_idle });
    }

    pub fn ran_undeferred(self, symbol: &str, reason: Undeferred) {
        record(|| Event::Undeferred { device: self, symbol: symbol.into(), reason });
    }

    /// Reads the clock first, since describing a copy takes time.
    #[cold]
    pub fn worked_on<'a>(self, timeline: Timeline, start: u64, what: impl FnOnce() -> Work<'a>) {
        let end = monotonic_nanos();
        origin::with_current(|origin| {
            record(|| Event::Worked { device: self, timeline, start, end, work: what(), origin })
        });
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

impl Transferred {
    /// # Safety
    /// The host's end, if there is one, is one range that is still readable.
    pub unsafe fn with_digest(self) -> Work<'static> {
        let digest = |host: DeviceAddr| {
            // SAFETY: by the caller.
            repeats::digest(unsafe { HostSource::new(host.as_ptr(), self.bytes as usize) })
        };
        Work::Transfer {
            copy: self,
            digest: self.host().filter(|_| is_reported()).and_then(digest).unwrap_or(0),
        }
    }
}

impl<'a> Action<'a> {
    pub fn kernel<Kernel>(named: &'a Named<Kernel>) -> Self {
        Self::Kernel { symbol: (*named.name).into(), place: source::place_of(named.host_function) }
    }
}

/// A kernel as the message of its failure names it.
pub fn describe_launch<Kernel>(named: &Named<Kernel>, shape: Shape) -> String {
    format!("{} ({shape}){}", named.name, source::at(source::place_of(named.host_function)))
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

    #[inline(always)]
    pub fn launching(&self, kernel: &Arc<str>, shape: Shape) {
        lock(&self.recent).push(Entry::Launch(kernel.clone(), shape));
    }

    /// Runs a region's kernel, and records its time even if it fails.
    #[inline(always)]
    pub fn time_kernel<Kernel, T>(
        &self,
        timeline: Timeline,
        named: &Named<Kernel>,
        shape: Shape,
        on_chip_bytes: impl FnOnce() -> u32,
        run: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let before =
            self.device.scope(|| Action::kernel(named)).map(|it| (it, on_chip_bytes(), monotonic_nanos()));
        let completion = run();
        if let Some((_scope, on_chip_bytes, start)) = before {
            self.device.worked_on(timeline, start, || Work::Kernel {
                symbol: (*named.name).into(),
                place: source::place_of(named.host_function),
                shape,
                on_chip_bytes,
                failed: completion.is_err(),
            });
        }
        completion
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
