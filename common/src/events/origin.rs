//! Which construct a piece of work belongs to. Work that is queued takes that along to the thread that ends it.

use std::cell::{Cell, UnsafeCell};
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::event::{Action, DeviceId, Endpoint, Event, Text};
use super::site::Site;
use super::source::{self, Directive};
use super::{has_files, is_on, record};
use crate::base::fork::ForkMutex;

/// One execution of a directive.
#[repr(C)]
pub struct Execution {
    pub directive: &'static Directive,
    pub is_async: bool,
    pub tool: ToolData,
    device: DeviceId,
    /// A region's host function, or zero.
    function: usize,
    outer: Option<Arc<Self>>,
}

/// The words that OMPT keeps for a construct.
#[repr(C)]
#[derive(Default)]
pub struct ToolData {
    pub id: UnsafeCell<u64>,
    pub target_data: UnsafeCell<u64>,
    pub target_task_data: UnsafeCell<u64>,
}

// SAFETY: they are written as the construct begins, before another thread can have it. Whatever else a tool
// does with its two is for the tool to synchronise.
unsafe impl Sync for ToolData {}

/// What is kept from the call that starts a copy or a kernel, for the record of its end.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Operation {
    /// The name of what is copied, or empty.
    pub variable: Text<'static>,
    /// This and the rest are OMPT's.
    pub id: u64,
    pub thread: u64,
    pub start: u64,
    pub requested_teams: u32,
}

impl Operation {
    const NONE: Self = Self { variable: Text::new(""), id: 0, thread: 0, start: 0, requested_teams: 0 };
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// `None` without the companion, and in a deferred data directive, which libgomp runs unannounced.
    pub construct: Option<&'a Execution>,
    pub operation: &'a Cell<Operation>,
}

impl Origin<'_> {
    pub fn directive(self) -> Option<&'static Directive> {
        self.construct.map(|construct| construct.directive)
    }

    pub fn variable(self) -> Option<&'static str> {
        Some(self.operation.get().variable.as_str()).filter(|name| !name.is_empty())
    }
}

struct Thread {
    innermost: Cell<Option<Arc<Execution>>>,
    /// Differs from `innermost` while the thread works for a construct that has returned.
    current: Cell<Option<Arc<Execution>>>,
    operation: Cell<Operation>,
}

thread_local! {
    /// Without a destructor, whose registration would take the loader's lock.
    static THREAD: ManuallyDrop<Thread> = const {
        ManuallyDrop::new(Thread {
            innermost: Cell::new(None),
            current: Cell::new(None),
            operation: Cell::new(Operation::NONE),
        })
    };
}

/// The latest execution of each `nowait` region, by its host function.
static DEFERRED: ForkMutex<BTreeMap<usize, Arc<Execution>>> = ForkMutex::new(BTreeMap::new());

fn cloned(cell: &Cell<Option<Arc<Execution>>>) -> Option<Arc<Execution>> {
    let value = cell.take();
    cell.set(value.clone());
    value
}

/// Looks at the origin of the work that this thread is doing.
pub(super) fn with_current<T>(look: impl FnOnce(Origin) -> T) -> T {
    THREAD.with(|thread| {
        look(Origin { construct: cloned(&thread.current).as_deref(), operation: &thread.operation })
    })
}

pub fn begin_construct(device: DeviceId, site: &Site) {
    let (directive, is_async, function) = (Directive::of(site), site.is_async, site.function);
    let outer = THREAD.with(|thread| thread.innermost.take());
    let execution =
        Arc::new(Execution { directive, is_async, tool: ToolData::default(), device, function, outer });
    THREAD.with(|thread| thread.innermost.set(Some(execution.clone())));
    return_to_innermost();
    announce(device, Endpoint::Begin, Action::Construct);
    if is_async && function != 0 && !site.is_openacc {
        DEFERRED.lock().insert(function, execution);
    }
}

pub fn end_construct() {
    let Some(execution) = THREAD.with(|thread| cloned(&thread.innermost)) else { return };
    return_to_innermost();
    announce(execution.device, Endpoint::End, Action::Construct);
    THREAD.with(|thread| thread.innermost.set(execution.outer.clone()));
    return_to_innermost();
}

/// libgomp turns to the region with this host function. If it has `nowait`, that may be long after its
/// construct has returned, on any thread, and within another construct.
#[inline]
pub fn enter_region(function: impl FnOnce() -> usize) {
    if is_on() {
        turn_to(function());
    }
}

/// libgomp has done all that it will for that region, for now.
#[inline]
pub fn leave_region() {
    if is_on() {
        return_to_innermost();
    }
}

#[cold]
fn turn_to(function: usize) {
    THREAD.with(|thread| {
        let own = cloned(&thread.innermost).filter(|it| function == 0 || it.function == function);
        thread.current.set(own.or_else(|| DEFERRED.lock().get(&function).cloned()));
    })
}

#[cold]
fn return_to_innermost() {
    THREAD.with(|thread| thread.current.set(cloned(&thread.innermost)));
}

fn announce(device: DeviceId, endpoint: Endpoint, action: Action) {
    with_current(|origin| record(|| Event::Scope { device, endpoint, action, origin }));
}

/// Something that a thread has begun for a device. It ends as this is dropped.
pub struct Scope<'a> {
    device: DeviceId,
    action: Action<'a>,
    /// A copy may wait for a queue, and so run libgomp's callbacks, which free memory.
    outer: Operation,
}

impl<'a> Scope<'a> {
    /// In a box, so that a caller which records nothing holds only a null pointer.
    #[cold]
    #[inline(never)]
    pub(super) fn begin(device: DeviceId, action: Action<'a>) -> Box<Self> {
        let outer = THREAD.with(|thread| thread.operation.get());
        let operation = match action {
            Action::Transfer { copy, .. } if has_files() => {
                let name = copy.host().and_then(|host| source::variable_at(host.0, copy.bytes));
                Operation { variable: name.unwrap_or_default().into(), ..Operation::NONE }
            }
            // It goes on with what was submitted.
            Action::Kernel { .. } => outer,
            _ => Operation::NONE,
        };
        THREAD.with(|thread| thread.operation.set(operation));
        announce(device, Endpoint::Begin, action);
        Box::new(Self { device, action, outer })
    }

    /// Its end will tell what has become known meanwhile.
    pub fn amend(&mut self, action: Action<'a>) {
        self.action = action;
    }
}

impl Drop for Scope<'_> {
    #[cold]
    fn drop(&mut self) {
        announce(self.device, Endpoint::End, self.action);
        THREAD.with(|thread| thread.operation.set(self.outer));
    }
}

/// The origin of work that another thread will do or end. It is empty if nothing is recorded.
pub struct Handover(Option<Box<(Option<Arc<Execution>>, Operation)>>);

impl Handover {
    #[inline]
    pub fn of_current_work() -> Self {
        Self(
            is_on()
                .then(|| THREAD.with(|thread| Box::new((cloned(&thread.current), thread.operation.get())))),
        )
    }

    #[inline]
    pub fn resume<T>(self, work: impl FnOnce() -> T) -> T {
        let swap = |(construct, operation)| {
            THREAD.with(|thread| (thread.current.replace(construct), thread.operation.replace(operation)))
        };
        let before = self.0.map(|origin| swap(*origin));
        let result = work();
        before.map(swap);
        result
    }
}
