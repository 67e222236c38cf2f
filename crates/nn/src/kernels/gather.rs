//! Copying patches into the rows of a matrix, and adding their gradients back.
//!
//! Copies move whole vectors, so each spills into the place of the next, and the last spills by up
//! to [`SPILL`] floats.

use fearless_simd::{Simd, f32x16, prelude::*};

use super::matrix::{LANES, Matrix, MatrixMut};

pub const SPILL: usize = LANES;

/// Visits every eighth element of each run, with the run's start, its index and its place in a row.
#[inline(always)]
fn for_each_eight(runs: &[usize], run: usize, mut visit: impl FnMut(usize, usize, usize)) {
    if run <= 8 {
        for (i, &start) in runs.iter().enumerate() {
            visit(start, 0, i * run);
        }
        return;
    }
    for (i, &start) in runs.iter().enumerate() {
        for first in (0..run).step_by(8) {
            visit(start, first, i * run + first);
        }
    }
}

/// Copies the runs of `run` bytes that start at `runs`, as floats times `scale`.
#[inline(always)]
pub fn gather_bytes(patch: &[u8], runs: &[usize], run: usize, scale: f32, out: &mut [f32]) {
    for_each_eight(
        runs,
        run,
        #[inline(always)]
        |start, first, place| {
            let bytes: [u8; 8] = patch[start + first..][..8].try_into().expect("eight bytes");
            out[place..][..8].copy_from_slice(&bytes.map(|byte| f32::from(byte) * scale));
        },
    );
}

/// Copies the runs of `run` floats that start at the bytes `runs`.
#[inline(always)]
pub fn gather_floats(patch: &[u8], runs: &[usize], run: usize, out: &mut [f32]) {
    for_each_eight(
        runs,
        run,
        #[inline(always)]
        |start, first, place| {
            bytemuck::cast_slice_mut(&mut out[place..][..8])
                .copy_from_slice(&patch[start + 4 * first..][..32]);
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
