//! The callbacks and trace records of constructs, data operations and kernels.
//!
//! Each has two callbacks: OpenMP 5.1's `_emi` form, and the older one, which is used if that is all the tool has.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr;

use gompx_capi::ompt::{self, ompt_any_record_ompt_t as Record, ompt_data_t};

use super::callbacks::registered;
use super::devices::Device;
use super::entry_points::get_unique_id;
use super::tool;
use crate::base::address::DeviceAddr;
use crate::base::clock::monotonic_nanos;
use crate::events::event::{Action, Direction, Endpoint, Timeline, Transferred, Work};
use crate::events::origin::{Execution, Operation, Origin, ToolData};
use crate::events::site::SiteKind;

/// What `ompt_get_target_info` answers.
#[derive(Clone, Copy)]
struct TargetInfo {
    device: c_int,
    target_id: u64,
    operation_id: u64,
}

thread_local! {
    /// libgomp's tasks are not known, so all of a thread's have this as their data.
    static TASK_DATA: Cell<u64> = const { Cell::new(0) };
    /// Tools expect these words even for work that belongs to no construct.
    static NO_CONSTRUCT: ToolData = ToolData::default();
    /// The scopes that the thread is in. The list holds memory only while there are any.
    static SCOPES: ManuallyDrop<RefCell<Vec<TargetInfo>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

pub extern "C" fn get_target_info(
    device: Option<&mut u64>,
    target: Option<&mut u64>,
    operation: Option<&mut u64>,
) -> c_int {
    // A tool may ask from a signal handler.
    let Some(info) = SCOPES.with(|scopes| scopes.try_borrow().ok()?.last().copied()) else { return 0 };
    for (place, value) in
        [(device, info.device as u64), (target, info.target_id), (operation, info.operation_id)]
    {
        place.into_iter().for_each(|place| *place = value);
    }
    1
}

pub fn announce(device: &Device, endpoint: Endpoint, action: Action, origin: Origin) {
    let scope = Scope { device, endpoint, origin };
    match action {
        Action::Construct => {
            if let Some((construct, kind)) = origin.construct.and_then(|it| Some((it, target_kind(it)?))) {
                scope.target(construct, kind);
            }
        }
        Action::Submit { teams } => scope.operation(|| scope.submit(teams)),
        Action::Allocate { .. } | Action::Free { .. } | Action::Transfer { .. } => {
            DataOp::of(device, action).inspect(|it| scope.operation(|| scope.data_op(it)));
        }
        Action::Kernel { .. } => {}
    }
}

/// Records a kernel or copy, with the time that it took on the device.
pub fn trace(device: &Device, timeline: Timeline, time: Range<u64>, work: Work, origin: Origin) {
    let scope = Scope { device, endpoint: Endpoint::End, origin };
    match work {
        Work::Kernel { shape, .. } => {
            let Operation { id, requested_teams, .. } = origin.operation.get();
            let target_kernel = ompt::ompt_record_target_kernel_t {
                host_op_id: id,
                requested_num_teams: requested_teams,
                granted_num_teams: shape.geometry().teams,
                end_time: time.end,
            };
            scope.record(ompt::ompt_callback_target_submit, time.start, Record { target_kernel });
        }
        Work::Transfer { copy, .. } => {
            let action = Action::Transfer { copy, is_queued: timeline != Timeline::Synchronous };
            DataOp::of(device, action).inspect(|it| scope.record_data_op(it, time));
        }
        Work::Open | Work::Load { .. } => {}
    }
}

/// `None` for a routine, which is no construct, and for a wait.
fn target_kind(construct: &Execution) -> Option<ompt::ompt_target_t> {
    let [plain, nowait] = match construct.directive.kind {
        SiteKind::Region => [ompt::ompt_target, ompt::ompt_target_nowait],
        SiteKind::DataStart | SiteKind::EnterData => {
            [ompt::ompt_target_enter_data, ompt::ompt_target_enter_data_nowait]
        }
        SiteKind::DataEnd | SiteKind::ExitData => {
            [ompt::ompt_target_exit_data, ompt::ompt_target_exit_data_nowait]
        }
        SiteKind::Update => [ompt::ompt_target_update, ompt::ompt_target_update_nowait],
        _ => return None,
    };
    Some(if construct.is_async { nowait } else { plain })
}

struct DataOp {
    kind: ompt::ompt_target_data_op_t,
    /// Each end is an address and a device's number.
    from: (*mut c_void, c_int),
    to: (*mut c_void, c_int),
    bytes: usize,
}

impl DataOp {
    /// `None` for a fill or a copy within the device, for which OpenMP 5.1 has no kind. Tools read the host's
    /// end of a transfer, so neither can pass for one.
    fn of(device: &Device, action: Action) -> Option<Self> {
        let on_device = |address: DeviceAddr| (address.as_ptr(), device.number);
        let on_host = |address: DeviceAddr| (address.as_ptr(), tool::device_count());
        // libgomp allocates one block for all of a construct's new data, so a block has no host address.
        let nowhere = on_host(DeviceAddr::NULL);
        let (kind, from, to, bytes) = match action {
            Action::Allocate { block } => {
                (ompt::ompt_target_data_alloc, nowhere, on_device(block.start), block.len)
            }
            Action::Free { block } => {
                (ompt::ompt_target_data_delete, on_device(block.start), nowhere, block.len)
            }
            Action::Transfer { copy: Transferred { direction, bytes, to, from }, is_queued } => {
                match direction {
                    Direction::ToDevice => {
                        let kinds = [
                            ompt::ompt_target_data_transfer_to_device,
                            ompt::ompt_target_data_transfer_to_device_async,
                        ];
                        (kinds[usize::from(is_queued)], on_host(from), on_device(to), bytes)
                    }
                    Direction::FromDevice => {
                        let kinds = [
                            ompt::ompt_target_data_transfer_from_device,
                            ompt::ompt_target_data_transfer_from_device_async,
                        ];
                        (kinds[usize::from(is_queued)], on_device(from), on_host(to), bytes)
                    }
                    Direction::WithinDevice | Direction::Fill => return None,
                }
            }
            _ => return None,
        };
        Some(Self { kind, from, to, bytes: bytes as usize })
    }
}

/// The beginning or end of something that a thread does for a device.
struct Scope<'a> {
    device: &'a Device,
    endpoint: Endpoint,
    origin: Origin<'a>,
}

impl Scope<'_> {
    fn target(&self, construct: &Execution, kind: ompt::ompt_target_t) {
        let (endpoint, number, code) = (self.ompt_endpoint(), self.device.number, self.code());
        let task_data = TASK_DATA.with(Cell::as_ptr).cast();
        if self.endpoint == Endpoint::Begin {
            // SAFETY: no other thread has the construct yet.
            unsafe { construct.tool.id.get().write(get_unique_id()) };
        }
        // SAFETY: those are the events' types, and the words last as long as the construct's work.
        self.in_scope(false, || unsafe {
            let emi: ompt::ompt_callback_target_emi_t = registered(ompt::ompt_callback_target_emi);
            let plain: ompt::ompt_callback_target_t = registered(ompt::ompt_callback_target);
            let [target_task_data, target_data] = self.tool_data();
            match (emi, plain) {
                (Some(emi), _) => emi(kind, endpoint, number, task_data, target_task_data, target_data, code),
                (None, Some(plain)) => plain(kind, endpoint, number, task_data, self.target_id(), code),
                (None, None) => {}
            }
        });
        let target = ompt::ompt_record_target_t {
            kind,
            endpoint,
            device_num: number,
            task_id: TASK_DATA.get(),
            target_id: self.target_id(),
            codeptr_ra: code,
        };
        self.record(ompt::ompt_callback_target, monotonic_nanos(), Record { target });
    }

    /// Gives an operation its id as it begins. An `_emi` callback may put the tool's own in its place.
    fn operation(&self, call_back: impl FnOnce()) {
        if self.endpoint == Endpoint::Begin {
            let (id, thread, start) = (get_unique_id(), thread_id(), monotonic_nanos());
            self.origin.operation.set(Operation { id, thread, start, ..self.origin.operation.get() });
        }
        self.in_scope(true, call_back);
    }

    fn data_op(&self, operation: &DataOp) {
        let (&DataOp { kind, from, to, bytes }, code) = (operation, self.code());
        let is_memory = [ompt::ompt_target_data_alloc, ompt::ompt_target_data_delete].contains(&kind);
        if is_memory && self.endpoint == Endpoint::End {
            self.record_data_op(operation, self.origin.operation.get().start..monotonic_nanos());
        }
        // The older callback comes once, and for an allocation not until the address is known.
        let is_due = (self.endpoint == Endpoint::End) == (kind == ompt::ompt_target_data_alloc);
        // SAFETY: as in `target`.
        unsafe {
            let emi: ompt::ompt_callback_target_data_op_emi_t =
                registered(ompt::ompt_callback_target_data_op_emi);
            let plain: ompt::ompt_callback_target_data_op_t = registered(ompt::ompt_callback_target_data_op);
            let ([task, target], id) = (self.tool_data(), self.operation_id());
            match (emi, plain) {
                (Some(emi), _) => {
                    emi(self.ompt_endpoint(), task, target, id, kind, from.0, from.1, to.0, to.1, bytes, code)
                }
                (None, Some(plain)) if is_due => {
                    plain(self.target_id(), *id, kind, from.0, from.1, to.0, to.1, bytes, code)
                }
                _ => {}
            }
        }
    }

    fn submit(&self, teams: u32) {
        self.origin.operation.set(Operation { requested_teams: teams, ..self.origin.operation.get() });
        // SAFETY: as in `target`.
        unsafe {
            let emi: ompt::ompt_callback_target_submit_emi_t =
                registered(ompt::ompt_callback_target_submit_emi);
            let plain: ompt::ompt_callback_target_submit_t = registered(ompt::ompt_callback_target_submit);
            let ([_, target_data], id) = (self.tool_data(), self.operation_id());
            match (emi, plain) {
                (Some(emi), _) => emi(self.ompt_endpoint(), target_data, id, teams),
                (None, Some(plain)) if self.endpoint == Endpoint::Begin => {
                    plain(self.target_id(), *id, teams)
                }
                _ => {}
            }
        }
    }

    /// Keeps the answer of `ompt_get_target_info` true from the first callback of a pair to the second.
    fn in_scope(&self, is_operation: bool, call_back: impl FnOnce()) {
        let info = || TargetInfo {
            device: self.device.number,
            target_id: self.target_id(),
            operation_id: if is_operation { self.origin.operation.get().id } else { 0 },
        };
        SCOPES.with(|scopes| {
            if self.endpoint == Endpoint::Begin {
                scopes.borrow_mut().push(info());
            }
            call_back();
            let mut scopes = scopes.borrow_mut();
            scopes.pop();
            match self.endpoint {
                Endpoint::Begin => scopes.push(info()),
                Endpoint::End if scopes.is_empty() => *scopes = Vec::new(),
                Endpoint::End => {}
            }
        });
    }

    fn record_data_op(&self, &DataOp { kind, from, to, bytes }: &DataOp, time: Range<u64>) {
        let target_data_op = ompt::ompt_record_target_data_op_t {
            host_op_id: self.origin.operation.get().id,
            optype: kind,
            src_addr: from.0,
            src_device_num: from.1,
            dest_addr: to.0,
            dest_device_num: to.1,
            bytes,
            end_time: time.end,
            codeptr_ra: self.code(),
        };
        self.record(ompt::ompt_callback_target_data_op, time.start, Record { target_data_op });
    }

    fn record(&self, type_: ompt::ompt_callbacks_t, time: u64, record: Record) {
        self.device.tracing.add(type_, |type_| {
            let is_construct = [ompt::ompt_callback_target, ompt::ompt_callback_target_emi].contains(&type_);
            let thread_id = if is_construct { thread_id() } else { self.origin.operation.get().thread };
            ompt::ompt_record_ompt_t { type_, time, thread_id, target_id: self.target_id(), record }
        });
    }

    fn ompt_endpoint(&self) -> ompt::ompt_scope_endpoint_t {
        if self.endpoint == Endpoint::Begin { ompt::ompt_scope_begin } else { ompt::ompt_scope_end }
    }

    fn code(&self) -> *const c_void {
        ptr::with_exposed_provenance(self.origin.directive().map_or(0, |directive| directive.code))
    }

    /// The target task's data and the construct's.
    fn tool_data(&self) -> [*mut ompt_data_t; 2] {
        let words = |data: &ToolData| [data.target_task_data.get().cast(), data.target_data.get().cast()];
        self.origin.construct.map_or_else(|| NO_CONSTRUCT.with(words), |construct| words(&construct.tool))
    }

    /// The tool's own id for the construct if it has set one, and otherwise ours.
    fn target_id(&self) -> u64 {
        // SAFETY: see `ToolData`.
        let ids = |it: &Execution| unsafe { [*it.tool.target_data.get(), *it.tool.id.get()] };
        self.origin.construct.into_iter().flat_map(ids).find(|&id| id != 0).unwrap_or(0)
    }

    fn operation_id(&self) -> *mut u64 {
        // SAFETY: the field is within the cell.
        unsafe { &raw mut (*self.origin.operation.as_ptr()).id }
    }
}

fn thread_id() -> u64 {
    // SAFETY: takes no argument. glibc has a function for it only since 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}
