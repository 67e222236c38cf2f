//! Keeps a run within the memory that the process may have.
//!
//! A failed allocation aborts, and a cgroup kills, so neither may be reached. A replay that cannot
//! fit is refused beforehand, and a run that nears a limit anyway stops while it can still be saved.

use std::time::{Duration, Instant};

use swiftq_nn::Recurrence;

use super::ring::{self, Ring};
use super::{Bookmarks, Memory, MemoryShape, priorities};
use crate::capacity::{MemoryLimit, size};
use crate::{Error, Result};

/// Until frames have been seen, they are taken to compress to this share of their size.
const BEST_SHARE: f64 = 0.01;
/// What saving a run takes, apart from copies of its weights.
const SAVING_BYTES: f64 = 8e6;
/// The copies of the weights that a policy and a checkpoint make while they are written.
const SAVING_COPIES: f64 = 7.0;
/// No process fills memory faster than this many bytes a second.
const FASTEST_FILL: f64 = 8e9;
/// The most seconds between two looks at the limits. A look costs about a thousandth of that.
const LONGEST_WAIT: f64 = 0.2;

pub(crate) struct Guard {
    /// What the priorities and the bookmarks add to a slot.
    extra_bytes: f64,
    saving_bytes: f64,
    /// The steps that the run is about to reach.
    goal: u64,
    /// The steps until the clock is next read.
    countdown: u32,
    next_look: Instant,
    /// Address space that is never touched, and is given up so that a run can be saved even after
    /// its environment has taken all the rest.
    reserve: Vec<u8>,
}

impl Guard {
    /// For a Q-function with this many `parameters`, and maybe a recurrent `cell`.
    pub(crate) fn new(parameters: usize, prioritized: bool, cell: Option<Recurrence>) -> Self {
        Self {
            extra_bytes: if prioritized { priorities::BYTES_PER_SLOT } else { 0.0 }
                + cell.map_or(0, Bookmarks::bytes_per_step) as f64,
            saving_bytes: SAVING_BYTES + SAVING_COPIES * 4.0 * parameters as f64,
            goal: 0,
            countdown: 1,
            next_look: Instant::now(),
            reserve: Vec::new(),
        }
    }

    /// Refuses to go on to `steps` in all, if `memory` could not hold what they add to it.
    pub(crate) fn check_size(&mut self, memory: &Memory, steps: u64) -> Result<()> {
        // Short calls of `learn` are left to `check_growth`, so that they stay cheap.
        let most = memory.slots_to_come(steps) * memory.shape.slot_bytes(1.0);
        if steps != self.goal && most > SAVING_BYTES / 8.0 {
            let room = MemoryLimit::now(memory.bytes() as f64);
            self.shortfall(memory, steps, room).map_or(Ok(()), |why| Err(Error::Input(why)))?;
        }
        self.goal = steps;
        Ok(())
    }

    /// Stops a run that is about to reach a limit, or whose frames compress too little for it to
    /// reach its goal. Call it after each step.
    #[inline]
    pub(crate) fn check_growth(&mut self, memory: &Memory) -> Result<()> {
        self.countdown -= 1;
        if self.countdown > 0 { Ok(()) } else { self.look_if_due(memory) }
    }

    /// Frees what was set aside for saving the run.
    pub(crate) fn release(&mut self) {
        self.reserve = Vec::new();
    }

    #[cold]
    fn look_if_due(&mut self, memory: &Memory) -> Result<()> {
        self.countdown = (1e6 / memory.shape.step_bytes()).clamp(1.0, 32.0) as u32;
        if Instant::now() < self.next_look {
            return Ok(());
        }
        let room = MemoryLimit::now(memory.bytes() as f64);
        self.judge(memory, room).map_err(Error::Memory)?;
        if room.free > 3.0 * self.saving_bytes {
            let _ = self.reserve.try_reserve_exact(self.saving_bytes as usize);
        }
        let wait = (room.free - self.margin(memory)) / FASTEST_FILL;
        self.next_look = Instant::now() + Duration::from_secs_f64(wait.clamp(1e-3, LONGEST_WAIT));
        Ok(())
    }

    /// Says why the run must stop, if it must.
    fn judge(&self, memory: &Memory, room: MemoryLimit) -> Result<(), String> {
        if room.free < self.margin(memory) {
            return Err(format!(
                "memory is running out: {room}, and replay takes {}; allow more memory, use a smaller \
                 `buffer_size`, or see whether the environment's own use keeps growing",
                size(memory.bytes() as f64)
            ));
        }
        let shortfall = memory.frame_cost().and_then(|_| self.shortfall(memory, self.goal, room));
        shortfall.map_or(Ok(()), |why| Err(format!("these observations compress little: {why}")))
    }

    /// The bytes that must stay free: for saving, for the next steps, and for the arrays' next growth.
    fn margin(&self, memory: &Memory) -> f64 {
        let growth = memory.rings.iter().map(|ring| ring.next_growth(&memory.shape)).sum::<usize>();
        let extra = if growth > 0 { self.extra_bytes / 2.0 * memory.stored() as f64 } else { 0.0 };
        self.saving_bytes + memory.shape.step_bytes() + growth as f64 + extra
    }

    /// Says why `steps` in all do not fit in `room`, and what would.
    fn shortfall(&self, memory: &Memory, steps: u64, room: MemoryLimit) -> Option<String> {
        let (stored, more) = (memory.stored() as f64, memory.slots_to_come(steps));
        let slot = memory.frame_cost().unwrap_or(memory.shape.slot_bytes(BEST_SHARE));
        let slot = slot + self.extra_bytes;
        let free = room.free - self.saving_bytes - memory.shape.step_bytes();
        // The arrays are a little longer than what they hold.
        let fitting = free.max(0.0) / slot / (1.0 + 2.0 / ring::GROWTH as f64);
        if more <= fitting {
            return None;
        }
        // A round number, with room to spare.
        let most = (0.8 * (stored + fitting)).max(1.0);
        let unit = 10f64.powf(most.log10().floor());
        let fits = (most / unit).floor() * unit;
        Some(format!(
            "a replay of {} steps at {slot:.0} bytes each needs {}, but {room}; `buffer_size = {fits}` fits \
             in a new run, or else take fewer steps or allow more memory",
            stored + more,
            size((stored + more) * slot)
        ))
    }
}

impl MemoryShape {
    /// The most bytes that one step of all the lanes stores: two observations each.
    fn step_bytes(&self) -> f64 {
        2.0 * self.lanes as f64 * self.slot_bytes(1.0)
    }
}

impl Memory {
    fn stored(&self) -> usize {
        self.rings.iter().map(Ring::stored).sum()
    }

    /// The slots that are still to be filled on the way to `steps` in all.
    fn slots_to_come(&self, steps: u64) -> f64 {
        self.shape.slots_after(steps).saturating_sub(self.stored() as u64) as f64
    }

    /// What a slot has cost so far, if its frames are compressed and enough have been seen. Each lane
    /// starts with a whole frame, so the first few say nothing about the rest.
    fn frame_cost(&self) -> Option<f64> {
        let (stored, bytes) = (self.stored(), self.bytes());
        let known = stored >= 128 * self.shape.lanes;
        (self.shape.compresses() && known).then(|| bytes as f64 / stored as f64)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::Rng;
    use crate::env::Obs;
    use crate::memory::NewStep;

    fn with_free(free: f64) -> MemoryLimit {
        let mut room = MemoryLimit::now(0.0);
        room.free = free;
        room
    }

    #[test]
    fn only_the_steps_to_be_taken_are_judged() {
        let shape = MemoryShape { lanes: 1, window: 1_000_000, stack: 1, values: 2498, bytes: 0 };
        let refusal = |shape, steps| {
            Guard::new(0, false, None).shortfall(&Memory::new(shape), steps, with_free(100e6))
        };
        assert_eq!(refusal(shape, 8_000), None);
        let why = refusal(shape, 20_000).unwrap();
        assert!(why.contains("20000 steps at 10000 bytes each needs 200 MB"), "{why}");
        assert!(why.contains("`buffer_size = 6000` fits"), "{why}");
        assert_eq!(refusal(MemoryShape { window: 6000, ..shape }, u64::MAX), None);
    }

    #[test]
    fn frames_that_do_not_compress_are_announced_long_before_memory_runs_out() {
        let shape = MemoryShape { lanes: 1, window: 1_000_000, stack: 1, values: 0, bytes: 7056 };
        for noise in [false, true] {
            let (mut memory, rng) = (Memory::new(shape), &mut Rng::seed_from_u64(0));
            for step in 0..200 {
                let bytes: Vec<u8> =
                    (0..7056).map(|_| if noise { rng.random() } else { 7 }).collect();
                let obs = Some(Obs { bytes: &bytes, ..Obs::default() });
                let (first_obs, next_obs) = (obs.filter(|_| step == 0), obs);
                let (stops, cuts) = (false, false);
                memory.push(
                    0,
                    NewStep {
                        dead: false,
                        first_obs,
                        action: 0,
                        reward: 0.0,
                        stops,
                        cuts,
                        next_obs,
                    },
                );
            }
            let judge = |goal, free| {
                Guard { goal, ..Guard::new(0, false, None) }.judge(&memory, with_free(free))
            };
            assert_eq!(judge(100_000, 100e6).is_err_and(|why| why.contains("compress")), noise);
            assert_eq!(judge(10_000, 100e6), Ok(()));
            assert!(judge(201, 5e6).is_err_and(|why| why.contains("running out")));
        }
    }
}
