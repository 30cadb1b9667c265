//! Causes of a bad access in an OpenACC kernel that no data clause on the region cures.

use crate::base::error::{BAD_ACCESS_ADVICE, Error};

const FOR_CPP: &str =
    "GCC also miscompiles some reductions on a C++ reference. Reduce into a local variable, and assign that.";
const FOR_FORTRAN: &str = "If a routine uses a module's allocatable array, map that with '!$acc enter data': \
                           acc_create and acc_copyin leave the device's descriptor of it unset.";

/// Adds the cause that fits the kernel's language, which shows in its symbol.
pub fn for_openacc(error: Error, kernel: &str) -> Error {
    let function = kernel.split(['$', '.']).next().unwrap_or_default();
    match function {
        _ if !error.to_string().contains(BAD_ACCESS_ADVICE) => error,
        _ if function.starts_with("_Z") => error.noting(FOR_CPP.into()),
        _ if function.ends_with('_') || function.contains("_MOD_") => error.noting(FOR_FORTRAN.into()),
        _ => error,
    }
}
