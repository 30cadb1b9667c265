//! A variable's name, and the subscripts of its elements.

use std::fmt;
use std::ops::Range;

/// A variable as the user would write it, such as `x`, `this->data` or `res%val`. One that only a
/// calling function can name comes after that function, as in `main::x`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name {
    pub(crate) text: String,
    pub(crate) layout: Option<Layout>,
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// `None` unless it is an array, or what a pointer points to, and its type is known.
    pub fn element_size(&self) -> Option<usize> {
        self.layout.as_ref()?.element_size.map(|size| size as usize)
    }

    /// The subscript of the element at a host address, for an array of one dimension.
    pub fn index(&self, address: usize) -> Option<i64> {
        if let [index] = self.layout.as_ref()?.indices(address as u64)?[..] { Some(index) } else { None }
    }

    /// The element at a host address, which may be out of bounds: `y[999]`, or `t(3,0)`.
    /// It is the name alone for a scalar, or if the subscripts are not known.
    pub fn element(&self, address: usize) -> String {
        let subscripts = self.layout.as_ref().and_then(|layout| layout.subscripts(address as u64));
        format!("{self}{}", subscripts.unwrap_or_default())
    }

    /// Host memory as a section: `y[0:1000]`, or `y(1:1000)`. It is the name alone unless that memory is
    /// whole elements of an array of one dimension.
    pub fn section(&self, range: Range<usize>) -> String {
        let bounds = || {
            let (layout, size) = (self.layout.as_ref()?, self.element_size()?);
            let is_whole = layout.outer_stride()? == size as u64 && range.len().is_multiple_of(size);
            let (first, end) = (self.index(range.start).filter(|_| is_whole)?, self.index(range.end)?);
            Some(match layout.is_fortran {
                true => format!("({first}:{})", end.checked_sub(1)?),
                false => format!("[{first}:{}]", end.checked_sub(first)?),
            })
        };
        format!("{self}{}", bounds().unwrap_or_default())
    }

    pub(crate) fn after(mut self, prefix: &str) -> Self {
        self.text.insert_str(0, prefix);
        self
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&self.text)
    }
}

/// Where an array's elements are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub base: u64,
    pub element_size: Option<u64>,
    is_fortran: bool,
    /// The one that varies fastest comes first.
    dimensions: Vec<Dimension>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Dimension {
    lower: Option<i64>,
    count: Option<u64>,
    /// In bytes, and never 0. An array that runs backwards counts as having none.
    stride: Option<u64>,
}

impl Layout {
    pub fn new(base: u64, element_size: Option<u64>, is_fortran: bool) -> Self {
        Self { base, element_size: element_size.filter(|&size| size > 0), is_fortran, dimensions: Vec::new() }
    }

    /// Adds a dimension outside the others. Unless a descriptor gives its stride, the rows are contiguous.
    pub fn add_dimension(&mut self, lower: Option<i64>, count: Option<u64>, stride: Option<Option<i64>>) {
        let stride = stride.map_or_else(|| self.size(), |given| given?.try_into().ok());
        self.dimensions.push(Dimension { lower, count, stride: stride.filter(|&stride| stride > 0) });
    }

    /// From the first byte to the last.
    pub fn size(&self) -> Option<u64> {
        self.dimensions.iter().try_fold(self.element_size?, |size, it| match it.lower.and(it.count)? {
            0 => Some(0),
            count => size.checked_add((count - 1).checked_mul(it.stride?)?),
        })
    }

    pub fn rank(&self) -> usize {
        self.dimensions.len()
    }

    pub fn outer_stride(&self) -> Option<u64> {
        self.dimensions.last()?.stride
    }

    /// Where the outermost dimension has this subscript.
    pub fn row(&self, index: i64) -> Option<u64> {
        let outer = self.dimensions.last()?;
        self.base
            .checked_add_signed(index.checked_sub(outer.lower?)?.checked_mul(outer.stride?.try_into().ok()?)?)
    }

    pub fn subscripts(&self, address: u64) -> Option<String> {
        let mut indices: Vec<_> = self.indices(address)?.iter().map(i64::to_string).collect();
        if self.is_fortran {
            indices.reverse();
            return Some(format!("({})", indices.join(",")));
        }
        Some(format!("[{}]", indices.join("][")))
    }

    /// The outermost first. Only that one can be out of bounds.
    fn indices(&self, address: u64) -> Option<Vec<i64>> {
        // Strides that shrink outwards, as after `transpose`, do not give subscripts by division.
        self.dimensions.is_sorted_by_key(|it| it.stride).then_some(())?;
        let mut offset = address.wrapping_sub(self.base) as i64;
        let index = |dimension: &Dimension| {
            let stride = i64::try_from(dimension.stride?).ok()?;
            let index = dimension.lower?.checked_add(offset.div_euclid(stride));
            offset = offset.rem_euclid(stride);
            index
        };
        self.dimensions.iter().rev().map(index).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(is_fortran: bool, bounds: &[(i64, u64)]) -> Name {
        let mut layout = Layout::new(8000, Some(8), is_fortran);
        bounds.iter().for_each(|&(lower, count)| layout.add_dimension(Some(lower), Some(count), None));
        Name { text: "y".into(), layout: Some(layout) }
    }

    #[test]
    fn elements_are_written_in_their_language() {
        assert_eq!(
            [7992, 8000, 8083].map(|it| array(false, &[(0, 10)]).element(it)),
            ["y[-1]", "y[0]", "y[10]"]
        );
        assert_eq!(array(false, &[(0, 10), (0, 3)]).element(8000 + 8 * 12), "y[1][2]");
        assert_eq!(array(true, &[(0, 10), (1, 3)]).element(8000 + 8 * 12), "y(2,2)");
    }

    #[test]
    fn a_section_has_a_length_in_c_and_an_end_in_fortran() {
        assert_eq!(array(false, &[(0, 10)]).section(8016..8040), "y[2:3]");
        assert_eq!(array(true, &[(1, 10)]).section(8016..8040), "y(3:5)");
        assert_eq!(array(false, &[(0, 10)]).section(8016..8020), "y");
        assert_eq!(array(true, &[(1, 10), (1, 2)]).section(8000..8160), "y");
    }
}
