use super::{ProcessExit, of_log};

fn cause(text: &str) -> String {
    of_log(text.as_bytes(), ProcessExit::Failed).unwrap()
}

fn traceback(exception: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"a.py\"\n    raise ValueError\n{exception}\n"
    )
}

#[test]
fn failures_are_preferred_to_the_chatter_after_them() {
    let steps: String = (0..100).map(|nth| format!("step {nth}\n")).collect();
    assert_eq!(cause(&steps), "step 97 | step 98 | step 99");
    assert!(cause(&(steps + "OSError: no space\ncleaning up")).starts_with("OSError: no space ("));
}

#[test]
fn an_exception_with_ordinary_lines_after_it_may_have_been_survived() {
    let caught = traceback("ImportError: no flash_attn") + "falling back\n";
    for last in ["config.json is missing", "config.json was not found"] {
        assert_eq!(
            cause(&format!("{caught}{last}")),
            format!("ImportError: no flash_attn (perhaps survived; the last line was: {last})")
        );
    }
}

#[test]
fn a_wrappers_last_line_is_not_the_cause() {
    let log = traceback("KeyError: 'rope'")
        + "[1] [ERROR] Worker (pid:7) exited with code 3\n"
        + &traceback("gunicorn.errors.HaltServer: <HaltServer 'Worker failed to boot.' 3>");
    assert_eq!(cause(&log), "KeyError: 'rope'");
}

#[test]
fn a_warning_that_quotes_an_exception_is_not_the_cause() {
    let log = traceback("OSError: no weights")
        + "Exception ignored in: <function close>\n"
        + &traceback("AttributeError: no handle")
        + "WARNING 05-01 12:00:00 telemetry is off: ImportError: no otel";
    assert_eq!(cause(&log), "OSError: no weights");
}

#[test]
fn a_warning_does_not_hide_the_crash_that_comes_next() {
    let warning = "loading\nWARNING:root:no GPU\n";
    let from = |function: &str| {
        traceback("OSError: no weights").replace("py\"", &format!("py\", line 1, in {function}"))
    };
    for crash in
        [from("<module>"), from("_run_module_as_main"), format!("ERROR:    {}", from("lifespan"))]
    {
        assert_eq!(cause(&format!("{warning}{crash}")), "OSError: no weights");
    }
    // These two are the warning's own.
    assert_eq!(cause(&format!("{warning}{}", from("load"))), "loading");
    let went_on = format!("{warning}{}a\nb\nc\nd\ne\nf", from("<module>"));
    assert_eq!(cause(&went_on), "d | e | f");
}

#[test]
fn the_last_exception_counts_whatever_its_name() {
    let survived = traceback("ModuleNotFoundError: No module named 'flash_attn'");
    for last in ["Exception: no weights", "botocore.errorfactory.NoSuchKey: no such key"] {
        assert_eq!(cause(&format!("{survived}falling back\n{}", traceback(last))), last);
    }
    let stopped = ["OSError: no weights", "KeyboardInterrupt", "SystemExit: 3"].map(traceback);
    assert_eq!(cause(&stopped.concat()), "OSError: no weights");
}

#[test]
fn an_exception_that_was_long_survived_is_not_blamed() {
    let log = traceback("ImportError: no flash_attn") + &"loading a shard\n".repeat(60);
    assert!(!cause(&log).contains("flash_attn"));
    assert_eq!(cause(&format!("{log}Worker failed to boot")), "ImportError: no flash_attn");
}

#[test]
fn a_message_may_begin_on_the_next_line() {
    let log = traceback("ImportError: \nAutoModel requires the PyTorch library");
    assert_eq!(cause(&log), "ImportError: | AutoModel requires the PyTorch library");
}

#[test]
fn a_chain_of_exceptions_is_told_from_its_root() {
    let chain = "\nThe above exception was the direct cause of the following exception:\n\n";
    let log = traceback("ImportError: survived")
        + &["a.ConnectError: refused", "b.RetryError: 3", "OSError: no model"]
            .map(traceback)
            .join(chain);
    assert_eq!(cause(&log), "a.ConnectError: refused | OSError: no model");
}

#[test]
fn an_abort_is_told_with_its_message() {
    let rust =
        "thread 'main' panicked at a.rs:1:1:\nno tokenizer\nnote: run with `RUST_BACKTRACE=1`";
    assert_eq!(cause(rust), "thread 'main' panicked at a.rs:1:1: | no tokenizer");
    let cpp = "terminate called after throwing an instance of 'x'\n  what():  std::bad_alloc";
    assert_eq!(cause(cpp), "what():  std::bad_alloc");
}

#[test]
fn an_exception_sends_no_sigkill_unless_its_launcher_does() {
    let log = traceback("ImportError: no flash_attn");
    assert_eq!(of_log(log.as_bytes(), ProcessExit::Killed), None);
    let reported = format!("{log}child exited with code 1");
    assert_eq!(
        of_log(reported.as_bytes(), ProcessExit::Killed).unwrap(),
        "ImportError: no flash_attn"
    );
}

#[test]
fn an_exit_with_0_is_explained_by_an_exception_and_not_by_chatter() {
    let log = traceback("RuntimeError: no event loop");
    assert_eq!(
        of_log(log.as_bytes(), ProcessExit::Succeeded).unwrap(),
        "RuntimeError: no event loop"
    );
    assert_eq!(of_log(b"0 errors\ndone", ProcessExit::Succeeded), None);
}

#[test]
fn a_traceback_is_read_behind_any_loggers_prefix() {
    let log = traceback("onnxruntime.capi.NoSuchFile: model.onnx");
    for prefix in [
        "2026-03-14T09:00:00.123456789Z ",
        "(EngineCore pid=7) ERROR 03-14 09:00:00 [core.py:3] ",
        "[rank0]: ",
        "[2026-03-14 09:00:00 TP0] ",
        "2026-01-01T00:00:00,000 [INFO ] W-9000-m_1.0-stdout MODEL_LOG - ",
    ] {
        let log: String = log.lines().map(|line| format!("{prefix}{line}\n")).collect();
        assert_eq!(cause(&log), "onnxruntime.capi.NoSuchFile: model.onnx", "{prefix}");
    }
}

#[test]
fn errors_that_follow_from_the_first_are_not_the_cause() {
    let log = traceback("torch.OutOfMemoryError: CUDA out of memory")
        + "worker exited with code 1\nclosing the pipes\n"
        + &traceback("EOFError");
    assert_eq!(cause(&log), "torch.OutOfMemoryError: CUDA out of memory");
}

#[test]
fn a_secret_is_removed_before_its_line_is_cut() {
    for padding in (400..600).step_by(7) {
        let line = format!("OSError: {} https://me:hunter2hunter2@host/x", "x".repeat(padding));
        assert!(!cause(&line).contains("hunt"), "{padding}");
    }
}

#[test]
fn a_traceback_is_known_by_its_frames_whatever_its_last_line() {
    let survived = traceback("ImportError: no flash_attn") + "falling back\n";
    for last in ["StopIteration", "RuntimeError: Warning: no space"] {
        assert_eq!(cause(&format!("{survived}{}", traceback(last))), last);
    }
    let group = "  + Exception Group Traceback (most recent call last):
  |   File \"a.py\", line 6, in <module>
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File \"a.py\", line 3, in f
    | OSError: no space
    +------------------------------------";
    assert_eq!(cause(group), "OSError: no space");
}

#[test]
fn an_exception_that_was_survived_does_not_explain_a_segfault() {
    let log = traceback("ImportError: no flash_attn") + "a\nb\nc\n";
    assert_eq!(of_log(log.as_bytes(), ProcessExit::Faulted).unwrap(), "a | b | c");
    let log = log + "Fatal Python error: Segmentation fault";
    assert!(of_log(log.as_bytes(), ProcessExit::Faulted).unwrap().contains("Segmentation fault"));
}
