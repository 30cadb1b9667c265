//! Line tables.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{ColumnType, LineProgramHeader, LineRow};

use super::{Bytes, Unit};

pub struct Line {
    /// As the compiler was given it.
    pub file: PathBuf,
    pub path: PathBuf,
    pub number: u32,
    pub column: u32,
}

impl Unit {
    pub fn line_at(&self, pc: u64) -> Option<Line> {
        let pc = pc.wrapping_sub(self.object.bias);
        self.find_line(|row, next| (row.address()..next.address()).contains(&pc))
    }

    /// Optimised code has several rows at a function's entry. The first is for its heading.
    pub fn first_line_at(&self, entry: u64) -> Option<Line> {
        let entry = entry.wrapping_sub(self.object.bias);
        self.find_line(|row, _| row.address() == entry && row.is_stmt())
    }

    fn find_line(&self, accept: impl Fn(&LineRow, &LineRow) -> bool) -> Option<Line> {
        let (mut rows, mut before, mut start) = (self.parsed.line_program.clone()?.rows(), None, None);
        while let Some((header, &next)) = rows.next_row().ok()? {
            // The linker moves the rows of a function that it has dropped to address 0.
            let is_linked = *start.get_or_insert(next.address()) != 0;
            if let Some(row) = before.filter(|row| is_linked && accept(row, &next)) {
                return self.line(header, row);
            }
            (before, start) = if next.end_sequence() { (None, None) } else { (Some(next), start) };
        }
        None
    }

    fn line(&self, header: &LineProgramHeader<Bytes>, row: LineRow) -> Option<Line> {
        let as_path = |bytes: Bytes| Path::new(OsStr::from_bytes(bytes.slice()));
        let text = |value| self.raw().attr_string(value).ok().map(as_path);
        let entry = row.file(header)?;
        // Directory 0 is the one that the compiler ran in.
        let directory = entry.directory(header).filter(|_| entry.directory_index() != 0).and_then(text);
        let file = directory.unwrap_or(Path::new("")).join(text(entry.path_name())?);
        let absolute = |file: &Path| self.parsed.comp_dir.map_or(Path::new(""), as_path).join(file);
        let path = absolute(&file);
        // Only the unit's name keeps the spelling of the command line.
        let file =
            self.parsed.name.map(as_path).filter(|it| absolute(it) == path).map_or(file, Path::to_owned);
        let column = if let ColumnType::Column(column) = row.column() { column.get() as u32 } else { 0 };
        Some(Line {
            file,
            path: path.components().collect(),
            number: row.line()?.get().try_into().ok()?,
            column,
        })
    }
}
