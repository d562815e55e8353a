"""AgentEval's three levels of failure. The leaves are `Category`."""

from typing import NamedTuple

from otel_paef.model.vocabulary import Category


class Taxon(NamedTuple):
    """A category's place in the taxonomy, and what it means."""

    phase: str
    """Level 1."""
    family: str
    """Level 2."""
    description: str


_TREE = {
    ("planning", "goal_misinterpretation"): {
        Category.SCOPE_ERROR: "It works on something other than what was asked.",
        Category.AMBIGUITY_FAILURE: "It guesses wrongly at an unclear request instead of asking.",
    },
    ("planning", "missing_steps"): {
        Category.TOOL_OMISSION: "It leaves out a tool call that the task needs.",
        Category.VERIFICATION_GAP: "It relies on a result that it should have checked.",
        Category.PREREQUISITE_SKIP: "It skips something that must come first, such as a confirmation.",
    },
    ("planning", "incorrect_ordering"): {
        Category.DEPENDENCY_VIOLATION: "It runs before the step whose result it needs.",
        Category.SUBOPTIMAL_SEQUENCE: "It takes a valid but wasteful route.",
    },
    ("execution", "wrong_tool_selection"): {
        Category.CATEGORY_ERROR: "It picks the wrong kind of tool, or one that does not exist.",
        Category.GRANULARITY_MISMATCH: "It picks the right kind of tool, but one too broad or too narrow.",
    },
    ("execution", "parameter_errors"): {
        Category.TYPE_MISMATCH: "An argument has the wrong type or format.",
        Category.VALUE_ERROR: "An argument is well formed but has the wrong value.",
        Category.MISSING_REQUIRED: "An argument that the call needs is missing.",
    },
    ("execution", "tool_failures"): {
        Category.TIMEOUT: "A tool or model did not answer in time.",
        Category.ERROR_RESPONSE: "A tool or model returned an error or an unusable result.",
    },
    ("integration", "context_loss"): {
        Category.TRUNCATION: "Information was cut off or lost between steps.",
        Category.SELECTIVE_OMISSION: "It ignores something relevant that it was given.",
    },
    ("integration", "output_hallucination"): {
        Category.FABRICATION: "It states something that no source supports.",
        Category.CONFLATION: "It mixes up facts from different sources.",
    },
    ("integration", "premature_termination"): {
        Category.PARTIAL_COMPLETION: "It stops, or claims success, before the task is done.",
        Category.LOOP_EXIT: "It gives up, or is stopped, before it has an answer.",
    },
    ("unclassified", "unclassified"): {Category.UNCLASSIFIED: "It fits no other category."},
}

TAXONOMY = {
    category: Taxon(phase, family, description)
    for (phase, family), leaves in _TREE.items()
    for category, description in leaves.items()
}
