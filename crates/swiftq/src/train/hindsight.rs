//! Replays steps as if a goal that was reached later had been the aim (Andrychowicz et al. 2017).
//!
//! The environment says what each step would then have earned. It is also asked about the goal that
//! the step really had. If those answers are not the stored rewards, as under a wrapper that
//! changes them, hindsight would teach another task, and is given up.

use serde::{Deserialize, Serialize};

use super::Trainer;
use crate::Result;
use crate::env::{Lanes, Obs, Observation};
use crate::input::{Encoder, GoalKeys};

/// Hindsight is given up once over one in this many answers is wrong. Rounding spoils a few.
const TOLERANCE: u64 = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hindsight {
    /// The answers checked, and how many were wrong.
    checked: u64,
    wrong: u64,
    /// Whether the environment gives no answers.
    is_mute: bool,
    /// Whether an episode has been seen to go on after reaching its goal.
    outlasts_goals: bool,
    #[serde(skip)]
    room: Questions,
}

/// For each row, three pairs of goals: what it achieved beside its new goal and beside its real
/// one, and its real goal beside itself, which gives the reward for success.
#[derive(Clone, Default)]
struct Questions {
    achieved: Vec<f32>,
    desired: Vec<f32>,
    rewards: Vec<f64>,
    later: Observation,
}

impl Hindsight {
    /// Stacked frames that desire what they have achieved. Inputs must be scaled for such goals too,
    /// since the real one may never vary.
    pub(super) fn as_if_achieved(
        &mut self,
        keys: &GoalKeys,
        encoder: &Encoder,
        frames: Obs<'_>,
    ) -> Obs<'_> {
        let Questions { achieved, later, .. } = &mut self.room;
        achieved.clear();
        keys.read(frames.newest(encoder.frame), &keys.achieved, achieved);
        later.clear();
        later.append(frames);
        keys.desire(achieved, later, encoder.frame, 0..encoder.stack);
        later.view()
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.is_mute && self.wrong <= self.checked / TOLERANCE + 1
    }
}

impl Trainer {
    /// Adds the positions from `first` on to the batch, each with a new goal. Returns false, and
    /// leaves rubbish there, if the environment cannot be trusted to reward them.
    pub(super) fn relabel(&mut self, first: usize, env: &mut dyn Lanes) -> Result<bool> {
        let Self { plan, q, state, positions, batch, .. } = self;
        let (Some((keys, _)), hindsight) = (&plan.hindsight, &mut state.hindsight) else {
            return Ok(false);
        };
        let (stack, sizes, width) = (plan.encoder.stack, plan.encoder.frame, keys.desired.len());
        let Questions { achieved, desired, rewards, later } = &mut hindsight.room;
        achieved.clear();
        desired.clear();
        for &position in &positions[first..] {
            state.memory.read_with_future(position, &mut state.sampler, batch, later);
            let next = batch.next_obs.view().newest(sizes);
            for goal in [&keys.achieved, &keys.achieved, &keys.desired] {
                keys.read(next, goal, achieved);
            }
            keys.read(later.view(), &keys.achieved, desired);
            (0..2).for_each(|_| keys.read(next, &keys.desired, desired));
        }
        rewards.resize(3 * (positions.len() - first), 0.0);
        hindsight.is_mute = !(env.goal_rewards(achieved, desired, rewards)?
            && rewards.iter().all(|reward| reward.abs() < 1e15));
        if hindsight.is_mute {
            return Ok(false);
        }

        let shaping = q.scales.rewards.shaping(plan.gamma);
        for (i, answers) in rewards.as_chunks::<3>().0.iter().enumerate() {
            let (row, goal) = (first + i, &desired[3 * i * width..][..width]);
            for frames in [&mut batch.obs, &mut batch.next_obs] {
                keys.desire(goal, frames, sizes, row * stack..(row + 1) * stack);
            }
            let ([new, real, success], transition) = (*answers, &mut batch.transitions[row]);
            let learned = |reward: f64| if plan.clip_rewards { reward.clamp(-1.0, 1.0) } else { reward } as f32;
            let slack = 1e-3 * (real.abs() + (real - new).abs()) as f32;
            hindsight.checked += 1;
            hindsight.wrong += u64::from((learned(real) - transition.reward).abs() > slack);
            let goes_on = transition.discount > 0.0;
            hindsight.outlasts_goals |= goes_on && real == success;
            // An ending that the real goal caused is undone, and any other stays.
            let stops = match hindsight.outlasts_goals {
                true => !goes_on,
                false => new == success || (!goes_on && real != success),
            };
            transition.discount = if stops { 0.0 } else { plan.gamma };
            transition.reward =
                shaping.apply(learned(new)) + if stops { plan.gamma * shaping.ending } else { 0.0 };
        }
        Ok(hindsight.is_usable())
    }
}
