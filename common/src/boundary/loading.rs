//! The calls with which a libgomp loads the plugin and lists its devices.

use std::ffi::{c_int, c_uint};
use std::sync::atomic::Ordering;

use gompx_capi::gomp;

use super::Exports;
use super::client::Client;
use super::context::Context;
use super::guard::{self, entry, entry_in_any_process};
use crate::abi::libgomp::Libgomp;
use crate::abi::release::{Ability, Release};
use crate::base::error::{Error, OrNotOpen, Unavailable};
use crate::base::log;
use crate::debug;
use crate::device::Hardware;
use crate::driver::Driver;
use crate::events;
use crate::sharing::{Policy, UsmPreference};

impl<D: Driver> Exports<D> {
    /// `caller` is the return address, by which even a renamed libgomp is found.
    pub fn version(&self, caller: usize) -> c_uint {
        self.start_events();
        let place = entry_in_any_process(|| Ok(self.add_client(caller))).flatten();
        Context::current().loading.set(place);
        self.loading().inspect(|client| self.note_loaded(client));
        self.has_a_stranger.fetch_or(place.is_none(), Ordering::Relaxed);
        self.loading().map_or(Release::OLDEST, |client| client.libgomp.release).interface
    }

    pub fn get_caps(&self) -> c_uint {
        let own = |client: &Client<D>| {
            client.has_accepted.store(true, Ordering::Relaxed);
            let shares = entry(|| Ok(self.policy(client).uses_libgomps_mode())) == Some(true);
            match client.has(Ability::DEVICE_CAPABILITIES) {
                true => gomp::GOMP_CAP_UNIFIED_ADDRESS | gomp::GOMP_CAP_REVERSE_OFFLOAD,
                false if shares => gomp::GOMP_CAP_SHARED_MEMORY,
                false => 0,
            }
        };
        gomp::GOMP_CAP_OPENMP | gomp::GOMP_CAP_OPENACC | self.loading().map_or(0, own)
    }

    pub fn get_num_devices(&'static self, mask: c_uint, caller: usize) -> c_int {
        let Some((place, client)) = self.calling(caller) else { return 0 };
        if client.is_listed() {
            return if self.is_too_late_for_openacc(client) { 0 } else { client.count() };
        }
        entry(|| {
            let (policy, requires) = (self.policy(client), client.requires(mask));
            let is_free = self.client().is_ok_and(|active| !active.has_open_devices());
            if !is_free {
                log::warning(TWO_LIBGOMPS);
            }
            client.list(self.hardware(UsmPreference::of(requires)).filter(|_| is_free), policy, requires);
            // The companion's questions are about the libgomp that it serves.
            let is_active = self.active.load(Ordering::Relaxed) == place;
            if is_active || is_free && self.client().is_ok_and(|active| active.companion.is_none()) {
                self.activate(place);
            }
            Ok(())
        });
        client.count()
    }

    pub fn get_dev_caps(&self, ordinal: c_int, caller: usize) -> c_uint {
        entry(|| self.calling(caller).or_not_open()?.1.device_capabilities(ordinal as usize)).unwrap_or(0)
    }

    pub fn init_device(&'static self, ordinal: c_int, caller: usize) -> bool {
        let opened = entry(|| {
            let (place, client) = self.calling(caller).or_not_open()?;
            if self.active.load(Ordering::Relaxed) != place && self.client()?.has_open_devices() {
                return Err(Error::Explained(TWO_LIBGOMPS.into()));
            }
            self.activate(place);
            self.note_selected(ordinal as usize);
            client.devices()?.open(ordinal as usize)?;
            self.register_early_chunks();
            self.peer().inspect(|peer| (peer.register_early_chunks)());
            Ok(())
        });
        opened.is_some()
    }

    pub fn fini_device(&self, ordinal: c_int) -> bool {
        guard::has_lost_the_driver() || entry(|| self.devices()?.slot(ordinal as usize)?.close()).is_some()
    }

    /// Runs as the plugin's destructor.
    pub fn finish(&self) {
        entry_in_any_process(|| {
            // libgomp says only that the versions differ, and tells the plugin nothing.
            if self.clients().any(|(_, client)| !client.has_accepted.load(Ordering::Relaxed)) {
                no_devices::<D>(&format!(
                    "libgomp has refused the plugin, so its interface is not one of GCC {}; it needs a newer gompx",
                    Release::known()
                ));
            }
            events::finish();
            Ok(())
        });
    }

    /// Whether the libgomp that is looking up the plugin's functions has `ability`.
    pub fn is_loading_for(&self, ability: Ability) -> bool {
        self.loading().is_some_and(|client| client.has(ability))
    }

    pub(super) fn loading(&self) -> Option<&Client<D>> {
        self.clients.get(Context::current().loading.get()?)?.get()
    }

    fn add_client(&self, caller: usize) -> Option<usize> {
        let Some(libgomp) = Libgomp::containing(caller) else {
            no_devices::<D>(&format!(
                "this libgomp is older than GCC {}'s, or is linked statically. \
                 For a static one, set GOMPX_LIBGOMP_VERSION to its GCC release",
                Release::OLDEST.number
            ));
            return None;
        };
        debug!(
            "{} plugin {}, loaded by libgomp {}",
            D::VENDOR,
            env!("CARGO_PKG_VERSION"),
            libgomp.release.number
        );
        let mut unplaced = Some(Client::new(libgomp));
        self.clients.iter().position(|place| {
            unplaced = unplaced.take().and_then(|client| place.set(client).err());
            unplaced.is_none()
        })
    }

    fn clients(&self) -> impl Iterator<Item = (usize, &Client<D>)> {
        self.clients.iter().map_while(|place| place.get()).enumerate()
    }

    /// The client that the code at `caller` belongs to. A tracing tool may stand between it and the plugin.
    fn calling(&self, caller: usize) -> Option<(usize, &Client<D>)> {
        let only = || {
            self.clients()
                .next()
                .filter(|_| self.clients().count() == 1 && !self.has_a_stranger.load(Ordering::Relaxed))
        };
        self.clients().find(|(_, client)| client.libgomp.extent.contains(&caller)).or_else(only)
    }

    fn policy<'a>(&self, client: &'a Client<D>) -> &'a Policy {
        client.policy(|| self.hardware(UsmPreference::Preferred).map_or(&[], |hardware| &hardware.devices))
    }

    fn hardware(&self, sharing: UsmPreference) -> Option<&Hardware<D>> {
        let start =
            || Hardware::start(sharing).inspect_err(explain::<D>).ok().inspect(|_| guard::watch_for_forks());
        self.hardware.get_or_init(start).as_ref()
    }
}

/// The other entry points could not tell whose device an ordinal means.
const TWO_LIBGOMPS: &str = "the process has two libgomps, and only the first to open a GPU gets the GPUs";

fn no_devices<D: Driver>(why: &str) {
    log::warning(format_args!("no {} devices: {why}", D::VENDOR));
    events::no_devices(D::VENDOR.name, why);
}

fn explain<D: Driver>(why: &Unavailable) {
    events::no_devices(D::VENDOR.name, &why.to_string());
    let message = format!("no {} devices: {why}", D::VENDOR);
    match why {
        Unavailable::Absent(_) => debug!("{message}"),
        Unavailable::Broken(_) => log::warning(message),
        // libgomp has no exit handler yet, and holds no device lock.
        Unavailable::Fatal(_) => {
            log::error(message);
            std::process::exit(libc::EXIT_FAILURE)
        }
    }
}
