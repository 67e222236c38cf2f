//! A network on the processor.

use swiftq_nn::{Batch, Inputs, Learner, LossFn, Part, Training};

use super::QFunction;
use crate::Result;

pub(super) struct CpuNetwork {
    pub(super) learner: Learner,
    pub(super) training: Training,
}

impl QFunction for CpuNetwork {
    fn predict(&mut self, inputs: Inputs<'_>, draw: u64, out: &mut [f32]) -> Result<()> {
        self.learner.predict(inputs, draw, out);
        Ok(())
    }

    fn fit(&mut self, batch: Batch<'_>, rate: f32, loss: LossFn<'_>) -> Result<Option<f32>> {
        Ok(self.learner.fit(batch, rate, loss))
    }

    fn blend_target(&mut self, tau: f32) -> Result<()> {
        self.learner.blend_target(tau);
        Ok(())
    }

    fn parts(&self) -> Vec<Part> {
        self.training.parts()
    }

    fn read(&self, part: Part) -> Result<Vec<f32>> {
        Ok(self.learner.read(part))
    }

    fn write(&mut self, part: Part, values: &[f32]) -> Result<()> {
        self.learner.write(part, values);
        Ok(())
    }

    fn scale(&mut self, part: Part, _last_layer: usize, factors: [f32; 2]) -> Result<()> {
        self.learner.scale(part, factors);
        Ok(())
    }

    fn fits(&self) -> u64 {
        self.learner.updates()
    }

    fn set_fits(&mut self, fits: u64) {
        self.learner.set_updates(fits);
    }
}
