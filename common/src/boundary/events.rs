//! How the two plugins come to share one report and one trace.

use super::Exports;
use super::guard::entry;
use crate::driver::Driver;
use crate::events::{self, Sink};
use crate::link::PluginLink;

impl<D: Driver> Exports<D> {
    pub fn start_events(&self) {
        // Not `peer`, which would remember that the other plugin is not loaded yet.
        let others = || PluginLink::find(Self::other_plugin()).and_then(|other| (other.event_sink)());
        if !super::guard::is_forked_child() {
            entry(|| {
                events::start(others);
                Ok(())
            });
        }
    }

    pub fn event_sink(&self) -> Option<Sink> {
        events::sink()
    }
}
