//! The plan in force, and those being prepared.

use std::sync::Arc;

use weir_proto::{Orders, Plan};

use crate::recipe::{Compiled, Recipe};

pub struct Plans {
    me: u64,
    nothing: Compiled,
    in_force: Option<Candidate>,
    /// Later plans that concern this sensor, the earliest first.
    coming: Vec<Candidate>,
    /// The latest epoch that was ready, and the latest that failed, with the reason.
    pub prepared: u64,
    pub failed: (u64, String),
}

struct Candidate {
    plan: Arc<Plan>,
    recipe: Option<Recipe>,
    compiled: Option<Compiled>,
}

impl Plans {
    pub fn new(me: u64, nothing: Compiled) -> Self {
        Self {
            me,
            nothing,
            in_force: None,
            coming: Vec::new(),
            prepared: 0,
            failed: Default::default(),
        }
    }

    pub fn in_force(&self) -> Option<&Plan> {
        Some(&self.in_force.as_ref()?.plan)
    }

    /// 0 before the first plan.
    pub fn epoch(&self) -> u64 {
        self.in_force().map_or(0, |plan| plan.epoch)
    }

    pub fn is_member(&self) -> bool {
        self.in_force().is_some_and(|plan| plan.now().member(self.me).is_some())
    }

    pub fn running(&self) -> &Compiled {
        self.in_force.as_ref().and_then(|plan| plan.compiled.as_ref()).unwrap_or(&self.nothing)
    }

    /// The rules of the latest plan that was ready.
    pub fn prepared_rules(&self) -> &Compiled {
        let prepared = self.coming.iter().find(|candidate| candidate.plan.epoch == self.prepared);
        prepared.and_then(|candidate| candidate.compiled.as_ref()).unwrap_or(self.running())
    }

    pub fn all(&self) -> impl Iterator<Item = &Plan> {
        self.in_force.iter().chain(&self.coming).map(|candidate| &*candidate.plan)
    }

    pub fn get(&self, epoch: u64) -> Option<&Plan> {
        self.all().find(|plan| plan.epoch == epoch)
    }

    fn concerns(&self, plan: &Plan) -> bool {
        plan.audience().any(|sensor| sensor.incarnation == self.me)
    }

    /// Whether the cluster has a later plan without this sensor, or has begun anew with an empty etcd.
    pub fn passed_by(&self, orders: &Orders) -> bool {
        let epoch = self.epoch();
        let left_out =
            orders.active.as_ref().is_some_and(|plan| plan.epoch > epoch && !self.concerns(plan));
        let latest = orders.proposed.as_ref().or(orders.active.as_ref());
        let anew = latest.is_some_and(|plan| {
            plan.epoch < epoch || (plan.epoch == epoch && Some(plan) != self.in_force())
        });
        epoch > 0 && (left_out || anew)
    }

    /// Forgets withdrawn plans, notes new ones, and returns what is to be compiled for them.
    pub fn learn(&mut self, orders: &Orders) -> Vec<Recipe> {
        let ordered = || orders.active.iter().chain(&orders.proposed);
        let mut wanted = Vec::new();
        for plan in ordered() {
            if plan.epoch > self.epoch() && self.concerns(plan) && self.get(plan.epoch).is_none() {
                wanted.extend(self.add(plan));
            }
        }
        self.coming.retain(|candidate| ordered().any(|plan| plan.epoch == candidate.plan.epoch));
        wanted
    }

    fn add(&mut self, plan: &Plan) -> Option<Recipe> {
        let recipe = Recipe::of(plan, self.me);
        let mut alike =
            self.in_force.iter().chain(&self.coming).filter(|other| other.recipe == recipe);
        let compiled = match recipe {
            Some(_) => alike.find_map(|other| other.compiled.clone()),
            None => Some(self.nothing.clone()),
        };
        if compiled.is_some() {
            self.prepared = self.prepared.max(plan.epoch);
        }
        let wanted = recipe.clone().filter(|_| compiled.is_none());
        self.coming.push(Candidate { plan: Arc::new(plan.clone()), recipe, compiled });
        wanted
    }

    pub fn prepared(&mut self, recipe: &Recipe, outcome: Result<Compiled, String>) {
        for candidate in &mut self.coming {
            if candidate.compiled.is_none() && candidate.recipe.as_ref() == Some(recipe) {
                match &outcome {
                    Ok(_) => self.prepared = self.prepared.max(candidate.plan.epoch),
                    Err(reason) => self.failed = (candidate.plan.epoch, reason.clone()),
                }
                candidate.compiled = outcome.clone().ok();
            }
        }
    }

    pub fn ready(&self, epoch: u64) -> Option<Arc<Plan>> {
        let candidate = self.coming.iter().find(|candidate| candidate.plan.epoch == epoch)?;
        candidate.compiled.as_ref().map(|_| Arc::clone(&candidate.plan))
    }

    /// Puts a ready plan in force, and returns whether the rules change with it.
    pub fn enter(&mut self, epoch: u64) -> bool {
        let entered = self.coming.extract_if(.., |candidate| candidate.plan.epoch <= epoch).last();
        let old = std::mem::replace(&mut self.in_force, entered);
        old.and_then(|old| old.recipe).as_ref()
            != self.in_force.as_ref().and_then(|new| new.recipe.as_ref())
    }
}
