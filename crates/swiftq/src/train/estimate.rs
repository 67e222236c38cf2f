//! A Q-function with all that stands between it and raw observations and rewards.

use serde::{Deserialize, Serialize};

use super::average::Average;
use super::rewards::Rewards;
use super::sparsity::Sparsity;
use crate::env::Obs;
use crate::head::{self, Countdown, Errors, Head, Objective};
use crate::input::{EncodedRows, Pasts, Scaling, Survey};
use crate::options::plan::Plan;
use crate::{Result, q};

pub(crate) struct Estimator {
    pub(crate) function: Box<dyn q::QFunction>,
    pub(crate) scales: Scales,
    pub(crate) objective: Objective,
    /// The encoded observations and next observations of the latest pass.
    pub(super) rows: [EncodedRows; 2],
    /// For a recurrent network: those rows with their pasts, and the states that came of them.
    pub(super) joined: Vec<f32>,
    states: Vec<f32>,
    outputs: Vec<f32>,
    scratch: head::HeadScratch,
}

/// What a run has learned beside the Q-function itself. A value in the reward's units is
/// `level + unit * value`, which leaves the best policy as it is.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Scales {
    #[serde(rename = "moments")]
    pub(super) survey: Option<Survey>,
    pub(crate) rewards: Rewards,
    /// The reward that one unit of output stands for, once any has been seen.
    pub(super) unit: Option<f32>,
    /// Whether outputs are on the [stretched scale](head::stretch). They never leave it.
    pub(super) stretched: bool,
    /// A running median of the size of states' values, in the reward's units, while they are.
    pub(super) typical: f32,
    /// A part of every value that is learned outside the network, and far faster.
    pub(super) centre: f32,
    pub(crate) countdown: Option<Countdown>,
    pub(super) sparsity: Sparsity,
    pub(super) average: Average,
}

impl Scales {
    #[inline]
    pub(crate) fn unit(&self) -> f32 {
        self.unit.unwrap_or(1.0)
    }

    /// The level, with this share of an episode of fixed length left.
    pub(super) fn level(&self, plan: &Plan, share: f32) -> f32 {
        self.rewards.level(plan.gamma, share) + self.centre
    }

    #[inline]
    pub(crate) fn head(&self, plan: &Plan) -> Head {
        Head { stretched: self.stretched, ..plan.head }
    }

    #[inline]
    pub(crate) fn scaling(&self) -> Option<&Scaling> {
        self.survey.as_ref().map(|survey| &survey.scaling)
    }

    /// Whether scales read from a file are ones that `fresh` could have grown into by this step.
    pub(super) fn is_sound(&self, fresh: &Self, plan: &Plan, step: u64) -> bool {
        self.survey.as_ref().map(|survey| survey.is_sound(&plan.encoder))
            == fresh.survey.as_ref().map(|_| true)
            && self.unit.is_none_or(|unit| unit.is_normal() && unit > 0.0)
            && (plan.can_stretch() || !self.stretched)
            && self.rewards.is_sound()
            && self
                .countdown
                .as_ref()
                .is_none_or(|line| line.is_sound(plan.inputs(), plan.encoder.table))
            && self.average.is_sound(plan.parameters() + 1, step)
    }
}

impl Estimator {
    pub(super) fn new(plan: &Plan) -> Result<Self> {
        let survey = Survey::new(&plan.encoder).filter(|_| plan.normalize_observations);
        let (objective, rows, joined, states, outputs, scratch) = Default::default();
        Ok(Self {
            function: q::build(plan)?,
            scales: Scales { survey, unit: plan.fixed_unit, ..Scales::default() },
            objective,
            rows,
            joined,
            states,
            outputs,
            scratch,
        })
    }

    /// `[row, action]` values of stacked observations at this step, in the network's units.
    /// A recurrent network also reads their pasts, and gives its state after each.
    #[inline]
    pub(super) fn values(
        &mut self,
        plan: &Plan,
        (raw, pasts): (Obs<'_>, &Pasts),
        rows: usize,
        step: u64,
    ) -> Result<(&[f32], &[f32])> {
        let inputs = plan.encoder.encode(raw, rows, self.scales.scaling(), &mut self.rows[0]);
        let room = (&mut self.joined, &mut self.outputs, &mut self.states);
        pasts.run(plan.cell, plan.head.width(), inputs, room, |inputs, outputs| {
            self.function.predict(inputs, step, outputs)
        })?;
        Ok((self.scales.head(plan).read(&self.outputs, &mut self.scratch).values, &self.states))
    }

    /// The scaled inputs of the latest fit and what it showed, beside the scales that may take them in.
    pub(super) fn latest_update(&mut self) -> (&[f32], &Errors, &mut Scales) {
        (&self.rows[0].floats, &self.objective.errors, &mut self.scales)
    }

    /// Takes in the observation that was acted on at this step, which made its episode `length` long.
    #[inline]
    pub(super) fn watch_observation(
        &mut self,
        plan: &Plan,
        stacked: Obs<'_>,
        step: u64,
        length: u64,
    ) {
        let Scales { survey, average, rewards, countdown, .. } = &mut self.scales;
        if let Some(whole) = rewards.fixed_length() {
            let (scaling, table) =
                (survey.as_ref().map(|survey| &survey.scaling), plan.encoder.table);
            let row = plan.encoder.encode(stacked, 1, scaling, &mut self.rows[0]);
            let new =
                || Countdown::new(rewards.constant(), plan.gamma, whole, plan.inputs(), table);
            countdown.get_or_insert_with(new).learn(
                row.floats,
                row.codes,
                (whole + 1).saturating_sub(length),
            );
        }
        let Some(survey) = survey else { return };
        let row = plan.encoder.unscaled(stacked, &mut self.rows[0]);
        if survey.add(&plan.encoder, row, !plan.schedule.is_settling(step)) {
            average.restart(step);
        }
    }

    /// Adds the weights at this step to their running mean, if that is due.
    #[inline]
    pub(super) fn watch_weights(&mut self, plan: &Plan, step: u64) -> Result<()> {
        // Reading an embedding costs far less beside a network's step than reading a table does.
        let entries = || match plan.encoder.embedding() {
            Some(embedding) => embedding.rows * embedding.width / 32,
            None => usize::from(plan.encoder.table) * plan.parameters(),
        };
        if plan.policy_average > 0.0 && self.scales.average.is_due(step, entries()) {
            self.scales.average.look(self.weights()?, step, plan.policy_average);
        }
        Ok(())
    }

    /// All that is averaged: the Q-function's parameters, and then the centre.
    fn weights(&self) -> Result<Vec<f32>> {
        let mut weights = self.function.policy()?;
        weights.reserve_exact(1);
        weights.push(self.scales.centre);
        Ok(weights)
    }

    /// The parameters of the policy at this step, and the level of its values but for a countdown.
    pub(crate) fn policy(&self, plan: &Plan, step: u64) -> Result<(Vec<f32>, f32)> {
        let Scales { average, rewards, countdown, .. } = &self.scales;
        let mut weights = average.with(self.weights()?, step, plan.policy_average);
        let constant = if countdown.is_some() { 0.0 } else { rewards.level(plan.gamma, 0.5) };
        let level = constant + weights.pop().unwrap_or(0.0);
        Ok((weights, level))
    }
}
