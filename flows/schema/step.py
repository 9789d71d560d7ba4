"""A step as the file has it."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from rigci.flows.schema import github
from rigci.flows.schema.console import Dialogue
from rigci.flows.schema.values import (
    NO,
    OR_EXPRESSION,
    YES,
    Condition,
    Duration,
    Environment,
    FileGlobs,
    Filled,
    Flag,
    Folder,
    InnerPath,
    Line,
    Many,
    Name,
    Retries,
    Text,
    UsedFile,
    Values,
    Variable,
    also,
    spelled,
)
from rigci.flows.wire.steps import StepKind
from rigci.flows.yamlfile import BadValueError, FileModel, keys_of

COMMAND_KEYS = (*(kind.value for kind in StepKind if kind.traits.takes == "command"), "shell")
"""The keys whose text a shell reads."""

KEYS_OF_ANY_STEP = (
    "name",
    "env",
    "timeout",
    "always",
    "exhaustive",
    "id",
    "if",
    "continue-on-error",
)
KEYS_WITH_USES = ("uses", "with", "name", "id", "if", "env", "timeout", "always")

Globs = Annotated[FileGlobs, Field(min_length=1)]
Format = Annotated[
    Literal["junit", "gtest", "bazel", "unittest", "pytest", "tap", "ztest", "instrumentation"],
    OR_EXPRESSION,
]
Component = Annotated[
    str,
    spelled(
        r"[A-Za-z][A-Za-z0-9_.]*/[A-Za-z_.][A-Za-z0-9_.$]*",
        "a test package and its runner; write PACKAGE/RUNNER, as `pm list instrumentation` does",
    ),
]
Shell = Annotated[
    str,
    spelled(
        r"bash|sh|pwsh|powershell|cmd|python|.+\{0\}.*",
        "a shell; use bash, sh, pwsh, powershell, cmd, python, or a command with {0} in it",
    ),
]


def _flag_as_globs(value: Any) -> Any:
    word = value.lower() if isinstance(value, str) else None
    if word in YES:
        return None
    return () if word in NO else value


def _true(flag: bool) -> bool:
    if not flag:
        raise BadValueError("this step would do nothing; write `true`, or remove it")
    return flag


if TYPE_CHECKING:
    _KindKeys = FileModel
else:
    _VALUES = {
        "command": Filled,
        "globs": Globs,
        "folder": Folder,
        "variable": Variable,
        "component": Component,
        "image": InnerPath,
        "flag": Annotated[Flag, AfterValidator(_true)],
        "dialogue": Dialogue,
    }
    _KindKeys = create_model(
        "_KindKeys",
        __base__=FileModel,
        **{
            kind.value: (
                _VALUES[kind.traits.takes] | None,
                Field(None, description=kind.traits.description),
            )
            for kind in StepKind
        },
    )


class Step(_KindKeys):
    advice = github.STEP

    name: Line | None = None
    id: Name = Field("", description="The name by which later expressions read its result.")
    condition: Condition = Field("", alias="if", description="Run it only if this is true.")
    uses: UsedFile | None = Field(None, description="A file whose steps run in place of this one.")
    given: Values = Field({}, alias="with", description="The inputs of the file that it uses.")
    continue_on_error: Flag = Field(False, description="Its failure does not fail the job.")
    env: Environment = Field({}, description="Variables for this step.")
    timeout: Duration | None = None
    always: Flag = Field(False, description="Run even after a step has failed.")
    exhaustive: Flag = Field(False, description="It reports all its errors before it ends.")
    on_device: Flag = Field(False, description="Run in the job's folder on its device.")
    reconnects: Flag = Field(False, description="The step may drop the device's connection.")
    shell: Shell | None = None
    working_directory: Folder | None = None
    report: FileGlobs = Field((), description="Report files; without them, the output.")
    format: Format | None = Field(None, description="Overrides detection of the report's format.")
    args: Many[Text] = Field((), description="Arguments for the step's program.")
    retries: Retries | None = Field(None, description="Replaces the job's `retries`.")
    test_timeout: Duration | None = Field(None, description="The time that one test may take.")
    allow_empty: Annotated[
        Many[Filled] | None, BeforeValidator(_flag_as_globs), also({"type": "boolean"})
    ] = Field((), description="true, or the binaries in which no test has to execute.")
    """None stands for `true`."""
    to: Folder | None = Field(None, description="A folder on the device, instead of the job's own.")
    fallback: Filled | None = Field(None, description="The path to use if the variable is unset.")

    @property
    def kind(self) -> StepKind:
        return next(kind for kind in StepKind if kind in self.model_fields_set)

    @model_validator(mode="before")
    @classmethod
    def _not_a_bare_command(cls, data: Any) -> Any:
        if isinstance(data, str):
            raise BadValueError("a step has a kind; write `- run: COMMAND`")
        return data

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        kinds = [kind for kind in StepKind if kind in self.model_fields_set]
        keys = sorted(key for key, name in keys_of(Step).items() if name in self.model_fields_set)
        if self.uses:
            for key in keys:
                if key not in KEYS_WITH_USES:
                    raise BadValueError(f"a step with `uses` takes no `{key}`; remove one", key)
            return self
        if "with" in keys:
            raise BadValueError("`with` is for a step that has `uses`; write `env:`", "with")
        if not kinds:
            raise BadValueError(f"this step does nothing; give it one of {', '.join(StepKind)}")
        kind = kinds[0]
        if kinds[1:]:
            raise BadValueError(
                f"one step has both `{kind}` and `{kinds[1]}`; start each step with its own `-`"
            )
        if self.continue_on_error and (kind.runs_tests or self.format):
            raise BadValueError(
                "a test's failure always counts; mark the job `unstable: true`, or mute the test",
                "continue-on-error",
            )
        for key in keys:
            if key != kind and key not in KEYS_OF_ANY_STEP and key not in kind.traits.keys:
                takers = ", ".join(other for other in StepKind if key in other.traits.keys)
                raise BadValueError(f"a `{kind}` step takes no `{key}`; it is for {takers}", key)
        if kind in (StepKind.PYTEST, StepKind.INSTRUMENT) and self.allow_empty:
            raise BadValueError(
                f"`{kind}` has no binaries to name; write `allow-empty: true`", "allow-empty"
            )
        if self.on_device and self.shell not in (None, "sh"):
            raise BadValueError("a device runs commands with `sh`; remove `shell`", "shell")
        return self

    @model_validator(mode="after")
    def _can_work_on_a_board(self) -> Self:
        if self.uses:
            return self
        if self.reconnects and self.on_device and self.kind is not StepKind.RUN:
            message = "tests that lose their connection have no end; restart in a `run` step"
            raise BadValueError(message, "reconnects")
        if self.kind is not StepKind.CONSOLE:
            return self
        if self.format == "junit":
            raise BadValueError("XML cannot be read from a console; print TAP instead", "format")
        if not (self.format or any(act.keys - {"fail"} for act in getattr(self, self.kind))):
            message = "this step does nothing; add an `expect` or a `send`, or a `format` to read"
            raise BadValueError(message, "console")
        for key in ("retries", "allow_empty"):
            if key in self.model_fields_set and not self.format:
                raise BadValueError("this is for tests; add a `format`", key.replace("_", "-"))
        return self
