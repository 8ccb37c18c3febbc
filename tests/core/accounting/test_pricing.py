"""The figures follow from the list prices in the pinned genai-prices."""

import subprocess
import sys

import pytest

from agent_runtime_kit import ModelPrice, Usage
from agent_runtime_kit._core.accounting.pricing import PriceList
from agent_runtime_kit._values.updates import Billing

OPUS = "claude-opus-5-6"
SONNET = "claude-sonnet-4-6"
SMALL = Usage(input_tokens=100, output_tokens=10)
LARGE = Usage(input_tokens=100_000, output_tokens=10_000)
WRITES_CACHE = Usage(input_tokens=100, output_tokens=10, cache_creation_tokens=100_000)
OWN = ModelPrice(input=1, output=2)


def cost(provider, usage, *names, prices=None, **billing):
    price_list = PriceList(provider, prices or {})
    return price_list.priced(usage, *names, billing=Billing(**billing)).cost_usd


@pytest.mark.parametrize(
    ("long_cache_tokens", "dollars"),
    [(0, 0.5006), (50_000, 0.6506), (100_000, 0.8006), (999_999, 0.8006)],
)
def test_one_hour_cache_writes_cost_more(long_cache_tokens, dollars):
    assert cost("anthropic", WRITES_CACHE, OPUS, long_cache_tokens=long_cache_tokens) == dollars


def test_cache_reads_cost_less():
    assert cost("anthropic", Usage(cache_read_tokens=100_000), SONNET) == 0.03


@pytest.mark.parametrize(
    ("tier", "dollars"),
    [(None, 0.3), ("default", 0.3), ("priority", 0.6), ("fast", 0.6), ("not-yet-known", 0.3)],
)
def test_cost_follows_the_service_tier(tier, dollars):
    assert cost("openai", LARGE, "gpt-6.2-sol", service_tier=tier) == dollars


@pytest.mark.parametrize(("speed", "dollars"), [("standard", 0.6), ("fast", 1.2)])
def test_cost_follows_fast_mode(speed, dollars):
    assert cost("anthropic", LARGE, OPUS, service_tier="standard", speed=speed) == dollars


@pytest.mark.parametrize(
    ("model", "dollars"),
    [("gpt-image-2", 0.0362), ("gpt-image-1.5", 0.036)],
)
def test_the_tokens_of_images_have_rates_of_their_own(model, dollars):
    usage = Usage(input_tokens=1000, output_tokens=1000)
    images = {"input_image_tokens": 400, "output_image_tokens": 900}
    assert cost("openai", usage, model, **images) == pytest.approx(dollars)


def test_web_searches_are_charged():
    assert cost("anthropic", SMALL, SONNET, web_searches=3) == 0.03045


@pytest.mark.parametrize(
    ("provider", "requested", "dollars"),
    [
        ("aws", f"us.anthropic.{SONNET}", 0.000495),
        ("aws", f"global.anthropic.{SONNET}", 0.00045),
        ("aws", "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", 0.000495),
        ("aws", None, 0.000495),
        ("google", f"{SONNET}@default", 0.00045),
        ("azure", "my-deployment", 0.00045),
    ],
)
def test_cost_follows_the_clouds_model_id(provider, requested, dollars):
    assert cost(provider, SMALL, SONNET, requested) == dollars


def test_the_model_that_answered_is_priced_before_the_one_that_was_asked():
    assert cost("anthropic", SMALL, SONNET, OPUS) == 0.00045
    assert cost("anthropic", SMALL, "unlisted", None, OPUS) == 0.0006


def test_the_users_own_price_wins_under_any_of_the_names():
    assert cost("anthropic", LARGE, SONNET, "alias", prices={"alias": OWN}, speed="fast") == 0.12
    assert cost(None, WRITES_CACHE, "alias", prices={"alias": OWN}) == 0.10012


def test_a_reported_cost_and_unknown_usage_are_left_alone():
    assert cost("anthropic", Usage(input_tokens=5, cost_usd=7), SONNET) == 7
    assert cost("anthropic", Usage(), SONNET) is None


@pytest.mark.parametrize(
    ("provider", "model", "known"),
    [
        ("anthropic", SONNET, True),
        ("anthropic", "unlisted", False),
        ("anthropic", None, False),
        ("no-such-provider", SONNET, False),
        (None, SONNET, False),
        (None, "alias", True),
    ],
)
def test_knows_which_models_have_a_price(provider, model, known):
    prices = PriceList(provider, {"alias": OWN})
    prices.load(model)
    assert prices.knows(model) is known


def test_only_load_imports_and_only_with_a_provider():
    program = f"""
import sys
from agent_runtime_kit._core.accounting.pricing import PriceList
listed = PriceList("anthropic", {{}})
PriceList(None, {{}}).load("{SONNET}")
assert "genai_prices" not in sys.modules
listed.load(None)
loaded = set(sys.modules)
assert listed.knows("{SONNET}")
assert set(sys.modules) == loaded, set(sys.modules) - loaded
"""
    subprocess.run([sys.executable, "-c", program], check=True)
