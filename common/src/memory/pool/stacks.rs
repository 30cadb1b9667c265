//! The chunks that launches use for their stacks. There are as many as launches have overlapped.

use crate::base::address::Span;

#[derive(Default)]
pub struct Stacks {
    /// Smallest first.
    idle: Vec<Span>,
    /// Those that launches have now. Reverse offload copies to and from them.
    lent: Vec<Span>,
}

impl Stacks {
    /// The smallest idle chunk that has `len` bytes.
    #[inline]
    pub fn take_fitting(&mut self, len: u64) -> Option<Span> {
        self.idle.iter().position(|kept| kept.len >= len).map(|index| self.idle.remove(index))
    }

    /// The largest idle chunk, if it has more than `len` bytes.
    pub fn take_larger_than(&mut self, len: u64) -> Option<Span> {
        self.idle.pop_if(|kept| kept.len > len)
    }

    #[inline]
    pub fn lend(&mut self, chunk: Span) {
        self.lent.push(chunk);
    }

    pub fn is_lent(&self, chunk: Span) -> bool {
        self.lent.contains(&chunk)
    }

    #[inline]
    pub fn give_back(&mut self, chunk: Span) {
        self.lent.retain(|&lent| lent != chunk);
        self.idle.insert(self.idle.partition_point(|kept| kept.len < chunk.len), chunk);
    }
}
