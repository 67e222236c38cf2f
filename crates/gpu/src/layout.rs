//! Where a network's numbers lie on the device.
//!
//! Channels come last and are padded with zeros to whole quads, so every load is four floats wide.
//! A layer's weights are a matrix of inputs by outputs, with four more rows: the bias, LayerNorm's
//! gain and shift, and padding. Noise scales repeat that shape after the last layer.

use swiftq_nn::{Architecture, Conv, Pixels, Tensor};

use crate::kernel::{Literal, Shader, shader};

/// Quads before an array's first row. They stay zero, and keep the rows on cache lines.
pub(crate) const HEADER: usize = 8;

/// An image within each row of an array of activations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View {
    /// An index into [`Layout::arrays`].
    pub array: usize,
    /// Quads before it in a row.
    pub offset: usize,
    /// Quads in a row.
    pub stride: usize,
    pub size: [usize; 2],
    /// Quads at each position.
    pub quads: usize,
}

impl View {
    pub fn area(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// Where each value of a row lies, in floats, taking them in channel, y, x order.
    fn floats(self, channels: usize) -> impl Iterator<Item = usize> {
        (0..channels).flat_map(move |channel| {
            (0..self.area()).map(move |at| 4 * (self.offset + at * self.quads) + channel)
        })
    }
}

impl Literal for View {
    fn wgsl(&self) -> String {
        let start = HEADER + self.offset;
        format!("View({start}, {}, {}, {})", self.stride, self.size.wgsl(), self.quads)
    }
}

/// An image or the features, on its way from a row of input to a view.
pub(crate) struct Input {
    pub pixels: Pixels,
    /// Elements of its type before it in a row.
    pub offset: usize,
    pub channels: usize,
    pub view: View,
}

pub(crate) struct Layer {
    pub input: View,
    pub output: View,
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    /// Its first quad among the parameters.
    pub start: usize,
    /// Its first quad among the noise factors: one for each row of its matrix, then each column.
    pub noise_start: usize,
    pub tensors: swiftq_nn::Layer,
    /// Its units come in shares of this many, each padded to whole quads.
    pub share: usize,
    pub is_output: bool,
    /// The row of its matrix for each canonical input.
    rows: Vec<usize>,
}

impl Layer {
    /// Quads under its window.
    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1] * self.input.quads
    }

    /// Quads in its matrix.
    pub fn quads(&self) -> usize {
        4 * (self.taps() + 1) * self.output.quads
    }

    pub fn units(&self) -> usize {
        self.tensors.weight.shape[0]
    }

    pub fn shares_bias(&self) -> bool {
        self.tensors.bias.range.len() < self.units()
    }

    /// The column of its matrix for each unit.
    fn columns(&self) -> impl Iterator<Item = usize> + use<> {
        let share = self.share;
        (0..self.units()).map(move |unit| unit / share * share.next_multiple_of(4) + unit % share)
    }

    fn noise_quads(&self) -> usize {
        self.tensors.sigma.as_ref().map_or(0, |_| self.taps() + 1 + self.output.quads)
    }
}

#[derive(Default)]
pub(crate) struct Layout {
    /// Quads in a row of each array of activations. The last is the network's output.
    pub arrays: Vec<usize>,
    pub inputs: Vec<Input>,
    pub layers: Vec<Layer>,
    /// Floats in a row of input.
    pub row_floats: usize,
    /// Bytes in a row of input.
    pub row_bytes: usize,
    /// Quads of parameters, noise scales aside.
    pub means: usize,
    /// Quads from a noisy weight to its scale.
    pub sigma_shift: usize,
    /// Quads of noise factors for one copy of the weights.
    pub factors: usize,
    /// Where each output lies in a row of the last array, in floats.
    pub outputs: Vec<usize>,
}

const DENSE: Conv = Conv { channels: 0, kernel: [1; 2], stride: [1; 2], padding: [0; 2] };

impl Layout {
    pub fn new(architecture: &Architecture) -> Self {
        let mut layout = Self::default();
        let mut tensors = architecture.layers().into_iter();
        let (mut input, mut rows) = layout.add_inputs(architecture, &mut tensors);

        let groups = architecture.outputs.len();
        for (i, (&width, tensors)) in architecture.hidden.iter().zip(&mut tensors).enumerate() {
            let shares = if i + 1 == architecture.hidden.len() { groups } else { 1 };
            let output = layout.add_array([1; 2], shares * (width / shares).div_ceil(4));
            let layer = layout.add_layer([input, output], DENSE, tensors, rows);
            layer.share = width / shares;
            (input, rows) = (output, layer.columns().collect());
        }

        let shares = if architecture.hidden.is_empty() { 1 } else { groups };
        rows.truncate(rows.len() / shares);
        input.quads /= shares;
        let quads = architecture.outputs.iter().map(|width| width.div_ceil(4)).sum();
        let mut output = layout.add_array([1; 2], quads);
        for (i, (&width, tensors)) in architecture.outputs.iter().zip(tensors).enumerate() {
            input.offset = i % shares * input.quads;
            output.quads = width.div_ceil(4);
            layout.add_layer([input, output], DENSE, tensors, rows.clone()).is_output = true;
            layout.outputs.extend(output.floats(width));
            output.offset += output.quads;
        }
        layout
    }

    /// Lays out the images and the features. Returns the array where they meet, and the place in
    /// it of each input of the first dense layer.
    fn add_inputs(
        &mut self,
        architecture: &Architecture,
        tensors: &mut impl Iterator<Item = swiftq_nn::Layer>,
    ) -> (View, Vec<usize>) {
        let features = architecture.features;
        let ends = architecture.images.iter().filter_map(|image| image.shapes().last());
        let quads: usize = ends.map(|[channels, y, x]| y * x * channels.div_ceil(4)).sum();
        let joined = self.add_array([1; 2], quads + features.div_ceil(4));
        let (mut offset, mut places) = (0, Vec::new());

        for image in &architecture.images {
            let [channels, height, width] = image.shape;
            let mut input = self.add_array([height, width], channels.div_ceil(4));
            self.add_input(image.pixels, channels, input);
            let steps = image.convs.iter().zip(image.shapes().skip(1)).zip(&mut *tensors);
            for (i, ((&conv, [channels, y, x]), tensors)) in steps.enumerate() {
                let (size, quads) = ([y, x], channels.div_ceil(4));
                let output = if i + 1 < image.convs.len() {
                    self.add_array(size, quads)
                } else {
                    let end = View { offset, size, quads, ..joined };
                    places.extend(end.floats(channels));
                    offset += end.area() * quads;
                    end
                };
                let window = View { size: conv.kernel, ..input };
                let rows = window.floats(tensors.weight.shape[1]).collect();
                self.add_layer([input, output], conv, tensors, rows);
                input = output;
            }
        }
        if features > 0 {
            let view = View { offset, quads: features.div_ceil(4), ..joined };
            self.add_input(Pixels::Floats, features, view);
            places.extend(view.floats(features));
        }
        (joined, places)
    }

    fn add_array(&mut self, size: [usize; 2], quads: usize) -> View {
        let stride = size[0] * size[1] * quads;
        self.arrays.push(stride);
        View { array: self.arrays.len() - 1, offset: 0, stride, size, quads }
    }

    fn add_input(&mut self, pixels: Pixels, channels: usize, view: View) {
        let end = if pixels == Pixels::Floats { &mut self.row_floats } else { &mut self.row_bytes };
        self.inputs.push(Input { pixels, offset: *end, channels, view });
        *end += channels * view.area();
    }

    fn add_layer(
        &mut self,
        [input, output]: [View; 2],
        conv: Conv,
        tensors: swiftq_nn::Layer,
        rows: Vec<usize>,
    ) -> &mut Layer {
        let Conv { kernel, stride, padding, .. } = conv;
        let layer = Layer {
            input,
            output,
            kernel,
            // A stride past the padded image is never taken, and would only widen the gradient.
            stride: [0, 1].map(|axis| stride[axis].min(input.size[axis] + 2 * padding[axis])),
            padding,
            start: self.means,
            noise_start: self.factors,
            share: tensors.weight.shape[0],
            tensors,
            is_output: false,
            rows,
        };
        self.means += layer.quads();
        self.factors += layer.noise_quads();
        self.sigma_shift += layer.tensors.sigma.as_ref().map_or(0, |_| layer.quads());
        self.layers.push(layer);
        let last = self.layers.len() - 1;
        &mut self.layers[last]
    }

    /// Quads in one copy of the parameters.
    pub fn parameters(&self) -> usize {
        self.means + self.sigma_shift
    }

    /// Quads in a row of output.
    pub fn output_quads(&self) -> usize {
        self.arrays[self.arrays.len() - 1]
    }

    /// Calls `visit` with each parameter's index in the canonical buffer and on the device.
    pub fn for_each_parameter(&self, mut visit: impl FnMut(usize, usize)) {
        for layer in &self.layers {
            let mut place = |tensor: &Tensor, rows: &[usize], shift: usize| {
                let units = tensor.range.clone().step_by(rows.len()).zip(layer.columns());
                for (first, column) in units {
                    for (i, row) in rows.iter().enumerate() {
                        let row_start = layer.start + shift + row * layer.output.quads;
                        visit(first + i, 4 * row_start + column);
                    }
                }
            };
            let (tensors, bias_row) = (&layer.tensors, 4 * layer.taps());
            place(&tensors.weight, &layer.rows, 0);
            place(&tensors.bias, &[bias_row], 0);
            if let Some([gain, shift]) = &tensors.norm {
                place(gain, &[bias_row + 1], 0);
                place(shift, &[bias_row + 2], 0);
            }
            if let Some([weight, bias]) = &tensors.sigma {
                place(weight, &layer.rows, self.sigma_shift);
                place(bias, &[bias_row], self.sigma_shift);
            }
        }
    }

    /// Spreads the canonical noise factors of one copy of the weights over zeroed `out`.
    pub fn place_noise(&self, mut factors: impl Iterator<Item = f32>, out: &mut [f32]) {
        for layer in self.layers.iter().filter(|layer| layer.tensors.sigma.is_some()) {
            let (out, bias_row) = (&mut out[4 * layer.noise_start..], 4 * layer.taps());
            out[bias_row] = 1.0;
            let columns = layer.columns().map(|column| bias_row + 4 + column);
            for (place, factor) in layer.rows.iter().copied().chain(columns).zip(&mut factors) {
                out[place] = factor;
            }
        }
    }

    /// The start of every shader about `layer`.
    pub fn shader(&self, layer: &Layer) -> Shader {
        Shader::new()
            .constant("IN", layer.input)
            .constant("OUT", layer.output)
            .constant("KERNEL", layer.kernel)
            .constant("STRIDE", layer.stride)
            .constant("PADDING", layer.padding)
            .constant("START", layer.start)
            .constant("PARAMETERS", self.parameters())
            .constant("NOISY", layer.tensors.sigma.is_some())
            .constant("SIGMA_SHIFT", self.sigma_shift)
            .constant("NOISE_START", layer.noise_start)
            .constant("FACTORS", self.factors)
            .code(shader!("layer"))
    }
}
