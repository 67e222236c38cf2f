use rand::SeedableRng;

use super::*;

fn rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

fn view(game: &Chase) -> Vec<u8> {
    let mut obs = Observation::default();
    game.observe(&mut obs);
    obs.bytes
}

/// The same picture, with each ghost going any way that fits it.
fn with_guessed_headings(game: &Chase, rng: &mut Rng) -> Chase {
    let mut guess = game.clone();
    for ghost in &mut guess.ghosts {
        loop {
            ghost.heading = Direction::ALL[rng.random_range(0..4)];
            let came_from = |back| ghost.spot.moved(ghost.heading, back).is_floor();
            if came_from(-1) || ghost.spot.is_floor() && came_from(-2) {
                break;
            }
        }
    }
    guess
}

/// What `direction` earns, with the best of a few more moves, in one imagined future.
fn outlook(game: &Chase, direction: Direction, depth: u32, rng: &mut Rng) -> f64 {
    let mut game = game.clone();
    let reward = game.play(direction, rng);
    if depth == 1 {
        return reward;
    }
    let later = Direction::ALL.map(|next| outlook(&game, next, depth - 1, rng));
    reward + 0.6 * later.into_iter().fold(f64::MIN, f64::max)
}

/// The mean score of a player who plans three moves ahead from what `perceive` tells it.
fn planned_score(perceive: impl Fn(&Chase, &mut Rng) -> Chase) -> f64 {
    let (steps, mut rng) = (3000, rng(1));
    let (mut game, mut total) = (Chase::default(), 0.0);
    for _ in 0..steps {
        let mut worth: [f64; 4] = from_fn(|_| rng.random_range(0.0..1e-6));
        for _ in 0..8 {
            let belief = perceive(&game, &mut rng);
            for (worth, direction) in worth.iter_mut().zip(Direction::ALL) {
                *worth += outlook(&belief, direction, 3, &mut rng);
            }
        }
        let best = (0..4).max_by(|&a, &b| worth[a].total_cmp(&worth[b])).unwrap();
        total += game.play(Direction::ALL[best], &mut rng);
    }
    100.0 * total / f64::from(steps)
}

#[test]
fn knowing_which_way_ghosts_move_more_than_doubles_a_planners_score() {
    let informed = planned_score(|game, _| game.clone());
    let guessing = planned_score(with_guessed_headings);
    assert!(informed > 10.0 && informed > 2.0 * guessing, "{informed} against {guessing}");
}

#[test]
fn one_frame_hides_headings_and_shows_the_maze_around_the_player() {
    let (mut game, mut rng) = (Chase::default(), rng(2));
    for _ in 0..500 {
        game.play(Direction::ALL[rng.random_range(0..4)], &mut rng);
        let pixels = view(&game);
        assert_eq!(pixels, view(&with_guessed_headings(&game, &mut rng)));
        for way in Direction::ALL {
            let (next, (down, right)) = (game.player.moved(way, 2), way.offset());
            let grey = pixels[((18 + 6 * down) * 36 + 18 + 6 * right) as usize];
            assert_eq!(grey == 70, !next.is_floor());
            assert!(grey == 255 || game.ghosts.iter().all(|ghost| ghost.spot != next));
        }
    }
}

#[test]
fn a_ghost_is_caught_from_behind_and_bites_head_on() {
    use Direction::{Down, Left, Right, Up};
    let reward = |ghost_column, heading, direction| {
        let far = Spot { row: 8, column: 4 };
        let mut game = Chase {
            player: Spot { row: 4, column: 2 },
            ghosts: [Ghost { spot: far, heading: Left }; GHOSTS],
            pellets: [far, far, Spot { row: 4, column: 0 }],
        };
        game.ghosts[0] = Ghost { spot: Spot { row: 4, column: ghost_column }, heading };
        game.play(direction, &mut rng(3))
    };
    for column in 3..=5 {
        assert_eq!((reward(column, Right, Right), reward(column, Left, Right)), (1.0, -1.0));
    }
    assert_eq!(reward(6, Left, Right), 0.0, "out of reach");
    assert_eq!(reward(4, Down, Right), 0.0, "crossing");
    assert_eq!(reward(3, Left, Up), 0.0, "drifting through a player who stands still");
    assert_eq!(reward(3, Left, Left), 0.1, "a pellet");
}

#[test]
fn the_maze_has_no_dead_ends() {
    for (row, column) in (0..SIDE).flat_map(|row| (0..SIDE).map(move |column| (row, column))) {
        let spot = Spot { row, column };
        let exits = Direction::ALL.iter().filter(|&&way| spot.moved(way, 2).is_floor()).count();
        assert!(!spot.is_floor() || exits >= 2, "{spot:?}");
    }
}
