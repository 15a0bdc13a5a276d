"""A program in a pseudo-terminal, and the screen that a person would see."""

import os
import signal
import time

import pexpect
import pyte


class Terminal:
    def __init__(self, command, *arguments, rows=200, columns=100, **environment):
        self.screen, self.raw = pyte.Screen(columns, rows), ""
        self._stream = pyte.Stream(self.screen)
        environment = os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | environment
        self.child = pexpect.spawn(
            command, list(arguments), env=environment, dimensions=(rows, columns), encoding="utf-8"
        )
        self.child.delaybeforesend = None
        self.screen.write_process_input = self.child.send  # it answers questions about the cursor

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline and self._read(), self.text
        return self.text

    def see(self, text, seconds=120):
        return self.until(lambda: text in self.text, seconds)

    def prompt(self, seconds=120):
        """Wait for an empty prompt that takes keys."""
        line = lambda: self.screen.display[self.screen.cursor.y].rstrip()  # noqa: E731
        return self.until(
            lambda: line().startswith("you →") and line().endswith("›") and not self.child.getecho(), seconds
        )

    def press(self, keys):
        self.child.send(keys)

    def enter(self, line):
        """Type a line at the prompt, and wait for it to be taken."""
        self.prompt()
        self.submit(line)

    def submit(self, keys):
        accepted = self.raw.count("\x1b[?2004l")  # a prompt ends by switching bracketed paste off
        self.press(keys + "\r")
        self.until(lambda: self.raw.count("\x1b[?2004l") > accepted)

    def say(self, line, seconds=120):
        self.enter(line)
        return self.prompt(seconds)

    def leave(self):
        self.prompt()
        self.press("\x04")
        return self.exit_code()

    def close(self):
        """pexpect's own gives a killed program only a tenth of a second to go."""
        if self.child.isalive():
            self.child.kill(signal.SIGKILL)
            self.child.wait()
        self.child.close()

    def exit_code(self):
        deadline = time.monotonic() + 120
        while self._read():
            assert time.monotonic() < deadline, self.text
        self.child.close()
        return self.child.exitstatus

    def _read(self):
        try:
            data = self.child.read_nonblocking(65536, 0.05)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.raw += data
        self._stream.feed(data)
        return True
