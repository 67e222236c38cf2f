//! A network on a graphics card.

use swiftq_gpu::{Adapter, GpuLearner};
use swiftq_nn::{Batch, Graph, Inputs, LossFn, Part, Training};

use super::QFunction;
use crate::{Error, Result};

struct GpuNetwork {
    learner: GpuLearner,
    training: Training,
}

pub(super) fn build(
    graph: &Graph,
    training: Training,
    parameters: &[f32],
) -> Result<Box<dyn QFunction>> {
    Ok(Box::new(GpuNetwork {
        learner: GpuLearner::new(graph, training, parameters).map_err(failed)?,
        training,
    }))
}

pub(super) fn adapters() -> Vec<String> {
    swiftq_gpu::adapters().iter().map(describe).collect()
}

fn describe(adapter: &Adapter) -> String {
    let software = if adapter.software { ", a software adapter that runs on the CPU" } else { "" };
    format!("{} ({}{software})", adapter.name, adapter.backend)
}

fn failed(error: swiftq_gpu::GpuError) -> Error {
    Error::Resource(error.to_string())
}

impl QFunction for GpuNetwork {
    fn predict(&mut self, inputs: Inputs<'_>, draw: u64, out: &mut [f32]) -> Result<()> {
        self.learner.predict(inputs, draw, out).map_err(failed)
    }

    fn fit(&mut self, batch: Batch<'_>, rate: f32, loss: LossFn<'_>) -> Result<Option<f32>> {
        // The norm arrives one update late. The device has skipped any step whose norm overflowed.
        Ok(self.learner.fit(batch, rate, loss).map_err(failed)?.filter(|norm| norm.is_finite()))
    }

    fn blend_target(&mut self, tau: f32) -> Result<()> {
        self.learner.blend_target(tau).map_err(failed)
    }

    fn parts(&self) -> Vec<Part> {
        self.training.parts()
    }

    fn read(&self, part: Part) -> Result<Vec<f32>> {
        self.learner.read(part).map_err(failed)
    }

    fn write(&mut self, part: Part, values: &[f32]) -> Result<()> {
        self.learner.write(part, values).map_err(failed)
    }

    fn fits(&self) -> u64 {
        self.learner.updates()
    }

    fn set_fits(&mut self, fits: u64) {
        self.learner.set_updates(fits);
    }

    fn adapter(&self) -> Option<String> {
        Some(describe(self.learner.adapter()))
    }
}
