//! A graph as the CPU runs it, and its passes over some rows on one thread.

use std::ops::Range;

use fearless_simd::Level;

use super::kernels::matrix::{Line, Matrix, MatrixMut, grown};
use super::kernels::product::BLOCK;
use super::layout::{ParameterLayout, Piece};
use super::ops::conv::{Convolution, Flatten, Trace};
use super::ops::copy::{Load, Store, Transfer};
use super::ops::dense::Dense;
use crate::{Graph, Inputs};

/// An op from some columns of the tape to others.
#[derive(Clone, Debug)]
pub enum TapeOp {
    Dense(Dense),
    Transfer(Transfer),
}

/// A forward pass runs these lists of ops in turn, and a backward pass runs them in reverse.
#[derive(Clone, Debug)]
pub struct Program {
    pub graph: Graph,
    pub level: Level,
    pub layout: ParameterLayout,
    /// These are the layout's first stages.
    pub convs: Vec<Convolution>,
    pub flattens: Vec<Flatten>,
    pub loads: Vec<Load>,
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
    /// For whatever a stage needs briefly: patches, their gradients, transposed weights.
    room: [Vec<Line>; 3],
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

    #[inline]
    pub fn check(&self, inputs: Inputs) {
        let sizes = [inputs.floats.len(), inputs.bytes.len()];
        let wanted =
            [self.graph.input_floats(), self.graph.input_bytes()].map(|size| size * inputs.rows);
        assert_eq!(sizes, wanted, "the inputs do not fit the network");
    }

    #[inline]
    pub fn check_prediction(&self, inputs: Inputs, out: &[f32]) {
        self.check(inputs);
        assert_eq!(out.len(), inputs.rows * self.output_width, "the output has the wrong size");
    }

    /// Lays out a flat buffer of parameters.
    pub fn import(&self, flat: &[f32]) -> Vec<Line> {
        assert_eq!(flat.len(), self.graph.parameters(), "the parameters do not fit the network");
        let mut lines = vec![Line::ZERO; self.layout.lines()];
        self.layout.import(flat, &mut lines);
        lines
    }

    /// The inverse of [`Self::import`].
    pub fn export(&self, lines: &[Line]) -> Vec<f32> {
        let mut flat = vec![0.0; self.graph.parameters()];
        self.layout.export(lines, &mut flat);
        flat
    }

    /// Some rows of `inputs`.
    #[inline]
    pub fn rows<'a>(&self, inputs: Inputs<'a>, rows: Range<usize>) -> Inputs<'a> {
        let [floats, bytes] = [self.graph.input_floats(), self.graph.input_bytes()]
            .map(|size| size * rows.start..size * rows.end);
        Inputs { rows: rows.len(), floats: &inputs.floats[floats], bytes: &inputs.bytes[bytes] }
    }

    /// The most rows that are convolved at once. More share more patches, and fewer stay cached.
    pub fn chunk_rows(&self) -> usize {
        let positions = self.convs.iter().map(|conv| conv.window.positions()).sum::<usize>();
        (18_000 / positions.max(1)).clamp(1, 32)
    }

    /// A whole forward pass.
    pub fn predict(
        &self,
        parameters: &[Line],
        inputs: Inputs,
        tape: &mut Vec<Line>,
        chunk: &mut Chunk,
        out: &mut [f32],
    ) {
        for first in (0..inputs.rows).step_by(BLOCK) {
            let inputs = self.rows(inputs, first..inputs.rows.min(first + BLOCK));
            let mut tape = self.tape(tape, inputs.rows);
            if !self.convs.is_empty() {
                self.convolve(parameters, inputs, false, chunk, &mut tape);
            }
            self.load(inputs, &mut tape);
            self.forward(parameters, &mut tape);
            self.store(tape.view(), &mut out[first * self.output_width..]);
        }
    }

    /// Puts the convolutions' results on the tape. `chunk` is left with the last of the rows, for a
    /// backward pass if they are `learned`.
    pub fn convolve(
        &self,
        parameters: &[Line],
        inputs: Inputs,
        learned: bool,
        chunk: &mut Chunk,
        tape: &mut MatrixMut,
    ) {
        let (Chunk { traces, room, .. }, size) = (chunk, self.chunk_rows());
        if traces.len() < self.convs.len() {
            traces.resize_with(self.convs.len(), Trace::default);
        }
        for first in (0..inputs.rows).step_by(size) {
            let rows = first..inputs.rows.min(first + size);
            let inputs = self.rows(inputs, rows.clone());
            for (i, conv) in self.convs.iter().enumerate() {
                conv.forward(
                    self.level,
                    parameters,
                    inputs,
                    learned,
                    &mut traces[..=i],
                    &mut room[0],
                );
            }
            for flatten in &self.flattens {
                flatten.forward(self.level, traces, &mut tape.slice(rows.clone()));
            }
        }
    }

    /// Puts the flat inputs on the tape.
    #[inline]
    pub fn load(&self, inputs: Inputs, tape: &mut MatrixMut) {
        for load in &self.loads {
            load.forward(inputs.floats, self.graph.input_floats(), tape);
        }
    }

    #[inline]
    pub fn forward(&self, parameters: &[Line], tape: &mut MatrixMut) {
        for op in &self.ops {
            match op {
                TapeOp::Dense(dense) => dense.forward(self.level, parameters, tape),
                TapeOp::Transfer(transfer) => transfer.forward(tape),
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
        parameters: &[Line],
        gradient: &[f32],
        batch: usize,
        tape: &mut MatrixMut,
        chunk: &mut Chunk,
    ) {
        self.stores.iter().for_each(|store| store.backward(gradient, self.output_width, tape));
        for op in self.ops.iter().rev() {
            match op {
                TapeOp::Dense(dense) => {
                    dense.backward(self.level, parameters, batch, tape, &mut chunk.room[0])
                }
                TapeOp::Transfer(transfer) => transfer.backward(tape),
            }
        }
    }

    /// Writes the convolutions' part of `chunk.gradient`, given its rows of the tape after their
    /// backward pass.
    pub fn convolve_backward(&self, parameters: &[Line], tape: Matrix, chunk: &mut Chunk) {
        let (traces, end) =
            (&mut chunk.traces[..self.convs.len()], self.layout.stages[self.convs.len()].start);
        let gradient = grown(&mut chunk.gradient, end);
        traces.iter_mut().for_each(Trace::clear_gradient);
        self.flattens.iter().for_each(|flatten| flatten.backward(self.level, traces, tape));
        for (i, conv) in self.convs.iter().enumerate().rev() {
            conv.backward(self.level, parameters, &mut traces[..=i], &mut chunk.room, gradient);
        }
    }

    /// Writes the gradient that `tape` gives a piece of a dense stage, after its backward pass.
    pub fn dense_gradient(&self, piece: &Piece, tape: Matrix, out: &mut [Line]) {
        let mut layers = self.ops.iter().filter_map(|op| match op {
            TapeOp::Dense(dense) => Some(dense),
            TapeOp::Transfer(_) => None,
        });
        let dense = layers.nth(piece.stage - self.convs.len()).expect("the stage is a dense one");
        dense.gradient(self.level, &piece.rows, tape, out);
    }
}
