//! The host's table of regions, which libgomp pairs with an image's kernels, entry by entry.
//!
//! The linker collects the entries in one section, and `__OFFLOAD_TABLE__` starts with that section's bounds.

use object::{Object, ObjectSection};

use super::Elf;
use super::memory::{Memory, WORD};

pub const SECTION: &str = ".gnu.offload_funcs";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostTable {
    Intact,
    /// The linker has dropped the entries, to which no code refers.
    Discarded,
    /// The entries are in the file, but not between the bounds that libgomp gets.
    Misplaced,
}

/// For a file whose image has kernels. `None` if it has no section headers.
pub fn examine(file: &Elf, memory: &Memory) -> Option<HostTable> {
    file.section_by_name(".text")?;
    let Some(entries) = file.sections().find(|section| section.name() == Ok(SECTION) && section.size() > 0)
    else {
        return Some(HostTable::Discarded);
    };
    let bounds = [entries.address(), entries.address().wrapping_add(entries.size())].map(Some);
    let has_bounds = memory
        .words()
        .any(|at| memory.word(at, 0) == bounds[0] && memory.word(at, WORD as usize) == bounds[1]);
    Some(if has_bounds { HostTable::Intact } else { HostTable::Misplaced })
}
