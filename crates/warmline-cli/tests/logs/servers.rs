//! Each built-in profile, on a small log of our own whose figures can be worked out by eye.

use crate::{
    VLLM, VLLM_SUMMARY, cut_before, loads, only_load, pipe, spans, summaries, summary, warmline,
};

#[test]
fn vllm_nests_its_steps_and_counts_ranks_once() {
    let load = only_load(VLLM);
    assert_eq!((summary(&load).as_str(), load["cache"].as_str()), (VLLM_SUMMARY, Some("miss")));
    let ranks = spans(&load, "load model");
    for (weights, rank) in spans(&load, "read weights").iter().zip(&ranks) {
        assert_eq!(weights["parent"], rank["id"]);
    }
    assert_eq!(ranks[1]["attributes"]["rank"], "TP1");
    assert_eq!(ranks[1]["attributes"]["bytes"], 32_749_125_632u64);
    assert_eq!(ranks[1]["attributes"]["begin_marker"], "Starting to load model");
    assert_eq!(load["spans"][0]["attributes"]["version"], "0.25.1");
}

#[test]
fn only_large_steps_get_a_hint_and_only_on_evidence() {
    let hints = |log: &str| {
        let text = pipe(log, &mut warmline(["report"])).stdout;
        let hints = text.lines().filter_map(|line| line.strip_prefix("  hint: ")?.split_once(':'));
        hints.map(|(step, _)| step.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(hints(VLLM), ["download", "Inductor", "capture graphs"]);
    let cached =
        VLLM.replace("Compiling a graph for", "Directly load").replace("in 26 secs", "in 12 secs");
    assert_eq!(hints(&cached), ["download"]);
}

#[test]
fn vllm_fails_with_the_root_cause_and_not_the_last_error() {
    let log = cut_before(VLLM, "Graph capturing")
        + "(EngineCore pid=7) ERROR 03-14 09:03:22 [core.py:3] EngineCore failed to start.\n\
           (EngineCore pid=7) ERROR 03-14 09:03:22 [core.py:3] ValueError: too long\n\
           (APIServer pid=1) RuntimeError: Engine core initialization failed.\n";
    let load = only_load(log);
    assert_eq!((load["outcome"].as_str(), load["seconds"].as_f64()), (Some("error"), Some(202.0)));
    assert_eq!(
        load["failure"],
        serde_json::json!({"phase": "warmup", "reason": "ValueError: too long"})
    );
}

#[test]
fn vllm_that_is_told_to_stop_is_cancelled() {
    let log =
        cut_before(VLLM, "Time spent") + "    sys.exit(main())\nKeyboardInterrupt: terminated\n";
    assert_eq!(only_load(log)["outcome"], "cancelled");
}

#[test]
fn sglang_is_ready_only_after_its_warm_up_request() {
    assert_eq!(
        summaries(include_str!("samples/sglang.log")),
        ["example/chat-8b ok 47: boot 8, device_load 22, warmup 6, compile 10, readiness 1"]
    );
}

#[test]
fn tgi_is_read_from_json() {
    let load = only_load(include_str!("samples/tgi.log"));
    assert_eq!(
        summary(&load),
        "example/chat-8b ok 20: boot 1, device_load 10, download 4, warmup 3, readiness 2"
    );
    assert_eq!(spans(&load, "load shard")[1]["seconds"], 0.9);
    assert_eq!(
        (&load["cache"], &load["started_at"]),
        (&"hit".into(), &"2026-03-14T09:00:00.000Z".into())
    );
}

#[test]
fn triton_has_a_load_for_each_model_and_no_boot_for_a_later_one() {
    let loads = loads(include_str!("samples/triton.log"));
    assert_eq!(
        Vec::from_iter(loads.iter().map(summary)),
        [
            "ranker ok 10: boot 1, device_load 4, readiness 5",
            "encoder ok 10: boot 1, device_load 8, readiness 1",
            "broken error 2: boot 1, device_load 1",
            "encoder ok 6: device_load 6",
        ]
    );
    assert_eq!(loads[2]["failure"]["reason"], "no model file");
}

#[test]
fn ollama_loads_on_demand_and_its_runner_is_not_taken_for_the_server() {
    let loads = loads(include_str!("samples/ollama.log"));
    assert_eq!(
        Vec::from_iter(loads.iter().map(summary)),
        ["Example Chat ok 4: device_load 4", "sha256-fedcba987654 error 2: device_load 2"]
    );
    assert_eq!(loads[0]["started_at"], "2026-03-14T09:30:00.000Z");
    assert_eq!(loads[1]["failure"]["reason"], "too large");
}

#[test]
fn torchserve_waits_for_a_worker_that_is_retried() {
    assert_eq!(
        summaries(include_str!("samples/torchserve.log")),
        ["cat_finder ok 9: boot 1, device_load 5.5, download 2, restart 1"]
    );
}

#[test]
fn llama_cpp_has_times_but_no_date_and_each_restart_resets_them() {
    let loads = loads(include_str!("samples/llama.cpp.log").repeat(2));
    let expected = "example.gguf ok 61: boot 0.5, device_load 60, readiness 0.5";
    assert_eq!(Vec::from_iter(loads.iter().map(summary)), [expected; 2]);
    assert!(loads[0]["started_at"].is_null());
}

#[test]
fn vllm_misses_its_cache_when_it_downloads_and_not_when_it_only_looks() {
    let compiled = VLLM.replace("Compiling a graph for", "Directly load the graph for");
    assert_eq!(only_load(&compiled)["cache"], "miss");
    assert_eq!(only_load(compiled.replace("92.5 seconds", "1.1 seconds"))["cache"], "hit");
}

#[test]
fn a_prompt_that_quotes_the_vllm_banner_is_no_restart() {
    let prompt = "INFO 03-14 12:00:00 [logger.py:1] prompt: 'my vLLM API server version is old'";
    assert_eq!(summary(&only_load(format!("{VLLM}{prompt}\n"))), VLLM_SUMMARY);
}

#[test]
fn vllm_on_a_cpu_finishes_loading_though_it_compiles_nothing() {
    let load = only_load(
        "INFO 01-02 10:00:00 [api.py:1] vLLM API server version 0.32.0
         INFO 01-02 10:00:05 [runner.py:1] Starting to load model example/small...
         INFO 01-02 10:00:06 [loader.py:1] Loading weights took 1.0 seconds
         INFO 01-02 10:00:08 [cpu_worker.py:1] Explicitly set (0.19/23.54) GiB for KV cache on node 0.
         INFO 01-02 10:00:09 [core.py:1] init engine (profile, create kv cache) took 1.0 s
         INFO 01-02 10:00:10 [api.py:2] Starting vLLM server on http://0.0.0.0:8000
         INFO:     Application startup complete.\n",
    );
    assert_eq!(summary(&load), "example/small ok 10: boot 5, device_load 3, warmup 1, readiness 1");
}
