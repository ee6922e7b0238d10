//! A pass that ends in Git. The command line, `serve` and the controller all deliver through here.

use std::collections::BTreeSet;
use std::sync::Arc;

use repin_git::{Advance, CommitKind, CommitSpec, Oid, OnConflict, PrivateKey, Upstream};
use repin_plan::{Deliver, Plan};
use repin_source::Diagnostic;

use super::pack::{Packing, commit_spec, tag};
use super::push::{Destination, push};
use super::{Delivered, Delivery, DeliveryError, Per, PullOptions, State};
use crate::{Job, Pass, Planned, RunError};

/// Has the last word on the commit of a plan.
pub type Amend = Arc<dyn Fn(&Plan, CommitSpec) -> Result<CommitSpec, Diagnostic> + Send + Sync>;

/// How changes reach the remote.
#[derive(Clone)]
pub struct Shipping {
    /// The way for updates whose rule names none.
    pub mode: Deliver,
    pub per: Per,
    /// Where those updates go. It beats an automation's.
    pub push_branch: Option<String>,
    pub push_options: Vec<String>,
    /// With `None`, Git's configuration says whether to sign.
    pub signing_key: Option<PrivateKey>,
    pub amend: Option<Amend>,
    pub pulls: PullOptions,
}

impl Shipping {
    /// A plain push.
    pub fn new(pulls: PullOptions) -> Self {
        let (per, push_branch, push_options, signing_key, amend) = Default::default();
        Self { mode: Deliver::Push, per, push_branch, push_options, signing_key, amend, pulls }
    }
}

impl Pass<'_> {
    /// The commit that is checked out, which [`Pass::commit`] plans from.
    pub fn head(&self) -> Result<Oid, RunError> {
        self.workspace.git()?;
        Ok(self.workspace.head.commit.clone().ok_or(DeliveryError::NoCommit)?)
    }

    /// Fetches the commit that [`Pass::push`] would plan from.
    pub fn tip(&self, shipping: &Shipping) -> Result<Oid, RunError> {
        Ok(self.destination(shipping)?.fetch()?.0)
    }

    /// Plans from `HEAD`, and commits to what is checked out.
    pub fn commit(
        &mut self,
        signing_key: Option<&PrivateKey>,
    ) -> Result<(Planned, Delivered), RunError> {
        let (repository, head, parent) =
            (self.workspace.git()?, &self.workspace.head, self.head()?);
        let planned = self.plan(Some(&parent))?;
        if planned.plan.edits.is_empty() {
            return Ok((planned, Delivered::default()));
        }
        let spec = commit_spec(&planned.plan, &self.job, signing_key)?;
        let commit = repository.commit(&parent, &planned.plan.edits, &spec)?;
        let overridden = match repository.advance(head, &commit, OnConflict::KeepLocal)? {
            Advance::Moved { overridden } => overridden,
            Advance::Stayed(obstacle) => return Err(DeliveryError::Checkout(obstacle).into()),
        };
        let mut delivery =
            Delivery::new(head.branch.as_deref().unwrap_or("HEAD"), State::Committed).at(&commit);
        let note = |file| format!("your uncommitted edit of {file} is kept, and hides this change");
        delivery.notes.extend(overridden.into_iter().map(note));
        Ok((planned, Delivered { branches: vec![delivery], checkout: None }))
    }

    /// Fetches, plans from the remote's tip, and pushes or opens pull requests. It blocks, so call it
    /// outside of any async task.
    pub fn push(&mut self, shipping: &Shipping) -> Result<(Planned, Delivered), RunError> {
        let (destination, job) = (self.destination(shipping)?, self.job.clone());
        let packing =
            Packing { shipping, job: &job, base: &destination.base, scope: &destination.scope };
        push(&destination, self.scanner, |commit, like| {
            let mut planned = self.plan(Some(commit))?;
            if let Some(like) = like {
                let wanted = BTreeSet::from_iter(&like.tags);
                let mut part = planned.plan.only(&planned.survey, |one| wanted.contains(&tag(one)));
                part.tags = planned.plan.tags;
                planned.plan = part;
            }
            let shipment = packing.pack(&planned.survey, &planned.plan)?;
            Ok((planned, shipment))
        })
    }

    fn destination(&self, shipping: &Shipping) -> Result<Destination, RunError> {
        let repository = self.workspace.git()?.clone();
        let branch = self.workspace.head.branch.as_ref().ok_or(DeliveryError::Detached)?;
        let Upstream { remote, branch: base } =
            repository.upstream(branch)?.ok_or(DeliveryError::NoRemote)?;
        // The workspace's own copy may have been given a time limit.
        let own = self.workspace.remotes.iter().find(|own| own.name() == remote.name());
        Ok(Destination {
            repository,
            remote: own.cloned().unwrap_or(remote),
            base,
            push_branches: shipping.push_branch.iter().cloned().collect(),
            scope: self.scope(),
            kind: self.job.commit_kind(),
            pulls: shipping.pulls.clone(),
        })
    }

    /// The same text for all runs that decide the same pins. Its hash is stored, so it must not change.
    fn scope(&self) -> String {
        let options = &self.options;
        let paths =
            options.paths.iter().filter(|_| !options.paths.iter().any(|path| path.is_root()));
        let mut words: Vec<String> = paths.map(|path| format!("path {path}")).collect();
        let mut add = |label: &str, names: &[String]| {
            words.extend(names.iter().map(|name| format!("{label} {name}")))
        };
        // Live Applications come and go, and their pull request stays the same one.
        if options.applications.is_none() {
            add("in", &options.within);
        }
        add(
            "automation",
            &Vec::from_iter(options.live.as_ref().map(|live| live.automation.clone())),
        );
        match &self.job {
            Job::Update => {}
            Job::Set { images, within } => {
                // Without the tags, so that another tag takes the place of the first.
                let name = |image: &String| repin_policy::Reference::split(image).name.to_owned();
                add("set", &images.iter().map(name).collect::<Vec<_>>());
                add("to", within);
            }
            Job::Promote { from, to, images } => {
                add("from", std::slice::from_ref(from));
                add("to", to);
                add("image", images);
            }
            Job::PromoteFrom { revision, images } => {
                add("revision", std::slice::from_ref(revision));
                add("image", images);
            }
        }
        words.sort();
        words.dedup();
        words.join("\n")
    }
}

impl Job {
    pub(super) fn commit_kind(&self) -> CommitKind {
        if matches!(self, Self::Update) { CommitKind::Update } else { CommitKind::Change }
    }
}
