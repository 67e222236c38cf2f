//! Where the parameters lie for the kernels, and the way to and from the flat buffer.

use std::ops::Range;

use super::kernels::matrix::{LANES, Line, floats, floats_mut};
use super::kernels::product::BLOCK;
use super::stage::Stage;
use crate::{Layer, Tensor};

/// The lines that make a task long beside the cost of handing it out.
const BUNDLE: usize = 4096;

/// The part of a stage's matrix that one layer of the graph fills. The rest of it stays zero.
///
/// A layer that reads a share of its input fills only those rows, and neighbouring outputs fill
/// neighbouring columns of one stage.
#[derive(Clone, Debug)]
pub struct Section {
    pub layer: Layer,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// For each of its rows, the layer's own index of that input. The engine puts channels last.
    pub order: Vec<u32>,
    /// Where its factors start in the noise, if it is noisy.
    pub noise: Option<usize>,
}

/// Some rows of a stage's matrix: either weights, or all the rows that follow the weights.
/// Threads share out pieces, whose bounds depend on the network alone.
#[derive(Clone, Debug)]
pub struct Piece {
    pub stage: usize,
    pub rows: Range<usize>,
    /// Its place in a buffer of parameters.
    pub lines: Range<usize>,
    /// Whether it has room for noise scales.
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

/// A buffer of parameters holds each stage's means in turn. The noise scales follow, in the same
/// layout as the means from the first noisy stage on.
#[derive(Clone, Debug, Default)]
pub struct ParameterLayout {
    pub stages: Vec<Stage>,
    /// The sections of each stage.
    pub sections: Vec<Vec<Section>>,
    /// The means, cut up in order.
    pub pieces: Vec<Piece>,
    /// Lines of means.
    pub means: usize,
    /// Lines of noise scales, which is also how far each is from its mean.
    pub sigmas: usize,
}

impl ParameterLayout {
    /// Places `stage` after the others, and gives it as placed.
    pub fn push(&mut self, stage: Stage, sections: Vec<Section>) -> Stage {
        let (stage, index) = (Stage { start: self.means, ..stage }, self.stages.len());
        let noisy = self.sigmas > 0 || sections.iter().any(|section| section.noise.is_some());
        // Narrow stages get taller pieces, to be worth handing out.
        let height = BLOCK * (4 / stage.stride()).max(1);
        let weights =
            (0..stage.inputs).step_by(height).map(|row| row..stage.inputs.min(row + height));
        for rows in weights.chain(std::iter::once(stage.inputs..stage.rows())) {
            self.pieces.push(Piece { stage: index, lines: stage.place(rows.clone()), rows, noisy });
        }
        let lines = stage.place(0..stage.rows()).len();
        self.means += lines;
        self.sigmas += if noisy { lines } else { 0 };
        self.stages.push(stage);
        self.sections.push(sections);
        stage
    }

    /// Lines in a buffer of parameters.
    pub fn lines(&self) -> usize {
        self.means + self.sigmas
    }

    /// Whether a piece is the rows that follow its stage's weights.
    pub fn is_bias(&self, piece: &Piece) -> bool {
        piece.rows.start == self.stages[piece.stage].inputs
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

    /// Lays out a flat buffer in `lines`, whose padding must be zero.
    pub fn import(&self, flat: &[f32], lines: &mut [Line]) {
        let values = floats_mut(lines);
        self.pair_up(|ours, theirs| values[ours] = flat[theirs]);
    }

    /// The inverse of [`Self::import`].
    pub fn export(&self, lines: &[Line], flat: &mut [f32]) {
        let values = floats(lines);
        self.pair_up(|ours, theirs| flat[theirs] = values[ours]);
    }

    /// Visits each parameter's index in the engine's buffer and in the flat one. A shared bias is
    /// repeated in every column.
    fn pair_up(&self, mut visit: impl FnMut(usize, usize)) {
        for (stage, sections) in self.stages.iter().zip(&self.sections) {
            for section in sections {
                let Section { layer, rows, columns, order, .. } = section;
                let mut row = |offset: usize, row: usize, first: usize, step: usize| {
                    let start = (offset + stage.place(row..row).start) * LANES;
                    for (i, column) in columns.clone().enumerate() {
                        visit(start + column, first + i * step);
                    }
                };
                let sigma = layer.sigma.iter().map(|[weight, bias]| (self.sigmas, weight, bias));
                for (offset, weight, bias) in
                    [(0, &layer.weight, &layer.bias)].into_iter().chain(sigma)
                {
                    for (ours, &input) in rows.clone().zip(order) {
                        row(offset, ours, weight.range.start + input as usize, rows.len());
                    }
                    row(offset, stage.inputs, bias.range.start, usize::from(!layer.shares_bias()));
                }
                for (i, Tensor { range, .. }) in layer.norm.iter().flatten().enumerate() {
                    row(0, stage.inputs + 1 + i, range.start, 1);
                }
            }
        }
    }
}
