//! OpenMP's device numbers, and the plugin behind each.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{LazyLock, Mutex};

use gompx_common::link::PluginLink;
use gompx_common::sharing::RuntimeUsm;
use gompx_common::sync::lock;

use crate::{images, libgomp, plugins};

/// How a construct without a `device` clause names its device.
pub const UNSTATED: c_int = -1;
/// GCC 16's `omp_default_device`.
const DEFAULT: c_int = -5;

pub struct Device {
    pub number: c_int,
    pub plugin: &'static PluginLink,
    pub ordinal: usize,
    pub zero_copy: bool,
    /// The ranges of `omp_target_associate_ptr`: start and end.
    pub associations: Mutex<BTreeMap<usize, usize>>,
}

impl Device {
    /// None if gompx's plugins are not in use.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Device>> = LazyLock::new(|| {
            let mut plugins = plugins::in_use().to_vec();
            if !plugins.is_empty() {
                // SAFETY: takes no argument. It makes libgomp ask the plugins for their devices.
                unsafe { libgomp::omp_get_num_devices() };
            }
            plugins.sort_by_key(|plugin| (plugin.listed)().at_nanos);
            let ordinals = plugins
                .into_iter()
                .flat_map(|plugin| (0..(plugin.listed)().count).map(move |ordinal| (plugin, ordinal)));
            let device = |(number, (plugin, ordinal)): (c_int, (&'static PluginLink, usize))| Device {
                number,
                plugin,
                ordinal,
                zero_copy: (plugin.is_zero_copy)(ordinal),
                associations: Mutex::default(),
            };
            (0..).zip(ordinals).map(device).collect()
        });
        &ALL
    }

    /// The device that an API routine means by `number`, unless it is the host or none.
    pub fn numbered(number: c_int) -> Option<&'static Self> {
        let all = Self::all();
        let number =
            if number == DEFAULT && libgomp::release() >= 16 { Self::default_number() } else { number };
        all.get(usize::try_from(number).ok()?)
    }

    /// As [`Self::numbered`], if the device runs zero-copy. This is all that other programs pay.
    #[inline]
    pub fn sharing(number: impl FnOnce() -> c_int) -> Option<&'static Self> {
        let may_share = images::requires().needs_shared_memory() || RuntimeUsm::get() != RuntimeUsm::Disabled;
        may_share.then(|| Self::numbered(number())).flatten().filter(|device| device.zero_copy)
    }

    /// The sharing device that a construct means by `number`.
    pub fn of_construct(number: c_int) -> Option<&'static Self> {
        Self::sharing(|| if number == UNSTATED { Self::default_number() } else { number })
    }

    pub fn default_number() -> c_int {
        // SAFETY: takes no argument.
        unsafe { libgomp::omp_get_default_device() }
    }

    /// Has libgomp open the device, if it has not yet.
    pub fn open(&self) -> &Self {
        self.is_mapped(1);
        self
    }

    /// libgomp's own answer, which is also true for the address just past a mapped object.
    pub fn is_mapped(&self, address: usize) -> bool {
        // SAFETY: the address is only compared.
        unsafe { libgomp::omp_target_is_present(address, self.number) != 0 }
    }

    /// Whether the byte at `address` has a separate copy on the device, whatever is mapped.
    pub fn has_fixed_copy(&self, address: usize) -> bool {
        images::variable_at(address).is_some_and(|variable| !variable.is_link())
            || lock(&self.associations).range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }
}
