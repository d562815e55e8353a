// Alerts, each from its rise to its clearing.

function alertRow(alert) {
  const cause = [alert.release && `release ${alert.release}`, alert.model && `model ${alert.model}`]
    .filter(Boolean)
    .join(" and ");
  const address = alert.group ? groupAddress(alert.group) : addressOf("health");
  return html(
    "li",
    { class: "row alert" },
    alert.cleared ? tag("good", "✓ Cleared") : tag("bad", "▲ Alert"),
    div(
      "what",
      html(
        "a",
        { class: "open", href: address },
        prose(alert.title),
        alert.group && `: more often${cause && ` since ${cause}`}`,
      ),
      div("quiet", "Rose ", moment(alert.rose), `: ${alert.riseDetail}`),
      alert.cleared &&
        div(
          "quiet",
          "Cleared ",
          moment(alert.cleared),
          alert.clearedIn && ` in release ${alert.clearedIn}`,
          `: ${alert.clearingDetail}`,
        ),
    ),
  );
}

const alertSection = (title, alerts) =>
  alerts.length > 0 && section(title, null, html("ol", { class: "card rows" }, alerts.map(alertRow)));
