//! The tables through which a kernel finds an `indirect` function by its host address.

/// For images from GCC 14 and 15: the pairs, and a zero. Team 0 hashes them during the first launch.
pub fn list(pairs: impl Iterator<Item = [u64; 2]>) -> Vec<u64> {
    pairs.flatten().chain([0]).collect()
}

/// For images from GCC 16: the hash table itself, so that no team has to wait for it.
///
/// It has four words of header, and a pair in each used slot. The device finds the number of slots
/// by an index: they are the largest primes below 8, 16, 32 and so on.
pub fn hash_table(pairs: impl ExactSizeIterator<Item = [u64; 2]>) -> Vec<u64> {
    let count = pairs.len() as u64;
    // A search for an unknown address ends only at an empty slot.
    let bound = (4 * count).next_power_of_two().max(8);
    let size = (2..bound).rev().find(|&number| is_prime(number)).unwrap_or(7);
    let mut slots = vec![[0; 2]; size as usize];
    for pair in pairs {
        let is_its_place = |&index: &usize| slots[index][0] == 0 || slots[index][0] == pair[0];
        if let Some(index) = probes(pair[0], size).find(is_its_place) {
            slots[index] = pair;
        }
    }
    [size, count, 0, u64::from(bound.ilog2() - 3)].into_iter().chain(slots.into_flattened()).collect()
}

/// Double hashing, which visits each slot once.
fn probes(address: u64, size: u64) -> impl Iterator<Item = usize> {
    let hash = u64::from((address ^ address >> 32) as u32);
    let step = 1 + hash % (size - 2);
    (0..size).map(move |probe| ((hash + probe * step) % size) as usize)
}

fn is_prime(number: u64) -> bool {
    (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_is_found_before_an_empty_slot() {
        for (count, size, index) in [(1, 7, 0), (3, 13, 1), (100, 509, 6), (1000, 4093, 9)] {
            let pair = |number: u32| [0x7f00_0040_1000 + 13 * 7 * u64::from(number), number.into()];
            let table = hash_table((0..count).map(pair));
            assert_eq!(
                (&table[..4], table.len() as u64),
                (&[size, count.into(), 0, index][..], 4 + 2 * size)
            );
            let (slots, _) = table[4..].as_chunks::<2>();
            for wanted in (0..count).map(pair) {
                let mut visited =
                    probes(wanted[0], size).map(|index| slots[index]).take_while(|slot| slot[0] != 0);
                assert!(visited.any(|slot| slot == wanted));
            }
        }
    }
}
