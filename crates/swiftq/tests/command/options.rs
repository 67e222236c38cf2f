//! Options as people type them.

use swiftq::Options;

use super::Desk;

fn refusal(config: &str) -> String {
    Options::parse(config).expect_err(config).to_string()
}

#[test]
fn a_number_with_two_meanings_is_refused_with_both() {
    let desk = Desk::new();
    for (name, value, words) in [
        ("steps", "5m", "`5M` for millions, or give a time as `minutes = 5`"),
        ("buffer_size", "0.5m", "`0.5M`"),
        ("steps", "2h", "`minutes`"),
        ("steps", "100.000", "`100000` or `100`"),
        ("steps", "100,000", "whole number"),
        ("learning_rate", "1m", "must be a number"),
        ("net_arch", "1,024", "`1024` for one number, or `1, 24`"),
        ("net_arch", "512,2,048", "`2048`"),
        ("net_arch", "[1,024]", "`1024`"),
        ("net_arch", "1,500", "`1500`"),
        ("net_arch", "16,384", "`16384`"),
    ] {
        assert!(refusal(&format!("{name} = {value}")).contains(words), "{name} = {value}");
        desk.refuses(&format!("train cartpole --{name} {value}"), words);
    }
    let vary = "compare cartpole --seeds 2 --out out --vary";
    desk.refuses(&format!("{vary} learning_starts=1,000"), "`1000`");
    desk.refuses(&format!("{vary} gamma=0,099"), "with a point");
    desk.refuses("eval run --episodes 1m", "`1M`");
}

#[test]
fn a_number_with_one_meaning_is_read() {
    let env = swiftq::env::IntoEnvSource::into_source("cartpole").unwrap();
    let read = |config: &str| Options::parse(config).unwrap().resolve(env.spec()).unwrap();
    for (value, widths) in [
        ("64,128", [64, 128]),
        ("256,256", [256, 256]),
        ("1, 500", [1, 500]),
        ("[1,500]", [1, 500]),
    ] {
        assert_eq!(read(&format!("net_arch = {value}")).net_arch, widths);
    }
    let settings =
        read("\u{feff}steps=0.1M # all\r\ngamma = 1.000\r\nbuffer_size = 5K\npreset = dqn");
    assert_eq!((settings.steps, settings.gamma, settings.buffer_size), (100_000, 1.0, 5000));
    assert_eq!(read("net_arch = [ # wide = first\n  8,\n  4,\n]").net_arch, [8, 4]);
}

#[test]
fn the_inside_of_a_string_is_never_rewritten() {
    let map = "slip = .1\n; a = b # c\nS.#G\n";
    for quotes in ["\"\"\"", "'''"] {
        let config = format!("env = maps\\a b.txt\nmap = {quotes}\n{map}{quotes}\nsteps = 1k");
        let options = Options::parse(&config).unwrap();
        assert_eq!((options.env(), options.map()), (Some("maps\\a b.txt"), Some(map)));
        assert!(refusal(&format!("{config}\ngamma = 2")).starts_with("line 8"));
    }
}

#[test]
fn another_library_s_name_gets_its_cure() {
    let desk = Desk::new();
    for (name, cure) in [
        ("total_timesteps", "steps"),
        ("epsilon", "exploration_final_eps"),
        ("alpha", "learning_rate"),
        ("discount", "gamma"),
        ("policy_kwargs", "net_arch"),
        ("target_network_frequency", "target_update_interval"),
    ] {
        assert!(refusal(&format!("{name} = 1")).contains(&format!("`{cure}`")), "{name}");
        desk.refuses(
            &format!("train cliff --{name}=1"),
            &format!("`--{}`", cure.replace('_', "-")),
        );
    }
    for (config, words) in [
        ("policy_kwargs = dict(net_arch=[256, 256])", "`net_arch`"),
        ("policy_kwargs = { net_arch = [256] }", "`net_arch`"),
        ("train_freq = [1, \"episode\"]", "`train_freq_unit`"),
        ("device = cuda:0", "`gpu`"),
        ("preset = MlpPolicy", "use `dqn`"),
    ] {
        assert!(refusal(config).contains(words), "{config}");
    }
}

#[test]
fn a_spelling_is_suggested_only_when_it_is_close() {
    let desk = Desk::new();
    for (arguments, nearest) in [
        ("cliff --gamam 1", Some("--gamma")),
        ("cliff --batch 1", Some("--batch-size")),
        ("cliff --preset rianbow", Some("rainbow")),
        ("MountainCar-v0", Some("mountain-car")),
        ("cliff --entropy-coef 1", None),
        ("cliff --temperature 1", None),
        ("cliff --preset ppo", None),
        ("LunarLander-v3", None),
    ] {
        let error = desk.expect(2, &format!("train {arguments}")).1;
        let suggested =
            error.split_once("the nearest is `").and_then(|(_, rest)| rest.split('`').next());
        assert_eq!(suggested, nearest, "{error}");
    }
    assert!(!refusal("ent_coef = 1").contains("nearest"));
}
