//! Keeps the team of a `parallel` region until its threads have left it.
//!
//! Threads go on reading their team's barrier after the region has ended, so libgomp normally keeps that
//! team until the next one ends. But a deferred region outside `parallel` leaves its thread in a team of
//! one for good, and from then on libgomp frees each team at once. The next `parallel` can then hang or crash.
//! GCC's NVIDIA plugin defers nothing, so its programs never meet this.
//!
//! No call marks the moment, so libgomp's own import of `free` is diverted.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use gompx_common::base::loader::{self, Object};

use crate::runtime::{Pointer, Runtime, served};

type Free = unsafe extern "C" fn(*mut c_void);

struct Keeper {
    /// The one that libgomp was bound to.
    free: Free,
    /// Holds each thread's last team, and frees it when the thread ends.
    key: libc::pthread_key_t,
}

static KEEPER: OnceLock<Keeper> = OnceLock::new();

/// Starts keeping teams, and says whether that has worked. It comes before each deferral.
pub fn keep() -> bool {
    static DIVERTED: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());
    let libgomp = ptr::from_ref(served()).cast_mut();
    if DIVERTED.load(Ordering::Acquire) == libgomp {
        return true;
    }
    let has_worked = loader::with_object_at(served().extent.start, divert_free).is_some();
    if has_worked {
        DIVERTED.store(libgomp, Ordering::Release);
    }
    has_worked
}

/// The loader shows its objects to one thread at a time, so no two do this at once.
fn divert_free(libgomp: Object) -> Option<()> {
    let imports = || libgomp.imports(|name| name == b"free");
    let ours = (free_unless_in_use as *const ()).addr();
    for import in imports().filter(|import| import.bound_to != ours) {
        // Calling an import that is still lazy would bind it, and so undo this.
        if libgomp.extent().contains(&import.bound_to) {
            return None;
        }
        if KEEPER.get().is_none() {
            // SAFETY: the loader has bound the import to a `free`.
            let free = unsafe {
                std::mem::transmute::<*const (), Free>(ptr::with_exposed_provenance(import.bound_to))
            };
            let mut key = 0;
            // SAFETY: the pointer is to a local. libgomp's key is older, so the thread's pool is stopped first.
            (unsafe { libc::pthread_key_create(&mut key, Some(free)) } == 0).then_some(())?;
            let _ = KEEPER.set(Keeper { free, key });
        }
        // SAFETY: the function does what `free` does, now or later.
        unsafe { libgomp.rebind(&import, ours) };
    }
    (imports().next().is_some() && imports().all(|import| import.bound_to == ours)).then_some(())
}

unsafe extern "C" fn free_unless_in_use(mut block: Pointer) {
    let Keeper { free, key } = KEEPER.get().expect("it is set before the import is diverted");
    // SAFETY: libgomp is freeing the block. The threads of the team before it left that one to join this.
    // A nested team has waited for its threads, and says nothing about those of the outermost.
    unsafe {
        if is_an_inner_team(block) && served().omp_get_level() == 0 {
            let previous = libc::pthread_getspecific(*key);
            libc::pthread_setspecific(*key, block);
            block = previous;
        }
        free(block);
    }
}

/// How `struct gomp_team` starts in libgomp 12 to 17.
#[repr(C, align(64))]
struct Team {
    threads: u32,
    /// Starts at 8, and doubles.
    work_share_chunk: u32,
    outer_team: usize,
    /// One of those that the outer team holds in its own memory.
    outer_work_share: usize,
}

/// Whether the block is a team of several threads that was started within another team.
///
/// # Safety
/// `block` is null, or has been allocated.
unsafe fn is_an_inner_team(block: Pointer) -> bool {
    const LARGEST_TEAM_OF_ONE: usize = 8 << 10;
    let team = block.cast::<Team>();
    // SAFETY: with that alignment, the fields are on the block's first page. The reads are volatile, since
    // other blocks may be shorter or uninitialised.
    unsafe {
        !team.is_null()
            && team.is_aligned()
            && matches!((&raw const (*team).work_share_chunk).read_volatile(), n @ 8.. if n.is_power_of_two())
            && (&raw const (*team).threads).read_volatile() > 1
            && {
                let outer = (&raw const (*team).outer_team).read_volatile();
                let offset = (&raw const (*team).outer_work_share).read_volatile().wrapping_sub(outer);
                outer != 0
                    && outer.is_multiple_of(align_of::<Team>())
                    && (1..LARGEST_TEAM_OF_ONE).contains(&offset)
            }
    }
}
