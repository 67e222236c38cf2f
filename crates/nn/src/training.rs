//! How a network is trained, on any device.

/// The rule that turns a gradient `g` into a step. `m` and `v` are the first and second moments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Optimizer {
    /// `w -= rate * g`.
    Sgd,
    /// Adam with decays 0.9 and 0.999, as in PyTorch.
    Adam {
        /// Added outside the root.
        epsilon: f32,
    },
    /// Rectified Adam with decays 0.9 and 0.999, as in PyTorch.
    RAdam {
        /// Added outside the root.
        epsilon: f32,
    },
    /// `w -= rate * g / (sqrt(v) + epsilon)`, as in PyTorch.
    RmsProp {
        /// The decay of `v`.
        decay: f32,
        /// Added outside the root.
        epsilon: f32,
    },
    /// `w -= rate * g / sqrt(v - m^2 + epsilon)`, as in the Nature DQN.
    CentredRmsProp {
        /// The decay of `m` and `v`.
        decay: f32,
        /// Added inside the root.
        epsilon: f32,
    },
}

/// The numbers that the CPU multiplies while it trains. The weights, all sums, the optimizer, the
/// outputs' layer and any layer that reads floats from the input are always `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// `f32` throughout.
    #[default]
    F32,
    /// bfloat16 in every other layer, if the processor [has it](crate::has_bf16).
    Bf16,
    /// The same, but only where the processor is faster in it and the layer large enough to gain.
    Auto,
}

/// The settings of a learner that do not change during a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Training {
    /// The update rule.
    pub optimizer: Optimizer,
    /// A gradient with a greater norm is scaled down to this one.
    pub max_grad_norm: Option<f32>,
    /// Whether there is a second, target copy of the weights.
    pub target: bool,
    /// Whether that is blended after every update, so that a table can follow in a [`Sweep`](crate::Sweep).
    pub soft_target: bool,
    /// How the CPU multiplies.
    pub precision: Precision,
    /// Noisy layers draw their noise from this seed and the [`Draw`](crate::Draw) alone.
    pub noise_seed: u64,
    /// The most threads to use, the caller's included. Results do not depend on it.
    pub threads: usize,
}

/// One of a learner's parameter-sized buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The weights that learn.
    Online,
    /// The weights that follow them.
    Target,
    /// The optimizer's running mean of gradients.
    FirstMoment,
    /// The optimizer's running mean of squared gradients.
    SecondMoment,
}

impl Training {
    /// One thread in `f32`, with no target and no clipping.
    pub const fn new(optimizer: Optimizer) -> Self {
        Self {
            optimizer,
            max_grad_norm: None,
            target: false,
            soft_target: false,
            precision: Precision::F32,
            noise_seed: 0,
            threads: 1,
        }
    }

    /// The buffers that a learner with these settings has.
    pub fn parts(&self) -> Vec<Part> {
        let moments: &[Part] = match self.optimizer {
            Optimizer::Sgd => &[],
            Optimizer::RmsProp { .. } => &[Part::SecondMoment],
            _ => &[Part::FirstMoment, Part::SecondMoment],
        };
        let target: &[Part] = if self.target { &[Part::Target] } else { &[] };
        [&[Part::Online], target, moments].concat()
    }
}
