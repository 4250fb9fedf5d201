import asyncio
import time
from contextlib import aclosing

import httpx
import pytest

from sse_events.llm import BrokenStreamError, ChatToResponses, Passthrough, Reason, Relay, pump
from tests.llm.contract import check_contract
from tests.llm.wire import DONE, chunk, payloads, run, sse

TEXT, END = sse(chunk(content="x")), sse(chunk("stop"), DONE)
FOREVER = 3600


class Source:
    """Yields bytes, sleeps for numbers and raises exceptions."""

    def __init__(self, *steps):
        self.steps, self.reads, self.closed, self.exhausted = steps, 0, False, False

    async def __aiter__(self):
        try:
            for step in self.steps:
                if isinstance(step, BaseException):
                    raise step
                if isinstance(step, bytes):
                    self.reads += 1
                    yield step
                else:
                    await asyncio.sleep(step)
            self.exhausted = True
        finally:
            self.closed = True


def drive(relay, source, **options):
    async def main():
        output = b"".join([out async for out in pump(relay, source, **options)])
        assert source.closed
        assert len(asyncio.all_tasks()) == 1
        return output

    return asyncio.run(main())


@pytest.mark.parametrize("make", [ChatToResponses, Passthrough])
def test_the_output_is_the_relays(make):
    relay, steps = make(), (TEXT[:9], 0, TEXT[9:], b"", TEXT, 0.001, sse(chunk("stop")))
    assert drive(relay, Source(*steps)) == run(make(), TEXT, TEXT, chunk("stop"))
    assert relay.outcome.status == 200


@pytest.mark.parametrize("silence", [[0.2], [0.005, b": still here\n\n"] * 40])
def test_keepalives_go_out_while_the_upstream_gives_no_output(silence):
    relay = ChatToResponses()
    events = check_contract(relay, drive(relay, Source(TEXT, *silence, END), keepalive=0.02))
    assert [event["type"] for event in events].count("response.in_progress") >= 2
    assert relay.outcome.status == 200


def test_keepalives_do_not_put_off_the_idle_timeout():
    relay = ChatToResponses()
    check_contract(relay, drive(relay, Source(TEXT, FOREVER), keepalive=0.01, idle_timeout=0.05))
    assert relay.outcome == (504, Reason.TIMEOUT)


PINGS = [0.005, b": ping\n\n"] * 999


def test_heartbeats_do_not_hold_an_answer_open():
    converter, passthrough = ChatToResponses(), Passthrough()
    check_contract(converter, drive(converter, Source(TEXT, *PINGS), idle_timeout=0.05))
    with pytest.raises(BrokenStreamError):
        drive(passthrough, Source(TEXT, *PINGS), idle_timeout=0.05)
    assert converter.outcome == passthrough.outcome == (504, Reason.TIMEOUT)


@pytest.mark.parametrize("make", [ChatToResponses, Passthrough])
@pytest.mark.parametrize("then", [PINGS, [ConnectionResetError()]], ids=["a stall", "a break"])
def test_nothing_that_follows_a_whole_answer_fails_it(make, then):
    output = drive(relay := make(), Source(TEXT, sse(chunk("stop")), *then), idle_timeout=0.05)
    assert relay.outcome == (200, Reason.COMPLETED)
    assert output.startswith(run(make(), TEXT, chunk("stop")))


def test_an_error_that_came_before_a_stall_is_the_reason():
    with pytest.raises(BrokenStreamError) as caught:
        drive(Passthrough(), Source(TEXT, sse({"error": "x"}), *PINGS), idle_timeout=0.02)
    assert caught.value.reason is Reason.UPSTREAM_ERROR


def test_a_feed_that_is_no_answer_may_send_only_heartbeats():
    drive(relay := Passthrough(), Source(sse("news"), *PINGS[:160]), idle_timeout=0.25)
    assert relay.outcome == (200, Reason.COMPLETED)


def test_a_slow_client_is_not_a_silent_upstream_and_holds_back_the_reading():
    async def main():
        async for _ in pump(relay, source, idle_timeout=0.05):
            if relay.stats.events == 1:
                await asyncio.sleep(0.15)
                assert source.reads <= 3

    relay, source = Passthrough(), Source(*[TEXT] * 50, END)
    asyncio.run(main())
    assert relay.outcome.status == 200


BREAKS = [
    (OSError("SECRET"), Reason.BROKEN),
    (asyncio.CancelledError(), Reason.BROKEN),
    (TimeoutError(), Reason.TIMEOUT),
    (httpx.ReadTimeout("SECRET"), Reason.TIMEOUT),
    (BrokenStreamError(Reason.SHUTDOWN), Reason.SHUTDOWN),
]


@pytest.mark.parametrize(("error", "reason"), BREAKS)
def test_a_source_that_raises_fails_a_converter_after_its_chunks(error, reason):
    relay = ChatToResponses()
    output = drive(relay, Source(TEXT, TEXT, error))
    check_contract(relay, output)
    assert relay.outcome.reason is reason
    assert [event["delta"] for event in payloads(output) if "delta" in event] == ["x", "x"]
    assert b"SECRET" not in output


class Wrapper(Relay):
    """A user's relay, which leaves everything to another."""

    def __init__(self, inner=None):
        self.inner = inner or Passthrough()

    outcome = property(lambda self: self.inner.outcome)

    def feed(self, chunk):
        return self.inner.feed(chunk)

    def finish(self):
        return self.inner.finish()

    def fail(self, reason):
        return self.inner.fail(reason)

    def cancel(self):
        self.inner.cancel()

    def keepalive(self):
        return self.inner.keepalive()


class WithoutOutcome(Wrapper):
    outcome = None


@pytest.mark.parametrize("wrap", [Wrapper, WithoutOutcome])
@pytest.mark.parametrize(("last", "kind"), [(OSError(), "failed"), (END, "completed")])
def test_a_users_relay_that_tells_its_client_ends_cleanly(wrap, last, kind):
    output = drive(wrap(ChatToResponses()), Source(TEXT, last))
    assert payloads(output)[-1]["type"] == f"response.{kind}"


class BadlyClosed:
    def __init__(self, *steps):
        self.chunks = aiter(Source(*steps))

    def __aiter__(self):
        return self

    def __anext__(self):
        return anext(self.chunks)

    async def aclose(self):
        raise OSError("stuck")


async def badly_cleaned_up(*steps):
    try:
        async for each in Source(*steps):
            yield each
    finally:
        raise OSError("stuck")


async def drain(relay, source):
    return [out async for out in pump(relay, source, idle_timeout=0.05)]


@pytest.mark.parametrize(
    ("make", "step"),
    [(BadlyClosed, OSError()), (BadlyClosed, FOREVER), (badly_cleaned_up, FOREVER)],
)
def test_a_failure_to_close_is_noted_on_the_error_in_flight(make, step, caplog):
    with pytest.raises(BrokenStreamError) as raised:
        asyncio.run(drain(Passthrough(), make(TEXT, step)))
    [note] = raised.value.__notes__
    assert "stuck" in note
    assert "stuck" in caplog.text


def test_a_failure_to_close_is_only_logged_after_a_good_stream(caplog):
    assert asyncio.run(drain(Passthrough(), BadlyClosed(END))) == [END]
    assert "stuck" in caplog.text


@pytest.mark.parametrize("make", [Passthrough, Wrapper])
@pytest.mark.parametrize(("step", "reason"), [*BREAKS, (FOREVER, Reason.TIMEOUT)])
def test_a_broken_passthrough_never_looks_like_a_clean_end(make, step, reason):
    relay = make()
    with pytest.raises(BrokenStreamError) as raised:
        drive(relay, Source(TEXT, step), idle_timeout=0.05 if step == FOREVER else None)
    assert raised.value.reason is relay.outcome.reason is reason


@pytest.mark.parametrize("by_task", [True, False])
def test_a_client_that_leaves_cancels_the_relay_and_closes_the_source(by_task):
    async def consume():
        async with aclosing(pump(relay, source)) as output:
            async for _ in output:
                if not by_task:
                    break
                asyncio.current_task().cancel()

    async def main():
        await asyncio.wait([asyncio.create_task(consume())])
        assert source.closed
        assert len(asyncio.all_tasks()) == 1

    relay, source = ChatToResponses(), Source(TEXT, FOREVER)
    asyncio.run(main())
    assert relay.outcome.status == 499


@pytest.mark.parametrize(("rest", "exhausted"), [([0], True), ([0.01, b":\n\n"] * 1000, False)])
def test_after_the_terminal_the_body_is_read_on_briefly(rest, exhausted):
    relay, source = ChatToResponses(), Source(END, *rest)
    drive(relay, source)
    assert (relay.outcome.status, source.exhausted) == (200, exhausted)


def test_there_is_no_task_or_timer_for_each_chunk():
    class CountingLoop(asyncio.SelectorEventLoop):
        made = 0

        def create_task(self, *args, **kwargs):
            self.made += 1
            return super().create_task(*args, **kwargs)

        def call_at(self, *args, **kwargs):
            self.made += 1
            return super().call_at(*args, **kwargs)

    async def main():
        outputs = [out async for out in pump(Passthrough(), Source(*[TEXT, 0] * 500))]
        return len(outputs), asyncio.get_running_loop().made

    with asyncio.Runner(loop_factory=CountingLoop) as runner:
        assert runner.run(main()) == (500, 3)


@pytest.mark.parametrize("options", [{"keepalive": 0}, {"idle_timeout": -1}])
def test_a_time_must_be_positive(options):
    with pytest.raises(ValueError, match="above 0"):
        drive(Passthrough(), Source(), **options)


def test_a_client_that_is_slow_to_take_a_keepalive_does_not_time_the_upstream_out():
    class SlowComments(ChatToResponses):
        def feed(self, chunk):
            time.sleep(0.02)  # A keep-alive falls due while the reader waits for room.
            return super().feed(chunk)

    async def main():
        source = Source(*[b": busy\n\n"] * 3, TEXT, END)
        async for _ in pump(relay, source, keepalive=0.01, idle_timeout=0.2):
            if not relay.stats.events:
                await asyncio.sleep(0.25)

    relay = SlowComments()
    asyncio.run(main())
    assert relay.outcome.status == 200
