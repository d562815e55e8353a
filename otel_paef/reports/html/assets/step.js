// The panel that says all that is known about the selected step.

const STEP_TYPES = {
  PLAN: "Plan",
  TOOLSEL: "Choice of a tool",
  PARAMGEN: "A tool's arguments",
  EXEC: "Tool call",
  SYNTH: "Reply",
};

function stepContent(step) {
  const { heard, cited, passages, marks } = contentOf(step);
  const block =
    (kind, pieces) =>
    ([label, text]) => [html("h3", {}, label), html("pre", { class: kind, dir: "auto" }, marked(text, pieces))];
  return [
    cited.map(block("cited", [])),
    passages.map(block("", marks)),
    heard && block("", [])(["The user's message before it", heard]),
  ];
}

function stepFindings(step, steps) {
  const findings = findingsOf(step);
  const own = findings.find((finding) => finding.evidence === step.evidence);
  const others = findings.filter((finding) => finding !== own);
  const foundBy = ({ rule }) =>
    div("meta", ruleTag(rule), rule !== "judge" && html("span", { title: data.rules[rule] }, "Rule ", code(rule)));
  return [
    step.evidence && html("p", {}, prose(step.evidence, steps)),
    own && foundBy(own),
    others.length > 0 && html("h3", {}, step.evidence ? "Also noticed" : "Noticed, and no failure"),
    others.map((finding) => [html("p", {}, prose(finding.evidence, steps)), foundBy(finding)]),
  ];
}

function stepPanel(run, step, onSelect) {
  const steps = stepsOf(run);
  const jump = (other) => button({ class: "link", onclick: () => onSelect(other.index, true) }, stepLabel(other));
  const related = (title, edges) =>
    edges.length > 0 && [
      html("h3", {}, title),
      html(
        "ul",
        {},
        edges.map(([other, why]) =>
          html("li", {}, other ? jump(other) : "A step in an earlier part of the trace", quiet(why)),
        ),
      ),
    ];
  const uses = step.uses.map(([source, evidence]) => [steps[source], EDGE_EVIDENCE[evidence]]);
  const usedBy = steps.flatMap((other) =>
    other.uses.filter(([source]) => source === step.index).map(([, evidence]) => [other, EDGE_EVIDENCE[evidence]]),
  );
  const causes = [[steps[step.root], "the root cause"]];
  if (step.source !== step.root) causes.push([steps[step.source], "passed the failure on"]);
  const isSuspected = run.suspect === step.index && run.rootCause === null && step.evidence;

  return [
    html(
      "p",
      {},
      dotted(
        verdictLabel(step.verdict),
        step.category && html("span", { title: data.categories[step.category] }, words(step.category)),
      ),
    ),
    stepFindings(step, steps),
    isSuspected && html("p", { class: "quiet" }, "If this run did go wrong, look here first."),
    stepContent(step),
    step.verdict === "propagated" && related("Failed because of", causes),
    facts([
      ["Kind", `${STEP_TYPES[step.type]} (${step.type})`],
      ["Score", !(step.verdict === "root_cause" && step.score === 5) && outOfFive(step.score)],
      [
        "Confidence",
        step.confidence !== null && `${step.confidence.toFixed(2)}, ${step.confidenceSource ?? "inferred"}`,
      ],
      ["Tool state", step.toolState],
      ["Model", step.type !== "EXEC" && (step.model || step.name)],
      ["Agent", step.agent],
      ["Time", `${duration(step.duration)}, at +${duration(step.start)}`],
      ["Span", about.traceUrl ? backendLink(run, step.id, code(step.id)) : code(step.id)],
    ]),
    related("Uses the output of", uses),
    related("Its output is used by", usedBy),
  ];
}
