//! Pooling and scoring the items of a convolution, which have been flattened onto the tape.

use fearless_simd::Level;

use super::Columns;
use crate::cpu::kernels::matrix::{Line, MatrixMut, floats, floats_mut};
use crate::cpu::kernels::vectorised;

/// [`Op::Pool`](crate::Op::Pool).
#[derive(Clone, Debug)]
pub struct Pool {
    pub items: Columns,
    pub out: Columns,
}

impl Pool {
    /// The channels of an item, and one over the count of items.
    fn sizes(&self) -> (usize, f32) {
        let channels = self.out.value.width / 2;
        (channels, channels as f32 / self.items.value.width as f32)
    }

    pub fn forward(&self, level: Level, tape: &mut MatrixMut) {
        let [items, mut out] = tape.columns([self.items.value, self.out.value]);
        let (items, (channels, share)) = (items.view(), self.sizes());
        vectorised!(level, _ => for row in 0..items.rows() {
            out.row(row).fill(Line::ZERO);
            let (means, greatest) = floats_mut(out.row(row)).split_at_mut(channels);
            for item in floats(items.row(row))[..items.width()].chunks_exact(channels) {
                for ((mean, greatest), &x) in means.iter_mut().zip(&mut *greatest).zip(item) {
                    (*mean, *greatest) = (*mean + share * x, if x > *greatest { x } else { *greatest });
                }
            }
        });
    }

    /// The gradient of a greatest value goes to the first item that has it, and is then used up.
    pub fn backward(&self, level: Level, tape: &mut MatrixMut) {
        let spans = [self.items.value, self.items.gradient, self.out.value, self.out.gradient];
        let [items, mut gradient, out, mut slopes] = tape.columns(spans);
        let (items, out, (channels, share)) = (items.view(), out.view(), self.sizes());
        vectorised!(level, _ => for row in 0..items.rows() {
            let greatest = &floats(out.row(row))[channels..][..channels];
            let (of_means, of_greatest) = floats_mut(slopes.row(row))[..2 * channels].split_at_mut(channels);
            let gradients = floats_mut(gradient.row(row)).chunks_exact_mut(channels);
            for (item, gradient) in floats(items.row(row))[..items.width()].chunks_exact(channels).zip(gradients) {
                for c in 0..channels {
                    let own = if item[c] == greatest[c] { of_greatest[c] } else { 0.0 };
                    (gradient[c], of_greatest[c]) = (share * of_means[c] + own, of_greatest[c] - own);
                }
            }
        });
    }
}

/// [`Op::Score`](crate::Op::Score).
#[derive(Clone, Debug)]
pub struct Score {
    pub items: Columns,
    pub asking: Columns,
    pub out: Columns,
    pub channels: usize,
}

impl Score {
    /// Visits the place of each score among the outputs, of its item and of its query.
    #[inline(always)]
    fn for_each_pair(&self, mut visit: impl FnMut([usize; 3])) {
        let mut output = 0;
        for item in (0..self.items.value.width).step_by(self.channels) {
            for query in (self.out.value.width..self.asking.value.width).step_by(self.channels) {
                visit([output, item, query]);
                output += 1;
            }
        }
    }

    pub fn forward(&self, level: Level, tape: &mut MatrixMut) {
        let [asking, items, mut out] =
            tape.columns([self.asking.value, self.items.value, self.out.value]);
        let (items, asking, channels) = (items.view(), asking.view(), self.channels);
        let (width, scale) = (self.out.value.width, (channels as f32).sqrt().recip());
        vectorised!(level, _ => for row in 0..items.rows() {
            let (items, asking) = (floats(items.row(row)), floats(asking.row(row)));
            let out = floats_mut(out.row(row));
            out[..width].copy_from_slice(&asking[..width]);
            self.for_each_pair(#[inline(always)] |[output, item, query]| {
                out[output] += scale * dot(&items[item..][..channels], &asking[query..][..channels]);
            });
        });
    }

    pub fn backward(&self, level: Level, tape: &mut MatrixMut) {
        let Self { items, asking, out, channels } = *self;
        let (width, scale) = (out.value.width, (channels as f32).sqrt().recip());
        let [asking, mut of_asking, items, mut of_items, slopes] = tape.columns([
            asking.value,
            asking.gradient,
            items.value,
            items.gradient,
            out.gradient,
        ]);
        let (items, asking, slopes) = (items.view(), asking.view(), slopes.view());
        vectorised!(level, _ => for row in 0..items.rows() {
            let [items, asking, slopes] = [items, asking, slopes].map(|all| floats(all.row(row)));
            let [of_items, of_asking] = [of_items.row(row), of_asking.row(row)].map(floats_mut);
            of_items.fill(0.0);
            of_asking.fill(0.0);
            of_asking[..width].copy_from_slice(&slopes[..width]);
            self.for_each_pair(#[inline(always)] |[output, item, query]| {
                let slope = scale * slopes[output];
                add_multiple(slope, &asking[query..], &mut of_items[item..][..channels]);
                add_multiple(slope, &items[item..], &mut of_asking[query..][..channels]);
            });
        });
    }
}

/// Eight sums run side by side, so that they can share a vector.
#[inline(always)]
fn dot(left: &[f32], right: &[f32]) -> f32 {
    let ((left, left_end), (right, right_end)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        sums = std::array::from_fn(|i| sums[i] + left[i] * right[i]);
    }
    let end: f32 = left_end.iter().zip(right_end).map(|(left, right)| left * right).sum();
    let [a, b, c, d] = std::array::from_fn(|i| sums[i] + sums[i + 4]);
    (a + c) + (b + d) + end
}

#[inline(always)]
fn add_multiple(factor: f32, terms: &[f32], sums: &mut [f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}
