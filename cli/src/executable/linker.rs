//! The linkers that matter to offloading, by the marks that they leave in a file.

use std::fmt;

use object::{Object, ObjectSection};

use super::Elf;

/// GCC makes an image in its linker plugin, which GNU ld and gold run in full. They are not named here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Linker {
    Lld,
    Mold { version: String },
}

impl Linker {
    pub(super) fn of(file: &Elf) -> Option<Self> {
        let comments = file.section_by_name(".comment")?.data().ok()?;
        comments.split(|&byte| byte == 0).find_map(|comment| Self::signed(str::from_utf8(comment).ok()?))
    }

    fn signed(comment: &str) -> Option<Self> {
        match Vec::from_iter(comment.split(' '))[..] {
            ["mold", version, ..] => Some(Self::Mold { version: version.into() }),
            ["Linker:", ref words @ ..] if words.contains(&"LLD") => Some(Self::Lld),
            _ => None,
        }
    }

    /// Whether it is known to make no image. mold 1.10 makes none, and mold 2.40 does.
    pub fn leaves_out_images(&self) -> bool {
        match self {
            Self::Lld => true,
            Self::Mold { version } => version.starts_with("1."),
        }
    }
}

impl fmt::Display for Linker {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Lld => out.write_str("lld"),
            Self::Mold { version } => write!(out, "mold {version}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_linker_that_is_known_to_fail_is_blamed() {
        let comments = [
            "Linker: Debian LLD 14.0.6",
            "mold 1.10.1 (compatible with GNU ld)",
            "mold 2.40.4 (compatible with GNU ld)",
            "GCC: (Debian 12.2.0-14) 12.2.0",
        ];
        assert_eq!(
            comments.map(|comment| Linker::signed(comment).map(|linker| linker.leaves_out_images())),
            [Some(true), Some(true), Some(false), None]
        );
    }
}
