//! An object's file, and the separate file that may hold its debug information.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use memmap2::Mmap;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{CompressionFormat, LittleEndian, Object, ObjectSection};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

pub type File<'a> = ElfFile64<'a, LittleEndian>;

pub struct Elf {
    pub file: File<'static>,
    path: PathBuf,
    separate: OnceLock<Option<File<'static>>>,
}

impl Elf {
    /// Refuses a file whose program headers and notes are not those in `identity`.
    pub fn open(path: &Path, identity: &[Vec<u8>]) -> Option<Self> {
        let file = map_if(path, |file| {
            let headers = file.elf_program_headers();
            let notes = headers.iter().filter(|it| it.p_type(LittleEndian) == object::elf::PT_NOTE);
            let notes = notes.filter_map(|it| it.data(LittleEndian, file.data()).ok());
            let parts: Vec<_> = notes.chain([object::bytes_of_slice(headers)]).collect();
            identity.iter().all(|part| parts.contains(&part.as_slice()))
        })?;
        Some(Self { file, path: path.into(), separate: OnceLock::new() })
    }

    pub fn debug_file(&self) -> &File<'static> {
        let is_stripped = || self.file.section_by_name(".debug_info").is_none();
        let find = || is_stripped().then(|| self.by_debug_link().or_else(|| self.by_build_id()))?;
        self.separate.get_or_init(find).as_ref().unwrap_or(&self.file)
    }

    pub fn debug_section(&self, name: &str) -> Option<&'static [u8]> {
        let section = self.debug_file().section_by_name(name)?.compressed_data().ok()?;
        match section.format {
            CompressionFormat::None => Some(section.data),
            CompressionFormat::Zlib => {
                let size = section.uncompressed_size as usize;
                Some(miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(section.data, size).ok()?.leak())
            }
            _ => None,
        }
    }

    fn by_debug_link(&self) -> Option<File<'static>> {
        let ((name, checksum), beside) = (self.file.gnu_debuglink().ok()??, self.path.parent()?);
        let installed = Path::new(DEBUG_DIRECTORY).join(beside.strip_prefix("/").unwrap_or(beside));
        [beside, &beside.join(".debug"), &installed].into_iter().find_map(|directory| {
            map_if(&directory.join(OsStr::from_bytes(name)), |file| crc32fast::hash(file.data()) == checksum)
        })
    }

    fn by_build_id(&self) -> Option<File<'static>> {
        let id = self.file.build_id().ok()??;
        let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (directory, name) = digits.split_at_checked(2)?;
        let path = format!("{DEBUG_DIRECTORY}/.build-id/{directory}/{name}.debug");
        map_if(path.as_ref(), |file| file.build_id() == Ok(Some(id)))
    }
}

/// A file that is accepted stays mapped for good.
fn map_if(path: &Path, accept: impl Fn(&File) -> bool) -> Option<File<'static>> {
    let file = path.is_file().then(|| fs::File::open(path).ok())??;
    // SAFETY: linkers replace a file and do not write into it. The loader relies on the same.
    let map = unsafe { Mmap::map(&file) }.ok()?;
    accept(&File::parse(&*map).ok()?).then(|| File::parse(&**Box::leak(Box::new(map))).ok())?
}
