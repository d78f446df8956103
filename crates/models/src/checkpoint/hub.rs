//! Files from Hugging Face, through the cache that its other clients use.

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, iter, thread};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientBuilder, HFError, HFRepositorySync, RepoTypeModel};

use super::open::HubId;
use super::{Bytes, CONFIG, Checkpoint, Files, Observer, OpenOptions, Stage};
use crate::{Error, Result};

/// How long the hub has for its first answer about a file. The client itself would wait for minutes.
const PATIENCE: Duration = Duration::from_secs(10);

/// How long a download may then go without a byte.
const STALL: Duration = Duration::from_secs(30);

type Repository = HFRepositorySync<RepoTypeModel>;

impl OpenOptions {
    pub(super) fn download(&self, id: &HubId<'_>) -> Result<Checkpoint> {
        let fail = |problem| Error::file(id.whole, format!("is no file or folder, and {problem}"));
        let repository = self.repository(id).map_err(|error| fail(explain(&error)))?;
        let first = id.gguf.unwrap_or(CONFIG);
        let cached = repository.download_file().filename(first).local_files_only(true).send();

        let offline = self.offline.unwrap_or_else(|| {
            let value = env::var("HF_HUB_OFFLINE").unwrap_or_default().to_ascii_lowercase();
            matches!(value.as_str(), "1" | "true" | "yes" | "on")
        });
        let fetched = match offline {
            true => Err("is not in the cache, and the hub is set to offline".into()),
            false => fetch(&repository, first, None, &self.observer)
                .and_then(|fetched| fetched.map_err(|error| explain(&error))),
        };
        let unreachable = fetched.as_ref().err().cloned();
        let path = fetched.or_else(|problem| cached.map_err(|_| fail(problem)))?;

        if id.gguf.is_some() {
            let bytes = Bytes::map(&path).map_err(|error| Error::file(&path, error))?;
            return Checkpoint::of_gguf(id.whole.into(), bytes);
        }
        let snapshot = path.parent().unwrap_or(&path).into();
        let observer = self.observer.clone();
        let hub = Hub { id: id.whole.into(), repository, snapshot, unreachable, observer };
        Ok(Checkpoint::of_files(id.whole.into(), hub))
    }

    fn repository(&self, id: &HubId<'_>) -> Result<Repository, HFError> {
        let agent = concat!("lanefold/", env!("CARGO_PKG_VERSION"));
        let http = reqwest::Client::builder().user_agent(agent).read_timeout(STALL).build()?;
        let mut client = HFClientBuilder::new().client(http).retry_max_attempts(2);
        if let Some(endpoint) = &self.endpoint {
            client = client.endpoint(endpoint);
        }
        if let Some(folder) = &self.cache_dir {
            client = client.cache_dir(folder);
        }
        Ok(client.build_sync()?.model(id.owner, id.name))
    }
}

/// One commit of a repository, so that a push between two downloads cannot mix two models.
struct Hub {
    id: PathBuf,
    repository: Repository,
    /// The cache's folder for the commit, and named after it.
    snapshot: PathBuf,
    /// Why only the cache can be used, if so.
    unreachable: Option<String>,
    observer: Observer,
}

impl Hub {
    /// The empty file by which the cache remembers that the commit has no such file.
    fn absence(&self, name: &str) -> Option<PathBuf> {
        let (root, commit) = (self.snapshot.parent()?.parent()?, self.snapshot.file_name()?);
        Some(root.join(".no_exist").join(commit).join(name))
    }

    /// A download of a whole repository leaves a listing of the commit's files instead.
    fn is_unlisted(&self, name: &str) -> bool {
        let listed = || {
            let (root, commit) = (self.snapshot.parent()?.parent()?, self.snapshot.file_name()?);
            let text = fs::read(root.join("trees").join(commit).with_extension("json")).ok()?;
            let listing: serde_json::Value = serde_json::from_slice(&text).ok()?;
            let files = listing["files"].as_object().filter(|_| listing["format_version"] == 1)?;
            Some(files.contains_key(name))
        };
        listed() == Some(false)
    }

    fn locate(&self, name: &str) -> Result<Option<PathBuf>, String> {
        let (cached, absence) = (self.snapshot.join(name), self.absence(name));
        if cached.exists() {
            return Ok(Some(cached));
        } else if absence.as_deref().is_some_and(Path::exists) || self.is_unlisted(name) {
            return Ok(None);
        } else if let Some(problem) = &self.unreachable {
            // To guess that the file does not exist could change the model's output.
            return Err(problem.clone());
        }
        let commit = self.snapshot.file_name().map(|name| name.to_string_lossy().into_owned());
        match fetch(&self.repository, name, commit, &self.observer)? {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => {
                // The client notes this only if the answer names the commit, which a mirror's may not.
                if let Some((folder, file)) =
                    absence.as_ref().and_then(|it| Some((it.parent()?, it)))
                {
                    let _ = fs::create_dir_all(folder).and_then(|()| fs::write(file, ""));
                }
                Ok(None)
            }
            Err(error) => Err(explain(&error)),
        }
    }
}

impl Files for Hub {
    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.locate(name).map_err(|problem| Error::file(self.id.join(name), problem))?;
        path.map(|path| Bytes::map(&path).map_err(|error| Error::file(&path, error))).transpose()
    }
}

/// Gives the client's result for `name` at a commit or the newest, unless the hub stays silent.
fn fetch(
    repository: &Repository,
    name: &str,
    commit: Option<String>,
    observer: &Observer,
) -> Result<Result<PathBuf, HFError>, String> {
    let (answer, answered) = mpsc::channel();
    let reporter = Reporter { name: name.into(), observer: observer.clone(), answer };
    let (repository, name) = (repository.clone(), name.to_owned());
    let fetch = move || {
        repository.download_file().filename(name).maybe_revision(commit).progress(reporter).send()
    };
    let fetching = thread::Builder::new().spawn(fetch).map_err(|error| error.to_string())?;
    if answered.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
        return Err(format!("cannot be downloaded: the hub gave no answer in {PATIENCE:?}"));
    }
    fetching.join().map_err(|_| "cannot be downloaded: the hub's client failed".into())
}

/// Continues a sentence about a file or a repository.
fn explain(error: &HFError) -> String {
    match error {
        HFError::EntryNotFound { path, .. } => format!("the hub has no {path} under that id"),
        HFError::AuthRequired { .. } | HFError::Forbidden { .. } => {
            "the hub refuses it: check the id, or set HF_TOKEN if the model is gated".into()
        }
        HFError::Request { source, url } => {
            let causes = iter::successors(source.source(), |&cause| cause.source());
            let cause = causes.last().map_or_else(|| source.to_string(), ToString::to_string);
            let url = url.as_deref().unwrap_or("the hub");
            format!("cannot be downloaded: the connection to {url} failed: {cause}")
        }
        error => format!("cannot be downloaded: {error}"),
    }
}

/// Passes the client's events on as [`Progress`](super::Progress).
struct Reporter {
    name: String,
    observer: Observer,
    answer: mpsc::Sender<()>,
}

impl ProgressHandler for Reporter {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        let report = |done, total| self.observer.report(Stage::Download, &self.name, done, total);
        match event {
            DownloadEvent::Start { total_bytes, .. } => {
                // Nobody listens after the deadline.
                let _ = self.answer.send(());
                report(0, *total_bytes);
            }
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| report(file.bytes_completed, file.total_bytes));
            }
            DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. } => {
                report(*bytes_completed, *total_bytes);
            }
            DownloadEvent::Complete => {}
        }
    }
}
