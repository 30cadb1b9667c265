//! What a thread is in the middle of. libgomp's calls do not say which construct they belong to.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

use crate::base::address::DeviceAddr;
use crate::base::error::Result;
use crate::device::Device;
use crate::driver::Gpu;
use crate::link::Construct;

pub struct Context {
    pub phase: Cell<Phase>,
    /// As the companion has described it.
    pub construct: Cell<Construct>,
    /// The ordinal of the thread's OpenACC device, which most of those calls do not pass. libgomp's own
    /// record of the thread has it too, but a static libgomp may not hand that back.
    pub openacc_device: Cell<Option<c_int>>,
    /// The kernel of the thread's last synchronous region.
    pub last_kernel: Cell<*mut c_void>,
    /// The place of the libgomp that the thread is loading the plugin for, if that is a known one.
    pub loading: Cell<Option<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Idle,
    /// libgomp is mapping a target region's data, and will launch it before it runs any other code.
    /// So a device that has been `selected` stays so, and nobody reads an upload before the kernel does.
    MappingRegion {
        selected: Option<c_int>,
    },
    /// This block was allocated last. If an OpenACC launch follows, it is that construct's own.
    Allocated(DeviceAddr),
    /// An OpenACC kernel has been launched, and its construct's block is the next to be freed.
    Launched(DeviceAddr),
    /// A queue is running one of libgomp's callbacks, which has nothing to do with the thread's own construct.
    QueueCallback,
}

thread_local! {
    static CONTEXT: Context = const {
        Context {
            phase: Cell::new(Phase::Idle),
            construct: Cell::new(Construct::PLAIN),
            openacc_device: Cell::new(None),
            last_kernel: Cell::new(ptr::null_mut()),
            loading: Cell::new(None),
        }
    };
}

impl Context {
    #[inline]
    pub fn current() -> &'static Self {
        // SAFETY: it has no destructor, so it lasts as long as its thread, and the reference is not `Send`.
        CONTEXT.with(|context| unsafe { &*ptr::from_ref(context) })
    }

    #[inline]
    pub fn is_mapping_a_region(&self) -> bool {
        matches!(self.phase.get(), Phase::MappingRegion { .. })
    }

    #[inline]
    pub fn is_in_callback(&self) -> bool {
        self.phase.get() == Phase::QueueCallback
    }

    /// Whether the call comes from an OpenACC construct or routine on this thread, as far as can be told.
    #[inline]
    pub fn is_in_openacc(&self) -> bool {
        self.openacc_device.get().is_some() && !self.is_in_callback()
    }

    pub fn as_callback(&self, work: impl FnOnce()) {
        let before = self.phase.replace(Phase::QueueCallback);
        work();
        self.phase.set(before);
    }

    /// Enters the device, which a region does only once.
    #[inline(always)]
    pub fn enter<'a, G: Gpu>(&self, ordinal: c_int, device: &'a Device<G>) -> Result<G::Entered<'a>> {
        let Phase::MappingRegion { selected } = self.phase.get() else { return device.gpu.enter() };
        if selected == Some(ordinal) {
            // SAFETY: only libgomp has run on this thread since the entry below.
            return Ok(unsafe { device.gpu.reenter() });
        }
        let gpu = device.gpu.enter()?;
        self.phase.set(Phase::MappingRegion { selected: G::stays_selected(&gpu).then_some(ordinal) });
        Ok(gpu)
    }
}
