//! The exponential, sixteen numbers at a time.

use std::f32::consts::{LN_2, LOG2_E};

use fearless_simd::{f32x16, i32x16, prelude::*};

/// `e^x` to the precision of an `f32`, for `x` within ±80.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let doublings = (x * LOG2_E).round_ties_even();
    let (rest, mut sum) = (doublings.mul_add(-LN_2, x), f32x16::splat(x.simd, 1.0 / 720.0));
    for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        sum = sum.mul_add(rest, term);
    }
    sum * ((doublings.to_int::<i32x16<S>>() + 127) << 23).bitcast::<f32x16<S>>()
}
