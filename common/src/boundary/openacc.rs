//! OpenACC's threads, properties and launches.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::{ptr, slice};

use gompx_capi::gomp::{self, gomp_acc_value};

use super::Exports;
use super::client::Client;
use super::context::{Context, Phase};
use super::guard::entry;
use super::regions::exit_unless_returned;
use crate::abi::launch::Dimensions;
use crate::abi::release::Ability;
use crate::base::address::{DeviceAddr, HostSource};
use crate::base::error::{Error, Result};
use crate::base::{loader, log, settings};
use crate::device::{Device, KernelHandle, Queue, State, Transfer};
use crate::driver::{Completion, Driver, Gpu, Interfaces, Launcher, Names};
use crate::events::Timeline;

/// `acc_device_default`.
const DEFAULT_DEVICE_TYPE: c_int = 1;

/// Whether the program calls `acc_set_device_type` or its kin, which take a device that is open already.
fn selects_its_device() -> bool {
    loader::is_imported(|name| name.starts_with(b"acc_set_device_") || name == b"GOACC_set_device")
}

/// Whether the program calls `acc_init`, which dies of a device that is open already.
pub fn initialises_its_device() -> bool {
    loader::is_imported(|name| name.starts_with(b"acc_init") || name == b"GOACC_init")
}

/// The pointers of a compute construct.
pub struct Arguments {
    pub count: usize,
    pub on_host: *mut *mut c_void,
    pub on_device: *mut *mut c_void,
}

impl<D: Driver> Exports<D> {
    /// libgomp dies of "device already active" if OpenACC starts on a device that OpenMP has opened,
    /// unless the program selects it by a call. The host is then better than nothing.
    pub(super) fn is_too_late_for_openacc(&self, client: &Client<D>) -> bool {
        *self.is_too_late_for_openacc.get_or_init(|| {
            let ordinal = settings::text(c"ACC_DEVICE_NUM").and_then(|text| text.parse().ok()).unwrap_or(0);
            let slot = client.devices().and_then(|devices| devices.slot(ordinal));
            let is_too_late = slot.is_ok_and(|slot| slot.life.state() != State::Closed) && !selects_its_device();
            if is_too_late {
                log::warning(format_args!(
                    "OpenACC gets no {} devices, because libgomp cannot start it on one that OpenMP has opened; \
                     call acc_set_device_type before the first OpenACC construct",
                    D::VENDOR
                ));
            }
            is_too_late
        })
    }

    /// libgomp has opened a device only to ask for pinned memory. In a program that leaves the start of
    /// OpenACC to its first construct, this makes the call that the program would otherwise need.
    pub(super) fn start_openacc_on_open_device(&self) {
        let mut is_needed = false;
        self.has_pinned_for_libgomp.call_once(|| {
            let uses_openacc = loader::is_imported(|name| name.starts_with(b"GOACC_"));
            let leaves_it_to_libgomp = uses_openacc && !selects_its_device() && !initialises_its_device();
            is_needed = leaves_it_to_libgomp && self.is_too_late_for_openacc.set(false).is_ok();
        });
        let set_device_type = self.client().ok().and_then(|client| client.callbacks.set_openacc_device_type);
        if let Some(set_device_type) = set_device_type.filter(|_| is_needed) {
            // SAFETY: libgomp holds no lock while it asks for pinned memory.
            unsafe { set_device_type(DEFAULT_DEVICE_TYPE) };
        }
    }

    /// libgomp calls this on the thread itself. The program may go on to call the vendor's libraries.
    pub fn create_thread_data(&self, ordinal: c_int) -> *mut c_void {
        Context::current().openacc_device.set(Some(ordinal));
        self.on_live_device(ordinal, |device| device.gpu.enter().map(drop));
        ptr::null_mut()
    }

    /// Zero, or null, for a property that is not known.
    pub fn get_property(&self, ordinal: c_int, property: c_uint) -> gomp_acc_value {
        let value = entry(|| {
            let (devices, ordinal) = (self.devices()?, ordinal as usize);
            let slot = devices.slot(ordinal)?;
            let text = |choose: fn(&Names) -> &CStr| {
                let names = match slot.names.get() {
                    Some(names) => names,
                    None => {
                        let names =
                            devices.despite_a_reset(ordinal, |device| device.gpu.enter()?.openacc_names())?;
                        slot.names.get_or_init(|| names)
                    }
                };
                Ok(gomp_acc_value { text: choose(names).as_ptr() })
            };
            let number = match property {
                gomp::GOMP_ACC_NAME => return text(|names| &names.device),
                gomp::GOMP_ACC_VENDOR => return text(|names| &names.vendor),
                gomp::GOMP_ACC_DRIVER => return text(|names| &names.driver),
                gomp::GOMP_ACC_MEMORY => slot.info.memory_bytes,
                gomp::GOMP_ACC_FREE_MEMORY => {
                    devices.despite_a_reset(ordinal, |device| device.free_bytes())?.unwrap_or(0)
                }
                _ => 0,
            };
            Ok(gomp_acc_value { number: number as usize })
        });
        value.unwrap_or(gomp_acc_value { number: 0 })
    }

    /// The device and the context, or nulls.
    pub fn cuda_handles(&self) -> [*mut c_void; 2] {
        let ask = |ordinal| self.on_live_device(ordinal, |device| Ok(device.gpu.enter()?.cuda_handles()))?;
        Context::current().openacc_device.get().and_then(ask).unwrap_or_default()
    }

    /// # Safety
    /// The arguments are libgomp's for one construct. `queue` is null or ours.
    pub unsafe fn exec(
        &self,
        kernel: *mut c_void,
        arguments: Arguments,
        dims: *mut c_uint,
        queue: *mut c_void,
    ) {
        // SAFETY: by the caller.
        let (kernel, request, queue) = unsafe {
            (
                &*kernel.cast::<KernelHandle<D::Gpu>>(),
                dims.cast::<[u32; 3]>().read(),
                queue.cast::<Queue<D::Gpu>>().as_ref(),
            )
        };
        let context = Context::current();
        if let Phase::Allocated(block) = context.phase.get()
            && arguments.count > 0
        {
            context.phase.set(Phase::Launched(block));
        }
        let prepared = self.on_live_device(context.openacc_device.get().unwrap_or(-1), |device| {
            let (client, named) = (self.client()?, &kernel.current().named);
            let dimensions =
                device.gpu.enter()?.dimensions(named, request.into(), default_dimensions(client))?;
            // SAFETY: by the caller.
            let table = (!client.has(Ability::UPLOADS_OPENACC_TABLE)).then(|| unsafe { arguments.table() });
            Ok((device.slot.life.begin_call()?, dimensions, table))
        });
        let kernel = kernel.current();
        exit_unless_returned(prepared.and_then(|(device, dimensions, table)| {
            // SAFETY: by the caller, or else the table is the one made of its arrays.
            let launch = |vars| unsafe {
                let _scope = device.slot.id.submitting(request[0]);
                match queue {
                    Some(queue) => queue.launch(kernel, dimensions, vars).map(|()| Completion::Returned),
                    None => device.run_gangs(
                        &device.gpu.enter()?,
                        Timeline::Synchronous,
                        kernel,
                        dimensions,
                        vars,
                    ),
                }
            };
            self.profile_launch(&kernel.named.name, dimensions, || {
                entry(|| match table {
                    Some(table) => with_uploaded(&device, queue, table, launch),
                    None => launch(DeviceAddr::from_ptr(arguments.on_device.cast())),
                })
            })
        }));
    }
}

/// `GOMP_OPENACC_DIM`.
fn default_dimensions<D: Driver>(client: &Client<D>) -> Dimensions {
    // SAFETY: there are three axes.
    let read = |axis| client.callbacks.default_dimension.map_or(0, |get| unsafe { get(axis) }.max(0) as u32);
    [0, 1, 2].map(read).into()
}

impl Arguments {
    /// # Safety
    /// The arrays are libgomp 12's.
    unsafe fn table(&self) -> Vec<u64> {
        if self.count == 0 {
            return Vec::new();
        }
        // SAFETY: by the caller.
        let [on_host, on_device] = [self.on_host, self.on_device]
            .map(|array| unsafe { slice::from_raw_parts(array.cast::<u64>(), self.count) });
        on_device
            .iter()
            .zip(on_host)
            .map(|(&mapped, &value)| if mapped == 0 { value } else { mapped })
            .collect()
    }
}

/// Keeps `table` on the device for as long as the kernel that `launch` starts may read it.
fn with_uploaded<G: Gpu>(
    device: &Device<G>,
    queue: Option<&Queue<G>>,
    table: Vec<u64>,
    launch: impl FnOnce(DeviceAddr) -> Result<Completion>,
) -> Result<Completion> {
    if table.is_empty() {
        return launch(DeviceAddr::NULL);
    }
    let len = size_of_val(&*table);
    let gpu = device.gpu.enter()?;
    let to = device.allocate(&gpu, len as u64)?;
    let Some(queue) = queue else {
        // SAFETY: the block is new.
        unsafe { device.transfer(&gpu, Transfer::Upload { to, from: HostSource::of(&table) }, true) }?;
        let completion = launch(to)?;
        return if completion == Completion::Returned {
            device.free(to).map(|()| completion)
        } else {
            Ok(completion)
        };
    };
    let table = ManuallyDrop::new(table);
    // SAFETY: the block is new, and only the callback frees the table, once the copy is done.
    unsafe { queue.transfer(Transfer::Upload { to, from: HostSource::new(table.as_ptr().cast(), len) }) }?;
    let completion = launch(to)?;
    let device = Arc::clone(queue.device());
    queue.defer(Box::new(move || {
        drop(ManuallyDrop::into_inner(table));
        log::ignore_failure(device.free(to));
    }))?;
    Ok(completion)
}

/// GCC's tests leave no room for an explanation of a bad `acc_free`, so only `GOMP_DEBUG` shows it.
pub fn in_stock_words<D: Driver>(error: Error) -> Error {
    if !matches!(error, Error::BadFree(_)) {
        return error;
    }
    crate::debug!("{error}");
    Error::Explained(D::VENDOR.openacc.bad_free.into())
}
