//! Gives each kernel to one engine after another until one serves, and links the results into one code object.
//!
//! The transcoder comes first, then LLVM, and then LLVM without optimisation. A kernel moves on when the transcoder
//! declines it or its translation fails the check. After the last attempt it is refused.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use waveport_object::link::link;
use waveport_object::{CodeObject, Kernel, Refusal, short_name};
use waveport_translate::{Compiled, Error, Form, Llvm, LlvmError, Mode, Phase, Timings, Translator, weight};

use super::check;
use super::engine::Engine;
use super::outcome::{Method, Outcome, Translation};
use super::request::Request;

pub struct Attempts<'a> {
    pub request: &'a Request<'a>,
    /// Is called only if a kernel needs LLVM.
    pub llvm: &'a (dyn Fn() -> Result<&'a Llvm, LlvmError> + Sync),
    pub keep_files_in: Option<&'a Path>,
    pub timings: &'a Timings,
    pub progress: &'a (dyn Fn(u64) + Sync),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    Transcode,
    Compile,
    CompileCautiously,
}

enum State {
    Waiting,
    Unchecked(Compiled),
    Accepted(Compiled),
    Refused(Refusal),
}

/// One kernel on its way through the attempts.
struct Job<'a> {
    kernel: &'a Kernel,
    attempt: Attempt,
    state: State,
    declined: Option<Refusal>,
}

impl Attempts<'_> {
    /// A single kernel starts no thread, and more use rayon's pool.
    pub fn run(&self) -> Result<Translation, Error> {
        let attempt = if self.request.starts_with_llvm() { Attempt::Compile } else { Attempt::Transcode };
        let job = |&kernel| Job { kernel, attempt, state: State::Waiting, declined: None };
        let mut jobs = Vec::from_iter(self.request.kernels.iter().map(job));
        self.transcode(&mut jobs);
        self.complete(jobs)
    }

    /// Takes the jobs through the attempts that they have left.
    fn complete(&self, mut jobs: Vec<Job<'_>>) -> Result<Translation, Error> {
        loop {
            self.compile(&mut jobs, Attempt::Compile)?;
            self.compile(&mut jobs, Attempt::CompileCautiously)?;
            let bytes = self.timings.time(Phase::Link, || self.link(&jobs))?;
            if !self.request.check || self.timings.time(Phase::Check, || self.check(&mut jobs, &bytes))? {
                // LLVM reports its own progress.
                let transcoded = jobs.iter().filter(|job| job.attempt == Attempt::Transcode);
                (self.progress)(transcoded.map(|job| weight(job.kernel)).sum());
                return Ok(Translation { bytes, kernels: jobs.into_iter().map(Job::finish).collect() });
            }
        }
    }

    fn transcode(&self, jobs: &mut [Job<'_>]) {
        let Request { object, ref kernels, target, form, engine, .. } = *self.request;
        if self.request.starts_with_llvm() {
            return;
        }
        let (from, to) = (object.target().processor, target.processor);
        let decline_all = |reason: String| {
            let refusal =
                |name: &String| Refusal { kernel: Some(name.clone()), location: None, reason: reason.clone() };
            kernels.iter().map(|kernel| Err(refusal(&kernel.name))).collect()
        };
        let bodies = if !waveport_transcode::serves(from, to) {
            decline_all(format!("the transcoder does not translate {from} code for {to}"))
        } else if form == Form::LdsInMemory {
            decline_all("the transcoder cannot move LDS to memory".into())
        } else {
            self.timings.time(Phase::Transcode, || waveport_transcode::transcode(object, kernels, target, form.data()))
        };
        for (job, body) in jobs.iter_mut().zip(bodies) {
            match body {
                Ok(body) => job.state = State::Unchecked(Compiled { body: Arc::new(body), mode: Mode::Direct }),
                Err(refusal) => job.move_on(refusal, engine),
            }
        }
    }

    /// Compiles the kernels that wait for this attempt.
    fn compile(&self, jobs: &mut [Job<'_>], attempt: Attempt) -> Result<(), Error> {
        let is_waiting = |job: &&mut Job<'_>| job.attempt == attempt && matches!(job.state, State::Waiting);
        let waiting = Vec::from_iter(jobs.iter_mut().filter(is_waiting));
        if waiting.is_empty() {
            return Ok(());
        }
        let llvm = match (self.llvm)() {
            Ok(llvm) => llvm,
            // The transcoder's kernels are still of use.
            Err(error @ (LlvmError::Missing(_) | LlvmError::TooOld { .. })) if !self.request.starts_with_llvm() => {
                waiting.into_iter().for_each(|job| job.refuse_for_lack_of_llvm(&error));
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        let Request { object, target, form, always_interleave, .. } = *self.request;
        let is_cautious = attempt == Attempt::CompileCautiously;
        let translator = Translator {
            form,
            is_cautious,
            always_interleave,
            keep_files_in: self.keep_files_in,
            timings: self.timings,
            progress: if is_cautious { &|_| {} } else { self.progress },
            ..Translator::new(llvm, target)
        };
        let results = translator.compile(object, &Vec::from_iter(waiting.iter().map(|job| job.kernel)))?;
        for (job, result) in waiting.into_iter().zip(results) {
            job.state = result.map_or_else(State::Refused, State::Unchecked);
        }
        Ok(())
    }

    fn link(&self, jobs: &[Job<'_>]) -> Result<Vec<u8>, Error> {
        let Request { object, target, form, .. } = *self.request;
        let bodies = jobs.iter().filter_map(|job| match &job.state {
            State::Unchecked(compiled) | State::Accepted(compiled) => Some((job.kernel, &*compiled.body)),
            State::Waiting | State::Refused(_) => None,
        });
        link(object, target, &Vec::from_iter(bodies), form.data()).map_err(|error| Error::Refused(error.to_string()))
    }

    /// Judges the kernels that are new in `output`, and returns whether all of them have passed.
    fn check(&self, jobs: &mut [Job<'_>], output: &[u8]) -> Result<bool, Error> {
        let output = CodeObject::parse(output).map_err(|error| Error::Refused(error.to_string()))?;
        let unchecked = |attempt| {
            let is_new = |job: &&Job<'_>| job.attempt == attempt && matches!(job.state, State::Unchecked(_));
            Vec::from_iter(jobs.iter().filter(is_new).map(|job| job.kernel))
        };
        let differences = |attempt, remark| check::differences(self.request, &unchecked(attempt), &output, remark);
        let transcoded = unchecked(Attempt::Transcode);
        let sample_passes = self.request.sample_from.is_some_and(|first| {
            let sample = transcoded.iter().copied().skip(first).step_by(Request::KERNELS_PER_SAMPLE);
            check::differences(self.request, &Vec::from_iter(sample), &output, "").is_empty()
        });
        let failures = [
            check::hazards(self.request.object, &transcoded, &output),
            if sample_passes { Vec::new() } else { differences(Attempt::Transcode, "") },
            differences(Attempt::Compile, ""),
            differences(Attempt::CompileCautiously, ", even without optimisation"),
        ];
        let failures: HashMap<&str, &Refusal> =
            failures.iter().flatten().filter_map(|failure| Some((failure.kernel.as_deref()?, failure))).collect();
        for job in jobs {
            match (&job.state, failures.get(&*job.kernel.name)) {
                (State::Unchecked(_), Some(&failure)) => job.move_on(failure.clone(), self.request.engine),
                (State::Unchecked(compiled), None) => job.state = State::Accepted(compiled.clone()),
                _ => {}
            }
        }
        Ok(failures.is_empty())
    }
}

impl Job<'_> {
    /// Gives up the present attempt, for this reason.
    fn move_on(&mut self, reason: Refusal, engine: Engine) {
        if self.attempt == Attempt::Transcode {
            log::debug!("the transcoder declines `{}`: {reason}", short_name(&self.kernel.name));
            self.declined = Some(reason.clone());
        }
        (self.attempt, self.state) = match self.attempt {
            Attempt::Transcode if engine == Engine::Auto => (Attempt::Compile, State::Waiting),
            Attempt::Compile => (Attempt::CompileCautiously, State::Waiting),
            last => (last, State::Refused(reason)),
        };
    }

    /// The reason gives the transcoder's too, and what to install.
    fn refuse_for_lack_of_llvm(&mut self, error: &LlvmError) {
        let declined = self.declined.clone().expect("the transcoder has had the kernel");
        let (problem, help) = (error.to_string(), error.help().unwrap_or_default());
        let problem = problem.lines().next().unwrap_or_default();
        let reason = format!("{}; without the transcoder, {problem}; {help}", declined.reason);
        (self.attempt, self.state) = (Attempt::Transcode, State::Refused(Refusal { reason, ..declined }));
    }

    fn finish(self) -> Outcome {
        let name = self.kernel.name.clone();
        let result = match self.state {
            State::Unchecked(compiled) | State::Accepted(compiled) => Ok(compiled.mode),
            State::Refused(refusal) => Err(refusal),
            State::Waiting => unreachable!("every waiting kernel is compiled before the link"),
        };
        if self.attempt == Attempt::CompileCautiously && result.is_ok() {
            log::warn!("`{}` is compiled without optimisation, since it was wrong with it", short_name(&name));
        }
        let method = if self.attempt == Attempt::Transcode { Method::Transcode } else { Method::Llvm };
        Outcome { name, result, method, declined: self.declined }
    }
}

#[cfg(test)]
mod tests {
    use waveport_target::Processor;
    use waveport_testkit::{Arg, Run, compile_c};

    use super::*;

    fn adding(amount: u32) -> Vec<u8> {
        compile_c(&format!("KERNEL void add(u32 *p) {{ p[THREAD_X] += {amount}; }}"), Processor::GFX90A, &[])
    }

    /// Translates a kernel that adds 5, as if the transcoder had made code that adds 6.
    fn after_a_wrong_transcoding(engine: Engine, sample_from: Option<usize>) -> Translation {
        let (source, other, llvm) = (adding(5), adding(6), Llvm::find().unwrap());
        let [source, other] = [&source, &other].map(|bytes| CodeObject::parse(bytes).unwrap());
        let request = Request { check: true, sample_from, ..Request::new(&source, Processor::GFX942.into(), engine) };
        let mut wrong = Translator::new(&llvm, request.target).compile(&other, &[&other.kernels()[0]]).unwrap();
        let state = State::Unchecked(wrong.remove(0).unwrap());
        let job = Job { kernel: request.kernels[0], attempt: Attempt::Transcode, state, declined: None };
        let timings = &Timings::new();
        let attempts =
            Attempts { request: &request, llvm: &|| Ok(&llvm), keep_files_in: None, timings, progress: &|_| {} };
        attempts.complete(vec![job]).unwrap()
    }

    #[test]
    fn a_transcoded_kernel_that_fails_the_check_goes_to_llvm() {
        let Translation { bytes, kernels } = after_a_wrong_transcoding(Engine::Auto, None);
        assert_eq!(kernels[0].method, Method::Llvm);
        assert!(kernels[0].declined.as_ref().unwrap().reason.contains("computes something else"));
        assert_eq!(Run::new(&bytes, "add").args([Arg::words([1])]).finish().words(0), [6]);
    }

    #[test]
    fn a_transcoded_kernel_that_fails_the_check_is_refused_if_llvm_may_not_serve() {
        let Translation { bytes, kernels } = after_a_wrong_transcoding(Engine::Transcode, Some(0));
        assert!(check::has_failed_check(&kernels[0]) && CodeObject::parse(&bytes).unwrap().kernels().is_empty());
    }
}
