//! A first `repin.yaml`, from what the repository deploys.

use std::collections::BTreeMap;
use std::fmt::Write;

use repin_policy::{Reference, is_version};

use crate::targets::Deployed;
use crate::{Survey, counted};

const HEAD: &str = "\
# Rules for images that have no marker. The first rule that matches wins.
# `repin plan` shows what they would change, and `repin explain IMAGE` why.
images:
";

/// What suits an image, going by the tag that it has.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Advice {
    Flux,
    Builds { branch: String },
    Digest,
    Calendar,
    Version,
    None,
}

impl Survey {
    pub fn first_config(&self) -> String {
        let deployed = Deployed::all(&self.fleet, &self.parsed, |index| self.is_selected(index));
        let marked = self.marked_images(&deployed);
        let mut images: BTreeMap<&str, (Advice, Reference)> = BTreeMap::new();
        for one in deployed.iter().filter(|one| {
            one.name.as_ref().is_some_and(|name| {
                !marked.contains(name) && !self.rules.is_updaters(one.deployment, name)
            })
        }) {
            let new = (advice(one.reference()), one.reference());
            // A version anywhere says most: a rule for `latest` would keep that version from moving.
            let known = images.entry(new.1.name).or_insert((Advice::None, new.1));
            if known.0 != Advice::Version && (new.0 == Advice::Version || new.0 < known.0) {
                *known = new;
            }
        }

        let mut text = HEAD.to_owned();
        if images.values().any(|(advice, _)| *advice == Advice::Flux) {
            text.push_str("  # Flux's controllers move together, with `flux bootstrap`.\n  - image: ghcr.io/fluxcd/*\n    ignore: true\n\n");
        }
        for (name, (advice, reference)) in &images {
            let tag = reference.tag.unwrap_or_default();
            let (why, rule) = match advice {
                Advice::Builds { branch } => (
                    "the latest build of its branch",
                    format!(
                        "filter: '^{}-[0-9a-f]+-(?P<ts>\\d+)$'\n    extract: $ts\n    numerical: asc",
                        branch.replace('.', "\\.")
                    ),
                ),
                Advice::Digest => {
                    ("the same tag, with the digest that it has now", "digest: true".into())
                }
                Advice::Calendar => {
                    ("a date, so a new year is no breaking change", "follow: major".into())
                }
                Advice::Flux | Advice::Version | Advice::None => continue,
            };
            let _ = write!(text, "  # {tag}: {why}.\n  - image: {name}\n    {rule}\n\n");
        }

        let versions = images.values().filter(|(advice, _)| *advice == Advice::Version).count();
        let _ = writeln!(
            text,
            "  # Each tag that is a version ({} today) moves within its major version, and keeps",
            counted(versions, "image")
        );
        text.push_str("  # its shape: 1.25-alpine becomes 1.27-alpine. Use `patch` or `major` for smaller or larger steps.\n");
        text.push_str("  - image: '*'\n    follow: minor\n    # minAge: 3d\n");

        let left: Vec<&Reference> = images
            .values()
            .filter(|(advice, _)| *advice == Advice::None)
            .map(|(_, reference)| reference)
            .collect();
        if !left.is_empty() {
            text.push_str("\n# These have no version to follow. Give them a rule above, such as `digest: true` or `semver: 1.x`:\n");
            text.extend(
                left.iter()
                    .take(10)
                    .map(|image| format!("#   {}\n", image.to_string().escape_debug())),
            );
            text.extend((left.len() > 10).then(|| format!("#   and {} more\n", left.len() - 10)));
        }
        text
    }
}

fn advice(reference: Reference) -> Advice {
    let Some(tag) = reference.tag.filter(|tag| repin_policy::is_tag(tag)) else {
        return Advice::None;
    };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let year = tag
        .trim_start_matches('v')
        .get(..4)
        .filter(|year| is_digits(year) && year.starts_with("20"));
    match tag.rsplitn(3, '-').collect::<Vec<_>>()[..] {
        _ if reference.name.starts_with("ghcr.io/fluxcd/")
            && reference.name.ends_with("-controller") =>
        {
            Advice::Flux
        }
        [time, hash, branch]
            if time.len() >= 10
                && is_digits(time)
                && hash.len() >= 7
                && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) =>
        {
            Advice::Builds { branch: branch.into() }
        }
        _ if is_version(tag) && year.is_some() => Advice::Calendar,
        _ if is_version(tag) => Advice::Version,
        _ if reference.digest.is_some() => Advice::Digest,
        _ => Advice::None,
    }
}
