"""Runs a workflow's own shell steps on a local repository, with stand-ins for the rest of GitHub.

Run as a script, this is `gh`, which keeps pull requests and comments in a JSON file.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp

import yaml

WORKFLOWS = Path(__file__).parents[2] / "docs/workflows"
BOT = "github-actions[bot]"


def git(*arguments, folder="."):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


class GitHub:
    def __init__(self, home):
        self.home, self.origin, self.file = home, home / "origin.git", home / "state.json"
        self.state = {"pulls": [], "comments": []}
        self.secret = ""
        git("init", "--bare", "--initial-branch=main", self.origin)
        (home / "bin").mkdir()
        for name, arguments in (("gh", f'"{__file__}"'), ("abtest", "-m abtest")):
            (home / "bin" / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"')
            (home / "bin" / name).chmod(0o755)

    def run(self, name, ref="main"):
        """Whether every job passed. The conditions that the workflows use are spelt out here."""
        workflow = yaml.safe_load((WORKFLOWS / name).read_text())
        self.file.write_text(json.dumps(self.state))
        self.artifacts, self.outcomes = {}, {}
        passed = True
        for job in workflow["jobs"].values():
            if passed or "!cancelled()" in job.get("if", ""):
                passed &= self._job(job, workflow.get("env", {}), ref)
        self.state = json.loads(self.file.read_text())
        return passed

    def _job(self, job, variables, ref):
        work, temp = (Path(mkdtemp(dir=self.home)) for _ in range(2))
        context = {
            "runner.temp": str(temp),
            "secrets.WAREHOUSE_URL": self.secret,
            "github.token": "made-up",
            "github.repository": "team/experiments",
            "github.event.pull_request.number": "7",
        }
        environment = os.environ | variables
        environment |= {
            "PATH": f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "RUNNER_TEMP": str(temp),
            "GITHUB_REF_NAME": "main",
            "GITHUB_STATE_FILE": str(self.file),
        }
        for template in job["steps"]:
            text = re.sub(r"\${{ (.*?) }}", lambda match: context[match[1]], json.dumps(template))
            step = json.loads(text)
            if step.get("name") == "Install abtest" or not self._holds(step.get("if")):
                continue
            if "uses" in step:
                self._action(step["uses"].partition("@")[0], step.get("with", {}), work, ref)
                continue
            shell = ["bash", "-e", "-o", "pipefail", "-c", step["run"]]
            status = subprocess.call(shell, cwd=work, env=environment | step.get("env", {}))
            if "id" in step:
                self.outcomes[step["id"]] = "failure" if status else "success"
            if status and not step.get("continue-on-error"):
                assert step["run"] == "exit 1", step
                return False
        return True

    def _holds(self, condition):
        return {
            None: True,
            "contains(steps.*.outcome, 'failure')": "failure" in self.outcomes.values(),
            "needs.run.outputs.outcome != 'success'": self.outcomes.get("run") != "success",
        }[condition]

    def _action(self, name, inputs, work, ref):
        if name == "actions/checkout":
            depth = inputs.get("fetch-depth", 1)
            shallow = [f"--depth={depth}"] if depth else []
            git("clone", *shallow, "--branch", ref, self.origin.as_uri(), work)
        elif name == "actions/upload-artifact":
            path = work / inputs["path"]
            self.artifacts[inputs["name"]] = list(path.iterdir()) if path.is_dir() else [path]
        elif name == "actions/download-artifact":
            (target := work / inputs.get("path", ".")).mkdir(exist_ok=True)
            for file in self.artifacts[inputs["name"]]:
                shutil.copy(file, target)


def gh(state, arguments):
    def option(name):
        return arguments[arguments.index(name) + 1]

    def answer(value):
        subprocess.run(["jq", "-r", option("--jq")], input=json.dumps(value).encode(), check=True)

    def text():
        return {"title": option("--title"), "body": Path(option("--body-file")).read_text("utf-8")}

    pulls, comments = state["pulls"], state["comments"]
    match arguments:
        case ["pr", "list", *_]:
            answer([pull for pull in pulls if pull["open"]])
        case ["pr", "create", *_]:
            number = len(pulls) + 1
            pulls.append({"number": number, "open": True, "isCrossRepository": False, **text()})
            print(f"https://example.com/pull/{number}")
        case ["pr", "edit", number, *_]:
            pulls[int(number) - 1] |= text()
        case ["pr", "close", number, "--delete-branch"]:
            pulls[int(number) - 1]["open"] = False
            git("push", "origin", "--delete", os.environ["BRANCH"])
        case ["pr", "comment", _, "--body-file", file]:
            body = Path(file).read_text("utf-8")
            comments.append({"id": len(comments), "user": {"login": BOT}, "body": body})
        case ["api", "--paginate", "repos/team/experiments/issues/7/comments", "--jq", _]:
            answer(comments)
        case ["api", "--method", "PATCH", path, "--field", field, "--silent"]:
            index = int(path.removeprefix("repos/team/experiments/issues/comments/"))
            comments[index]["body"] = Path(field.removeprefix("body=@")).read_text("utf-8")
        case _:
            sys.exit(f"not a command that this stand-in knows: {arguments}")


if __name__ == "__main__":
    state_file = Path(os.environ["GITHUB_STATE_FILE"])
    saved = json.loads(state_file.read_text())
    gh(saved, sys.argv[1:])
    state_file.write_text(json.dumps(saved))
