//! libgomp's plugin for NVIDIA GPUs.

mod context;
mod cuda;
mod devices;
mod gpu;
mod kernel;
mod link;
mod module;
mod settings;

use std::ffi::CStr;

use gompx_common::boundary::gomp;
use gompx_common::capability::{DeviceInfo, Requires};
use gompx_common::driver::Driver;
use gompx_common::error::{Result, Unavailable};

use self::cuda::Cuda;
use self::gpu::CudaGpu;

gompx_common::export_plugin!(Nvptx);

struct Nvptx {
    cuda: Cuda,
    devices: Vec<DeviceInfo>,
}

impl Driver for Nvptx {
    const NAME: &'static CStr = c"nvptx";
    const TYPE: u32 = gomp::GOMP_TYPE_NVPTX;
    const VENDOR: &'static CStr = c"NVIDIA";

    type Gpu = CudaGpu;

    fn start(_: Requires) -> Result<Self, Unavailable> {
        let cuda = Cuda::start()?;
        let devices = devices::describe_all(&cuda)?;
        Ok(Self { cuda, devices })
    }

    fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    fn open(&'static self, index: usize) -> Result<CudaGpu> {
        CudaGpu::open(&self.cuda, index, &self.devices[index])
    }
}
