"""Time the stages of a call, for the `stage_seconds` of its report."""

from vqdesign import progress


class Stopwatch:
    """Starts when it is made, and stands still while a kernel compiles."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._since = progress.clock()

    def lap(self, stage: str) -> dict[str, float]:
        """Count the time since the last lap for `stage`. Return the seconds of all the stages."""
        now = progress.clock()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._since
        self._since = now
        return self.seconds
