//! Allocations, and what the plugin's own tables say of an address.

use super::Device;
use crate::base::address::{DeviceAddr, Span};
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::sync::lock;
use crate::driver::{Addresses, Advice, Allocator, Copier, Foreign, Gpu};
use crate::events::{self, Action, MemoryKind, Scope};
use crate::memory::pool::Lookup;
use crate::memory::tables::{self, Tables};
use crate::{debug, sharing};

/// Whose memory is behind a device address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// A block or a variable of ours, which the host cannot see.
    Own,
    /// Another allocation of the driver's, which may be pinned or managed.
    Foreign,
    /// The host has to copy it.
    Host,
}

/// Enters the device only if the pool has to call the driver.
struct OnDemand<'a, G: Gpu>(&'a G);

impl<G: Gpu> Allocator for OnDemand<'_, G> {
    fn allocate(&self, len: u64) -> Result<DeviceAddr> {
        self.0.enter()?.allocate(len)
    }

    /// What went with a reset is as free as the program wants it.
    fn free(&self, start: DeviceAddr) -> Result<()> {
        unless_reset(self.0.enter().and_then(|gpu| gpu.free(start)))
    }

    fn wait_until_idle(&self) -> Result<()> {
        unless_reset(self.0.enter().and_then(|gpu| gpu.wait_until_idle()))
    }
}

fn unless_reset(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.is_reset() { Ok(()) } else { Err(error) })
}

impl<G: Gpu> Device<G> {
    #[inline(always)]
    pub fn allocate(&self, gpu: &G::Entered<'_>, len: u64) -> Result<DeviceAddr> {
        let block_at = |start| Action::Allocate { block: Span { start, len } };
        let scope = self.slot.id.scope(|| block_at(DeviceAddr::NULL));
        let first = lock(&self.memory).allocate(gpu, len);
        let block = first.or_else(|error| self.allocate_again(gpu, len, error))?;
        self.slot.id.allocated(MemoryKind::Device, len.max(1));
        if let Some(mut scope) = scope {
            scope.amend(block_at(block));
        }
        Ok(block)
    }

    /// Queues free the blocks of their regions late.
    #[cold]
    fn allocate_again(&self, gpu: &G::Entered<'_>, len: u64, error: Error) -> Result<DeviceAddr> {
        let may_fit = error.is_out_of_memory() && self.drain_queues()?;
        let block = if may_fit { lock(&self.memory).allocate(gpu, len) } else { Err(error) };
        block.map_err(|error| {
            error.during(format!("cannot allocate {} on {}", log::bytes(len), self.slot.label))
        })
    }

    #[inline(always)]
    pub fn free(&self, start: DeviceAddr) -> Result<()> {
        let _scope = events::is_on().then(|| self.freeing(start)).flatten();
        let block = lock(&self.memory).free(&OnDemand(&self.gpu), start)?;
        block.inspect(|&block| self.journal.freed(block));
        Ok(())
    }

    /// Only a program with `declare` variables can count on [getting the address again](crate::memory::reuse).
    pub fn free_openacc_data(&self, start: DeviceAddr) -> Result<()> {
        if lock(&self.variables).is_empty() {
            return self.free(start);
        }
        let _scope = events::is_on().then(|| self.freeing(start)).flatten();
        let block = lock(&self.memory).free_for_reuse(&OnDemand(&self.gpu), start)?;
        block.inspect(|&block| self.journal.freed(block));
        Ok(())
    }

    /// libgomp also frees what is no block, such as null.
    #[cold]
    fn freeing(&self, start: DeviceAddr) -> Option<Box<Scope<'static>>> {
        let found = lock(&self.memory).look_up(start);
        match found {
            Lookup::Live(block) if block.start == start => self.slot.id.scope(|| Action::Free { block }),
            _ => None,
        }
    }

    /// Whether a table of `len` bytes is better left in host memory. Elsewhere each of a kernel's reads of it
    /// would cross the bus.
    pub fn suits_a_host_table(&self, len: u64) -> bool {
        len <= tables::SLOT_BYTES
            && sharing::host_tables().unwrap_or(G::ARGUMENTS_ON_HOST || self.slot.info.coherent)
    }

    /// Host memory for the table of one launch, whose end takes it back.
    pub fn take_host_table(&self, gpu: &G::Entered<'_>) -> Option<DeviceAddr> {
        let tables = self.tables.get_or_init(|| {
            let explain = |error: &Error| debug!("tables will be uploaded to {}: {error}", self.slot.label);
            gpu.allocate_pinned(tables::BYTES).inspect_err(explain).ok().map(Tables::new)
        });
        tables.as_ref()?.take()
    }

    /// Waits for the whole device, unless one of the program's kernels may be waiting for the host.
    pub fn wait_for_libraries(&self) -> Result<()> {
        // The lock keeps such a kernel from starting meanwhile.
        let memory = lock(&self.memory);
        if memory.pool.progress.may_wait() { OnDemand(&self.gpu).wait_until_idle() } else { Ok(()) }
    }

    pub fn trim(&self) -> Result<()> {
        lock(&self.memory).trim(&OnDemand(&self.gpu)).map(drop)
    }

    pub fn advise(&self, range: Span, advice: Advice) -> Result<bool> {
        self.gpu.enter()?.advise(range, advice)
    }

    /// Whether the range is inside one of the device's blocks or variables.
    pub fn owns(&self, start: DeviceAddr, len: u64) -> bool {
        matches!(self.look_up(start), Lookup::Live(block) if block.holds(start, len))
    }

    /// As [`Self::owns`], but other libraries' allocations count too.
    pub fn reaches(&self, start: DeviceAddr, len: u64) -> Result<bool> {
        match self.look_up(start) {
            Lookup::Foreign => self.gpu.enter()?.reaches_foreign(start, len),
            _ => Ok(self.owns(start, len)),
        }
    }

    pub(super) fn is_host_visible(
        &self,
        gpu: &G::Entered<'_>,
        start: DeviceAddr,
        len: usize,
    ) -> Result<bool> {
        Ok(self.look_up(start) == Lookup::Foreign
            && (self.slot.is_zero_copy() || gpu.reaches_foreign(start, len as u64)?))
    }

    /// The driver sees only whole slabs, so it could not catch an overrun into a neighbour.
    #[inline(always)]
    pub(super) fn check_range(&self, gpu: &G::Entered<'_>, address: DeviceAddr, len: usize) -> Result<Side> {
        let (known, side) = match self.look_up(address) {
            Lookup::Live(block) => (Foreign::Within(block), Side::Own),
            Lookup::Foreign if address != DeviceAddr::NULL => {
                (gpu.foreign_allocation(address)?, Side::Foreign)
            }
            Lookup::Foreign | Lookup::Dead => return Err(Error::NotDeviceMemory(address)),
        };
        let len = len as u64;
        match known {
            Foreign::Within(block) if !block.holds(address, len) => {
                Err(Error::Overrun { address, len, block })
            }
            Foreign::Within(_) => Ok(side),
            Foreign::Host => Ok(Side::Host),
            Foreign::Invalid if self.slot.is_zero_copy() => Ok(Side::Host),
            Foreign::Invalid => Err(Error::NotDeviceMemory(address)),
        }
    }

    #[inline(always)]
    fn look_up(&self, address: DeviceAddr) -> Lookup {
        let pooled = lock(&self.memory).look_up(address);
        match pooled {
            Lookup::Foreign => {
                lock(&self.variables).containing(address).map_or(Lookup::Foreign, Lookup::Live)
            }
            pooled => pooled,
        }
    }
}
