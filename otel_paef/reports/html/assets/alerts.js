// Alerts, each from its rise to its clearing.

import { addressOf, groupAddress } from "./address.js";
import { div, dotted, html, rows, section, tag } from "./dom.js";
import { moment, prose } from "./wording.js";

/** @param {AlertView} alert */
function alertRow(alert) {
  const cause = [alert.release && `release ${alert.release}`, alert.model && `model ${alert.model}`]
    .filter(Boolean)
    .join(" and ");
  const address = alert.group ? groupAddress(alert.group) : addressOf("health", { service: alert.service });
  return html(
    "li",
    { class: "row alert" },
    alert.cleared_ms ? tag("good", "✓ Cleared") : tag("bad", "▲ Alert"),
    div(
      "what",
      html(
        "a",
        { class: "open", href: address, "data-key": `${alert.title} ${alert.rose_ms}` },
        prose(alert.title),
        alert.group && `: more often${cause && ` since ${cause}`}`,
      ),
      div("quiet", dotted(alert.service, ["Rose ", moment(alert.rose_ms), `: ${alert.rise_detail}`])),
      alert.cleared_ms &&
        div(
          "quiet",
          "Cleared ",
          moment(alert.cleared_ms),
          alert.cleared_in && ` in release ${alert.cleared_in}`,
          `: ${alert.clearing_detail}`,
        ),
    ),
  );
}

/** @param {string} title @param {AlertView[]} alerts */
export const alertSection = (title, alerts) =>
  alerts.length > 0 && section(title, null, div("card", rows(alerts.map(alertRow))));

/** Whether an alert names this release or model as the one that the group's rise came with.
 * @param {Overview} overview @param {FailureGroup} group @param {"release" | "model"} kind @param {string | null} name */
export const isBlamed = (overview, group, kind, name) =>
  Boolean(name) && overview.alerts.some((alert) => alert.group === group.id && alert[kind] === name);
