//! Pushing, plainly or under a lease. There is no way to force.

use std::thread;
use std::time::Duration;

use crate::command::presentable;
use crate::error::{GitError, Result};
use crate::names::{Oid, branch_ref, check_name};
use crate::remote::{Remote, parse_tips};
use crate::repository::Repository;

/// A rival can hold the remote's lock on a branch a moment before its push shows.
const RIVAL_DELAY: Duration = Duration::from_millis(200);

/// One reference of a remote to move.
#[derive(Clone, Debug)]
pub struct RefUpdate {
    /// In full, such as `refs/heads/main`.
    name: String,
    /// `None` deletes it.
    new: Option<Oid>,
    guard: Guard,
}

/// What must hold of a reference for the push to land. Each has the tip that was last fetched.
#[derive(Clone, Debug)]
enum Guard {
    /// The new commit descends from whatever is there.
    FastForward(Option<Oid>),
    /// It is exactly this.
    Lease(Option<Oid>),
    /// As `FastForward`, for a reference that was not fetched.
    Unseen,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pushed {
    Landed,
    /// Someone else moved the branch since it was fetched. Fetch, and plan again.
    Raced,
    /// The branch is as it was, so trying again will not help: it is protected, or a hook or the
    /// credentials said no. Holds the remote's words.
    Refused(String),
}

impl RefUpdate {
    /// Adds commits to a branch whose tip was `seen`, or creates it.
    pub fn fast_forward(branch: &str, seen: Option<&Oid>, new: &Oid) -> Result<Self> {
        let guard = Guard::FastForward(seen.cloned());
        Ok(Self { name: branch_ref(branch)?, new: Some(new.clone()), guard })
    }

    /// Replaces a branch, provided that its tip is still `seen`, or that it still does not exist.
    pub fn replace(branch: &str, seen: Option<&Oid>, new: &Oid) -> Result<Self> {
        let guard = Guard::Lease(seen.cloned());
        Ok(Self { name: branch_ref(branch)?, new: Some(new.clone()), guard })
    }

    /// Deletes a branch, provided that its tip is still `seen`.
    pub fn delete(branch: &str, seen: &Oid) -> Result<Self> {
        Ok(Self { name: branch_ref(branch)?, new: None, guard: Guard::Lease(Some(seen.clone())) })
    }

    /// A plain push to any reference, such as Gerrit's `refs/for/main%topic=images`. A name that does
    /// not start with `refs/` is a branch.
    pub fn reference(name: &str, new: &Oid) -> Result<Self> {
        let name =
            if name.starts_with("refs/") { check_name(name)?.into() } else { branch_ref(name)? };
        Ok(Self { name, new: Some(new.clone()), guard: Guard::Unseen })
    }

    fn refspec(&self) -> String {
        format!("{}:{}", self.new.as_ref().map_or("", Oid::as_str), self.name)
    }

    fn lease(&self) -> Option<String> {
        let Guard::Lease(seen) = &self.guard else { return None };
        Some(format!("--force-with-lease={}:{}", self.name, seen.as_ref().map_or("", Oid::as_str)))
    }

    /// What the remote's tip says of a push that was not confirmed. Servers word a lost race in too
    /// many ways to go by their message.
    fn judge(&self, tip: Option<&Oid>) -> Option<Pushed> {
        match &self.guard {
            _ if tip == self.new.as_ref() => Some(Pushed::Landed),
            Guard::FastForward(seen) | Guard::Lease(seen) if tip != seen.as_ref() => {
                Some(Pushed::Raced)
            }
            _ => None,
        }
    }
}

impl Repository {
    /// Pushes in one round, and says how each update went. `options` are Git's push options.
    ///
    /// A checkout's own `pre-push` hook has its say, as with `git push`.
    pub fn push(
        &self,
        remote: &Remote,
        updates: &[RefUpdate],
        options: &[String],
    ) -> Result<Vec<Pushed>> {
        if updates.is_empty() {
            return Ok(Vec::new());
        }
        let mut call = if self.is_bare() {
            self.git.command("push")
        } else {
            self.git.command_with_hooks("push")
        };
        call.args(["--porcelain", "--no-follow-tags", "--no-recurse-submodules"])
            .args(options.iter().map(|option| format!("--push-option={option}")))
            .args(updates.iter().filter_map(RefUpdate::lease))
            .args(["--", remote.name()])
            .args(updates.iter().map(RefUpdate::refspec));
        let attempt = {
            let _lock = self.lock()?;
            self.reach(remote, &mut call)
        };
        let (report, message, timed_out) = match attempt {
            Ok(output) if output.status.success() => {
                return Ok(vec![Pushed::Landed; updates.len()]);
            }
            Ok(output) => {
                (String::from_utf8_lossy(&output.stdout).into_owned(), output.message, None)
            }
            // The remote may have taken the push, and only its answer was lost.
            Err(error @ GitError::TimedOut { .. }) => (String::new(), String::new(), Some(error)),
            Err(error) => return Err(error),
        };
        let verdicts: Vec<_> =
            updates.iter().map(|update| verdict(&report, &update.name)).collect();
        let mut outcomes: Vec<_> = verdicts
            .iter()
            .map(|verdict| matches!(verdict, Some(Ok(()))).then_some(Pushed::Landed))
            .collect();
        for delay in [Duration::ZERO, RIVAL_DELAY] {
            if outcomes.contains(&None) {
                thread::sleep(delay);
                self.compare_tips(remote, updates, &mut outcomes)?;
            }
        }
        if let Some(error) = timed_out.filter(|_| outcomes.contains(&None)) {
            return Err(error);
        }
        let refusal = |verdict: Option<Result<(), &str>>| {
            let reason = verdict.and_then(Result::err).unwrap_or_default();
            let words =
                message.lines().filter(|line| !line.starts_with("failed to push some refs"));
            // A `pre-push` hook prints into the report, and Git then gives no verdict.
            let hook = report.lines().filter(|_| verdict.is_none());
            Pushed::Refused(presentable(
                &hook.chain(words).chain([reason]).collect::<Vec<_>>().join("\n"),
            ))
        };
        let paired = outcomes.into_iter().zip(verdicts);
        Ok(paired.map(|(outcome, verdict)| outcome.unwrap_or_else(|| refusal(verdict))).collect())
    }

    fn compare_tips(
        &self,
        remote: &Remote,
        updates: &[RefUpdate],
        outcomes: &mut [Option<Pushed>],
    ) -> Result<()> {
        let names: Vec<&str> = updates.iter().map(|update| update.name.as_str()).collect();
        let only_branches = names.iter().all(|name| name.starts_with("refs/heads/"));
        let options: &[&str] = if only_branches { &["--heads"] } else { &[] };
        let tips = parse_tips(&self.list_remote(remote, options, &names)?, "");
        for (update, outcome) in
            updates.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_none())
        {
            *outcome = update.judge(tips.get(&update.name));
        }
        Ok(())
    }
}

/// What `git push --porcelain` said of one reference, in a line of `FLAG<tab>FROM:TO<tab>SUMMARY`.
fn verdict<'a>(report: &'a str, name: &str) -> Option<Result<(), &'a str>> {
    report.lines().find_map(|line| {
        let mut fields = line.splitn(3, '\t');
        let (flag, refspec, summary) = (fields.next()?, fields.next()?, fields.next()?);
        (refspec.split_once(':')?.1 == name).then_some(if flag == "!" {
            Err(summary)
        } else {
            Ok(())
        })
    })
}
