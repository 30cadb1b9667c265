//! What a user is told when a kernel goes wrong.

use crate::memory::BadAccess;

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "fault in kernel {kernel}, team {team}, thread {thread}, lane {lane}: {cause}\n  \
     in {function}: {instruction}"
)]
pub struct KernelFault {
    pub kernel: String,
    /// The block or work-group.
    pub team: u64,
    /// The warp or wave within the team, which is what GCC calls a thread.
    pub thread: u32,
    pub lane: u32,
    pub function: String,
    pub instruction: String,
    pub cause: Cause,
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
    #[error("the call stack overflowed")]
    StackOverflow,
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
