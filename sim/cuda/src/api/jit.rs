//! The options of the linker and the module loader, several of which are outputs.

use std::ffi::c_char;
use std::time::Instant;

use cudarc::driver::sys::CUjit_option::{self, *};

use super::{require, write_text};
use crate::driver::{JitError, Result};

/// The caller's option array. Options that tune code generation are accepted and have no effect.
#[derive(Default)]
pub struct JitOptions {
    /// Each option, and the address of its value.
    slots: Vec<(u32, usize)>,
    /// Read once, because the slots are overwritten with the lengths of the logs.
    error_capacity: usize,
    info_capacity: usize,
    errors: String,
    milliseconds: f32,
}

impl JitOptions {
    /// # Safety
    /// Both arrays have `count` elements. If there are output options, `values` and the buffers
    /// that it names stay writable as long as the result is used.
    pub unsafe fn new(count: u32, options: *const u32, values: *mut usize) -> Result<Self> {
        require(count == 0 || !options.is_null() && !values.is_null())?;
        // SAFETY: the indices are below `count`.
        let slots =
            (0..count as usize).map(|index| unsafe { (*options.add(index), values.add(index) as usize) });
        let mut options = Self { slots: slots.collect(), ..Self::default() };
        require(options.slots.iter().all(|&(option, _)| option < CU_JIT_NUM_OPTIONS as u32))?;
        // A size is an `unsigned int`, whatever the rest of its slot holds.
        let size = |option| options.get(option).map_or(0, |value| value as u32 as usize);
        (options.error_capacity, options.info_capacity) =
            (size(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES), size(CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES));
        Ok(options)
    }

    fn slot(&self, option: CUjit_option) -> Option<*mut usize> {
        self.slots.iter().find(|slot| slot.0 == option as u32).map(|slot| slot.1 as *mut usize)
    }

    fn get(&self, option: CUjit_option) -> Option<usize> {
        // SAFETY: `new` requires the slots of outputs to last, and only those are read.
        self.slot(option).map(|slot| unsafe { slot.read() })
    }

    fn set(&self, option: CUjit_option, value: usize) {
        // SAFETY: as in `get`.
        self.slot(option).into_iter().for_each(|slot| unsafe { slot.write(value) });
    }

    /// Does one step of compiling or linking, and brings the outputs up to date.
    pub fn run<T>(&mut self, step: impl FnOnce() -> std::result::Result<T, JitError>) -> Result<T> {
        let start = Instant::now();
        let outcome = step().map_err(|JitError(code, message)| {
            message.lines().for_each(|line| self.errors += &format!("error   : {line}\n"));
            code
        });
        self.milliseconds += 1e3 * start.elapsed().as_secs_f32();
        self.set(CU_JIT_WALL_TIME, self.milliseconds.to_bits() as usize);
        for (buffer, size, capacity, text) in [
            (
                CU_JIT_ERROR_LOG_BUFFER,
                CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                self.error_capacity,
                self.errors.trim_end(),
            ),
            (CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, self.info_capacity, ""),
        ] {
            // SAFETY: the caller of `new` gave the buffer's capacity.
            let length = unsafe { write_text(self.get(buffer).unwrap_or(0) as *mut c_char, capacity, text) };
            self.set(size, length.unwrap_or(0));
        }
        outcome
    }
}
