//! Answers to `*_get_info` calls.

/// Exactly the bytes that the real runtime writes, so a caller's variable of the wrong size shows.
#[derive(Debug, PartialEq, Eq)]
pub struct Info(pub Vec<u8>);

impl Info {
    /// `text` in a field of `width` bytes, cut short if need be, and padded with NULs.
    pub fn text(text: &str, width: usize) -> Self {
        let mut bytes = text.as_bytes()[..text.len().min(width - 1)].to_vec();
        bytes.resize(width, 0);
        Self(bytes)
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Info {
            fn from(value: $integer) -> Self {
                Self(value.to_ne_bytes().into())
            }
        }
    )*};
}

from_integers!(u8, u16, u32, u64);

impl From<bool> for Info {
    fn from(value: bool) -> Self {
        u8::from(value).into()
    }
}

impl<T: Into<Info>, const N: usize> From<[T; N]> for Info {
    fn from(values: [T; N]) -> Self {
        Self(values.into_iter().flat_map(|value| value.into().0).collect())
    }
}
