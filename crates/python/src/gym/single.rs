//! Lanes that are each one Gymnasium environment.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use swiftq::env::{Frame, LaneStep, Lanes, Statistics};
use swiftq::{Observation, Step};

use super::opened::{Opened, attach, first_seed, optional, unpack};
use crate::convert::{Actions, flag, scalar};
use crate::error::Result;

pub(super) struct Singles {
    opened: Opened,
    lanes: Vec<SingleLane>,
    /// Leaves an episode's last state in place for a step, so that it can be drawn.
    restart_late: bool,
}

struct SingleLane {
    /// Its methods are looked up for each call, so that a call breaks another agent's seal.
    env: Py<PyAny>,
    action_masks: Option<Py<PyAny>>,
    time_limit: u64,
    age: u64,
}

impl Singles {
    pub(super) fn new(opened: Opened, restart_late: bool) -> Result<Self> {
        let lane = |lane: PyResult<Bound<'_, PyAny>>| {
            let lane = lane?;
            Ok(SingleLane {
                env: lane.getattr("env")?.unbind(),
                action_masks: optional(lane.getattr("action_masks")?),
                time_limit: lane
                    .getattr("time_limit")?
                    .extract::<Option<u64>>()?
                    .unwrap_or(u64::MAX),
                age: 0,
            })
        };
        let lanes = Python::attach(|py| {
            opened.object.bind(py).getattr("lanes")?.try_iter()?.map(lane).collect::<Result<_>>()
        })?;
        Ok(Self { opened, lanes, restart_late })
    }
}

impl SingleLane {
    fn start(
        &mut self,
        py: Python<'_>,
        opened: &Opened,
        seed: Option<u64>,
        out: &mut LaneStep,
    ) -> Result<()> {
        let keywords = seed.map(|seed| [("seed", seed)].into_py_dict(py)).transpose()?;
        let returned = self.env.bind(py).call_method(intern!(py, "reset"), (), keywords.as_ref());
        let [obs, info] = unpack(&returned.map_err(|error| opened.explain(py, error))?)?;
        (self.age, out.started) = (0, true);
        opened.codec.layout.read(&obs, &[], &mut out.first_obs)?;
        self.read_mask(opened, &info, &mut out.first_obs)
    }

    #[inline]
    fn step(
        &mut self,
        py: Python<'_>,
        opened: &Opened,
        action: usize,
        out: &mut LaneStep,
    ) -> Result<Step> {
        let action = opened.cast_actions(opened.codec.actions.one(py, action)?)?;
        let returned = self.env.bind(py).call_method1(intern!(py, "step"), (action,));
        let [obs, reward, terminated, truncated, info] =
            unpack(&returned.map_err(|error| opened.explain(py, error))?)?;
        self.age += 1;
        let step = Step {
            reward: scalar(&reward, "reward")?,
            terminated: flag(&terminated, "terminated")?,
            truncated: flag(&truncated, "truncated")? || self.age >= self.time_limit,
        };
        (out.step, out.started) = (Some(step), false);
        opened.codec.layout.read(&obs, &[], &mut out.next_obs)?;
        // Nothing is chosen in a terminal state, and `action_masks` may well fail there.
        if !step.terminated {
            self.read_mask(opened, &info, &mut out.next_obs)?;
        }
        Ok(step)
    }

    #[inline]
    fn read_mask(
        &self,
        opened: &Opened,
        info: &Bound<'_, PyAny>,
        out: &mut Observation,
    ) -> Result<()> {
        let mask = match (Actions::mask_in(info)?, &self.action_masks) {
            (Some(mask), _) => mask,
            (None, Some(action_masks)) => action_masks.bind(info.py()).call0()?,
            (None, None) => return Ok(()),
        };
        opened.codec.actions.read_mask(&mask, &mut out.mask)
    }
}

impl Lanes for Singles {
    fn count(&self) -> usize {
        self.lanes.len()
    }

    fn reset(&mut self, seed: u64, out: &mut [LaneStep]) -> swiftq::Result<()> {
        attach(|py| {
            for (index, (lane, out)) in (0..).zip(self.lanes.iter_mut().zip(out)) {
                out.step = None;
                let started = lane.start(py, &self.opened, Some(first_seed(seed) + index), out);
                started.map_err(|failure| failure.returned_by(index))?;
            }
            Ok(())
        })
    }

    fn step(&mut self, actions: &[usize], out: &mut [LaneStep]) -> swiftq::Result<()> {
        let Self { opened, lanes, restart_late } = self;
        attach(|py| {
            for (index, ((lane, &action), out)) in
                lanes.iter_mut().zip(actions).zip(out).enumerate()
            {
                let stepped = if *restart_late && out.step.is_some_and(|step| step.ended()) {
                    out.step = None;
                    lane.start(py, opened, None, out)
                } else {
                    lane.step(py, opened, action, out).and_then(|step| {
                        let restarts = step.ended() && !*restart_late;
                        if restarts { lane.start(py, opened, None, out) } else { Ok(()) }
                    })
                };
                stepped.map_err(|failure| failure.returned_by(index))?;
            }
            Ok(())
        })
    }

    fn goal_rewards(
        &mut self,
        achieved: &[f32],
        desired: &[f32],
        rewards: &mut [f64],
    ) -> swiftq::Result<bool> {
        self.opened.goal_rewards(achieved, desired, rewards)
    }

    fn statistics(&self) -> swiftq::Result<Statistics> {
        self.opened.statistics()
    }

    fn set_statistics(&mut self, statistics: &Statistics) -> swiftq::Result<()> {
        self.opened.give_statistics("set", Some(statistics))
    }

    fn hold_statistics(&mut self, statistics: Option<&Statistics>) -> swiftq::Result<()> {
        self.opened.give_statistics("hold", statistics)
    }

    fn render(&mut self) -> swiftq::Result<Option<Frame>> {
        self.opened.render()
    }
}
