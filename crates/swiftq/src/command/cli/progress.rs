//! Progress on standard error: a bar on a terminal, and a line now and then anywhere else.

use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};

use super::output;

/// Plain lines come this many seconds apart, or a tenth of the time so far if that is longer.
const LINE_SECONDS: f64 = 10.0;

pub(super) struct Progress {
    bar: ProgressBar,
    unit: &'static str,
    /// What had been done before it started, and what there is to do in all.
    first: u64,
    total: u64,
    start: Instant,
    next_line: f64,
}

impl Progress {
    pub(super) fn new(first: u64, total: u64, unit: &'static str) -> Self {
        let style = ProgressStyle::with_template("{bar:16.cyan/dim} {wide_msg}")
            .expect("the template is valid");
        let bar =
            ProgressBar::new(total).with_style(style.progress_chars("━╸─")).with_position(first);
        Self { bar, unit, first, total, start: Instant::now(), next_line: LINE_SECONDS }
    }

    pub(super) fn set_total(&mut self, total: u64) {
        self.total = total;
        self.bar.set_length(total);
    }

    /// Shows that `done` of the total is done. `detail` is given the rate for a second.
    pub(super) fn show(&mut self, done: u64, detail: impl FnOnce(f64) -> String) {
        let seconds = self.start.elapsed().as_secs_f64();
        if done >= self.total {
            return self.bar.finish_and_clear();
        } else if self.bar.is_hidden() && seconds < self.next_line {
            return;
        }
        let rate = done.saturating_sub(self.first) as f64 / seconds;
        // A bar leaves no room on the line for large counts.
        let mut text = if self.bar.is_hidden() || self.total < 10_000 {
            format!("{}/{} {}", output::grouped(done), output::grouped(self.total), self.unit)
        } else {
            format!("{:.1}%", 100.0 * done as f64 / self.total as f64)
        };
        text += &detail(rate);
        if rate > 0.0 {
            text += &format!(", {} left", output::duration((self.total - done) as f64 / rate));
        }
        if self.bar.is_hidden() {
            self.next_line = seconds + LINE_SECONDS.max(seconds / 10.0);
            output::note(&text);
        } else {
            self.bar.set_message(text);
            self.bar.set_position(done);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
