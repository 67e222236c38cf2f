//! QR-DQN (Dabney et al. 2018): the return's quantiles at the levels `τ_i = (i + 1/2) / n`.

use fearless_simd::{f32x16, prelude::*};

use super::lanes::vectors;

/// The mean of `count` quantiles.
#[inline(always)]
pub(super) fn mean<S: Simd>(simd: S, quantiles: &[f32], count: usize) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (_, quantiles) in vectors(simd, quantiles) {
        sum += quantiles;
    }
    sum.reduce_sum() / count as f32
}

/// The quantile loss `Σ_i mean_j |τ_i - [θ_i > y_j]| |θ_i - y_j|`, and its slope for each `θ_i`.
/// There are as many quantiles as `targets`, which are not padded.
///
/// This is the paper's κ = 0 form. Its Huber form settles on expectiles wherever returns differ by
/// less than 1, which would make the result depend on the units of the reward.
#[inline(always)]
pub(super) fn loss<S: Simd>(
    simd: S,
    quantiles: &[f32],
    targets: &[f32],
    slopes: &mut [f32],
) -> f32 {
    let (count, zero) = (targets.len() as f32, f32x16::splat(simd, 0.0));
    let (total, mut loss) = (targets.iter().sum::<f32>(), zero);
    for ((index, quantile), slopes) in vectors(simd, quantiles).zip(slopes.as_chunks_mut().0) {
        // Three sums of each kind are under way at once, to hide the latency of an addition.
        let mut sums = [(zero, zero); 3];
        let (threes, rest) = targets.as_chunks::<3>();
        for three in threes {
            for (sums, &target) in sums.iter_mut().zip(three) {
                count_if_below(quantile, target, sums);
            }
        }
        for &target in rest {
            count_if_below(quantile, target, &mut sums[0]);
        }
        let [a, b, c] = sums;
        let (below, sum_below) = (a.0 + b.0 + c.0, a.1 + b.1 + c.1);
        let (level, is_real) = ((index + 0.5) / count, index.simd_lt(count));
        let slope = below / count - level;
        is_real.select(slope, zero).store_array(slopes);
        loss += is_real.select(slope * quantile + (level * total - sum_below) / count, zero);
    }
    loss.reduce_sum()
}

/// Adds `target` to the count and to the sum of each quantile that it is below.
#[inline(always)]
fn count_if_below<S: Simd>(
    quantiles: f32x16<S>,
    target: f32,
    (count, sum): &mut (f32x16<S>, f32x16<S>),
) {
    let is_below = quantiles.simd_gt(target);
    *count = is_below.select(*count + 1.0, *count);
    *sum = is_below.select(*sum + target, *sum);
}

#[test]
fn each_quantile_is_pulled_by_the_share_of_targets_below_it() {
    use super::lanes::{padded, vectorised};
    let mut slopes = padded(&[0.0]);
    // τ = 1/4 at θ = 3: (3/4 * 3 + 3/4 * 1) / 2. τ = 3/4 at θ = 1: (1/4 * 1 + 3/4 * 1) / 2.
    assert_eq!(
        vectorised!(simd => loss(simd, &padded(&[3.0, 1.0]), &[2.0, 0.0], &mut slopes)),
        1.5 + 0.5
    );
    assert_eq!(slopes, padded(&[0.75, -0.25]));
}
