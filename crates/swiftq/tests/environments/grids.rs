//! The grid worlds against their known answers.

use std::collections::HashSet;

use swiftq::env::builtin::{Board, Boards, Cell, Direction, Grid};
use swiftq::env::{IntoEnvSource, Solution};
use swiftq::{Env, Space, Step};

use crate::{assert_near, assert_refused, observe, rng};

fn solve(grid: &Grid, gamma: f64) -> Solution {
    grid.mdp(gamma).unwrap().solve().unwrap()
}

#[test]
fn the_small_grid_has_24_legal_entries() {
    let mut grid = Grid::named("grid3x3").unwrap();
    assert_eq!(grid.observation_space(), Space::discrete(9));
    assert_eq!(grid.action_names(), ["up", "down", "right", "left"]);
    assert_eq!(observe(&grid).mask, [false, true, true, false]);
    assert!(grid.step(0, &mut rng(0)).is_err());
    let solution = solve(&grid, 0.9);
    assert_eq!((0..36).filter_map(|entry| solution.q(entry / 4, entry % 4)).count(), 24);
    assert_near(solution.start_value, -1.0 - 0.9 - 0.81 + 7.29, 1e-12);
}

#[test]
fn the_gridworld_is_won_in_five_moves() {
    let mut grid = Grid::named("gridworld").unwrap();
    let obs = observe(&grid).values;
    assert_eq!((0..64).filter(|&bit| obs[bit] == 1.0).collect::<Vec<_>>(), [1, 26, 37, 63]);
    assert_near(solve(&grid, 0.9).start_value, 3.122, 5e-4);
    assert_eq!(grid.mdp(0.9).unwrap().best_return(50).unwrap(), 6.0);

    assert_eq!(grid.clone().step(1, &mut rng(0)).unwrap(), Step::new(-10.0, true));
    // Into the edge, right, down, into the wall, and round it.
    for action in [0, 3, 1, 1, 3, 1] {
        assert_eq!(grid.step(action, &mut rng(0)).unwrap(), Step::new(-1.0, false));
    }
    assert_eq!(grid.step(1, &mut rng(0)).unwrap(), Step::new(10.0, true));
}

#[test]
fn a_random_start_takes_the_known_mean_of_moves() {
    let mut grid = Grid::named("gridworld-player").unwrap();
    assert_near(11.0 - solve(&grid, 1.0).start_value, 3.385, 5e-4);
    let mut rng = rng(0);
    let mut start = |_| {
        grid.reset(&mut rng).unwrap();
        observe(&grid).values.iter().position(|&bit| bit == 1.0)
    };
    assert_eq!((0..500).map(&mut start).collect::<HashSet<_>>().len(), 13);
}

#[test]
fn the_known_share_of_random_boards_can_be_won() {
    let boards = Board::all();
    assert_eq!(boards.iter().collect::<HashSet<_>>().len(), 43_680);
    let moves_to_win = |board: &Board| {
        let mut grid = board.grid();
        let (policy, mut cell) = (solve(&grid, 0.9).policy, usize::from(board.pieces()[0]));
        (1..=16).find(|_| {
            let step = grid.step(policy[cell], &mut rng(0)).unwrap();
            cell = observe(&grid).values.iter().position(|&bit| bit == 1.0).unwrap();
            step.reward == 10.0
        })
    };
    let moves: Vec<u32> = boards.iter().filter_map(moves_to_win).collect();
    assert_eq!(moves.len(), 43_472);
    assert_near(f64::from(moves.iter().sum::<u32>()) / 43_472.0, 2.776, 5e-4);
}

#[test]
fn a_chosen_set_of_boards_shows_those_alone_in_either_form() {
    let chosen = [Board::new(0, 1, 2, 3).unwrap(), Board::new(15, 4, 9, 7).unwrap()];
    let mut planes = Boards::new(&chosen).unwrap();
    let mut compact = planes.clone().compact();
    assert_eq!(compact.observation_space().count(), Some(65_536));
    let mut seen = HashSet::new();
    for seed in 0..20 {
        planes.reset(&mut rng(seed)).unwrap();
        compact.reset(&mut rng(seed)).unwrap();
        let [player, wall, pit, goal] = [0, 1, 2, 3].map(|i| observe(&compact).values[i] as u8);
        let board = Board::new(player, wall, pit, goal).unwrap();
        assert_eq!(observe(&planes), observe(&board.grid()));
        seen.insert(board);
    }
    assert_eq!(seen, chosen.into());
    assert_refused(Board::new(0, 0, 1, 2), "different");
    assert_refused(Board::new(0, 16, 1, 2), "0 to 15");
    assert_refused(Boards::new(&[]), "no boards");
}

#[test]
fn the_cliff_costs_100_and_is_passed_in_13() {
    let mut cliff = Grid::named("cliff").unwrap();
    assert_eq!((cliff.observation_space(), cliff.time_limit()), (Space::discrete(48), Some(200)));
    assert_eq!(cliff.step(1, &mut rng(0)).unwrap(), Step::new(-100.0, false));
    assert_eq!(observe(&cliff).values, [36.0]);
    assert_eq!(solve(&cliff, 1.0).start_value, -13.0);
}

#[test]
fn a_spec_gives_what_a_heat_map_needs() {
    let grid = |name: &str| Grid::from_spec(name.into_source().unwrap().spec()).unwrap();
    assert!(grid("cartpole").is_none() && grid("gridworld-random").is_none());
    let cliff = grid("cliff").unwrap();
    assert_eq!((cliff.rows(), cliff.columns()), (4, 12));
    assert_eq!(cliff.cells()[36..38], [Cell::Floor, Cell::Cliff]);
    assert_eq!(cliff.directions()[1], Direction::Right);
    assert_eq!(cliff.observation_at(14).unwrap().values, [14.0]);
    assert_eq!((cliff.observation_at(37), cliff.observation_at(48)), (None, None));
}

#[test]
fn playing_a_slippery_grid_earns_what_its_model_predicts() {
    let mut grid = Grid::parse("slip = 0.4\nS..P\n.#.G\nS..P").unwrap();
    let mdp = grid.mdp(0.95).unwrap();
    let (policy, mut rng, mut total) = (mdp.solve().unwrap().policy, rng(0), 0.0);
    for _ in 0..20_000 {
        grid.reset(&mut rng).unwrap();
        for _ in 0..8 {
            total += grid.step(policy[observe(&grid).values[0] as usize], &mut rng).unwrap().reward;
        }
    }
    assert_near(total / 20_000.0, mdp.expected_return(&policy, 8).unwrap(), 0.015);

    let beside_a_pit = Grid::parse("slip = 0.2\nstep_reward = 0\nSG\nP#").unwrap();
    assert_near(solve(&beside_a_pit, 0.0).q(0, 3).unwrap(), 0.8 - 0.1, 1e-12);
}
