//! Reads the offload images in a program or shared library, without loading it.
//!
//! Neither symbols nor sections are needed, so stripped files are fine.

mod host_table;
mod images;
mod linker;
mod memory;
mod registration;

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use memchr::memmem;
use memmap2::Mmap;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, FileKind, LittleEndian, Object, ObjectKind};

pub use self::host_table::HostTable;
pub use self::images::{Code, Image};
pub use self::linker::Linker;
use self::memory::Memory;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("is not a regular file")]
    NotAFile,
    #[error("is a script; name the program that it starts or the library that offloads, or use --run")]
    Script,
    #[error("is not an ELF program or shared library")]
    NotElf,
    #[error("is not a program or shared library; device code is made when objects are linked")]
    NotLinked,
    #[error("is built for another processor; gompx runs on x86-64 and aarch64")]
    Foreign,
    #[error("is truncated or damaged: {0}")]
    Damaged(String),
}

/// Maps a file for [`Executable::parse`]. Most of a large library is then never read.
pub fn map(path: &Path) -> Result<Mmap, Error> {
    // Opening a pipe could wait for ever.
    if !path.metadata().map_err(Error::Unreadable)?.is_file() {
        return Err(Error::NotAFile);
    }
    // SAFETY: as for the loader, a program's file must not be rewritten while it is in use.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(Error::Unreadable)
}

/// What the kernel starts in order to run a file: a script's interpreter, or a program's loader.
pub fn interpreter(path: &Path) -> Option<PathBuf> {
    let bytes = map(path).ok()?;
    let name = match bytes.strip_prefix(b"#!") {
        // A carriage return is part of the name, as the kernel sees it.
        Some(script) => script
            .split(|&byte| byte == b'\n')
            .next()?
            .split(|byte| b" \t".contains(byte))
            .find(|word| !word.is_empty())?,
        None => {
            let elf =
                Executable::parse(&bytes).ok().filter(|file| file.architecture() == env::consts::ARCH)?.elf;
            elf.elf_program_headers()
                .iter()
                .find_map(|segment| segment.interpreter(LittleEndian, &*bytes).ok()?)?
        }
    };
    Some(OsStr::from_bytes(name).into())
}

pub struct Executable<'a> {
    elf: Elf<'a>,
    memory: Memory<'a>,
}

impl<'a> Executable<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        match FileKind::parse(bytes) {
            _ if bytes.starts_with(b"#!") => return Err(Error::Script),
            _ if !bytes.starts_with(b"\x7fELF") => return Err(Error::NotElf),
            Ok(FileKind::Elf32) => return Err(Error::Foreign),
            _ if bytes.get(5) == Some(&object::elf::ELFDATA2MSB.0) => return Err(Error::Foreign),
            _ => {}
        }
        let elf = Elf::parse(bytes).map_err(|error| Error::Damaged(error.to_string()))?;
        if !matches!(elf.architecture(), Architecture::X86_64 | Architecture::Aarch64) {
            return Err(Error::Foreign);
        }
        if !matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            return Err(Error::NotLinked);
        }
        let memory = Memory::of(&elf).ok_or_else(|| Error::Damaged("a segment is not in the file".into()))?;
        Ok(Self { elf, memory })
    }

    /// As [`std::env::consts::ARCH`] spells it.
    pub fn architecture(&self) -> &'static str {
        if self.elf.architecture() == Architecture::X86_64 { "x86_64" } else { "aarch64" }
    }

    /// Whether it needs no shared library, not even the C library.
    pub fn is_static(&self) -> bool {
        self.memory.dynamic_entry(object::elf::DT_NEEDED).is_none()
    }

    pub fn soname(&self) -> Option<&'a str> {
        self.memory.dynamic_names(object::elf::DT_SONAME).next()
    }

    /// The names of the libraries that it is linked to.
    pub fn needed(&self) -> impl Iterator<Item = &'a str> {
        self.memory.dynamic_names(object::elf::DT_NEEDED)
    }

    /// Its `DT_RPATH`, unless a `DT_RUNPATH` makes the loader ignore that.
    pub fn run_path(&self) -> Option<&'a str> {
        let is_ignored = self.memory.dynamic_entry(object::elf::DT_RUNPATH).is_some();
        self.memory.dynamic_names(object::elf::DT_RPATH).next().filter(|_| !is_ignored)
    }

    pub fn linker(&self) -> Option<Linker> {
        Linker::of(&self.elf)
    }

    /// For a file whose image has kernels. `None` if it has no section headers.
    pub fn host_table(&self) -> Option<HostTable> {
        host_table::examine(&self.elf, &self.memory.relocated())
    }

    /// Whether it imports or exports a symbol, or a symbol version, whose name ends in `name`.
    pub fn links(&self, name: &str) -> bool {
        memmem::find(self.memory.dynamic_strings(), format!("{name}\0").as_bytes()).is_some()
    }

    pub fn contains(&self, text: &str) -> bool {
        self.memory.segments().any(|(_, bytes)| memmem::find(bytes, text.as_bytes()).is_some())
    }

    /// Whether it has OpenMP `target` or OpenACC compute regions, with device code or without.
    pub fn has_regions(&self) -> bool {
        self.elf.section_by_name(host_table::SECTION).is_some()
            || ["GOMP_target_ext", "GOACC_parallel_keyed", "GOMP_offload_register_ver"]
                .into_iter()
                .any(|name| self.links(name))
    }

    /// At most one for each vendor.
    pub fn images(&self) -> Vec<Image<'a>> {
        if self.has_regions() { images::find(&self.memory.relocated()) } else { Vec::new() }
    }
}
