//! Where in the source an instruction is.

use std::fmt;
use std::path::PathBuf;

use crate::call::Site;
use crate::dwarf::lines::Line;

use crate::process::Process;
use crate::process::symbols::demangle;
use crate::statement::Text;

/// Shown as `solver.c:42`; without `-g` as `main+0x4f (solver)`; and without symbols as `solver+0x11a9`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// As it was given to the compiler.
    pub file: Option<PathBuf>,
    /// The same file, joined to the directory that the compiler ran in.
    pub absolute_file: Option<PathBuf>,
    /// From 1, or 0 if there is no file.
    pub line: u32,
    /// From 1, or 0 if it is not known.
    pub column: u32,
    /// The function that the user wrote, even if GCC has inlined it or outlined a region of it.
    pub function: Option<String>,
    /// From the start of the function, unless the address is in a part that GCC has split off.
    pub function_offset: Option<usize>,
    /// The program or library. It is empty if the address is in none.
    pub object: PathBuf,
    /// The address as the object's file has it, which is what `addr2line` takes.
    pub offset: usize,
}

/// Where a call is made. For a call that GCC makes for a directive, this is the directive's first line.
///
/// The end of a data region has no line of its own: GCC gives it that of some statement in the region.
/// Use the place of the region's start for it.
pub fn place(return_address: usize) -> Place {
    let (address, pc) = (return_address as u64, (return_address as u64).wrapping_sub(1));
    let Some(object) = Process::now().object_at(pc) else { return Place::nowhere(return_address) };
    let site = object.site(pc);
    let find = || {
        let address = site.scope().and_then(|it| it.tail_call).unwrap_or(address);
        let site = object.site(address.wrapping_sub(1));
        Place::new(site, address, object.debug_info().and_then(|it| it.unit_at(site.pc)?.line_at(site.pc)))
    };
    site.place_of_call.get_or_init(find).clone()
}

/// Where a function starts. For the host version of a region, this is the region's directive.
pub fn place_of_function(address: usize) -> Place {
    let entry = address as u64;
    let Some(object) = Process::now().object_at(entry) else { return Place::nowhere(address) };
    let site = object.site(entry);
    let find = || {
        let line = object.debug_info().and_then(|it| it.unit_at(entry)?.first_line_at(entry));
        let mut place = Place::new(site, entry, line);
        // The first instruction may be that of a function which was inlined into this one.
        if let Some(outermost) = site.scope().and_then(|it| it.functions.last()) {
            place.function = Some(outermost.name.clone());
        }
        place
    };
    site.place_of_function.get_or_init(find).clone()
}

impl Place {
    fn nowhere(address: usize) -> Self {
        Self { offset: address, ..Self::default() }
    }

    fn new(site: &Site, address: u64, line: Option<Line>) -> Self {
        let symbol = site.object.symbols().at(site.pc);
        let written = site.scope().and_then(|it| it.functions.first()).map(|it| it.name.clone());
        let whole = symbol.filter(|it| !it.name.contains('.'));
        let mut place = Self {
            function: written.or_else(|| symbol.map(|it| demangle(it.name))).filter(|name| !name.is_empty()),
            function_offset: whole.map(|it| address.wrapping_sub(it.extent.start) as usize),
            object: site.object.path().into(),
            offset: address.wrapping_sub(site.object.bias) as usize,
            ..Self::default()
        };
        if let Some(Line { file, path, number, column }) = line {
            place.line = Text::read(&path, false).and_then(|it| it.first_line(number)).unwrap_or(number);
            place.column = if place.line == number { column } else { 0 };
            (place.file, place.absolute_file) = (Some(file), Some(path));
        }
        place
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (object, offset) = (self.object.file_name().map(|it| it.display()), self.offset);
        out.pad(&match (&self.file, object, &self.function, self.function_offset) {
            (Some(file), ..) => format!("{}:{}", file.display(), self.line),
            (_, Some(object), Some(function), Some(offset)) => format!("{function}+{offset:#x} ({object})"),
            (_, Some(object), Some(function), None) => format!("{function} ({object}+{offset:#x})"),
            (_, Some(object), None, _) => format!("{object}+{offset:#x}"),
            (_, None, ..) => format!("{offset:#x}"),
        })
    }
}
