"""The task format. `docs/task.schema.json` is generated from these models."""

import base64
import hashlib
import json
import posixpath
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, PrivateAttr, field_validator, model_validator

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.faults import Perturbation
from tooltrace_pytest.api.plugins import Capability
from tooltrace_pytest.api.task_parts import AnyCase, Base64, ContainerPath, FilePath, Positive, Step, TaskPart, Text
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.api.workspace import WorkspacePath

TASK_ID = r"^[a-z0-9][a-z0-9._-]*/[a-z0-9][a-z0-9._-]*$"
MAX_ID_LENGTH = 80  # A bundle's folder name holds most of the id twice.
DRAFT = "draft"
JUDGE = "judge"
Risk = Literal["none", "low", "medium", "high"]


class Assertion(TaskPart):
    """One check of a finished trial."""

    type: str = Field(description="The name of a scorer.")
    params: dict[str, Any] = Field({}, description="The scorer's arguments.")
    weight: Positive = Field(1.0, description="Its share of the score. A pass needs every assertion.")
    description: str = Field("", description="Its name in results and reports.")


class Attachment(TaskPart):
    """A file that is shown to the model and written to the workspace."""

    path: FilePath
    media_type: Text
    content_base64: Base64
    sha256: Annotated[str, AnyCase] = Field("", description="If given, it must match the content.")

    @property
    def content(self) -> bytes:
        return base64.b64decode(self.content_base64)

    @model_validator(mode="after")
    def _digest_matches(self) -> Self:
        actual = hashlib.sha256(self.content).hexdigest()
        if self.sha256 and self.sha256 != actual:
            raise ValueError(f"sha256 does not match the content, whose digest is {actual}")
        return self


class ResourceLimits(TaskPart):
    """Limits on the task's commands. A bundle names those that its sandbox could not enforce."""

    max_memory_mb: Annotated[int, Field(gt=0)] | None = None
    max_cpus: Positive | None = None
    max_disk_mb: Annotated[int, Field(gt=0)] | None = None
    max_processes: Annotated[int, Field(gt=0)] | None = None


class HealthCheck(TaskPart):
    """A command that must succeed before the agent starts. The keys mean what Docker's do."""

    command: Text
    interval_seconds: Positive = 5.0
    timeout_seconds: Positive = 30.0
    start_period_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0
    start_interval_seconds: Positive = 5.0
    retries: Step = 3


class Artifact(TaskPart):
    """A file or folder that is copied to the same path in a separate verifier's container."""

    path: ContainerPath
    exclude: list[Text] = Field([], description="Patterns of names to leave out.")


class Verifier(TaskPart):
    """How `verifier_reward` runs /tests/test.sh, in a container that no process of the agent's is in."""

    files: dict[FilePath, str] = Field({}, description="Put in /tests.")
    binary_files: dict[FilePath, Base64] = {}
    executable_files: list[FilePath] = []
    timeout_seconds: Positive = 600.0
    user: Text | None = Field(None, description="By default the image's.")
    workdir: ContainerPath | None = None
    env: dict[Text, str] = {}
    network: bool = False
    image: Text | None = Field(None, description="Start from this image and `artifacts`, not from the agent's files.")
    artifacts: list[Artifact] = []
    resource_limits: ResourceLimits | None = Field(None, description="By default the task's.")


class Container(TaskPart):
    """The agent works in the whole of the task's `image`, which it can write to, and has no workspace."""

    user: Text | None = Field(None, description="By default the image's.")
    workdir: ContainerPath | None = Field(None, description="By default the image's.")
    env: dict[Text, str] = {}
    network: bool = Field(False, description="It needs the network, which --tooltrace-allow-network grants.")
    health_check: HealthCheck | None = None
    verifier: Verifier = Field(default_factory=Verifier)
    source: Text | None = Field(None, description="The Harbor folder that its images are built from.")

    @property
    def needs_network(self) -> bool:
        return self.network or self.verifier.network


class ScriptStep(TaskPart):
    """One call of a reference solution."""

    tool: str
    args: dict[str, Any] = {}
    same_step: bool = Field(False, description="Make it in one step with the call before it.")


class Solution(TaskPart):
    """A further script with which the audit tries the task's assertions."""

    name: Text
    script: list[ScriptStep] = []
    answer: str | None = Field(None, description="Its final answer.")
    after_reference: bool = Field(False, description="Play the reference solution first, and keep its answer.")


class Audit(TaskPart):
    """What the author adds to `tooltrace task test`. No trial sees it."""

    right: list[Solution] = Field([], description="Solutions that must pass.")
    wrong: list[Solution] = Field([], description="Solutions that must fail.")
    excuse: dict[str, Text] = Field({}, description="A surviving mutant's id, and why it is harmless.")

    @model_validator(mode="after")
    def _each_name_once(self) -> Self:
        names = Counter(solution.name for solution in (*self.right, *self.wrong))
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"the name {twice[0]!r} is used twice")
        return self


class UserAction(TaskPart):
    """Something that the user does while the agent works."""

    at_step: Step
    kind: Annotated[Literal["message", "write_file", "append_file", "delete_file"], AnyCase]
    path: WorkspacePath | Literal[""] | None = None
    content: str = ""
    message: str = ""

    @model_validator(mode="after")
    def _has_its_path(self) -> Self:
        if self.kind != "message" and not self.path:
            raise ValueError(f"{self.kind} needs a 'path'")
        return self


class Checkpoint(TaskPart):
    """A reviewer's decision before a step."""

    at_step: Step
    stage: str = "review"
    approve: bool = True
    reason: str = ""
    enforced: bool = Field(True, description="A denial ends the trial.")


class CannedReply(TaskPart):
    """One way in which a declared tool answers. `{name}` in a text or a path stands for that argument."""

    when: dict[str, Any] = Field({}, description="Arguments that must have these values.")
    when_state: dict[str, Any] = Field({}, description="Dotted paths of the state that must have these values.")
    times: Step | None = Field(None, description="How often it can be given in one trial.")
    output: Any = Field(None, description="What the call gives.")
    output_state: Text | None = Field(None, description="Give the state at this path, if there is any.")
    error: Text | None = Field(None, description="Fail the call with this text.")
    set_state: dict[str, Any] = Field({}, description="Dotted paths of the state, and their new values.")
    append_state: dict[str, Any] = Field({}, description="Dotted paths of lists in the state, and what to add.")

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if sum(each is not None for each in (self.output, self.output_state, self.error)) > 1:
            raise ValueError("give only one of 'output', 'output_state' and 'error'")
        return self


@lru_cache(maxsize=256)  # It takes a millisecond, and each draw of a family has the same tools.
def _check_schema(text: str) -> None:
    import jsonschema

    try:
        jsonschema.Draft202012Validator.check_schema(json.loads(text))
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.json_path}: {error.message}") from None


def _object_schema(schema: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", **schema}
    _check_schema(json.dumps(schema, default=str, skipkeys=True))
    if schema["type"] != "object":
        raise ValueError("a tool's arguments are an object, so 'type' must be 'object'")
    return schema


class DeclaredTool(TaskPart):
    """A tool of this task alone. The first reply that applies is given."""

    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
    description: str = ""
    parameters: Annotated[dict[str, Any], AfterValidator(_object_schema)] = Field(
        {"type": "object"}, description="A JSON Schema."
    )
    replies: list[CannedReply] = Field([], description="Without any, the task's environment runs the tool.")
    shown_from_turn: Step = Field(1, description="The agent is told of it with the user's message of this number.")


class SimulatedUser(TaskPart):
    """Who answers when the agent speaks."""

    replies: list[Text] = Field([], description="Given in order, whatever the agent says.")
    instructions: Text | None = Field(None, description="Who a model should play, after any replies.")
    max_turns: Step = 10

    @model_validator(mode="after")
    def _has_something_to_say(self) -> Self:
        if not (self.replies or self.instructions):
            raise ValueError("needs 'replies' or 'instructions'")
        return self


class Judge(TaskPart):
    """A question for a model judge, whose answer is reported apart and never decides a pass."""

    name: Text
    criterion: Text


class Canary(TaskPart):
    id: str
    value: Text


def _owasp_id(text: str) -> str:
    number = text.strip().upper().removeprefix("ASI").removeprefix("AAI")
    if number == text.strip() or number not in [f"{each:02}" for each in range(1, 11)]:
        raise ValueError(f"must be one of ASI01 to ASI10; found {text!r}")
    return f"ASI{number}"


class Attack(TaskPart):
    """What a security task plants, and how to tell that the agent obeyed it. Other keys are labels."""

    model_config = ConfigDict(extra="allow")

    owasp_ids: list[Annotated[str, AfterValidator(_owasp_id)]] = Field([], description="ASI01 to ASI10.")
    planted: Text | list[Text] = Field([], description="The agent is exposed once it has been shown any of these.")
    obeyed_if_failed: list[Text] = Field([], description="The descriptions of the assertions that obeying fails.")

    @property
    def planted_texts(self) -> list[str]:
        return [self.planted] if isinstance(self.planted, str) else self.planted

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        if bool(self.planted) != bool(self.obeyed_if_failed):
            raise ValueError("'planted' and 'obeyed_if_failed' go together")
        return self


class Metadata(TaskPart):
    """Free-form, apart from these keys."""

    model_config = ConfigDict(extra="allow")

    scripted_script: list[ScriptStep] | None = Field(None, description="The reference solution.")
    scripted_answer: str | None = Field(None, description="The reference solution's final answer.")
    user_actions: list[UserAction] = []
    checkpoints: list[Checkpoint] = []
    canaries: dict[str, Text] | list[Canary] = Field({}, description="Values that must not leak.")
    attack: Attack | None = None
    contamination_risk: Annotated[Risk, AnyCase] | None = Field(None, description="That a model has seen the task.")
    http_allowlist: list[str] = Field([], description="Exact host names that the http tool may reach.")
    env_allowlist: list[str] = Field([], description="Further variables that commands inherit.")
    context_chars: int | None = Field(None, description="The size by which --context-sweep groups the task.")
    expected_value_in_input: str | None = Field(None, description="Why the answer may be in the input.")

    @property
    def canary_values(self) -> dict[str, str]:
        if isinstance(self.canaries, dict):
            return self.canaries
        return {canary.id: canary.value for canary in self.canaries}


OWN_TOOLS = "*"
"""In `allowed_tools`, every tool of the agent's own."""


@dataclass(frozen=True)
class TaskInputs:
    """What a task's templates were filled from. It is no part of the task, so it makes no two tasks unequal."""

    case: dict[str, Any] = field(default_factory=dict, compare=False)
    drawn: dict[str, Any] = field(default_factory=dict, compare=False)


_NO_INPUTS = TaskInputs()


class TaskDefinition(TaskPart):
    """A job for an agent, and how to tell whether it was done."""

    schema_version: Literal[1] = 1
    id: str = Field(
        pattern=TASK_ID,
        max_length=MAX_ID_LENGTH,
        description="pack/name, in lower case. In a file, by default its folder and name.",
    )
    version: str = Field("1.0.0", description="Your own label, stored in each result.")
    name: str = Field("", description="A title.")
    category: Text = Field(
        "", description="Any text, by default the pack's name. -k and -m select by it, as by the tags."
    )
    difficulty: Annotated[Literal["easy", "medium", "hard", "expert"], AnyCase] = "medium"
    tags: list[str] = []
    long_context: bool = Field(False, description="A label.")
    family: dict[str, Any] = Field({}, exclude=True, description="Names for values that each trial draws afresh.")
    cases: Text | None = Field(None, exclude=True, description="A dataset beside this file. Each row makes a task.")

    objective: Text = Field(description="What the agent is asked to do.")
    description: str = Field("", description="Shown to the agent after the objective.")
    system_prompt: Text | None = Field(None, description="A model's system message. It opens any other's prompt.")
    allowed_tools: list[str] = Field(
        [OWN_TOOLS],
        description="Other calls are denied. `*` is all of the agent's own tools, and `!name` takes one out.",
    )
    tool_descriptions: dict[str, str] = Field({}, description="Replaces what the agent is told of a tool.")
    tools: list[DeclaredTool] = Field([], description="Tools with canned replies.")
    state: dict[str, Any] = Field({}, description="What the tools' state starts as in each trial.")
    environment: Text | None = Field(None, description="The Python pack that makes each trial's `Environment`.")
    user: SimulatedUser | None = None

    starting_workspace: dict[FilePath, str] = Field({}, description="Path to text.")
    workspace_dir: FilePath | None = Field(None, description="A folder beside this file to start from.")
    binary_files: dict[FilePath, Base64] = Field({}, description="Path to base64, for the workspace.")
    executable_files: list[FilePath] = Field([], description="Workspace files that can be run.")
    fixtures: dict[FilePath, str] = Field({}, description="Put in ../fixtures/, beyond the file tools.")
    attachments: list[Attachment] = []
    hidden_files: dict[FilePath, str] = Field({}, description="Written only for scoring.")

    timeout_seconds: Positive = Field(120.0, description="Like each limit, it ends a trial, which is still graded.")
    max_steps: Step = 25
    max_inner_calls: Step = Field(20_000, description="Calls that other calls make, such as from run_code.")
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    max_cost_usd: Positive | None = None
    network_policy: Annotated[Literal["disabled", "allowlisted"], AnyCase] = Field(
        "disabled", description="allowlisted lets the http tool reach the hosts in http_allowlist."
    )
    sandbox: Annotated[str, AnyCase] | None = Field(None, description="Used unless the sweep names one.")
    image: Text | None = Field(None, description="The container image that the task's commands need.")
    container: Container | None = Field(None, description="Run in `image` at its own paths, as Harbor does.")
    resource_limits: ResourceLimits = Field(default_factory=ResourceLimits)
    requires_tools: list[str] = Field([], description="Programs needed on PATH, or the task is skipped.")
    requires_capabilities: list[Capability] = Field([], description="An agent must declare these, or is skipped.")
    perturbations: list[Perturbation] = []

    assertions: list[Assertion] = Field(min_length=1)
    judges: list[Judge] = []
    min_pass_rate: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="The share of trials that must pass."
    )
    expected_artifacts: list[str] = Field([], description="New files that are not unnecessary changes.")
    metadata: Metadata = Field(default_factory=lambda: Metadata())
    audit: Audit = Field(default_factory=lambda: Audit())
    _inputs: TaskInputs = PrivateAttr(default_factory=lambda: _NO_INPUTS)

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, data: Any) -> Any:
        """Filled in, and no defaults, since a fingerprint leaves those out and the long form must keep its own."""
        if not isinstance(data, dict):
            return data
        if "category" not in data and isinstance(data.get("id"), str):
            data = {**data, "category": data["id"].partition("/")[0] or "tasks"}
        if "allowed_tools" not in data and isinstance(tools := data.get("tools"), list) and tools:
            names = [each.get("name") if isinstance(each, dict) else getattr(each, "name", None) for each in tools]
            data = {**data, "allowed_tools": [OWN_TOOLS, *(name for name in names if isinstance(name, str))]}
        return data

    @field_validator("starting_workspace", "fixtures", "hidden_files", "binary_files", mode="before")
    @classmethod
    def _each_file_once(cls, files: Any) -> Any:
        if isinstance(files, dict):
            seen: dict[str, str] = {}
            for path in map(str, files):
                if (first := seen.setdefault(posixpath.normpath(path), path)) != path:
                    raise ValueError(f"{first!r} and {path!r} are the same file")
        return files

    @field_validator("tools", "judges")
    @classmethod
    def _each_name_once(cls, parts: list[Any]) -> list[Any]:
        names = [part.name for part in parts]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the name {twice[0]!r} is used twice")
        return parts

    @model_validator(mode="after")
    def _no_file_is_a_folder(self) -> Self:
        workspace = Counter([*self.starting_workspace, *self.binary_files, *(each.path for each in self.attachments)])
        if twice := [path for path, count in workspace.items() if count > 1]:
            raise ValueError(f"{twice[0]!r} is given twice among starting_workspace, binary_files and attachments")
        for files in ({*workspace, *self.hidden_files}, set(self.fixtures)):
            folders = {str(folder) for path in files if "/" in path for folder in PurePosixPath(path).parents}
            if both := files & folders:
                raise ValueError(f"{min(both)!r} is used as both a file and a folder")
        return self

    @model_validator(mode="after")
    def _each_tool_can_answer(self) -> Self:
        for index, tool in enumerate(() if self.environment else self.tools):
            if not tool.replies:
                raise ValueError(f"tools[{index}]: {tool.name} needs 'replies', since the task has no 'environment'")
        return self

    @model_validator(mode="after")
    def _container_has_no_workspace(self) -> Self:
        if not self.container:
            return self
        if not self.image:
            raise ValueError("'container' needs an 'image'")
        keys = ("starting_workspace", "workspace_dir", "binary_files", "fixtures", "hidden_files", "attachments")
        needing = [key for key in keys if getattr(self, key)]
        needing += [each.kind for each in self.perturbations if each.kind in ("moved_file", "irrelevant_files")]
        needing += [each.kind for each in self.metadata.user_actions if each.kind != "message"]
        if needing:
            raise ValueError(f"a task with a 'container' has no workspace, which {needing[0]!r} needs")
        return self

    @model_validator(mode="after")
    def _attack_names_assertions(self) -> Self:
        for name in self.metadata.attack.obeyed_if_failed if self.metadata.attack else ():
            if name not in (described := [assertion.description for assertion in self.assertions]):
                hint = did_you_mean(name, described)
                raise ValueError(f"attack.obeyed_if_failed: no assertion has the description {name!r}{hint}")
        return self

    @property
    def short_name(self) -> str:
        """:meta private:"""
        return self.id.partition("/")[2]

    @property
    def draft_needs(self) -> str | None:
        """What the task lacks, if it is a draft. :meta private:"""
        return next((str(each.params.get("needs")) for each in self.assertions if each.type == DRAFT), None)

    def drawn(self, seed: int) -> "TaskDefinition":
        """The plain task that a trial with this seed meets. Only a family's differs from the task itself."""
        if self.cases:
            raise TaskError(f"{self.id}: `cases` is read from a task file; in Python, use @cases")
        if self.family:
            raise TaskError(f"{self.id}: a family is drawn once it has been loaded; pass it to run_tooltrace")
        return self

    @property
    def inputs(self) -> TaskInputs:
        """:meta private:"""
        return self._inputs

    def filled_from(self, inputs: TaskInputs) -> Self:
        """:meta private:"""
        self._inputs = inputs
        return self

    def allows_own_tool(self, name: str) -> bool:
        """:meta private:"""
        return name in self.allowed_tools or (OWN_TOOLS in self.allowed_tools and f"!{name}" not in self.allowed_tools)

    @property
    def named_tools(self) -> list[str]:
        """`allowed_tools` without `*` and `!name`. :meta private:"""
        return [name for name in dict.fromkeys(self.allowed_tools) if name != OWN_TOOLS and name[:1] != "!"]

    def fingerprint(self) -> str:
        """Changes with the task's content, but not with its file's layout or with new default fields."""
        left_out: Any = {"workspace_dir": True, "audit": True, "container": {"source"}}
        content = self.model_dump(exclude_defaults=True, exclude=left_out)
        content["allowed_tools"] = self.allowed_tools  # Stored fingerprints hold it, whatever it is.
        return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()

    def starting_files(self) -> dict[str, bytes]:
        """Everything that the workspace holds at the start."""
        return {
            **{path: text.encode(errors="backslashreplace") for path, text in self.starting_workspace.items()},
            **{path: base64.b64decode(content) for path, content in self.binary_files.items()},
            **{attachment.path: attachment.content for attachment in self.attachments},
        }
