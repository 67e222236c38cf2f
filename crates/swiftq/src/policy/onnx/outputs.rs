//! The model's outputs, from the head's values.

use swiftq_nn::Recurrence;

use super::graph::{BOOL, FLOAT, INT64, int};
use super::{Encoded, Export};
use crate::head::Countdown;
use crate::input::MaskKey;

impl Export<'_> {
    pub(super) fn q_values(&mut self, inputs: &Encoded, values: &str) {
        let description = &self.policy.description;
        let scaled = self.graph.with_floats("Mul", values, &[description.value_unit]);
        let mut q_values = self.graph.with_floats("Add", &scaled, &[description.value_level]);
        if let Some(countdown) = &description.countdown {
            let worth = self.worth(countdown, inputs);
            q_values = self.graph.op("Add", &[&q_values, &worth]);
        }
        self.graph.output("q_values", &q_values, FLOAT, &[description.head.actions]);
    }

    /// [`Countdown::worth`], as a column.
    fn worth(&mut self, countdown: &Countdown, inputs: &Encoded) -> String {
        let (g, &Countdown { constant, gamma, .. }) = (&mut self.graph, countdown);
        let mut left = g.floats(&[1], &[countdown.bias]);
        if let Some((_, first)) = inputs.floats.first() {
            let weights = g.floats(&[countdown.weights.len(), 1], &countdown.weights);
            let line = if countdown.table {
                g.op("Gather", &[&weights, first])
            } else {
                let row = g
                    .concat(&inputs.floats.iter().map(|input| input.1.clone()).collect::<Vec<_>>());
                g.op("MatMul", &[&row, &weights])
            };
            left = g.op("Add", &[&line, &left]);
        }
        if !inputs.codes.is_empty() {
            let (weights, codes) =
                (g.floats(&[countdown.labels.len()], &countdown.labels), g.concat(&inputs.codes));
            let (terms, axes) = (g.op("Gather", &[&weights, &codes]), g.longs(&[1], &[1]));
            let sum = g.op("ReduceSum", &[&terms, &axes]);
            left = g.op("Add", &[&sum, &left]);
        }
        let left = g.with_floats("Min", &left, &[countdown.length as f32]);
        let left = g.with_floats("Max", &left, &[1.0]);
        if gamma == 1.0 {
            return g.with_floats("Mul", &left, &[constant]);
        }
        let base = g.floats(&[1], &[gamma]);
        let power = g.op("Pow", &[&base, &left]);
        let below_one = g.with_floats("Sub", &power, &[1.0]);
        g.with_floats("Mul", &below_one, &[constant / (gamma - 1.0)])
    }

    /// Gives the index of the action.
    pub(super) fn action(&mut self, leaves: &[String], values: &str) -> String {
        let description = &self.policy.description;
        let (actions, space) = (description.head.actions, &description.env.action_space);
        let mask = match &self.policy.encoder.mask_key {
            Some(key) => Some(self.mask_in(key, leaves)),
            None => description.masked.then(|| self.graph.input("action_mask", BOOL, &[actions])),
        };
        let (g, mut legal) = (&mut self.graph, values.to_owned());
        if let Some(mask) = mask {
            let never = g.floats(&[], &[f32::NEG_INFINITY]);
            legal = g.op("Where", &[&mask, values, &never]);
        }
        let index = g.op_with("ArgMax", &[&legal], [int("axis", 1), int("keepdims", 0)]);
        let members: Vec<_> = (0..actions).flat_map(|action| space.member(action)).collect();
        let members = g.longs(&[&[actions], space.shape()].concat(), &members);
        let action = g.op("Gather", &[&members, &index]);
        g.output("action", &action, INT64, space.shape());
        index
    }

    /// The cell's `state`, and then the action at this `index`, one-hot.
    pub(super) fn next_state(&mut self, cell: Recurrence, state: String, index: &str) {
        let g = &mut self.graph;
        let (depth, levels) = (g.longs(&[], &[cell.cues as i64]), g.floats(&[2], &[0.0, 1.0]));
        let action = g.op("OneHot", &[index, &depth, &levels]);
        let both = g.concat(&[state, action]);
        g.output("next_state", &both, FLOAT, &[cell.width + cell.cues]);
    }

    /// The legal actions in the newest frame: the outer product of each dimension's entries.
    fn mask_in(&mut self, key: &MaskKey, leaves: &[String]) -> String {
        let (g, stack) = (&mut self.graph, self.policy.encoder.stack);
        let newest = key.leaves.iter().map(|(leaf, _, range)| {
            g.columns(&leaves[*leaf], (stack - 1) * range.len()..stack * range.len())
        });
        let newest: Vec<_> = newest.collect();
        let entries = g.concat(&newest);
        let (mut start, mut count) = (key.sizes[0], key.sizes[0]);
        let mut product = g.columns(&entries, 0..start);
        for &size in &key.sizes[1..] {
            let own = g.columns(&entries, start..start + size);
            let (earlier, own) = (g.reshape(&product, &[count, 1]), g.reshape(&own, &[1, size]));
            let outer = g.op("Mul", &[&earlier, &own]);
            (start, count) = (start + size, count * size);
            product = g.reshape(&outer, &[count]);
        }
        g.op_with("Cast", &[&product], [int("to", BOOL.into())])
    }
}
