"""Names the judge's findings, in words that hold no content."""

from otel_paef.model.vocabulary import Category

_TITLES = {
    Category.SCOPE_ERROR: "works on the wrong task",
    Category.AMBIGUITY_FAILURE: "guesses instead of asking",
    Category.TOOL_OMISSION: "leaves out a call",
    Category.VERIFICATION_GAP: "skips a check",
    Category.PREREQUISITE_SKIP: "skips a prerequisite",
    Category.DEPENDENCY_VIOLATION: "acts out of order",
    Category.SUBOPTIMAL_SEQUENCE: "takes a wasteful route",
    Category.CATEGORY_ERROR: "picks the wrong tool",
    Category.GRANULARITY_MISMATCH: "picks too broad or narrow a tool",
    Category.TYPE_MISMATCH: "passes a malformed argument",
    Category.VALUE_ERROR: "passes a wrong value",
    Category.MISSING_REQUIRED: "leaves out an argument",
    Category.TIMEOUT: "meets a timeout",
    Category.ERROR_RESPONSE: "gets an unusable result",
    Category.TRUNCATION: "loses information",
    Category.SELECTIVE_OMISSION: "ignores what it was given",
    Category.FABRICATION: "states what no source supports",
    Category.CONFLATION: "mixes up facts",
    Category.PARTIAL_COMPLETION: "leaves the task unfinished",
    Category.LOOP_EXIT: "gives up early",
    Category.UNCLASSIFIED: "fails its task",
}


def title(category: Category, tool: str) -> str:
    return f"{_TITLES[category]} at `{tool}`" if tool else _TITLES[category]
