//! A queue's copies.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;

use super::temporaries::{self, SCALAR_BYTES, host_range, is_temporary};
use super::{Engine, Queue, timing};
use crate::base::address::Span;
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::device::Transfer;
use crate::device::transfer::Route;
use crate::driver::{Addresses, Gpu};
use crate::events::Work;

/// The unsafe methods here have the contract of [`Device::transfer`](crate::device::Device::transfer), and
/// host memory that is not [temporary](temporaries) stays valid until the copy is done.
impl<G: Gpu> Queue<G> {
    /// A bad address is refused now.
    pub unsafe fn transfer(&self, transfer: Transfer<'static>) -> Result<()> {
        let gpu = &self.device.gpu.enter()?;
        let Some(route) = self.device.check(gpu, &transfer)? else { return Ok(()) };
        let _scope = self.device.slot.id.copying(|| transfer.outline(), true);
        // SAFETY: by the caller.
        let enqueue = |transfer| unsafe { self.enqueue(gpu, transfer, route) };
        match transfer {
            _ if matches!(&self.engine, Engine::Native(native) if native.stages_pageable_memory()) => {
                enqueue(transfer)
            }
            Transfer::Upload { to, from }
                if self.needs_a_snapshot(gpu, host_range(from.as_ptr(), from.size()))? =>
            {
                let Some(snapshot) = self.snapshots.snapshot(from).map(ManuallyDrop::new) else {
                    return enqueue(transfer).and_then(|()| self.synchronize());
                };
                // SAFETY: only the callback frees the snapshot, once the copy is done.
                enqueue(Transfer::Upload { to, from: unsafe { snapshot.source() } })?;
                self.defer(Box::new(move || drop(ManuallyDrop::into_inner(snapshot))))
            }
            Transfer::Download { ref to, .. } => {
                let range = host_range(to.as_ptr(), to.size());
                let must_end_now = is_temporary(range, SCALAR_BYTES, || gpu.is_pageable(range.start))?;
                enqueue(transfer)?;
                if must_end_now { self.synchronize() } else { self.note_download(range) }
            }
            transfer => enqueue(transfer),
        }
    }

    /// Bytes that earlier work has yet to bring to the host must be read in the queue's order.
    fn needs_a_snapshot(&self, gpu: &G::Entered<'_>, source: Span) -> Result<bool> {
        // The program's own work on the stream may be such a download.
        let limit =
            if self.is_lent.load(Ordering::Relaxed) { SCALAR_BYTES } else { temporaries::upload_limit() };
        Ok(is_temporary(source, limit, || gpu.is_pageable(source.start))?
            && !lock(&self.device.downloads).iter().any(|download| download.overlaps(source)))
    }

    fn note_download(&self, target: Span) -> Result<()> {
        let device = self.device.clone();
        lock(&device.downloads).push(target);
        self.defer(Box::new(move || {
            let mut downloads = lock(&device.downloads);
            downloads
                .iter()
                .position(|&download| download == target)
                .map(|index| downloads.swap_remove(index));
        }))
    }

    unsafe fn enqueue(&self, gpu: &G::Entered<'_>, transfer: Transfer<'static>, route: Route) -> Result<()> {
        let timeline = self.timeline();
        let native = match &self.engine {
            Engine::Thread(worker) => {
                // SAFETY: by the caller.
                return self.push(worker, move |device, gpu| unsafe {
                    device.carry_out(gpu, timeline, transfer, route)
                });
            }
            Engine::Native(_) if route.needs_the_host() => {
                // SAFETY: by the caller.
                return self
                    .synchronize()
                    .and_then(|()| unsafe { self.device.carry_out(gpu, timeline, transfer, route) });
            }
            Engine::Native(native) => native,
        };
        let (stream, device) = (native.stream(gpu), self.device.slot.id);
        let copy = transfer.outline();
        let record = move |start, _| device.worked_on(timeline, start, || Work::Transfer { copy, digest: 0 });
        // SAFETY: by the caller.
        let queue = || unsafe {
            match transfer {
                Transfer::Upload { to, from } => stream.upload(to, from),
                Transfer::Download { to, from } => stream.download(to, from),
                Transfer::Within { to, from, len } => stream.copy(to, from, len as u64),
            }
        };
        timing::timed(stream, || record, queue).map_err(|error| self.failed(error))
    }
}
