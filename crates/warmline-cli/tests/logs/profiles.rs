//! Profiles that users write.

use tempfile::NamedTempFile;

use crate::{Output, loads_with, pipe, summary, warmline};

/// The first block of this language in the manual, so that its example is the one tested.
fn in_manual(language: &str) -> &'static str {
    let manual = include_str!("../../../../docs/profiles.md");
    let (_, rest) = manual.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

fn file(yaml: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    file
}

fn check(yaml: &str) -> Output {
    let file = file(yaml);
    let mut output = pipe("", warmline(["check"]).arg(file.path()));
    output.stdout = output.stdout.replace(file.path().to_str().unwrap(), "p");
    output
}

#[test]
fn the_example_in_the_manual_checks_and_reads_its_log_across_midnight() {
    assert_eq!(check(in_manual("yaml")).stdout, "p: a profile with 3 steps\n");
    let profile = file(in_manual("yaml"));
    let loads = loads_with(in_manual("log"), &["--profile", profile.path().to_str().unwrap()]);
    assert_eq!(
        summary(&loads[0]),
        "whisper-small ok 20: boot 2, device_load 3, download 12, warmup 3"
    );
    assert_eq!(loads[0]["cache"], "miss");
}

#[test]
fn check_lists_every_mistake_with_its_place() {
    let output = check(
        "name: mine
ready: 'up (at last'
model: 'loading \\S+'
prefix: '(?<hours>\\d+)'
steps:
  - name: a
    phase: unattributed
    within: b
    begin: '.*'
  - {name: b, phase: Warmup, ends: x}
hints:
  - {step: c, over: soon, say: hurry}
",
    );
    let errors: Vec<_> = output.stdout.lines().filter(|line| line.starts_with('p')).collect();
    assert_eq!(
        errors,
        [
            "p:2:8: error: not a regular expression: unclosed group",
            "p:3:8: error: this has no group `model`",
            "p:4:9: error: unknown group `hours`",
            "p:7:12: error: the phase `unattributed` is reserved",
            "p:8:13: error: `b` is not an earlier step",
            "p:9:12: error: this matches an empty line",
            "p:10:5: error: this step has no marker",
            "p:10:22: error: `Warmup` can't be a phase's name",
            "p:10:30: error: unknown key `ends`",
            "p:12:12: error: there is no step `c`",
            "p:12:21: error: `soon` is not a length of time",
            "p: 11 errors",
        ]
    );
    assert_eq!(output.code, 1);
}

#[test]
fn report_refuses_a_profile_that_is_unknown_or_faulty() {
    let unknown = pipe("x", &mut warmline(["report", "--profile", "vlm"]));
    assert!(unknown.code == 2 && unknown.stderr.contains("sglang, vllm"), "{unknown:?}");
    let profile = file("name: mine\nstart: x\n");
    let faulty = pipe("x", warmline(["report", "--profile"]).arg(profile.path()));
    assert!(
        faulty.code == 2 && faulty.stderr.contains(":1:1: error: `ready` is missing"),
        "{faulty:?}"
    );
}

#[test]
fn a_profile_with_only_fixes_leaves_the_log_to_be_recognised() {
    let profile = file(
        "name: mine\nfixes:\n  - {name: fast, program: vllm, flags: --fast, shortens: boot, risk: none}\n",
    );
    let log = include_str!("samples/vllm.log");
    let loads = loads_with(log, &["--profile", profile.path().to_str().unwrap()]);
    assert_eq!(summary(&loads[0]), summary(&loads_with(log, &[])[0]));
}
