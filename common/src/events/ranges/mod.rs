//! Named ranges around constructs and kernels, for NVIDIA's and AMD's profilers.
//!
//! Those see the driver's calls by themselves. A range tells them which directive a call belongs to.

mod nvtx;
mod roctx;

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use self::nvtx::Nvtx;
use self::roctx::Roctx;
use super::event::{Action, Endpoint, Event};
use super::names;
use crate::abi::vendor::Vendor;
use crate::base::settings;

/// A stack of ranges for each thread.
trait Profiler: Send + Sync {
    fn push(&self, name: &CStr);
    fn pop(&self);
}

struct Interface {
    vendor: &'static Vendor,
    is_attached: fn() -> bool,
    connect: fn() -> Option<Box<dyn Profiler>>,
    profiler: OnceLock<Option<Box<dyn Profiler>>>,
}

static INTERFACES: [Interface; 2] = [
    Interface {
        vendor: Vendor::NVIDIA,
        is_attached: Nvtx::is_attached,
        connect: || Some(Box::new(Nvtx::connect()?)),
        profiler: OnceLock::new(),
    },
    Interface {
        vendor: Vendor::AMD,
        is_attached: || Roctx::find().is_some(),
        connect: || Some(Box::new(Roctx::find()?)),
        profiler: OnceLock::new(),
    },
];

pub fn are_wanted() -> bool {
    INTERFACES.iter().any(|it| (it.is_attached)()) && settings::switch(c"GOMPX_RANGES") != Some(false)
}

pub fn add(event: &Event) {
    let interface = |vendor| INTERFACES.iter().find(|it| it.vendor.device_type == vendor);
    match *event {
        Event::PluginLoaded { vendor, .. } => {
            _ = interface(vendor).map(|it| it.profiler.get_or_init(it.connect))
        }
        Event::Scope { device, endpoint, action, origin } => {
            let Some(profiler) = interface(device.vendor).and_then(|it| it.profiler.get()?.as_ref()) else {
                return;
            };
            let push = |name: &str| profiler.push(&CString::new(name).unwrap_or_default());
            match (endpoint, action, origin.directive()) {
                (Endpoint::Begin, Action::Construct, Some(directive)) => push(&directive.title),
                (Endpoint::Begin, Action::Kernel { symbol, place }, _) => push(&names::title(&symbol, place)),
                (Endpoint::End, Action::Construct | Action::Kernel { .. }, _) => profiler.pop(),
                _ => {}
            }
        }
        _ => {}
    }
}
