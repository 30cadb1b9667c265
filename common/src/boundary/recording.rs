//! What the events need to hear from libgomp and the companion, beside the devices' own work.

use super::Exports;
use super::client::Client;
use super::guard::entry_in_any_process;
use crate::driver::Driver;
use crate::events::{self, Selection, Sink, Site};

impl<D: Driver> Exports<D> {
    pub fn start_events(&self) {
        entry_in_any_process(|| {
            events::start(|| Self::find_peer().and_then(|peer| (peer.event_sink)()));
            Ok(())
        });
    }

    pub fn event_sink(&self) -> Option<Sink> {
        events::sink()
    }

    pub fn is_recording(&self) -> bool {
        events::is_on()
    }

    pub fn begin_construct(&self, site: &Site) {
        entry_in_any_process(|| {
            self.note_selected(site.ordinal);
            events::begin_construct(self.slot(site.ordinal)?.id, site);
            Ok(())
        });
    }

    pub fn end_construct(&self) {
        entry_in_any_process(|| {
            events::end_construct();
            Ok(())
        });
    }

    /// Profilers' libraries are opened now, when libgomp is using the loader anyway.
    pub(super) fn note_loaded(&self, client: &Client<D>) {
        client.companion.inspect(|&companion| events::read_from(companion));
        events::plugin_loaded(D::VENDOR, client.libgomp.id(), client.companion.is_some());
    }

    /// The program is about to use a device, so libgomp has numbered them all.
    pub(super) fn note_selected(&self, ordinal: usize) {
        if let Some(slot) = self.slot(ordinal).ok().filter(|_| events::is_on()) {
            let theirs = self.peer().map_or(0, |peer| (peer.listed)().count);
            slot.id.selected(Selection {
                number: self.devices_before_ours() + ordinal as i32,
                device_count: (self.listed().count + theirs) as i32,
                name: (*slot.info.name).into(),
                compute_units: slot.info.compute_units,
            });
        }
    }
}
