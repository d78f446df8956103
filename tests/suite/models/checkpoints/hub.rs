//! Downloads, from a mock of the hub on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use anyhow::Result;
use lanefold::Device;
use lanefold_models::checkpoint::{OpenOptions, Stage};
use lanefold_models::encoder::Embedder;
use tempfile::{TempDir, tempdir};

use super::assert_refused;
use crate::models::data;
use crate::models::gguf::Gguf;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves the tiny models as `tiny/NAME`, with a GGUF in each, and refuses the owner `gated`.
struct Hub {
    url: String,
    cache: TempDir,
    requests: Arc<Mutex<Vec<String>>>,
    /// The near end of a connection: a port that is ours, and on which nothing listens.
    closed: TcpStream,
}

impl Hub {
    fn start() -> Result<Self> {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0")?, Arc::default());
        let (address, log) = (listener.local_addr()?, Arc::clone(&requests));
        let closed = TcpStream::connect(address)?;
        let far_end = listener.accept()?;
        thread::spawn(move || {
            let _held = far_end;
            listener.incoming().for_each(|stream| drop(answer(stream.unwrap(), &log)));
        });
        Ok(Self { url: format!("http://{address}"), cache: tempdir()?, requests, closed })
    }

    fn options(&self) -> OpenOptions {
        OpenOptions::new().endpoint(&self.url).cache_dir(self.cache.path()).offline(false)
    }

    fn with_no_network(&self) -> Result<OpenOptions> {
        Ok(self.options().endpoint(format!("http://{}", self.closed.local_addr()?)))
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn answer(mut stream: TcpStream, log: &Mutex<Vec<String>>) -> Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some((line, _)) = request.first().and_then(|it| it.rsplit_once(' ')) else { return Ok(()) };
    log.lock().unwrap().push(line.into());

    let parts: Vec<_> = line.splitn(6, '/').collect();
    let (status, body) = match parts[1..] {
        ["gated", ..] => (401, vec![]),
        [.., "toy.gguf"] => (200, Gguf::default().key("general.architecture", "toy").bytes()),
        ["tiny", name, _, _, file] => {
            fs::read(data(name).join(file)).map_or((404, vec![]), |it| (200, it))
        }
        _ => (404, vec![]),
    };
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n",
        body.len()
    )?;
    if status == 200 {
        write!(stream, "ETag: \"{}\"\r\nX-Repo-Commit: {COMMIT}\r\n", parts[5])?;
    }
    write!(stream, "\r\n")?;
    Ok(stream.write_all(if line.starts_with("GET") { &body } else { &[] })?)
}

fn embed(options: &OpenOptions, model: impl AsRef<std::path::Path>) -> lanefold::Result<Vec<f32>> {
    let embedder = Embedder::load(&options.open(model)?, &Device::cpu())?;
    Ok(embedder.embed(&["the cat"]).wait()?.values().into())
}

#[test]
fn a_model_downloads_once_and_then_needs_no_network() -> Result<()> {
    let (hub, finished) = (Hub::start()?, Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&finished);
    let watched = hub.options().progress(move |it| {
        if it.stage == Stage::Download && it.done == it.total {
            log.lock().unwrap().push(it.name.to_owned());
        }
    });
    let expected = embed(&hub.options(), data("bert"))?;
    assert_eq!(embed(&watched, "tiny/bert")?, expected);
    finished.lock().unwrap().dedup();
    assert_eq!(*finished.lock().unwrap(), ["config.json", "tokenizer.json", "model.safetensors"]);
    let requests = hub.take_requests();
    assert!(requests[2..].iter().all(|request| request.contains(COMMIT)), "{requests:?}");

    assert_eq!(embed(&hub.options(), "tiny/bert")?, expected);
    assert_eq!(embed(&hub.options().offline(true), "tiny/bert")?, expected);
    assert_eq!(embed(&hub.with_no_network()?, "tiny/bert")?, expected);
    assert_eq!(hub.take_requests(), ["HEAD /tiny/bert/resolve/main/config.json"]);
    Ok(())
}

#[test]
fn a_repository_that_another_client_fetched_whole_needs_no_network() -> Result<()> {
    let hub = Hub::start()?;
    let (expected, root) =
        (embed(&hub.options(), "tiny/bert")?, hub.cache.path().join("models--tiny--bert"));
    fs::remove_dir_all(root.join(".no_exist"))?;
    fs::create_dir(root.join("trees"))?;
    let listing = root.join(format!("trees/{COMMIT}.json"));
    fs::write(&listing, r#"{"format_version": 1, "files": {"config.json": {}}}"#)?;
    assert_eq!(embed(&hub.options().offline(true), "tiny/bert")?, expected);
    fs::write(&listing, r#"{"format_version": 1, "files": {"modules.json": {}}}"#)?;
    assert_refused(embed(&hub.options().offline(true), "tiny/bert"), "modules.json", "offline");
    Ok(())
}

#[test]
fn opening_fetches_one_file() -> Result<()> {
    let hub = Hub::start()?;
    assert_eq!(hub.options().open("tiny/bert/toy.gguf")?.architecture(&["toy"])?, "toy");
    let unknown = hub.options().open("tiny/bert")?.architecture(&["llama"]);
    assert_refused(unknown, "config.json", "unknown architecture `bert`");
    let fetched: Vec<_> =
        hub.take_requests().into_iter().filter(|it| it.starts_with("GET")).collect();
    let expected =
        ["toy.gguf", "config.json"].map(|it| format!("GET /tiny/bert/resolve/main/{it}"));
    assert_eq!(fetched, expected);

    // Whether there is a modules.json is not yet known, and it would decide the pooling.
    assert_refused(embed(&hub.with_no_network()?, "tiny/bert"), "modules.json", "connection");
    Ok(())
}

#[test]
fn a_download_that_fails_says_why() -> Result<()> {
    let hub = Hub::start()?;
    for (options, id, cause) in [
        (
            hub.with_no_network()?,
            "tiny/bert",
            "cannot be downloaded: the connection to http://127.",
        ),
        (hub.options().offline(true), "tiny/bert", "the hub is set to offline"),
        (hub.options(), "tiny/typo", "the hub has no config.json"),
        (hub.options(), "gated/model", "HF_TOKEN"),
    ] {
        assert_refused(options.open(id), id, cause);
    }
    hub.take_requests();
    for path in ["typo", "./tiny/bert", "tiny/model.gguf", "tiny/bert/typo", "tiny/b rt"] {
        assert_refused(
            hub.options().open(path),
            path,
            "is no file or folder, and no Hugging Face id",
        );
    }
    assert_eq!(hub.take_requests(), [""; 0]);
    Ok(())
}
