import base64

import pytest
from mcp import types

from agent_runtime_kit._core.mcp.content import tool_output
from agent_runtime_kit._core.result_files import ResultFiles

PNG = b"\x89PNG\r\n\x1a\n..."


@pytest.fixture
def output_of(tmp_path):
    def output_of(*content, **rest):
        result = types.CallToolResult.model_validate({"content": content, **rest})
        return tool_output(result, ResultFiles(tmp_path, None, None))

    return output_of


def binary(kind, data, media_type):
    return {"type": kind, "data": base64.b64encode(data).decode(), "mimeType": media_type}


@pytest.mark.parametrize(
    ("texts", "structured", "added"),
    [
        (['{\n "a": 1}'], {"a": 1}, []),
        (["5"], {"result": "5"}, []),
        (["1", "2"], {"result": [1, 2]}, []),
        (["a file"], {"content": "a file"}, []),
        (["5"], {"degrees": 5}, ['{"degrees": 5}']),
        ([], {"result": []}, ['{"result": []}']),
    ],
)
def test_structured_content_is_added_unless_the_text_has_it(output_of, texts, structured, added):
    content = ({"type": "text", "text": text} for text in texts)
    assert output_of(*content, structuredContent=structured).text == "\n".join(texts + added)


def test_an_image_is_known_by_its_bytes_and_other_data_goes_to_files(output_of, tmp_path):
    output = output_of(
        binary("image", PNG, "image/jpeg"),
        binary("image", b"<svg/>", "image/svg+xml"),
        binary("audio", b"sound", "audio/unheard-of"),
        {"type": "resource", "resource": {"uri": "a://pdf", "blob": "JVBERg=="}},
        {"type": "resource_link", "uri": "a://link", "name": "more"},
    )
    assert [(image.media_type, image.data) for image in output.images] == [("image/png", PNG)]
    files = list(tmp_path.iterdir())
    assert {file.read_bytes() for file in files} == {b"<svg/>", b"sound", b"%PDF"}
    assert all(str(name) in output.text for name in (*files, "a://pdf", "a://link", "[Image 1]"))
