//! Inference.

use fearless_simd::Level;

use crate::conv::Chunk;
use crate::kernels::matrix::Line;
use crate::kernels::product::BLOCK;
use crate::plan::Plan;
use crate::{Architecture, Inputs};

/// Frozen weights for inference, on the calling thread. Noisy layers use their means.
#[derive(Clone)]
pub struct Network {
    plan: Plan,
    parameters: Vec<Line>,
}

/// Working memory for any [`Network`]. It grows on demand, so a warm one allocates nothing.
#[derive(Default)]
pub struct Scratch {
    tape: Vec<Line>,
    chunk: Chunk,
}

impl Network {
    /// Takes `parameters` in the layout of [`Architecture::layers`].
    ///
    /// # Panics
    /// If their count is not [`Architecture::parameters`].
    pub fn new(architecture: &Architecture, parameters: &[f32]) -> Self {
        let plan = Plan::new(architecture, Level::new());
        let mut parameters = plan.import(parameters);
        parameters.truncate(plan.means);
        Self { plan, parameters }
    }

    /// Writes a row of `out` for each row of `inputs`. A row's bits do not depend on the others.
    ///
    /// # Panics
    /// If a slice has the wrong length for `inputs.rows` rows.
    pub fn predict(&self, inputs: Inputs, scratch: &mut Scratch, out: &mut [f32]) {
        self.plan.check_prediction(inputs, out);
        self.plan.predict(&self.parameters, inputs, scratch, out);
    }
}

impl Plan {
    #[inline]
    pub fn check_prediction(&self, inputs: Inputs, out: &[f32]) {
        self.check(inputs);
        assert_eq!(out.len(), inputs.rows * self.output().outputs, "the output has the wrong size");
    }

    pub fn predict(
        &self,
        parameters: &[Line],
        inputs: Inputs,
        scratch: &mut Scratch,
        out: &mut [f32],
    ) {
        for first in (0..inputs.rows).step_by(BLOCK) {
            let inputs = self.rows(inputs, first..inputs.rows.min(first + BLOCK));
            let mut tape = self.tape(&mut scratch.tape, inputs.rows);
            if self.convs > 0 {
                self.convolve(parameters, inputs, &mut scratch.chunk, &mut tape);
            }
            self.load_features(inputs, &mut tape);
            self.dense_forward(parameters, &mut tape);
            self.store_outputs(tape.view(), &mut out[first * self.output().outputs..]);
        }
    }
}
