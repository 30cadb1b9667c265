//! The functions and static variables of a unit, found in one pass over it.

use std::ops::Range;

use gimli::constants::*;
use gimli::{Operation, UnitOffset};

use super::Unit;
use super::die::Die;
use super::scope::{is_outlined, variable_name};
use super::types::LazyType;
use crate::process::Process;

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
    pub common_blocks: Vec<CommonBlock>,
}

/// One declaration of a block. Each procedure may divide it differently, and name the parts as it likes.
pub struct CommonBlock {
    pub name: &'static str,
    pub symbol: &'static str,
    pub procedure: Option<&'static str>,
    pub members: Vec<Static>,
}

impl Index {
    pub fn new(unit: &'static Unit) -> Self {
        let (mut index, mut cursor) = (Self::default(), unit.parsed.entries());
        let mut enclosing: Vec<(isize, UnitOffset)> = Vec::new();
        let mut block_depth = None;
        while let Ok(Some(entry)) = cursor.next_dfs() {
            while enclosing.pop_if(|it| it.0 >= entry.depth()).is_some() {}
            block_depth.take_if(|depth| *depth >= entry.depth());
            let die = || Die { unit, entry: entry.clone() };
            match entry.tag() {
                gimli::DW_TAG_subprogram if !entry.has_attr(DW_AT_declaration) => {
                    let (die, offset) = (die(), entry.offset());
                    let written = enclosing.last().filter(|_| is_outlined(&die)).map_or(offset, |it| it.1);
                    enclosing.push((entry.depth(), written));
                    index.functions.extend(die.ranges().map(|range| (range, offset, written)));
                }
                gimli::DW_TAG_variable if block_depth.is_none() => {
                    index.statics.extend(Static::located(&die()))
                }
                gimli::DW_TAG_common_block => {
                    let procedure = enclosing.last().and_then(|it| Die::new(unit, it.1)?.text(DW_AT_name));
                    index.common_blocks.extend(CommonBlock::new(&die(), procedure));
                    block_depth = Some(entry.depth());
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
    fn new(die: &Die, address: u64) -> Option<Self> {
        let (is_declaration, is_fortran) = (die.own(DW_AT_location).is_none(), die.unit.is_fortran());
        Some(Self {
            name: variable_name(die)?,
            address,
            type_: LazyType::of(die),
            is_declaration,
            is_fortran,
        })
    }

    fn located(die: &Die) -> Option<Self> {
        let object = die.unit.object;
        if die.own(DW_AT_location).is_none() {
            return Self::new(
                die,
                die.own(DW_AT_external).and_then(|_| object.symbols().address_of(die.symbol()?))?,
            );
        }
        match die.expression(DW_AT_location)?.only_operation()? {
            Operation::Address { address } if address != 0 => {
                Self::new(die, address.wrapping_add(object.bias))
            }
            _ => None,
        }
    }
}

impl CommonBlock {
    fn new(die: &Die, procedure: Option<&'static str>) -> Option<Self> {
        let (name, symbol, members) = (die.text(DW_AT_name)?, die.symbol()?, die.children());
        let members = match members.iter().all(|it| it.own(DW_AT_location).is_some()) {
            true => members.iter().filter_map(Static::located).collect(),
            false => Self::lay_out(die.unit, symbol, &members).unwrap_or_default(),
        };
        Some(Self { name, symbol, procedure, members })
    }

    /// gfortran often leaves out the members' locations. They follow from the sizes, if those add up.
    fn lay_out(unit: &Unit, symbol: &str, members: &[Die]) -> Option<Vec<Static>> {
        let symbols = unit.object.symbols();
        let extent = &symbols.at(symbols.address_of(symbol)?)?.extent;
        let (mut next, mut found) = (extent.start, Vec::new());
        for die in members {
            let member = Static::new(die, next)?;
            next = next.checked_add(member.type_.get().measure(next, (&Process::default()).into())?.0)?;
            found.push(member);
        }
        (next == extent.end).then_some(found)
    }
}
