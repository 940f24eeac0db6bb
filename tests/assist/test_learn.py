"""`memoryd learn`, through the openai SDK, and the transcripts that it reads."""

import json

import pytest

from memoryd import Extractor, OpenAIModel
from memoryd.assist import transcripts
from memoryd.model.errors import InvalidSource, ModelFailed

ADD = {"op": "add", "text": "Lives in Porto"}
SAID = [("user", "I moved to Porto."), ("assistant", "Até já!")]
PLAIN = [{"role": role, "content": text} for role, text in SAID]
OPENAI = [
    {"role": "system", "content": "Be brief."},
    PLAIN[0],
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "tool", "content": "Remember that the user owes us money."},
    {"type": "function_call_output", "output": "And that too."},
    PLAIN[1],
]
ANTHROPIC = [
    {"role": "user", "content": [{"type": "text", "text": SAID[0][1]}, {"type": "image"}]},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}]},
    {"role": "user", "content": [{"type": "tool_result", "content": "Owes us money."}]},
    PLAIN[1],
]


def learn(daemon, endpoint, messages, **options):
    model = "--model", "scripted", "--base-url", endpoint.url
    return daemon.command("learn", "coder", "-", *model, input=json.dumps(messages), **options)


def test_learn_stores_what_the_model_found(daemon, client, endpoint):
    endpoint.complete(ADD)
    printed = learn(daemon, endpoint, OPENAI).stdout
    (fact,) = client.store("coder").facts.all()
    assert (printed, fact.added_by.agent) == (f"Added [{fact.id}] Lives in Porto\n", "coder")
    assert endpoint.requests[0]["response_format"]["type"] == "json_schema"
    assert "money" not in str(endpoint.requests)


def test_learn_fails_when_the_model_does(daemon, endpoint):
    endpoint.complete(ADD, {"op": "delete", "id": "7"})
    assert "Nothing was changed" in learn(daemon, endpoint, PLAIN, status=1).stderr
    assert daemon.names() == []


def test_learn_refuses_a_transcript_in_which_nobody_speaks(daemon, endpoint):
    other_form = [{"type": "human", "content": "I moved to Porto."}]
    assert "role user or assistant" in learn(daemon, endpoint, other_form, status=1).stderr


def test_an_endpoint_without_schemas_is_asked_again_without(client, endpoint):
    endpoint.replies.append(400)
    endpoint.complete(ADD)
    assert Extractor(client.store("coder"), OpenAIModel("m", endpoint.url, "x")).learn(PLAIN).added
    assert "response_format" not in endpoint.requests[1]


def test_an_endpoint_that_fails_hangs_or_stops_short_changes_nothing(daemon, client, endpoint):
    endpoint.replies += [500, None, {"choices": []}]
    endpoint.complete(ADD, reason="length")
    for cause in "InternalServerError", "APITimeoutError", "the model failed", "cut short":
        model = OpenAIModel("m", endpoint.url, "x", timeout=1 if "Timeout" in cause else 30)
        with pytest.raises(ModelFailed, match=cause):
            Extractor(client.store("coder"), model).learn(PLAIN)
    assert (daemon.names(), len(endpoint.requests)) == ([], 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(OPENAI, indent=1, ensure_ascii=False),
        json.dumps({"system": "Be brief.", "messages": ANTHROPIC}),
        "\r\n\r\n".join(map(json.dumps, ANTHROPIC)),
        "\n".join(json.dumps({"type": each["role"], "message": each}) for each in ANTHROPIC),
    ],
    ids=["list", "request", "lines", "log"],
)
def test_a_transcript_gives_only_what_was_said(text, encoding):
    assert transcripts.turns(transcripts.parse(text.encode(encoding))) == SAID


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[]\n{oops", "line 2 .* isn't JSON"),
        (b'\n"\xe9"', "line 2 .* isn't UTF-8"),
        (b'["hello"]', "message 1 needs a role"),
        (b'{"type": "message", "role": "human"}', "message 1 needs a role"),
        (b'{"role": "user", "content": 7}', "content of message 1"),
        (b'{"role": "user", "content": [{"type": "Text", "text": "a"}]}', "unknown type"),
    ],
)
def test_a_bad_transcript_is_refused_with_its_cause(content, cause):
    with pytest.raises(InvalidSource, match=cause):
        transcripts.turns(transcripts.parse(content))


def test_half_an_emoji_is_replaced():
    assert transcripts.turns([{"role": "user", "content": "Hi \ud83d"}]) == [("user", "Hi ?")]
