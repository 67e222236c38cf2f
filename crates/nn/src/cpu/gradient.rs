//! Between a stage's matrix and the parameters behind it, which differ by noise, by shared biases
//! and by the zeros between sections.

use fearless_simd::Level;

use super::kernels::elementwise::{add_products, sum_of_squares};
use super::kernels::matrix::{Line, floats, floats_mut};
use super::layout::{Halves, ParameterLayout, Piece, Section};

impl ParameterLayout {
    /// Writes a piece of the matrix that `parameters` give under `noise`.
    pub fn perturb(
        &self,
        level: Level,
        piece: &Piece,
        parameters: &[Line],
        noise: &[f32],
        out: &mut [Line],
    ) {
        out.copy_from_slice(&parameters[piece.lines.clone()]);
        if piece.noisy {
            let sigmas = &parameters[self.sigmas..][piece.lines.clone()];
            self.add_noise(level, piece, noise, sigmas, out);
            self.shared_biases(piece).for_each(|section| spread_bias(section, out));
        }
    }

    /// Turns the gradient of a piece of a matrix into that of its parameters, and returns its sum
    /// of squares.
    pub fn finish_gradient(
        &self,
        level: Level,
        piece: &Piece,
        noise: &[f32],
        [means, sigmas]: Halves,
    ) -> f32 {
        if !self.is_bias(piece) {
            self.clear_between_sections(piece, means);
        }
        // A shared bias counts once towards the norm, and then all its copies take the same step.
        for section in self.shared_biases(piece) {
            let copies = &mut floats_mut(means)[section.columns.clone()];
            copies[0] = copies.iter().sum();
            copies[1..].fill(0.0);
        }
        let mut squares = sum_of_squares(level, means);
        if piece.noisy {
            sigmas.fill(Line::ZERO);
            self.add_noise(level, piece, noise, means, sigmas);
            squares += sum_of_squares(level, sigmas);
        }
        for section in self.shared_biases(piece) {
            spread_bias(section, means);
            spread_bias(section, sigmas);
        }
        squares
    }

    /// The sections that have a shared bias in this piece.
    fn shared_biases(&self, piece: &Piece) -> impl Iterator<Item = &Section> {
        let sections = if self.is_bias(piece) { &self.sections[piece.stage][..] } else { &[] };
        sections.iter().filter(|section| section.layer.shares_bias())
    }

    fn clear_between_sections(&self, piece: &Piece, gradient: &mut [Line]) {
        let (stage, sections) = (&self.stages[piece.stage], &self.sections[piece.stage]);
        for section in sections.iter().filter(|section| section.rows.len() < stage.inputs) {
            for (row, lines) in piece.rows.clone().zip(gradient.chunks_exact_mut(stage.stride())) {
                if !section.rows.contains(&row) {
                    floats_mut(lines)[section.columns.clone()].fill(0.0);
                }
            }
        }
    }

    /// Adds `values` times their noise to `out`.
    fn add_noise(
        &self,
        level: Level,
        piece: &Piece,
        noise: &[f32],
        values: &[Line],
        out: &mut [Line],
    ) {
        let stage = &self.stages[piece.stage];
        for section in &self.sections[piece.stage] {
            let Some(start) = section.noise else { continue };
            let (inputs, outputs) = noise[start..].split_at(section.rows.len());
            for (i, row) in piece.rows.clone().enumerate() {
                let factor = if section.rows.contains(&row) {
                    inputs[section.order[row - section.rows.start] as usize]
                } else if row == stage.inputs {
                    1.0
                } else {
                    continue;
                };
                let values = &floats(&values[i * stage.stride()..])[section.columns.clone()];
                let out = &mut floats_mut(&mut out[i * stage.stride()..])[section.columns.clone()];
                add_products(level, factor, values, outputs, out);
            }
        }
    }
}

/// Copies a shared bias from its section's first column to the others.
fn spread_bias(section: &Section, row: &mut [Line]) {
    if let Some([first, copies @ ..]) = floats_mut(row).get_mut(section.columns.clone()) {
        copies.fill(*first);
    }
}
