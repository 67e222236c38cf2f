//! Fits an environment to the spaces that a policy or a checkpoint recorded.

use std::mem::discriminant;
use std::sync::Arc;

use super::{EnvSource, EnvSpec, Frame, LaneStep, Lanes, Observation, Request, Space, Statistics};
use crate::Result;

impl EnvSpec {
    /// `source`, with the parts of its Dict observations in this environment's order. Refuses it
    /// for `what`, which was made for this environment, if its spaces differ in any other way.
    pub(crate) fn fit(&self, source: Arc<dyn EnvSource>, what: &str) -> Result<Arc<dyn EnvSource>> {
        let (own, given) = (&self.observation_space, &source.spec().observation_space);
        let mut order = Vec::new();
        let source = if own != given && match_leaves(own, given, 0, &mut order) {
            let spec = Self { observation_space: own.clone(), ..source.spec().clone() };
            let leaves = given.leaves();
            let parts = order.iter().map(|&at| (leaves[at].in_bytes, leaves[at].range.clone()));
            let order = Order { parts: parts.collect(), lengths: own.lengths() };
            Arc::new(ReorderedSource { source, spec, order })
        } else {
            source
        };
        self.check_same_spaces(source.spec(), what)?;
        Ok(source)
    }
}

/// Whether the spaces differ only in the order of keys. For each leaf of `own`, `order` gets the
/// index of the same leaf of `given`, whose leaves are counted from `first`.
fn match_leaves(own: &Space, given: &Space, first: usize, order: &mut Vec<usize>) -> bool {
    let (Some(parts), Some(others)) = (own.children(), given.children()) else {
        order.push(first);
        return own == given;
    };
    discriminant(own) == discriminant(given)
        && parts.len() == others.len()
        && parts.iter().all(|(key, part)| {
            others.iter().position(|(other, _)| other == key).is_some_and(|at| {
                let before: usize = others[..at].iter().map(|(_, part)| part.leaves().len()).sum();
                match_leaves(part, others[at].1, first + before, order)
            })
        })
}

#[derive(Clone)]
struct Order {
    /// For each part in the wanted order, whether it is held in bytes, and its place there.
    parts: Vec<(bool, std::ops::Range<usize>)>,
    lengths: (usize, usize),
}

impl Order {
    fn apply(&self, obs: &mut Observation, spare: &mut Observation) {
        // An observation of the wrong size is left for the loop to refuse.
        // Remainders, if there are any, follow the values in the same order.
        let values = self.lengths.0;
        let halves = 1 + usize::from(obs.values.len() > values);
        if (obs.values.len(), obs.bytes.len()) != (halves * values, self.lengths.1) {
            return;
        }
        spare.clear();
        spare.mask.append(&mut obs.mask);
        for half in 0..halves {
            for (in_bytes, range) in &self.parts {
                match in_bytes {
                    true if half == 0 => spare.bytes.extend_from_slice(&obs.bytes[range.clone()]),
                    true => {}
                    false => {
                        spare.values.extend_from_slice(&obs.values[half * values..][range.clone()])
                    }
                }
            }
        }
        std::mem::swap(obs, spare);
    }
}

struct ReorderedSource {
    source: Arc<dyn EnvSource>,
    spec: EnvSpec,
    order: Order,
}

impl EnvSource for ReorderedSource {
    fn spec(&self) -> &EnvSpec {
        &self.spec
    }

    fn fixed_lanes(&self) -> Option<usize> {
        self.source.fixed_lanes()
    }

    fn open(&self, request: Request) -> Result<Option<Box<dyn Lanes>>> {
        self.open_with(request, false)
    }

    fn open_with(&self, request: Request, precise: bool) -> Result<Option<Box<dyn Lanes>>> {
        let (order, spare) = (self.order.clone(), Observation::default());
        let lanes = self.source.open_with(request, precise)?;
        Ok(lanes.map(|lanes| Box::new(ReorderedLanes { lanes, order, spare }) as _))
    }
}

struct ReorderedLanes {
    lanes: Box<dyn Lanes>,
    order: Order,
    spare: Observation,
}

impl ReorderedLanes {
    fn reorder(&mut self, results: &mut [LaneStep]) {
        for result in results {
            if result.step.is_some() {
                self.order.apply(&mut result.next_obs, &mut self.spare);
            }
            if result.started {
                self.order.apply(&mut result.first_obs, &mut self.spare);
            }
        }
    }
}

impl Lanes for ReorderedLanes {
    fn count(&self) -> usize {
        self.lanes.count()
    }

    fn reset(&mut self, seed: u64, out: &mut [LaneStep]) -> Result<()> {
        self.lanes.reset(seed, out).map(|()| self.reorder(out))
    }

    fn send(&mut self, actions: &[usize]) -> Result<bool> {
        self.lanes.send(actions)
    }

    fn step(&mut self, actions: &[usize], out: &mut [LaneStep]) -> Result<()> {
        self.lanes.step(actions, out).map(|()| self.reorder(out))
    }

    fn goal_rewards(
        &mut self,
        achieved: &[f32],
        desired: &[f32],
        rewards: &mut [f64],
    ) -> Result<bool> {
        self.lanes.goal_rewards(achieved, desired, rewards)
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        self.lanes.snapshot()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<bool> {
        self.lanes.restore(snapshot)
    }

    fn statistics(&self) -> Result<Statistics> {
        self.lanes.statistics()
    }

    fn set_statistics(&mut self, statistics: &Statistics) -> Result<()> {
        self.lanes.set_statistics(statistics)
    }

    fn hold_statistics(&mut self, statistics: Option<&Statistics>) -> Result<()> {
        self.lanes.hold_statistics(statistics)
    }

    fn render(&mut self) -> Result<Option<Frame>> {
        self.lanes.render()
    }
}
