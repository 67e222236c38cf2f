//! Choosing by the clock how to use threads. Results do not depend on the choice.
//!
//! Cores that share no cache, or that other programs keep busy, can make two threads slower than
//! one, and a virtual machine's cores move about. So the learner times the way that it is using,
//! and now and then tries another.

/// Updates in a trial. The first, which moves the data between caches, does not count.
const TRIAL: u32 = 4;
/// The fewest and the most updates between trials. The wait doubles until a trial clearly wins.
const WAITS: [u32; 2] = [12, 384];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threading {
    /// One thread.
    Alone,
    /// Threads that pass data through their caches.
    Cached,
    /// Threads that pass data through memory. Between cores that share no cache, that is five times
    /// as fast as overwriting what the other has read.
    Streamed,
}

pub struct ThreadTuner {
    /// The way in use, the next to try, and the one after.
    ways: [Threading; 3],
    wait: u32,
    /// Updates since the last trial.
    count: u32,
    /// The recent cost of the way in use.
    usual: f64,
    /// The total cost of this trial.
    trial: f64,
}

impl Default for ThreadTuner {
    fn default() -> Self {
        Self::new([Threading::Cached, Threading::Streamed, Threading::Alone])
    }
}

impl ThreadTuner {
    pub fn new(ways: [Threading; 3]) -> Self {
        Self { ways, wait: WAITS[0], count: 0, usual: 0.0, trial: 0.0 }
    }

    /// The way to make the next update.
    pub fn way(&self) -> Threading {
        self.ways[usize::from(self.count >= self.wait)]
    }

    /// Takes that update's time per unit of work.
    pub fn record(&mut self, cost: f64) {
        self.count += 1;
        if self.count <= self.wait {
            // One interruption says little, so its effect is capped.
            let cost = if self.count <= 2 { cost } else { cost.min(2.0 * self.usual) };
            self.usual += (cost - self.usual) / f64::from((self.count - 1).clamp(1, 8));
        } else if self.count > self.wait + 1 {
            self.trial += cost;
        }
        let Some(timed @ 1..) = self.count.checked_sub(self.wait + 1) else { return };
        let ratio = self.trial / f64::from(timed) / self.usual;
        // A hopeless trial ends early, a narrow win is noise, and a wide one says that things changed.
        if timed == TRIAL - 1 || ratio > 1.4 {
            let [used, tried, other] = self.ways;
            let ways = if ratio < 0.97 { [tried, other, used] } else { [used, other, tried] };
            let wait = if ratio < 0.85 { WAITS[0] } else { WAITS[1].min(2 * self.wait) };
            *self = Self { wait, ..Self::new(ways) };
        }
    }
}
