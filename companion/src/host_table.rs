//! A region's table of pointers in host memory, where a coherent device reads it as it would under
//! libgomp's shared-memory flag. That saves an allocation and an upload.

use std::mem::MaybeUninit;

use gompx_common::sharing;

use crate::devices::Device;
use crate::maps::{ITERATOR, List, kind};

pub struct HostTable {
    pub slots: Vec<usize>,
    /// The `firstprivate` objects that slots point to.
    _private: Vec<MaybeUninit<u8>>,
}

impl HostTable {
    /// Any other device would fault on the table's page in every region, which costs more than an upload.
    pub fn suits(device: &Device) -> bool {
        sharing::host_tables().unwrap_or_else(|| (device.plugin.is_coherent)(device.ordinal))
    }

    /// `None` if an entry needs libgomp's mapping.
    ///
    /// # Safety
    /// The list's `firstprivate` objects are readable.
    pub unsafe fn new(list: &List) -> Option<Self> {
        let mut bytes = 0;
        for (_, size, kind) in list.entries() {
            match kind as u8 {
                _ if size == ITERATOR => return None,
                kind::BY_VALUE => {}
                kind::FIRSTPRIVATE => bytes += size + alignment(kind),
                _ => return None,
            }
        }
        let mut private = Vec::<MaybeUninit<u8>>::new();
        private.try_reserve_exact(bytes).ok()?;
        let mut next = private.as_mut_ptr();
        let slot = |(address, size, kind): (usize, usize, u16)| {
            // A null address is an absent argument of Fortran's.
            if kind as u8 == kind::BY_VALUE || address == 0 {
                return address;
            }
            // SAFETY: `bytes` has room for each object and its padding, and the source is by the caller.
            unsafe {
                let copy = next.map_addr(|next| next.next_multiple_of(alignment(kind)));
                copy.copy_from_nonoverlapping(address as *const _, size);
                next = copy.add(size);
                copy.expose_provenance()
            }
        };
        Some(Self { slots: list.entries().map(slot).collect(), _private: private })
    }
}

fn alignment(kind: u16) -> usize {
    1 << (kind >> 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(entries: &[(usize, usize, u8, u16)]) -> Option<HostTable> {
        let entry =
            |&(address, size, kind, log2): &(_, _, u8, u16)| (address, size, log2 << 8 | u16::from(kind));
        // SAFETY: each test names objects of its own.
        unsafe { HostTable::new(&entries.iter().map(entry).collect()) }
    }

    #[test]
    fn private_objects_get_aligned_copies_and_values_stay() {
        let (byte, words) = (7_u8, [1_u64, 2]);
        let (at_byte, at_words) = ((&raw const byte).expose_provenance(), words.as_ptr().expose_provenance());
        let table = table(&[
            (at_byte, 1, kind::FIRSTPRIVATE, 0),
            (42, 0, kind::BY_VALUE, 0),
            (at_words, 16, kind::FIRSTPRIVATE, 12),
            (0, 8, kind::FIRSTPRIVATE, 3),
        ])
        .unwrap();
        let [byte_copy, 42, words_copy, 0] = table.slots[..] else { panic!("{:?}", table.slots) };
        assert!(byte_copy != at_byte && words_copy != at_words && words_copy % 4096 == 0);
        // SAFETY: the table holds both copies.
        assert_eq!(unsafe { (*(byte_copy as *const u8), *(words_copy as *const [u64; 2])) }, (byte, words));
    }

    #[test]
    fn a_map_or_an_iterator_is_left_to_libgomp() {
        assert!(table(&[(1, 0, kind::BY_VALUE, 0), (64, 8, kind::ALWAYS_TO, 3)]).is_none());
        assert!(table(&[(64, ITERATOR, kind::BY_VALUE, 3)]).is_none());
    }
}
