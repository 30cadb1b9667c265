//! File names in which `%r`, `%p` and `%h` stand for the rank, the process and the host.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// MPI's own come first: under `mpirun` inside a Slurm job, `SLURM_PROCID` numbers the daemons.
const RANK_VARIABLES: [&str; 6] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "SLURM_PROCID"];

pub fn rank() -> Option<u32> {
    RANK_VARIABLES.into_iter().find_map(|name| env::var(name).ok()?.trim().parse().ok())
}

pub fn host_name() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
}

/// Expands `%r`, `%p`, `%h` and `%%`.
pub fn expand(pattern: &OsStr) -> PathBuf {
    let (mut path, mut rest) = (Vec::new(), pattern.as_bytes());
    while let Some(at) = memchr::memchr(b'%', rest) {
        let (value, letters) = match rest.get(at + 1) {
            Some(b'r') => (rank().unwrap_or(0).to_string(), 1),
            Some(b'p') => (std::process::id().to_string(), 1),
            Some(b'h') => (host_name(), 1),
            Some(b'%') => ("%".into(), 1),
            _ => ("%".into(), 0),
        };
        path.extend([&rest[..at], value.as_bytes()].concat());
        rest = &rest[at + 1 + letters..];
    }
    path.extend(rest);
    OsString::from_vec(path).into()
}

/// The program may change its directory, whose name is not a pattern.
pub fn absolute_pattern(pattern: &OsStr) -> io::Result<OsString> {
    if Path::new(pattern).is_absolute() {
        return Ok(pattern.into());
    }
    let directory = env::current_dir()?;
    let escaped =
        Vec::from_iter(directory.as_os_str().as_bytes().split(|&byte| byte == b'%')).join(&b"%%"[..]);
    Ok(Path::new(OsStr::from_bytes(&escaped)).join(pattern).into())
}

/// `trace.json` becomes `trace.1234.json`.
pub fn with_process_id(path: &Path) -> PathBuf {
    let mut extension = OsString::from(std::process::id().to_string());
    path.extension().inspect(|old| extension.extend([OsStr::new("."), old]));
    path.with_extension(extension)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_expand() {
        let expected = format!("a-{}-%p-%é-{}%", std::process::id(), host_name());
        assert_eq!(expand("a-%p-%%p-%é-%h%".as_ref()), Path::new(&expected));
    }

    proptest::proptest! {
        #[test]
        fn any_path_can_be_named(path in "[%rphé/ ]{0,12}") {
            expand(path.as_ref());
            assert_eq!(expand(path.replace('%', "%%").as_ref()), Path::new(&path));
        }
    }
}
