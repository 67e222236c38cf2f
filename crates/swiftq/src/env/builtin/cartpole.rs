//! A pole hinged on a cart (Barto, Sutton and Anderson, 1983), with CartPole-v1's constants.

use rand::RngExt;

use super::canvas::{BLUE, Canvas, GOLD, INK, PAPER, RED, STONE};
use super::pick;
use crate::env::{Frame, snapshot};
use crate::{Env, EnvError, Observation, Rng, Space, Step};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.1;
const HALF_POLE: f64 = 0.5;
const PUSH: f64 = 10.0;
const SECONDS_PER_STEP: f64 = 0.02;
const TRACK_END: f64 = 2.4;
const FALLEN: f64 = 12f64.to_radians();

/// `cartpole`: push a cart left or right to keep its pole up. Each step pays 1.
#[derive(Clone, Debug, Default)]
pub struct CartPole {
    /// The cart's position and velocity, then the pole's angle from upright and its rate of turn.
    pub state: [f64; 4],
}

impl Env for CartPole {
    fn observation_space(&self) -> Space {
        Space::floats(&[4])
    }

    fn action_space(&self) -> Space {
        Space::discrete(2)
    }

    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        self.state = std::array::from_fn(|_| rng.random_range(-0.05..0.05));
        Ok(())
    }

    fn step(&mut self, action: usize, _: &mut Rng) -> Result<Step, EnvError> {
        let push = pick(&[-PUSH, PUSH], action)?;
        let [_, velocity, angle, spin] = self.state;
        let (sin, cos) = angle.sin_cos();
        // The pole's share of the mass, times the distance to its centre.
        let lever = POLE_MASS * HALF_POLE / TOTAL_MASS;
        let drive = push / TOTAL_MASS + lever * spin * spin * sin;
        let spin_rate = (GRAVITY * sin - drive * cos) / (HALF_POLE * 4.0 / 3.0 - lever * cos * cos);
        let rates = [velocity, drive - lever * spin_rate * cos, spin, spin_rate];
        for (value, rate) in self.state.iter_mut().zip(rates) {
            *value += SECONDS_PER_STEP * rate;
        }
        Ok(Step::new(1.0, self.state[0].abs() > TRACK_END || self.state[2].abs() > FALLEN))
    }

    fn observe(&self, obs: &mut Observation) {
        obs.values.extend(self.state.map(|value| value as f32));
    }

    fn time_limit(&self) -> Option<u64> {
        Some(500)
    }

    fn action_names(&self) -> Vec<String> {
        ["left", "right"].map(String::from).into()
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        snapshot::encode(&self.state)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), EnvError> {
        self.state = snapshot::decode_within(saved, [2.0 * TRACK_END, 100.0, 1.0, 100.0])?;
        Ok(())
    }

    fn render(&self) -> Option<Frame> {
        let (ground, scale) = (200.0, 66.0);
        let mut canvas = Canvas::new(400, 240, PAPER);
        canvas.rectangle((0.0, ground), (400.0, 240.0), STONE);
        for end in [-1.0, 1.0] {
            let x = 200.0 + end * (TRACK_END * scale + 34.0);
            canvas.rectangle((x - 4.0, ground - 26.0), (x + 4.0, ground), RED);
        }
        let x = 200.0 + self.state[0] * scale;
        let (hinge, (sin, cos)) = ((x, ground - 34.0), self.state[2].sin_cos());
        canvas.rectangle((x - 30.0, hinge.1), (x + 30.0, ground - 9.0), BLUE);
        for wheel in [x - 17.0, x + 17.0] {
            canvas.disc((wheel, ground - 9.0), 9.0, INK);
            canvas.disc((wheel, ground - 9.0), 3.0, STONE);
        }
        canvas.rod(hinge, (x + 130.0 * sin, hinge.1 - 130.0 * cos), 6.0, GOLD);
        canvas.disc(hinge, 7.0, INK);
        Some(canvas.finish())
    }
}
