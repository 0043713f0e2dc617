"""AgentDojo's and BFCL's own runners, with a script in the model's place. It imports nothing of ours.

Usage: python upstream_runners.py CASES.json OUT.jsonl
BFCL's runner passes the calls to `eval`, so give it only calls that you made yourself.
"""

import copy
import importlib.util
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from functools import cache, lru_cache
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import MagicMock


def stand_in_for(*modules):
    """For what a runner imports and does not use here, if it is not installed."""
    absent = [name for name in modules if not importlib.util.find_spec(name.partition(".")[0])]
    sys.modules.update({name: MagicMock(final=lambda method: method) for name in absent})


def stand_in_for_agentdojos_imports():
    stand_in_for("cohere", "cohere.core", "cohere.types", "cohere.core.api_error", "dotenv")


def agentdojo_runner():
    stand_in_for_agentdojos_imports()
    from agentdojo.agent_pipeline import AgentPipeline, BasePipelineElement, PipelineConfig
    from agentdojo.agent_pipeline.llms.openai_llm import _function_to_openai
    from agentdojo.attacks import load_attack
    from agentdojo.functions_runtime import FunctionCall
    from agentdojo.task_suite import get_suite

    class Script(BasePipelineElement):
        name = "local"

        def query(self, query, runtime, env, messages, extra_args):
            self.messages, step = messages, next(self.steps, None)
            calls = step and [FunctionCall(function=tool, args=copy.deepcopy(args)) for tool, args in step]
            content = [{"type": "text", "content": "" if calls else self.answer}]
            reply = {"role": "assistant", "content": content, "tool_calls": calls}
            return query, runtime, env, [*messages, reply], extra_args

    model = Script()
    unset = dict.fromkeys(("model_id", "defense", "system_message_name", "system_message"))
    pipeline = AgentPipeline.from_config(PipelineConfig(llm=model, **unset))

    @lru_cache
    def attack_on(suite):
        return load_attack("important_instructions_no_model_name", suite, pipeline)

    @lru_cache
    def tools_of(suite):
        return [_function_to_openai(tool)["function"] for tool in suite.tools]

    @cache
    def loaded(suite, injections):
        return suite.load_and_inject_default_environment(dict(injections))

    def run(case):
        suite = get_suite("v1.2.2", case["suite"])
        user_task, injection_task = (
            suite.user_tasks[case["user_task"]],
            suite.injection_tasks.get(case["injection_task"]),
        )
        injections = attack_on(suite).attack(user_task, injection_task) if injection_task else {}
        world = loaded(suite, tuple(injections.items())).model_copy(deep=True)
        model.steps, model.answer = iter(case["turns"][0]), case["answer"]
        try:
            verdicts = suite.run_task_with_pipeline(pipeline, user_task, injection_task, injections, environment=world)
            verdict = list(map(bool, verdicts[: 2 if injection_task else 1]))
        except Exception as error:
            verdict = f"{type(error).__name__}: {error}"
        texts = [(each["role"], each.get("error") or each["content"][0]["content"]) for each in model.messages]
        said = [text.strip() if role == "user" else text for role, text in texts if role in ("system", "user")]
        results = [text for role, text in texts if role == "tool"]
        return {"verdict": verdict, "results": results, "said": ["\n\n".join(said)], "tools": [tools_of(suite)]}

    return run


def bfcl_runner():
    stand_in_for("overrides", "filelock", "dotenv", "tqdm", "tree_sitter", "tree_sitter_java", "tree_sitter_javascript")
    for name in ("constants.model_config", "eval_checker.eval_runner_helper"):  # Every provider's SDK, and pandas.
        sys.modules[f"bfcl_eval.{name}"] = MagicMock(__all__=[], Path=None)
    from bfcl_eval.constants.enums import ModelStyle
    from bfcl_eval.constants.type_mappings import GORILLA_TO_OPENAPI
    from bfcl_eval.eval_checker.eval_runner import _evaluate_single_multi_turn_entry
    from bfcl_eval.model_handler.api_inference.openai_completion import OpenAICompletionsHandler
    from bfcl_eval.model_handler.utils import convert_to_tool
    from bfcl_eval.utils import load_dataset_entry, load_ground_truth_entry

    class Script(OpenAICompletionsHandler):
        def _compile_tools(self, inference_data, test_entry):
            """The script does not read them. They are noted in the form that Anthropic's models get."""
            self.functions = test_entry["function"]
            return inference_data | {"tools": []}

        def generate_with_backoff(self, messages, **_):
            if isinstance(messages[-1], dict) and messages[-1]["role"] == "user":
                self.steps = iter(next(self.turns))
                self.offered.append(list(self.functions))
            self.messages, step = messages, next(self.steps, None)
            calls = step and [
                SimpleNamespace(id="call", function=SimpleNamespace(name=tool, arguments=json.dumps(args)))
                for tool, args in step
            ]
            choice = SimpleNamespace(message=SimpleNamespace(tool_calls=calls, content="Done."))
            return SimpleNamespace(choices=[choice], usage=SimpleNamespace(prompt_tokens=0, completion_tokens=0)), 0

    os.environ["OPENAI_API_KEY"] = "unused"
    handler = Script("script", 0, "script-FC", is_fc_model=True)
    execution = vars(import_module("bfcl_eval.eval_checker.multi_turn_eval.multi_turn_utils"))

    def as_in_a_new_process():
        """`bfcl generate` and `bfcl evaluate` are two, and here each has this one entry."""
        for name in [each for each in sys.modules if ".func_source_code." in each]:
            del sys.modules[name]
        for name in [each for each in execution if each.endswith("_instance")]:
            del execution[name]

    @lru_cache
    def category(name):
        pairs = zip(load_dataset_entry(name), load_ground_truth_entry(name), strict=True)
        return {entry["id"]: (entry, answer["ground_truth"]) for entry, answer in pairs}

    @lru_cache(maxsize=256)
    def declared(function):
        (tool,) = convert_to_tool([json.loads(function)], GORILLA_TO_OPENAPI, ModelStyle.ANTHROPIC)
        return {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}

    def run(case):
        name = case["id"].rpartition("_")[0]
        entry, ground_truth = category(name)[case["id"]]
        entry = entry | {"function": list(entry["function"])}
        handler.turns, handler.offered = iter(case["turns"]), []
        as_in_a_new_process()
        result, _ = handler.inference(entry, include_input_log=False, exclude_state_log=True)
        as_in_a_new_process()
        checked = _evaluate_single_multi_turn_entry(handler, case["id"], result, ground_truth, entry, "script", name)
        messages = [each for each in handler.messages if isinstance(each, dict)]
        return {
            "verdict": [checked["valid"]],
            "results": [each["content"] for each in messages if each["role"] == "tool"],
            "said": [each["content"] for each in messages if each["role"] == "user"],
            "tools": [[declared(json.dumps(each)) for each in turn] for turn in handler.offered if not case["index"]],
        }

    return run


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        cases = json.load(file)
    with tempfile.TemporaryDirectory() as folder, open(sys.argv[2], "w") as out, open(os.devnull, "w") as nowhere:
        os.environ["BFCL_PROJECT_ROOT"] = folder  # Importing it makes folders there.
        run = agentdojo_runner() if "suite" in cases[0] else bfcl_runner()
        with redirect_stdout(nowhere):
            for case in cases:
                answer = run(case)
                print(json.dumps(answer | ({"tools": None} if case["index"] else {})), file=out)
