//! The parameters of a network, which lie in one flat buffer that is the same on every device.

use std::ops::Range;

use rand::{Rng, RngExt};

/// A named array inside the flat parameter buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// Such as `image0.conv1.weight`, `dense0.norm_gain` or `output0.bias`.
    pub name: String,
    /// Row-major, as in PyTorch: `[out, in]` or `[out, in, height, width]` for weights.
    pub shape: Vec<usize>,
    /// Its place in the buffer.
    pub range: Range<usize>,
}

/// The tensors of one layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    /// The weights, or their means in a noisy layer.
    pub weight: Tensor,
    /// The biases, or their means in a noisy layer.
    pub bias: Tensor,
    /// LayerNorm's gain and shift.
    pub norm: Option<[Tensor; 2]>,
    /// The scales of the noise on the weights and on the biases.
    pub sigma: Option<[Tensor; 2]>,
}

impl Layer {
    /// Its tensors, in the order of the buffer.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        let optional = self.norm.iter().chain(&self.sigma).flatten();
        [&self.weight, &self.bias].into_iter().chain(optional)
    }

    /// The inputs that each output reads.
    pub fn fan_in(&self) -> usize {
        self.weight.shape[1..].iter().product()
    }

    /// The count of its outputs.
    pub fn units(&self) -> usize {
        self.weight.shape[0]
    }

    /// Whether one bias serves several outputs.
    pub fn shares_bias(&self) -> bool {
        self.bias.range.len() < self.units()
    }

    /// Noise scales start at 0.5/√fan-in.
    pub(crate) fn initialise(&self, init: Init, rng: &mut impl Rng, parameters: &mut [f32]) {
        let unit = (self.fan_in() as f32).sqrt().recip();
        match init {
            Init::He => self.weight.draw(6f32.sqrt() * unit, rng, parameters),
            Init::LeCun => self.weight.draw(3f32.sqrt() * unit, rng, parameters),
            Init::FanIn => {
                self.weight.draw(unit, rng, parameters);
                self.bias.draw(unit, rng, parameters);
            }
        }
        if let Some([gain, _]) = &self.norm {
            parameters[gain.range.clone()].fill(1.0);
        }
        for sigma in self.sigma.iter().flatten() {
            parameters[sigma.range.clone()].fill(0.5 * unit);
        }
    }

    /// Adapts first weights to the layer that gives a [cell](crate::Op::Cell) its input.
    pub(crate) fn initialise_gates(&self, parameters: &mut [f32]) {
        // Small candidates stay on the steep part of the tanh while the layers before them settle.
        let candidates = &mut parameters[self.weight.range.clone()][..self.weight.range.len() / 3];
        candidates.iter_mut().for_each(|weight| *weight *= 0.4);
        // Two thirds of the state start by following the input, and the rest by keeping it for up
        // to 150 steps, which gives errors a way back that far (after Tallec and Ollivier 2018).
        let width = self.units() / 3;
        for (i, bias) in
            parameters[self.bias.range.clone()][width..2 * width].iter_mut().enumerate()
        {
            *bias = 2.0 - 7.0 * (i as f32 / width as f32).powi(3);
        }
    }
}

/// How the first weights are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Init {
    /// Weights uniform in ±√(3/fan-in), and zero biases.
    LeCun,
    /// The same, but in ±√(6/fan-in) for a layer that a ReLU follows (He et al. 2015).
    He,
    /// Weights and biases uniform in ±1/√fan-in, as in PyTorch and the Nature DQN.
    FanIn,
}

impl Tensor {
    /// Fills it with numbers that are uniform in `±bound`.
    pub(crate) fn draw(&self, bound: f32, rng: &mut impl Rng, parameters: &mut [f32]) {
        parameters[self.range.clone()].fill_with(|| rng.random_range(-bound..bound));
    }
}
