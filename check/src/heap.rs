//! The extent of each of the host's heap blocks, from standing in front of `malloc`.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use gompx_common::base::fork::ForkMutex;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeapBlock {
    pub range: Range<usize>,
    /// Tells it from an earlier block at the same address.
    pub serial: u64,
}

#[derive(Default)]
struct Heap {
    /// The size and serial number of each block.
    blocks: BTreeMap<usize, (usize, u64)>,
    last_serial: u64,
}

static HEAP: ForkMutex<Heap> = ForkMutex::new(Heap { blocks: BTreeMap::new(), last_serial: 0 });

/// The thread that has the table, whose own allocations come back here. A thread-local would not do, since the
/// loader may call `malloc` or `free` to find one.
static HOLDER: AtomicUsize = AtomicUsize::new(0);
/// The same for the thread that is looking for a hidden function.
static SEEKER: AtomicUsize = AtomicUsize::new(0);

/// Another thread may have been changing the table during the `fork`.
pub extern "C" fn forget_all() {
    HOLDER.store(this_thread(), Ordering::Relaxed);
    HEAP.replace(Heap::default());
    HOLDER.store(0, Ordering::Relaxed);
}

pub fn block_at(address: usize) -> Option<HeapBlock> {
    let (start, (size, serial)) =
        with_heap(|heap| heap.blocks.range(..=address).next_back().map(|(&at, &it)| (at, it)))??;
    (address - start < size).then_some(HeapBlock { range: start..start + size, serial })
}

fn this_thread() -> usize {
    // SAFETY: it takes no argument.
    unsafe { libc::pthread_self() as usize }
}

fn with_heap<T>(work: impl FnOnce(&mut Heap) -> T) -> Option<T> {
    (HOLDER.load(Ordering::Relaxed) != this_thread()).then(|| {
        let mut heap = HEAP.lock();
        HOLDER.store(this_thread(), Ordering::Relaxed);
        let result = work(&mut heap);
        HOLDER.store(0, Ordering::Relaxed);
        result
    })
}

fn remember(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() {
        with_heap(|heap| {
            heap.last_serial += 1;
            heap.blocks.insert(block.addr(), (size, heap.last_serial));
        });
    }
    block
}

fn forget(block: *mut c_void) {
    if !block.is_null() {
        with_heap(|heap| heap.blocks.remove(&block.addr()));
    }
}

/// The function that this library hides, which may be a sanitizer's. Null only while it is being looked up,
/// when `dlsym` copes with an allocation that fails.
fn next(name: &CStr, known: &AtomicPtr<c_void>) -> *mut c_void {
    if known.load(Ordering::Relaxed).is_null()
        && SEEKER.swap(this_thread(), Ordering::Relaxed) != this_thread()
    {
        // SAFETY: the name is a C string.
        known.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }, Ordering::Relaxed);
        SEEKER.store(0, Ordering::Relaxed);
    }
    known.load(Ordering::Relaxed)
}

/// Defines a function whose body calls the hidden one as `$real`.
macro_rules! interpose {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, or $failure:expr, |$real:ident| $body:expr;)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[cfg_attr(test, allow(dead_code))]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            static KNOWN: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
            const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            };
            // SAFETY: the hidden function has the same prototype, and gets the caller's arguments.
            unsafe {
                let real = transmute::<*mut c_void, Option<unsafe extern "C" fn($($type),*) -> $result>>(next(NAME, &KNOWN));
                real.map_or($failure, |$real| $body)
            }
        }
    )*};
}

interpose! {
    malloc(size: usize) -> *mut c_void, or null_mut(), |real| remember(real(size), size);
    calloc(count: usize, size: usize) -> *mut c_void, or null_mut(), |real| remember(real(count, size), count.wrapping_mul(size));
    aligned_alloc(align: usize, size: usize) -> *mut c_void, or null_mut(), |real| remember(real(align, size), size);
    posix_memalign(block: *mut *mut c_void, align: usize, size: usize) -> c_int, or libc::ENOMEM, |real| {
        let error = real(block, align, size);
        remember(if error == 0 { *block } else { null_mut() }, size);
        error
    };
    realloc(block: *mut c_void, size: usize) -> *mut c_void, or null_mut(), |real| {
        forget(block);
        remember(real(block, size), size)
    };
    free(block: *mut c_void) -> (), or (), |real| {
        forget(block);
        real(block)
    };
}
