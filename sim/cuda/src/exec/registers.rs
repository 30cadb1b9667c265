//! The registers of one call.
//!
//! Outside `simd` loops, all lanes of GCC's OpenMP code compute the same values. So a register
//! holds one value until its lanes differ, and an instruction on such registers is done once.

use gompx_sim_core::check::Taints;

use super::{Mask, first_lane, lanes_of};
use crate::isa::{Form, Lanes, Reg, WARP_SIZE};

/// Up to this many active lanes, computing them one by one beats computing all.
const FEW_LANES: u32 = 4;
const NO_ROW: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Cell {
    /// The value of every lane, unless `varies`.
    value: u64,
    /// Where the lanes' values are if `varies`. It is kept for the next time.
    row: u32,
    varies: bool,
}

#[derive(Default)]
pub struct Registers {
    /// The lanes that are in this call. The others' values mean nothing.
    pub owners: Mask,
    cells: Vec<Cell>,
    rows: Vec<Lanes>,
    /// Empty without the checker.
    pub taints: Taints,
}

impl Registers {
    pub fn reset(&mut self, owners: Mask, initial: &[u64]) {
        self.owners = owners;
        self.rows.clear();
        self.taints.clear();
        self.cells.clear();
        self.cells.extend(initial.iter().map(|&value| Cell { value, row: NO_ROW, varies: false }));
    }

    #[inline(always)]
    fn cell(&self, register: Reg) -> Cell {
        self.cells[register.0 as usize]
    }

    /// The value, if it is known to be the same in all lanes.
    #[inline(always)]
    pub fn uniform(&self, register: Reg) -> Option<u64> {
        let cell = self.cell(register);
        (!cell.varies).then_some(cell.value)
    }

    #[inline(always)]
    pub fn get(&self, register: Reg, lane: usize) -> u64 {
        let cell = self.cell(register);
        if cell.varies { self.rows[cell.row as usize][lane] } else { cell.value }
    }

    #[inline]
    pub fn get_all(&self, register: Reg) -> Lanes {
        let cell = self.cell(register);
        if cell.varies { self.rows[cell.row as usize] } else { [cell.value; WARP_SIZE] }
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn truth(&self, register: Reg) -> Mask {
        let cell = self.cell(register);
        if cell.varies {
            truth(&self.rows[cell.row as usize])
        } else {
            (cell.value as Mask & 1).wrapping_neg()
        }
    }

    /// Gives the lanes of `mask` one value.
    #[inline(always)]
    pub fn set(&mut self, register: Reg, mask: Mask, value: u64) {
        if mask == self.owners {
            let cell = &mut self.cells[register.0 as usize];
            (cell.value, cell.varies) = (value, false);
        } else {
            self.set_some(register, mask, value);
        }
    }

    fn set_some(&mut self, register: Reg, mask: Mask, value: u64) {
        if self.uniform(register) != Some(value) {
            let row = self.spread(register);
            lanes_of(mask).for_each(|lane| row[lane] = value);
        }
    }

    /// Gives each lane of `mask` its own value.
    pub fn set_each(&mut self, register: Reg, mask: Mask, values: &Lanes) {
        let first = values[first_lane(mask)];
        let all_equal = match mask {
            Mask::MAX => values.iter().fold(0, |differences, &value| differences | (value ^ first)) == 0,
            _ => lanes_of(mask).all(|lane| values[lane] == first),
        };
        if all_equal {
            self.set(register, mask, first);
        } else if mask == self.owners {
            *self.row(register) = *values;
        } else {
            let row = self.spread(register);
            lanes_of(mask).for_each(|lane| row[lane] = values[lane]);
        }
    }

    /// Makes a register vary. What the row holds is stale if it did not.
    fn row(&mut self, register: Reg) -> &mut Lanes {
        let cell = &mut self.cells[register.0 as usize];
        if cell.row == NO_ROW {
            cell.row = self.rows.len() as u32;
            self.rows.push([0; WARP_SIZE]);
        }
        cell.varies = true;
        &mut self.rows[cell.row as usize]
    }

    /// Makes a register vary, and keeps its value.
    #[inline]
    fn spread(&mut self, register: Reg) -> &mut Lanes {
        let uniform = self.uniform(register);
        let row = self.row(register);
        if let Some(value) = uniform {
            row.fill(value);
        }
        row
    }

    #[inline(always)]
    pub fn copy(&mut self, to: Reg, mask: Mask, from: Reg) {
        match self.uniform(from) {
            Some(value) => self.set(to, mask, value),
            None => self.copy_varying(to, mask, from),
        }
    }

    fn copy_varying(&mut self, to: Reg, mask: Mask, from: Reg) {
        match mask.is_power_of_two() {
            true => self.set(to, mask, self.get(from, first_lane(mask))),
            false => self.set_each(to, mask, &self.get_all(from)),
        }
    }

    #[inline]
    pub fn copy_from(&mut self, to: Reg, mask: Mask, other: &Self, from: Reg) {
        let cell = other.cell(from);
        match cell.varies {
            false => self.set(to, mask, cell.value),
            true => self.set_each(to, mask, &other.rows[cell.row as usize]),
        }
    }

    #[inline(always)]
    pub fn compute(&mut self, form: &Form, to: Reg, mask: Mask, from: &[Reg; 3]) {
        let (a, b, c) = (self.cell(from[0]), self.cell(from[1]), self.cell(from[2]));
        if a.varies | b.varies | c.varies {
            self.compute_varying(form, to, mask, from);
        } else {
            self.set(to, mask, form.operation.one(a.value, b.value, c.value));
        }
    }

    fn compute_varying(&mut self, form: &Form, to: Reg, mask: Mask, &[a, b, c]: &[Reg; 3]) {
        if mask.count_ones() <= FEW_LANES {
            for lane in lanes_of(mask) {
                let value = form.operation.one(self.get(a, lane), self.get(b, lane), self.get(c, lane));
                self.set(to, 1 << lane, value);
            }
        } else {
            let mut spare = (None, None, None);
            let (a, b, c) =
                (self.lend(a, &mut spare.0), self.lend(b, &mut spare.1), self.lend(c, &mut spare.2));
            let values = form.operation.all(a, b, c);
            self.set_each(to, mask, &values);
        }
    }

    /// As [`Self::get_all`], but without a copy where one can be avoided.
    #[inline(always)]
    fn lend<'a>(&'a self, register: Reg, spare: &'a mut Option<Lanes>) -> &'a Lanes {
        match self.cell(register) {
            Cell { varies: true, row, .. } => &self.rows[row as usize],
            Cell { value: 0, .. } => &[0; WARP_SIZE],
            Cell { value, .. } => spare.insert([value; WARP_SIZE]),
        }
    }
}

pub fn truth(predicates: &Lanes) -> Mask {
    predicates.iter().enumerate().fold(0, |mask, (lane, &value)| mask | (value as Mask & 1) << lane)
}
