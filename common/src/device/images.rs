//! Loading and unloading images.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Device;
use crate::address::{DeviceAddr, HostSource, HostTarget, Span};
use crate::debug;
use crate::driver::{Ending, Gpu, Loaded, Named};
use crate::error::{Error, Result};
use crate::image::{Format, Image, ImageId};
use crate::launch::Geometry;
use crate::program::HostVariable;
use crate::sync::lock;

pub type Images<G> = Vec<LoadedImage<G>>;

pub struct LoadedImage<G: Gpu> {
    id: ImageId,
    module: G::Module,
    /// libgomp holds pointers to these.
    kernels: Box<[KernelHandle<G>]>,
    variables: Vec<Span>,
    destructor: Option<Named<G::Kernel>>,
    indirect_map: Option<DeviceAddr>,
}

/// What libgomp hands back to `run`.
pub struct KernelHandle<G: Gpu> {
    pub(super) named: Named<G::Kernel>,
    pub(super) icvs: Option<Span>,
    /// Shared by an image's kernels. Team 0 builds a table of indirect functions during the
    /// image's first launch, and the other teams do not wait for it.
    pub(super) must_run_alone: Arc<AtomicBool>,
}

/// What libgomp learns of an image.
pub struct Table<G: Gpu> {
    /// Valid until the image is unloaded.
    pub kernels: Vec<*const KernelHandle<G>>,
    pub variables: Vec<Span>,
    pub icvs: Option<DeviceAddr>,
}

impl<G: Gpu> Device<G> {
    /// The `link` pointers among `host_variables` are aimed at the host's own objects.
    pub fn load(&self, image: &Image<G::Code<'_>>, host_variables: &[HostVariable]) -> Result<Table<G>> {
        let _entered = self.gpu.enter()?;
        self.load_entered(image, host_variables)
            .map_err(|error| error.during(format!("cannot load device code on {}", self.label)))
    }

    fn load_entered(&self, image: &Image<G::Code<'_>>, host_variables: &[HostVariable]) -> Result<Table<G>> {
        let Loaded { module, kernels, variables, constructor, destructor } =
            self.making_room(|| self.gpu.load(image))?;
        debug!("loaded {} kernels and {} variables on {}", kernels.len(), variables.len(), self.label);
        let find = |name: &CStr| self.gpu.variable(&image.code, &module, name);

        let icvs = find(if image.format == Format::Gcc12 {
            c"__gomp_device_num"
        } else {
            c"__gomp_additional_icvs"
        })?;
        let icv_block = icvs.map(|copy| self.icvs.attach(&self.gpu, image.id, copy)).transpose()?.flatten();
        let indirect_map = self.map_indirect_functions(image.host_indirect, find)?;
        variables.iter().for_each(|&variable| lock(&self.variables).insert(variable));
        for (on_host, pointer) in
            host_variables.iter().zip(&variables).filter(|(on_host, _)| on_host.is_link())
        {
            self.gpu.upload(pointer.start, HostSource::of(&[on_host.address as u64]))?;
        }
        self.run_once(constructor.as_ref())?;

        let must_run_alone = Arc::new(AtomicBool::new(indirect_map.is_some()));
        let handle = |named| KernelHandle { named, icvs, must_run_alone: must_run_alone.clone() };
        let mut images = lock(&self.images);
        let kernels = kernels.into_iter().map(handle).collect();
        images.push(LoadedImage { id: image.id, module, kernels, variables, destructor, indirect_map });
        let loaded = &images[images.len() - 1];
        let kernels = loaded.kernels.iter().map(std::ptr::from_ref).collect();
        Ok(Table { kernels, variables: loaded.variables.clone(), icvs: icv_block })
    }

    /// Gives the device `(host, device)` pairs of function addresses, ended by a zero.
    fn map_indirect_functions(
        &self,
        on_host: &[u64],
        find: impl Fn(&CStr) -> Result<Option<Span>>,
    ) -> Result<Option<DeviceAddr>> {
        if on_host.is_empty() {
            return Ok(None);
        }
        let (Some(table), Some(pointer)) = (find(G::INDIRECT_TABLE)?, find(c"__gomp_indirect_addr_map")?)
        else {
            return Ok(None); // No device code makes an indirect call.
        };
        let mut on_device = vec![0_u64; on_host.len()];
        self.gpu.download(HostTarget::of(&mut on_device), table.start)?;
        let pairs = on_host.iter().zip(on_device).flat_map(|(&host, device)| [host, device]);
        let words = Vec::from_iter(pairs.chain([0]));
        let map = lock(&self.pool).allocate(&self.gpu, size_of_val(&*words) as u64)?;
        self.gpu.upload(map, HostSource::of(&words))?;
        self.gpu.upload(pointer.start, HostSource::of(&[map.0]))?;
        Ok(Some(map))
    }

    pub fn unload(&self, id: ImageId) -> Result<()> {
        let _entered = self.gpu.enter()?;
        let image = lock(&self.images).extract_if(.., |image| image.id == id).next();
        image.map_or(Ok(()), |image| self.dispose(image))
    }

    /// Newest first, as the host runs destructors.
    pub(super) fn unload_all(&self) -> Result<()> {
        let images = std::mem::take(&mut *lock(&self.images));
        images.into_iter().rev().try_for_each(|image| self.dispose(image))
    }

    fn dispose(&self, image: LoadedImage<G>) -> Result<()> {
        if !self.stopped.load(Ordering::Relaxed) {
            self.run_once(image.destructor.as_ref())?;
        }
        self.icvs.detach(image.id);
        image.variables.iter().for_each(|variable| _ = lock(&self.variables).remove(variable.start));
        if let Some(map) = image.indirect_map {
            lock(&self.pool).free(&self.gpu, map)?;
        }
        // Copies to the image's variables may still be queued.
        self.gpu.wait_until_idle()?;
        drop(image.module);
        Ok(())
    }

    /// Runs constructors or destructors. libgomp holds its device lock, so this must not exit.
    fn run_once(&self, kernel: Option<&Named<G::Kernel>>) -> Result<()> {
        let Some(kernel) = kernel else { return Ok(()) };
        let _running = lock(&self.running);
        match self.launch(kernel, Geometry::SINGLE, DeviceAddr::NULL)? {
            Ending::Returned => Ok(()),
            Ending::Exited(status) => {
                Err(Error::Explained(format!("kernel {} called exit({status})", kernel.name)))
            }
        }
    }
}
