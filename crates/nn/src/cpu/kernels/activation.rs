//! LayerNorm and ReLU, forward and backward. Padding lanes are zero going in and coming out.

use fearless_simd::{Level, f32x16, prelude::*};

use super::matrix::{LANES, Line, Matrix, MatrixMut, lines};
use super::{unrolled, vectorised};

const EPSILON: f32 = 1e-5;

/// One in the lanes of a row's last line that are not padding, and zero in the rest.
#[inline(always)]
fn last_lanes<S: Simd>(simd: S, width: usize) -> f32x16<S> {
    let index = Line(std::array::from_fn(|lane| lane as f32)).load(simd);
    let used = index.simd_le(((width - 1) % LANES) as f32);
    used.select(f32x16::splat(simd, 1.0), f32x16::splat(simd, 0.0))
}

/// Normalises each row of `sums` in place, keeps its `1/σ` in `scales`, and writes
/// `relu(gain * sums + shift)`.
pub fn normalise(level: Level, [gain, shift]: [&[Line]; 2], matrices: [MatrixMut; 3]) {
    let [mut sums, mut scales, mut out] = matrices;
    let width = sums.view().width();
    let (count, share) = (lines(width), (width as f32).recip());
    vectorised!(level, simd => unrolled!(count => {
        let (gain, shift) = (&gain[..count], &shift[..count]);
        let (zero, last) = (f32x16::splat(simd, 0.0), last_lanes(simd, width));
        // Short passes over a few rows each let the rows' long latencies overlap.
        for first in (0..sums.rows()).step_by(8) {
            let rows = first..sums.rows().min(first + 8);
            let mut means = [0.0; 8];
            for i in rows.clone() {
                let mut total = zero;
                for line in &sums.row(i)[..count] {
                    total += line.load(simd);
                }
                means[i % 8] = total.reduce_sum() * share;
            }
            for i in rows.clone() {
                let mut squares = zero;
                for (j, line) in sums.row(i)[..count].iter_mut().enumerate() {
                    let centred = line.load(simd) - means[i % 8];
                    let centred = if j + 1 == count { centred * last } else { centred };
                    squares = centred.mul_add(centred, squares);
                    line.store(centred);
                }
                scales.row(i)[0].0[0] = (squares.reduce_sum() * share + EPSILON).sqrt().recip();
            }
            for i in rows {
                let scale = scales.row(i)[0].0[0];
                let (sums, out) = (&mut sums.row(i)[..count], &mut out.row(i)[..count]);
                for j in 0..count {
                    let normal = sums[j].load(simd) * scale;
                    sums[j].store(normal);
                    let value = normal.mul_add(gain[j].load(simd), shift[j].load(simd));
                    out[j].store(value.simd_lt(zero).select(zero, value));
                }
            }
        }
    }));
}

/// Zeroes `gradient` wherever ReLU zeroed `out`.
pub fn relu_backward(level: Level, out: Matrix, gradient: &mut MatrixMut) {
    vectorised!(level, simd => for i in 0..out.rows() {
        let zero = f32x16::splat(simd, 0.0);
        for (gradient, out) in gradient.row(i).iter_mut().zip(out.row(i)) {
            gradient.store(out.load(simd).simd_eq(zero).select(zero, gradient.load(simd)));
        }
    });
}

/// With `g = gain * gradient`, writes `(g - mean(g) - normal * mean(g * normal)) / σ`.
pub fn normalise_backward(level: Level, gain: &[Line], read: [Matrix; 3], out: &mut MatrixMut) {
    let [normal, scales, gradient] = read;
    let (count, share) = (lines(normal.width()), (normal.width() as f32).recip());
    vectorised!(level, simd => unrolled!(count => {
        let gain = &gain[..count];
        let (zero, last) = (f32x16::splat(simd, 0.0), last_lanes(simd, normal.width()));
        for i in 0..normal.rows() {
            let (normal, gradient) = (&normal.row(i)[..count], &gradient.row(i)[..count]);
            let (mut total, mut along) = (zero, zero);
            for j in 0..count {
                let scaled = gradient[j].load(simd) * gain[j].load(simd);
                total += scaled;
                along = scaled.mul_add(normal[j].load(simd), along);
            }
            let (mean, along) = (total.reduce_sum() * share, along.reduce_sum() * share);
            let (scale, out) = (scales.row(i)[0].0[0], &mut out.row(i)[..count]);
            for j in 0..count {
                let centred = gradient[j].load(simd).mul_add(gain[j].load(simd), -mean);
                let value = normal[j].load(simd).mul_add(-along, centred) * scale;
                out[j].store(if j + 1 == count { value * last } else { value });
            }
        }
    }));
}

/// Adds to `out` the rows of `matrix`, each multiplied by the same row of `factors` if there are any.
pub fn add_rows(level: Level, matrix: Matrix, factors: Option<Matrix>, out: &mut [Line]) {
    vectorised!(level, simd => for (j, out) in out[..lines(matrix.width())].iter_mut().enumerate() {
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        for first in (0..matrix.rows()).step_by(4) {
            for (i, sum) in (first..).zip(&mut sums) {
                if i < matrix.rows() {
                    let value = matrix.row(i)[j].load(simd);
                    *sum = match factors {
                        Some(factors) => value.mul_add(factors.row(i)[j].load(simd), *sum),
                        None => value + *sum,
                    };
                }
            }
        }
        out.store((sums[0] + sums[1]) + (sums[2] + sums[3]) + out.load(simd));
    });
}
