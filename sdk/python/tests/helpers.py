import pytest

from cowork_sdk import CoworkError

COLOUR = {"ask": {"question": "Which colour?", "options": ["Red", "Blue"]}}
CASSETTE = "cassettes/release-notes.cassette.json"


def next_event(events, kind):
    return next(event for event in events if event.HasField(kind))


def refusal(call, *args, **keywords):
    with pytest.raises(CoworkError) as caught:
        call(*args, **keywords)
    return caught.value
