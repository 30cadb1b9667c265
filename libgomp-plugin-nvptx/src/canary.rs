//! An allocation that shows whether its context still lives.
//!
//! The context's handle cannot: using a destroyed one is undefined, and after `cudaDeviceReset` the
//! next runtime call starts the primary context again under the same handle.

use gompx_common::base::address::DeviceAddr;
use gompx_common::base::error::Result;

use crate::cuda::Cuda;
use crate::cuda::PointerAttribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
use crate::host_memory;

pub struct Canary {
    cuda: &'static Cuda,
    start: DeviceAddr,
    /// No later allocation of the process gets the same one, even at this address.
    id: u64,
}

impl Canary {
    /// Allocates one in the current context.
    pub fn new(cuda: &'static Cuda) -> Result<Self> {
        let start = host_memory::allocate_pinned(cuda, 1)?;
        // SAFETY: the memory is new.
        let id = id_at(cuda, start)
            .or_else(|error| unsafe { host_memory::free_pinned(cuda, start) }.and(Err(error)))?;
        Ok(Self { cuda, start, id })
    }

    pub fn is_dead(&self) -> bool {
        id_at(self.cuda, self.start).ok() != Some(self.id)
    }

    pub fn free(self) -> Result<()> {
        // SAFETY: nothing reads or writes it.
        unsafe { host_memory::free_pinned(self.cuda, self.start) }
    }
}

fn id_at(cuda: &Cuda, address: DeviceAddr) -> Result<u64> {
    host_memory::attributes(cuda, address, [CU_POINTER_ATTRIBUTE_BUFFER_ID]).map(|[id]| id)
}
