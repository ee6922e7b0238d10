//! Flux's `git.push.refspec`: a second push, after the branch's own. A `+` in it forces nothing.

use repin_git::{GitError, Oid, Pushed, RefUpdate};

use super::parcel::Parcel;
use super::push::Destination;

/// A branch that was just pushed.
pub(super) struct Landed<'a> {
    pub parcel: &'a Parcel,
    pub tip: &'a Oid,
    /// Its tip before, if that may have been replaced.
    pub before: Option<&'a Oid>,
    /// The base's tip.
    pub base: &'a Oid,
}

impl Landed<'_> {
    /// Returns what went wrong.
    pub fn push_refspecs(&self, destination: &Destination) -> Vec<String> {
        let failure = |refspec: &String| {
            let why = self.push(destination, refspec).err()?;
            Some(format!("cannot push the refspec {refspec:?}: {why}"))
        };
        self.parcel.refspecs.iter().filter_map(failure).collect()
    }

    fn push(&self, destination: &Destination, refspec: &str) -> Result<(), String> {
        let Destination { repository, remote, base, .. } = destination;
        let (source, target) = refspec
            .trim_start_matches('+')
            .split_once(':')
            .ok_or("it is not SOURCE:DESTINATION")?;
        let commit = match short(source) {
            source if source == "HEAD" || source == self.parcel.branch => self.tip,
            source if source == base => self.base,
            _ => return Err(format!("its source must be HEAD or {}", self.parcel.branch)),
        };
        let push = |update: Result<RefUpdate, GitError>| {
            let pushed = update
                .and_then(|update| repository.push(remote, &[update], &self.parcel.push_options));
            match pushed.map_err(|error| error.to_string())?.pop() {
                Some(Pushed::Refused(why)) => Err(why),
                Some(Pushed::Raced) => Err("its destination has commits of its own".into()),
                Some(Pushed::Landed) | None => Ok(()),
            }
        };
        // A branch that is a copy of the replaced one can be replaced too, with nothing lost.
        let copy = Some(short(target))
            .filter(|name| self.before.is_some() && name != base && !name.starts_with("refs/"));
        push(RefUpdate::reference(target, commit))
            .or_else(|why| push(RefUpdate::replace(copy.ok_or(why)?, self.before, commit)))
    }
}

fn short(name: &str) -> &str {
    name.trim_prefix("refs/heads/")
}
