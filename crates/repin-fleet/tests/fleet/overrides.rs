//! New overrides: what they write, and that they take effect.

use repin_fleet::{Fleet, Place, ValuePaths, Want, WriteBack};
use repin_source::TreePath;

use crate::argo::{URL, application, assert_has, built, images_in, running};
use crate::support::{Repo, applied, object, one, sync, workload};

const SUM: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";

/// What all wants of one call have in common.
#[derive(Default)]
struct Ask {
    target: WriteBack,
    marker: Option<&'static str>,
    way: usize,
}

impl Ask {
    fn to(place: Place) -> Self {
        Self { target: WriteBack { place, ..WriteBack::default() }, ..Self::default() }
    }

    /// Moves each image `OLD[=NEW]:TAG[@DIGEST]`, and checks that the deployment then runs it.
    #[track_caller]
    fn set(&self, fleet: &Fleet, name: &str, wanted: &[&str]) -> Fleet {
        let (deployment, images) =
            (fleet.select(name).unwrap()[0], one(fleet, name).render.images());
        let wants = wanted.iter().map(|wanted| {
            let (old, new) = wanted.split_once('=').unwrap_or(("", wanted));
            let new = repin_policy::Reference::split(new);
            let (old, name) = if old.is_empty() { (new.name, None) } else { (old, Some(new.name)) };
            let image = images
                .iter()
                .find(|image| repin_policy::Reference::split(&image.reference).name == old)
                .unwrap();
            let (tag, digest) = (new.tag.unwrap_or_default(), new.digest);
            Want {
                deployment,
                image,
                name,
                tag,
                digest,
                marker: self.marker,
                target: &self.target,
                way: self.way,
            }
        });
        let wants: Vec<_> = wants.collect();
        let overrides = fleet.overrides(&wants);
        for (want, text) in overrides.iter().flat_map(|own| {
            own.values
                .iter()
                .map(|(want, at, range)| (wants[*want], &own.splices[*at].text[range.clone()]))
        }) {
            assert!(
                text == want.tag
                    || text.starts_with(want.tag) && text.ends_with(want.digest.unwrap()),
                "{text}"
            );
        }
        assert_eq!(overrides.iter().map(|own| own.values.len()).sum::<usize>(), wants.len());
        let after =
            applied(fleet, &overrides.into_iter().flat_map(|own| own.splices).collect::<Vec<_>>());
        for wanted in wanted {
            let (now, edits) = (running(&after, name), after.tree().edits());
            assert!(
                now.iter().any(|image| Some(&image[..]) == wanted.rsplit('=').next()),
                "{now:?}\n{}",
                edits[0].new.text()
            );
        }
        after
    }
}

fn text(fleet: &Fleet, path: &str) -> String {
    fleet.tree().read(&TreePath::new(path).unwrap()).unwrap().text().to_owned()
}

fn overlay(file: &str) -> Repo {
    Repo::default()
        .file("base/all.yaml", workload("web", "web:1") + &workload("db", "db:1"))
        .file("base/kustomization.yaml", "resources: [all.yaml]\n")
        .file("app/kustomization.yaml", file)
}

#[test]
fn images_entries_are_added_and_extended_in_the_files_style() {
    let with_digest = format!("web:2@{SUM}");
    let cases = [
        ("resources:\r\n- ../base\r\n", &["web:1.10", "db:2.0.1"][..], "resources:\r\n- ../base\r\nimages:\r\n- name: web\r\n  newTag: \"1.10\"\r\n- name: db\r\n  newTag: 2.0.1\r\n".to_owned()),
        ("{resources: [../base], Images: []}", &["web:v2"], "{resources: [../base], Images: [{name: web, newTag: v2}]}".into()),
        (
            "resources: [../base]\nimages:\n  - name: web\n    newName: r.io/web",
            &["r.io/web:v2", "db=r.io/db:v2"],
            "resources: [../base]\nimages:\n  - name: web\n    newName: r.io/web\n    newTag: v2\n  - name: db\n    newName: r.io/db\n    newTag: v2".into(),
        ),
        (&format!("resources: [../base]\nimages:\n- name: web\n  digest: {SUM} # old\n"), &["web:v2"], "resources: [../base]\nimages:\n- name: web\n  newTag: v2\n".into()),
        ("resources: [../base]\nimages:\n- name: web\n  newtag: '1'\n", &[&with_digest], format!("resources: [../base]\nimages:\n- name: web\n  newtag: '2'\n  digest: {SUM}\n")),
    ];
    for (before, wanted, after) in cases {
        let fleet = Ask::default().set(&overlay(before).render(), "app", wanted);
        assert_eq!(text(&fleet, "app/kustomization.yaml"), after);
        assert_eq!(images_in(&built(fleet.tree(), "app", &[]).unwrap()), running(&fleet, "app"));
    }
}

#[test]
fn a_marker_takes_the_suffix_of_its_new_place() {
    let ask = Ask { marker: Some("apps:web"), ..Ask::default() };
    let fleet =
        ask.set(&overlay("resources: [../base]\n").render(), "app", &[&format!("web:v2@{SUM}")]);
    assert_has(
        &text(&fleet, "app/kustomization.yaml"),
        "newTag: v2 # {\"$imagepolicy\": \"apps:web:tag\"}\n",
    );
    assert_has(
        &text(&fleet, "app/kustomization.yaml"),
        " # {\"$imagepolicy\": \"apps:web:digest\"}\n",
    );
}

#[test]
fn a_field_that_images_does_not_reach_gets_a_patch() {
    let task = object(
        "example.com/v1",
        "Task",
        "t",
        "spec:\n  image: one:1\n  steps: [{image: 'two:1'}]\n  side: {image: {repository: three, tag: '1'}}",
    );
    let repo = overlay("namePrefix: p-\nresources:\n  - ../base\n").file("base/all.yaml", task);
    let fleet = Ask::default().set(&repo.render(), "app", &["one:2", "two:2", "three:2"]);
    let real = built(fleet.tree(), "app", &[]).unwrap();
    assert_eq!(images_in(&real)[2..], ["one:2", "two:2"]);
    assert_eq!(real[2].str_at(&["spec", "side", "image", "tag"]), Some("2"));
    assert_eq!(text(&fleet, "app/kustomization.yaml").matches("patch:").count(), 2);
}

#[test]
fn a_patch_is_the_way_to_move_one_container_of_two() {
    let repo = overlay("resources: [../base]\n").file("base/all.yaml", workload("www", "web:0"));
    let fleet = Ask { way: 1, ..Ask::default() }.set(&repo.render(), "app", &["web:2"]);
    assert_eq!(images_in(&built(fleet.tree(), "app", &[]).unwrap()), ["db:1", "web:2", "web:0"]);
}

#[test]
fn flux_has_a_file_a_spec_and_a_parent_to_write_in() {
    let repo = overlay("resources: [../base]\n")
        .cluster("cluster", "")
        .file("cluster/app.yaml", sync("app", "app", ""));
    let (fleet, files) =
        (repo.render(), ["app/kustomization.yaml", "cluster/app.yaml", "cluster/sync.yaml"]);
    for (way, file) in files.into_iter().enumerate() {
        let after =
            Ask { way, ..Ask::default() }.set(&fleet, "flux-system/app", &["web:2", "db:2"]);
        assert_eq!(
            after.tree().edits().iter().map(|edit| edit.new.path().as_str()).collect::<Vec<_>>(),
            [file]
        );
    }
}

#[test]
fn a_file_that_another_deployment_reads_comes_last() {
    let other = application("other", "app", "kustomize: {images: ['web:9']}");
    let repo = overlay("resources: [../base]\n")
        .file("argocd/app.yaml", other + &application("shop", "app", ""));
    let fleet = Ask::default().set(&repo.render(), "shop", &["web:2"]);
    assert_eq!(fleet.tree().edits()[0].new.path().as_str(), "argocd/app.yaml");
}

#[test]
fn a_helm_release_gets_a_patch_or_the_tag_that_it_lacks() {
    let values = "spec:\n  values:\n    image:\n      repository: one\n      tag: '1'\n    side:\n      image:\n        repository: two";
    let repo = overlay("resources: [../base]\n")
        .file("base/all.yaml", object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "r", values));
    let fleet = Ask::default().set(&repo.render(), "app", &["one:1.10", "two:v2"]);
    assert_has(&text(&fleet, "base/all.yaml"), "repository: two\n        tag: v2\n");
    assert_eq!(
        built(fleet.tree(), "app", &[]).unwrap()[2].str_at(&["spec", "values", "image", "tag"]),
        Some("1.10")
    );
}

fn argo(more: &str) -> Fleet {
    overlay("resources: [../base]\nimages: [{name: web, newName: busybox}]\n")
        .file("argocd/app.yaml", application("shop", "app", more))
        .render()
}

#[test]
fn a_new_override_file_carries_what_it_hides_and_is_then_edited_in_place() {
    let fleet = argo("kustomize:\n      images:\n        - db:5\n        - busybox:0");
    let ask = Ask::to(Place::OverrideFile);
    let fleet = ask.set(&fleet, "shop", &["busybox:2"]);
    let file = "kustomize:\n  images:\n    - db:5\n    - web=busybox:2\n";
    assert_eq!(text(&fleet, "app/.argocd-source-shop.yaml"), file);
    let origin = one(&fleet, "shop").render.images()[1].origin().unwrap();
    assert!(fleet.is_in_target(fleet.select("shop").unwrap()[0], &ask.target, &origin));
    // The Application is hidden now, so the layer that wins is written in its place.
    let fleet = Ask::to(Place::Application).set(&fleet, "shop", &["busybox:3", "db:6"]);
    assert_eq!(
        text(&fleet, "app/.argocd-source-shop.yaml"),
        file.replace(":5", ":6").replace(":2", ":3")
    );
}

#[test]
fn several_images_share_one_new_key_or_file() {
    let fleet = Ask::to(Place::Application).set(&argo(""), "shop", &["busybox:2", "db:2"]);
    assert_has(
        &text(&fleet, "argocd/app.yaml"),
        "path: app\n    kustomize:\n      images:\n        - web=busybox:2\n        - db:2\n",
    );
    let fleet = Ask::to(Place::OverrideFile).set(&argo(""), "shop", &["busybox:2", "db:2"]);
    assert_eq!(
        text(&fleet, "app/.argocd-source-shop.yaml"),
        "kustomize:\n  images:\n    - web=busybox:2\n    - db:2\n"
    );
    let fleet = Ask::to(Place::Kustomization(TreePath::new("app").unwrap())).set(
        &argo(""),
        "shop",
        &["busybox:v2", "db:v2"],
    );
    assert_has(
        &text(&fleet, "app/kustomization.yaml"),
        "[{name: web, newName: busybox, newTag: v2}, {name: db, newTag: v2}]",
    );
}

fn charted(helm: &str, values: &str) -> Fleet {
    let sources = format!(
        "  sources:\n    - repoURL: https://charts.example.com\n      chart: web\n      helm:\n        valueFiles: [$v/a.yaml, $v/b.yaml]{helm}\n    \
         - {{repoURL: '{URL}', ref: v}}\n"
    );
    let repo = Repo::default().file("argocd/app.yaml", application("shop", "none", "") + &sources);
    repo.file("a.yaml", "image: {repository: web, tag: '1'}\n").file("b.yaml", values).render()
}

#[test]
fn helm_values_go_to_the_layer_that_wins() {
    let ask = Ask::to(Place::HelmValues(TreePath::new("b.yaml").unwrap()));
    assert_eq!(
        text(&ask.set(&charted("", "# none yet"), "shop", &["web:1.10"]), "b.yaml"),
        "# none yet\nimage:\n  tag: \"1.10\"\n"
    );
    let fleet = Ask::default().set(
        &charted("\n        values: |\n          size: 1", ""),
        "shop",
        &["web:v2"],
    );
    assert_has(
        &text(&fleet, "argocd/app.yaml"),
        "          size: 1\n          image:\n            tag: v2\n",
    );
    let fleet = ask.set(
        &charted("\n        parameters: [{name: image.tag, value: v1}]", ""),
        "shop",
        &["web:v2"],
    );
    assert_has(&text(&fleet, "argocd/app.yaml"), "[{name: image.tag, value: v2}]");
    let mut ask = Ask::to(Place::Application);
    ask.target.paths = ValuePaths { tag: Some("image.tag".into()), whole: None };
    let fleet = ask.set(&charted("", ""), "shop", &["web:2"]);
    assert_has(
        &text(&fleet, "argocd/app.yaml"),
        "parameters:\n          - name: image.tag\n            value: \"2\"\n            forceString: true\n",
    );
}

#[test]
fn a_plain_folder_has_no_way_and_says_so() {
    let fleet = Repo::default()
        .file("app/a.yaml", workload("a", "a:1"))
        .file("argocd/app.yaml", application("shop", "app", ""))
        .render();
    let (image, target) = (&one(&fleet, "shop").render.images()[0], &WriteBack::default());
    let want = Want {
        deployment: fleet.select("shop").unwrap()[0],
        image,
        name: None,
        tag: "2",
        digest: None,
        marker: None,
        target,
        way: 0,
    };
    assert!(fleet.overrides(&[want]).is_empty());
    assert_has(&fleet.why_no_override(&want).message, "plain folder");
}
