//! Times work on a driver's stream, for a report, a trace or an OMPT tool.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::clock::monotonic_nanos;
use crate::base::error::Result;
use crate::base::log;
use crate::driver::stream::Stream;
use crate::events::{self, Handover};

/// Queues `work` between two callbacks. The second calls what `recorder` has made, with the time
/// of the first, and whether the stream has failed.
#[inline]
pub fn timed<Kernel, Record: FnOnce(u64, bool) + Send + 'static>(
    stream: &dyn Stream<Kernel>,
    recorder: impl FnOnce() -> Record,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if !events::is_timed() {
        return work();
    }
    let (record, start) = (recorder(), Arc::new(AtomicU64::new(monotonic_nanos())));
    let (started, origin) = (start.clone(), Handover::of_current_work());
    log::ignore_failure(
        stream.call_back(Box::new(move |_| started.store(monotonic_nanos(), Ordering::Relaxed))),
    );
    work()?;
    log::ignore_failure(
        stream.call_back(Box::new(move |failed| {
            origin.resume(|| record(start.load(Ordering::Relaxed), failed))
        })),
    );
    Ok(())
}
