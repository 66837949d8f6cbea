//! Where an indirect jump may lead.
//!
//! A call to a known address gets its own copy of the callee. A call through a pointer, and a recursive one, goes to a
//! copy that all such calls share. That copy returns by comparing its return address with each of theirs. So that the
//! address names one place, a function that makes such a call is shared too. A call that is known to lead
//! to one of several labels, which no symbol marks as functions, gets its own copy of each.

use waveport_lift::ir::{Kind, Reg};

use super::walk::{Place, Walk};
use crate::error::Refused;

/// The first of the two SGPRs in which a function gets its return address.
const RETURN_ADDRESS: Reg = Reg::Scalar(30);

/// Which copy of a function some code belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Caller {
    /// It is the kernel's own.
    None,
    /// The one for the call at this site.
    Site(usize),
    Shared,
}

impl Walk<'_> {
    /// The copy and the address of each place that it may lead to, as far as is known by now.
    pub fn resolve(&mut self, site: usize, is_call: bool, predicted: &[u64]) -> Result<Vec<(Caller, u64)>, Refused> {
        let source = self.source;
        let is_label = |target: &u64| {
            source.callable.binary_search(target).is_err() && !self.shared_returns.iter().any(|(_, it)| it == target)
        };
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
        let source = self.source;
        let targets = if predicted.is_some() { predicted.as_slice() } else { &source.callable };
        let in_copy = |copy: Caller| targets.iter().map(move |&target| (copy, target));
        let places: Vec<_> = if is_call {
            in_copy(self.callee_copy(site, predicted)).collect()
        } else {
            let mut returns = match caller {
                Caller::None => Vec::new(),
                Caller::Site(call) => vec![self.return_place(call)],
                Caller::Shared => self.shared_returns.clone(),
            };
            returns.retain(|&(_, address)| predicted.is_none_or(|target| target == address));
            let reads_return_address = self.lifted(site).ops.iter().any(|op| op.kind == Kind::Read(RETURN_ADDRESS));
            let is_return = !returns.is_empty() && (predicted.is_some() || reads_return_address);
            // Any other jump to an unknown place is a return from another register, or a tail call.
            let stays = !is_return && (predicted.is_some() || caller != Caller::None);
            returns.into_iter().chain(in_copy(caller).filter(|_| stays)).collect()
        };
        if places.is_empty() { Err(unknown()) } else { Ok(places) }
    }

    fn callee_copy(&mut self, call: usize, callee: Option<u64>) -> Caller {
        let outer =
            |&site: &usize| if let Caller::Site(outer) = self.sites[site].place.caller { Some(outer) } else { None };
        let outer_calls = std::iter::successors(outer(&call), outer);
        let running: Vec<u64> = outer_calls
            .flat_map(|site| &self.sites[site].choices)
            .map(|&callee| self.sites[callee].place.address)
            .collect();
        if callee.is_some_and(|callee| !running.contains(&callee) && !self.shared_functions.contains(&callee)) {
            return Caller::Site(call);
        }
        self.shared_functions.extend(running);
        let place = self.return_place(call);
        self.shared_returns.extend((!self.shared_returns.contains(&place)).then_some(place));
        Caller::Shared
    }

    fn return_place(&self, call: usize) -> (Caller, u64) {
        let place = self.sites[call].place;
        (place.caller, place.address + u64::from(self.lifted(call).size))
    }
}
