//! The arguments of an intercepted call, as machine words, and the means to make that call again.
//!
//! Every observed function takes and returns only integers and pointers. Linux passes those alike to
//! fixed and variadic functions, so one entry point and one way out serve them all.

use std::arch::naked_asm;
use std::ffi::c_int;

use gompx_source::SAVED_REGISTERS;

use crate::maps::{Columns, List};

const IN_REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };

/// What [`entry`] saves on the stack. The caller's stack pointer is the address just past it.
#[repr(C)]
pub struct Saved {
    /// The callee-saved registers, and any padding that keeps the stack aligned.
    pub kept: [usize; SAVED_REGISTERS.next_multiple_of(2)],
    registers: [usize; IN_REGISTERS],
    pub frame_pointer: usize,
    pub return_address: usize,
}

/// Stands for any observed function. Debuggers and profilers can unwind through it.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub unsafe extern "C" fn entry() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp", ".cfi_def_cfa_offset 16", ".cfi_offset rbp, -16", "mov rbp, rsp", ".cfi_def_cfa_register rbp",
        "push r9", "push r8", "push rcx", "push rdx", "push rsi", "push rdi",
        "push rax", "push r15", "push r14", "push r13", "push r12", "push rbx",
        "mov rdi, rsp", "call {observe}",
        "leave", ".cfi_def_cfa rsp, 8", "ret",
        ".cfi_endproc",
        observe = sym super::intercepted,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
pub unsafe extern "C" fn entry() {
    naked_asm!(
        ".cfi_startproc",
        "sub sp, sp, #80", ".cfi_def_cfa_offset 80",
        "stp x29, x30, [sp, #64]", ".cfi_offset x29, -16", ".cfi_offset x30, -8", "add x29, sp, #64",
        "stp x0, x1, [sp]", "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]", "stp x6, x7, [sp, #48]",
        "sub sp, sp, #80", ".cfi_def_cfa_offset 160",
        "stp x19, x20, [sp]", "stp x21, x22, [sp, #16]", "stp x23, x24, [sp, #32]",
        "stp x25, x26, [sp, #48]", "stp x27, x28, [sp, #64]",
        "mov x0, sp", "bl {observe}",
        "ldp x29, x30, [sp, #144]", "add sp, sp, #160",
        ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30", "ret",
        ".cfi_endproc",
        observe = sym super::intercepted,
    )
}

/// Calls `function` with the `count` words, which fill the registers and an even number of stack slots.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[rustfmt::skip]
unsafe extern "C" fn call_with(function: *const (), words: *const usize, count: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "push rbp", ".cfi_def_cfa_offset 16", ".cfi_offset rbp, -16", "mov rbp, rsp", ".cfi_def_cfa_register rbp",
        "mov r11, rdi",
        "2:", "push qword ptr [rsi + 8 * rdx - 8]", "dec rdx", "jnz 2b",
        "pop rdi", "pop rsi", "pop rdx", "pop rcx", "pop r8", "pop r9",
        "xor eax, eax", "call r11",
        "leave", ".cfi_def_cfa rsp, 8", "ret",
        ".cfi_endproc",
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
#[rustfmt::skip]
unsafe extern "C" fn call_with(function: *const (), words: *const usize, count: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!", ".cfi_def_cfa_offset 16", ".cfi_offset x29, -16", ".cfi_offset x30, -8",
        "mov x29, sp", ".cfi_def_cfa_register x29",
        "mov x16, x0", "add x9, x1, x2, lsl #3",
        "2:", "ldp x10, x11, [x9, #-16]!", "stp x10, x11, [sp, #-16]!", "cmp x9, x1", "b.ne 2b",
        "ldp x0, x1, [sp], #16", "ldp x2, x3, [sp], #16", "ldp x4, x5, [sp], #16", "ldp x6, x7, [sp], #16",
        "blr x16",
        "mov sp, x29", "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0", ".cfi_restore x29", ".cfi_restore x30", "ret",
        ".cfi_endproc",
    )
}

/// Reads the arguments in order. All must be read, since only those are passed on.
pub struct Arguments {
    words: Vec<usize>,
    next: usize,
    on_stack: *const usize,
    /// Where the list's length is, which its three arrays follow.
    list_at: Option<usize>,
}

impl Arguments {
    /// # Safety
    /// `saved` is what [`entry`] saved for a call that has not returned.
    pub unsafe fn new(saved: *const Saved) -> Self {
        let mut words = Vec::with_capacity(16);
        // SAFETY: by the caller.
        words.extend(unsafe { (*saved).registers });
        Self { words, next: 0, on_stack: saved.wrapping_add(1).cast(), list_at: None }
    }

    pub fn stack_pointer(&self) -> usize {
        self.on_stack.addr()
    }

    /// # Safety
    /// The call has another argument.
    pub unsafe fn word(&mut self) -> usize {
        if self.next == self.words.len() {
            // SAFETY: by the caller.
            self.words.push(unsafe { *self.on_stack.add(self.next - IN_REGISTERS) });
        }
        self.next += 1;
        self.words[self.next - 1]
    }

    /// # Safety
    /// As for [`Self::word`].
    pub unsafe fn int(&mut self) -> c_int {
        // SAFETY: by the caller. The upper half of an `int`'s word is undefined.
        unsafe { self.word() as c_int }
    }

    /// # Safety
    /// The call has `N` more arguments.
    pub unsafe fn words<const N: usize>(&mut self) -> [usize; N] {
        // SAFETY: by the caller.
        std::array::from_fn(|_| unsafe { self.word() })
    }

    /// # Safety
    /// The next arguments are a list's length and its three arrays.
    pub unsafe fn list(&mut self) -> Vec<Columns> {
        self.list_at = Some(self.next);
        // SAFETY: by the caller.
        unsafe {
            let [count, addresses, sizes, kinds] = self.words();
            List::read(count, addresses as _, sizes as _, kinds as _).collect()
        }
    }

    /// Where the program keeps its list's array of addresses, or zero.
    pub fn list_address(&self) -> usize {
        self.list_at.map_or(0, |at| self.words[at + 1])
    }

    /// Makes the call, with `list` in place of the program's own if there is one.
    ///
    /// # Safety
    /// `function` has the prototype of the function that was intercepted, and `list` suits the call.
    pub unsafe fn pass_to(mut self, function: *const (), list: Option<&mut List>) -> usize {
        if let Some((at, List { addresses, sizes, kinds })) = self.list_at.zip(list) {
            let arrays = [addresses.as_mut_ptr() as _, sizes.as_mut_ptr() as _, kinds.as_mut_ptr() as _];
            self.words[at] = kinds.len();
            self.words[at + 1..at + 4].copy_from_slice(&arrays);
        }
        self.words.resize(self.words.len().next_multiple_of(2), 0);
        // SAFETY: by the caller, and the count is as `call_with` needs it.
        unsafe { call_with(function, self.words.as_ptr(), self.words.len()) }
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_variadic_call_gets_every_word_in_order() {
        #[repr(C)]
        struct Stack(Saved, [usize; 16]);
        for numbers in 0..14 {
            let (mut text, format) = ([0_u8; 64], "%d ".repeat(numbers) + "\0");
            let given = [text.as_mut_ptr() as usize, text.len(), format.as_ptr() as usize];
            let mut given = given.into_iter().chain(1..);
            let registers = std::array::from_fn(|_| given.next().unwrap());
            let on_stack = std::array::from_fn(|_| given.next().unwrap());
            let stack =
                Stack(Saved { kept: [0; _], registers, frame_pointer: 0, return_address: 0 }, on_stack);
            // SAFETY: `stack` is laid out as a call of `snprintf` with that many numbers.
            let written = unsafe {
                let mut arguments = Arguments::new((&raw const stack).cast());
                (0..3 + numbers).for_each(|_| _ = arguments.word());
                arguments.pass_to(libc::snprintf as *const (), None) as c_int
            };
            let expected = String::from_iter((1..=numbers).map(|number| format!("{number} ")));
            assert_eq!(CStr::from_bytes_until_nul(&text).unwrap().to_str(), Ok(&*expected));
            assert_eq!(written as usize, expected.len());
        }
    }
}
