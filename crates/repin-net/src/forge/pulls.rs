//! Finding, opening, changing and closing pull requests.

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::patiently;
use super::{Forge, ForgeError, ForgeKind};
use crate::http::{Method, Url};

/// Gitea cannot list one branch's pull requests, so this many of the latest closed ones are searched.
const MAX_CLOSED_SEARCHED: usize = 1000;

/// The forges refuse or shorten a title of about 255.
const MAX_TITLE_CHARACTERS: usize = 250;

/// A pull request from a branch of the repository itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    /// Its page.
    pub url: String,
    pub title: String,
    pub body: String,
    pub head: String,
    pub base: String,
    pub is_merged: bool,
    /// Its name in GitHub's GraphQL API.
    pub(super) node: Option<String>,
}

/// What a pull request should say.
#[derive(Clone, Copy, Debug)]
pub struct Proposal<'a> {
    pub head: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    /// At most [`MAX_BODY_BYTES`](super::MAX_BODY_BYTES).
    pub body: &'a str,
}

/// A pull request as any of the forges sends it.
#[derive(Deserialize)]
struct Wire {
    #[serde(alias = "iid")]
    number: u64,
    #[serde(alias = "web_url")]
    html_url: String,
    title: String,
    #[serde(alias = "description")]
    body: Option<String>,
    state: String,
    merged_at: Option<String>,
    node_id: Option<String>,
    #[serde(flatten)]
    branches: WireBranches,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum WireBranches {
    Nested {
        head: Side,
        base: Side,
    },
    Flat {
        source_branch: String,
        target_branch: String,
        source_project_id: Option<u64>,
        target_project_id: u64,
    },
}

#[derive(Deserialize)]
struct Side {
    r#ref: String,
    label: Option<String>,
    /// `None` once a fork is deleted.
    repo: Option<Project>,
}

#[derive(Deserialize, PartialEq)]
struct Project {
    id: u64,
}

impl Wire {
    /// The head and base. `None` for a fork's branch, which anyone can give any name.
    fn branches(&self) -> Option<(&str, &str)> {
        match &self.branches {
            WireBranches::Nested { head, base } => {
                // Once a branch is deleted, only Gitea's label still names it.
                let label = head.label.as_deref().filter(|_| head.r#ref.starts_with("refs/pull/"));
                (head.repo == base.repo).then_some((label.unwrap_or(&head.r#ref), &base.r#ref))
            }
            WireBranches::Flat {
                source_branch,
                target_branch,
                source_project_id,
                target_project_id,
            } => (*source_project_id == Some(*target_project_id))
                .then_some((source_branch, target_branch)),
        }
    }

    fn is_closed(&self) -> bool {
        matches!(self.state.as_str(), "closed" | "merged")
    }

    fn into_own(self) -> Option<PullRequest> {
        let (head, base) = self.branches().map(|(head, base)| (head.into(), base.into()))?;
        Some(PullRequest {
            number: self.number,
            url: self.html_url,
            title: self.title,
            body: self.body.unwrap_or_default(),
            head,
            base,
            is_merged: self.state == "merged" || self.merged_at.is_some(),
            node: self.node_id,
        })
    }
}

impl Forge {
    /// The open pull requests into `base`, oldest first.
    pub async fn open(&self, base: &str) -> Result<Vec<PullRequest>, ForgeError> {
        let query = match self.kind {
            ForgeKind::GitHub => [("state", "open"), ("base", base)],
            ForgeKind::GitLab => [("state", "opened"), ("target_branch", base)],
            ForgeKind::Gitea => [("state", "open"), ("base_branch", base)],
        };
        let mut pulls = self.list(&query, base, |_| false).await?;
        pulls.sort_by_key(|pull| pull.number);
        pulls.dedup_by_key(|pull| pull.number);
        Ok(pulls)
    }

    /// The latest closed or merged pull requests of these branches into `base`, newest first.
    pub async fn closed(&self, base: &str, heads: &[&str]) -> Result<Vec<PullRequest>, ForgeError> {
        let mut pulls = Vec::new();
        if self.kind == ForgeKind::Gitea && !heads.is_empty() {
            let has =
                |seen: &[Wire], head| seen.iter().any(|wire| wire.branches() == Some((head, base)));
            let is_enough = |seen: &[Wire]| {
                seen.len() >= MAX_CLOSED_SEARCHED || heads.iter().all(|head| has(seen, head))
            };
            let query = [("state", "closed"), ("base_branch", base), ("sort", "recentupdate")];
            pulls = self.list(&query, base, is_enough).await?;
        }
        for head in heads.iter().filter(|_| self.kind != ForgeKind::Gitea) {
            let owner = self.api.location.repository.split('/').next().unwrap_or_default();
            let qualified = format!("{owner}:{head}");
            let query = match self.kind {
                ForgeKind::GitLab => {
                    [("state", "all"), ("target_branch", base), ("source_branch", head)]
                }
                _ => [("state", "closed"), ("base", base), ("head", &qualified)],
            };
            let listed = self.api.list::<Wire>(self.pulls(""), &query, |_| true).await?;
            let closed = listed.into_iter().filter(Wire::is_closed);
            pulls.extend(closed.filter_map(Wire::into_own));
        }
        pulls.retain(|pull| heads.contains(&pull.head.as_str()));
        pulls.sort_by_key(|pull| std::cmp::Reverse(pull.number));
        Ok(pulls)
    }

    async fn list(
        &self,
        query: &[(&str, &str)],
        base: &str,
        is_enough: impl Fn(&[Wire]) -> bool,
    ) -> Result<Vec<PullRequest>, ForgeError> {
        // Gitea shows none of a repository's pull requests until it has handled its first push.
        let is_early =
            |error: &ForgeError| self.kind == ForgeKind::Gitea && error.status() == Some(404);
        let listed =
            patiently(is_early, || self.api.list(self.pulls(""), query, &is_enough)).await?;
        Ok(listed.into_iter().filter_map(Wire::into_own).filter(|pull| pull.base == base).collect())
    }

    /// Opens a pull request, or returns the one that its branch has: there is never a second.
    pub async fn create(&self, proposal: Proposal<'_>) -> Result<PullRequest, ForgeError> {
        let mut fields = self.text(proposal.title, proposal.body);
        let names = if self.kind == ForgeKind::GitLab {
            ["source_branch", "target_branch"]
        } else {
            ["head", "base"]
        };
        (fields[names[0]], fields[names[1]]) = (proposal.head.into(), proposal.base.into());
        let first = || async {
            let open = self.open(proposal.base).await?;
            Ok::<_, ForgeError>(open.into_iter().find(|pull| pull.head == proposal.head))
        };
        // Until a forge has handled the push, it may not know the branch.
        let is_early = |error: &ForgeError| match error.status() {
            Some(404) => self.kind == ForgeKind::Gitea,
            Some(400) => {
                self.kind == ForgeKind::GitLab && error.to_string().contains("source_branch")
            }
            _ => error.is_transient(),
        };
        let attempt = || async {
            match self.api.write(Method::POST, self.pulls(""), &fields).await {
                Ok(reply) => Ok(reply
                    .json::<Wire>()?
                    .into_own()
                    .ok_or_else(|| reply.malformed("it is of a fork"))?),
                // A duplicate is refused, and a request that timed out may have worked.
                Err(error) => first().await?.ok_or(error),
            }
        };
        let created = patiently(is_early, attempt).await?;
        // Gitea checks for a duplicate before it writes, so two runs at once can both get through.
        if self.kind == ForgeKind::Gitea
            && let Some(earlier) = first().await?.filter(|earlier| earlier.number < created.number)
        {
            self.close(&created, &format!("A duplicate of #{}.", earlier.number)).await?;
            return Ok(earlier);
        }
        Ok(created)
    }

    pub async fn update(
        &self,
        pull: &PullRequest,
        title: &str,
        body: &str,
    ) -> Result<(), ForgeError> {
        self.edit(pull, &self.text(title, body)).await
    }

    /// Closes a pull request with `reason` in place of its body, in one step. So one that is closed
    /// with its body intact was closed by a person.
    pub async fn close(&self, pull: &PullRequest, reason: &str) -> Result<(), ForgeError> {
        let mut fields = self.text(&pull.title, reason);
        match self.kind {
            ForgeKind::GitLab => fields["state_event"] = "close".into(),
            ForgeKind::GitHub | ForgeKind::Gitea => fields["state"] = "closed".into(),
        }
        self.edit(pull, &fields).await
    }

    /// Closes a pull request whose branch was just deleted, unless the forge does so itself.
    ///
    /// Gitea does, in the background, and would then also close any newer pull request from a branch of
    /// that name. So this waits until it is done.
    pub async fn close_orphan(&self, pull: &PullRequest, reason: &str) -> Result<(), ForgeError> {
        let is_closed = || async {
            let wire: Wire = self.api.get(self.pulls(&format!("/{}", pull.number))).await?;
            if wire.is_closed() { Ok(()) } else { Err(ForgeError::Refused("it is open".into())) }
        };
        let is_early = |error: &ForgeError| {
            self.kind == ForgeKind::Gitea && matches!(error, ForgeError::Refused(_))
        };
        match patiently(is_early, is_closed).await {
            Ok(()) => Ok(()),
            Err(_) => self.close(pull, reason).await,
        }
    }

    pub async fn comment(&self, pull: &PullRequest, text: &str) -> Result<(), ForgeError> {
        let url = match self.kind {
            ForgeKind::GitLab => self.pulls(&format!("/{}/notes", pull.number)),
            ForgeKind::GitHub | ForgeKind::Gitea => {
                self.api.repository(&format!("issues/{}/comments", pull.number))
            }
        };
        self.api.write(Method::POST, url, &json!({"body": self.inert(text)})).await.map(drop)
    }

    pub(super) async fn edit(&self, pull: &PullRequest, fields: &Value) -> Result<(), ForgeError> {
        let method = if self.kind == ForgeKind::GitLab { Method::PUT } else { Method::PATCH };
        self.api.write(method, self.pulls(&format!("/{}", pull.number)), fields).await.map(drop)
    }

    /// The address of the pull requests, and then `rest`.
    pub(super) fn pulls(&self, rest: &str) -> Url {
        let collection = if self.kind == ForgeKind::GitLab { "merge_requests" } else { "pulls" };
        self.api.repository(&format!("{collection}{rest}"))
    }

    fn text(&self, title: &str, body: &str) -> Value {
        let title: String = title.chars().take(MAX_TITLE_CHARACTERS).collect();
        let name = if self.kind == ForgeKind::GitLab { "description" } else { "body" };
        json!({"title": title, name: self.inert(body)})
    }

    /// GitLab runs a line that starts with a slash as a command, such as `/merge`.
    fn inert(&self, text: &str) -> String {
        if self.kind != ForgeKind::GitLab {
            return text.into();
        }
        let escape =
            |line: &'_ str| format!("{}{line}", if line.starts_with('/') { "\\" } else { "" });
        text.replace('\r', "").split_inclusive('\n').map(escape).collect()
    }
}
