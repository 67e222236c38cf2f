//! A warm policy allocates nothing, from any thread.

use swiftq::{Agent, Options};

#[test]
fn predict_allocates_nothing_and_is_shared_between_threads() {
    for (env, frame) in [("cartpole", 4), ("cliff", 1)] {
        let mut agent = Agent::new(env, &Options::new().seed(0)).unwrap();
        agent.learn(200).unwrap();
        let (policy, obs) = (agent.policy().unwrap(), vec![1.0; frame]);
        let expected = policy.predict(&obs).unwrap();
        let check = || {
            policy.predict(&obs).unwrap();
            let counted =
                allocation_counter::measure(|| assert_eq!(policy.predict(&obs).unwrap(), expected));
            assert_eq!(counted.count_total, 0);
        };
        std::thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(check)).map(|thread| thread.join().unwrap())
        });
    }
}
