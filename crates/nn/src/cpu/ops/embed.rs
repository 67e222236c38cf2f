//! Looking up rows of the table, and learning in only the rows that a batch has used.

use fearless_simd::Level;

use super::Columns;
use crate::cpu::kernels::elementwise::{descend, sum_of_squares};
use crate::cpu::kernels::matrix::{LANES, Line, Matrix, MatrixMut, floats, floats_mut, lines};
use crate::step::EmbeddingStep;

/// An embedding, on its way into a concatenation on the tape.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// The codes in a row of input, and the floats that each stands for.
    pub count: usize,
    pub width: usize,
    pub to: Columns,
    /// Its first column within `to`.
    pub offset: usize,
}

/// The gradient of the rows of the table that a batch has used.
#[derive(Default)]
pub struct EmbeddingGradient {
    /// Each code of the batch with its place there, in order of the codes.
    uses: Vec<(u32, usize)>,
    /// A row for each different code.
    sums: Vec<Line>,
}

impl Lookup {
    pub fn forward(&self, table: &[Line], codes: &[u32], tape: &mut MatrixMut) {
        let first = self.to.value.line * LANES + self.offset;
        for (row, codes) in codes.chunks_exact(self.count).enumerate() {
            let out = floats_mut(tape.row(row))[first..].chunks_exact_mut(self.width);
            for (&code, out) in codes.iter().zip(out) {
                out.copy_from_slice(
                    &floats(&table[code as usize * lines(self.width)..])[..self.width],
                );
            }
        }
    }

    /// Fills `out` from the tape after its backward pass, and returns its sum of squares.
    pub fn gradient(
        &self,
        level: Level,
        codes: &[u32],
        tape: Matrix,
        out: &mut EmbeddingGradient,
    ) -> f32 {
        let (EmbeddingGradient { uses, sums }, stride) = (out, lines(self.width));
        uses.clear();
        uses.extend(codes.iter().copied().zip(0..));
        uses.sort_unstable();
        sums.clear();
        sums.reserve(codes.len() * stride);
        for same in uses.chunk_by(|a, b| a.0 == b.0) {
            let start = sums.len();
            sums.resize(start + stride, Line::ZERO);
            for &(_, place) in same {
                let first =
                    self.to.gradient.line * LANES + self.offset + place % self.count * self.width;
                let terms = &floats(tape.row(place / self.count))[first..][..self.width];
                floats_mut(&mut sums[start..])
                    .iter_mut()
                    .zip(terms)
                    .for_each(|(sum, term)| *sum += term);
            }
        }
        sum_of_squares(level, sums)
    }

    /// Takes `step` with `clip * gradient`. `second` is empty if the optimizer has no such moment.
    pub fn descend(
        &self,
        level: Level,
        step: EmbeddingStep,
        clip: f32,
        gradient: &EmbeddingGradient,
        [table, second]: [&mut [Line]; 2],
    ) {
        let stride = lines(self.width);
        let swept = second.get_mut(step.sweep.rows.start * stride..step.sweep.rows.end * stride);
        floats_mut(swept.unwrap_or_default())
            .iter_mut()
            .for_each(|moment| *moment = step.decayed(*moment));
        let codes = gradient.uses.chunk_by(|a, b| a.0 == b.0).map(|same| same[0].0 as usize);
        for (code, gradient) in codes.zip(gradient.sums.chunks_exact(stride)) {
            let row = code * stride..(code + 1) * stride;
            let second = second.get_mut(row.clone()).unwrap_or_default();
            descend(level, step.step, clip, gradient, [&mut table[row], &mut [], second], false);
        }
    }
}
