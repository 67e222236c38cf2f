//! Lets long work look up often enough to answer Ctrl-C, and rarely enough to cost nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Result;

/// Asked about twenty times a second during long work. An error, such as
/// [`Error::Interrupted`](crate::Error::Interrupted), stops the work at a point from which it can go on.
pub type Interrupt = Arc<dyn Fn() -> Result<()> + Send + Sync>;

const PERIOD: Duration = Duration::from_millis(50);

pub(crate) struct Ticker {
    last_look: Instant,
    last_due: Instant,
    /// Reading the clock can cost as much as a table's step, so fast work does it less often.
    stride: u32,
    countdown: u32,
}

impl Ticker {
    pub(crate) fn new() -> Self {
        let now = Instant::now();
        Self { last_look: now, last_due: now, stride: 1, countdown: 1 }
    }

    /// Whether it is time to look up. Call it after each piece of work.
    #[inline]
    pub(crate) fn due(&mut self) -> bool {
        self.countdown -= 1;
        self.countdown == 0 && self.look()
    }

    fn look(&mut self) -> bool {
        let now = Instant::now();
        let fast = now - std::mem::replace(&mut self.last_look, now) < Duration::from_micros(50);
        self.stride = if fast { (2 * self.stride).min(16) } else { 1 };
        self.countdown = self.stride;
        let due = now - self.last_due >= PERIOD;
        if due {
            self.last_due = now;
        }
        due
    }
}
