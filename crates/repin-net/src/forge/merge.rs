//! Asking a forge to merge a pull request once its checks and reviews allow it.

use std::str::FromStr;

use serde_json::{Value, json};

use super::api::{join, patiently};
use super::{Forge, ForgeError, ForgeKind, PullRequest};
use crate::http::Method;

const ENABLE_AUTO_MERGE: &str = "mutation($input: EnablePullRequestAutoMergeInput!) { \
                                 enablePullRequestAutoMerge(input: $input) { clientMutationId } }";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MergeMethod {
    #[default]
    Squash,
    Merge,
    /// On GitLab the project's own setting chooses between this and `Merge`.
    Rebase,
}

impl MergeMethod {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Squash => "squash",
            Self::Merge => "merge",
            Self::Rebase => "rebase",
        }
    }
}

impl FromStr for MergeMethod {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut methods = [Self::Squash, Self::Merge, Self::Rebase].into_iter();
        methods
            .find(|method| method.as_str().eq_ignore_ascii_case(name))
            .ok_or("the methods are squash, merge and rebase")
    }
}

impl Forge {
    /// Turns auto-merge on, provided that the branch's tip is `commit`. Where the base's rules ask for
    /// nothing, the forge may merge at once.
    pub async fn auto_merge(
        &self,
        pull: &PullRequest,
        commit: &str,
        method: MergeMethod,
    ) -> Result<(), ForgeError> {
        let url = self.pulls(&format!("/{}/merge", pull.number));
        let (verb, fields) = match self.kind {
            ForgeKind::GitHub if self.enable_on_github(pull, commit, method).await? => {
                return Ok(());
            }
            ForgeKind::GitHub => {
                (Method::PUT, json!({"sha": commit, "merge_method": method.as_str()}))
            }
            // Versions before 17.11 know only the longer name.
            ForgeKind::GitLab => (
                Method::PUT,
                json!({"sha": commit, "squash": method == MergeMethod::Squash,
                       "auto_merge": true, "merge_when_pipeline_succeeds": true}),
            ),
            ForgeKind::Gitea => {
                // Gitea refuses a second request, and would merge with the first one's title.
                match self.api.write(Method::DELETE, url.clone(), &json!({})).await {
                    Err(error) if error.status() != Some(404) => return Err(error),
                    _ => {}
                }
                let fields = json!({
                    "Do": method.as_str(),
                    "head_commit_id": commit,
                    "merge_when_checks_succeed": true,
                });
                (Method::POST, fields)
            }
        };
        // These are also the answers while a forge is still checking the new commit.
        let is_early = |error: &ForgeError| matches!(error.status(), Some(405 | 406 | 409 | 422));
        patiently(is_early, || self.api.write(verb.clone(), url.clone(), &fields)).await.map(drop)
    }

    /// False where GitHub declines because there is nothing to wait for.
    async fn enable_on_github(
        &self,
        pull: &PullRequest,
        commit: &str,
        method: MergeMethod,
    ) -> Result<bool, ForgeError> {
        let mut root = self.api.location.api.clone();
        root.set_path(self.api.location.api.path().trim_end_matches("/v3"));
        let input = json!({
            "pullRequestId": pull.node,
            "expectedHeadOid": commit,
            "mergeMethod": method.as_str().to_uppercase(),
        });
        let query = json!({"query": ENABLE_AUTO_MERGE, "variables": {"input": input}});
        let reply = self.api.write(Method::POST, join(&root, &["graphql"]), &query).await?;
        match reply.json::<Value>()?["errors"][0]["message"].as_str() {
            None => Ok(true),
            Some(message) if message.contains("clean status") => Ok(false),
            Some(_) => Err(reply.error().into()),
        }
    }
}
