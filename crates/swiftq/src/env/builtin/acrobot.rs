//! A double pendulum driven at its elbow (Sutton, 1996), with Acrobot-v1's constants.

use std::array::from_fn;
use std::f64::consts::{PI, TAU};

use rand::RngExt;

use super::canvas::{BLUE, Canvas, GOLD, GREEN, INK, PAPER};
use super::pick;
use crate::env::{Frame, snapshot};
use crate::{Env, EnvError, Observation, Rng, Space, Step};

const GRAVITY: f64 = 9.8;
const SECONDS_PER_STEP: f64 = 0.2;
const LIMITS: [f64; 4] = [PI, PI, 4.0 * PI, 9.0 * PI];

/// `acrobot`: swing the tip one link's length above the shoulder. Each step until then pays -1.
#[derive(Clone, Debug, Default)]
pub struct Acrobot {
    /// The shoulder's angle from straight down, the elbow's from straight, and their rates of turn.
    pub state: [f64; 4],
}

/// The state's rate of change, from `inertia * acceleration = force`. Each link has length, mass
/// and moment of inertia 1, and its centre of mass halfway along.
fn rates([shoulder, elbow, shoulder_spin, elbow_spin]: [f64; 4], torque: f64) -> [f64; 4] {
    let (sin, cos) = elbow.sin_cos();
    let (whole_inertia, coupling, forearm_inertia) = (3.5 + cos, 1.25 + 0.5 * cos, 1.25);
    let forearm_weight = 0.5 * GRAVITY * (shoulder + elbow).sin();
    let coriolis = sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin);
    let on_shoulder = coriolis - 1.5 * GRAVITY * shoulder.sin() - forearm_weight;
    let on_elbow = torque - 0.5 * sin * shoulder_spin * shoulder_spin - forearm_weight;
    let determinant = whole_inertia * forearm_inertia - coupling * coupling;
    [
        shoulder_spin,
        elbow_spin,
        (forearm_inertia * on_shoulder - coupling * on_elbow) / determinant,
        (whole_inertia * on_elbow - coupling * on_shoulder) / determinant,
    ]
}

/// One step of the classical Runge-Kutta method.
fn integrate(state: [f64; 4], torque: f64) -> [f64; 4] {
    let along = |rate: [f64; 4], share: f64| -> [f64; 4] {
        from_fn(|i| state[i] + share * SECONDS_PER_STEP * rate[i])
    };
    let first = rates(state, torque);
    let second = rates(along(first, 0.5), torque);
    let third = rates(along(second, 0.5), torque);
    let fourth = rates(along(third, 1.0), torque);
    along(from_fn(|i| first[i] + 2.0 * (second[i] + third[i]) + fourth[i]), 1.0 / 6.0)
}

impl Env for Acrobot {
    fn observation_space(&self) -> Space {
        Space::floats(&[6])
    }

    fn action_space(&self) -> Space {
        Space::discrete(3)
    }

    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        self.state = from_fn(|_| rng.random_range(-0.1..0.1));
        Ok(())
    }

    fn step(&mut self, action: usize, _: &mut Rng) -> Result<Step, EnvError> {
        let mut next = integrate(self.state, pick(&[-1.0, 0.0, 1.0], action)?);
        for angle in next[..2].iter_mut().filter(|angle| angle.abs() > PI) {
            *angle -= TAU * (*angle / TAU).round();
        }
        self.state = from_fn(|i| next[i].clamp(-LIMITS[i], LIMITS[i]));
        let high = -next[0].cos() - (next[0] + next[1]).cos() > 1.0;
        Ok(Step::new(if high { 0.0 } else { -1.0 }, high))
    }

    fn observe(&self, obs: &mut Observation) {
        let [a, b, a_spin, b_spin] = self.state;
        obs.values.extend([a.cos(), a.sin(), b.cos(), b.sin(), a_spin, b_spin].map(|x| x as f32));
    }

    fn time_limit(&self) -> Option<u64> {
        Some(500)
    }

    fn action_names(&self) -> Vec<String> {
        ["clockwise", "rest", "anticlockwise"].map(String::from).into()
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        snapshot::encode(&self.state)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), EnvError> {
        self.state = snapshot::decode_within(saved, LIMITS)?;
        Ok(())
    }

    fn render(&self) -> Option<Frame> {
        let (shoulder, link) = ((170.0, 170.0), 76.0);
        let reach = |(x, y), angle: f64| (x + link * angle.sin(), y + link * angle.cos());
        let elbow = reach(shoulder, self.state[0]);
        let tip = reach(elbow, self.state[0] + self.state[1]);
        let mut canvas = Canvas::new(340, 340, PAPER);
        let line = shoulder.1 - link;
        canvas.rectangle((0.0, line - 3.0), (340.0, line + 3.0), GREEN);
        canvas.rod(shoulder, elbow, 9.0, BLUE);
        canvas.rod(elbow, tip, 9.0, GOLD);
        canvas.disc(shoulder, 11.0, INK);
        canvas.disc(elbow, 6.0, INK);
        Some(canvas.finish())
    }
}
