//! What the program's own files say about it, for a plugin that has no companion to ask.

use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;

use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection};

use crate::base::loader;

/// An entry of GCC's table of `declare target` variables.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct HostVariable {
    pub address: usize,
    size_and_link: usize,
}

impl HostVariable {
    const LINK: usize = 1 << (usize::BITS - 1);

    /// A `link` variable is only a pointer on the device; an `enter` variable has a copy there.
    pub fn is_link(self) -> bool {
        self.size_and_link & Self::LINK != 0
    }

    pub fn range(self) -> Range<usize> {
        self.address..self.address + (self.size_and_link & !Self::LINK)
    }
}

/// An executable or shared library in this process.
pub struct LoadedObject {
    base: usize,
    segments: Vec<Range<usize>>,
    /// What stays writable after relocation.
    writable: Vec<Range<usize>>,
    read_only_after_relocation: Range<usize>,
    pub path: PathBuf,
}

type Elf<'a> = ElfFile64<'a, NativeEndian, &'a ReadCache<File>>;

impl LoadedObject {
    pub fn all() -> Vec<Self> {
        let mut objects = loader::filter_map(|object| Some(Self::new(object)));
        // The loader has no name for the executable, and a relative one for some libraries.
        let maps = String::from_utf8_lossy(&fs::read("/proc/self/maps").unwrap_or_default()).into_owned();
        objects.retain_mut(|object| {
            let first = object.segments.first().map_or(0, |segment| segment.start);
            object.path = mapped_file(&maps, first).unwrap_or_default().into();
            object.path.as_os_str() != "[vdso]"
        });
        objects
    }

    pub fn containing(address: usize) -> Option<Self> {
        Self::all()
            .into_iter()
            .find(|object| object.segments.iter().any(|segment| segment.contains(&address)))
    }

    fn new(object: loader::Object) -> Self {
        Self {
            base: object.bias,
            segments: object.segments(libc::PT_LOAD, 0).collect(),
            writable: object.segments(libc::PT_LOAD, libc::PF_W).collect(),
            read_only_after_relocation: object.segments(libc::PT_GNU_RELRO, 0).next().unwrap_or_default(),
            path: PathBuf::new(),
        }
    }

    /// Its `declare target` variables, in the order of its images' tables. `None` if its file cannot be read.
    pub fn variables(&self) -> Option<Vec<HostVariable>> {
        self.inspect(|elf| {
            let Some(section) = elf.section_by_name(".gnu.offload_vars") else { return Some(Vec::new()) };
            let start = self.base + section.address() as usize;
            let end = start + section.size() as usize;
            // The file may have been replaced since it was loaded.
            self.segments.iter().find(|segment| segment.start <= start && end <= segment.end)?;
            let entries = (start..end).step_by(size_of::<HostVariable>());
            // SAFETY: the table is mapped, and nothing writes to it after relocation.
            Some(entries.map(|entry| unsafe { (entry as *const HostVariable).read_unaligned() }).collect())
        })
    }

    /// Whether the device's copy of `variable` could come to differ from the host's.
    fn can_change(&self, variable: HostVariable) -> bool {
        let is_constant = self.read_only_after_relocation.contains(&variable.address)
            || self.segments.iter().any(|segment| segment.contains(&variable.address))
                && !self.writable.iter().any(|segment| segment.contains(&variable.address));
        !variable.is_link() && !is_constant
    }

    /// Whether it has an `enter` variable that can change. `None` if its file cannot be read.
    pub fn has_changing_variables(&self) -> Option<bool> {
        Some(self.variables()?.into_iter().any(|variable| self.can_change(variable)))
    }

    pub fn imports(&self, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        let first = self.segments.first().map_or(0, |segment| segment.start);
        loader::with_object_at(first, |object| Some(object.needs(&is_wanted))) == Some(true)
    }

    /// Whether it has offload images, and `matches` accepts one of the sections that they are in.
    pub fn has_image_data(&self, matches: impl Fn(&[u8]) -> bool) -> bool {
        let found = self.inspect(|elf| {
            elf.section_by_name(".gnu.offload_funcs")?;
            let data = |name| elf.section_by_name(name)?.data().ok();
            [".data", ".rodata"].into_iter().filter_map(data).find(|data| matches(data)).map(drop)
        });
        found.is_some()
    }

    fn inspect<T>(&self, look: impl FnOnce(&Elf) -> Option<T>) -> Option<T> {
        let file = ReadCache::new(File::open(&self.path).ok()?);
        look(&Elf::parse(&file).ok()?)
    }
}

/// The last column of the line of `/proc/self/maps` that covers `address`.
fn mapped_file(maps: &str, address: usize) -> Option<&str> {
    maps.lines().find_map(|line| {
        let mut columns = line.splitn(6, ' ');
        let (start, end) = columns.next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        columns.nth(4).filter(|_| range.contains(&address)).map(str::trim_start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_files_name_may_have_spaces() {
        let maps = "1000-2000 r--p 00000000 08:01 11     /a\n2000-3000 r-xp 00000000 08:01 12     /my programs/b c\n";
        assert_eq!(
            [0x2fff, 0x3000].map(|address| mapped_file(maps, address)),
            [Some("/my programs/b c"), None]
        );
    }

    #[test]
    fn only_writable_variables_can_change() {
        static CONSTANT: u32 = 1;
        static WRITABLE: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(1);
        let (constant, writable) = (&raw const CONSTANT as usize, &raw const WRITABLE as usize);
        let object = LoadedObject::containing(constant).unwrap();
        assert_eq!(object.path, std::env::current_exe().unwrap());
        let changes = |address, size_and_link| object.can_change(HostVariable { address, size_and_link });
        assert_eq!(
            [changes(constant, 4), changes(writable, 4), changes(writable, HostVariable::LINK | 4)],
            [false, true, false]
        );
    }
}
