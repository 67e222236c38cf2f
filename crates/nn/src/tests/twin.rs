//! The naive twin: an architecture's definition, one row at a time, in `f64`.

use crate::{Architecture, Conv, Inputs, Layer, Pixels};

pub struct Twin<'a> {
    pub architecture: &'a Architecture,
    pub parameters: Vec<f64>,
    /// Empty for the means alone.
    pub noise: Vec<f32>,
}

impl Twin<'_> {
    pub fn predict(&self, inputs: Inputs) -> Vec<f64> {
        let mut floats = inputs.floats.iter().map(|&value| f64::from(value));
        let mut bytes = inputs.bytes.iter().map(|&value| f64::from(value));
        (0..inputs.rows).flat_map(|_| self.row(&mut floats, &mut bytes)).collect()
    }

    fn row(
        &self,
        floats: &mut dyn Iterator<Item = f64>,
        bytes: &mut dyn Iterator<Item = f64>,
    ) -> Vec<f64> {
        let mut layers = self.architecture.layers().into_iter();
        let mut values = Vec::new();
        for image in &self.architecture.images {
            let size = image.shape.iter().product();
            let mut pixels: Vec<f64> = match image.pixels {
                Pixels::Bytes(scale) => {
                    bytes.take(size).map(|byte| byte * f64::from(scale)).collect()
                }
                Pixels::Floats => floats.take(size).collect(),
            };
            for ((conv, shape), layer) in image.convs.iter().zip(image.shapes()).zip(&mut layers) {
                pixels = self.conv(&layer, conv, shape, &pixels);
            }
            values.extend(pixels);
        }
        values.extend(floats.take(self.architecture.features));
        let mut noise = &self.noise[..];
        for layer in layers.by_ref().take(self.architecture.hidden.len()) {
            values = self.activate(&layer, self.dense(&layer, &values, &mut noise));
        }
        let groups = layers.enumerate().flat_map(|(i, layer)| {
            let share = layer.weight.shape[1];
            let first = if self.architecture.hidden.is_empty() { 0 } else { i * share };
            self.dense(&layer, &values[first..first + share], &mut noise)
        });
        let outputs = groups.collect();
        assert!(noise.is_empty());
        outputs
    }

    fn dense(&self, layer: &Layer, inputs: &[f64], noise: &mut &[f32]) -> Vec<f64> {
        let (width, p) = (layer.weight.shape[0], &self.parameters);
        let factors = noise.split_off(..inputs.len() + width);
        let unit = |unit: usize| {
            let bias = unit % layer.bias.range.len();
            let mut sum = p[layer.bias.range.start + bias];
            for (i, input) in inputs.iter().enumerate() {
                sum += input * p[layer.weight.range.start + unit * inputs.len() + i];
            }
            if let (Some([weight_sigma, bias_sigma]), Some(factors)) = (&layer.sigma, factors) {
                let out = |unit: usize| f64::from(factors[inputs.len() + unit]);
                sum += p[bias_sigma.range.start + bias] * out(bias);
                for (i, input) in inputs.iter().enumerate() {
                    let sigma = p[weight_sigma.range.start + unit * inputs.len() + i];
                    sum += input * sigma * f64::from(factors[i]) * out(unit);
                }
            }
            sum
        };
        (0..width).map(unit).collect()
    }

    fn conv(&self, layer: &Layer, conv: &Conv, shape: [usize; 3], pixels: &[f64]) -> Vec<f64> {
        let [channels, height, width] = conv.output(shape).unwrap();
        let mut out = vec![0.0; channels * height * width];
        for at in 0..height * width {
            let mut patch = Vec::new();
            for c in 0..shape[0] {
                for tap in 0..conv.kernel[0] * conv.kernel[1] {
                    let y = (at / width * conv.stride[0] + tap / conv.kernel[1])
                        .wrapping_sub(conv.padding[0]);
                    let x = (at % width * conv.stride[1] + tap % conv.kernel[1])
                        .wrapping_sub(conv.padding[1]);
                    let inside = y < shape[1] && x < shape[2];
                    patch.push(if inside {
                        pixels[(c * shape[1] + y) * shape[2] + x]
                    } else {
                        0.0
                    });
                }
            }
            let units = self.activate(layer, self.dense(layer, &patch, &mut &[][..]));
            for (c, value) in units.into_iter().enumerate() {
                out[c * height * width + at] = value;
            }
        }
        out
    }

    fn activate(&self, layer: &Layer, mut sums: Vec<f64>) -> Vec<f64> {
        if let Some([gain, shift]) = &layer.norm {
            let count = sums.len() as f64;
            let mean = sums.iter().sum::<f64>() / count;
            let variance = sums.iter().map(|sum| (sum - mean).powi(2)).sum::<f64>() / count;
            for (i, sum) in sums.iter_mut().enumerate() {
                let [gain, shift] =
                    [gain, shift].map(|tensor| self.parameters[tensor.range.start + i]);
                *sum = (*sum - mean) / (variance + 1e-5).sqrt() * gain + shift;
            }
        }
        sums.into_iter().map(|sum| sum.max(0.0)).collect()
    }
}
