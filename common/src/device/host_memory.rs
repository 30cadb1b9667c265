//! Where the chunks of pinned and managed memory come from, and which devices reach them.

use super::list::DeviceList;
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Error, OrNotOpen, Result};
use crate::base::sync::lock;
use crate::base::{log, pages};
use crate::driver::{Advice, Driver, HeapKind, Location};
use crate::link::PluginLink;
use crate::memory::heap::{ChunkSource, HeapId, Origin};

/// What a plugin's heaps can draw on.
pub struct HostMemory<D: Driver> {
    /// `None` if the plugin has no devices, or none yet. Pinned memory is then only locked.
    pub devices: Option<&'static DeviceList<D>>,
    /// The other vendor's plugin, whose devices should reach pinned memory too.
    pub peer: Option<&'static PluginLink>,
    /// No libgomp has asked for devices, so no driver has started.
    pub is_early: bool,
}

impl<D: Driver> HostMemory<D> {
    /// Lets both vendors' devices reach a pinned chunk, as far as they can.
    ///
    /// # Safety
    /// The chunk stays mapped until it is given back.
    pub unsafe fn register_everywhere(&self, chunk: Span) {
        // SAFETY: by the caller.
        unsafe {
            self.devices.inspect(|devices| log::ignore_failure(devices.register(HeapKind::Pinned, chunk)));
            self.peer.inspect(|peer| (peer.register)(chunk));
        }
    }

    fn new_chunk(&self, heap: HeapId, len: u64) -> Result<(DeviceAddr, Origin)> {
        let Some(devices) = self.devices else {
            let origin = if self.is_early { Origin::EarlyPages } else { Origin::Pages };
            let is_pinned = heap.kind == HeapKind::Pinned;
            return Ok((is_pinned.then(|| pages::map(len)).or_not_open()??, origin));
        };
        if !D::ALLOCATES_HOST_MEMORY {
            let chunk = Span { start: pages::map(len)?, len };
            // SAFETY: `give_back` unregisters the pages before it unmaps them.
            let registered = unsafe { devices.register(heap.kind, chunk) };
            // Managed memory is for one device, which may reach any pages. Pinned memory is for all.
            let shares = || devices.slot(heap.ordinal).is_ok_and(|slot| slot.info.can_share());
            if registered.is_ok() || heap.kind != HeapKind::Pinned && shares() {
                return Ok((chunk.start, Origin::Pages));
            }
            log::ignore_failure(registered);
            // SAFETY: the chunk has not been handed out.
            unsafe { pages::unmap(chunk) };
        }
        let hardware = devices.hardware;
        let start = hardware.driver.allocate_host(heap.kind, devices.slot(heap.ordinal)?.index(), len)?;
        lock(&hardware.reachable).insert(Span { start, len });
        Ok((start, Origin::Driver))
    }

    fn advise(&self, ordinal: usize, range: Span, advice: Advice) {
        let advised = self.devices.map(|devices| devices.device(ordinal)?.advise(range, advice));
        log::ignore_failure(advised.transpose().map(drop));
    }

    fn peer_for(&self, heap: HeapId) -> Option<&'static PluginLink> {
        self.peer.filter(|_| heap.kind == HeapKind::Pinned)
    }
}

impl<D: Driver> ChunkSource for HostMemory<D> {
    fn obtain(&self, heap: HeapId, len: u64) -> Result<(DeviceAddr, Origin)> {
        if let Some(devices) = self.devices.filter(|_| heap.kind != HeapKind::Pinned) {
            devices.slots.iter().try_for_each(|slot| slot.note_managed_memory())?;
        }
        let (start, origin) = self.new_chunk(heap, len)?;
        let chunk = Span { start, len };
        if let Some(peer) = self.peer_for(heap).filter(|_| origin != Origin::EarlyPages) {
            // SAFETY: `give_back` unregisters the chunk before it goes.
            unsafe { (peer.register)(chunk) };
        }
        if heap.kind == HeapKind::Resident {
            self.advise(heap.ordinal, chunk, Advice::Prefer(Location::Device));
            self.advise(heap.ordinal, chunk, Advice::Prefetch(Location::Device));
        }
        Ok((start, origin))
    }

    unsafe fn give_back(&self, heap: HeapId, chunk: Span, origin: Origin) {
        self.peer_for(heap).inspect(|peer| (peer.unregister)(chunk));
        if origin != Origin::Driver {
            self.devices.inspect(|devices| devices.unregister(heap.kind, chunk));
            // SAFETY: by the caller.
            return unsafe { pages::unmap(chunk) };
        }
        let freed = self.devices.or_not_open().and_then(|devices| {
            lock(&devices.hardware.reachable).remove(chunk.start);
            // SAFETY: by the caller.
            unsafe {
                devices.hardware.driver.free_host(heap.kind, devices.slot(heap.ordinal)?.index(), chunk.start)
            }
        });
        // A destructor may free it after the driver has shut down, which is no fault of the program's.
        log::ignore_failure(freed);
    }

    fn needs_mlock(&self) -> bool {
        self.devices.is_none() || !D::ALLOCATES_HOST_MEMORY
    }

    fn restore_advice(&self, heap: HeapId, block: Span, ordinal: usize) {
        self.advise(ordinal, block, Advice::Reset);
        if heap.kind == HeapKind::Resident {
            self.advise(heap.ordinal, block, Advice::Prefer(Location::Device));
        }
    }

    /// A host allocator must not wait for the devices: a kernel may be waiting for this very thread.
    /// `omp_target_alloc` is no host allocator, so it waits for other libraries when it safely can.
    fn wait_for_users(&self, heap: HeapId) -> Result<()> {
        let devices = self.devices.filter(|_| heap.kind == HeapKind::Resident);
        match devices.map(|devices| devices.device(heap.ordinal)?.wait_for_libraries()) {
            None | Some(Err(Error::NotOpen)) => Ok(()),
            Some(waited) => waited,
        }
    }
}

impl<D: Driver> DeviceList<D> {
    /// Lets the devices reach a chunk that their driver did not allocate.
    ///
    /// # Safety
    /// The chunk stays mapped until it is unregistered.
    pub unsafe fn register(&self, kind: HeapKind, chunk: Span) -> Result<()> {
        // SAFETY: by the caller.
        unsafe { self.hardware.driver.register(kind, chunk) }?;
        lock(&self.hardware.reachable).insert(chunk);
        Ok(())
    }

    pub fn unregister(&self, kind: HeapKind, chunk: Span) {
        if lock(&self.hardware.reachable).remove(chunk.start).is_some() {
            log::ignore_failure(self.hardware.driver.unregister(kind, chunk));
        }
    }

    /// Whether the device reaches an address in a pinned or managed block.
    pub fn reaches_block(&self, ordinal: usize, address: DeviceAddr) -> bool {
        self.slot(ordinal).is_ok_and(|slot| slot.info.can_share())
            || lock(&self.hardware.reachable).containing(address).is_some()
    }
}
