//! The dense layers, over a tape: one matrix with a row per row of the batch, whose columns hold
//! the input and every layer's activations and gradients. Threads divide it by rows.

use std::ops::Range;

use crate::Inputs;
use crate::kernels::matrix::{LANES, Line, Matrix, MatrixMut, Span, floats, floats_mut};
use crate::plan::Plan;
use crate::stage::Stage;

impl Plan {
    #[inline]
    pub fn tape<'a>(&self, buffer: &'a mut Vec<Line>, rows: usize) -> MatrixMut<'a> {
        MatrixMut::within(buffer, rows, self.output().columns.all().end() * LANES)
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
            _ => (self.dense()[i - 1].columns.out_on_tape(), true),
        }
    }

    #[inline]
    pub fn load_features(&self, inputs: Inputs, tape: &mut MatrixMut) {
        let (features, width) = (self.input_gradient.width..self.input.width, self.input_sizes[0]);
        for row in 0..inputs.rows {
            let values = &inputs.floats[(row + 1) * width - features.len()..(row + 1) * width];
            floats_mut(tape.row(row))[features.clone()].copy_from_slice(values);
        }
    }

    #[inline]
    pub fn dense_forward(&self, parameters: &[Line], tape: &mut MatrixMut) {
        for (i, stage) in self.dense().iter().enumerate() {
            let (input, sparse) = self.dense_input(i);
            let [input, mut own] = tape.columns([input, stage.columns.all()]);
            stage.forward(self.level, parameters, input.view(), sparse, &mut own);
        }
    }

    #[inline]
    pub fn store_outputs(&self, tape: Matrix, out: &mut [f32]) {
        let outputs = tape.columns(self.output().columns.out_on_tape());
        for row in 0..tape.rows() {
            let width = outputs.width();
            out[row * width..][..width].copy_from_slice(&floats(outputs.row(row))[..width]);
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
        let Stage { columns, outputs, .. } = self.output();
        let [mut last] = tape.columns([columns.on_tape(columns.out_gradient)]);
        for (row, gradient) in gradient.chunks_exact(*outputs).enumerate() {
            let row = last.row(row);
            row[row.len() - 1] = Line::ZERO;
            floats_mut(row)[..gradient.len()].copy_from_slice(gradient);
        }
        for (i, stage) in self.dense().iter().enumerate().rev() {
            let [input, wanted] = match i.checked_sub(1).map(|i| self.dense()[i].columns) {
                Some(before) => [before.out, before.out_gradient].map(|span| before.on_tape(span)),
                None => [Span { line: 0, ..self.input_gradient }, self.input_gradient],
            };
            let [input, mut out, mut own] = tape.columns([input, wanted, stage.columns.all()]);
            stage.activation_backward(self.level, parameters, &mut own);
            if wanted.width > 0 {
                let sums = own.view().columns(stage.columns.sum_gradient);
                let reverse = stage.reverse(self.level, parameters, [batch, wanted.width], buffer);
                reverse.apply(self.level, sums, input.view(), &mut out);
            }
        }
    }
}
