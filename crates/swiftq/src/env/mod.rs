//! Environments: the small trait that users implement, and the lanes that the loop runs.

pub mod builtin;
mod fit;
mod lanes;
mod mdp;
mod observation;
mod single;
mod snapshot;
mod space;
mod step;
mod text;

pub use lanes::{
    AtariProtocol, EnvSource, EnvSpec, IntoEnvSource, LaneStep, Lanes, Purpose, Request, Statistics,
};
pub use mdp::{Mdp, MdpDefinition, Solution, Transition};
pub use observation::{Obs, Observation};
pub use single::{Env, from_fn};
pub use space::{Digit, Element, Leaf, Space, legal_combinations};
pub use step::{Frame, Step};
pub use text::{TEXT_FLAGS, text_flags};
