//! The floating-point rows of the instruction table.
//!
//! Rounding to nearest uses the host's arithmetic; directed rounding and `f16` are done in software.

use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float as _, FloatConvert, Round, StatusAnd};

use super::form::names::*;
use super::form::{Scalar, Table, for_types, row};

const NEAREST: Round = Round::NearestTiesToEven;
const DIRECTED: [(&str, Round); 3] =
    [("rz", Round::TowardZero), ("rm", Round::TowardNegative), ("rp", Round::TowardPositive)];
type ToInteger = fn(f64) -> f64;
const TO_INTEGER: [(&str, ToInteger); 4] =
    [("rni", f64::round_ties_even), ("rzi", f64::trunc), ("rmi", f64::floor), ("rpi", f64::ceil)];

trait Float: Scalar + PartialOrd + Into<f64> {
    type Soft: rustc_apfloat::Float;

    fn soft(self) -> Self::Soft {
        Self::Soft::from_bits(self.encode().into())
    }

    fn hard(result: StatusAnd<Self::Soft>) -> Self {
        Self::decode(result.value.to_bits() as u64)
    }

    fn narrow(value: f64, round: Round) -> Self
    where
        Double: FloatConvert<Self::Soft>,
    {
        Self::hard(value.soft().convert_r(round, &mut false))
    }
}

impl Float for f16 {
    type Soft = Half;
}

impl Float for f32 {
    type Soft = Single;
}

impl Float for f64 {
    type Soft = Double;
}

/// Replaces a subnormal number by a zero of its sign.
pub fn flush(value: f32) -> f32 {
    if value.is_subnormal() { 0_f32.copysign(value) } else { value }
}

pub fn rows(table: &mut Table) {
    arithmetic(table);
    approximations(table);
    conversions(table);
    // Not PTX: the decoder builds `.ftz` and `.sat` from these.
    table.add("#flush", flush);
    table.add("#saturate", |a: f32| if a > 0.0 { a.min(1.0) } else { 0.0 });
}

fn arithmetic(table: &mut Table) {
    for_types!(T, t, [f16, f32, f64], {
        for nearest in ["", ".rn"] {
            row!(table, "add{nearest}.{t}", |a: T, b: T| a + b);
            row!(table, "sub{nearest}.{t}", |a: T, b: T| a - b);
            row!(table, "mul{nearest}.{t}", |a: T, b: T| a * b);
        }
        row!(table, "neg.{t}", |a: T| -a);
        row!(table, "abs.{t}", |a: T| if a.is_sign_negative() { -a } else { a });
        // A NaN loses to a number, and -0 is less than +0.
        row!(table, "min.{t}", |a: T, b: T| if a.is_nan() || !b.is_nan() && b.total_cmp(&a).is_lt() {
            b
        } else {
            a
        });
        row!(table, "max.{t}", |a: T, b: T| if a.is_nan() || !b.is_nan() && b.total_cmp(&a).is_gt() {
            b
        } else {
            a
        });
    });
    table.add("fma.rn.f16", |a: f16, b: f16, c: f16| f16::hard(a.soft().mul_add(b.soft(), c.soft())));
    for_types!(T, t, [f32, f64], {
        row!(table, "fma.rn.{t}", T::mul_add);
        row!(table, "mad.rn.{t}", T::mul_add);
        row!(table, "div.rn.{t}", |a: T, b: T| a / b);
        row!(table, "rcp.rn.{t}", T::recip);
        row!(table, "sqrt.rn.{t}", T::sqrt);
        row!(table, "copysign.{t}", |sign: T, magnitude: T| magnitude.copysign(sign));
        row!(table, "testp.finite.{t}", T::is_finite);
        row!(table, "testp.infinite.{t}", T::is_infinite);
        row!(table, "testp.number.{t}", |a: T| !a.is_nan());
        row!(table, "testp.notanumber.{t}", T::is_nan);
        row!(table, "testp.normal.{t}", |a: T| a.is_normal() || a == 0.0);
        row!(table, "testp.subnormal.{t}", T::is_subnormal);
        for (mode, round) in DIRECTED {
            row!(table, "add.{mode}.{t}", move |a: T, b: T| T::hard(a.soft().add_r(b.soft(), round)));
            row!(table, "sub.{mode}.{t}", move |a: T, b: T| T::hard(a.soft().sub_r(b.soft(), round)));
            row!(table, "mul.{mode}.{t}", move |a: T, b: T| T::hard(a.soft().mul_r(b.soft(), round)));
            row!(table, "div.{mode}.{t}", move |a: T, b: T| T::hard(a.soft().div_r(b.soft(), round)));
            row!(table, "rcp.{mode}.{t}", move |a: T| T::hard(T::soft(1.0).div_r(a.soft(), round)));
            row!(table, "fma.{mode}.{t}", move |a: T, b: T, c: T| {
                T::hard(a.soft().mul_add_r(b.soft(), c.soft(), round))
            });
        }
    });
}

/// The ISA only bounds the error of these, and the host's library stays within the bounds.
fn approximations(table: &mut Table) {
    table.add("sin.approx.f32", f32::sin);
    table.add("cos.approx.f32", f32::cos);
    table.add("tanh.approx.f32", f32::tanh);
    table.add("ex2.approx.f32", f32::exp2);
    table.add("lg2.approx.f32", f32::log2);
    table.add("rcp.approx.f32", f32::recip);
    table.add("sqrt.approx.f32", f32::sqrt);
    table.add("rsqrt.approx.f32", |a: f32| a.sqrt().recip());
    table.add("rsqrt.approx.f64", |a: f64| a.sqrt().recip());
    table.add("div.approx.f32", |a: f32, b: f32| a / b);
    table.add("div.full.f32", |a: f32, b: f32| a / b);
    table.add("tanh.approx.f16", |a: f16| f16::from_f32(a.to_f32().tanh()));
    table.add("ex2.approx.f16", |a: f16| f16::from_f32(a.to_f32().exp2()));
}

#[allow(clippy::useless_conversion, clippy::unnecessary_cast, reason = "a row serves several types")]
fn conversions(table: &mut Table) {
    table.add("cvt.f32.f16", f16::to_f32);
    table.add("cvt.f64.f16", f16::to_f64);
    table.add("cvt.f64.f32", |a: f32| f64::from(a));
    table.add("cvt.f32.f32", |a: f32| a);
    table.add("cvt.f64.f64", |a: f64| a);
    table.add("cvt.rn.f32.f64", |a: f64| a as f32);
    for (mode, round) in DIRECTED {
        row!(table, "cvt.{mode}.f32.f64", move |a: f64| f32::narrow(a, round));
    }
    for (mode, round) in DIRECTED.into_iter().chain([("rn", NEAREST)]) {
        row!(table, "cvt.{mode}.f16.f32", move |a: f32| f16::narrow(a.into(), round));
        row!(table, "cvt.{mode}.f16.f64", move |a: f64| f16::narrow(a, round));
    }
    for (mode, whole) in TO_INTEGER {
        row!(table, "cvt.{mode}.f16.f16", move |a: f16| f16::from_f64(whole(a.into())));
        row!(table, "cvt.{mode}.f32.f32", move |a: f32| whole(a.into()) as f32);
        row!(table, "cvt.{mode}.f64.f64", whole);
    }
    for_types!(I, i, [u8, u16, u32, u64, s8, s16, s32, s64], {
        row!(table, "cvt.rn.f16.{i}", |a: I| f16::hard(Half::from_i128_r(a.into(), NEAREST)));
        row!(table, "cvt.rn.f32.{i}", |a: I| a as f32);
        row!(table, "cvt.rn.f64.{i}", |a: I| a as f64);
        for_types!(F, f, [f16, f32, f64], {
            for (mode, round) in DIRECTED {
                row!(table, "cvt.{mode}.{f}.{i}", move |a: I| {
                    F::hard(<F as Float>::Soft::from_i128_r(a.into(), round))
                });
            }
            // Results saturate. A NaN gives zero, or only the top bit if either type has 64 bits.
            let from_nan: I = if size_of::<F>() == 8 || I::BITS == 64 { 1 << (I::BITS - 1) } else { 0 };
            for (mode, whole) in TO_INTEGER {
                row!(table, "cvt.{mode}.{i}.{f}", move |a: F| if a.is_nan() {
                    from_nan
                } else {
                    whole(a.into()) as I
                });
            }
        });
    });
}
