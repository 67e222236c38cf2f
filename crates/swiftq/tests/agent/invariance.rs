//! One task under harmless changes, each of which must give the same policy by default.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use swiftq::{Agent, Env, EnvError, Observation, Rng, Space, Step};

use crate::scripted::{options, trained};

const STEPS: u64 = 10_000;
const NUMBERS: usize = 8;

/// Writes a number's observation, given the count of all steps so far.
type View = dyn Fn(usize, u64, &mut Observation) + Send + Sync;
type Rule = dyn Fn(Answer, &mut Rng) -> Step + Send + Sync;
type Named<T, const N: usize> = [(&'static str, T); N];

/// Name the pair that a number from 0 to 7 is in, for a reward of 1.
#[derive(Clone)]
struct Quiz {
    space: Space,
    view: Arc<View>,
    rule: Arc<Rule>,
    number: usize,
    age: u64,
    steps: u64,
}

struct Answer {
    number: usize,
    /// 1 for the right pair, or else 0.
    score: f64,
    /// Whether it is the pair furthest from the right one.
    worst: bool,
    age: u64,
    steps: u64,
}

impl Quiz {
    fn table() -> Self {
        Self {
            space: Space::discrete(NUMBERS),
            view: Arc::new(|number, _, obs| obs.values.push(number as f32)),
            rule: Arc::new(|answer, _| Step::new(answer.score, false)),
            number: 0,
            age: 0,
            steps: 0,
        }
    }

    fn network() -> Self {
        Self { space: Space::floats(&[1]), ..Self::table() }
    }

    fn paying(self, rule: impl Fn(Answer, &mut Rng) -> Step + Send + Sync + 'static) -> Self {
        Self { rule: Arc::new(rule), ..self }
    }

    fn showing(
        space: Space,
        view: impl Fn(usize, u64, &mut Observation) + Send + Sync + 'static,
    ) -> Self {
        Self { space, view: Arc::new(view), ..Self::table() }
    }

    fn observation(&self, number: usize) -> Observation {
        let mut obs = Observation::default();
        (self.view)(number, 1, &mut obs);
        obs
    }

    fn choices(&self, agent: &Agent) -> [usize; NUMBERS] {
        std::array::from_fn(|number| agent.predict(&self.observation(number)).unwrap())
    }

    #[track_caller]
    fn assert_learned(self, change: &str) -> Agent {
        let agent = trained(self.clone(), "threads=1", STEPS);
        assert_eq!(self.choices(&agent), [0, 0, 1, 1, 2, 2, 3, 3], "{change}, {}", self.space);
        agent
    }
}

impl Env for Quiz {
    fn observation_space(&self) -> Space {
        self.space.clone()
    }
    fn action_space(&self) -> Space {
        Space::discrete(4)
    }
    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        (self.number, self.age) = (rng.random_range(0..NUMBERS), 0);
        Ok(())
    }
    fn step(&mut self, action: usize, rng: &mut Rng) -> Result<Step, EnvError> {
        let number = std::mem::replace(&mut self.number, rng.random_range(0..NUMBERS));
        (self.age, self.steps) = (self.age + 1, self.steps + 1);
        let (score, worst) = (f64::from(action == number / 2), action == (number / 2 + 2) % 4);
        Ok((self.rule)(Answer { number, score, worst, age: self.age, steps: self.steps }, rng))
    }
    fn observe(&self, obs: &mut Observation) {
        (self.view)(self.number, self.steps, obs);
    }
    fn time_limit(&self) -> Option<u64> {
        Some(50)
    }
}

#[track_caller]
fn assert_near(value: f32, exact: f32, tolerance: f32) {
    assert!((value - exact).abs() <= tolerance, "{value}, where it should be {exact}");
}

#[test]
fn the_units_of_reward_and_a_constant_in_it_change_nothing() {
    for quiz in [Quiz::table(), Quiz::network()] {
        for (unit, constant) in [(1.0, 0.0), (1e-6, 0.0), (1.0, -2.0), (1e6, 1e4), (1.0, -1e4)] {
            let paid = move |answer: Answer, _: &mut Rng| {
                Step::new(unit * (constant + answer.score), false)
            };
            let agent =
                quiz.clone().paying(paid).assert_learned(&format!("{unit} * ({constant} + r)"));
            let value = agent.q_values(&quiz.observation(0)).unwrap()[0] / unit as f32;
            // A network may still be adding up the gains of the steps within its horizon.
            let horizon = (1.0 - agent.settings().gamma).recip() as f32;
            assert_near(value, (constant as f32 + 1.0) * horizon, horizon / 2.0);
        }
    }
}

#[test]
fn a_constant_changes_nothing_however_episodes_end() {
    for quiz in [Quiz::table(), Quiz::network()] {
        let ends: Named<fn(&Answer) -> bool, 3> = [
            ("at once", |_| true),
            ("after ten steps", |answer| answer.age == 10),
            ("at the worst answer", |answer| answer.worst),
        ];
        for (when, ends) in ends {
            let paid =
                move |answer: Answer, _: &mut Rng| Step::new(1e4 + answer.score, ends(&answer));
            quiz.clone().paying(paid).assert_learned(when);
        }
    }
}

#[test]
fn a_constant_that_makes_it_worth_staying_or_leaving_still_counts() {
    for quiz in [Quiz::table(), Quiz::network()] {
        // The right answer ends the episode, which is good only if each step costs.
        for (constant, leaves) in [(1000.0, false), (-1000.0, true)] {
            let paid = move |answer: Answer, _: &mut Rng| {
                Step::new(constant + answer.score, answer.score > 0.0)
            };
            let choices = quiz.choices(&trained(quiz.clone().paying(paid), "threads=1", STEPS));
            assert!(
                (0..NUMBERS).all(|number| (choices[number] == number / 2) == leaves),
                "{choices:?}"
            );
        }
    }
}

#[test]
fn values_count_the_constant_for_each_step_that_is_left() {
    use crate::scripted::Scripted;
    for space in [Space::discrete(6), Space::floats(&[1])] {
        let env = Scripted::new(|time, action, _| Step::new(1000.0 + action as f64, time == 5))
            .showing(space, |time, obs| obs.values.push(time as f32));
        let agent = trained(env, "gamma=0.5", STEPS);
        assert_near(agent.q_values(&[4.0]).unwrap()[0], 1000.0, 0.2);
        assert_near(agent.q_values(&[2.0]).unwrap()[1], 1001.0 * 1.75, 0.2);
    }
}

#[test]
fn an_extreme_reward_leaves_the_other_choices_alone() {
    let extras: Named<fn(&Answer) -> f64, 3> = [
        ("one windfall", |answer| 1e5 * f64::from(answer.steps == 777)),
        ("one disaster", |answer| -1e5 * f64::from(answer.steps == 777)),
        ("a trap", |answer| -1e5 * f64::from(answer.worst)),
    ];
    for quiz in [Quiz::table(), Quiz::network()] {
        for (name, extra) in extras {
            let paid =
                move |answer: Answer, _: &mut Rng| Step::new(answer.score + extra(&answer), false);
            let agent = trained(quiz.clone().paying(paid), "threads=1", 2 * STEPS);
            assert_eq!(quiz.choices(&agent), [0, 0, 1, 1, 2, 2, 3, 3], "{name}, {}", quiz.space);
        }
    }
}

#[test]
fn a_rare_large_reward_counts_at_its_true_worth() {
    for quiz in [Quiz::table(), Quiz::network()] {
        let paid = |answer: Answer, rng: &mut Rng| {
            let wins = answer.number < 2 && answer.worst && rng.random_bool(0.02);
            Step::new(answer.score + 1e4 * f64::from(wins), true)
        };
        let agent = trained(quiz.clone().paying(paid), "threads=1", 3 * STEPS);
        assert_eq!(quiz.choices(&agent), [2, 2, 1, 1, 2, 2, 3, 3]);
        let worth = [0, 1].map(|number| agent.q_values(&quiz.observation(number)).unwrap()[2]);
        assert_near((worth[0] + worth[1]) / 2.0, 200.0, 60.0);
    }
}

#[test]
fn the_units_offset_tail_and_outliers_of_a_feature_change_nothing() {
    let readings: Named<fn(f32, u64) -> f32, 6> = [
        ("tiny units", |x, _| 1e-20 * x),
        ("an offset", |x, _| 1e7 + x),
        ("a heavy tail", |x, _| (4.0 * x).exp()),
        ("one outlier", |x, step| if step == 777 { 3e38 } else { x }),
        ("a common sentinel", |x, step| if step % 3 == 0 { -9999.0 } else { x }),
        ("a wild start", |x, step| if (2..500).contains(&step) { 1e4 * x } else { x }),
    ];
    for (name, read) in readings {
        let view =
            move |number, step, obs: &mut Observation| obs.values.push(read(number as f32, step));
        Quiz::showing(Space::floats(&[1]), view).assert_learned(name);
    }
}

#[test]
fn the_shape_of_a_table_or_a_grid_changes_nothing() {
    for side in [23, 24] {
        // The first column is a volume, and the last cell is the number.
        let table = Quiz::showing(Space::floats(&[24, side]), move |number, step, obs| {
            let volume = 1e6 + (step * 7919 % 1000) as f32;
            obs.values.extend((1..24 * side).map(|cell| volume * f32::from(cell % side == 1)));
            obs.values.push(number as f32);
        });
        let grid = Quiz::showing(Space::bytes(&[24, side]), move |number, _, obs| {
            obs.bytes.resize(24 * side - 1, 0);
            obs.bytes.push(number as u8);
        });
        for quiz in [table, grid] {
            assert_eq!(quiz.assert_learned("a shape").settings().frame_stack, 1);
        }
    }
}

#[test]
fn idle_features_change_nothing() {
    let quiz = Quiz::showing(Space::floats(&[100]), |number, step, obs| {
        let mut rng = Rng::seed_from_u64(8 * step + number as u64);
        obs.values.extend((0..100).map(|_| rng.random::<f32>()));
        obs.values[50] = number as f32 + 0.1 * obs.values[50];
    });
    // Noisy rewards are what a network would learn by heart.
    quiz.paying(|answer, rng| Step::new(answer.score + rng.random_range(-2.0..2.0), true))
        .assert_learned("idle features");
}

#[test]
fn instalments_change_nothing() {
    for quiz in [Quiz::table(), Quiz::network()] {
        for size in [100, 3000] {
            let mut agent = Agent::new(quiz.clone(), &options("threads=1")).unwrap();
            (0..15_000 / size).for_each(|_| agent.learn(size).unwrap());
            assert_eq!(quiz.choices(&agent), [0, 0, 1, 1, 2, 2, 3, 3]);
        }
    }
}

#[test]
fn a_small_bonus_that_first_comes_late_does_not_undo_what_was_learned() {
    let quiz = Quiz::network().paying(|answer, _| {
        let bonus = 0.02 * f64::from(answer.steps >= STEPS - 20 && answer.steps % 2 == 0);
        Step::new(1.0 + bonus, answer.score == 0.0)
    });
    quiz.assert_learned("a late bonus");
}

#[test]
fn rewards_that_fade_to_nothing_are_learned_as_the_large_ones_alone() {
    let quiz = Quiz::network().paying(|answer, rng| {
        Step::new(answer.score + (-rng.random_range(3.0..80.0f64)).exp(), true)
    });
    let agent = quiz.clone().assert_learned("a fading tail");
    assert_near(agent.q_values(&quiz.observation(0)).unwrap()[0], 1.0, 0.05);
}
