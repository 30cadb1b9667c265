//! The program's frame at a call, from which lines and variables are looked up.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use gompx_source::{Frame, SAVED_REGISTERS};

/// DWARF's number for `rbp` or `x29`.
const FRAME_POINTER: c_int = if cfg!(target_arch = "x86_64") { 6 } else { 29 };
/// The same for the other callee-saved registers.
#[cfg(target_arch = "x86_64")]
const SAVED: [c_int; SAVED_REGISTERS] = [3, 12, 13, 14, 15];
#[cfg(target_arch = "aarch64")]
const SAVED: [c_int; SAVED_REGISTERS] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28];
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
    /// The other callee-saved registers, where optimised code keeps its pointers.
    pub saved: [usize; SAVED_REGISTERS],
}

impl From<Caller> for Frame {
    fn from(Caller { return_address, stack_pointer, frame_pointer, saved }: Caller) -> Self {
        Self { return_address, stack_pointer, frame_pointer, saved: Some(saved) }
    }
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
            // SAFETY: the unwinder knows where every callee-saved register is.
            let read = |register| unsafe { _Unwind_GetGR(frame, register) };
            search.caller = Caller {
                return_address,
                stack_pointer,
                frame_pointer: read(FRAME_POINTER),
                saved: SAVED.map(read),
            };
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
