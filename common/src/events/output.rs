//! The files that reports and traces go to.

use std::ffi::{CStr, OsString};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::settings;

/// MPI's own come first: under `mpirun` inside a Slurm job, `SLURM_PROCID` numbers the daemons.
const RANK_VARIABLES: [&CStr; 6] = [
    c"OMPI_COMM_WORLD_RANK",
    c"PMIX_RANK",
    c"PMI_RANK",
    c"MV2_COMM_WORLD_RANK",
    c"PALS_RANKID",
    c"SLURM_PROCID",
];

pub fn rank() -> Option<u32> {
    RANK_VARIABLES.into_iter().find_map(|name| settings::text(name)?.parse().ok())
}

pub fn host_name() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
}

/// Expands `%r`, `%p`, `%h` and `%%`.
fn expand(pattern: &str) -> PathBuf {
    let (mut path, mut rest) = (OsString::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        path.push(before);
        let (value, letters) = match after.chars().next() {
            Some('r') => (rank().unwrap_or(0).to_string(), 1),
            Some('p') => (std::process::id().to_string(), 1),
            Some('h') => (host_name(), 1),
            Some('%') => ("%".into(), 1),
            _ => ("%".into(), 0),
        };
        path.push(value);
        rest = &after[letters..];
    }
    path.push(rest);
    path.into()
}

pub fn names_a_pipe(pattern: &str) -> bool {
    expand(pattern).metadata().is_ok_and(|file| file.file_type().is_fifo())
}

/// Can end in a provisional text, which the next write replaces. So a file is whole even after a crash.
pub struct Output {
    file: File,
    path: PathBuf,
    /// Where the next write goes. `None` in a stream, which cannot take anything back.
    position: Option<u64>,
}

impl Output {
    pub fn create(pattern: &str) -> io::Result<Self> {
        let path = expand(pattern);
        let (file, position) = match standard_stream(&path) {
            Some(stream) => (stream, None),
            None => open_alone(&path).map_err(|error| naming(&path, error))?,
        };
        Ok(Self { file, path, position })
    }

    pub fn write(&mut self, text: &str, provisional: &str) -> io::Result<()> {
        let written = match &mut self.position {
            None => self.file.write_all(text.as_bytes()),
            Some(position) => {
                let (start, whole) = (*position, [text, provisional].concat());
                *position += text.len() as u64;
                let written = self.file.write_all_at(whole.as_bytes(), start);
                written.and_then(|()| self.file.set_len(start + whole.len() as u64))
            }
        };
        written.map_err(|error| naming(&self.path, error))
    }
}

/// The standard output or error, if `path` names it. The shell may have made that a regular file,
/// which holds the program's own output too.
fn standard_stream(path: &Path) -> Option<File> {
    let named = path.metadata().ok()?;
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let mut streams = streams.into_iter().flatten().map(File::from);
    streams
        .find(|stream| stream.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (named.dev(), named.ino())))
}

/// Ranks, and a program's children, inherit one name, and would mix their output.
fn open_alone(path: &Path) -> io::Result<(File, Option<u64>)> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    if !file.metadata()?.is_file() {
        return Ok((file, None));
    }
    // Some cluster file systems have no locks, which is another error.
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        let advice = "it is being written already; give each process its own name with %r or %p";
        return Err(io::Error::new(io::ErrorKind::ResourceBusy, advice));
    }
    file.set_len(0)?;
    Ok((file, Some(0)))
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_expand() {
        let expected = format!("a-{}-%p-%é-{}%", std::process::id(), host_name());
        assert_eq!(expand("a-%p-%%p-%é-%h%"), Path::new(&expected));
    }

    proptest::proptest! {
        #[test]
        fn any_path_can_be_named(path in "[%rphé/ ]{0,12}") {
            expand(&path);
            assert_eq!(expand(&path.replace('%', "%%")), Path::new(&path));
        }
    }

    #[test]
    fn provisional_text_is_replaced_and_a_file_has_one_writer() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("out").display().to_string();
        let mut output = Output::create(&path).unwrap();
        output.write("a", "(to be continued)").unwrap();
        assert!(Output::create(&path).is_err_and(|error| error.to_string().contains("%r or %p")));
        assert_eq!(fs::read_to_string(&path).unwrap(), "a(to be continued)");
        output.write("b", "").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "ab");
    }
}
