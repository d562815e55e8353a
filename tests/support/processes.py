"""A child process that lives as long as a `with` block."""

import subprocess


class ChildProcess:
    """Entering waits until the process is ready. It is killed on leaving, or if it never gets ready."""

    process: subprocess.Popen

    def wait_until_ready(self):
        raise NotImplementedError

    def __enter__(self):
        try:
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
