//! The driver's JIT compiler and linker.

use std::ffi::CStr;
use std::{ptr, slice};

use gompx_common::base::error::{Error, Result};
use gompx_common::base::log;
use gompx_common::{call, debug};

use crate::cuda::JitOption::*;
use crate::cuda::{Cuda, JitInput, LinkHandle, ModuleHandle};
use crate::settings::SETTINGS;

/// The driver cuts a log at the buffer's size. This holds thousands of lines.
const LOG_BYTES: usize = 1 << 20;

const STACK_PROTECTOR_ADVICE: &str =
    "\nGCC writes invalid PTX for a stack protector. Compile with -fno-stack-protector.";

/// Machine code for one kind of GPU.
pub struct Binary(Box<[u8]>);

impl Binary {
    pub fn load(&self, cuda: &Cuda) -> Result<ModuleHandle> {
        let mut module = ModuleHandle::default();
        // SAFETY: the bytes are a linker's whole output.
        unsafe { call!(cuda, cuModuleLoadData(&mut module, self.0.as_ptr().cast())) }?;
        Ok(module)
    }
}

/// Links for the current context's GPU, and loads the result there.
pub fn link_and_load(cuda: &Cuda, modules: &[Box<[u8]>]) -> Result<(Binary, ModuleHandle)> {
    let (mut errors, mut notes) = (vec![0_u8; LOG_BYTES], vec![0_u8; LOG_BYTES]);
    let mut options = vec![
        (CU_JIT_ERROR_LOG_BUFFER, errors.as_mut_ptr().expose_provenance()),
        (CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, LOG_BYTES),
        (CU_JIT_INFO_LOG_BUFFER, notes.as_mut_ptr().expose_provenance()),
        (CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, LOG_BYTES),
        (CU_JIT_LOG_VERBOSE, log::is_debugging().into()),
    ];
    options.extend(SETTINGS.jit_optimisation.map(|level| (CU_JIT_OPTIMIZATION_LEVEL, level)));
    let (mut names, mut values): (Vec<_>, Vec<_>) = options.into_iter().unzip();

    let mut link = LinkHandle::default();
    // SAFETY: the driver keeps using the options and the logs, which outlive the link.
    let loaded = unsafe {
        call!(cuda, cuLinkCreate_v2(names.len() as u32, names.as_mut_ptr(), values.as_mut_ptr(), &mut link))?;
        let loaded = complete(cuda, link, modules);
        log::ignore_failure(call!(cuda, cuLinkDestroy(link)));
        loaded
    };

    let logs =
        [&errors, &notes].map(|log| CStr::from_bytes_until_nul(log).unwrap_or_default().to_string_lossy());
    let log =
        logs.iter().map(|log| log.trim_end()).filter(|log| !log.is_empty()).collect::<Vec<_>>().join("\n");
    match loaded {
        Err(error) if may_be_the_ptx(&error) && !log.is_empty() => {
            let advice = if log.contains("__stack_chk_guard") { STACK_PROTECTOR_ADVICE } else { "" };
            Err(Error::Explained(format!("{error}\nThe linker's log:\n{log}{advice}")))
        }
        Ok(_) if !log.is_empty() => {
            debug!("the linker's log:\n{log}");
            loaded
        }
        _ => loaded,
    }
}

/// Whether a link could have failed for what it was given, and not for lack of memory or of a compiler.
pub fn may_be_the_ptx(error: &Error) -> bool {
    !error.is_out_of_memory() && !matches!(error, Error::Final(_))
}

fn complete(cuda: &Cuda, link: LinkHandle, modules: &[Box<[u8]>]) -> Result<(Binary, ModuleHandle)> {
    let (mut binary, mut size) = (ptr::null(), 0);
    // SAFETY: each text ends in a NUL and is only read. The binary lives as long as the link.
    let binary = unsafe {
        for text in modules {
            let (input, unnamed) = (JitInput::CU_JIT_INPUT_PTX, ptr::null());
            call!(
                cuda,
                cuLinkAddData_v2(
                    link,
                    input,
                    text.as_ptr(),
                    text.len(),
                    unnamed,
                    0,
                    ptr::null_mut(),
                    ptr::null_mut()
                )
            )?;
        }
        call!(cuda, cuLinkComplete(link, &mut binary, &mut size))?;
        Binary(slice::from_raw_parts(binary.cast(), size).into())
    };
    let module = binary.load(cuda)?;
    Ok((binary, module))
}
