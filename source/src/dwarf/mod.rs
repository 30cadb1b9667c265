//! An object's DWARF. Every address that leaves this module is one of the running process.

mod constants;
pub mod die;
pub mod expression;
pub mod index;
pub mod lines;
pub mod scope;
pub mod types;

use std::convert::Infallible;
use std::iter;
use std::ops::Range;
use std::sync::OnceLock;

use gimli::{DebugInfoOffset, Dwarf, EndianSlice, LittleEndian, RangeIter, UnitRef};

use self::constants::Doubtful;
use self::die::Die;
use self::index::{Index, Static};
use crate::process::loader::Object;

pub type Bytes = EndianSlice<'static, LittleEndian>;

pub struct DebugInfo {
    /// In the file's order.
    units: Vec<Unit>,
    code: Vec<(Range<u64>, usize)>,
    statics: OnceLock<Vec<&'static Static>>,
}

impl DebugInfo {
    /// `None` for a file that has none.
    pub fn new(object: &'static Object) -> Option<Self> {
        let elf = object.elf()?;
        let section = |name| EndianSlice::new(elf.debug_section(name).unwrap_or_default(), LittleEndian);
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(section(id.name())));
        dwarf.units().next().ok()??;
        let dwarf = &*Box::leak(Box::new(dwarf));
        let mut headers = dwarf.units();
        let units = iter::from_fn(|| headers.next().ok()?).filter_map(|it| Unit::new(object, dwarf, it));
        let units: Vec<_> = units.collect();
        let code = units.iter().enumerate().flat_map(|(index, unit)| {
            unit.relocate(unit.raw().unit_ranges().unwrap_or_default()).map(move |range| (range, index))
        });
        Some(Self { code: code.collect(), units, statics: OnceLock::new() })
    }

    pub fn unit_at(&self, pc: u64) -> Option<&Unit> {
        self.code.iter().find(|it| it.0.contains(&pc)).map(|it| &self.units[it.1])
    }

    /// Those of every unit, in order of address.
    pub fn statics(&'static self) -> &'static [&'static Static] {
        self.statics.get_or_init(|| {
            let mut all: Vec<_> = self.units.iter().flat_map(|unit| &unit.index().statics).collect();
            // A declaration may leave out an array's size, so the definition is the one to keep.
            all.sort_by_key(|it| (it.address, it.name, it.is_declaration));
            all.dedup_by_key(|it| (it.address, it.name));
            all
        })
    }

    /// The name of the common block that has this symbol.
    pub fn common_block(&'static self, symbol: &str) -> Option<&'static str> {
        self.units
            .iter()
            .flat_map(|unit| &unit.index().common_blocks)
            .find(|it| it.symbol == symbol)
            .map(|it| it.name)
    }

    fn die(&'static self, offset: DebugInfoOffset) -> Option<Die> {
        let after = self.units.partition_point(|it| it.parsed.header.offset().0 <= offset.0);
        let unit = self.units[..after].last()?;
        Die::new(unit, offset.to_unit_offset(&unit.parsed.header)?)
    }
}

/// What came of one source file.
pub struct Unit {
    pub object: &'static Object,
    dwarf: &'static Dwarf<Bytes>,
    parsed: gimli::Unit<Bytes>,
    is_fortran: OnceLock<bool>,
    index: OnceLock<Index>,
    doubtful: OnceLock<Doubtful>,
}

impl Unit {
    fn new(
        object: &'static Object,
        dwarf: &'static Dwarf<Bytes>,
        header: gimli::UnitHeader<Bytes>,
    ) -> Option<Self> {
        let parsed = dwarf.unit(header).ok().filter(|it| it.encoding().address_size == 8)?;
        let (is_fortran, index, doubtful) = Default::default();
        Some(Self { object, dwarf, parsed, is_fortran, index, doubtful })
    }

    pub fn index(&'static self) -> &'static Index {
        self.index.get_or_init(|| Index::new(self))
    }

    pub fn is_fortran(&'static self) -> bool {
        use gimli::constants::*;
        const DIALECTS: [DwLang; 6] = [
            DW_LANG_Fortran77,
            DW_LANG_Fortran90,
            DW_LANG_Fortran95,
            DW_LANG_Fortran03,
            DW_LANG_Fortran08,
            DW_LANG_Fortran18,
        ];
        *self.is_fortran.get_or_init(|| {
            let language =
                Die::new(self, self.parsed.root_offset()).and_then(|root| root.own(DW_AT_language));
            matches!(language, Some(gimli::AttributeValue::Language(it)) if DIALECTS.contains(&it))
        })
    }

    fn doubtful(&self) -> &Doubtful {
        self.doubtful.get_or_init(|| Doubtful::among(&self.parsed.abbreviations))
    }

    fn raw(&self) -> UnitRef<'_, Bytes> {
        self.parsed.unit_ref(self.dwarf)
    }

    /// The linker moves the code that it has dropped to address 0.
    fn relocate(&self, mut ranges: RangeIter<Bytes>) -> impl Iterator<Item = Range<u64>> + use<> {
        let bias = self.object.bias;
        let linked = iter::from_fn(move || ranges.next().ok()?).filter(|it| it.begin != 0);
        linked.map(move |it| it.begin.wrapping_add(bias)..it.end.wrapping_add(bias))
    }
}
