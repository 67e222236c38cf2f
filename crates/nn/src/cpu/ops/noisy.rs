//! A noisy layer in which each row has its own draw of the noise, as each actor should.
//!
//! The noise is a factor for each input times one for each output, so no row needs its own matrix:
//! `x (μ + σ ∘ e f') = x μ + ((x ∘ e) σ) ∘ f`.

use fearless_simd::Level;

use crate::cpu::kernels::matrix::{Line, Matrix, MatrixMut, floats, floats_mut};
use crate::cpu::kernels::product::{Product, Start};
use crate::cpu::layout::Section;
use crate::cpu::stage::Stage;

/// The noise of each row in turn, and the noise scales, placed as the means are.
#[derive(Clone, Copy)]
pub struct RowNoise<'a> {
    pub factors: &'a [f32],
    pub sigmas: &'a [Line],
}

impl RowNoise<'_> {
    /// Adds to `sums` all that the noise adds to one section's weighted sums.
    pub fn add(
        self,
        level: Level,
        stage: &Stage,
        section: &Section,
        input: Matrix,
        room: [&mut Vec<Line>; 2],
        sums: &mut MatrixMut,
    ) {
        let Some(start) = section.noise else { return };
        let (rows, sigmas) = (input.rows(), stage.matrix(self.sigmas));
        let factors = |row: usize| {
            self.factors[row * (self.factors.len() / rows) + start..].split_at(section.rows.len())
        };
        let [scaled, spread] = room;
        let mut scaled = MatrixMut::within(scaled, rows, section.rows.len());
        for row in 0..rows {
            let (values, factors) = (&floats(input.row(row))[section.rows.clone()], factors(row).0);
            for ((out, value), &place) in
                floats_mut(scaled.row(row)).iter_mut().zip(values).zip(&section.order)
            {
                *out = value * factors[place as usize];
            }
        }
        let mut spread = MatrixMut::within(spread, rows, stage.outputs);
        let (left, right) = (scaled.view(), sigmas.slice(section.rows.clone()));
        Product {
            left,
            transposed: false,
            sparse: stage.sparse,
            right,
            start: Start::Zero,
            relu: false,
        }
        .write(level, None, &mut spread);
        let (biases, step) = (
            &floats(sigmas.row(stage.inputs))[section.columns.clone()],
            usize::from(!section.layer.shares_bias()),
        );
        for row in 0..rows {
            let (spread, factors) =
                (&floats(spread.view().row(row))[section.columns.clone()], factors(row).1);
            for (i, sum) in
                floats_mut(sums.row(row))[section.columns.clone()].iter_mut().enumerate()
            {
                *sum += spread[i] * factors[i] + biases[i] * factors[i * step];
            }
        }
    }
}
