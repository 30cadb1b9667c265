//! The `GOMP_OFFLOAD_*` functions, where libgomp's C calls become Rust and its releases' differences end.

mod blocks;
mod callbacks;
mod client;
mod context;
mod copies;
mod devices;
mod exports;
mod guard;
mod host_memory;
mod images;
mod interop;
mod listing;
mod loading;
mod openacc;
mod profiling;
mod queues;
mod recording;
mod regions;
mod sessions;

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};

pub use gompx_capi::{gomp, private};

use self::client::Client;
pub use self::copies::Array;
use self::guard::entry;
pub use self::listing::list_devices;
pub use self::openacc::Arguments;
pub use self::sessions::Session;
use crate::base::error::{OrNotOpen, Result};
use crate::device::{Call, Device, DeviceList, Hardware};
use crate::driver::Driver;
use crate::link::PluginLink;

/// A further libgomp gets no devices.
const MOST_CLIENTS: usize = 8;

/// A plugin's state. Its public methods are the `GOMP_OFFLOAD_*` functions of their names, and those
/// of [`PluginLink`].
pub struct Exports<D: Driver> {
    clients: [OnceLock<Client<D>>; MOST_CLIENTS],
    /// The place of the client whose devices an ordinal means. Only that one has any open.
    active: AtomicUsize,
    /// The active client's devices, which every call needs.
    active_devices: AtomicPtr<DeviceList<D>>,
    /// A libgomp that is no client has loaded the plugin too.
    has_a_stranger: AtomicBool,
    /// `None` without a working driver.
    hardware: OnceLock<Option<Hardware<D>>>,
    /// Decided at OpenACC's first question.
    is_too_late_for_openacc: OnceLock<bool>,
    has_pinned_for_libgomp: Once,
    peer: OnceLock<Option<&'static PluginLink>>,
}

impl<D: Driver> Exports<D> {
    #[expect(clippy::new_without_default, reason = "it initialises a static")]
    pub const fn new() -> Self {
        Self {
            clients: [const { OnceLock::new() }; MOST_CLIENTS],
            active: AtomicUsize::new(0),
            active_devices: AtomicPtr::new(ptr::null_mut()),
            has_a_stranger: AtomicBool::new(false),
            hardware: OnceLock::new(),
            is_too_late_for_openacc: OnceLock::new(),
            has_pinned_for_libgomp: Once::new(),
            peer: OnceLock::new(),
        }
    }

    #[inline(always)]
    fn client(&self) -> Result<&Client<D>> {
        self.clients[self.active.load(Ordering::Relaxed) % MOST_CLIENTS].get().or_not_open()
    }

    #[inline]
    fn devices(&self) -> Result<&DeviceList<D>> {
        // SAFETY: the pointer is null or into `self.clients`, where nothing is ever replaced.
        unsafe { self.active_devices.load(Ordering::Acquire).as_ref() }.or_not_open()
    }

    /// From now on, an ordinal means one of this client's devices.
    fn activate(&'static self, place: usize) {
        self.active.store(place, Ordering::Relaxed);
        let devices = self.client().and_then(Client::devices).map_or(ptr::null(), ptr::from_ref);
        self.active_devices.store(devices.cast_mut(), Ordering::Release);
    }

    #[inline]
    fn on_device<T>(
        &self,
        ordinal: c_int,
        work: impl FnOnce(&Call<Device<D::Gpu>>) -> Result<T>,
    ) -> Option<T> {
        entry(|| work(&self.devices()?.device(ordinal as usize)?))
    }

    /// As [`Self::on_device`], for work that may be the first after another library has reset the device.
    #[inline]
    fn on_live_device<T>(
        &self,
        ordinal: c_int,
        work: impl Fn(&Call<Device<D::Gpu>>) -> Result<T>,
    ) -> Option<T> {
        entry(|| self.devices()?.despite_a_reset(ordinal as usize, work))
    }

    /// The other vendor's plugin, if it is loaded by now.
    fn find_peer() -> Option<&'static PluginLink> {
        D::VENDOR.others().find_map(PluginLink::find)
    }

    /// Looked up once: by the first allocation or query, libgomp or the companion has opened both plugins.
    fn peer(&self) -> Option<&'static PluginLink> {
        *self.peer.get_or_init(Self::find_peer)
    }
}
