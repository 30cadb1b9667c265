//! The program's frame at a call, from which lines and variables are looked up.

use std::ffi::{c_int, c_void};
use std::ops::Range;

/// DWARF's number for `rbp` or `x29`.
const FRAME_POINTER: c_int = if cfg!(target_arch = "x86_64") { 6 } else { 29 };
const GO_ON: c_int = 0;
const STOP: c_int = 4;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Search) -> c_int,
        search: &mut Search,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    fn _Unwind_GetGR(frame: *mut c_void, register: c_int) -> usize;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Caller {
    pub return_address: usize,
    /// As it was just before the call instruction.
    pub stack_pointer: usize,
    /// `rbp` or `x29`, whatever the caller uses it for.
    pub frame_pointer: usize,
}

#[repr(C)]
struct Search {
    caller: Caller,
    start: usize,
    end: usize,
}

impl Caller {
    /// The first caller that is not in `library`. OpenACC's Fortran routines are wrappers in libgomp,
    /// which call the C ones.
    pub fn outside(self, library: &Range<usize>) -> Self {
        extern "C" fn visit(frame: *mut c_void, search: &mut Search) -> c_int {
            // SAFETY: the frame is the unwinder's. Its CFA is that of the function which this one called.
            let (return_address, stack_pointer) = unsafe { (_Unwind_GetIP(frame), _Unwind_GetCFA(frame)) };
            if stack_pointer <= search.caller.stack_pointer
                || (search.start..search.end).contains(&return_address)
            {
                return GO_ON;
            }
            // SAFETY: the seam's entry has saved the register, so the unwinder knows where it is.
            let frame_pointer = unsafe { _Unwind_GetGR(frame, FRAME_POINTER) };
            search.caller = Caller { return_address, stack_pointer, frame_pointer };
            STOP
        }
        let mut search = Search { caller: self, start: library.start, end: library.end };
        if library.contains(&self.return_address) {
            // SAFETY: `visit` has the type of the unwinder's callback.
            unsafe { _Unwind_Backtrace(visit, &mut search) };
        }
        search.caller
    }
}
