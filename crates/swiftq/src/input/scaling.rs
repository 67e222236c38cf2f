//! Brings a network's float inputs to a common scale.

use serde::{Deserialize, Serialize};

use crate::file_io::raw;

/// The points that describe a [`Bend`].
pub(crate) const KNOTS: usize = 16;

/// `x ← clamp((bend(x - origin) - shift) * gain, ±LIMIT)`, for each float in a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scaling {
    /// Empty unless an input varies in digits that an `f32` would round off.
    #[serde(with = "raw", default)]
    pub(crate) origin: Vec<f32>,
    /// The inputs that have a bend, in order. Most have none.
    #[serde(default)]
    pub(crate) bends: Vec<(usize, Bend)>,
    #[serde(with = "raw")]
    pub(crate) shift: Vec<f32>,
    #[serde(with = "raw")]
    pub(crate) gain: Vec<f32>,
}

/// The rising line through each knot at its level, continued straight at both ends.
/// Knots may repeat, but not the first or the last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bend {
    pub(crate) knots: [f32; KNOTS],
    pub(crate) levels: [f32; KNOTS],
}

impl Bend {
    #[inline]
    pub(super) fn apply(&self, x: f32) -> f32 {
        let piece = self.knots[1..KNOTS - 1].iter().filter(|&&knot| knot <= x).count();
        self.levels[piece] + (x - self.knots[piece]) * self.slope(piece)
    }

    /// The slope after this knot, which is not a number where the next knot is the same.
    #[inline]
    pub(crate) fn slope(&self, piece: usize) -> f32 {
        (self.levels[piece + 1] - self.levels[piece]) / (self.knots[piece + 1] - self.knots[piece])
    }

    pub(super) fn is_sound(&self) -> bool {
        let repeats = |piece| self.knots[piece] == self.knots[piece + 1];
        let rises = |piece| self.slope(piece) > 0.0 && self.slope(piece).is_finite();
        self.knots.is_sorted()
            && (0..KNOTS - 1)
                .all(|piece| rises(piece) || ((1..KNOTS - 2).contains(&piece) && repeats(piece)))
    }
}

impl Scaling {
    /// The most deviations from the mean that a network is shown.
    pub(crate) const LIMIT: f32 = 10.0;

    /// `remainders` is empty, or holds what rounding to `f32` took from each number of `rows`.
    #[inline]
    pub(super) fn apply(&self, rows: &mut [f32], remainders: &[f32]) {
        let width = self.shift.len().max(1);
        if !self.origin.is_empty() {
            rows.iter_mut().zip(self.origin.iter().cycle()).for_each(|(x, origin)| *x -= origin);
            rows.iter_mut().zip(remainders).for_each(|(x, remainder)| *x += remainder);
        }
        for row in rows.chunks_exact_mut(width) {
            for (input, bend) in &self.bends {
                row[*input] = bend.apply(row[*input]);
            }
            for ((x, shift), gain) in row.iter_mut().zip(&self.shift).zip(&self.gain) {
                *x = ((*x - shift) * gain).clamp(-Self::LIMIT, Self::LIMIT);
            }
        }
    }

    /// Whether one read from a file can be applied to rows of this width.
    pub(crate) fn is_sound(&self, width: usize) -> bool {
        [self.shift.len(), self.gain.len()] == [width; 2]
            && [0, width].contains(&self.origin.len())
            && self.bends.is_sorted_by(|a, b| a.0 < b.0)
            && self.bends.iter().all(|(input, bend)| *input < width && bend.is_sound())
    }
}
