//! The test for observations that nearly recur.
//!
//! It takes recent steps that surprised the agent, and predicts their errors and rewards from the
//! most similar other steps, and then from those that also had a similar history. Choosing steps by
//! their surprise creates no link with the history.

use rand::RngExt;

use super::{AXES, SURE, Sighting, Sketch, clear_share};
use crate::Rng;

/// One step in this many is kept.
const THINNING: usize = 16;
/// The steps with the most similar observations, among which those with similar histories are sought.
const CANDIDATES: usize = 96;
/// They must be within this share of the usual squared distance. Among steps that are less alike, a
/// history could help just by telling more of the observation itself.
const ALIKE: f32 = 0.05;
/// Steps that are closer in one episode share their surprises, and may not predict each other.
const APART: usize = 64;
/// How much a difference in the history counts beside one in the observation.
const HISTORY_WEIGHT: f32 = 0.25;
/// Distances that differ by less than this are equal.
const TIE: f32 = 1e-3;

/// For each step, the squared misses of a prediction of its error and of its reward.
type Misses = Vec<[f32; 2]>;

/// The share of the surprises that the histories of similar steps clearly explain.
pub(super) fn explained(mut steps: Vec<Sighting>, rng: &mut Rng) -> Option<f32> {
    let mut sketches: Vec<_> = steps.iter().map(|step| step.sketch).collect();
    standardise(&mut sketches);
    steps.iter_mut().zip(sketches).for_each(|(step, sketch)| step.sketch = sketch);
    // A surprise is one step's error, and then the fading sum of those from there on.
    let at_once = explained_by_views(&steps, rng);
    for i in (1..steps.len()).rev() {
        if steps[i].first < i {
            steps[i - 1].error += 0.9 * steps[i - 1].discount * steps[i].error;
        }
    }
    [at_once, explained_by_views(&steps, rng)].into_iter().flatten().reduce(f32::max)
}

/// Gives each number a mean of 0, and a deviation of 1 if it varies by more than rounding.
fn standardise(sketches: &mut [Sketch]) {
    let count = sketches.len() as f64;
    for i in 0..AXES {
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

/// The share of the errors or rewards of `steps` that the best view of their history explains, if that is clear.
fn explained_by_views(steps: &[Sighting], rng: &mut Rng) -> Option<f32> {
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

    // Errors that no history explains, as at an unforeseen ending, can hide a link with the rewards.
    let mean = own.iter().map(|step| step.reward).sum::<f32>() / own.len() as f32;
    let truths: Vec<_> = own.iter().map(|step| [step.error, step.reward - mean]).collect();
    // Each step's squared misses under several counts of neighbours, without history and with each view.
    let (mut plain, mut informed) = ([(); 4].map(|()| Vec::new()), [(); 16].map(|()| Vec::new()));
    let (mut others, mut reordered) = (Vec::new(), Vec::new());
    let usual = 2.0 * steps.iter().map(|step| distance(&step.sketch, &[0.0; AXES])).sum::<f32>()
        / steps.len() as f32;
    let furthest = ALIKE * usual + TIE;
    // Among equals, it must be chance that decides.
    let ties: Vec<_> = (0..2 * own.len()).map(|_| TIE * rng.random::<f32>()).collect();
    for (i, step) in own.iter().enumerate() {
        let misses = |mut near: &mut [(f32, usize)], counts: &[usize], out: &mut [Misses]| {
            for (&count, out) in counts.iter().zip(out) {
                near = nearest(near, count);
                out.push([0, 1].map(|kind| {
                    let sum: f32 = near.iter().map(|&(_, j)| truths[j][kind]).sum();
                    (truths[i][kind] - sum / (near.len() as f32 + 0.5)).powi(2)
                }));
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
        others.retain(|&(distance, _)| distance <= furthest);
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
    (0..2).filter_map(|kind| best_gain(&plain, &informed, kind)).reduce(f32::max)
}

/// The most that any `informed` predictions of one kind clearly take off the best `plain` ones' misses, as a share.
fn best_gain(plain: &[Misses], informed: &[Misses], kind: usize) -> Option<f32> {
    let total = |misses: &Misses| misses.iter().map(|each| each[kind]).sum::<f32>();
    let plain = plain.iter().min_by(|a, b| total(a).total_cmp(&total(b)))?;
    let share = |informed: &Misses| {
        let gains =
            plain.iter().zip(informed).map(|(plain, informed)| plain[kind] - informed[kind]);
        clear_share(gains, SURE, total(plain))
    };
    informed.iter().filter_map(share).reduce(f32::max)
}
