//! Speaks of the running process in the terms of its source: lines, functions and variables.
//!
//! Any thread may ask. Files are read when a question first needs them, and what they say is kept for
//! the life of the process. Damaged debug information and bad pointers only make an answer less exact.
//! Each question briefly takes the lock of `dl_iterate_phdr`.

mod call;
mod dwarf;
mod extent;
mod name;
mod naming;
mod place;
mod process;
mod search;
mod statement;

pub use self::extent::object_at;
pub use self::name::Name;
pub use self::naming::{is_mentioned, name, name_of_item, sections_in_clauses, variable_at};
pub use self::place::{Place, place, place_of_function};
pub use self::process::frame::{Frame, SAVED_REGISTERS};
