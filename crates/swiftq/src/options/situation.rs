//! What an environment is like, as far as options need to know.

use crate::Result;
use crate::env::{EnvSpec, Space};
use crate::input::{CodeGrid, GoalKeys, GridCodes, ImageLayout, MaskKey, Pictures, Role};

/// The broad facts about an environment on which defaults may depend.
#[derive(Clone, Debug, Default)]
pub(super) struct Situation {
    /// The `[channels, height, width]` of each image.
    pub(super) images: Vec<[usize; 3]>,
    /// Whether any array can be read as a grid of codes.
    pub(super) grids: bool,
    /// Whether one of whole numbers can, which the default then does.
    pub(super) codes: bool,
    /// Whether any array is large enough to be a picture, and whether any is one.
    pub(super) large_arrays: bool,
    pub(super) pixels: bool,
    /// Whether the observation has the key `action_mask`.
    pub(super) mask_key: bool,
    /// Whether it has the keys `achieved_goal` and `desired_goal`.
    pub(super) goals: bool,
    pub(super) time_limit: Option<u64>,
    /// The bytes in one observation.
    pub(super) frame_bytes: usize,
    pub(super) atari: bool,
    pub(super) actions: usize,
    /// The count of observations, if it is finite.
    pub(super) states: Option<usize>,
    /// Whether the observation is a single Discrete.
    pub(super) one_label: bool,
}

impl Situation {
    pub(super) fn of(env: &EnvSpec, layout: ImageLayout, pictures: Pictures) -> Result<Self> {
        let actions = env.action_space.actions()?;
        env.observation_space.check(0)?;
        let (mut images, mut large_arrays, mut pixels) = (Vec::new(), false, false);
        let (mut grids, mut codes) = (false, false);
        for leaf in env.observation_space.leaves() {
            grids |= CodeGrid::of(&leaf, layout, GridCodes::All)?.is_some();
            codes |= CodeGrid::of(&leaf, layout, GridCodes::Integers)?.is_some();
            if let Role::Image { shape, .. } = Role::of(&leaf, layout, pictures)? {
                images.push(shape);
            }
            if Role::of(&leaf, layout, Pictures::All)?.is_large() {
                (large_arrays, pixels) = (true, pixels || pictures.includes(&leaf));
            }
        }
        let (values, bytes) = env.observation_space.lengths();
        Ok(Self {
            images,
            grids,
            codes,
            large_arrays,
            pixels,
            mask_key: env.observation_space.leaves().iter().any(MaskKey::holds),
            goals: GoalKeys::find(&env.observation_space).is_some(),
            time_limit: env.time_limit,
            frame_bytes: (4 << usize::from(env.precise)) * values + bytes,
            atari: env.atari.is_some(),
            actions,
            states: env.observation_space.count(),
            one_label: matches!(env.observation_space, Space::Discrete { .. }),
        })
    }

    /// The shorter side of the largest image, or 0.
    pub(super) fn image_side(&self) -> usize {
        self.images.iter().map(|shape| shape[1].min(shape[2])).max().unwrap_or(0)
    }
}
