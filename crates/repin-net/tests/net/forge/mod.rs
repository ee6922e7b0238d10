//! Forges: a real Gitea, and stand-ins for GitHub and GitLab.

mod gitea;
mod github;
mod gitlab;
mod locate;

use repin_net::Environment;
use repin_net::forge::{Forge, Location, Proposal, PullRequest};
use repin_net::http::Http;
use repin_source::RemoteUrl;

const TOKEN: &str = "forge-token";
const PROPOSAL: Proposal =
    Proposal { head: "repin/main", base: "main", title: "Update app", body: "1.0 to 1.1" };

fn environment(variables: &[(&str, &str)]) -> Environment {
    variables.iter().copied().collect()
}

/// Finds a forge on loopback by asking it.
async fn probe(remote: &str) -> Location {
    let remote = RemoteUrl::parse(remote).unwrap();
    Location::find(&Http::default(), &remote, None, None, &environment(&[])).await.unwrap()
}

async fn connect(remote: &str, token: &str) -> Forge {
    Forge::new(&Http::default(), &probe(remote).await, token.into())
}

fn numbers(pulls: &[PullRequest]) -> Vec<u64> {
    pulls.iter().map(|pull| pull.number).collect()
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}
