//! The first half of the loop: act, check what came back, and store it.

use super::Trainer;
use super::idling::Attempt;
use super::rewards::Earned;
use crate::env::{LaneStep, Obs, Observation, Step};
use crate::memory::NewStep;
use crate::options::plan::Sampling;
use crate::{Error, Result, input};

/// A reward beyond this would overflow the squares that learning takes.
const LARGEST_REWARD: f64 = 1e15;

impl Trainer {
    /// Chooses an action for each lane that has an open episode.
    pub(crate) fn act(&mut self) -> Result<()> {
        let (epsilon, plan, state) = (self.epsilon(), &self.plan, &mut self.state);
        self.asking.clear();
        self.seen.clear();
        self.pasts.clear();
        for (lane, actor) in
            state.actors.iter_mut().enumerate().filter(|(_, actor)| actor.age.is_some())
        {
            actor.explored = actor.explore(epsilon, plan.max_repeat, plan.head.actions);
            if plan.directed_exploration {
                state.scout.steer(lane, actor, epsilon);
            }
            let greedy = !actor.explored;
            // An episode's first value is logged, to set beside the return that follows.
            if greedy || actor.age == Some(0) || plan.cell.is_some() {
                self.asking.push((lane, greedy));
                self.seen.append(Obs { mask: &[], ..actor.history.stacked() });
            }
            if plan.cell.is_some() {
                self.pasts.begin(&actor.recall);
            }
        }
        if !self.asking.is_empty() {
            let (unit, level) = (self.q.scales.unit(), self.q.scales.level(plan, 1.0));
            let seen = (self.seen.view(), &self.pasts);
            let (values, mut states) =
                self.q.values(plan, seen, self.asking.len(), state.clock.steps)?;
            for (&(lane, greedy), values) in
                self.asking.iter().zip(values.chunks_exact(plan.head.actions))
            {
                if !values.iter().all(|value| value.is_finite()) {
                    return Err(super::update::diverged(
                        plan,
                        state.clock.steps,
                        lane,
                        "a Q-value",
                    ));
                }
                let actor = &mut state.actors[lane];
                if let Some(cell) = plan.cell {
                    states.split_off(..cell.width).unwrap_or_default().clone_into(&mut actor.state);
                }
                if greedy {
                    actor.exploit(values);
                }
                if actor.age == Some(0) {
                    state.tally.start_episode(lane, level + values[actor.action] * unit);
                }
            }
        }
        self.actions.clear();
        self.actions.extend(state.actors.iter().map(|actor| actor.action));
        Ok(())
    }

    /// Closes every open episode as truncated. Its transitions stay, and its score is not counted.
    pub(crate) fn abandon_episodes(&mut self) {
        self.state.actors.iter_mut().for_each(|actor| actor.age = None);
    }

    /// Stores what every lane did, or nothing if any lane's report is unusable.
    pub(crate) fn store(&mut self, results: &mut [LaneStep]) -> Result<()> {
        let steps = self.state.clock.steps;
        let has_key = self.plan.encoder.mask_key.is_some();
        let masked = self
            .state
            .masked
            .or_else(|| results.first().map(|first| has_key || !first.first_obs.mask.is_empty()));
        for (lane, result) in results.iter_mut().enumerate() {
            let open = self.state.actors[lane].age.is_some();
            check(&self.plan.encoder, self.plan.head.actions, masked, open, result).map_err(|fault| {
                let step = steps + u64::from(result.step.is_some());
                Error::EnvOutput(format!(
                    "step {step}, lane {lane}: the environment returned {fault}; the agent is unchanged since step {steps}"
                ))
            })?;
        }
        self.state.masked = masked;
        for (lane, result) in results.iter().enumerate() {
            if let Some(step) = result.step {
                self.store_step(lane, step, result.life_lost, result.next_obs.view())?;
            }
            if result.started {
                self.state.actors[lane].start(result.first_obs.view(), self.plan.encoder.stack);
                if self.plan.directed_exploration {
                    self.state.scout.start(lane, result.first_obs.view(), self.plan.head.actions);
                }
            }
        }
        self.q.watch_weights(&self.plan, self.state.clock.steps)?;
        self.guard.check_growth(&self.state.memory)
    }

    #[inline]
    fn store_step(
        &mut self,
        lane: usize,
        step: Step,
        life_lost: bool,
        next_obs: Obs<'_>,
    ) -> Result<()> {
        let (plan, state) = (&self.plan, &mut self.state);
        let actor = &mut state.actors[lane];
        let reward =
            if plan.clip_rewards { step.reward.clamp(-1.0, 1.0) } else { step.reward } as f32;
        let (obs, is_cut) =
            (actor.history.newest(plan.encoder.frame), step.truncated && !step.terminated);
        let deadline = plan.find_deadline && state.deadline.watch(obs, is_cut.then_some(next_obs));
        let stops = step.terminated || deadline || (life_lost && plan.terminal_on_life_loss);
        let dead = plan.idle_margin > 0.0 && {
            let changed_nothing = !step.terminated && actor.history.would_stay(next_obs);
            let (action, is_first) = (actor.action, actor.age == Some(0));
            state.idling.watch(lane, Attempt { action, reward, changed_nothing, is_first })
        };
        // That test looks one step ahead, and what needs memory may act after any delay.
        if plan.chooses_gamma && plan.cell.is_none() {
            state.horizon.independence.watch(lane, actor, obs, (step, next_obs));
        }
        let new = NewStep {
            first_obs: (actor.age == Some(0)).then_some(obs),
            action: actor.action,
            reward,
            stops,
            cuts: plan.greedy_returns && actor.explored,
            dead,
            next_obs: match step.terminated {
                // Under another goal the episode would have gone on. It has no mask of its own there.
                true => plan.hindsight.as_ref().map(|_| Obs { mask: obs.mask, ..next_obs }),
                false => Some(next_obs),
            },
        };
        if plan.directed_exploration {
            state.scout.record(lane, actor.action, (!step.terminated).then_some(next_obs));
        }
        let position = state.memory.push(lane, new);
        if let Some(priorities) = &mut state.priorities {
            priorities.admit(&state.memory, position);
        } else if !matches!(plan.experience, Sampling::Replay { .. }) {
            state.unused.push_back(position);
        }
        let (length, explored) = (actor.age.unwrap_or(0) + 1, actor.explored);
        if plan.cell.is_some() {
            state.bookmarks.push(&state.memory, position, length - 1, &actor.recall);
        }
        let mut longer = None;
        if plan.best_episode_rows > 0 {
            state.best_episode.watch(position, length, obs, (actor.action, reward, step.ended()));
            if step.ended() {
                let gamma = state.horizon.gamma.unwrap_or(plan.gamma.into());
                longer = state.best_episode.end(position, gamma, &state.memory);
            }
        }
        let seen = match &plan.hindsight {
            Some((keys, _)) if state.clock.steps % 2 == 1 && state.hindsight.is_usable() => {
                state.hindsight.as_if_achieved(keys, &plan.encoder, actor.history.stacked())
            }
            _ => actor.history.stacked(),
        };
        self.q.watch_observation(plan, seen, state.clock.steps, length);
        actor.age = actor.age.filter(|_| !step.ended()).map(|age| age + 1);
        if actor.age.is_some() {
            actor.see(next_obs);
        }
        state.clock.steps += 1;
        state.clock.episodes += u64::from(step.ended());
        state.tally.count_step(lane, step, reward, if stops { 0.0 } else { plan.gamma });
        state.rewarded += u64::from(reward != 0.0);
        if plan.normalize_values {
            let (steps, ended) = (state.clock.steps, step.ended());
            self.watch_reward(Earned {
                lane,
                reward,
                steps,
                length,
                stops,
                ended,
                deadline,
                explored,
            })?;
        }
        if self.plan.chooses_gamma {
            self.watch_horizon(lane, length, (reward, step.ended()), longer);
        }
        Ok(())
    }
}

/// Says what is wrong with a lane's report. `open` is whether it was in an episode, and `masked`
/// whether the environment is known to have masks or to have none.
#[inline]
pub(crate) fn check(
    encoder: &input::Encoder,
    actions: usize,
    masked: Option<bool>,
    open: bool,
    result: &mut LaneStep,
) -> Result<(), String> {
    let live = |obs: &mut Observation| {
        encoder.admit(obs)?;
        masked.map_or_else(
            || input::check_mask(&obs.mask, actions, false),
            |masked| check_mask(&obs.mask, actions, masked),
        )
    };
    match result.step {
        Some(_) if !open => {
            return Err("a step from an episode that had ended, where a reset was due".into());
        }
        Some(step) if step.reward.is_nan() => return Err("a NaN reward".into()),
        Some(step) if step.reward.abs() > LARGEST_REWARD => {
            return Err(format!(
                "a reward of {:e}, which is beyond ±{LARGEST_REWARD:e}",
                step.reward
            ));
        }
        Some(step) if step.terminated => encoder.complete(&mut result.next_obs)?,
        Some(_) => live(&mut result.next_obs)?,
        None if !result.started => return Err("neither a step nor a reset".into()),
        None => {}
    }
    if result.started { live(&mut result.first_obs) } else { Ok(()) }
}

#[inline]
pub(super) fn check_mask(mask: &[bool], actions: usize, masked: bool) -> Result<(), String> {
    if !masked && !mask.is_empty() {
        return Err(
            "an action mask, though the first observation had none (give one from `reset` too)"
                .into(),
        );
    }
    input::check_mask(mask, actions, masked)
}
