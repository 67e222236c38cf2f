use rand::{RngExt, SeedableRng};

use super::tree::SumTree;
use super::*;

fn memory(window: usize) -> Memory {
    Memory::new(MemoryShape { lanes: 1, window, stack: 1, values: 1, bytes: 0 })
}

/// Plays one episode through `observations`, with rewards 1, 2, and so on.
fn play(memory: &mut Memory, observations: &[f32], terminated: bool) -> Vec<Position> {
    let obs = |index: usize| Obs::from(&observations[index..=index]);
    let push = |step: usize| {
        let stops = terminated && step + 2 == observations.len();
        let (first_obs, next_obs) = ((step == 0).then(|| obs(0)), (!stops).then(|| obs(step + 1)));
        memory.push(
            0,
            NewStep {
                dead: false,
                first_obs,
                action: 0,
                reward: step as f32 + 1.0,
                stops,
                cuts: false,
                next_obs,
            },
        )
    };
    (0..observations.len() - 1).map(push).collect()
}

fn read(memory: &Memory, position: Position, n_steps: usize, gamma: f32) -> Minibatch {
    let mut batch = Minibatch::default();
    let unshaped =
        Shaping { dead_moves: None, constant: 0.0, least: f32::MIN, most: f32::MAX, ending: 0.0 };
    memory.read(&[position], n_steps, gamma, unshaped, &mut batch);
    batch
}

#[test]
fn a_truncated_episode_keeps_its_final_observation_even_after_wrapping() {
    let mut memory = memory(5);
    for _ in 0..10 {
        let last = play(&mut memory, &[0.0, 6.0, 7.0], false)[1];
        play(&mut memory, &[0.0, 1.0], false);
        let batch = read(&memory, last, 1, 0.9);
        assert_eq!(
            (batch.obs.values[0], batch.next_obs.values[0], batch.transitions[0].discount),
            (6.0, 7.0, 0.9)
        );
    }
}

#[test]
fn an_n_step_return_stops_at_the_end_of_its_episode() {
    for (terminated, expected) in [(false, 4.0), (true, 2.0)] {
        let mut memory = memory(10);
        let first = play(&mut memory, &[0.0, 1.0, 8.0], terminated)[0];
        play(&mut memory, &[50.0, 60.0, 70.0], false);
        let batch = read(&memory, first, 3, 0.5);
        let SampledTransition { reward, discount, .. } = batch.transitions[0];
        assert_eq!(reward + discount * batch.next_obs.values[0], expected);
    }
}

#[test]
fn sampling_is_uniform_over_the_window_of_uneven_lanes() {
    let mut memory =
        Memory::new(MemoryShape { lanes: 2, window: 4, stack: 1, values: 1, bytes: 0 });
    play(&mut memory, &[0.0; 10], true);
    let obs = Some(Obs::from(&[0.0]));
    memory.push(
        1,
        NewStep {
            dead: false,
            first_obs: obs,
            action: 0,
            reward: 0.0,
            stops: false,
            cuts: false,
            next_obs: obs,
        },
    );
    let mut positions = Vec::new();
    memory.sample(50_000, &mut Rng::seed_from_u64(0), &mut positions);
    for (lane, index) in [(0, 5), (0, 6), (0, 7), (0, 8), (1, 0)] {
        let count =
            positions.iter().filter(|&&position| position == Position { lane, index }).count();
        assert!(count.abs_diff(10_000) < 400, "{count} draws of {index} in lane {lane}");
    }
}

/// What the agent saw and did at one step, with nothing shared or compressed.
struct Naive {
    position: Position,
    stack: Vec<Observation>,
    next_stack: Vec<Observation>,
    action: usize,
    reward: f32,
    stops: bool,
    ended: bool,
}

fn joined(stack: &[Observation]) -> (Vec<f32>, Vec<u8>) {
    let mut all = Observation::default();
    stack.iter().for_each(|frame| all.append(frame.view()));
    (all.values, all.bytes)
}

#[test]
fn every_sample_matches_a_naive_twin() {
    for seed in 0..60 {
        let rng = &mut Rng::seed_from_u64(seed);
        let bytes = [0, 3, 1100][seed as usize % 3];
        let window = [1, 7, 40, 150][seed as usize % 4];
        let shape = MemoryShape {
            lanes: rng.random_range(1..4),
            window,
            stack: rng.random_range(1..5),
            values: 2,
            bytes,
        };
        let (mut memory, mut priorities, n_steps) =
            (Memory::new(shape), Priorities::default(), rng.random_range(1..5));
        let mut screen = vec![0u8; bytes];
        let mut draw = |rng: &mut Rng| {
            let changes = if rng.random_ratio(1, 30) { 4 * bytes } else { bytes.min(5) };
            (0..changes).for_each(|_| screen[rng.random_range(0..bytes)] = rng.random());
            Observation {
                values: vec![rng.random(), rng.random()],
                bytes: screen.clone(),
                mask: vec![rng.random(); 3],
            }
        };
        let mut lanes: Vec<Vec<Naive>> = (0..shape.lanes).map(|_| Vec::new()).collect();
        for _ in 0..400 {
            let lane = rng.random_range(0..shape.lanes);
            let open =
                lanes[lane].last().filter(|last| !last.ended).map(|last| last.next_stack.clone());
            let (first, stack) =
                (open.is_none(), open.unwrap_or_else(|| vec![draw(rng); shape.stack]));
            let next_stack = [&stack[1..], &[draw(rng)]].concat();
            let [terminated, truncated, life_lost] = [(); 3].map(|()| rng.random_ratio(1, 8));
            let (action, reward, stops) =
                (rng.random_range(0..3), rng.random_range(0..9) as f32, terminated || life_lost);
            let (first_obs, next_obs) =
                (first.then(|| stack[0].view()), next_stack.last().filter(|_| !terminated));
            let position = memory.push(
                lane,
                NewStep {
                    dead: false,
                    first_obs,
                    action,
                    reward,
                    stops,
                    cuts: action == 2,
                    next_obs: next_obs.map(Obs::from),
                },
            );
            priorities.admit(&memory, position);
            lanes[lane].push(Naive {
                position,
                stack,
                next_stack,
                action,
                reward,
                stops,
                ended: terminated || truncated,
            });

            let mut positions = Vec::new();
            memory.sample(2, rng, &mut positions);
            priorities.sample(&memory, 2, rng, &mut positions);
            for position in positions {
                assert!(memory.holds(position));
                check(
                    &read(&memory, position, n_steps, 0.5),
                    &lanes[position.lane],
                    position,
                    n_steps,
                );
            }
        }
        memory = StoredMemory::of(&memory).load(shape, 3, 3).unwrap();
        assert!(StoredPriorities::of(&priorities).load(&memory).is_some());
    }
}

fn check(batch: &Minibatch, lane: &[Naive], position: Position, n_steps: usize) {
    let steps = &lane[lane.iter().position(|step| step.position == position).unwrap()..];
    let uncut = 1 + steps[1..].iter().take_while(|step| step.action != 2).count();
    let count = steps[..uncut]
        .iter()
        .position(|step| step.stops || step.ended)
        .map_or(uncut, |end| end + 1)
        .min(n_steps);
    let reward = steps[..count].iter().rev().fold(0.0, |later, step| step.reward + 0.5 * later);
    let last = &steps[count - 1];
    let discount = if last.stops { 0.0 } else { 0.5f32.powi(count as i32) };
    assert_eq!(
        batch.transitions,
        [SampledTransition {
            action: steps[0].action,
            reward,
            discount,
            weight: 1.0,
            aim: Aim::Equal
        }]
    );
    assert_eq!(joined(std::slice::from_ref(&batch.obs)), joined(&steps[0].stack));
    if !last.stops {
        assert_eq!(joined(std::slice::from_ref(&batch.next_obs)), joined(&last.next_stack));
        assert_eq!(batch.next_obs.mask, last.next_stack.last().unwrap().mask);
    }
}

#[test]
fn priorities_give_the_worked_chances_and_weights() {
    let (mut memory, mut priorities, rng) =
        (memory(10), Priorities::default(), &mut Rng::seed_from_u64(0));
    play(&mut memory, &[0.0; 3], true)
        .into_iter()
        .for_each(|position| priorities.admit(&memory, position));
    let mut draw = |priorities: &mut Priorities, memory: &Memory| {
        let mut positions = Vec::new();
        priorities.sample(memory, 40_000, rng, &mut positions);
        positions.iter().map(|position| position.index as usize).collect::<Vec<_>>()
    };
    let errors: Vec<_> =
        draw(&mut priorities, &memory).iter().map(|&index| [1.0, 3.0][index]).collect();
    priorities.update(&errors, 1.0);
    let drawn = draw(&mut priorities, &memory);
    assert!(drawn.iter().sum::<usize>().abs_diff(30_000) < 400);
    assert!(
        priorities.weights(1.0).zip(drawn).all(|(weight, index)| weight == [1.0, 1.0 / 3.0][index])
    );

    let new = play(&mut memory, &[0.0; 2], true)[0];
    priorities.admit(&memory, new);
    let share = draw(&mut priorities, &memory).iter().filter(|&&index| index == 2).count() as f64
        / 40_000.0;
    assert!((share - 3.0 / 7.0).abs() < 0.01);
}

#[test]
fn the_sum_tree_matches_a_running_sum_and_does_not_drift() {
    let (mut tree, mut naive, rng) =
        (SumTree::default(), [0.0f32; 300], &mut Rng::seed_from_u64(0));
    for _ in 0..1_000_000 {
        tree.set(rng.random_range(0..300), 10f32.powf(rng.random_range(-6.0..6.0)));
    }
    let find = |tree: &mut SumTree, share: f32| {
        let mut leaves = Vec::new();
        tree.find(&mut [share], &mut leaves);
        leaves[0]
    };
    (0..300).for_each(|leaf| tree.set(leaf, if leaf == 123 { 1e-6 } else { 0.0 }));
    assert!((0..=1000).all(|share| find(&mut tree, share as f32 / 1000.0) == 123));

    for (leaf, priority) in naive.iter_mut().enumerate() {
        *priority = rng.random_range(0..4) as f32;
        tree.set(leaf, *priority);
    }
    let total: f32 = naive.iter().sum();
    let units =
        naive.iter().enumerate().flat_map(|(leaf, &priority)| vec![leaf; priority as usize]);
    assert!(
        units.enumerate().all(|(unit, leaf)| find(&mut tree, (unit as f32 + 0.5) / total) == leaf)
    );
}
