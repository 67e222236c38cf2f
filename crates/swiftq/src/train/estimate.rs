//! A Q-function with all that stands between it and raw observations and rewards.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use swiftq_nn::{Batch, Part};

use crate::env::{Obs, Observation};
use crate::head::{self, Objective};
use crate::input::{Moments, Rows, Scaling};
use crate::memory::Minibatch;
use crate::options::plan::{Bootstrap, Model, Plan};
use crate::{Result, q};

/// What the largest return seen comes to, in a normalising network's own units.
const PEAK_OUTPUT: f32 = 10.0;
/// How far returns may outgrow the unit before it is changed.
const SLACK: f32 = 1.25;

pub(crate) struct Estimator {
    pub(crate) function: Box<dyn q::QFunction>,
    pub(crate) scales: Scales,
    pub(crate) objective: Objective,
    rows: [Rows; 2],
    outputs: Vec<f32>,
    scratch: head::Scratch,
}

/// What normalisation has learned. Dividing every value by one positive number leaves the best
/// policy as it is.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scales {
    pub(crate) moments: Option<Moments>,
    /// The reward that one unit of output stands for, once any has been seen.
    unit: Option<f32>,
}

impl Scales {
    #[inline]
    pub(crate) fn unit(&self) -> f32 {
        self.unit.unwrap_or(1.0)
    }

    #[inline]
    pub(crate) fn scaling(&self) -> Option<&Scaling> {
        self.moments.as_ref().map(|moments| &moments.scaling)
    }

    /// Whether scales read from a file are ones that `fresh` could have grown into.
    pub(super) fn is_sound(&self, fresh: &Self, width: usize) -> bool {
        self.moments.as_ref().map(|moments| moments.has_width(width))
            == fresh.moments.as_ref().map(|_| true)
            && self.unit.is_none_or(|unit| unit.is_normal() && unit > 0.0)
    }
}

impl Estimator {
    pub(super) fn new(plan: &Plan) -> Result<Self> {
        let moments = Moments::new(&plan.encoder).filter(|_| plan.normalize_observations);
        let (objective, rows, outputs, scratch) = Default::default();
        Ok(Self {
            function: q::build(plan)?,
            scales: Scales { moments, unit: None },
            objective,
            rows,
            outputs,
            scratch,
        })
    }

    /// `[row, action]` values of stacked observations, in the network's units.
    #[inline]
    pub(super) fn values(&mut self, plan: &Plan, raw: Obs<'_>, rows: usize) -> Result<&[f32]> {
        let inputs = plan.encoder.encode(raw, rows, self.scales.scaling(), &mut self.rows[0]);
        self.outputs.resize(rows * plan.head.width(), 0.0);
        self.function.predict(inputs, &mut self.outputs)?;
        Ok(plan.head.read(&self.outputs, &mut self.scratch).values)
    }

    /// One gradient step on these `rows` of `batch`. Gives its norm, or `None` if it diverged.
    #[inline]
    pub(super) fn fit(
        &mut self,
        plan: &Plan,
        batch: &Minibatch,
        rows: Range<usize>,
        rate: f32,
    ) -> Result<Option<f32>> {
        let [now, next] = &mut self.rows;
        let (encoder, scaling, count) =
            (&plan.encoder, self.scales.scaling(), batch.transitions.len());
        let [obs, next_obs] = [&batch.obs, &batch.next_obs].map(|all| some_rows(all, count, &rows));
        let learned = encoder.encode(obs, rows.len(), scaling, now);
        let next = (plan.bootstrap != Bootstrap::Frozen)
            .then(|| encoder.encode(next_obs, rows.len(), scaling, next));
        let passes = Batch {
            learned,
            online: next.filter(|_| plan.bootstrap != Bootstrap::Target),
            target: next.filter(|_| plan.bootstrap != Bootstrap::Online),
        };
        let transitions = &batch.transitions[rows];
        self.function.fit(passes, rate, &mut |outputs, gradient| {
            self.objective.gradient(&plan.head, transitions, next_obs.mask, outputs, gradient)
        })
    }

    /// Adds an observation that was acted on to the running statistics.
    #[inline]
    pub(super) fn watch_observation(&mut self, plan: &Plan, stacked: Obs<'_>) {
        if let Some(moments) = &mut self.scales.moments {
            moments.add(
                &plan.encoder,
                plan.encoder.encode(stacked, 1, None, &mut self.rows[0]).floats,
            );
        }
    }

    /// Grows the unit of value to cover a return of this `size`. The last layer
    /// shrinks to match, so that no Q-value changes (as in PopArt, van Hasselt et al. 2016).
    #[inline]
    pub(super) fn watch_return(&mut self, plan: &Plan, size: f32) -> Result<()> {
        let needed = size / PEAK_OUTPUT;
        if !plan.normalize_values
            || !needed.is_normal()
            || self.scales.unit.is_some_and(|unit| needed <= SLACK * unit)
        {
            return Ok(());
        }
        let old = self.scales.unit.replace(needed);
        // Before any learning the outputs mean nothing, and are best left at their first size.
        if let (Some(old), Model::Network { architecture, .. }, 1..) =
            (old, &plan.model, self.function.fits())
        {
            let layers = architecture.layers();
            let start = layers[layers.len() - architecture.outputs.len()].weight.range.start;
            for part in self
                .function
                .parts()
                .into_iter()
                .filter(|part| matches!(part, Part::Online | Part::Target))
            {
                let mut parameters = self.function.read(part)?;
                parameters[start..].iter_mut().for_each(|parameter| *parameter *= old / needed);
                self.function.write(part, &parameters)?;
            }
        }
        Ok(())
    }
}

#[inline]
fn some_rows<'a>(all: &'a Observation, count: usize, rows: &Range<usize>) -> Obs<'a> {
    fn part<'a, T>(all: &'a [T], count: usize, rows: &Range<usize>) -> &'a [T] {
        let width = all.len() / count;
        &all[rows.start * width..rows.end * width]
    }
    if rows.len() == count {
        return all.view();
    }
    Obs {
        values: part(&all.values, count, rows),
        bytes: part(&all.bytes, count, rows),
        mask: part(&all.mask, count, rows),
    }
}
