//! `gompx run`.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::UNIX_EPOCH;
use std::{env, io};

use anyhow::Result;
use gompx_cli::executable;
use gompx_common::events::RUN_STARTED;

use crate::environment::{Environment, Options};
use crate::install::Install;

pub fn run(install: &Install, options: &Options, command: &[OsString]) -> Result<ExitCode> {
    let (program, arguments) = (&command[0], &command[1..]);
    let mut environment = Environment::for_program(install, options)?;
    options.check_files()?;
    // An earlier run's files are kept until this one is known to start.
    let error = match check_startable(program) {
        Err(error) => error,
        Ok(()) => {
            if options.records_to_files() {
                environment.set(RUN_STARTED.to_str()?, UNIX_EPOCH.elapsed()?.as_nanos().to_string());
            }
            if options.is_checked() {
                environment.set(gompx_check_door::FIRST_PROCESS.to_str()?, std::process::id().to_string());
            }
            options.prepare_files()?;
            environment.apply(&mut Command::new(program)).args(arguments).exec()
        }
    };
    eprintln!("gompx: cannot run {}: {error}", program.display());
    // As a shell does.
    Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }))
}

/// The file that `execvp` would run for a bare name.
pub fn on_path(name: &Path) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    env::split_paths(&path).map(|directory| directory.join(name)).find(|file| check_executable(file).is_ok())
}

pub fn check_startable(program: &OsStr) -> io::Result<()> {
    let path = match program.as_bytes().contains(&b'/') {
        true => program.into(),
        false => on_path(program.as_ref()).ok_or(io::Error::from_raw_os_error(libc::ENOENT))?,
    };
    check_executable(&path)?;
    let Some(interpreter) = executable::interpreter(&path) else { return Ok(()) };
    check_executable(&interpreter)
        .map_err(|error| io::Error::new(error.kind(), format!("its interpreter {interpreter:?}: {error}")))
}

fn check_executable(path: &Path) -> io::Result<()> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the name is a C string.
    if unsafe { libc::access(name.as_ptr(), libc::X_OK) } != 0 {
        return Err(io::Error::last_os_error());
    }
    if path.is_file() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EACCES)) }
}
