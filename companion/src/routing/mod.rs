//! Sends each call to the runtime that its caller would have reached without this library.
//!
//! An export is a stub that asks [`route`] where to go, and jumps there. A call for the libgomp that is
//! served goes to the companion's own function. Any other reaches its runtime just as it was made.

mod cache;
mod loading;
mod search;
pub mod task_waits;

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gompx_common::base::sync::lock;
use gompx_common::base::{loader, log};

use self::cache::Route;
pub use self::search::{has_a_tool_behind, is_first};
use crate::runtime::{Function, Runtime, prototypes};
use crate::{allocators, constructs, images, mandatory, observe, routines, separate};

thread_local! {
    static LAST_CALLED: Cell<Option<&'static Runtime>> = const { Cell::new(None) };
}

/// The runtime of the call that has just been routed. Ask before calling anything else.
#[inline]
pub fn called() -> &'static Runtime {
    LAST_CALLED.get().expect("the call was routed")
}

macro_rules! stub {
    ($name:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            gompx_common::jump_where_routed!($crate::routing::route, Function::$name as usize)
        }
    };
}
pub(crate) use stub;

// The companion calls these itself, and has no function of its own for them.
stub!(acc_copyin);
stub!(acc_create);
stub!(acc_delete);
// These are routed only so that the default device can be decided first.
stub!(omp_get_default_device);
stub!(omp_get_default_device_);

/// Defines the exports, and `own_function`. Those for `any_libgomp` ask for service themselves, if they need it.
macro_rules! exports {
    (served { $($served:ident in $served_module:ident,)* } any_libgomp { $($any:ident in $any_module:ident,)* }) => {
        $(stub!($served);)*
        $(stub!($any);)*

        #[inline]
        fn own_function(function: Function, runtime: &'static Runtime) -> Option<*const ()> {
            match function {
                $(Function::$served => runtime.serve().then_some($served_module::$served as prototypes::$served as _),)*
                $(Function::$any => runtime.libgomp.is_some().then_some($any_module::$any as prototypes::$any as _),)*
                _ => None,
            }
        }
    };
}

exports! {
    served {
        GOMP_offload_register_ver in images,
        GOMP_offload_unregister_ver in images,
        GOMP_target_ext in constructs,
        GOMP_target_data_ext in constructs,
        GOMP_target_end_data in constructs,
        GOMP_target_update_ext in constructs,
        GOMP_target_enter_exit_data in constructs,
        GOACC_data_start in separate,
        omp_target_alloc in routines,
        omp_target_free in routines,
        omp_target_is_present in routines,
        omp_target_is_accessible in routines,
        omp_get_mapped_ptr in routines,
        omp_target_associate_ptr in routines,
        omp_target_disassociate_ptr in routines,
        omp_target_memcpy in routines,
        omp_target_memcpy_async in routines,
        omp_target_memcpy_rect in routines,
        omp_target_memcpy_rect_async in routines,
    }
    any_libgomp {
        omp_init_allocator in allocators,
        omp_init_allocator_ in allocators,
        omp_init_allocator_8_ in allocators,
        omp_destroy_allocator in allocators,
        omp_destroy_allocator_ in allocators,
        omp_alloc in allocators,
        omp_aligned_alloc in allocators,
        omp_calloc in allocators,
        omp_aligned_calloc in allocators,
        omp_realloc in allocators,
        omp_free in allocators,
        GOMP_alloc in allocators,
        GOMP_free in allocators,
    }
}

pub extern "C" fn route(index: usize, return_address: usize) -> *const () {
    let function = Function::ALL[index];
    let runtime = match cache::get(function, return_address) {
        Some(Route::Exact(runtime) | Route::Common(runtime)) => Some(runtime),
        known => find_runtime(function, return_address, known),
    };
    let Some(runtime) = runtime else { return stand_in(function) };
    mandatory::decide_default_device(function, runtime);
    LAST_CALLED.set(Some(runtime));
    match own_function(function, runtime).or_else(|| runtime.address_of(function)) {
        Some(target) => observe::divert(function, runtime, target),
        None => stand_in(function),
    }
}

#[cold]
fn find_runtime(function: Function, return_address: usize, known: Option<Route>) -> Option<&'static Runtime> {
    /// For each image, the object that registered it and the runtime that took it. The loader cannot be
    /// asked about an object that is being unloaded.
    static REGISTERED: Mutex<Vec<(Option<usize>, &Runtime)>> = Mutex::new(Vec::new());
    let caller = || loader::with_object_at(return_address, |object| Some(object.extent().start));
    match function {
        Function::GOMP_offload_register_ver => {
            let (caller, runtime) = (caller(), search::from_constructor(function, return_address)?);
            lock(&REGISTERED).push((caller, runtime));
            Some(runtime)
        }
        Function::GOMP_offload_unregister_ver => {
            let caller = caller();
            lock(&REGISTERED)
                .extract_if(.., |&mut (object, _)| object == caller)
                .next()
                .map(|(_, runtime)| runtime)
        }
        _ => {
            let search = || {
                search::route(function, return_address)
                    .inspect(|&it| cache::insert(function, return_address, it))
            };
            match known.or_else(search)? {
                Route::Exact(runtime) | Route::Common(runtime) => Some(runtime),
                // Most likely it is the same library that made this thread's last call.
                Route::Ambiguous => {
                    let last = LAST_CALLED.get().and_then(|last| Runtime::at(last.index));
                    last.filter(|last| last.address_of(function).is_some())
                        .or_else(|| search::first(function))
                }
            }
        }
    }
}

/// For a function that no runtime has. Without this library, its caller would not have been loaded.
#[cold]
fn stand_in(function: Function) -> *const () {
    extern "C" fn nothing() -> usize {
        0
    }
    extern "C" fn failure() -> c_int {
        libc::EINVAL
    }
    static EXPLAINED: [AtomicBool; Function::ALL.len()] =
        [const { AtomicBool::new(false) }; Function::ALL.len()];
    let name = function.name().to_string_lossy();
    match function {
        Function::GOMP_offload_register_ver => loading::note_unusable_image(),
        Function::GOMP_target_ext => return constructs::run_on_host as prototypes::GOMP_target_ext as _,
        // To go on would be to skip the region's work.
        Function::GOACC_parallel_keyed => crate::fatal(
            "an OpenACC region cannot run, since GCC's libgomp is not in the process. \
             Link with -Wl,--no-as-needed -lgomp, and see that libgomp.so.1 is GCC's.",
        ),
        // On the host, these have nothing to do.
        _ if name.starts_with("GOMP_target_") || function == Function::GOMP_offload_unregister_ver => {}
        _ if !EXPLAINED[function as usize].swap(true, Ordering::Relaxed) => {
            log::warning(format_args!("{name} fails, since no OpenMP runtime in the process has it"));
        }
        _ => {}
    }
    let returns_a_status = name.starts_with("omp_target_memcpy") || name.ends_with("associate_ptr");
    if returns_a_status { failure as *const () } else { nothing as *const () }
}
