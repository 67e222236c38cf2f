//! Where the parameters lie for the kernels, and the way to and from the flat buffer.

use std::ops::Range;

use super::kernels::matrix::{LANES, Line, Matrix, MatrixMut, floats, floats_mut};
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
    pub is_output: bool,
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
    /// The lines of its copy in bfloat16.
    pub paired: usize,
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
/// layout as the means from the first noisy stage on, and then the rows of any table.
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
    /// Lines of the table.
    pub table: usize,
    /// Lines in the separate buffer that has the weights of some stages in bfloat16.
    pub paired: usize,
}

impl ParameterLayout {
    /// Places `stage` after the others, and gives it as placed.
    pub fn push(&mut self, stage: Stage, sections: Vec<Section>) -> Stage {
        let (stage, index) =
            (Stage { start: self.means, paired_start: self.paired, ..stage }, self.stages.len());
        let noisy = self.sigmas > 0 || sections.iter().any(|section| section.noise.is_some());
        // Narrow stages get taller pieces, to be worth handing out.
        let height = BLOCK * (4 / stage.stride()).max(1);
        let weights =
            (0..stage.inputs).step_by(height).map(|row| row..stage.inputs.min(row + height));
        for rows in weights.chain(std::iter::once(stage.inputs..stage.rows())) {
            let is_paired = stage.bf16.is_some() && rows.start < stage.inputs;
            let paired = if is_paired { rows.len().div_ceil(2) * stage.stride() } else { 0 };
            self.paired += paired;
            self.pieces.push(Piece {
                stage: index,
                lines: stage.place(rows.clone()),
                rows,
                noisy,
                paired,
            });
        }
        let lines = stage.place(0..stage.rows()).len();
        self.means += lines;
        self.sigmas += if noisy { lines } else { 0 };
        self.stages.push(stage);
        self.sections.push(sections);
        stage
    }

    /// The lines that come before the table.
    pub fn layers(&self) -> usize {
        self.means + self.sigmas
    }

    /// Removes the lines of `pieces` in bfloat16 from the front of `rest`.
    pub fn take_paired<'a>(&self, rest: &mut &'a mut [Line], pieces: &[Piece]) -> &'a mut [Line] {
        rest.split_off_mut(..pieces.iter().map(|piece| piece.paired).sum()).unwrap_or_default()
    }

    /// Writes a piece's copy in bfloat16, if `out` has room for one.
    pub fn pair(&self, piece: &Piece, exact: &[Line], out: &mut [Line]) {
        let (stage, rows) = (&self.stages[piece.stage], piece.rows.len());
        if let Some(bf16) = stage.bf16.filter(|_| !out.is_empty()) {
            let mut out = MatrixMut::new(out, rows.div_ceil(2), stage.outputs, stage.stride());
            bf16.pair_rows(Matrix::new(exact, rows, stage.outputs, stage.stride()), &mut out);
        }
    }

    /// Whether a piece is the rows that follow its stage's weights.
    pub fn is_bias(&self, piece: &Piece) -> bool {
        piece.rows.start == self.stages[piece.stage].inputs
    }

    #[inline]
    pub fn halves<'a>(&self, buffer: &'a mut [Line]) -> Halves<'a> {
        buffer.split_at_mut(self.means.min(buffer.len())).into()
    }

    pub fn bundle_count(&self, threads: usize, size: usize) -> usize {
        if threads == 1 {
            1
        } else {
            threads * (self.means / threads / (size * BUNDLE)).clamp(1, 8)
        }
    }

    /// Joins up to `most` neighbouring pieces of one stage's weights into one.
    pub fn joined<'a>(
        &'a self,
        pieces: &'a [Piece],
        most: usize,
    ) -> impl Iterator<Item = (Piece, &'a [Piece])> {
        let runs = pieces.chunk_by(|a, b| !self.is_bias(a) && !self.is_bias(b));
        runs.flat_map(move |run| run.chunks(most)).map(|run| {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            let (rows, lines) =
                (first.rows.start..last.rows.end, first.lines.start..last.lines.end);
            (Piece { rows, lines, ..*first }, run)
        })
    }

    /// Runs of pieces, each about `size` times the least that is worth a task, to hand out to
    /// `threads` threads in turn.
    pub fn bundles(&self, threads: usize, size: usize) -> impl Iterator<Item = &[Piece]> {
        let count = self.bundle_count(threads, size);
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
