//! NVTX 3, which has no library of its own. A profiler names an injection library in the environment.
//! Each user of NVTX hands that a set of empty tables, and then calls what it has put in them.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::Profiler;
use crate::base::{library, log, settings};

const INJECTION: &CStr = c"NVTX_INJECTION64_PATH";
const VERSION: u16 = 3;

/// The number of functions in each module, which are counted from 1, as the modules are.
const MODULE_SIZES: [usize; 6] = [15, 8, 14, 6, 15, 6];
const LARGEST_MODULE: usize = 15;

/// A module and a function in it.
type Id = (usize, usize);
const RANGE_PUSH: Id = (1, 9);
const RANGE_POP: Id = (1, 11);
const DOMAIN_RANGE_PUSH: Id = (5, 4);
const DOMAIN_RANGE_POP: Id = (5, 5);
const DOMAIN_CREATE: Id = (5, 12);

type Slot = AtomicPtr<c_void>;
type Domain = *mut c_void;

static SLOTS: [[Slot; LARGEST_MODULE]; MODULE_SIZES.len()] =
    [const { [const { Slot::new(ptr::null_mut()) }; LARGEST_MODULE] }; MODULE_SIZES.len()];

/// `nvtxEventAttributes_t`.
#[repr(C)]
pub struct Attributes {
    version: u16,
    size: u16,
    /// The category, the colour and the payload.
    unused: [u32; 7],
    message_type: i32,
    message: *const c_char,
}

const ASCII_MESSAGE: i32 = 1;

pub enum Nvtx {
    /// Our own domain keeps our ranges apart from the program's.
    InDomain {
        domain: usize,
        push: unsafe extern "C" fn(Domain, *const Attributes) -> c_int,
        pop: unsafe extern "C" fn(Domain) -> c_int,
    },
    Plain {
        push: unsafe extern "C" fn(*const c_char) -> c_int,
        pop: unsafe extern "C" fn() -> c_int,
    },
}

impl Nvtx {
    pub fn is_attached() -> bool {
        settings::path(INJECTION).is_some()
    }

    /// Takes the loader's lock.
    pub fn connect() -> Option<Self> {
        type Initialise = unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int;
        let path = settings::path(INJECTION)?;
        let complain = |why: &str| log::warning(format_args!("no NVTX ranges: {} {why}", path.display()));
        let injection = library::open_for_good(&path)
            .map_err(|why| complain(&format!("cannot be loaded ({why})")))
            .ok()?;
        // SAFETY: the types are those of NVTX's headers, and the library stays loaded.
        unsafe {
            let initialise = injection.get::<Initialise>("InitializeInjectionNvtx2");
            let initialise = initialise.map_err(|_| complain("is no injection library")).ok()?;
            (initialise(export_table) != 0).then(|| Self::in_domain().or_else(|| Self::plain()))?
        }
    }

    /// # Safety
    /// The injection library has filled the tables.
    unsafe fn in_domain() -> Option<Self> {
        // SAFETY: these are the functions' types.
        unsafe {
            let create: unsafe extern "C" fn(*const c_char) -> Domain = function(DOMAIN_CREATE)?;
            let (push, pop) = (function(DOMAIN_RANGE_PUSH)?, function(DOMAIN_RANGE_POP)?);
            Some(Self::InDomain { domain: create(c"gompx".as_ptr()).expose_provenance(), push, pop })
        }
    }

    /// # Safety
    /// As above.
    unsafe fn plain() -> Option<Self> {
        // SAFETY: as above.
        unsafe { Some(Self::Plain { push: function(RANGE_PUSH)?, pop: function(RANGE_POP)? }) }
    }
}

impl Profiler for Nvtx {
    fn push(&self, name: &CStr) {
        let (size, message) = (size_of::<Attributes>() as u16, name.as_ptr());
        let attributes =
            Attributes { version: VERSION, size, unused: [0; 7], message_type: ASCII_MESSAGE, message };
        // SAFETY: the profiler copies what it is given.
        unsafe {
            match *self {
                Self::InDomain { domain, push, .. } => {
                    push(ptr::with_exposed_provenance_mut(domain), &attributes)
                }
                Self::Plain { push, .. } => push(message),
            }
        };
    }

    fn pop(&self) {
        // SAFETY: the domain is the profiler's own.
        unsafe {
            match *self {
                Self::InDomain { domain, pop, .. } => pop(ptr::with_exposed_provenance_mut(domain)),
                Self::Plain { pop, .. } => pop(),
            }
        };
    }
}

/// # Safety
/// `F` is the type of a pointer to that function.
unsafe fn function<F: Copy>((module, index): Id) -> Option<F> {
    let address = SLOTS[module - 1][index - 1].load(Ordering::Acquire);
    // SAFETY: by the caller.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}

extern "C" fn export_table(id: u32) -> *const c_void {
    #[repr(C)]
    struct Callbacks {
        size: usize,
        module_table: extern "C" fn(c_uint, Option<&mut *const Option<&Slot>>, Option<&mut c_uint>) -> c_int,
    }
    #[repr(C)]
    struct VersionInfo {
        size: usize,
        version: u32,
        reserved: u32,
        note_injection_version: extern "C" fn(u32),
    }
    extern "C" fn note_injection_version(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), module_table };
    static VERSION_INFO: VersionInfo = VersionInfo {
        size: size_of::<VersionInfo>(),
        version: VERSION as u32,
        reserved: 0,
        note_injection_version,
    };
    match id {
        1 => ptr::from_ref(&CALLBACKS).cast(),
        3 => ptr::from_ref(&VERSION_INFO).cast(),
        _ => ptr::null(),
    }
}

/// A table holds the address of each slot, between two nulls. Its size counts the first of those.
extern "C" fn module_table(
    module: c_uint,
    table: Option<&mut *const Option<&Slot>>,
    size: Option<&mut c_uint>,
) -> c_int {
    static TABLES: LazyLock<Vec<Vec<Option<&Slot>>>> = LazyLock::new(|| {
        let table = |(slots, size): (&'static [Slot; LARGEST_MODULE], usize)| {
            [None].into_iter().chain(slots[..size].iter().map(Some)).chain([None]).collect()
        };
        SLOTS.iter().zip(MODULE_SIZES).map(table).collect()
    });
    let Some(found) = TABLES.get((module as usize).wrapping_sub(1)) else { return 0 };
    if let Some(table) = table {
        *table = found.as_ptr();
    }
    if let Some(size) = size {
        *size = found.len() as c_uint - 1;
    }
    1
}
