//! Where a model is on the Hugging Face Hub, or on a mirror of it.

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure, fail};

pub const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HubAddress {
    /// With no slash at its end.
    pub endpoint: String,
    /// "owner/name"
    pub repository: String,
    pub revision: String,
}

/// "https://host/path" as ("https://host", "path").
fn split_origin(address: &str) -> Option<(&str, &str)> {
    let rest = address.strip_prefix("https://").or_else(|| address.strip_prefix("http://"))?;
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let plain = !host.is_empty() && host.chars().all(|char| char.is_alphanumeric() || ".-_:[]".contains(char));
    plain.then(|| (&address[..address.len() - rest.len() + host.len()], path))
}

fn is_name(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('.')
        && part.chars().all(|char| char.is_ascii_alphanumeric() || "._-".contains(char))
}

impl HubAddress {
    /// Reads "owner/name", or the address of a model's page or of one of its files.
    pub fn parse(model: &str, endpoint: Option<&str>, revision: Option<&str>) -> Result<Self> {
        let mut endpoint = endpoint.map(str::trim).filter(|endpoint| !endpoint.is_empty()).unwrap_or(DEFAULT_ENDPOINT);
        ensure!(
            split_origin(endpoint).is_some(),
            InvalidInput,
            "The Hub endpoint must be an address such as {DEFAULT_ENDPOINT}."
        );
        let mut path = model.trim();
        if let Some((origin, rest)) = split_origin(path) {
            // The Hub's own pages name a model wherever it is fetched from.
            if !["//huggingface.co", "//www.huggingface.co", "//hf.co"].iter().any(|host| origin.ends_with(host)) {
                endpoint = origin;
            }
            path = rest;
        }
        let path =
            path.split(['?', '#']).next().unwrap_or_default().trim_start_matches("huggingface.co/").trim_matches('/');
        let parts: Vec<&str> = path.split('/').collect();
        let (repository, named_revision) = match parts[..] {
            [_] | [_, _] => (&parts[..], None),
            [_, _, "tree" | "blob" | "resolve", revision, ..] => (&parts[..2], Some(revision)),
            _ => (&[""][..], None),
        };
        if !repository.iter().all(|part| is_name(part)) {
            fail!(InvalidInput, "That is not a model's name. It should look like google-bert/bert-base-uncased.");
        }
        let revision = revision.or(named_revision).unwrap_or("main").replace("%2F", "/");
        ensure!(revision.split('/').all(is_name), InvalidInput, "The revision must be a branch, a tag or a commit.");
        Ok(Self { endpoint: endpoint.trim_end_matches('/').to_owned(), repository: repository.join("/"), revision })
    }

    pub fn host(&self) -> &str {
        split_origin(&self.endpoint).and_then(|(origin, _)| origin.split("//").nth(1)).unwrap_or(&self.endpoint)
    }

    /// The address of one of the model's files. With "", what they all start with.
    pub fn url(&self, file: &str) -> String {
        format!("{}/{}/resolve/{}/{file}", self.endpoint, self.repository, self.revision.replace('/', "%2F"))
    }
}
