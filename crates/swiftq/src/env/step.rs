//! What an environment gives besides its observations.

/// The result of one action.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    /// The reward, in the environment's own units.
    pub reward: f64,
    /// The episode reached an end, after which nothing more can be earned.
    pub terminated: bool,
    /// The episode was cut short, by a time limit for example.
    pub truncated: bool,
}

impl Step {
    /// A step that is not truncated.
    pub fn new(reward: f64, terminated: bool) -> Self {
        Self { reward, terminated, truncated: false }
    }

    /// Whether the episode is over, for either reason.
    pub fn ended(&self) -> bool {
        self.terminated || self.truncated
    }
}

/// A picture of an environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Pixels across.
    pub width: usize,
    /// Pixels down.
    pub height: usize,
    /// Red, green and blue for each pixel, row by row from the top.
    pub rgb: Vec<u8>,
}
