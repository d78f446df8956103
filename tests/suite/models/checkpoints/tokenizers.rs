use std::fs;

use anyhow::Result;
use lanefold_models::checkpoint::Checkpoint;
use lanefold_models::tokenizer::{Message, Tokenizer};
use serde_json::{Value, from_value, json};

use super::assert_refused;
use crate::models::gguf::Gguf;
use crate::models::{SMOLLM2, data, reference, smollm2_gguf};

const FILE: &str = "toy.gguf";

fn stored() -> Value {
    serde_json::from_slice(&fs::read(data("vocabularies.json")).unwrap()).unwrap()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect()
}

fn gguf(vocabulary: &Value, pre: &str) -> Result<Gguf> {
    let file = Gguf::default()
        .key("tokenizer.ggml.model", vocabulary["model"].as_str().unwrap())
        .key("tokenizer.ggml.pre", pre)
        .key("tokenizer.ggml.tokens", strings(&vocabulary["tokens"]))
        .key("tokenizer.ggml.token_type", from_value::<Vec<i32>>(vocabulary["token_type"].clone())?)
        .key("tokenizer.ggml.bos_token_id", 0_u32)
        .key("tokenizer.ggml.eos_token_id", 1_u32);
    Ok(match vocabulary.get("scores") {
        Some(scores) => file.key("tokenizer.ggml.scores", from_value::<Vec<f32>>(scores.clone())?),
        None => file.key("tokenizer.ggml.merges", strings(&vocabulary["merges"])),
    })
}

fn of_gguf(file: &Gguf) -> lanefold::Result<Tokenizer> {
    Tokenizer::load(&Checkpoint::from_gguf(FILE, file.bytes())?)
}

/// The tiny BERT's tokenizer, with these files beside it or in its place.
fn of_files(files: &[(&str, &str)]) -> lanefold::Result<Tokenizer> {
    let own = ("tokenizer.json", fs::read(data("bert/tokenizer.json")).unwrap());
    let others = files.iter().map(|&(name, text)| (name, text.into()));
    Tokenizer::load(&Checkpoint::from_files("toy", [own].into_iter().chain(others)))
}

fn streamed(tokenizer: &Tokenizer, prompt: &[u32], tokens: &[u32]) -> Result<String> {
    let mut stream = tokenizer.stream(prompt);
    let text = tokens.iter().map(|&token| stream.push(token)).collect::<Result<String, _>>()?;
    Ok(text + &stream.finish()?)
}

#[test]
fn a_gguf_gives_the_tokens_that_llama_cpp_does() -> Result<()> {
    let stored = stored();
    for vocabulary in stored["vocabularies"].as_array().unwrap() {
        for (pre, expected) in vocabulary["expected"].as_object().unwrap() {
            let tokenizer = of_gguf(&gguf(vocabulary, pre)?)?;
            assert_eq!(tokenizer.end_tokens(), [1]);
            for (index, text) in strings(&stored["texts"]).into_iter().enumerate() {
                let tokens = tokenizer.encode(text)?;
                assert_eq!(json!(tokens), expected[index], "{pre}: {text}");
                assert!(
                    text.contains("<s>") || tokenizer.decode(&tokens)? == text,
                    "{pre}: {text}"
                );
                assert_eq!(
                    streamed(&tokenizer, &[], &tokens)?,
                    tokenizer.decode(&tokens)?,
                    "{pre}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn a_stream_keeps_spaces_and_whole_characters() -> Result<()> {
    for vocabulary in stored()["vocabularies"].as_array().unwrap() {
        let file = gguf(vocabulary, "llama-bpe")?.key("tokenizer.ggml.add_eos_token", true);
        let tokenizer = of_gguf(&file)?;
        let (prompt, whole) = (tokenizer.encode_bare("the")?, tokenizer.encode_bare("the tide🌊")?);
        assert_eq!(tokenizer.encode("the")?, [&[0], &prompt[..], &[1]].concat());
        let rest = &whole[prompt.len()..];
        assert_eq!(streamed(&tokenizer, &prompt, rest)?, " tide🌊");
        assert_eq!(streamed(&tokenizer, &prompt, &[&[0; 20], rest].concat())?, " tide🌊");
        let cut = streamed(&tokenizer, &prompt, &rest[..rest.len() - 1])?;
        assert_eq!(cut.trim_end_matches('\u{fffd}'), " tide");
        assert!(cut.ends_with('\u{fffd}'));
    }
    Ok(())
}

#[test]
fn a_stream_may_follow_a_prompt_of_byte_tokens() -> Result<()> {
    for vocabulary in stored()["vocabularies"].as_array().unwrap() {
        let tokenizer = of_gguf(&gguf(vocabulary, "llama-bpe")?)?;
        let [prompt, whole] =
            ["猫吃鱼", "猫吃鱼\n好 the"].map(|it| tokenizer.encode_bare(it).unwrap());
        assert_eq!(streamed(&tokenizer, &prompt, &whole[prompt.len()..])?, "\n好 the");
    }
    Ok(())
}

#[test]
fn a_stream_keeps_up_with_tokens_that_each_end_inside_a_character() -> Result<()> {
    // The bytes of 好, as byte-level BPE spells them.
    let tokens = ["<s>", "</s>", "å", "¥", "½", "½å", "¥½å"];
    let vocabulary = json!({ "model": "gpt2", "tokens": tokens, "token_type": [3, 3, 1, 1, 1, 1, 1], "merges": ["½ å"] });
    let tokenizer = of_gguf(&gguf(&vocabulary, "gpt-2")?)?;
    let mut stream = tokenizer.stream(&[]);
    assert_eq!(stream.push(2)?, "");
    for _ in 0..40 {
        assert_eq!(stream.push(6)?, "好");
    }
    assert_eq!(stream.finish()?, "\u{fffd}");
    assert_eq!(streamed(&tokenizer, &[], &[3; 40])?, "\u{fffd}".repeat(40));
    Ok(())
}

#[test]
fn chat_templates_have_what_transformers_adds_to_jinja() -> Result<()> {
    let older = r#"{"bos_token": {"content": "<s>"}, "pad_token": "stale"}"#;
    for (template, expected) in [
        ("{{ bos_token }}{{ pad_token }}", "<s><pad>"),
        ("{% if true %}\r\na\r\nb{% endif %}\r\n", "a\nb"),
        ("a {%- generation %}generation{% endgeneration -%} b", "agenerationb"),
        ("{{ messages | tojson }}", r#"[{"role": "user", "content": "<é> & \"b\""}]"#),
        ("{{ [1, 2] | tojson(indent=1) }}", "[\n 1,\n 2\n]"),
    ] {
        let tokenizer = of_files(&[
            ("chat_template.jinja", template),
            ("tokenizer_config.json", r#"{"pad_token": "<pad>"}"#),
            ("special_tokens_map.json", older),
        ])?;
        assert_eq!(tokenizer.chat_text(&[Message::user("<é> & \"b\"")])?, expected);
    }
    Ok(())
}

#[test]
fn a_tokenizer_that_is_unknown_or_damaged_is_refused() -> Result<()> {
    let file = gguf(&stored()["vocabularies"][0], "gpt-2")?;
    let key = |name| format!("tokenizer.ggml.{name}");
    for (file, cause) in [
        (file.clone().key(&key("model"), "rwkv"), "unknown tokenizer `rwkv`"),
        (file.clone().key(&key("pre"), "tekken"), "unknown pre-tokenizer `tekken`"),
        (file.clone().without(&key("pre")), "`tokenizer.ggml.pre` is missing"),
        (file.clone().without(&key("merges")), "`tokenizer.ggml.merges` is missing"),
        (file.clone().key(&key("merges"), vec!["Ġsail Ġsail"]), "makes no token"),
        (file.clone().key(&key("merges"), vec!["Ġsai l"]), "has an invalid tokenizer"),
        (file.clone().key(&key("token_type"), vec![1]), "has 1 items, for"),
        (file.clone().key(&key("eos_token_id"), 9999), "its eos token is 9999"),
    ] {
        assert_refused(of_gguf(&file), FILE, cause);
    }
    let long = (gguf(&stored()["vocabularies"][1], "default")?)
        .key(&key("tokens"), vec!["a", &"a".repeat(9000)])
        .key(&key("token_type"), vec![1, 1])
        .key(&key("scores"), vec![0.0_f32; 2]);
    assert_refused(of_gguf(&long), FILE, "too many long tokens");
    assert_refused(of_files(&[("tokenizer.json", "{")]), "tokenizer.json", "not a valid tokenizer");
    Ok(())
}

#[test]
fn a_text_is_cut_only_when_asked_and_keeps_its_ends() -> Result<()> {
    let tokenizer = of_files(&[])?;
    let [cls, cat, sep] = ["[CLS]", "cat", "[SEP]"].map(|it| tokenizer.token_id(it).unwrap());
    let cats = |count| [vec![cls], vec![cat; count], vec![sep]].concat();
    assert_eq!(tokenizer.encode("cat")?, cats(1));
    assert_eq!(tokenizer.encode(&"cat ".repeat(50))?, cats(50));
    assert_eq!(tokenizer.encode_at_most("cat cat cat", 5)?, (cats(3), false));
    assert_eq!(tokenizer.encode_at_most("cat cat cat", 4)?, (cats(2), true));
    assert_eq!(tokenizer.encode_at_most(&"cät ".repeat(1 << 20), 4)?, (cats(2), true));
    assert_eq!(tokenizer.encode_at_most(&(" ".repeat(9000) + "cat"), 4)?, (cats(1), false));
    assert_eq!(tokenizer.encode_at_most(&(" ".repeat(1 << 20) + "cat"), 4)?, (cats(0), true));
    Ok(())
}

#[test]
fn chat_templates_render_as_in_python() -> Result<()> {
    let template = "{{ bos_token }}{% for it in messages %}\n    {% if tools is none %}\n\
        <{{ it['role'].upper() }}>{{ it.content.strip() }}{{ eos_token }}\n{% endif %}\n{% endfor %}\n\
        {% if add_generation_prompt %}<ASSISTANT>{% endif %}\n";
    let messages = [Message::system(" a & b "), Message::user("{{ 1 }}"), Message::assistant("c")];
    let expected = "<s><SYSTEM>a & b</s>\n<USER>{{ 1 }}</s>\n<ASSISTANT>c</s>\n<ASSISTANT>";
    let settings = |template: Value| {
        json!({ "bos_token": "<s>", "eos_token": { "content": "</s>" }, "chat_template": template })
            .to_string()
    };
    let named =
        json!([{ "name": "rag", "template": "" }, { "name": "default", "template": template }]);
    let (config, file) = ("tokenizer_config.json", gguf(&stored()["vocabularies"][1], "default")?);
    for tokenizer in [
        of_files(&[(config, &settings(json!(template)))])?,
        of_files(&[(config, &settings(named))])?,
        of_files(&[(config, &settings(json!("stale"))), ("chat_template.jinja", template)])?,
        of_gguf(&file.key("tokenizer.chat_template", template))?,
    ] {
        assert_eq!(tokenizer.chat_text(&messages)?, expected);
    }

    assert_refused(of_files(&[])?.chat_text(&messages), config, "has no chat template");
    for (template, cause) in [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{{ '' }}{% endfor %}{% endfor %}",
            "fuel",
        ),
        ("{% include 'config.json' %}", "not found"),
        ("{% if %}", "syntax error"),
    ] {
        let tokenizer = of_files(&[("chat_template.jinja", template)])?;
        assert_refused(tokenizer.chat_text(&messages), "chat_template.jinja", cause);
    }
    Ok(())
}

#[test]
fn end_tokens_come_from_every_file_that_names_one() -> Result<()> {
    let tokenizer = of_files(&[
        ("config.json", r#"{"eos_token_id": 9}"#),
        ("generation_config.json", r#"{"eos_token_id": [9, 5]}"#),
        ("tokenizer_config.json", r#"{"eos_token": "[SEP]"}"#),
    ])?;
    assert_eq!(tokenizer.end_tokens(), [3, 5, 9]);
    Ok(())
}

#[test]
#[ignore = "downloads a model: run `cargo xtask test --models`"]
fn smollm2_has_the_same_tokenizer_in_a_gguf() -> Result<()> {
    let original = Tokenizer::load(&Checkpoint::open(SMOLLM2)?)?;
    let converted = Tokenizer::load(&Checkpoint::open(smollm2_gguf("q8_0"))?)?;
    let chat = |tokenizer: &Tokenizer| tokenizer.chat_text(&[Message::user("Explain 2 + 2.")]);
    assert_eq!(chat(&converted)?, chat(&original)?);
    // As in llama.cpp, a GGUF's text also ends at `<|endoftext|>`.
    assert_eq!([original.end_tokens(), converted.end_tokens()], [&[2][..], &[0, 2]]);

    let (stored, conversation) = (stored(), chat(&original)?);
    let long =
        [include_str!("../../../../docs/ops.md"), include_str!("tokenizers.rs"), &conversation];
    for text in strings(&stored["texts"]).into_iter().chain(long) {
        let tokens = original.encode(text)?;
        assert_eq!(tokens, original.encode_bare(text)?, "it declares a BOS token, and adds none");
        assert!(converted.encode(text)? == tokens, "{text}");
        assert!(streamed(&converted, &[], &tokens)? == original.decode(&tokens)?, "{text}");
    }
    for case in reference(SMOLLM2) {
        assert_eq!(converted.decode(&from_value::<Vec<_>>(case["tokens"].clone())?)?, case["text"]);
    }
    Ok(())
}
