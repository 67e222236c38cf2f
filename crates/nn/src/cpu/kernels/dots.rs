//! Dot products of rows, and transposes, by which the backward pass reads the weights.
#![expect(unsafe_code, reason = "bounds are checked once per product, not in its inner loop")]

use fearless_simd::{Level, f32x4, f32x16, prelude::*};

use super::cache::Ahead;
use super::matrix::{LANES, Line, Matrix, MatrixMut, floats_mut, grown, lines, stride};
use super::vectorised;

/// Lines of weights that stay in L1 while every row visits them.
const CACHED_LINES: usize = 512;

/// `out[i, k] = left[i] · right[k]` where `wanted[i, k]` is not zero, and zero elsewhere.
pub fn wanted_dots(level: Level, left: Matrix, right: Matrix, wanted: Matrix, out: &mut MatrixMut) {
    assert!(left.width() == right.width() && wanted.width() == right.rows());
    let (width, step) = (right.rows(), (CACHED_LINES / LANES / lines(left.width())).clamp(1, 4));
    vectorised!(level, simd => for first in (0..lines(width)).step_by(step) {
        let block = first..lines(width).min(first + step);
        let next = block.end * LANES..(block.end + step) * LANES;
        let mut ahead = Ahead::new(right, next, left.rows() * lines(left.width()));
        let right = right.slice(first * LANES..width.min(block.end * LANES));
        for i in 0..left.rows() {
            ahead.fetch(lines(left.width()));
            let mut mask = 0;
            for (j, line) in wanted.row(i)[block.clone()].iter().enumerate() {
                mask |= line.load(simd).simd_ne(0.0).to_bitmask() << (j * LANES);
            }
            mask &= u64::MAX >> (64 - right.rows());
            let out = &mut out.row(i)[block.clone()];
            out.fill(Line::ZERO);
            row_dots(simd, left.row(i), right, mask, floats_mut(out));
        }
    });
}

/// Four dot products at a time, which share their loads of `left` and their final sum.
#[inline(always)]
fn row_dots<S: Simd>(simd: S, left: &[Line], right: Matrix, mut mask: u64, out: &mut [f32]) {
    while mask != 0 {
        // A last group that is not full repeats its first member.
        let mut picks = [mask.trailing_zeros() as usize; 4];
        for pick in &mut picks {
            *pick = if mask == 0 { *pick } else { mask.trailing_zeros() as usize };
            mask &= mask.wrapping_sub(1);
        }
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        for (j, line) in left.iter().enumerate() {
            for (sum, pick) in sums.iter_mut().zip(picks) {
                // SAFETY: the mask has a bit per row of `right`, which is as wide as `left`.
                let right = unsafe { &*right.as_ptr().add(pick * right.stride()).add(j) };
                *sum = line.load(simd).mul_add(right.load(simd), *sum);
            }
        }
        for (pick, total) in picks.into_iter().zip(totals(sums).to_array()) {
            out[pick] = total;
        }
    }
}

#[inline(always)]
fn totals<S: Simd>([a, b, c, d]: [f32x16<S>; 4]) -> f32x4<S> {
    let (ac, bd) = (a.zip_low(c) + a.zip_high(c), b.zip_low(d) + b.zip_high(d));
    let (low, high) = (ac.zip_low(bd) + ac.zip_high(bd)).split();
    let (low, high) = (low + high).split();
    low + high
}

/// The transpose of `matrix`, padded with zeros.
pub fn transposed<'a>(level: Level, matrix: Matrix, buffer: &'a mut Vec<Line>) -> Matrix<'a> {
    let stride = stride(matrix.rows());
    let out = MatrixMut::new(
        grown(buffer, matrix.width() * stride),
        matrix.width(),
        matrix.rows(),
        stride,
    )
    .into_view();
    let (to, to_stride) = (out.as_ptr().cast_mut(), out.stride());
    vectorised!(level, simd => for i in 0..lines(matrix.rows()) {
        let rows = LANES.min(matrix.rows() - i * LANES);
        for j in 0..lines(matrix.width()) {
            let mut square = [f32x16::splat(simd, 0.0); LANES];
            for (k, line) in square.iter_mut().enumerate().filter(|&(k, _)| k < rows) {
                // SAFETY: the row and the line are inside `matrix`.
                *line = unsafe { &*matrix.as_ptr().add((i * LANES + k) * matrix.stride() + j) }.load(simd);
            }
            let (square, columns) = (shuffle(shuffle(shuffle(shuffle(square)))), matrix.width() - j * LANES);
            for (k, &line) in square.iter().enumerate().filter(|&(k, _)| k < columns) {
                // SAFETY: `out` has the transposed shape, and came from an exclusive borrow.
                unsafe { &mut *to.add((j * LANES + k) * to_stride + i) }.store(line);
            }
        }
    });
    out
}

/// A perfect shuffle of 256 floats. Four of them transpose the square.
#[inline(always)]
fn shuffle<S: Simd>(square: [f32x16<S>; LANES]) -> [f32x16<S>; LANES] {
    let mut out = square;
    for k in 0..LANES / 2 {
        (out[2 * k], out[2 * k + 1]) = square[k].interleave(square[k + LANES / 2]);
    }
    out
}
