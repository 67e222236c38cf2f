//! Keeps a fair sample of the observations seen, and a [`Scaling`] that suits it.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::{Encoder, Role, Scaling};
use crate::Rng;
use crate::file_io::raw;

/// The rows in the sample: fewer where they are wide, so that it has about `NUMBERS` in all.
const ROWS: std::ops::RangeInclusive<usize> = 64..=1024;
const NUMBERS: usize = 1 << 20;
/// The most values from which the curve of a whole plane is chosen.
const MOST_POOLED: usize = 1 << 15;
/// A curve is replaced only by one that shows the sample this differently, in deviations. A network
/// must learn again after each change.
const WORTH_CHANGING: f32 = 0.25;
/// A cell leaves its plane's curve if that shows all its values within this.
const FLATTENED: f32 = 0.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Survey {
    /// The rows seen.
    #[serde(default)]
    seen: u64,
    /// The count of rows at which the curves are next chosen.
    #[serde(rename = "count")]
    due: u64,
    /// Rows of the inputs that are scaled, each row seen being equally likely to be among them.
    #[serde(with = "raw", default)]
    sample: Vec<f64>,
    /// The features that hardly ever have the same value twice.
    #[serde(default)]
    pub(crate) continuous: Vec<usize>,
    pub(crate) scaling: Scaling,
}

impl Survey {
    /// `None` if the encoder gives nothing to scale.
    pub(crate) fn new(encoder: &Encoder) -> Option<Self> {
        let width = encoder.row.0;
        let mut scaling =
            Scaling { shift: vec![0.0; width], gain: vec![1.0; width], ..Scaling::default() };
        // A feature that has never varied says nothing, and is shown as 0.
        pools(encoder).for_each(|pool| scaling.gain[pool].fill(0.0));
        pools(encoder).next().map(|_| Self {
            seen: 0,
            due: 0,
            sample: Vec::new(),
            continuous: Vec::new(),
            scaling,
        })
    }

    /// Takes in an unscaled row and its remainders, if any. Says whether a curve was replaced,
    /// which happens only if `may_change`.
    #[inline]
    pub(crate) fn add(
        &mut self,
        encoder: &Encoder,
        (row, remainders): (&[f32], &[f32]),
        may_change: bool,
    ) -> bool {
        let exact = |input: usize| {
            f64::from(row[input]) + remainders.get(input).copied().map_or(0.0, f64::from)
        };
        let (width, rows) = sample_shape(encoder);
        self.seen += 1;
        let place = match self.sample.len() / width {
            held if held < rows => held,
            _ => Rng::seed_from_u64(self.seen).random_range(0..self.seen) as usize,
        };
        if place < rows {
            self.sample.resize(self.sample.len().max((place + 1) * width), 0.0);
            let slots = self.sample[place * width..].iter_mut();
            slots.zip(pools(encoder).flatten()).for_each(|(slot, input)| *slot = exact(input));
        }
        // A feature that varies for the first time is shown at once, however rare that is.
        let mut column = 0;
        for pool in pools(encoder) {
            let (first, start) = (self.sample[column], pool.start);
            column += pool.len();
            if self.scaling.gain[start] == 0.0
                && let Some(new) = pool.clone().map(exact).find(|&new| new != first)
                && let Some(curve) =
                    Curve::fit(&[first.min(new), first.max(new)], encoder.precise, false)
            {
                pool.for_each(|input| self.scaling.set(input, curve));
            }
        }
        if self.seen < self.due || !may_change {
            return false;
        }
        self.due = self.seen + 1 + self.seen / 4;
        self.choose_curves(encoder)
    }

    fn choose_curves(&mut self, encoder: &Encoder) -> bool {
        let (width, mut changed) = (sample_shape(encoder).0, false);
        let features = features(encoder);
        let Self { sample, scaling, continuous, .. } = self;
        continuous.clear();
        let sorted = |columns: Range<usize>| {
            let rows = sample.chunks_exact(width).take(1 + MOST_POOLED / columns.len());
            let mut values: Vec<_> = rows.flat_map(|row| &row[columns.clone()]).copied().collect();
            values.sort_unstable_by(f64::total_cmp);
            values
        };
        let mut column = 0;
        for pool in pools(encoder) {
            let columns = column..column + pool.len();
            column = columns.end;
            let pooled = sorted(columns.clone());
            let is_feature = pool.len() == 1 && features.contains(&pool.start);
            if is_feature
                && 2 * pooled.chunk_by(|a, b| a == b).count() > pooled.len().max(*ROWS.start())
            {
                continuous.push(pool.start);
            }
            // A picture's shades are of one scale, and bending each would cost more than the network.
            let may_bend =
                !encoder.parts.iter().any(|part| part.has_pixel(pool.start, encoder.stack));
            let fit = |sorted: &[f64]| Curve::fit(sorted, encoder.precise, may_bend);
            let Some(shared) = fit(&pooled) else { continue };
            for (input, column) in pool.zip(columns) {
                let own = sample[column..].iter().step_by(width);
                let range =
                    own.fold([f64::MAX, f64::MIN], |[low, high], &x| [low.min(x), high.max(x)]);
                let flattened = range[0] < range[1]
                    && shared.apply(range[1]) - shared.apply(range[0]) < FLATTENED;
                let own = flattened.then(|| sorted(column..column + 1));
                let curve = own.as_deref().and_then(fit);
                let (curve, values) = (curve.unwrap_or(shared), own.as_ref().unwrap_or(&pooled));
                if distance(&scaling.curve(input), &curve, values) > WORTH_CHANGING {
                    scaling.set(input, curve);
                    changed = true;
                }
            }
        }
        changed
    }

    /// Whether a survey read from a file is one that this encoder could have made.
    pub(crate) fn is_sound(&self, encoder: &Encoder) -> bool {
        let (width, rows) = sample_shape(encoder);
        self.scaling.is_sound(encoder.row.0)
            && self.seen < 1 << 60
            && self.continuous.iter().all(|input| features(encoder).contains(input))
            && self.sample.len() == width * rows.min(self.seen as usize)
            && self.sample.iter().all(|value| value.is_finite())
    }
}

impl Scaling {
    fn curve(&self, input: usize) -> Curve {
        let bent = self.bends.binary_search_by_key(&input, |bend| bend.0);
        Curve {
            origin: self.origin.get(input).copied().unwrap_or(0.0),
            bend: bent.ok().map(|place| self.bends[place].1),
            shift: self.shift[input],
            gain: self.gain[input],
        }
    }

    fn set(&mut self, input: usize, curve: Curve) {
        (self.shift[input], self.gain[input]) = (curve.shift, curve.gain);
        if curve.origin != 0.0 || !self.origin.is_empty() {
            self.origin.resize(self.shift.len(), 0.0);
            self.origin[input] = curve.origin;
        }
        let start = self.bends.partition_point(|bend| bend.0 < input);
        let end = self.bends.partition_point(|bend| bend.0 <= input);
        self.bends.splice(start..end, curve.bend.map(|bend| (input, bend)));
    }
}

/// The root mean square of the difference between two curves, over points of a sorted sample.
fn distance(old: &Curve, new: &Curve, sorted: &[f64]) -> f32 {
    const POINTS: usize = 16;
    let apart = |x: f64| (old.apply(x) - new.apply(x)).powi(2);
    let inner = (0..POINTS).map(|point| apart(sorted[(2 * point + 1) * sorted.len() / POINTS / 2]));
    // The ends count little, since they may be outliers, but they are all that a rare flag has.
    let ends = (apart(sorted[0]) + apart(sorted[sorted.len() - 1])) / 4.0;
    ((inner.sum::<f32>() + ends) / POINTS as f32).sqrt()
}

/// The inputs that follow the images in a row.
fn features(encoder: &Encoder) -> Range<usize> {
    encoder.row.0 - encoder.features()..encoder.row.0
}

/// The width of the sample, and the most rows that it has.
#[inline]
fn sample_shape(encoder: &Encoder) -> (usize, usize) {
    let width = encoder.parts.iter().map(|part| pooling(&part.role, part.source.len()));
    let width = encoder.stack * width.map(|(count, size)| count * size).sum::<usize>();
    (width, (NUMBERS / width).clamp(*ROWS.start(), *ROWS.end()))
}

/// The count and size of the runs of inputs that share a curve: features, or planes of an image.
#[inline]
fn pooling(role: &Role, numbers: usize) -> (usize, usize) {
    match *role {
        Role::Numbers => (numbers, 1),
        Role::Image { shape: [channels, height, width], stays_bytes: false, .. } => {
            (channels, height * width)
        }
        _ => (0, 0),
    }
}

#[inline]
fn pools(encoder: &Encoder) -> impl Iterator<Item = Range<usize>> {
    encoder.parts.iter().flat_map(|part| {
        let (count, size) = pooling(&part.role, part.source.len());
        (0..count * encoder.stack)
            .map(move |pool| part.start + pool * size..part.start + (pool + 1) * size)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::Space;
    use crate::input::Encoding;

    fn shown(space: &Space, rows: impl Iterator<Item = Vec<f32>>, mut row: Vec<f32>) -> Vec<f32> {
        let encoder = Encoder::new(space, Encoding::default()).unwrap();
        let mut survey = Survey::new(&encoder).unwrap();
        rows.for_each(|row| _ = survey.add(&encoder, (&row, &[]), true));
        assert!(survey.is_sound(&encoder));
        survey.scaling.apply(&mut row, &[]);
        row
    }

    #[test]
    fn features_are_standardised_whatever_their_units_and_one_hots_are_left() {
        let space = Space::Tuple(vec![Space::floats(&[3]), Space::discrete(1)]);
        let rows = [vec![1000.0, 0.0, 7.0, 1.0], vec![1004.0, 2f32.powi(-40), 7.0, 1.0]];
        let row = shown(&space, rows.into_iter(), vec![1006.0, 0.0, 7.0, 1.0]);
        assert_eq!(row, [2.0, -1.0, 0.0, 1.0]);
    }

    #[test]
    fn a_flag_that_the_sample_misses_is_still_shown() {
        let rows = (0..20_000).map(|step| vec![f32::from(step == 19_000)]);
        assert!(shown(&Space::floats(&[1]), rows, vec![1.0])[0] >= 1.0);
    }

    #[test]
    fn a_cell_in_other_units_than_its_plane_is_not_flattened() {
        let mut rng = Rng::seed_from_u64(0);
        let mut row = || {
            (0..50)
                .map(|cell| rng.random_range(-1.0..1.0) * if cell == 7 { 1.0 } else { 1e6 })
                .collect()
        };
        let rows: Vec<Vec<f32>> = (0..500).map(|_| row()).collect();
        let shown = shown(&Space::floats(&[2, 5, 5]), rows.into_iter(), vec![1.0; 50]);
        assert!(shown[7] > 1.0 && shown[8].abs() < 0.3, "{shown:?}");
    }
}
