//! Where a heap's chunks come from.

use std::cell::RefCell;

use super::pages;
use crate::address::{DeviceAddr, Span};
use crate::driver::{Advice, Allocator, Driver, Location};
use crate::error::{Error, Result};
use crate::link::{PluginLink, SharedKind};
use crate::log;
use crate::plugin::Plugin;
use crate::pool::Spans;

/// What a heap can draw on.
pub struct Supply<D: Driver> {
    /// `None` if this plugin has no devices; pinned memory is then only locked.
    pub plugin: Option<&'static Plugin<D>>,
    /// The other vendor's plugin, whose devices should reach pinned memory too.
    pub peer: Option<&'static PluginLink>,
}

impl<D: Driver> Supply<D> {
    /// The plugin, if its driver allocates host memory itself.
    pub fn allocating(&self) -> Option<&'static Plugin<D>> {
        self.plugin.filter(|_| D::ALLOCATES_HOST_MEMORY)
    }
}

pub struct Source<'a, D: Driver> {
    pub supply: &'a Supply<D>,
    pub kind: SharedKind,
    pub ordinal: usize,
    pub chunks: &'a RefCell<Spans>,
}

impl<D: Driver> Source<'_, D> {
    fn obtain(&self, len: u64) -> Result<Span> {
        if let Some(plugin) = self.supply.allocating() {
            return plugin.allocate_host(self.kind, self.ordinal, len);
        }
        let chunk = Span { start: pages::map(len)?, len };
        let admitted = self.supply.plugin.map_or(Ok(()), |plugin| plugin.admit(self.kind, chunk));
        // Locked memory is pinned even where no GPU can reach it, but that makes nothing managed.
        if self.kind == SharedKind::Pinned
            || self.supply.plugin.is_some_and(|plugin| plugin.can_share(self.ordinal))
        {
            log::ignore_failure(admitted);
        } else if let Err(error) = admitted {
            // SAFETY: the chunk has not been handed out.
            unsafe { pages::unmap(chunk) };
            return Err(error);
        }
        Ok(chunk)
    }

    fn peer(&self) -> Option<&'static PluginLink> {
        self.supply.peer.filter(|_| self.kind == SharedKind::Pinned)
    }
}

impl<D: Driver> Allocator for Source<'_, D> {
    fn allocate(&self, len: u64) -> Result<DeviceAddr> {
        let chunk = self.obtain(len)?;
        self.chunks.borrow_mut().insert(chunk);
        self.peer().inspect(|peer| (peer.admit)(chunk));
        if let Some(plugin) = self.supply.plugin.filter(|_| self.kind == SharedKind::Resident) {
            for advice in [Advice::Prefer(Location::Device), Advice::Prefetch(Location::Device)] {
                log::ignore_failure(
                    plugin.with_device(self.ordinal, |device| device.advise(chunk, advice)).map(drop),
                );
            }
        }
        Ok(chunk.start)
    }

    fn free(&self, start: DeviceAddr) -> Result<()> {
        let chunk = self.chunks.borrow_mut().remove(start).ok_or(Error::BadFree(start))?;
        self.peer().inspect(|peer| (peer.dismiss)(chunk));
        if let Some(plugin) = self.supply.allocating() {
            return plugin.free_host(self.kind, self.ordinal, chunk);
        }
        self.supply.plugin.inspect(|plugin| plugin.dismiss(self.kind, chunk));
        // SAFETY: the pool gives back only chunks that have no live block.
        unsafe { pages::unmap(chunk) };
        Ok(())
    }

    fn wait_until_idle(&self) -> Result<()> {
        self.supply.plugin.map_or(Ok(()), |plugin| plugin.for_open_devices(|device| device.wait_until_idle()))
    }
}
