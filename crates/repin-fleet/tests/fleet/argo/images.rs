//! Image overrides, against `kustomize edit set image` and `kustomize build`.

use repin_fleet::{Fleet, ProblemKind};
use repin_policy::Reference;
use repin_source::Splice;

use super::{application, assert_has, built, dead, images_in, running};
use crate::support::{Repo, applied, images, one, workload};

const SUM: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";

/// Workloads in a base, an overlay on that, and an Application with overrides.
#[derive(Clone, Debug, Default)]
struct Case {
    manifests: Vec<String>,
    base: String,
    overlay: String,
    overrides: Vec<String>,
}

impl Case {
    fn render(&self) -> Fleet {
        let workloads = self
            .manifests
            .iter()
            .enumerate()
            .map(|(at, image)| workload(&format!("w{at}"), &format!("'{image}'")));
        let list: String =
            self.overrides.iter().map(|image| format!("\n        - '{image}'")).collect();
        Repo::default()
            .file("base/all.yaml", workloads.collect::<String>())
            .file("base/kustomization.yaml", format!("resources: [all.yaml]\n{}", self.base))
            .file("app/kustomization.yaml", format!("resources: [../base]\n{}", self.overlay))
            .file(
                "argocd/app.yaml",
                application("shop", "app", &format!("kustomize:\n      images:{list}")),
            )
            .render()
    }
}

fn overrides(fleet: &Fleet) -> Vec<String> {
    let list = one(fleet, "shop").declaration.as_ref().unwrap().at(&[
        "spec",
        "source",
        "kustomize",
        "images",
    ]);
    list.unwrap().items().iter().map(|item| item.as_str().unwrap().to_owned()).collect()
}

/// What Argo CD's own commands deploy.
fn really_running(fleet: &Fleet) -> Option<Vec<String>> {
    let overrides = overrides(fleet);
    let edit = [vec!["set".into(), "image".into()], overrides.clone()].concat();
    let edits = if overrides.is_empty() { vec![] } else { vec![edit] };
    Some(images_in(&built(fleet.tree(), "app", &edits)?))
}

fn fixes(fleet: &Fleet) -> Vec<Splice> {
    let all = fleet.problems().into_iter().flat_map(|problem| problem.fix);
    all.filter(|splice| splice.path.name() == "app.yaml").collect()
}

/// Checks what runs, and returns what is reported and what the override is after the fix.
#[track_caller]
fn row(manifest: &str, base: &str, overlay: &str, image: &str, runs: &str) -> (String, String) {
    let overrides = Vec::from_iter((!image.is_empty()).then(|| image.to_owned()));
    let fleet = Case {
        manifests: vec![manifest.into()],
        base: base.into(),
        overlay: overlay.into(),
        overrides,
    }
    .render();
    assert_eq!(running(&fleet, "shop"), [runs]);
    assert_eq!(really_running(&fleet).unwrap(), [runs]);
    let (said, fixes) = (dead(&fleet).join("\n"), fixes(&fleet));
    if fixes.is_empty() {
        return (said, String::new());
    }
    let fixed = applied(&fleet, &fixes);
    assert_eq!(really_running(&fixed).unwrap(), [image.rsplit('=').next().unwrap()]);
    assert!(!dead(&fixed).join("\n").contains("argocd/app.yaml"));
    (said, self::overrides(&fixed).concat())
}

fn rename(from: &str, to: &str, tag: &str) -> String {
    format!("images: [{{name: {from}, newName: {to}, newTag: '{tag}'}}]")
}

fn quiet() -> (String, String) {
    Default::default()
}

#[test]
fn the_deployed_name_works_only_if_it_sorts_after_the_rename() {
    let (said, fixed) = row(
        "container-image",
        "",
        &rename("container-image", "busybox", "1.0"),
        "busybox:1.24.0",
        "busybox:1.0",
    );
    assert_has(
        &said,
        "argocd/app.yaml:14: `busybox:1.24.0` changes nothing in shop: Argo CD sorts the entries",
    );
    assert_has(&said, "[write `container-image=busybox:1.24.0`]");
    assert_eq!(fixed, "container-image=busybox:1.24.0");
    assert_eq!(
        row("app", "", &rename("app", "busybox", "1.0"), "busybox:1.24.0", "busybox:1.24.0"),
        quiet()
    );
}

#[test]
fn the_old_name_as_a_key_works_in_any_order() {
    let overlay = rename("container-image", "busybox", "1.0");
    for image in ["container-image=busybox:1.24.0", "container-image=*:1.24.0"] {
        assert_eq!(row("container-image", "", &overlay, image, "busybox:1.24.0"), quiet());
    }
}

#[test]
fn the_old_name_alone_loses_the_rename() {
    let overlay = rename("container-image", "busybox", "1.0");
    let (said, _) =
        row("container-image", "", &overlay, "container-image:1.24.0", "container-image:1.24.0");
    assert_has(&said, "app/kustomization.yaml:2: in shop the rename to busybox is lost");
    assert_has(&said, "`container-image=busybox:1.24.0`");
}

#[test]
fn after_a_rename_in_a_base_only_the_new_name_matches() {
    let base = rename("container-image", "busybox", "1.0");
    assert_eq!(row("container-image", &base, "", "busybox:2", "busybox:2"), quiet());
    let (said, fixed) =
        row("container-image", &base, "", "container-image=busybox:2", "busybox:1.0");
    assert_has(&said, "container-image is renamed to busybox before it runs");
    assert_eq!(fixed, "busybox:2");
    // This may ask for either name, so the way out is shown and not written.
    let (said, fixed) = row("container-image", &base, "", "container-image:2", "busybox:1.0");
    assert_has(&said, "[write `busybox:2`]");
    assert_eq!(fixed, "");
}

#[test]
fn a_mirror_is_lost_or_missed() {
    let overlay = rename("nginx", "mirror.io/nginx", "1");
    assert_has(
        &row("nginx:1", "", &overlay, "nginx:2", "nginx:2").0,
        "the rename to mirror.io/nginx is lost",
    );
    assert_eq!(
        row("nginx:1", "", &overlay, "mirror.io/nginx:2", "mirror.io/nginx:1").1,
        "nginx=mirror.io/nginx:2"
    );
}

#[test]
fn names_are_compared_as_they_are_spelt() {
    let (said, fixed) = row("nginx:1", "", "", "docker.io/library/nginx:2", "nginx:1");
    assert_has(&said, "as they are spelt");
    assert_eq!(fixed, "nginx=docker.io/library/nginx:2");
    let long = "docker.io/library/nginx:1";
    assert_eq!(row(long, "", "", "nginx:2", long).1, "docker.io/library/nginx=nginx:2");
}

#[test]
fn any_override_sorts_the_entries() {
    let overlay = "images:\n- {name: zed, newName: mid}\n- {name: mid, newTag: '7'}";
    assert_eq!(row("zed", "", overlay, "", "mid:7"), quiet());
    let (said, _) = row("zed", "", overlay, "unrelated:1", "mid");
    assert_has(&said, "app/kustomization.yaml:4: in shop this entry changes nothing");
    assert_has(&said, "it has no image named unrelated");
    assert_eq!(said.lines().count(), 2);
}

#[test]
fn any_override_drops_a_second_entry_of_one_name() {
    let overlay = "images:\n- {name: nginx, newTag: '5'}\n- {name: nginx, newName: mirror/nginx}";
    assert_eq!(row("nginx:1", "", overlay, "", "mirror/nginx:5"), quiet());
    assert_has(
        &row("nginx:1", "", overlay, "unrelated:1", "nginx:5").0,
        "app/kustomization.yaml:4: in shop this entry is lost",
    );
}

#[test]
fn a_tag_removes_the_digest() {
    assert_eq!(row(&format!("nginx:1@{SUM}"), "", "", "nginx:2", "nginx:2"), quiet());
}

#[test]
fn patches_run_before_overrides() {
    let patch = |image: &str| {
        format!(
            "patches:\n- target: {{kind: Deployment}}\n  patch: '- {{op: replace, path: /spec/template/spec/containers/0/image, value: \"{image}\"}}'"
        )
    };
    assert_eq!(row("nginx:1", "", &patch("nginx:9"), "nginx:2", "nginx:2"), quiet());
    let (said, fixed) = row("nginx:1", "", &patch("other:9"), "nginx:2", "other:9");
    assert_has(&said, "nginx is renamed to other before it runs");
    assert_eq!(fixed, "");
}

#[test]
fn replacements_and_transformers_run_after_overrides() {
    let replacement = "replacements:\n- sourceValue: '9'\n  targets:\n  - select: {kind: Deployment}\n    \
                       fieldPaths: [spec.template.spec.containers.0.image]\n    options: {delimiter: ':', index: 1}";
    let transformer = "transformers:\n- |\n  apiVersion: builtin\n  kind: ImageTagTransformer\n  metadata: {name: t}\n  \
                       imageTag: {name: nginx, newTag: '9'}";
    for overlay in [replacement, transformer] {
        let (said, fixed) = row("nginx:1", "", overlay, "nginx:2", "nginx:9");
        assert_has(&said, "sets nginx:9 after it");
        assert_eq!(fixed, "");
    }
}

#[test]
fn some_tags_and_digests_never_match() {
    for image in ["nginx:${TAG}", "nginx:1.0+b", "nginx:1@sha512:abcd"] {
        assert_has(
            &row(image, "", "", "nginx:2", image).0,
            &format!("Kustomize cannot match {image}"),
        );
    }
}

#[test]
fn an_override_is_the_origin_and_what_it_hides_is_history() {
    let case = Case {
        manifests: vec!["app:1".into()],
        overlay: "images: [{name: app, newTag: '2'}]".into(),
        overrides: vec!["app:3".into()],
        ..Case::default()
    };
    let fleet = case.render();
    assert_eq!(images(&fleet, "shop"), ["app:3 argocd/app.yaml"]);
    let image = &one(&fleet, "shop").render.images()[0];
    assert_eq!(image.origin().unwrap().as_str(), "3");
    let mut history: Vec<_> = image
        .reference
        .history()
        .map(|text| text.parts().last().unwrap().span.path().to_string())
        .collect();
    history.dedup();
    assert_eq!(history, ["argocd/app.yaml", "app/kustomization.yaml", "base/all.yaml"]);
}

fn random_case(random: &mut fastrand::Rng) -> Case {
    const NAMES: [&str; 7] =
        ["app", "busybox", "Mid", "nginx", "docker.io/library/nginx", "r.io:5000/nginx", "zed"];
    let name = |random: &mut fastrand::Rng| NAMES[random.usize(..NAMES.len())];
    let mut next = 0;
    let mut version = |random: &mut fastrand::Rng| {
        next += 1;
        match random.u8(..8) {
            0 => format!("@sha256:{next:064}"),
            1 => format!(":v{next}@sha256:{next:064}"),
            2 => String::new(),
            _ => format!(":v{next}"),
        }
    };
    let manifests =
        (0..random.usize(1..4)).map(|_| format!("{}{}", name(random), version(random))).collect();
    let mut entries = |random: &mut fastrand::Rng, most| {
        let entries = (0..random.usize(..most)).map(|_| {
            let image = format!("{}{}", name(random), version(random));
            let Reference { name: new, tag, digest } = Reference::split(&image);
            let fields =
                [("newName", random.bool().then_some(new)), ("newTag", tag), ("digest", digest)];
            let fields: String = fields
                .iter()
                .filter_map(|(key, value)| Some(format!(", {key}: '{}'", (*value)?)))
                .collect();
            format!("{{name: '{}'{fields}}}", name(random))
        });
        format!("images: [{}]", entries.collect::<Vec<_>>().join(", "))
    };
    let (base, overlay) = (entries(random, 3), entries(random, 5));
    let overrides = (0..random.usize(1..4)).map(|_| match random.u8(..10) {
        0 => format!("{}=*{}", name(random), version(random)),
        1 => format!("{}={}:*", name(random), name(random)),
        2..5 => format!("{}={}{}", name(random), name(random), version(random)),
        _ => format!("{}:t{}", name(random), random.u16(..)),
    });
    Case { manifests, base, overlay, overrides: overrides.collect() }
}

/// `REPIN_TEST_CASES` asks for a longer run.
#[test]
fn random_overrides_and_their_fixes_agree_with_kustomize() {
    let cases = std::env::var("REPIN_TEST_CASES").map_or(60, |count| count.parse().unwrap());
    let mut fixed_cases = 0;
    for seed in 0..cases {
        let case = random_case(&mut fastrand::Rng::with_seed(seed));
        let fleet = case.render();
        let before = really_running(&fleet).unwrap();
        assert_eq!(running(&fleet, "shop"), before, "seed {seed}: {case:#?}");
        // An override that is called dead can have any other version with no effect.
        let problems = fleet
            .problems()
            .into_iter()
            .filter(|problem| problem.kind == ProblemKind::DeadOverride);
        let spans = problems
            .filter_map(|problem| problem.diagnostic.span.clone())
            .filter(|span| span.path().name() == "app.yaml");
        let bumped: Vec<_> = spans
            .filter(|span| !span.as_str().ends_with('*'))
            .map(|span| Splice::insert(span.path(), span.range().end, "0"))
            .collect();
        assert_eq!(running(&applied(&fleet, &bumped), "shop"), before, "seed {seed}: {case:#?}");

        let fixes = fixes(&fleet);
        if fixes.is_empty() {
            continue;
        }
        fixed_cases += 1;
        let fixed = applied(&fleet, &fixes);
        let after = really_running(&fixed).unwrap();
        let changed: Vec<_> =
            case.overrides.iter().zip(overrides(&fixed)).filter(|(old, new)| *old != new).collect();
        let named: Vec<_> =
            changed.iter().map(|(old, _)| old.rsplit('=').next().unwrap()).collect();
        let is_named = |image: &str, named: &str| match named.strip_prefix('*') {
            Some(version) => image.ends_with(version),
            None => image.starts_with(named),
        };
        assert!(
            named.iter().all(|named| after.iter().any(|image| is_named(image, named))),
            "seed {seed}: {changed:?} in {case:#?} {before:?} {after:?}"
        );
        let is_explained = |(old, new): (&String, &String)| {
            old == new || named.iter().any(|named| is_named(new, named))
        };
        assert!(
            before.iter().zip(&after).all(is_explained),
            "seed {seed}: {changed:?} in {case:#?} {before:?} {after:?}"
        );
    }
    assert!(fixed_cases >= cases / 20, "only {fixed_cases} cases had a fix");
}
