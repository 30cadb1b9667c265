//! What is known of each byte of a block of device memory.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const EACH_BYTE: u64 = u64::from_ne_bytes([1; 8]);

/// A byte that nothing has touched has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum State {
    /// A kernel has put undefined data here.
    Undefined = 1,
    /// It has been copied to or from the host, and no kernel has written it since.
    Transferred = 2,
    Written = 4,
}

/// The states of up to 8 bytes.
#[derive(Clone, Copy)]
pub struct Word(u64);

impl Word {
    #[inline(always)]
    pub fn has(self, state: State) -> bool {
        self.0 & (EACH_BYTE * state as u64) != 0
    }

    /// One defined byte is enough, since a compiler moves a member and its padding together.
    #[inline(always)]
    pub fn is_defined(self) -> bool {
        self.has(State::Transferred) || self.has(State::Written)
    }
}

/// A byte for each byte, in words that are aligned as the device's addresses are.
pub struct States {
    first_word: u64,
    words: Box<[AtomicU64]>,
}

impl States {
    /// Zeroed memory costs nothing until it is written.
    pub fn new(block: &Range<u64>) -> Self {
        let words = vec![0_u64; (block.end.div_ceil(8) - block.start / 8) as usize].into_boxed_slice();
        // SAFETY: on 64-bit machines the two types have one layout.
        let words = unsafe { Box::from_raw(Box::into_raw(words) as *mut [AtomicU64]) };
        Self { first_word: block.start / 8, words }
    }

    /// The bytes are within one word.
    #[inline(always)]
    pub fn get(&self, address: u64, size: u64) -> Word {
        Word(self.word(address).load(Relaxed) & mask(address, size))
    }

    #[inline(always)]
    pub fn set(&self, address: u64, size: u64, state: State) {
        let (word, mask, new) = (self.word(address), mask(address, size), EACH_BYTE * state as u64);
        if size == 8 {
            word.store(new, Relaxed);
        } else {
            // Another queue's kernel may be writing the other bytes.
            _ = word.fetch_update(Relaxed, Relaxed, |old| {
                (old & mask != new & mask).then_some(old & !mask | new & mask)
            });
        }
    }

    #[inline]
    pub fn fill(&self, range: Range<u64>, state: State) {
        let (ends, words) = self.split(range);
        ends.for_each(|(address, size)| self.set(address, size, state));
        words.iter().for_each(|word| word.store(EACH_BYTE * state as u64, Relaxed));
    }

    /// The states that are in a range, unless a byte of it is undefined.
    #[inline]
    pub fn if_all_defined(&self, range: Range<u64>) -> Option<Word> {
        let (ends, words) = self.split(range);
        let ends = ends.map(|(address, size)| (self.get(address, size).0, !mask(address, size)));
        let words = ends.chain(words.iter().map(|word| (word.load(Relaxed), 0)));
        let (any, all) = words.fold((0, EACH_BYTE), |(any, all), (word, outside)| {
            (any | word, all & (word >> 1 | word >> 2 | outside))
        });
        (all == EACH_BYTE).then_some(Word(any))
    }

    /// The parts of words at the ends of a range, and the whole words between them.
    #[inline(always)]
    fn split(&self, range: Range<u64>) -> (impl Iterator<Item = (u64, u64)>, &[AtomicU64]) {
        let first = range.start.next_multiple_of(8).min(range.end);
        let last = (range.end / 8 * 8).max(first);
        let ends = [(range.start, first - range.start), (last, range.end - last)];
        let words = &self.words[(first / 8 - self.first_word) as usize..][..((last - first) / 8) as usize];
        (ends.into_iter().filter(|&(_, size)| size > 0), words)
    }

    pub fn any(&self, range: Range<u64>, state: State) -> bool {
        let (mut ends, words) = self.split(range);
        ends.any(|(address, size)| self.get(address, size).has(state))
            || words.iter().any(|word| Word(word.load(Relaxed)).has(state))
    }

    /// The runs of bytes that are not defined.
    pub fn undefined(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let mut at = range.start;
        let defined_bytes =
            |it| (self.word(it).load(Relaxed) >> 1 | self.word(it).load(Relaxed) >> 2) & EACH_BYTE;
        std::iter::from_fn(move || {
            let mut skip = |is_defined: bool| {
                while at < range.end && self.get(at, 1).is_defined() == is_defined {
                    let is_whole =
                        at.is_multiple_of(8) && defined_bytes(at) == EACH_BYTE * u64::from(is_defined);
                    at += if is_whole { 8 } else { 1 };
                }
                at.min(range.end)
            };
            Some(skip(true)..skip(false)).filter(|run| !run.is_empty())
        })
    }

    #[inline(always)]
    fn word(&self, address: u64) -> &AtomicU64 {
        &self.words[(address / 8 - self.first_word) as usize]
    }
}

#[inline(always)]
fn mask(address: u64, size: u64) -> u64 {
    u64::MAX >> (64 - 8 * size) << (address % 8 * 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undefined_runs_are_exact_wherever_they_start_and_end() {
        let states = States::new(&(1003..1100));
        states.fill(1005..1041, State::Transferred);
        states.set(1016, 2, State::Undefined);
        states.set(1072, 8, State::Written);
        assert_eq!(
            Vec::from_iter(states.undefined(1003..1099)),
            [1003..1005, 1016..1018, 1041..1072, 1080..1099]
        );
        assert_eq!(
            [1005..1016, 1005..1017, 1073..1075].map(|it| states.if_all_defined(it).is_some()),
            [true, false, true]
        );
        assert!(states.any(1079..1090, State::Written) && !states.any(1003..1072, State::Written));
    }
}
