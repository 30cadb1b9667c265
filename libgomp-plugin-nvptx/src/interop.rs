//! `interop` objects. On NVIDIA's GPUs, HIP's handles are CUDA's.

use std::ffi::{CStr, c_void};

use gompx_common::base::error::Result;
use gompx_common::driver::interop::{Interop, Runtime, Value};
use gompx_common::driver::stream::Stream;

use crate::context::Context;
use crate::cuda::{ContextHandle, Cuda, DeviceHandle};
use crate::stream::CudaStream;

pub struct CudaInterop {
    runtime: Runtime,
    device: DeviceHandle,
    context: ContextHandle,
    stream: Option<CudaStream>,
}

impl CudaInterop {
    pub fn new(
        cuda: &'static Cuda,
        context: &Context,
        preferred: &[Runtime],
        wants_stream: bool,
    ) -> Result<Self> {
        Ok(Self {
            runtime: preferred
                .iter()
                .copied()
                .find(|&runtime| runtime != Runtime::Hsa)
                .unwrap_or(Runtime::Cuda),
            device: *context.device(),
            context: context.handle(),
            stream: wants_stream.then(|| CudaStream::blocking(cuda)).transpose()?,
        })
    }
}

impl Interop for CudaInterop {
    fn runtime(&self) -> Runtime {
        self.runtime
    }

    fn vendor(&self) -> (isize, &'static CStr) {
        (11, c"nvidia")
    }

    fn device(&self) -> Value {
        Value::Integer(self.device as isize)
    }

    fn context(&self) -> Result<*mut c_void> {
        Ok(std::ptr::with_exposed_provenance_mut(self.context.0))
    }

    fn stream(&self) -> Option<Value> {
        self.stream.as_ref().map(|stream| Value::Handle(stream.handle()))
    }

    fn wait(&self) -> Result<()> {
        self.stream.as_ref().map_or(Ok(()), Stream::synchronize)
    }
}
