"""The compiled templates on their own, against the standard library's JSON."""

import gc
import json
import tracemalloc
import weakref
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import import_module
from itertools import count, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sse_events import Assembler
from sse_events.llm._reading._fast_path import FastPathRule

pytestmark = pytest.mark.native

ROLES = {
    "kind": "fixed",
    "meta": "fixed",
    "meta.trace": "free",
    "parts.index": "fixed",
    "parts.delta": "filled",
    "parts.delta.text": "text",
    "parts.delta.text.inner": "text",
    "parts.delta.copy": "text",
    "parts.delta.optional": "text or empty",
    "n": "free",
    "pad": "free",
}


@dataclass(slots=True)
class Counts:
    bytes: int = 0
    frames: int = 0
    events: int = 0
    json_events: int = 0
    skipped: int = 0
    progress_frames: int = 0
    event_types: dict = field(default_factory=lambda: {"delta": 0})
    longest_gap: float = 0.0
    last_frame_gap: float | None = None
    longest_frame_gap: float = 0.0
    elapsed: float = 0.0


def raw_frame(payload):
    return b"data: %b\n\n" % payload


def frame_of(raw):
    assembler = Assembler()
    [frame] = assembler.feed(raw) + assembler.finish().frames
    return frame


def delta(text=b'"a"', beside=b"", outside=b""):
    return b'{"kind":"k","parts":[{"index":0,"delta":{"text":%b%b}}]%b}' % (text, beside, outside)


class Rig:
    def __init__(self, max_bytes=10_000, clock=None):
        templates = import_module("sse_events._templates")
        self.shape = templates.Shape(ROLES)
        self.counts, self.assembler, self.texts = Counts(), Assembler(), []
        clock = clock or count(1).__next__
        self.fast = templates.FastPath(
            self.counts, self.counts, self.assembler, clock, 0, max_bytes
        )

    def learn(self, payload, text="a", skipped=0, **fields):
        return self.learn_frame(raw_frame(payload), text, skipped, **fields)

    def learn_frame(self, raw, text="a", skipped=0, event_type="delta", **fields):
        rule = FastPathRule(self.shape, self.texts.append if text else None, text, **fields)
        return self.fast.learn(frame_of(raw), rule, event_type, skipped)

    def fits(self, payload):
        """Both ways in agree, and a refusal leaves no trace."""
        before = asdict(self.counts), list(self.texts)
        raw = raw_frame(payload)
        frames = Assembler().feed(raw)
        fed = self.fast.feed(raw)
        is_frame = len(frames) == 1 and frames[0].data == payload
        assert fed == (is_frame and self.fast.take_payload(frames[0]))
        assert fed or before == (asdict(self.counts), self.texts)
        return fed


def taught(payload=None, text="a", **options):
    rig = Rig(**options)
    assert rig.learn(payload or delta(), text)
    return rig


@given(st.text(min_size=1), st.booleans())
def test_any_text_reaches_the_sink(text, escaped):
    rig = taught()
    assert rig.fits(delta(json.dumps(text, ensure_ascii=escaped).encode()))
    assert rig.texts == [text, text]


@pytest.mark.parametrize(
    "string",
    [rb'"\/\b\f\n\r\t\"\\"', rb'"\u00E9\u0000\u07ff\u0800\uFFFF"', rb'"\udbff\udfff"', b'"\x7f"'],
)
def test_every_escape_is_read(string):
    rig = taught()
    assert rig.fits(delta(string))
    assert rig.texts[0] == json.loads(string)


BAD_STRINGS = {
    "a bare quote": b'"a"b"',
    "no closing quote": b'"a',
    "an escaped closing quote": rb'"a\"',
    "an unknown escape": rb'"\x41"',
    "a backslash and a NUL": b'"\\\0"',
    "a short escape": rb'"\u12"',
    "an escape that is not hex": rb'"\u12g4"',
    "a lone high surrogate": rb'"\ud83d"',
    "a lone low surrogate": rb'"\ude00"',
    "two high surrogates": rb'"\ud83d\ud83d"',
    "two low surrogates": rb'"\ude00\ude00"',
    "a tab": b'"\t"',
    "a line end": b'"a\nb"',
    "a second frame": b'"a"}}]}\n\ndata: ' + delta()[:-4],
    "a cut character": b'"\xe2\x82"',
    "an encoded surrogate": b'"\xed\xa0\x80"',
    "a smuggled key": b'"a","error":"b"',
    "a repeated key": b'"a","text":"b"',
    "null": b"null",
    "a number": b"1",
    "a list": b'["a"]',
    "nothing": b"",
}


@pytest.mark.parametrize("string", BAD_STRINGS.values(), ids=BAD_STRINGS)
def test_no_hole_takes_what_is_not_one_sound_string(string):
    rig = taught(delta(outside=b',"pad":"x"'))
    assert not rig.fits(delta(string, outside=b',"pad":"x"'))
    assert not rig.fits(delta(outside=b',"pad":' + string))


def test_each_byte_is_checked_wherever_it_stands_in_a_long_string():
    rig = taught()
    for byte, place in product(range(256), range(18)):
        string = b'"%b%c%b"' % (b"x" * place, byte, b"x" * 9)
        is_plain = 0x20 <= byte < 0x80 and byte not in b'"\\'
        assert rig.fast.feed(raw_frame(delta(string))) == is_plain, string


def test_a_hole_takes_exactly_the_utf8_that_python_does():
    rig = taught()
    edges = 0x41, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0
    tails = [(), (0x80,), (0xC0,), (0xBF, 0xBF), (0x80, 0x41)]
    for lead, second, tail in product(range(0x80, 0x100), edges, tails):
        string = b'"%b"' % bytes([lead, second, *tail])
        is_valid = string.decode(errors="ignore").encode() == string
        assert rig.fast.feed(raw_frame(delta(string))) == is_valid, string


@pytest.mark.parametrize(
    ("learnt", "fitting", "unfitting"),
    [
        ("1", "0 -0 -12 999999999999999999", '01 - +1 1.0 1e2 0x1 9999999999999999999 "1" true'),
        ("1.5", "2 -0.25 1e-7 1.5E+99", "1. .5 1e 1e+ 1e999 1e-999 00.5 NaN Infinity 1.5.5 null"),
        ('"x"', '"" "longer"', "1 null {}"),
        ("null", "null", '1 "" true'),
        ("[1,2]", "[3,4]", "[1] [1,2,3] []"),
        ('{"a":1}', '{"a":2} {"a":[]}', '{"b":1} {}'),
    ],
)
def test_a_free_value_keeps_its_type_and_structure(learnt, fitting, unfitting):
    rig = taught(delta(outside=b',"n":' + learnt.encode()))
    values = (fitting + " " + unfitting).split()
    assert [v for v in values if rig.fits(delta(outside=b',"n":' + v.encode()))] == fitting.split()


@pytest.mark.parametrize(
    ("learnt", "same", "other"),
    [("7", "10", "0"), ("0", "-0", "3"), ("0.5", "0.01", "0.0e5"), ('"x"', '"0"', '""')],
)
def test_a_filled_value_keeps_its_truth(learnt, same, other):
    rig = taught(delta(beside=b',"n":' + learnt.encode()))
    assert rig.fits(delta(beside=b',"n":' + same.encode()))
    assert not rig.fits(delta(beside=b',"n":' + other.encode()))


@pytest.mark.parametrize(
    ("outside", "is_free"),
    [
        (b',"meta":{"deep":[{"n":%d}]}', False),
        (b',"meta":{"trace":{"n":%d}}', True),
        (b',"parts":%d', False),
        (b',"parts":{"other":%d}', True),
        (b',"parts":{"delta":{"text":%d}}', False),
        (b',"parts":{"delta":{"text":[{"n":%d}]}}', False),
        (b',"meta.deep":%d', True),
        (b',"kind":%d,"kind":0', False),
    ],
)
def test_the_longest_listed_prefix_gives_the_role(outside, is_free):
    rig = taught(delta(outside=outside % 1))
    assert rig.fits(delta(outside=outside % 1))
    assert rig.fits(delta(outside=outside % 2)) == is_free


def is_json(value):
    try:
        json.dumps(json.loads(value.decode()), ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return False
    return True


TOKENS = b'{ } [ ] , : "k" "k": 1 -0.5 null true false nul "\\ud83d" "\xff" " x'.split()


@settings(max_examples=1500)
@given(st.lists(st.sampled_from([*TOKENS, b" "]), max_size=7).map(b"".join))
def test_a_field_that_nobody_reads_takes_nothing_but_one_json_value(value):
    rig = taught(delta(outside=b',"other":[1]'))
    assert rig.fits(delta(outside=b',"other":' + value)) <= is_json(value)


@pytest.mark.parametrize(
    "value", [b"null", b"false", b'""', b"-1.5", b"[ ]", b"{}", b'[1 , [2], { "a" : {"b":true} }]']
)
def test_a_field_that_nobody_reads_may_change_its_type(value):
    rig = taught(delta(outside=b',"other":[1]'))
    assert rig.fits(delta(outside=b',"other":' + value))
    for size in range(len(value)):
        cut = value[:size]
        assert rig.fits(delta(outside=b',"other":' + cut)) == is_json(cut)
    for bad in b"[1,]", b'{"a":1,}', b'{"a"}', b"{1:2}", b"[1}", b"[" * 99 + b"]" * 99, b'1,"x":2':
        assert not rig.fits(delta(outside=b',"other":' + bad))


def test_past_the_most_holes_values_stay_fixed_and_the_text_does_not():
    def payload(first, last, text):
        return b'{"n":[%d,%b%d],%b' % (first, b"1," * 40, last, delta(text)[1:])

    rig = taught(payload(1, 1, b'"a"'))
    assert rig.fits(payload(2, 1, b'"b"'))
    assert not rig.fits(payload(1, 2, b'"b"'))


def test_text_that_may_be_empty_is_then_only_counted():
    rig = taught(delta(b"null", b',"optional":"a"'))
    assert rig.fits(delta(b"null", b',"optional":""'))
    assert (rig.texts, rig.counts.events) == ([], 2)
    rig = taught(delta(b'"a"', b',"optional":"a"'))
    assert not rig.fits(delta(b'""', b',"optional":""'))


def test_text_is_never_empty_and_an_empty_field_never_becomes_text():
    rig = taught(delta(beside=b',"copy":""'))
    assert not rig.fits(delta(b'""', b',"copy":""'))
    assert not rig.fits(delta(b'"b"', b',"copy":"b"'))


@pytest.mark.parametrize("second", [b',"copy":', b',"text":'])
def test_repeated_text_is_delivered_once_and_only_if_it_repeats(second):
    rig = taught(delta(beside=second + b'"a"'))
    assert rig.fast.feed(raw_frame(delta(b'"bc"', second + b'"bc"')))
    assert not rig.fits(delta(b'"bc"', second + b'"b"'))
    assert rig.texts == ["bc"]


def test_a_field_that_only_happens_to_equal_the_text_stays_fixed():
    rig = taught(delta(b'"k"'), "k")
    assert rig.fits(delta(b'"z"'))
    assert not rig.fits(delta(b'"z"').replace(b'"k"', b'"z"'))


def test_text_may_lie_below_another_text_path():
    rig = taught(delta(b'[{"inner":"a"}]'))
    assert rig.fits(delta(b'[{"inner":"b"}]'))
    assert rig.texts == ["b", "b"]


def test_without_a_sink_a_text_is_only_checked():
    rig = taught(delta(), text="")
    assert rig.fits(delta(b'"c"'))
    assert not rig.fits(delta(b'""'))


@pytest.mark.parametrize(
    ("text", "moves"),
    [(rb'" \n\r\t"', 0), (rb'"\u0020\u000a"', 0), (rb'" \n."', 1), ('"\u00a0"'.encode(), 1)],
)
def test_only_a_text_that_is_not_blank_is_progress(text, moves):
    rig = taught()
    assert rig.fits(delta(text))
    assert bool(rig.counts.progress_frames) == moves


def test_spaces_may_pad_the_last_brace():
    assert taught().fits(delta(outside=b"   ") + b" ")
    assert taught(delta(outside=b" ") + b"  ").fits(delta())


UNLEARNABLE = {
    "another text": delta(b'"b"'),
    "no text": delta(b"null"),
    "two texts": delta(beside=b',"copy":"b"'),
    "the text only under an unlisted key": delta(b'""', outside=b',"echo":"a"'),
    "an escaped key": delta(outside=rb',"\u006bind":"x"'),
    "a lone surrogate": delta(outside=rb',"kind":"\ud800"'),
    "too many texts": delta(b'[%b"a"]' % (b'"a",' * 40)),
    "too deep": delta(outside=b',"n":' + b"[" * 1000 + b"]" * 1000),
    "too large": delta(outside=b',"n":"%b"' % (b"x" * 5000)),
    "a trailing comma": delta(outside=b","),
    "more after the object": delta() + b"1",
    "a list": b"[%b]" % delta(),
    "two lines": delta(outside=b"\ndata: "),
}


@pytest.mark.parametrize("payload", UNLEARNABLE.values(), ids=UNLEARNABLE)
def test_a_frame_that_makes_no_template_also_drops_the_last(payload):
    rig = taught()
    assert not rig.learn(payload)
    assert not rig.fits(delta())


def test_no_cut_payload_is_learnt_or_taken():
    payload = delta(rb'"\ud83d\ude00"', outside=b',"n":[-1.5e+3,true,false,null,{},[],"\xc3\xa9"]')
    rig = taught(payload, "\U0001f600")
    for size in range(len(payload)):
        assert not rig.fits(payload[:size])
        assert not Rig().learn(payload[:size], "")


def skeleton(value):
    """All that a reader of ROLES could tell apart, but for the text."""
    [part] = value["parts"]
    inner = part["delta"]
    same = inner["text"] == inner["copy"] != ""
    keys = [list(value), list(part), list(inner)]
    return keys, value["kind"], part["index"], same, bool(inner["n"]), type(value["pad"])


PIECES = [*(bytes([b]) for b in b'"\\,:{}[] 019-.eu\n\r\0\x80\xc3\xff'), rb"\ud83d", b'","x":"']


@settings(max_examples=1500)
@given(
    st.lists(st.tuples(st.integers(0, 110), st.integers(0, 2), st.sampled_from(PIECES)), max_size=2)
)
def test_a_mutated_payload_fits_only_if_it_means_the_same(edits):
    payload = original = delta(b'"ab"', b',"copy":"ab","n":12', b',"pad":"xyzxyzxyz"')
    rig = taught(original, "ab")
    for at, dropped, piece in edits:
        payload = payload[:at] + piece + payload[at + dropped :]
    if rig.fits(payload):
        value = json.loads(payload.decode())
        json.dumps(value, ensure_ascii=False).encode()  # Raises for a lone surrogate.
        assert skeleton(value) == skeleton(json.loads(original))
        assert rig.texts[0] == value["parts"][0]["delta"]["text"]
    else:
        assert payload != original


def test_a_chunk_is_timed_and_counted_and_a_frame_is_only_counted():
    rig = Rig(clock=iter([1.0, 4.0, 5.0]).__next__)
    rig.learn(delta(), skipped=2)
    raw = raw_frame(delta())
    assert [rig.fast.feed(raw) for _ in range(3)] == [True] * 3
    assert rig.fast.take(frame_of(raw))
    assert rig.counts == Counts(3 * len(raw), 4, 4, 4, 8, 4, {"delta": 4}, 3.0, 1.0, 3.0, 5.0)
    assert rig.fast.taken == 4


def test_the_sinks_error_comes_out_after_the_counting():
    rig, raw = Rig(), raw_frame(delta())
    rig.fast.learn(frame_of(raw), FastPathRule(rig.shape, int, "a"), "delta")
    with pytest.raises(ValueError, match="invalid literal"):
        rig.fast.feed(raw)
    assert rig.counts.events == 1


def test_a_chunk_is_left_to_the_assembler_unless_it_is_one_whole_frame_within_the_limits():
    raw = raw_frame(delta())
    rig = taught(max_bytes=len(raw))
    for chunk in b"", raw[:-1], raw + raw, raw + b"\n", bytearray(raw), raw_frame(delta(b'"ab"')):
        assert not rig.fast.feed(chunk)
    assert rig.fast.feed(raw)
    rig.assembler.feed(b": ")
    assert not rig.fast.feed(raw)


@pytest.mark.parametrize(
    ("form", "is_fed"),
    [
        (b"event: e\r\ndata:@\r\n\r\n", True),
        (b"data: @\n\r", False),
        (b"\xef\xbb\xbfdata: @\n\n", False),
        (b": @\ndata: @\n\n", False),
    ],
)
def test_a_frame_whose_bytes_could_mislead_is_only_taken_from_the_assembler(form, is_fed):
    rig, raw = Rig(), form.replace(b"@", delta())
    assert rig.learn_frame(raw)
    assert rig.fast.feed(raw) == rig.fast.take(frame_of(raw)) == is_fed
    assert rig.fast.take_payload(frame_of(raw))


def test_a_frame_needs_the_same_event_name_and_may_have_another_id():
    rig = Rig()
    rig.learn_frame(b"id: 1\nevent: e\n" + raw_frame(delta()))
    another = frame_of(b"id: 2\nevent: e\n" + raw_frame(delta()))
    assert (rig.fast.take(another), rig.fast.take_payload(another)) == (False, True)
    for raw in b"id: 1\nevent: f\n" + raw_frame(delta()), raw_frame(delta()), b"event: e\n\n":
        assert not rig.fast.take_payload(frame_of(raw))
        assert not rig.fast.feed(raw)


def test_learning_slows_down_while_templates_go_unused_and_recovers():
    rig = Rig()
    assert 4 < sum(rig.learn(delta()) for _ in range(160)) <= 16
    assert any(rig.learn(delta()) and rig.fits(delta()) for _ in range(16))
    assert rig.learn(delta())


def test_a_hooked_value_is_any_json_that_its_hook_agrees_to():
    rig, seen = Rig(), []
    hooks = {"meta": lambda value: seen.append(value) or value != b"null"}
    assert rig.learn(delta(outside=b',"meta":{"n":1}'), hooks=hooks)
    values = [b'{"n":1}', b'[2, "x"]', b"null", b'{"n":}']
    fed = [rig.fast.feed(raw_frame(delta(outside=b',"meta":' + value))) for value in values]
    assert (fed, seen, rig.counts.events) == ([True, True, False, False], values[:3], 2)
    assert not rig.fits(delta(outside=b',"meta":null'))


def test_each_hook_is_shown_its_own_value():
    rig, seen = Rig(), {}
    paths = "parts.index", "kind"
    assert rig.learn(delta(), hooks={p: partial(seen.setdefault, p) for p in paths})
    assert rig.fits(delta().replace(b'"k"', b'"z"'))
    assert seen == {"kind": b'"z"', "parts.index": b"0"}


def test_no_template_hooks_one_path_twice_or_too_many():
    assert not Rig().learn(delta(outside=b',"kind":"x"'), hooks={"kind": bool})
    hooks = dict.fromkeys(("kind", "parts.index", "n"), bool)
    assert not Rig().learn(delta(outside=b',"n":1'), hooks=hooks)


def of_kind(number):
    return delta().replace(b'"k"', b"%d" % number)


@pytest.mark.parametrize(
    ("first", "second", "is_kept"),
    [
        ({"interleavable": True}, {"interleavable": True}, True),
        ({"interleavable": True}, {}, False),
        ({}, {"interleavable": True}, False),
        ({"interleavable": True, "event_type": "other"}, {"interleavable": True}, False),
    ],
)
def test_a_template_outlives_the_next_only_if_both_take_turns(first, second, is_kept):
    rig = Rig()
    assert rig.learn(of_kind(1), **first)
    assert rig.learn(of_kind(2), **second)
    assert (rig.fits(of_kind(1)), rig.fits(of_kind(2))) == (is_kept, True)


def test_only_so_many_templates_take_turns():
    rig = Rig()
    for number in range(100):
        assert rig.learn(of_kind(number), interleavable=True)
        assert rig.fits(of_kind(number))
    assert 1 < sum(rig.fits(of_kind(number)) for number in range(100)) <= 16


def test_forgetting_ends_the_fast_path():
    rig = taught()
    rig.fast.forget()
    assert not rig.fits(delta())


def test_a_sink_that_refers_to_its_fast_path_is_collected():
    rig = Rig()
    rig.fast.learn(frame_of(raw_frame(delta())), FastPathRule(rig.shape, rig.learn, "a"), "delta")
    alive = weakref.ref(rig)
    del rig
    gc.collect()
    assert alive() is None


def test_learning_and_taking_leak_nothing():
    rig = Rig()

    def held_after(rounds):
        for _ in range(rounds):
            assert rig.learn(delta())
            assert rig.fast.feed(raw_frame(delta(rb'"a\nb"')))
            assert rig.fast.take(frame_of(raw_frame(delta(b'"abc"'))))
            assert not rig.learn(UNLEARNABLE["two texts"])
            rig.texts.clear()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = held_after(300)
        assert held_after(2000) - before < 10_000
    finally:
        tracemalloc.stop()


def test_an_unknown_role_is_refused():
    with pytest.raises(ValueError, match="a role must be one of"):
        import_module("sse_events._templates").Shape({"a": "loose"})


def test_counts_that_are_not_in_slots_are_refused():
    with pytest.raises(TypeError, match="must be a slot"):
        import_module("sse_events._templates").FastPath(Rig(), None, None, None, 0, 1)
