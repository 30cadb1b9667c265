//! The seam through which every offloading directive and data routine passes while someone observes them.
//!
//! Routing then sends each such call to one [entry point](arguments::entry), which describes it as a [`Call`],
//! tells the observers, and passes it to where it would have gone. So observers see the program's own call,
//! once, and none of what the rest of the companion or libgomp makes of it.

mod arguments;
#[allow(dead_code, reason = "it describes a call in full, whichever observers read it")]
mod call;
mod caller;
mod openacc;
mod openmp;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering};

use gompx_common::link::SiteKind;

use self::arguments::{Arguments, Saved};
pub use self::call::{Call, CopyEnd, Operands, Queue, Waits};
pub use self::caller::Caller;
use crate::runtime::{Function, Runtime, served};
use crate::{check, ledger, plugins};

const OFF: u8 = 0;
const ON: u8 = 1;
const UNDECIDED: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(UNDECIDED);

/// The start of a data region that has yet to end.
struct OpenData {
    start: Call,
    outer: Option<Box<Self>>,
}

thread_local! {
    /// The call that routing has just sent to the entry point, and where it would have gone.
    static ROUTED: Cell<Option<(Function, *const ())>> = const { Cell::new(None) };
    /// The innermost call in progress. A construct that waits for a task may run other constructs meanwhile.
    static CURRENT: Cell<*const Call> = const { Cell::new(ptr::null()) };
    /// OpenMP's and OpenACC's. They have no destructor, whose registration would take the loader's lock.
    static OPEN_DATA: ManuallyDrop<[Cell<Option<Box<OpenData>>>; 2]> =
        const { ManuallyDrop::new([Cell::new(None), Cell::new(None)]) };
}

/// Whether anything wants to see the calls. It is asked once, at the first of them.
fn is_wanted() -> bool {
    let plugins = plugins::in_use();
    plugins.iter().for_each(|plugin| (plugin.start_events)());
    plugins.iter().any(|plugin| (plugin.is_recording)()) || !plugins.is_empty() && ledger::is_wanted()
}

/// Tells the observers, and makes the call. The result is the function's, if it has one.
///
/// # Safety
/// `call` describes the arguments, and `target` is the function that they are for.
unsafe fn observe(call: &Call, arguments: Arguments, target: *const ()) -> usize {
    // SAFETY: by the caller.
    let mut outcomes = call.device.map(|device| unsafe { ledger::before(call, device) }).unwrap_or_default();
    let (checker, mut list) = (check::checker(), None);
    let ticket = checker.and_then(|checker| check::begin(checker, call, &outcomes, &mut list));
    list.iter_mut().for_each(|list| list.take_the_place_of(call.list_address));
    call.device.inspect(|device| (device.plugin.begin_construct)(&call.site(device)));
    // SAFETY: by the caller.
    let result = unsafe { arguments.pass_to(target, list.as_mut()) };
    if let Some(list) = list.filter(|_| call.kind == SiteKind::DataStart) {
        // SAFETY: the program's array has that many addresses. It reads those of `use_device_ptr` from there.
        unsafe { (call.list_address as *mut usize).copy_from(list.addresses.as_ptr(), call.entries.len()) };
    }
    if let Some(device) = call.device {
        (device.plugin.end_construct)();
        ledger::after(call, device, &mut outcomes, result);
    }
    checker.inspect(|&checker| check::end(checker, call, &outcomes, ticket, result));
    result
}

/// Where routing sends a call of `function` that would otherwise go to `target`. The test here is all that
/// an unobserved program pays.
#[inline]
pub fn divert(function: Function, runtime: &'static Runtime, target: *const ()) -> *const () {
    if STATE.load(Ordering::Relaxed) == OFF { target } else { divert_if_observed(function, runtime, target) }
}

#[cold]
#[inline(never)]
fn divert_if_observed(function: Function, runtime: &'static Runtime, target: *const ()) -> *const () {
    if !intercepts(function, runtime) {
        return target;
    }
    ROUTED.set(Some((function, target)));
    arguments::entry as *const ()
}

fn intercepts(function: Function, runtime: &'static Runtime) -> bool {
    // A program that only waits for its own tasks must not be disturbed.
    if openmp::is_task_wait(function) && STATE.load(Ordering::Relaxed) != ON {
        return false;
    }
    if !(openmp::is_observed(function) || openacc::is_observed(function)) || !runtime.serve() {
        return false;
    }
    if STATE.load(Ordering::Relaxed) == UNDECIDED {
        STATE.store(if is_wanted() { ON } else { OFF }, Ordering::Relaxed);
    }
    // libgomp makes some of OpenACC's calls out of others. The program's own code runs only in a region on the host.
    let is_nested =
        |outer: &Call| outer.is_openacc && (outer.kind != SiteKind::Region || outer.device.is_some());
    STATE.load(Ordering::Relaxed) == ON && with_current(is_nested) != Some(true)
}

/// Looks at the call that this thread is in, if it is observed.
pub fn with_current<T>(look: impl FnOnce(&Call) -> T) -> Option<T> {
    // SAFETY: the pointer is null, or to a local of `intercepted` further up this thread's stack.
    unsafe { CURRENT.get().as_ref() }.map(look)
}

/// # Safety
/// Only the entry point calls it, just after [`divert`].
unsafe extern "C" fn intercepted(saved: *const Saved) -> usize {
    let (function, target) = ROUTED.take().expect("the call was diverted");
    // SAFETY: the entry point has saved the arguments of a call of `function`.
    unsafe {
        let mut arguments = Arguments::new(saved);
        let Saved { kept, frame_pointer, return_address, .. } = *saved;
        let (stack_pointer, saved) = (arguments.stack_pointer(), std::array::from_fn(|index| kept[index]));
        let caller = Caller { return_address, stack_pointer, frame_pointer, saved };
        let decode = if openmp::is_observed(function) { openmp::decode } else { openacc::decode };
        let mut call = decode(function, &mut arguments);
        (call.caller, call.list_address) = (caller.outside(&served().extent), arguments.list_address());
        pair_data_region(&mut call);
        let outer = CURRENT.replace(&call);
        let result = observe(&call, arguments, target);
        CURRENT.set(outer);
        result
    }
}

/// Remembers the start of a data region, and gives its end the same device and entries.
fn pair_data_region(call: &mut Call) {
    OPEN_DATA.with(|open| {
        let innermost = &open[usize::from(call.is_openacc)];
        if call.kind == SiteKind::DataStart {
            innermost.set(Some(OpenData { start: call.clone(), outer: innermost.take() }.into()));
        } else if call.kind == SiteKind::DataEnd
            && let Some(open) = innermost.take()
        {
            let OpenData { start, outer } = *open;
            innermost.set(outer);
            (call.device, call.entries, call.start) = (start.device, start.entries, Some(start.caller));
        }
    })
}
