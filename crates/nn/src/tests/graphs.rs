//! Seeded random graphs of every form that the builder allows. The GPU's tests use them too.

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use super::{Activation, Conv, Graph, Pixels, Shape, Style};

/// A graph with branches, joins, shares, pools, scores and layers without a ReLU.
pub fn tangle(rng: &mut impl Rng) -> Graph {
    let mut graph = Graph::default();
    // The values that nothing reads yet.
    let mut loose = vec![graph.input(Pixels::Floats, Shape::flat(rng.random_range(1..20)))];
    if rng.random() {
        let rows = *[5, 600].choose(rng).unwrap();
        loose.push(graph.embed("table", rng.random_range(1..4), [rows, rng.random_range(1..35)]));
    }
    let image = graph.input(Pixels::Bytes(0.01), Shape::of_image([2, 5, 6]));
    let trunk = graph.conv("trunk", image, conv(rng), Activation::Relu);
    for name in ["left", "right"] {
        loose.push(graph.conv(name, trunk, conv(rng), Activation::NormRelu));
    }
    let pooled = graph.max_pool(trunk, Conv { channels: 0, padding: [1; 2], ..conv(rng) });
    let last = Conv { padding: [1; 2], ..conv(rng) };
    loose.push(graph.conv("pooled", pooled, last, Activation::Relu));
    loose.push(graph.max_pool(trunk, Conv { channels: 0, ..conv(rng) }));
    let rows =
        graph.input(Pixels::Floats, Shape { items: [rng.random_range(1..6), 1], channels: 3 });
    let cells = Conv::over_cells(rng.random_range(6..40), 1);
    let items = graph.conv("items", rows, cells, Activation::NormRelu);
    loose.push(graph.pool(items));
    for _ in 0..rng.random_range(1..4) {
        loose.rotate_left(1);
        let joined = graph.concat(&std::mem::take(&mut loose));
        let whole = graph.dense("whole", joined, 2 * rng.random_range(3..70), style(rng));
        let inputs = if rng.random() { graph.split(whole, 2) } else { vec![whole; 2] };
        for input in [joined].into_iter().chain(inputs) {
            loose.push(graph.dense("branch", input, rng.random_range(6..20), style(rng)));
        }
        loose.push(graph.input(Pixels::Floats, Shape::flat(3)));
    }
    let (last, rest) = (loose.remove(0), graph.concat(&loose));
    for (i, input) in [last, last, rest, rest].into_iter().enumerate() {
        let style =
            Style { activation: Activation::None, noisy: rng.random(), shared_bias: rng.random() };
        let (width, queries) = (rng.random_range(1..7), rng.random_range(1..3));
        match i {
            1 => graph.scores("output", [input, items], [width + 5 * queries, queries], style),
            _ => graph.output("output", input, width, style),
        }
    }
    graph
}

/// Joins rows of `floats` into sequences, short or long, if the graph has a cell.
pub fn link(graph: &Graph, floats: &mut [f32], rng: &mut impl Rng) {
    if graph.state().is_some() {
        let chance = *[0.3, 0.9, 0.99].choose(rng).unwrap();
        for (i, row) in floats.chunks_exact_mut(graph.input_floats()).enumerate() {
            row[row.len() - 1] = f32::from(i > 0 && rng.random_bool(chance));
        }
    }
}

fn conv(rng: &mut impl Rng) -> Conv {
    let (channels, padding) = (rng.random_range(6..20), [rng.random_range(0..2); 2]);
    Conv { channels, kernel: [2, 3], stride: [rng.random_range(1..3), 1], padding }
}

fn style(rng: &mut impl Rng) -> Style {
    let activation =
        *[Activation::None, Activation::Relu, Activation::NormRelu].choose(rng).unwrap();
    Style { activation, noisy: rng.random(), shared_bias: false }
}
