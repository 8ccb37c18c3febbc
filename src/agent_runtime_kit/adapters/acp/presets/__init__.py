"""One module for each agent, with its `PRESET`."""

from ..preset import Account

OPENAI = Account(
    key_variable="OPENAI_API_KEY",
    url_variable="OPENAI_BASE_URL",
    url="https://api.openai.com/v1",
    provider="openai",
    model="gpt-5.5",
)
