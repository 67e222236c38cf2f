//! Gives each node of a graph its place on the device.
//!
//! A concatenation and a slice cost nothing here: each is a view of an array that others fill.

use swiftq_nn::{Affine, Conv, Graph, Node, Op, Shape};

use crate::layout::{DeviceCell, DeviceLayer, DeviceLayout, Input, ItemOp, View};

const DENSE: Conv = Conv { channels: 0, kernel: [1; 2], stride: [1; 2], padding: [0; 2] };

/// Where a node's value is.
#[derive(Clone)]
struct GpuPlace {
    view: View,
    /// For each of its numbers in channel, row, column order, its distance from the view's start.
    floats: Vec<usize>,
    /// The leading quads of each item that came out of a ReLU.
    gated: usize,
}

pub(crate) fn lower(graph: &Graph) -> DeviceLayout {
    let (row_floats, row_bytes) = (graph.input_floats(), graph.input_bytes());
    let mut layout = DeviceLayout {
        row_floats,
        row_bytes,
        row_codes: graph.input_codes(),
        ..DeviceLayout::default()
    };
    let (mut views, mut places) = (vec![None; graph.nodes().len()], Vec::<GpuPlace>::new());
    for (index, node) in graph.nodes().iter().enumerate().filter(|(_, node)| node.op == Op::Concat)
    {
        let mut members = node.inputs.clone();
        members.sort_by_key(|&member| !is_gated(&graph.nodes()[member]));
        views[index] = Some(join(graph, &members, &mut layout, &mut views));
    }
    let outputs: Vec<_> = graph.outputs().iter().copied().chain(graph.state()).collect();
    layout.output_array = join(graph, &outputs, &mut layout, &mut views).array;

    for (index, node) in graph.nodes().iter().enumerate() {
        let input = node.inputs.first().map(|&input| &places[input]);
        let mut view = || {
            views[index].unwrap_or_else(|| layout.add_array(node.shape.items, quads(graph, index)))
        };
        let place = match (&node.op, input) {
            (Op::Affine(affine), Some(input)) => {
                let (output, input_learns) = (view(), graph.nodes()[node.inputs[0]].learns);
                let layer =
                    layout.add_layer(affine, input, output, share(graph, index), input_learns);
                let floats = layer.columns().flat_map(|column| {
                    (0..output.area()).map(move |at| 4 * at * output.quads + column)
                });
                GpuPlace {
                    view: output,
                    floats: floats.collect(),
                    gated: usize::from(node.rectified) * output.quads,
                }
            }
            (&Op::Slice { start }, Some(whole)) => {
                let (width, quads) = (node.shape.channels, node.shape.channels.div_ceil(4));
                let view =
                    View { offset: whole.view.offset + start / width * quads, quads, ..whole.view };
                GpuPlace { view, floats: (0..width).collect(), gated: whole.gated.min(quads) }
            }
            (&Op::Input { pixels, start }, _) => {
                let (view, channels) = (view(), node.shape.channels);
                layout.inputs.push(Input { pixels, offset: start, channels, view });
                GpuPlace {
                    view,
                    floats: View { offset: 0, ..view }.floats(channels).collect(),
                    gated: 0,
                }
            }
            (Op::Embed(table), _) => {
                let view = view();
                layout.table = Some((view, table.clone()));
                layout.means = layout.table_quads();
                GpuPlace {
                    view,
                    floats: View { offset: 0, ..view }.floats(node.shape.channels).collect(),
                    gated: 0,
                }
            }
            (Op::MaxPool(_) | Op::Pool | Op::Score { .. }, Some(items)) => {
                let (output, width) = (view(), node.shape.channels);
                let asking = match node.op {
                    Op::Score { queries } => Some((places[node.inputs[1]].view, [width, queries])),
                    _ => None,
                };
                let (after, channels) =
                    (layout.layers.len(), graph.nodes()[node.inputs[0]].shape.channels);
                let (items, window) = (items.view, node.window());
                layout.item_ops.push(ItemOp { after, items, channels, output, window, asking });
                let gated = usize::from(node.rectified) * output.quads;
                GpuPlace {
                    view: output,
                    floats: View { offset: 0, ..output }.floats(width).collect(),
                    gated,
                }
            }
            (Op::Cell, Some(gates)) => {
                // The outputs may lie in the host's memory, so later layers read another copy.
                let (copy, layer, link) =
                    (view(), layout.layers.len() - 1, places[node.inputs[3]].view);
                let state = layout.add_array([1; 2], copy.quads);
                layout.cell = Some(DeviceCell { layer, gates: gates.view, link, state, copy });
                GpuPlace { view: state, floats: (0..node.shape.channels).collect(), gated: 0 }
            }
            _ => {
                let members = || node.inputs.iter().map(|&member| &places[member]);
                let floats = members()
                    .flat_map(|member| member.floats.iter().map(|at| 4 * member.view.offset + at));
                let gated = members().map(|member| member.gated * member.view.area()).sum();
                GpuPlace { view: view(), floats: floats.collect(), gated }
            }
        };
        places.push(place);
    }
    for GpuPlace { view, floats, .. } in graph.outputs().iter().map(|&output| &places[output]) {
        layout.outputs.extend(floats.iter().map(|at| 4 * view.offset + at));
    }
    layout
        .outputs
        .extend(layout.cell.iter().flat_map(|cell| cell.copy.floats(4 * cell.copy.quads)));
    layout
}

fn is_gated(node: &Node) -> bool {
    node.learns && node.rectified
}

/// The width of each slice that is taken of a value, or else its own.
fn share(graph: &Graph, node: usize) -> usize {
    let slice = graph.readers(node).find(|reader| matches!(reader.op, Op::Slice { .. }));
    slice.unwrap_or(&graph.nodes()[node]).shape.channels
}

/// Quads in each item of a value, whose every share is padded to whole quads.
fn quads(graph: &Graph, node: usize) -> usize {
    graph.nodes()[node].shape.channels / share(graph, node) * share(graph, node).div_ceil(4)
}

/// Adds an array in which `members` stand side by side, and sets their views.
fn join(
    graph: &Graph,
    members: &[usize],
    layout: &mut DeviceLayout,
    views: &mut [Option<View>],
) -> View {
    let size = |member: usize| {
        Shape { channels: quads(graph, member), ..graph.nodes()[member].shape }.size()
    };
    let whole = layout.add_array([1; 2], members.iter().map(|&member| size(member)).sum());
    let mut offset = 0;
    for &member in members {
        let (items, quads) = (graph.nodes()[member].shape.items, quads(graph, member));
        views[member] = Some(View { offset, size: items, quads, ..whole });
        offset += size(member);
    }
    whole
}

impl DeviceLayout {
    fn add_array(&mut self, size: [usize; 2], quads: usize) -> View {
        let stride = size[0] * size[1] * quads;
        self.arrays.push(stride);
        View { array: self.arrays.len() - 1, offset: 0, stride, size, quads }
    }

    fn add_layer(
        &mut self,
        affine: &Affine,
        input: &GpuPlace,
        output: View,
        share: usize,
        input_learns: bool,
    ) -> &DeviceLayer {
        let Conv { kernel, stride, padding, .. } = affine.window.unwrap_or(DENSE);
        let window = View { size: kernel, offset: 0, ..input.view };
        let layer = DeviceLayer {
            input: input.view,
            output,
            kernel,
            // A stride past the padded image is never taken, and would only widen the gradient.
            stride: [0, 1].map(|axis| stride[axis].min(input.view.size[axis] + 2 * padding[axis])),
            padding,
            start: self.means,
            noise_start: self.factors,
            tensors: affine.layer.clone(),
            share,
            activation: affine.activation,
            input_learns,
            gated: input.gated,
            rows: match affine.window {
                Some(_) => window.floats(affine.layer.weight.shape[1]).collect(),
                None => input.floats.clone(),
            },
        };
        self.means += layer.quads();
        self.factors += layer.noise_quads();
        self.sigma_shift += if self.factors > 0 { layer.quads() } else { 0 };
        self.layers.push(layer);
        &self.layers[self.layers.len() - 1]
    }
}
