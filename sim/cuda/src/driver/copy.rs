//! Copies and fills. Each returns as early as "API synchronization behavior" in NVIDIA's driver
//! manual allows, and what it left undone stays queued.

use cudarc::driver::sys::CUresult::*;
use gompx_sim_core::engine::{Step, Ticket};
use gompx_sim_core::memory::{BadAccess, Kind, Reach, View};
use gompx_sim_core::{check, process, stats};

use super::{Driver, Result, Stream};

/// Whether a call has the `Async` suffix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    Sync,
    Async,
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub struct Side {
    pub address: u64,
    /// Where the caller says that the memory is: `None` leaves it to the address.
    pub on_device: Option<bool>,
    /// Bytes from one row to the next, and from one plane to the next.
    pub strides: [u64; 2],
}

#[derive(Clone, Copy)]
pub struct Copy {
    pub to: Side,
    pub from: Side,
    /// Bytes in a row, rows in a plane, and planes.
    pub extent: [u64; 3],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Residence {
    Device,
    Managed,
    Pinned,
    Pageable,
}

impl Side {
    pub fn linear(address: u64, on_device: Option<bool>) -> Self {
        Self { address, on_device, strides: [0; 2] }
    }

    fn rows(self, [_, rows, planes]: [u64; 3]) -> impl Iterator<Item = u64> {
        let plane = move |plane| {
            (0..rows).map(move |row| self.address + row * self.strides[0] + plane * self.strides[1])
        };
        (0..planes).flat_map(plane)
    }

    /// Checks that all of a non-empty `extent` is in one kind of memory that the caller may name.
    fn residence(self, driver: &Driver, [width, rows, planes]: [u64; 3]) -> Result<Residence> {
        let reach = |count: u64, stride: u64| (count - 1).saturating_mul(stride);
        let span =
            width.saturating_add(reach(rows, self.strides[0])).saturating_add(reach(planes, self.strides[1]));
        let residence = match driver.allocation(self.address).map(|allocation| allocation.block) {
            _ if self.address == 0 || self.address.checked_add(span).is_none() => None,
            None => driver.memory.find(self.address).is_none().then_some(Residence::Pageable),
            Some(block) if !block.holds(self.address, span) => None,
            Some(block) => Some(match block.kind() {
                Kind::Device(_) => Residence::Device,
                Kind::Managed => Residence::Managed,
                Kind::Pinned | Kind::Registered => Residence::Pinned,
            }),
        };
        match (residence, self.on_device) {
            (None, _) | (Some(Residence::Pageable), Some(true)) | (Some(Residence::Device), Some(false)) => {
                Err(CUDA_ERROR_INVALID_VALUE)
            }
            (Some(residence), _) => Ok(residence),
        }
    }
}

impl Stream {
    pub fn copy(&self, copy: Copy, timing: Timing) -> Result {
        use Residence::*;
        if copy.extent.contains(&0) {
            return Ok(());
        }
        let driver = self.context.driver;
        let (to, from) = (copy.to.residence(driver, copy.extent)?, copy.from.residence(driver, copy.extent)?);
        let bytes = copy.extent.into_iter().fold(1, u64::saturating_mul);
        stats::update(|stats| match (to == Device, from == Device) {
            (true, false) => stats.bytes_to_device += bytes,
            (false, true) => stats.bytes_from_device += bytes,
            _ => {}
        });

        // An asynchronous copy of pageable memory may wait for the stream, and a correct program allows
        // for that either way: even seeds make uploads wait, and odd ones downloads. An upload always
        // reads its source during the call, as on hardware. libgomp relies on that for the
        // `firstprivate` variables of an asynchronous OpenACC region.
        let is_even = driver.seed.is_multiple_of(2);
        match (to, from) {
            (Device, Device) => _ = self.submit_copy(copy),
            (Pinned | Pageable, Pinned | Pageable) | (Managed, Pageable) => self.copy_now(copy)?,
            (Device, Pageable) => {
                if timing == Timing::Sync || is_even {
                    self.synchronize()?;
                }
                self.stage(copy)?;
            }
            (Pageable, _) if timing == Timing::Sync || !is_even => self.copy_now(copy)?,
            _ if timing == Timing::Sync => self.finish(self.submit_copy(copy))?,
            _ => _ = self.submit_copy(copy),
        }
        Ok(())
    }

    fn view(&self) -> View {
        View::new(&self.context.driver.memory, Reach::Driver)
    }

    fn submit_copy(&self, copy: Copy) -> Ticket {
        self.submit_transfer(move |view| transfer(view, copy))
    }

    /// Copies during the call, in the stream's order, so that a bad host pointer fails only the call.
    fn copy_now(&self, copy: Copy) -> Result {
        self.finish(self.submit(|_, _| Step::Done))?;
        self.context.driver.managed.while_open(|| transfer(&mut self.view(), copy)).map_err(bad_host_pointer)
    }

    /// Reads the source now, and queues the write.
    fn stage(&self, Copy { to, from, extent }: Copy) -> Result {
        let (mut view, mut staged, width) = (self.view(), Vec::new(), extent[0] as usize);
        for row in from.rows(extent) {
            let start = staged.len();
            staged.try_reserve(width).map_err(|_| CUDA_ERROR_OUT_OF_MEMORY)?;
            staged.resize(start + width, 0);
            view.read(row, &mut staged[start..]).map_err(bad_host_pointer)?;
        }
        self.submit_transfer(move |view| {
            to.rows(extent).zip(staged.chunks(width)).try_for_each(|(row, bytes)| {
                check::transferred(Some(row), None, width as u64);
                view.write(row, bytes)
            })
        });
        Ok(())
    }

    /// Repeats `pattern` `count` times.
    pub fn fill(&self, address: u64, pattern: &[u8], count: u64, timing: Timing) -> Result {
        if count == 0 {
            return Ok(());
        }
        let size =
            count.checked_mul(pattern.len() as u64).filter(|_| address.is_multiple_of(pattern.len() as u64));
        let size = size.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let residence = Side::linear(address, Some(true)).residence(self.context.driver, [size, 1, 1])?;
        let pattern = pattern.to_vec();
        let job = self.submit_transfer(move |view| view.fill(address, size, &pattern));
        if timing == Timing::Sync && residence != Residence::Device { self.finish(job) } else { Ok(()) }
    }

    fn submit_transfer(&self, work: impl Fn(&mut View) -> Transferred + Send + 'static) -> Ticket {
        self.submit(move |context, _| {
            if let Err(bad) = work(&mut View::new(&context.driver.memory, Reach::Driver)) {
                context.fail(CUDA_ERROR_ILLEGAL_ADDRESS, format_args!("fault in a queued copy: {bad}"));
            }
            Step::Done
        })
    }
}

type Transferred = std::result::Result<(), BadAccess>;

fn transfer(view: &mut View, Copy { to, from, extent }: Copy) -> Transferred {
    to.rows(extent).zip(from.rows(extent)).try_for_each(|(to, from)| view.copy(to, from, extent[0]))
}

/// A real driver would crash here.
fn bad_host_pointer(bad: BadAccess) -> cudarc::driver::sys::CUresult {
    process::report(format_args!("fault in a copy: {bad}"));
    CUDA_ERROR_INVALID_VALUE
}
