//! What the rewards are like, and so which of their values a Q-function should be asked to hold.
//!
//! A network tells its outputs apart to about a thousandth of their size, and a table learns
//! slowly when its values are far from where they start. Three things would therefore hide the
//! differences between actions, and each is found here: a constant in every reward, extreme
//! rewards among ordinary ones, and a single freak.

use serde::{Deserialize, Serialize};

use super::census::{Census, ENOUGH, size};
use crate::head::annuity;
use crate::memory::Shaping;

/// The rewards whose median is the candidate for the constant.
const FIRST: usize = 31;
/// Taking off a constant starts a network afresh. That is done only in this many first steps, or
/// while no more than `FEW` rewards of the whole run have differed from the constant.
const EARLY: u64 = 2000;
const FEW: u64 = 16;
/// A constant is taken off if it is this many times the typical distance from it.
const WORTH_REMOVING: f32 = 2.0;
/// The same, where an ending must then pay for it.
const WORTH_RESHAPING: f32 = 16.0;
/// The factor by which each update lets extreme rewards count for more: 1,000 in 1,400 updates.
const WIDENING: f32 = 1.005;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Rewards {
    first: Vec<f32>,
    /// The sizes of the rewards, and of their distances from the median of the `first`.
    whole: Census,
    centred: Census,
    endings: Endings,
    /// What is taken off each reward, or 0.
    constant: f32,
    /// The size above which rewards are extreme, if any are.
    extreme: Option<f32>,
    /// The least and the most that a freak counts as, if there is one.
    freaks: [Option<f32>; 2],
    /// Each lane's ordinary rewards, discounted backwards from the newest.
    recent: Vec<f32>,
    /// The largest of those sums.
    peak: f32,
    /// The most that any reward counts as for now, while extremes are being let in.
    reach: Option<f32>,
}

/// When episodes terminate, which decides whether a constant reward matters.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Endings {
    /// None has, in episodes of up to this length.
    Unseen(u64),
    /// Each one has, at this length.
    At(u64),
    /// The constant pays for staying, or charges for it.
    Varied,
}

impl Default for Endings {
    fn default() -> Self {
        Self::Unseen(0)
    }
}

/// A step, as [`Rewards`] needs to know it.
pub(super) struct Earned {
    pub(super) lane: usize,
    pub(super) reward: f32,
    /// The steps of the run so far, and of this episode.
    pub(super) steps: u64,
    pub(super) length: u64,
    /// Whether nothing follows, and whether the episode is over for any reason.
    pub(super) stops: bool,
    pub(super) ended: bool,
    /// Whether nothing follows because time ran out.
    pub(super) deadline: bool,
    pub(super) explored: bool,
}

impl Rewards {
    /// Takes in a step. With `caps`, extreme rewards do not count towards the peak.
    #[inline]
    pub(super) fn add(&mut self, step: Earned, gamma: f32, caps: bool) {
        let before = self.endings;
        self.endings = match before {
            Endings::Unseen(longest) if !step.stops => Endings::Unseen(longest.max(step.length)),
            Endings::Unseen(longest) if longest < step.length + u64::from(step.deadline) => {
                Endings::At(step.length)
            }
            Endings::At(length) if step.stops == (step.length == length) => before,
            _ => Endings::Varied,
        };
        let mut news = self.whole.add(step.reward);
        let pays = step.stops && self.endings == Endings::Varied;
        let ending = if pays { -gamma * self.level(gamma, 1.0) } else { 0.0 };
        if self.first.len() < FIRST {
            self.first.push(step.reward);
            self.first.sort_by(f32::total_cmp);
            if self.first.len() == FIRST {
                self.first.clone().into_iter().for_each(|reward| news |= self.add_centred(reward));
            }
        } else {
            news |= self.add_centred(step.reward + ending);
        }
        if news || std::mem::discriminant(&before) != std::mem::discriminant(&self.endings) {
            self.review(step.steps, gamma, caps);
        }

        let limit = self.extreme.filter(|_| caps).unwrap_or(f32::MAX);
        let reward = (step.reward - self.constant + ending).clamp(-limit, limit);
        if self.recent.len() <= step.lane {
            self.recent.resize(step.lane + 1, 0.0);
        }
        // The best policy can match the gains of random actions, and need not repeat their losses.
        let recent = self.recent[step.lane] + if step.explored { reward.max(0.0) } else { reward };
        self.peak = self.peak.max(recent.abs()).max(reward.abs());
        // Flushed, because it would otherwise decay into slow subnormal numbers.
        let is_spent = step.stops || step.ended || recent.abs() < 1e-30;
        self.recent[step.lane] = if is_spent { 0.0 } else { recent * gamma };
    }

    #[inline]
    fn add_centred(&mut self, reward: f32) -> bool {
        let (middle, distance) = (self.first[FIRST / 2], reward - self.first[FIRST / 2]);
        // Less than this is rounding.
        distance.abs() > 1e-6 * middle.abs() && self.centred.add(distance)
    }

    #[cold]
    fn review(&mut self, steps: u64, gamma: f32, caps: bool) {
        let (constant, extreme) = (self.constant, self.extreme);
        self.constant = self.choose_constant(steps, gamma);
        let census = if self.constant == 0.0 { &self.whole } else { &self.centred };
        (self.extreme, self.freaks) = (census.extreme(), census.freaks());
        let shrank = |now: f32| caps && extreme.is_none_or(|before| now < before);
        let capped = self.extreme.filter(|&now| shrank(now) && self.peak > now / (1.0 - gamma));
        if constant != self.constant || capped.is_some() {
            (self.peak, self.reach) = (0.0, None);
            self.recent.fill(0.0);
        }
    }

    fn choose_constant(&self, steps: u64, gamma: f32) -> f32 {
        let Some(spread) = self.centred.typical().map(size) else { return 0.0 };
        let (middle, is_taken) = (self.first[FIRST / 2], self.constant != 0.0);
        let ratio = match self.endings {
            // A cost for each step is what drives the search for an ending, so it stays.
            Endings::Varied if middle < 0.0 || gamma == 1.0 => return 0.0,
            Endings::Unseen(_) | Endings::At(_) if is_taken => return self.constant,
            Endings::Unseen(_) | Endings::At(_) => WORTH_REMOVING,
            Endings::Varied => WORTH_RESHAPING,
        };
        let is_blank = self.endings != Endings::Varied
            && steps + self.centred.count() <= self.whole.count() + FEW;
        let may_restart = is_blank || (steps <= EARLY && self.centred.count() <= ENOUGH);
        if is_taken {
            if middle.abs() > ratio / 2.0 * spread { self.constant } else { 0.0 }
        } else if may_restart && middle.abs() > ratio * spread {
            // Costs stay costs, so that what has not been tried still looks better than what has.
            if middle < 0.0 { middle + spread } else { middle }
        } else {
            0.0
        }
    }

    /// Whether any reward has differed from the usual one.
    pub(super) fn vary(&self) -> bool {
        self.centred.count() > 0
    }

    /// How stored rewards are to be read.
    #[inline]
    pub(super) fn shaping(&self, gamma: f32) -> Shaping {
        // An ending that can be chosen gives up the constant of all later steps, and so must pay
        // for it. Every value is then lower by the same amount (Ng et al. 1999).
        let is_chosen = self.endings == Endings::Varied && self.constant != 0.0;
        let reach = self.reach.unwrap_or(f32::MAX);
        let [least, most] = self.freaks.map(|size| size.map_or(reach, |size| size.min(reach)));
        let ending = if is_chosen { -self.level(gamma, 1.0).min(reach) } else { 0.0 };
        Shaping { constant: self.constant, ending, least: -least, most, dead_moves: None }
    }

    /// Lets extreme rewards count for more after an update. A network that met them at full size,
    /// before it could tell where they come, would spread them over every value.
    pub(super) fn widen_reach(&mut self) {
        let widened = self.reach.map_or(0.0, |reach| reach * WIDENING);
        self.reach = self.extreme.map(|size| widened.max(8.0 * size).min(f32::MAX));
    }

    /// What the constant adds to a value, with this share of an episode of fixed length left.
    pub(super) fn level(&self, gamma: f32, share: f32) -> f32 {
        match self.endings {
            _ if self.constant == 0.0 => 0.0,
            Endings::At(length) => {
                self.constant * annuity(gamma, 1.0 + share * (length - 1) as f32)
            }
            _ if gamma == 1.0 => 0.0,
            _ => self.constant / (1.0 - gamma),
        }
    }

    /// The length of every episode, if that makes the level depend on the state.
    #[inline]
    pub(super) fn fixed_length(&self) -> Option<u64> {
        match self.endings {
            Endings::At(length @ 2..) if self.constant != 0.0 => Some(length),
            _ => None,
        }
    }

    /// A constant that dwarfs the rest of the reward, and counts because episodes differ in length.
    pub(crate) fn doubtful_constant(&self) -> Option<f32> {
        let (spread, middle) = (self.centred.typical().map(size)?, self.first[FIRST / 2]);
        (self.endings == Endings::Varied && middle.abs() > WORTH_REMOVING * spread)
            .then_some(middle)
    }

    pub(super) fn constant(&self) -> f32 {
        self.constant
    }

    pub(super) fn has_extremes(&self) -> bool {
        self.extreme.is_some()
    }

    /// The size of the largest value that the ordinary rewards have shown to be possible.
    pub(super) fn peak(&self) -> f32 {
        self.peak
    }

    /// Whether one read from a file is one that a run could have made.
    pub(super) fn is_sound(&self) -> bool {
        let sizes = self.freaks.iter().chain([&self.extreme, &self.reach]).flatten();
        self.first.len() <= FIRST
            && (self.first.len() == FIRST || self.centred.typical().is_none())
            && [&self.whole, &self.centred].iter().all(|census| census.is_sound())
            && sizes.copied().all(|size| size > 0.0)
            && self.constant.is_finite()
            && self.endings != Endings::At(0)
    }
}

#[test]
fn a_run_that_was_resumed_with_no_record_of_its_rewards_keeps_their_constant() {
    let constant = |earlier_steps: u64| {
        let mut rewards = Rewards::default();
        for length in 1..100 {
            let (steps, reward) = (earlier_steps + length, 100.0 + (length % 2) as f32 / 2.0);
            let (lane, stops, ended, deadline, explored) = Default::default();
            rewards.add(
                Earned { lane, reward, steps, length, stops, ended, deadline, explored },
                0.99,
                true,
            );
        }
        rewards.constant()
    };
    assert_eq!([constant(0), constant(50_000)], [100.5, 0.0]);
}
