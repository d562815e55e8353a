// What to do next when there is no run to show.

import { addressOf, currentPeriod, currentScope } from "./address.js";
import { isLive } from "./data.js";
import { code, div, html, lead, link } from "./dom.js";
import { about, source } from "./source.js";

/** @param {string} text */
const command = (text) => html("pre", {}, text);
/** @param {Child[]} children */
const paragraph = (...children) => html("p", {}, children);

const doctorAdvice = () =>
  div(
    "card advice",
    paragraph("To see what the spans lack, and which instrumentation adds it:"),
    command("otel-paef doctor FILE"),
    isLive && paragraph("With no backend named, the sidecar writes such files to ", code("export/"), " in its folder."),
  );

const firstSteps = () =>
  div(
    "card advice",
    paragraph("Start the sidecar on this history, and send it your agent's spans:"),
    command("otel-paef serve\nexport OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318"),
    paragraph("A run then appears here a few seconds after its last span. To look around first:"),
    command("otel-paef demo --ui"),
  );

/** @param {string} view @returns {Promise<Child>} */
export async function noRuns(view) {
  const [{ service }, { service: services }] = [currentScope(), await source.names()];
  if (service && !services.includes(service)) {
    const everything = link(addressOf(view, { service: null }), "Show all services");
    return lead("No run here has the service ", code(service), ". ", everything);
  }
  if (Object.keys(currentPeriod()).length && (await source.runs(service ? { service } : {}, null, 1)).total) {
    return lead("No run ended in this period. ", link(addressOf(view, { since: null, until: null }), "Show all time"));
  }
  if (!isLive) return [lead("No trace had a model or tool call."), doctorAdvice()];
  if (about.has_spans) {
    return [lead("Spans reach the sidecar, but none is a model or tool call, so they make no run."), doctorAdvice()];
  }
  return [lead("The sidecar has passed on no span yet."), firstSteps()];
}
