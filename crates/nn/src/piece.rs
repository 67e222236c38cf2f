//! Work on parameters, cut into pieces that depend on the architecture alone.

use std::ops::Range;

use crate::conv::Chunk;
use crate::kernels::cache::stream;
use crate::kernels::elementwise::{add, add_products, sum_of_squares};
use crate::kernels::matrix::{LANES, Line, Matrix, Span, floats, floats_mut, grown};
use crate::kernels::product::{BLOCK, Start};
use crate::plan::{Block, Plan};
use crate::stage::Activations;

/// The lines that make a task long beside the cost of handing it out.
const BUNDLE: usize = 4096;

/// Some rows of a stage's matrix: either weights, or all the rows that follow the weights.
#[derive(Clone, Debug)]
pub struct Piece {
    pub stage: usize,
    pub rows: Range<usize>,
    /// Its place in a parameter buffer.
    pub lines: Range<usize>,
    /// Whether it has noise scales.
    pub noisy: bool,
}

/// The means and the noise scales of some pieces. What a buffer lacks is empty.
pub type Halves<'a> = [&'a mut [Line]; 2];

/// Removes the lines of `pieces` from the front of `rest`.
#[inline]
pub fn take<'a>(rest: &mut Halves<'a>, pieces: &[Piece]) -> Halves<'a> {
    let mut lens = [0; 2];
    for piece in pieces {
        lens[0] += piece.lines.len();
        lens[1] += if piece.noisy { piece.lines.len() } else { 0 };
    }
    [0, 1].map(|i| rest[i].split_off_mut(..lens[i]).unwrap_or_default())
}

impl Plan {
    /// Pieces that cover a parameter buffer's means, in order.
    pub fn cut_into_pieces(&self) -> Vec<Piece> {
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

    #[inline]
    pub fn halves<'a>(&self, buffer: &'a mut [Line]) -> Halves<'a> {
        buffer.split_at_mut(self.means.min(buffer.len())).into()
    }

    /// Runs of pieces, of about equal size, to hand out to `threads` threads in turn.
    pub fn bundles(&self, threads: usize) -> impl Iterator<Item = &[Piece]> {
        let count =
            if threads == 1 { 1 } else { threads * (self.means / threads / BUNDLE).clamp(1, 8) };
        let mut rest = &self.pieces[..];
        (1..=count).map(move |i| {
            let len = rest.partition_point(|piece| {
                piece.lines.start.midpoint(piece.lines.end) * count < i * self.means
            });
            rest.split_off(..len).unwrap_or_default()
        })
    }

    /// Writes the sum of the chunks' gradients for a piece.
    pub fn add_chunks(&self, piece: &Piece, chunks: &[Chunk], out: &mut [Line]) {
        let mut parts = chunks.iter().map(|chunk| &chunk.gradient[piece.lines.clone()]);
        match (parts.next(), parts.next()) {
            (Some(one), Some(other)) => add(self.level, Some(one), other, out),
            (Some(only), None) => out.copy_from_slice(only),
            (None, _) => out.fill(Line::ZERO),
        }
        parts.for_each(|part| add(self.level, None, part, out));
    }

    /// Writes the gradient that the rows of `tape` give a piece of a dense stage.
    pub fn dense_gradient(&self, piece: &Piece, tape: Matrix, out: &mut [Line]) {
        let (stage, spans) = (&self.stages[piece.stage], self.columns[piece.stage - self.convs]);
        let own = Activations::from_array(spans.into_array().map(|span| tape.columns(span)));
        if piece.rows.start == stage.inputs {
            out.fill(Line::ZERO);
            return stage.bias_gradient(self.level, own, out);
        }
        let (input, sparse) = self.dense_input(piece.stage - self.convs);
        let input = Span { line: input.line + piece.rows.start / LANES, width: piece.rows.len() };
        stage.weight_gradient(
            self.level,
            [tape.columns(input), own.sums()],
            sparse,
            Start::Zero,
            out,
        );
    }

    /// Finds a chunk's gradient in a dense network, and streams the bundles that `leave` its thread.
    pub fn chunk_gradient(
        &self,
        tape: Matrix,
        chunk: &mut Chunk,
        threads: usize,
        leave: impl Fn(usize) -> bool,
    ) {
        let [gradient, staged] =
            [&mut chunk.gradient, &mut chunk.staged].map(|buffer| grown(buffer, self.means));
        for (i, bundle) in self.bundles(threads).enumerate() {
            let out = if leave(i) { &mut *staged } else { &mut *gradient };
            for piece in bundle {
                self.dense_gradient(piece, tape, &mut out[piece.lines.clone()]);
            }
            if let (true, Some(first), Some(last)) = (leave(i), bundle.first(), bundle.last()) {
                let lines = first.lines.start..last.lines.end;
                stream(self.level, &staged[lines.clone()], &mut gradient[lines]);
            }
        }
    }

    /// Turns the gradient of a piece's matrix into that of its parameters, and returns its sum of
    /// squares.
    pub fn finish_gradient(&self, piece: &Piece, noise: &[f32], [means, sigmas]: Halves) -> f32 {
        let is_bias = piece.rows.start == self.stages[piece.stage].inputs;
        let shared =
            || self.blocks[piece.stage].iter().filter(|block| is_bias && block.shares_bias());
        if !is_bias {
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
