//! What a user is told when a kernel goes wrong.

use std::fmt;

use crate::memory::BadAccess;

/// Enough to get from a library routine to the program's own code.
const CALLERS_SHOWN: usize = 8;

#[derive(Clone, Debug, thiserror::Error)]
pub struct KernelFault {
    pub kernel: String,
    /// The block or work-group.
    pub team: u64,
    /// The warp or wave within the team, which is what GCC calls a thread.
    pub thread: u32,
    pub lane: u32,
    pub site: Site,
    pub instruction: String,
    /// The calls that led there, innermost first.
    pub callers: Vec<Caller>,
    pub cause: Cause,
}

/// A place in device code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub function: String,
    /// Known if the code was built with `-g`.
    pub source: Option<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: String,
    pub line: u64,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub site: Site,
    /// More than one in a recursion.
    times: usize,
}

impl Caller {
    /// The callers that are worth showing, of `calls`. Only those are given to `describe`, which may be slow.
    pub fn list<Call: PartialEq>(calls: &[Call], describe: impl Fn(&Call) -> Site) -> Vec<Self> {
        let runs = calls.chunk_by(|inner, outer| inner == outer).take(CALLERS_SHOWN);
        runs.map(|run| Self { site: describe(&run[0]), times: run.len() }).collect()
    }
}

impl fmt::Display for KernelFault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { kernel, team, thread, lane, site, instruction, callers, cause } = self;
        write!(out, "fault in kernel {kernel}, team {team}, thread {thread}, lane {lane}: {cause}")?;
        write!(out, "\n  in {site}: {instruction}")?;
        callers.iter().try_for_each(|Caller { site, times }| match times {
            1 => write!(out, "\n  called from {site}"),
            _ => write!(out, "\n  called from {site}, {times} times"),
        })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.function)?;
        self.source.iter().try_for_each(|SourceLine { file, line }| write!(out, " at {file}:{line}"))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Memory(#[from] BadAccess),
    #[error("address {address:#x} is not a multiple of the access size, {size}")]
    Misaligned { address: u64, size: u64 },
    #[error("offset {offset:#x} is outside the {size} bytes of {space} memory")]
    OutOfRange { space: &'static str, offset: u64, size: u64 },
    #[error("the kernel trapped, as it does on abort")]
    Trap,
    /// `address` is where the stack pointer would have gone.
    #[error("stack overflow: address {address:#x} is beyond the thread's {size} bytes of stack")]
    StackOverflow { address: u64, size: u64 },
    #[error("{0:#x} is not the address of code")]
    BadJump(u64),
    #[error("deadlock: {0}")]
    Deadlock(String),
    /// The code breaks a rule of the instruction set.
    #[error("{0}")]
    Illegal(String),
    #[error("the software GPU does not implement {0}")]
    Unsupported(String),
}
