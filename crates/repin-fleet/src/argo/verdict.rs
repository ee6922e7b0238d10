//! Whether each image override of an Application takes effect and, where one does not, which would.

use std::collections::BTreeMap;

use repin_kustomize::{Build, OfferKind};
use repin_policy::Reference;
use repin_source::{Diagnostic, Span, Splice, Text, Writer};
use repin_yaml::Node;

use super::edit::{ImageOverride, entry_name, file_images};
use super::kustomize::Prepared;
use super::source::{Layers, field_text};
use crate::problems::is_same_image;
use crate::{Deployment, Field, Problem, ProblemKind, each_scalar};

/// What one Application makes of one override, or of an entry that its overrides disturb.
#[derive(Clone, Debug)]
pub struct Verdict {
    at: Option<Span>,
    /// `None` where it works, or may.
    dead: Option<Dead>,
}

#[derive(Clone, Debug)]
struct Dead {
    diagnostic: Diagnostic,
    fix: Option<Splice>,
    /// The Application has no such image. An override that several share may serve another.
    is_idle: bool,
}

/// One problem for each dead override, however many Applications share it.
pub fn problems(deployments: &[Deployment]) -> Vec<Problem> {
    let mut places: BTreeMap<&Span, Vec<(usize, Option<&Dead>)>> = BTreeMap::new();
    for (index, deployment) in deployments.iter().enumerate() {
        for verdict in deployment.render.notes.sources.iter().flat_map(|source| &source.verdicts) {
            if let Some(at) = verdict.at.as_ref().filter(|at| at.is_here()) {
                places.entry(at).or_default().push((index, verdict.dead.as_ref()));
            }
        }
    }
    let found = places.into_values().filter_map(|verdicts| {
        let serves_one = verdicts.iter().any(|(_, dead)| dead.is_none());
        let dead = || {
            verdicts.iter().filter_map(|(index, dead)| {
                Some((*index, dead.filter(|dead| !(dead.is_idle && serves_one))?))
            })
        };
        let (_, first) = dead().min_by_key(|(_, dead)| dead.is_idle)?;
        let suits_all =
            !serves_one && dead().all(|(_, dead)| dead.is_idle || dead.fix == first.fix);
        Some(Problem {
            kind: ProblemKind::DeadOverride,
            diagnostic: first.diagnostic.clone(),
            deployments: dead().map(|(index, _)| index).collect(),
            fix: first.fix.iter().filter(|_| suits_all).cloned().collect(),
        })
    });
    found.collect()
}

/// `build` is what `overrides` gave.
pub fn judge(
    application: &str,
    prepared: &Prepared,
    overrides: &[ImageOverride],
    layers: &Layers,
    build: &Build,
) -> Vec<Verdict> {
    let mut judge =
        Judge { application, prepared, build, images: images(build), mended: overrides.to_vec() };
    let is_whole = build.error.is_none() && build.gaps.is_empty();
    let mut verdicts = Vec::new();
    for (index, image) in overrides.iter().enumerate() {
        let dead = is_whole.then(|| judge.own(index, overrides)).flatten();
        verdicts.push(Verdict { at: image.place(), dead });
    }
    verdicts.extend(hidden(application, overrides, layers));
    if is_whole && !overrides.is_empty() {
        verdicts.extend(judge.disturbed(overrides));
    }
    verdicts
}

fn dead(diagnostic: Diagnostic) -> Dead {
    Dead { diagnostic, fix: None, is_idle: false }
}

/// Overrides of a lower layer that are lost, since the list that wins says nothing of their image.
fn hidden(application: &str, overrides: &[ImageOverride], layers: &Layers) -> Vec<Verdict> {
    let winner = layers.lists("kustomize", "images").last().and_then(Node::span);
    let lower = layers
        .hidden("kustomize", "images")
        .filter_map(|item| ImageOverride::parse(item.as_text()?).ok());
    let verdicts = lower.map(|image| {
        let is_replaced = overrides
            .iter()
            .any(|upper| upper.name == image.name || upper.meant_name() == image.meant_name());
        let file =
            winner.as_ref().map_or_else(String::new, |winner| winner.path().name().to_owned());
        let message = format!(
            "`{}` changes nothing in {application}: the list in {file} replaces this one whole",
            image.whole
        );
        let diagnostic = Diagnostic::new(message)
            .at(image.place())
            .with_related(winner.clone(), "this list wins")
            .with_help(format!("add `{}` to that list, or remove it here", image.whole));
        Verdict {
            at: image.place(),
            dead: (!is_replaced).then(|| Dead { is_idle: true, ..dead(diagnostic) }),
        }
    });
    verdicts.collect()
}

/// Each value that an override has set or could set, in an order that overrides do not change.
fn images(build: &Build) -> Vec<Text> {
    let mut images = Vec::new();
    for object in &build.objects {
        each_scalar(&object.node, &mut |field, scalar| {
            let was_set = scalar
                .text
                .history()
                .any(|text| text.step().is_some_and(|step| step.writer == Writer::Images));
            if was_set || is_container_image(field) {
                images.push(scalar.text.clone());
            }
        });
    }
    images
}

fn is_container_image(field: &Field) -> bool {
    let mut keys = field.keys().rev();
    keys.next() == Some("image") && matches!(keys.next(), Some("containers" | "initContainers"))
}

fn name_of(image: &str) -> &str {
    Reference::split(image).name
}

struct Judge<'a> {
    application: &'a str,
    prepared: &'a Prepared<'a>,
    build: &'a Build,
    /// What runs under `mended`.
    images: Vec<Text>,
    /// The overrides with the fixes so far, so that the fixes work together too.
    mended: Vec<ImageOverride>,
}

impl Judge<'_> {
    /// How many images the edited kustomization's entry matched.
    fn matched(&self, name: &Text) -> usize {
        let offers =
            self.build.offers.iter().filter(|offer| matches!(offer.kind, OfferKind::Image { .. }));
        let is_own = |own: &Text| own == name && own.span() == name.span();
        offers
            .filter(|offer| field_text(&offer.node, "name").is_some_and(is_own))
            .map(|offer| offer.matched)
            .sum()
    }

    fn own(&mut self, index: usize, overrides: &[ImageOverride]) -> Option<Dead> {
        let image = overrides.get(index)?;
        let nothing = |cause: &str| {
            Diagnostic::new(format!(
                "`{}` changes nothing in {}: {cause}",
                image.whole, self.application
            ))
            .at(image.place())
        };
        if let Some(later) = overrides[index + 1..].iter().rfind(|later| later.name == image.name) {
            let diagnostic = nothing("a later override has the same name")
                .with_related(later.place(), "this one wins");
            return (later.whole != image.whole)
                .then(|| dead(diagnostic.with_help("keep one of the two")));
        }
        if self.matched(&image.name) > 0 {
            let overwriter = self.overwriter(image)?;
            // A rename may still decide which later entry matches.
            let mut without = self.mended.clone();
            without.remove(index);
            if image.new_name.is_some() && images(&self.prepared.build(&without)) != self.images {
                return None;
            }
            let step = overwriter.step()?;
            let diagnostic = nothing(&format!("{} sets {overwriter} after it", step.writer))
                .with_related(step.at.clone(), "it is set here");
            return Some(self.with_way_out(
                index,
                diagnostic.with_help("change the image there, or remove the override"),
            ));
        }
        let Some(meant) = self.images.iter().find(|running| is_meant(image, running)) else {
            let near = repin_source::nearest(
                &image.name,
                self.images.iter().map(|running| name_of(running)),
            );
            let help = near
                .map_or("remove it, or name an image that the Application has".into(), |near| {
                    format!("the nearest name is `{near}`")
                });
            return Some(Dead {
                is_idle: true,
                ..dead(nothing(&format!("it has no image named {}", image.name)).with_help(help))
            });
        };
        let rename = meant.history().find(|text| {
            text.step()
                .and_then(|step| step.replaced.as_ref())
                .is_some_and(|old| name_of(old) != name_of(text))
        });
        let diagnostic = match rename.and_then(|text| Some((name_of(text), text.step()?))) {
            Some((new, step)) => {
                let old = step.replaced.as_ref().map_or("", |old| name_of(old));
                let cause = match new == image.name.as_str() {
                    true if step.writer == Writer::Images => format!(
                        "Argo CD sorts the entries by name, so it runs before {old} is renamed to \
                         {new}"
                    ),
                    true => format!("{old} is renamed to {new} only after it has run"),
                    false => format!("{old} is renamed to {new} before it runs"),
                };
                nothing(&cause).with_related(step.at.clone(), "the rename")
            }
            None if image.name == name_of(meant) => {
                nothing(&format!("Kustomize cannot match {meant}")).with_help(
                    "Kustomize matches only tags of letters, digits and `_.{}-`, and only sha256 \
                     digests; change the image where it is written",
                )
            }
            None => nothing(&format!(
                "Kustomize compares names as they are spelt, and the image is {}",
                name_of(meant)
            )),
        };
        Some(self.with_way_out(index, diagnostic))
    }

    /// What stands where the override's value stood, if that value is left nowhere.
    fn overwriter(&self, image: &ImageOverride) -> Option<&Text> {
        let mut lost = None;
        for running in &self.images {
            if let Some(set) = running.history().filter(|text| image.has_set(text)).last() {
                let (set, now) = (Reference::split(set), Reference::split(running));
                if image.has_set(running)
                    || (set.tag, set.digest) == (now.tag, now.digest) && image.tag.is_some()
                {
                    return None;
                }
                lost = lost.or(Some(running));
            }
        }
        lost
    }

    /// Tries the override under each name that its image has had, and keeps the first that works.
    fn with_way_out(&mut self, index: usize, diagnostic: Diagnostic) -> Dead {
        let image = self.mended[index].clone();
        let meant: Vec<bool> =
            self.images.iter().map(|running| is_meant(&image, running)).collect();
        let others = || {
            self.mended.iter().enumerate().filter(|(at, _)| *at != index).map(|(_, other)| other)
        };
        let targets = || {
            self.images
                .iter()
                .zip(&meant)
                .filter(|(_, is_meant)| **is_meant)
                .map(|(running, _)| running)
        };
        let Some(running) = targets()
            .next()
            .filter(|_| !targets().any(|running| others().any(|other| other.has_set(running))))
        else {
            return dead(diagnostic);
        };
        // `old:2` after a rename may ask for the old name or for the new one, so only a person can say.
        let is_clear = image.new_name.is_some() || is_same_image(&image.name, name_of(running));
        let name = image.meant_name().filter(|_| is_clear).map_or(name_of(running), Text::as_str);
        let own_name = image.new_name.as_ref().unwrap_or(&image.name);
        let start = if image.new_name.is_some() { image.name.len() + 1 } else { 0 };
        let version = image.whole.get(start + own_name.len()..).unwrap_or_default();
        let keys = running
            .history()
            .map(|text| name_of(text))
            .filter(|key| !others().any(|other| other.name == *key));
        let mut keys: Vec<&str> = keys
            .filter(|key| {
                image.name != *key
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:".contains(c))
            })
            .collect();
        keys.dedup();
        let found = keys.into_iter().find_map(|key| {
            let head = if key == name && !version.is_empty() {
                name.to_owned()
            } else {
                format!("{key}={name}")
            };
            let mut trial = self.mended.clone();
            trial[index] = ImageOverride::parse(&format!("{head}{version}").into()).ok()?;
            let after = images(&self.prepared.build(&trial));
            let as_wanted = |((old, new), is_meant): ((&Text, &Text), &bool)| match is_meant {
                true => {
                    name_of(new) == name && (version.is_empty() || new[name.len()..] == *version)
                }
                false => old == new,
            };
            (after.len() == self.images.len()
                && self.images.iter().zip(&after).zip(&meant).all(as_wanted))
            .then_some((head, trial, after))
        });
        let Some((head, trial, after)) = found else { return dead(diagnostic) };
        let diagnostic = diagnostic.with_help(format!("write `{head}{version}`"));
        let fix = is_clear.then(|| respell(&image, start + own_name.len(), &head)).flatten();
        if fix.is_some() {
            (self.mended, self.images) = (trial, after);
        }
        Dead { fix, ..dead(diagnostic) }
    }

    /// Entries of the kustomization that worked until Argo CD rewrote its list.
    fn disturbed(&self, overrides: &[ImageOverride]) -> Vec<Verdict> {
        let entries: Vec<&Node> = file_images(&self.prepared.file).collect();
        let override_of =
            |entry: &Node| overrides.iter().rfind(|image| image.name == entry_name(entry));
        let mut firsts = BTreeMap::new();
        let mut renamers = BTreeMap::new();
        let mut verdicts = Vec::new();
        for entry in entries {
            let Some(name) = field_text(entry, "name") else { continue };
            let first: &Node = firsts.entry(name.as_str()).or_insert(entry);
            let new_name = field_text(entry, "newName").filter(|new| *new != name);
            let says = |what: String| {
                Diagnostic::new(format!("in {} {what}", self.application)).at(entry.span())
            };
            let diagnostic = match (override_of(entry), new_name) {
                (Some(image), Some(new))
                    if image.new_name.is_none() && self.matched(&image.name) > 0 =>
                {
                    Some(
                        says(format!(
                            "the rename to {new} is lost: the override `{}` replaces this whole \
                             entry",
                            image.whole
                        ))
                        .with_related(image.place(), "the override")
                        .with_help(format!(
                            "write the override as `{name}={new}{}`",
                            &image.whole[name.len()..]
                        )),
                    )
                }
                (Some(_), _) => None,
                (None, _)
                    if first != entry
                        && field_text(first, "name").is_some_and(|name| self.matched(name) > 0) =>
                {
                    Some(
                        says(format!(
                            "this entry is lost: with any override, Argo CD keeps only the first \
                             entry named {name}"
                        ))
                        .with_related(first.span(), "this one is kept")
                        .with_help("join the two entries"),
                    )
                }
                (None, _) => renamers
                    .get(name.as_str())
                    .filter(|old: &&&Text| {
                        **old > name && self.matched(old) > 0 && self.matched(name) == 0
                    })
                    .map(|old| {
                        says(format!(
                            "this entry changes nothing: with any override, Argo CD sorts it \
                             before the rename of {old}"
                        ))
                        .with_related(old.span(), "the rename")
                        .with_help(format!("set its tag in the entry named {old}"))
                    }),
            };
            if let (None, Some(new)) = (override_of(entry), new_name) {
                renamers.insert(new.as_str(), name);
            }
            verdicts.extend(
                diagnostic
                    .map(|diagnostic| Verdict { at: entry.span(), dead: Some(dead(diagnostic)) }),
            );
        }
        verdicts
    }
}

/// Whether the override was written for this image: it runs under the name that the override gives, or
/// once had the name that it looks for.
fn is_meant(image: &ImageOverride, running: &Text) -> bool {
    image.meant_name().is_some_and(|name| is_same_image(name, name_of(running)))
        || running.history().any(|text| is_same_image(&image.name, name_of(text)))
}

/// Replaces the first `length` bytes of an override, where those stand in one place that serves only it.
fn respell(image: &ImageOverride, length: usize, head: &str) -> Option<Splice> {
    let span = image.whole.slice(0..length).exact_span()?;
    image
        .place()
        .filter(|own| own.contains(&span) && span.is_here())
        .map(|_| Splice::replace(&span, head))
}
