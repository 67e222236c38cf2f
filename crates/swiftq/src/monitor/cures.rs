//! The changes that a finding can advise. Each is offered only where it is not in force already.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::options::{Experience, HeadKind, Loss, Model, Settings, TargetNetwork};

/// A change that may mend what a [`Finding`](super::Finding) describes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cure {
    /// Learn for longer.
    MoreSteps,
    /// Let swiftq choose the settings.
    NoPreset,
    /// Turn on `normalize_observations`.
    NormalizeObservations,
    /// Turn on `normalize_values`.
    NormalizeValues,
    /// Show the network the latest few observations.
    FrameStack,
    /// Take this off every reward.
    Subtract(f32),
    /// Lower `learning_rate`.
    LowerLearningRate,
    /// Use a target network that moves seldom.
    TargetNetwork,
    /// Turn on `layer_norm`.
    LayerNorm,
    /// Forbid a move with a mask.
    Mask,
    /// Keep some random actions when playing.
    RandomActions,
}

impl Cure {
    /// Those of `cures` that these settings allow, and do not have.
    pub(super) fn open(cures: impl IntoIterator<Item = Self>, s: &Settings) -> Vec<Self> {
        let (network, replay) = (s.model == Model::Network, s.experience == Experience::Replay);
        let is_slow =
            s.target_network == TargetNetwork::Periodic && s.target_update_interval >= 1000;
        let is_open = |cure: &Self| match cure {
            Self::MoreSteps | Self::Subtract(_) | Self::Mask => true,
            Self::LowerLearningRate => network && s.learning_rate > 1e-3,
            Self::NoPreset => s.preset.is_some(),
            Self::NormalizeObservations => network && !s.normalize_observations,
            Self::NormalizeValues => {
                !s.normalize_values
                    && replay
                    && (s.head, s.loss) == (HeadKind::Scalar, Loss::Squared)
            }
            Self::FrameStack => network && s.frame_stack == 1 && !s.recurrent,
            Self::TargetNetwork => network && !is_slow && s.experience != Experience::Rollout,
            Self::LayerNorm => network && !s.layer_norm,
            Self::RandomActions => s.eval_epsilon == 0.0,
        };
        cures.into_iter().filter(is_open).collect()
    }
}

impl fmt::Display for Cure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MoreSteps => "Give it more `steps`.",
            Self::NoPreset => "Leave out `preset`, so that swiftq chooses the settings.",
            Self::NormalizeObservations => "Turn on `normalize_observations`.",
            Self::NormalizeValues => "Turn on `normalize_values`.",
            Self::FrameStack => {
                "If the best action depends on earlier observations, set `frame_stack = 4`."
            }
            Self::Subtract(constant) => {
                return write!(
                    f,
                    "Every reward is near {constant}. If no action changes how long an episode lasts, subtract that."
                );
            }
            Self::LowerLearningRate => "Lower `learning_rate` to 0.001.",
            Self::TargetNetwork => "Hold the targets still for longer, with `target_update_interval = 1000`.",
            Self::LayerNorm => "Turn on `layer_norm`.",
            Self::Mask => "Forbid the move with an `action_mask`, in place of the penalty.",
            Self::RandomActions => "To break such loops, play with `eval_epsilon = 0.1`.",
        })
    }
}
