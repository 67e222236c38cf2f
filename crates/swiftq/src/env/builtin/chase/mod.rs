//! A maze game in pixels that cannot be played well from one frame.

mod pictures;
#[cfg(test)]
mod tests;

use std::array::from_fn;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Direction, pick};
use crate::env::{Frame, snapshot};
use crate::{Env, EnvError, Observation, Rng, Space, Step};

/// It wraps round at the edges, and has no dead ends.
#[rustfmt::skip]
const MAZE: [&[u8; 6]; 6] = [
    b"......",
    b".###.#",
    b"......",
    b".#.#.#",
    b".....#",
    b".#.#.#",
];
/// The maze's width and height in half cells, which is how far a ghost moves in a step.
const SIDE: u8 = 2 * MAZE.len() as u8;
const GHOSTS: usize = 5;
const PELLETS: usize = 3;
const PELLET_REWARD: f64 = 0.1;
const CATCH_REWARD: f64 = 1.0;
const BITE_REWARD: f64 = -1.0;
/// A move meets any ghost up to this many half cells ahead. Catches must be common in random play:
/// where they are rare, an agent learns to keep away from ghosts and never finds out more.
const REACH: isize = 3;
/// Ghosts and pellets appear at least this many half cells from the player.
const ARRIVAL_DISTANCE: u8 = 4;

/// A place in the maze, in half cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Spot {
    row: u8,
    column: u8,
}

impl Spot {
    fn moved(self, direction: Direction, half_cells: isize) -> Self {
        let shift = |from: u8, by: isize| {
            (isize::from(from) + by * half_cells).rem_euclid(SIDE.into()) as u8
        };
        let (down, right) = direction.offset();
        Self { row: shift(self.row, down), column: shift(self.column, right) }
    }

    /// Whether it is the middle of a cell, and not a wall.
    fn is_floor(self) -> bool {
        let (row, column) = (usize::from(self.row), usize::from(self.column));
        row % 2 == 0 && column % 2 == 0 && MAZE[row / 2][column / 2] == b'.'
    }

    fn is_inside(self) -> bool {
        self.row < SIDE && self.column < SIDE
    }

    fn distance(self, other: Self) -> u8 {
        let gap = |a: u8, b: u8| a.abs_diff(b).min(SIDE - a.abs_diff(b));
        gap(self.row, other.row) + gap(self.column, other.column)
    }

    fn any_floor(rng: &mut Rng, suits: impl Fn(Self) -> bool) -> Self {
        loop {
            let [row, column] = from_fn(|_| 2 * rng.random_range(0..SIDE / 2));
            let spot = Self { row, column };
            if spot.is_floor() && suits(spot) {
                return spot;
            }
        }
    }

    /// A way out of this cell, other than back the way a ghost with `heading` came.
    fn any_exit(self, heading: Option<Direction>, rng: &mut Rng) -> Direction {
        loop {
            let way = Direction::ALL[rng.random_range(0..4)];
            let is_back =
                heading.is_some_and(|heading| self.moved(way, 1) == self.moved(heading, -1));
            if !is_back && self.moved(way, 2).is_floor() {
                return way;
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Ghost {
    spot: Spot,
    /// The way it last moved.
    heading: Direction,
}

impl Ghost {
    fn arrive(player: Spot, rng: &mut Rng) -> Self {
        let spot = Spot::any_floor(rng, |spot| spot.distance(player) >= ARRIVAL_DISTANCE);
        Self { spot, heading: spot.any_exit(None, rng) }
    }

    fn advance(&mut self, rng: &mut Rng) {
        let Self { spot, heading } = *self;
        if spot.is_floor() && !spot.moved(heading, 2).is_floor() {
            self.heading = spot.any_exit(Some(heading), rng);
        }
        self.spot = spot.moved(self.heading, 1);
    }

    fn is_in_a_corridor(&self) -> bool {
        let is_floor = |ahead| self.spot.moved(self.heading, ahead).is_floor();
        self.spot.is_inside() && (is_floor(0) || is_floor(-1) && is_floor(1))
    }
}

/// `chase`: eat pellets, and catch ghosts from behind. Running at one head-on earns a bite.
///
/// The agent sees 36 by 36 grey pixels, centred on the player. A ghost looks the same from every
/// side, so it takes two frames to tell a meal from a bite.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chase {
    player: Spot,
    ghosts: [Ghost; GHOSTS],
    pellets: [Spot; PELLETS],
}

impl Default for Chase {
    fn default() -> Self {
        Self::deal(&mut rand::SeedableRng::seed_from_u64(0))
    }
}

impl Chase {
    fn deal(rng: &mut Rng) -> Self {
        let player = Spot::any_floor(rng, |_| true);
        let ghosts = from_fn(|_| Ghost::arrive(player, rng));
        let mut game = Self { player, ghosts, pellets: [player; PELLETS] };
        (0..PELLETS).for_each(|index| game.replace_pellet(index, rng));
        game
    }

    fn replace_pellet(&mut self, index: usize, rng: &mut Rng) {
        self.pellets[index] = Spot::any_floor(rng, |spot| {
            spot.distance(self.player) >= ARRIVAL_DISTANCE && !self.pellets.contains(&spot)
        });
    }

    fn play(&mut self, direction: Direction, rng: &mut Rng) -> f64 {
        let from = self.player;
        if from.moved(direction, 2).is_floor() {
            self.player = from.moved(direction, 2);
        }
        let mut reward = 0.0;
        for ghost in &mut self.ghosts {
            let in_reach = (1..=REACH).any(|gap| from.moved(direction, gap) == ghost.spot);
            if self.player != from && in_reach && !direction.sideways().contains(&ghost.heading) {
                reward += if ghost.heading == direction { CATCH_REWARD } else { BITE_REWARD };
                *ghost = Ghost::arrive(self.player, rng);
            } else {
                ghost.advance(rng);
            }
        }
        if let Some(eaten) = self.pellets.iter().position(|&pellet| pellet == self.player) {
            reward += PELLET_REWARD;
            self.replace_pellet(eaten, rng);
        }
        reward
    }
}

impl Env for Chase {
    fn observation_space(&self) -> Space {
        Space::bytes(&[pictures::VIEW; 2])
    }

    fn action_space(&self) -> Space {
        Space::discrete(4)
    }

    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        *self = Self::deal(rng);
        Ok(())
    }

    fn step(&mut self, action: usize, rng: &mut Rng) -> Result<Step, EnvError> {
        Ok(Step::new(self.play(pick(&Direction::ALL, action)?, rng), false))
    }

    fn observe(&self, obs: &mut Observation) {
        pictures::grey_view(self, &mut obs.bytes);
    }

    fn time_limit(&self) -> Option<u64> {
        Some(100)
    }

    fn action_names(&self) -> Vec<String> {
        Direction::ALL.map(Direction::name).into()
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        snapshot::encode(self)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), EnvError> {
        *self = snapshot::decode(saved, |game: &Self| {
            game.pellets
                .iter()
                .chain([&game.player])
                .all(|spot| spot.is_inside() && spot.is_floor())
                && game.ghosts.iter().all(Ghost::is_in_a_corridor)
        })?;
        Ok(())
    }

    fn render(&self) -> Option<Frame> {
        Some(pictures::portrait(self))
    }
}
