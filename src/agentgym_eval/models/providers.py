"""The endpoints that can be named in one word, as in `gemini/ID`."""

from typing import Literal, NamedTuple

Api = Literal["chat", "responses", "messages"]


class Provider(NamedTuple):
    """How to reach one provider."""

    api: Api
    url: str
    """Empty if it differs from one account to the next."""
    url_env: str
    """The environment variable that replaces `url`."""
    key_env: str
    prices: str
    """Its name in genai-prices."""
    needs: tuple[str, ...] = ()
    """The environment variables that must be set, apart from the key's."""
    cloud_client: str = ""
    """Anthropic's client for this cloud, which works out the URL and finds credentials."""


PROVIDERS = {
    "openai": Provider(
        "responses", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY", "openai"
    ),
    "anthropic": Provider(
        "messages",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_API_KEY",
        "anthropic",
    ),
    "gemini": Provider(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        "GEMINI_API_KEY",
        "google",
    ),
    "azure": Provider(
        "responses",
        "",
        "AZURE_OPENAI_ENDPOINT",
        "AZURE_OPENAI_API_KEY",
        "azure",
        needs=("AZURE_OPENAI_ENDPOINT",),
    ),
    "openrouter": Provider(
        "chat",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_BASE_URL",
        "OPENROUTER_API_KEY",
        "openrouter",
    ),
    "deepseek": Provider(
        "chat", "https://api.deepseek.com", "DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY", "deepseek"
    ),
    "mistral": Provider(
        "chat", "https://api.mistral.ai/v1", "MISTRAL_BASE_URL", "MISTRAL_API_KEY", "mistral"
    ),
    "xai": Provider("chat", "https://api.x.ai/v1", "XAI_BASE_URL", "XAI_API_KEY", "x-ai"),
    "ollama": Provider("chat", "http://localhost:11434/v1", "OLLAMA_BASE_URL", "", ""),
    "bedrock": Provider(
        "messages",
        "",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "",
        "aws",
        needs=("AWS_REGION",),
        cloud_client="AsyncAnthropicBedrock",
    ),
    "vertex": Provider(
        "messages",
        "",
        "ANTHROPIC_VERTEX_BASE_URL",
        "",
        "google",
        needs=("CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID"),
        cloud_client="AsyncAnthropicVertex",
    ),
}

PREFIXES = tuple(f"{name}/" for name in PROVIDERS)
