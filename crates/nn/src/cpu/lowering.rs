//! Turns a graph into a [`Program`]: a stage for each layer, and columns of the tape for each flat value.

use fearless_simd::Level;

use super::kernels::bf16::Bf16;
use super::kernels::gather::SPILL;
use super::kernels::matrix::{LANES, Span, lines};
use super::layout::{ParameterLayout, Section};
use super::ops::Columns;
use super::ops::cell::Cell;
use super::ops::conv::{Convolution, Flatten, Source};
use super::ops::copy::{Load, Store, Transfer};
use super::ops::dense::Dense;
use super::ops::embed::Lookup;
use super::ops::items::{Pool, Score};
use super::ops::max_pool::MaxPool;
use super::ops::patches::Window;
use super::program::{ImageOp, Program, TapeOp};
use super::stage::{Activations, Stage};
use crate::{Affine, Conv, Graph, Node, Op, Pixels, Precision, Shape};

/// The multiply-adds that make it worth looking for a patch among those already seen.
const WORK_PER_SEARCH: usize = 2048;
/// An input this wide is searched for zeros whatever made it, since it may be one-hot.
const WIDE: usize = 32;
/// A layer gains by bfloat16 from these counts of inputs and of multiply-adds in a row of a batch.
const BF16_INPUTS: usize = 64;
const BF16_WORK: usize = 50_000;

/// Where a node's value is.
#[derive(Clone, Default)]
struct Place {
    /// The index of an op on images.
    conv: Option<usize>,
    /// The columns of a flat value, and the graph's index of each: the engine puts channels last.
    columns: Columns,
    order: Vec<usize>,
}

struct Lowering<'a> {
    graph: &'a Graph,
    precision: Precision,
    program: Program,
    places: Vec<Place>,
    /// The noise factors of the layers so far.
    factors: usize,
}

pub fn lower(graph: &Graph, level: Level, precision: Precision) -> Program {
    let (layout, image_ops, flattens, loads, ops, stores): (ParameterLayout, _, _, _, _, _) =
        Default::default();
    let (tape_width, output_width, work) = Default::default();
    let program = Program {
        graph: graph.clone(),
        has_cell: graph.state().is_some(),
        level,
        layout,
        image_ops,
        convs: 0,
        flattens,
        loads,
        lookup: None,
        ops,
        stores,
        tape_width,
        output_width,
        work,
    };
    let places = vec![Place::default(); graph.nodes().len()];
    let mut lowering = Lowering { graph, precision, program, places, factors: 0 };
    // Convolutions read nothing from the tape, so they can all come first.
    let (convs, flat): (Vec<_>, Vec<_>) =
        (0..graph.nodes().len()).partition(|&node| graph.nodes()[node].window().is_some());
    let groups: Vec<_> = flat.chunk_by(|&a, &b| share_a_stage(graph, a, b)).collect();
    for group in convs.chunks(1).chain(groups.iter().copied()) {
        match &graph.nodes()[group[0]].op {
            Op::Affine(affine) => match affine.window {
                Some(conv) => lowering.conv(group[0], affine, conv),
                None => lowering.dense(group, &groups),
            },
            &Op::MaxPool(window) => lowering.max_pool(group[0], window),
            Op::Concat => lowering.concat(group[0]),
            Op::Pool => lowering.pool(group[0]),
            Op::Score { .. } => lowering.score(group[0]),
            Op::Cell => lowering.cell(group[0]),
            // These are read where they lie.
            Op::Input { .. } | Op::Embed(_) | Op::Slice { .. } => {}
        }
    }
    if let Some(cell) = graph.state() {
        let value = lowering.places[cell].columns.value;
        lowering.store(Columns { value, gradient: Span::default() });
    }
    lowering.program
}

/// The value that a layer reads a part of, and that part's first column.
fn source(graph: &Graph, layer: usize) -> (usize, usize) {
    let input = graph.nodes()[layer].inputs[0];
    match graph.nodes()[input].op {
        Op::Slice { start } => (graph.nodes()[input].inputs[0], start),
        _ => (input, 0),
    }
}

/// Whether a value holds floats from the input, whose last digits may be all that varies.
fn has_input_floats(graph: &Graph, node: usize) -> bool {
    match &graph.nodes()[node] {
        Node { op: Op::Concat, inputs, .. } => {
            inputs.iter().any(|&input| has_input_floats(graph, input))
        }
        node => matches!(node.op, Op::Input { pixels: Pixels::Floats, .. }),
    }
}

/// Neighbouring outputs that read one value are computed by one product.
fn share_a_stage(graph: &Graph, a: usize, b: usize) -> bool {
    [a, b]
        .iter()
        .all(|&node| graph.outputs().contains(&node) && graph.nodes()[node].affine().is_some())
        && source(graph, a).0 == source(graph, b).0
}

/// The graph's index of each number of a value that is stored with its channels last.
fn channels_last(Shape { items: [height, width], channels }: Shape) -> impl Iterator<Item = usize> {
    (0..height * width).flat_map(move |at| (0..channels).map(move |c| c * height * width + at))
}

/// The window of an op that reads another's output. That is an image of the numbers of patches,
/// which has one channel.
fn over_patches(input: Shape, conv: &Conv, search: bool) -> Window {
    Window::new(Shape { channels: 1, ..input }.image(), size_of::<u32>(), conv, search)
}

impl Lowering<'_> {
    /// The next `width` columns of the tape, with `spare` more that a copy may spill into.
    fn span(&mut self, width: usize, spare: usize) -> Span {
        let line = self.program.tape_width / LANES;
        self.program.tape_width += (width + spare).next_multiple_of(LANES);
        Span { line, width }
    }

    /// Adds a stage of these layers, which runs `uses` times for each row of a batch.
    fn stage(&mut self, layers: &[usize], order: &[usize], uses: usize, sparse: bool) -> Stage {
        let (graph, mut outputs) = (self.graph, 0);
        let affine = |node: usize| graph.nodes()[node].affine().expect("it is a layer");
        let sections = layers.iter().map(|&node| {
            let (layer, first) = (affine(node).layer.clone(), source(graph, node).1);
            let (rows, columns) = (first..first + layer.fan_in(), outputs..outputs + layer.units());
            let order = order[rows.clone()].iter().map(|&at| (at - first) as u32).collect();
            let noise = layer.sigma.is_some().then_some(self.factors);
            self.factors += noise.map_or(0, |_| rows.len() + columns.len());
            outputs = columns.end;
            Section {
                layer,
                rows,
                columns,
                order,
                noise,
                is_output: graph.last_layers().any(|last| last == node),
            }
        });
        let sections = sections.collect();
        let gated = graph.nodes()[source(graph, layers[0]).0].rectified;
        let activation = affine(layers[0]).activation;
        let (inputs, read) = (order.len(), source(graph, layers[0]).0);
        let is_wanted = match self.precision {
            Precision::F32 => false,
            Precision::Bf16 => true,
            Precision::Auto => inputs >= BF16_INPUTS && uses * inputs * outputs >= BF16_WORK,
        };
        // A patch is put together from whole pairs of another convolution's channels.
        let (node, from) = (&graph.nodes()[layers[0]], &graph.nodes()[read]);
        let splits_a_pair =
            node.window().and(from.window()).is_some() && from.shape.channels % 2 == 1;
        let may_round = graph.last_layers().all(|last| last != layers[0])
            && !has_input_floats(graph, read)
            && !splits_a_pair;
        let bf16 = (is_wanted && may_round).then(|| Bf16::detect(self.program.level)).flatten();
        let bf16 = bf16.filter(|bf16| bf16.is_fast() || self.precision == Precision::Bf16);
        let stage =
            Stage { inputs, outputs, start: 0, activation, sparse, gated, bf16, paired_start: 0 };
        let stage = self.program.layout.push(stage, sections);
        self.program.work += uses * stage.place(0..stage.inputs).len() * LANES;
        stage
    }

    fn conv(&mut self, node: usize, affine: &Affine, conv: Conv) {
        let index = self.graph.nodes()[node].inputs[0];
        let input = &self.graph.nodes()[index];
        // A window of one cell is quick to look up.
        let is_cell = conv == Conv::over_cells(conv.channels, conv.kernel[1]);
        let search = is_cell
            || self.feeds_a_window(node)
            || affine.layer.weight.range.len() >= WORK_PER_SEARCH;
        let (source, window, order): (_, _, Vec<_>) = match input.op {
            Op::Input { pixels, start } => (
                Source::Image(pixels, start..start + input.shape.size()),
                Window::new(
                    input.shape.image(),
                    if pixels == Pixels::Floats { 4 } else { 1 },
                    &conv,
                    search,
                ),
                (0..affine.layer.fan_in()).collect(),
            ),
            _ => (
                Source::Conv(self.places[index].conv.expect("it reads a convolution")),
                over_patches(input.shape, &conv, search),
                channels_last(Shape { items: conv.kernel, ..input.shape }).collect(),
            ),
        };
        let stage =
            self.stage(&[node], &order, window.positions(), input.learns && input.rectified);
        self.places[node].conv = Some(self.program.image_ops.len());
        self.program.image_ops.push(ImageOp::Conv(Convolution { stage, window, source }));
        self.program.convs += 1;
    }

    fn max_pool(&mut self, node: usize, window: Conv) {
        let input = self.graph.nodes()[node].inputs[0];
        let window =
            over_patches(self.graph.nodes()[input].shape, &window, self.feeds_a_window(node));
        let source = self.places[input].conv.expect("it reads a convolution");
        self.places[node].conv = Some(self.program.image_ops.len());
        self.program.image_ops.push(ImageOp::MaxPool(MaxPool { window, source }));
    }

    /// Such a node's equal patches must be found, or the next one could find none of its own.
    fn feeds_a_window(&self, node: usize) -> bool {
        self.graph.readers(node).any(|reader| reader.window().is_some())
    }

    fn concat(&mut self, node: usize) {
        let (nodes, inputs) = (self.graph.nodes(), &self.graph.nodes()[node].inputs);
        let learning =
            inputs.iter().rposition(|&input| nodes[input].learns).map_or(0, |last| last + 1);
        let learning = inputs[..learning].iter().map(|&input| nodes[input].shape.size()).sum();
        let value = self.span(nodes[node].shape.channels, SPILL);
        let to = Columns { value, gradient: self.span(learning, learning.min(SPILL)) };
        let mut order = Vec::new();
        for (i, &input) in inputs.iter().enumerate() {
            let (offset, shape) = (order.len(), nodes[input].shape);
            order.extend(channels_last(shape).map(|at| offset + at));
            match (&nodes[input].op, self.places[input].conv) {
                (_, Some(conv)) => self.program.flattens.push(Flatten { conv, to, offset }),
                (&Op::Input { start, .. }, _) => {
                    let first = value.line * LANES + offset;
                    let spare = if i + 1 == inputs.len() { SPILL } else { 0 };
                    let (floats, columns) =
                        (start..start + shape.size(), first..first + shape.size() + spare);
                    self.program.loads.push(Load { floats, columns });
                }
                (Op::Embed(table), _) => {
                    let (count, width) = (shape.items[1], shape.channels);
                    self.program.layout.table = table.shape[0] * lines(width);
                    self.program.lookup = Some(Lookup { count, width, to, offset });
                }
                _ => self.transfer(input, to, offset, false),
            }
        }
        self.places[node] = Place { conv: None, columns: to, order };
    }

    fn columns(&mut self, width: usize, spare: usize) -> Columns {
        Columns { value: self.span(width, spare), gradient: self.span(width, spare) }
    }

    /// Gives a node its own copy on the tape of the convolution that it reads.
    fn items(&mut self, node: usize) -> Columns {
        let input = self.graph.nodes()[node].inputs[0];
        let conv = self.places[input].conv.expect("it reads a convolution");
        let to = self.columns(self.graph.nodes()[input].shape.size(), SPILL);
        self.program.flattens.push(Flatten { conv, to, offset: 0 });
        to
    }

    fn pool(&mut self, node: usize) {
        let (items, out) =
            (self.items(node), self.columns(self.graph.nodes()[node].shape.channels, 0));
        self.program.ops.push(TapeOp::Pool(Pool { items, out }));
        self.places[node].columns = out;
    }

    fn score(&mut self, node: usize) {
        let Node { inputs, shape, .. } = &self.graph.nodes()[node];
        let (items, out) = (self.items(node), self.columns(shape.channels, 0));
        let (channels, asking) =
            (self.graph.nodes()[inputs[0]].shape.channels, self.places[inputs[1]].columns);
        self.program.ops.push(TapeOp::Score(Score { items, asking, out, channels }));
        self.store(out);
    }

    /// The op before it is the layer that reads its state, which it takes over.
    fn cell(&mut self, node: usize) {
        let Node { inputs, shape, .. } = &self.graph.nodes()[node];
        let Some(TapeOp::Dense(recurring)) = self.program.ops.pop() else { unreachable!() };
        let (link, out) = (self.span(1, SPILL), self.columns(shape.channels, 0));
        let (end, first) = (self.graph.input_floats(), link.line * LANES);
        self.program.loads.push(Load { floats: end - 1..end, columns: first..first + 1 + SPILL });
        let gates = self.places[inputs[0]].columns;
        self.program.ops.push(TapeOp::Cell(Cell { gates, recurring, link, out }));
        self.places[node] =
            Place { conv: None, columns: out, order: (0..shape.channels).collect() };
    }

    /// Makes a value the next part of a row of output.
    fn store(&mut self, from: Columns) {
        self.program.stores.push(Store { from, start: self.program.output_width });
        self.program.output_width += from.value.width;
    }

    fn transfer(&mut self, from: usize, to: Columns, offset: usize, adds: bool) {
        let from = self.places[from].columns;
        self.program.ops.push(TapeOp::Transfer(Transfer { from, to, offset, adds }));
    }

    /// Adds the layers of `group`, which is one of all the `groups` of nodes.
    fn dense(&mut self, group: &[usize], groups: &[&[usize]]) {
        let (graph, read) = (self.graph, source(self.graph, group[0]).0);
        let Place { columns: mut input, order, .. } = self.places[read].clone();
        let reads_it = |&&node: &&usize| {
            graph.nodes()[node].affine().is_some() && source(graph, node).0 == read
        };
        let readers: Vec<_> = groups.iter().map(|group| &group[0]).filter(reads_it).collect();
        // A stage overwrites its input's gradient, so where there are several each has a copy.
        if readers.len() > 1 {
            let [value, gradient] =
                [input.value, input.gradient].map(|span| self.span(span.width, 0));
            input = Columns { value, gradient };
            self.transfer(read, input, 0, readers.last() != Some(&&group[0]));
        }
        let sparse = match &graph.nodes()[read] {
            _ if graph.is_recurring(group[0]) => false,
            node if node.op == Op::Concat => node.shape.channels >= WIDE,
            node => node.rectified,
        };
        let stage = self.stage(group, &order, 1, sparse);
        let own =
            Activations::from_array(stage.widths().into_array().map(|width| self.span(width, 0)));
        let dense = Dense { stage, input, own };
        let (columns, order) = (dense.output(), (0..own.out.width).collect());
        self.program.ops.push(TapeOp::Dense(dense));
        self.places[group[0]] = Place { conv: None, columns, order };
        if graph.outputs().contains(&group[0]) {
            self.store(columns);
        }
    }
}
