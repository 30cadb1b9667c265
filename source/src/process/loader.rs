//! The program and its libraries, each with what has been learnt about it.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fs, iter, slice};

use super::elf::Elf;
use super::symbols::Symbols;
use crate::call::Site;
use crate::dwarf::DebugInfo;

/// The program comes first.
pub type Objects = Arc<[&'static Object]>;

/// Never freed, so that everything read from its file can be borrowed for good.
#[derive(Default)]
pub struct Object {
    /// What the loader added to the file's addresses.
    pub bias: u64,
    pub extent: Range<u64>,
    loader_name: Vec<u8>,
    /// The program headers and the notes, with the build ID among them. They tell one build from another.
    identity: Vec<Vec<u8>>,
    path: OnceLock<PathBuf>,
    elf: OnceLock<Option<Elf>>,
    symbols: OnceLock<Symbols>,
    debug_info: OnceLock<Option<DebugInfo>>,
    sites: Mutex<BTreeMap<u64, &'static Site>>,
}

impl Object {
    /// The kernel is asked first, since the loader's name may be relative to an earlier directory, or empty.
    pub fn path(&self) -> &Path {
        self.path.get_or_init(|| {
            mapped_file(self.extent.start).unwrap_or_else(|| OsStr::from_bytes(&self.loader_name).into())
        })
    }

    pub fn elf(&self) -> Option<&Elf> {
        // The second path still leads to a program that has been rebuilt since it started.
        let paths = || [self.path(), Path::new("/proc/self/exe")];
        self.elf.get_or_init(|| paths().into_iter().find_map(|it| Elf::open(it, &self.identity))).as_ref()
    }

    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| self.elf().map(|elf| Symbols::new(elf, self.bias)).unwrap_or_default())
    }

    pub fn debug_info(&'static self) -> Option<&'static DebugInfo> {
        self.debug_info.get_or_init(|| DebugInfo::new(self)).as_ref()
    }

    pub fn site(&'static self, pc: u64) -> &'static Site {
        let mut sites = self.sites.lock().unwrap_or_else(PoisonError::into_inner);
        sites.entry(pc).or_insert_with(|| Box::leak(Box::new(Site::new(self, pc))))
    }

    /// # Safety
    /// The object stays loaded during the call.
    unsafe fn new(info: &libc::dl_phdr_info) -> Self {
        // SAFETY: the loader gives this many headers.
        let headers = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let of_type = |kind| {
            headers.iter().filter(move |it| it.p_type == kind).map(|it| {
                let start = info.dlpi_addr.wrapping_add(it.p_vaddr);
                start..start.wrapping_add(it.p_memsz)
            })
        };
        let loaded = || of_type(libc::PT_LOAD);
        let notes = of_type(libc::PT_NOTE)
            .filter(|it| loaded().any(|all| all.start <= it.start && it.end <= all.end));
        let table = headers.as_ptr_range();
        let identity = iter::once(table.start as u64..table.end as u64).chain(notes).map(|part| {
            // SAFETY: the headers are readable, and so is a note within a loaded segment.
            unsafe { slice::from_raw_parts(part.start as *const u8, (part.end - part.start) as usize) }
                .to_vec()
        });
        Self {
            bias: info.dlpi_addr,
            extent: loaded()
                .reduce(|all, it| all.start.min(it.start)..all.end.max(it.end))
                .unwrap_or_default(),
            // SAFETY: the loader gives a C string, which is empty for the program.
            loader_name: unsafe { CStr::from_ptr(info.dlpi_name) }.to_bytes().into(),
            identity: identity.collect(),
            ..Self::default()
        }
    }

    fn is(&self, other: &Self) -> bool {
        (self.bias, &self.loader_name, &self.identity) == (other.bias, &other.loader_name, &other.identity)
    }
}

pub fn objects() -> Objects {
    /// The list, with the loader's count of loads and unloads when it was made.
    static KNOWN: Mutex<Option<(u64, Objects)>> = Mutex::new(None);
    let lock = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);

    let known_changes = lock().as_ref().map(|known| known.0);
    let (mut changes, mut loaded) = (0, Vec::new());
    each_object(&mut |info| {
        changes = info.dlpi_adds + info.dlpi_subs;
        let has_changed = known_changes != Some(changes);
        // SAFETY: the loader holds its lock during the callback.
        loaded.extend(has_changed.then(|| unsafe { Object::new(info) }));
        has_changed
    });

    let mut known = lock();
    let before = known.as_ref().map_or_else(Arc::default, |known| known.1.clone());
    if loaded.is_empty() {
        return before;
    }
    let keep = |new: Object| {
        before.iter().copied().find(|old| old.is(&new)).unwrap_or_else(|| Box::leak(new.into()))
    };
    known.insert((changes, loaded.into_iter().map(keep).collect())).1.clone()
}

/// Goes on while `visit` returns true.
fn each_object(mut visit: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    unsafe extern "C" fn callback(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        c_int::from(!unsafe { (*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info) -> bool>())(&*info) })
    }
    // SAFETY: `visit` outlives the call, and has the type that the callback expects.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut visit).cast()) };
}

fn mapped_file(address: u64) -> Option<PathBuf> {
    fs::read("/proc/self/maps").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let mut bounds =
            str::from_utf8(fields).ok()?.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16).ok());
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        (bounds.next()??..bounds.next()??).contains(&address).then(|| OsStr::from_bytes(path).into())
    })
}
