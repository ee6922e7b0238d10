//! A pull request's life: opened, kept up to date, and closed when it is no longer needed.

use std::collections::BTreeSet;

use repin_git::{Commit, CommitKind, Login, Oid, Pushed, RefUpdate, Tips};
use repin_net::Environment;
use repin_net::forge::{
    Forge, ForgeError, ForgeKind, Location, MergeMethod, Proposal, PullRequest,
};
use repin_net::http::{Http, Url};
use repin_plan::Change;
use secrecy::SecretString;
use tokio::runtime::Handle;

use super::DeliveryError;
use super::branch::Branch;
use super::markdown::{Links, markdown};
use super::marker::{Marker, hash};
use super::outcome::{Delivery, State};
use super::parcel::{Offer, Parcel, Shipment};
use super::push::Destination;
use crate::Scanner;

const NOT_NEEDED: &str = "These updates are no longer needed, so repin closes this.";

/// How to reach the forge, and what to ask of it.
#[derive(Clone)]
pub struct PullOptions {
    /// Of a runtime with threads of its own.
    pub runtime: Handle,
    pub http: Http,
    /// Where tokens are looked for.
    pub environment: Environment,
    pub forge: Option<ForgeKind>,
    pub forge_url: Option<Url>,
    /// Beats any in the environment.
    pub token: Option<SecretString>,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
    pub auto_merge: Option<MergeMethod>,
}

impl PullOptions {
    /// Finds the forge from the remote, and its token in this process's environment.
    pub fn new(runtime: Handle) -> Self {
        let (http, environment, forge, forge_url, token, labels, reviewers, auto_merge) =
            Default::default();
        Self { runtime, http, environment, forge, forge_url, token, labels, reviewers, auto_merge }
    }
}

/// The pull requests into the base, as they were after the fetch.
pub(super) struct Pulls<'a> {
    destination: &'a Destination,
    scanner: &'a dyn Scanner,
    forge: Forge,
    open: Vec<PullRequest>,
    /// Of the branches that have an offer and no open pull request.
    closed: Vec<PullRequest>,
}

impl<'a> Pulls<'a> {
    pub fn survey(
        destination: &'a Destination,
        scanner: &'a dyn Scanner,
        shipment: &Shipment,
    ) -> Result<Self, DeliveryError> {
        let forge = connect(destination)?;
        let runtime = &destination.pulls.runtime;
        let open = runtime.block_on(forge.open(&destination.base))?;
        let taken: BTreeSet<&str> = open.iter().map(|pull| pull.head.as_str()).collect();
        let offered = shipment.parcels.iter().filter(|parcel| parcel.offer.is_some());
        let new: Vec<&str> = offered
            .map(|parcel| parcel.branch.as_str())
            .filter(|head| !taken.contains(head))
            .collect();
        let closed = runtime.block_on(forge.closed(&destination.base, &new))?;
        Ok(Self { destination, scanner, forge, open, closed })
    }

    pub fn open_for(&self, branch: &str) -> Option<&PullRequest> {
        self.open.iter().find(|pull| pull.head == branch)
    }

    /// Says so if a person closed pull requests for all of the parcel's tags. Whoever runs `set` or
    /// `promote` is asking again.
    pub fn declined(&self, parcel: &Parcel) -> Option<Delivery> {
        parcel.offer.as_ref().filter(|_| self.destination.kind == CommitKind::Update)?;
        let wanted = Marker::new("", &parcel.tags).tags;
        let closed =
            self.closed.iter().filter(|pull| pull.head == parcel.branch && !pull.is_merged);
        let refused: Vec<_> =
            closed.filter_map(|pull| Some((pull, Marker::read(&pull.body)?.tags))).collect();
        let (latest, _) = refused.iter().find(|(_, tags)| !tags.is_disjoint(&wanted))?;
        let is_refused = |tag| refused.iter().any(|(_, tags)| tags.contains(tag));
        wanted
            .iter()
            .all(is_refused)
            .then(|| Delivery::new(&parcel.branch, State::Declined).of(latest))
    }

    /// Whether the plan has an answer for every image that the branch's pull request offers.
    pub fn is_decided(&self, branch: &str, shipment: &Shipment) -> bool {
        let marker = self.open_for(branch).and_then(|pull| Marker::read(&pull.body));
        marker.is_none_or(|marker| marker.tags_of(&shipment.undecided).is_empty())
    }

    /// Opens or updates the pull request of a branch that has been pushed.
    pub fn propose(
        &self,
        mut delivery: Delivery,
        branch: &Branch,
        offer: &Offer,
        shipment: &Shipment,
    ) -> Delivery {
        let result = self.sync(&mut delivery, branch, offer, shipment);
        delivery
            .errors
            .extend(result.err().map(|error| format!("the pull request is not complete: {error}")));
        delivery
    }

    fn sync(
        &self,
        delivery: &mut Delivery,
        branch: &Branch,
        offer: &Offer,
        shipment: &Shipment,
    ) -> Result<(), ForgeError> {
        let Destination { base, scope, pulls: options, .. } = self.destination;
        let open = self.open_for(&branch.name);
        let sent = open.and_then(|pull| Marker::read(&pull.body)).unwrap_or_default();
        let tip = delivery.commit.clone().unwrap_or_default();
        // A person's commit has passed no policy, so a person merges it.
        let auto_merge = options.auto_merge.filter(|_| !branch.is_edited);
        let ending = what_next(branch, auto_merge.is_some());
        let tags = shipment.parcel(&branch.name).map_or(&[][..], |parcel| &parcel.tags);
        let mut wanted = Marker::new(scope, tags);
        let undecided = sent.tags_of(&shipment.undecided);
        wanted.tags.extend(undecided.iter().cloned());
        // The text as it was tells more than a plan that lacks some of the images.
        let is_told = !undecided.is_empty() && wanted.tags == sent.tags && !sent.state.is_empty();
        wanted.state = if is_told { sent.state.clone() } else { gist(offer, &ending, options) };
        wanted.merge =
            auto_merge.map_or_default(|method| hash(&format!("{} {tip}", method.as_str())));

        // One that was merged after the fetch seems to be still needed.
        let latest = self.closed.iter().find(|pull| pull.head == branch.name);
        let merged = latest.filter(|pull| pull.is_merged && delivery.state == State::Unchanged);
        if open.is_some() && (delivery.state == State::Pushed || sent != wanted) {
            delivery.state = State::Updated;
        }
        if let Some(pull) =
            open.or(merged).filter(|pull| Marker::read(&pull.body).as_ref() == Some(&wanted))
        {
            delivery.pull = Some(pull.into());
            return Ok(());
        }

        let links = Links::fetch(self.scanner, &offer.plan);
        let text = format!("{}\n{ending}", markdown(&offer.plan, &links));
        let pull = match open {
            Some(pull) => pull.clone(),
            None => {
                let is_plain = options.labels.is_empty() && options.reviewers.is_empty();
                let state = if is_plain { wanted.state.clone() } else { String::new() };
                let body = Marker { state, merge: String::new(), ..wanted.clone() }.above(&text);
                let proposal =
                    Proposal { head: &branch.name, base, title: &offer.title, body: &body };
                let pull = options.runtime.block_on(self.forge.create(proposal))?;
                delivery.state = State::Opened;
                pull
            }
        };
        delivery.pull = Some((&pull).into());
        let auto_merge = auto_merge.map(|method| (method, tip.as_str()));
        options.runtime.block_on(self.complete(&pull, &offer.title, &text, &wanted, auto_merge))
    }

    /// Brings a pull request to what `wanted` stands for. Its marker records a step only once that is
    /// done, so that the next run takes up what failed.
    async fn complete(
        &self,
        pull: &PullRequest,
        title: &str,
        text: &str,
        wanted: &Marker,
        auto_merge: Option<(MergeMethod, &str)>,
    ) -> Result<(), ForgeError> {
        let PullOptions { labels, reviewers, .. } = &self.destination.pulls;
        let sent = Marker::read(&pull.body).unwrap_or_default();
        let mut done = Marker { merge: String::new(), ..wanted.clone() };
        let mut result = Ok(());
        if sent.state != wanted.state {
            let labelled = self.forge.add_labels(pull, labels).await;
            result = labelled.and(self.forge.request_reviews(pull, reviewers).await);
        }
        if result.is_err() {
            done.state.clear();
        }
        // The title comes before auto-merge, since a squash takes its message from it.
        if done != sent {
            self.forge.update(pull, title, &done.above(text)).await?;
        }
        result?;
        if let Some((method, tip)) = auto_merge {
            self.forge.auto_merge(pull, tip, method).await?;
            self.forge.update(pull, title, &wanted.above(text)).await?;
        }
        Ok(())
    }

    /// Closes this scope's pull requests for which the plan has nothing, and deletes their branches.
    pub fn retire(&self, base: &Oid, tips: &Tips, shipment: &Shipment) -> Vec<Delivery> {
        let scope = hash(&self.destination.scope);
        let wanted: BTreeSet<&str> =
            shipment.parcels.iter().map(|parcel| parcel.branch.as_str()).collect();
        let is_spent = |pull: &&PullRequest| {
            !wanted.contains(pull.head.as_str())
                && Marker::read(&pull.body).is_some_and(|marker| marker.scope == scope)
                && self.is_decided(&pull.head, shipment)
        };
        // Without its tags, it does not count as declined by whoever closes it.
        let body = Marker::new(&self.destination.scope, &[]).above(NOT_NEEDED);
        let (mut deliveries, mut closing) = (Vec::new(), Vec::new());
        for pull in self.open.iter().filter(is_spent) {
            let Some(tip) = tips.get(&pull.head) else { continue };
            let is_decided = |commit: &Commit| shipment.serves(commit);
            let branch = Branch::inspect(self.destination, &pull.head, Some(tip), base, is_decided);
            match branch {
                Ok(branch) if branch.is_kept => deliveries.push(kept_open(pull, branch.is_edited)),
                Ok(_) => match self.withdraw(pull, tip, &body) {
                    Ok(deletion) => closing.push((pull, deletion)),
                    Err(error) => deliveries.push(Delivery::failed(&pull.head, error).of(pull)),
                },
                Err(error) => deliveries.push(Delivery::failed(&pull.head, error).of(pull)),
            }
        }

        // The branches go first, so that the lease can keep one open that a person has just pushed to.
        let Destination { repository, remote, pulls: options, .. } = self.destination;
        let (pulls, deletions): (Vec<_>, Vec<_>) = closing.into_iter().unzip();
        let outcomes = repository
            .push(remote, &deletions, &[])
            .unwrap_or_else(|error| vec![Pushed::Refused(error.to_string()); pulls.len()]);
        let close = |(pull, outcome): (&PullRequest, Pushed)| {
            let mut delivery = Delivery::new(&pull.head, State::Closed);
            let closed = match outcome {
                Pushed::Raced => return kept_open(pull, true),
                Pushed::Landed => options.runtime.block_on(self.forge.close_orphan(pull, &body)),
                Pushed::Refused(_) => {
                    delivery.notes.push("its branch could not be deleted".into());
                    options.runtime.block_on(self.forge.close(pull, &body))
                }
            };
            closed.map_or_else(|error| Delivery::failed(&pull.head, error), |()| delivery).of(pull)
        };
        deliveries.extend(pulls.into_iter().zip(outcomes).map(close));
        deliveries
    }

    /// Says in a pull request that it is no longer needed, and returns the deletion of its branch.
    fn withdraw(
        &self,
        pull: &PullRequest,
        tip: &Oid,
        body: &str,
    ) -> Result<RefUpdate, DeliveryError> {
        self.destination.pulls.runtime.block_on(async {
            self.forge.update(pull, &pull.title, body).await?;
            self.forge.comment(pull, NOT_NEEDED).await
        })?;
        Ok(RefUpdate::delete(&pull.head, tip)?)
    }
}

fn kept_open(pull: &PullRequest, is_edited: bool) -> Delivery {
    let note = if is_edited {
        "its updates are no longer needed, but it stays open for a person's commits"
    } else {
        "it stays open, since this run could not decide on all of its updates"
    };
    Delivery { notes: vec![note.into()], ..Delivery::new(&pull.head, State::Unchanged).of(pull) }
}

fn connect(destination: &Destination) -> Result<Forge, DeliveryError> {
    let Destination { repository, remote, pulls: options, .. } = destination;
    let PullOptions { runtime, http, environment, .. } = options;
    let no_url = || ForgeError::Unknown {
        remote: remote.to_string(),
        why: "its URL is of no known form".into(),
    };
    // `insteadOf` can lead from a forge's address to a local copy.
    let url =
        remote.urls().find(|url| !url.host().is_empty()).or(remote.url()).ok_or_else(no_url)?;
    let location = runtime.block_on(Location::find(
        http,
        url,
        options.forge,
        options.forge_url.as_ref(),
        environment,
    ))?;
    let token = match &options.token {
        Some(token) => Some(token.clone()),
        None => runtime.block_on(location.token(http, environment))?,
    };
    let is_same_host = remote.url().is_some_and(|url| url.host() == location.host());
    let login = match token {
        None if is_same_host => repository.login(remote)?,
        token => token.map(Login::Bearer),
    };
    Ok(match login.ok_or_else(|| location.no_token(environment))? {
        Login::Bearer(token) => Forge::new(http, &location, token),
        Login::Password { user, password } => Forge::with_login(http, &location, user, password),
    })
}

/// A hash of what is worth an edit. Counts of tags and line numbers change all the time, and are not.
fn gist(offer: &Offer, ending: &str, options: &PullOptions) -> String {
    let change = |change: &Change| {
        format!("{} {} {} {}", change.span.path(), change.old, change.new, change.proof)
    };
    let changes: Vec<String> = offer.plan.changes.iter().map(change).collect();
    let lists = [&changes, &options.labels, &options.reviewers].map(|list| list.join("\0"));
    hash(&[&offer.title, ending, &lists.join("\n")].join("\n"))
}

/// The last part of the body.
fn what_next(branch: &Branch, merges_itself: bool) -> String {
    let merging = if merges_itself {
        "This merges itself once the base branch's checks and reviews allow it."
    } else {
        "This waits for a person to merge it."
    };
    let following = match (branch.is_edited, branch.is_kept) {
        _ if !branch.lacking.is_empty() => {
            "**The branch lacks some of the updates above**, since its own rules are older. Merge \
             its base into it to get them."
        }
        (true, _) => {
            "The branch holds commits that are not repin's, so it may differ from the text above. \
             repin only adds to it."
        }
        (false, true) => {
            "The branch also holds earlier updates that could not be checked this time. repin only \
             adds to it."
        }
        (false, false) => {
            "repin rebuilds the branch when its base moves or a newer tag appears, until you push \
             to it."
        }
    };
    format!(
        "### What happens next\n\n- {merging}\n- {following}\n- Close it, and these tags are not \
         proposed again until there is another. Reopen it to undo that.\n- To stay on a version \
         for longer, narrow its policy.\n"
    )
}
