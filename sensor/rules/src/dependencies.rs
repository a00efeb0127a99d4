//! Which rules need which others, through the flowbits and flowints that they share.

use hashbrown::HashMap;

use crate::{Operand, Rule};

/// Rules and variables are known by their index.
pub struct Dependencies {
    /// By rule: the variables that it reads or writes.
    uses: Vec<Vec<usize>>,
    /// By variable, in order.
    writers: Vec<Vec<usize>>,
}

/// The variables whose writers have been visited.
pub struct Visited(Vec<bool>);

impl Visited {
    pub fn variables(&self) -> usize {
        self.0.len()
    }
}

impl Dependencies {
    pub fn of(rules: &[Rule]) -> Self {
        let mut indices = HashMap::new();
        let (mut uses, mut writers) = (vec![Vec::new(); rules.len()], Vec::<Vec<usize>>::new());
        for (index, rule) in rules.iter().enumerate() {
            let mut note = |kind: &'static str, name, writes: bool| {
                let variable = *indices.entry((kind, name)).or_insert(writers.len());
                writers.resize(writers.len().max(variable + 1), Vec::new());
                writers[variable].extend(writes.then_some(index));
                uses[index].push(variable);
            };
            for bit in &rule.state.flowbits {
                bit.names.iter().for_each(|name| note("flowbit", name, !bit.op.is_test()));
            }
            for int in &rule.state.flowints {
                note("flowint", &int.name, !int.op.is_test());
                if let Operand::Variable(name) = &int.operand {
                    note("flowint", name, false);
                }
            }
        }
        Self { uses, writers }
    }

    /// Those that `rule` reads or writes.
    pub fn variables(&self, rule: usize) -> &[usize] {
        &self.uses[rule]
    }

    pub fn is_writer(&self, rule: usize) -> bool {
        self.uses[rule].iter().any(|&variable| self.writers[variable].binary_search(&rule).is_ok())
    }

    pub fn nothing_visited(&self) -> Visited {
        Visited(vec![false; self.writers.len()])
    }

    /// Visits the writers of every variable that `rule` reads or writes, then those of theirs, and so on.
    pub fn visit_writers(&self, rule: usize, visited: &mut Visited, mut visit: impl FnMut(usize)) {
        let mut waiting = self.uses[rule].clone();
        while let Some(variable) = waiting.pop() {
            if !std::mem::replace(&mut visited.0[variable], true) {
                for &writer in &self.writers[variable] {
                    visit(writer);
                    waiting.extend(self.uses[writer].iter().filter(|&&next| !visited.0[next]));
                }
            }
        }
    }

    /// The rules in groups that share no variable with each other. Most groups are one rule.
    pub fn families(&self) -> Vec<Vec<usize>> {
        let mut users = vec![Vec::new(); self.writers.len()];
        for (rule, variables) in self.uses.iter().enumerate() {
            variables.iter().for_each(|&variable| users[variable].push(rule));
        }
        let (mut families, mut placed) = (Vec::new(), vec![false; self.uses.len()]);
        for first in 0..self.uses.len() {
            let (mut family, mut waiting) = (Vec::new(), vec![first]);
            while let Some(rule) = waiting.pop() {
                if !std::mem::replace(&mut placed[rule], true) {
                    family.push(rule);
                    self.uses[rule]
                        .iter()
                        .for_each(|&variable| waiting.append(&mut users[variable]));
                }
            }
            families.extend((!family.is_empty()).then_some(family));
        }
        families
    }
}
