//! An action mask that is a part of the observation, as PettingZoo and RLlib give it.

use std::ops::Range;

use crate::Result;
use crate::env::{Leaf, Obs, Space, legal_combinations};
use crate::error::refuse;

#[derive(Clone, Debug)]
pub(crate) struct MaskKey {
    /// Each leaf under the key: its index, whether it is in bytes, and its place in a frame.
    pub(crate) leaves: Vec<(usize, bool, Range<usize>)>,
    /// The entries for each dimension of the actions, or just the count of all actions.
    pub(crate) sizes: Vec<usize>,
}

impl MaskKey {
    pub(crate) fn holds(leaf: &Leaf<'_>) -> bool {
        leaf.path.split('.').any(|key| key == "action_mask")
    }

    pub(crate) fn new(observations: &Space, actions: &Space) -> Result<Self> {
        let all = observations.leaves().into_iter().enumerate();
        let leaves: Vec<_> = all
            .filter(|(_, leaf)| Self::holds(leaf))
            .map(|(index, leaf)| (index, leaf.in_bytes, leaf.range))
            .collect();
        let lengths: Vec<_> = leaves.iter().map(|(_, _, range)| range.len()).collect();
        let apart: Vec<_> = actions.digits().iter().flatten().map(|digit| digit.size).collect();
        let (count, sum) = (actions.actions()?, apart.iter().sum::<usize>());
        let sizes = match lengths[..] {
            _ if lengths == apart => apart,
            [length] if length == count && length != sum => vec![count],
            [length] if length == sum && length != count => apart,
            _ => refuse!(
                "the observation's `action_mask` has {lengths:?} entries, which is not plainly one for each \
                 action of {actions}; give it {count}, or a Tuple with a mask for each dimension, or set \
                 `observation_mask = false` if it is no mask"
            ),
        };
        Ok(Self { leaves, sizes })
    }

    /// Makes `mask` hold the actions that the key of one checked `frame` allows, less any that it
    /// forbade already.
    pub(crate) fn apply(&self, frame: Obs<'_>, mask: &mut Vec<bool>) -> Result<(), String> {
        let entry = |mut index: usize| {
            for (_, in_bytes, range) in &self.leaves {
                if let Some(at) = range.clone().nth(index) {
                    return if *in_bytes { frame.bytes[at].into() } else { frame.values[at] };
                }
                index -= range.len();
            }
            0.0
        };
        let mut entries = (0..self.sizes.iter().sum()).map(entry);
        if let Some(odd) = entries.find(|&entry| entry != 0.0 && entry != 1.0) {
            return Err(format!(
                "an `action_mask` that holds {odd}, where 1 is legal and 0 is not"
            ));
        }
        let legal = legal_combinations(&self.sizes, |index| entry(index) == 1.0);
        if mask.is_empty() {
            mask.extend(legal);
        } else {
            mask.iter_mut().zip(legal).for_each(|(given, legal)| *given &= legal);
        }
        Ok(())
    }
}
