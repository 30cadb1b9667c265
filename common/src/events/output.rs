//! A file that a report or trace goes to.

use std::ffi::CStr;
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use gompx_output_files::{head, identity, naming, refuse_a_program, standard_stream};

use crate::base::settings;

/// When `gompx run` started, in nanoseconds since 1970. A file that was written since is another process's.
pub const RUN_STARTED: &CStr = c"GOMPX_RUN_STARTED";

/// Can end in a provisional text, which the next write replaces. So a file is whole even after a crash.
pub struct Output {
    /// The program may close this descriptor, and get its number again for a file of its own.
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    path: PathBuf,
    /// Where the next write goes. `None` in a stream, which cannot take anything back.
    position: Option<u64>,
}

impl Output {
    /// `None` if another process is writing the file, or has in this run. `is_unused` knows a placeholder.
    pub fn create(path: &Path, is_unused: impl Fn(&str) -> bool) -> io::Result<Option<Self>> {
        let create = || {
            let stream = standard_stream(path);
            let is_stream = stream.is_some() || path.metadata().is_ok_and(|file| !file.is_file());
            if !is_stream {
                refuse_a_program(path)?;
            }
            let file = stream.map_or_else(|| open(path, is_stream), Ok)?;
            let metadata = file.metadata()?;
            // Some cluster file systems have no locks, which is another error.
            let is_taken = || {
                matches!(file.try_lock(), Err(TryLockError::WouldBlock))
                    || is_from_this_run(&metadata) && !is_unused(&String::from_utf8_lossy(&head(path)))
            };
            Ok((is_stream || !is_taken()).then(|| Self {
                file: ManuallyDrop::new(file),
                identity: identity(&metadata),
                path: path.into(),
                position: (!is_stream).then_some(0),
            }))
        };
        create().map_err(|error| naming(path, error))
    }

    pub fn write(&mut self, text: &str, provisional: &str) -> io::Result<()> {
        let written = self.reopen_if_lost().and_then(|()| match &mut self.position {
            None => self.file.write_all(text.as_bytes()),
            Some(position) => {
                let (start, whole) = (*position, [text, provisional].concat());
                *position += text.len() as u64;
                let written = self.file.write_all_at(whole.as_bytes(), start);
                written.and_then(|()| self.file.set_len(start + whole.len() as u64))
            }
        });
        written.map_err(|error| naming(&self.path, error))
    }

    fn reopen_if_lost(&mut self) -> io::Result<()> {
        if self.is_still_ours() {
            return Ok(());
        }
        let is_same = self.path.metadata().is_ok_and(|file| identity(&file) == self.identity);
        // A named pipe's reader has taken the close for the end, and opening it again would wait for ever.
        if !is_same || self.path.metadata()?.file_type().is_fifo() && standard_stream(&self.path).is_none() {
            return Err(io::Error::other("the program has closed it"));
        }
        let file =
            standard_stream(&self.path).map_or_else(|| open(&self.path, self.position.is_none()), Ok)?;
        self.file = ManuallyDrop::new(file);
        Ok(())
    }

    fn is_still_ours(&self) -> bool {
        self.file.metadata().is_ok_and(|file| identity(&file) == self.identity)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_still_ours() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// The copy has a number above 2, where a program whose standard output is closed would not print.
fn open(path: &Path, is_stream: bool) -> io::Result<File> {
    File::options().write(true).create(!is_stream).truncate(false).open(path)?.try_clone()
}

fn is_from_this_run(file: &Metadata) -> bool {
    let started = settings::text(RUN_STARTED).and_then(|nanos| nanos.parse().ok()).map(Duration::from_nanos);
    file.len() > 0
        && started.zip(file.modified().ok()).is_some_and(|(started, written)| written >= UNIX_EPOCH + started)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn provisional_text_is_replaced_and_a_file_has_one_writer() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("out");
        let mut output = Output::create(&path, |_| true).unwrap().unwrap();
        output.write("a", "(to be continued)").unwrap();
        assert!(Output::create(&path, |_| true).unwrap().is_none());
        assert_eq!(fs::read_to_string(&path).unwrap(), "a(to be continued)");
        output.write("b", "").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "ab");
    }
}
