"""Links from a report to a trace in the user's own backend."""

from urllib.parse import quote, urlsplit


def link_template(url: str) -> str:
    """Checks a template. An address without `{trace_id}` is taken for Jaeger's."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it must start with http:// or https:// and name a host")
    if "@" in parts.netloc:
        raise ValueError("it holds a user name or password, which every reader of the report would see")
    # A browser's address bar encodes the braces, and spaces or brackets would end a Markdown link.
    template = quote(url.strip(), safe="%/:?#&=+,;@!$*~[]")
    for name in ("trace_id", "span_id"):
        template = template.replace(f"%7B{name}%7D", f"{{{name}}}")
    if "{trace_id}" in template:
        return template
    if parts.query or parts.fragment or "{" in url:
        raise ValueError("it must hold {trace_id}, or be the plain address of a Jaeger UI")
    return template.rstrip("/") + "/trace/{trace_id}?uiFind={span_id}"


def trace_link(template: str, trace_id: str, span_id: str) -> str:
    return template.replace("{trace_id}", trace_id).replace("{span_id}", span_id)
