//! Copying patches into the rows of a matrix, and adding their gradients back.
//!
//! Copies move whole vectors, so each spills into the place of the next, and the last spills by up
//! to [`SPILL`] floats.

use fearless_simd::{f32x8, f32x16, i32x8, prelude::*, u8x16};

use super::matrix::{LANES, Matrix, MatrixMut};

pub const SPILL: usize = LANES;

/// Visits every `N`th element of each run: its place in a patch of `size`-byte elements, and in a row.
#[inline(always)]
fn for_each<const N: usize>(
    runs: &[usize],
    run: usize,
    size: usize,
    mut visit: impl FnMut(usize, usize),
) {
    if run <= N {
        for (i, &start) in runs.iter().enumerate() {
            visit(start, i * run);
        }
        return;
    }
    for (i, &start) in runs.iter().enumerate() {
        for first in (0..run).step_by(N) {
            visit(start + first * size, i * run + first);
        }
    }
}

/// Copies the runs of `run` bytes that start at `runs`, as floats times `scale`.
#[inline(always)]
pub fn gather_bytes<S: Simd>(
    simd: S,
    patch: &[u8],
    runs: &[usize],
    run: usize,
    scale: f32,
    out: &mut [f32],
) {
    for_each::<8>(
        runs,
        run,
        1,
        #[inline(always)]
        |from, to| {
            let (words, _) = u8x16::from_slice(simd, &patch[from..from + 16]).widen();
            let (low, high) = words.widen();
            let values: f32x8<S> = low.combine(high).bitcast::<i32x8<S>>().to_float();
            (values * scale).store_slice(&mut out[to..to + 8]);
        },
    );
}

/// Copies the runs of `run` floats that start at the bytes `runs`.
#[inline(always)]
pub fn gather_floats(patch: &[u8], runs: &[usize], run: usize, out: &mut [f32]) {
    for_each::<4>(
        runs,
        run,
        4,
        #[inline(always)]
        |from, to| {
            bytemuck::cast_slice_mut(&mut out[to..to + 4]).copy_from_slice(&patch[from..from + 16]);
        },
    );
}

/// Copies one row of `rows`, or zeros.
#[inline(always)]
pub fn gather_row<S: Simd>(simd: S, rows: Matrix, row: Option<usize>, out: &mut [f32]) {
    let Some(row) = row else {
        return out[..rows.width()].fill(0.0);
    };
    let row = rows.row(row);
    for (line, out) in row.iter().zip(out[..row.len() * LANES].chunks_exact_mut(LANES)) {
        line.load(simd).store_slice(out);
    }
}

/// Adds to one row of `rows`, leaving rubbish in its padding.
#[inline(always)]
pub fn scatter_row<S: Simd>(simd: S, values: &[f32], row: usize, rows: &mut MatrixMut) {
    let row = rows.row(row);
    for (values, line) in values[..row.len() * LANES].chunks_exact(LANES).zip(row) {
        line.store(line.load(simd) + f32x16::from_slice(simd, values));
    }
}
