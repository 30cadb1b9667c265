//! Reads the arguments of OpenMP's directives and routines.

use std::ffi::c_uint;

use gompx_common::link::SiteKind;

use super::arguments::Arguments;
use super::{Call, CopyEnd, Operands, Waits};
use crate::devices::Device;
use crate::maps::{EXIT_DATA, NOWAIT, kind};
use crate::runtime::Function;

pub fn is_observed(function: Function) -> bool {
    use Function::*;
    matches!(
        function,
        GOMP_target_ext
            | GOMP_target_data_ext
            | GOMP_target_end_data
            | GOMP_target_update_ext
            | GOMP_target_enter_exit_data
            | omp_target_alloc
            | omp_target_free
            | omp_target_associate_ptr
            | omp_target_disassociate_ptr
            | omp_target_memcpy
            | omp_target_memcpy_async
            | omp_target_memcpy_rect
            | omp_target_memcpy_rect_async
    ) || is_task_wait(function)
}

pub fn is_task_wait(function: Function) -> bool {
    matches!(function, Function::GOMP_taskwait | Function::GOMP_taskgroup_end)
}

/// # Safety
/// The arguments are those of a call of `function`, which is one of those above.
pub unsafe fn decode(function: Function, arguments: &mut Arguments) -> Call {
    use Function::*;
    let routine = |kind| Call::new(kind, function.name());
    // SAFETY: by the caller; each arm follows the function's prototype.
    unsafe {
        match function {
            GOMP_target_ext => {
                let (number, function, entries) = (arguments.int(), arguments.word(), arguments.list());
                let [flags, depend, _launch] = arguments.words();
                let device = Device::named_by_construct(number).filter(|device| device.is_mapped(function));
                Call {
                    device,
                    function,
                    entries,
                    ..task(Call::new(SiteKind::Region, c"target"), flags, depend)
                }
            }
            GOMP_target_data_ext => {
                let (device, entries) = (Device::named_by_construct(arguments.int()), arguments.list());
                Call { device, entries, ..Call::new(SiteKind::DataStart, c"target data") }
            }
            GOMP_taskwait | GOMP_taskgroup_end => {
                Call { waits: Waits::All, ..Call::new(SiteKind::Wait, c"taskwait") }
            }
            GOMP_target_end_data => Call::new(SiteKind::DataEnd, c"end target data"),
            GOMP_target_update_ext | GOMP_target_enter_exit_data => {
                let (device, entries) = (Device::named_by_construct(arguments.int()), arguments.list());
                let [flags, depend] = arguments.words();
                let call = match function {
                    GOMP_target_update_ext => Call::new(SiteKind::Update, c"target update"),
                    _ if flags as c_uint & EXIT_DATA == 0 => {
                        Call::new(SiteKind::EnterData, c"target enter data")
                    }
                    _ => Call::new(SiteKind::ExitData, c"target exit data"),
                };
                Call { device, entries, ..task(call, flags, depend) }
            }
            omp_target_alloc => {
                let operands = Operands::Alloc { bytes: arguments.word() };
                Call { operands, device: Device::numbered(arguments.int()), ..routine(SiteKind::Alloc) }
            }
            omp_target_free => {
                let operands = Operands::Free { block: arguments.word() };
                Call { operands, device: Device::numbered(arguments.int()), ..routine(SiteKind::Free) }
            }
            omp_target_associate_ptr => {
                let [host, block, size, offset] = arguments.words();
                Call {
                    entries: vec![(host, size, kind::ALLOC.into())],
                    operands: Operands::Associate { on_device: block.wrapping_add(offset) },
                    device: Device::numbered(arguments.int()),
                    ..routine(SiteKind::Associate)
                }
            }
            omp_target_disassociate_ptr => {
                let entries = vec![(arguments.word(), 0, kind::DELETE.into())];
                Call { entries, device: Device::numbered(arguments.int()), ..routine(SiteKind::Disassociate) }
            }
            _ => copy(function, arguments),
        }
    }
}

fn task(call: Call, flags: usize, depend: usize) -> Call {
    Call { is_nowait: flags as c_uint & NOWAIT != 0, has_depend: depend != 0, ..call }
}

/// # Safety
/// The arguments are those of `function`, one of the four `omp_target_memcpy` routines.
unsafe fn copy(function: Function, arguments: &mut Arguments) -> Call {
    use Function::*;
    let is_rectangle = matches!(function, omp_target_memcpy_rect | omp_target_memcpy_rect_async);
    let is_nowait = matches!(function, omp_target_memcpy_async | omp_target_memcpy_rect_async);
    // SAFETY: by the caller. Without arrays, a call only asks how many dimensions there may be.
    unsafe {
        let [to, from, size] = arguments.words();
        let (bytes, offsets) = if is_rectangle {
            let (rank, [volume, ..]) = (arguments.int(), arguments.words::<5>());
            let rank = if to == 0 || from == 0 || volume == 0 { 0 } else { rank.max(0) as usize };
            let lengths = (0..rank).map(|axis| *(volume as *const usize).add(axis));
            (if rank == 0 { 0 } else { lengths.fold(size, usize::saturating_mul) }, [0, 0])
        } else {
            (size, arguments.words())
        };
        let devices = [arguments.int(), arguments.int()].map(Device::numbered);
        let has_depend = is_nowait && arguments.words::<2>()[0] as c_uint != 0;
        let end = |address: usize, side: usize| CopyEnd {
            address: address.wrapping_add(offsets[side]),
            is_on_device: devices[side].is_some(),
        };
        let (to, from) = (end(to, 0), end(from, 1));
        let operands = if is_rectangle {
            Operands::CopyRectangle { to, from, bytes }
        } else {
            Operands::Copy { to, from, bytes }
        };
        let device = devices[0].or(devices[1]);
        Call { device, operands, is_nowait, has_depend, ..Call::new(SiteKind::Copy, function.name()) }
    }
}
