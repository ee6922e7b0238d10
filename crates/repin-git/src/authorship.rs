//! Telling repin's commits, and other automations', from a person's.
//!
//! Each commit of repin's ends in a trailer with a hash of its message and its change. The trailer
//! alone says what kind of commit it was, and survives a rebase or a squash. The hash says that nobody
//! has touched the commit since. Both are stored in users' history, so neither may change.

use sha2::{Digest, Sha256};

use crate::history::Difference;

/// Ends the title of a pull request of updates. Some forges keep nothing else when they squash.
pub const UPDATE_TITLE_MARK: &str = "[repin]";

/// How the default messages of Flux's image automation and Argo CD Image Updater start.
const AUTOMATION_SUBJECTS: [&str; 3] = [
    "Update from image update automation",
    "build: automatic update of ",
    "Automated image update",
];

/// The authors in those tools' defaults and guides, by name or by the first part of the address.
const AUTOMATION_AUTHORS: [&str; 4] = ["fluxcdbot", "fluxbot", "fluxcd", "argocd-image-updater"];

/// How the subject of a commit that undoes another starts.
const UNDOING: [&str; 4] = ["revert", "reapply", "rollback", "undo"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitKind {
    /// A policy or rule chose the values.
    Update,
    /// A person chose them, with `set` or `promote`.
    Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

impl CommitKind {
    fn key(self) -> &'static str {
        match self {
            Self::Update => "Repin-Update",
            Self::Change => "Repin-Change",
        }
    }

    /// The kind that a trailer anywhere in the message names. A squash of both kinds is a change.
    pub fn of(message: &str) -> Option<Self> {
        let is_named = |kind: &Self| message.lines().any(|line| kind.hash_in(line).is_some());
        [Self::Change, Self::Update].into_iter().find(is_named)
    }

    fn hash_in(self, line: &str) -> Option<&str> {
        let hash = line.trim().strip_prefix(self.key())?.strip_prefix(": ")?;
        hash.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(hash)
    }

    /// `message` with its trailer.
    pub(crate) fn seal(self, message: &str, differences: &[Difference]) -> String {
        let message = message.replace('\0', "");
        let message = message.trim();
        let is_trailer = |line: &str| {
            line.split_once(": ").is_some_and(|(key, _)| key.contains('-') && !key.contains(' '))
        };
        // Git only takes the last paragraph for trailers, so the message's own must stay in it.
        let last = message.rsplit_once("\n\n").map(|(_, paragraph)| paragraph);
        let gap = if last.is_some_and(|last| last.lines().all(is_trailer)) { "\n" } else { "\n\n" };
        format!("{message}{gap}{}: {}\n", self.key(), hash(message, differences))
    }
}

/// Whether the message ends in a trailer whose hash still fits it and the change.
pub(crate) fn is_sealed(message: &str, differences: &[Difference]) -> bool {
    let Some((text, last)) = message.trim().rsplit_once('\n') else { return false };
    let stated =
        [CommitKind::Update, CommitKind::Change].iter().find_map(|kind| kind.hash_in(last));
    stated.is_some_and(|stated| stated == hash(text.trim(), differences))
}

fn hash(message: &str, differences: &[Difference]) -> String {
    let mut differences: Vec<_> = differences.iter().collect();
    differences.sort_by_key(|difference| &difference.path);
    let mut hasher = Sha256::new_with_prefix(message);
    for Difference { path, old, new, .. } in differences {
        hasher.update(b"\0");
        hasher.update(path);
        for side in [old, new] {
            let object = side.as_ref().map(|object| format!("{:o} {}", object.mode, object.id));
            hasher.update(format!("\0{}", object.unwrap_or_default()));
        }
    }
    hex::encode(&hasher.finalize()[..10])
}

/// Whether a commit is an update by repin, Flux or Image Updater, or a squash of some.
/// `emails` are the authors that the repository's automations name.
pub(crate) fn is_update(message: &str, author: &Identity, emails: &[&str]) -> bool {
    let subject = message.trim_start().lines().next().unwrap_or_default();
    if undoes(subject, message) {
        return false;
    }
    if let Some(kind) = CommitKind::of(message) {
        return kind == CommitKind::Update;
    }
    let mailbox = author.email.split('@').next().unwrap_or_default();
    subject.contains(UPDATE_TITLE_MARK)
        || AUTOMATION_SUBJECTS.iter().any(|start| subject.starts_with(start))
        || emails.iter().any(|email| email.eq_ignore_ascii_case(&author.email))
        || AUTOMATION_AUTHORS.iter().any(|known| {
            known.eq_ignore_ascii_case(&author.name) || known.eq_ignore_ascii_case(mailbox)
        })
}

/// A revert quotes the subject of what it undoes, and a forge may quote that again or add its message.
fn undoes(subject: &str, message: &str) -> bool {
    let subject = subject.trim_prefix("Merge pull request '").to_lowercase();
    let first_word = subject.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    UNDOING.iter().any(|word| *word == first_word || subject.contains(&format!("{word} \"")))
        || subject.starts_with("roll back")
        || message.lines().any(|line| line.trim_start().starts_with("This reverts commit "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by(name: &str, email: &str, message: &str) -> bool {
        is_update(message, &Identity { name: name.into(), email: email.into() }, &["Bot@acme.test"])
    }

    #[test]
    fn updates_are_known_by_trailer_title_message_or_author() {
        let person = |message| by("Sam", "sam@acme.test", message);
        assert!(person("Update app\n\nRepin-Update: 0a1b\n"));
        assert!(person(
            "Update app (#4)\r\n\r\n* Update app\r\n\r\nRepin-Update: 0a1b\r\n\r\nCo-authored-by: x"
        ));
        assert!(person(
            "Squashed commit of the following:\n\n    Update\n\n    Repin-Update: 0a1b\n"
        ));
        assert!(person("Update app to 1.1 [repin] (#4)"));
        assert!(person("Update from image update automation"));
        assert!(person("build: automatic update of shop\n\nupdates image app tag '1' to '2'"));
        assert!(by("fluxcdbot", "x@acme.test", "app:1.1"));
        assert!(by("Deployer", "bot@acme.test", "app:1.1"));

        assert!(!person("Bump app"));
        assert!(!person("Explain the Repin-Update: 0a1b trailer"));
        assert!(!person("Revert \"Update app to 1.1 [repin] (#4)\"\n\nRepin-Update: 0a1b"));
        assert!(!person("revert: Update app to 1.1 [repin] (#4)"));
        assert!(!person("fix: revert \"Update app to 1.1 [repin] (#4)\""));
        assert!(!person("Merge pull request 'Undo Update app [repin]' (#5) from a into main"));
        assert!(!person("Squashed\n\n    This reverts commit 0a1b.\n\n    Repin-Update: 0a1b"));
        assert!(person("Update acme/undo to 1.1 [repin] (#4)"));
        assert!(!person("Both\n\nRepin-Update: 0a1b\nRepin-Change: 0a1b"));
        assert!(!by("Deployer", "bot@acme.test", "Set app\n\nRepin-Change: 0a1b"));
    }

    #[test]
    fn the_trailer_is_a_stored_format() {
        let sealed = CommitKind::Update.seal("Update\n\nSigned-off-by: Sam <s@acme.test>\n", &[]);
        assert_eq!(
            sealed,
            "Update\n\nSigned-off-by: Sam <s@acme.test>\nRepin-Update: 1f0af2d60b24e7472340\n"
        );
        assert!(is_sealed(&sealed, &[]));
        assert!(!is_sealed(&sealed.replacen("Update", "Reworded", 1), &[]));
    }
}
