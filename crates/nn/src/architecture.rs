//! The description of a network, shared by every device and by saved files.

use std::ops::Range;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

/// A convolution over the two axes of an image, each pair being `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conv {
    /// Output channels.
    pub channels: usize,
    /// The size of the window.
    pub kernel: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// Zeros added on each side.
    pub padding: [usize; 2],
}

impl Conv {
    /// The `[channels, height, width]` that `input` becomes, or `None` if the window does not fit.
    pub fn output(&self, input: [usize; 3]) -> Option<[usize; 3]> {
        let side = |axis: usize| {
            let slack =
                (input[axis + 1] + 2 * self.padding[axis]).checked_sub(self.kernel[axis])?;
            Some(slack.checked_div(self.stride[axis])? + 1)
        };
        Some([self.channels, side(0)?, side(1)?])
    }
}

/// How an image's pixels arrive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pixels {
    /// As bytes, which the network multiplies by this factor.
    Bytes(f32),
    /// As floats, used as they are.
    Floats,
}

/// An image input and the convolutions that read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// `[channels, height, width]`, which is also its order in a row of input.
    pub shape: [usize; 3],
    /// Its element type.
    pub pixels: Pixels,
    /// At least one convolution.
    pub convs: Vec<Conv>,
}

/// A network: convolutions over each image, then dense layers over their flattened results
/// (each in channel, row, column order) followed by the features.
///
/// Every layer but the last is followed by LayerNorm, if that is on, and then ReLU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    /// The image inputs.
    pub images: Vec<Image>,
    /// The count of plain inputs.
    pub features: usize,
    /// The widths of the hidden dense layers.
    pub hidden: Vec<usize>,
    /// The widths of the output groups, which stand side by side in a row of output. Each reads
    /// its own equal share of the last hidden layer, or the whole input if there is none.
    pub outputs: Vec<usize>,
    /// Normalise over a dense layer's units, or over a convolution's channels at each position,
    /// with epsilon 1e-5 and a learned gain and shift.
    pub layer_norm: bool,
    /// Give the dense and output layers factorised Gaussian noise while they train.
    pub noisy: bool,
    /// Give each output group one bias, shared by all its outputs.
    pub shared_output_bias: bool,
}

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

    pub(crate) fn fan_in(&self) -> usize {
        self.weight.shape[1..].iter().product()
    }
}

/// How the first weights are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Init {
    /// Weights uniform in ±√(3/fan-in), and zero biases.
    LeCun,
    /// Weights and biases uniform in ±1/√fan-in, as in PyTorch and the Nature DQN.
    FanIn,
}

impl Architecture {
    /// The most parameters that a network may have.
    pub const MAX_PARAMETERS: usize = 1 << 28;
    /// The greatest width, side or count of channels.
    pub const MAX_WIDTH: usize = 1 << 24;
    /// The most layers that a network may have.
    pub const MAX_LAYERS: usize = 256;

    /// Says what is wrong, if anything. Everything else in this crate assumes that this passes.
    pub fn check(&self) -> Result<(), String> {
        let convs = || self.images.iter().flat_map(|image| &image.convs);
        if convs().count() + self.hidden.len() + self.outputs.len() > Self::MAX_LAYERS {
            return Err(format!("a network may have at most {} layers", Self::MAX_LAYERS));
        }
        let mut sizes = (self.hidden.iter().chain(&self.outputs).copied())
            .chain(self.images.iter().flat_map(|image| image.shape))
            .chain(convs().flat_map(|conv| [conv.kernel, conv.stride].concat()))
            .chain(convs().map(|conv| conv.channels));
        if sizes.any(|size| !(1..=Self::MAX_WIDTH).contains(&size))
            || self.features > Self::MAX_WIDTH
        {
            return Err(format!("every size in a network must be from 1 to {}", Self::MAX_WIDTH));
        }
        for image in &self.images {
            image.check()?;
        }
        if self.outputs.is_empty() || self.dense_inputs() == 0 {
            return Err("a network needs inputs and outputs".into());
        }
        if self.hidden.last().is_some_and(|width| width % self.outputs.len() != 0) {
            return Err("the last hidden layer must divide evenly among the output groups".into());
        }
        if self.parameters() > Self::MAX_PARAMETERS {
            let (count, limit) = (self.parameters(), Self::MAX_PARAMETERS);
            return Err(format!("the network has {count} parameters, and the limit is {limit}"));
        }
        Ok(())
    }

    /// Floats in a row of input.
    pub fn input_floats(&self) -> usize {
        self.image_elements(|pixels| pixels == Pixels::Floats) + self.features
    }

    /// Bytes in a row of input.
    pub fn input_bytes(&self) -> usize {
        self.image_elements(|pixels| pixels != Pixels::Floats)
    }

    fn image_elements(&self, wanted: fn(Pixels) -> bool) -> usize {
        let images = self.images.iter().filter(|image| wanted(image.pixels));
        images.map(|image| image.shape.iter().product::<usize>()).sum()
    }

    /// The width of the first dense layer's input.
    pub fn dense_inputs(&self) -> usize {
        let last_shapes = self.images.iter().filter_map(|image| image.shapes().last());
        last_shapes.map(|shape| shape.iter().product::<usize>()).sum::<usize>() + self.features
    }

    /// Floats in a row of output.
    pub fn output_width(&self) -> usize {
        self.outputs.iter().sum()
    }

    /// The length of the flat parameter buffer.
    pub fn parameters(&self) -> usize {
        self.layers().iter().flat_map(Layer::tensors).last().map_or(0, |tensor| tensor.range.end)
    }

    /// Every image's convolutions, then the hidden layers, then the output groups.
    pub fn layers(&self) -> Vec<Layer> {
        let mut end = 0usize;
        let mut layer =
            |name: String, weights: Vec<usize>, biases: usize, norm: bool, noisy: bool| {
                let mut tensor = |suffix: &str, shape: &[usize]| {
                    let start = end;
                    end = end.saturating_add(saturating_product(shape));
                    Tensor {
                        name: format!("{name}.{suffix}"),
                        shape: shape.to_vec(),
                        range: start..end,
                    }
                };
                Layer {
                    weight: tensor("weight", &weights),
                    bias: tensor("bias", &[biases]),
                    norm: norm
                        .then(|| [tensor("norm_gain", &[biases]), tensor("norm_shift", &[biases])]),
                    sigma: noisy.then(|| {
                        [tensor("weight_sigma", &weights), tensor("bias_sigma", &[biases])]
                    }),
                }
            };
        let mut layers = Vec::new();
        for (i, image) in self.images.iter().enumerate() {
            for (j, (conv, input)) in image.convs.iter().zip(image.shapes()).enumerate() {
                let weights = vec![conv.channels, input[0], conv.kernel[0], conv.kernel[1]];
                layers.push(layer(
                    format!("image{i}.conv{j}"),
                    weights,
                    conv.channels,
                    self.layer_norm,
                    false,
                ));
            }
        }
        let mut inputs = self.dense_inputs();
        for (i, &width) in self.hidden.iter().enumerate() {
            layers.push(layer(
                format!("dense{i}"),
                vec![width, inputs],
                width,
                self.layer_norm,
                self.noisy,
            ));
            inputs = width;
        }
        let share = if self.hidden.is_empty() { inputs } else { inputs / self.outputs.len() };
        for (i, &width) in self.outputs.iter().enumerate() {
            let biases = if self.shared_output_bias { 1 } else { width };
            layers.push(layer(format!("output{i}"), vec![width, share], biases, false, self.noisy));
        }
        layers
    }

    /// Draws a flat parameter buffer. Noise scales start at 0.5/√fan-in.
    pub fn initialise(&self, init: Init, rng: &mut impl Rng) -> Vec<f32> {
        let mut parameters = vec![0.0; self.parameters()];
        for layer in self.layers() {
            let unit = (layer.fan_in() as f32).sqrt().recip();
            let mut draw = |tensor: &Tensor, bound: f32| {
                parameters[tensor.range.clone()].fill_with(|| rng.random_range(-bound..bound));
            };
            match init {
                Init::LeCun => draw(&layer.weight, 3f32.sqrt() * unit),
                Init::FanIn => {
                    draw(&layer.weight, unit);
                    draw(&layer.bias, unit);
                }
            }
            if let Some([gain, _]) = &layer.norm {
                parameters[gain.range.clone()].fill(1.0);
            }
            for sigma in layer.sigma.iter().flatten() {
                parameters[sigma.range.clone()].fill(0.5 * unit);
            }
        }
        parameters
    }
}

impl Image {
    /// Its own shape, then the shape after each convolution.
    pub fn shapes(&self) -> impl Iterator<Item = [usize; 3]> {
        let mut convs = self.convs.iter();
        std::iter::successors(Some(self.shape), move |&shape| convs.next()?.output(shape))
    }

    fn check(&self) -> Result<(), String> {
        let [_, height, width] = self.shape;
        let overpadded = |conv: &Conv| (0..2).any(|axis| conv.padding[axis] >= conv.kernel[axis]);
        if self.convs.is_empty() || self.convs.iter().any(overpadded) {
            Err("an image needs convolutions, each with less padding than its kernel".into())
        } else if self.shapes().count() <= self.convs.len() {
            Err(format!("the convolutions do not fit a {height}x{width} image"))
        } else if self.shapes().any(|shape| saturating_product(&shape) > Architecture::MAX_WIDTH) {
            Err(format!(
                "an image or a convolution's output has over {} values",
                Architecture::MAX_WIDTH
            ))
        } else {
            Ok(())
        }
    }
}

fn saturating_product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}
