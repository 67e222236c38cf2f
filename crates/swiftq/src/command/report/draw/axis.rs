//! An axis that stays readable for any numbers: none, all the same, huge or tiny.

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

/// Values are held within this, so that their differences are finite.
const LARGEST: f64 = 1e300;

pub(super) struct Axis {
    /// The ends, in powers of ten if `log`.
    low: f64,
    high: f64,
    log: bool,
}

impl Axis {
    /// Covers the finite `values`, with this share of their range spare at each end. It is
    /// logarithmic only if that is wanted, and they are positive and span two powers of ten.
    pub(super) fn covering(values: impl Iterator<Item = f64>, spare: f64, want_log: bool) -> Self {
        let values = values.filter(|value| value.is_finite());
        let ends = values.map(|value| [value.clamp(-LARGEST, LARGEST); 2]);
        let [low, high] =
            ends.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or([0.0, 1.0]);
        let log = want_log && low > 0.0 && high >= 100.0 * low;
        let (low, high) = if log { (low.log10(), high.log10()) } else { (low, high) };
        let size = low.abs().max(high.abs());
        let spare = match high - low {
            _ if size < 1.0 / LARGEST => 1.0,
            span if span < 1e-6 * size => 0.1 * size,
            span => spare * span,
        };
        Self { low: low - spare, high: high + spare, log }
    }

    /// Where `value` falls between the places of the two ends.
    pub(super) fn place(&self, value: f64, [start, end]: [i32; 2]) -> i32 {
        let value = if self.log { value.max(f64::MIN_POSITIVE).log10() } else { value };
        let share = ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        start + (share * f64::from(end - start)).round() as i32
    }

    /// At most `most` round values, with their labels.
    pub(super) fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        if self.log {
            let powers = self.low.ceil() as i32..=self.high.floor() as i32;
            let stride = powers.clone().count().div_ceil(most).max(1);
            let tick = |power| 10f64.powi(power);
            return powers.step_by(stride).map(tick).map(|at| (at, label(at, at, at))).collect();
        }
        // Plotters' search assumes numbers of ordinary size.
        let unit = 10f64.powf((self.high - self.low).log10().floor() - 1.0);
        let range = RangedCoordf64::from(self.low / unit - 1e-6..self.high / unit + 1e-6);
        let values: Vec<_> = range.key_points(most).iter().map(|at| at.round() * unit).collect();
        let step = values.get(1).map_or(unit, |second| second - values[0]);
        let size = values.iter().fold(step, |size, value| size.max(value.abs()));
        values.into_iter().map(|at| (at, label(at, step, size))).collect()
    }
}

/// Writes a multiple of `step`, on an axis whose largest label is `size`.
fn label(value: f64, step: f64, size: f64) -> String {
    let power = |number: f64| (number.log10() + 1e-6).floor() as i32;
    let decimals = |unit_power: i32| (unit_power - power(step)).max(0) as usize;
    match power(size) {
        _ if value == 0.0 => "0".into(),
        -3..=3 => format!("{value:.*}", decimals(0)),
        4..=5 => format!("{:.*}k", decimals(3), value / 1e3),
        6..=8 => format!("{:.*}M", decimals(6), value / 1e6),
        _ => format!("{value:.*e}", decimals(power(value.abs()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[f64], log: bool) -> Vec<String> {
        let ticks = Axis::covering(values.iter().copied(), 0.0, log).ticks(6);
        ticks.into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn labels_are_round_and_short() {
        assert_eq!(labels(&[0.0, 50_000.0], false), ["0", "10k", "20k", "30k", "40k", "50k"]);
        assert_eq!(labels(&[-0.21, 0.1, f64::NAN], false), ["-0.2", "-0.1", "0", "0.1"]);
        assert_eq!(labels(&[0.0, 2e-20], false), ["0", "5e-21", "1.0e-20", "1.5e-20", "2.0e-20"]);
        assert_eq!(labels(&[0.009, 20.0], true), ["0.01", "0.1", "1", "10"]);
    }

    #[test]
    fn any_range_gets_distinct_labels() {
        let ends =
            [0.0, 5e-324, 1e-17, 0.3, 1.0, 1.0 + 1e-15, 1.00001, 499.99, 500.0, 1e15, f64::MAX];
        for (a, b) in ends.iter().flat_map(|a| ends.iter().flat_map(move |b| [(*a, *b), (-a, *b)]))
        {
            for log in [false, true] {
                let labels = labels(&[a, b], log);
                let distinct = labels.windows(2).all(|pair| pair[0] != pair[1]);
                let short = labels.iter().all(|label| label.len() <= 12);
                assert!(
                    distinct && short && (2..=7).contains(&labels.len()),
                    "{a} {b}: {labels:?}"
                );
            }
        }
    }
}
