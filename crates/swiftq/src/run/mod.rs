//! What surrounds the loop: evaluation, metrics and findings.

mod evaluate;
mod findings;
mod metrics;
mod pacer;

pub(crate) use evaluate::STEP_CAP;
pub use evaluate::{Evaluation, Evaluator};
pub use findings::Finding;
pub(crate) use findings::findings;
pub(crate) use metrics::Log;
pub use metrics::Metrics;
pub use pacer::Interrupt;
pub(crate) use pacer::Pacer;
