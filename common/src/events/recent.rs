//! The last few launches and frees.

use std::fmt;
use std::sync::Arc;

use crate::abi::launch::Shape;
use crate::base::address::Span;

const CAPACITY: usize = 8;

pub enum Entry {
    Launch(Arc<str>, Shape),
    Free(Span),
}

#[derive(Default)]
pub struct Recent {
    entries: [Option<Entry>; CAPACITY],
    oldest: usize,
}

impl Recent {
    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.entries[self.oldest] = Some(entry);
        self.oldest = (self.oldest + 1) % CAPACITY;
    }
}

/// Each entry starts a new line.
impl fmt::Display for Recent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (newer, older) = self.entries.split_at(self.oldest);
        older.iter().chain(newer).flatten().try_for_each(|entry| match entry {
            Entry::Launch(kernel, shape) => write!(out, "\n  launch {kernel} ({shape})"),
            Entry::Free(block) => write!(out, "\n  free   {} bytes at {}", block.len, block.start),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::address::DeviceAddr;

    #[test]
    fn the_oldest_entries_give_way() {
        let mut recent = Recent::default();
        (1..=11).for_each(|len| recent.push(Entry::Free(Span { start: DeviceAddr(0x100), len })));
        let expected = String::from_iter((4..=11).map(|len| format!("\n  free   {len} bytes at 0x100")));
        assert_eq!(recent.to_string(), expected);
    }
}
