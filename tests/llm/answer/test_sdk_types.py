"""Each event, block, item, reason and code in the official SDKs has been decided on.

A newer SDK fails the first test with the names that it adds. Put each in the group that is right
for it, and the other tests hold the readers to that. An older SDK only has fewer names.
"""

import typing

import anthropic.types
import anthropic.types.beta
import openai.types.beta
import openai.types.chat.chat_completion_chunk as chat
import openai.types.responses
import pytest
from google import genai
from google.genai import interactions

from sse_events.llm import Answer, AnswerError, Reason
from sse_events.llm._responses._reader import _HANDLERS
from tests.llm.answer.drive import answer_of, read
from tests.llm.anthropic import wire as claude
from tests.llm.gemini import wire as gemini
from tests.llm.interactions import wire as steps
from tests.llm.wire import DONE, chunk, event, lifecycle, message, text_delta


def members(annotation):
    """The classes in a union, or the values of a `Literal`."""
    annotation = getattr(annotation, "__value__", annotation)
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Annotated:
        return members(arguments[0])
    return [each for argument in arguments for each in members(argument)] or [annotation]


def values(annotation, *path):
    """The strings that the field at this path may be, in any member of a union."""
    found = members(annotation)
    for name in path:
        fields = [getattr(each, "model_fields", {}).get(name) for each in found]
        found = [each for field in fields if field for each in members(field.annotation)]
    return {each for each in found if isinstance(each, str)}


def fields(annotation):
    return {name for each in members(annotation) for name in getattr(each, "model_fields", ())}


def with_beta(stable, beta):
    def union(name):
        return getattr(stable, name) | getattr(beta, f"Beta{name}", getattr(stable, name))

    return union


responses = with_beta(openai.types.responses, openai.types.beta)
messages = with_beta(anthropic.types, anthropic.types.beta)


def decide(**groups):
    return {name: group for group, names in groups.items() for name in names.split()}


def each_of(decisions, *groups):
    names = [name for name, group in decisions.items() if not groups or group in groups]
    return pytest.mark.parametrize("name", names)


CHAT_FIELDS = decide(
    read="""id model created object usage choices index delta finish_reason
        content refusal tool_calls function_call audio""",
    about_the_request="role service_tier system_fingerprint obfuscation",
    for_on_frame="logprobs moderation",
)
CHAT_REASONS = decide(
    stop="stop tool_calls function_call", length="length", content_filter="content_filter"
)

RESPONSES_EVENTS = decide(
    read="""queued created in_progress completed incomplete
        output_item.added output_item.done content_part.added content_part.done
        output_text.delta output_text.done output_text.annotation.added refusal.delta refusal.done
        reasoning_text.delta reasoning_text.done reasoning_summary_text.delta
        reasoning_summary_text.done reasoning_summary_part.added reasoning_summary_part.done
        function_call_arguments.delta function_call_arguments.done
        custom_tool_call_input.delta custom_tool_call_input.done""",
    fails="failed error",
    sound="audio.delta audio.transcript.delta",
    # The finished item has all that these say.
    progress="""audio.done audio.transcript.done compaction.compacting
        code_interpreter_call.in_progress code_interpreter_call.interpreting
        code_interpreter_call.completed code_interpreter_call_code.delta
        code_interpreter_call_code.done
        file_search_call.in_progress file_search_call.searching file_search_call.completed
        web_search_call.in_progress web_search_call.searching web_search_call.completed
        image_generation_call.in_progress image_generation_call.generating
        image_generation_call.partial_image image_generation_call.completed
        mcp_call.in_progress mcp_call.completed mcp_call.failed
        mcp_call_arguments.delta mcp_call_arguments.done
        mcp_list_tools.in_progress mcp_list_tools.completed mcp_list_tools.failed
        shell_call_command.added shell_call_command.delta shell_call_command.done
        shell_call_output_content.delta shell_call_output_content.done""",
)
RESPONSES_ITEMS = decide(
    read="message reasoning function_call custom_tool_call",
    media="image_generation_call code_interpreter_call",
    waits="computer_call local_shell_call shell_call apply_patch_call mcp_approval_request",
    says_who_runs_it="tool_search_call video_metadata_call video_read_call",
    history="""file_search_call web_search_call mcp_call mcp_list_tools clock_call program
        multi_agent_call agent_message compaction additional_tools configuration_update
        reasoning_deadline current_time_reminder mcp_approval_response
        function_call_output custom_tool_call_output computer_call_output local_shell_call_output
        shell_call_output apply_patch_call_output tool_search_output clock_call_output
        program_output multi_agent_call_output video_metadata_call_output video_read_call_output""",
)
RESPONSES_ANNOTATIONS = decide(
    citation="url_citation file_citation container_file_citation", history="file_path"
)
RESPONSES_REASONS = decide(
    length="max_output_tokens max_messages steered reasoning_deadline_exceeded",
    content_filter="content_filter",
)
ERROR_CODES = decide(
    passing="""server_error rate_limit_exceeded vector_store_timeout
        rate_limit_error timeout_error api_error overloaded_error conflict_error
        service_unavailable deadline_exceeded""",
    lasting="""invalid_prompt data_residency_mismatch bio_policy misalignment_policy_violation
        invalid_image invalid_image_format invalid_base64_image invalid_image_url invalid_image_mode
        image_too_large image_too_small image_parse_error image_content_policy_violation
        image_file_too_large unsupported_image_media_type empty_image_file
        failed_to_download_image image_file_not_found
        invalid_request_error authentication_error billing_error permission_error not_found_error
        memory_precondition_failed_error memory_path_conflict_error
        parameter_unknown out_of_range failed_precondition model_not_found quota_exceeded""",
)

ANTHROPIC_EVENTS = decide(
    read="""message_start message_delta message_stop
        content_block_start content_block_delta content_block_stop
        text_delta thinking_delta input_json_delta citations_delta signature_delta
        compaction_delta"""
)
ANTHROPIC_FIELDS = decide(
    read="type message delta usage index content_block incomplete replayed",
    about_the_request="context_management input_transformations",
)
ANTHROPIC_BLOCKS = decide(
    read="text thinking tool_use fallback",
    history="""redacted_thinking compaction container_upload server_tool_use mcp_tool_use
        mcp_tool_listing mcp_tool_result web_search_tool_result web_fetch_tool_result
        advisor_tool_result code_execution_tool_result bash_code_execution_tool_result
        text_editor_code_execution_tool_result tool_search_tool_result""",
)
ANTHROPIC_REASONS = decide(
    stop="end_turn stop_sequence tool_use",
    length="max_tokens model_context_window_exceeded",
    pause="pause_turn compaction",
    content_filter="refusal",
    fails="server_timeout schema_enforcement_failed",
)

GEMINI_PARTS = decide(
    read="text thought function_call audio_transcription",
    media="inline_data file_data",
    history="""thought_signature executable_code code_execution_result tool_call tool_response
        function_response part_metadata media_resolution media_processing video_metadata
        speech_metadata document_metadata spreadsheet_metadata audio_metadata image_metadata""",
)
GEMINI_FIELDS = decide(
    read="index content finish_reason finish_message grounding_metadata citation_metadata",
    for_on_frame="""token_count avg_logprobs logprobs_result safety_ratings url_context_metadata
        continuation_token""",
)
GEMINI_REASONS = decide(
    none="FINISH_REASON_UNSPECIFIED",
    stop="STOP",
    length="MAX_TOKENS OTHER IMAGE_OTHER TOO_MANY_TOOL_CALLS CONTINUATION",
    content_filter="""SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION
        IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION MODEL_ARMOR""",
    fails="""MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL NO_IMAGE
        MISSING_THOUGHT_SIGNATURE PUP_LIMITED_DISABLED""",
)

INTERACTIONS_EVENTS = decide(
    read="""interaction.created interaction.status_update interaction.completed error
        step.start step.delta step.stop""",
    the_sdks_own="UNKNOWN",
)
_SERVER_TOOLS = """code_execution_call code_execution_result file_search_call file_search_result
    google_maps_call google_maps_result google_search_call google_search_result
    mcp_server_tool_call mcp_server_tool_result processing_call processing_result
    retrieval_call retrieval_result tool_search_call tool_search_result
    url_context_call url_context_result function_result"""
INTERACTIONS_STEPS = decide(
    read="model_output thought function_call",
    history=_SERVER_TOOLS,
    input="user_input system_input",
    the_sdks_own="UNKNOWN",
)
INTERACTIONS_DELTAS = decide(
    read="""text text_annotation_delta image_annotation_delta arguments_delta
        thought_summary thought_signature""",
    media="image audio video document",
    history=_SERVER_TOOLS,
    the_sdks_own="UNKNOWN",
)
INTERACTIONS_ANNOTATIONS = decide(
    citation="url_citation file_citation place_citation",
    history="audio_timing word_info speech_metadata",
    the_sdks_own="UNKNOWN",
)
INTERACTIONS_STATUSES = decide(
    none="queued in_progress",
    stop="completed requires_action idle",
    length="incomplete budget_exceeded requires_continuation",
    fails="failed cancelled",
)

IN_THE_SDKS = {
    "Chat's fields": (
        fields(chat.ChatCompletionChunk | chat.Choice | chat.ChoiceDelta),
        CHAT_FIELDS,
    ),
    "Chat's reasons": (values(chat.Choice, "finish_reason"), CHAT_REASONS),
    "Responses' events": (
        {
            name.removeprefix("response.")
            for name in values(responses("ResponseStreamEvent"), "type")
        },
        RESPONSES_EVENTS,
    ),
    "Responses' items": (values(responses("ResponseOutputItem"), "type"), RESPONSES_ITEMS),
    "Responses' annotations": (
        values(responses("ResponseOutputText"), "annotations", "type"),
        RESPONSES_ANNOTATIONS,
    ),
    "Responses' reasons": (
        values(responses("Response"), "incomplete_details", "reason"),
        RESPONSES_REASONS,
    ),
    "Responses' errors": (values(responses("ResponseError"), "code"), ERROR_CODES),
    "Anthropic's events": (
        values(messages("RawMessageStreamEvent") | messages("RawContentBlockDelta"), "type"),
        ANTHROPIC_EVENTS,
    ),
    "Anthropic's fields": (fields(messages("RawMessageStreamEvent")), ANTHROPIC_FIELDS),
    "Anthropic's blocks": (values(messages("ContentBlock"), "type"), ANTHROPIC_BLOCKS),
    "Anthropic's reasons": (values(messages("StopReason")), ANTHROPIC_REASONS),
    "Anthropic's errors": (values(anthropic.types.ErrorType), ERROR_CODES),
    "Gemini's parts": (fields(genai.types.Part), GEMINI_PARTS),
    "Gemini's fields": (fields(genai.types.Candidate), GEMINI_FIELDS),
    "Gemini's reasons": ({each.value for each in genai.types.FinishReason}, GEMINI_REASONS),
    "Interactions' events": (
        values(interactions.InteractionSSEEvent, "event_type"),
        INTERACTIONS_EVENTS,
    ),
    "Interactions' steps": (values(interactions.Step, "type"), INTERACTIONS_STEPS),
    "Interactions' deltas": (values(interactions.StepDeltaData, "type"), INTERACTIONS_DELTAS),
    "Interactions' annotations": (
        values(interactions.Annotation, "type"),
        INTERACTIONS_ANNOTATIONS,
    ),
    "Interactions' statuses": (
        values(interactions.InteractionSSEEvent, "interaction", "status"),
        INTERACTIONS_STATUSES,
    ),
}


@pytest.mark.parametrize("subject", IN_THE_SDKS)
def test_nothing_in_an_sdk_is_undecided(subject):
    names, decided = IN_THE_SDKS[subject]
    assert names
    assert sorted(names - decided.keys()) == []


def ending(*payloads):
    _, answer, error = read(*payloads)
    return answer.finish_reason if answer else {Reason.UPSTREAM_ERROR: "fails"}[error.reason]


@each_of(CHAT_REASONS)
def test_each_reason_of_chat_ends_as_decided(name):
    assert ending(chunk(content="a"), chunk(name), DONE) == CHAT_REASONS[name]


@each_of(RESPONSES_REASONS)
def test_each_reason_of_responses_ends_as_decided(name):
    terminal = lifecycle("incomplete", incomplete_details={"reason": name})
    assert ending(text_delta("a"), terminal) == RESPONSES_REASONS[name]


@each_of(ANTHROPIC_REASONS)
def test_each_reason_of_anthropic_ends_as_decided(name):
    assert ending(claude.message(claude.text("a"), reason=name)) == ANTHROPIC_REASONS[name]


@each_of(GEMINI_REASONS, "stop", "length", "content_filter", "fails")
def test_each_reason_of_gemini_ends_as_decided(name):
    assert ending(gemini.chunk("a", finish=name)) == GEMINI_REASONS[name]


@each_of(ERROR_CODES)
def test_each_error_code_is_retried_as_decided(name):
    error = AnswerError(Reason.UPSTREAM_ERROR, "", name, Answer())
    assert error.retryable is (ERROR_CODES[name] == "passing")


def test_each_responses_event_that_is_read_has_a_handler():
    decided = {f"response.{name}" for name, group in RESPONSES_EVENTS.items() if group == "read"}
    assert decided <= _HANDLERS.keys()


@each_of(RESPONSES_EVENTS, "progress")
def test_a_tools_progress_adds_nothing_to_the_answer(name):
    news = event(name, delta="x"), event(name, delta={"stdout": "x"})
    said = text_delta("a"), lifecycle("completed")
    assert answer_of(lifecycle("created"), *news, *said) == answer_of(*said)


@each_of(RESPONSES_ITEMS, "history", "media", "waits", "says_who_runs_it")
def test_each_other_item_is_history_and_may_wait_for_the_client(name):
    group = RESPONSES_ITEMS[name]
    cases = [({}, group == "waits")]
    if group == "says_who_runs_it":
        cases = [({"execution": "client"}, True), ({"execution": "server"}, False)]
    for more, waits in cases:
        output = [{"type": name, "id": "i", "call_id": "c", **more}, message("a")]
        answer = answer_of(lifecycle("completed", output=output))
        assert (answer.history, answer.calls) == (output, [])
        assert answer.finish_reason == ("tool_calls" if waits else "stop")


@each_of(RESPONSES_ANNOTATIONS)
def test_each_annotation_is_history_and_may_be_a_citation(name):
    said = message("a")
    said["content"][0]["annotations"] = [{"type": name, "url": "https://a.example"}]
    answer = answer_of(lifecycle("completed", output=[said]))
    assert answer.history == [said]
    assert len(answer.citations) == (RESPONSES_ANNOTATIONS[name] == "citation")


@each_of(ANTHROPIC_BLOCKS, "history")
def test_each_other_block_is_history(name):
    block = {"type": name, "input": {"a": 1}}
    answer = answer_of(claude.message((block,), claude.text("a")))
    assert (answer.history[0]["content"][0], answer.calls) == (block, [])


@each_of(GEMINI_PARTS, "history", "media")
def test_each_other_part_is_history(name):
    part = {genai.types.Part.model_fields[name].alias: {"a": 1}}
    answer = answer_of(gemini.chunk(part, "a", finish="STOP"))
    assert answer.history[0]["parts"] == [part, {"text": "a"}]


@each_of(INTERACTIONS_STATUSES, "stop", "length", "fails")
def test_each_status_of_interactions_ends_as_decided(name):
    assert ending(steps.BEGIN, steps.SAYS, steps.end(name)) == INTERACTIONS_STATUSES[name]


@each_of(INTERACTIONS_STEPS, "history")
def test_each_other_step_is_history_with_its_deltas(name):
    step = steps.start(0, name, id="s"), steps.delta(0, name, signature="c2ln")
    answer = answer_of(steps.BEGIN, *step, steps.SAYS, steps.end())
    assert (answer.history[0], answer.calls) == ({"type": name, "id": "s", "signature": "c2ln"}, [])


@each_of(INTERACTIONS_DELTAS, "media")
def test_each_delta_of_media_is_media(name):
    answer = answer_of(steps.BEGIN, steps.SAYS, steps.delta(1, name, data="YQ=="), steps.end())
    assert [each.data for each in answer.media] == [b"a"]


@each_of(INTERACTIONS_ANNOTATIONS, "citation", "history")
def test_each_annotation_of_interactions_is_history_and_may_be_a_citation(name):
    annotated = steps.delta(1, "text_annotation_delta", annotations=[{"type": name}])
    answer = answer_of(steps.BEGIN, steps.SAYS, annotated, steps.end())
    assert answer.history[0]["content"][0]["annotations"] == [{"type": name}]
    assert len(answer.citations) == (INTERACTIONS_ANNOTATIONS[name] == "citation")


def test_the_annotations_of_an_image_are_history():
    image = steps.delta(1, "image", data="YQ==")
    annotated = steps.delta(1, "image_annotation_delta", annotations=[{"type": "url_citation"}])
    answer = answer_of(steps.BEGIN, steps.SAYS, image, annotated, steps.end())
    assert answer.history[0]["content"][1]["annotations"] == [{"type": "url_citation"}]
    assert "annotations" not in answer.history[0]
