//! Arithmetic on a distribution's atoms, sixteen at a time.
//!
//! Each distribution is padded with zeros to a whole number of vectors.

use std::f32::consts::{LN_2, SQRT_2};

use fearless_simd::{f32x16, i32x16, prelude::*};
pub(super) use swiftq_nn::exp;

pub(super) const LANES: usize = 16;

/// Runs `body` with the best vectors that the processor has.
macro_rules! vectorised {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}
pub(super) use vectorised;

/// The vectors of a padded distribution, each with the indices of its atoms.
#[inline(always)]
pub(super) fn vectors<S: Simd>(
    simd: S,
    atoms: &[f32],
) -> impl Iterator<Item = (f32x16<S>, f32x16<S>)> {
    let chunks = atoms.as_chunks::<LANES>().0.iter().enumerate();
    chunks.map(
        #[inline(always)]
        move |(i, chunk)| (indices(simd, i), f32x16::load_array_ref(simd, chunk)),
    )
}

/// The indices of the atoms in vector `i`.
#[inline(always)]
pub(super) fn indices<S: Simd>(simd: S, i: usize) -> f32x16<S> {
    f32x16::load_array(simd, std::array::from_fn(|lane| lane as f32)) + (i * LANES) as i32 as f32
}

/// Fills `out` with the first `count` of `atoms`, and then zeros.
#[inline(always)]
pub(super) fn pad<S: Simd>(simd: S, atoms: &[f32], count: usize, out: &mut [f32]) {
    let Some(atoms) = atoms.get(..out.len()) else {
        out[count..].fill(0.0);
        return out[..count].copy_from_slice(&atoms[..count]);
    };
    for ((index, atoms), out) in vectors(simd, atoms).zip(out.as_chunks_mut().0) {
        index.simd_lt(count as f32).select(atoms, f32x16::splat(simd, 0.0)).store_array(out);
    }
}

/// The natural logarithm of a positive, normal `x`, by the series of `2 artanh((m - 1) / (m + 1))`.
#[inline(always)]
pub(super) fn ln<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let doublings = ((x * SQRT_2).bitcast::<i32x16<S>>() >> 23) - 127;
    let near_one: f32x16<S> = (x.bitcast::<i32x16<S>>() - (doublings << 23)).bitcast();
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let square = ratio * ratio;
    let series =
        square.mul_add(2.0 / 7.0, 2.0 / 5.0).mul_add(square, 2.0 / 3.0).mul_add(square, 2.0);
    doublings.to_float::<f32x16<S>>().mul_add(LN_2, series * ratio)
}

#[cfg(test)]
pub(super) fn padded(atoms: &[f32]) -> Vec<f32> {
    let mut padded = atoms.to_vec();
    padded.resize(atoms.len().next_multiple_of(LANES), 0.0);
    padded
}

#[test]
fn exp_and_ln_agree_with_the_standard_library() {
    for x in (-3000..=0).map(|step| step as f32 / 100.0) {
        let [power, log] = vectorised!(simd => [exp(f32x16::splat(simd, x))[0], ln(f32x16::splat(simd, x.exp()))[0]]);
        assert!((power / x.exp() - 1.0).abs() < 1e-6 && (log - x).abs() < 4e-6, "{x}");
    }
}
