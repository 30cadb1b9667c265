//! The functions and static variables of a unit, found in one pass over it.

use std::ops::Range;

use gimli::constants::*;
use gimli::{Operation, UnitOffset};

use super::Unit;
use super::die::Die;
use super::scope::{is_outlined, variable_name};
use super::types::LazyType;

pub struct Static {
    pub name: &'static str,
    pub address: u64,
    pub type_: LazyType,
    pub is_declaration: bool,
    pub is_fortran: bool,
}

#[derive(Default)]
pub struct Index {
    /// With each function, the one that it was outlined from, or else itself.
    functions: Vec<(Range<u64>, UnitOffset, UnitOffset)>,
    pub statics: Vec<Static>,
    /// Each block's symbol and name.
    pub common_blocks: Vec<(&'static str, &'static str)>,
}

impl Index {
    pub fn new(unit: &'static Unit) -> Self {
        let (mut index, mut cursor) = (Self::default(), unit.parsed.entries());
        let mut enclosing: Vec<(isize, UnitOffset)> = Vec::new();
        while let Ok(Some(entry)) = cursor.next_dfs() {
            while enclosing.pop_if(|it| it.0 >= entry.depth()).is_some() {}
            let die = || Die { unit, entry: entry.clone() };
            match entry.tag() {
                gimli::DW_TAG_subprogram if !entry.has_attr(DW_AT_declaration) => {
                    let (die, offset) = (die(), entry.offset());
                    let written = enclosing.last().filter(|_| is_outlined(&die)).map_or(offset, |it| it.1);
                    enclosing.push((entry.depth(), written));
                    index.functions.extend(die.ranges().map(|range| (range, offset, written)));
                }
                gimli::DW_TAG_variable => index.statics.extend(Static::new(&die())),
                gimli::DW_TAG_common_block => {
                    index.common_blocks.extend(die().symbol().zip(die().text(DW_AT_name)))
                }
                _ => {}
            }
        }
        index
    }
}

impl Unit {
    /// The function that has this instruction, and the one that the user wrote it in.
    pub fn function_at(&'static self, pc: u64) -> Option<(Die, Die)> {
        let &(_, function, written) = self.index().functions.iter().find(|it| it.0.contains(&pc))?;
        Die::new(self, function).zip(Die::new(self, written))
    }
}

impl Static {
    fn new(die: &Die) -> Option<Self> {
        let (object, is_declaration) = (die.unit.object, die.own(DW_AT_location).is_none());
        let address = if is_declaration {
            die.own(DW_AT_external).and_then(|_| object.symbols().address_of(die.symbol()?))?
        } else {
            match die.expression(DW_AT_location)?.only_operation()? {
                Operation::Address { address } if address != 0 => address.wrapping_add(object.bias),
                _ => return None,
            }
        };
        let (name, is_fortran) = (variable_name(die)?, die.unit.is_fortran());
        Some(Self { name, address, type_: LazyType::of(die), is_declaration, is_fortran })
    }
}
