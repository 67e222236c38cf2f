//! A car too weak to climb straight out of a valley (Moore, 1990), with MountainCar-v0's constants.

use rand::RngExt;

use super::canvas::{BLUE, Canvas, GREEN, INK, PAPER, STONE};
use super::pick;
use crate::env::{Frame, snapshot};
use crate::{Env, EnvError, Observation, Rng, Space, Step};

const ENGINE: f64 = 0.001;
const GRAVITY: f64 = 0.0025;
const TOP_SPEED: f64 = 0.07;
const LEFT_WALL: f64 = -1.2;
const RIGHT_END: f64 = 0.6;
const GOAL: f64 = 0.5;

/// `mountain-car`: rock back and forth to reach the flag. Each step pays -1.
#[derive(Clone, Debug, Default)]
pub struct MountainCar {
    /// The car's position and velocity.
    pub state: [f64; 2],
}

impl Env for MountainCar {
    fn observation_space(&self) -> Space {
        Space::floats(&[2])
    }

    fn action_space(&self) -> Space {
        Space::discrete(3)
    }

    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        self.state = [rng.random_range(-0.6..-0.4), 0.0];
        Ok(())
    }

    fn step(&mut self, action: usize, _: &mut Rng) -> Result<Step, EnvError> {
        let [position, velocity] = self.state;
        let pull = pick(&[-ENGINE, 0.0, ENGINE], action)? - GRAVITY * (3.0 * position).cos();
        let velocity = (velocity + pull).clamp(-TOP_SPEED, TOP_SPEED);
        let position = (position + velocity).clamp(LEFT_WALL, RIGHT_END);
        self.state = [position, if position == LEFT_WALL { velocity.max(0.0) } else { velocity }];
        Ok(Step::new(-1.0, position >= GOAL && velocity >= 0.0))
    }

    fn observe(&self, obs: &mut Observation) {
        obs.values.extend(self.state.map(|value| value as f32));
    }

    fn time_limit(&self) -> Option<u64> {
        Some(200)
    }

    fn action_names(&self) -> Vec<String> {
        ["left", "coast", "right"].map(String::from).into()
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        snapshot::encode(&self.state)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), EnvError> {
        self.state = snapshot::decode_within(saved, [-LEFT_WALL, TOP_SPEED])?;
        Ok(())
    }

    fn render(&self) -> Option<Frame> {
        let (scale, hill) = (190.0, 72.0);
        let road = |at: f64| (30.0 + (at - LEFT_WALL) * scale, 148.0 - hill * (3.0 * at).sin());
        let mut canvas = Canvas::new(400, 260, PAPER);
        for x in (0..400).map(f64::from) {
            let surface = road(LEFT_WALL + (x - 29.5) / scale).1;
            canvas.rectangle((x, surface), (x + 1.0, 260.0), STONE);
        }
        canvas.flag(road(GOAL), 48.0, INK, GREEN);
        let (x, y) = road(self.state[0]);
        let (sin, cos) = (3.0 * hill * (3.0 * self.state[0]).cos()).atan2(scale).sin_cos();
        let part = |ahead: f64, up: f64| (x + ahead * cos - up * sin, y - ahead * sin - up * cos);
        canvas.rod(part(-16.0, 14.0), part(16.0, 14.0), 7.0, BLUE);
        canvas.rod(part(-8.0, 22.0), part(3.0, 22.0), 8.0, BLUE);
        canvas.rod(part(-5.0, 23.0), part(3.0, 23.0), 3.0, PAPER);
        for wheel in [-12.0, 12.0] {
            canvas.disc(part(wheel, 6.0), 6.5, INK);
        }
        Some(canvas.finish())
    }
}
