"""The libraries that applications are built on. `.ci/run` installs them.

Over each dialect that it speaks, a script streams an answer, runs a tool, and gets typed output.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import missing, need
from tests.support.stand_in import ANSWER, last_words

SCRIPTS = Path(__file__).with_name("frameworks")
# Each would otherwise send traces, or fetch prices, headers or its latest version.
OFFLINE = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "OTEL_SDK_DISABLED": "true",
}


def interpreter(script):
    if script.endswith(".py"):
        return os.environ.get("CLIENTS_PYTHON") or missing("the frameworks' CLIENTS_PYTHON")
    probe = [need("node"), "-e", "require.resolve('ai')"]
    if subprocess.run(probe, capture_output=True).returncode:
        missing("the AI SDK on NODE_PATH")
    return need("node")


@pytest.mark.parametrize(
    ("script", "ways"),
    [
        ("with_agents.py", ["responses"]),
        ("with_pydantic_ai.py", ["responses", "anthropic"]),
        ("with_langchain.py", ["chat", "responses", "anthropic", "ollama"]),
        ("with_litellm.py", ["openai", "anthropic", "ollama_chat"]),
        ("with_node.cjs", ["vercel", "anthropic", "ollama"]),
    ],
)
def test_a_framework_streams_runs_a_tool_and_parses_output(gateway, tmp_path, script, ways):
    environment = OFFLINE | {
        "URL": gateway.url,
        "KEY": gateway.key,
        # Where LiteLLM asks about a model.
        "OLLAMA_API_BASE": gateway.url,
        "HOME": str(tmp_path),
        "NODE_PATH": os.environ.get("NODE_PATH", ""),
    }
    command = [interpreter(script), SCRIPTS / script]
    gateway.worker.jobs.clear()
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    assert json.loads(done.stdout.splitlines()[-1]) == {way: [ANSWER, "Rome"] for way in ways}
    assert list(map(last_words, gateway.worker.jobs)).count("20 °C in Rome") == len(ways)
