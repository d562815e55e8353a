"""Tells which instrumentation made a span, for formats that leave its scope out.

The Python SDK's `to_json` and Phoenix's downloads do. Some emitters are read rightly only by their scope.
"""

import re
from collections.abc import Collection

_BY_SERVICE = {"gemini-cli": "gemini-cli", "codex_exec": "codex_exec", "codex_cli_rs": "codex_cli_rs"}
_BY_NAME = {
    r"litellm_request$|raw_gen_ai_request$": "litellm",
    r"anthropic\.(messages|custom_tool_use|beta)": "com.anthropic.sdk",
    r"claude_code\.": "com.anthropic.claude_code",
    r"haystack\.": "haystack",
    r"completion |langchain4j\.": "io.quarkus.opentelemetry",
}
_BY_NAMESPACE = {"langsmith": "langsmith", "haystack": "haystack", "lk": "livekit-agents"}
_BY_OPENINFERENCE_NAME = {
    r"(CodeAgent|ToolCallingAgent)\.run$|Step \d+$|\w+Model\.generate": "smolagents",
    r".*\.(kickoff|_execute_core)$": "crewai",
    r"\w*(Agent|AgentWorkflow)\.run$": "llama_index",
    r"\w+\.(_prepare\w+|a?call|run_agent_step|parse_agent_output)$": "llama_index",
}


def infer_scope(name: str, attribute_keys: Collection[str], service: str) -> str | None:
    if "openinference.span.kind" in attribute_keys:
        library = _match(_BY_OPENINFERENCE_NAME, name)
        return library and f"openinference.instrumentation.{library}"
    namespaces = {key.partition(".")[0] for key in attribute_keys}
    by_namespace = (scope for namespace, scope in _BY_NAMESPACE.items() if namespace in namespaces)
    return _BY_SERVICE.get(service) or _match(_BY_NAME, name) or next(by_namespace, None)


def _match(scopes: dict[str, str], name: str) -> str | None:
    return next((scope for pattern, scope in scopes.items() if re.match(pattern, name)), None)
