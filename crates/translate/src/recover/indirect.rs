//! Resolves the possible targets of indirect jumps, calls and returns.
//!
//! A call to a known address gets its own copy of the callee, and a call to one of several known labels (which no
//! symbol marks as functions) gets its own copy of each. Calls through a pointer and recursive calls go to one shared
//! copy, which returns by comparing its return address with that of each call that can reach it. A function that makes
//! such a call is shared too, so that a return address names one place.

use std::collections::BTreeSet;

use waveport_lift::ir::{Kind, Reg};

use super::escapes::escaping_functions;
use super::walk::{Caller, Place, Walk};
use crate::error::Refused;

/// The first of the two SGPRs in which a function gets its return address.
const RETURN_ADDRESS: Reg = Reg::Scalar(30);

impl Walk<'_> {
    /// The copy and the address of each place that it may lead to, as far as is known by now.
    pub fn resolve(&mut self, site: usize, is_call: bool, predicted: &[u64]) -> Result<Vec<(Caller, u64)>, Refused> {
        let source = self.source;
        let is_label = |target: &u64| !source.is_function(*target) && !self.facts.return_addresses.contains(target);
        let are_labels = predicted.iter().any(is_label) && predicted.iter().all(|&it| source.has_instruction_at(it));
        if predicted.len() != 1 && !are_labels {
            return self.resolve_one(site, is_call, None);
        }
        let places = predicted.iter().map(|&target| self.resolve_one(site, is_call, Some(target)));
        Ok(places.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn resolve_one(
        &mut self,
        site: usize,
        is_call: bool,
        predicted: Option<u64>,
    ) -> Result<Vec<(Caller, u64)>, Refused> {
        let Place { caller, address, .. } = self.sites[site].place;
        let unknown = || Refused::at(address, "the target of this jump is only known at run time");
        if predicted.is_some_and(|target| !self.source.has_instruction_at(target)) {
            return Err(unknown());
        }
        let places: Vec<_> = if is_call {
            let targets = self.targets(predicted);
            let copy = self.callee_copy(site, predicted, &targets);
            targets.into_iter().map(|target| (copy, target)).collect()
        } else {
            let mut returns = match caller {
                Caller::None => Vec::new(),
                Caller::Site(call) => vec![self.return_place(call)],
                Caller::Shared => self.shared_returns(address),
            };
            let has_callers = !returns.is_empty();
            returns.retain(|&(_, address)| predicted.is_none_or(|target| target == address));
            let reads_return_address = self.lifted(site).ops.iter().any(|op| op.kind == Kind::Read(RETURN_ADDRESS));
            let is_return = !returns.is_empty() && (predicted.is_some() || reads_return_address)
                || has_callers
                    && predicted
                        .is_some_and(|target| reads_return_address && self.facts.return_addresses.contains(&target));
            // Any other jump to an unknown place is a return from another register, or a tail call.
            let stays = !is_return && (predicted.is_some() || caller != Caller::None);
            if stays && caller == Caller::Shared {
                self.facts.tail_callers.extend(self.source.function_at(address));
            }
            let others = if stays { self.targets(predicted) } else { Vec::new() };
            returns.into_iter().chain(others.into_iter().map(|target| (caller, target))).collect()
        };
        if places.is_empty() && predicted.is_none() { Err(unknown()) } else { Ok(places) }
    }

    /// An unknown target is a pointer from memory, or an address that this kernel has formed and the prediction has
    /// lost.
    fn targets(&self, predicted: Option<u64>) -> Vec<u64> {
        let guess = || escaping_functions(self.source, self.wave).union(&self.facts.named_functions).copied().collect();
        predicted.map_or_else(guess, |target| vec![target])
    }

    /// Where a return at `address` in the shared copy may lead: behind a call of its function, of a function that may
    /// jump to another, or of a label.
    fn shared_returns(&self, address: u64) -> Vec<(Caller, u64)> {
        let function = self.source.function_at(address);
        let can_reach = |entry: u64| {
            Some(entry) == function || self.facts.tail_callers.contains(&entry) || !self.source.is_function(entry)
        };
        let returns = self.facts.returns.iter().filter(|&(&entry, _)| can_reach(entry)).flat_map(|(_, places)| places);
        let mut returns = BTreeSet::from_iter(returns.copied());
        if returns.is_empty() {
            // The symbols do not describe the code.
            returns.extend(self.facts.returns.values().flatten());
        }
        returns.into_iter().collect()
    }

    fn callee_copy(&mut self, call: usize, callee: Option<u64>, targets: &[u64]) -> Caller {
        let outer =
            |&site: &usize| if let Caller::Site(outer) = self.sites[site].place.caller { Some(outer) } else { None };
        let outer_calls = std::iter::successors(outer(&call), outer);
        let running: Vec<u64> = outer_calls
            .flat_map(|site| &self.sites[site].choices)
            .map(|&callee| self.sites[callee].place.address)
            .collect();
        let is_copied = |callee| !running.contains(&callee) && !self.sharing.functions.contains(&callee);
        if !self.sharing.is_total && callee.is_some_and(is_copied) {
            return Caller::Site(call);
        }
        self.sharing.functions.extend(running);
        let place = self.return_place(call);
        self.facts.return_addresses.insert(place.1);
        targets.iter().for_each(|&target| _ = self.facts.returns.entry(target).or_default().insert(place));
        Caller::Shared
    }

    fn return_place(&self, call: usize) -> (Caller, u64) {
        let place = self.sites[call].place;
        (place.caller, place.address + u64::from(self.lifted(call).size))
    }
}
