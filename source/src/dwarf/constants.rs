//! The constants that GCC may have got wrong.
//!
//! DWARF 5 lets an abbreviation hold an attribute's value. When GCC offloads, it writes its debug information twice,
//! and the second time it takes abbreviations that differ only in such values for the same. All their entries then
//! get the first one's values, so that `int a[1000]` can become `int a[2]`.

use std::collections::{BTreeMap, BTreeSet};

use gimli::{Abbreviation, Abbreviations, DwAt, DwTag};

pub struct Doubtful(BTreeSet<(DwTag, DwAt, i64)>);

impl Doubtful {
    pub fn among(abbreviations: &Abbreviations) -> Self {
        let (mut firsts, mut doubtful) = (BTreeMap::<_, &Abbreviation>::new(), BTreeSet::new());
        for other in (1..).map_while(|code| abbreviations.get(code)) {
            let forms = Vec::from_iter(other.attributes().iter().map(|it| (it.name(), it.form())));
            let first = *firsts.entry((other.tag(), other.has_children(), forms)).or_insert(other);
            let differing =
                first.attributes().iter().zip(other.attributes()).filter(|(own, other)| own != other);
            doubtful.extend(
                differing.filter_map(|(it, _)| Some((first.tag(), it.name(), it.implicit_const_value()?))),
            );
        }
        Self(doubtful)
    }

    pub fn has(&self, tag: DwTag, name: DwAt, value: i64) -> bool {
        self.0.contains(&(tag, name, value))
    }
}
