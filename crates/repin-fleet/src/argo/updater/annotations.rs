//! Puts the annotations of an Application into the shape of an `ImageUpdater`'s settings.

use repin_source::{Diagnostic, Text, nearest};
use repin_yaml::{Node, Seq};

use crate::role::map;

const PREFIX: &str = "argocd-image-updater.argoproj.io/";

const NAMES: [&str; 17] = [
    "image-list",
    "update-strategy",
    "allow-tags",
    "tag-match",
    "ignore-tags",
    "force-update",
    "pull-secret",
    "platforms",
    "helm.image-name",
    "helm.image-tag",
    "helm.image-spec",
    "kustomize.image-name",
    "write-back-method",
    "write-back-target",
    "git-branch",
    "git-repository",
    "sort-mode",
];

/// The settings of each image in `image-list`.
pub fn images(annotations: &Node, verification: &Node) -> Vec<Node> {
    let shared = |name: &str| {
        annotations.text_at(&[&format!("{PREFIX}{name}")]).map(|text| text.sub(text.trim()))
    };
    let list = shared("image-list").unwrap_or_default();
    let settings = split(&list).map(|item| {
        // A constraint such as `>=1.2` holds the sign too.
        let (alias, image) =
            item.split_once('=').filter(|(alias, _)| !alias.contains(':')).unwrap_or(("", &item));
        let own = |name: &str| {
            [alias.to_owned(), alias.replace('/', "_")]
                .iter()
                .find_map(|alias| shared(&format!("{alias}.{name}")))
        };
        let text = |text: Option<Text>| text.map_or_else(Node::null, Node::string);
        let either = |name: &str| own(name).or_else(|| shared(name));
        let listed = |name: &str| {
            either(name).map_or_else(Node::null, |list| {
                split(&list).map(Node::string).collect::<Seq>().into()
            })
        };
        let update = map([
            ("updateStrategy", text(either("update-strategy").or_else(|| own("sort-mode")))),
            ("allowTags", text(either("allow-tags").or_else(|| own("tag-match")))),
            ("ignoreTags", listed("ignore-tags")),
            ("pullSecret", text(either("pull-secret"))),
            ("platforms", listed("platforms")),
        ]);
        let helm =
            map([("tag", text(own("helm.image-tag"))), ("spec", text(own("helm.image-spec")))]);
        let git = map([
            ("repository", text(shared("git-repository"))),
            ("branch", text(shared("git-branch"))),
            ("writeBackTarget", text(shared("write-back-target"))),
        ]);
        map([
            ("alias", Node::string(alias)),
            ("imageName", Node::string(item.sub(image.trim()))),
            ("commonUpdateSettings", update),
            (
                "manifestTargets",
                map([
                    ("helm", helm),
                    ("kustomize", map([("name", text(own("kustomize.image-name")))])),
                ]),
            ),
            (
                "writeBackConfig",
                map([("method", text(shared("write-back-method"))), ("gitConfig", git)]),
            ),
            ("imagesVerification", verification.clone()),
        ])
    });
    settings.collect()
}

fn split(list: &Text) -> impl Iterator<Item = Text> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(|item| list.sub(item))
}

/// An annotation that is nearly one of Image Updater's. Passing over it could let a wrong tag through.
pub fn misspelt(annotations: &Node) -> Option<Diagnostic> {
    annotations.entries().iter().find_map(|(key, _)| {
        let name = key.text.strip_prefix(PREFIX)?;
        let endings =
            || std::iter::once(name).chain(name.match_indices('.').map(|(at, _)| &name[at + 1..]));
        if endings().any(|ending| NAMES.contains(&ending)) {
            return None;
        }
        let (wrong, right) =
            endings().filter_map(|ending| Some((ending, nearest(ending, NAMES)?))).next_back()?;
        Some(
            Diagnostic::new(format!("Image Updater has no setting `{wrong}`"))
                .at(key.text.span())
                .with_help(format!("change it to `{right}`")),
        )
    })
}
