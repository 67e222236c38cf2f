//! Training: the state of a learner.

use std::time::Instant;

use fearless_simd::Level;

use crate::kernels::elementwise::blend;
use crate::kernels::matrix::{LANES, Line};
use crate::pace::{Pace, Way};
use crate::plan::Plan;
use crate::team::Team;
use crate::update::{Update, Workspace, share};
use crate::weights::Weights;
use crate::{Architecture, Batch, Inputs, Loss, Part, Scratch, Training, noise};

/// The multiply-adds that make another thread worth its cost.
const WORK_PER_THREAD: usize = 1_500_000;
/// The cost of a pass over the parameters, in multiply-adds each.
const PASS_WORK: usize = 16;

/// A network that learns, with its target copy, its optimizer and its own threads.
///
/// Its [`Part`]s and its count of updates are its whole state: a learner that is given the same
/// ones continues bit for bit, with any number of threads.
pub struct Learner {
    plan: Plan,
    training: Training,
    online: Weights,
    target: Weights,
    /// Empty where the optimizer has none.
    moments: [Vec<Line>; 2],
    updates: u64,
    team: Team,
    pub(crate) pace: Pace,
    /// The threads of the last update, whose caches hold the weights, and whether they streamed.
    sharing: (usize, bool),
    /// Seconds of blending since then, which count against its way of threading.
    blending: f64,
    space: Workspace,
    /// One for each thread's share of a prediction.
    scratches: Vec<Scratch>,
}

impl Learner {
    /// Takes `parameters` in the layout of [`Architecture::layers`]. The target starts as a copy.
    ///
    /// # Panics
    /// If their count is not [`Architecture::parameters`].
    pub fn new(architecture: &Architecture, training: Training, parameters: &[f32]) -> Self {
        Self::with_level(architecture, training, parameters, Level::new())
    }

    pub(crate) fn with_level(
        architecture: &Architecture,
        training: Training,
        parameters: &[f32],
        level: Level,
    ) -> Self {
        let plan = Plan::new(architecture, level);
        let (online, team) = (plan.import(parameters), Team::new(training.threads));
        let sharing = ((plan.work / WORK_PER_THREAD).clamp(1, team.size()), false);
        let zeros = |part| {
            vec![Line::ZERO; if training.parts().contains(&part) { online.len() } else { 0 }]
        };
        Self {
            training,
            moments: [Part::FirstMoment, Part::SecondMoment].map(zeros),
            target: Weights::new(if training.target { online.clone() } else { Vec::new() }),
            online: Weights::new(online),
            updates: 0,
            pace: Pace::default(),
            sharing,
            blending: 0.0,
            space: Workspace::default(),
            scratches: (0..team.size()).map(|_| Scratch::default()).collect(),
            team,
            plan,
        }
    }

    /// Writes a row of `out` for each row of `inputs`, by the online weights with their current
    /// noise. A row's bits do not depend on the others.
    ///
    /// # Panics
    /// If a slice has the wrong length for `inputs.rows` rows.
    pub fn predict(&mut self, inputs: Inputs, mut out: &mut [f32]) {
        self.plan.check_prediction(inputs, out);
        self.perturb(Part::Online);
        // A few rows do not pay for carrying the weights to other cores.
        let most = if inputs.rows < 256 { self.sharing.0.min(inputs.rows) } else { usize::MAX };
        let threads = self.threads(self.work(inputs.rows, 0)).min(most);
        let (plan, weights) = (&self.plan, self.online.effective());
        let tasks = self.scratches[..threads].iter_mut().enumerate().map(|(i, scratch)| {
            let rows = share(inputs.rows, threads, i);
            let out = out.split_off_mut(..rows.len() * plan.output().outputs).unwrap_or_default();
            (plan.rows(inputs, rows), scratch, out)
        });
        self.team.for_each(threads, tasks, |(inputs, scratch, out)| {
            plan.predict(weights, inputs, scratch, out);
        });
    }

    /// Makes one update: the forward passes, `loss` once on the calling thread, the backward pass,
    /// clipping and a step of the optimizer.
    ///
    /// Returns the norm of the gradient before clipping. Returns `None`, with nothing changed, if
    /// `loss` returned false or the norm is not finite.
    ///
    /// # Panics
    /// If a slice has the wrong length for its rows, or there are target rows and no target.
    pub fn fit(&mut self, batch: Batch, rate: f32, loss: Loss) -> Option<f32> {
        let none = Inputs { rows: 0, floats: &[], bytes: &[] };
        let passes = [batch.learned, batch.online.unwrap_or(none), batch.target.unwrap_or(none)];
        passes.iter().for_each(|&inputs| self.plan.check(inputs));
        let [learned, online, target] = passes.map(|inputs| inputs.rows);
        let work = self.work(3 * learned + online + target, 1);
        let most = self.threads(work).min(self.plan.dense_chunks(learned).unwrap_or(usize::MAX));
        let start = (most > 1).then(Instant::now);
        let (threads, streamed) = match self.pace.way() {
            Way::Alone => (1, false),
            way => (most, most > 1 && way == Way::Streamed),
        };
        self.sharing = (threads, streamed);
        self.perturb(Part::Online);
        if batch.target.is_some() {
            self.expect(Part::Target);
            self.perturb(Part::Target);
        }

        let (plan, space, team) = (&self.plan, &mut self.space, &mut self.team);
        let mut update = Update { plan, passes, space, team, threads, streamed };
        update.forward(self.online.effective(), self.target.effective());
        let norm = update
            .apply(loss)
            .then(|| update.backward(&self.online))
            .filter(|norm| norm.is_finite())?;
        let clip =
            self.training.max_grad_norm.filter(|&most| norm > most).map_or(1.0, |most| most / norm);
        let (step, [first, second]) =
            (self.training.optimizer.step(rate, self.updates), &mut self.moments);
        update.descend(step, clip, [self.online.parameters_mut(), first, second]);
        self.updates += 1;
        if let Some(start) = start {
            let seconds = start.elapsed().as_secs_f64() + std::mem::take(&mut self.blending);
            self.pace.record(seconds / work as f64);
        }
        Some(norm)
    }

    /// Sets `target = tau * online + (1 - tau) * target`. A `tau` of 1 makes an exact copy.
    ///
    /// # Panics
    /// If there is no target.
    pub fn blend_target(&mut self, tau: f32) {
        self.expect(Part::Target);
        let (plan, (threads, streamed)) = (&self.plan, self.sharing);
        let start = (self.team.size() > 1 && tau < 1.0).then(Instant::now);
        let (mut online, mut rest) = (self.online.parameters(), self.target.parameters_mut());
        let all = online.len();
        let tasks = (0..threads).map_while(|i| {
            let len = share(all, threads, i).len();
            online.split_off(..len).zip(rest.split_off_mut(..len))
        });
        self.team.for_each(threads, tasks, |(online, target)| {
            blend(plan.level, tau, online, target, streamed);
        });
        self.blending = start.map_or(0.0, |start| start.elapsed().as_secs_f64());
    }

    /// A copy of `part`, in the layout of [`Architecture::layers`].
    ///
    /// # Panics
    /// If `part` is not one of [`Training::parts`].
    pub fn read(&self, part: Part) -> Vec<f32> {
        self.expect(part);
        self.plan.export(match part {
            Part::Online => self.online.parameters(),
            Part::Target => self.target.parameters(),
            Part::FirstMoment => &self.moments[0],
            Part::SecondMoment => &self.moments[1],
        })
    }

    /// Replaces `part` with `values`, in the layout of [`Architecture::layers`].
    ///
    /// # Panics
    /// If `part` is not one of [`Training::parts`], or `values` has the wrong length.
    pub fn write(&mut self, part: Part, values: &[f32]) {
        self.expect(part);
        let buffer = match part {
            Part::Online => self.online.parameters_mut(),
            Part::Target => self.target.parameters_mut(),
            Part::FirstMoment => &mut self.moments[0],
            Part::SecondMoment => &mut self.moments[1],
        };
        buffer.copy_from_slice(&self.plan.import(values));
    }

    /// The count of updates so far.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// Sets the count of updates, which decides the noise and Adam's bias corrections.
    pub fn set_updates(&mut self, updates: u64) {
        self.updates = updates;
    }

    fn expect(&self, part: Part) {
        let present = match part {
            Part::Online => true,
            Part::Target => self.training.target,
            Part::FirstMoment => !self.moments[0].is_empty(),
            Part::SecondMoment => !self.moments[1].is_empty(),
        };
        assert!(present, "this learner has no {part:?}");
    }

    /// The cost of `rows` forward passes and of `passes` passes over the parameters.
    fn work(&self, rows: usize, passes: usize) -> usize {
        rows.saturating_mul(self.plan.work)
            .saturating_add(passes * PASS_WORK * LANES * self.online.parameters().len())
    }

    fn threads(&self, work: usize) -> usize {
        (work / WORK_PER_THREAD).clamp(1, self.team.size())
    }

    fn perturb(&mut self, part: Part) {
        let architecture = &self.plan.architecture;
        if architecture.noisy {
            let (threads, seed, updates) = (self.sharing.0, self.training.noise_seed, self.updates);
            let weights = if part == Part::Online { &mut self.online } else { &mut self.target };
            weights.perturb(&self.plan, &mut self.team, threads, updates, |out| {
                noise(architecture, seed, updates, part, out);
            });
        }
    }
}
