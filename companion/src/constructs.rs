//! `target`, `target data`, `target update`, `target enter data` and `target exit data`.

#![expect(non_snake_case, reason = "they have libgomp's names")]

use std::cell::Cell;
use std::ffi::{c_int, c_uint};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::Ordering;

use gompx_common::base::address::DeviceAddr;
use gompx_common::link::Construct;

use crate::devices::Device;
use crate::host_table::HostTable;
use crate::maps::{Columns, EXIT_DATA, List, NOWAIT, kind};
use crate::runtime::{Pointer, served};
use crate::separate::{self, Held, Item};
use crate::zero_copy::{Directive, Plan};
use crate::{devices, fatal, host_fallback, nowait};

/// The device of a construct whose items are to be separated. A deferred one maps too late for that.
#[inline]
fn separating(number: c_int, flags: c_uint) -> Option<&'static Device> {
    let is_wanted = separate::is_wanted() && flags & (NOWAIT | EXIT_DATA) == 0;
    is_wanted.then(|| Device::named_by_construct(number)).flatten().filter(|device| !device.is_zero_copy())
}

pub unsafe extern "C" fn GOMP_target_ext(
    device: c_int,
    function: Pointer,
    count: usize,
    addresses: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
    flags: c_uint,
    depend: Pointer,
    args: Pointer,
) {
    // SAFETY: the arguments are GCC's.
    unsafe {
        host_fallback::check(device, function.addr(), || List::read(count, addresses, sizes, kinds));
        if flags & NOWAIT == 0 && !devices::may_share() && !separate::is_wanted() {
            served().GOMP_target_ext(device, function, count, addresses, sizes, kinds, flags, depend, args)
        } else {
            special_region(device, function, count, addresses, sizes, kinds, flags, depend, args)
        }
    }
}

/// Out of line, so that an ordinary region pays for none of it.
#[inline(never)]
unsafe extern "C" fn special_region(
    device: c_int,
    function: Pointer,
    count: usize,
    addresses: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
    flags: c_uint,
    depend: Pointer,
    args: Pointer,
) {
    // SAFETY: the arguments are GCC's. libgomp writes into the program's own array of addresses,
    // and copies the others if the region is deferred.
    unsafe {
        let given = List::read(count, addresses, sizes, kinds);
        let deferring = (flags & NOWAIT != 0).then(|| Device::named_by_construct(device)).flatten();
        if let Some(deferring) = deferring {
            let run_at_once = || {
                GOMP_target_ext(
                    device,
                    function,
                    count,
                    addresses,
                    sizes,
                    kinds,
                    flags & !NOWAIT,
                    depend,
                    args,
                )
            };
            // libgomp would run a region without device code on the host, and then wait for the device to end it.
            if !deferring.is_mapped(function.addr()) {
                return run_at_once();
            }
            let objection = nowait::objection(deferring, addresses, given.clone());
            if let Some(reason) = objection.or_else(|| nowait::may_lose_depend(deferring, function)) {
                run_at_once();
                return (deferring.plugin.note_undeferred)(deferring.ordinal, reason);
            }
            if !nowait::prepare() {
                return run_at_once();
            }
        }
        let pass_on = |count, addresses, sizes, kinds| {
            served().GOMP_target_ext(device, function, count, addresses, sizes, kinds, flags, depend, args)
        };
        let launch = |sizes, kinds| match deferring {
            // libgomp runs no other task before it returns: it defers this one if it has to wait.
            Some(deferring) => {
                deferring.has_deferred.store(true, Ordering::Relaxed);
                let construct = Construct { starts_nowait: true, ..Construct::PLAIN };
                deferring.within(construct, || pass_on(count, addresses, sizes, kinds));
            }
            None => pass_on(count, addresses, sizes, kinds),
        };
        if let Some(sharing) = Device::of_construct(device) {
            let list = Plan::new(sharing, Directive::Region, given, depend).list;
            // With either clause, libgomp may launch later or launch another region first.
            let is_next = depend.is_null() && flags & NOWAIT == 0;
            let Some(mut table) =
                (is_next && HostTable::suits(sharing)).then(|| HostTable::new(&list)).flatten()
            else {
                return launch(list.sizes.as_ptr(), list.kinds.as_ptr());
            };
            // libgomp maps nothing, but passes the slots on if the region falls back to the host.
            let slots = table.slots.as_mut_ptr();
            let construct = Construct { table: DeviceAddr::from_ptr(slots.cast()), ..Construct::PLAIN };
            return sharing.within(construct, || pass_on(0, slots, sizes, kinds));
        }
        // A region that has no device code runs on the host's data.
        match separating(device, flags).filter(|device| device.is_mapped(function.addr())) {
            Some(separating) => {
                let held = Held::new(separating, Item::all_of(given), depend);
                launch(sizes, kinds);
                held.copy_back();
            }
            None => launch(sizes, kinds),
        }
    }
}

/// A region of a library whose OpenMP runtime has no `GOMP_target_ext`.
pub unsafe extern "C" fn run_on_host(
    _device: c_int,
    function: Pointer,
    count: usize,
    addresses: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
    _flags: c_uint,
    _depend: Pointer,
    _args: Pointer,
) {
    let in_place = |(address, size, kind): Columns| match kind as u8 {
        kind::FIRSTPRIVATE => (address, size, kind),
        _ => (address, size, kind::BY_VALUE.into()),
    };
    // SAFETY: the arguments are GCC's, whose function for the host takes the table of pointers.
    unsafe {
        let table = HostTable::new(&List::read(count, addresses, sizes, kinds).map(in_place).collect());
        let mut table = table.unwrap_or_else(|| fatal("this OpenMP runtime cannot run the target region"));
        std::mem::transmute::<Pointer, unsafe extern "C" fn(*mut usize)>(function)(table.slots.as_mut_ptr());
    }
}

/// A `target data` that leaves something to do at its end.
struct OpenData {
    ending: Ending,
    /// Among all of the thread's open ones.
    depth: usize,
    outer: Option<Box<Self>>,
}

enum Ending {
    Shared { device: &'static Device, exit: Vec<Columns> },
    Held(Held),
}

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Without a destructor, whose registration would take the loader's lock.
    static INNERMOST: ManuallyDrop<Cell<Option<Box<OpenData>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

pub unsafe extern "C" fn GOMP_target_data_ext(
    device: c_int,
    count: usize,
    addresses: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
) {
    let depth = DEPTH.replace(DEPTH.get() + 1) + 1;
    // SAFETY: as in `GOMP_target_ext`.
    unsafe {
        let given = List::read(count, addresses, sizes, kinds);
        let (ending, list) = if let Some(sharing) = Device::of_construct(device) {
            let plan = Plan::new(sharing, Directive::Data, given, ptr::null_mut());
            (Ending::Shared { device: sharing, exit: plan.undone() }, plan.list)
        } else if let Some(separating) = separating(device, 0) {
            let (held, rest) = Held::for_data_region(separating, given);
            (Ending::Held(held), rest)
        } else {
            return served().GOMP_target_data_ext(device, count, addresses, sizes, kinds);
        };
        INNERMOST.with(|innermost| {
            innermost.set(Some(OpenData { ending, depth, outer: innermost.take() }.into()))
        });
        served().GOMP_target_data_ext(device, count, addresses, list.sizes.as_ptr(), list.kinds.as_ptr());
    }
}

pub unsafe extern "C" fn GOMP_target_end_data() {
    let depth = DEPTH.replace(DEPTH.get().saturating_sub(1));
    let ended = INNERMOST.with(|innermost| match innermost.take() {
        Some(mut open) if open.depth == depth => {
            innermost.set(open.outer.take());
            Some(open)
        }
        other => innermost.replace(other),
    });
    // SAFETY: the entries are those of the construct that is ending, whose data still exists.
    unsafe {
        match ended.map(|open| open.ending) {
            Some(Ending::Shared { device, exit }) => {
                // Only what has been promoted meanwhile is left.
                let list = Plan::new(device, Directive::Exit, exit.into_iter(), ptr::null_mut()).list;
                if !list.kinds.is_empty() {
                    list.enter_or_exit(device.number, EXIT_DATA);
                }
                served().GOMP_target_end_data();
            }
            Some(Ending::Held(held)) => {
                served().GOMP_target_end_data();
                held.end_data_region();
            }
            None => served().GOMP_target_end_data(),
        }
    }
}

/// libgomp is called even if no entry is left, since it handles `depend` and `nowait`.
macro_rules! stand_alone_directive {
    ($name:ident, |$flags:ident| $directive:expr) => {
        pub unsafe extern "C" fn $name(
            device: c_int,
            count: usize,
            addresses: *mut usize,
            sizes: *const usize,
            kinds: *const u16,
            mut $flags: c_uint,
            depend: Pointer,
        ) {
            // SAFETY: the arguments are GCC's, and libgomp copies the arrays if the directive is deferred.
            unsafe {
                let given = List::read(count, addresses, sizes, kinds);
                // It is deferred only to wait for a task, which with GCC's NVIDIA plugin is never a region.
                if $flags & NOWAIT != 0
                    && !depend.is_null()
                    && let Some(ours) = Device::named_by_construct(device)
                    && Device::all().iter().any(|device| device.has_deferred.load(Ordering::Relaxed))
                    && nowait::objection(ours, addresses, given.clone()).is_some()
                {
                    $flags &= !NOWAIT;
                }
                let Some(sharing) = Device::of_construct(device) else {
                    let held = separating(device, $flags)
                        .filter(|_| $directive == Directive::Enter)
                        .map(|device| Held::new(device, Item::all_of(given), depend));
                    served().$name(device, count, addresses, sizes, kinds, $flags, depend);
                    return held.into_iter().for_each(Held::let_go);
                };
                let List { mut addresses, sizes, kinds } = Plan::new(sharing, $directive, given, depend).list;
                let (count, addresses) = (kinds.len(), addresses.as_mut_ptr());
                served().$name(device, count, addresses, sizes.as_ptr(), kinds.as_ptr(), $flags, depend);
            }
        }
    };
}

stand_alone_directive!(GOMP_target_update_ext, |flags| Directive::Update);
stand_alone_directive!(GOMP_target_enter_exit_data, |flags| if flags & EXIT_DATA == 0 {
    Directive::Enter
} else {
    Directive::Exit
});
