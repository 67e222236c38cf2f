//! Tests whether an observation leaves out something that earlier ones show.
//!
//! If it holds all that matters, then no part of the history says anything more about what will
//! happen. So each test predicts the errors or the rewards of recent steps twice, without their
//! history and with it. Where the second is clearly better, the agent needs memory.

mod neighbours;
mod probe;
mod revisits;

use swiftq_nn::Inputs;

use super::Trainer;
use crate::memory::Position;
use crate::random::{Stream, mix};
use crate::{Result, target};

/// The steps that are looked at: half of the run, within these bounds.
const STEPS: [usize; 2] = [4096, 32_768];
/// The most rows that are valued at once.
const CHUNK: usize = 256;
/// A gain counts if it is this many standard errors, and this share of the error.
const SURE: f32 = 4.5;
const LEAST_GAIN: f32 = 0.03;

/// An observation in a few numbers. A larger one is folded into them at random, which keeps distances.
type Sketch = [f32; AXES];
const AXES: usize = 16;

/// A recent step. Those of an episode follow one another.
#[derive(Clone, Copy)]
struct Sighting {
    sketch: Sketch,
    action: usize,
    /// The index of the first that is known of its episode.
    first: usize,
    /// The error of its value, its reward, and the discount that leads to the next.
    error: f32,
    reward: f32,
    discount: f32,
}

impl Trainer {
    /// The share of the surprises that history explains, if it clearly explains any.
    pub(crate) fn explained_by_history(&mut self) -> Result<Option<f32>> {
        // A table's steps are far cheaper, and its observations recur exactly, so fewer will do.
        let most = if self.plan.encoder.table { STEPS[1] / 4 } else { STEPS[1] };
        let count = (self.steps() as usize / 2).min(most);
        let positions = self.state.memory.newest(count.div_ceil(self.plan.lanes));
        if positions.len() < STEPS[0] {
            return Ok(None);
        }
        let (steps, rng) =
            (self.sightings(&positions)?, &mut Stream::Diagnosis.rng(self.plan.seed));
        Ok(revisits::explained(&steps)
            .or_else(|| neighbours::explained(steps, rng))
            .or_else(|| self.explained_by_probe(rng)))
    }

    /// The steps at these positions, which are in order.
    fn sightings(&mut self, positions: &[Position]) -> Result<Vec<Sighting>> {
        let Self { plan, q, state, batch, .. } = self;
        let (unit, centre, actions) = (q.scales.unit(), q.scales.centre, plan.head.actions);
        let (shaping, mut steps) = (q.scales.rewards.shaping(plan.gamma), Vec::<Sighting>::new());
        let (mut before, directions) = (None, directions(plan.encoder.row.0 + plan.encoder.row.1));
        for positions in positions.chunks(CHUNK) {
            state.memory.read(positions, 1, plan.gamma, shaping, batch);
            let (pasts, rows, time) = (&batch.sequences.pasts, positions.len(), state.clock.steps);
            let next = q.values(plan, (batch.next_obs.view(), pasts), rows, time)?.0.to_vec();
            let now = q.values(plan, (batch.obs.view(), pasts), rows, time)?.0.to_vec();
            let inputs =
                plan.encoder.encode(batch.obs.view(), rows, q.scales.scaling(), &mut q.rows[0]);
            for (row, (&at, transition)) in positions.iter().zip(&batch.transitions).enumerate() {
                let (span, discount) = (row * actions..(row + 1) * actions, transition.discount);
                let (next, mask) =
                    (&next[span.clone()], batch.next_obs.mask.get(span).unwrap_or(&[]));
                let reward = (transition.reward - (1.0 - discount) * centre) / unit;
                let aim = target::td_target(reward, discount, next, next, mask);
                let follows = before.replace(Position { index: at.index + 1, ..at }) == Some(at);
                let earlier = steps.last().filter(|_| follows && !state.memory.begins_episode(at));
                steps.push(Sighting {
                    sketch: sketch(inputs, row, plan.encoder.table, &directions),
                    action: transition.action,
                    first: earlier.map_or(steps.len(), |earlier| earlier.first),
                    error: aim - now[row * actions + transition.action],
                    reward: transition.reward / unit,
                    discount,
                });
            }
        }
        Ok(steps)
    }
}

/// The sum of a row's numbers, each along its own one of the `directions`.
fn sketch(inputs: Inputs<'_>, row: usize, is_table: bool, directions: &[Sketch]) -> Sketch {
    fn part<T>(all: &[T], row: usize, rows: usize) -> &[T] {
        &all[all.len() / rows * row..][..all.len() / rows]
    }
    let (mut sketch, rows) = (Sketch::default(), inputs.rows);
    let (floats, bytes) = (part(inputs.floats, row, rows), part(inputs.bytes, row, rows));
    let mut add = |direction: &Sketch, length: f32| {
        sketch = std::array::from_fn(|i| sketch[i] + length * direction[i]);
    };
    let (of_floats, of_bytes) = directions.split_at(floats.len());
    of_floats
        .iter()
        .zip(floats)
        .filter(|_| !is_table)
        .for_each(|(direction, &float)| add(direction, float));
    for (direction, &byte) in of_bytes.iter().zip(bytes).filter(|(_, byte)| **byte > 0) {
        add(direction, f32::from(byte) / 64.0);
    }
    let state = is_table.then(|| floats[0] as u32);
    for &label in part(inputs.codes, row, rows).iter().chain(&state) {
        add(&direction(!u64::from(label)), 1.0);
    }
    sketch
}

/// A direction that looks random, and is always the same for this key.
fn direction(key: u64) -> Sketch {
    let bits = mix(key);
    std::array::from_fn(|i| (bits >> (4 * i) & 15) as f32 / 4.0 - 1.875)
}

/// A direction for each of this many inputs. A few get one axis each.
fn directions(inputs: usize) -> Vec<Sketch> {
    let axis = |input: usize| std::array::from_fn(|i| f32::from(i == input));
    (0..inputs)
        .map(|input| if inputs <= AXES { axis(input) } else { direction(input as u64) })
        .collect()
}

/// The sum of independent `gains` as a share of `whole`, if it is worth having and is `sure` standard errors.
fn clear_share(
    gains: impl ExactSizeIterator<Item = f32> + Clone,
    sure: f32,
    whole: f32,
) -> Option<f32> {
    let (gain, count) = (gains.clone().sum::<f32>(), gains.len() as f32);
    let doubt = gains.map(|each| (each - gain / count).powi(2)).sum::<f32>().sqrt();
    // A handful of equal gains would leave no doubt at all.
    let is_sure = count > sure * sure && gain > sure * doubt;
    (is_sure && gain > LEAST_GAIN * whole).then(|| (gain / whole).min(1.0))
}
