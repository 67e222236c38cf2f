//! Work on parameters, cut into pieces that depend on the architecture alone.

use std::ops::Range;

use crate::conv::Chunk;
use crate::kernels::elementwise::{add, add_products, sum_of_squares};
use crate::kernels::matrix::{LANES, Line, Matrix, Span, floats, floats_mut};
use crate::kernels::product::{BLOCK, Start};
use crate::plan::{Block, Plan};
use crate::stage::Activations;

/// Some rows of a stage's matrix: either weights, or all the rows that follow the weights.
pub struct Piece {
    pub stage: usize,
    pub rows: Range<usize>,
    /// Its place in a parameter buffer.
    pub lines: Range<usize>,
    /// Whether it has noise scales.
    pub noisy: bool,
}

/// Cuts a parameter buffer into each piece's means and noise scales. What it lacks comes out empty.
pub fn cut<'a>(
    pieces: &'a [Piece],
    buffer: &'a mut [Line],
) -> impl Iterator<Item = [&'a mut [Line]; 2]> {
    let means = pieces.last().map_or(0, |piece| piece.lines.end).min(buffer.len());
    let (mut means, mut sigmas) = buffer.split_at_mut(means);
    pieces.iter().map(move |piece| {
        let len = piece.lines.len();
        [means.split_off_mut(..len), sigmas.split_off_mut(..if piece.noisy { len } else { 0 })]
            .map(Option::unwrap_or_default)
    })
}

impl Plan {
    /// Pieces that cover a parameter buffer's means, in order.
    pub fn pieces(&self) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for (i, stage) in self.stages.iter().enumerate() {
            // Narrow stages get taller pieces, to be worth handing out.
            let height = BLOCK * (4 / stage.stride()).max(1);
            let weights =
                (0..stage.inputs).step_by(height).map(|row| row..stage.inputs.min(row + height));
            let noisy = self.architecture.noisy && i >= self.convs;
            for rows in weights.chain(std::iter::once(stage.inputs..stage.rows())) {
                pieces.push(Piece { stage: i, lines: stage.place(rows.clone()), rows, noisy });
            }
        }
        pieces
    }

    /// Writes the gradient of a convolution's piece, and returns its sum of squares.
    pub fn conv_gradient(&self, piece: &Piece, chunks: &[Chunk], out: &mut [Line]) -> f32 {
        out.fill(Line::ZERO);
        for chunk in chunks {
            add(self.level, &chunk.gradient[piece.lines.clone()], out);
        }
        sum_of_squares(self.level, out)
    }

    /// Writes the gradient of a dense stage's piece, and returns its sum of squares.
    pub fn dense_gradient(
        &self,
        piece: &Piece,
        tape: Matrix,
        noise: &[f32],
        out: [&mut [Line]; 2],
    ) -> f32 {
        let (stage, [means, sigmas]) = (&self.stages[piece.stage], out);
        let spans = self.columns[piece.stage - self.convs].into_array();
        let own = Activations::from_array(spans.map(|span| tape.columns(span)));
        let is_bias = piece.rows.start == stage.inputs;
        let shared =
            || self.blocks[piece.stage].iter().filter(|block| is_bias && block.shares_bias());
        if is_bias {
            means.fill(Line::ZERO);
            stage.bias_gradient(self.level, own, means);
        } else {
            let (input, sparse) = self.dense_input(piece.stage - self.convs);
            let input =
                Span { line: input.line + piece.rows.start / LANES, width: piece.rows.len() };
            stage.weight_gradient(
                self.level,
                [tape.columns(input), own.sums()],
                sparse,
                Start::Zero,
                means,
            );
            self.clear_between_blocks(piece, means);
        }
        // A shared bias counts once towards the norm, and then all its copies take the same step.
        for block in shared() {
            let copies = &mut floats_mut(means)[block.columns.clone()];
            copies[0] = copies.iter().sum();
            copies[1..].fill(0.0);
        }
        let mut squares = sum_of_squares(self.level, means);
        if piece.noisy {
            sigmas.fill(Line::ZERO);
            self.add_noise(piece, noise, means, sigmas);
            squares += sum_of_squares(self.level, sigmas);
        }
        for block in shared() {
            spread_bias(block, means);
            spread_bias(block, sigmas);
        }
        squares
    }

    fn clear_between_blocks(&self, piece: &Piece, gradient: &mut [Line]) {
        let stage = &self.stages[piece.stage];
        for block in self.blocks[piece.stage].iter().filter(|block| block.rows.len() < stage.inputs)
        {
            for (row, lines) in piece.rows.clone().zip(gradient.chunks_exact_mut(stage.stride())) {
                if !block.rows.contains(&row) {
                    floats_mut(lines)[block.columns.clone()].fill(0.0);
                }
            }
        }
    }

    /// Writes a piece of the weights that `parameters` have under `noise`.
    pub fn perturb(&self, piece: &Piece, parameters: &[Line], noise: &[f32], out: &mut [Line]) {
        out.copy_from_slice(&parameters[piece.lines.clone()]);
        if piece.noisy {
            self.add_noise(
                piece,
                noise,
                &parameters[self.sigma_offset()..][piece.lines.clone()],
                out,
            );
            if piece.rows.start == self.stages[piece.stage].inputs {
                let shared = self.blocks[piece.stage].iter().filter(|block| block.shares_bias());
                shared.for_each(|block| spread_bias(block, out));
            }
        }
    }

    /// Adds `values` times their noise to `out`.
    fn add_noise(&self, piece: &Piece, noise: &[f32], values: &[Line], out: &mut [Line]) {
        let stage = &self.stages[piece.stage];
        for block in &self.blocks[piece.stage] {
            let (inputs, outputs) = noise[block.noise..].split_at(block.rows.len());
            for (i, row) in piece.rows.clone().enumerate() {
                let factor = if block.rows.contains(&row) {
                    inputs[block.order[row - block.rows.start] as usize]
                } else if row == stage.inputs {
                    1.0
                } else {
                    continue;
                };
                let values = &floats(&values[i * stage.stride()..])[block.columns.clone()];
                let out = &mut floats_mut(&mut out[i * stage.stride()..])[block.columns.clone()];
                add_products(self.level, factor, values, outputs, out);
            }
        }
    }
}

/// Copies a shared bias from its block's first column to the others.
fn spread_bias(block: &Block, row: &mut [Line]) {
    if let Some([first, copies @ ..]) = floats_mut(row).get_mut(block.columns.clone()) {
        copies.fill(*first);
    }
}
