//! Moving numbers onto the tape, along it and off it.

use std::ops::Range;

use super::Columns;
use crate::cpu::kernels::matrix::{LANES, Line, Matrix, MatrixMut, floats, floats_mut};

/// Copies `len` floats, and maybe a few more: a copy of a fixed size needs no call.
#[inline(always)]
fn copy_spilling(from: &[f32], len: usize, to: &mut [f32]) {
    match (from.first_chunk::<8>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if len <= 8 => *to = *from,
        _ => to[..len].copy_from_slice(&from[..len]),
    }
}

/// Some floats of a row of input, on their way to the tape.
#[derive(Clone, Debug)]
pub struct Load {
    pub floats: Range<usize>,
    /// Their columns, and any after those that may be overwritten.
    pub columns: Range<usize>,
}

impl Load {
    /// `inputs` has `width` floats for each row of `tape`.
    #[inline]
    pub fn forward(&self, inputs: &[f32], width: usize, tape: &mut MatrixMut) {
        for row in 0..tape.rows() {
            let to = &mut floats_mut(tape.row(row))[self.columns.clone()];
            copy_spilling(&inputs[row * width + self.floats.start..], self.floats.len(), to);
        }
    }
}

/// A value that goes into a concatenation, or to one of its several readers.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub from: Columns,
    pub to: Columns,
    /// Its first column within `to`.
    pub offset: usize,
    /// Whether a later reader has left a gradient in `from` already.
    pub adds: bool,
}

impl Transfer {
    pub fn forward(&self, tape: &mut MatrixMut) {
        let (from, to) = (self.from.value.line * LANES, self.to.value.line * LANES + self.offset);
        for row in 0..tape.rows() {
            floats_mut(tape.row(row)).copy_within(from..from + self.from.value.width, to);
        }
    }

    pub fn backward(&self, tape: &mut MatrixMut) {
        let [mut out, gradient] = tape.columns([self.from.gradient, self.to.gradient]);
        for row in 0..out.rows() {
            if !self.adds {
                out.row(row).fill(Line::ZERO);
            }
            let terms = floats(gradient.view().row(row)).iter().skip(self.offset);
            let sums = &mut floats_mut(out.row(row))[..self.from.gradient.width];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
    }
}

/// A value that is a part of each row of output.
#[derive(Clone, Debug)]
pub struct Store {
    pub from: Columns,
    /// Its first float in a row of output.
    pub start: usize,
}

impl Store {
    /// `out` has `width` floats for each row of `tape`.
    #[inline]
    pub fn forward(&self, tape: Matrix, width: usize, out: &mut [f32]) {
        let values = tape.columns(self.from.value);
        // The only part of a row may spill into the next row, which is written later.
        let room = if values.width() == width { out.len() } else { values.width() };
        for row in 0..tape.rows() {
            let out = &mut out[row * width + self.start..];
            let room = room.min(out.len());
            copy_spilling(floats(values.row(row)), values.width(), &mut out[..room]);
        }
    }

    #[inline]
    pub fn backward(&self, gradient: &[f32], width: usize, tape: &mut MatrixMut) {
        let [mut out] = tape.columns([self.from.gradient]);
        for (row, gradient) in gradient.chunks_exact(width).enumerate() {
            let (row, len) = (out.row(row), self.from.gradient.width);
            row[row.len() - 1] = Line::ZERO;
            floats_mut(row)[..len].copy_from_slice(&gradient[self.start..][..len]);
        }
    }
}
