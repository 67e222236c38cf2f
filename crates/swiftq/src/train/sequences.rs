//! How a recurrent agent learns from sequences.
//!
//! One pass over a sequence gives the values of every observation in it, so a transition's next
//! values are simply those of a later row. From there on, targets and losses are as for any agent.

use swiftq_nn::{Batch, Outputs, Recurrence};

use super::Trainer;
use crate::Result;
use crate::head::Evidence;
use crate::options::plan::TargetRule;

/// The outputs for each transition, picked from those for each row, and their gradient.
#[derive(Default)]
pub(super) struct Picked {
    outputs: [Vec<f32>; 3],
    gradient: Vec<f32>,
}

impl Trainer {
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
            let (transitions, masks) =
                (&batch.transitions, [&batch.obs.mask[..], &batch.next_obs.mask]);
            let evidence = Evidence { transitions, masks, action_gap: plan.action_gap };
            let outputs = Outputs { learned, online, target };
            let is_sound = q.objective.gradient(&head, evidence, outputs, slopes);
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
