//! Environment variables. One that cannot be read is reported, and then counts as unset.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use crate::base::error::{Error, Result};
use crate::base::log;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

/// The variable without surrounding space, unless it is empty or the program is set-uid.
pub fn text(name: &CStr) -> Option<String> {
    path(name).map(|value| value.to_string_lossy().into_owned())
}

/// As [`text`], for a file's name, which need not be UTF-8.
pub fn path(name: &CStr) -> Option<OsString> {
    // SAFETY: the name is a C string, and so is a result that is not null.
    let value = unsafe { secure_getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }?;
    Some(OsStr::from_bytes(value.to_bytes().trim_ascii()).to_owned()).filter(|value| !value.is_empty())
}

/// Whether the variable is `word`, in any letter case.
pub fn is(name: &CStr, word: &str) -> bool {
    text(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
}

/// The variable as `parse` reads it in lower case. `accepts` completes "it accepts …".
pub fn read<T>(name: &CStr, accepts: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let value = text(name)?;
    let parsed = parse(&value.to_lowercase());
    if parsed.is_none() {
        let name = name.to_string_lossy();
        log::warning(format_args!("ignoring {name}='{value}': it accepts {accepts}"));
    }
    parsed
}

/// A number of bytes. `64K`, `64 kB` and `64KiB` all mean 65536, as in `OMP_STACKSIZE`.
pub fn size(name: &CStr, range: RangeInclusive<u64>) -> Option<u64> {
    let limits = match (*range.start(), *range.end()) {
        (0, u64::MAX) => String::new(),
        (least, most) => format!(" from {} to {}", log::bytes(least), log::bytes(most)),
    };
    read(name, &format!("a size{limits}, in bytes or with K, M or G"), |text| {
        parse_size(text).filter(|size| range.contains(size))
    })
}

pub fn count(name: &CStr, range: RangeInclusive<u32>) -> Option<u32> {
    read(name, &format!("a whole number from {} to {}", range.start(), range.end()), |text| {
        text.parse().ok().filter(|count| range.contains(count))
    })
}

/// On or off.
pub fn switch(name: &CStr) -> Option<bool> {
    read(name, "on or off", parse_switch)
}

pub fn parse_switch(text: &str) -> Option<bool> {
    match text {
        "on" | "yes" | "true" | "enabled" | "1" => Some(true),
        "off" | "no" | "false" | "disabled" | "0" => Some(false),
        _ => None,
    }
}

/// One of a few words.
pub fn choice<T: Copy>(name: &CStr, choices: &[(&str, T)]) -> Option<T> {
    let words = Vec::from_iter(choices.iter().map(|&(word, _)| word));
    read(name, &format!("one of: {}", words.join(", ")), |text| {
        choices.iter().find(|&&(word, _)| word == text).map(|&(_, value)| value)
    })
}

/// The size of each team's low-latency pool that `GOMPX_LOWLAT_POOL` asks for, on a GPU that allows `limit`.
pub fn low_latency_pool(limit: u32) -> Result<Option<u32>> {
    /// `Some(None)` is "max".
    static WANTED: LazyLock<Option<Option<u64>>> = LazyLock::new(|| {
        read(c"GOMPX_LOWLAT_POOL", "'max', or a size in bytes or with K", |text| match text {
            "max" => Some(None),
            size => parse_size(size).map(Some),
        })
    });
    match WANTED.map(|bytes| bytes.unwrap_or(limit.into())) {
        Some(bytes) if bytes > limit.into() => Err(Error::Explained(format!(
            "GOMPX_LOWLAT_POOL asks for {bytes} bytes, and the limit on this GPU is {limit}; 'max' asks for that"
        ))),
        bytes => Ok(bytes.map(|bytes| bytes as u32)),
    }
}

fn parse_size(text: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["65536", "64K", "64k", "64 KB", "64KiB", "64kib", "0.0625M"] {
            assert_eq!(parse_size(text), Some(65536), "{text}");
        }
        for text in ["-1", "64Q", "K", "64K 2", "99999999999T"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn a_size_is_exact_or_refused(number: u64, shift in 0..64_u32, power in 0..4_usize, suffix in "(i?b)?") {
            let number = number >> shift;
            let unit = ["", "k", "m", "g"][power].to_owned() + if power > 0 { &suffix } else { "" };
            assert_eq!(parse_size(&format!("{number} {unit}")), number.checked_mul(1 << (10 * power)));
        }

        #[test]
        fn a_garbled_size_needs_a_digit(text in "[-+0-9.e_ kmgtib\\r\\x00é]{0,24}") {
            assert!(parse_size(&text).is_none() || text.contains(|letter: char| letter.is_ascii_digit()));
        }
    }
}
