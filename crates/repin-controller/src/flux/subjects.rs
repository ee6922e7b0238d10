//! Whose login answers an automation's plan: for a policy its ImageRepository's, and for a rule one of
//! the automation's own namespace.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures::future::join_all;
use parking_lot::Mutex;
use repin_policy::{Answer, ImageName, ScanError, ScanErrorKind, Subject};
use repin_run::watch::Watch;
use tokio::runtime::Handle;

use super::repository::Reached;
use super::status::Fault;
use super::{Flux, login};
use crate::{Key, NamedLogin, Object};

/// What the plan calls the login of rules. A policy's is `NAMESPACE/NAME`.
pub const RULE_LOGIN: &str = "rules";

/// The subjects of one round. Their logins last as long as this does.
pub struct Subjects {
    flux: Arc<Flux>,
    automation: Key,
    runtime: Handle,
    pull_secrets: Vec<String>,
    rule_login: OnceLock<Result<Arc<NamedLogin>, Fault>>,
    /// The ImageRepositories of the automation's namespace.
    by_image: OnceLock<HashMap<ImageName, Arc<Object>>>,
    reached: Mutex<HashMap<Subject, Result<Reached, Fault>>>,
}

impl Subjects {
    pub fn new(flux: &Arc<Flux>, automation: &Key, pull_secrets: Vec<String>) -> Self {
        let (rule_login, by_image, reached) = Default::default();
        let (flux, automation, runtime) = (Arc::clone(flux), automation.clone(), Handle::current());
        Self { flux, automation, runtime, pull_secrets, rule_login, by_image, reached }
    }

    /// The store's subject for the plan's. It blocks.
    pub fn stored(&self, subject: &Subject) -> Answer<Subject> {
        let mut reached = self.reached.lock();
        match reached.entry(subject.clone()).or_insert_with(|| self.reach(subject)) {
            Ok(reached) => Ok(reached.subject.clone()),
            Err(fault) => Err(ScanError::new(ScanErrorKind::Denied, &fault.message)),
        }
    }

    /// Scans the images of the rules anew.
    pub async fn rescan_rules(&self) {
        let watch = |(planned, reached): (&Subject, &Result<Reached, Fault>)| {
            let is_rule = planned.access.login.as_deref() == Some(RULE_LOGIN);
            let subject = reached.as_ref().ok().filter(|_| is_rule)?.subject.clone();
            Some(self.flux.core.looping.scans.watch(subject, None, |_| ()))
        };
        let watches: Vec<_> = self.reached.lock().iter().filter_map(watch).collect();
        join_all(watches.iter().map(Watch::scan)).await;
    }

    fn reach(&self, subject: &Subject) -> Result<Reached, Fault> {
        let Self { flux, automation, runtime, .. } = self;
        let repository = match subject.access.login.as_ref().and_then(|login| login.split_once('/'))
        {
            Some((namespace, name)) => flux.repositories.store.get(&Key::new(namespace, name)),
            None => match self.by_image().get(&subject.image) {
                Some(repository) => Some(Arc::clone(repository)),
                None => {
                    let login = || {
                        login::of_rules(
                            &flux.core,
                            &automation.namespace,
                            self.pull_secrets.clone(),
                        )
                    };
                    let login =
                        self.rule_login.get_or_init(|| runtime.block_on(login())).clone()?;
                    return Ok(Reached::new(subject.image.clone(), subject.access.insecure, login));
                }
            },
        };
        let changed = || Fault::retry("DependencyNotReady", "its ImageRepository has just changed");
        let repository = repository.ok_or_else(changed)?;
        let scanned = flux.scanned(&repository).filter(|scanned| scanned.is_current);
        let reached = match scanned.and_then(|scanned| Some(scanned.listed.as_ref()?.0.clone())) {
            Some(reached) => reached,
            None => runtime.block_on(flux.reach(&repository))?.0,
        };
        (reached.subject.image == subject.image).then_some(reached).ok_or_else(changed)
    }

    fn by_image(&self) -> &HashMap<ImageName, Arc<Object>> {
        self.by_image.get_or_init(|| {
            let all = self.flux.repositories.store.in_namespace(&self.automation.namespace);
            all.into_iter()
                .filter_map(|one| Some((super::repository::image_of(&one)?, one)))
                .collect()
        })
    }
}
