//! The whole policy as an ONNX model, from raw observations to Q-values and the action.

mod graph;
mod grid;
mod network;
mod outputs;
mod scaling;

use std::path::Path;

use graph::{BOOL, DOUBLE, FLOAT, INT8, INT64, OnnxGraph, UINT8, int, ints};
use network::OnnxLowering;
use swiftq_nn::{Architecture, Recurrence};

use super::{Frozen, Policy};
use crate::env::{Digit, Element, Space};
use crate::error::refuse;
use crate::head::{Kind, stretch};
use crate::input::{EncodedLeaf, Role};
use crate::{Result, file_io};

/// A protobuf message holds 2 GiB.
const MAX_PARAMETERS: usize = 1 << 28;

impl Policy {
    /// Writes an ONNX model that needs nothing else to choose the same actions.
    ///
    /// It has one input for each leaf of the observation space, named `obs` or `obs.KEY`, and
    /// `action_mask` if the policy [needs a mask](Self::needs_mask). Its outputs are `q_values` and `action`, the
    /// latter in the action space's own numbers. Each has a free batch axis first, and the
    /// observations then have an axis of frames if `frame_stack` is over 1.
    ///
    /// A [recurrent](Self::is_recurrent) policy also takes `state`, which is zeros at the start of an
    /// episode, and gives `next_state` for the next step.
    pub fn export_onnx(&self, path: impl AsRef<Path>) -> Result<()> {
        if self.0.parameters.len() > MAX_PARAMETERS {
            refuse!(
                "an ONNX file can hold {MAX_PARAMETERS} values, and this table has more; use `save`"
            );
        }
        let mut export = Export { policy: &self.0, graph: OnnxGraph::default() };
        let leaves = export.leaves()?;
        let (inputs, values) = match &self.0.description.architecture {
            Some(architecture) => export.network(architecture, &leaves),
            None => export.table(&leaves),
        };
        export.q_values(&inputs, &values);
        let index = export.action(&leaves, &values);
        if let Some((cell, state)) = self.cell().zip(inputs.state) {
            export.next_state(cell, state, &index);
        }
        let units = if self.protocol().clipped_rewards {
            "rewards clipped to ±1"
        } else {
            "the environment's rewards"
        };
        let bytes = export
            .graph
            .into_model(format!("A greedy policy. Its Q-values are in units of {units}."));
        file_io::replace(path.as_ref(), |file| file.write_all(&bytes))
    }
}

/// The names of what a Q-function reads.
struct Encoded {
    /// Each run of float inputs with its place in a row, or else a table's state.
    floats: Vec<(usize, String)>,
    /// Each run of rows of the embedding.
    codes: Vec<String>,
    /// The state that a recurrent network reaches by them.
    state: Option<String>,
}

struct Export<'a> {
    policy: &'a Frozen,
    graph: OnnxGraph,
}

impl Export<'_> {
    /// Declares the inputs, and gives each as rows of floats.
    fn leaves(&mut self) -> Result<Vec<String>> {
        let stack = self.policy.encoder.stack;
        let leaves = self.policy.description.env.observation_space.leaves();
        let mut names = std::collections::HashSet::new();
        let mut rows = Vec::new();
        for (index, leaf) in leaves.iter().enumerate() {
            if !names.insert(&leaf.path) {
                refuse!(
                    "two parts of the observation would both be named `{}`; avoid dots in its keys",
                    leaf.path
                );
            }
            let mut parts = self.policy.encoder.parts.iter().filter(|part| part.leaf == index);
            let is_double = parts.any(|part| self.needs_doubles(part));
            let float = if is_double { DOUBLE } else { FLOAT };
            let element = match leaf.space {
                Space::Box { element: Element::Float, .. } | Space::Sequence { .. } => float,
                Space::Box { element: Element::Byte(..), .. } | Space::Text => UINT8,
                Space::Box { element: Element::Bool, .. } => BOOL,
                Space::MultiBinary { .. } => INT8,
                _ => INT64,
            };
            let shape = [&[stack][..usize::from(stack > 1)], leaf.space.shape()].concat();
            let input = self.graph.input(&leaf.path, element, &shape);
            let floats = self.graph.op_with("Cast", &[&input], [int("to", float.into())]);
            rows.push(self.graph.reshape(&floats, &[stack * leaf.range.len()]));
        }
        Ok(rows)
    }

    fn needs_doubles(&self, part: &EncodedLeaf) -> bool {
        let inputs = part.start..part.start + self.policy.encoder.stack * part.width();
        let scaling = self.policy.scaling.as_ref().filter(|_| part.has_remainders());
        scaling.is_some_and(|scaling| scaling::needs_doubles(scaling, inputs))
    }

    /// Gives the number of each state, and its values.
    fn table(&mut self, leaves: &[String]) -> (Encoded, String) {
        let (g, description) = (&mut self.graph, &self.policy.description);
        let digits = description.env.observation_space.digits().unwrap_or_default();
        let (mut places, mut states) = (vec![0.0; digits.len()], 1);
        for (place, digit) in places.iter_mut().zip(&digits).rev() {
            (*place, states) = (states as f32, states * digit.size);
        }
        let numbers = g.concat(leaves);
        let offsets = g.with_floats(
            "Sub",
            &numbers,
            &digits.iter().map(|digit| digit.start as f32).collect::<Vec<_>>(),
        );
        let state = g.with_floats("MatMul", &offsets, &places);
        let state = g.op_with("Cast", &[&state], [int("to", INT64.into())]);
        let table = g.floats(&[states, description.head.actions], &self.policy.parameters);
        let values = g.op("Gather", &[&table, &state]);
        (Encoded { floats: vec![(0, state)], codes: Vec::new(), state: None }, values)
    }

    /// One part's share of a network's row of input.
    fn encode(&mut self, part: &EncodedLeaf, raw: &str) -> String {
        let float = if self.needs_doubles(part) { DOUBLE } else { FLOAT };
        let (g, stack) = (&mut self.graph, self.policy.encoder.stack);
        let (width, raw) =
            (stack * part.width(), &g.op_with("Cast", &[raw], [int("to", float.into())]));
        let x = match part.role {
            Role::Flags => return raw.into(),
            Role::Digits(ref digits) => {
                let frames = digits.iter().cycle().take(stack * digits.len()).zip(0..);
                let slots = frames.flat_map(|(digit, column)| {
                    (digit.start..).take(digit.size).map(move |value| (column, value as f32))
                });
                let (columns, values): (Vec<i64>, Vec<f32>) = slots.unzip();
                let columns = g.longs(&[width], &columns);
                let repeated = g.op_with("Gather", &[raw, &columns], [int("axis", 1)]);
                let hot = g.with_floats("Equal", &repeated, &values);
                return g.op_with("Cast", &[&hot], [int("to", FLOAT.into())]);
            }
            Role::Labels { ref digits, mut first } => {
                let offset = |digit: &Digit| {
                    first += digit.size;
                    (first - digit.size) as i64 - digit.start
                };
                let offsets =
                    g.longs(&[width], &digits.iter().map(offset).collect::<Vec<_>>().repeat(stack));
                let whole = g.op_with("Cast", &[raw], [int("to", INT64.into())]);
                return g.op("Add", &[&whole, &offsets]);
            }
            Role::Codes(grid) => return grid::encode(g, grid, stack, raw),
            Role::Numbers => raw.into(),
            Role::Image { .. } if part.repeats() > 1 => {
                let columns: Vec<_> = (0..width).map(|at| (at / part.repeats()) as i64).collect();
                let columns = g.longs(&[width], &columns);
                g.op_with("Gather", &[raw, &columns], [int("axis", 1)])
            }
            Role::Image {
                shape: [channels, height, width],
                interleaved,
                scale,
                stays_bytes,
                ..
            } => {
                let pixels =
                    g.reshape(raw, &[stack * channels / interleaved, height * width, interleaved]);
                let planes = g.op_with("Transpose", &[&pixels], [ints("perm", &[0, 1, 3, 2])]);
                let row = g.reshape(&planes, &[stack * channels * height * width]);
                let scaled = if scale == 1.0 { row } else { g.with_floats("Mul", &row, &[scale]) };
                if stays_bytes {
                    return scaled;
                }
                scaled
            }
        };
        match &self.policy.scaling {
            Some(scaling) => scaling::apply(g, scaling, part.start..part.start + width, x),
            None => x,
        }
    }

    /// Gives the network's inputs, and the values.
    fn network(&mut self, architecture: &Architecture, leaves: &[String]) -> (Encoded, String) {
        let (mut floats, mut bytes, mut codes) = (Vec::new(), Vec::new(), Vec::new());
        for part in &self.policy.encoder.parts {
            let run = self.encode(part, &leaves[part.leaf]);
            match part.role {
                Role::Labels { .. } => codes.push(run),
                _ if part.stays_bytes() => bytes.push((part.start, run)),
                _ => floats.push((part.start, run)),
            }
        }
        floats.sort();
        let mut all = floats.clone();
        if let Some(Recurrence { width, cues }) = architecture.recurrence {
            let (state, end) =
                (self.graph.input("state", FLOAT, &[width + cues]), self.policy.encoder.row.0);
            // Each row begins its own sequence, so nothing reads its link.
            let runs = [(0, width..width + cues), (cues, 0..width), (cues + width, 0..1)];
            all.extend(
                runs.map(|(start, columns)| (end + start, self.graph.columns(&state, columns))),
            );
        }
        let lowering = OnnxLowering { onnx: &mut self.graph, parameters: &self.policy.parameters };
        let mut groups = lowering.lower(&architecture.graph(), &all, &bytes, &codes);
        let state = groups.pop_if(|_| architecture.recurrence.is_some());
        (Encoded { floats, codes, state }, self.head(&groups))
    }

    /// From the output groups to expected values.
    fn head(&mut self, groups: &[String]) -> String {
        let (g, head) = (&mut self.graph, self.policy.description.head);
        let atoms = head.atoms();
        let mut x = g.reshape(&groups[groups.len() - 1], &[head.actions, atoms]);
        if head.dueling {
            let (value, mean) = (
                g.reshape(&groups[0], &[1, atoms]),
                g.op_with("ReduceMean", &[&x], [ints("axes", &[1])]),
            );
            let offset = g.op("Sub", &[&value, &mean]);
            x = g.op("Add", &[&x, &offset]);
        }
        let weights = match head.kind {
            Kind::Categorical { low, high, .. } => {
                x = g.op("Softmax", &[&x]);
                (0..atoms)
                    .map(|atom| low + (high - low) * atom as f32 / (atoms - 1) as f32)
                    .collect()
            }
            Kind::Scalar { .. } | Kind::Quantile { .. } => vec![1.0 / atoms as f32; atoms],
        };
        let outputs = g.with_floats("MatMul", &x, &weights);
        if !head.stretched {
            return outputs;
        }
        let held = g.clip(&outputs, stretch::LIMIT);
        let softened = g.with_floats("Div", &held, &[stretch::SOFTNESS]);
        let growth = g.op("Sinh", &[&softened]);
        let stretch = g.with_floats("Mul", &growth, &[stretch::STRENGTH]);
        g.op("Add", &[&outputs, &stretch])
    }
}
