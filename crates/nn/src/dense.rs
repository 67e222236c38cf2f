//! The dense layers, over a tape: one matrix with a row per row of the batch, whose columns hold
//! the input and every layer's activations and gradients. Threads divide it by rows.

use std::ops::Range;

use crate::Inputs;
use crate::kernels::matrix::{LANES, Line, Matrix, MatrixMut, Span, floats, floats_mut};
use crate::plan::Plan;
use crate::stage::Activations;

/// Copies `len` floats, and maybe a few more: a copy of a fixed size needs no call.
#[inline(always)]
fn copy_spilling(from: &[f32], len: usize, to: &mut [f32]) {
    match (from.first_chunk::<8>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if len <= 8 => *to = *from,
        _ => to[..len].copy_from_slice(&from[..len]),
    }
}

impl Plan {
    #[inline]
    pub fn tape<'a>(&self, buffer: &'a mut Vec<Line>, rows: usize) -> MatrixMut<'a> {
        MatrixMut::within(buffer, rows, self.output_columns().sum_gradient.end() * LANES)
    }

    #[inline]
    fn output_columns(&self) -> &Activations<Span> {
        &self.columns[self.columns.len() - 1]
    }

    #[inline]
    pub fn check(&self, inputs: Inputs) {
        let sizes = [inputs.floats.len(), inputs.bytes.len()];
        let wanted = self.input_sizes.map(|size| size * inputs.rows);
        assert_eq!(sizes, wanted, "the inputs do not fit the network");
    }

    #[inline]
    pub fn rows<'a>(&self, inputs: Inputs<'a>, rows: Range<usize>) -> Inputs<'a> {
        let [floats, bytes] = self.input_sizes.map(|size| size * rows.start..size * rows.end);
        Inputs { rows: rows.len(), floats: &inputs.floats[floats], bytes: &inputs.bytes[bytes] }
    }

    /// The columns that dense stage `i` reads, and whether they are likely to hold many zeros.
    #[inline]
    pub fn dense_input(&self, i: usize) -> (Span, bool) {
        match i {
            0 => (self.input, self.input.width >= 32),
            _ => (self.columns[i - 1].out, true),
        }
    }

    #[inline]
    pub fn load_features(&self, inputs: Inputs, tape: &mut MatrixMut) {
        let (features, width) = (self.input_gradient.width..self.input.width, self.input_sizes[0]);
        for row in 0..inputs.rows {
            let values = &inputs.floats[(row + 1) * width - features.len()..];
            copy_spilling(values, features.len(), &mut floats_mut(tape.row(row))[features.start..]);
        }
    }

    #[inline]
    pub fn dense_forward(&self, parameters: &[Line], tape: &mut MatrixMut) {
        for (i, stage) in self.dense().iter().enumerate() {
            let (input, sparse) = self.dense_input(i);
            let Activations { normal, scale, out, .. } = self.columns[i];
            let [input, own @ ..] = tape.columns([input, normal, scale, out]);
            stage.forward(self.level, parameters, input.view(), sparse, own);
        }
    }

    /// Runs some learned rows and other rows by the online weights, and some by the target's.
    pub fn dense_passes(
        &self,
        [online, target]: [&[Line]; 2],
        inputs: [Inputs; 3],
        mut tapes: [MatrixMut; 3],
        out: [&mut [f32]; 3],
    ) {
        for (inputs, tape) in inputs.into_iter().zip(&mut tapes) {
            self.load_features(inputs, tape);
        }
        // Rows that are neighbours share one reading of the weights.
        let [mut learned, mut others, targets] =
            tapes.each_mut().map(|tape| tape.slice(0..tape.rows()));
        learned.absorb(&mut others);
        for (weights, mut tape) in [(online, learned), (online, others), (target, targets)] {
            if tape.rows() > 0 {
                self.dense_forward(weights, &mut tape);
            }
        }
        for (tape, out) in tapes.iter().zip(out) {
            self.store_outputs(tape.view(), out);
        }
    }

    #[inline]
    pub fn store_outputs(&self, tape: Matrix, out: &mut [f32]) {
        let outputs = tape.columns(self.output_columns().out);
        for row in 0..tape.rows() {
            let width = outputs.width();
            copy_spilling(floats(outputs.row(row)), width, &mut out[row * width..]);
        }
    }

    /// Carries `gradient` from the outputs back to every layer, for some rows of a batch of
    /// `batch` rows.
    pub fn dense_backward(
        &self,
        parameters: &[Line],
        gradient: &[f32],
        batch: usize,
        tape: &mut MatrixMut,
        buffer: &mut Vec<Line>,
    ) {
        let [mut last] = tape.columns([self.output_columns().out_gradient]);
        for (row, gradient) in gradient.chunks_exact(self.output().outputs).enumerate() {
            let row = last.row(row);
            row[row.len() - 1] = Line::ZERO;
            floats_mut(row)[..gradient.len()].copy_from_slice(gradient);
        }
        for (i, stage) in self.dense().iter().enumerate().rev() {
            let [input, wanted] = match i.checked_sub(1) {
                Some(before) => [self.columns[before].out, self.columns[before].out_gradient],
                None => [Span { line: 0, ..self.input_gradient }, self.input_gradient],
            };
            let Activations { normal, scale, out, out_gradient, sum_gradient } = self.columns[i];
            let [input, mut out, own @ ..] =
                tape.columns([input, wanted, normal, scale, out, out_gradient, sum_gradient]);
            let mut own = Activations::from_array(own);
            stage.activation_backward(self.level, parameters, &mut own);
            if wanted.width > 0 {
                let reverse = stage.reverse(self.level, parameters, [batch, wanted.width], buffer);
                reverse.apply(self.level, own.view().sums(), input.view(), &mut out);
            }
        }
    }
}
