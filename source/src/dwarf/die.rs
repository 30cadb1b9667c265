//! A debugging information entry, with the attributes that it inherits.

use std::iter;
use std::ops::Range;

use gimli::constants::*;
use gimli::{AttributeValue, DebuggingInformationEntry, UnitOffset};

use super::expression::Expression;
use super::{Bytes, Unit};

/// More links than any compiler makes. Damaged entries can refer to each other in a circle.
pub const LONGEST_CHAIN: usize = 32;

/// Tells the entries of one object apart.
pub type Id = usize;

#[derive(Clone)]
pub struct Die {
    pub unit: &'static Unit,
    pub entry: DebuggingInformationEntry<Bytes>,
}

impl Die {
    pub fn new(unit: &'static Unit, offset: UnitOffset) -> Option<Self> {
        Some(Self { unit, entry: unit.parsed.entry(offset).ok()? })
    }

    pub fn id(&self) -> Id {
        self.unit.parsed.header.offset().0.wrapping_add(self.entry.offset().0)
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn children(&self) -> Vec<Self> {
        let (unit, mut found) = (self.unit, Vec::new());
        let Ok(mut tree) = unit.parsed.entries_tree(Some(self.entry.offset())) else { return found };
        let Ok(mut children) = tree.root().map(|root| root.children()) else { return found };
        while let Ok(Some(child)) = children.next() {
            found.push(Self { unit, entry: child.entry().clone() });
        }
        found
    }

    /// This entry, and then those that it is an instance or the definition of.
    pub fn origins(&self) -> impl Iterator<Item = Self> + use<> {
        let origin =
            |die: &Self| die.follow(die.own(DW_AT_abstract_origin).or(die.own(DW_AT_specification))?);
        iter::successors(Some(self.clone()), origin).take(LONGEST_CHAIN)
    }

    pub fn own(&self, name: DwAt) -> Option<AttributeValue<Bytes>> {
        self.entry.attr_value(name)
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.origins().any(|die| die.entry.has_attr(name))
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        let die = self.origins().find(|die| die.entry.has_attr(name))?;
        die.entry.attr(name)?.udata_value().filter(|_| !die.is_doubtful(name))
    }

    /// Whether its own attribute is a constant that GCC may have got wrong.
    pub fn is_doubtful(&self, name: DwAt) -> bool {
        let implicit = self.entry.attr(name).filter(|it| it.form() == DW_FORM_implicit_const);
        implicit
            .and_then(|it| it.sdata_value())
            .is_some_and(|it| self.unit.doubtful().has(self.tag(), name, it))
    }

    pub fn text(&self, name: DwAt) -> Option<&'static str> {
        self.origins().find_map(|die| die.unit.raw().attr_string(die.own(name)?).ok()?.to_string().ok())
    }

    pub fn symbol(&self) -> Option<&'static str> {
        self.text(DW_AT_linkage_name).or_else(|| self.text(DW_AT_name))
    }

    pub fn reference(&self, name: DwAt) -> Option<Self> {
        self.origins().find_map(|die| die.follow(die.own(name)?))
    }

    pub fn expression(&self, name: DwAt) -> Option<Expression> {
        Some(Expression { code: self.own(name)?.exprloc_value()?, encoding: self.unit.parsed.encoding() })
    }

    /// The one expression, or the entry of a location list that holds at `pc`.
    pub fn location(&self, pc: u64) -> Option<Expression> {
        self.expression(DW_AT_location).or_else(|| {
            let mut list = self.unit.raw().attr_locations(self.own(DW_AT_location)?).ok()??;
            let pc = pc.wrapping_sub(self.unit.object.bias);
            let entry = iter::from_fn(|| list.next().ok()?)
                .find(|it| (it.range.begin..it.range.end).contains(&pc))?;
            Some(Expression { code: entry.data, encoding: self.unit.parsed.encoding() })
        })
    }

    pub fn address(&self, name: DwAt) -> Option<u64> {
        Some(self.unit.raw().attr_address(self.own(name)?).ok()??.wrapping_add(self.unit.object.bias))
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        self.unit.relocate(self.unit.raw().die_ranges(&self.entry).unwrap_or_default())
    }

    fn follow(&self, reference: AttributeValue<Bytes>) -> Option<Self> {
        match reference {
            AttributeValue::UnitRef(offset) => Self::new(self.unit, offset),
            AttributeValue::DebugInfoRef(offset) => self.unit.object.debug_info()?.die(offset),
            _ => None,
        }
    }
}
