//! Inference.

use fearless_simd::Level;

use super::kernels::matrix::Line;
use super::lowering::lower;
use super::program::{Chunk, Program};
use crate::{Graph, Inputs, Precision};

/// Frozen weights for inference, on the calling thread. Noisy layers use their means.
#[derive(Clone)]
pub struct Network {
    program: Program,
    parameters: Vec<Line>,
}

/// Working memory for any [`Network`]. It grows on demand, so a warm one allocates nothing.
#[derive(Default)]
pub struct Scratch {
    pub(super) tape: Vec<Line>,
    pub(super) chunk: Chunk,
    pub(super) noise: Vec<f32>,
}

impl Network {
    /// Takes `parameters` in the layout of [`Graph::tensors`].
    ///
    /// # Panics
    /// If their count is not [`Graph::parameters`].
    pub fn new(graph: &Graph, parameters: &[f32]) -> Self {
        let program = lower(graph, Level::new(), Precision::F32);
        Self { parameters: program.import(parameters), program }
    }

    /// Writes a row of `out` for each row of `inputs`. A row's bits do not depend on other sequences.
    ///
    /// # Panics
    /// If a slice has the wrong length for `inputs.rows` rows.
    pub fn predict(&self, inputs: Inputs, scratch: &mut Scratch, out: &mut [f32]) {
        self.program.check_prediction(inputs, out);
        self.program.predict(
            self.program.weights(&self.parameters),
            &[],
            inputs,
            &mut scratch.tape,
            &mut scratch.chunk,
            out,
        );
    }
}
