//! QR-DQN (Dabney et al. 2018): the return's quantiles at the levels `τ_i = (i + 1/2) / n`.

/// The quantile loss `Σ_i mean_j |τ_i - [θ_i > y_j]| |θ_i - y_j|`, and its slope for each `θ_i`.
///
/// This is the paper's κ = 0 form. Its Huber form settles on expectiles wherever returns differ by
/// less than 1, which would make the result depend on the units of the reward.
/// `targets` is sorted here, so that one pass serves all pairs.
pub(super) fn loss(quantiles: &[f32], targets: &mut [f32], slopes: &mut [f32]) -> f32 {
    targets.sort_unstable_by(f32::total_cmp);
    let (count, total) = (targets.len() as f32, super::sum(targets.iter().copied()));
    let (mut below, mut sum_below, mut loss) = (0, 0.0, 0.0);
    for (i, (&quantile, slope)) in quantiles.iter().zip(slopes).enumerate() {
        while below < targets.len() && targets[below] < quantile {
            sum_below += targets[below];
            below += 1;
        }
        while below > 0 && targets[below - 1] >= quantile {
            below -= 1;
            sum_below -= targets[below];
        }
        let level = (i as f32 + 0.5) / quantiles.len() as f32;
        *slope = below as f32 / count - level;
        loss += *slope * quantile + (level * total - sum_below) / count;
    }
    loss
}

#[test]
fn each_quantile_is_pulled_by_the_share_of_targets_below_it() {
    let mut slopes = [0.0; 2];
    // τ = 1/4 at θ = 3: (3/4 * 3 + 3/4 * 1) / 2. τ = 3/4 at θ = 1: (1/4 * 1 + 3/4 * 1) / 2.
    assert_eq!(loss(&[3.0, 1.0], &mut [2.0, 0.0], &mut slopes), 1.5 + 0.5);
    assert_eq!(slopes, [0.75, -0.25]);
}
