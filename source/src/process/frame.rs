//! The registers that survive a call. All that differs between processors is here.

use std::arch::asm;
use std::{array, iter};

use gimli::Register;

use super::Process;
use crate::call::Call;

#[cfg(target_arch = "x86_64")]
mod numbers {
    pub const STACK_POINTER: u16 = 7;
    pub const RETURN_ADDRESS: u16 = 16;
    pub const KEPT: [u16; 6] = [6, 3, 12, 13, 14, 15];
    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
    pub const ADDRESS_BITS: u64 = u64::MAX;
}

#[cfg(target_arch = "aarch64")]
mod numbers {
    pub const STACK_POINTER: u16 = 31;
    pub const RETURN_ADDRESS: u16 = 30;
    pub const KEPT: [u16; 11] = [29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28];
    pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
    /// The bits above these may hold a return address's signature.
    pub const ADDRESS_BITS: u64 = (1 << 48) - 1;
}

/// DWARF's numbers. `KEPT` has the callee-saved registers, with the frame pointer first.
pub use self::numbers::{ADDRESS_BITS, KEPT, RETURN_ADDRESS, STACK_POINTER, VENDOR};

/// How many registers [`Frame::saved`] has.
pub const SAVED_REGISTERS: usize = KEPT.len() - 1;

/// A caller's registers at a call. They mean something only until that call returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub return_address: usize,
    /// As it was before the call instruction pushed anything.
    pub stack_pointer: usize,
    /// `rbp` or `x29`, whatever the caller uses it for.
    pub frame_pointer: usize,
    /// `rbx` and `r12` to `r15`, or `x19` to `x28`. Optimised code keeps most of its pointers in these,
    /// so many names are lost without them. [`Frame::of_call`] finds them.
    pub saved: Option<[usize; SAVED_REGISTERS]>,
}

impl Frame {
    /// Unwinds this thread's stack to the innermost call that will return to `return_address`.
    #[inline(never)]
    pub fn of_call(return_address: usize) -> Option<Self> {
        let process = Process::now();
        let calls = iter::successors(Call::new(&process, Registers::here()), Call::caller);
        let mut frames = calls.map(|call| call.registers);
        let found = frames.find(|it| it.return_address == return_address as u64)?;
        let kept = found.kept.map(|value| value.unwrap_or(0) as usize);
        let saved = found.kept.iter().all(Option::is_some).then(|| array::from_fn(|index| kept[index + 1]));
        Some(Self {
            return_address,
            stack_pointer: found.stack_pointer as usize,
            frame_pointer: kept[0],
            saved,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Registers {
    pub return_address: u64,
    pub stack_pointer: u64,
    /// In the order of `KEPT`.
    pub kept: [Option<u64>; KEPT.len()],
}

impl Registers {
    pub fn get(&self, Register(number): Register) -> Option<u64> {
        match number {
            STACK_POINTER => Some(self.stack_pointer),
            _ => self.kept[KEPT.iter().position(|&it| it == number)?],
        }
    }

    /// As if the function that this is inlined into were making a call.
    #[inline(always)]
    fn here() -> Self {
        let (return_address, stack_pointer): (u64, u64);
        let mut kept = [0_u64; KEPT.len()];
        #[cfg(target_arch = "x86_64")]
        // SAFETY: this writes only `kept` and its outputs.
        unsafe {
            asm!(
                "mov [rdi], rbp", "mov [rdi + 8], rbx", "mov [rdi + 16], r12",
                "mov [rdi + 24], r13", "mov [rdi + 32], r14", "mov [rdi + 40], r15",
                "lea rax, [rip]", "mov rcx, rsp",
                in("rdi") &raw mut kept, out("rax") return_address, out("rcx") stack_pointer,
            );
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: this writes only `kept` and its outputs. Naming x30 makes the function save it first.
        unsafe {
            asm!(
                "stp x29, x19, [x0]", "stp x20, x21, [x0, 16]", "stp x22, x23, [x0, 32]",
                "stp x24, x25, [x0, 48]", "stp x26, x27, [x0, 64]", "str x28, [x0, 80]",
                "adr x1, .", "mov x2, sp",
                in("x0") &raw mut kept, out("x1") return_address, out("x2") stack_pointer, out("x30") _,
            );
        }
        Self { return_address, stack_pointer, kept: kept.map(Some) }
    }
}

impl From<Frame> for Registers {
    fn from(frame: Frame) -> Self {
        let kept = array::from_fn(|index| match index {
            0 => Some(frame.frame_pointer as u64),
            _ => frame.saved.map(|saved| saved[index - 1] as u64),
        });
        Self { return_address: frame.return_address as u64, stack_pointer: frame.stack_pointer as u64, kept }
    }
}
