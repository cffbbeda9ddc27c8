//! Where a model is on the Hugging Face Hub, or on a mirror of it, and what the browser has kept of it.

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure, fail};
use crate::language::t;

pub const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_REVISION: &str = "main";
const HUB_HOSTS: [&str; 4] = ["huggingface.co", "www.huggingface.co", "hf.co", "www.hf.co"];
/// In the address of a page or a file, one of these stands between the model's name and the revision.
const VIEWS: [&str; 5] = ["tree", "commit", "blob", "resolve", "raw"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HubAddress {
    /// With no slash at its end.
    pub endpoint: String,
    /// "owner/name"
    pub repository: String,
    pub revision: String,
    /// The folder that holds config.json, with no slash at either end. Empty for the top level.
    #[serde(default)]
    pub subfolder: String,
}

/// A model that opens without a download.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CachedModel {
    pub address: HubAddress,
    pub bytes: u64,
}

/// How a model from the Hub arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetched {
    /// Whether the browser's cache now holds it.
    pub kept: bool,
    pub source: FetchedFrom,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FetchedFrom {
    Host,
    /// The cache, and the host has the same files.
    Cache,
    /// The cache, and the host could not be asked.
    CacheUnchecked,
    /// The cache, though the host has other files now.
    CacheOutdated,
}

/// "https://host/path" as its three parts.
struct Url<'a> {
    origin: &'a str,
    host: &'a str,
    path: &'a str,
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"))?;
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = !host.is_empty() && host.chars().all(|char| char.is_alphanumeric() || ".-_:[]".contains(char));
        let scheme_length = text.len() - rest.len();
        is_plain.then(|| Self { origin: &text[..scheme_length + host.len()], host, path })
    }
}

/// What the path of an address names.
struct PathParts<'a> {
    repository: &'a [&'a str],
    revision: &'a [&'a str],
    subfolder: &'a [&'a str],
}

impl<'a> PathParts<'a> {
    fn parse(parts: &'a [&'a str]) -> Self {
        let is_view = |index: usize| index + 1 < parts.len() && VIEWS.contains(&parts[index]);
        // The oldest models, such as gpt2, have no owner.
        let Some(view) = [2, 1].into_iter().find(|&index| is_view(index)) else {
            let (repository, subfolder) = parts.split_at(parts.len().min(2));
            return Self { repository, revision: &[], subfolder };
        };
        let rest = &parts[view + 1..];
        // A pull request is the revision "refs/pr/7".
        let revision_length = if rest[0] == "refs" { rest.len().min(3) } else { 1 };
        let (revision, mut subfolder) = rest.split_at(revision_length);
        let ends_in_file = !["tree", "commit"].contains(&parts[view]);
        if ends_in_file && let Some((_file, folders)) = subfolder.split_last() {
            subfolder = folders;
        }
        Self { repository: &parts[..view], revision, subfolder }
    }
}

fn is_name(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('.')
        && part.chars().all(|char| char.is_ascii_alphanumeric() || "._-".contains(char))
}

impl HubAddress {
    /// Reads "owner/name", "owner/name/subfolder", or the address of a model's page, folder or file.
    pub fn parse(model: &str, endpoint: Option<&str>, revision: Option<&str>) -> Result<Self> {
        let mut endpoint = endpoint.map(str::trim).filter(|endpoint| !endpoint.is_empty()).unwrap_or(DEFAULT_ENDPOINT);
        ensure!(
            Url::parse(endpoint).is_some(),
            InvalidInput,
            "The Hub endpoint must be an address such as {default_endpoint}.",
            default_endpoint = DEFAULT_ENDPOINT
        );
        let mut path = model.trim();
        if let Some(url) = Url::parse(path) {
            let below_endpoint = path.strip_prefix(endpoint.trim_end_matches('/')).filter(|rest| rest.starts_with('/'));
            // The Hub's own pages name a model wherever it is fetched from.
            if below_endpoint.is_none() && !HUB_HOSTS.contains(&url.host) {
                endpoint = url.origin;
            }
            path = below_endpoint.unwrap_or(url.path);
        } else if let Some((host, rest)) = path.split_once('/')
            && HUB_HOSTS.contains(&host)
        {
            path = rest;
        }

        let path = path.split(['?', '#']).next().unwrap_or_default();
        let parts: Vec<&str> = path.trim_matches('/').split('/').collect();
        if parts.len() > 2 && ["datasets", "spaces"].contains(&parts[0]) {
            fail!(InvalidInput, "That address is one of the Hub's {parts}, not one of its models.", parts = parts[0]);
        }
        let named = PathParts::parse(&parts);
        if !named.repository.iter().all(|part| is_name(part)) {
            fail!(InvalidInput, "That is not a model's name. It should look like google-bert/bert-base-uncased.");
        }

        let revision = match revision {
            Some(revision) => revision.to_owned(),
            None if named.revision.is_empty() => DEFAULT_REVISION.to_owned(),
            None => named.revision.join("/"),
        };
        let revision = revision.replace("%2F", "/").replace("%2f", "/");
        ensure!(revision.split('/').all(is_name), InvalidInput, "The revision must be a branch, a tag or a commit.");

        let endpoint = endpoint.trim_end_matches('/').to_owned();
        let address = Self { endpoint, repository: named.repository.join("/"), revision, subfolder: String::new() };
        address.in_subfolder(&named.subfolder.join("/"))
    }

    /// The same repository and revision, with the model in another folder.
    pub fn in_subfolder(self, subfolder: &str) -> Result<Self> {
        let subfolder = subfolder.trim_matches('/');
        ensure!(
            subfolder.is_empty() || subfolder.split('/').all(is_name),
            InvalidInput,
            "A subfolder's name may hold only letters, digits, dots, dashes and underscores, and cannot start with a dot."
        );
        Ok(Self { subfolder: subfolder.to_owned(), ..self })
    }

    /// The same model at another branch, tag or commit.
    pub fn at_revision(&self, revision: &str) -> Self {
        Self { revision: revision.to_owned(), ..self.clone() }
    }

    /// The address whose `url("")` is `folder`, for a model at the top level of its repository.
    pub fn of_folder(folder: &str) -> Option<Self> {
        let (start, revision) = folder.strip_suffix('/')?.rsplit_once("/resolve/")?;
        let path = Url::parse(start)?.path;
        let parts: Vec<&str> = path.split('/').collect();
        let repository = parts[parts.len().saturating_sub(2)..].join("/");
        let endpoint = start.strip_suffix(&repository)?.trim_end_matches('/').to_owned();
        let address = Self { endpoint, repository, revision: revision.replace("%2F", "/"), subfolder: String::new() };
        (address.url("") == folder).then_some(address)
    }

    pub fn host(&self) -> &str {
        Url::parse(&self.endpoint).map_or(&self.endpoint, |url| url.host)
    }

    /// Whether a revision is a commit's hash, and so never changes.
    pub fn is_commit(revision: &str) -> bool {
        revision.len() >= 7 && revision.chars().all(|char| char.is_ascii_hexdigit())
    }

    pub fn has_default_revision(&self) -> bool {
        self.revision == DEFAULT_REVISION
    }

    /// All but the endpoint, as [`parse`](Self::parse) reads it.
    pub fn name(&self) -> String {
        if self.has_default_revision() && self.subfolder.is_empty() {
            return self.repository.clone();
        }
        let page = format!("{}/tree/{}/{}", self.repository, self.escaped_revision(), self.subfolder);
        page.trim_end_matches('/').to_owned()
    }

    /// For a list of models, where two addresses must not look the same.
    pub fn label(&self) -> String {
        let mut label = self.repository.clone();
        if !self.subfolder.is_empty() {
            label += &format!("/{}", self.subfolder);
        }
        if !self.has_default_revision() {
            label = t!("{label} at {revision}", revision = self.revision, label);
        }
        if self.endpoint != DEFAULT_ENDPOINT {
            label = t!("{label} from {host}", host = self.endpoint.trim_start_matches("https://"), label);
        }
        label
    }

    /// The path of one of the model's files within its repository.
    pub fn path(&self, file: &str) -> String {
        if self.subfolder.is_empty() { file.to_owned() } else { format!("{}/{file}", self.subfolder) }
    }

    /// The address of one of the model's files. With "", what they all start with.
    pub fn url(&self, file: &str) -> String {
        format!("{}/{}/resolve/{}/{}", self.endpoint, self.repository, self.escaped_revision(), self.path(file))
    }

    fn escaped_revision(&self) -> String {
        self.revision.replace('/', "%2F")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(model: &str) -> HubAddress {
        HubAddress::parse(model, None, None).unwrap()
    }

    #[test]
    fn every_way_to_name_a_model_leads_to_its_folder_and_survives_a_link() {
        for (model, folder) in [
            ("hf.co/a/b", "a/b/resolve/main/"),
            ("www.huggingface.co/a/b?library=transformers", "a/b/resolve/main/"),
            ("hf.co/gpt2", "gpt2/resolve/main/"),
            ("https://hf.co/gpt2/tree/v1", "gpt2/resolve/v1/"),
            ("a/tree", "a/tree/resolve/main/"),
            ("a/b/text_encoder", "a/b/resolve/main/text_encoder/"),
            ("https://huggingface.co/a/b/tree/v2/runs/checkpoint-500", "a/b/resolve/v2/runs/checkpoint-500/"),
            ("https://huggingface.co/a/b/blob/main/encoder/config.json", "a/b/resolve/main/encoder/"),
            ("hf.co/a/b/resolve/main/model.safetensors?download=true", "a/b/resolve/main/"),
            ("hf.co/a/b/tree/refs%2Fpr%2F7/encoder", "a/b/resolve/refs%2Fpr%2F7/encoder/"),
            ("hf.co/a/b/tree/refs/pr/7", "a/b/resolve/refs%2Fpr%2F7/"),
            ("hf.co/a/b/commit/0a1b2c", "a/b/resolve/0a1b2c/"),
        ] {
            let address = parse(model);
            assert_eq!(address.url(""), format!("{DEFAULT_ENDPOINT}/{folder}"), "{model}");
            assert_eq!(parse(&address.name()), address, "{model}");
        }
    }

    #[test]
    fn what_is_no_model_is_refused() {
        for model in ["hf.co/datasets/a/b", "https://hf.co/spaces/a/b", "a/b/../c", "a/b/tree/main/.git", "hf.co/"] {
            assert_eq!(HubAddress::parse(model, None, None).unwrap_err().code(), "invalid-input", "{model}");
        }
    }

    #[test]
    fn a_mirror_may_have_a_path_of_its_own() {
        let address = HubAddress::parse("http://localhost:1/hub/a/b", Some("http://localhost:1/hub/"), None).unwrap();
        assert_eq!(address.url("f"), "http://localhost:1/hub/a/b/resolve/main/f");
        assert_eq!(HubAddress::of_folder(&address.url("")), Some(address));
    }

    #[test]
    fn different_addresses_have_different_labels() {
        let models = ["a/b", "a/b/c", "a/b/tree/c", "http://localhost:1/a/b", "http://localhost:2/a/b"];
        let labels: std::collections::BTreeSet<String> = models.iter().map(|model| parse(model).label()).collect();
        assert_eq!(labels.len(), models.len());
    }
}
