//! One image, loaded on one agent.

use std::ffi::{CStr, CString};
use std::ptr;

use gompx_common::abi::image::{Format, GcnKernel};
use gompx_common::base::address::{DeviceAddr, Span};
use gompx_common::base::error::Result;
use gompx_common::base::log;
use gompx_common::call;

use crate::hsa::*;
use crate::kernel::Kernel;

pub struct Executable {
    hsa: &'static Hsa,
    agent: hsa_agent_t,
    handle: hsa_executable_t,
    /// The header asks that it outlive the executable, as a field does its struct's `drop`.
    reader: Reader,
}

struct Reader(&'static Hsa, hsa_code_object_reader_t);

impl Executable {
    /// # Safety
    /// `elf` outlives the executable.
    pub unsafe fn load(hsa: &'static Hsa, agent: hsa_agent_t, elf: &[u8]) -> Result<Self> {
        let (mut reader, mut handle, no_options) = (Default::default(), Default::default(), ptr::null());
        let profile = get_info!(hsa, hsa_agent_get_info(agent, HSA_AGENT_INFO_PROFILE))?.number() as u32;
        // SAFETY: the pointers are to locals and to `elf`.
        unsafe {
            call!(
                hsa,
                hsa_code_object_reader_create_from_memory(elf.as_ptr().cast(), elf.len(), &mut reader)
            )?;
            let reader = Reader(hsa, reader);
            call!(
                hsa,
                hsa_executable_create_alt(
                    profile,
                    HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                    no_options,
                    &mut handle
                )
            )?;
            let executable = Self { hsa, agent, handle, reader };
            call!(
                hsa,
                hsa_executable_load_agent_code_object(
                    handle,
                    agent,
                    executable.reader.1,
                    no_options,
                    ptr::null_mut()
                )
            )?;
            call!(hsa, hsa_executable_freeze(handle, no_options))?;
            Ok(executable)
        }
    }

    pub fn kernel(
        &self,
        kernel: &GcnKernel,
        format: Format,
        heap: DeviceAddr,
        low_latency_bytes: Option<u32>,
    ) -> Result<Kernel> {
        let symbol = self.symbol(&descriptor(kernel))?;
        Ok(Kernel {
            object: self.number(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?,
            private_bytes: self.number(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE)?
                as u32,
            lds_bytes: self.number(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE)? as u32,
            vgprs: kernel.vgprs,
            fixed: kernel.dimensions,
            format,
            heap,
            low_latency_bytes,
        })
    }

    pub fn variable(&self, name: &CStr) -> Result<Span> {
        let symbol = self.symbol(name)?;
        Ok(Span {
            start: DeviceAddr(self.number(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS)?),
            len: self.number(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE)?,
        })
    }

    fn symbol(&self, name: &CStr) -> Result<hsa_executable_symbol_t> {
        let mut symbol = Default::default();
        // SAFETY: the pointers are to a C string, a field and a local.
        unsafe {
            call!(
                self.hsa,
                hsa_executable_get_symbol_by_name(self.handle, name.as_ptr(), &self.agent, &mut symbol)
            )
        }
        .map_err(|error| error.during(format!("symbol {name:?}")))?;
        Ok(symbol)
    }

    fn number(&self, symbol: hsa_executable_symbol_t, attribute: u32) -> Result<u64> {
        Ok(get_info!(self.hsa, hsa_executable_symbol_get_info(symbol, attribute))?.number())
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the executable is ours, and none of its kernels is running.
        log::ignore_failure(unsafe { call!(self.hsa, hsa_executable_destroy(self.handle)) });
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // SAFETY: the reader is ours, and its executable is gone.
        log::ignore_failure(unsafe { call!(self.0, hsa_code_object_reader_destroy(self.1)) });
    }
}

pub fn descriptor(kernel: &GcnKernel) -> CString {
    CString::new([kernel.name.to_bytes(), b".kd"].concat()).unwrap_or_default()
}

/// Whether the code object exports `name`, which saves a failing call to the runtime.
pub fn exports(elf: &[u8], name: &CStr) -> bool {
    use object::{Object, ObjectSymbol};
    object::read::elf::ElfFile64::<object::LittleEndian>::parse(elf).is_ok_and(|file| {
        file.dynamic_symbols()
            .any(|symbol| !symbol.is_undefined() && symbol.name_bytes() == Ok(name.to_bytes()))
    })
}
