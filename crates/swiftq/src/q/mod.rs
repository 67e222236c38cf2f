//! The one seam between Q-learning and whatever holds the values.

#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
mod network;
mod table;

use swiftq_nn::{Batch, Inputs, Learner, LossFn, Part};
pub(crate) use table::look_up;

use crate::Result;
use crate::options::Device;
use crate::options::plan::{Approximator, Plan};
use crate::random::Stream;

/// A table, or a network on some device.
pub(crate) trait QFunction: Send {
    /// The online outputs for each row. Noisy layers give each its own draw, numbered from `draw`.
    fn predict(&mut self, inputs: Inputs<'_>, draw: u64, out: &mut [f32]) -> Result<()>;

    /// Runs the forward passes, asks `loss` for its gradient and takes one step. Gives the
    /// gradient's norm, or `None`, having changed nothing, if the values have diverged.
    fn fit(&mut self, batch: Batch<'_>, rate: f32, loss: LossFn<'_>) -> Result<Option<f32>>;

    /// `w' = tau * w + (1 - tau) * w'`.
    fn blend_target(&mut self, tau: f32) -> Result<()>;

    /// The buffers that, with the count of fits, make up its state.
    fn parts(&self) -> Vec<Part>;

    fn read(&self, part: Part) -> Result<Vec<f32>>;

    fn write(&mut self, part: Part, values: &[f32]) -> Result<()>;

    /// Multiplies the numbers of `part` from index `last_layer` on, which are those of a network's
    /// last layer, by the second factor, and the others by the first.
    fn scale(&mut self, part: Part, last_layer: usize, factors: [f32; 2]) -> Result<()> {
        let mut values = self.read(part)?;
        for (index, value) in values.iter_mut().enumerate() {
            *value *= factors[usize::from(index >= last_layer)];
        }
        self.write(part, &values)
    }

    fn fits(&self) -> u64;

    fn set_fits(&mut self, fits: u64);

    /// The parameters that a policy needs.
    fn policy(&self) -> Result<Vec<f32>> {
        self.read(Part::Online)
    }

    /// The name of the graphics adapter, if it runs on one.
    fn adapter(&self) -> Option<String> {
        None
    }
}

pub(crate) fn build(plan: &Plan) -> Result<Box<dyn QFunction>> {
    let (graph, init, training, device) = match &plan.model {
        &Approximator::Table { states, twin } => {
            return Ok(Box::new(table::QTable::new(
                states,
                plan.head.actions,
                twin,
                Stream::Noise.seed(plan.seed),
            )));
        }
        Approximator::Network { graph, init, training, device, .. } => {
            (graph, *init, *training, device)
        }
    };
    let parameters = graph.initialise(init, &mut Stream::Initialisation.rng(plan.seed));
    match device {
        Device::Cpu => Ok(Box::new(network::CpuNetwork {
            learner: Learner::new(graph, training, &parameters),
            training,
        })),
        Device::Gpu => gpu::build(graph, training, &parameters),
    }
}

/// The graphics adapters that `device = gpu` could use, the one that it would choose first.
/// There are none in a build without the feature `gpu`.
pub fn adapters() -> Vec<String> {
    gpu::adapters()
}
