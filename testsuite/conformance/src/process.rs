//! Runs a process within limits.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// More than this is a runaway loop.
const OUTPUT_LIMIT: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Unlike the clock's time, this does not depend on what else the machine is doing.
    pub cpu_seconds: u32,
    /// For a process that waits for ever.
    pub wall_seconds: u32,
}

impl Limits {
    /// DejaGnu allows a test 300 seconds.
    pub const DEFAULT: Self = Self { cpu_seconds: 300, wall_seconds: 1200 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signal(i32),
    OutOfCpuTime(u32),
    Hung(u32),
}

impl fmt::Display for End {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Exited(status) => write!(out, "exit status {status}"),
            Self::Signal(signal) => write!(out, "{}", ExitStatus::from_raw(signal)),
            Self::OutOfCpuTime(seconds) => write!(out, "stopped after {seconds} s of CPU time"),
            Self::Hung(seconds) => write!(out, "still running after {seconds} s"),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finished {
    pub end: End,
    /// Standard output and error together.
    pub output: String,
    pub cpu_seconds: f64,
}

impl Finished {
    /// Whether it was stopped sooner than `limits` would stop it.
    pub fn was_cut_short(&self, limits: Limits) -> bool {
        match self.end {
            End::OutOfCpuTime(seconds) => seconds < limits.cpu_seconds,
            End::Hung(seconds) => seconds < limits.wall_seconds,
            End::Exited(_) | End::Signal(_) => false,
        }
    }
}

pub fn run(mut command: Command, limits: Limits) -> Result<Finished> {
    // A pipe, as in DejaGnu: gfortran's programs buffer what they write to a file, which changes the order.
    let (reader, writer) = io::pipe()?;
    // `command` keeps the writing end open, so the reading end never reports a hang-up.
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    // SAFETY: the closure only makes system calls, which is allowed between `fork` and `exec`.
    unsafe { command.pre_exec(move || limit_this_process(limits.cpu_seconds.into())) };
    let mut child =
        command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;

    let mut output = Vec::new();
    let deadline = Instant::now() + Duration::from_secs(limits.wall_seconds.into());
    let hung = !collect_until_exit(&child, reader, &mut output, deadline)?;
    if hung {
        child.kill()?;
    }
    let (status, cpu_seconds) = reap(&child)?;
    let end = match status.signal() {
        _ if hung => End::Hung(limits.wall_seconds),
        Some(libc::SIGXCPU) => End::OutOfCpuTime(limits.cpu_seconds),
        Some(signal) => End::Signal(signal),
        None => End::Exited(status.code().expect("it was not killed")),
    };
    Ok(Finished { end, output: String::from_utf8_lossy(&output).into_owned(), cpu_seconds })
}

fn limit_this_process(cpu_seconds: u64) -> io::Result<()> {
    // Tests of pinned memory expect RLIMIT_MEMLOCK to hold, and it does not for root.
    const CAP_IPC_LOCK: libc::c_ulong = 14;
    // SAFETY: the call takes no pointer. It fails for an ordinary user, who has nothing to give up.
    unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_IPC_LOCK) };
    for (resource, soft, hard) in
        [(libc::RLIMIT_CPU, cpu_seconds, cpu_seconds + 10), (libc::RLIMIT_CORE, 0, 0)]
    {
        // SAFETY: the structure outlives the call.
        check(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: soft, rlim_max: hard }) })?;
    }
    Ok(())
}

/// Tells whether the child ended in time. The pipe's end would not: any descendant may hold it open.
fn collect_until_exit(
    child: &Child,
    mut pipe: PipeReader,
    output: &mut Vec<u8>,
    deadline: Instant,
) -> io::Result<bool> {
    // SAFETY: the call takes no pointer, and the descriptor that it returns has no other owner.
    let process =
        unsafe { OwnedFd::from_raw_fd(check(libc::syscall(libc::SYS_pidfd_open, child.id(), 0) as i32)?) };
    let mut watched = [pipe.as_raw_fd(), process.as_raw_fd()].map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    let mut buffer = [0; 1 << 16];
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        // SAFETY: `watched` has two entries.
        check(unsafe {
            libc::poll(watched.as_mut_ptr(), 2, left.as_millis().try_into().unwrap_or(i32::MAX))
        })?;
        match watched.map(|entry| entry.revents & libc::POLLIN != 0) {
            [true, _] => {
                let length = pipe.read(&mut buffer)?;
                output.extend(&buffer[..length.min(OUTPUT_LIMIT - output.len())]);
            }
            [false, true] => return Ok(true),
            [false, false] => {}
        }
    }
    Ok(false)
}

/// `Child::wait` would not tell the CPU time.
fn reap(child: &Child) -> io::Result<(ExitStatus, f64)> {
    let mut status = 0;
    // SAFETY: `rusage` is all integers, and both pointers are valid for the call.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        check(libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage))?;
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok((ExitStatus::from_raw(status), seconds(usage.ru_utime) + seconds(usage.ru_stime)))
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, cpu_seconds: u32, wall_seconds: u32) -> Finished {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run(command, Limits { cpu_seconds, wall_seconds }).unwrap()
    }

    #[test]
    fn both_streams_are_kept_in_order() {
        let finished = shell("echo a; echo b >&2; echo c; exit 3", 60, 600);
        assert_eq!((finished.end, &*finished.output), (End::Exited(3), "a\nb\nc\n"));
    }

    #[test]
    fn a_loop_and_a_hang_are_stopped_and_told_apart() {
        assert_eq!(shell("while :; do :; done", 1, 600).end, End::OutOfCpuTime(1));
        assert_eq!(shell("exec sleep 600", 60, 1).end, End::Hung(1));
    }
}
