//! Copies of two and three dimensions.

use crate::base::address::DeviceAddr;

/// No length is zero, and neither end wraps around.
#[derive(Clone, Copy, Debug)]
pub struct Rectangle {
    pub to: End,
    pub from: End,
    /// In bytes.
    pub width: u64,
    pub rows: u64,
    pub planes: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct End {
    /// The first byte that is copied.
    pub start: DeviceAddr,
    pub is_on_device: bool,
    /// Bytes from one row to the next.
    pub pitch: u64,
    /// Rows from one plane to the next.
    pub height: u64,
}

impl End {
    /// The end that starts at bytes, rows and planes from the array's `origin`. Fortran's origins
    /// can lie outside the data, so the arithmetic wraps.
    pub(crate) fn new(
        origin: DeviceAddr,
        is_on_device: bool,
        [x, y, z]: [u64; 3],
        pitch: u64,
        height: u64,
    ) -> Self {
        let offset = z.wrapping_mul(height).wrapping_add(y).wrapping_mul(pitch).wrapping_add(x);
        Self { start: DeviceAddr(origin.0.wrapping_add(offset)), is_on_device, pitch, height }
    }

    pub fn row(self, plane: u64, row: u64) -> DeviceAddr {
        self.start.offset((plane * self.height + row) * self.pitch)
    }
}

impl Rectangle {
    /// `None` for the odd ones that only a copy for each row can do: empty, or with overlapping rows.
    pub(crate) fn new(to: End, from: End, [width, rows, planes]: [u64; 3]) -> Option<Self> {
        let rectangle = Self { to, from, width, rows, planes };
        let is_regular = |end: End| {
            let fits = (1..=end.pitch).contains(&width) && (planes == 1 || rows <= end.height);
            fits && rectangle.reach(end).is_some_and(|len| end.start.begins_a_range(len))
        };
        (is_regular(to) && is_regular(from)).then_some(rectangle)
    }

    /// The bytes from the first of an end to its last.
    pub(crate) fn reach(&self, end: End) -> Option<u64> {
        let last_row =
            self.planes.checked_sub(1)?.checked_mul(end.height)?.checked_add(self.rows.checked_sub(1)?)?;
        last_row.checked_mul(end.pitch)?.checked_add(self.width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_regular_rectangles_are_made() {
        let end = End::new(DeviceAddr(0x1000), true, [4, 1, 2], 16, 10);
        assert_eq!(end.start, DeviceAddr(0x1000 + 21 * 16 + 4));
        let reach = |extent| Rectangle::new(end, end, extent).and_then(|rectangle| rectangle.reach(end));
        assert_eq!(reach([8, 3, 2]), Some(12 * 16 + 8));
        for odd in [[0, 1, 1], [8, 0, 1], [8, 1, 0], [17, 2, 1], [8, 11, 2], [8, 10, u64::MAX]] {
            assert_eq!(reach(odd), None, "{odd:?}");
        }
    }
}
