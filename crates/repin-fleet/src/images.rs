//! The images that a deployment runs.

use repin_kustomize::ObjectId;
use repin_policy::{Reference, is_tag};
use repin_source::{Span, Text, TextBuilder};
use repin_yaml::{Kind, Mode, Node};
use rustc_hash::FxHashMap;

use crate::field::{Field, Segment};
use crate::helm::is_name_end;
use crate::helm::values::{find, keys};
use crate::role::{Role, map};
use crate::{Image, Object, Release, Render, ValuePaths, WriteBack};

/// In hexadecimal digits. A shorter `sha` is a commit's.
pub(crate) const SHA256_LENGTH: usize = 64;

/// On these a name of one part is an owner's folder, and no image.
const HOSTS_WITH_OWNERS: [&str; 5] =
    ["gcr.io", "ghcr.io", "public.ecr.aws", "quay.io", "registry.gitlab.com"];

impl Render {
    /// Those of its objects, then those of its releases.
    pub fn images(&self) -> Vec<Image> {
        let mut images: Vec<_> = self.objects.iter().flat_map(in_object).collect();
        for (index, release) in self.releases.iter().enumerate() {
            images.extend(
                in_release(release)
                    .into_iter()
                    .map(|image| Image { release: Some(index), ..image }),
            );
        }
        images
    }

    /// The image `name` as the values at `paths` state it, for a chart that is not at hand.
    pub fn stated_image(&self, name: &str, paths: &ValuePaths) -> Option<Image> {
        let unseen = |release: &Release| release.manifests.is_err() || !release.gaps.is_empty();
        let index = self.releases.iter().position(unseen)?;
        let (release, path) = (&self.releases[index], paths.deciding());
        let value = release.value_at(&path)?;
        // Such a value stands beside the name of another image.
        if self.images().iter().any(|image| image.draws_on(value)) {
            return None;
        }
        let mut reference = TextBuilder::new();
        if paths.whole.is_none() {
            reference.push_str(name).push_str(":");
        }
        reference.push(value);
        Some(Image {
            object: release.id.clone(),
            field: format!("{}.{path}", release.field),
            reference: reference.finish(),
            values: vec![value.clone()],
            release: Some(index),
        })
    }

    /// Whether `target` names the value or the placeholder of another container of this image, and not
    /// this one's.
    pub fn is_beside_named_value(&self, image: &Image, target: &WriteBack) -> bool {
        let release = image.release.filter(|_| target.paths != ValuePaths::default());
        let value = release.and_then(|at| self.releases[at].value_at(&target.paths.deciding()));
        let value = value.filter(|_| image.origin().is_some());
        let is_named = |image: &Image| {
            let mut names = image.reference.history().map(|text| Reference::split(text).name);
            value.is_some_and(|value| image.draws_on(value))
                || target.key.as_ref().is_some_and(|key| names.any(|name| *key == name))
        };
        (value.is_some() || target.key.is_some())
            && !is_named(image)
            && self.images().iter().any(|other| other.name() == image.name() && is_named(other))
    }
}

impl Release {
    /// By digest, the tag beside it. Many charts print the digest in that tag's place.
    pub fn tags_of_digests(&self) -> FxHashMap<Text, Text> {
        // The tag of a lower layer says nothing of a digest.
        let file = |text: &Text| text.span().map(|span| span.path().clone());
        let mut tags = FxHashMap::default();
        Field::default().walk(&self.values, &mut |_, node| {
            let both = node.text_at(&["digest"]).zip(node.text_at(&["tag"]));
            let both = both.filter(|(digest, tag)| is_tag(tag) && file(tag) == file(digest));
            tags.extend(both.map(|(digest, tag)| (digest.clone(), tag.clone())));
        });
        tags
    }

    /// Where the chart is not at hand: each value whose tag a post-renderer writes over, with
    /// the image that it writes.
    pub fn overwritten_tags(&self) -> FxHashMap<Span, Text> {
        let is_guessed = self.manifests.is_err() && !self.post_renderers.is_empty();
        let images = if is_guessed { stated_in(self) } else { Vec::new() };
        let lost = images.into_iter().filter_map(|image| {
            let first = image.reference.history().last()?.clone();
            let tag = Image { reference: first, ..image.clone() }.origin()?;
            let stands = image.reference.spans().any(|span| span.overlaps(&tag));
            let value =
                image.values.iter().flat_map(Text::spans).find(|span| span.overlaps(&tag))?;
            (!stands).then(|| (value.clone(), image.reference.clone()))
        });
        lost.collect()
    }

    fn value_at(&self, path: &Text) -> Option<&Text> {
        find(&self.values, &keys(path).ok()?)?.as_text().filter(|text| !text.is_empty())
    }
}

impl Image {
    fn name(&self) -> &str {
        Reference::split(&self.reference).name
    }

    fn draws_on(&self, value: &Text) -> bool {
        self.origin().is_some_and(|origin| value.spans().any(|span| span.contains(&origin)))
    }

    /// Where its tag comes from; without a tag, its digest or its name.
    pub fn origin(&self) -> Option<Span> {
        let Reference { name, tag, digest } = Reference::split(&self.reference);
        // Of a tag such as `v${version}`, the last part is the one that moves.
        let last =
            |part: &str| self.reference.sub(part).parts().rfind(|part| !part.range.is_empty());
        let part = last(tag.or(digest).unwrap_or(name))?;
        is_in_a_tree(&part.span).then_some(part.span)
    }
}

/// Helm's output is in none.
fn is_in_a_tree(span: &Span) -> bool {
    !span.path().is_root()
}

fn in_object(object: &Object) -> Vec<Image> {
    if Role::of(&object.node) != Role::Other || object.id.kind == "CustomResourceDefinition" {
        return Vec::new();
    }
    shapes(&object.id, Field::default(), &object.node, None)
}

/// Every image in `node`: an `image` field, or a map of its parts. `registry` is a chart's one for all.
fn shapes<'a>(
    object: &ObjectId,
    mut at: Field<'a>,
    node: &'a Node,
    registry: Option<&Text>,
) -> Vec<Image> {
    let mut images = Vec::new();
    at.walk(node, &mut |field, node| {
        if node.as_map().is_none() || field.keys().any(|key| key == "metadata" || key == "status") {
            return;
        }
        let Some((key, values, reference)) =
            shape(field.keys().next_back().unwrap_or_default(), node, registry)
        else {
            return;
        };
        let mut field = field.clone();
        key.into_iter().for_each(|key| field.push(Segment::Key(key)));
        let field = field.to_string();
        images.push(Image { object: object.clone(), field, reference, values, release: None });
    });
    images
}

/// The image that a map under the key `under` holds: its own key, its values and their sum.
fn shape(
    under: &str,
    map: &Node,
    registry: Option<&Text>,
) -> Option<(Option<&'static str>, Vec<Text>, Text)> {
    let text = |key: &str| {
        let scalar = map.get(key)?.as_scalar()?;
        let is_text = !matches!(scalar.kind, Kind::Null | Kind::Bool) && !scalar.text.is_empty();
        is_text.then_some(&scalar.text)
    };
    let is_image = under.ends_with("image") || under.ends_with("Image");
    let repository = text("repository").or_else(|| text("repo").filter(|_| is_image));
    let version =
        text("version").filter(|_| repository.is_some() && (is_image || text("image").is_some()));
    let tag = text("tag").or_else(|| text("imageTag")).or(version);
    let sha = text("sha").filter(|sha| sha.trim_prefix("sha256:").len() == SHA256_LENGTH);
    let digest = text("digest").or(sha);
    let folder = repository.filter(|path| {
        let owner = path.split_once('/').filter(|(host, _)| HOSTS_WITH_OWNERS.contains(host));
        is_image && owner.is_some_and(|(_, owner)| !owner.contains('/'))
    });
    let inside = folder.and_then(|path| text("name").filter(|name| !is_name_end(path, name)));
    let (key, name) = match (text("image"), repository) {
        (Some(image), _) => (Some("image"), image),
        _ if let Some(name) = inside => (None, name),
        (None, Some(repository)) if is_image || tag.or(digest).is_some() => (None, repository),
        _ if text("imageName").is_some_and(|name| name.contains(':')) => {
            (Some("imageName"), text("imageName")?)
        }
        _ if is_image && text("reference").is_some() => (Some("reference"), text("reference")?),
        _ if is_image && tag.or(digest).is_some() => (None, text("name")?),
        _ => return None,
    };
    if name.contains("://")
        || name.contains(char::is_whitespace)
        || name.starts_with(['/', '.'])
        || name.starts_with("ENC[")
    {
        return None;
    }
    let own = Reference::split(name);
    let host = (registry.filter(|_| key.is_none() && inside.is_none() && !has_host(name)))
        .or(text("registry"))
        .or(repository.filter(|_| key == Some("image") || inside.is_some()));
    let parts = [
        ("", host.filter(|host| !host.contains("://") && !name.starts_with(host.as_str())), "/"),
        ("", Some(name), ""),
        (":", tag.filter(|_| own.tag.or(own.digest).is_none()), ""),
        (
            if digest.is_some_and(|digest| digest.len() == SHA256_LENGTH) {
                "@sha256:"
            } else {
                "@"
            },
            digest.filter(|_| own.digest.is_none() && !tag.is_some_and(|tag| tag.contains('@'))),
            "",
        ),
    ];
    let (mut reference, mut values) = (TextBuilder::new(), Vec::new());
    for (before, value, after) in parts {
        if let Some(value) = value {
            reference.push_str(before).push(value).push_str(after);
            values.push(value.clone());
        }
    }
    let reference = if values.len() == 1 { name.clone() } else { reference.finish() };
    Some((key, values, reference))
}

fn has_host(name: &str) -> bool {
    name.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']))
}

/// What a post-renderer's `images` make of the images that the values state.
fn post_render(images: &mut [Image], renderer: &Node) -> Option<()> {
    let entries = map([("images", renderer.get("images")?.clone())]);
    let container = |image: &Image| map([("image", Node::string(image.reference.clone()))]);
    let pod = map([
        ("kind", Node::string("Pod")),
        ("metadata", map([("name", Node::string("pod"))])),
        (
            "spec",
            map([(
                "containers",
                Node::Seq(images.iter().map(container).collect::<Vec<_>>().into()),
            )]),
        ),
    ]);
    let built = repin_kustomize::transform(vec![pod.into()], &entries, Mode::GoLenient);
    let containers = built.objects.first()?.node.at(&["spec", "containers"])?;
    for (image, container) in images.iter_mut().zip(containers.items()) {
        if let Some(new) = container.text_at(&["image"]).filter(|new| new.step().is_some()) {
            image.values.push(new.clone());
            image.reference = new.clone();
        }
    }
    Some(())
}

fn stated_in(release: &Release) -> Vec<Image> {
    let registry = release.values.text_at(&["global", "imageRegistry"]).filter(|it| !it.is_empty());
    let mut stated = shapes(&release.id, Field::new(release.field), &release.values, registry);
    for renderer in &release.post_renderers {
        post_render(&mut stated, renderer);
    }
    stated
}

fn in_release(release: &Release) -> Vec<Image> {
    let Ok(manifests) = &release.manifests else { return stated_in(release) };
    let mut images: Vec<_> = manifests.iter().flat_map(in_object).collect();
    if release.gaps.is_empty() {
        return images;
    }
    let mut stated = stated_in(release);
    // A subchart that is not at hand may run what the chart's own templates do not.
    let runs = |stated: &Image| {
        images.iter().any(|image| image.reference.contains(stated.reference.as_str()))
    };
    stated.retain(|stated| !runs(stated));
    images.extend(stated);
    images
}
