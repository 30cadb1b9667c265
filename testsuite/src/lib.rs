//! Builds programs with GCC and runs them through gompx. `make test` prepares what this needs.

mod build;
mod outcome;
mod run;

use std::path::{Path, PathBuf};

pub use self::build::{Build, Program, Toolchain, Vendor};
pub use self::outcome::{Outcome, Stats};
pub use self::run::{FOR_STOCK, Plugins, Run};

/// A path within the repository.
pub fn path(relative: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in the repository").join(relative)
}
