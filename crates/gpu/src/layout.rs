//! Where a network's numbers lie on the device.
//!
//! Channels come last and are padded with zeros to whole quads, so every load is four floats wide.
//! A layer's weights are a matrix of inputs by outputs, with four more rows: the bias, LayerNorm's
//! gain and shift, and padding. Noise scales follow the last layer, and repeat that shape from the
//! first noisy layer on.

use swiftq_nn::{Activation, Conv, Pixels, Tensor};

use crate::kernel::{Literal, Shader, shader};

/// Quads before an array's first row. They stay zero, and keep the rows on cache lines.
pub(crate) const HEADER: usize = 8;

/// An image within each row of an array of activations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View {
    /// An index into [`DeviceLayout::arrays`].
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
    pub fn floats(self, channels: usize) -> impl Iterator<Item = usize> {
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

pub(crate) struct DeviceLayer {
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
    pub activation: Activation,
    /// Whether its input needs a gradient, and how many of its leading quads came out of a ReLU.
    pub input_learns: bool,
    pub gated: usize,
    /// The row of its matrix for each canonical input.
    pub rows: Vec<usize>,
}

impl DeviceLayer {
    /// Quads under its window.
    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1] * self.input.quads
    }

    /// Quads in its matrix.
    pub fn quads(&self) -> usize {
        4 * (self.taps() + 1) * self.output.quads
    }

    /// The column of its matrix for each unit.
    pub fn columns(&self) -> impl Iterator<Item = usize> + use<> {
        let share = self.share;
        (0..self.tensors.units())
            .map(move |unit| unit / share * share.next_multiple_of(4) + unit % share)
    }

    pub fn noise_quads(&self) -> usize {
        self.tensors.sigma.as_ref().map_or(0, |_| self.taps() + 1 + self.output.quads)
    }
}

/// A pool of a convolution's items, whole or under a window, or their scores.
pub(crate) struct ItemOp {
    /// The count of layers that come before it.
    pub after: usize,
    pub items: View,
    pub channels: usize,
    pub output: View,
    /// For a max pool.
    pub window: Option<Conv>,
    /// For scores: the layer that asks, the count of outputs and the count of queries.
    pub asking: Option<(View, [usize; 2])>,
}

/// A recurrent cell.
pub(crate) struct DeviceCell {
    /// The index of the layer that reads its state.
    pub layer: usize,
    pub gates: View,
    pub link: View,
    /// The state after each row, and its copy among the outputs.
    pub state: View,
    pub copy: View,
}

#[derive(Default)]
pub(crate) struct DeviceLayout {
    /// Quads in a row of each array of activations.
    pub arrays: Vec<usize>,
    /// The array of the network's outputs.
    pub output_array: usize,
    pub inputs: Vec<Input>,
    /// Where the embedding goes, and its table, whose rows come first among the parameters.
    pub table: Option<(View, Tensor)>,
    pub layers: Vec<DeviceLayer>,
    pub item_ops: Vec<ItemOp>,
    pub cell: Option<DeviceCell>,
    /// Floats in a row of input.
    pub row_floats: usize,
    /// Bytes in a row of input.
    pub row_bytes: usize,
    /// Codes in a row of input.
    pub row_codes: usize,
    /// Quads of parameters, noise scales aside.
    pub means: usize,
    /// Quads from a noisy weight to its scale.
    pub sigma_shift: usize,
    /// Quads of noise factors for one pass.
    pub factors: usize,
    /// Where each output lies in a row of its array, in floats.
    pub outputs: Vec<usize>,
}

impl DeviceLayout {
    /// Quads in one copy of the parameters.
    pub fn parameters(&self) -> usize {
        self.means + self.sigma_shift
    }

    /// The rows of the table, and the quads in each.
    pub fn table_shape(&self) -> [usize; 2] {
        self.table.as_ref().map_or([0; 2], |(view, table)| [table.shape[0], view.quads])
    }

    pub fn table_quads(&self) -> usize {
        self.table_shape().iter().product()
    }

    /// The cell whose state this layer reads, if any.
    pub fn cell_at(&self, layer: usize) -> Option<&DeviceCell> {
        self.cell.as_ref().filter(|cell| cell.layer == layer)
    }

    /// Whether any layer or item op from these indices on reads `view`. Its gradient comes first.
    pub fn is_read(&self, view: View, layer: usize, item_op: usize) -> bool {
        let layers = self.layers[layer..].iter().map(|layer| layer.input);
        let mut inputs = layers.chain(self.item_ops[item_op..].iter().map(|op| op.items));
        inputs.any(|input| (input.array, input.offset) == (view.array, view.offset))
    }

    /// Quads in a row of output.
    pub fn output_quads(&self) -> usize {
        self.arrays[self.output_array]
    }

    /// Calls `visit` with each parameter's index in the canonical buffer and on the device.
    pub fn for_each_parameter(&self, mut visit: impl FnMut(usize, usize)) {
        if let Some((view, Tensor { shape, range, .. })) = &self.table {
            range.clone().for_each(|i| visit(i, 4 * view.quads * (i / shape[1]) + i % shape[1]));
        }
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

    /// Spreads the canonical noise factors of one pass over zeroed `out`.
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
    pub fn shader(&self, layer: &DeviceLayer) -> Shader {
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
