//! The 4x4 Gridworld over many boards.

use std::sync::Arc;

use rand::RngExt;

use super::grid::{Rules, Terrain};
use super::{Cell, Grid};
use crate::env::{Frame, snapshot};
use crate::error::refuse;
use crate::{Env, EnvError, Observation, Result, Rng, Space, Step};

/// Where the four pieces of the 4x4 Gridworld start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Board([u8; 4]);

impl Board {
    /// A board from four different cells, each `4 * row + column`.
    pub fn new(player: u8, wall: u8, pit: u8, goal: u8) -> Result<Self> {
        let board = Self([player, wall, pit, goal]);
        if !board.is_possible() {
            refuse!("a board needs four different cells from 0 to 15, not {:?}", board.0);
        }
        Ok(board)
    }

    /// All 43,680 boards, in a fixed order.
    pub fn all() -> Vec<Self> {
        let board = |code: u16| Self([12, 8, 4, 0].map(|shift| (code >> shift & 15) as u8));
        (0..=u16::MAX).map(board).filter(Self::is_possible).collect()
    }

    /// The cells of the player, the wall, the pit and the goal.
    pub fn pieces(self) -> [u8; 4] {
        self.0
    }

    /// The Gridworld that always starts from this board.
    pub fn grid(self) -> Grid {
        Grid::new(self.terrain())
    }

    fn is_possible(&self) -> bool {
        (0..4).all(|piece| self.0[piece] < 16 && !self.0[..piece].contains(&self.0[piece]))
    }

    pub(super) fn terrain(self) -> Terrain {
        let [player, wall, pit, goal] = self.0.map(usize::from);
        let mut cells = vec![Cell::Floor; 16];
        (cells[wall], cells[pit], cells[goal]) = (Cell::Wall, Cell::Pit, Cell::Goal);
        Terrain { columns: 4, cells, starts: vec![player], rules: Rules::GRIDWORLD, map: None }
    }
}

/// The Gridworld, with each episode on a board drawn from a set.
#[derive(Clone, Debug)]
pub struct Boards {
    boards: Arc<[Board]>,
    compact: bool,
    current: usize,
    grid: Grid,
}

impl Boards {
    /// `gridworld-random`, which draws from every board.
    pub fn all() -> Self {
        Self::of(&Board::all())
    }

    /// Draws from these boards alone.
    pub fn new(boards: &[Board]) -> Result<Self> {
        if boards.is_empty() {
            refuse!("there are no boards to play on; give at least one");
        }
        Ok(Self::of(boards))
    }

    /// Observes the four pieces' cell numbers, which a table can index, in place of 64 bits.
    pub fn compact(self) -> Self {
        Self { compact: true, ..self }
    }

    fn of(boards: &[Board]) -> Self {
        Self { boards: boards.into(), compact: false, current: 0, grid: boards[0].grid() }
    }
}

impl Env for Boards {
    fn observation_space(&self) -> Space {
        if self.compact { Space::multi_discrete(&[16; 4]) } else { self.grid.observation_space() }
    }

    fn action_space(&self) -> Space {
        self.grid.action_space()
    }

    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        self.current = rng.random_range(0..self.boards.len());
        self.grid = self.boards[self.current].grid();
        Ok(())
    }

    fn step(&mut self, action: usize, rng: &mut Rng) -> Result<Step, EnvError> {
        self.grid.step(action, rng)
    }

    fn observe(&self, obs: &mut Observation) {
        if self.compact {
            let [_, wall, pit, goal] = self.boards[self.current].0.map(f32::from);
            obs.values.extend([self.grid.player as f32, wall, pit, goal]);
        } else {
            self.grid.observe(obs);
        }
    }

    fn time_limit(&self) -> Option<u64> {
        self.grid.time_limit()
    }

    fn action_names(&self) -> Vec<String> {
        self.grid.action_names()
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        snapshot::encode(&(self.current, self.grid.player))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), EnvError> {
        let (current, player) = snapshot::decode(saved, |&(current, player): &(usize, usize)| {
            self.boards.get(current).is_some_and(|board| board.grid().can_hold_player(player))
        })?;
        (self.current, self.grid) = (current, self.boards[current].grid());
        self.grid.player = player;
        Ok(())
    }

    fn render(&self) -> Option<Frame> {
        self.grid.render()
    }
}
