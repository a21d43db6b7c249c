use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn knowing(variables: &[(&str, &str)], arguments: &[&str]) -> KnownSecrets {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
    KnownSecrets::given(variables, &Vec::from_iter(arguments.iter().map(|&word| word.into())))
}

fn shown(text: &str, known: &KnownSecrets) -> String {
    redact(text, usize::MAX, &[known], TextKind::Prose)
}

#[test]
fn secrets_are_left_out() {
    let pem = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQCmadeUpMadeUp0";
    for (line, quoted) in [
        (
            "\x1b[31m401\x1b[0m for https://me:p@w@hub/x?token=abc&a=1",
            "401 for https://…@hub/x?token=…&a=1",
        ),
        (
            "(https://b/m?X-Amz-Signature=a&sig=b&key=c)",
            "(https://b/m?X-Amz-Signature=…&sig=…&key=…)",
        ),
        (
            "{'api_key': 'abc'} password=\"two words\" HF_TOKEN=abc",
            "{'api_key': '…'} password=\"…\" HF_TOKEN=…",
        ),
        ("['--api-key', 'abc'] --hf-token abc123", "['--api-key', '…'] --hf-token …"),
        (
            "HF_TOKEN:  abcdef12 Authorization: Bearer abcDef",
            "HF_TOKEN:  … Authorization: Bearer …",
        ),
        ("hf_abcdefghijKLMNOPQR", "hf_…"),
        ("got sk-proj-abcdefghijklmnopqr", "got sk-…"),
        ("Namespace(api_key=['a', 'b'], port=1)", "Namespace(api_key=['…', '…'], port=1)"),
        (
            "Args { hf_token: Some(\"abc-def\"), port: 1 }",
            "Args { hf_token: Some(\"…\"), port: 1 }",
        ),
        ("Server=db;Uid=me;Pwd=a&b;Timeout=3", "Server=db;Uid=me;Pwd=…;Timeout=3"),
        ("curl -s -u me:hunter2 https://hub", "curl -s -u me:… https://hub"),
        ("redis://:a#1@cache:6379 s3://key:a/b@bucket/m", "redis://…@cache:6379 s3://…@bucket/m"),
        ("Cookie: theme=dark; id=abc\nnext", "Cookie: …\nnext"),
        ("<SecretAccessKey>abc123</SecretAccessKey>", "<SecretAccessKey>…</SecretAccessKey>"),
        ("SPLUNK_TOKEN=abc whisper_token=abc", "SPLUNK_TOKEN=… whisper_token=…"),
        (
            "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----",
            "-----BEGIN RSA PRIVATE KEY-----…-----END RSA PRIVATE KEY-----",
        ),
        (pem, "…"),
        (
            "redis://9f3c1a7be24d80c5@cache app:abc@tcp(db:3306)/app",
            "redis://…@cache app:…@tcp(db:3306)/app",
        ),
        ("https://hooks.slack.com/services/T0/B0/abc", "https://hooks.slack.com/services/…"),
        (
            "--db-pass e4a7c2901bd83f56 /api?code=b61f0c8e3d2a7954 OPENAI_KEY=7d2e9b1fa03c46e8",
            "--db-pass … /api?code=… OPENAI_KEY=…",
        ),
    ] {
        let nothing = KnownSecrets::default();
        assert_eq!([shown(line, &nothing), shown(quoted, &nothing)], [quoted; 2]);
    }
}

#[test]
fn ordinary_messages_stay_whole() {
    for line in [
        "max_tokens=9000 is too many for --tokenizer gpt2-large",
        "Unsupported basic configuration for bearer authentication",
        "Invalid token: expected a string. Unexpected token: '<'",
        "wrong signature: forward(x, y) for cache_key=abc123",
        "Missing credentials: run huggingface-cli login, or use --hf-token to log in",
        "pad_token=None, eos_token='</s>' ms_per_token=12.5 token=\nnext api_key=None",
        "cannot load sk-learn-fraud-detector-v1",
        "hf_hub_download_with_retry of reg://llama@v2 and https://host?email=a@b.c",
        "http://host:8000/a@v2 docker://vllm:v1@sha256:ab12 PWD=/app",
        "python -u app:main; get_token (auth.py:12); import google.auth.credentials",
        "MODEL_KEY=meta-llama/Llama-3.1-8B-Instruct key: model.layers.10.self_attn tokens=1048576",
        "missing keys: ['token', 'layer'], 100%|###| C:\\new\\table",
    ] {
        assert_eq!(shown(line, &KnownSecrets::default()), line);
    }
}

#[test]
fn in_a_command_line_every_value_of_a_secrets_flag_is_hidden() {
    for (line, quoted) in [
        ("serve --api-key one two --port 1", "serve --api-key … … --port 1"),
        ("serve --token abc model", "serve --token … model"),
        ("serve --use-auth-token --port 1", "serve --use-auth-token --port 1"),
        ("sh -c 'serve --api-key abc && true'", "sh -c 'serve --api-key … && true'"),
    ] {
        assert_eq!(redacted_command(line), quoted);
    }
    let words = ["serve", "--api-key", "a b", "c", "-c", "x --token d", "--token", "e", "f"];
    assert_eq!(
        redacted_words(&words.map(String::from)),
        ["serve", "--api-key", "…", "…", "-c", "x --token …", "--token", "…", "f"]
    );
    let nested = redacted_command(r"sh -c 'serve --password '\''two words'\'' -v'");
    assert!(!nested.contains("two") && !nested.contains("words") && nested.contains("-v"));
}

/// A flag and its value, as each of the ways to find a secret would show them.
fn shown_each_way(flag: &str, value: &str) -> [String; 7] {
    let joined = format!("{flag}={value}");
    [
        redacted_command(&format!("serve {flag} {value}")),
        redacted_words(&[flag.into(), value.into()]).join(" "),
        redacted(&joined),
        redacted(&format!("['{flag}', '{value}']")),
        shown(value, &knowing(&[], &[flag, value])),
        shown(value, &knowing(&[], &[&joined])),
        shown(value, &knowing(&[], &["sh", "-c", &format!("serve {flag} '{value}'")])),
    ]
}

#[test]
fn a_flag_about_a_models_tokens_is_no_secret() {
    for (flag, value) in [
        ("--eos-token", "<|endoftext|>"),
        ("--eos_token", "</s>"),
        ("--bos-token", "<|begin_of_text|>"),
        ("--pad-token", "[PAD]"),
        ("--tokenizer-pad-token", "<|reserved_special_token_250|>"),
        ("--eos-token-id", "128009"),
        ("--max-tokens", "10485760"),
        ("--tokenizer", "meta-llama/Llama-3.1-8B-Instruct"),
    ] {
        for text in shown_each_way(flag, value) {
            assert!(text.contains(value), "{flag}: {text}");
        }
    }
}

#[test]
fn any_other_token_is_a_secret_and_so_is_a_generated_value_of_a_models() {
    for (flag, value) in [
        ("--token", "open-sesame"),
        ("--hf-token", "open-sesame"),
        ("--whisper-token", "open-sesame"),
        ("--eos-api-token", "open-sesame"),
        ("--output-token", "open-sesame"),
        ("--stop-token", "9f3c1a7be24d80c5"),
    ] {
        for text in shown_each_way(flag, value) {
            assert!(!text.contains(value), "{flag}: {text}");
        }
    }
    // Only a flag is known to be about a model. A variable or a header may be a service's.
    assert!(names_a_secret("EOS_TOKEN") && names_a_secret("x-output-token"));
}

#[test]
fn secrets_are_known_from_variables_and_arguments() {
    let known = knowing(
        &[
            ("HF_TOKEN", "in-a-variable\n"),
            ("TOKENIZERS_PARALLELISM", "not-a-secret"),
            ("S3_KEY", "not-a-secret"),
            ("SECRET_NAME", "not-a-secret"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,tenant=in%20a%20header"),
            ("DATABASE_URL", "postgres://me:in%2Fthe%2Furl@db/not-a-secret"),
        ],
        &[
            "--api-key",
            "after-its-flag",
            "second-key",
            "--password=joined-up",
            "--model",
            "not-a-secret",
        ],
    );
    let all = "after-its-flag, second-key, in-a-variable, in a header, joined-up, in/the/url, not-a-secret";
    assert_eq!(shown(all, &known), "…, …, …, …, …, …, not-a-secret");
    let script = knowing(&[], &["sh", "-c", "serve --api-key in-a-script --token $HF_TOKEN"]);
    assert_eq!(shown("in-a-script $HF_TOKEN", &script), "… $HF_TOKEN");
}

#[test]
fn a_generated_value_is_a_secret_if_any_word_of_its_name_says_so() {
    let names = "AZURE_OPENAI_KEY ENCRYPTION_KEY API_KEY_PROD HF_TOKEN_2 API_TOKENS REDIS_AUTH \
                 GITHUB_PAT DB_PW SENTRY_DSN ALERT_WEBHOOK";
    for name in names.split_whitespace() {
        for secret in ["9f3c1a7be24d80c5", "hunter2hunter2", "550e8400-e29b-41d4-a716-446655440000"]
        {
            assert_eq!(shown(secret, &knowing(&[(name, secret)], &[])), "…", "{name}");
        }
        for ordinary in
            ["Llama-3.1-8B-Instruct", "/run/keys/a1b2c3d4e5.pem", "1048576000", "kerberos"]
        {
            assert_eq!(shown(ordinary, &knowing(&[(name, ordinary)], &[])), ordinary, "{name}");
        }
    }
    assert_eq!(shown("e4a7c2901bd83f56", &knowing(&[], &["--db-pass", "e4a7c2901bd83f56"])), "…");
}

#[test]
fn a_known_secret_that_its_printer_has_cut_is_hidden() {
    let known = knowing(&[("HF_TOKEN", "Zq7SeCrEt4Lk9Pw2Xy8Mn3Bv")], &[]);
    assert_eq!(shown("got Zq7SeCrEt4L... and k9Pw2Xy8Mn3Bv", &known), "got …... and …");
}

const ENCODERS: &[fn(&str) -> String] = &[
    |text| serde_json::to_string(text).unwrap(),
    |text| format!("{text:?}"),
    |text| text.as_bytes().escape_ascii().to_string(),
    // Go's JSON, and Python's with `ensure_ascii`.
    |text| {
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() && !b"&<>\"\\".contains(&byte) => char::from(byte).into(),
            _ => format!("\\u{unit:04x}"),
        };
        text.encode_utf16().map(escape).collect()
    },
    |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
    |text| text.replace('&', "&amp;").replace('"', "&quot;").replace('\'', "&#x27;"),
    |text| format!("'{}'", text.replace('\'', r"'\''")),
];

fn encoded(text: String, encoders: &[usize]) -> String {
    encoders.iter().fold(text, |text, &nth| ENCODERS[nth](&text))
}

fn encoders() -> impl Strategy<Value = Vec<usize>> {
    subsequence(Vec::from_iter(0..ENCODERS.len()), 0..=3).prop_shuffle()
}

/// No encoder changes these, and no other text of the tests has them.
fn has_part_of_the_secret(text: &str) -> bool {
    text.contains(['Q', 'Z'])
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_known_secret_is_hidden_in_any_encoding_and_at_any_cut(
        secret in "Q[QZ/#&%41\\\\\"' é😀+=]{8,20}Z",
        encoders in encoders(),
        cut in 0..200_usize,
    ) {
        let known = knowing(&[("HF_TOKEN", &secret)], &[]);
        let printed = encoded(format!("refused {secret} today"), &encoders);
        let whole = shown(&printed, &known);
        prop_assert!(!has_part_of_the_secret(&whole) && whole.contains("today"), "{whole}");
        let start = redact(&printed, cut, &[&known], TextKind::Prose);
        prop_assert!(!has_part_of_the_secret(&start), "{start}");
    }

    #[test]
    fn a_known_secret_can_not_be_read_from_base64(secret in "[a-z-]{12,30}", user in "[a-z]{0,5}") {
        let printed = STANDARD.encode(format!("{user}:{secret}"));
        let left = shown(&printed, &knowing(&[("DB_PASSWORD", &secret)], &[]));
        // The user's name, and up to two bytes at each end of the secret.
        prop_assert!(left.replace(MARK, "").len() <= 12 + 4, "{left}");
    }

    #[test]
    fn an_unknown_secret_is_hidden_by_its_place_in_any_encoding_and_at_any_cut(
        secret in "Qz7[QZa-z0-9]{5,20}Z",
        template in select(&[
            "{'api_key': ['other', 'SECRET']}",
            "[(b'x-api-key', b'SECRET')]",
            "{\"password\": \"a\\\"b SECRET\"}",
            "https://b/m?X-Amz-Expires=60&X-Amz-Signature=SECRET&a=1",
            "s3://key:SECRET/SECRET@bucket/m",
            "redis://:SECRET#SECRET@cache:6379",
            "Driver=x;Pwd=SECRET,SECRET;",
            "Authorization: Bearer SECRET",
            "serve --api-key SECRET SECRET --port 1",
            "['curl', '-u', 'me:SECRET']",
            "-----BEGIN PRIVATE KEY-----\nSECRET\nSECRET",
        ][..]),
        encoders in encoders(),
        cut in 0..200_usize,
    ) {
        let printed = encoded(template.replace("SECRET", &secret), &encoders);
        for cut in [cut, usize::MAX] {
            let left = redact(&printed, cut, &[], TextKind::Prose);
            prop_assert!(!has_part_of_the_secret(&left), "{printed} became {left}");
        }
    }

    #[test]
    fn any_text_is_redacted_without_a_panic(
        parts in proptest::collection::vec(select(&[
            "token", "--api-key", "cookie", "bearer", "=", ":", " ", "'", "\"", "\\", "%", "%c3", "&", "#", ";",
            "\\u", "\\x", "{", "}", "[", "é", "d83d", "://", "@", "\x1b", "\n", "b", "+",
        ][..]), 0..16),
        cut in 0..40_usize,
    ) {
        let start = redacted_start(&parts.concat(), cut);
        prop_assert!(start.replace(MARK, "").len() <= cut);
    }
}
