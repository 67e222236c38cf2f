//! How a recurrent agent learns from sequences.
//!
//! One pass over a sequence gives the values of every observation in it, so a transition's next
//! values are simply those of a later row. From there on, targets and losses are as for any agent.

use rand::RngExt;
use swiftq_nn::{Batch, Outputs, Recurrence};

use super::Trainer;
use crate::Result;
use crate::memory::{SPACING, Sequence};
use crate::options::plan::TargetRule;

/// One draw in this many is a whole sequence, and the others cover one bookmark's steps. Long ones
/// teach what to keep, and short ones bring more episodes into a batch.
const LONG_ONE_IN: u32 = 8;

/// The outputs for each transition, picked from those for each row, and their gradient.
#[derive(Default)]
pub(super) struct Picked {
    outputs: [Vec<f32>; 3],
    gradient: Vec<f32>,
}

impl Trainer {
    /// Fills the batch with sequences from replay, until it has at least `count` transitions.
    pub(super) fn sample_sequences(&mut self, count: usize, n_steps: usize) {
        self.batch.clear();
        let (shaping, mut chances) = (self.shaping(), Vec::new());
        while self.positions.len() < count && !self.state.memory.is_empty() {
            let is_long = self.state.sampler.random_ratio(1, LONG_ONE_IN);
            let (sequence, chance) =
                self.draw_sequence(if is_long { self.plan.sequence_length } else { SPACING });
            let Self { plan, state, positions, batch, .. } = self;
            state.bookmarks.read(&state.memory, &sequence, (n_steps, plan.gamma, shaping), batch);
            positions.extend(sequence.positions());
            chances.extend(
                chance.iter().flat_map(|&chance| sequence.steps.clone().map(move |_| chance)),
            );
        }
        self.excuse_live_moves();
        if let Some(priorities) = &mut self.state.priorities {
            priorities.replace_sample(&self.state.memory, &self.positions, chances);
        }
    }

    /// Draws a sequence. With priorities, its chance is in proportion to their mean, which it also gives.
    fn draw_sequence(&mut self, length: usize) -> (Sequence, Option<f32>) {
        let (state, mut drawn) = (&mut self.state, Vec::new());
        let (memory, rng) = (&state.memory, &mut state.sampler);
        let Some(priorities) = &mut state.priorities else {
            return (state.bookmarks.draw(length, rng), None);
        };
        loop {
            drawn.clear();
            priorities.sample(memory, 1, rng, &mut drawn);
            let sequence = state.bookmarks.around(drawn[0], length);
            let steps = sequence.steps.end - sequence.steps.start;
            if rng.random_range(0..steps) == 0 {
                let sum: f32 = sequence.positions().map(|at| priorities.of(memory, at)).sum();
                return (sequence, Some(sum / steps as f32));
            }
        }
    }

    /// Learns from a minibatch of sequences. Gives the gradient's norm, or `None` if it diverged.
    pub(super) fn fit_sequences(&mut self, cell: Recurrence, rate: f32) -> Result<Option<f32>> {
        let Self { plan, q, state, batch, picked, .. } = self;
        let (sequences, head) = (&batch.sequences, q.scales.head(plan));
        let (width, whole) = (head.width(), head.width() + cell.width);
        let (obs, scaling) = (batch.obs.view(), q.scales.scaling());
        let inputs = plan.encoder.encode(obs, sequences.pasts.len(), scaling, &mut q.rows[0]);
        let inputs = sequences.pasts.join(cell, inputs, &mut q.joined);
        let [has_online, has_target] = [TargetRule::Online, TargetRule::Target]
            .map(|rule| plan.bootstrap == rule || plan.bootstrap == TargetRule::Double);
        let passes = Batch { learned: inputs, online: None, target: has_target.then_some(inputs) };
        q.objective.errors.clear();
        q.function.fit(passes, rate, &mut |all, gradient| {
            let choosing = if has_online { all.learned } else { &[] };
            let sources = [(all.learned, 0), (choosing, 1), (all.target, 1)];
            for (out, (source, end)) in picked.outputs.iter_mut().zip(sources) {
                out.clear();
                for rows in sequences.rows.iter().take_while(|_| !source.is_empty()) {
                    out.extend_from_slice(&source[rows[end] * whole..][..width]);
                }
            }
            let Picked { outputs: [learned, online, target], gradient: slopes } = picked;
            slopes.clear();
            slopes.resize(learned.len(), 0.0);
            let (outputs, masks) = (Outputs { learned, online, target }, &batch.next_obs.mask);
            let is_sound = q.objective.gradient(&head, &batch.transitions, masks, outputs, slopes);
            for ([row, _], slopes) in sequences.rows.iter().zip(slopes.chunks_exact(width)) {
                gradient[row * whole..][..width].copy_from_slice(slopes);
            }
            if is_sound {
                state
                    .bookmarks
                    .renew(sequences, |row| &all.learned[row * whole + width..][..cell.width]);
            }
            is_sound
        })
    }
}

#[cfg(test)]
mod tests;
