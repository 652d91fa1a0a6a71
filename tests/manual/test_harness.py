"""The manual's tests find every command, and fail when one is wrong."""

import click
import pytest

from bench.processes import is_listening
from tests.manual.not_run import exemption, names_exist
from tests.manual.pages import commands
from tests.manual.shell import CommandError, Shell, reach_outside

PAGE = """\
1. In a list:

   ```sh
   # A comment
   echo 'one # two
   three' \\
     four   # and a comment's end
   for n in 1 2; do
     echo $n
   done
   ```

```console
$ reame list
NAME
```
"""


def test_commands_are_read_as_the_shell_reads_them(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    assert commands(page) == [
        ("echo 'one # two\nthree' \\\n  four", "page.md:5"),
        ("for n in 1 2; do\n  echo $n\ndone", "page.md:8"),
        ("reame list", "page.md:14"),
    ]


def test_a_failure_is_noticed_wherever_it_stands(tmp_path):
    with Shell(tmp_path) as shell:
        shell.run("python -m http.server 8000 --bind 127.0.0.1")
        shell.run("NAME=absent")
        assert "Directory listing" in shell.run("curl localhost:8000")
        for text, cause in [
            ("curl localhost:8000/$NAME", "404"),
            ("curl localhost:8000/$NAME | cat", "404"),
            ("ID=$(curl localhost:8000/$NAME)", "404"),
            ("curl localhost:8000/$NAME && echo done", "404"),
            ('for path in $NAME ""; do curl localhost:8000/$path; done', "404"),
            ("uname", "command not found"),
            ("reame arca --prot 1 &", "No such option"),
        ]:
            with pytest.raises(CommandError, match=cause):
                shell.run(text)
    assert not is_listening(shell.port(8000))


@pytest.mark.parametrize(
    ("text", "outside"),
    [
        ("reame status --arca arca.example:6420", "arca.example"),
        ("reame status --arca redis://:secret@arca.example:6379", "arca.example"),
        ("REAME_ARCA_REMOTE=192.0.2.1:6420 reame status", "192.0.2.1"),
        ("curl example.com/health", "an address that is not localhost:PORT"),
        ("reame list > /var/models.txt", "/var/models.txt"),
        ("reame run --server http://localhost:8080/v1 Hi < ~/shop/a.txt 2>/dev/null", None),
    ],
)
def test_another_host_or_folder_is_recognized(text, outside):
    assert reach_outside(text) == outside


@pytest.mark.parametrize(
    "text",
    [
        "make tset",
        "make run MODLE=smollm2-360m",
        "reame erase --acra 10.0.0.1:6420",
        "python -m bench.parts no-such-part",
        "pip install llama-cpp-python==0.0.1",
        "systemctl enable reame-wroker",
        "cp /opt/reame/deploy/absent.ini reame.ini",
        "docker compose up --scale wroker=2",
    ],
)
def test_a_mistake_in_a_command_that_is_not_run_is_noticed(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check = exemption(text).check
    with pytest.raises((AssertionError, click.UsageError)):
        names_exist(text)
        check(text)
