"""The workloads, peers and timing behind `sse-events bench`. Nothing here is public.

A suite is a module that yields races (see `_race`) and is listed in SUITES. It imports what is
optional inside its functions, so that this package imports on a bare install. `_summary` says
which of its results are worth a line of the summary.
"""

from . import _answers, _dropins, _encoding, _live, _parsers, _relays, _scaling, _sockets

__all__: list[str] = []

SUITES = [
    _live.SUITE,
    _live.FULL_SUITE,
    _parsers.SUITE,
    _sockets.SUITE,
    _dropins.SUITE,
    _relays.SUITE,
    _answers.SUITE,
    _encoding.SUITE,
    _scaling.SUITE,
    _relays.SCALING_SUITE,
]
