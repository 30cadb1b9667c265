//! The instruction table.
//!
//! A row's Rust types are its operands. They give the decoder the width of each register, and
//! say how to widen a constant. A `bool` is SCC in a scalar row, and in a vector row the lane's
//! bit of a mask.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

pub use self::transfer::{Atomic, Transfer};
use super::value::{Outcome, Sources, Type};
use super::watch::Role;
use super::{Instruction, Spaces, Stop, Wave};

/// Rows that compute a result from their sources, in every active lane if they are vector rows.
macro_rules! arithmetic {
    ($encoding:ident, $apply:path;
     $($opcode:literal $name:ident($($source:ident: $type:ty),*) -> $result:ty { $body:expr })*) => {
        handled! { $encoding; $(
            $opcode $name($($type),*) -> $result = |wave, _, inst| {
                $apply(wave, inst, |_, ($($source,)*): ($($type,)*)| -> $result { $body });
                Ok(())
            };
        )*}
    };
}

/// Rows that need the whole wave, and so name a [`Handler`].
macro_rules! handled {
    ($encoding:ident;
     $($opcode:literal $name:ident($($type:ty),*) -> $result:ty $(, $files:ident)? = $handler:expr;)*) => {
        vec![$(Op {
            $(files: Files::$files,)?
            ..Op::new::<($($type,)*), $result>(Encoding::$encoding, $opcode, stringify!($name), $handler)
        }),*]
    };
}

mod compare;
mod control;
mod memory;
mod scalar;
mod transfer;
mod vector_float;
mod vector_integer;

pub type Handler = fn(&mut Wave, &mut Spaces, &Instruction) -> Result<(), Stop>;

#[derive(Clone)]
pub struct Op {
    pub encoding: Encoding,
    pub opcode: u32,
    pub name: String,
    pub sources: [Type; 3],
    pub result: Type,
    pub has_flag: bool,
    pub files: Files,
    pub transfer: Option<Transfer>,
    pub run: Handler,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    /// All the vector ALU encodings, with opcodes as VOP3 numbers them.
    Vector,
    Flat(Segment),
    Ds,
    Mubuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Flat,
    Scratch,
    Global,
}

/// The register files of a vector instruction's first source and its result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Files {
    Vector,
    ToScalar,
    FromAccumulator,
    ToAccumulator,
    BetweenAccumulators,
}

impl Op {
    pub const FIRST_VOP2: u32 = 0x100;
    pub const FIRST_VOP1: u32 = 0x140;
    pub const FIRST_VOP3: u32 = 0x1c0;
    pub const FIRST_VOP3P: u32 = 0x380;

    fn new<S: Sources, R: Outcome>(encoding: Encoding, opcode: u32, name: &str, run: Handler) -> Self {
        let (sources, result, has_flag) = (S::TYPES, R::VALUE, R::HAS_FLAG);
        let (role, name) = (Role::of(name), name.to_owned());
        Self {
            encoding,
            opcode,
            name,
            sources,
            result,
            has_flag,
            files: Files::Vector,
            transfer: None,
            run,
            role,
        }
    }

    pub fn is_comparison(&self) -> bool {
        self.encoding == Encoding::Vector && self.opcode < Self::FIRST_VOP2
    }
}

impl Segment {
    /// In the order of their codes.
    pub const ALL: [Self; 3] = [Self::Flat, Self::Scratch, Self::Global];
}

impl fmt::Display for Encoding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = match self {
            Self::Vector => "VOP3".into(),
            Self::Flat(segment) => format!("{segment:?}"),
            _ => format!("{self:?}"),
        };
        out.write_str(&name.to_uppercase())
    }
}

pub fn all() -> impl Iterator<Item = Op> {
    let groups =
        [scalar::ops, control::ops, vector_integer::ops, vector_float::ops, compare::ops, memory::ops];
    groups.into_iter().flat_map(|group| group())
}

pub fn find(encoding: Encoding, opcode: u32) -> Option<&'static Op> {
    static TABLE: LazyLock<HashMap<(Encoding, u32), Op>> =
        LazyLock::new(|| all().map(|op| ((op.encoding, op.opcode), op)).collect());
    TABLE.get(&(encoding, opcode))
}

/// For waits, hints and cache control: here every access is complete and coherent at once.
fn no_effect(_: &mut Wave, _: &mut Spaces, _: &Instruction) -> Result<(), Stop> {
    Ok(())
}

/// Bit counts answer -1 when the bit that they look for is not there.
fn position(found: bool, position: u32) -> i32 {
    if found { position.cast_signed() } else { -1 }
}

fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = u64::from(a) + u64::from(b) + u64::from(carry);
    (sum as u32, sum >> 32 != 0)
}

fn sub_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let difference = i64::from(a) - i64::from(b) - i64::from(borrow);
    (difference as u32, difference < 0)
}
