"""Images and sounds are in `media`, and in a history that continues the turn."""

import pickle
from base64 import b64encode

import pytest

from sse_events.llm import Media, Reason
from tests.llm.answer.drive import answer_of, read, read_chunks
from tests.llm.answer_parity import check_parity
from tests.llm.gemini import wire as gemini
from tests.llm.wire import DONE, chunk, event, lifecycle, message, sse
from tests.shared import shared_files

PNG = b"\x89PNG\xff\xfe"
ENCODED = b64encode(PNG).decode()
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}
STOP = chunk("stop"), DONE


def base64(data):
    return b64encode(data).decode()


@pytest.mark.parametrize("delta", [{"images": [IMAGE]}, {"content": [IMAGE]}], ids=list)
def test_a_chat_image_is_media_and_history(delta):
    answer = answer_of(chunk(**delta), *STOP)
    assert answer.media == [Media("image/png", PNG, None, IMAGE)]
    assert answer.history == [{"role": "assistant", "content": "", "images": [IMAGE]}]
    assert pickle.loads(pickle.dumps(answer)).media == answer.media


@pytest.mark.parametrize(
    "path", shared_files("streams/chat/openrouter-image*.sse", "streams/responses/*er-image.sse")
)
def test_a_recorded_image_is_a_whole_png(path):
    [image] = read_chunks([path.read_bytes()]).answer.media
    assert (image.mime_type, image.data[:4], image.data[-8:-4]) == ("image/png", PNG[:4], b"IEND")
    assert len(repr(image)) < 80


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://a.example/1", ("image/*", None, "https://a.example/1")),
        ("data:image/png;base64,iVBOR__-", ("image/png", PNG, None)),
        ("data:image/png;base64,YQ", ("image/png", b"a", None)),
        ("data:image/png;base64,é", ("image/png", None, None)),
    ],
)
def test_an_image_may_be_a_link_or_any_spelling_of_base64(url, expected):
    [image] = answer_of(chunk(images=[{"image_url": {"url": url}}]), *STOP).media
    assert image[:3] == expected


def test_a_chat_sound_is_joined_and_its_transcript_is_the_text():
    pieces = [
        {"id": "au_1", "transcript": "Hi"},
        *[{"data": base64(b"ab")}] * 3,
        {"transcript": "!"},
    ]
    body = sse(*(chunk(audio=each) for each in pieces), chunk(audio={"expires_at": 9}), *STOP)
    deltas, answer, _ = read(body)
    assert [delta.text for delta in deltas] == ["Hi", "!"]
    assert [each[:3] for each in answer.media] == [("audio/*", b"ababab", None)]
    assert answer.history == [{"role": "assistant", "content": "Hi!", "audio": {"id": "au_1"}}]
    check_parity(body)


def test_a_responses_sound_is_joined_and_its_transcript_is_the_text():
    sound, words = (
        event("audio.delta", delta=base64(b"a")),
        event("audio.transcript.delta", delta="Hi"),
    )
    body = sse(lifecycle("created"), *[sound] * 3, *[words] * 3, lifecycle("completed"))
    answer = answer_of(body)
    assert (answer.text, [each.data for each in answer.media]) == ("HiHiHi", [b"aaa"])
    check_parity(body)


@pytest.mark.parametrize("where", ["done", "terminal", "both"])
def test_a_generated_image_of_responses_is_media_once(where):
    item = {"type": "image_generation_call", "id": "i", "result": ENCODED, "output_format": "webp"}
    done = [] if where == "terminal" else [event("output_item.done", output_index=0, item=item)]
    answer = answer_of(*done, lifecycle("completed", output=[] if where == "done" else [item]))
    assert (answer.media, answer.history) == ([Media("image/webp", PNG, None, item)], [item])


def test_an_image_that_was_not_generated_is_no_media():
    failed = {"type": "image_generation_call", "result": None, "status": "failed"}
    assert answer_of(lifecycle("completed", output=[failed, message("No.")])).media == []


def inline(mime_type, data, **fields):
    return {"inlineData": {"mimeType": mime_type, "data": base64(data)}, **fields}


def test_geminis_images_stay_apart_its_sound_is_joined_and_its_drafts_are_left_out():
    parts = [
        inline("image/png", b"draft", thought=True),
        *(inline("image/png", b"1", thoughtSignature="c2ln"), inline("image/png", b"2")),
        *(inline("audio/L16;rate=24000", b"3"), inline("audio/L16;rate=24000", b"4")),
        {"fileData": {"mimeType": "video/mp4", "fileUri": "gs://b/5"}},
    ]
    answer = answer_of(*map(gemini.chunk, parts), gemini.STOP)
    assert [each[:3] for each in answer.media] == [
        *(("image/png", b"1", None), ("image/png", b"2", None)),
        *(("audio/L16;rate=24000", b"34", None), ("video/mp4", None, "gs://b/5")),
    ]
    assert answer.history == [{"role": "model", "parts": parts}]


@pytest.mark.parametrize(("said", "text"), [([], "Heard"), (["Written"], "Written")])
def test_geminis_transcript_is_the_text_if_there_is_no_other(said, text):
    heard = {"audioTranscription": {"text": "Heard"}}
    assert answer_of(gemini.chunk(heard, *said, finish="STOP")).text == text


def test_a_cut_answer_keeps_its_images():
    assert [each.data for each in read(chunk(images=[IMAGE])).error.partial.media] == [PNG]


@pytest.mark.parametrize(
    "frame",
    [chunk(images=[IMAGE]), chunk(audio={"data": "A" * 99}), event("audio.delta", delta="A" * 99)],
    ids=["image", "chat sound", "responses sound"],
)
def test_media_counts_toward_the_output_limit(frame):
    opening = [lifecycle("created")] if "type" in frame else []
    assert read(*opening, *[frame] * 20, max_output_bytes=2000).error.reason is Reason.OUTPUT_LIMIT
