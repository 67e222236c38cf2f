//! The naive twin: a graph's definition, one row at a time, in `f64`.

use crate::{Activation, Affine, Conv, Graph, Inputs, Layer, Op, Pixels};

pub struct Twin<'a> {
    pub graph: &'a Graph,
    pub parameters: Vec<f64>,
    /// Empty for the means alone.
    pub noise: Vec<f32>,
}

impl Twin<'_> {
    pub fn predict(&self, inputs: Inputs) -> Vec<f64> {
        let mut outputs = Vec::new();
        (0..inputs.rows).for_each(|row| self.add_row(inputs, row, &mut outputs));
        outputs
    }

    /// Adds a row to the `outputs` of those above it. Each value is in channel, row, column order.
    pub fn add_row(&self, inputs: Inputs, row: usize, outputs: &mut Vec<f64>) {
        let (graph, mut noise, mut values) = (self.graph, &self.noise[..], Vec::<Vec<f64>>::new());
        for node in graph.nodes() {
            let read: Vec<f64> =
                node.inputs.iter().flat_map(|&input| values[input].clone()).collect();
            let size = node.shape.size();
            let end = graph.input_floats();
            let is_linked = graph.state().is_some() && inputs.floats[(row + 1) * end - 1] == 1.0;
            values.push(match &node.op {
                &Op::Input { pixels: Pixels::Floats, start }
                    if is_linked && start + size + 1 == end =>
                {
                    outputs[outputs.len() - size..].into()
                }
                Op::Cell => {
                    let ([x, u, h], sigmoid) =
                        ([0, 3 * size, 6 * size].map(|at| &read[at..]), |x: f64| {
                            1.0 / (1.0 + (-x).exp())
                        });
                    let gate =
                        |third: usize, i: usize| sigmoid(x[third * size + i] + u[third * size + i]);
                    (0..size)
                        .map(|i| {
                            (1.0 - gate(1, i)) * h[i]
                                + gate(1, i) * (x[i] + gate(2, i) * u[i]).tanh()
                        })
                        .collect()
                }
                &Op::Input { pixels: Pixels::Floats, start } => {
                    let floats = &inputs.floats[row * graph.input_floats() + start..][..size];
                    floats.iter().map(|&float| float.into()).collect()
                }
                &Op::Input { pixels: Pixels::Bytes(scale), start } => {
                    let bytes = &inputs.bytes[row * graph.input_bytes() + start..][..size];
                    bytes.iter().map(|&byte| f64::from(byte) * f64::from(scale)).collect()
                }
                Op::Affine(affine) => match &affine.window {
                    Some(conv) => {
                        self.conv(affine, conv, graph.nodes()[node.inputs[0]].shape.image(), &read)
                    }
                    None => self.activate(affine, self.dense(&affine.layer, &read, &mut noise)),
                },
                Op::MaxPool(window) => {
                    let [_, height, width] = graph.nodes()[node.inputs[0]].shape.image();
                    let places = node.shape.count();
                    let greatest = |i: usize| {
                        let taps = taps(window, [height, width], node.shape.items[1], i % places);
                        let plane = &read[i / places * height * width..];
                        taps.flatten().map(|at| plane[at]).fold(f64::MIN, f64::max)
                    };
                    (0..size).map(greatest).collect()
                }
                Op::Embed(table) => {
                    let codes = &inputs.codes[row * graph.input_codes()..][..graph.input_codes()];
                    let entry = |i: usize| {
                        codes[i % codes.len()] as usize * table.shape[1] + i / codes.len()
                    };
                    (0..size).map(|i| self.parameters[entry(i)]).collect()
                }
                Op::Pool => {
                    let channels = || read.chunks(2 * read.len() / size);
                    let means = channels().map(|all| all.iter().sum::<f64>() / all.len() as f64);
                    means
                        .chain(channels().map(|all| all.iter().copied().fold(f64::MIN, f64::max)))
                        .collect()
                }
                &Op::Score { queries } => {
                    let shape = graph.nodes()[node.inputs[0]].shape;
                    let (items, asking) = read.split_at(shape.size());
                    let term = |i: usize, c: usize| {
                        items[c * shape.count() + i / queries]
                            * asking[size + i % queries * shape.channels + c]
                    };
                    let score = |i: usize| {
                        let channels = if i < shape.count() * queries { shape.channels } else { 0 };
                        (0..channels).map(|c| term(i, c)).sum::<f64>()
                            / (shape.channels as f64).sqrt()
                    };
                    (0..size).map(|i| asking[i] + score(i)).collect()
                }
                Op::Concat => read,
                &Op::Slice { start } => read[start..start + size].into(),
            });
        }
        assert!(noise.is_empty());
        outputs.extend(
            graph.outputs().iter().chain(&graph.state()).flat_map(|&output| &values[output]),
        );
    }

    fn dense(&self, layer: &Layer, inputs: &[f64], noise: &mut &[f32]) -> Vec<f64> {
        let (width, p) = (layer.weight.shape[0], &self.parameters);
        let factors = layer.sigma.as_ref().and_then(|_| noise.split_off(..inputs.len() + width));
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

    fn conv(&self, affine: &Affine, conv: &Conv, shape: [usize; 3], pixels: &[f64]) -> Vec<f64> {
        let [channels, height, width] = conv.output(shape).unwrap();
        let mut out = vec![0.0; channels * height * width];
        for at in 0..height * width {
            let mut patch = Vec::new();
            for c in 0..shape[0] {
                let (plane, taps) =
                    (c * shape[1] * shape[2], taps(conv, [shape[1], shape[2]], width, at));
                patch.extend(taps.map(|tap| tap.map_or(0.0, |at| pixels[plane + at])));
            }
            let units = self.activate(affine, self.dense(&affine.layer, &patch, &mut &[][..]));
            for (c, value) in units.into_iter().enumerate() {
                out[c * height * width + at] = value;
            }
        }
        out
    }

    fn activate(&self, affine: &Affine, mut sums: Vec<f64>) -> Vec<f64> {
        if let Some([gain, shift]) = &affine.layer.norm {
            let count = sums.len() as f64;
            let mean = sums.iter().sum::<f64>() / count;
            let variance = sums.iter().map(|sum| (sum - mean).powi(2)).sum::<f64>() / count;
            for (i, sum) in sums.iter_mut().enumerate() {
                let [gain, shift] =
                    [gain, shift].map(|tensor| self.parameters[tensor.range.start + i]);
                *sum = (*sum - mean) / (variance + 1e-5).sqrt() * gain + shift;
            }
        }
        let floor = if affine.activation == Activation::None { f64::MIN } else { 0.0 };
        sums.into_iter().map(|sum| sum.max(floor)).collect()
    }
}

/// The places in a plane under the window at place `at`, of which there are `across` in a row.
/// Padding has none.
fn taps(
    conv: &Conv,
    [height, width]: [usize; 2],
    across: usize,
    at: usize,
) -> impl Iterator<Item = Option<usize>> {
    (0..conv.kernel[0] * conv.kernel[1]).map(move |tap| {
        let y = (at / across * conv.stride[0] + tap / conv.kernel[1]).wrapping_sub(conv.padding[0]);
        let x = (at % across * conv.stride[1] + tap % conv.kernel[1]).wrapping_sub(conv.padding[1]);
        (y < height && x < width).then(|| y * width + x)
    })
}
