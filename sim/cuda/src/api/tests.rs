//! The API as a program uses it. The tests share one driver, and each has its own contexts.
//! `testsuite/programs/cuda/probe.c` has more misuse, including what needs a process of its own.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every call follows the CUDA API's contract")]

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUjit_option::*;
use cudarc::driver::sys::CUmem_advise::*;
use cudarc::driver::sys::CUpointer_attribute::*;
use gompx_sim_core::machine::Machine;

use super::context::*;
use super::copy::*;
use super::device::*;
use super::launch::*;
use super::memory::*;
use super::migration::*;
use super::module::*;
use super::stream::*;
use super::*;
use crate::driver::Driver;

const DEFAULT: Handle = Handle::NULL;
const INCREMENT: &CStr = c".version 7.3 .target sm_52 .address_size 64 .global .u32 step = 1;
    .visible .entry increment (.param .u64 p) {
        .reg .u64 %p; .reg .u32 %s; ld.param.u64 %p, [p]; ld.global.u32 %s, [step]; red.add.u32 [%p], %s; }";

/// Makes a call that must succeed.
macro_rules! ok {
    ($call:expr) => {
        assert_eq!(unsafe { $call }, CUDA_SUCCESS)
    };
}

macro_rules! fails {
    ($call:expr, $error:ident) => {
        assert_eq!(unsafe { $call }, $error)
    };
}

/// Makes a call that must succeed, and gives what it stored through its first parameter.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        let mut out = MaybeUninit::uninit();
        ok!($function(Some(&mut out), $($argument),*));
        unsafe { out.assume_init() }
    }};
}

fn new_driver(visible: Option<&str>) -> Result<Driver> {
    Driver::new(&Machine::load("nvidia-mixed").unwrap(), visible, 0)
}

fn new_context(device: i32) -> Handle {
    Driver::start_with(|| new_driver(None)).unwrap();
    get!(cuCtxCreate_v2(0, device))
}

fn increment() -> Handle {
    let module = get!(cuModuleLoadData(Text(INCREMENT.as_ptr())));
    get!(cuModuleGetFunction(module, Text(c"increment".as_ptr())))
}

fn launch(kernel: Handle, stream: Handle, shared: u32, pointer: u64) -> CUresult {
    unsafe {
        cuLaunchKernel(
            kernel,
            1,
            1,
            1,
            1,
            1,
            1,
            shared,
            stream,
            [(&raw const pointer).cast()].as_ptr(),
            null(),
        )
    }
}

fn pinned(value: u32) -> u64 {
    let address = get!(cuMemHostAlloc(4, 0));
    poke(address, value);
    address
}

fn poke(address: u64, value: u32) {
    unsafe { (address as *mut u32).write_volatile(value) }
}

fn peek(address: u64) -> u32 {
    unsafe { (address as *const u32).read_volatile() }
}

fn download(address: u64) -> u32 {
    let mut value = 0_u32;
    ok!(cuMemcpyDtoH_v2(&raw mut value as u64, address, 4));
    value
}

/// Checks what deferred work looks like. Work that nobody waits for starts by itself in the end,
/// so a wrong answer from a run that the system held up does not count.
fn while_deferred<T: PartialEq + std::fmt::Debug>(expected: T, scenario: impl Fn() -> T) {
    loop {
        let start = Instant::now();
        let seen = scenario();
        if seen == expected || start.elapsed() < Duration::from_millis(100) {
            return assert_eq!(seen, expected);
        }
    }
}

#[test]
fn attributes_follow_the_kind_of_host_memory() {
    new_context(0);
    let row = |device| {
        [
            CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
            CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
            CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
            CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED,
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        ]
        .map(|attribute| get!(cuDeviceGetAttribute(attribute as u32, device)))
    };
    assert_eq!([0, 1, 2].map(row), [[0, 0, 1, 0, 2], [1, 1, 1, 1, 4], [1, 0, 1, 0, 3]]);
}

#[test]
fn visible_devices_keep_their_identity() {
    let buses = |list| {
        new_driver(Some(list)).map(|driver| Vec::from_iter(driver.devices.iter().map(|d| d.pci_bus())))
    };
    assert_eq!(buses("2,GPU-01"), Ok(vec![3, 1]));
    assert_eq!(buses(""), Err(CUDA_ERROR_NO_DEVICE));
}

#[test]
fn only_some_devices_reach_pageable_memory() {
    for (device, status, after) in [(0, CUDA_ERROR_ILLEGAL_ADDRESS, 5), (1, CUDA_SUCCESS, 6)] {
        let (context, mut value) = (new_context(device), 5_u32);
        assert_eq!(launch(increment(), DEFAULT, 0, &raw mut value as u64), CUDA_SUCCESS);
        fails!(cuCtxSynchronize(), status);
        fails!(cuMemAlloc_v2(Some(&mut MaybeUninit::uninit()), 4), status);
        assert_eq!(value, after);
        ok!(cuCtxDestroy_v2(context));
    }
}

/// The only test that makes pages move, since the counts are the shared driver's.
#[test]
fn prefetches_and_advice_spare_faults() {
    const CPU: i32 = -1;
    new_context(2);
    let (kernel, memory) = (increment(), &driver().unwrap().memory);
    let traffic_of = |work: &dyn Fn()| {
        let before = memory.traffic();
        work();
        (memory.traffic().faults - before.faults, memory.traffic().migrations - before.migrations)
    };
    let mut pageable = Box::new(0_u32);
    for value in [get!(cuMemAllocManaged(4, 1)), &raw mut *pageable as u64] {
        let prefetch = |to| ok!(cuMemPrefetchAsync(value, 4, to, DEFAULT));
        let run = || {
            assert_eq!(launch(kernel, DEFAULT, 0, value), CUDA_SUCCESS);
            ok!(cuCtxSynchronize());
        };
        let run_after_prefetch = |to| {
            prefetch(to);
            run();
        };
        assert_eq!([traffic_of(&run), traffic_of(&run)], [(1, 1), (0, 0)]);
        while_deferred((0, 0), || {
            run();
            traffic_of(&|| prefetch(CPU))
        });
        run();
        assert_eq!(traffic_of(&|| run_after_prefetch(CPU)), (1, 2));
        assert_eq!(
            traffic_of(&|| {
                prefetch(CPU);
                run_after_prefetch(2)
            }),
            (0, 2)
        );
        ok!(cuMemAdvise(value, 4, CU_MEM_ADVISE_SET_PREFERRED_LOCATION as u32, CPU));
        assert_eq!(traffic_of(&|| run_after_prefetch(CPU)), (1, 1));
    }
    fails!(cuMemPrefetchAsync(&raw mut *pageable as u64, 4, 0, DEFAULT), CUDA_ERROR_INVALID_DEVICE);
    fails!(cuMemPrefetchAsync(pinned(0), 4, 2, DEFAULT), CUDA_ERROR_INVALID_VALUE);
    fails!(cuMemPrefetchAsync(8, 4, 2, DEFAULT), CUDA_ERROR_INVALID_VALUE);
}

#[test]
fn pointers_are_described_and_unknown_ones_get_zeros() {
    new_context(1);
    let describe = |pointer| {
        let attributes = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut values = [u64::from(u32::MAX); 5];
        let outs = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        ok!(cuPointerGetAttributes(5, attributes.map(|it| it as u32).as_ptr(), outs.as_ptr(), pointer));
        values
    };
    let (device, managed, host) = (get!(cuMemAlloc_v2(8)), get!(cuMemAllocManaged(6, 1)), pinned(0));
    assert_eq!(describe(device + 1), [2, 0, 1, device, 8]);
    assert_eq!(describe(managed + 1), [2, 1, 1, managed, 6]);
    assert_eq!(describe(host + 1), [1, 0, 1, host, 4]);
    assert_eq!(describe(&raw const host as u64), [0; 5]);
}

#[test]
fn a_pinned_upload_reads_its_source_late_and_a_pageable_one_at_once() {
    new_context(0);
    let device = get!(cuMemAlloc_v2(4));
    while_deferred(2, || {
        let source = pinned(1);
        ok!(cuMemcpyHtoDAsync_v2(device, source, 4, DEFAULT));
        poke(source, 2);
        download(device)
    });
    let mut source = 3_u32;
    ok!(cuMemcpyHtoD_v2(device, &raw const source as u64, 4));
    poke(&raw mut source as u64, 4);
    assert_eq!(download(device), 3);
    ok!(cuMemcpyHtoDAsync_v2(device, &raw const source as u64, 4, DEFAULT));
    poke(&raw mut source as u64, 5);
    assert_eq!(download(device), 4);
}

#[test]
fn only_blocking_streams_wait_for_the_default_stream() {
    new_context(0);
    for (flags, expected) in [(0, 7), (1, 0xdbdb_dbdb)] {
        while_deferred(expected, || {
            let (device, stream, result) = (get!(cuMemAlloc_v2(4)), get!(cuStreamCreate(flags)), pinned(7));
            let source = 7_u32;
            ok!(cuMemcpyHtoD_v2(device, &raw const source as u64, 4));
            ok!(cuMemcpyDtoHAsync_v2(result, device, 4, stream));
            ok!(cuStreamSynchronize(stream));
            peek(result)
        });
    }
}

#[test]
fn an_event_orders_two_streams_and_a_destroyed_stream_finishes() {
    new_context(0);
    let (first, second, event) = (get!(cuStreamCreate(1)), get!(cuStreamCreate(1)), get!(cuEventCreate(0)));
    let (kernel, value) = (increment(), pinned(0));
    ok!(cuMemsetD32Async(value, 40, 1, first));
    ok!(cuEventRecord(event, first));
    ok!(cuStreamWaitEvent(second, event, 0));
    assert_eq!(launch(kernel, second, 0, value), CUDA_SUCCESS);
    ok!(cuStreamDestroy_v2(second));
    ok!(cuCtxSynchronize());
    assert_eq!((peek(value), get!(cuEventElapsedTime(event, event))), (41, 0.0));
}

#[test]
fn events_in_another_stream_time_a_kernel_by_its_own_clock() {
    const COUNT_OFF: &CStr = c".version 7.3 .target sm_52 .address_size 64
        .visible .entry count_off (.param .u64 ticks) {
            .reg .u64 %end, %now; .reg .pred %early;
            ld.param.u64 %end, [ticks]; mov.u64 %now, %clock64; add.u64 %end, %end, %now;
            again: mov.u64 %now, %clock64; setp.lo.u64 %early, %now, %end; @%early bra again; }";
    new_context(0);
    let module = get!(cuModuleLoadData(Text(COUNT_OFF.as_ptr())));
    let kernel = get!(cuModuleGetFunction(module, Text(c"count_off".as_ptr())));
    let (work, timer) = (get!(cuStreamCreate(0)), get!(cuStreamCreate(0)));
    let [start, end] = [(); 2].map(|()| get!(cuEventCreate(0)));
    ok!(cuEventRecord(start, timer));
    assert_eq!(launch(kernel, work, 0, 10 * u64::from(crate::exec::CLOCK_KHZ)), CUDA_SUCCESS);
    ok!(cuStreamSynchronize(work));
    ok!(cuEventRecord(end, timer));
    ok!(cuEventSynchronize(end));
    let milliseconds = get!(cuEventElapsedTime(start, end));
    assert!((10.0..10.5).contains(&milliseconds), "{milliseconds}");
}

#[test]
fn polling_finishes_a_kernel() {
    new_context(0);
    let (kernel, value) = (increment(), pinned(0));
    while_deferred((CUDA_ERROR_NOT_READY, 0), || {
        ok!(cuMemsetD32_v2(value, 0, 1));
        assert_eq!(launch(kernel, DEFAULT, 0, value), CUDA_SUCCESS);
        let before = peek(value);
        (unsafe { cuStreamQuery(DEFAULT) }, before)
    });
    while unsafe { cuStreamQuery(DEFAULT) } == CUDA_ERROR_NOT_READY {}
    assert_eq!(peek(value), 1);
}

#[test]
fn callbacks_run_elsewhere_hear_of_faults_and_cannot_call_the_driver() {
    static SEEN: Mutex<Vec<(CUresult, CUresult, thread::ThreadId)>> = Mutex::new(Vec::new());
    unsafe extern "C" fn note(_: Handle, status: CUresult, _: usize) {
        SEEN.lock().unwrap().push((status, unsafe { cuCtxSynchronize() }, thread::current().id()));
    }
    new_context(0);
    let kernel = increment();
    let gate = SEEN.lock().unwrap();
    ok!(cuStreamAddCallback(DEFAULT, Some(note), 0, 0));
    assert_eq!(launch(kernel, DEFAULT, 0, 0), CUDA_SUCCESS);
    ok!(cuStreamAddCallback(DEFAULT, Some(note), 0, 0));
    fails!(cuStreamQuery(DEFAULT), CUDA_ERROR_NOT_READY);
    drop(gate);
    fails!(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    let seen =
        Vec::from_iter(SEEN.lock().unwrap().iter().map(|&(a, b, id)| (a, b, id == thread::current().id())));
    assert_eq!(
        seen,
        [CUDA_SUCCESS, CUDA_ERROR_ILLEGAL_ADDRESS].map(|status| (status, CUDA_ERROR_NOT_PERMITTED, false))
    );
}

#[test]
fn strided_copies_move_a_box() {
    new_context(0);
    let (source, mut result) = (Vec::from_iter(0..64_u8), [0_u8; 8]);
    let device = get!(cuMemAlloc_v2(8));
    let location = |memory_type, host, device| Location { memory_type, host, device, array: 0 };
    let end =
        |location, origin, side| End3d { origin, location, pitch: side, height: side, ..End3d::default() };
    let from = end(location(1, source.as_ptr() as u64, 0), [1, 2, 1], 4);
    let to = end(location(2, 0, device), [0; 3], 2);
    ok!(cuMemcpy3D_v2(Some(&Strided { from, to, extent: [2, 2, 2] })));
    ok!(cuMemcpy(result.as_mut_ptr() as u64, device, 8));
    assert_eq!(result, [25, 26, 29, 30, 41, 42, 45, 46]);
    fails!(cuMemcpy3D_v2(Some(&Strided { from, to, extent: [2, 2, 3] })), CUDA_ERROR_INVALID_VALUE);
    fails!(cuMemcpy3D_v2(Some(&Strided { from, to, extent: [3, 2, 1] })), CUDA_ERROR_INVALID_VALUE);
}

#[test]
fn a_bad_host_pointer_fails_only_its_copy() {
    new_context(0);
    let device = get!(cuMemAlloc_v2(4));
    fails!(cuMemcpyHtoD_v2(device, 8, 4), CUDA_ERROR_INVALID_VALUE);
    fails!(cuMemcpyDtoH_v2(INCREMENT.as_ptr() as u64, device, 4), CUDA_ERROR_INVALID_VALUE);
    ok!(cuCtxSynchronize());
}

#[test]
fn a_context_takes_its_objects_with_it() {
    let (outer, inner) = (new_context(0), new_context(0));
    let (kernel, block, stream) = (increment(), get!(cuMemAlloc_v2(4)), get!(cuStreamCreate(0)));
    ok!(cuCtxPushCurrent_v2(outer));
    assert_eq!(launch(kernel, DEFAULT, 0, block), CUDA_ERROR_INVALID_HANDLE);
    ok!(cuCtxDestroy_v2(inner));
    fails!(cuMemFree_v2(block), CUDA_ERROR_INVALID_VALUE);
    fails!(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
    assert_eq!(get!(cuCtxPopCurrent_v2()), outer);
    fails!(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    thread::spawn(|| fails!(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT)).join().unwrap();
}

#[test]
fn the_primary_context_ends_with_its_last_user() {
    new_context(0);
    let primary = get!(cuDevicePrimaryCtxRetain(2));
    assert_eq!(get!(cuDevicePrimaryCtxRetain(2)), primary);
    ok!(cuCtxSetCurrent(primary));
    ok!(cuDevicePrimaryCtxRelease_v2(2));
    ok!(cuCtxSynchronize());
    ok!(cuDevicePrimaryCtxRelease_v2(2));
    fails!(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    assert_eq!(get!(cuDevicePrimaryCtxRetain(2)), primary);
    ok!(cuCtxSynchronize());
}

#[test]
fn a_device_function_is_found_but_cannot_be_launched() {
    new_context(0);
    let module = get!(cuModuleLoadData(Text(c".version 7.3 .target sm_52 .visible .func f {}".as_ptr())));
    let function = get!(cuModuleGetFunction(module, Text(c"f".as_ptr())));
    assert_eq!(launch(function, DEFAULT, 0, 0), CUDA_ERROR_INVALID_HANDLE);
}

#[test]
fn pinned_memory_is_poisoned_unless_allocated_as_gcc_allocates_its_mailbox() {
    new_context(0);
    assert_eq!([0, 2, 3].map(|flags| peek(get!(cuMemHostAlloc(4, flags)))), [0xdbdb_dbdb, 0, 0xdbdb_dbdb]);
}

#[test]
fn large_shared_memory_is_opt_in() {
    new_context(0);
    let (kernel, value) = (increment(), pinned(0));
    assert_eq!(launch(kernel, DEFAULT, 49 << 10, value), CUDA_ERROR_INVALID_VALUE);
    fails!(cuFuncSetAttribute(kernel, 8, 228 << 10), CUDA_ERROR_INVALID_VALUE);
    ok!(cuFuncSetAttribute(kernel, 8, 100 << 10));
    assert_eq!(launch(kernel, DEFAULT, 100 << 10, value), CUDA_SUCCESS);
    assert_eq!(get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(kernel, 32, 100 << 10)), 2);
}

#[test]
fn a_linked_image_outlives_its_linker() {
    new_context(0);
    let mut link = MaybeUninit::uninit();
    ok!(cuLinkCreate_v2(0, null(), null_mut(), Some(&mut link)));
    let (link, text, mut image) =
        (unsafe { link.assume_init() }, INCREMENT.to_bytes(), MaybeUninit::uninit());
    ok!(cuLinkAddData_v2(link, 1, text.as_ptr(), text.len(), Text(null()), 0, null(), null_mut()));
    ok!(cuLinkComplete(link, Some(&mut image), None));
    let image = CString::from(unsafe { CStr::from_ptr(image.assume_init().cast()) });
    ok!(cuLinkDestroy(link));
    let module = get!(cuModuleLoadData(Text(image.as_ptr())));
    let step = get!(cuModuleGetGlobal_v2(None, module, Text(c"step".as_ptr())));
    assert_eq!(download(step), 1);
    fails!(cuMemFree_v2(step), CUDA_ERROR_INVALID_VALUE);
}

#[test]
fn the_error_log_is_cut_to_its_size() {
    new_context(0);
    let mut log = [b'#'; 24];
    let options = [CU_JIT_ERROR_LOG_BUFFER as u32, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES as u32];
    let (mut values, text) = ([log.as_mut_ptr() as usize, 20], Text(c".version 7.3 nonsense".as_ptr()));
    fails!(
        cuModuleLoadDataEx(Some(&mut MaybeUninit::uninit()), text, 2, options.as_ptr(), values.as_mut_ptr()),
        CUDA_ERROR_INVALID_PTX
    );
    assert_eq!((&log, values[1]), (b"error   : input 1, \0####", 19));
}
