//! Why a call failed.

use crate::base::address::{DeviceAddr, Span};
use crate::base::log;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub const BAD_ACCESS_ADVICE: &str = "Look for a missing map clause or an index out of bounds; 'gompx run --sim MACHINE --check' shows the line.";

/// The first line of each message for a bad address is the stock plugin's, which GCC's tests match.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Worth a retry once idle memory has been given back.
    #[error("{call} error: out of memory")]
    OutOfMemory { call: &'static str },
    #[error("{call} error: {status}")]
    Driver { call: &'static str, status: String },
    #[error("invalid device address\n{0} is not in any memory that is allocated on the device")]
    NotDeviceMemory(DeviceAddr),
    #[error("invalid device address\n{0} is not the start of a live block; was it freed already?")]
    BadFree(DeviceAddr),
    #[error("{0} is not the start of a live pinned or managed block; was it freed already?")]
    BadHostFree(DeviceAddr),
    #[error("invalid host address\nthe host's side of the copy is a null pointer")]
    NullHostAddress,
    #[error("invalid host or device address\n{0} is both the source and the target of the copy")]
    SameAddress(DeviceAddr),
    #[error("invalid size\n{len} bytes at {address} run past the {}-byte block at {}", block.len, block.start)]
    Overrun { address: DeviceAddr, len: u64, block: Span },
    #[error("kernel {kernel} called exit({status})")]
    Exit { kernel: String, status: u8 },
    #[error("cannot pin another {}: {cause}", log::bytes(*len))]
    CannotLock { len: u64, cause: String },
    /// The device can be opened again, if it held nothing of the program's.
    #[error("another library has reset the device's CUDA context, as cudaDeviceReset does")]
    Reset,
    /// Whatever its cause, the step must not be tried again.
    #[error(transparent)]
    Final(Box<Error>),
    #[error("the device is not open")]
    NotOpen,
    #[error("a GPU cannot be used in a child that was forked after the first OpenMP device call")]
    Forked,
    #[error("{0}")]
    Explained(String),
    #[error("{doing}: {cause}")]
    While { doing: String, cause: Box<Error> },
    #[error("{cause}\n{note}")]
    Noted { cause: Box<Error>, note: String },
}

impl Error {
    /// Puts what was being done in front of the message.
    #[cold]
    pub fn during(self, doing: String) -> Self {
        Self::While { doing, cause: Box::new(self) }
    }

    /// Adds a line after the message, for when GCC's tests fix how it starts.
    #[cold]
    pub fn noting(self, note: String) -> Self {
        Self::Noted { cause: Box::new(self), note }
    }

    /// The same message, for a step that must not be tried again.
    #[cold]
    pub fn conclusive(self) -> Self {
        Self::Final(Box::new(self))
    }

    pub fn is_out_of_memory(&self) -> bool {
        matches!(self.root(), Self::OutOfMemory { .. })
    }

    pub fn is_reset(&self) -> bool {
        matches!(self.root(), Self::Reset)
    }

    fn root(&self) -> &Self {
        match self {
            Self::While { cause, .. } | Self::Noted { cause, .. } => cause.root(),
            other => other,
        }
    }
}

/// `ok_or(Error::NotOpen)` for the paths of every call, where dropping the unused error would show.
pub(crate) trait OrNotOpen<T> {
    fn or_not_open(self) -> Result<T>;
}

impl<T> OrNotOpen<T> for Option<T> {
    #[inline]
    fn or_not_open(self) -> Result<T> {
        match self {
            Some(value) => Ok(value),
            None => Err(Error::NotOpen),
        }
    }
}

/// Why a plugin has no devices.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    /// The normal state of a machine without this vendor's GPUs, so not worth a message.
    #[error("{0}")]
    Absent(String),
    #[error("{0}")]
    Broken(String),
    /// The user has forbidden going on without the devices.
    #[error("{0}")]
    Fatal(String),
}

impl From<Error> for Unavailable {
    fn from(error: Error) -> Self {
        Self::Broken(error.to_string())
    }
}
