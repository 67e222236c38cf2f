//! A network as a list of nodes, which the CPU, the GPU and an export each lower in one loop.

use rand::Rng;

use crate::shape::{Conv, Pixels, Shape, saturating_product};
use crate::tensors::{Init, Layer, Tensor};

/// What follows a layer's weighted sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// Nothing.
    None,
    /// ReLU.
    Relu,
    /// LayerNorm over each item's channels, with epsilon 1e-5 and a learned gain and shift, and
    /// then ReLU.
    NormRelu,
}

/// The choices for a dense layer.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// What follows its sums.
    pub activation: Activation,
    /// Whether its weights have factorised Gaussian noise while they train.
    pub noisy: bool,
    /// Whether one bias serves all its outputs.
    pub shared_bias: bool,
}

/// Weighted sums and their activation, which every device computes as one step.
#[derive(Clone, Debug, PartialEq)]
pub struct Affine {
    /// A convolution's window, or `None` for a dense layer.
    pub window: Option<Conv>,
    /// What follows the sums.
    pub activation: Activation,
    /// Its tensors.
    pub layer: Layer,
}

/// What a node computes.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A part of a row of [`Inputs`](crate::Inputs), in channel, row, column order.
    Input {
        /// Whether it is among the floats or the bytes.
        pixels: Pixels,
        /// The elements of that type before it.
        start: usize,
    },
    /// An item for each code in a row of [`Inputs`](crate::Inputs): that row of this table.
    Embed(Tensor),
    /// A convolution or a dense layer.
    Affine(Box<Affine>),
    /// The greatest value of each channel under each place of this window. The gradient goes to the
    /// first item that has it.
    MaxPool(Conv),
    /// Its inputs side by side as one item, each in channel, row, column order.
    Concat,
    /// One of the equal shares of a dense layer's channels.
    Slice {
        /// Its first channel.
        start: usize,
    },
    /// The mean of each channel over a convolution's items, and then the greatest of each.
    Pool,
    /// Scores for a convolution's items, from a dense layer that holds a number for each output
    /// and then the queries. Output `i * queries + q` also gets item `i` times query `q`, divided
    /// by the root of their length.
    Score {
        /// The scores that each item gets.
        queries: usize,
    },
    /// A state `h` that is carried from row to row (a GRU, Cho et al. 2014).
    ///
    /// It reads four values: the sums `x` of its input's layer, the sums `u` of a layer that reads the
    /// state before the row, that state, and a *link*. The sums come in thirds, and
    ///
    /// ```text
    /// z = σ(x₂ + u₂)    r = σ(x₃ + u₃)    h' = h + z (tanh(x₁ + r u₁) - h)
    /// ```
    ///
    /// The state and the link end a row of floats. A link of 0 begins a *sequence* from that state.
    /// With a link of 1, the state that the row above reached takes its place.
    Cell,
}

/// One value of a network, and how it is computed from earlier ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// The places in [`Graph::nodes`] of what it reads.
    pub inputs: Vec<usize>,
    /// The shape of its value.
    pub shape: Shape,
    /// Whether it depends on any parameter, and so needs a gradient.
    pub learns: bool,
    /// Whether all of it that learns came out of a ReLU. Its zeros then need no gradient.
    pub rectified: bool,
}

/// A network: nodes in an order in which they can be computed, some of which are its outputs.
///
/// Each method that adds a node gives its place, and panics if its input is of the wrong kind.
/// Every value but an output must be read. It may be read any number of times, unless it has gone
/// into a [`concat`](Self::concat) or been [`split`](Self::split).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    nodes: Vec<Node>,
    outputs: Vec<usize>,
    floats: usize,
    bytes: usize,
    codes: usize,
    parameters: usize,
}

impl Graph {
    /// Adds the next part of a row of input.
    pub fn input(&mut self, pixels: Pixels, shape: Shape) -> usize {
        let end = if pixels == Pixels::Floats { &mut self.floats } else { &mut self.bytes };
        let start = std::mem::replace(end, *end + shape.size());
        self.push(Op::Input { pixels, start }, &[], shape)
    }

    /// Adds the graph's one table, of `[rows, width]`, in which each of `codes` inputs names a row.
    /// It must come before any layer, and only a [`concat`](Self::concat) may read it.
    pub fn embed(&mut self, name: &str, codes: usize, table: [usize; 2]) -> usize {
        assert!(self.parameters == 0 && codes > 0);
        self.codes = codes;
        let tensor = self.tensor(format!("{name}.weight"), &table);
        self.push(Op::Embed(tensor), &[], Shape { items: [1, codes], channels: table[1] })
    }

    /// Adds a convolution over an input, a convolution or a max pool. It must end in a ReLU.
    pub fn conv(&mut self, name: &str, input: usize, conv: Conv, activation: Activation) -> usize {
        let Node { op, shape, .. } = &self.nodes[input];
        assert!(matches!(op, Op::Input { .. }) || self.nodes[input].window().is_some());
        assert!(activation != Activation::None && !conv.is_max_pool());
        assert!(self.readers(input).all(|reader| reader.window().is_some()));
        let output = conv.output(shape.image()).expect("the window fits its input");
        let weights = [conv.channels, shape.channels, conv.kernel[0], conv.kernel[1]];
        let layer =
            self.layer(name, &weights, Style { activation, noisy: false, shared_bias: false });
        let affine = Affine { window: Some(conv), activation, layer };
        self.push(Op::Affine(affine.into()), &[input], Shape::of_image(output))
    }

    /// Adds a max pool over a convolution or another max pool. It may be read as a convolution is.
    pub fn max_pool(&mut self, input: usize, window: Conv) -> usize {
        assert!(self.nodes[input].window().is_some() && window.is_max_pool());
        assert!(self.readers(input).all(|reader| reader.window().is_some()));
        let output = window.output(self.nodes[input].shape.image()).expect("the window fits");
        self.push(Op::MaxPool(window), &[input], Shape::of_image(output))
    }

    /// Sums up the items of a convolution that no other convolution reads. Only a
    /// [`concat`](Self::concat) may read the result.
    pub fn pool(&mut self, input: usize) -> usize {
        let channels = self.items(input).channels;
        self.push(Op::Pool, &[input], Shape::flat(2 * channels))
    }

    /// The shape of a convolution whose items are to be pooled or scored.
    fn items(&self, conv: usize) -> Shape {
        assert!(self.nodes[conv].window().is_some());
        assert!(self.readers(conv).all(|reader| reader.window().is_none()));
        self.nodes[conv].shape
    }

    /// Joins layers, pools, an embedding and flat inputs of floats, which nothing else may read.
    pub fn concat(&mut self, inputs: &[usize]) -> usize {
        for &input in inputs {
            let Node { op, shape, .. } = &self.nodes[input];
            let is_flat =
                matches!(op, Op::Input { pixels: Pixels::Floats, .. }) && shape.items == [1; 2];
            assert!(
                (is_flat || matches!(op, Op::Affine(_) | Op::MaxPool(_) | Op::Embed(_) | Op::Pool))
                    && self.readers(input).count() == 0
            );
        }
        let width = inputs.iter().map(|&input| self.nodes[input].shape.size()).sum();
        self.push(Op::Concat, inputs, Shape::flat(width))
    }

    /// Adds a dense layer over a concatenation, a dense layer or a share of one.
    pub fn dense(&mut self, name: &str, input: usize, width: usize, style: Style) -> usize {
        let node = &self.nodes[input];
        assert!(!matches!(node.op, Op::Input { .. } | Op::Embed(_) | Op::Pool));
        assert!(node.window().is_none());
        assert!(!style.shared_bias || style.activation != Activation::NormRelu);
        let layer = self.layer(name, &[width, node.shape.channels], style);
        let affine = Affine { window: None, activation: style.activation, layer };
        self.push(Op::Affine(affine.into()), &[input], Shape::flat(width))
    }

    /// Adds the graph's one [cell](Op::Cell), with its two dense layers and the last floats of input.
    /// Its `width` is a multiple of 16. Only dense layers may read it, and it ends a row of output.
    pub fn cell(&mut self, name: &str, input: usize, width: usize) -> usize {
        assert!(self.state().is_none() && width.is_multiple_of(16));
        let plain = Style { activation: Activation::None, noisy: false, shared_bias: false };
        let gates = self.dense(&format!("{name}.input"), input, 3 * width, plain);
        let before = self.input(Pixels::Floats, Shape::flat(width));
        let before = self.concat(&[before]);
        let recurring = self.dense(&format!("{name}.state"), before, 3 * width, plain);
        let link = self.input(Pixels::Floats, Shape::flat(1));
        self.push(Op::Cell, &[gates, recurring, before, link], Shape::flat(width))
    }

    /// Cuts a dense layer that nothing reads yet into equal shares.
    pub fn split(&mut self, input: usize, shares: usize) -> Vec<usize> {
        let (node, width) = (&self.nodes[input], self.nodes[input].shape.channels / shares);
        assert!(node.affine().is_some() && node.window().is_none());
        assert!(shares * width == node.shape.channels && self.readers(input).count() == 0);
        let slice =
            |share| self.push(Op::Slice { start: share * width }, &[input], Shape::flat(width));
        (0..shares).map(slice).collect()
    }

    /// Adds a dense layer whose value comes next in a row of output.
    pub fn output(&mut self, name: &str, input: usize, width: usize, style: Style) {
        assert!(style.activation == Activation::None);
        let node = self.dense(name, input, width, style);
        self.outputs.push(node);
    }

    /// Adds an [`output`](Self::output) whose first numbers also hold `queries` [scores](Op::Score)
    /// for each of the `items`, which are a convolution that no other convolution reads.
    pub fn scores(
        &mut self,
        name: &str,
        [input, items]: [usize; 2],
        [width, queries]: [usize; 2],
        style: Style,
    ) {
        let shape = self.items(items);
        assert!(style.activation == Activation::None && shape.count() * queries <= width);
        let asking = self.dense(name, input, width + queries * shape.channels, style);
        let node = self.push(Op::Score { queries }, &[items, asking], Shape::flat(width));
        self.outputs.push(node);
    }

    fn push(&mut self, op: Op, inputs: &[usize], shape: Shape) -> usize {
        let is_taken = |&input: &usize| {
            let excludes = |reader: &Node| match reader.op {
                Op::Slice { .. } => !matches!(op, Op::Slice { .. }),
                _ => reader.op == Op::Concat,
            };
            self.outputs.contains(&input) || self.readers(input).any(excludes)
        };
        assert!(!inputs.iter().any(is_taken));
        let learning = || inputs.iter().map(|&input| &self.nodes[input]).filter(|node| node.learns);
        let (learns, rectified) = match &op {
            Op::Affine(affine) => (true, affine.activation != Activation::None),
            Op::Embed(_) | Op::Score { .. } | Op::Cell => (true, false),
            _ => (learning().count() > 0, learning().all(|node| node.rectified)),
        };
        self.nodes.push(Node { op, inputs: inputs.into(), shape, learns, rectified });
        self.nodes.len() - 1
    }

    fn layer(&mut self, name: &str, weights: &[usize], style: Style) -> Layer {
        let mut tensor = |suffix, shape: &[usize]| self.tensor(format!("{name}.{suffix}"), shape);
        let biases = &[if style.shared_bias { 1 } else { weights[0] }];
        let is_normed = style.activation == Activation::NormRelu;
        Layer {
            weight: tensor("weight", weights),
            bias: tensor("bias", biases),
            norm: is_normed.then(|| [tensor("norm_gain", biases), tensor("norm_shift", biases)]),
            sigma: style
                .noisy
                .then(|| [tensor("weight_sigma", weights), tensor("bias_sigma", biases)]),
        }
    }

    fn tensor(&mut self, name: String, shape: &[usize]) -> Tensor {
        let start = self.parameters;
        self.parameters = start.saturating_add(saturating_product(shape));
        Tensor { name, shape: shape.into(), range: start..self.parameters }
    }

    /// Every node, after all that it reads.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The places of the nodes that stand side by side in a row of output.
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    /// The place of its cell, if it has one.
    pub fn state(&self) -> Option<usize> {
        self.nodes.iter().position(|node| node.op == Op::Cell)
    }

    /// Whether the node at this place is the layer that reads a cell's state, and so runs a row at a time.
    pub fn is_recurring(&self, node: usize) -> bool {
        self.readers(node).any(|reader| reader.op == Op::Cell && reader.inputs[1] == node)
    }

    /// The places of the last layers: those in whose parameters the outputs are linear.
    pub fn last_layers(&self) -> impl Iterator<Item = usize> {
        self.outputs.iter().map(|&output| match &self.nodes[output] {
            Node { op: Op::Score { .. }, inputs, .. } => inputs[1],
            _ => output,
        })
    }

    /// The nodes that read the one at this place.
    pub fn readers(&self, node: usize) -> impl Iterator<Item = &Node> {
        self.nodes[node..].iter().filter(move |reader| reader.inputs.contains(&node))
    }

    /// The tensors of each convolution and dense layer.
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.nodes.iter().filter_map(|node| Some(&node.affine()?.layer))
    }

    /// The table of its embedding, if it has one. That is the first tensor.
    pub fn table(&self) -> Option<&Tensor> {
        self.nodes
            .iter()
            .find_map(|node| if let Op::Embed(table) = &node.op { Some(table) } else { None })
    }

    /// Every tensor, in the order of the flat buffer of parameters.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.table().into_iter().chain(self.layers().flat_map(Layer::tensors))
    }

    /// The length of the flat buffer of parameters.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// Floats in a row of input.
    pub fn input_floats(&self) -> usize {
        self.floats
    }

    /// Bytes in a row of input.
    pub fn input_bytes(&self) -> usize {
        self.bytes
    }

    /// Codes in a row of input.
    pub fn input_codes(&self) -> usize {
        self.codes
    }

    /// Floats in a row of output: the outputs, and then any state, which gets no gradient there.
    pub fn output_width(&self) -> usize {
        let parts = self.outputs.iter().copied().chain(self.state());
        parts.map(|node| self.nodes[node].shape.channels).sum()
    }

    /// Draws a flat buffer of parameters.
    pub fn initialise(&self, init: Init, rng: &mut impl Rng) -> Vec<f32> {
        let mut parameters = vec![0.0; self.parameters];
        if let Some(table) = self.table() {
            // As small as the weights of a one-hot input, so that a code never seen says little.
            table.draw((3.0 / table.shape[0] as f32).sqrt(), rng, &mut parameters);
        }
        for Affine { activation, layer, .. } in self.nodes.iter().filter_map(Node::affine) {
            let is_linear = init == Init::He && *activation == Activation::None;
            layer.initialise(if is_linear { Init::LeCun } else { init }, rng, &mut parameters);
        }
        if let Some(Node { inputs, .. }) = self.state().map(|cell| &self.nodes[cell]) {
            let input = self.nodes[inputs[0]].affine().expect("a cell reads a layer");
            input.layer.initialise_gates(&mut parameters);
        }
        parameters
    }
}

impl Node {
    /// Its op, if that is a convolution or a dense layer.
    pub fn affine(&self) -> Option<&Affine> {
        if let Op::Affine(affine) = &self.op { Some(affine) } else { None }
    }

    /// Its window, if it is a convolution or a max pool.
    pub fn window(&self) -> Option<Conv> {
        if let Op::MaxPool(window) = self.op { Some(window) } else { self.affine()?.window }
    }
}
