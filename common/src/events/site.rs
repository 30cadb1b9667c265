//! How the companion describes a directive or routine that the program has reached.

use std::ffi::{CStr, c_char, c_int};

/// What a directive or routine does. A routine has the kind of the directive that does the same.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SiteKind {
    /// `target`, or one of OpenACC's compute constructs.
    Region,
    DataStart,
    DataEnd,
    EnterData,
    ExitData,
    Update,
    /// OpenACC's `wait`.
    Wait,
    /// `acc_async_test` and `acc_async_test_all`.
    Test,
    Alloc,
    Free,
    Copy,
    /// `omp_target_associate_ptr` and `acc_map_data`.
    Associate,
    Disassociate,
}

/// A directive as it is written, such as `target enter data`, or a routine's name.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct SiteName(*const c_char);

// SAFETY: it points to a constant.
unsafe impl Send for SiteName {}
// SAFETY: as above.
unsafe impl Sync for SiteName {}

impl SiteName {
    pub const fn new(name: &'static CStr) -> Self {
        Self(name.as_ptr())
    }

    pub fn as_str(self) -> &'static str {
        // SAFETY: it was made from a static C string, in a library that is never unloaded.
        unsafe { CStr::from_ptr(self.0) }.to_str().unwrap_or_default()
    }
}

/// The program's directive or routine on whose behalf libgomp is calling a plugin.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub kind: SiteKind,
    pub name: SiteName,
    pub is_openacc: bool,
    /// It has `nowait` or `async`, so its work may come after its end, and on another thread.
    pub is_async: bool,
    /// The return address in the program.
    pub code_address: usize,
    pub ordinal: usize,
    /// OpenMP's number for that device.
    pub device_number: c_int,
    /// A region's host function, or zero.
    pub function: usize,
}
