//! One open NVIDIA GPU.

use std::ffi::CStr;

use gompx_common::address::{DeviceAddr, HostSource, HostTarget, Span};
use gompx_common::call;
use gompx_common::capability::DeviceInfo;
use gompx_common::driver::{Advice, Allocator, Ending, Foreign, Gpu, Launch, Loaded};
use gompx_common::error::Result;
use gompx_common::image::{Image, PtxCode};
use gompx_common::launch::{Geometry, Request};

use crate::context::{Context, Current};
use crate::cuda::DeviceAttribute::*;
use crate::cuda::{Code, Cuda, DEFAULT_STREAM, Limit};
use crate::kernel::{Capacity, Kernel};
use crate::module::{CONSTRUCTOR, DESTRUCTOR, Module};
use crate::settings::SETTINGS;
use crate::{devices, host_memory};

pub struct CudaGpu {
    cuda: &'static Cuda,
    context: Context,
    capacity: Capacity,
    seconds_per_clock: f64,
    /// For a team, once its kernel has opted in.
    max_shared_bytes: u32,
}

impl CudaGpu {
    pub fn open(cuda: &'static Cuda, index: usize, info: &DeviceInfo) -> Result<Self> {
        let device = devices::handle(cuda, index)?;
        let registers_each =
            devices::attribute(cuda, device, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?;
        let kilohertz = devices::attribute(cuda, device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
        let max_shared_bytes =
            devices::attribute(cuda, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let context = Context::open(cuda, device)?;
        {
            let _current = context.enter()?;
            if let Some(bytes) = SETTINGS.native_stack_bytes {
                // SAFETY: takes no pointer.
                unsafe { call!(cuda, cuCtxSetLimit(Limit::CU_LIMIT_STACK_SIZE, bytes as usize)) }
                    .map_err(|error| error.during("GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE".into()))?;
            }
        }
        let capacity = Capacity { multiprocessors: info.compute_units, registers_each };
        Ok(Self { cuda, context, capacity, seconds_per_clock: 1e-3 / f64::from(kilohertz), max_shared_bytes })
    }

    /// Tells `omp_get_wtime`, in images that count clocks, how long one is.
    fn set_clock(&self, module: &Module) -> Result<()> {
        let tick = module.optional_variable(c"__nvptx_clocktick")?;
        tick.map_or(Ok(()), |tick| {
            self.upload(tick.start, HostSource::of(&[self.seconds_per_clock.to_bits()]))
        })
    }
}

impl Allocator for CudaGpu {
    fn allocate(&self, len: u64) -> Result<DeviceAddr> {
        let mut start = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.cuda, cuMemAlloc_v2(&mut start, len as usize)) }?;
        Ok(DeviceAddr(start))
    }

    fn free(&self, start: DeviceAddr) -> Result<()> {
        // SAFETY: the driver checks the address.
        unsafe { call!(self.cuda, cuMemFree_v2(start.0)) }
    }

    fn wait_until_idle(&self) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { call!(self.cuda, cuCtxSynchronize()) }
    }
}

impl Gpu for CudaGpu {
    type Entered<'a> = Current<'a>;
    type Code<'a> = PtxCode<'a>;
    type Module = Module;
    type Kernel = Kernel;

    const LOOPS_OVER_TEAMS: bool = true;
    const INDIRECT_TABLE: &'static CStr = c"$offload_ind_func_table";

    fn enter(&self) -> Result<Current<'_>> {
        self.context.enter()
    }

    fn was_reset(&self) -> bool {
        self.context.is_destroyed()
    }

    fn close(self) -> Result<()> {
        self.context.close()
    }

    fn foreign_allocation(&self, address: DeviceAddr) -> Result<Foreign> {
        let (mut start, mut len) = (0, 0);
        // SAFETY: the pointers are to locals.
        let status = unsafe { (self.cuda.cuMemGetAddressRange_v2)(&mut start, &mut len, address.0) };
        if status == Code::CUDA_ERROR_NOT_FOUND || status == Code::CUDA_ERROR_INVALID_VALUE {
            return Ok(Foreign::Invalid);
        }
        self.cuda.check("cuMemGetAddressRange", status)?;
        Ok(Foreign::Within(Span { start: DeviceAddr(start), len: len as u64 }))
    }

    fn reaches_foreign(&self, start: DeviceAddr, len: u64) -> Result<bool> {
        host_memory::is_reachable(self.cuda, self.context.device(), start, len)
    }

    fn advise(&self, range: Span, advice: Advice) -> Result<bool> {
        host_memory::advise(self.cuda, self.context.device(), range, advice)
    }

    fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()> {
        // SAFETY: `from` is readable, and this copy has read it when it returns.
        unsafe { call!(self.cuda, cuMemcpyHtoD_v2(to.0, from.as_ptr(), from.size())) }
    }

    fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()> {
        // SAFETY: `to` is writable, and this copy is finished when it returns.
        unsafe { call!(self.cuda, cuMemcpyDtoH_v2(to.as_ptr(), from.0, to.size())) }
    }

    fn copy(&self, to: DeviceAddr, from: DeviceAddr, len: u64) -> Result<()> {
        // SAFETY: touches no host memory.
        unsafe { call!(self.cuda, cuMemcpyDtoDAsync_v2(to.0, from.0, len as usize, DEFAULT_STREAM)) }
    }

    fn fill(&self, to: DeviceAddr, byte: u8, len: u64) -> Result<()> {
        // SAFETY: touches no host memory.
        unsafe { call!(self.cuda, cuMemsetD8_v2(to.0, byte, len as usize)) }
    }

    fn load(&self, image: &Image<PtxCode>) -> Result<Loaded<Self>> {
        let module = Module::load(self.cuda, &image.code)?;
        self.set_clock(&module)?;
        Ok(Loaded {
            kernels: module.regions(image, self.max_shared_bytes)?,
            variables: image
                .code
                .variables
                .iter()
                .map(|name| module.variable(name))
                .collect::<Result<_>>()?,
            constructor: module.support_kernel(CONSTRUCTOR)?,
            destructor: module.support_kernel(DESTRUCTOR)?,
            module,
        })
    }

    fn variable(&self, _: &PtxCode, module: &Module, name: &CStr) -> Result<Option<Span>> {
        module.optional_variable(name)
    }

    fn geometry(&self, kernel: &Kernel, request: Request) -> Geometry {
        kernel.geometry(request, self.capacity)
    }

    fn scratch_bytes(&self, _: &Kernel, geometry: Geometry) -> u64 {
        Kernel::stack_bytes(geometry)
    }

    /// Waits for the whole context, as the stock plugin does: programs count on that for cuBLAS's work.
    fn run(&self, kernel: &Kernel, launch: Launch) -> Result<Ending> {
        kernel.launch(self.cuda, launch)?;
        self.wait_until_idle().map(|()| Ending::Returned)
    }
}
