//! [`Scaling`] in ONNX.

use std::ops::Range;

use super::graph::{DOUBLE, FLOAT, OnnxGraph, int};
use crate::input::{Bend, KNOTS, Scaling};

/// Whether any of these inputs has an origin, and so must arrive with all its digits.
pub(super) fn needs_doubles(scaling: &Scaling, inputs: Range<usize>) -> bool {
    scaling.origin.get(inputs).is_some_and(|origin| origin.iter().any(|&origin| origin != 0.0))
}

/// Scales `x`, which holds these `inputs` of each row, as doubles if it [`needs_doubles`].
pub(super) fn apply(
    g: &mut OnnxGraph,
    scaling: &Scaling,
    inputs: Range<usize>,
    mut x: String,
) -> String {
    if needs_doubles(scaling, inputs.clone()) {
        let origin = g.floats(&[inputs.len()], &scaling.origin[inputs.clone()]);
        let origin = g.op_with("Cast", &[&origin], [int("to", DOUBLE.into())]);
        x = g.op("Sub", &[&x, &origin]);
        x = g.op_with("Cast", &[&x], [int("to", FLOAT.into())]);
    }
    let own = scaling.bends.iter().filter(|(input, _)| inputs.contains(input));
    let (columns, bends): (Vec<i64>, Vec<&Bend>) =
        own.map(|(input, bend)| ((input - inputs.start) as i64, bend)).unzip();
    if !bends.is_empty() {
        let straight = gather(g, &x, &columns);
        let bent = bend(g, &straight, &bends);
        let both = g.op_with("Concat", &[&x, &bent], [int("axis", 1)]);
        let width = inputs.len() as i64;
        let place = |column| columns.binary_search(&column).map_or(column, |at| width + at as i64);
        x = gather(g, &both, &(0..width).map(place).collect::<Vec<_>>());
    }
    let x = g.with_floats("Sub", &x, &scaling.shift[inputs.clone()]);
    let x = g.with_floats("Mul", &x, &scaling.gain[inputs]);
    g.clip(&x, Scaling::LIMIT)
}

fn gather(g: &mut OnnxGraph, x: &str, columns: &[i64]) -> String {
    let columns = g.longs(&[columns.len()], columns);
    g.op_with("Gather", &[x, &columns], [int("axis", 1)])
}

/// A bend is its first level, plus a ramp for each piece.
fn bend(g: &mut OnnxGraph, x: &str, bends: &[&Bend]) -> String {
    const PIECES: usize = KNOTS - 1;
    type Step = (&'static str, fn(&Bend, usize) -> f32);
    let steps: [Step; 4] = [
        ("Max", |bend, piece| if piece == 0 { f32::MIN } else { bend.knots[piece] }),
        ("Min", |bend, piece| if piece == PIECES - 1 { f32::MAX } else { bend.knots[piece + 1] }),
        ("Sub", |bend, piece| bend.knots[piece]),
        ("Mul", |bend, piece| {
            Some(bend.slope(piece)).filter(|slope| slope.is_finite()).unwrap_or(0.0)
        }),
    ];
    let mut ramps = g.reshape(x, &[bends.len(), 1]);
    for (operator, number) in steps {
        let numbers = bends.iter().flat_map(|bend| (0..PIECES).map(|piece| number(bend, piece)));
        let constant = g.floats(&[bends.len(), PIECES], &numbers.collect::<Vec<_>>());
        ramps = g.op(operator, &[&ramps, &constant]);
    }
    let sum = g.with_floats("MatMul", &ramps, &[1.0; PIECES]);
    g.with_floats("Add", &sum, &bends.iter().map(|bend| bend.levels[0]).collect::<Vec<_>>())
}
