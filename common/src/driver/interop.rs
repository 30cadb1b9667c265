//! OpenMP's `interop` objects, which hand a device to a vendor's own libraries.

use std::ffi::{CStr, c_void};

use crate::base::error::Result;

/// The discriminants are OpenMP's numbers for these runtimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Cuda = 1,
    CudaDriver = 2,
    Hip = 5,
    Hsa = 7,
}

impl Runtime {
    pub(crate) fn numbered(number: u8) -> Option<Self> {
        [Self::Cuda, Self::CudaDriver, Self::Hip, Self::Hsa].into_iter().find(|&known| known as u8 == number)
    }

    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Self::Cuda => c"cuda",
            Self::CudaDriver => c"cuda_driver",
            Self::Hip => c"hip",
            Self::Hsa => c"hsa",
        }
    }

    /// The C types of the device, the context and the stream.
    pub(crate) fn types(self) -> [Option<&'static CStr>; 3] {
        match self {
            Self::Cuda => [Some(c"int"), None, Some(c"cudaStream_t")],
            Self::CudaDriver => [Some(c"CUdevice"), Some(c"CUcontext"), Some(c"CUstream")],
            Self::Hip => [Some(c"hipDevice_t"), Some(c"hipCtx_t"), Some(c"hipStream_t")],
            Self::Hsa => [Some(c"hsa_agent_t *"), None, Some(c"hsa_queue_t *")],
        }
    }
}

#[derive(Clone, Copy)]
pub enum Value {
    Integer(isize),
    Pointer(*mut c_void),
    /// A pointer that may be asked for as an integer too.
    Handle(*mut c_void),
    Text(&'static CStr),
}

/// One object. Dropping it destroys its stream, once that is done.
pub trait Interop {
    fn runtime(&self) -> Runtime;

    /// OpenMP's number and name.
    fn vendor(&self) -> (isize, &'static CStr);

    fn device(&self) -> Value;

    /// Asked only for a runtime that has contexts.
    fn context(&self) -> Result<*mut c_void>;

    fn stream(&self) -> Option<Value>;

    /// Waits for the stream, if there is one.
    fn wait(&self) -> Result<()>;
}
