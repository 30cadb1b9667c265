//! The HSA runtime's functions and status codes.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

pub use gompx_capi::hsa::*;
use gompx_common::abi::vendor::Vendor;
use gompx_common::base::error::{Error, Result, Unavailable};
use gompx_common::base::{library, settings};
use gompx_common::function_table;

type Status = hsa_status_t;
pub type Visitor<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> Status>;
pub type QueueCallback = Option<unsafe extern "C" fn(Status, *mut hsa_queue_t, *mut c_void)>;

/// Declares the table, and checks each entry against AMD's header.
macro_rules! hsa_functions {
    ($(fn $name:ident($($type:ty),*) $(-> $result:ty)?;)*) => {
        function_table! {
            /// All of these are in ROCm 5.2.
            pub struct Hsa;
            required { $(fn $name($($type),*) $(-> $result)?;)* }
            optional {}
        }
        $(const _: unsafe extern "C" fn($($type),*) $(-> $result)? = $name;)*
    };
}

hsa_functions! {
    fn hsa_init() -> Status;
    fn hsa_status_string(Status, *mut *const c_char) -> Status;
    fn hsa_system_get_info(u32, *mut c_void) -> Status;
    fn hsa_iterate_agents(Visitor<hsa_agent_t>, *mut c_void) -> Status;
    fn hsa_agent_get_info(hsa_agent_t, u32, *mut c_void) -> Status;
    fn hsa_agent_iterate_isas(hsa_agent_t, Visitor<hsa_isa_t>, *mut c_void) -> Status;
    fn hsa_isa_get_info_alt(hsa_isa_t, u32, *mut c_void) -> Status;
    fn hsa_amd_agent_iterate_memory_pools(hsa_agent_t, Visitor<hsa_amd_memory_pool_t>, *mut c_void) -> Status;
    fn hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t, u32, *mut c_void) -> Status;
    fn hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t, usize, u32, *mut *mut c_void) -> Status;
    fn hsa_amd_memory_pool_free(*mut c_void) -> Status;
    fn hsa_amd_agents_allow_access(u32, *const hsa_agent_t, *const u32, *const c_void) -> Status;
    fn hsa_amd_pointer_info(
        *const c_void, *mut hsa_amd_pointer_info_t, Option<unsafe extern "C" fn(usize) -> *mut c_void>,
        *mut u32, *mut *mut hsa_agent_t
    ) -> Status;
    fn hsa_amd_memory_lock_to_pool(
        *mut c_void, usize, *mut hsa_agent_t, c_int, hsa_amd_memory_pool_t, u32, *mut *mut c_void
    ) -> Status;
    fn hsa_amd_memory_unlock(*mut c_void) -> Status;
    fn hsa_amd_svm_attributes_get(*mut c_void, usize, *mut hsa_amd_svm_attribute_pair_t, usize) -> Status;
    fn hsa_amd_svm_attributes_set(*mut c_void, usize, *mut hsa_amd_svm_attribute_pair_t, usize) -> Status;
    fn hsa_amd_svm_prefetch_async(*mut c_void, usize, hsa_agent_t, u32, *const hsa_signal_t, hsa_signal_t) -> Status;
    fn hsa_memory_copy(*mut c_void, *const c_void, usize) -> Status;
    fn hsa_amd_memory_async_copy(
        *mut c_void, hsa_agent_t, *const c_void, hsa_agent_t, usize, u32, *const hsa_signal_t, hsa_signal_t
    ) -> Status;
    fn hsa_amd_memory_async_copy_rect(
        *const hsa_pitched_ptr_t, *const hsa_dim3_t, *const hsa_pitched_ptr_t, *const hsa_dim3_t, *const hsa_dim3_t,
        hsa_agent_t, hsa_amd_copy_direction_t, u32, *const hsa_signal_t, hsa_signal_t
    ) -> Status;
    fn hsa_amd_memory_fill(*mut c_void, u32, usize) -> Status;
    fn hsa_signal_create(i64, u32, *const hsa_agent_t, *mut hsa_signal_t) -> Status;
    fn hsa_signal_destroy(hsa_signal_t) -> Status;
    fn hsa_signal_load_scacquire(hsa_signal_t) -> i64;
    fn hsa_signal_store_relaxed(hsa_signal_t, i64);
    fn hsa_signal_store_screlease(hsa_signal_t, i64);
    fn hsa_signal_wait_scacquire(hsa_signal_t, u32, i64, u64, u32) -> i64;
    fn hsa_queue_create(hsa_agent_t, u32, u32, QueueCallback, *mut c_void, u32, u32, *mut *mut hsa_queue_t) -> Status;
    fn hsa_queue_destroy(*mut hsa_queue_t) -> Status;
    fn hsa_queue_load_read_index_scacquire(*const hsa_queue_t) -> u64;
    fn hsa_queue_add_write_index_relaxed(*const hsa_queue_t, u64) -> u64;
    fn hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t, *mut c_void) -> Status;
    fn hsa_code_object_reader_create_from_memory(*const c_void, usize, *mut hsa_code_object_reader_t) -> Status;
    fn hsa_code_object_reader_destroy(hsa_code_object_reader_t) -> Status;
    fn hsa_executable_create_alt(u32, u32, *const c_char, *mut hsa_executable_t) -> Status;
    fn hsa_executable_load_agent_code_object(
        hsa_executable_t, hsa_agent_t, hsa_code_object_reader_t, *const c_char, *mut hsa_loaded_code_object_t
    ) -> Status;
    fn hsa_executable_freeze(hsa_executable_t, *const c_char) -> Status;
    fn hsa_executable_destroy(hsa_executable_t) -> Status;
    fn hsa_executable_get_symbol_by_name(
        hsa_executable_t, *const c_char, *const hsa_agent_t, *mut hsa_executable_symbol_t
    ) -> Status;
    fn hsa_executable_symbol_get_info(hsa_executable_symbol_t, u32, *mut c_void) -> Status;
}

impl Hsa {
    /// `wants_xnack` is asked only if the user has not decided.
    pub fn start(wants_xnack: impl FnOnce() -> bool) -> Result<Self, Unavailable> {
        let name = settings::text(c"HSA_RUNTIME_LIB").unwrap_or_else(|| Vendor::AMD.driver_file().into());
        let hsa = Self::resolve(library::open(&name)?)?;
        if settings::text(c"HSA_XNACK").is_none() && wants_xnack() {
            // SAFETY: it races with other threads' `getenv`, but the runtime can be asked in no other way.
            unsafe { libc::setenv(c"HSA_XNACK".as_ptr(), c"1".as_ptr(), 1) };
        }
        // SAFETY: takes no pointer.
        match unsafe { (hsa.hsa_init)() } {
            // Despite its name, this is what ROCr answers when it cannot open /dev/kfd.
            HSA_STATUS_ERROR_OUT_OF_RESOURCES => {
                Err(Unavailable::Absent("the HSA runtime finds no GPU".into()))
            }
            status => Ok(hsa.check("hsa_init", status).map(|()| hsa)?),
        }
    }

    #[inline]
    pub fn check(&self, call: &'static str, status: Status) -> Result<()> {
        match status {
            HSA_STATUS_SUCCESS => Ok(()),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES => Err(Error::OutOfMemory { call }),
            _ => Err(Error::Driver { call, status: self.describe(status) }),
        }
    }

    #[cold]
    pub fn describe(&self, status: Status) -> String {
        let mut text = ptr::null();
        // SAFETY: on success the runtime stores a static string.
        unsafe {
            match (self.hsa_status_string)(status, &mut text) {
                HSA_STATUS_SUCCESS => CStr::from_ptr(text).to_string_lossy().into_owned(),
                _ => format!("HSA status {status:#x}"),
            }
        }
    }

    /// Gathers what one of the runtime's `iterate` functions visits.
    pub fn collect<T>(
        &self,
        call: &'static str,
        iterate: impl FnOnce(Visitor<T>, *mut c_void) -> Status,
    ) -> Result<Vec<T>> {
        unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> Status {
            // SAFETY: the pointer is to `items` below.
            unsafe { (*items.cast::<Vec<T>>()).push(item) };
            HSA_STATUS_SUCCESS
        }
        let mut items = Vec::new();
        self.check(call, iterate(Some(push::<T>), (&raw mut items).cast()))?;
        Ok(items)
    }

    /// Reads an attribute. Their widths vary from one byte to 64, so each lands in a large, zeroed buffer.
    pub fn attribute(
        &self,
        call: &'static str,
        get: impl FnOnce(*mut c_void) -> Status,
    ) -> Result<Attribute> {
        let mut value = Attribute([0; 256]);
        self.check(call, get(value.0.as_mut_ptr().cast()))?;
        Ok(value)
    }
}

#[repr(align(8))]
pub struct Attribute([u8; 256]);

impl Attribute {
    pub fn number(&self) -> u64 {
        self.0.first_chunk().copied().map_or(0, u64::from_le_bytes)
    }

    pub fn text(&self) -> String {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default().to_string_lossy().trim().to_owned()
    }
}

/// Calls one of the runtime's `get_info` functions, whose last argument this supplies.
macro_rules! get_info {
    ($hsa:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the buffer is larger than any attribute that the plugin asks for.
        $hsa.attribute(stringify!($function), |value| unsafe { ($hsa.$function)($($argument,)* value) })
    };
}
pub(crate) use get_info;

/// Lists what one of the runtime's `iterate` functions visits.
macro_rules! list {
    ($hsa:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: `collect` passes a visitor and the data that it expects.
        $hsa.collect(stringify!($function), |visit, data| unsafe { ($hsa.$function)($($argument,)* visit, data) })
    };
}
pub(crate) use list;
