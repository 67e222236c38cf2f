//! A graph as the CPU runs it, and its passes over some rows on one thread.

use std::ops::Range;

use fearless_simd::Level;

use super::kernels::matrix::{Line, Matrix, MatrixMut, floats, floats_mut, grown, lines};
use super::kernels::product::BLOCK;
use super::layout::{ParameterLayout, Piece};
use super::ops::Room;
use super::ops::cell::Cell;
use super::ops::conv::{Convolution, Flatten, Trace};
use super::ops::copy::{Load, Store, Transfer};
use super::ops::dense::Dense;
use super::ops::embed::Lookup;
use super::ops::items::{Pool, Score};
use super::ops::max_pool::MaxPool;
use super::ops::noisy::RowNoise;
use super::stage::Weights;
use crate::{Graph, Inputs};

/// An op from some columns of the tape to others.
#[derive(Clone, Debug)]
pub enum TapeOp {
    Dense(Dense),
    Transfer(Transfer),
    Pool(Pool),
    Score(Score),
    Cell(Cell),
}

/// An op that slides a window over an image.
#[derive(Clone, Debug)]
pub enum ImageOp {
    Conv(Convolution),
    MaxPool(MaxPool),
}

/// A forward pass runs these lists of ops in turn, and a backward pass runs them in reverse.
#[derive(Clone, Debug)]
pub struct Program {
    pub graph: Graph,
    pub has_cell: bool,
    pub level: Level,
    pub layout: ParameterLayout,
    pub image_ops: Vec<ImageOp>,
    /// The convolutions among those, which are the layout's first stages.
    pub convs: usize,
    pub flattens: Vec<Flatten>,
    pub loads: Vec<Load>,
    pub lookup: Option<Lookup>,
    pub ops: Vec<TapeOp>,
    pub stores: Vec<Store>,
    /// Floats in a row of the tape, and in a row of output.
    pub tape_width: usize,
    pub output_width: usize,
    /// Multiply-adds in one row's forward pass.
    pub work: usize,
}

/// The working memory for a few rows of a batch.
#[derive(Default)]
pub struct Chunk {
    traces: Vec<Trace>,
    pub room: Room,
    /// These rows' share of the gradient, laid out as the parameters are.
    pub gradient: Vec<Line>,
    /// The same layout, for parts of it that will be streamed there.
    pub staged: Vec<Line>,
}

impl Program {
    #[inline]
    pub fn tape<'a>(&self, buffer: &'a mut Vec<Line>, rows: usize) -> MatrixMut<'a> {
        MatrixMut::within(buffer, rows, self.tape_width)
    }

    /// A buffer of parameters, to be used as it stands.
    #[inline]
    pub fn weights<'a>(&self, parameters: &'a [Line]) -> Weights<'a> {
        let (exact, table) =
            parameters.split_at(parameters.len().saturating_sub(self.layout.table));
        Weights { exact, paired: &[], table }
    }

    pub fn table_rows(&self) -> usize {
        self.lookup.as_ref().map_or(0, |lookup| self.layout.table / lines(lookup.width))
    }

    #[inline]
    fn input_sizes(&self) -> [usize; 3] {
        [self.graph.input_floats(), self.graph.input_bytes(), self.graph.input_codes()]
    }

    #[inline]
    pub fn check(&self, inputs: Inputs) {
        let sizes = [inputs.floats.len(), inputs.bytes.len(), inputs.codes.len()];
        let wanted = self.input_sizes().map(|size| size * inputs.rows);
        assert_eq!(sizes, wanted, "the inputs do not fit the network");
        assert_eq!(self.cut(inputs, 0), 0, "the first row has no row above it");
    }

    #[inline]
    pub fn check_prediction(&self, inputs: Inputs, out: &[f32]) {
        self.check(inputs);
        assert_eq!(out.len(), inputs.rows * self.output_width, "the output has the wrong size");
    }

    /// Lays out a flat buffer of parameters.
    pub fn import(&self, flat: &[f32]) -> Vec<Line> {
        assert_eq!(flat.len(), self.graph.parameters(), "the parameters do not fit the network");
        let mut buffer = vec![Line::ZERO; self.layout.layers() + self.layout.table];
        let (layers, table) = buffer.split_at_mut(self.layout.layers());
        self.layout.import(flat, layers);
        if let Some(Lookup { width, .. }) = self.lookup {
            for (row, values) in table.chunks_exact_mut(lines(width)).zip(flat.chunks_exact(width))
            {
                floats_mut(row)[..width].copy_from_slice(values);
            }
        }
        buffer
    }

    /// The inverse of [`Self::import`].
    pub fn export(&self, buffer: &[Line]) -> Vec<f32> {
        let (mut flat, (layers, table)) =
            (vec![0.0; self.graph.parameters()], buffer.split_at(self.layout.layers()));
        self.layout.export(layers, &mut flat);
        if let Some(Lookup { width, .. }) = self.lookup {
            for (row, values) in table.chunks_exact(lines(width)).zip(flat.chunks_exact_mut(width))
            {
                values.copy_from_slice(&floats(row)[..width]);
            }
        }
        flat
    }

    /// Some rows of `inputs`.
    #[inline]
    pub fn rows<'a>(&self, inputs: Inputs<'a>, rows: Range<usize>) -> Inputs<'a> {
        let [floats, bytes, codes] =
            self.input_sizes().map(|size| size * rows.start..size * rows.end);
        Inputs {
            rows: rows.len(),
            floats: &inputs.floats[floats],
            bytes: &inputs.bytes[bytes],
            codes: &inputs.codes[codes],
        }
    }

    /// The first row from this one on before which `inputs` can be cut.
    #[inline]
    pub fn cut(&self, inputs: Inputs, row: usize) -> usize {
        if self.has_cell { inputs.next_sequence(row) } else { row }
    }

    /// The same for both ends of some rows.
    #[inline]
    pub fn whole(&self, inputs: Inputs, rows: Range<usize>) -> Range<usize> {
        self.cut(inputs, rows.start)..self.cut(inputs, rows.end)
    }

    /// The most rows that are convolved at once. More share more patches, and fewer stay cached.
    pub fn chunk_rows(&self) -> usize {
        let positions = self.image_ops.iter().map(|op| match op {
            ImageOp::Conv(conv) => conv.window.positions(),
            ImageOp::MaxPool(pool) => pool.window.positions(),
        });
        let positions = positions.sum::<usize>();
        (18_000 / positions.max(1)).clamp(1, 32)
    }

    /// A whole forward pass. `factors` has each row's own noise, or nothing for the means alone.
    pub fn predict(
        &self,
        weights: Weights,
        factors: &[f32],
        inputs: Inputs,
        tape: &mut Vec<Line>,
        chunk: &mut Chunk,
        out: &mut [f32],
    ) {
        for first in (0..inputs.rows).step_by(BLOCK) {
            let rows = self.whole(inputs, first..inputs.rows.min(first + BLOCK));
            if rows.is_empty() {
                continue;
            }
            let (mut tape, part) = (self.tape(tape, rows.len()), self.rows(inputs, rows.clone()));
            if self.convs > 0 {
                self.convolve(weights, part, false, chunk, &mut tape);
            }
            self.load(weights, part, &mut tape);
            let noise = (!factors.is_empty()).then(|| {
                let count = factors.len() / inputs.rows;
                let factors = &factors[rows.start * count..rows.end * count];
                RowNoise { factors, sigmas: &weights.exact[self.layout.sigmas..] }
            });
            self.forward(weights, noise, &mut tape, &mut chunk.room);
            self.store(tape.view(), &mut out[rows.start * self.output_width..]);
        }
    }

    /// Puts the convolutions' results on the tape. `chunk` is left with the last of the rows, for a
    /// backward pass if they are `learned`.
    pub fn convolve(
        &self,
        weights: Weights,
        inputs: Inputs,
        learned: bool,
        chunk: &mut Chunk,
        tape: &mut MatrixMut,
    ) {
        let (Chunk { traces, room, .. }, size) = (chunk, self.chunk_rows());
        if traces.len() < self.image_ops.len() {
            traces.resize_with(self.image_ops.len(), Trace::default);
        }
        for first in (0..inputs.rows).step_by(size) {
            let rows = first..inputs.rows.min(first + size);
            let inputs = self.rows(inputs, rows.clone());
            for (i, op) in self.image_ops.iter().enumerate() {
                let (level, traces) = (self.level, &mut traces[..=i]);
                match op {
                    ImageOp::Conv(conv) => {
                        conv.forward(level, weights, inputs, learned, traces, room)
                    }
                    ImageOp::MaxPool(pool) => pool.forward(level, inputs.rows, traces),
                }
            }
            for flatten in &self.flattens {
                flatten.forward(self.level, traces, &mut tape.slice(rows.clone()));
            }
        }
    }

    /// Puts the flat inputs on the tape.
    #[inline]
    pub fn load(&self, weights: Weights, inputs: Inputs, tape: &mut MatrixMut) {
        if let Some(lookup) = &self.lookup {
            lookup.forward(weights.table, inputs.codes, tape);
        }
        for load in &self.loads {
            load.forward(inputs.floats, self.graph.input_floats(), tape);
        }
    }

    #[inline]
    pub fn forward(
        &self,
        weights: Weights,
        noise: Option<RowNoise>,
        tape: &mut MatrixMut,
        room: &mut Room,
    ) {
        let mut sections = self.layout.sections[self.convs..].iter();
        for op in &self.ops {
            match op {
                TapeOp::Dense(dense) => match noise.zip(sections.next().map(Vec::as_slice)) {
                    Some(noise) => dense.forward_noisy(self.level, weights, noise, tape, room),
                    None => dense.forward(self.level, weights, tape, room),
                },
                TapeOp::Transfer(transfer) => transfer.forward(tape),
                TapeOp::Pool(pool) => pool.forward(self.level, tape),
                TapeOp::Score(score) => score.forward(self.level, tape),
                TapeOp::Cell(cell) => {
                    sections.next();
                    cell.forward(self.level, weights, tape, room)
                }
            }
        }
    }

    #[inline]
    pub fn store(&self, tape: Matrix, out: &mut [f32]) {
        self.stores.iter().for_each(|store| store.forward(tape, self.output_width, out));
    }

    /// Carries the outputs' `gradient` back along the tape, for some rows of a batch of `batch` rows.
    pub fn backward(
        &self,
        weights: Weights,
        gradient: &[f32],
        batch: usize,
        tape: &mut MatrixMut,
        chunk: &mut Chunk,
    ) {
        let outputs = &self.stores[..self.stores.len() - usize::from(self.has_cell)];
        outputs.iter().for_each(|store| store.backward(gradient, self.output_width, tape));
        for op in self.ops.iter().rev() {
            match op {
                TapeOp::Dense(dense) => {
                    dense.backward(self.level, weights, batch, tape, &mut chunk.room)
                }
                TapeOp::Transfer(transfer) => transfer.backward(tape),
                TapeOp::Pool(pool) => pool.backward(self.level, tape),
                TapeOp::Score(score) => score.backward(self.level, tape),
                TapeOp::Cell(cell) => cell.backward(self.level, weights, tape, &mut chunk.room),
            }
        }
    }

    /// Writes the convolutions' part of `chunk.gradient`, given its rows of the tape after their
    /// backward pass.
    pub fn convolve_backward(&self, weights: Weights, tape: Matrix, chunk: &mut Chunk) {
        let (traces, end) =
            (&mut chunk.traces[..self.image_ops.len()], self.layout.stages[self.convs].start);
        let gradient = grown(&mut chunk.gradient, end);
        traces.iter_mut().for_each(Trace::clear_gradient);
        self.flattens.iter().for_each(|flatten| flatten.backward(self.level, traces, tape));
        for (i, op) in self.image_ops.iter().enumerate().rev() {
            let (level, traces, room) = (self.level, &mut traces[..=i], &mut chunk.room);
            match op {
                ImageOp::Conv(conv) => conv.backward(level, weights, traces, room, gradient),
                ImageOp::MaxPool(pool) => pool.backward(level, traces),
            }
        }
    }

    /// Writes the gradient that `tape` gives a piece of a dense stage, after its backward pass.
    pub fn dense_gradient(&self, piece: &Piece, tape: Matrix, out: &mut [Line], room: &mut Room) {
        let mut layers = self.ops.iter().filter_map(|op| match op {
            TapeOp::Dense(dense) | TapeOp::Cell(Cell { recurring: dense, .. }) => Some(dense),
            _ => None,
        });
        let dense = layers.nth(piece.stage - self.convs).expect("the stage is a dense one");
        dense.gradient(self.level, &piece.rows, tape, out, &mut room.pairs);
    }
}
