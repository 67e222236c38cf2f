//! A player on a grid of walls, pits and goals. Every grid world and text map is one of these.

use std::sync::Arc;

use rand::RngExt;

use super::Direction::{self, Down, Left, Right, Up};
use super::canvas::{BLUE, Canvas, GREEN, INK, PAPER, RED, STONE};
use super::pick;
use crate::env::{EnvSpec, Frame, Mdp, MdpDefinition, Transition, snapshot};
use crate::{Env, EnvError, Observation, Result, Rng, Space, Step};

/// What a grid's cell holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Nothing: the player can stand here.
    Floor,
    /// A move into it leaves the player in place.
    Wall,
    /// Ends the episode, with a penalty.
    Pit,
    /// Ends the episode.
    Goal,
    /// Sends the player back to the start, with a penalty.
    Cliff,
}

/// How moves work and what they pay. A move pays one reward, chosen by where it lands.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub(super) directions: [Direction; 4],
    pub(super) step_reward: f64,
    pub(super) goal_reward: f64,
    /// Paid at a cliff too.
    pub(super) pit_reward: f64,
    /// The chance of going to one side or the other of the chosen direction.
    pub(super) slip: f64,
    pub(super) time_limit: u64,
    pub(super) mask_edges: bool,
    /// Observes one-hot planes in place of the player's cell number.
    pub(super) planes: bool,
}

impl Rules {
    pub(super) const GRIDWORLD: Self = Self {
        directions: Direction::ALL,
        step_reward: -1.0,
        goal_reward: 10.0,
        pit_reward: -10.0,
        slip: 0.0,
        time_limit: 50,
        mask_edges: false,
        planes: true,
    };
    pub(super) const THREE_BY_THREE: Self = Self {
        directions: [Up, Down, Right, Left],
        mask_edges: true,
        planes: false,
        ..Self::GRIDWORLD
    };
    pub(super) const CLIFF: Self = Self {
        directions: [Up, Right, Down, Left],
        goal_reward: -1.0,
        pit_reward: -100.0,
        time_limit: 200,
        planes: false,
        ..Self::GRIDWORLD
    };
}

#[derive(Debug)]
pub(super) struct Terrain {
    pub(super) columns: usize,
    pub(super) cells: Vec<Cell>,
    /// Never empty.
    pub(super) starts: Vec<usize>,
    pub(super) rules: Rules,
    pub(super) map: Option<String>,
}

/// A grid world with one layout. Cells are numbered row by row from the top left.
#[derive(Clone, Debug)]
pub struct Grid {
    terrain: Arc<Terrain>,
    pub(super) player: usize,
}

impl Grid {
    pub(super) fn new(terrain: Terrain) -> Self {
        Self { player: terrain.starts[0], terrain: Arc::new(terrain) }
    }

    /// The grid that a description stands for, if it is a text map or one of [`named`](Self::named).
    pub fn from_spec(spec: &EnvSpec) -> Result<Option<Self>> {
        match &spec.map {
            Some(text) => Self::parse(text).map(Some),
            None => Ok(spec.name.as_deref().and_then(Self::named)),
        }
    }

    /// Its height in cells.
    pub fn rows(&self) -> usize {
        self.cells().len() / self.columns()
    }

    /// Its width in cells.
    pub fn columns(&self) -> usize {
        self.terrain.columns
    }

    /// What each cell holds.
    pub fn cells(&self) -> &[Cell] {
        &self.terrain.cells
    }

    /// The cells on which an episode starts, each as likely as the next.
    pub fn starts(&self) -> &[usize] {
        &self.terrain.starts
    }

    /// The direction of each action.
    pub fn directions(&self) -> [Direction; 4] {
        self.terrain.rules.directions
    }

    /// What the agent sees when the player stands on `cell`, or `None` if that is not floor.
    pub fn observation_at(&self, cell: usize) -> Option<Observation> {
        (self.cells().get(cell) == Some(&Cell::Floor)).then(|| {
            let mut obs = Observation::default();
            Self { player: cell, ..self.clone() }.observe(&mut obs);
            obs
        })
    }

    /// The same world as a process that can be solved, whose states are the cell numbers. Walls and
    /// cliffs have no actions, and those of pits and goals are worth 0.
    pub fn mdp(&self, gamma: f64) -> Result<Mdp> {
        let mut definition = MdpDefinition::new(self.cells().len(), 4, gamma);
        for cell in (0..self.cells().len()).filter(|&cell| self.can_hold_player(cell)) {
            let actions = self.directions().into_iter().enumerate();
            for (action, intended) in actions.filter(|&(_, way)| self.is_legal(cell, way)) {
                definition.transitions.extend(self.slips(intended).map(|(way, probability)| {
                    let (next, Step { reward, terminated, .. }) = self.land(cell, way);
                    let certain = Transition::new(cell, action, next, reward);
                    Transition { probability, terminated, ..certain }
                }));
            }
        }
        let chance = 1.0 / self.starts().len() as f64;
        definition.start = self.starts().iter().map(|&cell| (cell, chance)).collect();
        (definition.time_limit, definition.action_names) = (self.time_limit(), self.action_names());
        Mdp::new(definition)
    }

    pub(crate) fn map(&self) -> Option<&str> {
        self.terrain.map.as_deref()
    }

    pub(super) fn neighbour(&self, cell: usize, direction: Direction) -> Option<usize> {
        let (columns, (down, right)) = (self.columns(), direction.offset());
        let column = (cell % columns).checked_add_signed(right).filter(|&to| to < columns)?;
        let next = (cell / columns).checked_add_signed(down)? * columns + column;
        (next < self.cells().len()).then_some(next)
    }

    fn is_legal(&self, cell: usize, direction: Direction) -> bool {
        !self.terrain.rules.mask_edges || self.neighbour(cell, direction).is_some()
    }

    /// The ways that the player may really go, with their chances.
    fn slips(&self, intended: Direction) -> [(Direction, f64); 3] {
        let (slip, [one_side, other_side]) = (self.terrain.rules.slip, intended.sideways());
        [(intended, 1.0 - slip), (one_side, slip / 2.0), (other_side, slip / 2.0)]
    }

    /// Where a move from `cell` lands, and its result.
    fn land(&self, cell: usize, direction: Direction) -> (usize, Step) {
        let Terrain { cells, rules, starts, .. } = &*self.terrain;
        if matches!(cells[cell], Cell::Pit | Cell::Goal) {
            return (cell, Step::new(0.0, true));
        }
        let next = self.neighbour(cell, direction).unwrap_or(cell);
        match cells[next] {
            Cell::Floor => (next, Step::new(rules.step_reward, false)),
            Cell::Wall => (cell, Step::new(rules.step_reward, false)),
            Cell::Pit => (next, Step::new(rules.pit_reward, true)),
            Cell::Goal => (next, Step::new(rules.goal_reward, true)),
            Cell::Cliff => (starts[0], Step::new(rules.pit_reward, false)),
        }
    }

    pub(super) fn can_hold_player(&self, cell: usize) -> bool {
        matches!(self.cells().get(cell), Some(Cell::Floor | Cell::Pit | Cell::Goal))
    }
}

impl Env for Grid {
    fn observation_space(&self) -> Space {
        if self.terrain.rules.planes {
            Space::MultiBinary { shape: vec![4 * self.cells().len()] }
        } else {
            Space::discrete(self.cells().len())
        }
    }

    fn action_space(&self) -> Space {
        Space::discrete(4)
    }

    fn reset(&mut self, rng: &mut Rng) -> Result<(), EnvError> {
        self.player = self.starts()[rng.random_range(0..self.starts().len())];
        Ok(())
    }

    fn step(&mut self, action: usize, rng: &mut Rng) -> Result<Step, EnvError> {
        let mut direction = pick(&self.directions(), action)?;
        if !self.is_legal(self.player, direction) {
            return Err(format!("action {action} is masked in cell {}", self.player).into());
        }
        if self.terrain.rules.slip > 0.0 {
            direction = crate::random::draw(self.slips(direction), rng).unwrap_or(direction);
        }
        let (next, step) = self.land(self.player, direction);
        self.player = next;
        Ok(step)
    }

    fn observe(&self, obs: &mut Observation) {
        if self.terrain.rules.planes {
            obs.values.extend((0..self.cells().len()).map(|cell| f32::from(cell == self.player)));
            for plane in [Cell::Wall, Cell::Pit, Cell::Goal] {
                obs.values.extend(self.cells().iter().map(|&cell| f32::from(cell == plane)));
            }
        } else {
            obs.values.push(self.player as f32);
        }
        if self.terrain.rules.mask_edges {
            obs.mask.extend(self.directions().map(|way| self.is_legal(self.player, way)));
        }
    }

    fn time_limit(&self) -> Option<u64> {
        Some(self.terrain.rules.time_limit)
    }

    fn action_names(&self) -> Vec<String> {
        self.directions().map(Direction::name).into()
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        snapshot::encode(&self.player)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), EnvError> {
        self.player = snapshot::decode(saved, |&cell| self.can_hold_player(cell))?;
        Ok(())
    }

    fn render(&self) -> Option<Frame> {
        let (rows, columns) = (self.rows(), self.columns());
        let side = (396 / columns).min(336 / rows).clamp(3, 110);
        let gap = side.div_ceil(24) * usize::from(side >= 8);
        let mut canvas = Canvas::new(columns * side + gap, rows * side + gap, STONE);
        let (side, gap) = (side as f64, gap as f64);
        for (index, cell) in self.cells().iter().enumerate() {
            let (left, top) = ((index % columns) as f64 * side, (index / columns) as f64 * side);
            let colour = match cell {
                Cell::Floor => PAPER,
                Cell::Wall => INK,
                Cell::Pit | Cell::Cliff => RED,
                Cell::Goal => GREEN,
            };
            canvas.rectangle((left + gap, top + gap), (left + side, top + side), colour);
            let middle = (left + (side + gap) / 2.0, top + (side + gap) / 2.0);
            let near = |right: f64, down: f64| (middle.0 + right * side, middle.1 + down * side);
            match cell {
                _ if index == self.player => canvas.disc(middle, (side * 0.33).max(1.5), BLUE),
                Cell::Goal => canvas.flag(near(-0.15, 0.27), side * 0.54, PAPER, PAPER),
                Cell::Pit | Cell::Cliff => {
                    canvas.rod(near(-0.17, -0.17), near(0.17, 0.17), side * 0.05, PAPER);
                    canvas.rod(near(-0.17, 0.17), near(0.17, -0.17), side * 0.05, PAPER);
                }
                Cell::Floor | Cell::Wall => {}
            }
        }
        Some(canvas.finish())
    }
}
