"""Stops a long command as a user would, once it has shown that it works."""

import os
import signal
import subprocess


def interrupted(command, once_it_prints, env=None):
    """Gives all that the command printed. It must print those words, and end by the signal."""
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **(env or {})},
    ) as process:
        printed = ""
        for line in process.stdout:
            printed += line
            if once_it_prints in line:
                break
        process.send_signal(signal.SIGINT)
        printed += process.stdout.read()
    assert process.returncode == -signal.SIGINT, printed
    return printed
