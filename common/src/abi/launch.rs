//! The size of a launch.

use std::fmt;
use std::num::NonZeroU32;

use gompx_capi::gomp;

/// What the program asks for. `None` leaves the choice to the plugin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub teams: Option<NonZeroU32>,
    pub thread_limit: Option<NonZeroU32>,
}

impl Request {
    /// Decodes the words of `run`'s `args`, up to the first that is zero.
    pub fn decode(mut words: impl Iterator<Item = isize>) -> Self {
        let mut request = Self::default();
        while let Some(word) = words.next().filter(|&word| word != 0) {
            let flags = word as u32;
            let value = match flags & gomp::GOMP_ARG_VALUE_FOLLOWS {
                0 => word >> gomp::GOMP_ARG_VALUE_SHIFT,
                _ => words.next().unwrap_or_default(),
            };
            let value = NonZeroU32::new(value.clamp(0, i32::MAX as isize) as u32);
            // GCC writes only words that apply to every kind of device.
            match flags & (gomp::GOMP_ARG_ID_MASK | gomp::GOMP_ARG_DEVICE_MASK) {
                gomp::GOMP_ARG_TEAMS => request.teams = value,
                gomp::GOMP_ARG_THREAD_LIMIT => request.thread_limit = value,
                _ => {}
            }
        }
        request
    }

    #[inline]
    pub fn teams_or(self, default: u32) -> u32 {
        self.teams.map_or(default, NonZeroU32::get)
    }

    #[inline]
    pub fn threads_or(self, default: u32) -> u32 {
        self.thread_limit.map_or(default, NonZeroU32::get)
    }
}

/// What is launched. An OpenMP thread is a whole warp or wave.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub teams: u32,
    pub threads: u32,
}

impl Geometry {
    pub const SINGLE: Self = Self { teams: 1, threads: 1 };

    pub fn total_threads(self) -> u64 {
        u64::from(self.teams) * u64::from(self.threads)
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "teams: {}, threads: {}", self.teams, self.threads)
    }
}

/// An OpenACC launch. In a request, zero leaves the choice to the plugin.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dimensions {
    pub gangs: u32,
    pub workers: u32,
    pub vector: u32,
}

impl Dimensions {
    /// Fills the dimensions that are open from `other`.
    pub fn or(self, other: Self) -> Self {
        let or = |own, other| if own == 0 { other } else { own };
        Self {
            gangs: or(self.gangs, other.gangs),
            workers: or(self.workers, other.workers),
            vector: or(self.vector, other.vector),
        }
    }
}

impl From<[u32; 3]> for Dimensions {
    fn from([gangs, workers, vector]: [u32; 3]) -> Self {
        Self { gangs, workers, vector }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    OpenMp(Geometry),
    OpenAcc(Dimensions),
}

impl Shape {
    /// A gang is launched as a team is, and a worker as a thread.
    pub fn geometry(self) -> Geometry {
        match self {
            Self::OpenMp(geometry) => geometry,
            Self::OpenAcc(Dimensions { gangs, workers, .. }) => Geometry { teams: gangs, threads: workers },
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OpenMp(geometry) => geometry.fmt(out),
            Self::OpenAcc(Dimensions { gangs, workers, vector }) => {
                write!(out, "gangs: {gangs}, workers: {workers}, vector length: {vector}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(words: &[isize]) -> (u32, u32) {
        let request = Request::decode(words.iter().copied());
        (request.teams_or(0), request.threads_or(0))
    }

    #[test]
    fn values_come_inline_or_in_the_next_word() {
        assert_eq!(decode(&[7 << 16 | 0x100, 0x280, 100_000, 0]), (7, 100_000));
        assert_eq!(decode(&[0x180, 1 << 40, 0]), (i32::MAX as u32, 0));
    }

    #[test]
    fn a_zero_value_does_not_end_the_list() {
        assert_eq!(decode(&[0x180, 0, 3 << 16 | 0x200, 0, 9 << 16 | 0x100]), (0, 3));
    }

    #[test]
    fn negative_values_and_other_devices_words_leave_the_choice_open() {
        assert_eq!(decode(&[-1 << 16 | 0x100, 0x287, 4, 0]), (0, 0));
    }
}
