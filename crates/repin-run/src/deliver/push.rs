//! Fetch, plan, commit and push, again and again until no one else gets in between.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use repin_git::{
    Advance, Branches, Commit, CommitKind, GitError, Oid, OnConflict, Pushed, Remote, Repository,
    Tips,
};
use repin_plan::listed;

use super::DeliveryError;
use super::branch::{Branch, Move, extend};
use super::outcome::{Delivered, Delivery, State};
use super::parcel::{Parcel, Shipment, pull_prefix};
use super::pulls::{PullOptions, Pulls};
use super::refspec::Landed;
use crate::Scanner;

const MAX_ATTEMPTS: u64 = 30;

/// Where a run delivers.
pub struct Destination {
    pub repository: Repository,
    pub remote: Remote,
    /// The remote's branch that is planned from. It is only ever fast-forwarded.
    pub base: String,
    /// Push branches that are known before planning, to save a second fetch.
    pub push_branches: Vec<String>,
    /// What narrows the run, such as its paths; empty for a run on everything. Runs of different
    /// scopes leave each other's work alone.
    pub scope: String,
    pub kind: CommitKind,
    pub pulls: PullOptions,
}

impl Destination {
    /// Returns the base's tip, and those of all the branches that were fetched with it.
    pub(super) fn fetch(&self) -> Result<(Oid, Tips), DeliveryError> {
        let Self { repository, remote, base, push_branches, .. } = self;
        let prefix = pull_prefix(base);
        let named = push_branches.iter().chain([base]).map(|name| Branches::Named(name));
        let wanted: Vec<_> = named.chain([Branches::StartingWith(&prefix)]).collect();
        let tips = repository.fetch(remote, &wanted)?;
        let missing = || DeliveryError::NoBase { remote: remote.to_string(), branch: base.clone() };
        Ok((tips.get(base).ok_or_else(missing)?.clone(), tips))
    }
}

/// Plans from the remote's tip and delivers that plan. `plan` is called again after a lost race, and
/// for other branches' commits. Given a parcel, it must leave out each update that the parcel lacks.
/// Returns the plan that was delivered.
pub fn push<P, E: From<DeliveryError>>(
    destination: &Destination,
    scanner: &dyn Scanner,
    mut plan: impl FnMut(&Oid, Option<&Parcel>) -> Result<(P, Shipment), E>,
) -> Result<(P, Delivered), E> {
    let mut run =
        Run { destination, scanner, done: BTreeMap::new(), tips: Tips::new(), pulls: None };
    let (mut delivered, mut attempt) = (None, 0);
    loop {
        attempt += 1;
        let (mut base, tips) = destination.fetch()?;
        run.tips = tips;
        let (planned, mut shipment) = plan(&base, None)?;
        let mut raced = Vec::new();
        let direct = shipment
            .parcel(&destination.base)
            .filter(|_| !run.done.contains_key(&destination.base));
        // A plan that has landed in part is the one to report, whatever is planned after it.
        let planned = delivered.take().filter(|_| run.has_written()).unwrap_or(planned);
        if let Some(parcel) = direct {
            match run.push_base(&base, parcel).map_err(DeliveryError::Git)? {
                None => raced.push(destination.base.clone()),
                Some(tip) if tip != base => {
                    base = tip;
                    if shipment.parcels.len() > 1 {
                        shipment = plan(&base, None)?.1;
                    }
                }
                Some(_) => {}
            }
        }
        if raced.is_empty() {
            raced =
                run.push_others(&base, &shipment, &mut |tip, like| Ok::<_, E>(plan(tip, like)?.1))?;
        }
        if raced.is_empty() || attempt == MAX_ATTEMPTS {
            let why = format!(
                "someone else pushed first, {MAX_ATTEMPTS} times in a row; run repin again"
            );
            raced.iter().for_each(|branch| run.record(Delivery::failed(branch, &why)));
            return Ok((planned, run.finish(&base, shipment)));
        }
        delivered = Some(planned);
        // Rivals that all try again at once would only meet again.
        thread::sleep(Duration::from_millis(fastrand::u64(..=25 * attempt.min(10))));
    }
}

/// A branch that is ready to be pushed.
struct Prepared<'a> {
    branch: Branch,
    /// `None` puts a push branch back on its base.
    parcel: Option<&'a Parcel>,
    next: Move,
}

struct Run<'a> {
    destination: &'a Destination,
    scanner: &'a dyn Scanner,
    /// A branch in here is not looked at again.
    done: BTreeMap<String, Delivery>,
    tips: Tips,
    pulls: Option<Pulls<'a>>,
}

impl<'a> Run<'a> {
    /// Fetches the branches that only the plan could name.
    fn fetch_more<'n>(&mut self, names: impl Iterator<Item = &'n String>) -> Result<(), GitError> {
        let Destination { repository, remote, base, push_branches, .. } = self.destination;
        let prefix = pull_prefix(base);
        let new = names.filter(|name| !name.starts_with(&prefix) && !push_branches.contains(name));
        self.tips.extend(
            repository.fetch(remote, &new.map(|name| Branches::Named(name)).collect::<Vec<_>>())?,
        );
        Ok(())
    }

    fn record(&mut self, delivery: Delivery) {
        self.done.insert(delivery.branch.clone(), delivery);
    }

    fn has_written(&self) -> bool {
        self.done.get(&self.destination.base).is_some_and(|base| base.state == State::Pushed)
    }

    /// Returns the base's tip afterwards, or `None` after a lost race.
    fn push_base(&mut self, base: &Oid, parcel: &Parcel) -> Result<Option<Oid>, GitError> {
        let Destination { repository, remote, .. } = self.destination;
        let next = extend(self.destination, base, Some(parcel))?;
        match repository.push(remote, next.update.as_slice(), &parcel.push_options)?.pop() {
            Some(Pushed::Raced) => Ok(None),
            Some(Pushed::Refused(why)) => {
                let help = "if the branch is protected, use --pr or --push-branch";
                self.record(Delivery::failed(
                    &parcel.branch,
                    format!("the push was refused; {help}\n{why}"),
                ));
                Ok(Some(base.clone()))
            }
            Some(Pushed::Landed) | None => {
                let mut delivery = Delivery::new(&parcel.branch, State::Pushed).at(&next.tip);
                delivery.message = Some(parcel.commit.message.clone());
                let landed = Landed { parcel, tip: &next.tip, before: None, base: &next.tip };
                delivery.errors = landed.push_refspecs(self.destination);
                self.record(delivery);
                Ok(Some(next.tip))
            }
        }
    }

    /// Delivers to every branch but the base, and returns those that lost a race.
    fn push_others<E>(
        &mut self,
        base: &Oid,
        shipment: &Shipment,
        plan: &mut impl FnMut(&Oid, Option<&Parcel>) -> Result<Shipment, E>,
    ) -> Result<Vec<String>, E> {
        let mut wanted: BTreeMap<&String, Option<&Parcel>> =
            shipment.push_branches.iter().map(|name| (name, None)).collect();
        wanted.extend(shipment.parcels.iter().map(|parcel| (&parcel.branch, Some(parcel))));
        wanted.retain(|name, _| **name != self.destination.base && !self.done.contains_key(*name));
        let fetched = self.fetch_more(wanted.keys().copied()).map_err(DeliveryError::Git);
        if let Err(error) = fetched.and_then(|()| self.connect(shipment)) {
            let all = if wanted.is_empty() {
                vec![pull_prefix(&self.destination.base) + "*"]
            } else {
                wanted.into_keys().cloned().collect()
            };
            all.iter().for_each(|name| self.record(Delivery::failed(name, &error)));
            return Ok(Vec::new());
        }

        let mut prepared = Vec::new();
        // A pull request that is no longer needed is closed, and its branch not just reset.
        let has_pull =
            |name: &str| self.pulls.as_ref().is_some_and(|pulls| pulls.open_for(name).is_some());
        wanted.retain(|name, parcel| parcel.is_some() || !has_pull(name));
        for (name, parcel) in wanted {
            if let Some(delivery) =
                self.pulls.as_ref().zip(parcel).and_then(|(pulls, parcel)| pulls.declined(parcel))
            {
                self.record(delivery);
                continue;
            }
            match self.prepare(name, parcel, base, shipment, plan)? {
                Ok(ready) => prepared.extend(ready),
                Err(error) => self.record(Delivery::failed(name, error)),
            }
        }
        let mut raced = Vec::new();
        let options =
            |ready: &Prepared| ready.parcel.map_or_default(|parcel| parcel.push_options.clone());
        prepared.sort_by_cached_key(options);
        for batch in prepared.chunk_by(|a, b| options(a) == options(b)) {
            raced.extend(self.push_batch(
                base,
                batch,
                &batch.first().map_or_default(options),
                shipment,
            ));
        }
        if let Some(pulls) = self.pulls.take() {
            pulls
                .retire(base, &self.tips, shipment)
                .into_iter()
                .for_each(|delivery| self.record(delivery));
        }
        Ok(raced)
    }

    /// Asks the forge what is there, if there is or could be a pull request.
    fn connect(&mut self, shipment: &Shipment) -> Result<(), DeliveryError> {
        let has_branches = self.tips.keys().any(|name| *name != self.destination.base);
        if shipment.parcels.iter().any(|parcel| parcel.offer.is_some())
            || (shipment.proposes && has_branches)
        {
            self.pulls = Some(Pulls::survey(self.destination, self.scanner, shipment)?);
        }
        Ok(())
    }

    /// The outer error is the planner's, and ends the run. The inner one is this branch's alone.
    fn prepare<'s, E>(
        &self,
        name: &str,
        parcel: Option<&'s Parcel>,
        base: &Oid,
        shipment: &Shipment,
        plan: &mut impl FnMut(&Oid, Option<&Parcel>) -> Result<Shipment, E>,
    ) -> Result<Result<Option<Prepared<'s>>, GitError>, E> {
        let inspected = self.inspect(name, parcel, base, shipment);
        let with_merge = |branch| Ok((self.as_merged(&branch, parcel, base)?, branch));
        let (merged, mut branch) = match inspected.and_then(with_merge) {
            Ok(found) => found,
            Err(error) => return Ok(Err(error)),
        };
        if let Some(merged) = merged {
            branch.downgrades = plan(&merged, None)?.downgrades;
            branch.downgrades.retain(|one| !shipment.downgrades.contains(one));
            branch.is_kept = !branch.downgrades.is_empty();
        }
        let next = match (parcel, branch.tip.as_ref().filter(|_| branch.is_kept)) {
            // The branch has the rules of its own day, and it is the base's that count.
            (Some(wanted), Some(tip)) => {
                let theirs = plan(tip, parcel)?;
                if self.destination.kind == CommitKind::Update {
                    branch.lacking = theirs.lacking(wanted);
                }
                extend(self.destination, tip, theirs.parcel(name))
            }
            (Some(parcel), None) => branch.rebuild(self.destination, base, parcel),
            (None, None) if branch.is_ahead() => branch.replace(base.clone()),
            (None, Some(tip)) if branch.is_undecided || !branch.downgrades.is_empty() => {
                extend(self.destination, tip, None)
            }
            (None, _) => return Ok(Ok(None)),
        };
        Ok(next.map(|next| Some(Prepared { branch, parcel, next })))
    }

    /// A push branch may be deployed, so before its tags are replaced they are weighed by the base's
    /// rules. This gives the commit that has both.
    fn as_merged(
        &self,
        branch: &Branch,
        parcel: Option<&Parcel>,
        base: &Oid,
    ) -> Result<Option<Oid>, GitError> {
        let Destination { repository, kind, .. } = self.destination;
        let is_replaced = *kind == CommitKind::Update && branch.is_ahead() && !branch.is_kept;
        match &branch.tip {
            Some(tip) if is_replaced && parcel.is_none_or(|parcel| parcel.offer.is_none()) => {
                repository.merged(tip, base)
            }
            _ => Ok(None),
        }
    }

    fn inspect(
        &self,
        name: &str,
        parcel: Option<&Parcel>,
        base: &Oid,
        shipment: &Shipment,
    ) -> Result<Branch, GitError> {
        let Destination { repository, remote, .. } = self.destination;
        let is_own = name.starts_with(&pull_prefix(&self.destination.base));
        let is_decided = match self
            .pulls
            .as_ref()
            .filter(|_| parcel.is_some_and(|parcel| parcel.offer.is_some()))
        {
            Some(pulls) => pulls.is_decided(name, shipment),
            None => shipment.undecided.is_empty(),
        };
        let is_decided = |commit: &Commit| is_decided && shipment.serves(commit);
        let tip = self.tips.get(name);
        let mut branch = Branch::inspect(self.destination, name, tip, base, is_decided)?;
        if !is_own && tip.is_some() && !branch.is_kept {
            // It is everyone's base, even where this run started from another branch.
            let default = match repository.known_default_branch(remote)? {
                None => repository.default_branch(remote)?,
                known => known,
            };
            branch.is_kept = default.as_deref() == Some(name);
        }
        Ok(branch)
    }

    /// Pushes branches in one round, sees to their pull requests, and returns those that lost a race.
    fn push_batch(
        &mut self,
        base: &Oid,
        batch: &[Prepared],
        options: &[String],
        shipment: &Shipment,
    ) -> Vec<String> {
        let Destination { repository, remote, .. } = self.destination;
        let updates: Vec<_> = batch.iter().filter_map(|ready| ready.next.update.clone()).collect();
        let mut outcomes = match repository.push(remote, &updates, options) {
            Ok(outcomes) => outcomes.into_iter(),
            Err(error) => vec![Pushed::Refused(error.to_string()); updates.len()].into_iter(),
        };
        let mut raced = Vec::new();
        for Prepared { branch, parcel, next } in batch {
            let state = match next.update.as_ref().and_then(|_| outcomes.next()) {
                Some(Pushed::Raced) => {
                    raced.push(branch.name.clone());
                    continue;
                }
                Some(Pushed::Refused(why)) => {
                    self.record(Delivery::failed(
                        &branch.name,
                        format!("the push was refused\n{why}"),
                    ));
                    continue;
                }
                Some(Pushed::Landed) if parcel.is_none() => State::Reset,
                Some(Pushed::Landed) => State::Pushed,
                None => State::Unchanged,
            };
            let mut delivery = Delivery::new(&branch.name, state).at(&next.tip);
            delivery.notes.extend(branch.downgrades.iter().cloned());
            if branch.is_edited {
                delivery.notes.push(
                    "it holds commits that are not repin's, so it does not follow its base".into(),
                );
            } else if branch.is_undecided {
                let note = "it holds updates that this run could not decide on, so it does not follow its base";
                delivery.notes.push(note.into());
            }
            if let Some(parcel) = parcel {
                if state == State::Pushed {
                    delivery.message = Some(parcel.commit.message.clone());
                    let landed =
                        Landed { parcel, tip: &next.tip, before: branch.tip.as_ref(), base };
                    delivery.errors = landed.push_refspecs(self.destination);
                }
                if !branch.lacking.is_empty() {
                    let (lacking, base) = (listed(&branch.lacking), &self.destination.base);
                    delivery
                        .notes
                        .push(format!("it cannot get {lacking} until {base} is merged into it"));
                }
                if let Some((pulls, offer)) = self.pulls.as_ref().zip(parcel.offer.as_ref()) {
                    delivery = pulls.propose(delivery, branch, offer, shipment);
                }
            }
            self.record(delivery);
        }
        raced
    }

    fn finish(mut self, base: &Oid, shipment: Shipment) -> Delivered {
        for (branch, why) in shipment.failures {
            let failed = || Delivery::new(&branch, State::Failed);
            self.done.entry(branch.clone()).or_insert_with(failed).errors.push(why);
        }
        let why = follow(self.destination, base).unwrap_or_else(|error| Some(error.to_string()));
        let help = "`git pull --rebase --autostash` brings it up to date";
        let checkout = why.map(|why| format!("{why}; {help}"));
        Delivered { branches: self.done.into_values().collect(), checkout }
    }
}

/// Brings a checkout of the base up to `tip`, or says why not.
fn follow(destination: &Destination, tip: &Oid) -> Result<Option<String>, GitError> {
    let Destination { repository, base, .. } = destination;
    if repository.is_bare() {
        return Ok(None);
    }
    let head = repository.head()?;
    let Some(commit) = &head.commit else { return Ok(None) };
    let is_base = match &head.branch {
        Some(branch) => {
            repository.upstream(branch)?.is_some_and(|upstream| upstream.branch == *base)
        }
        None => repository.is_ancestor(commit, tip)?,
    };
    if !is_base || repository.is_ancestor(tip, commit)? {
        return Ok(None);
    }
    Ok(match repository.advance(&head, tip, OnConflict::Stay)? {
        Advance::Moved { .. } => None,
        Advance::Stayed(obstacle) => Some(obstacle.to_string()),
    })
}
