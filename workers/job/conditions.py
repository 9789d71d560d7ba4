"""The expressions that only a worker can finish: steps' conditions, their values, and outputs."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import BufferedReader
from typing import Any, cast

from rigci.flows.errors import InputError
from rigci.flows.expressions import values
from rigci.flows.expressions.context import Context, truth
from rigci.flows.expressions.syntax import lookup, parse
from rigci.flows.paths import is_relative
from rigci.flows.wire.outcome import MAX_OUTPUTS, StepResult
from rigci.flows.wire.status import Status
from rigci.flows.wire.steps import NEVER, StepDefinition
from rigci.workers.job import environment, github
from rigci.workers.job.stepfiles import LONGEST_VALUE
from rigci.workers.process.commands import Stop
from rigci.workers.steps.context import JobContext
from rigci.workers.workspace import globs

_WORDS = {Status.PASSED: "success", Status.SKIPPED: "skipped", Status.CANCELLED: "cancelled"}
_BEST_TO_WORST = ("skipped", "success", "cancelled", "failure")

Results = Sequence[StepResult]


class Conditions:
    def __init__(self, job: JobContext, stop: Stop) -> None:
        self._job, self._stop = job, stop
        self._definition = job.assignment.spec.job
        self.written: dict[int, dict[str, str]] = {}
        """The outputs of each step."""
        self.tolerated: set[int] = set()
        """The steps that failed with `continue-on-error`."""
        self._gates: dict[str, tuple[bool, int]] = {}
        """Whether each is open, and how many steps had ended when that was decided."""

    def allow(self, step: StepDefinition, results: Results) -> Results | None:
        """None if a condition is false; else the steps whose failure holds this one back."""
        own = results
        for gate in step.gates:
            if gate.id not in self._gates:
                holds = self._holds(gate.condition, step, results, own)
                self._gates[gate.id] = (holds, len(results))
            is_open, start = self._gates[gate.id]
            if not is_open:
                return None
            own = results[start:] if gate.always else own
        return own if self._holds(step.condition, step, results, own) else None

    def _holds(self, condition: str, step: StepDefinition, results: Results, own: Results) -> bool:
        if condition in ("", NEVER):
            return not condition
        with suppress(InputError):  # The step may not run, and then needs none of its values.
            step = self.finish(step, results)
        return values.truthy(self._context(results, own, step.env).value(parse(condition)))

    def is_needless(self, step: StepDefinition, results: Results) -> bool:
        """For a step that does not run: whether that would be so had nothing failed."""
        unpassed = [at for at, result in enumerate(results) if result.reason]
        if not unpassed or any(
            not is_open and start <= unpassed[0]
            for is_open, start in (self._gates.get(gate.id, (True, 0)) for gate in step.gates)
        ):
            return True
        spoiled = [
            self._definition.steps[r.index] for r in results[unpassed[0] :] if r.index is not None
        ]
        doubts = {one.id for one in spoiled} | {gate.id for one in spoiled for gate in one.gates}
        known = dict(self._context(results, (), {}).known)
        known["steps"] = {
            k: lookup("steps") if k in doubts else v for k, v in known["steps"].items()
        }
        if not all(one.kind.runs_tests for one in spoiled):
            del known["env"], known["hashFiles"]
        else:
            known["env"] |= step.env | dict.fromkeys(step.late_env, lookup("env"))
        with suppress(InputError):
            conditions = filter(None, (step.condition, *(gate.condition for gate in step.gates)))
            return any(truth(Context(known).reduce(parse(one))) is False for one in conditions)
        return False

    def finish(self, step: StepDefinition, results: Results) -> StepDefinition:
        """The step with all its values."""
        if not (step.late_env or step.late_directory):
            return step
        context = self._context(results, results, {})
        env = step.env | {name: context.text(text) for name, text in step.late_env.items()}
        for name in step.late_env:
            if len(env[name].encode()) > LONGEST_VALUE:
                raise InputError(f"the variable {name} would have over {LONGEST_VALUE:,} bytes")
        folder = step.working_directory
        if step.late_directory:
            folder = self._context(results, results, env).text(step.late_directory) or None
            if folder and not (is_relative(folder) or os.path.isabs(folder)):
                raise InputError(f"the working directory {folder} leads out of the job's folder")
        return step.model_copy(update={"env": env, "working_directory": folder})

    def text(self, template: str) -> str:
        """Before the first step."""
        return self._context((), (), {}).text(template)

    def outputs(self, results: Results) -> dict[str, str]:
        """Those that the job declares, or else all that its steps wrote."""
        found = {name: text for own in self.written.values() for name, text in own.items()}
        if declared := self._definition.outputs:
            context = self._context(results, results, {})
            found = {name: context.text(template) for name, template in declared.items()}
        if sum(len(name) + len(text) for name, text in found.items()) > MAX_OUTPUTS:
            raise InputError(f"the outputs are too large; the limit is {MAX_OUTPUTS:,} characters")
        mask = self._job.spool.secrets.mask
        for name, text in list(found.items()):
            if mask(name) != name or mask(text) != text:
                words = f"the output {mask(name)} is not kept: it holds a secret"
                if declared or self._definition.outputs_read:
                    raise InputError(f"{words}; name the secret in each job that needs it")
                self._job.spool.log.say(f"rigci: {words}")
                del found[name]
        return found

    def _context(self, results: Results, own: Results, env: Mapping[str, str]) -> Context:
        job = self._job
        cancelled = any(result.status is Status.CANCELLED for result in results)
        failed = any(one.reason and one.status is not Status.CANCELLED for one in own)
        status = "cancelled" if cancelled else "failure" if failed else "success"
        name, architecture = github.runner()
        variables = {**environment.job_variables(job.assignment), **job.exports, **env}
        return Context(
            {
                "steps": self._steps(results),
                "env": variables | environment.run_variables(job.assignment),
                "job": {"status": status},
                "runner": {"os": name, "arch": architecture, "temp": job.temp},
                "hashFiles": self._hash_files,
                "success": lambda: status == "success",
                "failure": lambda: failed,
                "cancelled": lambda: cancelled,
                "always": lambda: True,
            }
        )

    def _steps(self, results: Results) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for result in results:
            if (index := result.index) is None or not result.status.finished:
                continue
            step, word = self._definition.steps[index], _WORDS.get(result.status, "failure")
            if step.id:
                outcome = "failure" if index in self.tolerated else word
                outputs = self.written.get(index, {})
                found[step.id] = {"outputs": outputs, "outcome": outcome, "conclusion": word}
            for gate in step.gates:
                before = found.get(gate.id, {}).get("outcome", word)
                worst = max(before, word, key=_BEST_TO_WORST.index)
                found[gate.id] = {"outcome": worst, "conclusion": worst}
        return found

    def _hash_files(self, *patterns: values.Value) -> str:
        """As on GitHub: the SHA-256 of the files' own digests, and empty if there is none."""
        bounds, whole = self._job.bounds, hashlib.sha256()
        wanted = [values.text(one) for one in patterns]
        if outside := [one for one in wanted if not is_relative(one.removeprefix("!"))]:
            raise InputError(f"hashFiles() reads only the workspace, and {outside[0]} leads out")
        files = globs.files(globs.expand(bounds.workspace, wanted, self._stop), self._stop)
        bounds.check(files)
        for path in files:
            with bounds.open(path) as file:
                whole.update(hashlib.file_digest(cast(BufferedReader, file), "sha256").digest())
        return whole.hexdigest() if files else ""
