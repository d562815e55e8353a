// The panel that says all that is known about the selected step.

function stepPanel(run, steps, step, onSelect) {
  const jump = (other) => html("button", { type: "button", onclick: () => onSelect(other.index) }, stepLabel(other));
  const section = (title, edges) =>
    edges.length > 0 && [
      html("h3", {}, title),
      html(
        "ul",
        {},
        edges.map(([other, why]) =>
          html("li", {}, other ? jump(other) : "A step in an earlier part of the trace", html("span", { class: "quiet" }, why)),
        ),
      ),
    ];
  const uses = step.uses.map(([source, evidence]) => [steps[source], edgeEvidence(evidence)]);
  const usedBy = steps.flatMap((other) =>
    other.uses.filter(([source]) => source === step.index).map(([, evidence]) => [other, edgeEvidence(evidence)]),
  );
  const causes = [[steps[step.root], "the root cause"]];
  if (step.source !== step.root) causes.push([steps[step.source], "passed the failure on"]);
  const suspected = run.suspect === step.index && run.rootCause === null && step.evidence;

  return html(
    "div",
    {},
    html("h2", {}, stepLabel(step), " ", html("span", { class: "type" }, step.type)),
    html("p", {}, verdictLabel(step.verdict), step.category && ` · ${words(step.category)}`),
    step.evidence && html("p", {}, prose(step.evidence, steps)),
    step.category && html("p", { class: "quiet" }, `Category: ${data.categories[step.category].replace(/^./, (c) => c.toLowerCase())}`),
    suspected && html("p", { class: "quiet" }, "If this run did go wrong, look here first."),
    step.excerpt && [html("h3", {}, "Output"), html("pre", {}, step.excerpt)],
    facts([
      ["Score", outOfFive(step.score)],
      ["Confidence", step.confidence !== null && `${step.confidence.toFixed(2)}, ${step.confidenceSource ?? "inferred"}`],
      ["Tool state", step.toolState],
      ["Model", step.type !== "EXEC" && step.name],
      ["Agent", step.agent],
      ["Pass through the loop", step.iteration && `${step.iteration + 1}`],
      ["Time", `${duration(step.duration)}, at +${duration(step.start)}`],
      ["Checks", words(step.checks)],
      ["Span", data.traceUrl ? backendLink(run, step.id, html("code", {}, step.id)) : html("code", {}, step.id)],
    ]),
    step.verdict === "propagated" && section("Failed because of", causes),
    section("Uses the output of", uses),
    section("Its output is used by", usedBy),
  );
}

const backendLink = (run, spanId, content, attributes = {}) =>
  html("a", { href: traceLink(run, spanId), target: "_blank", rel: "noopener noreferrer", ...attributes }, content);
