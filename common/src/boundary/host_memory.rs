//! The calls about pinned, managed and shared memory: libgomp's hooks, and the companion's.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::{MutexGuard, Once};

use super::guard::{entry, entry_in_any_process, has_lost_the_driver};
use super::{Exports, openacc};
use crate::abi::vendor::Vendor;
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::Error;
use crate::base::fork::{self, ForkMutex};
use crate::base::{loader, log};
use crate::debug;
use crate::device::{DeviceList, HostMemory};
use crate::driver::{Advice, Driver, HeapKind};
use crate::events::DeviceId;
use crate::link::{Found, Outcome, PluginLink};
use crate::memory::heap::{HeapId, Heaps};

static HEAPS: ForkMutex<Heaps> = ForkMutex::new(Heaps::new());

fn heaps() -> MutexGuard<'static, Heaps> {
    /// A child keeps the parent's heaps only if they are whole, and no driver knows of them.
    extern "C" fn in_child() {
        if HEAPS.try_lock().is_none_or(|heaps| !heaps.are_all_early()) {
            HEAPS.replace(Heaps::in_forked_child());
        }
    }
    static WATCH: Once = Once::new();
    WATCH.call_once(|| fork::in_each_child(in_child));
    HEAPS.lock()
}

impl<D: Driver> Exports<D> {
    pub fn page_locked_host_alloc(&'static self, len: u64) -> DeviceAddr {
        entry_in_any_process(|| {
            self.start_openacc_on_open_device();
            Ok(())
        });
        self.allocate_on_host(HeapKind::Pinned, 0, len)
    }

    /// Null if there is not enough, which is no error: the allocator's fallback decides.
    pub fn allocate_on_host(&'static self, kind: HeapKind, ordinal: usize, len: u64) -> DeviceAddr {
        let source = self.host_memory();
        let allocated = entry_in_any_process(|| {
            let mut heaps = heaps();
            // SAFETY: a heap gives its chunks back through `source`.
            (!source.is_early)
                .then(|| heaps.register_early_chunks(|chunk| unsafe { source.register_everywhere(chunk) }));
            let is_lost = |devices: &DeviceList<D>| {
                devices
                    .slot(ordinal)
                    .is_ok_and(|slot| devices.hardware.driver.has_lost_managed_memory(slot.index()))
            };
            if kind != HeapKind::Pinned
                && source.devices.is_some_and(is_lost)
                && heaps.forget_managed(ordinal)
            {
                log::warning(format_args!("{}, and the program's managed memory went with it", Error::Reset));
            }
            Ok(heaps.allocate(&source, HeapId { kind, ordinal }, len))
        });
        static EXPLAINED: Once = Once::new();
        match allocated {
            Some(Ok(block)) => {
                DeviceId::HOST.allocated(kind.into(), len.max(1));
                return block;
            }
            // Only the user can cure this. Early on, the companion will start the drivers and try again.
            Some(Err(error @ Error::CannotLock { .. })) if !source.is_early => {
                EXPLAINED
                    .call_once(|| log::warning(format_args!("{error}; the allocator's fallback applies")));
            }
            Some(Err(error)) => debug!("no {kind:?} memory for {}: {error}", log::bytes(len)),
            None => {}
        }
        DeviceAddr::NULL
    }

    /// # Safety
    /// Nothing uses the block any more.
    pub unsafe fn release(&'static self, start: DeviceAddr) -> Outcome {
        let released = entry_in_any_process(|| {
            let mut heaps = heaps();
            let freed = heaps.release(&self.host_memory(), start)?;
            freed.inspect(|&(kind, len)| DeviceId::HOST.freed(kind.into(), len));
            Ok(freed.is_some() || heaps.may_have_lost_blocks())
        });
        released.map_or(Outcome::Failed, |is_ours| if is_ours { Outcome::Done } else { Outcome::Unsupported })
    }

    /// For libgomp, which may ask the wrong vendor to free managed memory.
    ///
    /// # Safety
    /// As for [`Self::release`].
    pub unsafe fn free_on_host(&'static self, block: *mut c_void) -> bool {
        let start = DeviceAddr::from_ptr(block);
        // SAFETY: by the caller.
        let outcome = unsafe {
            match self.release(start) {
                Outcome::Unsupported => {
                    self.peer().map_or(Outcome::Unsupported, |peer| (peer.release)(start))
                }
                outcome => outcome,
            }
        };
        if outcome == Outcome::Unsupported {
            log::error(Error::BadHostFree(start));
        }
        outcome == Outcome::Done
    }

    pub fn find(&'static self, start: DeviceAddr, len: u64) -> Found {
        let found = heaps().find(start, len);
        let is_on_device =
            |devices: &DeviceList<D>| devices.open_devices().any(|device| device.owns(start, len));
        if found == Found::Nothing && self.usable_devices().is_some_and(is_on_device) {
            Found::Device
        } else {
            found
        }
    }

    pub fn is_accessible(&'static self, ordinal: usize, start: DeviceAddr, len: u64) -> bool {
        if !start.begins_a_range(len) {
            return false;
        }
        let answer = |devices: &DeviceList<D>| {
            let own = heaps().find(start, len);
            let found = if own == Found::Nothing {
                self.peer().map_or(own, |peer| (peer.find)(start, len))
            } else {
                own
            };
            match found {
                Found::Block(_) => Ok(devices.reaches_block(ordinal, start)),
                Found::Stray | Found::Device => Ok(false),
                Found::Nothing => devices.despite_a_reset(ordinal, |device| device.reaches(start, len)),
            }
        };
        self.is_zero_copy(ordinal)
            || self.usable_devices().and_then(|devices| entry(|| answer(devices))) == Some(true)
    }

    /// # Safety
    /// The chunk stays mapped until it is unregistered.
    pub unsafe fn register(&'static self, chunk: Span) {
        // SAFETY: by the caller.
        self.usable_devices()
            .inspect(|it| log::ignore_failure(unsafe { it.register(HeapKind::Pinned, chunk) }));
    }

    pub fn unregister(&'static self, chunk: Span) {
        self.usable_devices().inspect(|devices| devices.unregister(HeapKind::Pinned, chunk));
    }

    pub fn register_early_chunks(&'static self) {
        let source = self.host_memory();
        // SAFETY: a heap gives its chunks back through such a source.
        heaps().register_early_chunks(|chunk| unsafe { source.register_everywhere(chunk) });
    }

    pub fn advise(&self, ordinal: usize, range: Span, advice: Advice) -> Outcome {
        match self.on_live_device(ordinal as c_int, |device| device.advise(range, advice)) {
            Some(true) => {
                if !matches!(advice, Advice::Prefetch(_)) {
                    heaps().note_advice(range.start, ordinal);
                }
                Outcome::Done
            }
            Some(false) => Outcome::Unsupported,
            None => Outcome::Failed,
        }
    }

    pub fn trim(&'static self) {
        entry_in_any_process(|| {
            self.usable_devices()
                .into_iter()
                .flat_map(DeviceList::open_devices)
                .try_for_each(|device| device.trim())?;
            heaps().trim(&self.host_memory())
        });
    }

    /// libgomp dies if two plugins that have devices both export the pinned-memory hooks. So the one that
    /// is loaded second hides them, and the first pins for both.
    ///
    /// libgomp also opens a device before it calls them, which `acc_init` then dies of. Where GCC's plugin
    /// has no hooks, a program with that call works, and must go on working.
    pub fn offers_pinned_hooks(&self) -> bool {
        let is_alone = self.loading().is_some_and(|client| client.companion.is_none());
        let would_break_openacc =
            is_alone && !D::VENDOR.stock_plugin_pins && openacc::initialises_its_device();
        !would_break_openacc && !D::VENDOR.others().any(pins_for_libgomp)
    }

    fn host_memory(&'static self) -> HostMemory<D> {
        // A child has no use for the other vendor's driver either.
        let peer = self.peer().filter(|_| !has_lost_the_driver());
        let is_early = self.hardware.get().is_none();
        HostMemory { devices: self.usable_devices(), peer, is_early }
    }

    /// `None` if there are none, or none that this process can use.
    fn usable_devices(&'static self) -> Option<&'static DeviceList<D>> {
        self.devices().ok().filter(|devices| !devices.slots.is_empty() && !has_lost_the_driver())
    }
}

/// Whether the vendor's plugin is loaded, has devices, and could export the hooks.
fn pins_for_libgomp(vendor: &Vendor) -> bool {
    if let Some(ours) = PluginLink::find(vendor) {
        return (ours.listed)().count > 0;
    }
    let stock = |name| loader::symbol_in(vendor.plugin, name);
    stock(c"GOMP_OFFLOAD_page_locked_host_alloc").and(stock(c"GOMP_OFFLOAD_get_num_devices")).is_some_and(
        |count| {
            // SAFETY: it is the stock plugin's function, which OpenACC calls again in just this way.
            unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(c_uint) -> c_int>(count)(0) > 0 }
        },
    )
}
