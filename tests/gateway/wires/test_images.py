import pytest

from agent_runtime_kit import Usage
from agent_runtime_kit._gateway.wires import IMAGES, CallRequest, wire_for
from agent_runtime_kit._values.updates import Billing
from tests.gateway.wires.support import ANTHROPIC, CHAT, RESPONSES, document, sse

USAGE = {"input_tokens": 50, "input_tokens_details": {"image_tokens": 40}, "output_tokens": 900}
REPLY = {"created": 1, "data": [{"b64_json": "AAAA"}], "usage": USAGE}
PARTIAL = {"type": "image_edit.partial_image", "b64_json": "AAAA"}
COMPLETED = {"type": "image_edit.completed", "b64_json": "AAAA", "usage": USAGE}
FORM = b'--x\r\nContent-Disposition: form-data; name="model"\r\n\r\nm\r\n--x--\r\n'


def read(body):
    reader = IMAGES.reader(200, {})
    assert reader.feed(body) == []
    return reader.finish()


@pytest.mark.parametrize("path", ["/v1/images/generations", "/images/edits"])
def test_only_openais_formats_serve_images(path):
    assert wire_for(RESPONSES, path) is wire_for(CHAT, path) is IMAGES
    assert not wire_for(ANTHROPIC, path).is_call(path)


@pytest.mark.parametrize("body", [document({"model": "m"}), FORM], ids=["JSON", "form"])
def test_a_call_names_its_model(body):
    assert IMAGES.read_request("/images/edits", body) == CallRequest("m")


@pytest.mark.parametrize("body", [document(REPLY), sse(PARTIAL, COMPLETED)], ids=["JSON", "stream"])
def test_a_reply_tells_the_tokens_of_images_from_those_of_text(body):
    reply = read(body)
    assert (reply.failure, reply.empty) == (None, False)
    assert reply.usage == Usage(input_tokens=50, output_tokens=900)
    assert reply.billing == Billing(input_image_tokens=40, output_image_tokens=900)


def test_output_that_is_text_is_not_billed_as_an_image():
    usage = {**USAGE, "output_tokens_details": {"image_tokens": 800, "text_tokens": 100}}
    assert read(document({**REPLY, "usage": usage})).billing.output_image_tokens == 800


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (document(REPLY)[:-9], "connection"),
        (sse(PARTIAL), "connection"),
        (document({**REPLY, "usage": {"input_tokens": -1}}), "server"),
        (document({"error": {"code": "content_policy_violation"}}), "refusal"),
    ],
)
def test_a_bad_reply_is_a_failure(body, kind):
    assert read(body).failure.kind == kind
