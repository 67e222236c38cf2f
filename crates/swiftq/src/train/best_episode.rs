//! Where nothing is left to chance, remembers the best episode so that it can be played again.
//!
//! Such a task always starts alike and answers the same actions alike, as one instance of a
//! scheduling problem does. The best episode then owes nothing to luck, so its returns are lower
//! bounds on the values along it. Replaying them as such (Oh et al. 2018) makes the greedy policy
//! follow it, and exploring then searches around it. One step that turns out otherwise ends this for good.

use bytemuck::{Pod, Zeroable};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::Rng;
use crate::env::Obs;
use crate::file_io::raw;
use crate::memory::{Memory, Position};

/// The observations that must have come as in the best episode, before it is replayed, and before
/// it can change the discount, which is not undone.
const ENOUGH: u64 = 32;
const AMPLE: u64 = 100;
/// A longer episode takes too long to add up, and ends this too.
const LONGEST: usize = 2000;
/// The discount once a shorter one has been seen to mislead. With no luck, it adds no noise.
const FAR: f64 = 0.999;

/// A step, with the digest of the observation that it began at.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Mark {
    digest: u64,
    action: u16,
    /// 1 if it ended the episode.
    ends: u16,
    reward: f32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Course {
    #[serde(with = "raw")]
    marks: Vec<Mark>,
    /// Whether its actions so far are those of the best episode.
    follows: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BestEpisode {
    is_refuted: bool,
    repeated: u64,
    open: Vec<Course>,
    best: Course,
    /// The lane and the index of its first step in memory.
    start: (usize, u64),
}

impl Course {
    fn worth(&self, gamma: f64) -> f64 {
        self.marks.iter().rfold(0.0, |later, mark| f64::from(mark.reward) + gamma * later)
    }
}

impl BestEpisode {
    /// Takes in the step stored at `position`, with its action, reward and ending, which made its episode `length` long.
    #[inline]
    pub(super) fn watch(
        &mut self,
        position: Position,
        length: u64,
        obs: Obs<'_>,
        (action, reward, ended): (usize, f32, bool),
    ) {
        if self.is_refuted {
            return;
        }
        self.open.resize(self.open.len().max(position.lane + 1), Course::default());
        let (own, mark) = (
            &mut self.open[position.lane],
            Mark { digest: obs.digest(), action: action as u16, ends: ended.into(), reward },
        );
        if length == 1 {
            own.marks.clear();
            own.follows = true;
        }
        let mut differs = own.marks.len() >= LONGEST || own.marks.len() as u64 + 1 != length;
        if let Some(best) = self.best.marks.get(own.marks.len()).filter(|_| own.follows) {
            own.follows = best.action == mark.action;
            differs |= best.digest != mark.digest || (own.follows && *best != mark);
            self.repeated = self.repeated.saturating_add(1);
        }
        own.marks.push(mark);
        if differs {
            *self = Self { is_refuted: true, ..Self::default() };
        }
    }

    /// Ends the episode whose last step is at `position`. Gives a longer discount, if `gamma`
    /// prefers this episode to one with a better score.
    pub(super) fn end(&mut self, position: Position, gamma: f64, memory: &Memory) -> Option<f64> {
        let (own, best) = (self.open.get(position.lane)?, &self.best);
        let rank = |course: &Course| (course.worth(1.0), course.worth(gamma));
        // Of equals the newest counts, since the first few were stored before any deadline was found.
        if best.marks.is_empty() || rank(own) >= rank(best) || !memory.holds(self.position(0)) {
            self.start = (position.lane, (position.index + 1).checked_sub(own.marks.len() as u64)?);
            self.best = std::mem::take(&mut self.open[position.lane]);
            self.open.iter_mut().for_each(|other| other.follows = false);
            return None;
        }
        // Scores that differ only by rounding are equal.
        let is_worse = best.worth(1.0) - own.worth(1.0) > 1e-4 * best.worth(1.0).abs();
        (self.repeated >= AMPLE && is_worse && own.worth(gamma) > best.worth(gamma)).then_some(FAR)
    }

    fn position(&self, step: usize) -> Position {
        Position { lane: self.start.0, index: self.start.1.wrapping_add(step as u64) }
    }

    /// A step of the best episode, if that is trusted and still in memory.
    #[inline]
    pub(super) fn draw(&self, memory: &Memory, rng: &mut Rng) -> Option<Position> {
        let steps = Some(self.best.marks.len() as u32)
            .filter(|&steps| steps > 0 && self.repeated >= ENOUGH)?;
        Some(self.position(rng.random_range(0..steps) as usize)).filter(|&at| memory.holds(at))
    }
}
