//! Status codes.

use std::ffi::CStr;

use gompx_capi::hsa::*;

pub type Result<T> = std::result::Result<T, Error>;

macro_rules! errors {
    ($($name:ident = $code:expr, $text:literal;)*) => {
        /// Any status but success.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum Error {
            $($name = $code,)*
        }

        impl Error {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn text(self) -> &'static CStr {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

errors! {
    Break = HSA_STATUS_INFO_BREAK, c"HSA_STATUS_INFO_BREAK: a callback ended the iteration";
    Generic = HSA_STATUS_ERROR, c"HSA_STATUS_ERROR: the call failed";
    InvalidArgument = HSA_STATUS_ERROR_INVALID_ARGUMENT, c"HSA_STATUS_ERROR_INVALID_ARGUMENT: bad argument";
    InvalidQueueCreation = HSA_STATUS_ERROR_INVALID_QUEUE_CREATION,
        c"HSA_STATUS_ERROR_INVALID_QUEUE_CREATION: the agent has no queues of that kind";
    // GCC's tests match ROCr's own words.
    InvalidAllocation = HSA_STATUS_ERROR_INVALID_ALLOCATION,
        c"HSA_STATUS_ERROR_INVALID_ALLOCATION: The requested allocation is not valid.";
    InvalidAgent = HSA_STATUS_ERROR_INVALID_AGENT, c"HSA_STATUS_ERROR_INVALID_AGENT: no such agent";
    InvalidRegion = HSA_STATUS_ERROR_INVALID_REGION, c"HSA_STATUS_ERROR_INVALID_REGION: no such region";
    InvalidSignal = HSA_STATUS_ERROR_INVALID_SIGNAL, c"HSA_STATUS_ERROR_INVALID_SIGNAL: no such signal";
    InvalidQueue = HSA_STATUS_ERROR_INVALID_QUEUE, c"HSA_STATUS_ERROR_INVALID_QUEUE: no such queue";
    OutOfResources = HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        c"HSA_STATUS_ERROR_OUT_OF_RESOURCES: memory or another resource could not be obtained";
    InvalidPacket = HSA_STATUS_ERROR_INVALID_PACKET_FORMAT,
        c"HSA_STATUS_ERROR_INVALID_PACKET_FORMAT: malformed AQL packet";
    NotInitialized = HSA_STATUS_ERROR_NOT_INITIALIZED,
        c"HSA_STATUS_ERROR_NOT_INITIALIZED: hsa_init has not been called in this process";
    IncompatibleArguments = HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
        c"HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS: the arguments do not suit each other";
    InvalidIsa = HSA_STATUS_ERROR_INVALID_ISA, c"HSA_STATUS_ERROR_INVALID_ISA: no such instruction set";
    InvalidIsaName = HSA_STATUS_ERROR_INVALID_ISA_NAME,
        c"HSA_STATUS_ERROR_INVALID_ISA_NAME: unknown processor";
    InvalidCodeObject = HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
        c"HSA_STATUS_ERROR_INVALID_CODE_OBJECT: not a usable code object";
    InvalidExecutable = HSA_STATUS_ERROR_INVALID_EXECUTABLE,
        c"HSA_STATUS_ERROR_INVALID_EXECUTABLE: no such executable";
    FrozenExecutable = HSA_STATUS_ERROR_FROZEN_EXECUTABLE,
        c"HSA_STATUS_ERROR_FROZEN_EXECUTABLE: the executable is already frozen";
    InvalidSymbolName = HSA_STATUS_ERROR_INVALID_SYMBOL_NAME,
        c"HSA_STATUS_ERROR_INVALID_SYMBOL_NAME: no symbol has that name";
    AlreadyDefined = HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED,
        c"HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED: the variable has a definition already";
    Undefined = HSA_STATUS_ERROR_VARIABLE_UNDEFINED,
        c"HSA_STATUS_ERROR_VARIABLE_UNDEFINED: the code needs a variable that has no definition";
    Exception = HSA_STATUS_ERROR_EXCEPTION, c"HSA_STATUS_ERROR_EXCEPTION: a kernel raised an exception";
    InvalidSymbol = HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL,
        c"HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL: no such symbol";
    InvalidReader = HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER,
        c"HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER: no such code object reader";
    // AMD's additions are in a nameless enum of hsa_ext_amd.h.
    InvalidPool = 40, c"HSA_STATUS_ERROR_INVALID_MEMORY_POOL: no such memory pool";
    ApertureViolation = 41,
        c"HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: a kernel left its LDS or private memory";
    IllegalInstruction = 42,
        c"HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: a kernel met an instruction it cannot execute";
    MemoryFault = 43, c"HSA_STATUS_ERROR_MEMORY_FAULT: a kernel touched memory that it cannot reach";
    OutOfRegisters = 45,
        c"HSA_STATUS_ERROR_OUT_OF_REGISTERS: a work-group needs more registers than there are";
}

impl Error {
    pub fn code(self) -> hsa_status_t {
        self as hsa_status_t
    }
}

pub fn require(condition: bool, otherwise: Error) -> Result<()> {
    if condition { Ok(()) } else { Err(otherwise) }
}
