"""Runs `memloft` commands against an account, in process or on a pseudo-terminal."""

import json
import os
import pty
import select
import subprocess
from contextlib import suppress

import typer
from typer.testing import CliRunner

from memloft.cli.main import main
from tests.support.deployment import MEMLOFT_COMMAND


class CommandRunner:
    def __init__(self, account):
        connection_env = {"MEMLOFT_URL": account.server.url, "MEMLOFT_TOKEN": account.token}
        self.env = account.server.deployment.env | connection_env

    def run(self, *args, input=None, env=None):
        """Run a command in process with captured streams. A value of None in `env` unsets the variable."""
        wrapper = typer.Typer(add_completion=False)  # calls `main`, which maps errors to stderr and an exit code
        wrapper.command("memloft")(lambda: main([str(arg) for arg in args]))
        return CliRunner().invoke(wrapper, input=input, env=self.env | (env or {}), catch_exceptions=False)

    def __call__(self, *args, **options):
        """Run a command, assert that it succeeds, and return its stdout."""
        result = self.run(*args, **options)
        assert result.exit_code == 0, result.stderr
        return result.stdout_bytes.decode()

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options))

    def run_failing(self, *args, **options):
        """Run a command, assert that it fails, and return its stderr."""
        result = self.run(*args, **options)
        assert result.exit_code != 0, result.stdout
        return result.stderr

    def terminal(self, *args, columns=200):
        """Start a command as a subprocess on a new pseudo-terminal. The result is a context manager."""
        return Terminal(
            [*MEMLOFT_COMMAND, *map(str, args)], self.env | {"TERM": "xterm", "COLUMNS": str(columns), "NO_COLOR": ""}
        )


class Terminal:
    def __init__(self, command, env):
        self._master_fd, slave_fd = pty.openpty()
        self._output = b""
        self.process = subprocess.Popen(
            command, env=env, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, start_new_session=True
        )
        os.close(slave_fd)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master_fd)

    def wait_for(self, text):
        while text.encode() not in self._output:
            assert self._read_output(), self._output

    def answer(self, prompt, line):
        self.wait_for(prompt)
        os.write(self._master_fd, f"{line}\n".encode())

    def finish(self):
        """Wait for the process to exit, and return `(exit_code, output)`."""
        while self._read_output():
            pass
        return self.process.wait(), self._output.decode().replace("\r\n", "\n")

    def _read_output(self):
        assert select.select([self._master_fd], [], [], 30)[0], f"no output for 30 s after {self._output}"
        with suppress(OSError):  # Linux raises EIO once the slave side is closed
            self._output += (data := os.read(self._master_fd, 2**16))
            return data


def get_output(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def get_error_message(result):
    """Assert that a command failed with a single line on stderr, and return that line."""
    assert result.returncode != 0
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert result.stderr.startswith("memloft: ")
    return result.stderr
