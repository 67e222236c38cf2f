//! A dense layer, over the tape.

use std::ops::Range;

use fearless_simd::Level;

use super::noisy::RowNoise;
use super::{Columns, Room};
use crate::cpu::kernels::matrix::{LANES, Line, Matrix, MatrixMut, Pairs, Span};
use crate::cpu::kernels::product::{BLOCK, Start};
use crate::cpu::layout::Section;
use crate::cpu::stage::{Activations, Operand, Stage, Weights};

/// The inputs whose gradient is found at once, so that their transposed weights stay in the cache.
const PANEL: usize = 256;

#[derive(Clone, Debug)]
pub struct Dense {
    pub stage: Stage,
    pub input: Columns,
    pub own: Activations<Span>,
}

impl Dense {
    pub fn output(&self) -> Columns {
        Columns { value: self.own.out, gradient: self.own.out_gradient }
    }

    #[inline]
    pub fn forward(&self, level: Level, weights: Weights, tape: &mut MatrixMut, room: &mut Room) {
        let Activations { normal, scale, out, .. } = self.own;
        let [input, own @ ..] = tape.columns([self.input.value, normal, scale, out]);
        let start = Start::Bias(self.stage.biases(weights));
        self.stage.forward(
            level,
            weights,
            Operand::Exact(input.view()),
            start,
            own,
            &mut room.pairs,
        );
    }

    /// The same, by the means in `weights` and each row's own `noise` on these `sections`.
    pub fn forward_noisy(
        &self,
        level: Level,
        weights: Weights,
        (noise, sections): (RowNoise, &[Section]),
        tape: &mut MatrixMut,
        room: &mut Room,
    ) {
        let (stage, Activations { normal, scale, out, .. }) = (&self.stage, self.own);
        let [input, mut own @ ..] = tape.columns([self.input.value, normal, scale, out]);
        let (sums, [first, second, _]) = (&mut own[stage.sums_place()], &mut room.buffers);
        (0..sums.rows()).for_each(|row| sums.row(row).copy_from_slice(stage.biases(weights)));
        for section in sections {
            noise.add(level, stage, section, input.view(), [&mut *first, &mut *second], sums);
        }
        stage.forward(
            level,
            weights,
            Operand::Exact(input.view()),
            Start::Keep,
            own,
            &mut room.pairs,
        );
    }

    /// Carries its output's gradient back to its input, for some rows of a batch of `batch` rows.
    #[inline]
    pub fn backward(
        &self,
        level: Level,
        weights: Weights,
        batch: usize,
        tape: &mut MatrixMut,
        room: &mut Room,
    ) {
        let (stage, wanted) = (&self.stage, self.input.gradient);
        let input = Span { width: wanted.width, ..self.input.value };
        let Activations { normal, scale, out, out_gradient, sum_gradient } = self.own;
        let [input, mut gradient, own @ ..] =
            tape.columns([input, wanted, normal, scale, out, out_gradient, sum_gradient]);
        let mut own = Activations::from_array(own);
        stage.activation_backward(level, weights.exact, &mut own);
        let (sums, Room { buffers: [buffer, ..], pairs, .. }) = (own.view().sums(), room);
        // Only a batch of a block or more transposes the weights of a long layer.
        let step = if batch < BLOCK { wanted.width.max(1) } else { PANEL };
        for first in (0..wanted.width).step_by(step) {
            let panel = Span { line: first / LANES, width: step.min(wanted.width - first) };
            let (input, [mut out]) = (input.view().columns(panel), gradient.columns([panel]));
            let inputs = first..first + panel.width;
            let reverse = stage.reverse(level, weights, batch, inputs, buffer, pairs);
            reverse.apply(level, sums, input, &mut out, pairs);
        }
    }

    /// Writes the gradient that `tape` gives these rows of its matrix, after the backward pass.
    pub fn gradient(
        &self,
        level: Level,
        rows: &Range<usize>,
        tape: Matrix,
        out: &mut [Line],
        pairs: &mut Pairs,
    ) {
        let own = Activations::from_array(self.own.into_array().map(|span| tape.columns(span)));
        if rows.start == self.stage.inputs {
            out.fill(Line::ZERO);
            return self.stage.bias_gradient(level, own, out);
        }
        let input = Span { line: self.input.value.line + rows.start / LANES, width: rows.len() };
        self.stage.weight_gradient(
            level,
            (Operand::Exact(tape.columns(input)), own.sums()),
            Start::Zero,
            out,
            pairs,
        );
    }
}
