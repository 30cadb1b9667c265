//! One open AMD GPU.

use std::ffi::CStr;
use std::sync::Mutex;

use gompx_common::abi::image::{GcnCode, Image};
use gompx_common::abi::launch::{Dimensions, Geometry, Request, Shape};
use gompx_common::abi::requires::Requires;
use gompx_common::base::address::{DeviceAddr, HostSource, HostTarget, Span};
use gompx_common::base::error::{Error, Result};
use gompx_common::base::sync::lock;
use gompx_common::base::{log, settings};
use gompx_common::driver::interop::{Interop, Runtime};
use gompx_common::driver::rectangle::Rectangle;
use gompx_common::driver::{
    Addresses, Advice, Allocator, Completion, Copier, Foreign, Gpu, Interfaces, Launch, Launcher, Loaded,
    Loader, Named, Names, ServeOnHost,
};

use crate::agent::{self, Agent};
use crate::copied_pages::CopiedPages;
use crate::copier::HsaCopier;
use crate::executable::{self, Executable};
use crate::hsa::{HSA_AMD_AGENT_INFO_MEMORY_AVAIL, get_info};
use crate::interop::AmdInterop;
use crate::kernel::Kernel;
use crate::memory::{self, Buffer};
use crate::queue::Queue;
use crate::settings::SETTINGS;
use crate::target::Target;
use crate::{Gcn, host_memory};

pub struct HsaGpu {
    driver: &'static Gcn,
    agent: &'static Agent,
    copier: HsaCopier,
    copied: CopiedPages,
    /// Idle ones. Each kernel in flight has its own.
    queues: Mutex<Vec<Queue>>,
}

pub struct Module {
    executable: Executable,
    /// For the image's `malloc`.
    _heap: Buffer,
}

impl HsaGpu {
    pub(crate) fn open(driver: &'static Gcn, index: usize) -> Result<Self> {
        let (hsa, agent) = (&driver.hsa, &driver.agents[index]);
        Ok(Self {
            driver,
            agent,
            copier: HsaCopier::new(hsa, &driver.host_memory, agent)?,
            copied: CopiedPages::default(),
            queues: Mutex::new(vec![Queue::new(hsa, agent)?]),
        })
    }

    fn load_code(&self, elf: &[u8]) -> Result<Executable> {
        let code = Target::of_code(elf)?;
        if let Some(objection) = self.agent.target.objection(code) {
            let devices = self.driver.agents.iter().zip(&self.driver.devices).enumerate();
            let others = devices.filter(|(_, (agent, _))| agent.target.objection(code).is_none()).map(|(index, (_, info))| {
                format!("\nAMD device {index}, {}, can run it; ROCR_VISIBLE_DEVICES or OMP_DEFAULT_DEVICE selects a device.", info.name)
            });
            return Err(Error::Explained(objection + &others.collect::<String>()));
        }
        // SAFETY: libgomp unloads an image before its program or library goes away.
        unsafe { Executable::load(&self.driver.hsa, self.agent.handle, elf) }.map_err(|error| {
            match code.isa == self.agent.target.isa || error.is_out_of_memory() {
                true => error,
                false => error.during(format!(
                    "code for {} needs ROCm 6.4; an older one needs a GCC that has libraries for -march={}",
                    code.isa.name,
                    self.agent.target.isa.march()
                )),
            }
        })
    }

    /// For an address that the runtime does not know.
    fn reaches_host_page(&self, address: DeviceAddr) -> bool {
        self.agent.target.xnack == Some(true)
            || self.driver.host_memory.chunk(address).is_some()
            || self.is_granted(Span { start: address, len: 1 })
    }

    /// With XNACK the runtime says so of all memory, which is not for a device that copies to promise.
    fn is_granted(&self, range: Span) -> bool {
        self.agent.target.xnack != Some(true)
            && self.driver.host_memory.is_granted(&self.driver.hsa, self.agent, range)
    }

    /// Its first word is its size.
    fn new_heap(&self) -> Result<Buffer> {
        let heap = Buffer::on_device(&self.driver.hsa, self.agent, SETTINGS.heap_bytes).map_err(|error| {
            error.during("no room for its heap; GCN_HEAP_SIZE can make that smaller".into())
        })?;
        // SAFETY: the memory is new.
        unsafe { self.upload(heap.start, HostSource::of(&[SETTINGS.heap_bytes])) }?;
        Ok(heap)
    }

    fn read_variable_table(&self, executable: &Executable, count: usize) -> Result<Vec<Span>> {
        let mut table = vec![[0_u64; 2]; count];
        if count > 0 {
            self.download(HostTarget::of(&mut table), executable.variable(c".offload_var_table")?.start)?;
        }
        Ok(table.into_iter().map(|[start, len]| Span { start: DeviceAddr(start), len }).collect())
    }
}

impl Allocator for &HsaGpu {
    fn allocate(&self, len: u64) -> Result<DeviceAddr> {
        memory::allocate(&self.driver.hsa, self.agent.device_pool, len)
    }

    fn free(&self, start: DeviceAddr) -> Result<()> {
        self.copier.finish();
        memory::free(&self.driver.hsa, start)
    }

    /// HSA has no wait for a whole device.
    fn wait_until_idle(&self) -> Result<()> {
        self.finish_copies()
    }
}

impl Gpu for HsaGpu {
    /// Every HSA call names its agent.
    type Entered<'a> = &'a Self;
    type Code<'a> = GcnCode<'a>;
    type Module = Module;
    type Kernel = Kernel;

    /// Only from GCC 15, whose images cannot be told from GCC 14's.
    const LOOPS_OVER_TEAMS: bool = false;
    const INDIRECT_TABLE: &'static CStr = c".offload_ind_func_table";
    const REVERSE_TABLE: &'static CStr = c".offload_func_table";
    const WAITS_FOR_ALL_KERNELS: bool = false;
    const ARGUMENTS_ON_HOST: bool = true;

    fn enter(&self) -> Result<&Self> {
        Ok(self)
    }

    fn stays_selected(_: &&Self) -> bool {
        true
    }

    unsafe fn reenter(&self) -> &Self {
        self
    }

    fn close(self) -> Result<()> {
        Ok(())
    }

    fn geometry(&self, kernel: &Kernel, request: Request) -> Geometry {
        kernel.geometry(request, &self.agent.capacity, &SETTINGS)
    }

    fn largest_geometry(&self) -> Geometry {
        self.agent.capacity.largest_geometry()
    }

    fn scratch_bytes(&self, kernel: &Kernel, shape: Shape) -> u64 {
        kernel.scratch_bytes(shape, &SETTINGS)
    }
}

impl Addresses for &HsaGpu {
    fn foreign_allocation(&self, address: DeviceAddr) -> Result<Foreign> {
        Ok(match memory::find_allocation(&self.driver.hsa, self.agent, address)? {
            Some((block, _)) => Foreign::Within(block),
            None if self.reaches_host_page(address) => Foreign::Host,
            None => Foreign::Invalid,
        })
    }

    fn reaches_foreign(&self, start: DeviceAddr, len: u64) -> Result<bool> {
        let registered = self.driver.host_memory.chunk(start).map(|chunk| (chunk, true));
        let found = memory::find_allocation(&self.driver.hsa, self.agent, start)?.or(registered);
        Ok(match found {
            Some((block, is_reached)) => is_reached && block.holds(start, len),
            None => self.is_granted(Span { start, len }),
        })
    }

    fn is_pageable(&self, address: DeviceAddr) -> Result<bool> {
        Ok(self.driver.host_memory.chunk(address).is_none()
            && memory::find_allocation(&self.driver.hsa, self.agent, address)?.is_none())
    }

    fn advise(&self, range: Span, advice: Advice) -> Result<bool> {
        let (hsa, has_svm) = (&self.driver.hsa, self.driver.agents.iter().all(|agent| agent.has_svm));
        if !has_svm
            || self.driver.host_memory.is_pinned(range.start)
            || !self.reaches_host_page(range.start)
            || memory::find_allocation(hsa, self.agent, range.start)?.is_some()
        {
            return Ok(false);
        }
        host_memory::advise(hsa, self.agent, range, advice).map(|()| true)
    }
}

impl Copier for &HsaGpu {
    #[inline]
    fn will_copy(&self, host: Span) {
        // A buffer that was freed may have been unmapped, and another mapped in its place.
        let is_remapped = || {
            host.len > host_memory::SVM_PAGE
                && !self.driver.host_memory.has_kept_access(&self.driver.hsa, self.agent, host)
        };
        if self.agent.target.xnack != Some(true)
            && (self.copied.add(host_memory::pages_of(host)) || is_remapped())
        {
            log::ignore_failure(self.driver.host_memory.leave_within_reach(
                &self.driver.hsa,
                self.agent,
                host,
            ));
        }
    }

    unsafe fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()> {
        // SAFETY: by the caller.
        unsafe { self.copier.upload(to, from) }
    }

    unsafe fn upload_later(&self, to: DeviceAddr, from: HostSource, slot: usize) -> Result<()> {
        // SAFETY: by the caller.
        unsafe { self.copier.upload_later(to, from, slot) }
    }

    fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()> {
        self.copier.download(to, from)
    }

    unsafe fn copy(&self, to: DeviceAddr, from: DeviceAddr, len: u64) -> Result<()> {
        // SAFETY: by the caller.
        unsafe { self.copier.copy_on_device(to, from, len) }
    }

    unsafe fn fill(&self, to: DeviceAddr, byte: u8, len: u64) -> Result<()> {
        // SAFETY: by the caller.
        unsafe { self.copier.fill(to, byte, len) }
    }

    unsafe fn copy_rectangle(&self, rectangle: &Rectangle) -> Result<bool> {
        // SAFETY: by the caller.
        unsafe { self.copier.copy_rectangle(rectangle) }
    }

    fn finish_copies(&self) -> Result<()> {
        self.copier.finish();
        Ok(())
    }

    fn allocate_pinned(&self, len: u64) -> Result<DeviceAddr> {
        Buffer::on_host(&self.driver.hsa, std::slice::from_ref(self.agent), len as usize).map(Buffer::leak)
    }

    unsafe fn free_pinned(&self, start: DeviceAddr) -> Result<()> {
        memory::free(&self.driver.hsa, start)
    }
}

impl Loader<HsaGpu> for &HsaGpu {
    fn load(&self, image: &Image<GcnCode>) -> Result<Loaded<HsaGpu>> {
        let (executable, heap) = (self.load_code(image.code.elf)?, self.new_heap()?);
        let low_latency_bytes =
            settings::low_latency_pool(self.agent.capacity.lds_bytes)?.or(SETTINGS.lds_bytes);
        let (mut kernels, mut constructor, mut destructor) = (Vec::new(), None, None);
        for kernel in &image.code.kernels {
            if image.requires.contains(Requires::REVERSE_OFFLOAD)
                && !executable::exports(image.code.elf, &executable::descriptor(kernel))
            {
                kernels.push(None);
                continue;
            }
            let named = Named::new(
                kernel.name,
                executable.kernel(kernel, image.format, heap.start, low_latency_bytes)?,
            );
            match &*named.name {
                "_init_array" => constructor = Some(named),
                "_fini_array" => destructor = Some(named),
                _ => kernels.push(Some(named)),
            }
        }
        let variables = self.read_variable_table(&executable, image.code.variables)?;
        Ok(Loaded { module: Module { executable, _heap: heap }, kernels, variables, constructor, destructor })
    }

    fn variable(&self, code: &GcnCode, module: &Module, name: &CStr) -> Result<Option<Span>> {
        executable::exports(code.elf, name).then(|| module.executable.variable(name)).transpose()
    }
}

impl Launcher<HsaGpu> for &HsaGpu {
    fn dimensions(
        &self,
        named: &Named<Kernel>,
        request: Dimensions,
        defaults: Dimensions,
    ) -> Result<Dimensions> {
        Ok(named.kernel.dimensions(request, defaults, &self.agent.capacity, &SETTINGS))
    }

    fn on_chip_bytes(&self, kernel: &Kernel, shape: Shape) -> u32 {
        kernel.lds_for(shape.geometry(), &self.agent.capacity)
    }

    unsafe fn run(&self, kernel: &Kernel, launch: Launch, host: ServeOnHost) -> Result<Completion> {
        let idle = lock(&self.queues).pop();
        let mut queue = idle.map_or_else(|| Queue::new(&self.driver.hsa, self.agent), Ok)?;
        let completion = queue.run(
            &kernel.dispatch(launch, &self.agent.capacity, &SETTINGS),
            self.copier.last_upload(),
            host,
        );
        if completion.is_ok() {
            lock(&self.queues).push(queue);
        } else {
            // Some of the kernel's waves may still use it.
            std::mem::forget(queue);
        }
        completion
    }
}

impl Interfaces for &HsaGpu {
    fn openacc_names(&self) -> Result<Names> {
        agent::openacc_names(&self.driver.hsa, self.agent)
    }

    /// The query needs ROCm 5.3.
    fn free_bytes(&self) -> Result<Option<u64>> {
        let free = get_info!(
            self.driver.hsa,
            hsa_agent_get_info(self.agent.handle, HSA_AMD_AGENT_INFO_MEMORY_AVAIL)
        );
        Ok(free.ok().map(|free| free.number()))
    }

    fn open_interop(&self, preferred: &[Runtime], wants_stream: bool) -> Result<Box<dyn Interop>> {
        Ok(Box::new(AmdInterop::new(&self.driver.hsa, self.agent, preferred, wants_stream)?))
    }
}
