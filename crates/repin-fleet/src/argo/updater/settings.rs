//! From the merged settings of one image to its rule.

use base64::prelude::{BASE64_STANDARD, Engine};
use repin_kustomize::ObjectId;
use repin_policy::{
    DigestRule, Exclusion, Filter, ImageName, Order, Platform, Policy, PolicyError, Reference,
    is_tag,
};
use repin_source::{Diagnostic, RemoteUrl, Text, TreePath, nearest};
use repin_yaml::{Mode, Node, Str, decode};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{Delivery, Method, SecretRef, UpdaterRule, may_be_same};
use crate::argo::source::{SourceType, sources};
use crate::fleet::full_name;
use crate::helm::values::keys;
use crate::role::word;
use crate::scope::{Home, home_of};
use crate::world::World;
use crate::{Deployment, Place, ValuePaths, WriteBack};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    common_update_settings: Update,
    manifest_targets: Targets,
    write_back_config: Writing,
    images_verification: Option<Verification>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Update {
    update_strategy: Str,
    allow_tags: Str,
    ignore_tags: Vec<Str>,
    pull_secret: Str,
    platforms: Vec<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Targets {
    helm: Named,
    kustomize: Named,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: Str,
    tag: Str,
    spec: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Writing {
    method: Str,
    git_config: Git,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Git {
    repository: Str,
    branch: Str,
    write_back_target: Str,
    pull_request: Option<PullRequest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PullRequest {
    labels: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Verification {
    enabled: Option<bool>,
    cosign_key: CosignKey,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CosignKey {
    secret_name: Str,
    key: Str,
}

/// The Application whose rules are read.
pub struct Reading<'a> {
    pub world: &'a World,
    pub index: usize,
    pub deployment: &'a Deployment,
    pub secrets: &'a FxHashMap<ObjectId, &'a Node>,
}

fn wrong(message: impl std::fmt::Display, text: &Text, help: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(message).at(text.span()).with_help(help)
}

fn placed<T>(result: Result<T, impl Into<PolicyError>>, text: &Text) -> Result<T, Diagnostic> {
    result.map_err(|error| Diagnostic::from(error.into()).at(text.span()))
}

fn given(text: &Text) -> Option<Text> {
    (!text.is_empty()).then(|| text.clone())
}

impl Reading<'_> {
    pub fn rule(&self, settings: &Node) -> UpdaterRule {
        let whole = settings.text_at(&["imageName"]).cloned().unwrap_or_default();
        let Reference { name, tag, .. } = Reference::split(&whole);
        let alias = settings.str_at(&["alias"]).filter(|alias| !alias.is_empty()).unwrap_or(name);
        let span = whole.span().or_else(|| settings.span());
        let mut rule = UpdaterRule {
            deployment: self.index,
            name: format!(
                "{}:{alias}",
                full_name(&self.deployment.namespace, &self.deployment.name)
            ),
            image: ImageName::parse(name).ok(),
            policy: Err(Diagnostic::new("")),
            target: WriteBack::default(),
            delivery: Delivery::default(),
            pull_secret: None,
            cosign_key: None,
            updater: None,
            span: span.clone(),
        };
        rule.policy = self
            .fill(&mut rule, settings, &whole.sub(name), &whole.sub(tag.unwrap_or_default()))
            .map_err(|error| error.at(span));
        rule
    }

    fn fill(
        &self,
        rule: &mut UpdaterRule,
        settings: &Node,
        image: &Text,
        constraint: &Text,
    ) -> Result<Policy, Diagnostic> {
        let settings: Settings = decode(settings, Mode::Go)?;
        let mut policy = policy(image, constraint, &settings.common_update_settings)?;
        rule.pull_secret = self.pull_secret(&settings.common_update_settings.pull_secret)?;
        rule.delivery = self.delivery(&settings.write_back_config)?;
        let Targets { helm, kustomize } = &settings.manifest_targets;
        let paths = ValuePaths { tag: given(&helm.tag), whole: given(&helm.spec) };
        paths.tag.iter().chain(&paths.whole).try_for_each(|path| keys(path).map(drop))?;
        let place = match rule.delivery.method {
            Method::ArgoCd => Place::Application,
            Method::Git { .. } => self.place(&settings.write_back_config.git_config)?,
        };
        rule.target = WriteBack { place, paths, key: given(&kustomize.name) };
        if let Some(Verification { cosign_key, .. }) =
            settings.images_verification.filter(|check| check.enabled != Some(false))
        {
            let field = given(&cosign_key.key).map_or("cosign.pub".into(), |key| key.to_string());
            rule.cosign_key = Some(SecretRef {
                name: cosign_key.secret_name.to_string(),
                field: Some(field.clone()),
            });
            policy.guards.key = Some(self.secret(&cosign_key.secret_name, &field)?.into());
        }
        Ok(policy)
    }

    fn secret(&self, name: &Text, field: &str) -> Result<String, Diagnostic> {
        let id = |namespace: &str| ObjectId {
            kind: "Secret".into(),
            namespace: namespace.into(),
            name: name.to_string(),
            ..ObjectId::default()
        };
        let secret = [self.deployment.namespace.as_str(), ""]
            .into_iter()
            .find_map(|namespace| self.secrets.get(&id(namespace)));
        let decoded = |secret: &Node| {
            String::from_utf8(BASE64_STANDARD.decode(secret.str_at(&["data", field])?).ok()?).ok()
        };
        let text = secret.and_then(|secret| {
            secret.str_at(&["stringData", field]).map(str::to_owned).or_else(|| decoded(secret))
        });
        text.filter(|text| text.contains("PUBLIC KEY")).ok_or_else(|| {
            let message = format!(
                "signatures must be checked with the key {field} of the Secret `{name}`, which is \
                 not at hand"
            );
            wrong(
                message,
                name,
                "a public key may stand in Git: add that Secret, or use a rule with `verify` in \
                 repin.yaml",
            )
        })
    }

    /// `[NAMESPACE/]NAME`
    fn secret_name(&self, reference: &str, setting: &Text) -> Result<String, Diagnostic> {
        let (namespace, name) = reference.split_once('/').unwrap_or(("", reference));
        if name.is_empty() || !may_be_same(namespace, &self.deployment.namespace) {
            let message = format!("`{setting}` names no Secret in the Application's namespace");
            return Err(wrong(message, setting, "keep the Secret beside the Application"));
        }
        Ok(name.to_owned())
    }

    fn pull_secret(&self, setting: &Text) -> Result<Option<SecretRef>, Diagnostic> {
        let (reference, field) = match setting
            .split_once(':')
            .map(|(form, rest)| (form, rest, rest.split_once('#')))
        {
            _ if setting.is_empty() => return Ok(None),
            Some(("pullsecret", reference, None)) => (reference, None),
            Some(("secret", _, Some((reference, field)))) => (reference, Some(field.to_owned())),
            form => {
                let message = match form {
                    Some(("env" | "ext", ..)) => {
                        "a repository may not make repin read a variable or run a program"
                    }
                    _ => "this is no reference to a Secret",
                };
                let help = "write `pullsecret:NAMESPACE/NAME` or `secret:NAMESPACE/NAME#FIELD`, \
                            or remove it to use repin's own login";
                return Err(wrong(message, setting, help));
            }
        };
        Ok(Some(SecretRef { name: self.secret_name(reference, setting)?, field }))
    }

    fn delivery(&self, Writing { method, git_config }: &Writing) -> Result<Delivery, Diagnostic> {
        let secret = match (method.as_str(), method.strip_prefix("git:secret:")) {
            ("" | "argocd", _) => return Ok(Delivery::default()),
            ("git" | "git:repocreds", _) => None,
            (_, Some(reference)) => Some(self.secret_name(reference, method)?),
            _ => {
                let help = "use `argocd`, `git` or `git:secret:NAMESPACE/NAME`";
                return Err(wrong(format!("`{method}` is no write-back method"), method, help));
            }
        };
        let branch = &git_config.branch;
        let (base, template) = branch.split_once(':').unwrap_or((branch, ""));
        let push_template = given(&branch.sub(template));
        push_template.iter().try_for_each(|template| {
            repin_gosyntax::template::Template::parse(template).map(drop)
        })?;
        Ok(Delivery {
            method: Method::Git { secret },
            repository: given(&git_config.repository).map(|url| url.to_string()),
            base: crate::argo::named_revision(base).map(str::to_owned),
            push_template,
            pull_request: git_config.pull_request.as_ref().map(|request| request.labels.clone()),
        })
    }

    fn place(
        &self,
        Git { repository, write_back_target: target, .. }: &Git,
    ) -> Result<Place, Diagnostic> {
        if !repository.is_empty() && !self.is_here(repository) {
            return Ok(Place::Elsewhere(repin_source::redact_urls(repository).to_string()));
        }
        let path = |kind: SourceType, path: &str| {
            let source =
                self.deployment.render.notes.sources.iter().find(|source| source.kind == kind);
            let folder =
                source.and_then(|source| source.folder.as_ref()).filter(|_| !path.starts_with('/'));
            let found = folder.map_or_else(|| TreePath::new(path), |(folder, _)| folder.join(path));
            found.ok_or_else(|| {
                wrong(format!("`{target}` leads out of the repository"), target, "mend the path")
            })
        };
        let name = target.rsplit('/').next().unwrap_or_default();
        match target.split_once(':').unwrap_or((target, "")) {
            ("", "") => Ok(Place::OverrideFile),
            ("kustomization", folder) => {
                path(SourceType::Kustomize, folder).map(Place::Kustomization)
            }
            ("helmvalues", "") => path(SourceType::Helm, "values.yaml").map(Place::HelmValues),
            ("helmvalues", file) => path(SourceType::Helm, file).map(Place::HelmValues),
            (_, "") if name.starts_with(".argocd-source") => Ok(Place::OverrideFile),
            (file, "")
                if TreePath::root().child(name).is_yaml()
                    && !repin_kustomize::FILE_NAMES.contains(&name) =>
            {
                path(SourceType::Helm, &format!("/{file}")).map(Place::HelmValues)
            }
            _ => Err(wrong(
                format!("`{target}` is no write-back target"),
                target,
                "use `kustomization[:FOLDER]` or `helmvalues[:FILE]`",
            )),
        }
    }

    /// In a fork the Application's own address is this repository too.
    fn is_here(&self, url: &str) -> bool {
        let identity = |url: &str| RemoteUrl::parse(url).ok().map(|url| url.identity());
        let mut own = self
            .deployment
            .declaration
            .iter()
            .flat_map(sources)
            .map(|source| word(source, &["repoURL"]));
        matches!(home_of(self.world, url, None, None), Home::Checkout(0) | Home::Unknown)
            || self.deployment.render.reads.files().next().is_some()
                && own.any(|own| identity(own) == identity(url))
    }
}

fn policy(image: &Text, constraint: &Text, update: &Update) -> Result<Policy, Diagnostic> {
    const STRATEGIES: [&str; 4] = ["semver", "alphabetical", "newest-build", "digest"];
    let strategy = &update.update_strategy;
    let order = match strategy.to_lowercase().as_str() {
        "" | "semver" => placed(Order::lenient_semver(constraint), constraint)?,
        "alphabetical" | "name" => Order::Alphabetical(repin_policy::Direction::Asc),
        "newest-build" | "latest" => Order::Newest,
        "digest" if is_tag(constraint) => Order::Same(Some(constraint.as_str().into())),
        "digest" => {
            return Err(wrong(
                "the `digest` strategy needs a tag to follow",
                image,
                format!("write `{image}:TAG`"),
            ));
        }
        _ => {
            let help = nearest(strategy, STRATEGIES)
                .map_or(format!("use one of: {}", STRATEGIES.join(", ")), |near| {
                    format!("change it to `{near}`")
                });
            return Err(wrong(format!("`{strategy}` is no update strategy"), strategy, help));
        }
    };
    let mut policy = placed(Policy::new(image, order), image)?;
    let allowed = &update.allow_tags;
    if let Order::Same(_) = policy.order {
        policy.digest = DigestRule::Always;
    }
    policy.filter = match allowed.strip_prefix("regexp:") {
        Some(pattern) => Some(placed(Filter::parse(pattern, ""), allowed)?),
        None if allowed.is_empty() || allowed.eq_ignore_ascii_case("any") => None,
        None => {
            return Err(wrong(
                format!("`{allowed}` would allow no tag"),
                allowed,
                format!("write `regexp:{allowed}`, or `any`"),
            ));
        }
    };
    for glob in &update.ignore_tags {
        policy.exclusions.push(placed(Exclusion::glob(glob), glob)?);
    }
    for platform in &update.platforms {
        policy.guards.platforms.push(placed(Platform::parse(platform), platform)?);
    }
    Ok(policy)
}
