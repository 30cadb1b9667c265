//! Turns a closure over one lane's values into an operation that a warp can apply.

use std::array;
use std::collections::HashMap;

use gompx_sim_core::check::Flow;
use half::f16;

use super::Lanes;
use super::opcode::Spelling;
use crate::ptx::Type;

/// A value that a register can hold. Reading truncates and writing extends, which is how PTX
/// treats a register that is wider than the instruction's type.
pub trait Scalar: Copy + 'static {
    const TYPE: Type;
    fn decode(bits: u64) -> Self;
    fn encode(self) -> u64;
}

macro_rules! scalars {
    ($($ty:ty: $kind:expr, |$bits:ident| $decode:expr, |$value:ident| $encode:expr;)*) => {$(
        impl Scalar for $ty {
            const TYPE: Type = $kind;
            #[inline]
            fn decode($bits: u64) -> Self {
                $decode
            }
            #[inline]
            fn encode(self) -> u64 {
                let $value = self;
                $encode
            }
        }
    )*};
}

scalars! {
    bool: Type::Predicate, |bits| bits & 1 == 1, |value| value.into();
    u8: Type::Unsigned(1), |bits| bits as u8, |value| value.into();
    u16: Type::Unsigned(2), |bits| bits as u16, |value| value.into();
    u32: Type::Unsigned(4), |bits| bits as u32, |value| value.into();
    u64: Type::Unsigned(8), |bits| bits, |value| value;
    i8: Type::Signed(1), |bits| bits as i8, |value| value as u64;
    i16: Type::Signed(2), |bits| bits as i16, |value| value as u64;
    i32: Type::Signed(4), |bits| bits as i32, |value| value as u64;
    i64: Type::Signed(8), |bits| bits as i64, |value| value as u64;
    f16: Type::Float(2), |bits| f16::from_bits(bits as u16), |value| value.to_bits().into();
    f32: Type::Float(4), |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    f64: Type::Float(8), |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// A function of up to three registers. It must not panic: idle lanes pass it garbage.
pub trait Operation: Send + Sync {
    fn one(&self, a: u64, b: u64, c: u64) -> u64;
    fn all(&self, a: &Lanes, b: &Lanes, c: &Lanes) -> Lanes;
}

impl<F: Fn(u64, u64, u64) -> u64 + Send + Sync> Operation for F {
    fn one(&self, a: u64, b: u64, c: u64) -> u64 {
        self(a, b, c)
    }

    fn all(&self, a: &Lanes, b: &Lanes, c: &Lanes) -> Lanes {
        array::from_fn(|lane| self(a[lane], b[lane], c[lane]))
    }
}

/// One spelling of an instruction that only computes.
pub struct Form {
    pub inputs: Vec<Type>,
    pub output: Type,
    pub operation: Box<dyn Operation>,
    pub flow: Flow,
}

pub trait IntoForm<Inputs> {
    fn into_form(self) -> Form;
}

macro_rules! into_form {
    ([$($bits:pat),*] => $($input:ident: $Input:ident),*) => {
        impl<F, $($Input: Scalar,)* R: Scalar> IntoForm<($($Input,)*)> for F
        where
            F: Fn($($Input),*) -> R + Send + Sync + 'static,
        {
            fn into_form(self) -> Form {
                let operation = Box::new(move |$($bits: u64),*| self($($Input::decode($input)),*).encode());
                Form { inputs: vec![$($Input::TYPE),*], output: R::TYPE, operation, flow: Flow::Computes }
            }
        }
    };
}

into_form!([a, _, _] => a: A);
into_form!([a, b, _] => a: A, b: B);
into_form!([a, b, c] => a: A, b: B, c: C);

#[derive(Default)]
pub struct Table(HashMap<String, Form>);

impl Table {
    pub fn add<Inputs>(&mut self, opcode: &str, meaning: impl IntoForm<Inputs>) {
        self.insert(opcode, meaning.into_form());
    }

    fn insert(&mut self, opcode: &str, form: Form) {
        let flow = match Vec::from_iter(opcode.split('.'))[..] {
            ["and" | "or" | "xor", ..] => Flow::Masks,
            ["shl" | "shr" | "cvt" | "#extract" | "#insert", ..] | ["atom", "exch" | "cas", ..] => {
                Flow::Moves
            }
            ["selp", ..] => Flow::Selects,
            _ => form.flow,
        };
        let earlier = self.0.insert(Spelling::of(opcode).key(), Form { flow, ..form });
        assert!(earlier.is_none(), "{opcode} has two rows");
    }

    pub fn get(&self, spelling: &Spelling) -> Option<&Form> {
        self.0.get(&spelling.key())
    }
}

/// Rust's types under their PTX names.
#[allow(non_camel_case_types)]
pub mod names {
    pub use half::f16;
    pub type pred = bool;
    pub type b16 = u16;
    pub type b32 = u32;
    pub type b64 = u64;
    pub type s8 = i8;
    pub type s16 = i16;
    pub type s32 = i32;
    pub type s64 = i64;
}

/// Repeats `$rows` for each PTX type, with `$T` as the type and `$t` as its name.
macro_rules! for_types {
    ($T:ident, $t:ident, [$($name:ident),*], $rows:block) => {$({
        type $T = $name;
        let $t = stringify!($name);
        $rows
    })*};
}

/// Adds a row to a table. The spelling may mention variables, as in `format!`.
macro_rules! row {
    ($table:ident, $spelling:literal, $meaning:expr) => {
        $table.add(&format!($spelling), $meaning)
    };
}

pub(super) use {for_types, row};
