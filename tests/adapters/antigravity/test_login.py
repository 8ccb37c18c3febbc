"""Finding logins and folders."""

import pytest

from agent_runtime_kit import AgentRuntimeUnavailableError, AgentTask
from agent_runtime_kit.adapter import VendorOptions
from agent_runtime_kit.adapters import AntigravityAgentRuntime
from agent_runtime_kit.adapters.antigravity.login import LoginOptions
from agent_runtime_kit.testing import Fail

PLACE = {"project": "p", "location": "l"}


def login(api_key=None, env=None, vertex=None, project=None, location=None):
    return LoginOptions(VendorOptions.of(api_key, None, env), vertex, project, location).find()


@pytest.mark.parametrize("name", ["GEMINI_API_KEY", "GOOGLE_API_KEY"])
@pytest.mark.parametrize("place", ["os.environ", "env"])
def test_either_key_variable_works_alone(run, model, monkeypatch, name, place):
    if place == "os.environ":
        monkeypatch.setenv(name, "the-key")
    env = {name: "the-key"} if place == "env" else {}
    assert run(options={"api_key": None, "env": env}).is_success
    assert model.requests[0].api_key == "the-key"


def test_the_endpoint_may_come_from_our_own_variables(model, workspace, monkeypatch):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", model.url)
    runtime = AntigravityAgentRuntime(api_key="the-key")
    assert runtime.run_sync(AgentTask("Work.", working_directory=workspace)).output == "Done."


def test_an_explicit_key_never_falls_back(run, model, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "another")
    monkeypatch.setenv("GOOGLE_API_KEY", "a-third")
    assert run(Fail("authentication"), options={"api_key": "mine"}).error_kind == "authentication"
    assert [request.api_key for request in model.requests] == ["mine"]


def test_a_key_in_env_wins_over_an_inherited_one(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "inherited")
    assert login(env={"GOOGLE_API_KEY": "given"}).endpoint.key == "given"


def test_a_key_in_a_variable_is_stripped_and_a_blank_one_is_unset(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", " \n")
    monkeypatch.setenv("GOOGLE_API_KEY", "pasted\n")
    found = login()
    assert (found.source, found.endpoint.key) == ("GOOGLE_API_KEY", "pasted")


def test_googles_400_for_a_bad_key_is_an_authentication_error(run, capfd, caplog):
    result = run(Fail("unknown", "API key not valid. Please pass a valid API key."))
    assert result.error_kind == "authentication"
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_no_login_says_how_to_get_one():
    found = AntigravityAgentRuntime().availability()
    assert found.reason == "missing-credentials"
    assert "GEMINI_API_KEY" in found.message


def test_vertex_finds_gclouds_login_and_hides_it(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "unused")
    file = tmp_path / "home/.config/gcloud/application_default_credentials.json"
    file.parent.mkdir(parents=True)
    file.write_text("{}")
    found = login(**PLACE)
    assert (found.source, found.private_paths) == ("vertex (gcloud)", (file,))
    assert (found.endpoint.credentials_file, found.endpoint.key) == (file, None)


def test_vertex_with_a_key_uses_no_other_credentials(monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "inherited")
    found = login(vertex=True, api_key="mine")
    assert found.source == "vertex (api_key)"
    assert (found.project, found.endpoint.key) == (None, "mine")


def test_vertex_can_be_chosen_by_variables_and_overruled(monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "True")
    assert login(api_key="mine").source == "vertex (api_key)"
    assert login(api_key="mine", vertex=False).source == "api_key"


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ({"vertex": True}, "GOOGLE_CLOUD_PROJECT"),
        ({"project": "p"}, "GOOGLE_CLOUD_LOCATION"),
        (PLACE | {"env": {"GOOGLE_APPLICATION_CREDENTIALS": "/missing.json"}}, "gcloud auth"),
    ],
)
def test_vertex_says_what_is_missing(given, fix):
    found = login(**given)
    assert found.source is None
    assert fix in found.fix


@pytest.mark.parametrize(
    "given", [{"api_key": " "}, PLACE | {"vertex": False}, PLACE | {"api_key": "k"}]
)
def test_keywords_that_contradict_are_refused(given):
    with pytest.raises(ValueError, match=r"api_key|vertex"):
        AntigravityAgentRuntime(**given)


def test_the_data_folder_follows_env(tmp_path):
    tail = "agent-runtime-kit/antigravity"
    assert login(env={"HOME": "/h"}).data_dir.as_posix() == f"/h/.cache/{tail}"
    assert login(env={"HOME": "/h", "XDG_CACHE_HOME": "/c"}).data_dir.as_posix() == f"/c/{tail}"
    assert login().data_dir.is_relative_to(tmp_path / "home")


@pytest.mark.parametrize("harness", ["/missing/harness", "/bin/false"])
def test_a_harness_that_cannot_start_is_unavailable(run, harness):
    with pytest.raises(AgentRuntimeUnavailableError, match="harness"):
        run(options={"env": {"ANTIGRAVITY_HARNESS_PATH": harness}})


def test_a_location_cannot_name_another_host():
    found = AntigravityAgentRuntime(project="p", location="elsewhere.test/").availability()
    assert (found.available, "not a location" in found.message) == (False, True)
