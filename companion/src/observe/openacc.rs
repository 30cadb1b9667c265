//! Reads the arguments of OpenACC's directives and routines.

use std::ffi::c_int;

use gompx_common::link::SiteKind;

use super::arguments::Arguments;
use super::{Call, CopyEnd, Operands, Queue, Waits};
use crate::devices::Device;
use crate::maps::{Columns, kind};
use crate::runtime::Function;

/// A directive's first argument is this, inverted, when neither `if` nor `self` keeps it on the host.
const NO_FLAGS: c_int = 0;

/// The keys of a compute construct's variadic arguments: a code in the top 4 bits, and a 16-bit operand.
mod launch {
    pub const DIMENSIONS: u32 = 1;
    pub const ASYNC: u32 = 2;
    pub const WAIT: u32 = 3;
    /// As the operand of `ASYNC`, it says that the queue is the next argument.
    pub const IN_NEXT: u32 = 0xffff;
}

pub fn is_observed(function: Function) -> bool {
    let name = function.name().to_bytes();
    name.starts_with(b"GOACC_") || name.starts_with(b"acc_") && !is_query(function)
}

fn is_query(function: Function) -> bool {
    use Function::*;
    matches!(function, acc_get_device_type | acc_get_device_num | acc_deviceptr)
}

/// # Safety
/// The arguments are those of a call of `function`, which is observed.
pub unsafe fn decode(function: Function, arguments: &mut Arguments) -> Call {
    use Function::*;
    // SAFETY: by the caller; each arm follows the function's prototype.
    unsafe {
        let call = match function {
            GOACC_data_end => return Call::new(SiteKind::DataEnd, c"acc end data"),
            GOACC_wait => {
                let (queue, count) = (Queue::of(arguments.int()), arguments.int());
                let waits = if count == 0 { Waits::All } else { wait_clause(count, arguments) };
                Call { queue, waits, ..Call::new(SiteKind::Wait, c"acc wait") }
            }
            _ if function.name().to_bytes().starts_with(b"acc_") => routine(function, arguments),
            _ => {
                let is_offloaded = !arguments.int() == NO_FLAGS;
                let device = is_offloaded.then(Device::of_openacc).flatten();
                return Call { device, ..directive(function, arguments) };
            }
        };
        Call { device: Device::of_openacc(), ..call }
    }
}

/// # Safety
/// The arguments are those that follow the directive's flags.
unsafe fn directive(function: Function, arguments: &mut Arguments) -> Call {
    use Function::*;
    // SAFETY: by the caller.
    unsafe {
        if function == GOACC_parallel_keyed {
            let (function, entries) = (arguments.word(), arguments.list());
            let (queue, waits) = launch_keys(arguments);
            return Call { function, entries, queue, waits, ..Call::new(SiteKind::Region, c"acc compute") };
        }
        let entries = arguments.list();
        let call = match function {
            GOACC_data_start => return Call { entries, ..Call::new(SiteKind::DataStart, c"acc data") },
            GOACC_declare => {
                let kind = if unmaps(&entries) { SiteKind::ExitData } else { SiteKind::EnterData };
                return Call { entries, ..Call::new(kind, c"acc declare") };
            }
            GOACC_update => Call::new(SiteKind::Update, c"acc update"),
            GOACC_enter_data => Call::new(SiteKind::EnterData, c"acc enter data"),
            GOACC_enter_exit_data if !unmaps(&entries) => Call::new(SiteKind::EnterData, c"acc enter data"),
            _ => Call::new(SiteKind::ExitData, c"acc exit data"),
        };
        let (queue, count) = (Queue::of(arguments.int()), arguments.int());
        Call { entries, queue, waits: wait_clause(count, arguments), ..call }
    }
}

/// `declare` and GCC 11's `enter data` and `exit data` show their direction only by their entries.
fn unmaps(entries: &[Columns]) -> bool {
    use kind::*;
    entries
        .iter()
        .any(|entry| matches!(entry.2 as u8, FROM | FORCE_FROM | RELEASE | DELETE | DETACH | FORCE_DETACH))
}

/// # Safety
/// The next arguments are a compute construct's keyed ones.
unsafe fn launch_keys(arguments: &mut Arguments) -> (Option<Queue>, Waits) {
    let (mut queue, mut waits) = (None, Waits::For(Vec::new()));
    // SAFETY: by the caller; each key says how many arguments follow it.
    unsafe {
        loop {
            let key = arguments.int() as u32;
            match (key >> 28, key & 0xffff) {
                (launch::DIMENSIONS, mask) => (0..(mask & 7).count_ones()).for_each(|_| _ = arguments.int()),
                (launch::ASYNC, launch::IN_NEXT) => queue = Queue::of(arguments.int()),
                (launch::ASYNC, number) => queue = Queue::of(number as c_int),
                (launch::WAIT, count) => waits = wait_clause(count as c_int, arguments),
                // Zero ends the list, and libgomp dies of any other key.
                _ => return (queue, waits),
            }
        }
    }
}

/// In a clause, unlike in a routine, the default queue's number stands for all queues.
///
/// # Safety
/// The call has `count` more arguments.
unsafe fn wait_clause(count: c_int, arguments: &mut Arguments) -> Waits {
    // SAFETY: by the caller.
    let queues = Vec::from_iter((0..count).filter_map(|_| Queue::of(unsafe { arguments.int() })));
    if queues.contains(&Queue::DEFAULT) { Waits::All } else { Waits::For(queues) }
}

/// # Safety
/// The arguments are those of `function`, an `acc_*` routine.
unsafe fn routine(function: Function, arguments: &mut Arguments) -> Call {
    use SiteKind::*;
    let name = function.name().to_str().unwrap_or_default();
    let synchronous = name.strip_suffix("_async");
    let new = |kind| Call::new(kind, function.name());
    // SAFETY: by the caller; each arm follows the routine's prototype.
    let call = unsafe {
        let range = |arguments: &mut Arguments, site, kind: u8| {
            let [address, size] = arguments.words();
            Call { entries: vec![(address, size, kind.into())], ..new(site) }
        };
        let pointer = |arguments: &mut Arguments, site, kind: u8| Call {
            entries: vec![(arguments.word(), 0, kind.into())],
            ..new(site)
        };
        let copy = |arguments: &mut Arguments, to_device, from_device| {
            let [to, from, bytes] = arguments.words();
            let to = CopyEnd { address: to, is_on_device: to_device };
            let from = CopyEnd { address: from, is_on_device: from_device };
            Call { operands: Operands::Copy { to, from, bytes }, ..new(Copy) }
        };
        let one_queue = |arguments: &mut Arguments| Waits::For(Vec::from_iter(Queue::of(arguments.int())));
        match synchronous.unwrap_or(name) {
            "acc_copyin" | "acc_pcopyin" | "acc_present_or_copyin" => range(arguments, EnterData, kind::TO),
            "acc_create" | "acc_pcreate" | "acc_present_or_create" => {
                range(arguments, EnterData, kind::ALLOC)
            }
            "acc_copyout" => range(arguments, ExitData, kind::FROM),
            "acc_copyout_finalize" => range(arguments, ExitData, kind::FORCE_FROM),
            "acc_delete" => range(arguments, ExitData, kind::RELEASE),
            "acc_delete_finalize" => range(arguments, ExitData, kind::DELETE),
            "acc_update_device" => range(arguments, Update, kind::FORCE_TO),
            "acc_update_self" => range(arguments, Update, kind::FORCE_FROM),
            "acc_attach" => pointer(arguments, EnterData, kind::ATTACH),
            "acc_detach" => pointer(arguments, ExitData, kind::DETACH),
            "acc_detach_finalize" => pointer(arguments, ExitData, kind::FORCE_DETACH),
            "acc_map_data" => {
                let [host, on_device, size] = arguments.words();
                let entries = vec![(host, size, kind::ALLOC.into())];
                Call { entries, operands: Operands::Associate { on_device }, ..new(Associate) }
            }
            "acc_unmap_data" => pointer(arguments, Disassociate, kind::DELETE),
            "acc_malloc" => Call { operands: Operands::Alloc { bytes: arguments.word() }, ..new(Alloc) },
            "acc_free" => Call { operands: Operands::Free { block: arguments.word() }, ..new(Free) },
            "acc_memcpy_to_device" => copy(arguments, true, false),
            "acc_memcpy_from_device" => copy(arguments, false, true),
            "acc_memcpy_device" => copy(arguments, true, true),
            "acc_wait" | "acc_async_wait" => Call { waits: one_queue(arguments), ..new(Wait) },
            "acc_wait_all" | "acc_async_wait_all" => Call { waits: Waits::All, ..new(Wait) },
            "acc_async_test" => Call { waits: one_queue(arguments), ..new(Test) },
            "acc_async_test_all" => Call { waits: Waits::All, ..new(Test) },
            other => unreachable!("{other} is not exported"),
        }
    };
    // SAFETY: an `_async` routine takes its queue last.
    Call { queue: synchronous.and_then(|_| Queue::of(unsafe { arguments.int() })), ..call }
}
