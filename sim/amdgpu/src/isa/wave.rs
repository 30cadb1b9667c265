//! The registers of one wave.

use std::{array, iter};

use gompx_sim_core::check::Taints;
pub use gompx_sim_core::check::lanes_in;
use gompx_sim_core::memory::POISON;

use super::call_stack::CallStack;
use super::operand::{self, EXEC, Operand, Span, Special, VCC};
use super::spaces::{APERTURE_BYTES, LDS_APERTURE, PRIVATE_APERTURE};
use super::value::Type;

pub const LANES: usize = 64;
const POISON_REGISTER: u32 = u32::from_ne_bytes([POISON; 4]);

/// One value for each lane.
pub type Row = [u64; LANES];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterCounts {
    pub vector: u16,
    pub accumulator: u16,
}

impl RegisterCounts {
    #[inline(always)]
    pub fn fit_in(self, available: Self) -> bool {
        self.vector <= available.vector && self.accumulator <= available.accumulator
    }
}

pub struct Wave {
    pub pc: u64,
    pub scc: bool,
    /// Twice as many as exist, so that a `u8` needs no bounds check.
    pub scalars: [u32; 256],
    /// The accumulator registers follow the vector registers.
    pub vectors: Box<[[u32; LANES]]>,
    first_accumulator: usize,
    pub stack: CallStack,
    /// Empty without the checker.
    pub(super) taints: Taints,
}

impl Wave {
    /// A wave with poison in every register but EXEC.
    pub fn new(pc: u64, exec: u64, registers: RegisterCounts) -> Self {
        let rows = usize::from(registers.vector + registers.accumulator);
        let mut wave = Self {
            pc,
            scc: true,
            scalars: [POISON_REGISTER; 256],
            vectors: vec![[POISON_REGISTER; LANES]; rows].into(),
            first_accumulator: registers.vector.into(),
            stack: CallStack::default(),
            taints: Taints::default(),
        };
        wave.set_pair(EXEC, exec);
        wave
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.pair(EXEC)
    }

    #[inline(always)]
    pub(super) fn vcc(&self) -> u64 {
        self.pair(VCC)
    }

    /// The lane that stands for the wave: the lowest active one, or else 0.
    pub fn first_lane(&self) -> usize {
        self.exec().trailing_zeros() as usize % LANES
    }

    #[inline(always)]
    pub(super) fn pair(&self, first: u8) -> u64 {
        join(self.scalars[usize::from(first)], self.scalars[usize::from(first | 1)])
    }

    #[inline(always)]
    pub(super) fn set_pair(&mut self, first: u8, value: u64) {
        self.scalars[usize::from(first)] = value as u32;
        self.scalars[usize::from(first | 1)] = (value >> 32) as u32;
    }

    /// The value of `operand` in `lane`. Bits above the type's width are arbitrary.
    #[inline(always)]
    pub(super) fn read(&self, operand: Operand, of: Type, lane: usize) -> u64 {
        if of == Type::None {
            return 0;
        }
        let wide = of.registers() == 2;
        let raw = match operand {
            Operand::Scalar(span) if wide => self.pair(span.first),
            Operand::Scalar(span) => self.scalars[usize::from(span.first)].into(),
            Operand::Vector(span) => {
                let row = usize::from(span.first);
                join(self.vectors[row][lane], if wide { self.vectors[row + 1][lane] } else { 0 })
            }
            Operand::Integer(value) => i64::from(value).cast_unsigned(),
            Operand::Literal(bits) => operand::literal(bits, of),
            _ => self.read_unusual(operand, of, lane),
        };
        if of == Type::Flag { raw >> lane } else { raw }
    }

    fn read_unusual(&self, operand: Operand, of: Type, lane: usize) -> u64 {
        match operand {
            Operand::Accumulator(span) => {
                let row = self.accumulator(span);
                join(
                    self.vectors[row][lane],
                    if of.registers() == 2 { self.vectors[row + 1][lane] } else { 0 },
                )
            }
            Operand::Float(index) => operand::inline_float(index, of),
            Operand::Special(Special::SharedBase) => LDS_APERTURE,
            Operand::Special(Special::SharedLimit) => LDS_APERTURE + APERTURE_BYTES - 1,
            Operand::Special(Special::PrivateBase) => PRIVATE_APERTURE,
            Operand::Special(Special::PrivateLimit) => PRIVATE_APERTURE + APERTURE_BYTES - 1,
            Operand::Special(Special::VccIsZero) => (self.vcc() == 0).into(),
            Operand::Special(Special::ExecIsZero) => (self.exec() == 0).into(),
            Operand::Special(Special::Scc) => self.scc.into(),
            _ => 0,
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, operand: Operand, of: Type, lane: usize, value: u64) {
        if of.registers() >= 1 {
            *self.register(operand, 0, lane) = value as u32;
        }
        if of.registers() == 2 {
            *self.register(operand, 1, lane) = (value >> 32) as u32;
        }
    }

    /// Register `index` of those that `operand` spans.
    #[inline(always)]
    pub(super) fn register(&mut self, operand: Operand, index: u8, lane: usize) -> &mut u32 {
        match operand {
            Operand::Scalar(span) => &mut self.scalars[usize::from(span.first.wrapping_add(index))],
            _ => {
                let row = self.first_row(operand).expect("the decoder checked that this is a register");
                &mut self.vectors[row + usize::from(index)][lane]
            }
        }
    }

    pub(super) fn read_row(&self, operand: Operand, of: Type, values: &mut Row) {
        match self.first_row(operand) {
            Some(row) if of.registers() == 2 => {
                let halves = iter::zip(&self.vectors[row], &self.vectors[row + 1]);
                iter::zip(values, halves).for_each(|(value, (&low, &high))| *value = join(low, high));
            }
            Some(row) => iter::zip(values, &self.vectors[row]).for_each(|(value, &low)| *value = low.into()),
            None if of == Type::Flag => {
                let mask = self.read(operand, Type::U64, 0);
                for (group, byte) in iter::zip(values.as_chunks_mut().0, mask.to_le_bytes()) {
                    *group = array::from_fn::<_, 8, _>(|lane| u64::from(byte) >> lane);
                }
            }
            None => values.fill(self.read(operand, of, 0)),
        }
    }

    pub(super) fn write_row(&mut self, operand: Operand, of: Type, active: u64, values: &Row) {
        let Some(first) = self.first_row(operand) else { return };
        for (half, row) in self.vectors[first..][..of.registers().into()].iter_mut().enumerate() {
            match (active, half) {
                (u64::MAX, 0) => *row = array::from_fn(|lane| values[lane] as u32),
                (u64::MAX, _) => *row = array::from_fn(|lane| (values[lane] >> 32) as u32),
                _ => lanes_in(active).for_each(|lane| row[lane] = (values[lane] >> (32 * half)) as u32),
            }
        }
    }

    #[inline(always)]
    fn first_row(&self, operand: Operand) -> Option<usize> {
        match operand {
            Operand::Vector(span) => Some(span.first.into()),
            Operand::Accumulator(span) => Some(self.accumulator(span)),
            _ => None,
        }
    }

    #[inline(always)]
    fn accumulator(&self, span: Span) -> usize {
        self.first_accumulator + usize::from(span.first)
    }
}

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
