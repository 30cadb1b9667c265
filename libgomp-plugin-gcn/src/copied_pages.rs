//! The host pages that have been copied, which stay within the GPU's reach.
//!
//! GCC's plugin has the runtime lock the host's end of every copy, and with SVM unlocking does not take
//! the pages away again. So a kernel that follows a host pointer to data which was once copied works by
//! luck. Our copies mostly go through staging buffers, so each page is locked at its first to keep that luck.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use gompx_common::base::sync::lock;
use rangemap::RangeSet;

const RECENT: usize = 64;

pub struct CopiedPages {
    all: Mutex<RangeSet<u64>>,
    /// Page numbers, each at its remainder. They spare a small copy the lock and the search.
    recent: [AtomicU64; RECENT],
}

impl Default for CopiedPages {
    fn default() -> Self {
        Self { all: Mutex::default(), recent: [const { AtomicU64::new(u64::MAX) }; RECENT] }
    }
}

impl CopiedPages {
    /// Adds the pages, and tells whether any of them is new.
    #[inline]
    pub fn add(&self, pages: Range<u64>) -> bool {
        let is_recent =
            pages.end - pages.start == 1 && self.slot(pages.start).load(Ordering::Relaxed) == pages.start;
        !is_recent && self.add_slowly(pages)
    }

    #[cold]
    fn add_slowly(&self, pages: Range<u64>) -> bool {
        self.slot(pages.start).store(pages.start, Ordering::Relaxed);
        let mut all = lock(&self.all);
        let is_new = all.gaps(&pages).next().is_some();
        if is_new {
            all.insert(pages);
        }
        is_new
    }

    fn slot(&self, page: u64) -> &AtomicU64 {
        &self.recent[page as usize % RECENT]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_range_with_a_page_that_was_never_added_is_new() {
        let pages = CopiedPages::default();
        let answers = [5..6, 5..6, 5..7, 6..7, 69..70, 5..6, 0..1, 0..8].map(|range| pages.add(range));
        assert_eq!(answers, [true, false, true, false, true, false, true, true]);
    }
}
