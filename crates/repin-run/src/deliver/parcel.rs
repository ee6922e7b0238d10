//! A plan as delivery sees it: one parcel for each branch.

use std::collections::BTreeSet;
use std::sync::Arc;

use repin_git::{Commit, CommitSpec};
use repin_plan::Plan;
use repin_source::{Edit, TreePath};

#[derive(Default)]
pub struct Shipment {
    pub parcels: Vec<Parcel>,
    /// The push branches that the plan speaks for, whether or not it has changes for them.
    pub push_branches: Vec<String>,
    /// Whether any change would go by pull request. If not, those that are open are left alone.
    pub proposes: bool,
    /// The images for which nothing could be decided, as when their registry is down.
    pub undecided: Vec<String>,
    /// As [`Plan::tags`].
    pub tags: BTreeSet<(String, Arc<str>)>,
    /// As [`Plan::unserved`].
    pub unserved: BTreeSet<TreePath>,
    /// Says of each pin that outranks all that its registry lists that it stays.
    pub downgrades: Vec<String>,
    /// Branches, each with why some of its changes had to be left out.
    pub failures: Vec<(String, String)>,
}

/// One commit, and where it goes.
pub struct Parcel {
    pub branch: String,
    /// In order of path.
    pub edits: Vec<Edit>,
    /// Each image, with the tag and digest that it would get.
    pub tags: Vec<(String, String)>,
    pub commit: CommitSpec,
    /// Flux's `SOURCE:DESTINATION`, pushed after the branch.
    pub refspecs: Vec<String>,
    pub push_options: Vec<String>,
    pub offer: Option<Offer>,
}

/// What a pull request says.
pub struct Offer {
    pub title: String,
    /// The part of the plan that it holds.
    pub plan: Plan,
}

impl Shipment {
    /// Whether no file that the commit changes has an unserved pin.
    pub(super) fn serves(&self, commit: &Commit) -> bool {
        commit.files.iter().all(|file| !self.unserved.contains(&file.path))
    }

    /// The parcel's updates that the tree of this shipment neither has nor would get.
    pub(super) fn lacking(&self, parcel: &Parcel) -> Vec<String> {
        let each = parcel.tags.iter().filter_map(|(image, version)| {
            let tag = version.split('@').next()?;
            (!self.tags.contains(&(image.clone(), tag.into()))).then(|| format!("{image}:{tag}"))
        });
        each.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(super) fn parcel(&self, branch: &str) -> Option<&Parcel> {
        self.parcels.iter().find(|parcel| parcel.branch == branch)
    }
}

/// How the branches of pull requests into `base` start, unless the user names one.
pub(super) fn pull_prefix(base: &str) -> String {
    format!("repin/{base}/")
}
