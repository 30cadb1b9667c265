//! The program's own terms for its addresses: files, lines and variables. Only the companion can read those.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use super::event::Text;
use super::site::{Site, SiteKind};
use crate::base::fork::ForkMutex;

/// The debug information of the process. The methods may be slow, and are called under no lock of this layer.
///
/// A place is `file:line`, or else says in other words where the code is.
pub trait DebugInfo: Sync {
    fn place_of_call(&self, return_address: usize) -> Option<String>;
    fn place_of_function(&self, function: usize) -> Option<String>;
    /// The variable that holds these host bytes or points to them, as seen from this thread's construct.
    fn variable_at(&self, address: usize, len: usize) -> Option<String>;
}

static DEBUG_INFO: OnceLock<&dyn DebugInfo> = OnceLock::new();
/// What these hold is never freed. There is one entry for each of the program's kernels, directives and variables.
static PLACES: ForkMutex<BTreeMap<usize, Option<&Place>>> = ForkMutex::new(BTreeMap::new());
static DIRECTIVES: ForkMutex<BTreeMap<(usize, &str), &Directive>> = ForkMutex::new(BTreeMap::new());
static NAMES: ForkMutex<BTreeSet<&str>> = ForkMutex::new(BTreeSet::new());

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Place {
    pub file: Text<'static>,
    pub line: u32,
}

/// A directive or a call of a routine, as it stands in the source.
#[repr(C)]
pub struct Directive {
    pub kind: SiteKind,
    pub name: Text<'static>,
    /// The return address in the program.
    pub code: usize,
    pub place: Option<&'static Place>,
    /// Such as `target update at solver.c:40`.
    pub title: Text<'static>,
}

pub fn read_from(debug_info: &'static dyn DebugInfo) {
    DEBUG_INFO.get_or_init(|| debug_info);
}

/// Another library may come to the addresses of one that is unloaded.
pub fn forget_addresses() {
    /// Events may still point to these, and a leak checker must find that something does.
    static FORGOTTEN: ForkMutex<(Vec<&Place>, Vec<&Directive>)> = ForkMutex::new((Vec::new(), Vec::new()));
    let places = std::mem::take(&mut *PLACES.lock());
    let directives = std::mem::take(&mut *DIRECTIVES.lock());
    let forgotten = &mut *FORGOTTEN.lock();
    forgotten.0.extend(places.into_values().flatten());
    forgotten.1.extend(directives.into_values());
}

/// The directive of the region with this host function, if the program was built with `-g`.
pub fn place_of(function: usize) -> Option<&'static Place> {
    let debug_info = DEBUG_INFO.get().filter(|_| function != 0)?;
    let known = PLACES.lock().get(&function).copied();
    known.unwrap_or_else(|| {
        let found = debug_info.place_of_function(function).and_then(|text| Place::parse(&text));
        *PLACES.lock().entry(function).or_insert(found)
    })
}

pub fn variable_at(address: u64, bytes: u64) -> Option<&'static str> {
    let name = DEBUG_INFO.get()?.variable_at(address as usize, bytes as usize)?;
    let mut names = NAMES.lock();
    let kept = names.get(&*name).copied().unwrap_or_else(|| name.leak());
    names.insert(kept);
    Some(kept)
}

impl Directive {
    pub fn of(site: &Site) -> &'static Self {
        let key @ (code, name) = (site.code_address, site.name.as_str());
        if let Some(known) = DIRECTIVES.lock().get(&key) {
            return known;
        }
        let call =
            DEBUG_INFO.get().and_then(|it| it.place_of_call(code)).unwrap_or_else(|| format!("{code:#x}"));
        let place = place_of(site.function).or_else(|| Place::parse(&call));
        let title = format!("{name} at {}", place.map_or(call, ToString::to_string));
        let title = (&*title.leak()).into();
        let directive = Box::leak(Box::new(Self { kind: site.kind, name: name.into(), code, place, title }));
        DIRECTIVES.lock().entry(key).or_insert(directive)
    }
}

impl Place {
    fn parse(text: &str) -> Option<&'static Self> {
        let (file, line) = text.rsplit_once(':')?;
        let line = line.parse().ok()?;
        Some(Box::leak(Box::new(Self { file: (&*String::from(file).leak()).into(), line })))
    }
}

/// Without the file's directory.
impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", Path::new(&*self.file).file_name().unwrap_or_default().display(), self.line)
    }
}

/// " at solver.c:40" or nothing, to follow a kernel's name.
pub fn at(place: Option<&Place>) -> String {
    place.map(|place| format!(" at {place}")).unwrap_or_default()
}
