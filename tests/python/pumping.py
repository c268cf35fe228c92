"""What the tests of pump() share."""

import subprocess
import sys

import pytest
from scripted_server import ScriptedServer

# The start of a script whose arguments are the endpoint and the output.
SCRIPT = """
import sys
from headrace import *
endpoint, output = sys.argv[1:]
to_request = lambda row: {"messages": [{"role": "user", "content": row["text"]}]}
parse = lambda response: {"said": response["choices"][0]["message"]["content"]}
"""


def numbered(count):
    return [(f"{n:03}", {"text": f"row {n}"}) for n in range(count)]


def to_request(row):
    return {"messages": [{"role": "user", "content": row["text"]}]}


def parse(response):
    return {"said": response["choices"][0]["message"]["content"]}


def start_script(text, *arguments, **options):
    command = [sys.executable, "-c", text, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture
def server():
    """It echoes, until a test gives it another script."""
    with ScriptedServer() as running:
        yield running
