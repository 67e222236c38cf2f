//! What surrounds the loop: evaluation, metrics and findings.

mod cures;
mod diagnosis;
mod evaluate;
mod findings;
mod metrics;
mod score;
mod ticker;

pub use cures::Cure;
pub(crate) use diagnosis::Case;
pub(crate) use evaluate::STEP_CAP;
pub use evaluate::{Evaluation, Evaluator};
pub use findings::Finding;
pub(crate) use metrics::Log;
pub use metrics::Metrics;
pub(crate) use score::Score;
pub use ticker::Interrupt;
pub(crate) use ticker::Ticker;
