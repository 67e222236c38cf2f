//! The usual shape of network, as saved files describe it, and the [`Graph`] that it stands for.

use serde::{Deserialize, Serialize};

use crate::graph::{Activation, Graph, Style};
use crate::shape::{Conv, Pixels, Shape, saturating_product};

/// An image input and the convolutions that read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// `[channels, height, width]`, which is also its order in a row of input.
    pub shape: [usize; 3],
    /// Its element type.
    pub pixels: Pixels,
    /// A convolution, and then any more of them and any max pools.
    pub convs: Vec<Conv>,
}

/// An input of floats whose rows are things of one kind, and the layers that each row goes through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowSet {
    /// `[columns, rows]`, which is also its order in a row of input.
    pub shape: [usize; 2],
    /// The widths of at least one layer.
    pub widths: Vec<usize>,
    /// The [scores](crate::Op::Score) that each row adds to the last output group, if any.
    pub scores: usize,
}

/// A table whose rows stand for labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Embedding {
    /// The codes in a row of input, each of which names a row of the table.
    pub codes: usize,
    /// The rows of the table.
    pub rows: usize,
    /// The numbers in each.
    pub width: usize,
}

/// A [cell](crate::Op::Cell) before the last hidden layer.
///
/// It adds to the end of a row of floats: the cues, a state, and a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recurrence {
    /// The numbers in its state, which is a multiple of 16.
    pub width: usize,
    /// Further plain inputs, which the first dense layer reads just before the features.
    pub cues: usize,
}

/// A network: convolutions over each image, then dense layers over their flattened results
/// (each in channel, row, column order), the pooled rows of each set, the embedding, and the features.
///
/// Every layer but the last is followed by LayerNorm, if that is on, and then ReLU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    /// The image inputs.
    pub images: Vec<Image>,
    /// The sets of rows, which follow the images. At most one may have scores.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<RowSet>,
    /// The inputs that are labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub embedding: Option<Embedding>,
    /// The count of plain inputs.
    pub features: usize,
    /// The widths of the hidden dense layers.
    pub hidden: Vec<usize>,
    /// What lets it remember earlier rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recurrence: Option<Recurrence>,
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

impl Architecture {
    /// The most parameters that a network may have.
    pub const MAX_PARAMETERS: usize = 1 << 28;
    /// The greatest width, side or count of channels.
    pub const MAX_WIDTH: usize = 1 << 24;
    /// The most numbers in a cell's state.
    pub const MAX_STATE: usize = 1024;
    /// The most layers that a network may have.
    pub const MAX_LAYERS: usize = 256;

    /// Says what is wrong, if anything. Everything else in this crate assumes that this passes.
    pub fn check(&self) -> Result<(), String> {
        let convs = || self.images.iter().flat_map(|image| &image.convs);
        let shared = || self.sets.iter().flat_map(|set| &set.widths);
        let flat = self.hidden.len() + self.outputs.len();
        if convs().count() + shared().count() + flat > Self::MAX_LAYERS {
            return Err(format!("a network may have at most {} layers", Self::MAX_LAYERS));
        }
        let mut sizes = (self.hidden.iter().chain(&self.outputs).copied())
            .chain(self.images.iter().flat_map(|image| image.shape))
            .chain(convs().flat_map(|conv| [conv.kernel, conv.stride].concat()))
            .chain(convs().filter(|conv| !conv.is_max_pool()).map(|conv| conv.channels))
            .chain(self.recurrence.iter().flat_map(|cell| [cell.width, cell.cues]))
            .chain(self.sets.iter().flat_map(
                |RowSet { shape: [columns, rows], widths, .. }| {
                    widths.iter().chain([columns]).map(|width| width.saturating_mul(*rows))
                },
            ))
            .chain(self.embedding.iter().flat_map(|table| {
                [table.codes, table.rows, table.width, table.codes.saturating_mul(table.width)]
            }));
        if sizes.any(|size| !(1..=Self::MAX_WIDTH).contains(&size))
            || self.features > Self::MAX_WIDTH
        {
            return Err(format!("every size in a network must be from 1 to {}", Self::MAX_WIDTH));
        }
        for image in &self.images {
            image.check()?;
        }
        let has_arrays = !(self.images.is_empty() && self.sets.is_empty());
        let has_inputs = has_arrays || self.embedding.is_some() || self.features > 0;
        let Some(&last) = self.outputs.last().filter(|_| has_inputs) else {
            return Err("a network needs inputs and outputs".into());
        };
        let misfits =
            |set: &RowSet| set.widths.is_empty() || set.scores.saturating_mul(set.shape[1]) > last;
        if self.sets.iter().any(misfits)
            || self.sets.iter().filter(|set| set.scores > 0).count() > 1
        {
            return Err("each set needs layers, and one alone may score the last outputs".into());
        }
        if self.hidden.last().is_some_and(|width| width % self.outputs.len() != 0) {
            return Err("the last hidden layer must divide evenly among the output groups".into());
        }
        if self.recurrence.is_some_and(|cell| {
            cell.width % 16 != 0 || cell.width > Self::MAX_STATE || self.hidden.is_empty()
        }) {
            return Err(format!(
                "a state needs a multiple of 16 numbers up to {}, and a hidden layer to read it",
                Self::MAX_STATE
            ));
        }
        let (count, limit) = (self.graph().parameters(), Self::MAX_PARAMETERS);
        if count > limit {
            return Err(format!("the network has {count} parameters, and the limit is {limit}"));
        }
        Ok(())
    }

    /// Its graph. The tensors are `embedding.weight`, every image's convolutions, such as `image0.conv1.weight`, then
    /// every set's layers, such as `set0.layer1.weight`, then the hidden layers, such as `dense0.bias`, with any `cell` before the last, and then the output groups, from `output0`.
    pub fn graph(&self) -> Graph {
        let mut graph = Graph::default();
        let activation = if self.layer_norm { Activation::NormRelu } else { Activation::Relu };
        let labels = self
            .embedding
            .map(|Embedding { codes, rows, width }| graph.embed("embedding", codes, [rows, width]));
        let mut parts = Vec::new();
        for (i, image) in self.images.iter().enumerate() {
            let mut x = graph.input(image.pixels, Shape::of_image(image.shape));
            for (j, &conv) in image.convs.iter().enumerate() {
                x = match conv.is_max_pool() {
                    true => graph.max_pool(x, conv),
                    false => graph.conv(&format!("image{i}.conv{j}"), x, conv, activation),
                };
            }
            parts.push(x);
        }
        let mut scored = None;
        for (i, &RowSet { shape: [columns, rows], ref widths, scores }) in
            self.sets.iter().enumerate()
        {
            let mut x = graph.input(Pixels::Floats, Shape { items: [rows, 1], channels: columns });
            for (j, &channels) in widths.iter().enumerate() {
                let conv = Conv::over_cells(channels, 1);
                x = graph.conv(&format!("set{i}.layer{j}"), x, conv, activation);
            }
            parts.push(graph.pool(x));
            scored = scored.or((scores > 0).then_some((x, scores)));
        }
        parts.extend(labels);
        let mut flat = |count| (count > 0).then(|| graph.input(Pixels::Floats, Shape::flat(count)));
        let features = flat(self.features);
        parts.extend(flat(self.recurrence.map_or(0, |cell| cell.cues)).into_iter().chain(features));
        let mut x = graph.concat(&parts);
        let hidden = Style { activation, noisy: self.noisy, shared_bias: false };
        for (i, &width) in self.hidden.iter().enumerate() {
            if let Some(cell) = self.recurrence.filter(|_| i + 1 == self.hidden.len()) {
                x = graph.cell("cell", x, cell.width);
            }
            x = graph.dense(&format!("dense{i}"), x, width, hidden);
        }
        let groups = self.outputs.len();
        let is_split = groups > 1 && !self.hidden.is_empty();
        let shares = if is_split { graph.split(x, groups) } else { vec![x; groups] };
        let last =
            Style { activation: Activation::None, shared_bias: self.shared_output_bias, ..hidden };
        for (i, (&width, share)) in self.outputs.iter().zip(shares).enumerate() {
            let name = &format!("output{i}");
            match scored.filter(|_| i + 1 == groups) {
                Some((rows, scores)) => graph.scores(name, [share, rows], [width, scores], last),
                None => graph.output(name, share, width, last),
            }
        }
        graph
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
        if self.convs.first().is_none_or(Conv::is_max_pool) {
            Err("the first layer over an image must be a convolution".into())
        } else if self.convs.iter().any(overpadded) {
            Err("each convolution needs less padding than its kernel".into())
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
