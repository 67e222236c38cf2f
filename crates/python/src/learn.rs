//! `Agent.learn`: the library's loop in slices, with Python's turn between them.
//!
//! The agent is unlocked between slices, so a callback or another thread can use it freely.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use swiftq::Event;

use crate::error::Result;
use crate::lock::Lock;

/// A thread that never lets go of the GIL is made to after 5 ms.
const CONTENDED: Duration = Duration::from_millis(4);
/// The slices for which the GIL is then kept, before letting go is tried again.
const SLICES_HELD: u32 = 10;

/// `callback` is given `this`, which is the Python object that holds `agent`. `source` is the
/// environment's `swiftq._sources.Source`, if it runs in Python.
pub(crate) fn learn(
    this: &Bound<'_, PyAny>,
    agent: &Lock,
    source: Option<&Py<PyAny>>,
    steps: Option<u64>,
    callback: Option<&Bound<'_, PyAny>>,
    progress: Option<bool>,
) -> Result<()> {
    let py = this.py();
    let bar = py.import("swiftq._progress")?.call_method1("bar", (progress,))?;
    let show = |method: &str, done: u64| -> Result<()> {
        if !bar.is_none() {
            let (now, end) =
                agent.with(py, |agent| Ok((agent.progress(), agent.expected_steps())))?;
            let total = steps.unwrap_or(done + end.saturating_sub(now.steps));
            bar.call_method1(method, (done, total, now.recent_return))?;
        }
        Ok(())
    };
    let mut slices = Slices {
        agent,
        source,
        steps,
        ended: None,
        done: 0,
        stops_at_rows: callback.is_some(),
        held: 0,
    };
    let learned = (|| -> Result<()> {
        show("start", 0)?;
        while let Some(event) = slices.next(py)? {
            py.check_signals()?;
            show("update", slices.done)?;
            if let Some(callback) = callback.filter(|_| event == Event::Row) {
                pause(py, agent, source)?;
                let answer = callback.call1((this,))?;
                if !answer.is_none() && !answer.is_truthy()? {
                    break;
                }
            }
        }
        Ok(())
    })();
    learned.and(pause(py, agent, source)).and(show("finish", slices.done))
}

/// Has the environment note any use of it, from now until the next slice.
fn pause(py: Python<'_>, agent: &Lock, source: Option<&Py<PyAny>>) -> Result<()> {
    let Some(source) = source else { return Ok(()) };
    agent.with(py, |agent| {
        let paused = source.call_method0(py, "pause");
        // After a failure, such as a second Ctrl-C, a use might go unnoticed.
        Ok(paused.map(drop).inspect_err(|_| agent.restart_episodes())?)
    })
}

struct Slices<'a> {
    agent: &'a Lock,
    source: Option<&'a Py<PyAny>>,
    /// `None` for the rest of the budget.
    steps: Option<u64>,
    /// When the latest slice ended. The time since then counts towards `minutes`.
    ended: Option<Instant>,
    /// The steps of these slices alone. Another call of `learn` may add its own between them.
    done: u64,
    stops_at_rows: bool,
    /// The further slices that keep the GIL.
    held: u32,
}

impl Slices<'_> {
    /// Learns up to the next event, or gives `None` at the end.
    fn next(&mut self, py: Python<'_>) -> Result<Option<Event>> {
        let python = self.source.map(|source| source.bind(py));
        self.agent.with(py, |agent| {
            if let Some(source) = python
                && source.call_method0("resume")?.is_truthy()?
            {
                agent.restart_episodes();
            }
            let (stops_at_rows, mut stopped_by) = (self.stops_at_rows, None);
            self.ended.inspect(|ended| agent.count_time(ended.elapsed()));
            let (before, was_timed) = (agent.steps(), agent.settings().minutes > 0.0);
            let left = self.steps.map(|steps| steps.saturating_sub(self.done));
            let mut work = || {
                let callback = |_: &mut swiftq::Agent, event| {
                    stopped_by = (stops_at_rows || event == Event::Tick).then_some(event);
                    Ok(if stopped_by.is_some() {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    })
                };
                let learned = match left {
                    Some(left) => agent.learn_with(left, callback),
                    None => agent.learn_to_end_with(callback),
                };
                (learned, Instant::now())
            };
            // Beside a busy Python thread, taking the GIL back for each step would cost 5 ms a
            // step. While it is kept, the environment's own code gives that thread its turns.
            let learned = if self.held > 0 {
                self.held -= 1;
                work().0
            } else {
                let (learned, ended) = py.detach(work);
                if python.is_some() && ended.elapsed() > CONTENDED {
                    self.held = SLICES_HELD;
                }
                learned
            };
            self.done += agent.steps() - before;
            self.ended = Some(Instant::now());
            if was_timed && agent.settings().minutes == 0.0 {
                self.steps = None;
            }
            learned?;
            Ok(stopped_by)
        })
    }
}
