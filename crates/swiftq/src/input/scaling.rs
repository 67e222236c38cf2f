//! Running standardisation of a network's float inputs.

use serde::{Deserialize, Serialize};

use super::{Encoder, Role};
use crate::storage::raw;

/// `x ← clamp((x - shift) * gain, ±LIMIT)`, for each float in a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scaling {
    #[serde(with = "raw")]
    pub(crate) shift: Vec<f32>,
    #[serde(with = "raw")]
    pub(crate) gain: Vec<f32>,
}

impl Scaling {
    /// The most deviations from the mean that a network is shown.
    pub(crate) const LIMIT: f32 = 10.0;

    #[inline]
    pub(super) fn apply(&self, rows: &mut [f32]) {
        for row in rows.chunks_exact_mut(self.shift.len().max(1)) {
            for ((x, shift), gain) in row.iter_mut().zip(&self.shift).zip(&self.gain) {
                *x = ((*x - shift) * gain).clamp(-Self::LIMIT, Self::LIMIT);
            }
        }
    }
}

/// The mean and spread of each float in the rows seen so far (Welford's method).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Moments {
    count: u64,
    #[serde(with = "raw")]
    mean: Vec<f64>,
    #[serde(with = "raw")]
    squares: Vec<f64>,
    pub(crate) scaling: Scaling,
}

impl Moments {
    const REFRESH_INTERVAL: u64 = 64;

    /// `None` if the encoder gives nothing to standardise.
    pub(crate) fn new(encoder: &Encoder) -> Option<Self> {
        let width = encoder.row.0;
        let scaling = Scaling { shift: vec![0.0; width], gain: vec![1.0; width] };
        pools(encoder).next().map(|_| Self {
            count: 0,
            mean: vec![0.0; width],
            squares: vec![0.0; width],
            scaling,
        })
    }

    pub(crate) fn add(&mut self, encoder: &Encoder, row: &[f32]) {
        self.count += 1;
        let share = 1.0 / self.count as f64;
        for ((&x, mean), squares) in row.iter().zip(&mut self.mean).zip(&mut self.squares) {
            let before = f64::from(x) - *mean;
            *mean += before * share;
            *squares += before * (f64::from(x) - *mean);
        }
        if self.count < Self::REFRESH_INTERVAL || self.count.is_multiple_of(Self::REFRESH_INTERVAL)
        {
            self.refresh(encoder);
        }
    }

    fn refresh(&mut self, encoder: &Encoder) {
        for pool in pools(encoder) {
            let (means, size) = (&self.mean[pool.clone()], pool.len() as f64);
            let mean = means.iter().sum::<f64>() / size;
            let between: f64 = means.iter().map(|own| (own - mean).powi(2)).sum();
            let within = self.squares[pool.clone()].iter().sum::<f64>() / self.count as f64;
            // No constant is added, so that the units do not matter. A feature that has never
            // varied says nothing, and is shown as 0.
            let gain = ((within + between) / size).sqrt().recip() as f32;
            self.scaling.shift[pool.clone()].fill(mean as f32);
            self.scaling.gain[pool].fill(if gain.is_finite() { gain } else { 0.0 });
        }
    }

    pub(crate) fn has_width(&self, width: usize) -> bool {
        [self.mean.len(), self.squares.len(), self.scaling.shift.len(), self.scaling.gain.len()]
            == [width; 4]
    }
}

/// The runs of inputs that share one mean and deviation: a feature, or a whole plane of an image.
fn pools(encoder: &Encoder) -> impl Iterator<Item = std::ops::Range<usize>> {
    encoder.parts.iter().flat_map(|part| {
        let (count, size) = match part.role {
            Role::Numbers => (part.source.len(), 1),
            Role::Image { shape: [channels, height, width], stays_bytes: false, .. } => {
                (channels, height * width)
            }
            _ => (0, 0),
        };
        (0..count * encoder.stack)
            .map(move |pool| part.start + pool * size..part.start + (pool + 1) * size)
    })
}

#[test]
fn features_are_standardised_whatever_their_units_and_one_hots_are_left() {
    use crate::env::Space;
    let space = Space::Tuple(vec![Space::floats(&[3]), Space::discrete(1)]);
    let encoder = Encoder::new(&space, 1, crate::options::ImageLayout::Auto, false).unwrap();
    let mut moments = Moments::new(&encoder).unwrap();
    moments.add(&encoder, &[1000.0, 0.0, 7.0, 1.0]);
    moments.add(&encoder, &[1004.0, 2f32.powi(-40), 7.0, 1.0]);
    let mut row = [1006.0, 0.0, 7.0, 1.0];
    moments.scaling.apply(&mut row);
    assert_eq!(row, [2.0, -1.0, 0.0, 1.0]);
}
