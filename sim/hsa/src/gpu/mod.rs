//! Running a kernel: its code, its teams and their waves.

mod code;
mod descriptor;
mod launch;
mod lines;
mod model;
mod team;

pub use self::code::Code;
pub use self::descriptor::Descriptor;
pub use self::launch::{Dispatch, Launch, LaunchError};
pub use self::lines::Lines;
pub use self::model::{Gpu, LDS_BYTES, MAX_TEAM_SIZE, SIMDS_PER_CU};

#[cfg(test)]
mod tests;
