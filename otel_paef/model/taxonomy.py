"""What each category of failure means. The comments name AgentEval's two levels above it."""

from otel_paef.model.vocabulary import Category

TAXONOMY = {
    # Planning: goal misinterpretation
    Category.SCOPE_ERROR: "It works on something other than what was asked.",
    Category.AMBIGUITY_FAILURE: "It guesses wrongly at an unclear request instead of asking.",
    # Planning: missing steps
    Category.TOOL_OMISSION: "It leaves out a tool call that the task needs.",
    Category.VERIFICATION_GAP: "It relies on a result that it should have checked.",
    Category.PREREQUISITE_SKIP: "It skips something that must come first, such as a confirmation.",
    # Planning: incorrect ordering
    Category.DEPENDENCY_VIOLATION: "It runs before the step whose result it needs.",
    Category.SUBOPTIMAL_SEQUENCE: "It takes a valid but wasteful route.",
    # Execution: wrong tool selection
    Category.CATEGORY_ERROR: "It picks the wrong kind of tool, or one that does not exist.",
    Category.GRANULARITY_MISMATCH: "It picks the right kind of tool, but one too broad or too narrow.",
    # Execution: parameter errors
    Category.TYPE_MISMATCH: "An argument has the wrong type or format.",
    Category.VALUE_ERROR: "An argument is well formed but has the wrong value.",
    Category.MISSING_REQUIRED: "An argument that the call needs is missing.",
    # Execution: tool failures
    Category.TIMEOUT: "A tool or model did not answer in time.",
    Category.ERROR_RESPONSE: "A tool or model returned an error or an unusable result.",
    # Integration: context loss
    Category.TRUNCATION: "Information was cut off or lost between steps.",
    Category.SELECTIVE_OMISSION: "It ignores something relevant that it was given.",
    # Integration: output hallucination
    Category.FABRICATION: "It states something that no source supports.",
    Category.CONFLATION: "It mixes up facts from different sources.",
    # Integration: premature termination
    Category.PARTIAL_COMPLETION: "It stops, or claims success, before the task is done.",
    Category.LOOP_EXIT: "It gives up, or is stopped, before it has an answer.",
    # Our own
    Category.UNCLASSIFIED: "It fits no other category.",
}
