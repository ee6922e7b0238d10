//! A first `repin.yaml`, from what the repository deploys.

use std::collections::BTreeMap;
use std::fmt::Write;

use repin_policy::{ImageName, Reference, is_version};
use rustc_hash::FxHashSet;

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

impl Advice {
    /// Why an image needs a rule of its own, and that rule's way to choose.
    fn rule(&self) -> Option<(&'static str, String)> {
        Some(match self {
            Self::Builds { branch } => (
                "the latest build of its branch",
                format!(
                    "filter: '^{}-[0-9a-f]+-(?P<ts>\\d+)$'\n    extract: $ts\n    numerical: asc",
                    branch.replace('.', "\\.")
                ),
            ),
            Self::Digest => {
                ("the same tag, with the digest that it has now", "digest: true".into())
            }
            Self::Calendar => {
                ("a date, so a new year is no breaking change", "follow: major".into())
            }
            Self::Flux | Self::Version | Self::None => return None,
        })
    }
}

impl Survey {
    pub fn first_config(&self) -> String {
        let deployed = Deployed::all(&self.fleet, &self.parsed, |index| self.is_selected(index));
        let marked = self.marked_images(&deployed);
        let mut uses: BTreeMap<(&ImageName, Advice), Vec<&Deployed>> = BTreeMap::new();
        for one in &deployed {
            if let Some(name) = &one.name
                && !marked.contains(name)
                && !self.rules.is_updaters(one.deployment, name)
                && self.other_branch(one.deployment).is_none()
            {
                uses.entry((name, advice(one.reference()))).or_default().push(one);
            }
        }
        let uses: Vec<_> = uses.into_iter().collect();
        let with = |wanted: Advice| {
            let fitting = uses.iter().filter(move |((_, advice), _)| *advice == wanted);
            fitting.map(|(_, all)| all[0].reference())
        };

        let mut text = HEAD.to_owned();
        if with(Advice::Flux).next().is_some() {
            text.push_str("  # Flux's controllers move together, with `flux bootstrap`.\n");
            text.push_str("  - image: ghcr.io/fluxcd/*\n    ignore: true\n\n");
        }
        for kinds in uses.chunk_by(|a, b| a.0.0 == b.0.0) {
            for ((_, advice), all) in kinds {
                let Some((why, rule)) = advice.rule() else { continue };
                // Where an image has tags of several kinds, a rule for one must not reach the others.
                let others = kinds.iter().filter(|((_, other), _)| other != advice);
                let others: FxHashSet<usize> =
                    others.flat_map(|(_, all)| all).map(|one| one.deployment).collect();
                let own = all.iter().map(|one| one.deployment).filter(|one| !others.contains(one));
                let within = match self.ids(&own.collect::<Vec<_>>()) {
                    _ if others.is_empty() => String::new(),
                    ids if ids.is_empty() => continue,
                    ids => format!("in: {}\n    ", serde_json::Value::from(ids)),
                };
                let Reference { name, tag, .. } = all[0].reference();
                let tag = tag.unwrap_or_default();
                let _ =
                    write!(text, "  # {tag}: {why}.\n  - image: {name}\n    {within}{rule}\n\n");
            }
        }

        let versions = with(Advice::Version).count();
        let _ = writeln!(
            text,
            "  # Each tag that is a version ({} today) moves within its major version, and keeps",
            counted(versions, "image")
        );
        text.push_str(
            "  # its shape: 1.25-alpine becomes 1.27-alpine. Use `patch` or `major` for smaller \
             or larger steps.\n",
        );
        text.push_str("  - image: '*'\n    follow: minor\n    # minAge: 3d\n");

        let left: Vec<Reference> = with(Advice::None).collect();
        if !left.is_empty() {
            text.push_str(
                "\n# These have no version to follow. Give them a rule above, such as `digest: \
                 true` or `semver: 1.x`:\n",
            );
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
