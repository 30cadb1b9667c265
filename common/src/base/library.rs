//! Driver libraries, opened at run time so that a plugin loads on machines without them.

use std::ffi::OsStr;
use std::mem::ManuallyDrop;

pub use libloading::Library;

use crate::base::error::Unavailable;

/// Opens a driver for good: unloading one that has started threads is never safe.
pub fn open(name: &str) -> Result<ManuallyDrop<Library>, Unavailable> {
    open_for_good(name.as_ref())
        .map_err(|cause| Unavailable::Absent(format!("the driver cannot be loaded ({cause})")))
}

/// The error is the loader's message.
pub fn open_for_good(name: &OsStr) -> Result<ManuallyDrop<Library>, String> {
    // SAFETY: the library is a GPU's driver or a tool that the user has named, and its initialisers are meant to run.
    let opened = unsafe { Library::new(name) };
    opened
        .map(ManuallyDrop::new)
        .map_err(|error| std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
}

/// Declares a struct of a driver's functions, with a method `resolve` that takes what [`open`] gives.
#[macro_export]
macro_rules! function_table {
    (
        $(#[$meta:meta])* $vis:vis struct $table:ident;
        required { $(fn $name:ident($($type:ty),*) $(-> $result:ty)?;)* }
        optional { $(fn $optional:ident($($optional_type:ty),*) $(-> $optional_result:ty)?;)* }
    ) => {
        $(#[$meta])*
        #[allow(non_snake_case)]
        $vis struct $table {
            $(pub $name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
            $(pub $optional: Option<unsafe extern "C" fn($($optional_type),*) $(-> $optional_result)?>,)*
        }

        impl $table {
            pub fn resolve(library: ::std::mem::ManuallyDrop<$crate::base::library::Library>) -> Result<Self, $crate::base::error::Unavailable> {
                let missing = |name| $crate::base::error::Unavailable::Broken(format!("the driver is too old: it lacks {name}"));
                // SAFETY: the declarations follow the vendor's header, and the library stays loaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name)).map_err(|_| missing(stringify!($name)))?,)*
                        $($optional: library.get(stringify!($optional)).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }
    };
}

/// Calls a function of a table, and has the table's `check` turn its status into a `Result` that names it.
#[macro_export]
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $table.check(stringify!($function), ($table.$function)($($argument),*))
    };
}
