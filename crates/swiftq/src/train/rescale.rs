//! Keeps the scale of the Q-function's outputs suited to the rewards.

use swiftq_nn::Part;

use super::Trainer;
use super::rewards::Earned;
use crate::head::Kind;
use crate::memory::Priorities;
use crate::options::plan::{Approximator, Sampling};
use crate::{Result, q};

/// What the largest ordinary value comes to, in a normalising network's own units.
const PEAK_OUTPUT: f32 = 10.0;
/// The most that a typical state's value may come to, where some are extreme.
const TYPICAL_OUTPUT: f32 = 5.0;
/// How far values may outgrow the unit before it is changed, and how much it shrinks at a time.
const SLACK: f32 = 1.25;
/// The steps between shrinkings. Each one magnifies the network's errors, which must then settle.
const SHRINK_INTERVAL: u64 = 128;
/// The share of an update's mean error that moves the centre, and less for fewer rows than these.
const CENTRE_RATE: f32 = 0.3;
const FULL_BATCH: usize = 64;
/// The share by which one update can move the running median of values.
const MEDIAN_RATE: f32 = 0.01;

impl Trainer {
    /// Takes in a step's reward, and changes the scale if that calls for it.
    #[inline]
    pub(super) fn watch_reward(&mut self, earned: Earned) -> Result<()> {
        let (plan, scales, step) = (&self.plan, &mut self.q.scales, self.state.clock.steps);
        let constant = scales.rewards.constant();
        scales.rewards.add(earned, plan.gamma, plan.can_stretch());
        if constant == 0.0 && scales.rewards.constant() != 0.0 {
            // All that was learned so far is the constant, which can leave a network's units dead.
            self.q.function = q::build(plan)?;
            (scales.unit, scales.typical, scales.centre) = (None, 0.0, 0.0);
            scales.average.restart(step);
        }
        if scales.rewards.fixed_length().is_none() {
            scales.countdown = None;
        }
        if !scales.stretched && scales.rewards.has_extremes() && plan.can_stretch() {
            scales.stretched = true;
            scales.rewards.widen_reach();
            self.state.priorities.get_or_insert_with(|| Priorities::even(&self.state.memory));
        }
        let needed = (scales.rewards.peak() / PEAK_OUTPUT).max(scales.typical / TYPICAL_OUTPUT);
        if plan.encoder.table || !needed.is_normal() {
            return Ok(());
        }
        match scales.unit {
            // Before any learning the outputs mean nothing, and are best left at their first size.
            Some(unit) if self.q.function.fits() > 0 => {
                let may_shrink = scales.stretched || constant != 0.0;
                if needed > SLACK * unit {
                    self.change_unit(unit, needed)?;
                } else if may_shrink && 2.0 * needed < unit && step % SHRINK_INTERVAL == 0 {
                    self.change_unit(unit, unit / SLACK)?;
                }
            }
            _ => scales.unit = Some(needed),
        }
        Ok(())
    }

    /// Whether the level that all values share is learned apart from the network.
    #[inline]
    pub(super) fn has_centre(&self) -> bool {
        self.plan.normalize_values && self.plan.can_stretch()
    }

    /// Before the first update, puts the centre at the value of the minibatch's play, if its rewards
    /// vary but have one sign. The error that all rows share is then too large to wait for.
    #[cold]
    pub(super) fn place_centre(&mut self) {
        let (scales, rows) = (&mut self.q.scales, &self.batch.transitions);
        let has_one_sign = rows.iter().all(|row| row.reward * rows[0].reward > 0.0);
        let earned: f32 = rows.iter().map(|row| row.reward).sum();
        let level = earned / rows.iter().map(|row| 1.0 - row.discount).sum::<f32>();
        if has_one_sign && scales.rewards.vary() && level.is_finite() && !scales.stretched {
            scales.centre = level;
        }
    }

    /// Takes in what the latest update showed.
    ///
    /// The centre takes up the error that all rows share. Left to a network, that error would push
    /// every weight one way for thousands of updates, until LayerNorm had erased its inputs.
    #[inline]
    pub(super) fn watch_update(&mut self) {
        let (scales, errors) = (&mut self.q.scales, &self.q.objective.errors);
        let (unit, rows) = (scales.unit(), &self.batch.transitions);
        if scales.typical / TYPICAL_OUTPUT > scales.rewards.peak() / PEAK_OUTPUT {
            // Extreme rewards leave an error that never goes. Following it, the centre would drift ever
            // further from the best values, and the unit would grow until it hid ordinary rewards.
            let offset: f32 = errors.best.iter().map(|best| best.clamp(-1.0, 1.0)).sum();
            scales.centre += MEDIAN_RATE * unit * offset / rows.len() as f32;
        } else {
            scales.centre -= CENTRE_RATE * unit * errors.bias / rows.len().max(FULL_BATCH) as f32;
        }
        if !scales.stretched {
            return;
        }
        scales.rewards.widen_reach();
        let typical = scales.typical.max(unit);
        let (above, all) =
            errors.best.iter().zip(rows).fold((0.0, 0.0), |(above, all), (best, row)| {
                (above + row.weight * f32::from(best.abs() * unit > typical), all + row.weight)
            });
        scales.typical = typical * (1.0 + MEDIAN_RATE * (2.0 * above / all - 1.0));
    }

    /// Changes the unit, and the last layer to match, so that no Q-value changes (as in PopArt, van
    /// Hasselt et al. 2016), but for those on the logarithmic part of a stretched scale, which are
    /// then learned again. What the optimizer and the priorities remember of errors follows too.
    #[cold]
    pub(super) fn change_unit(&mut self, old: f32, new: f32) -> Result<()> {
        let (Approximator::Network { graph, .. }, ratio) = (&self.plan.model, old / new) else {
            return Ok(());
        };
        let outputs = graph.last_layers().next().and_then(|first| graph.nodes()[first].affine());
        let last_layer = outputs.map_or(0, |first| first.layer.weight.range.start);
        // A gradient is the loss's slope, times the last layer's weights for any layer before it.
        let slope = if matches!(self.plan.head.kind, Kind::Scalar { .. }) { ratio } else { 1.0 };
        let gradient = [slope * ratio, slope];
        for part in self.q.function.parts() {
            let factors = match part {
                Part::Online | Part::Target => [1.0, ratio],
                Part::FirstMoment => gradient,
                Part::SecondMoment => gradient.map(|factor| factor * factor),
            };
            self.q.function.scale(part, last_layer, factors)?;
        }
        if let [weights @ .., _centre] = &mut self.q.scales.average.weights[..] {
            weights[last_layer..].iter_mut().for_each(|weight| *weight *= ratio);
        }
        if let (Some(priorities), Sampling::Replay { priority_alpha: Some(alpha), .. }) =
            (&mut self.state.priorities, self.plan.experience)
        {
            let factor = ratio.powf(alpha);
            priorities.multiply(factor);
            self.state.under_way.iter_mut().flatten().for_each(|rest| rest.multiply(factor));
        }
        self.q.scales.unit = Some(new);
        Ok(())
    }
}

#[test]
fn an_error_that_never_goes_does_not_carry_the_centre_or_the_unit_away() {
    use crate::env::{EnvSpec, Space};
    use crate::memory::{Aim, SampledTransition};
    use crate::options::{Options, plan::Plan};

    let env = EnvSpec::new(Space::floats(&[1]), Space::discrete(2));
    let plan = Plan::new(&Options::new().resolve(&env).unwrap(), &env).unwrap();
    let mut trainer = Trainer::new(plan).unwrap();
    let row =
        SampledTransition { action: 0, reward: 0.0, discount: 0.0, weight: 1.0, aim: Aim::Equal };
    (trainer.batch.transitions, trainer.q.scales.stretched) = (vec![row; 64], true);
    // The best value is always 1, the largest return is 10, and traps hold every value a little too low.
    for steps in 1..3000 {
        let (scales, reward) = (&trainer.q.scales, if steps % 2 == 0 { 10.0 } else { 0.0 });
        trainer.q.objective.errors.best = vec![(1.0 - scales.centre) / scales.unit(); 64];
        trainer.q.objective.errors.bias = -0.2 * 64.0;
        trainer.watch_update();
        let (stops, ended, deadline, explored) = (true, true, false, false);
        let earned = Earned { lane: 0, reward, steps, length: 1, stops, ended, deadline, explored };
        trainer.watch_reward(earned).unwrap();
    }
    let scales = &trainer.q.scales;
    assert!(scales.unit() < 3.0 && scales.centre < 15.0, "{} {}", scales.unit(), scales.centre);
}
