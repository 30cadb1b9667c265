//! Every instruction that only computes. A row gives the decoder a spelling and operand types,
//! and the interpreter one lane's result. The floating-point rows are in [`super::float`].

#![allow(clippy::unnecessary_cast, reason = "a row serves several types")]

use std::sync::LazyLock;

use super::form::names::*;
use super::form::{Table, for_types, row};
use super::{float, window};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for rows in [arithmetic, bits, comparisons, conversions, atomics, float::rows] {
        rows(&mut table);
    }
    table
});

fn arithmetic(table: &mut Table) {
    for_types!(T, t, [u16, u32, u64, s16, s32, s64], {
        let high = |a: T, b: T| ((a as i128).wrapping_mul(b as i128) >> T::BITS) as T;
        row!(table, "add.{t}", T::wrapping_add);
        row!(table, "sub.{t}", T::wrapping_sub);
        row!(table, "mul.lo.{t}", T::wrapping_mul);
        row!(table, "mul.hi.{t}", high);
        row!(table, "mad.lo.{t}", |a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c));
        row!(table, "mad.hi.{t}", move |a: T, b: T, c: T| high(a, b).wrapping_add(c));
        // Division by zero does not trap, and its result is unspecified.
        row!(table, "div.{t}", |a: T, b: T| if b == 0 { !0 } else { a.wrapping_div(b) });
        row!(table, "rem.{t}", |a: T, b: T| if b == 0 { !0 } else { a.wrapping_rem(b) });
        row!(table, "min.{t}", T::min);
        row!(table, "max.{t}", T::max);
        row!(table, "sad.{t}", |a: T, b: T, c: T| c.wrapping_add(a.abs_diff(b) as T));
    });
    for_types!(T, t, [s16, s32, s64], {
        row!(table, "abs.{t}", T::wrapping_abs);
        row!(table, "neg.{t}", T::wrapping_neg);
    });
    macro_rules! widening {
        ($($narrow:ident => $Wide:ident),*) => {$(for_types!(T, t, [$narrow], {
            row!(table, "mul.wide.{t}", |a: T, b: T| a as $Wide * b as $Wide);
            row!(table, "mad.wide.{t}", |a: T, b: T, c: $Wide| c.wrapping_add(a as $Wide * b as $Wide));
        });)*};
    }
    widening!(u16 => u32, u32 => u64, s16 => s32, s32 => s64);
    // GCC uses these two video instructions as three-operand additions.
    for_types!(T, t, [u32, s32], {
        row!(table, "vadd.{t}.{t}.{t}.add", |a: T, b: T, c: T| a.wrapping_add(b).wrapping_add(c));
        row!(table, "vsub.{t}.{t}.{t}.add", |a: T, b: T, c: T| a.wrapping_sub(b).wrapping_add(c));
    });
}

fn bits(table: &mut Table) {
    for_types!(T, t, [pred, b16, b32, b64], {
        row!(table, "and.{t}", |a: T, b: T| a & b);
        row!(table, "or.{t}", |a: T, b: T| a | b);
        row!(table, "xor.{t}", |a: T, b: T| a ^ b);
        row!(table, "not.{t}", |a: T| !a);
    });
    // Shift counts are clamped to the width, not reduced modulo it.
    for_types!(T, t, [b16, b32, b64], {
        row!(table, "cnot.{t}", |a: T| T::from(a == 0));
        row!(table, "shl.{t}", T::unbounded_shl);
    });
    for_types!(T, t, [b16, b32, b64, u16, u32, u64, s16, s32, s64], {
        row!(table, "shr.{t}", T::unbounded_shr);
    });
    for_types!(T, t, [b32, b64], {
        row!(table, "brev.{t}", T::reverse_bits);
        row!(table, "clz.{t}", T::leading_zeros);
        row!(table, "popc.{t}", T::count_ones);
    });
    let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    for (mode, limit) in [("wrap", (|count| count % 32) as fn(u32) -> u32), ("clamp", |count| count.min(32))]
    {
        row!(table, "shf.l.{mode}.b32", move |a, b, count| (join(a, b) << limit(count) >> 32) as u32);
        row!(table, "shf.r.{mode}.b32", move |a, b, count| (join(a, b) >> limit(count)) as u32);
    }
    for (space, start) in [("shared", window::SHARED), ("local", window::LOCAL)] {
        row!(table, "isspacep.{space}", move |address: u64| address.wrapping_sub(start) < window::SIZE);
    }
    table.add("isspacep.global", |address: u64| address < window::SHARED);

    // Not PTX: the decoder builds packing moves and `.param` accesses from these.
    for_types!(T, t, [u8, u16, u32, u64, s8, s16, s32, s64], {
        row!(table, "#extract.{t}", |word: u64, shift: u32| word.unbounded_shr(shift) as T);
    });
    for_types!(T, t, [u8, u16, u32, u64], {
        row!(table, "#insert.{t}", |word: u64, field: T, shift: u32| {
            word & !(T::MAX as u64).unbounded_shl(shift) | (field as u64).unbounded_shl(shift)
        });
    });
}

/// Adds the `setp` and `set` rows of one comparison.
macro_rules! comparison {
    ($table:ident, $name:literal, $t:ident, |$a:ident: $T:ident, $b:ident| $test:expr) => {
        let (name, t) = ($name, $t);
        $table.add(&format!("setp.{name}.{t}"), |$a: $T, $b: $T| $test);
        for result in ["u32", "s32"] {
            $table.add(&format!("set.{name}.{result}.{t}"), |$a: $T, $b: $T| -i32::from($test));
        }
    };
}

#[allow(clippy::neg_cmp_op_on_partial_ord, clippy::double_comparisons, reason = "NaN is the point")]
fn comparisons(table: &mut Table) {
    for_types!(T, t, [b16, b32, b64, u16, u32, u64, s16, s32, s64, f16, f32, f64], {
        comparison!(table, "eq", t, |a: T, b| a == b);
        comparison!(table, "ne", t, |a: T, b| a < b || a > b);
        row!(table, "selp.{t}", |a: T, b: T, choice: bool| if choice { a } else { b });
    });
    for_types!(T, t, [u16, u32, u64, s16, s32, s64, f16, f32, f64], {
        comparison!(table, "lt", t, |a: T, b| a < b);
        comparison!(table, "le", t, |a: T, b| a <= b);
        comparison!(table, "gt", t, |a: T, b| a > b);
        comparison!(table, "ge", t, |a: T, b| a >= b);
    });
    for_types!(T, t, [u16, u32, u64], {
        comparison!(table, "lo", t, |a: T, b| a < b);
        comparison!(table, "ls", t, |a: T, b| a <= b);
        comparison!(table, "hi", t, |a: T, b| a > b);
        comparison!(table, "hs", t, |a: T, b| a >= b);
    });
    for_types!(T, t, [f16, f32, f64], {
        comparison!(table, "equ", t, |a: T, b| !(a < b || a > b));
        comparison!(table, "neu", t, |a: T, b| a != b);
        comparison!(table, "ltu", t, |a: T, b| !(a >= b));
        comparison!(table, "leu", t, |a: T, b| !(a > b));
        comparison!(table, "gtu", t, |a: T, b| !(a <= b));
        comparison!(table, "geu", t, |a: T, b| !(a < b));
        comparison!(table, "num", t, |a: T, b| !a.is_nan() && !b.is_nan());
        comparison!(table, "nan", t, |a: T, b| a.is_nan() || b.is_nan());
    });
}

fn conversions(table: &mut Table) {
    for_types!(To, to, [u8, u16, u32, u64, s8, s16, s32, s64], {
        for_types!(From, from, [u8, u16, u32, u64, s8, s16, s32, s64], {
            row!(table, "cvt.{to}.{from}", |a: From| a as To);
        });
    });
}

/// These take the value in memory first, and give its replacement.
fn atomics(table: &mut Table) {
    for_types!(T, t, [b32, b64], {
        row!(table, "atom.and.{t}", |old: T, b: T| old & b);
        row!(table, "atom.or.{t}", |old: T, b: T| old | b);
        row!(table, "atom.xor.{t}", |old: T, b: T| old ^ b);
        row!(table, "atom.exch.{t}", |_: T, b: T| b);
    });
    for_types!(T, t, [b16, b32, b64], {
        row!(table, "atom.cas.{t}", |old: T, expected: T, new: T| if old == expected { new } else { old });
    });
    for_types!(T, t, [u32, u64, s32, s64], {
        row!(table, "atom.add.{t}", T::wrapping_add);
        row!(table, "atom.min.{t}", T::min);
        row!(table, "atom.max.{t}", T::max);
    });
    table.add("atom.inc.u32", |old: u32, limit: u32| if old >= limit { 0 } else { old + 1 });
    table.add("atom.dec.u32", |old: u32, limit: u32| if old == 0 || old > limit { limit } else { old - 1 });
    table.add("atom.add.f32", |old: f32, b: f32| float::flush(float::flush(old) + float::flush(b)));
    table.add("atom.add.f64", |old: f64, b: f64| old + b);
}
