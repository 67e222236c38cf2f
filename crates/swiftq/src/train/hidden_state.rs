//! Tests whether an observation leaves out something that earlier ones show.
//!
//! If it holds all that matters, then no part of the history says anything more about what will
//! happen. So the test takes recent steps that surprised the agent, and predicts each surprise from
//! the most similar other steps. Where steps that also had a similar history predict clearly better,
//! the agent needs memory. Choosing steps by their surprise does not create such a link where there is none.

use rand::RngExt;

use super::Trainer;
use crate::memory::Position;
use crate::random::{Stream, mix};
use crate::{Result, Rng, target};

/// The steps that are looked at: half of the run, within these bounds.
const STEPS: [usize; 2] = [4096, 32_768];
/// One in this many is kept.
const THINNING: usize = 16;
/// The most rows that are valued at once.
const CHUNK: usize = 256;
/// The steps with the most similar observations, among which those with similar histories are sought.
const CANDIDATES: usize = 96;
/// Steps that are closer in one episode share their surprises, and may not predict each other.
const APART: usize = 64;
/// How much a difference in the history counts beside one in the observation.
const HISTORY_WEIGHT: f32 = 0.25;
/// A gain counts if it is this many standard errors, and this share of the error.
const SURE: f32 = 4.5;
const LEAST_GAIN: f32 = 0.03;

/// An observation in a few numbers. A larger one is folded into them at random, which keeps distances.
type Sketch = [f32; 16];

/// A recent step. Those of an episode follow one another.
#[derive(Clone, Copy)]
struct Sighting {
    sketch: Sketch,
    action: usize,
    /// The index of the first that is known of its episode.
    first: usize,
    /// The error of its value, and the discount that leads to the next.
    error: f32,
    discount: f32,
}

impl Trainer {
    /// The share of the surprises that history explains, if it clearly explains any.
    pub(crate) fn explained_by_history(&mut self) -> Result<Option<f32>> {
        let mut steps = self.sightings((self.steps() as usize / 2).min(STEPS[1]))?;
        if steps.len() < STEPS[0] {
            return Ok(None);
        }
        let mut sketches: Vec<_> = steps.iter().map(|step| step.sketch).collect();
        standardise(&mut sketches);
        steps.iter_mut().zip(sketches).for_each(|(step, sketch)| step.sketch = sketch);
        // A surprise is one step's error, and then the fading sum of those from there on.
        let rng = &mut Stream::Diagnosis.rng(self.plan.seed);
        let at_once = explained(&steps, rng);
        for i in (1..steps.len()).rev() {
            if steps[i].first < i {
                steps[i - 1].error += 0.9 * steps[i - 1].discount * steps[i].error;
            }
        }
        Ok([at_once, explained(&steps, rng)].into_iter().flatten().reduce(f32::max))
    }

    /// About this many of the newest steps, lane by lane.
    fn sightings(&mut self, count: usize) -> Result<Vec<Sighting>> {
        let Self { plan, q, state, batch, .. } = self;
        let positions = state.memory.newest(count.div_ceil(plan.lanes));
        let (unit, centre, actions) = (q.scales.unit(), q.scales.centre, plan.head.actions);
        let (shaping, mut steps) = (q.scales.rewards.shaping(plan.gamma), Vec::<Sighting>::new());
        let mut before = None;
        for positions in positions.chunks(CHUNK) {
            state.memory.read(positions, 1, plan.gamma, shaping, batch);
            let (pasts, rows, time) = (&batch.threads.pasts, positions.len(), state.clock.steps);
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
                    sketch: sketch(inputs, row, plan.encoder.table),
                    action: transition.action,
                    first: earlier.map_or(steps.len(), |earlier| earlier.first),
                    error: aim - now[row * actions + transition.action],
                    discount,
                });
            }
        }
        Ok(steps)
    }
}

fn sketch(inputs: swiftq_nn::Inputs<'_>, row: usize, is_table: bool) -> Sketch {
    fn part<T>(all: &[T], row: usize, rows: usize) -> &[T] {
        &all[all.len() / rows * row..][..all.len() / rows]
    }
    let (mut sketch, rows) = (Sketch::default(), inputs.rows);
    let (floats, bytes) = (part(inputs.floats, row, rows), part(inputs.bytes, row, rows));
    let sign = |bits: u64| if bits & 1 == 0 { 1.0 } else { -1.0 };
    let numbers = floats.iter().copied().chain(bytes.iter().map(|&byte| f32::from(byte) / 64.0));
    for (i, number) in numbers.enumerate().take_while(|_| !is_table) {
        let bits = if i < sketch.len() { 2 * i as u64 } else { mix(i as u64) };
        sketch[(bits >> 1) as usize % sketch.len()] += sign(bits) * number;
    }
    let state = is_table.then(|| floats[0] as u32);
    for label in part(inputs.codes, row, rows).iter().chain(&state) {
        let bits = mix(u64::from(*label));
        sketch.iter_mut().enumerate().for_each(|(i, number)| *number += sign(bits >> i));
    }
    sketch
}

/// Gives each number a mean of 0, and a deviation of 1 if it varies by more than rounding.
fn standardise(sketches: &mut [Sketch]) {
    let count = sketches.len() as f64;
    for i in 0..Sketch::default().len() {
        let numbers = || sketches.iter().map(|sketch| f64::from(sketch[i]));
        let mean = numbers().sum::<f64>() / count;
        let deviation = (numbers().map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt();
        let (mean, gain) = (mean as f32, (deviation + 1e-4).recip() as f32);
        sketches.iter_mut().for_each(|sketch| sketch[i] = (sketch[i] - mean) * gain);
    }
}

#[inline]
fn distance(a: &Sketch, b: &Sketch) -> f32 {
    let squares: Sketch = std::array::from_fn(|i| (a[i] - b[i]) * (a[i] - b[i]));
    let [a, b, c, d] =
        std::array::from_fn(|i| (squares[i] + squares[i + 4]) + (squares[i + 8] + squares[i + 12]));
    (a + c) + (b + d)
}

/// The views of a step's history that are tried: how it differs from each of several earlier
/// observations and from the mean of the latest eight, and the episode's first observation.
fn histories(steps: &[Sighting], at: usize) -> [Sketch; 8] {
    let Sighting { sketch, first, .. } = steps[at];
    let change = |lag: usize| -> Sketch {
        let earlier = &steps[at.saturating_sub(lag).max(first)].sketch;
        std::array::from_fn(|i| sketch[i] - earlier[i])
    };
    let mean = (1..=8).map(change).reduce(|a, b| std::array::from_fn(|i| a[i] + b[i]));
    let [a, b, c, d, e, f] = [1, 2, 3, 4, 6, 8].map(change);
    [a, b, c, d, e, f, mean.unwrap_or_default(), steps[first].sketch]
}

/// Moves the `count` nearest to the front, and gives them.
fn nearest(all: &mut [(f32, usize)], count: usize) -> &mut [(f32, usize)] {
    if all.len() <= count {
        return all;
    }
    // Distances are not negative, so their bits are in the same order.
    all.select_nth_unstable_by_key(count, |(distance, _)| distance.to_bits()).0
}

/// The share of the squared errors of `steps` that the best view of their history explains, if that is clear.
fn explained(steps: &[Sighting], rng: &mut Rng) -> Option<f32> {
    let odds = |at: usize| (rng.random::<f32>() / (steps[at].error.abs() + 1e-30), at);
    let mut kept: Vec<_> = (0..steps.len()).map(odds).collect();
    let mut kept: Vec<_> =
        nearest(&mut kept, steps.len() / THINNING).iter().map(|kept| kept.1).collect();
    kept.sort_by_key(|&at| steps[at].action);
    let own: Vec<_> = kept.iter().map(|&at| steps[at]).collect();
    let mut views = [(); 8].map(|()| Vec::new());
    for &at in &kept {
        views.iter_mut().zip(histories(steps, at)).for_each(|(view, sketch)| view.push(sketch));
    }
    views.iter_mut().for_each(|view| standardise(view));

    // Each step's squared error under several counts of neighbours, without history and with each view.
    let (mut plain, mut informed) = ([(); 4].map(|()| Vec::new()), [(); 16].map(|()| Vec::new()));
    let (mut others, mut reordered) = (Vec::new(), Vec::new());
    // Among equals, it must be chance that decides.
    let ties: Vec<_> = (0..2 * own.len()).map(|_| 1e-3 * rng.random::<f32>()).collect();
    for (i, step) in own.iter().enumerate() {
        let misses = |mut near: &mut [(f32, usize)], counts: &[usize], out: &mut [Vec<f32>]| {
            for (&count, out) in counts.iter().zip(out) {
                near = nearest(near, count);
                let sum: f32 = near.iter().map(|&(_, j)| own[j].error).sum();
                out.push((step.error - sum / (near.len() as f32 + 0.5)).powi(2));
            }
        };
        let [start, end] =
            [0, 1].map(|more| own.partition_point(|other| other.action < step.action + more));
        let is_apart =
            |&j: &usize| own[j].first != step.first || kept[j].abs_diff(kept[i]) >= APART;
        others.clear();
        others.extend(
            (start..end)
                .filter(is_apart)
                .map(|j| (distance(&step.sketch, &own[j].sketch) + ties[i + j], j)),
        );
        let near = nearest(&mut others, CANDIDATES);
        misses(near, &[CANDIDATES, 32, 8, 2], &mut plain);
        for (view, out) in views.iter().zip(informed.chunks_mut(2)) {
            reordered.clear();
            reordered.extend(
                near.iter()
                    .map(|&(now, j)| (now + HISTORY_WEIGHT * distance(&view[i], &view[j]), j)),
            );
            misses(&mut reordered, &[24, 8], out);
        }
    }
    let total = |errors: &Vec<f32>| errors.iter().sum::<f32>();
    let plain = plain.iter().min_by(|a, b| total(a).total_cmp(&total(b)))?;
    let share = |informed: &Vec<f32>| {
        let gains = || plain.iter().zip(informed).map(|(plain, informed)| plain - informed);
        let (gain, count) = (gains().sum::<f32>(), plain.len() as f32);
        let doubt = gains().map(|each| (each - gain / count).powi(2)).sum::<f32>().sqrt();
        (gain > SURE * doubt && gain > LEAST_GAIN * total(plain)).then(|| gain / total(plain))
    };
    informed.iter().filter_map(share).reduce(f32::max)
}
