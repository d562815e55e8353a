"""Says what a file that cannot be read looks like, and what to do about it."""

import re

_SAVE_OTLP = "save OTLP instead, with `otel-paef serve` or the Collector's file exporter"

_LOOK_ALIKES = {
    r"\APK\x03\x04": "a zip archive or a spreadsheet; unpack it, or export the spans as JSON",
    r"\A(.7zXZ\x00|BZh\d1AY&SY)": "compressed with xz or bzip2; unpack it, or use gzip",
    r"(?s)\A.{257}ustar": "a tar archive; unpack it",
    r"\A(PAR1|ARROW1)": 'a Parquet or Arrow table; save it with `to_json(orient="records", date_unit="ns")`',
    r"\ASQLite format": "an SQLite database; export the spans as JSON",
    r"\A(.PNG|%PDF|...\x00.?\x10JFIF)": "a picture or a PDF",
    r"\Aversion https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    r"(?i)\A\s*<(!doctype html|html)": "a web page, such as a login page or a report",
    r"(?m)^ +traceId: (\x1b\[\d+m)?'": (
        f"the JavaScript SDK's console output, which is not JSON and is abridged; {_SAVE_OTLP}"
    ),
    r"ResourceSpans #\d|Span #\d": f"the output of the Collector's debug exporter; {_SAVE_OTLP}",
    r"Activity\.TraceId:|LoggingSpanExporter": f"the .NET or Java SDK's console output; {_SAVE_OTLP}",
    r'(?m)^.{0,100}\S +"context": \{\r?$': "console output with a prefix on each line; remove the prefix",
    r'"binaryAnnotations"': "Zipkin's v1 JSON; use v2",
    r'"run_type"': "runs from LangSmith, which are not spans; turn on its OpenTelemetry export",
    r'"span_data"': "the OpenAI Agents SDK's own trace format; add an OpenTelemetry instrumentation",
    r'"traceEvents"': "a Chrome trace, which has no trace or span ids",
    r'"htmlPath"': "a list of Langfuse traces without their observations; download each trace",
    r"(?i)\A[^{\n]*trace.?id[^{\n]*failed|\"failed\": ?(true|false|null)": (
        "labels, which go after `calibrate --labels`"
    ),
    r'"role": ?"(user|system|assistant)"': "a chat transcript, which has no spans",
    r"\A[^{\[\n,;\t]+([,;\t])[^\n]+\n[^\n]*\1": "a CSV table; export the spans as JSON",
}


def looks_like(head: str) -> str | None:
    """What a file seems to be, going by its start."""
    return next((name for pattern, name in _LOOK_ALIKES.items() if re.search(pattern, head)), None)
