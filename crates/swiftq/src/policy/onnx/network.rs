//! A network's graph as ONNX operators.

use swiftq_nn::{Activation, Affine, Graph, Op, Pixels, Shape, Tensor};

use super::graph::{OnnxGraph, int, ints};

pub(super) struct OnnxLowering<'a> {
    pub(super) onnx: &'a mut OnnxGraph,
    pub(super) parameters: &'a [f32],
}

impl OnnxLowering<'_> {
    /// Gives the outputs, and then any state. `floats` and `bytes` are the runs of a row of input, in order, each with
    /// its place in the row. The bytes have been scaled.
    pub(super) fn lower(
        mut self,
        graph: &Graph,
        floats: &[(usize, String)],
        bytes: &[(usize, String)],
        codes: &[String],
    ) -> Vec<String> {
        let mut values = Vec::<String>::new();
        for node in graph.nodes() {
            let inputs: Vec<_> = node.inputs.iter().map(|&input| values[input].clone()).collect();
            values.push(match &node.op {
                &Op::Input { pixels, start } => {
                    let runs = if pixels == Pixels::Floats { floats } else { bytes };
                    let own = runs
                        .iter()
                        .filter(|run| (start..start + node.shape.size()).contains(&run.0));
                    self.onnx.concat(&own.map(|run| run.1.clone()).collect::<Vec<_>>())
                }
                Op::Embed(table) => {
                    let (table, codes) = (self.tensor(table), self.onnx.concat(codes));
                    let items = self.onnx.op("Gather", &[&table, &codes]);
                    self.onnx.op_with("Transpose", &[&items], [ints("perm", &[0, 2, 1])])
                }
                Op::Affine(affine) => {
                    let sums =
                        self.sums(affine, &inputs[0], graph.nodes()[node.inputs[0]].shape.image());
                    self.activate(affine, sums)
                }
                Op::MaxPool(window) => {
                    let geometry = [
                        ints("kernel_shape", &window.kernel),
                        ints("strides", &window.stride),
                        ints("pads", &window.padding.repeat(2)),
                    ];
                    self.onnx.op_with("MaxPool", &[&inputs[0]], geometry)
                }
                Op::Pool => {
                    let pools = ["ReduceMean", "ReduceMax"].map(|operator| {
                        self.onnx.op_with(
                            operator,
                            &[&inputs[0]],
                            [ints("axes", &[2, 3]), int("keepdims", 0)],
                        )
                    });
                    self.onnx.concat(&pools)
                }
                &Op::Score { queries } => self.scores(
                    &inputs,
                    graph.nodes()[node.inputs[0]].shape,
                    [node.shape.channels, queries],
                ),
                Op::Cell => self.cell(&inputs, node.shape.channels),
                Op::Concat => {
                    let flat: Vec<_> =
                        inputs.iter().map(|x| self.onnx.op("Flatten", &[x])).collect();
                    self.onnx.concat(&flat)
                }
                &Op::Slice { start } => {
                    self.onnx.columns(&inputs[0], start..start + node.shape.channels)
                }
            });
        }
        graph.outputs().iter().chain(&graph.state()).map(|&output| values[output].clone()).collect()
    }

    fn cell(&mut self, inputs: &[String], width: usize) -> String {
        let (g, before) = (&mut *self.onnx, &inputs[2]);
        let [x, u] = [0, 1].map(|i| {
            [0, 1, 2].map(|third| g.columns(&inputs[i], third * width..(third + 1) * width))
        });
        let [update, reset] = [1, 2].map(|third| {
            let sum = g.op("Add", &[&x[third], &u[third]]);
            g.op("Sigmoid", &[&sum])
        });
        let mut change = g.op("Mul", &[&reset, &u[0]]);
        change = g.op("Add", &[&x[0], &change]);
        change = g.op("Tanh", &[&change]);
        change = g.op("Sub", &[&change, before]);
        change = g.op("Mul", &[&update, &change]);
        g.op("Add", &[before, &change])
    }

    fn scores(&mut self, inputs: &[String], items: Shape, [width, queries]: [usize; 2]) -> String {
        let (g, scored) = (&mut *self.onnx, items.count() * queries);
        let asked = g.columns(&inputs[1], width..width + queries * items.channels);
        let asked = g.reshape(&asked, &[queries, items.channels]);
        let values = g.reshape(&inputs[0], &[items.channels, items.count()]);
        let mut x = g.op("MatMul", &[&asked, &values]);
        x = g.op_with("Transpose", &[&x], [ints("perm", &[0, 2, 1])]);
        x = g.reshape(&x, &[scored]);
        x = g.with_floats("Div", &x, &[(items.channels as f32).sqrt()]);
        let [own, rest] = [0..scored, scored..width].map(|range| g.columns(&inputs[1], range));
        x = g.op("Add", &[&own, &x]);
        g.concat(&[x, rest])
    }

    fn tensor(&mut self, tensor: &Tensor) -> String {
        self.onnx.floats(&tensor.shape, &self.parameters[tensor.range.clone()])
    }

    fn sums(&mut self, affine: &Affine, x: &str, image: [usize; 3]) -> String {
        let [weight, bias] =
            [&affine.layer.weight, &affine.layer.bias].map(|tensor| self.tensor(tensor));
        let Some(conv) = affine.window else {
            return self.onnx.op_with("Gemm", &[x, &weight, &bias], [int("transB", 1)]);
        };
        let x = self.onnx.reshape(x, &image);
        let geometry = [ints("strides", &conv.stride), ints("pads", &conv.padding.repeat(2))];
        self.onnx.op_with("Conv", &[&x, &weight, &bias], geometry)
    }

    fn activate(&mut self, affine: &Affine, mut x: String) -> String {
        if let Some(norm) = &affine.layer.norm {
            let [gain, shift] = norm.each_ref().map(|tensor| self.tensor(tensor));
            // Swapping the channels with the last axis, which is its own inverse.
            let swap: &[usize] = if affine.window.is_some() { &[0, 3, 2, 1] } else { &[0, 1] };
            x = self.onnx.op_with("Transpose", &[&x], [ints("perm", swap)]);
            x = self.onnx.op("LayerNormalization", &[&x, &gain, &shift]);
            x = self.onnx.op_with("Transpose", &[&x], [ints("perm", swap)]);
        }
        if affine.activation == Activation::None { x } else { self.onnx.op("Relu", &[&x]) }
    }
}
