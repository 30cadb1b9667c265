//! Pinned, managed and shared memory.

use std::ops::Range;
use std::ptr;
use std::sync::Mutex;

use gompx_common::base::address::{DeviceAddr, Span};
use gompx_common::base::error::{Error, Result};
use gompx_common::base::spans::Spans;
use gompx_common::base::sync::lock;
use gompx_common::call;
use gompx_common::driver::{Advice, HeapKind, Location};
use rangemap::RangeSet;

use crate::agent::Agent;
use crate::hsa::*;
use crate::memory::{self, Buffer};
use crate::signal::Signal;

pub const SVM_PAGE: u64 = 4096;

/// The host's pages that the GPUs have been given.
#[derive(Default)]
pub struct HostMemory {
    pinned: Mutex<Spans>,
    managed: Mutex<Spans>,
    /// The pages that our copies have had the runtime lock. With SVM, unlocking leaves them within a
    /// GPU's reach, which must not be taken for a promise.
    locked: Mutex<RangeSet<u64>>,
}

impl HostMemory {
    pub fn register(&self, hsa: &Hsa, agents: &[Agent], kind: HeapKind, chunk: Span) -> Result<()> {
        // Without SVM, locked pages get another address on the GPU.
        if !agents.iter().all(|agent| agent.has_svm) {
            return Err(Error::Explained("not every visible AMD GPU has SVM".into()));
        }
        if kind == HeapKind::Pinned {
            pin(hsa, agents[0].host_pool, chunk)?;
        } else {
            let access =
                agents.iter().map(|agent| (HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, agent.handle.handle));
            set_attributes(hsa, chunk, access)?;
        }
        lock(self.of_kind(kind)).insert(chunk);
        Ok(())
    }

    /// For pages that cannot be registered. A fine-grained pool has one address everywhere, but cannot migrate.
    pub fn allocate(
        &self,
        hsa: &'static Hsa,
        agents: &[Agent],
        kind: HeapKind,
        len: u64,
    ) -> Result<DeviceAddr> {
        if kind != HeapKind::Pinned {
            return Err(Error::Explained(
                "managed memory needs SVM on every visible AMD GPU, or XNACK".into(),
            ));
        }
        let start = Buffer::on_host(hsa, agents, len as usize)?.leak();
        lock(&self.pinned).insert(Span { start, len });
        Ok(start)
    }

    pub fn free(&self, hsa: &Hsa, start: DeviceAddr) -> Result<()> {
        lock(&self.pinned).remove(start);
        memory::free(hsa, start)
    }

    /// SVM attributes end with the mapping.
    pub fn unregister(&self, hsa: &Hsa, kind: HeapKind, chunk: Span) -> Result<()> {
        lock(self.of_kind(kind)).remove(chunk.start);
        if kind == HeapKind::Pinned { unpin(hsa, chunk) } else { Ok(()) }
    }

    pub fn is_pinned(&self, address: DeviceAddr) -> bool {
        lock(&self.pinned).containing(address).is_some()
    }

    /// The runtime's own look-up knows neither managed pages nor, with SVM, locked ones.
    pub fn chunk(&self, address: DeviceAddr) -> Option<Span> {
        [&self.pinned, &self.managed].into_iter().find_map(|chunks| lock(chunks).containing(address))
    }

    /// Whether another library, such as HIP, has let the GPU reach these pages.
    pub fn is_granted(&self, hsa: &Hsa, agent: &Agent, range: Span) -> bool {
        Attributes::of(hsa, agent, range).is_some_and(|it| {
            self.is_grant(it.access, range) && has_at_both_ends(hsa, agent, range, it.access)
        })
    }

    fn is_grant(&self, access: u32, range: Span) -> bool {
        access == HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE
            || access == HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE
                && !lock(&self.locked).overlaps(&pages_of(range))
    }

    /// Whether a copy engine can take these pages as they are. If not, the caller has the runtime lock
    /// them, which makes them fine-grained for good, and keeps them from migrating.
    pub fn copies_in_place(&self, hsa: &Hsa, agent: &Agent, range: Span) -> bool {
        if self.chunk(range.start).is_some_and(|chunk| chunk.holds(range.start, range.len)) {
            return true;
        }
        let Some(Attributes { access, is_fine_grained }) = Attributes::of(hsa, agent, range) else {
            return false;
        };
        if agent.target.xnack == Some(true) {
            // All memory is within reach, but a locked copy takes no page faults.
            return !is_fine_grained && access != HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS;
        }
        // Another library's managed memory. Pages that were merely locked may have gaps between them.
        access == HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE && has_at_both_ends(hsa, agent, range, access)
    }

    /// Whether pages that were once locked are still within reach. `free` unmaps a whole block, or the top of the heap.
    pub fn has_kept_access(&self, hsa: &Hsa, agent: &Agent, range: Span) -> bool {
        let last = Span { start: range.start.offset(range.len - 1), len: 1 };
        self.chunk(range.start).is_some()
            || Attributes::of(hsa, agent, last)
                .is_none_or(|it| it.access != HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS)
    }

    /// Locks and unlocks pages, as a copy by the runtime would, unless that would undo somebody's advice.
    #[cold]
    pub fn leave_within_reach(&self, hsa: &Hsa, agent: &Agent, range: Span) -> Result<()> {
        let is_ordinary =
            |it: &Attributes| it.is_fine_grained && it.access != HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE;
        let attributes = self.chunk(range.start).is_none().then(|| Attributes::of(hsa, agent, range));
        let Some(Attributes { access, .. }) = attributes.flatten().filter(is_ordinary) else { return Ok(()) };
        if !self.is_grant(access, range) {
            lock(&self.locked).insert(pages_of(range));
        }
        lock_to_pool(hsa, agent.host_pool, &mut [agent.handle], range).and_then(|_| unpin(hsa, range))
    }

    fn of_kind(&self, kind: HeapKind) -> &Mutex<Spans> {
        if kind == HeapKind::Pinned { &self.pinned } else { &self.managed }
    }
}

/// `mlock` alone gives a GPU no mapping. Locking to a fine-grained pool does, and keeps it coherent.
fn pin(hsa: &Hsa, pool: hsa_amd_memory_pool_t, chunk: Span) -> Result<()> {
    if lock_to_pool(hsa, pool, &mut [], chunk)? != chunk.start {
        unpin(hsa, chunk)?;
        return Err(Error::Explained("the runtime maps locked memory at another address for the GPU".into()));
    }
    Ok(())
}

/// For all GPUs if `agents` is empty. Returns the address that they have the pages at.
fn lock_to_pool(
    hsa: &Hsa,
    pool: hsa_amd_memory_pool_t,
    agents: &mut [hsa_agent_t],
    range: Span,
) -> Result<DeviceAddr> {
    let (mut on_device, count) = (ptr::null_mut(), agents.len() as i32);
    let agents = if agents.is_empty() { ptr::null_mut() } else { agents.as_mut_ptr() };
    // SAFETY: the range stays mapped until it is unlocked, and the count is the list's.
    unsafe {
        call!(
            hsa,
            hsa_amd_memory_lock_to_pool(
                range.start.as_ptr(),
                range.len as usize,
                agents,
                count,
                pool,
                0,
                &mut on_device
            )
        )
    }?;
    Ok(DeviceAddr::from_ptr(on_device))
}

fn unpin(hsa: &Hsa, chunk: Span) -> Result<()> {
    // SAFETY: the runtime checks the address.
    unsafe { call!(hsa, hsa_amd_memory_unlock(chunk.start.as_ptr())) }
}

pub fn advise(hsa: &'static Hsa, agent: &Agent, range: Span, advice: Advice) -> Result<()> {
    let place = |location| if location == Location::Host { agent.host } else { agent.handle };
    let preferred = |agent: hsa_agent_t| (HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, agent.handle);
    let read_mostly = |on: bool| (HSA_AMD_SVM_ATTRIB_READ_MOSTLY, on.into());
    let coarse_grained = |on: bool| {
        let grain =
            if on { HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED } else { HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED };
        (HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, grain.into())
    };
    match advice {
        Advice::Prefetch(to) => prefetch(hsa, range, place(to)),
        Advice::Prefer(at) => set_attributes(hsa, range, [preferred(place(at))]),
        Advice::ReadMostly(on) => set_attributes(hsa, range, [read_mostly(on)]),
        Advice::CoarseGrained(on) => set_attributes(hsa, range, [coarse_grained(on)]),
        Advice::Reset => set_attributes(
            hsa,
            range,
            [preferred(hsa_agent_t::default()), read_mostly(false), coarse_grained(false)],
        ),
    }
}

/// A range's SVM attributes. The kernel driver leaves out the pages that have none, unless all are such.
struct Attributes {
    access: u32,
    is_fine_grained: bool,
}

impl Attributes {
    fn of(hsa: &Hsa, agent: &Agent, range: Span) -> Option<Self> {
        agent.has_svm.then_some(())?;
        let mut pairs =
            [(HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, agent.handle.handle), (HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, 0)]
                .map(pair);
        // SAFETY: the runtime checks the range, and answers in the pairs.
        unsafe {
            call!(
                hsa,
                hsa_amd_svm_attributes_get(
                    range.start.as_ptr(),
                    range.len as usize,
                    pairs.as_mut_ptr(),
                    pairs.len()
                )
            )
        }
        .ok()?;
        let is_fine_grained = pairs[1].value == u64::from(HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED);
        Some(Self { access: pairs[0].attribute as u32, is_fine_grained })
    }
}

/// Whether the access that the driver gives for a range is that of its first and its last page.
fn has_at_both_ends(hsa: &Hsa, agent: &Agent, range: Span, access: u32) -> bool {
    let has = |offset| {
        Attributes::of(hsa, agent, Span { start: range.start.offset(offset), len: 1 })
            .is_some_and(|it| it.access == access)
    };
    range.len <= 1 || has(0) && has(range.len - 1)
}

fn pair((attribute, value): (u32, u64)) -> hsa_amd_svm_attribute_pair_t {
    hsa_amd_svm_attribute_pair_t { attribute: attribute.into(), value }
}

/// Their numbers. An empty range counts as its first byte.
#[inline]
pub fn pages_of(range: Span) -> Range<u64> {
    range.start.0 / SVM_PAGE..range.start.0.saturating_add(range.len.saturating_sub(1)) / SVM_PAGE + 1
}

/// Waits, since HSA has no stream that would keep a later kernel behind it.
fn prefetch(hsa: &'static Hsa, range: Span, to: hsa_agent_t) -> Result<()> {
    let mut done = Signal::new(hsa)?;
    // SAFETY: the runtime checks the range, and the signal outlives the work.
    unsafe {
        call!(
            hsa,
            hsa_amd_svm_prefetch_async(
                range.start.as_ptr(),
                range.len as usize,
                to,
                0,
                ptr::null(),
                done.arm()
            )
        )
    }?;
    while !done.wait(u64::MAX) {}
    Ok(())
}

fn set_attributes(hsa: &Hsa, range: Span, attributes: impl IntoIterator<Item = (u32, u64)>) -> Result<()> {
    let mut pairs = Vec::from_iter(attributes.into_iter().map(pair));
    // SAFETY: the runtime checks the range, whose contents stay as they are.
    unsafe {
        call!(
            hsa,
            hsa_amd_svm_attributes_set(
                range.start.as_ptr(),
                range.len as usize,
                pairs.as_mut_ptr(),
                pairs.len()
            )
        )
    }
}
