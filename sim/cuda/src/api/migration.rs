//! Moving managed and pageable memory, and advising the driver about it.

use cudarc::driver::sys::CUmem_advise::*;
use cudarc::driver::sys::CUresult::*;
use gompx_sim_core::memory::{Advice, Location};

use super::{context, entry_points, one_of, stream};
use crate::driver::{Device, Handle, Result, driver};

const CU_DEVICE_CPU: i32 = -1;

/// `None` is the CPU.
fn processor(device: i32) -> Result<Option<&'static Device>> {
    if device == CU_DEVICE_CPU { Ok(None) } else { driver()?.device(device).map(Some) }
}

entry_points! {
    #[kind = Quick]
    fn cuMemPrefetchAsync(pointer: u64, size: u64, device: i32, handle: Handle) {
        let (stream, to) = (stream(handle)?, processor(device)?);
        stream.prefetch(stream.context.driver.migratable(pointer, size)?, to)
    }

    #[kind = Quick]
    fn cuMemAdvise(pointer: u64, size: u64, advice: u32, device: i32) {
        let driver = context()?.driver;
        let pages = driver.migratable(pointer, size)?;
        let location = || pages.location_on(processor(device)?);
        let known = one_of!(
            advice,
            [
                CU_MEM_ADVISE_SET_READ_MOSTLY,
                CU_MEM_ADVISE_UNSET_READ_MOSTLY,
                CU_MEM_ADVISE_SET_PREFERRED_LOCATION,
                CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
                CU_MEM_ADVISE_SET_ACCESSED_BY,
                CU_MEM_ADVISE_UNSET_ACCESSED_BY,
            ]
        );
        let advice = match known.ok_or(CUDA_ERROR_INVALID_VALUE)? {
            CU_MEM_ADVISE_SET_READ_MOSTLY => Advice::ReadMostly(true),
            CU_MEM_ADVISE_UNSET_READ_MOSTLY => Advice::ReadMostly(false),
            CU_MEM_ADVISE_SET_PREFERRED_LOCATION => Advice::Prefer(Some(location()?)),
            CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION => Advice::Prefer(None),
            access @ (CU_MEM_ADVISE_SET_ACCESSED_BY | CU_MEM_ADVISE_UNSET_ACCESSED_BY) => match location()? {
                Location::Device(device) => Advice::AccessedBy(device, access == CU_MEM_ADVISE_SET_ACCESSED_BY),
                // The host's accesses cannot be seen, so it has no faults to spare.
                Location::Host => return Ok(()),
            },
        };
        driver.memory.advise(pages.range, advice);
        Ok(())
    }
}
