//! Copies and fills. A queue checks one when it is asked for, and carries it out later.

use std::ffi::c_void;
use std::sync::atomic::Ordering;

use super::Device;
use super::memory::Side;
use crate::base::address::{DeviceAddr, HostSource, HostTarget, Span};
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::sync::{Mutex, lock};
use crate::driver::rectangle::Rectangle;
use crate::driver::{Copier, Gpu};
use crate::events::{Direction, Timeline, Transferred, Work};
use crate::memory::pipeline::LargeCopy;
use crate::memory::ring;
use crate::memory::ring::Ring;
use crate::{debug, events};

pub enum Transfer<'a> {
    Upload { to: DeviceAddr, from: HostSource<'a> },
    Download { to: HostTarget<'a>, from: DeviceAddr },
    Within { to: DeviceAddr, from: DeviceAddr, len: usize },
}

impl Transfer<'_> {
    pub fn outline(&self) -> Transferred {
        let host = DeviceAddr::from_ptr;
        let (direction, to, from, len) = match *self {
            Self::Upload { to, from } => (Direction::ToDevice, to, host(from.as_ptr()), from.size()),
            Self::Download { ref to, from } => (Direction::FromDevice, host(to.as_ptr()), from, to.size()),
            Self::Within { to, from, len } => (Direction::WithinDevice, to, from, len),
        };
        Transferred { direction, bytes: len as u64, to, from }
    }
}

/// The sides of the ends that were named as the device's.
#[derive(Clone, Copy)]
pub struct Route {
    to: Option<Side>,
    from: Option<Side>,
}

impl Route {
    #[inline]
    pub fn needs_the_host(self) -> bool {
        [self.to, self.from].contains(&Some(Side::Host))
    }
}

impl<G: Gpu> Device<G> {
    /// `launch_follows` says that nobody looks at the data before this thread's next kernel has ended.
    ///
    /// # Safety
    /// A device address may be the host's too, so nothing else may be using the range that is written.
    #[inline(always)]
    pub unsafe fn transfer(
        &self,
        gpu: &G::Entered<'_>,
        transfer: Transfer,
        launch_follows: bool,
    ) -> Result<()> {
        match transfer {
            Transfer::Upload { to, from } if self.icvs.is_block(to, from.size()) => {
                self.icvs.write(gpu, from)
            }
            Transfer::Download { to, from } if self.icvs.is_block(from, to.size()) => self.icvs.read(gpu, to),
            transfer => {
                let Some(route) = self.check(gpu, &transfer)? else { return Ok(()) };
                let _scope = self.slot.id.copying(|| transfer.outline(), false);
                if let Transfer::Upload { to, from } = transfer
                    && launch_follows
                    && route.to == Some(Side::Own)
                    && self.upload_through_ring(gpu, to, from)?
                {
                    return Ok(());
                }
                // SAFETY: by the caller.
                unsafe { self.carry_out(gpu, Timeline::Synchronous, transfer, route) }
            }
        }
    }

    /// `None` if there is nothing to copy.
    #[inline(always)]
    pub fn check(&self, gpu: &G::Entered<'_>, transfer: &Transfer) -> Result<Option<Route>> {
        Ok(match *transfer {
            Transfer::Upload { to, from } => self
                .check_ends(gpu, to, from.as_ptr(), from.size())?
                .map(|to| Route { to: Some(to), from: None }),
            Transfer::Download { ref to, from } => self
                .check_ends(gpu, from, to.as_ptr(), to.size())?
                .map(|from| Route { to: None, from: Some(from) }),
            Transfer::Within { len: 0, .. } => None,
            Transfer::Within { to, from, len } => Some(Route {
                to: Some(self.check_range(gpu, to, len)?),
                from: Some(self.check_range(gpu, from, len)?),
            }),
        })
    }

    /// # Safety
    /// As for [`Self::transfer`], and `route` is from [`Self::check`].
    pub unsafe fn carry_out(
        &self,
        gpu: &G::Entered<'_>,
        timeline: Timeline,
        transfer: Transfer,
        route: Route,
    ) -> Result<()> {
        let outline @ Transferred { to, from, bytes, .. } = transfer.outline();
        let len = bytes as usize;
        let direction = match transfer {
            Transfer::Upload { .. } => "to",
            Transfer::Download { .. } => "from",
            Transfer::Within { .. } => "within",
        };
        // SAFETY: each is used only for an end that came as host memory, or that can be nothing else.
        let (target, source) =
            unsafe { (HostTarget::new(to.as_ptr(), len), HostSource::new(from.as_ptr(), len)) };
        let pipelined = |is_upload, host, device| {
            // Pinning memory may wait for every kernel.
            let (copy, may_pin) = (LargeCopy { is_upload, host, device, len }, || !self.may_call_the_host());
            // SAFETY: as above.
            Ok(self.pipeline.wants(len) && unsafe { self.pipeline.copy(&self.gpu, gpu, copy, may_pin) }?)
        };
        let copy = || {
            if route.needs_the_host() {
                gpu.finish_copies()?;
            }
            match [route.to, route.from].map(|side| side.filter(|&side| side != Side::Host)) {
                [None, None] => target.fill_from(source),
                [Some(_), None] if pipelined(true, from, to)? => {}
                [None, Some(_)] if pipelined(false, to, from)? => {}
                // SAFETY: by the caller.
                [Some(_), None] => unsafe { gpu.upload(to, source) }?,
                [None, Some(_)] => gpu.download(target, from)?,
                // SAFETY: by the caller.
                [Some(_), Some(_)] => unsafe { gpu.copy(to, from, len as u64) }?,
            }
            match (route.to, route.from) {
                (None | Some(Side::Host), _) => Ok(()),
                (Some(_), None | Some(Side::Host)) => self.finish_write(gpu, false),
                (Some(to), Some(from)) => self.finish_write(gpu, to != Side::Own || from != Side::Own),
            }
        };
        let what = || match timeline {
            // SAFETY: the transfer's range lasts until this returns.
            Timeline::Synchronous => unsafe { outline.with_digest() },
            // A queue's source may be a snapshot, whose address would mean nothing to the user.
            _ => Work::Transfer { copy: outline, digest: 0 },
        };
        let copied = self.slot.id.time(timeline, what, copy);
        copied.map_err(|error| self.copy_failed(error, direction, len as u64))
    }

    /// # Safety
    /// As for [`Self::transfer`].
    pub unsafe fn fill(&self, to: DeviceAddr, byte: u8, len: usize) -> Result<()> {
        let gpu = &self.gpu.enter()?;
        if len == 0 {
            return Ok(());
        }
        let side = self.check_range(gpu, to, len)?;
        let copy = Transferred { direction: Direction::Fill, bytes: len as u64, to, from: DeviceAddr::NULL };
        self.slot.id.time(
            Timeline::Synchronous,
            || Work::Transfer { copy, digest: 0 },
            || match side {
                // SAFETY: by the caller.
                Side::Own | Side::Foreign => unsafe { gpu.fill(to, byte, len as u64) }
                    .and_then(|()| self.finish_write(gpu, side == Side::Foreign)),
                Side::Host => {
                    // SAFETY: the program named the range, and on this device it can only be host memory.
                    gpu.finish_copies().map(|()| unsafe { HostTarget::new(to.as_ptr(), len) }.fill_with(byte))
                }
            },
        )
    }

    /// False if it has to go row by row. That also reports a bad address.
    ///
    /// # Safety
    /// An end that is on the host is valid for all of the rectangle.
    pub unsafe fn copy_rectangle(&self, rectangle: &Rectangle) -> Result<bool> {
        let gpu = &self.gpu.enter()?;
        let mut is_host_visible = false;
        for end in [rectangle.to, rectangle.from].into_iter().filter(|end| end.is_on_device) {
            match rectangle.reach(end).map(|len| self.check_range(gpu, end.start, len as usize)) {
                Some(Ok(Side::Own)) => {}
                Some(Ok(Side::Foreign)) => is_host_visible = true,
                _ => return Ok(false),
            }
        }
        let (bytes, start) = (rectangle.width * rectangle.rows * rectangle.planes, events::now());
        // SAFETY: by the caller.
        let copied = unsafe { gpu.copy_rectangle(rectangle) };
        if !copied.map_err(|error| self.copy_failed(error, "in rows on", bytes))? {
            return Ok(false);
        }
        self.finish_write(gpu, is_host_visible)?;
        let direction = match (rectangle.to.is_on_device, rectangle.from.is_on_device) {
            (true, true) => Direction::WithinDevice,
            (true, false) => Direction::ToDevice,
            (false, _) => Direction::FromDevice,
        };
        let copy = Transferred { direction, bytes, to: rectangle.to.start, from: rectangle.from.start };
        // A tool hears of it only now, since the driver might have refused it.
        let _scope = self.slot.id.copying(|| copy, false);
        self.slot.id.worked_since(Timeline::Synchronous, start, || Work::Transfer { copy, digest: 0 });
        Ok(true)
    }

    /// A write may stay queued only while all who could notice are ordered after it.
    #[inline]
    fn finish_write(&self, gpu: &G::Entered<'_>, is_host_visible: bool) -> Result<()> {
        let is_noticed = is_host_visible || self.has_foreign_stream.load(Ordering::Relaxed);
        if is_noticed { gpu.finish_copies() } else { Ok(()) }
    }

    fn upload_through_ring(&self, gpu: &G::Entered<'_>, to: DeviceAddr, from: HostSource) -> Result<bool> {
        let slot_bytes = ring::slot_bytes();
        if from.size() as u64 > slot_bytes {
            return Ok(false);
        }
        let ring = self.ring.get_or_init(|| {
            let start = gpu.allocate_pinned(ring::SLOTS as u64 * slot_bytes);
            let start = start
                .inspect_err(|error| debug!("small uploads will block on {}: {error}", self.slot.label))
                .ok()?;
            // SAFETY: the memory is new, and is freed only as the device closes.
            Some(Mutex::new(unsafe { Ring::new(start, slot_bytes) }))
        });
        let Some(ring) = ring else { return Ok(false) };
        let start = events::now();
        // SAFETY: the target is our own device memory, and the ring keeps the slot until a kernel has ended.
        let staged = lock(ring).stage(from, |staged, slot| unsafe { gpu.upload_later(to, staged, slot) });
        if matches!(staged, Ok(true)) {
            // SAFETY: the range lasts until this returns.
            self.slot.id.worked_since(Timeline::Synchronous, start, || unsafe {
                Transfer::Upload { to, from }.outline().with_digest()
            });
        }
        staged.map_err(|error| self.copy_failed(error, "to", from.size() as u64))
    }

    /// `None` if there is nothing to copy.
    #[inline(always)]
    fn check_ends(
        &self,
        gpu: &G::Entered<'_>,
        device: DeviceAddr,
        host: *const c_void,
        len: usize,
    ) -> Result<Option<Side>> {
        match DeviceAddr::from_ptr(host) {
            _ if len == 0 => Ok(None),
            _ if device == DeviceAddr::NULL => Err(Error::NotDeviceMemory(device)),
            DeviceAddr::NULL => Err(Error::NullHostAddress),
            // A block that is associated with itself, or the ICVs in libgomp 13's and 14's shared-memory mode.
            host if host == device && self.is_host_visible(gpu, device, len)? => Ok(None),
            host if host == device => Err(Error::SameAddress(device)),
            start => {
                let side = self.check_range(gpu, device, len)?;
                gpu.will_copy(Span { start, len: len as u64 });
                Ok(Some(side))
            }
        }
    }

    fn copy_failed(&self, error: Error, direction: &str, len: u64) -> Error {
        error.during(format!("cannot copy {} {direction} {}", log::bytes(len), self.slot.label))
    }
}
