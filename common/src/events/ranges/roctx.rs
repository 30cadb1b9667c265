//! ROCTx. AMD's profilers take the calls of its library, which `rocprofv3 --marker-trace` preloads.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Profiler;
use crate::base::{loader, settings};

/// What `rocprofv3`, and the profilers before it, set in the program's environment.
const TOOL_VARIABLES: [&CStr; 2] = [c"ROCP_TOOL_LIBRARIES", c"HSA_TOOLS_LIB"];

type Push = unsafe extern "C" fn(name: *const c_char) -> c_int;
type Pop = unsafe extern "C" fn() -> c_int;

pub struct Roctx {
    push: Push,
    pop: Pop,
}

impl Roctx {
    /// Libraries such as RCCL link to ROCTx, so its being loaded does not show that anyone listens.
    pub fn find() -> Option<Self> {
        let has_a_tool = TOOL_VARIABLES.into_iter().any(|name| settings::path(name).is_some());
        let preloaded = settings::path(c"LD_PRELOAD").unwrap_or_default();
        let is_preloaded = |library: &CStr| {
            let file = |path| Path::new(OsStr::from_bytes(path)).file_name();
            let mut entries = preloaded.as_bytes().split(|byte| b": ".contains(byte));
            !library.is_empty() && entries.any(|entry| file(entry) == file(library.to_bytes()))
        };
        let (push, pop) = loader::find_map(|object| {
            let functions = (object.symbol(c"roctxRangePushA")?, object.symbol(c"roctxRangePop")?);
            (has_a_tool || is_preloaded(object.name)).then_some(functions)
        })?;
        // SAFETY: these are the types that roctx.h gives them.
        Some(unsafe {
            Self {
                push: std::mem::transmute::<*mut c_void, Push>(push),
                pop: std::mem::transmute::<*mut c_void, Pop>(pop),
            }
        })
    }
}

impl Profiler for Roctx {
    fn push(&self, name: &CStr) {
        // SAFETY: the library copies the string.
        unsafe { (self.push)(name.as_ptr()) };
    }

    fn pop(&self) {
        // SAFETY: takes no argument.
        unsafe { (self.pop)() };
    }
}
