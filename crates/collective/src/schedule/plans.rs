//! The plans of the last few operations, since programs repeat their calls.

use super::plan::{Lengths, Plan};
use super::select::schedule;
use crate::call::Call;
use crate::topology::Topology;

/// So many are kept before one is overwritten, and are searched for a call.
const RECENT: usize = 8;

/// The latest is last. A box moves faster than a plan.
#[derive(Default)]
#[allow(clippy::vec_box)]
pub struct Plans(Vec<Box<Plan>>);

impl Plans {
    /// The topology is the same in every call.
    #[inline]
    pub fn take(&mut self, topology: &Topology, call: Call, lengths: Lengths) -> Box<Plan> {
        let vector_bytes = lengths.0.or(lengths.1).unwrap_or(0);
        let wanted = (!call.has_list()).then(|| (call.outline(vector_bytes), lengths));
        let oldest = self.0.len().saturating_sub(RECENT);
        let fits = |index: &usize| wanted.is_some() && self.0[*index].made_for == wanted;
        if let Some(index) = (oldest..self.0.len()).rfind(fits) {
            return self.0.remove(index);
        }
        let mut plan = match self.0.len() < RECENT {
            true => Box::default(),
            false => self.0.remove(oldest),
        };
        schedule(&mut plan, topology, call, lengths);
        plan.made_for = wanted;
        plan
    }

    #[inline]
    pub fn give_back(&mut self, plan: Box<Plan>) {
        self.0.push(plan);
    }
}
