//! The symbols of the process's executable and libraries, read from their tables in memory.
//!
//! `dlopen`, `dlsym` and `dladdr` wait for the loader's lock, which is held while a library's
//! constructors run, and such a constructor may be waiting for us. `dl_iterate_phdr` has another lock,
//! which is held only while an object joins or leaves the list. glibc does not reset that one in a child.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::{iter, ptr, slice};

use libc::{Elf64_Phdr, Elf64_Sym};

use super::{fork, pages};

const DT_PLTRELSZ: i64 = 2;
const DT_HASH: i64 = 4;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_SONAME: i64 = 14;
const DT_JMPREL: i64 = 23;
const DT_GNU_HASH: i64 = 0x6fff_fef5;
const DT_VERSYM: i64 = 0x6fff_fff0;
const DT_VERDEF: i64 = 0x6fff_fffc;
const DT_VERNEED: i64 = 0x6fff_fffe;

/// Marks a version that only a reference which names it can bind to.
const HIDDEN: u16 = 0x8000;
/// Lower indices mean that a symbol has no version.
const FIRST_VERSION: u16 = 2;

/// An executable or shared library, which stays mapped for `'a`.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    /// What the loader has added to the addresses in its file.
    pub bias: usize,
    /// As it was opened. The executable's is empty.
    pub name: &'a CStr,
    pub headers: &'a [Elf64_Phdr],
}

/// A function or variable that an object binds through the loader.
pub struct Import<'a> {
    pub name: &'a CStr,
    pub version: Option<&'a CStr>,
    /// Where the object now calls. Until a lazy import is first used, that is within the object itself.
    pub bound_to: usize,
    /// Where that address is kept.
    slot: usize,
}

/// The first answer that `visit` gives, in the order in which the objects were loaded.
/// It must not call `dlopen` or its kin.
pub fn find_map<T, F: FnMut(Object) -> Option<T>>(visit: F) -> Option<T> {
    unsafe extern "C" fn step<T, F: FnMut(Object) -> Option<T>>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object that it keeps mapped meanwhile, and passes the pair below.
        let (object, (visit, found)) = unsafe {
            let info = &*info;
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let object =
                Object { bias: info.dlpi_addr as usize, name: CStr::from_ptr(info.dlpi_name), headers };
            (object, &mut *search.cast::<(F, Option<T>)>())
        };
        *found = visit(object);
        found.is_some().into()
    }
    let mut search = (visit, None);
    // SAFETY: the callback gets the data that it expects.
    fork::between_forks(|| unsafe { libc::dl_iterate_phdr(Some(step::<T, F>), (&raw mut search).cast()) });
    search.1
}

/// All the answers that `visit` gives.
pub fn filter_map<T>(mut visit: impl FnMut(Object) -> Option<T>) -> Vec<T> {
    let mut answers = Vec::new();
    find_map(|object| {
        answers.extend(visit(object));
        None::<()>
    });
    answers
}

/// Looks at the object that holds `address`.
pub fn with_object_at<T>(address: usize, mut look: impl FnMut(Object) -> Option<T>) -> Option<T> {
    find_map(|object| object.extent().contains(&address).then(|| look(object))).flatten()
}

/// A symbol of the library with that soname, if it is loaded, even with `RTLD_LOCAL`.
pub fn symbol_in(soname: &CStr, name: &CStr) -> Option<*mut c_void> {
    find_map(|object| (object.soname() == Some(soname)).then(|| object.symbol(name))).flatten()
}

/// Whether any object imports a symbol that `is_wanted` accepts.
pub fn is_imported(is_wanted: impl Fn(&[u8]) -> bool) -> bool {
    find_map(|object| object.needs(&is_wanted).then_some(())).is_some()
}

impl<'a> Object<'a> {
    /// The segments of a `kind` that have all of `flags`.
    pub fn segments(self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> + 'a {
        let matching = self.headers.iter().filter(move |it| it.p_type == kind && it.p_flags & flags == flags);
        matching
            .map(move |it| self.bias + it.p_vaddr as usize..self.bias + (it.p_vaddr + it.p_memsz) as usize)
    }

    /// From its first byte to its last. No other object lies in between.
    pub fn extent(self) -> Range<usize> {
        self.segments(libc::PT_LOAD, 0).reduce(|first, later| first.start..later.end).unwrap_or_default()
    }

    pub fn soname(self) -> Option<&'a CStr> {
        Some(Tables::of(self)?.string(self.entry(DT_SONAME)?))
    }

    /// What `dlsym` would find in this object alone.
    pub fn symbol(self, name: &CStr) -> Option<*mut c_void> {
        self.symbol_for(name, None)
    }

    /// What an import of that version would bind to. A symbol without a version suits any.
    pub fn symbol_for(self, name: &CStr, wanted: Option<&CStr>) -> Option<*mut c_void> {
        let tables = Tables::of(self)?;
        let suits = |&index: &u32| match (wanted, tables.defined_version(index)) {
            (Some(wanted), Some(version)) => wanted == version,
            _ => tables.version_index(index) & HIDDEN == 0,
        };
        let index = tables.definitions(name).find(suits)?;
        Some(ptr::with_exposed_provenance_mut(self.bias + tables.symbol(index).st_value as usize))
    }

    /// Whether it defines the symbol in just this version.
    pub fn defines(self, name: &CStr, version: &CStr) -> bool {
        Tables::of(self).is_some_and(|tables| {
            tables.definitions(name).any(|index| tables.defined_version(index) == Some(version))
        })
    }

    /// The imports whose names `is_wanted` accepts. They include the object's own symbols, where
    /// another object may take their place.
    pub fn imports(self, is_wanted: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = Import<'a>> {
        let tables = Tables::of(self);
        self.relocations().filter_map(move |(slot, index)| {
            let tables = tables?;
            let name = Some(tables.name(index)).filter(|name| is_wanted(name.to_bytes()))?;
            let version = tables.needed_version(index).or_else(|| tables.defined_version(index));
            // SAFETY: a relocation's place is within the object. The loader may be writing it.
            let bound_to = unsafe { ptr::with_exposed_provenance::<[u8; 8]>(slot).read_volatile() };
            Some(Import { name, version, bound_to: usize::from_ne_bytes(bound_to), slot })
        })
    }

    /// Does what the loader would have done, had it found the import at `target`.
    ///
    /// # Safety
    /// The import is this object's, and `target` is a definition of it.
    pub unsafe fn rebind(self, import: &Import, target: usize) {
        let page = pages::page_size() as usize;
        let is_data = self.segments(libc::PT_LOAD, libc::PF_W).any(|data| data.contains(&import.slot));
        // The loader protects only the whole pages of this segment.
        let is_protected = self
            .segments(libc::PT_GNU_RELRO, 0)
            .any(|it| (it.start / page..it.end / page).contains(&(import.slot / page)));
        let start = ptr::with_exposed_provenance_mut(import.slot / page * page);
        // SAFETY: the slot is the object's, and is writable by the time it is written.
        unsafe {
            let allow = |access| !is_protected || libc::mprotect(start, page, access) == 0;
            if is_data
                && import.slot.is_multiple_of(size_of::<usize>())
                && allow(libc::PROT_READ | libc::PROT_WRITE)
            {
                ptr::with_exposed_provenance_mut::<usize>(import.slot).write_volatile(target);
                allow(libc::PROT_READ);
            }
        }
    }

    /// Whether it imports, and does not itself define, a symbol that `is_wanted` accepts.
    pub fn needs(self, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        self.imports(is_wanted).any(|import| self.symbol(import.name).is_none())
    }

    /// The place and the symbol of each relocation that has one.
    fn relocations(self) -> impl Iterator<Item = (usize, u32)> + 'a {
        let table = move |(start, bytes)| {
            let count = self.entry(bytes)? / size_of::<[u64; 3]>();
            // SAFETY: the dynamic section describes this table.
            Some(unsafe { slice::from_raw_parts(self.table::<[u64; 3]>(start)?, count) })
        };
        let entries =
            [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].into_iter().filter_map(table).flatten();
        let decoded = entries.map(move |&[place, info, _]| (self.bias + place as usize, (info >> 32) as u32));
        decoded.filter(|&(_, index)| index != 0)
    }

    fn entry(self, tag: i64) -> Option<usize> {
        let section = self.segments(libc::PT_DYNAMIC, 0).next()?;
        let start = ptr::with_exposed_provenance::<[i64; 2]>(section.start);
        // SAFETY: the segment is mapped, and consists of such pairs.
        let entries = unsafe { slice::from_raw_parts(start, section.len() / size_of::<[i64; 2]>()) };
        let mut used = entries.iter().take_while(|&&[tag, _]| tag != 0);
        used.find(|&&[found, _]| found == tag).map(|&[_, value]| value as usize)
    }

    /// glibc adds the bias to some of these entries as it loads an object, and not to others.
    fn table<T>(self, tag: i64) -> Option<*const T> {
        let address = self.entry(tag)?;
        Some(ptr::with_exposed_provenance(if address < self.bias { self.bias + address } else { address }))
    }
}

/// An object's dynamic symbols. The loader has trusted these tables, and so do the methods here.
#[derive(Clone, Copy)]
struct Tables<'a> {
    object: Object<'a>,
    strings: *const c_char,
    symbols: *const Elf64_Sym,
}

impl<'a> Tables<'a> {
    fn of(object: Object<'a>) -> Option<Self> {
        Some(Self { object, strings: object.table(DT_STRTAB)?, symbols: object.table(DT_SYMTAB)? })
    }

    fn string(self, offset: usize) -> &'a CStr {
        // SAFETY: the offset is from the object's own tables.
        unsafe { CStr::from_ptr(self.strings.add(offset)) }
    }

    fn symbol(self, index: u32) -> &'a Elf64_Sym {
        // SAFETY: as above.
        unsafe { &*self.symbols.add(index as usize) }
    }

    fn name(self, index: u32) -> &'a CStr {
        self.string(self.symbol(index).st_name as usize)
    }

    /// There is one for each of the name's versions.
    fn definitions(self, name: &CStr) -> impl Iterator<Item = u32> {
        self.candidates(name)
            .filter(move |&index| self.symbol(index).st_shndx != 0 && self.name(index) == name)
    }

    /// The symbols in the name's bucket; or all of them, in an old object without GNU's hash table.
    fn candidates(self, name: &CStr) -> Range<u32> {
        let Some(table) = self.object.table::<u32>(DT_GNU_HASH) else {
            // SAFETY: the second word of that table is the number of symbols.
            return 0..self.object.table::<u32>(DT_HASH).map_or(0, |table| unsafe { *table.add(1) });
        };
        // SAFETY: the table has this header, then a filter of 64-bit words, the buckets, and a word for
        // each hashed symbol, whose low bit ends a bucket.
        unsafe {
            let [bucket_count, first_hashed, filter_words, _] = *table.cast::<[u32; 4]>();
            let buckets = table.add(4 + 2 * filter_words as usize);
            let bucket = object::elf::gnu_hash(name.to_bytes()).checked_rem(bucket_count);
            let first = bucket.map_or(0, |bucket| *buckets.add(bucket as usize));
            if first == 0 {
                return 0..0;
            }
            let is_last =
                |&index: &u32| *buckets.add((bucket_count + index - first_hashed) as usize) & 1 != 0;
            first..(first..).find(is_last).map_or(first, |last| last + 1)
        }
    }

    fn version_index(self, index: u32) -> u16 {
        // SAFETY: the table has an entry for each symbol.
        self.object.table::<u16>(DT_VERSYM).map_or(0, |table| unsafe { *table.add(index as usize) })
    }

    fn defined_version(self, index: u32) -> Option<&'a CStr> {
        let wanted = Some(self.version_index(index) & !HIDDEN).filter(|&it| it >= FIRST_VERSION)?;
        // SAFETY: these are the offsets of `vd_next`, `vd_ndx`, `vd_aux` and `vda_name`.
        unsafe {
            let found = list(self.object.table(DT_VERDEF)?, 16).find(|&it| field::<u16>(it, 4) == wanted)?;
            Some(self.string(field::<u32>(found, field::<u32>(found, 12) as usize) as usize))
        }
    }

    fn needed_version(self, index: u32) -> Option<&'a CStr> {
        let wanted = self.version_index(index) & !HIDDEN;
        // SAFETY: these are the offsets of `vn_next`, `vn_aux`, `vna_next`, `vna_other` and `vna_name`.
        unsafe {
            let files = list(self.object.table(DT_VERNEED)?, 12);
            let mut versions = files.flat_map(|file| list(file.add(field::<u32>(file, 8) as usize), 12));
            let found = versions.find(|&it| field::<u16>(it, 6) & !HIDDEN == wanted)?;
            Some(self.string(field::<u32>(found, 8) as usize))
        }
    }
}

/// # Safety
/// Each record has the distance to the next one at offset `link`, and the last has zero there.
unsafe fn list(first: *const u8, link: usize) -> impl Iterator<Item = *const u8> {
    // SAFETY: by the caller.
    iter::successors(Some(first), move |&record| unsafe {
        Some(field::<u32>(record, link)).filter(|&step| step != 0).map(|step| record.add(step as usize))
    })
}

/// # Safety
/// The record has a `T` at `offset`.
unsafe fn field<T>(record: *const u8, offset: usize) -> T {
    // SAFETY: by the caller.
    unsafe { record.add(offset).cast::<T>().read_unaligned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_those_that_the_loader_finds() {
        for name in [c"getpid", c"realpath", c"pthread_cond_init", c"no_such_function"] {
            // SAFETY: the name is a C string.
            let expected = Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) });
            assert_eq!(symbol_in(c"libc.so.6", name), expected.filter(|it| !it.is_null()), "{name:?}");
        }
    }

    #[test]
    fn an_import_leads_to_the_definition_of_its_version() {
        let here = an_import_leads_to_the_definition_of_its_version as fn() as usize;
        let import = with_object_at(here, |object| {
            let import = object.imports(|name| name == b"dl_iterate_phdr").next()?;
            Some((import.version?.to_owned(), import.bound_to))
        });
        let (version, bound_to) = import.unwrap();
        let answers = with_object_at(bound_to, |libc| {
            let find = |version| libc.symbol_for(c"dl_iterate_phdr", Some(version)).map(|it| it.addr());
            Some((find(&version), find(c"OTHER_1.0"), libc.defines(c"dl_iterate_phdr", &version)))
        });
        assert_eq!(answers, Some((Some(bound_to), None, true)));
    }
}
