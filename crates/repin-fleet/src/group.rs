//! Follows declarations from an entry until every deployment has seen its cluster's final objects.

use std::hash::BuildHasher;
use std::sync::Arc;

use rayon::prelude::*;
use repin_kustomize::ObjectId;
use repin_source::{Diagnostic, Reads};
use repin_yaml::Node;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::entry::{Entry, Start};
use crate::field::is_same;
use crate::role::Role;
use crate::scope::{Applied, Lookup, Scope};
use crate::survey::note_unread;
use crate::world::World;
use crate::{Object, Render, flux, remnants};

/// How often the deployments of a cluster may change each other's variables.
const MAX_PASSES: usize = 8;
const MAX_DEPLOYMENTS: usize = 100_000;

/// The deployments that one entry leads to, each after its parent.
pub(crate) struct Group {
    pub entry: Arc<Entry>,
    pub members: Vec<Member>,
    pub applied: Applied,
    /// The entry's holder, where that is no deployment itself.
    seed: Option<Arc<Render>>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub job: Job,
    pub render: Arc<Render>,
    lookups: Arc<[Lookup]>,
}

/// A deployment before it is rendered.
#[derive(Clone, Default)]
pub(crate) struct Job {
    /// `None` for the entry's holder.
    pub declaration: Option<Object>,
    /// How many others of the cluster have this name too, and came first.
    pub namesakes: usize,
    /// Its place among its parent's objects, after the parent's own way.
    pub way: Vec<usize>,
    pub parent: Option<usize>,
    /// Its parent's [`Render::is_in_doubt`].
    is_in_doubt: bool,
}

impl Job {
    fn key(&self) -> (Option<&ObjectId>, usize) {
        (self.declaration.as_ref().map(|object| &object.id), self.namesakes)
    }

    fn spec(&self) -> Option<&Node> {
        self.declaration.as_ref()?.node.get("spec")
    }

    fn owner(&self) -> u64 {
        FxBuildHasher.hash_one(self.key()).max(Applied::SEED + 1)
    }
}

/// Renders that were made before and may still hold.
type Known<'a> = FxHashMap<(Option<&'a ObjectId>, usize), &'a Member>;

fn known<'a>(members: impl IntoIterator<Item = &'a Member>) -> Known<'a> {
    members.into_iter().map(|member| (member.job.key(), member)).collect()
}

impl Group {
    pub fn render(world: &World, entry: Entry) -> Self {
        Self::settle(world, Arc::new(entry), None)
    }

    /// This group in the world after an edit.
    pub fn after(self: &Arc<Self>, world: &World) -> Arc<Self> {
        let mut renders = self.members.iter().map(|member| &member.render).chain(&self.seed);
        if renders.any(|render| render.reads.meets(&world.touched)) {
            Arc::new(Self::settle(world, Arc::clone(&self.entry), Some(self)))
        } else {
            Arc::clone(self)
        }
    }

    /// Adds all that it read.
    pub fn note_reads(&self, reads: &mut Reads) {
        self.members.iter().for_each(|member| reads.extend(&member.render.reads));
    }

    fn settle(world: &World, entry: Arc<Entry>, earlier: Option<&Self>) -> Self {
        let holds = |render: &Render| !render.reads.meets(&world.touched);
        let kept = earlier.and_then(|group| group.seed.clone()).filter(|seed| holds(seed));
        let mut root = earlier.filter(|_| kept.is_some()).map(|group| group.members[0].job.clone());
        let mut seed = kept;
        if let (Start::Declared(id), None) = (&entry.start, &seed) {
            let mut held = entry.held(world);
            let declaration = flux::bootstrap(&mut held, id);
            root = Some(Job { declaration, ..Job::default() });
            seed = Some(Arc::new(held));
        }
        let mut root = root.unwrap_or_default();
        let index = |members: &[Member]| {
            let mut applied = Applied::default();
            applied.add(Applied::SEED, seed.iter().flat_map(|seed| seed.applied()));
            members
                .iter()
                .for_each(|member| applied.add(member.job.owner(), member.render.standing()));
            applied
        };

        let unedited = earlier.iter().flat_map(|group| &group.members);
        let unedited = known(unedited.filter(|member| holds(&member.render)));
        let mut applied = earlier.map_or_else(|| index(&[]), |group| group.applied.clone());
        let mut members = Vec::new();
        for _ in 0..MAX_PASSES {
            let pass = Pass { world, entry: &entry, known: [&unedited, &known(&members)] };
            members = pass.run(root, applied);
            applied = index(&members);
            root = members[0].job.clone();
            if members.par_iter().all(|member| applied.confirms(&member.lookups)) {
                break;
            }
        }
        Self { entry, members, applied, seed }
    }
}

/// One walk from the entry down.
struct Pass<'a> {
    world: &'a World,
    entry: &'a Entry,
    known: [&'a Known<'a>; 2],
}

impl Pass<'_> {
    fn run(&self, root: Job, mut applied: Applied) -> Vec<Member> {
        let mut specs = FxHashMap::<ObjectId, Vec<Option<Node>>>::default();
        specs.extend(
            root.declaration.iter().map(|own| (own.id.clone(), vec![root.spec().cloned()])),
        );
        let (mut members, mut waiting) = (Vec::<Member>::new(), vec![root]);
        while !waiting.is_empty() {
            // Who needs an object that is not there yet goes last, since another may apply it.
            let (mut ready, later): (Vec<_>, Vec<_>) = waiting.into_iter().partition(|job| {
                job.declaration.as_ref().is_none_or(|own| flux::is_ready(&own.node, &applied))
            });
            waiting = later;
            if ready.is_empty() {
                ready = std::mem::take(&mut waiting);
            }
            let first = members.len();
            members.extend(self.wave(ready, &mut applied));
            let is_followed = |parent: &usize| match self.entry.start {
                Start::Plain => false,
                Start::Live => *parent == 0,
                _ => true,
            };
            for parent in (first..members.len()).filter(is_followed) {
                for (place, child) in members[parent].render.standing().enumerate() {
                    if !Role::of(&child.node).declares() || closes_cycle(&members, parent, child) {
                        continue;
                    }
                    let (spec, others) =
                        (child.node.get("spec"), specs.entry(child.id.clone()).or_default());
                    if others.iter().all(|other| other.as_ref() != spec) {
                        let way = [&members[parent].job.way[..], &[place]].concat();
                        let declaration = Some(child.clone());
                        waiting.push(Job {
                            declaration,
                            namesakes: others.len(),
                            way,
                            parent: Some(parent),
                            is_in_doubt: members[parent].render.is_in_doubt,
                        });
                        others.push(spec.cloned());
                    }
                }
                if members.len() + waiting.len() > MAX_DEPLOYMENTS {
                    return vec![too_many(&members[0])];
                }
            }
        }
        in_order(members)
    }

    /// Renders jobs side by side, and again those that use what one of them applies.
    fn wave(&self, jobs: Vec<Job>, applied: &mut Applied) -> Vec<Member> {
        let mut members: Vec<_> =
            jobs.into_par_iter().map(|job| self.member(job, applied)).collect();
        for _ in 0..MAX_PASSES {
            members
                .iter()
                .for_each(|member| applied.add(member.job.owner(), member.render.standing()));
            let again = members.par_iter_mut().map(|member| {
                let stale = adopts_own_declaration(member) || !applied.confirms(&member.lookups);
                if stale {
                    *member = self.member(member.job.clone(), applied);
                }
                usize::from(stale)
            });
            if again.sum::<usize>() == 0 {
                break;
            }
        }
        members
    }

    fn member(&self, job: Job, applied: &Applied) -> Member {
        let unknowns = |job: &Job| job.declaration.as_ref().map(|own| own.unknown.len());
        let earlier = self.known.map(|known| known.get(&job.key()).map(|old| Member::clone(old)));
        let holding = earlier.into_iter().flatten().find(|old| {
            is_same(old.job.spec(), job.spec())
                && old.job.is_in_doubt == job.is_in_doubt
                && unknowns(&old.job) == unknowns(&job)
                && applied.confirms(&old.lookups)
        });
        if let Some(old) = holding {
            return Member { job, ..old };
        }
        let scope = Scope::new(self.world, self.entry, applied);
        let mut render = render(&scope, job.declaration.as_ref());
        if job.is_in_doubt {
            remnants::doubt(job.declaration.as_ref().map(|own| &own.node), &mut render);
        }
        Member { job, render: Arc::new(render), lookups: scope.into_lookups().into() }
    }
}

fn render(scope: &Scope<'_>, declaration: Option<&Object>) -> Render {
    let mut render = match declaration {
        None => scope.entry.held(scope.world),
        Some(own) if Role::of(&own.node) == Role::FluxKustomization => flux::render(scope, own),
        Some(own) => crate::argo::render(scope, &own.node),
    };
    if render.failure.is_some() || !render.gaps.is_empty() {
        note_unread(scope.world.here(), &scope.world.parsed, &mut render.reads);
        if render.objects.is_empty() {
            remnants::keep(scope, declaration.map(|own| &own.node), &mut render);
        }
    }
    flux::add_releases(scope, &mut render);
    if let Some(own) = declaration {
        render.inputs.extend(own.node.get("spec").cloned());
        flux::inherit_unknown(own, &mut render);
    }
    if scope.entry.start == Start::Plain {
        let unfollowed = render.objects.iter().filter(|object| Role::of(&object.node).declares());
        render.gaps.extend(unfollowed.map(|object| {
            Diagnostic::new(format!("no cluster applies {}, so it is not rendered", object.id))
                .at(object.node.span())
                .with_help("if one does, name its entry folder under `clusters` in repin.yaml")
        }));
    }
    render
}

/// A Kustomization that applies itself runs as it renders itself. Returns whether that is new.
fn adopts_own_declaration(member: &mut Member) -> bool {
    let (None, Some(own)) = (member.job.parent, &mut member.job.declaration) else { return false };
    let Some(rendered) = member.render.objects.iter().find(|object| object.id == own.id) else {
        return false;
    };
    let is_new = !is_same(own.node.get("spec"), rendered.node.get("spec"));
    *own = rendered.clone();
    is_new
}

/// A prefix can rename a declaration on each round of a cycle, so its place in a file counts too.
fn closes_cycle(members: &[Member], parent: usize, child: &Object) -> bool {
    let above = std::iter::successors(Some(parent), |&index| members[index].job.parent);
    let place = child.node.span();
    above.filter_map(|index| members[index].job.declaration.as_ref()).any(|own| {
        own.id == child.id
            || (place.is_some()
                && own.node.span() == place
                && own.node.get("spec") == child.node.get("spec"))
    })
}

/// Depth first, so that the order does not depend on who had to wait.
fn in_order(members: Vec<Member>) -> Vec<Member> {
    let mut members: Vec<_> = members.into_iter().enumerate().collect();
    members.sort_by(|a, b| a.1.job.way.cmp(&b.1.job.way));
    let mut moved = vec![0; members.len()];
    members.iter().enumerate().for_each(|(new, (old, _))| moved[*old] = new);
    let placed = members.into_iter().map(|(_, mut member)| {
        member.job.parent = member.job.parent.map(|old| moved[old]);
        member
    });
    placed.collect()
}

fn too_many(root: &Member) -> Member {
    let gap = Diagnostic::new(format!(
        "it leads to more than the limit of {MAX_DEPLOYMENTS} deployments"
    ))
    .at(root.job.spec().and_then(Node::span))
    .with_help("look for Kustomizations or Applications that apply each other under new names");
    let render = Render { gaps: vec![gap], reads: root.render.reads.clone(), ..Render::default() };
    Member { job: root.job.clone(), render: Arc::new(render), lookups: Arc::default() }
}
