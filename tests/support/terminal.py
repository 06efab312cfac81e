"""The program on a pseudo-terminal, as a person has it."""

import os
import pty
import select
import subprocess
import termios

from support.server import PATIENCE, clean_environment, program

CTRL_C, CTRL_D = "\x03", "\x04"


class Terminal:
    """Use it in a `with`, which ends the program."""

    def __init__(self, scratch, *arguments):
        self._keyboard, screen = pty.openpty()
        termios.tcsetwinsize(screen, (24, 80))
        self._unread = ""
        self.process = subprocess.Popen(
            [program(), *map(str, arguments)],
            env=clean_environment(scratch) | {"TERM": "xterm"},
            preexec_fn=lambda: os.login_tty(screen),
        )
        os.close(screen)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)

    def type(self, text):
        """The screen is read meanwhile, so that a long text cannot block both sides."""
        rest = text.encode()
        while rest:
            readable, writable, _ = select.select([self._keyboard], [self._keyboard], [], PATIENCE)
            assert readable or writable, self._unread
            if readable:
                self._read()
            else:
                rest = rest[os.write(self._keyboard, rest[:256]) :]

    def expect(self, text):
        """What was shown before `text`."""
        while text not in self._unread:
            assert select.select([self._keyboard], [], [], PATIENCE)[0], self._unread
            self._read()
        before, _, self._unread = self._unread.partition(text)
        return before

    def echoes(self):
        return bool(termios.tcgetattr(self._keyboard)[3] & termios.ECHO)

    def _read(self):
        self._unread += os.read(self._keyboard, 4096).decode(errors="replace")
