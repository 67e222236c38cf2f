//! [`CodeGrid`] in ONNX.

use super::graph::{FLOAT, INT64, OnnxGraph, int, ints};
use crate::input::{CodeGrid, HOT, MODULUS};

/// The image for `stack` frames of `raw` numbers, scaled as a network reads it.
pub(super) fn encode(g: &mut OnnxGraph, grid: CodeGrid, stack: usize, raw: &str) -> String {
    let ([channels, height, width], mut x) = (grid.shape, raw.to_owned());
    if !grid.channels_last {
        x = g.reshape(&x, &[stack, channels, height * width]);
        x = g.op_with("Transpose", &[&x], [ints("perm", &[0, 1, 3, 2])]);
    }
    let count = stack * channels * height * width;
    x = g.reshape(&x, &[count, 1]);
    let codes = g.with_floats("Sub", &x, &[grid.low as f32]);
    let whole = g.op_with("Cast", &[&codes], [int("to", INT64.into())]);

    let modulus = g.longs(&[1], &[MODULUS as i64]);
    let remainders = g.op("Mod", &[&whole, &modulus]);
    let remainders = g.op_with("Cast", &[&remainders], [int("to", FLOAT.into())]);
    let remainders = g.with_floats("Min", &remainders, &[(grid.modulus - 1) as f32]);
    let hot = g.with_floats(
        "Equal",
        &remainders,
        &(0..grid.modulus).map(|slot| slot as f32).collect::<Vec<_>>(),
    );
    let hot = g.op_with("Cast", &[&hot], [int("to", FLOAT.into())]);

    let mut size = g.op_with("Cast", &[&whole], [int("to", FLOAT.into())]);
    for (operator, number) in [("Max", 0.0), ("Min", 255.0), ("Div", f32::from(HOT))] {
        size = g.with_floats(operator, &size, &[number]);
    }
    let both = g.op_with("Concat", &[&hot, &size], [int("axis", 2)]);
    g.reshape(&both, &[count * (grid.modulus + 1)])
}
