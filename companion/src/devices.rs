//! OpenMP's device numbers, and the plugin behind each.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use gompx_common::abi::release::Ability;
use gompx_common::abi::vendor::Vendor;
use gompx_common::base::sync::lock;
use gompx_common::link::{Construct, PluginLink};
use gompx_common::sharing::RuntimeUsm;

use crate::ledger::Ledger;
use crate::maps::{Residence, SharedMaps};
use crate::runtime::{Runtime, served};
use crate::{get_or_race, images, plugins};

/// How a construct without a `device` clause names its device.
const UNSTATED: c_int = -1;
/// GCC 16's `omp_default_device`.
const DEFAULT: c_int = -5;

/// Whether any device could run zero-copy. This is all that other programs pay.
#[inline]
pub fn may_share() -> bool {
    images::requires().needs_shared_memory() || RuntimeUsm::get() != RuntimeUsm::Disabled
}

pub struct Device {
    pub number: c_int,
    pub plugin: &'static PluginLink,
    pub ordinal: usize,
    /// Its `acc_device_t`.
    openacc_type: Option<c_int>,
    /// Whether libgomp may hold copies besides the fixed ones. Until then it need not be asked.
    has_copies: AtomicBool,
    /// Where such copies start. libgomp does not tell when one ends, so some are stale.
    copies: Mutex<BTreeSet<usize>>,
    /// The `link` variables that have ever had a copy. The device's pointer to such a one no longer leads
    /// to the host's, so it is mapped as usual from then on.
    copied_links: Mutex<BTreeSet<usize>>,
    /// The ranges of `omp_target_associate_ptr`: start and end.
    pub associations: Mutex<BTreeMap<usize, usize>>,
    pub shared_maps: Mutex<SharedMaps>,
    /// Whether a `nowait` region has been deferred on it.
    pub has_deferred: AtomicBool,
    pub ledger: Mutex<Ledger>,
    /// How many images there had been when the checker was last told where their variables are.
    pub images_checked: AtomicUsize,
}

impl Device {
    /// Empty if gompx's plugins are not in use.
    pub fn all() -> &'static [Self] {
        static ALL: OnceLock<Vec<Device>> = OnceLock::new();
        let Some(libgomp) = Runtime::served_or_first() else { return &[] };
        get_or_race(&ALL, || {
            let mut plugins = plugins::in_use().to_vec();
            if !plugins.is_empty() {
                // SAFETY: takes no argument. It makes libgomp ask the plugins for their devices.
                unsafe { libgomp.omp_get_num_devices() };
            }
            plugins.retain(|plugin| (plugin.listed)().libgomp == libgomp.extent.start);
            plugins.sort_by_key(|plugin| (plugin.listed)().at_nanos);
            let ordinals = plugins
                .into_iter()
                .flat_map(|plugin| (0..(plugin.listed)().count).map(move |ordinal| (plugin, ordinal)));
            let device = |(number, (plugin, ordinal)): (c_int, (&'static PluginLink, usize))| Device {
                number,
                plugin,
                ordinal,
                openacc_type: Vendor::ALL
                    .into_iter()
                    .find(|vendor| PluginLink::find(vendor).is_some_and(|it| std::ptr::eq(it, plugin)))
                    .map(|vendor| vendor.device_type as c_int),
                has_copies: AtomicBool::new(!(plugin.is_zero_copy)(ordinal)),
                copies: Mutex::default(),
                copied_links: Mutex::default(),
                associations: Mutex::default(),
                shared_maps: Mutex::default(),
                has_deferred: false.into(),
                ledger: Mutex::default(),
                images_checked: AtomicUsize::new(0),
            };
            (0..).zip(ordinals).map(device).collect()
        })
        .as_slice()
    }

    pub fn is_nvidia(&self) -> bool {
        self.openacc_type == Some(Vendor::NVIDIA.device_type as c_int)
    }

    /// The device that an API routine means by `number`, unless it is the host or none.
    pub fn numbered(number: c_int) -> Option<&'static Self> {
        let all = Self::all();
        let number = if number == DEFAULT && served().has(Ability::DEFAULT_DEVICE_NUMBER) {
            Self::default_number()
        } else {
            number
        };
        all.get(usize::try_from(number).ok()?)
    }

    /// As [`Self::numbered`], if the device runs zero-copy.
    #[inline]
    pub fn sharing(number: impl FnOnce() -> c_int) -> Option<&'static Self> {
        may_share().then(|| Self::numbered(number())).flatten().filter(|device| device.is_zero_copy())
    }

    /// The sharing device that a construct means by `number`.
    pub fn of_construct(number: c_int) -> Option<&'static Self> {
        Self::sharing(|| Self::resolve(number))
    }

    /// As [`Self::of_construct`], but any device.
    pub fn named_by_construct(number: c_int) -> Option<&'static Self> {
        Self::numbered(Self::resolve(number))
    }

    /// The thread's OpenACC device, unless that is the host. Asking does not open it.
    pub fn of_openacc() -> Option<&'static Self> {
        let all = Self::all();
        // SAFETY: takes no argument.
        let device_type = unsafe { served().acc_get_device_type() };
        let mut of_type = all.iter().filter(|device| device.openacc_type == Some(device_type));
        if of_type.clone().count() < 2 {
            return of_type.next();
        }
        // SAFETY: the type is libgomp's own answer.
        of_type.nth(usize::try_from(unsafe { served().acc_get_device_num(device_type) }).ok()?)
    }

    fn resolve(number: c_int) -> c_int {
        if number == UNSTATED { Self::default_number() } else { number }
    }

    pub fn default_number() -> c_int {
        // SAFETY: takes no argument.
        unsafe { served().omp_get_default_device() }
    }

    /// Has libgomp open the device, if it has not yet.
    pub fn open(&self) -> &Self {
        self.is_mapped(1);
        self
    }

    /// libgomp's own answer, which is also true for the address just past a mapped object.
    pub fn is_mapped(&self, address: usize) -> bool {
        // SAFETY: the address is only compared.
        unsafe { served().omp_target_is_present(address, self.number) != 0 }
    }

    /// Runs `call` while the plugin knows this of the thread's construct.
    ///
    /// # Safety
    /// The construct's table is valid meanwhile.
    pub unsafe fn within(&self, construct: Construct, call: impl FnOnce()) {
        // SAFETY: by the caller.
        unsafe {
            (self.plugin.describe_construct)(construct);
            call();
            (self.plugin.describe_construct)(Construct::PLAIN);
        }
    }

    /// It can become true later, when an image that requires it is registered.
    pub fn is_zero_copy(&self) -> bool {
        (self.plugin.is_zero_copy)(self.ordinal)
    }

    pub fn has_copies(&self) -> bool {
        self.has_copies.load(Ordering::Relaxed)
    }

    pub fn note_copy(&self, start: usize) {
        self.has_copies.store(true, Ordering::Relaxed);
        lock(&self.copies).insert(start);
        let link = images::variable_at(start).filter(|variable| variable.is_link());
        lock(&self.copied_links).extend(link.map(|variable| variable.address));
    }

    pub fn is_partly_mapped(&self, range: Range<usize>) -> bool {
        // No lock is held while libgomp is asked, since its own errors end in exit handlers.
        let starts = if self.has_copies() {
            Vec::from_iter(lock(&self.copies).range(range).copied())
        } else {
            Vec::new()
        };
        starts.into_iter().any(|start| {
            let is_live = self.residence(start, false) == Residence::Mapped;
            if !is_live {
                lock(&self.copies).remove(&start);
            }
            is_live
        })
    }

    /// `copies` says whether an explicit map would now create a copy.
    pub fn residence(&self, address: usize, copies: bool) -> Residence {
        let is_associated =
            || lock(&self.associations).range(..=address).next_back().is_some_and(|(_, &end)| address < end);
        // The second question rules out the address just past a mapped object.
        let is_mapped =
            || self.has_copies() && self.is_mapped(address) && self.is_mapped(address.wrapping_add(1));
        match images::variable_at(address) {
            Some(variable) if lock(&self.copied_links).contains(&variable.address) => Residence::Mapped,
            Some(variable) if variable.is_link() => Residence::Shared,
            Some(_) => Residence::Fixed,
            None if is_associated() => Residence::Fixed,
            None if address != 0 && is_mapped() => Residence::Mapped,
            None if copies => Residence::Copyable,
            None => Residence::Shared,
        }
    }
}
