//! The files that users name for reports, traces and counters, and which of them must not be written.

mod names;

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

pub use self::names::{absolute_pattern, expand, host_name, rank, with_process_id};

/// Enough of a file to tell what it is.
const HEAD_BYTES: u64 = 1 << 10;

pub fn names_a_pipe(pattern: &OsStr) -> bool {
    expand(pattern).metadata().is_ok_and(|file| file.file_type().is_fifo())
}

/// Says why the file that `pattern` names must not or cannot be written, and changes nothing.
pub fn check_writable(pattern: &OsStr) -> io::Result<()> {
    let path = expand(pattern);
    let checked = match path.metadata() {
        Ok(file) if file.is_file() || file.is_dir() => {
            refuse_a_program(&path).and_then(|()| File::options().write(true).open(&path).map(drop))
        }
        Ok(_) => Ok(()),
        Err(_) => {
            path.parent().filter(|it| *it != Path::new("")).map_or(Ok(()), |it| it.metadata().map(drop))
        }
    };
    checked.map_err(|error| naming(&path, error))
}

/// Someone who forgets the file's name after `--trace` names the program instead. On some file systems
/// every file is marked executable, so our own are known by how they start.
pub fn refuse_a_program(path: &Path) -> io::Result<()> {
    let head = head(path);
    let starts = |prefixes: &[&[u8]]| prefixes.iter().any(|prefix| head.starts_with(prefix));
    let is_marked = !head.is_empty() && path.metadata().is_ok_and(|file| file.mode() & 0o111 != 0);
    if starts(&[b"\x7fELF", b"#!"]) || is_marked && !starts(&[b"{", b"gompx report"]) {
        return Err(io::Error::other("it is a program; was the name of the output file left out?"));
    }
    Ok(())
}

pub fn head(path: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    head
}

pub fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// The standard output or error, if `path` names it. The shell may have made that a regular file,
/// which holds the program's own output too.
pub fn standard_stream(path: &Path) -> Option<File> {
    let named = path.metadata().ok()?;
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let mut streams = streams.into_iter().flatten().map(File::from);
    streams.find(|stream| stream.metadata().is_ok_and(|it| identity(&it) == identity(&named)))
}

pub fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
