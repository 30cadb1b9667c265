//! The three arrays in which a construct names what it maps.

use std::ffi::{c_int, c_uint};

use super::kind;
use crate::runtime::served;

/// The flags of a construct.
pub const NOWAIT: c_uint = 1;
pub const EXIT_DATA: c_uint = 2;

/// An entry's address, size and kind.
pub type Columns = (usize, usize, u16);

pub struct List {
    pub addresses: Vec<usize>,
    pub sizes: Vec<usize>,
    pub kinds: Vec<u16>,
}

impl List {
    /// # Safety
    /// The arrays have `count` elements for as long as the iterator is used.
    pub unsafe fn read(
        count: usize,
        addresses: *const usize,
        sizes: *const usize,
        kinds: *const u16,
    ) -> impl Iterator<Item = Columns> + Clone {
        // SAFETY: by the caller.
        (0..count).map(move |index| unsafe { (*addresses.add(index), *sizes.add(index), *kinds.add(index)) })
    }

    /// Gives the list to libgomp as a `target enter data` or `exit data` of the companion's own.
    ///
    /// # Safety
    /// The entries name data that the program is mapping.
    pub unsafe fn enter_or_exit(mut self, device: c_int, flags: c_uint) {
        let (count, addresses, no_depend) =
            (self.kinds.len(), self.addresses.as_mut_ptr(), std::ptr::null_mut());
        let (sizes, kinds) = (self.sizes.as_ptr(), self.kinds.as_ptr());
        // SAFETY: by the caller, and the arrays have that many elements.
        unsafe {
            served().GOMP_target_enter_exit_data(device, count, addresses, sizes, kinds, flags, no_depend)
        }
    }

    /// For a copy of the list at `original`. GCC attaches a `firstprivate` array to its descriptor through the
    /// address of the descriptor's own place in the list, where libgomp leaves the copy's address.
    pub fn take_the_place_of(&mut self, original: usize) {
        let (start, bytes) =
            (self.addresses.as_mut_ptr().expose_provenance(), size_of_val(&self.addresses[..]));
        for index in 1..self.kinds.len() {
            let offset = self.addresses[index].wrapping_sub(original);
            let kinds = [self.kinds[index - 1] as u8, self.kinds[index] as u8];
            if kinds == [kind::FIRSTPRIVATE, kind::ATTACH] && offset < bytes {
                self.addresses[index] = start + offset;
            }
        }
    }

    pub fn push(&mut self, (address, size, kind): Columns) {
        self.addresses.push(address);
        self.sizes.push(size);
        self.kinds.push(kind);
    }

    pub fn entries(&self) -> impl Iterator<Item = Columns> {
        (0..self.kinds.len()).map(|index| (self.addresses[index], self.sizes[index], self.kinds[index]))
    }
}

impl FromIterator<Columns> for List {
    fn from_iter<I: IntoIterator<Item = Columns>>(entries: I) -> Self {
        let (addresses, sizes, kinds) = entries.into_iter().collect();
        Self { addresses, sizes, kinds }
    }
}
