//! Tells ordinary rewards from extreme ones, by counting how many there are of each size.

use serde::{Deserialize, Serialize};

use crate::file_io::raw;

/// The size of a typical gain or loss is settled once this many of its kind have been seen.
pub(super) const ENOUGH: u64 = 256;
/// A reward is extreme if this many doublings below it hold no other.
const GAP: usize = 5;
/// It is also extreme if it is this many doublings above the typical one.
const SPAN: usize = 10;
/// Rewards that fill more than this many bands of four doublings have no ordinary size. They fade
/// away to nothing, as `exp(-distance²)` does, and the small ones matter little.
const BANDS: usize = 5;
/// Rewards this many doublings below the large ones are taken for rounding errors.
const NEGLIGIBLE: usize = 44;

/// Counts of losses and of gains, by the doubling that their size falls in.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Census {
    #[serde(with = "raw")]
    counts: Vec<[u64; 2]>,
    totals: [u64; 2],
    /// The doubling of each kind's lower quartile.
    quartiles: [Option<usize>; 2],
}

const DOUBLINGS: usize = 256;

impl Default for Census {
    fn default() -> Self {
        Self { counts: vec![[0; 2]; DOUBLINGS], totals: [0; 2], quartiles: [None; 2] }
    }
}

/// The top of a doubling.
pub(super) fn size(doubling: usize) -> f32 {
    f32::from_bits((doubling.min(DOUBLINGS - 3) as u32 + 1) << 23)
}

impl Census {
    /// Counts a number, and says whether that could change what the census shows.
    #[inline]
    pub(super) fn add(&mut self, number: f32) -> bool {
        if !number.is_normal() {
            return false;
        }
        let (doubling, kind) = ((number.abs().to_bits() >> 23) as usize, usize::from(number > 0.0));
        self.counts[doubling][kind] += 1;
        self.totals[kind] += 1;
        let is_early = self.totals[kind] <= ENOUGH;
        if is_early {
            let mut below = 0;
            self.quartiles[kind] = self.counts.iter().position(|counts| {
                below += counts[kind];
                4 * below >= self.totals[kind]
            });
        }
        is_early || self.counts[doubling][kind].is_power_of_two()
    }

    pub(super) fn count(&self) -> u64 {
        self.totals[0] + self.totals[1]
    }

    /// The doubling of a typical gain or loss, whichever is the smaller.
    pub(super) fn typical(&self) -> Option<usize> {
        self.quartiles.into_iter().flatten().min()
    }

    /// The doublings that hold a number, from `start` up.
    fn occupied(&self, start: usize) -> impl DoubleEndedIterator<Item = usize> {
        (start..DOUBLINGS).filter(|&at| self.counts[at] != [0; 2])
    }

    /// The highest doubling that has a number, once this many of the largest are left out.
    fn top_without(&self, largest: u64) -> usize {
        let mut above = 0;
        let passes = |counts: &[u64; 2]| {
            above += counts[0] + counts[1];
            above > largest
        };
        self.counts.iter().rposition(passes).unwrap_or(0)
    }

    /// The doubling of the numbers that a network must tell apart.
    fn ordinary(&self) -> Option<usize> {
        let (typical, common) = (self.typical()?, self.top_without(self.count() / 64));
        let bands = self.counts[typical..=common.max(typical)].chunks(4);
        let filled = bands.filter(|band| band.iter().any(|&counts| counts != [0; 2])).count();
        let (ordinary, large) =
            (if filled > BANDS { common } else { typical }, self.top_without(1));
        Some(if large > ordinary + NEGLIGIBLE { large } else { ordinary })
    }

    /// The size above which numbers are extreme, if any are.
    pub(super) fn extreme(&self) -> Option<f32> {
        let ordinary = self.ordinary()?;
        let mut top = ordinary;
        for doubling in self.occupied(ordinary) {
            if doubling > top + GAP || doubling > ordinary + SPAN {
                return Some(size(top));
            }
            top = doubling;
        }
        None
    }

    /// For each kind, the size that its largest number is cut to, if that is a freak: far above
    /// all others, and seen once. One sighting cannot tell how often it comes, and so what it is
    /// worth. It is still large enough to be sought or shunned, and a second restores it.
    pub(super) fn freaks(&self) -> [Option<f32>; 2] {
        [0, 1].map(|kind| {
            let mut own = self.occupied(0).rev().filter(|&at| self.counts[at][kind] > 0);
            let largest = own.next().filter(|&at| self.counts[at][kind] == 1)?;
            let allowed = own.next().map_or(0.0, size).max(self.extreme()?) * (1 << GAP) as f32;
            (size(largest) > allowed).then_some(allowed)
        })
    }

    pub(super) fn is_sound(&self) -> bool {
        self.counts.len() == DOUBLINGS
            && self.counts.iter().flatten().chain(&self.totals).all(|&count| count < 1 << 52)
            && self.quartiles.iter().flatten().all(|&doubling| doubling < DOUBLINGS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extreme(reward: impl Fn(u32) -> f32) -> Option<f32> {
        let mut census = Census::default();
        (0..1000).for_each(|step| _ = census.add(reward(step)));
        census.extreme()
    }

    #[test]
    fn a_trap_is_extreme_however_common() {
        assert_eq!(extreme(|step| if step % 2 == 0 { -1e9 } else { -1.0 }), Some(2.0));
        assert_eq!(extreme(|step| if step == 500 { 1e15 } else { 1.0 }), Some(2.0));
    }

    #[test]
    fn a_fading_tail_and_rounding_errors_are_not_the_ordinary_size() {
        assert_eq!(extreme(|step| (-((step % 8).pow(2) as f32)).exp()), None);
        assert_eq!(extreme(|step| if step % 200 == 0 { 1.0 } else { 1e-16 }), None);
    }
}
