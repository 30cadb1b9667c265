//! Files that keep finished work, so that a run can be resumed.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

/// Stands for everything that a piece of work depends on.
pub fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&part.as_ref().len().to_le_bytes()).update(part.as_ref());
    }
    hasher.finalize().to_hex()[..12].into()
}

/// A file that is missing or unreadable only means that the work is done again.
pub fn load<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

pub fn save(file: &Path, value: &impl Serialize) -> Result<()> {
    write(file, &serde_json::to_vec_pretty(value)?)
}

/// An interruption leaves the old contents or the new.
pub fn write(file: &Path, contents: &[u8]) -> Result<()> {
    let attempt = || -> Result<()> {
        let directory = file.parent().context("it has no directory")?;
        fs::create_dir_all(directory)?;
        let mut draft = NamedTempFile::new_in(directory)?;
        draft.write_all(contents)?;
        draft.persist(file)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", file.display()))
}
