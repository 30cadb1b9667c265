//! The free ranges of the slabs: best fit, merged with their neighbours, in logarithmic time.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::address::{DeviceAddr, Span};

#[derive(Default)]
pub struct Gaps {
    by_start: BTreeMap<DeviceAddr, u64>,
    by_len: BTreeSet<(u64, DeviceAddr)>,
}

impl Gaps {
    pub fn has(&self, len: u64) -> bool {
        self.by_len.last().is_some_and(|&(largest, _)| largest >= len)
    }

    /// Takes `len` bytes from the smallest gap that has them.
    pub fn take(&mut self, len: u64) -> Option<DeviceAddr> {
        let &(available, start) = self.by_len.range((len, DeviceAddr::NULL)..).next()?;
        self.remove(Span { start, len: available });
        self.insert_after(len, Span { start, len: available });
        Some(start)
    }

    /// Adds what is left of `span` when its first `taken` bytes are in use.
    pub fn insert_after(&mut self, taken: u64, span: Span) {
        if span.len > taken {
            self.insert(Span { start: span.start.offset(taken), len: span.len - taken });
        }
    }

    /// Frees `span`, a part of `slab`. If that frees the whole slab, it is forgotten and true is returned.
    pub fn give(&mut self, mut span: Span, slab: Span) -> bool {
        if let Some((&start, &len)) = self.by_start.range(slab.start..span.start).next_back()
            && start.offset(len) == span.start
        {
            self.remove(Span { start, len });
            span = Span { start, len: len + span.len };
        }
        if span.end() < slab.end()
            && let Some(&len) = self.by_start.get(&span.end())
        {
            self.remove(Span { start: span.end(), len });
            span.len += len;
        }
        if span != slab {
            self.insert(span);
        }
        span == slab
    }

    fn insert(&mut self, gap: Span) {
        self.by_start.insert(gap.start, gap.len);
        self.by_len.insert((gap.len, gap.start));
    }

    fn remove(&mut self, gap: Span) {
        self.by_start.remove(&gap.start);
        self.by_len.remove(&(gap.len, gap.start));
    }
}
