//! Finds the tool, as section 4.2.2 of OpenMP 5.1 says.

use std::ffi::{CStr, OsStr, c_void};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use gompx_capi::ompt::{ompt_start_tool_result_t, ompt_start_tool_t};

use crate::base::loader::{self, Object};
use crate::base::{library, log, settings};

const LIBRARIES: &CStr = c"OMP_TOOL_LIBRARIES";
const VERBOSE: &CStr = c"OMP_TOOL_VERBOSE_INIT";
const START: &CStr = c"ompt_start_tool";
const OPENMP_5_1: u32 = 202011;
const RUNTIME: &str = concat!("gompx ", env!("CARGO_PKG_VERSION"), " for GNU libgomp\0");

/// Runs none of the tool's code, and so can be asked while the program's constructors are still running.
pub fn may_have_a_tool() -> bool {
    let is_named = settings::path(LIBRARIES).is_some() || !loaded_tools().is_empty();
    is_named && settings::switch(c"OMP_TOOL") != Some(false)
}

/// The answer of the first tool that wants to run. This takes the loader's lock.
pub fn start_tool() -> Option<NonNull<ompt_start_tool_result_t>> {
    let mut log = Log::open();
    // Such a runtime starts the tool when it is first used, which may still be to come. No tool expects two.
    if let Some(runtime) = loader::find_map(|object| is_another_runtime(object).then(|| name_of(object))) {
        let message = format!("the OMPT tool is left to {runtime}, so it will not see GCC's offloading");
        log.line(&message);
        log::warning(message);
        return None;
    }
    let in_process = loaded_tools().into_iter().find_map(|(name, start)| ask(&name, start, &mut log));
    let libraries = settings::path(LIBRARIES).unwrap_or_default();
    let mut paths = libraries.as_bytes().split(|&byte| byte == b':').map(<[u8]>::trim_ascii);
    in_process.or_else(|| {
        paths.find_map(|path| (!path.is_empty()).then(|| load(OsStr::from_bytes(path), &mut log))?)
    })
}

/// LLVM's runtime and its relatives, which have OMPT and an `ompt_start_tool` that is no tool's.
fn is_another_runtime(object: Object) -> bool {
    object.symbol(c"__kmpc_fork_call").is_some() && object.symbol(START).is_some()
}

fn loaded_tools() -> Vec<(String, *mut c_void)> {
    loader::filter_map(|object| {
        let start = object.symbol(START).filter(|_| !is_another_runtime(object))?;
        Some((name_of(object), start))
    })
}

fn name_of(object: Object) -> String {
    if object.name.is_empty() { "the program".into() } else { object.name.to_string_lossy().into() }
}

fn load(path: &OsStr, log: &mut Log) -> Option<NonNull<ompt_start_tool_result_t>> {
    let start = library::open_for_good(path).and_then(|library| {
        // SAFETY: only the address is read here, and the library stays loaded.
        let start = unsafe { library.get::<*mut c_void>(START) };
        start.map(|start| *start).map_err(|_| format!("{} has no ompt_start_tool", path.display()))
    });
    match start {
        // It was asked as part of the process.
        Ok(start) if log.asked.contains(&start) => None,
        Ok(start) => ask(&path.to_string_lossy(), start, log),
        Err(why) => {
            log.line(&why);
            log::warning(format_args!("{}: {why}", LIBRARIES.to_string_lossy()));
            None
        }
    }
}

fn ask(name: &str, start: *mut c_void, log: &mut Log) -> Option<NonNull<ompt_start_tool_result_t>> {
    log.asked.push(start);
    // SAFETY: the specification gives the function this type, and the string is a constant with a NUL.
    let result = unsafe {
        std::mem::transmute::<*mut c_void, ompt_start_tool_t>(start)?(OPENMP_5_1, RUNTIME.as_ptr().cast())
    };
    log.line(format_args!("the tool in {name} {}", if result.is_null() { "declines" } else { "is started" }));
    NonNull::new(result)
}

/// The course of the search, which `OMP_TOOL_VERBOSE_INIT` shows.
struct Log {
    file: Option<File>,
    asked: Vec<*mut c_void>,
}

impl Log {
    fn open() -> Self {
        let open = |name: &OsStr| match &*name.to_string_lossy().to_lowercase() {
            "disabled" => None,
            "stdout" => Some(io::stdout().as_fd().try_clone_to_owned().map(File::from)),
            "stderr" => Some(io::stderr().as_fd().try_clone_to_owned().map(File::from)),
            _ => Some(
                gompx_output_files::check_writable(name)
                    .and_then(|()| File::create(gompx_output_files::expand(name))),
            ),
        };
        let complain =
            |error: &io::Error| log::warning(format_args!("{}: {error}", VERBOSE.to_string_lossy()));
        let file = settings::path(VERBOSE).and_then(|name| open(&name)?.inspect_err(complain).ok());
        Self { file, asked: Vec::new() }
    }

    fn line(&mut self, text: impl Display) {
        if let Some(file) = &mut self.file {
            let _ = file.write_all(format!("gompx: OMPT: {text}\n").as_bytes());
        }
    }
}
