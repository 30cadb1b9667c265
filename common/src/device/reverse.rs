//! Reverse offload: a kernel has libgomp run a region on the host.

use std::mem::MaybeUninit;

use gompx_capi::gomp::{GOMP_MAP_BY_VALUE, GOMP_MAP_FIRSTPRIVATE};

use super::memory::Side;
use super::{Device, Transfer};
use crate::base::address::{DeviceAddr, HostTarget, Plain};
use crate::base::error::{Error, Result};
use crate::driver::{Copier, Gpu, ReverseOffload};

/// libgomp's function. It takes the device's lock, makes copies, and runs the program's code.
pub type RunOnHost = &'static (dyn Fn(ReverseOffload) + Sync);

/// Under zero-copy the host uses a region's variables in place, those on a device stack too.
pub struct HostStacks(Vec<MaybeUninit<Page>>);

#[repr(align(4096))]
struct Page(#[expect(dead_code, reason = "only kernels use it")] [u8; 4096]);

impl HostStacks {
    pub fn new(len: u64) -> Result<Self> {
        let mut pages = Vec::new();
        let reserved = pages.try_reserve_exact((len as usize).div_ceil(size_of::<Page>()));
        reserved.map(|()| Self(pages)).or(Err(Error::OutOfMemory { call: "malloc" }))
    }

    pub fn start(&self) -> DeviceAddr {
        DeviceAddr::from_ptr(self.0.as_ptr().cast())
    }
}

impl<G: Gpu> Device<G> {
    pub(super) fn serve(&self, call: ReverseOffload, run_on_host: Option<RunOnHost>) -> Result<()> {
        let run_on_host = run_on_host.ok_or_else(|| {
            Error::Explained(
                "reverse offload needs GOMP_PLUGIN_target_rev; link with a shared libgomp".into(),
            )
        })?;
        if self.slot.is_zero_copy() && call.count > 0 {
            self.serve_in_place(call, run_on_host)?;
        } else {
            run_on_host(call);
        }
        // The program's code may have made another context current.
        self.gpu.enter()?.finish_copies()
    }

    /// In its shared-memory mode libgomp reads the three arrays in place, though two are constants
    /// of the device's. Otherwise it would copy data that is the host's own, so that goes by value.
    fn serve_in_place(&self, call: ReverseOffload, run_on_host: RunOnHost) -> Result<()> {
        let gpu = self.gpu.enter()?;
        let mut addresses = self.fetch::<u64>(&gpu, call.addresses, call.count)?;
        let mut sizes = self.fetch::<u64>(&gpu, call.sizes, call.count)?;
        let mut kinds = self.fetch::<u16>(&gpu, call.kinds, call.count)?;
        for (kind, &address) in kinds.iter_mut().zip(&addresses) {
            let names_data = ![GOMP_MAP_FIRSTPRIVATE, GOMP_MAP_BY_VALUE].contains(&u32::from(*kind as u8));
            if names_data && matches!(self.check_range(&gpu, DeviceAddr(address), 1), Ok(Side::Host)) {
                *kind = GOMP_MAP_BY_VALUE as u16;
            }
        }
        drop(gpu);
        run_on_host(ReverseOffload {
            addresses: DeviceAddr::from_ptr(addresses.as_mut_ptr().cast()),
            sizes: DeviceAddr::from_ptr(sizes.as_mut_ptr().cast()),
            kinds: DeviceAddr::from_ptr(kinds.as_mut_ptr().cast()),
            ..call
        });
        Ok(())
    }

    fn fetch<T: Plain + Default>(
        &self,
        gpu: &G::Entered<'_>,
        from: DeviceAddr,
        count: u64,
    ) -> Result<Vec<T>> {
        let mut values = vec![T::default(); count as usize];
        // SAFETY: a download writes only its target.
        unsafe { self.transfer(gpu, Transfer::Download { to: HostTarget::of(&mut values), from }, false) }?;
        Ok(values)
    }
}
