//! OpenMP's tool interface (OMPT), as far as it concerns devices. libgomp has none.
//!
//! The tool is called under no lock that one of its entry points takes. libgomp's lock for the device is held
//! during most data operations, which is safe because a callback may not call OpenMP's routines.

mod callbacks;
mod devices;
mod entry_points;
mod operations;
mod search;
mod tool;
mod tracing;

pub use self::search::may_have_a_tool;
pub use self::tool::finalize;
use super::event::{Event, Work};

pub fn add(event: &Event) {
    match *event {
        Event::PluginLoaded { libgomp, has_companion, .. } => tool::start(libgomp, has_companion),
        Event::Selected { device, selection } if tool::initialize(selection.device_count) => {
            devices::initialize(device, selection);
        }
        _ if !tool::is_active() => {}
        Event::Closed { device } => devices::find(device).into_iter().for_each(|it| it.finalize()),
        Event::Worked { device, work: Work::Load { image, code }, .. } => {
            devices::find(device).inspect(|it| it.loaded(image, code));
        }
        Event::Unloaded { device, image } => _ = devices::find(device).inspect(|it| it.unloaded(image)),
        Event::Scope { device, endpoint, action, origin } => {
            devices::find(device).inspect(|it| operations::announce(it, endpoint, action, origin));
        }
        Event::Worked { device, timeline, start, end, work, origin } => {
            devices::find(device).inspect(|it| operations::trace(it, timeline, start..end, work, origin));
        }
        _ => {}
    }
}
