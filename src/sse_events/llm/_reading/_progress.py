"""What is known of one response: who gives it, its judge and its usage. It fills in the stats."""

from .._ending._judge import Judge
from .._ending._outcome import Reason
from .._usage import Meter, Totals
from ._stats import MAX_NAME_BYTES, Stats, clip

_MAX_ID_BYTES = 1024  # Proxies pack state into ids, and every Chat chunk repeats one.


class Progress:
    """Anyone may read its attributes, and only its methods set them. The exception is `elapsed`."""

    __slots__ = (
        "elapsed", "judge", "model", "one_choice", "response_id", "service_tier", "stats", "usage",
    )  # fmt: skip

    def __init__(self, stats: Stats) -> None:
        self.elapsed = 0.0  # When the last chunk came. Whoever reads the clock sets it.
        self.stats = stats
        self.judge = Judge()
        self.usage = Meter(stats)
        self.response_id = ""  # For the client. The stats keep less of it.
        self.model = ""
        self.service_tier: str | None = None
        self.one_choice = False  # The request asked for one, so every choice is that one.

    def expect_one_choice(self) -> None:
        self.one_choice = True

    def see_identity(self, id: str | None, model: str | None) -> None:
        """The first id and the first model stay."""
        if id and not self.response_id:
            self.response_id = clip(id, _MAX_ID_BYTES)
            self.stats.response_id = clip(id, MAX_NAME_BYTES)
        if model and not self.model:
            self.see_new_model(model)

    def see_new_model(self, model: str | None) -> None:
        """The upstream says that another model took the response over."""
        if model:
            self.model = self.stats.model = clip(model, MAX_NAME_BYTES)

    def see_service_tier(self, tier: object) -> None:
        if isinstance(tier, str):
            self.service_tier = clip(tier, MAX_NAME_BYTES)

    def see_skipped(self, count: int = 1) -> None:
        """A converter met something that its client's protocol cannot carry."""
        self.stats.skipped += count

    def totals(self) -> Totals | None:
        return self.usage.totals()

    def report_ending(self) -> None:
        """Copy what the judge has found into the stats."""
        judge, stats = self.judge, self.stats
        if judge.saw_terminal and not stats.saw_terminal:
            stats.saw_terminal, stats.time_to_terminal = True, self.elapsed
        stats.saw_completion = judge.verdict is Reason.COMPLETED
        stats.saw_output, stats.saw_done = judge.has_output, judge.saw_done
        stats.saw_error, stats.error_code = judge.failed, judge.error_code
