// Where the views get their data: from the file itself, or from the server of `otel-paef ui`.

import { data } from "./data.js";
import { savedSource } from "./saved.js";
import { serverSource } from "./server.js";

export const source = data.saved ? savedSource(data.saved) : serverSource;

/** Where the runs come from, filled in before any view is built. @type {Awaited<ReturnType<Source["about"]>>} */
export const about = { source: "", trace_url: null };

export const holdsContent = Object.keys(data.saved?.contents ?? {}).length > 0;
