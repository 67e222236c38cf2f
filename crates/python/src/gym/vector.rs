//! The lanes of one Gymnasium vector environment, in any auto-reset mode.

use numpy::PyArray1;
use numpy::prelude::*;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use swiftq::env::{Frame, LaneStep, Lanes, Statistics};
use swiftq::{Observation, Step};

use super::opened::{Opened, attach, first_seed, optional, unpack};
use crate::convert::{array, describe, flag, same_shape, scalar};
use crate::error::{Failure, Result, refuse};

#[derive(Clone, Copy, PartialEq)]
enum Autoreset {
    NextStep,
    SameStep,
    Disabled,
}

pub(super) struct Vector {
    opened: Opened,
    env: Py<PyAny>,
    autoreset: Autoreset,
    /// Gives every lane's mask.
    action_masks: Option<Py<PyAny>>,
    /// Set only where lanes can be reset one at a time.
    time_limit: u64,
    /// Whether `reset` leaves a pending auto-reset in place.
    resets_twice: bool,
    /// Whether it is the Atari emulator, which has `send`, `recv` and lives.
    emulator: bool,
    lanes: Vec<VectorLane>,
    rows: Observation,
}

#[derive(Clone, Default)]
struct VectorLane {
    age: u64,
    lives: f64,
    /// Its episode has ended, and the next has not begun.
    ended: bool,
    /// It had ended before a full reset, and so may yet spend its next step on resetting again.
    may_reset: bool,
}

/// What one call of `reset` or `step` said of all lanes, besides their observations.
struct VectorInfo<'py> {
    info: Bound<'py, PyDict>,
    masks: Option<Bound<'py, PyAny>>,
}

impl Vector {
    pub(super) fn new(opened: Opened) -> Result<Self> {
        Python::attach(|py| {
            let object = opened.object.bind(py).clone();
            let env = object.getattr("env")?;
            Ok(Self {
                autoreset: match object.getattr("autoreset")?.to_string().as_str() {
                    "NextStep" => Autoreset::NextStep,
                    "SameStep" => Autoreset::SameStep,
                    _ => Autoreset::Disabled,
                },
                action_masks: optional(object.getattr("action_masks")?),
                time_limit: object
                    .getattr("time_limit")?
                    .extract::<Option<u64>>()?
                    .unwrap_or(u64::MAX),
                resets_twice: object.getattr("resets_twice")?.extract()?,
                emulator: object.getattr("emulator")?.extract()?,
                lanes: vec![VectorLane::default(); env.getattr("num_envs")?.extract()?],
                rows: Observation::default(),
                env: env.unbind(),
                opened,
            })
        })
    }

    fn blame_all(&self, failure: Failure) -> Failure {
        match self.lanes.len() {
            1 => failure.returned_by(0),
            count => failure.returned_in(format_args!("lanes 0 to {}", count - 1)),
        }
    }

    fn read<'py>(
        &mut self,
        obs: &Bound<'py, PyAny>,
        info: Bound<'py, PyAny>,
    ) -> Result<VectorInfo<'py>> {
        self.opened.codec.layout.read(obs, &[self.lanes.len()], &mut self.rows)?;
        let Ok(info) = info.cast::<PyDict>().cloned() else {
            refuse!("{} as `info`, which must be a dict", describe(&info));
        };
        let masks = match &self.action_masks {
            Some(masks) if !info.contains(intern!(obs.py(), "action_mask"))? => {
                Some(masks.bind(obs.py()).call0()?)
            }
            _ => None,
        };
        Ok(VectorInfo { info, masks })
    }

    /// Copies a lane's current observation, and with a `report` its mask.
    fn observe(
        &self,
        lane: usize,
        report: Option<&VectorInfo<'_>>,
        out: &mut Observation,
    ) -> Result<()> {
        out.clear();
        out.append(self.opened.codec.layout.row(&self.rows, lane));
        let mask = match report {
            Some(VectorInfo { masks: Some(masks), .. }) => Some(row(masks, "action_masks", lane)?),
            Some(VectorInfo { info, .. }) => entry(info, "action_mask", lane)?,
            None => None,
        };
        mask.map_or(Ok(()), |mask| self.opened.codec.actions.read_mask(&mask, &mut out.mask))
    }

    /// Reads the observation that a same-step reset moved into `info`.
    fn observe_final(
        &self,
        lane: usize,
        report: &VectorInfo<'_>,
        step: Step,
        out: &mut Observation,
    ) -> Result<()> {
        let Some(obs) = entry(&report.info, "final_obs", lane)? else {
            refuse!(
                "no `final_obs` in `info` at an episode's end, though it resets in the same step"
            );
        };
        self.opened.codec.layout.read(&obs, &[], out)?;
        if step.terminated {
            return Ok(());
        } else if report.masks.is_some() {
            refuse!(
                "a truncated episode whose last `action_masks()` was lost to a same-step reset (put \
                 the mask in `info[\"action_mask\"]`, or use another `autoreset_mode`)"
            );
        }
        let info = report.info.get_item("final_info")?.and_then(|info| info.cast_into().ok());
        let mask = info.map(|info| entry(&info, "action_mask", lane)).transpose()?.flatten();
        mask.map_or(Ok(()), |mask| self.opened.codec.actions.read_mask(&mask, &mut out.mask))
    }

    fn lives(&self, lane: usize, report: &VectorInfo<'_>) -> Result<f64> {
        let lives = if self.emulator { entry(&report.info, "lives", lane)? } else { None };
        lives.map_or(Ok(0.0), |lives| scalar(&lives, "lives"))
    }

    fn start(&mut self, lane: usize, report: &VectorInfo<'_>, out: &mut LaneStep) -> Result<()> {
        self.lanes[lane] = VectorLane { lives: self.lives(lane, report)?, ..VectorLane::default() };
        out.started = true;
        self.observe(lane, Some(report), &mut out.first_obs)
    }

    /// Calls `reset`, and starts every lane whose episode has ended.
    fn restart(&mut self, keywords: Bound<'_, PyDict>, out: &mut [LaneStep]) -> Result<()> {
        let py = keywords.py();
        let returned = self.env.bind(py).call_method("reset", (), Some(&keywords));
        let returned = returned.map_err(|error| self.opened.explain(py, error))?;
        let report = unpack(&returned).and_then(|[obs, info]| self.read(&obs, info));
        let report = report.map_err(|failure| self.blame_all(failure))?;
        for (lane, out) in out.iter_mut().enumerate() {
            if self.lanes[lane].ended {
                self.start(lane, &report, out).map_err(|failure| failure.returned_by(lane))?;
            }
        }
        Ok(())
    }

    fn read_step<'py>(
        &mut self,
        returned: &Bound<'py, PyAny>,
    ) -> Result<([Bound<'py, PyAny>; 3], VectorInfo<'py>)> {
        let [obs, rewards, terminated, truncated, info] = unpack(returned)?;
        let column = |values: &Bound<'py, PyAny>, name: &str| -> Result<Bound<'py, PyAny>> {
            let lanes = self.lanes.len();
            match array(values, name)?.filter(|array| same_shape(array.shape(), &[lanes])) {
                Some(array) if array.ndim() != 1 => {
                    Ok(array.call_method0("ravel")?.call_method0("tolist")?)
                }
                Some(array) => Ok(array.call_method0(intern!(values.py(), "tolist"))?),
                None => refuse!(
                    "{} as `{name}`, which must be one number for each lane",
                    describe(values)
                ),
            }
        };
        let columns = [
            column(&rewards, "reward")?,
            column(&terminated, "terminated")?,
            column(&truncated, "truncated")?,
        ];
        Ok((columns, self.read(&obs, info)?))
    }

    fn step_lane(
        &mut self,
        lane: usize,
        [rewards, terminated, truncated]: &[Bound<'_, PyAny>; 3],
        report: &VectorInfo<'_>,
        out: &mut LaneStep,
    ) -> Result<()> {
        if self.lanes[lane].ended {
            out.step = None;
            return self.start(lane, report, out);
        }
        let mut step = Step {
            reward: scalar(&rewards.get_item(lane)?, "reward")?,
            terminated: flag(&terminated.get_item(lane)?, "terminated")?,
            truncated: flag(&truncated.get_item(lane)?, "truncated")?,
        };
        if self.lanes[lane].may_reset && step == Step::default() {
            out.step = None;
            return self.start(lane, report, out);
        }
        (out.step, out.started, out.life_lost) = (Some(step), false, false);
        if step.ended() && self.autoreset == Autoreset::SameStep {
            self.observe_final(lane, report, step, &mut out.next_obs)?;
            return self.start(lane, report, out);
        }
        let (age, lives) = (self.lanes[lane].age + 1, self.lives(lane, report)?);
        step.truncated |= age >= self.time_limit;
        (out.step, out.life_lost) = (Some(step), lives < self.lanes[lane].lives);
        self.lanes[lane] = VectorLane { age, lives, ended: step.ended(), may_reset: false };
        self.observe(lane, (!step.terminated).then_some(report), &mut out.next_obs)
    }

    fn call_with<'py>(
        &self,
        py: Python<'py>,
        method: &str,
        actions: &[usize],
    ) -> Result<Bound<'py, PyAny>> {
        let actions = self.opened.cast_actions(self.opened.codec.actions.many(py, actions)?)?;
        let returned = self.env.bind(py).call_method1(method, (actions,));
        returned.map_err(|error| self.opened.explain(py, error))
    }
}

/// A lane's entry in a vector `info`, where `_key` says which lanes have one.
fn entry<'py>(
    info: &Bound<'py, PyDict>,
    key: &str,
    lane: usize,
) -> Result<Option<Bound<'py, PyAny>>> {
    let Some(entries) = info.get_item(key)? else { return Ok(None) };
    if let Some(present) = info.get_item(format!("_{key}"))?
        && !row(&present, key, lane)?.is_truthy()?
    {
        return Ok(None);
    }
    Ok(Some(row(&entries, key, lane)?).filter(|entry| !entry.is_none()))
}

fn row<'py>(rows: &Bound<'py, PyAny>, name: &str, lane: usize) -> Result<Bound<'py, PyAny>> {
    match rows.get_item(lane) {
        Ok(row) => Ok(row),
        Err(_) => refuse!("{} as `{name}`, which must have an entry for each lane", describe(rows)),
    }
}

impl Lanes for Vector {
    fn count(&self) -> usize {
        self.lanes.len()
    }

    fn reset(&mut self, seed: u64, out: &mut [LaneStep]) -> swiftq::Result<()> {
        let pending: Vec<_> = self.lanes.iter().map(|lane| lane.ended || lane.may_reset).collect();
        self.lanes.iter_mut().for_each(|lane| lane.ended = true);
        out.iter_mut().for_each(|out| out.step = None);
        attach(|py| self.restart([("seed", first_seed(seed))].into_py_dict(py)?, out))?;
        for (lane, pending) in self.lanes.iter_mut().zip(pending) {
            lane.may_reset = pending && self.resets_twice;
        }
        Ok(())
    }

    fn send(&mut self, actions: &[usize]) -> swiftq::Result<bool> {
        if self.emulator {
            attach(|py| self.call_with(py, "send", actions).map(drop))?;
        }
        Ok(self.emulator)
    }

    fn step(&mut self, actions: &[usize], out: &mut [LaneStep]) -> swiftq::Result<()> {
        attach(|py| {
            let returned = match self.emulator {
                true => self.env.bind(py).call_method0(intern!(py, "recv"))?,
                false => self.call_with(py, "step", actions)?,
            };
            let (columns, report) =
                self.read_step(&returned).map_err(|failure| self.blame_all(failure))?;
            for (lane, out) in out.iter_mut().enumerate() {
                let stepped = self.step_lane(lane, &columns, &report, out);
                stepped.map_err(|failure| failure.returned_by(lane))?;
            }
            if self.autoreset == Autoreset::NextStep || !self.lanes.iter().any(|lane| lane.ended) {
                return Ok(());
            }
            let ended: Vec<_> = self.lanes.iter().map(|lane| lane.ended).collect();
            let options = [("reset_mask", PyArray1::from_slice(py, &ended))].into_py_dict(py)?;
            self.restart([("options", options)].into_py_dict(py)?, out)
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
