//! Chooses how one feature is scaled, from a sample of its values.
//!
//! A well-behaved feature is standardised by its mean and deviation, with the extremes pulled in
//! so that no outlier can set them. A feature that one straight line would flatten, such as one
//! with a heavy tail, a sentinel or two very different scales, is bent at its quantiles.

use super::scaling::{Bend, KNOTS, Scaling};

/// The share of the sample below each knot.
const QUANTILES: [f64; KNOTS] = [
    0.005, 0.02, 0.06, 0.14, 0.22, 0.3, 0.38, 0.46, 0.54, 0.62, 0.7, 0.78, 0.86, 0.94, 0.98, 0.995,
];
/// A bend gives each piece at least this many times its share of the sample. A normal
/// distribution's crowded middle gets 2.5.
const LEAST_RISE: f64 = 1.5;
/// A bend gives no piece more than this.
const MOST_RISE: f64 = 3.0;
/// A feature stays straight while all its pieces are within this factor of those limits.
const TOLERANCE: f64 = 3.0;
/// A straight feature's outer knots stay within this, so that rare values are not clamped alike.
const REACH: f64 = 6.0;
/// An origin is taken off where the middle of a feature is narrower than this share of its size.
const FINEST: f64 = 1e-4;

/// One input's part of a [`Scaling`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Curve {
    pub(super) origin: f32,
    pub(super) bend: Option<Bend>,
    pub(super) shift: f32,
    pub(super) gain: f32,
}

impl Curve {
    /// What a network is shown for `x`.
    pub(super) fn apply(&self, x: f64) -> f32 {
        let x = (x - f64::from(self.origin)) as f32;
        let bent = self.bend.map_or(x, |bend| bend.apply(x));
        ((bent - self.shift) * self.gain).clamp(-Scaling::LIMIT, Scaling::LIMIT)
    }

    /// The curve for a sorted sample, or `None` if it never varies. No constant is added anywhere,
    /// so the units do not matter. With `precise`, the values have more digits than an `f32`.
    pub(super) fn fit(sorted: &[f64], precise: bool, may_bend: bool) -> Option<Self> {
        let thinned = without_crowds(sorted);
        let at = |share: f64| thinned[(share * thinned.len() as f64) as usize];
        let (middle, width) = (at(0.5), at(0.7) - at(0.3));
        let origin = if precise && width < FINEST * middle.abs() { middle as f32 } else { 0.0 };
        let local = |x: f64| f64::from((x - f64::from(origin)) as f32);
        let mut knots = QUANTILES.map(|share| local(at(share))).to_vec();
        knots.dedup();
        let &[low, .., high] = &knots[..] else { return None };

        let (mean, deviation) = moments(sorted.iter().map(|&x| local(x).clamp(low, high)));
        let gain = deviation.recip().min(REACH / (high - mean).max(mean - low));
        // A feature that mostly rests at one value is shown as 0 there, which the engine can skip.
        let [early, late] = [1, 7].map(|eighths| sorted[eighths * sorted.len() / 8]);
        let shift = if early == late { local(early) } else { mean };
        let straight = Self { origin, bend: None, shift: shift as f32, gain: gain as f32 };

        let core = moments(thinned.iter().map(|&x| x.clamp(at(0.06), at(0.94)))).1;
        let below = |knot: f64| thinned.partition_point(|&x| local(x) < knot) as f64;
        let (mut levels, mut is_straight) = (vec![0.0], true);
        for pair in knots.windows(2) {
            let share = (below(pair[1]) - below(pair[0])) / thinned.len() as f64;
            let (rise, least) = ((pair[1] - pair[0]) / core, LEAST_RISE * share);
            is_straight &= (least / TOLERANCE..MOST_RISE * TOLERANCE).contains(&rise);
            levels.push(levels[levels.len() - 1] + rise.clamp(least, MOST_RISE));
        }
        let bend = (may_bend && !is_straight && knots.len() > 2)
            .then(|| Bend { knots: padded(&knots), levels: padded(&levels) })
            .filter(Bend::is_sound);
        let bent = bend.map(|bend| Self {
            origin,
            bend: Some(bend),
            shift: bend.apply(local(middle) as f32),
            gain: 1.0,
        });
        bent.or(straight.gain.is_normal().then_some(straight))
    }
}

/// The sample with no value kept more than a few times. However common a sentinel or a resting
/// zero is, the other values then still place the knots.
fn without_crowds(sorted: &[f64]) -> Vec<f64> {
    let runs = || sorted.chunk_by(|a, b| a == b);
    let most = 1 + runs().count() / 32;
    runs().flat_map(|run| &run[..most.min(run.len())]).copied().collect()
}

/// The mean and the standard deviation.
fn moments(values: impl ExactSizeIterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, (values.map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt())
}

/// Three or more points, with the second repeated to make up the count.
fn padded(points: &[f64]) -> [f32; KNOTS] {
    let extra = KNOTS - points.len();
    std::array::from_fn(|i| points[i.saturating_sub(extra).max(i.min(1))] as f32)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;

    use super::*;

    /// The curve for `feature(index, z)` of standard normal draws.
    fn fitted(feature: impl Fn(usize, f64) -> f64) -> Curve {
        let mut rng = crate::Rng::seed_from_u64(0);
        let mut sample: Vec<_> =
            (0..1000).map(|i| feature(i, rng.sample(StandardNormal))).collect();
        sample.sort_by(f64::total_cmp);
        Curve::fit(&sample, true, true).unwrap()
    }

    #[test]
    fn a_normal_feature_is_standardised_whatever_its_units_offset_or_outliers() {
        for (offset, unit, outlier) in
            [(0.0, 1.0, 0.0), (0.0, 1e-20, 3e38), (1.7e9, 0.1, -9999.0), (-5.0, 1e9, 1e30)]
        {
            let curve = fitted(|i, z| if i % 400 == 7 { outlier } else { offset + unit * z });
            assert!(curve.bend.is_none());
            for z in [-2.0, 0.0, 1.0] {
                assert!((f64::from(curve.apply(offset + unit * z)) - z).abs() < 0.15, "{curve:?}");
            }
        }
    }

    #[test]
    fn no_part_of_an_unruly_feature_is_flattened() {
        let apart = |curve: Curve, values: &[f64]| {
            let shown: Vec<_> = values.iter().map(|&x| curve.apply(x)).collect();
            assert!(shown.is_sorted_by(|a, b| b - a > 0.1), "{values:?} became {shown:?}");
        };
        let spread = [-1.5, -0.5, 0.0, 0.5, 1.5];
        apart(fitted(|_, z| (4.0 * z).exp()), &spread.map(|z: f64| (4.0 * z).exp()));
        apart(fitted(|i, z| if i % 10 < 7 { -9999.0 } else { z }), &spread);
        apart(fitted(|i, z| if i % 2 == 0 { 1e3 * z } else { z }), &[-1e3, -1.0, 0.0, 1.0, 1e3]);
        apart(fitted(|i, _| [-9999.0, 0.0, 1.0, 2.0][i % 4]), &[-9999.0, 0.0, 1.0, 2.0]);
        apart(fitted(|i, _| if i < 4 { i as f64 } else { 0.0 }), &[0.0, 1.0, 2.0, 3.0]);
    }
}
