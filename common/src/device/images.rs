//! Loading and unloading images.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::{Device, indirect};
use crate::abi::image::{Code, Format, Image, ImageId, RawImage};
use crate::abi::launch::{Geometry, Shape};
use crate::abi::program::HostVariable;
use crate::abi::requires::Requires;
use crate::base::address::{DeviceAddr, HostSource, HostTarget, Span};
use crate::base::error::{Error, Result};
use crate::base::sync::{Mutex, lock};
use crate::base::worker::Worker;
use crate::debug;
use crate::driver::{Allocator, Completion, Copier, Gpu, Loaded, Loader, Named};
use crate::events::{Timeline, Work};

pub struct LoadedImage<G: Gpu> {
    raw: RawImage,
    module: G::Module,
    /// libgomp holds pointers to these.
    kernels: Box<[Option<KernelHandle<G>>]>,
    state: Arc<ImageState>,
    variables: Vec<Span>,
    destructor: Option<Named<G::Kernel>>,
    indirect_table: Option<DeviceAddr>,
}

/// What libgomp hands back to `run`.
pub type KernelHandle<G> = Arc<Region<G>>;

pub struct Region<G: Gpu> {
    pub named: Named<G::Kernel>,
    pub(super) image: Arc<ImageState>,
    pub(super) was_deferred: AtomicBool,
    /// The same region on the device that replaced this one's after a reset.
    successor: OnceLock<KernelHandle<G>>,
}

impl<G: Gpu> Region<G> {
    /// The region that a handle of libgomp's stands for now.
    #[inline]
    pub fn current(self: &Arc<Self>) -> &Arc<Self> {
        let mut region = self;
        while let Some(successor) = region.successor.get() {
            region = successor;
        }
        region
    }

    /// A thread that libgomp hands a finished `nowait` region sees true, through libgomp's task lock.
    pub fn was_deferred(&self) -> bool {
        self.was_deferred.load(Ordering::Relaxed)
    }
}

/// What an image's kernels have in common.
pub(super) struct ImageState {
    /// Held while an OpenMP kernel runs: the device's libgomp keeps a launch's team count and ICVs in globals.
    pub launch_lock: Mutex<NextLaunch>,
    pub icvs: Option<Span>,
    pub calls_the_host: bool,
    /// Runs the `nowait` regions.
    pub deferred: Worker,
    /// Whether it has ever been given one.
    pub has_deferred: AtomicBool,
}

pub(super) struct NextLaunch {
    /// Team 0 hashes the `indirect` functions during the first launch, and the other teams do not wait for it.
    pub needs_one_team: bool,
}

/// What libgomp learns of an image.
pub struct Table<G: Gpu> {
    /// Valid until the image is unloaded. Null makes libgomp run the region on the host.
    pub kernels: Vec<*const KernelHandle<G>>,
    pub variables: Vec<Span>,
    pub icvs: Option<DeviceAddr>,
    /// For each kernel, how the device names it in a reverse offload, or zero. `None` if there is no such region.
    pub host_functions: Option<Vec<u64>>,
}

impl<G: Gpu> Device<G> {
    /// The `link` pointers among `host_variables` are aimed at the host's own objects.
    pub fn load(&self, image: &Image<G::Code<'_>>, host_variables: &[HostVariable]) -> Result<Table<G>> {
        let gpu = self.gpu.enter()?;
        let load = || self.load_with(&gpu, image, host_variables);
        let object = image.code.as_object();
        let code = Span { start: DeviceAddr::from_ptr(object.as_ptr().cast()), len: object.len() as u64 };
        let what = || Work::Load { image: image.raw.id.0, code };
        let loaded = self.slot.id.time(Timeline::Synchronous, what, load);
        loaded.map_err(|error| error.during(format!("cannot load device code on {}", self.slot.label)))
    }

    fn load_with(
        &self,
        gpu: &G::Entered<'_>,
        image: &Image<G::Code<'_>>,
        host_variables: &[HostVariable],
    ) -> Result<Table<G>> {
        let Loaded { module, mut kernels, variables, constructor, destructor } =
            self.making_room(gpu, || gpu.load(image))?;
        debug!("loaded {} kernels and {} variables on {}", kernels.len(), variables.len(), self.slot.label);
        for (named, &function) in kernels.iter_mut().zip(image.host_functions()) {
            named.iter_mut().for_each(|named| named.host_function = function);
        }
        for Named { name, lanes, .. } in kernels.iter().flatten() {
            lanes.as_ref().inspect(|lanes| self.slot.id.examined(name, lanes));
        }
        let find = |name: &CStr| gpu.variable(&image.code, &module, name);

        let icvs = find(if image.format == Format::Gcc12 {
            c"__gomp_device_num"
        } else {
            c"__gomp_additional_icvs"
        })?;
        let icv_block = icvs.map(|copy| self.icvs.attach(gpu, image.raw.id, copy)).transpose()?.flatten();
        let (indirect_table, needs_one_team) =
            self.map_indirect_functions(gpu, image.host_indirect, find)?.unzip();
        let host_functions = match image.requires.contains(Requires::REVERSE_OFFLOAD) {
            true => read_table(gpu, find(G::REVERSE_TABLE)?, kernels.len())?,
            false => None,
        };
        let host_functions = host_functions.filter(|table| table.iter().any(|&address| address != 0));
        variables.iter().for_each(|&variable| lock(&self.variables).insert(variable));
        for (on_host, pointer) in
            host_variables.iter().zip(&variables).filter(|(on_host, _)| on_host.is_link())
        {
            // SAFETY: the variable is the new image's, in device memory.
            unsafe { gpu.upload(pointer.start, HostSource::of(&[on_host.address as u64])) }?;
        }
        self.run_once(gpu, constructor.as_ref())?;

        let state = Arc::new(ImageState {
            launch_lock: Mutex::new(NextLaunch { needs_one_team: needs_one_team == Some(true) }),
            icvs,
            calls_the_host: host_functions.is_some(),
            deferred: Worker::default(),
            has_deferred: false.into(),
        });
        let region = |named| {
            Arc::new(Region {
                named,
                image: state.clone(),
                was_deferred: false.into(),
                successor: OnceLock::new(),
            })
        };
        let kernels = kernels.into_iter().map(|named| named.map(region)).collect();
        let mut images = lock(&self.images);
        images.push(LoadedImage {
            raw: image.raw,
            module,
            kernels,
            state,
            variables,
            destructor,
            indirect_table,
        });
        let loaded = &images[images.len() - 1];
        let kernels =
            loaded.kernels.iter().map(|kernel| kernel.as_ref().map_or(ptr::null(), ptr::from_ref)).collect();
        Ok(Table { kernels, variables: loaded.variables.clone(), icvs: icv_block, host_functions })
    }

    /// Gives a device's images, which have no variables, to the one that replaces it.
    pub(super) fn load_again_on(&self, successor: &Self) -> Result<()> {
        let images = lock(&self.images);
        for image in &*images {
            // SAFETY: libgomp unloads an image before its program or library goes away.
            successor.load(&unsafe { image.raw.parse() }?, &[])?;
        }
        for (old, new) in images.iter().zip(&*lock(&successor.images)) {
            let pairs = old.kernels.iter().flatten().zip(new.kernels.iter().flatten());
            pairs.for_each(|(old, new)| _ = old.successor.set(new.clone()));
        }
        Ok(())
    }

    /// Returns the table's block, and whether the device has yet to hash it.
    fn map_indirect_functions(
        &self,
        gpu: &G::Entered<'_>,
        on_host: &[u64],
        find: impl Fn(&CStr) -> Result<Option<Span>>,
    ) -> Result<Option<(DeviceAddr, bool)>> {
        if on_host.is_empty() {
            return Ok(None);
        }
        let Some(on_device) = read_table(gpu, find(G::INDIRECT_TABLE)?, on_host.len())? else {
            return Ok(None);
        };
        let pairs = on_host.iter().zip(on_device).map(|(&host, device)| [host, device]);
        let (pointer, words, is_a_list) = if let Some(pointer) = find(c"__gomp_indirect_addr_hmap")? {
            (pointer, indirect::hash_table(pairs), false)
        } else if let Some(pointer) = find(c"__gomp_indirect_addr_map")? {
            (pointer, indirect::list(pairs), true)
        } else {
            return Ok(None); // No device code makes an indirect call.
        };
        let table = lock(&self.memory).allocate(gpu, size_of_val(&*words) as u64)?;
        // SAFETY: the block and the variable are new, and in device memory.
        unsafe {
            gpu.upload(table, HostSource::of(&words))?;
            gpu.upload(pointer.start, HostSource::of(&[table.0]))?;
        }
        Ok(Some((table, is_a_list)))
    }

    /// Whether a kernel may be waiting for the host, which must then not wait for the whole device.
    pub(super) fn may_call_the_host(&self) -> bool {
        lock(&self.images).iter().any(|image| image.state.calls_the_host)
    }

    pub(super) fn finish_deferred_regions(&self) {
        let tickets = Vec::from_iter(lock(&self.images).iter().map(|image| image.state.deferred.ticket()));
        tickets.into_iter().for_each(|ticket| ticket.wait());
    }

    pub fn unload(&self, id: ImageId) -> Result<()> {
        let Some(image) = lock(&self.images).extract_if(.., |image| image.raw.id == id).next() else {
            return Ok(());
        };
        match self.gpu.enter() {
            Ok(gpu) => self.dispose(&gpu, image),
            Err(error) => {
                self.forget_addresses(&image);
                std::mem::forget(image);
                // A reset has unloaded it already.
                if error.is_reset() { Ok(()) } else { Err(error) }
            }
        }
    }

    /// Newest first, as the host runs destructors.
    pub(super) fn unload_all(&self, gpu: &G::Entered<'_>) -> Result<()> {
        let images = std::mem::take(&mut *lock(&self.images));
        images.into_iter().rev().try_for_each(|image| self.dispose(gpu, image))
    }

    fn dispose(&self, gpu: &G::Entered<'_>, image: LoadedImage<G>) -> Result<()> {
        if !self.is_stopped() {
            // `acc_shutdown` and `dlclose` do not wait for the image's kernels.
            self.drain_queues()?;
            image.state.deferred.ticket().wait();
            self.run_once(gpu, image.destructor.as_ref())?;
        }
        self.forget_addresses(&image);
        if let Some(table) = image.indirect_table {
            lock(&self.memory).free(gpu, table)?;
        }
        // Copies to the image's variables may still be queued.
        gpu.wait_until_idle()?;
        drop(image.module);
        Ok(())
    }

    fn forget_addresses(&self, image: &LoadedImage<G>) {
        self.slot.id.unloaded(image.raw.id.0);
        self.icvs.detach(image.raw.id);
        image.variables.iter().for_each(|variable| _ = lock(&self.variables).remove(variable.start));
    }

    /// Runs constructors or destructors. libgomp holds its device lock, so this must not exit.
    fn run_once(&self, gpu: &G::Entered<'_>, kernel: Option<&Named<G::Kernel>>) -> Result<()> {
        let Some(kernel) = kernel else { return Ok(()) };
        // SAFETY: such a kernel takes no table.
        match unsafe { self.launch_plainly(gpu, kernel, Shape::OpenMp(Geometry::SINGLE), DeviceAddr::NULL) }?
        {
            Completion::Returned => Ok(()),
            Completion::Exited(status) => Err(Error::Exit { kernel: kernel.name.to_string(), status }),
        }
    }
}

fn read_table(gpu: &impl Copier, table: Option<Span>, count: usize) -> Result<Option<Vec<u64>>> {
    let Some(table) = table.filter(|_| count > 0) else { return Ok(None) };
    let mut words = vec![0; count];
    gpu.download(HostTarget::of(&mut words), table.start)?;
    Ok(Some(words))
}
