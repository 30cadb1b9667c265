//! Places in the program, on either side.

use std::ffi::CStr;
use std::fmt;
use std::path::PathBuf;

use gompx_source::Place;

/// It is empty for what concerns the whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// `solver.c:42`, or without `-g` a function.
    pub text: String,
    /// As it was given to the compiler.
    pub file: Option<PathBuf>,
    pub absolute_file: Option<PathBuf>,
    pub line: Option<u32>,
}

impl From<Place> for Location {
    fn from(place: Place) -> Self {
        let line = place.file.as_ref().map(|_| place.line);
        Self { text: place.to_string(), file: place.file, absolute_file: place.absolute_file, line }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Location {
    pub fn note(self, message: impl Into<String>) -> Note {
        Note { location: self, message: message.into() }
    }

    pub fn is_in_fortran(&self) -> bool {
        self.file
            .as_ref()
            .and_then(|it| it.extension()?.to_str())
            .is_some_and(|it| it.starts_with(['f', 'F']))
    }

    pub(super) fn as_prefix(&self) -> String {
        if self.text.is_empty() { String::new() } else { format!("{self}: ") }
    }
}

#[derive(Clone, Debug)]
pub struct Note {
    pub location: Location,
    pub message: String,
}

/// A directive or a routine, at one place in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Construct {
    pub name: &'static CStr,
    pub code_address: usize,
}

impl Construct {
    pub fn location(self) -> Location {
        gompx_source::place(self.code_address).into()
    }

    pub fn note(self, message: impl Into<String>) -> Note {
        self.location().note(message)
    }
}

impl fmt::Display for Construct {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "'{}'", self.name.to_string_lossy())
    }
}
