//! `train`, `eval`, `export` and `list`.

use serde_json::json;
use swiftq::options::Value;
use swiftq::{Agent, Options, Policy};

use super::{Desk, MAP, Running, TINY, check};

#[test]
fn it_trains_what_the_library_trains() {
    let desk = Desk::new();
    let result =
        desk.json(&format!("train cartpole --steps 2k --seed 3 --eval-interval 1000 {TINY}"));
    let options = Options::new().steps(2000).seed(3).net_arch(vec![8]).batch_size(8);
    let mut agent = Agent::new("cartpole", &options).unwrap();
    agent.learn(2000).unwrap();
    assert!(desk.read("runs/cartpole-1/policy.safetensors") == agent.policy().unwrap().to_bytes());
    assert_eq!(
        (&result["steps"], &result["updates"]),
        (&json!(2000), &json!(agent.progress().updates))
    );
    assert_eq!(result["eval_mean"], agent.evaluate(3).unwrap().mean);
    assert!(result["seconds"].as_f64().unwrap() > 0.0);

    let record = desk.record(result["run_dir"].as_str().unwrap());
    assert!(record.finished());
    assert!(record.metrics.iter().map(|row| row.steps).eq((10..=2000).step_by(10)));
    let best = record.metrics.iter().filter_map(|row| row.eval_return).fold(0.0, f64::max);
    assert_eq!(
        desk.json("eval runs/cartpole-1/best.safetensors --episodes 3 --seed 3")["mean"],
        best
    );
    let again = desk.json("eval runs/cartpole-1 --episodes 3 --seed 3");
    assert_eq!(again["returns"], result["evaluation"]["returns"]);
}

#[test]
fn flags_override_the_file_which_overrides_the_preset() {
    let desk = Desk::new();
    let config = "\u{feff}# Mine\r\n\r\nenv = cartpole\r\npreset = dqn\r\nsteps = 1e3\r\ngamma = 0.5\r\nbatch_size = 4\r\n";
    desk.write("my.toml", config);
    desk.run(
        "train --config my.toml --gamma 0.9 --gradient_steps -1 --double --dueling FALSE --out a",
    );
    let record = desk.record("a");
    let wanted: [(_, Value); 6] = [
        ("gamma", 0.9.into()),
        ("batch_size", 4.into()),
        ("learning_rate", 1e-4.into()),
        ("gradient_steps", (-1).into()),
        ("double", true.into()),
        ("dueling", false.into()),
    ];
    for (name, value) in wanted {
        assert_eq!(record.setting(name), Some(&value), "{name}");
    }
    desk.run("train --config my.toml --layer-norm acrobot --head categorical --v-min -1e-3 --eval-episodes 0 --out b");
    let record = desk.record("b");
    assert_eq!((record.env.as_deref(), record.evaluation()), (Some("acrobot"), None));
    assert_eq!(record.setting("v_min"), Some(&(-0.001).into()));
}

#[test]
fn a_config_repeats_its_run() {
    let desk = Desk::new();
    desk.write("maps/maze.txt", MAP);
    desk.write("maps/mine.toml", "env = maze.txt");
    let runs = [
        "maps/maze.txt",
        "--config maps/mine.toml --preset tabular-double",
        "cartpole --net-arch 8 --n-envs 3",
        "cliff --preset algorithm-2 --max-episode-steps 50",
        "gridworld --preset rainbow --net-arch 8 --learning-starts 500",
        "acrobot --preset pqn --net-arch 8 --n-envs 2 --minibatches 2",
    ];
    for (index, run) in runs.iter().enumerate() {
        desk.run(&format!("train {run} --steps 600 --eval-episodes 1 --out first/{index}"));
    }
    std::fs::remove_dir_all(desk.path("maps")).unwrap();
    for index in 0..runs.len() {
        let (first, second) = (format!("first/{index}"), format!("second/{index}"));
        let mut repeat = desk.command(&format!("train --config config.toml --out ../../{second}"));
        check(0, repeat.current_dir(desk.path(&first)).output().unwrap());
        desk.assert_same_run(&first, &second);
        assert_eq!(
            desk.text(&format!("{first}/config.toml")),
            desk.text(&format!("{second}/config.toml"))
        );
    }
    desk.run("eval first/0");
}

#[test]
fn refused_input_leaves_nothing() {
    let desk = Desk::new();
    desk.write("in/bad.toml", "steps = 100\n\ngama = 0.9\n");
    desk.write("in/none.toml", "steps = 1000");
    desk.write("in/module.toml", "env = \"theirs:Game-v0\"");
    desk.write("in/map.txt", "S.x\n..G");
    let cases = [
        ("", "name an environment"),
        ("cartpol", "the nearest is `cartpole`"),
        ("LunarLander-v3", "pip install"),
        ("cartpole --gamma 1.5", "from 0 to 1"),
        ("cartpole --batch-size 0", "from 1 to"),
        ("cartpole --steps -5", "`steps` must be"),
        ("cartpole --lerning-rate 1", "--learning-rate"),
        ("cartpole --preset dqm", "the nearest is `dqn`"),
        ("cartpole --steps 100 --learning-starts 1000", "nothing would be learned"),
        ("chase --buffer-size 4e9 --steps 4e9", "fits"),
        ("cartpole --preset tabular", "table"),
        (
            "cartpole --config in/bad.toml",
            "line 3: there is no option `gama`; the nearest is `gamma`",
        ),
        ("cartpole --config in/missing.toml", "cannot read"),
        ("--config in/none.toml", "has no `env`"),
        ("--config in/module.toml", "never imports a module"),
        ("in/map.txt", "line 1"),
        ("cartpole --out in/map.txt/run", "cannot write the folder"),
        ("cartpole --out in", "is not empty"),
    ];
    for (arguments, words) in cases {
        desk.refuses(&format!("train {arguments}"), words);
    }
    assert_eq!(desk.names("."), ["in"]);
    assert_eq!(desk.names("in"), ["bad.toml", "map.txt", "module.toml", "none.toml"]);
}

#[test]
fn runs_never_overwrite_each_other() {
    let desk = Desk::new();
    let running: Vec<Running> =
        (0..6).map(|_| desk.spawn("train grid3x3 --steps 100 --preset tabular")).collect();
    running.into_iter().for_each(|run| drop(run.expect(0)));
    assert_eq!(desk.names("runs"), (1..=6).map(|n| format!("grid3x3-{n}")).collect::<Vec<_>>());
    let before = desk.read("runs/grid3x3-1/config.toml");
    desk.refuses("train cartpole --out runs/grid3x3-1", "swiftq resume");
    assert_eq!(desk.read("runs/grid3x3-1/config.toml"), before);
}

#[test]
fn the_summary_says_what_a_score_does_not() {
    let desk = Desk::new();
    let line =
        format!("train mountain-car --steps 4000 --clip-rewards --max-episode-steps 20 {TINY}");
    let summary = desk.run(&format!("{line} --out a"));
    assert!(
        summary.contains("Every episode ran to its time limit") && summary.contains("clipped"),
        "{summary}"
    );
    let finding = &desk.json("resume a")["findings"][0];
    assert_eq!(finding["kind"], "nothing_to_tell_apart");
    assert!(finding["message"].as_str().unwrap().contains("time limit"));
    assert!(
        desk.run("eval a --episodes 2 --step-cap 5")
            .contains("2 of them had not ended after 5 steps")
    );
}

#[test]
fn bad_files_are_named_for_what_they_are() {
    let desk = Desk::new();
    desk.run(&format!("train cartpole --steps 300 --out run {TINY}"));
    desk.refuses("eval run --env acrobot", "the policy is for observations");
    desk.refuses("eval run --episodes 0", "from 1 to");
    desk.refuses("eval nowhere", "cannot read");
    for (file, line) in
        [("policy.safetensors", "eval run"), ("checkpoint/agent.swiftq", "resume run --steps 400")]
    {
        let (file, others) =
            (format!("run/{file}"), ["run/config.toml", "run/metrics.csv", "run/summary.json"]);
        let (good, before) = (desk.read(&file), others.map(|name| desk.read(name)));
        let mut flipped = good.clone();
        flipped[good.len() - 20] ^= 1;
        let pickle = b"\x80\x04\x95 not what it should be".as_slice();
        for (content, words) in [
            (&good[..good.len() / 2], "cut short"),
            (&flipped, "checksum"),
            (pickle, "pickle"),
            (b"", "empty"),
        ] {
            desk.write(&file, content);
            desk.refuses(line, words);
        }
        desk.write(&file, good);
        assert_eq!(others.map(|name| desk.read(name)), before);
    }
}

#[test]
fn export_writes_the_library_s_onnx() {
    let desk = Desk::new();
    desk.run("train grid3x3 --steps 200 --out run");
    desk.run("export run --onnx ours.onnx");
    Policy::load(desk.path("run")).unwrap().export_onnx(desk.path("theirs.onnx")).unwrap();
    assert_eq!(desk.read("ours.onnx"), desk.read("theirs.onnx"));
    desk.refuses("export run --onnx run/policy.safetensors", "exists");
}

#[test]
fn everything_listed_can_be_named() {
    let list = Desk::new().json("list");
    let names = |key: &str| {
        list[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["name"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!((names("environments")[5], names("presets")[0]), ("cartpole", "default"));
    assert!(
        names("environments")
            .iter()
            .all(|name| swiftq::env::builtin::find(name).unwrap().is_some())
    );
    assert!(names("presets").iter().all(|&name| Options::new().set("preset", name).is_ok()));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let desk = Desk::new();
    for line in ["list", "train --help", "train grid3x3 --steps 200 --out run", "eval run --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status =
            desk.command(line).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(0), "{line}");
    }
}
