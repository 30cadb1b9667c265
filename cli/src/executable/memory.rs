//! A file as the loader would lay it out at address zero. Every read is checked.

use std::collections::HashMap;

use object::elf::{self, Dyn64, DynamicTag, Rela64};
use object::read::elf::ProgramHeader;
use object::{LittleEndian, pod};

use super::Elf;

pub const WORD: u64 = 8;

#[derive(Clone)]
pub struct Memory<'a> {
    /// Each segment's address and bytes.
    segments: Vec<(u64, &'a [u8])>,
    dynamic: &'a [Dyn64<LittleEndian>],
    /// The pointers that the loader writes, by their address. Some linkers leave zeros there.
    pointers: HashMap<u64, u64>,
}

impl<'a> Memory<'a> {
    pub fn of(file: &Elf<'a>) -> Option<Self> {
        let mut memory = Self { segments: Vec::new(), dynamic: &[], pointers: HashMap::new() };
        for header in file.elf_program_headers() {
            if header.p_type(LittleEndian) == elf::PT_LOAD {
                let (start, bytes) =
                    (header.p_vaddr(LittleEndian), header.data(LittleEndian, file.data()).ok()?);
                // So that no offset within or near a segment can overflow an address.
                i64::try_from(start).ok()?.checked_add_unsigned(bytes.len() as u64)?;
                memory.segments.push((start, bytes));
            } else if let Some(entries) = header.dynamic(LittleEndian, file.data()).ok()? {
                memory.dynamic = entries;
            }
        }
        Some(memory)
    }

    /// With its pointers to itself in place.
    pub fn relocated(&self) -> Self {
        let table = self.dynamic_table(elf::DT_RELA, elf::DT_RELASZ);
        let relocations: &[Rela64<LittleEndian>] = pod::slice_from_all_bytes(table).unwrap_or_default();
        let relative = relocations.iter().filter(|relocation| {
            [elf::R_X86_64_RELATIVE, elf::R_AARCH64_RELATIVE]
                .contains(&relocation.r_type(LittleEndian, false))
        });
        let pointers =
            relative.map(|it| (it.r_offset.get(LittleEndian), it.r_addend.get(LittleEndian) as u64));
        Self { pointers: pointers.collect(), ..self.clone() }
    }

    pub fn segments(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        self.segments.iter().copied()
    }

    /// The address of every aligned word.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        self.segments().flat_map(|(start, bytes)| {
            (start.next_multiple_of(WORD)..start + bytes.len() as u64).step_by(WORD as usize)
        })
    }

    pub fn dynamic_entry(&self, tag: DynamicTag) -> Option<u64> {
        let entry = self.dynamic.iter().find(|entry| entry.d_tag.get(LittleEndian) == tag)?;
        Some(entry.d_val.get(LittleEndian))
    }

    pub fn dynamic_strings(&self) -> &'a [u8] {
        self.dynamic_table(elf::DT_STRTAB, elf::DT_STRSZ)
    }

    /// The texts of the dynamic entries with this tag.
    pub fn dynamic_names(&self, tag: DynamicTag) -> impl Iterator<Item = &'a str> + use<'a> {
        let strings = self.dynamic_strings();
        self.dynamic.iter().filter(move |entry| entry.d_tag.get(LittleEndian) == tag).filter_map(
            move |entry| {
                let rest = strings.get(entry.d_val.get(LittleEndian) as usize..)?;
                std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()
            },
        )
    }

    pub fn bytes(&self, address: u64, len: u64) -> Option<&'a [u8]> {
        self.rest_of_segment(address)?.get(..len as usize)
    }

    /// A pointer or a size, `offset` bytes into a struct.
    pub fn word(&self, start: u64, offset: usize) -> Option<u64> {
        let address = start.checked_add(offset as u64)?;
        let stored = u64::from_le_bytes(*self.rest_of_segment(address)?.first_chunk()?);
        Some(self.pointers.get(&address).copied().unwrap_or(stored))
    }

    /// The addresses of an array's elements, given the offsets in a struct of its pointer and its
    /// 32-bit count.
    pub fn array<T>(
        &self,
        start: u64,
        pointer: usize,
        count: usize,
    ) -> Option<impl Iterator<Item = u64> + use<T>> {
        let first = self.word(start, pointer)?;
        let len = u64::from(self.word(start, count)? as u32) * size_of::<T>() as u64;
        if len > 0 {
            self.bytes(first, len)?;
        }
        Some((first..first + len).step_by(size_of::<T>()))
    }

    pub fn c_string(&self, address: u64) -> Option<&'a str> {
        std::ffi::CStr::from_bytes_until_nul(self.rest_of_segment(address)?).ok()?.to_str().ok()
    }

    fn dynamic_table(&self, start: DynamicTag, len: DynamicTag) -> &'a [u8] {
        let bounds = self.dynamic_entry(start).zip(self.dynamic_entry(len));
        bounds.and_then(|(start, len)| self.bytes(start, len)).unwrap_or_default()
    }

    fn rest_of_segment(&self, address: u64) -> Option<&'a [u8]> {
        self.segments().find_map(|(start, bytes)| {
            bytes.get(address.checked_sub(start)? as usize..).filter(|rest| !rest.is_empty())
        })
    }
}
