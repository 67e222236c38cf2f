//! Three ways to carry gradients back through a layer's weights, which have a row for each input.

use fearless_simd::{Level, prelude::*};

use super::kernels::bf16::Bf16;
use super::kernels::dots::{transposed, wanted_dots};
use super::kernels::matrix::{Line, Matrix, MatrixMut, Pairs};
use super::kernels::product::{Product, Start};
use super::kernels::vectorised;

/// A layer's weights, ready to carry gradients back to its input.
pub enum Reverse<'a> {
    /// For long rows in a small batch: a dot product for each input that ReLU let through.
    Dots(Matrix<'a>),
    /// For the same on a matrix unit: the weights as the forward pass has them, on the left.
    Flipped(Matrix<'a>, Bf16),
    /// Otherwise: an ordinary product, which skips the gradients that ReLU stopped.
    Transposed { weights: Matrix<'a>, sparse: bool, bf16: Option<Bf16> },
}

impl Reverse<'_> {
    /// Writes the gradient of `input`. Where the stage is gated, that of a zero may be left as zero.
    pub fn apply(
        &self,
        level: Level,
        sum_gradient: Matrix,
        input: Matrix,
        out: &mut MatrixMut,
        pairs: &mut Pairs,
    ) {
        match *self {
            Self::Dots(weights) => wanted_dots(level, sum_gradient, weights, input, out),
            Self::Flipped(weights, bf16) => flipped(level, bf16, weights, sum_gradient, out, pairs),
            Self::Transposed { weights: right, sparse, bf16 } => {
                let left = match bf16 {
                    Some(bf16) => bf16.pair_columns(sum_gradient, &mut pairs[0]).into_view(),
                    None => sum_gradient,
                };
                Product { left, transposed: false, sparse, right, start: Start::Zero, relu: false }
                    .write(level, bf16, out);
            }
        }
    }
}

/// Each pair of `weights` belongs to two neighbouring inputs. Multiplied by the pair `(g, 0)` it gives
/// the first one's term, and by `(0, g)` the second's. That is twice the arithmetic, which costs less
/// than putting the weights in another order.
fn flipped(
    level: Level,
    bf16: Bf16,
    weights: Matrix,
    sum_gradient: Matrix,
    out: &mut MatrixMut,
    [first, second, _]: &mut Pairs,
) {
    let mut picks = MatrixMut::within(first, 2 * sum_gradient.rows(), sum_gradient.width());
    for row in 0..sum_gradient.rows() {
        let (mut even, mut odd) = (picks.take(1), picks.take(1));
        bf16.pair_rows(sum_gradient.slice(row..row + 1), &mut even);
        vectorised!(level, _ => for (even, odd) in even.view().row(0).iter().zip(odd.row(0)) {
            odd.0 = even.0.map(|pair| f32::from_bits(pair.to_bits() << 16));
        });
    }
    let picks = MatrixMut::within(first, 2 * sum_gradient.rows(), sum_gradient.width());
    let (left, right) = (weights, transposed(level, picks.view(), second));
    let mut sums = MatrixMut::within(first, left.rows(), right.width());
    Product { left, transposed: false, sparse: false, right, start: Start::Zero, relu: false }
        .write(level, Some(bf16), &mut sums);
    let sums = transposed(level, sums.view(), second);
    vectorised!(level, simd => for row in 0..out.rows() {
        let halves = sums.row(2 * row).iter().zip(sums.row(2 * row + 1));
        for ((even, odd), out) in halves.zip(out.row(row).chunks_mut(2)) {
            let (low, high) = even.load(simd).interleave(odd.load(simd));
            out.iter_mut().zip([low, high]).for_each(|(out, line)| Line::store(out, line));
        }
    });
}
