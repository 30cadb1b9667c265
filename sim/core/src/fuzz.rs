//! Seeded fuzzing, for the tests of the software GPUs' readers. `GOMPX_FUZZ_ROUNDS` makes it longer.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Rng;

const ROUNDS: u64 = 1000;
const EDGES: [u64; 12] = [0, 1, 2, 3, 33, 255, 4096, 1 << 31, (1 << 32) - 1, 1 << 40, 1 << 63, u64::MAX];

/// Gives `accepts` damaged copies of `intact`, and fails if it panics. It must accept some and refuse
/// some, or the damage would be too light or too heavy to test anything.
pub fn run(intact: &[u8], damage: impl Fn(&mut Vec<u8>, &mut Rng), mut accepts: impl FnMut(&[u8]) -> bool) {
    assert!(accepts(intact), "the intact input is refused");
    let rounds =
        std::env::var("GOMPX_FUZZ_ROUNDS").map_or(ROUNDS, |text| text.trim().parse().expect("a count"));
    let mut accepted = 0;
    for seed in 0..rounds {
        let (mut input, mut rng) = (intact.to_vec(), Rng::with_seed(seed));
        (0..rng.u32(1..4)).for_each(|_| damage(&mut input, &mut rng));
        let verdict = catch_unwind(AssertUnwindSafe(|| accepts(&input)));
        accepted += u64::from(verdict.unwrap_or_else(|_| panic!("seed {seed}: {}", input.escape_ascii())));
    }
    assert!((rounds / 100..=rounds - rounds / 100).contains(&accepted), "{accepted} of {rounds} accepted");
}

/// Changes a bit or a little-endian field, or cuts the end off.
pub fn damage_bytes(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let Some(at) = rng.choice(0..bytes.len()) else { return };
    match rng.u32(..16) {
        0 => bytes.truncate(at),
        1..6 => bytes[at] ^= 1 << rng.u32(..8),
        _ => {
            let (width, value) = (1 << rng.u32(..4), EDGES[rng.usize(..EDGES.len())]);
            let field = bytes[at / width * width..].iter_mut().take(width);
            field.zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
    }
}

/// Drops, repeats or replaces a word, mostly by one of its kind, so that the text often still parses.
pub fn damage_text(text: &mut Vec<u8>, rng: &mut Rng) {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
    let mut words = Vec::from_iter(text.chunk_by(|a, b| is_word(a) && is_word(b)));
    let kind = |word: &[u8]| (is_word(&word[0]), word[0].is_ascii_digit(), word[0] == b'%');
    let choices = Vec::from_iter((0..words.len()).filter(|&index| !words[index][0].is_ascii_whitespace()));
    let Some(&at) = rng.choice(&choices) else { return };
    let edge = EDGES[rng.usize(..EDGES.len())].to_string();
    match rng.u32(..16) {
        0 => return damage_bytes(text, rng),
        1 => words[at] = b"",
        2 => words.insert(at, words[rng.usize(..words.len())]),
        3 => words[at] = "é".as_bytes(),
        _ if words[at][0].is_ascii_digit() => words[at] = edge.as_bytes(),
        _ => {
            let alike =
                Vec::from_iter(choices.iter().filter(|&&other| kind(words[other]) == kind(words[at])));
            words[at] = words[*alike[rng.usize(..alike.len())]];
        }
    }
    *text = words.concat();
}
