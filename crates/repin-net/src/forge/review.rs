//! Labels and reviewers.

use serde::Deserialize;
use serde_json::json;

use super::api::join;
use super::{Forge, ForgeError, ForgeKind, PullRequest};
use crate::http::Method;

const NEW_LABEL_COLOUR: &str = "#cccccc";

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct User {
    id: u64,
}

impl Forge {
    /// Adds labels, and creates those that the repository lacks.
    pub async fn add_labels(
        &self,
        pull: &PullRequest,
        labels: &[String],
    ) -> Result<(), ForgeError> {
        if labels.is_empty() {
            return Ok(());
        }
        if self.kind == ForgeKind::GitLab {
            return self.edit(pull, &json!({"add_labels": labels.join(",")})).await;
        }
        let add = || async {
            let url = self.api.repository(&format!("issues/{}/labels", pull.number));
            let reply = self.api.write(Method::POST, url, &json!({"labels": labels})).await?;
            Ok::<Vec<Label>, ForgeError>(reply.json()?)
        };
        let added = add().await?;
        // Gitea passes over a label that it does not know.
        let is_missing = |name: &&String| !added.iter().any(|label| label.name == **name);
        let missing: Vec<_> = labels.iter().filter(is_missing).collect();
        if self.kind == ForgeKind::Gitea && !missing.is_empty() {
            for name in missing {
                let label = json!({"name": name, "color": NEW_LABEL_COLOUR});
                self.api.write(Method::POST, self.api.repository("labels"), &label).await?;
            }
            add().await?;
        }
        Ok(())
    }

    /// Asks users for a review. On GitHub and Gitea, `OWNER/NAME` is a team.
    pub async fn request_reviews(
        &self,
        pull: &PullRequest,
        reviewers: &[String],
    ) -> Result<(), ForgeError> {
        let names: Vec<&str> = reviewers.iter().map(|name| name.trim_start_matches('@')).collect();
        if names.is_empty() {
            return Ok(());
        }
        if self.kind == ForgeKind::GitLab {
            let mut ids = Vec::new();
            for name in names {
                let users = join(&self.api.location.api, &["users"]);
                let found = self.api.list::<User>(users, &[("username", name)], |_| true).await?;
                let unknown = || ForgeError::Refused(format!("GitLab has no user {name:?}"));
                ids.push(found.first().ok_or_else(unknown)?.id);
            }
            return self.edit(pull, &json!({"reviewer_ids": ids})).await;
        }
        let users: Vec<_> = names.iter().filter(|name| !name.contains('/')).collect();
        let teams: Vec<_> = names.iter().filter_map(|name| Some(name.split_once('/')?.1)).collect();
        let url = self.pulls(&format!("/{}/requested_reviewers", pull.number));
        self.api
            .write(Method::POST, url, &json!({"reviewers": users, "team_reviewers": teams}))
            .await
            .map(drop)
    }
}
