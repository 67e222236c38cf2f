//! A mean with its standard error, for telling a real change from luck.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Score {
    pub(crate) mean: f64,
    pub(crate) error: f64,
    /// The standard deviation of the values themselves.
    pub(crate) deviation: f64,
}

impl Score {
    /// From independent values, of which there must be at least one.
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.into_iter().collect();
        let count = values.len() as f64;
        // Measured from the first, so that equal values have exactly that mean and no error.
        let mean = values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let deviation = (squares / (count - 1.0).max(1.0)).sqrt();
        Self { mean, error: deviation / count.sqrt(), deviation }
    }

    /// Whether it is above `other` by more than this many standard errors.
    pub(crate) fn exceeds(self, other: Self, errors: f64) -> bool {
        self.mean - other.mean > errors * self.error.hypot(other.error)
    }
}
